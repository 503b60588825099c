"""The order of the labels on graded and partial credit items. That of words is never guessed."""

from itertools import compress

import numpy as np

from ..errors import DataError, listing
from .labels import identity, is_number
from .responses import Responses

_MISSING_CODES = {9, 77, 88, 97, 98, 99, 997, 998, 999, 9999, -1, -7, -8, -9, -77, -88, -98, -99, -999, -9999}


def ranks_of(data: Responses, among: np.ndarray) -> dict[str, float]:
    """Of each label on the items `among` (I,): its place in `order=`, or else its value."""
    seen, places = data.counts[among] > 0, {identity(name): place for place, name in enumerate(data.order)}
    listed, numeric = (
        np.array([test(identity(name)) for name in data.labels]) for test in (places.__contains__, is_number)
    )
    unplaced = seen & ~listed & (~numeric | (seen & listed).any(axis=1, keepdims=True))
    if unplaced.any():
        name, used = data.labels[unplaced.any(axis=0).argmax()], compress(data.labels, seen.any(axis=0))
        raise DataError(
            f"{data.first_place(among, name)}: the place of {name!r} among the ordered options is not known. "
            f"List {listing(used)} from lowest to highest with order=, or declare a missing code with missing=."
        )
    values = {name: float(identity(name)) for name in compress(data.labels, seen.any(axis=0) & ~listed)}
    if (code := _likely_missing(np.sort(list(values.values())))) is not None:
        name = next(name for name, value in values.items() if value == code)
        raise DataError(
            f"{data.first_place(among, name)}: {name!r} stands apart from the other options, as a missing code would. "
            f"If it means no answer, pass missing=[{name!r}]. If it is an option, list them all with order=."
        )
    return values | {name: places[identity(name)] for name in compress(data.labels, listed)}


def _likely_missing(values: np.ndarray) -> float | None:
    """A usual missing code among a few values that a gap parts from the rest, or -1 below a scale from 0."""
    gaps = np.diff(values)
    for cut, gap in enumerate(gaps, 1):
        few, rest = sorted([values[:cut], values[cut:]], key=len)
        usual = np.median(np.diff(rest)) if len(rest) > len(few) else np.inf
        if (gap > 2 * usual or (gap > usual == 1)) and (codes := _MISSING_CODES.intersection(few)):
            return max(codes)
    return -1 if list(values[:4]) == [-1, 0, 1, 2] else None
