"""Whether a design can be estimated from these responses at all."""

from itertools import combinations, compress
from typing import Any

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from .design import Design
from .errors import DataError, listing


def check_identified(design: Design, active: np.ndarray, answered: Any) -> list[str]:
    """Raise if the `active` items are too few for the factors. Return a notice if they do not share one scale."""
    n_items, n_factors = int(active.sum()), len(design.factors)
    unused = f" ({(~active).sum()} more had the same answer from everyone, or none)" if not active.all() else ""
    if n_factors > 1 and design.loads.all() and design.layout.shared.any():
        raise DataError("model='1pl' has one slope for each factor, so factors= must name each factor's items.")
    shared = design.layout.shared  # two items have one association, which is enough for one slope
    if design.correlated:
        _check_pattern(design, design.loads[active])
    elif design.bifactor:
        _check_bifactor(design, design.loads[active])
    elif n_items < (fewest := 2 if shared[active].all() and shared.any() else _fewest_items(n_factors)):
        raise DataError(
            f"Too few items to identify the model: factors={n_factors} needs {fewest}, and there are {n_items}{unused}."
        )
    if design.correlated and answered is not None:
        took = np.stack([answered[:, on].sum(axis=1) > 0 for on in design.loads.T])
        for (first, these), (second, those) in combinations(zip(design.factors, took, strict=True), 2):
            if not (these & those).any():
                raise DataError(
                    f"factors= does not identify the model: nobody answered items on both {first!r} and {second!r}, "
                    "so their correlation is unknown. Fit them apart."
                )
    sets = [active] if answered is None else linked_sets(answered, active)
    for members in sets:
        if members.sum() < (2 if shared[members].all() else 3):
            raise DataError(
                f"Too few items to identify the model: nobody who answered {listing(compress(design.items, members))} "
                "answered any other item. Leave them out with items=."
            )
    if len(sets) == 1:
        return []
    firsts = listing(design.items[members.argmax()] for members in sets)
    return [
        f"The items fall into {len(sets)} sets that no person links (those with {firsts}). They have no common scale: "
        "each set's takers are assumed to have the same ability distribution."
    ]


def _fewest_items(n_factors: int) -> int:
    """Ledermann's bound: the least I with (I - m)^2 >= I + m."""
    return int(np.ceil((2 * n_factors + 1 + np.sqrt(8 * n_factors + 1)) / 2))


def check_linked(design: Design, codes: np.ndarray, active: np.ndarray, answered: Any, fixed: np.ndarray) -> None:
    """Raise unless, on every factor, common items link each group to the reference, or to the `fixed` items."""
    n_groups = max(len(design.groups), 1)
    members = csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))), (n_groups, len(codes)))
    took = (
        np.tile(active, (n_groups, 1)) if answered is None else csr_array(members @ csr_array(answered)).toarray() > 0
    )
    for factor, on in zip(design.factors, design.loads.T, strict=True):
        sets = linked_sets(np.vstack([took, fixed]) & on, active & on)
        base = fixed if fixed.any() else took[0]
        reached = sum((own for own in sets if (own & base).any()), np.zeros_like(active))
        if (apart := ~(took & reached).any(axis=1)).any() and design.groups:
            whom = "the anchors" if fixed.any() else "the reference group"
            raise DataError(
                f"group=: no common item{f' on {factor!r}' if len(design.factors) > 1 else ''} links "
                f"{listing(compress(design.groups, apart))} to {whom}, "
                "so there is no common scale, and their differences cannot be estimated. Fit them apart."
            )


def _check_bifactor(design: Design, loads: np.ndarray) -> None:
    """Two items on a specific factor would settle only the product of their slopes."""
    for name, on in zip(design.factors, loads.T, strict=True):
        if on.sum() < 3:
            raise DataError(f"Too few items to identify the model: factor {name!r} needs 3, and has {on.sum()}.")
    if loads.shape[1] == 2 and (loads.sum(axis=1) == 1).sum() < 2:
        raise DataError("Too few items to identify the model: beside one specific factor, 2 items must be on no other.")


def _check_pattern(design: Design, loads: np.ndarray) -> None:
    """Howe's (1955) condition: the items that are not on a factor must tell all the other factors apart."""
    generic = loads * np.random.default_rng(0).uniform(1, 2, loads.shape)
    (n_items, n_factors), rank = loads.shape, np.linalg.matrix_rank
    for name, on in zip(design.factors, loads.T, strict=True):
        if on.sum() < 2:
            raise DataError(f"Too few items to identify the model: factor {name!r} needs 2, and has {on.sum()}.")
        if on.all() or rank(generic[~on]) < n_factors - 1:
            raise DataError(
                f"factors= does not identify the model: the items that are not on {name!r} must measure every other "
                "factor. Give each factor an item of its own."
            )
    if 2 * loads.sum() + n_factors * (n_factors - 1) > n_items * (n_items - 1):
        raise DataError(f"Too few items to identify the model: {n_items} cannot settle all the slopes in factors=.")


def linked_sets(answered: Any, active: np.ndarray) -> list[np.ndarray]:
    """The sets of items that chains of common persons connect. `answered` (N, I) is dense or sparse."""
    if not isinstance(answered, np.ndarray):
        n_items, size = len(active), sum(answered.shape)  # a graph of the items, then the persons
        bounds = np.pad(answered.indptr, (n_items, 0))
        graph = csr_array((answered.data, answered.indices, bounds), (size, size))
        labels = np.where(active, csgraph.connected_components(graph, directed=False)[1][:n_items], -1)
        return [labels == label for label in np.unique(labels[active])]
    sets, left, unmet = [], active.copy(), np.ones(len(answered), bool)
    while left.any():
        before, frontier = left.copy(), np.arange(len(left)) == left.argmax()
        left &= ~frontier
        while frontier.any() and left.any():
            met = unmet & answered[:, frontier].any(axis=1)
            unmet &= ~met
            frontier = left & answered[met].any(axis=0)
            left &= ~frontier
        sets.append(before & ~left)
    return sets
