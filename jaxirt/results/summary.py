"""The parts of a printed result."""

import numpy as np
lazy import pandas as pd

from ..design import Design
from ..families import FAMILIES
from .table import LABELS

_MOST_ROWS = 120


def heading(design: Design) -> str:
    kind = "correlated" if design.correlated else "uncorrelated"
    factors = f" with {len(design.factors)} {kind} factors" if len(design.factors) > 1 else ""
    title = " + ".join(FAMILIES[name].title for name in dict.fromkeys(design.models))
    return f"{title}{factors}: {len(design.items):,} items" + f", {len(design.groups):,} groups" * bool(design.groups)


def conventions(design: Design, direction: str) -> str:
    scoring = ""
    if design.layout.binary.any() and design.correct:
        scoring = f"{'The keyed label' if design.keyed else repr(max(design.correct))} counts as correct. "
    return f"{scoring}Ability rises with {direction}."


def tables(parameters: pd.DataFrame) -> list[pd.DataFrame]:
    """One table with a line for each item or option, and one for the ability scale. Standard errors are in brackets."""
    items: dict[tuple, dict[str, str]] = {}
    scale = []
    firsts = dict(parameters.loc[parameters["parameter"] == "intercept", ["item", "category"]].to_numpy()[::-1])
    for name, item, category, factor, group, estimate, se, status in zip(
        *(parameters[column] for column in (*LABELS, "estimate", "se", "status")), strict=True
    ):
        cell = (f"{estimate:.3f}" if np.isfinite(estimate) else "") + (f" ({se:.3f})" if np.isfinite(se) else "")
        if item is None:
            labels = {"parameter": f"{name} {category}" if category else name, "factor": factor, "group": group}
            scale.append(labels | {"estimate": cell, "status": status})
            continue
        category = category or firsts[item]  # an ordered item's one slope is on its first line
        line = items.setdefault((item, category), {"item": item} | ({"category": category} if category else {}))
        line[f"{name} {factor}" if factor else name] = cell
        if status != "ok" and name == "intercept":
            line["status"] = status
    lines = list(items.values())
    if len(lines) > _MOST_ROWS:
        lines = [*lines[: _MOST_ROWS // 2], {"item": f"... {len(lines) - _MOST_ROWS // 2:,} more in .parameters"}]
    wide = pd.DataFrame(lines).fillna("")
    order = ["item", "category", "slope", "intercept", "guessing", "difficulty", "status"]
    wide = wide[sorted(wide.columns, key=lambda column: order.index(column.split()[0]))]  # type: ignore[assignment]
    return [wide, pd.DataFrame(scale).dropna(axis=1, how="all").fillna("")] if scale else [wide]
