"""One variable of a cube: selected, pooled, averaged."""

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Axes,
    Source,
    checked_axes,
    inner_dims,
    is_large,
    measures,
    repeats_of,
    select,
)
from somsweep.analysis.parameters import as_axes, parameters_of
from somsweep.analysis.question import with_measure, with_variable
from somsweep.analysis.runs import COUNTS, Runs, free_name
from somsweep.engine.selection import Selection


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
    cube = with_variable(select(cube, sel), variable)
    axis_of = parameters_of(cube)
    by, mean, std = (checked_axes(x, [*cube[variable].dims, *axis_of]) for x in (by, mean, std))
    cube = as_axes(cube, by + mean + std)
    # The points within a group of a sampled parameter have no meaning of their own.
    mean = list(dict.fromkeys(mean + [axis_of[x] for x in by + mean + std if x in axis_of]))
    if variable not in measures(cube) and not (mean or std):
        return cube[[variable]]
    cube = with_measure(cube, variable)
    within_cell = {*inner_dims(cube, variable)} - {"candidate"}
    keep = {*by, *mean, *std, *within_cell} - (within_cell & {*mean} - {*std})
    # After a race, a mean over settings is fair only on the repeats that they all have.
    every_repeat = {*mean, *std} <= {repeats_of(cube), "fold"}

    def answer(part: xr.Dataset) -> xr.Dataset:
        """Arrays that are too large to hold are answered for in halves."""
        apart = [dim for dim in within_cell - {*mean, *std} if part.sizes[dim] > 1]
        if apart and is_large(part, variable):
            middle = part.sizes[dim := min(apart)] // 2
            halves = (part.isel({dim: half}) for half in (slice(middle), slice(middle, None)))
            return _joined(*map(answer, halves), dim=free_name(dim))
        runs = Runs.of(
            part, variable, pick, candidates, keep=keep, finite=False, every_repeat=every_repeat
        )
        if runs.pick != pick and "candidate" in by + mean + std:
            raise InputError(f"{pick} picks one candidate, which leaves no axis named candidate")
        # Large arrays have been averaged within their cells already.
        left = [axis for axis in mean if axis in keep or free_name(axis) in runs.labels]
        return _averaged(runs, runs.axes(left), runs.axes(std))

    result = answer(cube)
    companions = {
        name: coordinate.variable
        for name, coordinate in cube.coords.items()
        if name not in cube.dims and coordinate.dims and set(coordinate.dims) <= set(result.dims)
    }
    return result.assign_coords(companions).assign_attrs(mean=mean, std=std)


def _averaged(runs: Runs, mean: list[str], std: list[str]) -> xr.Dataset:
    """The mean over some axes, and then the standard deviation over others, with the counts."""
    kept = [axis for axis in runs.labels if axis not in mean + std]
    means, figures = runs.mean(kept), {}
    if set(std) <= set(mean):
        figures[f"{runs.metric}_" if runs.metric in COUNTS else runs.metric] = means["mean"]
    if std:
        each = runs.mean(kept + std)["mean"]
        for taken in (xr.DataArray(runs.takes(axis), dims="algorithm") for axis in std):
            each = each.where(taken if "algorithm" in kept else taken.any())
        with np.errstate(all="ignore"):  # Runs may have diverged.
            figures[f"{runs.metric}_std"] = each.where(each.count(std) > 1).std(std, ddof=1)
    return means.assign(figures)[[*figures, *COUNTS]]


def _joined(first: xr.Dataset, second: xr.Dataset, *, dim: str) -> xr.Dataset:
    """The answers for two parts of arrays as one. The first has the cells of short arrays too."""
    per_cell = {name: first[name].isel({dim: 0}, drop=True) for name in COUNTS[1:]}
    second = second.assign({n: at.broadcast_like(second[n]) for n, at in per_cell.items()})
    return xr.concat([first, second], dim, coords="minimal", compat="override")
