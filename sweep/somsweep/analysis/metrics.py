"""Which of a cube's variables can be summarised, which one to show, and which way is better."""

import re

import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import tables_of
from somsweep.analysis.problems import has_results
from somsweep.engine.store.cube import cell_axes

_PREFERRED = ("f_measure", "accuracy", "log_likelihood", "score", "loss", "error")
_LOWER_IS_BETTER = re.compile(
    r"(?<![a-z])(loss|err|error|r?mse|mae|cost|distance|perplexity|seconds|time)(?![a-z])", re.I
)


def measures(cube: xr.Dataset) -> list[str]:
    """The variables that hold numbers for each cell."""
    return sorted(
        str(name)
        for name, variable in cube.items()
        if variable.dtype.kind == "f" and "algorithm" in variable.dims
    )


def default_metric(cube: xr.Dataset) -> str:
    """The usual measure of quality if there is one, else a result that is one number per cell."""
    filled = [name for name in measures(cube) if cube[name].notnull().any()]
    if not filled:
        raise InputError("no cell has finished yet, so there is nothing to show")
    known = [name for name in _PREFERRED if name in filled]
    return known[0] if known else min(filled, key=lambda n: (n == "seconds", cube[n].ndim, n))


def lacks_key(cube: xr.Dataset) -> bool:
    """Whether these are motif finders, with nothing but their own scores to judge them by."""
    return has_results(cube, "motifs") and default_metric(cube) == "score"


def guess_lower_is_better(metric: str) -> bool:
    return bool(_LOWER_IS_BETTER.search(metric))


def with_variable(cube: xr.Dataset, name: str) -> xr.Dataset:
    """The cube, sure to hold this variable. A families sweep's ``agreement`` is derived here."""
    if name in cube.data_vars and "algorithm" in cube[name].dims:
        return cube
    derived = ["agreement"] if has_results(cube, "families") else []
    if name in derived:
        from somsweep.analysis.seed_agreement import seed_agreement

        return cube.assign(agreement=seed_agreement(cube).transpose(*cell_axes(cube)))
    tables = tables_of(cube)
    known = [str(own) for own in cube.drop_dims(tables)]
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
