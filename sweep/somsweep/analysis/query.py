"""One variable of a cube: selected, pooled, averaged."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, as_frame, checked_axes, select
from somsweep.analysis.metrics import measures, with_variable
from somsweep.analysis.runs import COUNTS, Runs, free_name
from somsweep.engine.selection import Selection
from somsweep.engine.store.cube import cell_axes
from somsweep.render.annotated_table import (
    ResultTable,
    cell_counts,
    mark_notes,
    planned_rows,
    with_decimals,
)
from somsweep.render.table_formats import decimals_for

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
    return _query(select(cube, sel), variable, pick, candidates, by, mean, std)[0]


def _query(
    cube: xr.Dataset,
    variable: str,
    pick: str | None = None,
    candidates: int | None = None,
    by: Axes = (),
    mean: Axes = (),
    std: Axes = (),
) -> tuple[xr.Dataset, Runs | None]:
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


def query_table(
    cube: Source, variable: str, *, sel: Selection | None = None, **how: Any
) -> ResultTable:
    """`query` as a table, without the rows that the spec does not ask for."""
    cube = select(cube, sel)
    result, runs = _query(cube, variable, **how)
    mean, std = how.get("mean", ()), how.get("std", ())
    names = [str(name) for name in result if name not in COUNTS or runs is None]
    frame = as_frame(result, result[names[0]].dims)
    frame = frame[[*(column for column in frame if column not in result.data_vars), *result]]
    if runs is None:
        return ResultTable(frame, frame, variable)
    frame = planned_rows(frame)
    axes = set(map(free_name, cell_axes(cube)))
    if ragged := [axis for axis in runs.labels if axis in result.dims and axis not in axes]:
        # An array is padded to the longest, and there is nothing to say of the padding.
        frame = frame[(frame["runs"] > 0) | (frame[ragged[0]] == runs.labels[ragged[0]][0])]
    shown = frame.drop(columns=COUNTS)
    if std:
        shown[names[-1]] = with_decimals(frame[names[-1]], decimals_for(frame[names[-1]]))
    if mean or std:
        shown["runs"] = frame["runs"]
    if frame["missing"].any() or frame["refused"].any() or runs.pooled_k:
        shown["cells"] = cell_counts(frame)
    steps = {"mean over": mean, "standard deviation (ddof 1) over": std}
    title = [runs.description()] + [
        f"{step} {', '.join(runs.axes(own))}" for step, own in steps.items() if own
    ]
    if runs.pick:
        frame.insert(frame.columns.get_loc(names[0]), "pick", runs.pick)
    return ResultTable(frame, shown, "; ".join(title), [*runs.pick_note(), *mark_notes(frame)])
