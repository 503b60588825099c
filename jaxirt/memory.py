"""Refuse at once a job that would run out of memory. The estimates are of the main arrays, so they err low."""

from .core.tiling import SIZES
from .data.responses import Responses
from .design import Design
from .errors import DataError
from .estimators.integrals import grids
from .numerics.devices import accelerator_bytes, device_kind, host_bytes

_UNCHECKED = 2**28  # bytes that any machine has


def check_fit(
    design: Design, responses: Responses, on_grid: bool, sparse: bool, matrix: bool, beliefs: bool = False
) -> None:
    """`sparse` is whether missing cells can be left out, `matrix` whether the whole information is formed, and
    `beliefs` whether everyone's weights on the nodes are kept."""
    (n_items, n_options), m = design.options.shape, len(design.factors)
    cells, n_answers = len(responses) * n_items, n_items
    if sparse and responses.is_sparse:
        cells, n_answers = min(cells, SIZES[-1] * int(responses.lengths.sum())), int(responses.lengths.mean()) + 1
    rules = grids((n_answers, n_options - 1, m + 1), 0) if on_grid else None
    n_nodes = len(rules[0].log_weights) if rules else 1
    _check(
        {
            "Use fewer persons": 2 * cells * n_options,
            "Use fewer items or factors": 16 * n_items * n_options * n_nodes,
            "Leave method= and se= at their defaults": 16 * len(responses) * n_nodes * beliefs,
            "Pass se=False": 24 * (n_items * (n_options - 1) * (m + 1)) ** 2 * matrix,
        }
    )


def check_sample(design: Design, responses: Responses, chains: int, as_list: bool) -> None:
    cells = int(responses.counts.sum()) if as_list else len(responses) * len(design.items)
    n_options = design.options.shape[1]
    chains = chains if accelerator_bytes() is None else 1  # there they can take turns
    _check(
        {"Use fewer persons, or fit": 4 * cells * n_options**2, "Lower chains=": 4 * chains * cells * (n_options - 1)}
    )


def _check(parts: dict[str, int]) -> None:
    """`parts` gives the bytes that each piece of advice would lower."""
    if (needed := sum(parts.values())) <= _UNCHECKED:
        return
    free, whole = accelerator_bytes(), host_bytes()
    if needed > (available := whole if free is None else free):
        place = "" if free is None else f" free on the {device_kind()}"
        other = " Or set JAX_PLATFORMS=cpu, to use the machine's memory." if needed <= whole else ""
        raise DataError(
            f"This job needs at least {needed / 2**30:,.1f} GB of memory, and there is {available / 2**30:,.1f} GB"
            f"{place}. {max(parts, key=parts.__getitem__)}.{other}"
        )
