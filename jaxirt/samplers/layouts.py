"""Where a sampler's cells lie: in a table of items by persons, or in a list of the A answers that were given.

An array over cells is (I, ..., N) in the one and (1, ..., A) in the other, so a family's methods on cells serve both.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from scipy.sparse import csr_array

from ..core.likelihood import conditional, item_information
from ..core.model import logits
from ..families import Family
from ..numerics.blocks import padded
from ..numerics.linalg import times_table


class Table(NamedTuple):
    """Every item by every person."""

    def of_items(self, values: Array) -> Array:
        """(I, ...), ready to combine with an array over cells."""
        return values[..., None]

    def of_persons(self, values: Array) -> Array:
        """(..., N), likewise."""
        return values

    def by_item(self, cells: Array) -> Array:
        return cells.sum(axis=-1)

    def by_person(self, cells: Array) -> Array:
        return cells.sum(axis=0)

    def item_sums(self, cells: Any, rows: Any) -> Any:
        """(I, ..., R): sums over persons of the cells times each of `rows` (R, N)."""
        return cells @ rows.T

    def person_sums(self, rows: Array, cells: Array) -> Array:
        """(R, N): sums over items of `rows` (R, I * J) times constant cells, whose first two axes are joined."""
        return times_table(rows, cells)

    def logits(self, items: Array, abilities: Array) -> Array:
        return logits(items, abilities)

    def log_likelihood(self, family: Family, items: Array, abilities: Array, chosen: Array, answered: Array) -> Array:
        return conditional(family, items, abilities, chosen, answered)

    def item_information(self, family: Family, items: Array, abilities: Array, answered: Array) -> Array:
        return item_information(family, items, abilities, answered)


class Pairs(NamedTuple):
    """The item and the person of each answer, with the methods of `Table`."""

    items: Array  # (A,)
    persons: Array  # (A,)
    takers: Array  # (I,) how many answers each item has
    lengths: Array  # (N,) and each person

    def of_items(self, values: Array) -> Array:
        return self._gathered(jnp.moveaxis(values, 0, -1), self.items)[None]

    def of_persons(self, values: Array) -> Array:
        return self._gathered(values, self.persons)

    def by_item(self, cells: Array) -> Array:
        return jnp.moveaxis(self._scattered(cells[0], self.items, len(self.takers)), -1, 0)

    def by_person(self, cells: Array) -> Array:
        return self._scattered(cells[0], self.persons, len(self.lengths))

    def item_sums(self, cells: Any, rows: Any) -> Any:
        """In float64. Added one by one in float32, millions of squares fall short by several standard errors."""
        terms = cells[..., None, :] * self.of_persons(rows)
        return self.by_item(terms.astype(float)).astype(terms.dtype)

    def person_sums(self, rows: Array, cells: Array) -> Array:
        own = self.of_items(rows.reshape(len(rows), -1, len(cells)).swapaxes(0, 1))
        return self.by_person(sum(own[:, :, j] * row for j, row in enumerate(cells)))  # type: ignore[arg-type]

    def logits(self, items: Array, abilities: Array) -> Array:
        *slopes, intercepts = (self.of_items(each) for each in jnp.moveaxis(items, -1, 0))
        return sum((own * self.of_persons(row) for own, row in zip(slopes, abilities, strict=True)), intercepts)

    def log_likelihood(self, family: Family, items: Array, abilities: Array, chosen: Array, answered: Array) -> Array:
        """The second term is zero. It gives the gradient without the value and its logarithms."""
        linear = self.logits(items, abilities)
        fixed = jax.lax.stop_gradient(linear), chosen, answered
        return family.total(*fixed) + (family.residuals(*fixed) * (linear - fixed[0])).sum()

    def item_information(self, family: Family, items: Array, abilities: Array, answered: Array) -> Array:
        def one(item: Array, person: Array, seen: Array) -> Array:
            return item_information(family, items[item][None], abilities[:, person, None], seen[None, None])

        return self.by_item(jax.vmap(one, out_axes=3)(self.items, self.persons, answered[0]))

    @staticmethod
    def _gathered(values: Array, index: Array) -> Array:
        return jnp.asarray(values).at[..., index].get(mode="promise_in_bounds")

    @staticmethod
    def _scattered(cells: Array, index: Array, size: int) -> Array:
        return jnp.zeros((*cells.shape[:-1], size), cells.dtype).at[..., index].add(cells, mode="promise_in_bounds")


class Listed(NamedTuple):
    chosen: Array  # (1, C - 1, A)
    answered: Array  # (1, A) 0 for padding
    layout: Pairs


def listed(answers: csr_array, wanted: np.ndarray) -> Listed:
    """Indicators of the `wanted` values (I, C - 1) among `answers` (N, I). Persons are padded as in a table."""
    lengths, items = np.diff(answers.indptr), answers.indices.astype(np.int32)
    persons = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    cells = answers.data[:, None] == wanted.astype(answers.dtype)[items], np.ones(len(items))
    pairs: Any = padded(items), padded(persons), np.bincount(items, minlength=len(wanted)), padded(lengths)
    return Listed(*(padded(each).T[None].astype(np.float32) for each in cells), Pairs(*pairs))  # type: ignore[call-arg]
