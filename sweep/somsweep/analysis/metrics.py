"""Which of a cube's variables can be summarised, which one to show, and which way is better."""

import json
from itertools import combinations

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from somcore.errors import InputError, suggest
from somcore.families.measures import adjusted_rand
from somsweep.analysis.cells import any_done, has_results, has_value, repeats_of, tables_of
from somsweep.engine.cube import cell_axes, methods_of
from somsweep.engine.moments import as_values
from somsweep.problems.directions import direction_of

_PREFERRED = ("f_measure", "accuracy", "log_likelihood", "score", "loss", "error")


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


def default_metric(cube: xr.Dataset) -> str:
    """The first declared metric, else a usual measure of quality, else any one number per cell."""
    names = measures(cube)
    preferred = [*json.loads(cube.attrs.get("directions", "{}")), *_PREFERRED]
    names.sort(key=lambda name: (name == "seconds", cube[name].ndim, name))
    for methods in (_without_stages(cube), cube):
        for name in [*(name for name in preferred if name in names), *names]:
            if has_value(methods, name):
                return name
    raise InputError("no cell has finished yet, so there is nothing to show")


def contending(cube: xr.Dataset, metric: str) -> xr.Dataset:
    """The cube with only the methods that can be judged by a metric.

    A method whose finished cells have no such result is left out. So is a stage that the spec does
    not name, unless only stages have the result.
    """
    cube = with_variable(cube, metric)
    if cube.sizes["algorithm"] == 1 or "algorithm" not in cube[metric].dims:
        return cube
    for methods in (_without_stages(cube), cube):
        each = {name: cube.sel(algorithm=[name]) for name in methods["algorithm"].values}
        having = [name for name, cells in each.items() if has_value(cells, metric)]
        if having:
            kept = [name for name, cells in each.items() if name in having or not any_done(cells)]
            return cube if len(kept) == cube.sizes["algorithm"] else cube.sel(algorithm=kept)
    return cube


def _without_stages(cube: xr.Dataset) -> xr.Dataset:
    declared = methods_of(cube)
    named = [name for name in cube["algorithm"].values if not declared[name].get("only_stage")]
    return cube if len(named) == cube.sizes["algorithm"] else cube.sel(algorithm=named)


def lacks_key(cube: xr.Dataset) -> bool:
    """Whether this is a sweep of motif finders without known sites to score them against."""
    return has_results(cube, "motifs") and default_metric(cube) == "score"


def is_lower_better(cube: xr.Dataset, metric: str, given: bool | None = None) -> bool | None:
    """The metric's direction: as ``given``, as declared or as known. None if it is unknown."""
    if given is not None:
        return given
    problems = [method["problem"] for method in methods_of(cube).values()]
    direction = direction_of(metric, json.loads(cube.attrs.get("directions", "{}")), problems)
    return None if direction is None else direction == "lower"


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
