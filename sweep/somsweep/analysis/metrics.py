"""Which of a cube's variables can be summarised, which one to show, and which way is better."""

import json

import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import has_value, tables_of
from somsweep.analysis.problems import has_results
from somsweep.engine.cube import cell_axes, methods_of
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
    for name in [*(name for name in preferred if name in names), *names]:
        if has_value(cube, name):
            return name
    raise InputError("no cell has finished yet, so there is nothing to show")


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
        return cube
    derived = ["agreement"] if has_results(cube, "families") else []
    if name in derived:
        from somsweep.analysis.seed_agreement import seed_agreement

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
