"""One variable of a cube: selected, pooled, averaged."""

from collections.abc import Iterable

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, checked_axes, select
from somsweep.analysis.metrics import measures, with_variable
from somsweep.analysis.runs import COUNTS, Runs
from somsweep.engine.selection import Selection

Axes = str | Iterable[str]


def query(
    cube: Source,
    variable: str,
    *,
    sel: Selection | None = None,
    pick: str | None = None,
    candidates: int | None = None,
    by: Axes = (),
    mean: Axes = (),
    std: Axes = (),
) -> xr.Dataset:
    """A variable, with the ``runs``, ``cells``, ``missing`` and ``refused`` behind each value.

    Parameters
    ----------
    pick
        ``"top"`` or ``"best"`` pools the candidates of all k. ``best`` sees the first
        ``candidates`` of them: by default as many as one cell holds.
    by
        ``"k"`` picks within each k. So does naming k in ``mean`` or ``std``.
    mean, std
        Axes to average over, and then to take the standard deviation (ddof 1) over, which is
        returned as ``<variable>_std``. An axis named in both gives the mean and the deviation.
    """
    return query_with_runs(select(cube, sel), variable, pick, candidates, by, mean, std)[0]


def query_with_runs(
    cube: xr.Dataset,
    variable: str,
    pick: str | None = None,
    candidates: int | None = None,
    by: Axes = (),
    mean: Axes = (),
    std: Axes = (),
) -> tuple[xr.Dataset, Runs | None]:
    """`query` of a cube from `select`, and the runs behind it if the variable is a number."""
    cube = with_variable(cube, variable)
    by, mean, std = (checked_axes(axes, cube[variable].dims) for axes in (by, mean, std))
    if variable not in measures(cube) and not (mean or std):
        return cube[[variable]], None
    runs = Runs.of(cube, variable, pick, candidates=candidates, keep=by + mean + std, finite=False)
    if runs.pick != pick and "candidate" in by + mean + std:
        raise InputError(f"{pick} picks one candidate, which leaves no axis named candidate")
    mean, std = runs.axes(mean), runs.axes(std)
    kept = [axis for axis in runs.labels if axis not in mean + std]
    means = runs.mean(kept)
    values = {}
    if set(std) <= set(mean):
        values[f"{variable}_" if variable in COUNTS else variable] = means["value"]
    if std:
        each = runs.mean(kept + std)["value"]
        for taken in map(runs.takes, std):
            each = each.where(taken if "algorithm" in kept else taken.any())
        values[f"{variable}_std"] = each.where(each.count(std) > 1).std(std, ddof=1)
    result = means[COUNTS].assign(values)[[*values, *COUNTS]]
    result.attrs = {"pick": runs.pick} if runs.pick else {}
    companions = {
        name: coordinate.variable
        for name, coordinate in cube.coords.items()
        if name not in cube.dims and coordinate.dims and set(coordinate.dims) <= set(result.dims)
    }
    return result.assign_coords(companions), runs
