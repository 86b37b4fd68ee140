"""Which of a cube's variables can be summarised, and those that are derived from others."""

from itertools import combinations

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError, suggest
from somcore.families.measures import adjusted_rand
from somsweep.analysis.cells import has_results, repeats_of, tables_of
from somsweep.engine.cube import cell_axes
from somsweep.engine.moments import as_values


def measures(cube: xr.Dataset) -> list[str]:
    """The variables that hold numbers for each cell."""
    axes = cube.variables["status"].ndim
    # Single numbers are all floats, which tells them from the status and from tables' offsets.
    return sorted(
        str(name)
        for name, variable in cube.data_vars.variables.items()
        if "algorithm" in variable.dims
        and variable.dtype.kind in ("biuf" if variable.ndim > axes else "f")
    )


def with_measure(cube: xr.Dataset, name: str) -> xr.Dataset:
    """`with_variable`, which must be one of the `measures`."""
    if name not in measures(cube := with_variable(cube, name)):
        raise InputError(f"{name} is not a number per cell; {suggest('', measures(cube))}")
    return cube


def with_variable(cube: xr.Dataset, name: str) -> xr.Dataset:
    """The cube, if it has this variable or can derive it, as ``agreement``; else an error."""
    if name in cube.data_vars and "algorithm" in cube[name].dims:
        if cube[name].dtype.kind == "m":
            return cube.assign({name: cube[name].copy(data=as_values(cube[name].values))})
        return cube
    derived = ["agreement"] if has_results(cube, "families") else []
    if name in derived:
        return cube.assign(agreement=seed_agreement(cube).transpose(*cell_axes(cube)))
    tables = tables_of(cube)
    known = list(map(str, cube.drop_dims(tables)))
    if name in known:
        return cube
    if name in cube.data_vars:
        raise InputError(f"{name} is a column of a table; see `somsweep export --help`")
    if name in ("precision", "recall", "f_measure") and has_results(cube, "motifs"):
        raise InputError(
            f"{name} needs an answer key (`sites` in the spec); without one, "
            "`somsweep table agreement` shows how stable the first motif is"
        )
    internal = {f"{table}_{part}" for table in tables for part in ("offset", "count")}
    raise InputError(
        f"there is no variable {name!r}; {suggest(name, {*known, *derived} - internal)}"
    )


def seed_agreement(cube: xr.Dataset) -> xr.DataArray:
    """Each cell's mean adjusted Rand index with its other seeds, which needs no labels."""
    if cube.sizes.get(repeats := repeats_of(cube), 1) < 2:
        raise InputError(f"agreement is between seeds, so it needs two or more along `{repeats}`")
    neurons = cube.variables["item_neuron"]

    def across_seeds(offsets: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
        sums, pairs = np.zeros((2, len(offsets)))
        held = [neurons[at : at + count].values for at, count in zip(offsets, counts, strict=True)]
        for a, b in combinations(np.flatnonzero(counts > 0), 2):
            if offsets[a] != offsets[b]:  # Else it is one cell, of a method that has no seed.
                sums[[a, b]] += adjusted_rand(held[a], held[b])
                pairs[[a, b]] += 1
        return sums / np.where(pairs > 0, pairs, np.nan)

    return xr.apply_ufunc(
        across_seeds,
        cube["item_offset"],
        cube["item_count"],
        input_core_dims=[[repeats], [repeats]],
        output_core_dims=[[repeats]],
        vectorize=True,
    )
