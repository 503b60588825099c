"""Draws as ArviZ holds them. This needs the `arviz` extra."""

from typing import Any

import numpy as np
lazy import pandas as pd

from ..errors import extra
from . import table

Variable = tuple[np.ndarray, dict[str, Any]]
"""Values (chains, draws, ...), and the labels along each further axis."""


def labelled(parameters: pd.DataFrame, draws: np.ndarray) -> dict[str, Variable]:
    """One variable for each kind of parameter. A cell that has no row is NaN."""
    variables = {}
    for name, rows in parameters.groupby("parameter", sort=False):
        axes = {axis: rows[axis].fillna("").factorize() for axis in table.LABELS[1:] if rows[axis].notna().any()}
        values = np.full((*draws.shape[:2], *(len(labels) for _, labels in axes.values())), np.nan)
        own = draws[:, :, rows.index.to_numpy()]
        values[:, :, *(codes for codes, _ in axes.values())] = own if axes else own[..., 0]
        labels = {("factors" if name == "correlation" else axis): list(own) for axis, (_, own) in axes.items()}
        variables[str(name)] = values, labels
    return variables


def inference_data(groups: dict[str, dict[str, Variable]]) -> Any:
    xarray = extra("xarray", "arviz")
    chains, draws = next(iter(groups["posterior"].values()))[0].shape[:2]
    sets = {
        group: xarray.Dataset(
            {
                name: xarray.DataArray(values, labels, ("chain", "draw", *labels))
                for name, (values, labels) in own.items()
            },
            {"chain": range(chains), "draw": range(draws)},
        )
        for group, own in groups.items()
    }
    return xarray.DataTree.from_dict(sets)
