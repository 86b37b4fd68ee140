"""The share of a metric's variance that is due to each axis, their interactions and the seed."""

from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source, centre_k, select
from somsweep.analysis.metrics import default_metric
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.spread import seed_errors
from somsweep.engine.selection import Selection
from somsweep.engine.store.cube import cell_axes

TIMES = " \N{MULTIPLICATION SIGN} "
HIGHER, ALL_METHODS = "higher interactions", "all methods"


def _full_grid(values: xr.DataArray) -> xr.DataArray:
    """Drop the emptiest label until every combination has a value for some seed."""
    present = values.notnull().any("seed")
    while present.any() and not present.all():
        filled = {a: present.mean([b for b in present.dims if b != a]).values for a in present.dims}
        axis = min(filled, key=lambda axis: filled[axis].min())
        # An axis on which every label is as bad as the worst loses only one of them.
        worst = filled[axis] == filled[axis].min()
        kept = np.arange(len(worst)) > 0 if worst.all() else ~worst
        values, present = values.isel({axis: kept}), present.isel({axis: kept})
    return values


def decompose(values: xr.DataArray) -> dict[str, float]:
    """Shares of the variance of a run drawn from a full grid of ``values``, with a new seed.

    Each term's sum of squares is less what the finite number of seeds adds to it, so an axis with
    no effect gets next to nothing however noisy the runs are.
    """
    values = values.transpose(..., "seed")
    values = values.squeeze([axis for axis in values.dims[:-1] if values.sizes[axis] == 1])
    axes, seeds = list(map(str, values.dims[:-1])), values.count("seed").values
    means, errors = seed_errors(values.values)
    stacked = np.concatenate([means[..., None], errors], axis=-1)

    def explained(*kept: int) -> float:
        """The variance among the means over all but these axes."""
        margin = stacked.mean(tuple(i for i in range(len(axes)) if i not in kept))
        squares = margin.reshape(-1, margin.shape[-1]).var(axis=0)
        return squares[0] - squares[1:].sum()

    main = [explained(i) for i in range(len(axes))]
    parts = dict(zip(axes, main, strict=True))
    for i, j in combinations(range(len(axes)), 2):
        parts[axes[i] + TIMES + axes[j]] = explained(i, j) - main[i] - main[j]
    if len(axes) > 2:
        parts[HIGHER] = explained(*range(len(axes))) - sum(parts.values())
    if (seeds > 1).any():
        parts["seed"] = (np.square(errors).sum(axis=-1) * seeds)[seeds > 1].mean()
    total = sum(max(part, 0) for part in parts.values())
    varies = total > (1e-12 * np.abs(means).max()) ** 2
    return {term: max(part, 0) / total if varies else np.nan for term, part in parts.items()}


def variance_shares(
    cube: Source, metric: str | None = None, *, pick: str = "top", sel: Selection | None = None
) -> xr.Dataset:
    """Each method's ``share`` of variance by ``term``, from ``cells`` of those ``planned``."""
    cube = centre_k(select(cube, sel))
    runs = Runs.of(cube, metric or default_metric(cube), pick, keep=["k"])
    axes = [free_name(axis) for axis in cell_axes(cube)]
    grid = runs.mean(axes)
    grids = {
        name: grid.sel(algorithm=name, drop=True).isel(
            {axis: 0 for axis in axes if axis not in (*own.dims, "algorithm")}, drop=True
        )
        for name, own in runs.methods.items()
    }
    if len(grids) > 1 and all(runs.takes(axis).all() for axis in axes):
        grids[ALL_METHODS] = grid
    shares, used, planned = {}, [], []
    for name, own in grids.items():
        values = _full_grid(
            own["value"] if "seed" in own.dims else own["value"].expand_dims("seed")
        )
        shares[name] = decompose(values) if values.count() else {}
        used.append(int(values.count()))
        planned.append(int((own["cells"] + own["missing"]).sum()))
    table = pd.DataFrame(shares, dtype=float)
    order = sorted(table.index, key=lambda term: (term == "seed", term == HIGHER, TIMES in term))
    return xr.Dataset(
        {
            "share": (("term", "algorithm"), table.loc[order].to_numpy()),
            "cells": ("algorithm", used),
            "planned": ("algorithm", planned),
        },
        {"term": np.array(order, object), "algorithm": np.array(list(grids), object)},
        {"metric": runs.metric, "pick": runs.pick or ""},
    )
