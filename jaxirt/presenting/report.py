"""`report`: every check of a calibration on one page, which starts with what needs attention."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

from ..encoding import check_labels, columns_in
from ..errors import DataError
from ..results.calibration import Calibration
from ..results.saving import write_whole
from ..scales.ability import checked
from .evidence import gathered
from .findings import findings
from .markup import tag
lazy from .page import page

_MOST_LINES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    attention: pd.DataFrame  # severity, kind, item, detail, also; most serious first
    refused: dict[str, str]  # the reason for each check that was not made
    html: str

    def save(self, path: str | os.PathLike) -> None:
        """Write the page. An existing file is replaced only once the new one is whole."""
        write_whole(_checked(path), self.html)

    def __repr__(self) -> str:
        lines = [
            f"{severity}: {'' if item is None else f'{item!r}: '}{kind}. {detail}"
            for severity, kind, item, detail, _ in self.attention.head(_MOST_LINES).itertuples(index=False)
        ]
        if len(self.attention) > _MOST_LINES:
            lines.append(f"... and {len(self.attention) - _MOST_LINES:,} more")
        refused = [f"Not checked: {name}. {reason}" for name, reason in self.refused.items()]
        return "\n".join((lines or ["Nothing needs attention."]) + refused)

    def _repr_html_(self) -> str:
        return tag("pre", repr(self), style="white-space: pre-wrap")


def report(
    fit: Calibration, data: Any = None, *, out: str | os.PathLike | None = None, title: str | None = None
) -> Report:
    """Check a calibration, and make one HTML page that needs no other file. Pictures need the `plot` extra.

    Args:
        fit: a fit, a posterior, or any other calibration.
        data: the responses, by default those that were fitted. With a key they are checked for wrong keys, and
            with groups for differential item functioning.
        out: the .html file to write.
        title: the page's heading.
    """
    responses, path = checked(fit, "fit").responses_for(data), None if out is None else _checked(out)
    columns = columns_in(fit.design, responses)  # the wrong data are an error, not a page of refusals
    check_labels(fit.design, responses, columns, fit.arrays.active[columns])
    evidence = gathered(fit, responses)
    found = findings(evidence)
    refused = {name: outcome.refusal for name, outcome in evidence.outcomes.items() if outcome.refusal}
    result = Report(found, refused, page(evidence, found, "Calibration report" if title is None else str(title)))
    if path:
        result.save(path)
    return result


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise DataError(f"out={path!r} must be the path of an .html file.")
    return Path(path)
