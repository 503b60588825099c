"""One batch of replications: draw each data set, then run the code of `fit` or `sample` on it, all in lockstep."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from ..design import Design, design_for
from ..errors import DataError
from ..estimators.integrals import grids, n_points
from ..fitting import fitted
from ..numerics.devices import accelerator_bytes, device_kind
from ..numerics.lockstep import Around, Batching, together
from ..results import table
from ..results.fit import Fit
from ..results.posterior import Posterior
from ..runtime import precise
from ..sampling import Sampling, sampled
from .matching import Matching, factor_order
from .outcomes import Outcomes
from .plan import Cell, Condition
from .sources import Replication, Source

_CPU_WIDTH, _CPU_CELLS = 128, 2**21  # the most calls in a batch on one CPU device, and the most cells in them
_ACCELERATOR_WIDTH = 512  # beyond this the host's share of each replication sets the pace


class Batch(NamedTuple):
    condition: Condition
    seed: int
    replications: np.ndarray


def n_cells(condition: Condition) -> int:
    """Persons times logits in one data set."""
    return condition.source.n_persons * condition.source.design.options[:, 1:].size


def is_sampled(condition: Condition) -> bool:
    return any(isinstance(cell.settings, Sampling) for cell in condition.cells)


def working_bytes(condition: Condition) -> int:
    """A generous guess at the most memory that one replication's kernels use."""

    def numbers(cell: Cell) -> int:
        (n_items, n_options), m = cell.layout.options.shape, len(cell.layout.factors)
        shape, n_persons = (*cell.layout.layout.preset.shape, m + 1), condition.source.n_persons
        size = int(np.prod(shape))
        if isinstance(cell.settings, Sampling):
            return cell.settings.chains * (4 * n_persons * size + 1000 * size) + 4 * size**2
        if cell.known or not cell.layout.on_grid:
            n_nodes = n_items * n_options * (n_options if cell.known else n_points(m))
        else:
            n_nodes = len(grids(shape, 0)[0].log_weights)  # type: ignore[index]
        return (4 + 2 * m) * (n_persons + size * n_options) * (n_nodes + size) + 8 * size**2

    return 8 * max(map(numbers, condition.cells))


def batching(condition: Condition, n_jobs: int) -> Batching:
    """Widths are powers of two, so that a change in the free memory seldom compiles anything."""
    devices, free = jax.local_device_count(), accelerator_bytes()
    if free is None:  # a sampler's calls are long, so a CPU gains nothing by stacking them
        each = 1 if is_sampled(condition) else min(_CPU_WIDTH, _CPU_CELLS // n_cells(condition))
    else:  # rounding follows the width, so fits keep theirs however few they are
        most = 2 * -(-n_jobs // devices) - 1 if is_sampled(condition) else _ACCELERATOR_WIDTH
        each = min(_ACCELERATOR_WIDTH, free // 2 // working_bytes(condition), most)
    return Batching(devices * 2 ** (max(each, 1).bit_length() - 1), vectorised=free is not None)


def run(batch: Batch, around: Around = nullcontext) -> list[Outcomes]:
    source, cells = batch.condition
    recorders = [_Recorder(source, cell, batch.replications) for cell in cells]

    def one(row: int) -> None:
        try:
            replication = source.replication(batch.seed, int(batch.replications[row]))
            for recorder in recorders:
                recorder.record(row, replication)
        except Exception as error:
            error.add_note(f"In replication {batch.replications[row]} of {source.labels}, with seed={batch.seed}.")
            raise

    with precise():
        jobs = [partial(one, row) for row in range(len(batch.replications))]
        together(jobs, batching(batch.condition, len(jobs)), around)
    return [recorder.outcomes for recorder in recorders]


class _Recorder:
    """Fits one cell's replications, and fills in their rows."""

    def __init__(self, source: Source, cell: Cell, replications: np.ndarray) -> None:
        self.true, self.cell, n_rows = source.design, cell, len(table.row_labels(cell.layout))
        is_posterior = isinstance(cell.settings, Sampling)
        self.outcomes = Outcomes.blank(cell.number, replications, n_rows, is_posterior, device_kind())
        self._whole = Matching(self.true, cell.layout, cell.layout, cell.known)
        self._designs: dict[bytes, Design] = {}  # both by which options were chosen
        self._matchings: dict[bytes, Matching] = {}

    def record(self, row: int, replication: Replication) -> None:
        cell, (responses, truth, seed), (_, _, fits, columns, notices, _) = self.cell, replication, self.outcomes
        columns["truth"][row], chosen = self._whole.true_values(truth), (responses.counts > 0).tobytes()
        try:
            if chosen not in self._designs:
                self._designs[chosen] = design_for(responses, cell.model, cell.factors)
            result = self._estimated(self._designs[chosen], replication)
        except (DataError, np.linalg.LinAlgError) as error:
            fits["failed"][row], notices[row] = True, str(error)
            return
        if chosen not in self._matchings:
            self._matchings[chosen] = Matching(self.true, result.design, cell.layout, cell.known)
        matching = self._matchings[chosen]
        for name, values in matching.columns(result, truth, cell.settings.priors.positive).items():
            columns[name][row, matching.places] = values[matching.kept]
        fits["converged"][row], notices[row] = result.converged, " ".join([*result.notices, *matching.notices])
        if isinstance(result, Fit):
            fits["log_likelihood"][row], fits["steps"][row] = result.log_likelihood, len(result.history) - 1
        else:
            fits["seed"][row] = seed

    def _estimated(self, design: Design, replication: Replication) -> Fit | Posterior:
        settings, responses = self.cell.settings, replication.responses
        if isinstance(settings, Sampling):
            posterior = sampled(design, responses, settings, replication.seed, covariance=None, progress=False)
            if posterior.interrupted:  # its draws so far are no replication
                raise KeyboardInterrupt
            return posterior
        if not self.cell.known:
            return fitted(design, responses, settings, None)
        abilities = np.reshape(responses.abilities, (len(responses), -1))
        return fitted(design, responses, settings, abilities[:, factor_order(self.true, design)])
