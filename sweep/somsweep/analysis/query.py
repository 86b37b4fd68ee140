"""One variable of a cube: selected, pooled, averaged."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Source, checked_axes, inner_dims, is_large, repeats_of, select
from somsweep.analysis.metrics import measures, with_variable
from somsweep.analysis.parameters import as_axes, parameters_of
from somsweep.analysis.runs import COUNTS, Runs, free_name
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
    """Select, pool and average one variable of a sweep.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    variable
        The result to show.
    sel
        Use only these labels, as in ``{"k": [8, 10]}``.
    pick
        ``"top"`` or ``"best"`` pools a motif finder's candidates of all k, and takes one.
    candidates
        How many of them ``best`` sees. By default as many as one cell holds.
    by
        ``"k"`` picks within each k, as does naming k in ``mean`` or ``std``. A parameter of a
        sampled axis groups the points by its value, and averages each group.
    mean, std
        Axes to average over, and then to take the standard deviation (ddof 1) over, which is
        returned as ``<variable>_std``. An axis named in both gives the mean and the deviation.

    Returns
    -------
    xarray.Dataset
        The variable over the axes that are left, with the ``runs``, ``cells``, ``missing`` and
        ``refused`` behind each value.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.query(cube, "loss", mean="seed")["loss"].values
    array([[1.5, 2.5, 3.5]])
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
    axis_of = parameters_of(cube)
    by, mean, std = (
        checked_axes(axes, [*cube[variable].dims, *axis_of]) for axes in (by, mean, std)
    )
    whole, given = cube, (by, [*mean], std)
    cube = as_axes(cube, by + mean + std)
    # The points within a group of a sampled parameter have no meaning of their own.
    mean += [axis_of[name] for name in by + mean + std if name in axis_of]
    if variable not in measures(cube) and not (mean or std):
        return cube[[variable]], None
    averaged_within = {*inner_dims(cube, variable)} & {*mean} - {*std, "candidate"}
    inner = [dim for dim in inner_dims(cube, variable) if dim not in averaged_within]
    apart = [dim for dim in inner if dim not in {*std, "candidate"} and cube.sizes[dim] > 1]
    if apart and is_large(cube, variable):
        halves = slice(middle := cube.sizes[apart[0]] // 2), slice(middle, None)
        parts = (whole.isel({apart[0]: half}) for half in halves)
        answers = [query_with_runs(part, variable, pick, candidates, *given) for part in parts]
        return _joined(answers, free_name(apart[0]))
    # After a race, a mean over settings is fair only on the repeats that they all have.
    every_repeat = {*mean, *std} <= {repeats_of(cube), "fold"}
    runs = Runs.of(
        cube,
        variable,
        pick,
        candidates=candidates,
        keep={*by, *mean, *std, *(set(inner) - {"candidate"})} - averaged_within,
        finite=False,
        every_repeat=every_repeat,
    )
    if runs.pick != pick and "candidate" in by + mean + std:
        raise InputError(f"{pick} picks one candidate, which leaves no axis named candidate")
    # Large arrays have been averaged within their cells already.
    mean = [axis for axis in mean if axis not in averaged_within or free_name(axis) in runs.labels]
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
    averaged = {free_name(dim): cube[dim].values for dim in averaged_within}
    return result.assign_coords(companions), replace(runs, labels=runs.labels | averaged)


def _joined(parts: list[tuple[xr.Dataset, Runs | None]], dim: str) -> tuple[xr.Dataset, Runs]:
    """The answers for two parts of large arrays as one. A short array lies in the first part."""
    (first, runs), (second, later) = parts
    assert runs and later
    per_cell = {name: first[name].isel({dim: 0}, drop=True) for name in COUNTS[1:]}
    second = second.assign({n: at.broadcast_like(second[n]) for n, at in per_cell.items()})
    labels = runs.labels | {dim: np.append(runs.labels[dim], later.labels[dim])}
    joined = xr.concat([first, second], dim, coords="minimal", compat="override")
    # The runs themselves are let go, as they would add up to the whole variable.
    return joined, replace(runs, labels=labels, methods={})
