"""From cells to runs, and from runs to means, each with the counts of the cells behind it.

A run of a motif finder pools the candidates of all its k. For any other method it is one cell.
The arithmetic is on NumPy arrays: a report takes a hundred means, and xarray's cost for each call
would be most of its time.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, Self

import numpy as np
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import (
    BLOCK_VALUES,
    Axes,
    blocks_of,
    checked_axes,
    has_results,
    inner_dims,
    is_large,
    lazy_cells_by_method,
    repeats_of,
    unraced_repeats,
)
from somsweep.analysis.parameters import conditions_of, is_passed
from somsweep.analysis.spread import margin, unseen_reach
from somsweep.engine.moments import Moments, mean_of_known
from somsweep.engine.packing import Status

PICKS = ("top", "best")
_NEEDED_TO_PICK = {None: [], "top": ["score", "sites"], "best": ["score", "sites", "f_measure"]}
# Behind a figure: runs with a value, their cells, cells that lack one, and runs refused.
COUNTS = ["runs", "cells", "missing", "refused"]
TALLIES = [*COUNTS, "failed"]  # Those of the missing cells that failed or diverged.
MARGIN = "half width"  # Of a mean's interval. No parameter has a space in its name.
# An axis with one of these names, which results use, gets an underscore after it.
_RESULT_NAMES = {
    *TALLIES,
    *("value", "variable", "pick", "mean", "mean_low", "mean_high", "range", "worst", "worst_run"),
    *("sd", "sd_low", "sd_high", "seed_noise", "beyond_noise", "p_value", "p_holm", "overall_mean"),
    *("mean_rank", "wins", "place", "paired", "versus", "difference", "higher", "better"),
    *("setting", "best", "rank", "tied", "verdict", "regret", "worst_regret", "safest", "repeats"),
    *("standard_error", "estimate", "half_width", "needed", "enough", "further_cells"),
}


def free_name(axis: object) -> str:
    return f"{axis}_" if axis in _RESULT_NAMES else str(axis)


def given_name(axis: str) -> str:
    """The user's name for an axis, from its `free_name`."""
    return axis[:-1] if free_name(axis[:-1]) == axis else axis


def has_candidates(cube: xr.Dataset, metric: str) -> bool:
    return metric in cube and "candidate" in cube[metric].dims and has_results(cube, "motifs")


@dataclass(frozen=True)
class Runs:
    """One variable's ``value`` and `TALLIES` in each run.

    Each method has only the axes that it takes, so that a cell which the cube repeats counts once.
    """

    metric: str
    methods: dict[str, xr.Dataset]
    labels: dict[str, np.ndarray]  # Of every dimension, in the cube's order.
    pick: str | None
    pooled_k: bool
    repeats: str
    passed: dict[str, xr.DataArray]  # Where each conditional axis is passed.
    about: dict[str, Any]  # How the runs were formed, as the attributes of a statistic's result.

    @classmethod
    def of(
        cls,
        cube: xr.Dataset,
        metric: str,
        pick: str | None = "top",
        candidates: int | None = None,
        *,
        keep: Collection[str] = (),
        finite: bool = True,
        every_repeat: bool = False,
    ) -> Self:
        """Pool a cube from `select`, unless the variable has no candidates or ``pick`` is None.

        With ``"k"`` in ``keep``, each k is a run of its own. With ``finite``, an infinite value
        fails its cell. A race gives further repeats to the good settings alone, which would
        flatter any mean over settings, so those are left out unless ``every_repeat`` is set. Arrays
        too large to hold are averaged within each cell, over the dimensions not in ``keep``.
        """
        if (unraced := unraced_repeats(cube)) == 0 and not every_repeat:
            raise InputError("a race dropped settings before these repeats; select earlier ones")
        if unraced and not every_repeat:
            cube = cube.isel({repeats_of(cube): slice(unraced)})
        if pick not in (None, *PICKS):
            raise InputError(f"pick = {pick!r}: {suggest(str(pick), PICKS)}")
        if "candidate" in keep or not has_candidates(cube, metric):
            pick = None
        if pick == "best" and "f_measure" not in cube:
            raise InputError("`best` is chosen with an answer key, and no dataset has `sites`")
        if candidates is not None and candidates < 1:
            raise InputError(f"candidates = {candidates}: it should be at least 1")
        limit = (candidates or cube.sizes["candidate"]) if pick == "best" else 1
        pooled_k = bool(pick) and "k" in cube.dims and "k" not in keep
        needed = [metric, *_NEEDED_TO_PICK[pick]]

        by_method = lazy_cells_by_method(cube, needed)
        averaged = []
        if is_large(cube, metric):
            averaged = [dim for dim in inner_dims(cube, metric) if dim not in {*keep, "candidate"}]
        by_method = {name: _in_memory(cells, metric, averaged) for name, cells in by_method.items()}
        # A NaN is a failure unless the dataset, or the method, never has this variable.
        results = (cells.variables[metric] for cells in by_method.values())
        defined = reduce(or_, (each.notnull().any({*each.dims} - {"dataset"}) for each in results))
        methods = {
            name: _runs(cells, metric, defined, finite, pick, limit, pooled_k)
            for name, cells in by_method.items()
        }
        gone = {"candidate": bool(pick), "k": pooled_k} | dict.fromkeys(averaged, True)
        dimensions = dict.fromkeys(dim for name in needed for dim in cube.variables[name].dims)
        labels = {free_name(d): cube[d].values for d in dimensions if not gone.get(str(d))}
        conditional = conditions_of(cube).keys() & labels.keys()
        passed = {axis: is_passed(cube, axis) for axis in conditional}
        repeats = free_name(repeats_of(cube))
        about = {
            "metric": metric,
            "pick": pick or "",
            "candidates": limit,
            "pooled_k": int(pooled_k),
            "repeats": repeats,
            "raced": int(unraced is not None),
            "unraced_repeats": unraced or 0,
            "unsteady": cube.attrs.get("unsteady", "[]"),
        }
        return cls(metric, methods, labels, pick, pooled_k, repeats, passed, about)

    def of_method(self, name: str) -> Self:
        labels = self.labels | {"algorithm": np.array([name], object)}
        return replace(self, methods={name: self.methods[name]}, labels=labels)

    def axes(self, names: Axes) -> list[str]:
        """Check a user's names for axes."""
        names = [names] if isinstance(names, str) else names
        return checked_axes(map(free_name, names), self.labels)

    def takes(self, axis: str) -> np.ndarray:
        """Whether each method's results can differ along an axis."""
        return np.array(
            [axis == "algorithm" or axis in runs.dims for runs in self.methods.values()]
        )

    def averaged(self, keep: Collection[str]) -> list[str]:
        """The axes with several labels that a mean over all but ``keep`` runs over."""
        return [
            axis for axis, labels in self.labels.items() if len(labels) > 1 and axis not in keep
        ]

    def mean(self, keep: Sequence[str], *, refused: float | None = None) -> xr.Dataset:
        """The `values`, as ``mean``, and the `counts`, with their labels."""
        arrays = {"mean": self.values(keep, refused=refused), **self.counts(keep)}
        labels = {axis: self.labels[axis] for axis in keep}
        return xr.Dataset({name: (keep, each) for name, each in arrays.items()}, labels, self.about)

    def mean_with_interval(self, keep: Sequence[str]) -> xr.Dataset:
        """`mean` with its interval, which is Student's `MARGIN` unless the runs hit or miss."""
        means, values, student = self.mean(keep), self.by_seed(keep), self.margins(keep)
        rows = values.reshape(-1, *values.shape[-2:])
        unseen = np.reshape([unseen_reach(row) for row in rows], student.shape)
        low = means["mean"].variable - np.maximum(student, -unseen)
        high = means["mean"].variable + np.maximum(student, unseen)
        return means.assign({"mean_low": low, "mean_high": high, MARGIN: (keep, student)})

    def margins(self, keep: Sequence[str]) -> np.ndarray:
        """Half the width of Student's interval of each of the `values`."""
        moments = Moments.of(self.by_seed(keep))
        return margin(moments.standard_error, moments.size)

    def by_seed(self, keep: Sequence[str]) -> np.ndarray:
        """(*keep, repeats): each repeat's mean over all else. A method without repeats has one."""
        mean = self.values(keep)[..., None]
        if self.repeats in keep or self.repeats not in self.labels:
            return mean
        values = self.values([*keep, self.repeats])
        if "algorithm" in keep:
            by_method = np.moveaxis(values, keep.index("algorithm"), 0)
            by_method[~self.takes(self.repeats), ..., 1:] = np.nan
        # Where seeds have unequal numbers of runs, this keeps their mean that of `values`.
        return values + (mean - mean_of_known(values, keepdims=True))

    def values(self, keep: Sequence[str], *, refused: float | None = None) -> np.ndarray:
        """The mean over all dimensions but those in ``keep``, which it has in that order.

        A method is repeated along a kept axis that it lacks. Methods weigh the same in a mean over
        them. A refused run has no value, unless one is given.
        """
        values = [self._run_values(runs, keep) for runs in self.methods.values()]
        if refused is not None:
            are_refused = (self._array(runs, "refused") for runs in self.methods.values())
            values = [np.where(at, refused, x) for at, x in zip(are_refused, values, strict=True)]
        return self._reduced(values, keep, mean_of_known)

    def counts(self, keep: Sequence[str]) -> dict[str, np.ndarray]:
        """The `TALLIES` behind each of the `values`."""
        by_method = []
        for method, runs in self.methods.items():
            counts = [~np.isnan(self._run_values(runs, keep))]
            counts += [self._array(runs, name) for name in TALLIES[1:]]
            # Where a parameter is not passed, one cell is repeated along its axis. It counts once.
            for axis in self.passed.keys() & {*runs["cells"].dims} - {*keep}:
                passed = self.passed[axis]
                passed = passed.sel(algorithm=method) if "algorithm" in passed.dims else passed
                first = xr.Variable(axis, np.arange(len(self.labels[axis])) == 0)
                once = passed.any({*passed.dims} - {*runs.dims}).variable | first
                counts = [count * once.set_dims(list(self.labels)).values for count in counts]
            by_method.append(counts)
        totals = (self._reduced(each, keep, np.sum) for each in zip(*by_method, strict=True))
        return dict(zip(TALLIES, totals, strict=True))

    def _array(self, runs: xr.Dataset, name: str) -> np.ndarray:
        """One method's variable over every dimension, with length 1 along those that it lacks."""
        return runs.variables[name].set_dims(list(self.labels)).values

    def _run_values(self, runs: xr.Dataset, keep: Sequence[str]) -> np.ndarray:
        """A run's value is its mean over dimensions of its own, such as the epochs of a curve."""
        within = {*runs.dims} - {*runs.variables["cells"].dims, *keep}
        axes = tuple(number for number, dim in enumerate(self.labels) if dim in within)
        values = self._array(runs, "value")
        return mean_of_known(values, axes, keepdims=True) if axes else values

    def _reduced(
        self, by_method: Sequence[np.ndarray], keep: Sequence[str], how: Callable[..., np.ndarray]
    ) -> np.ndarray:
        """Each method's mean or sum along all dimensions but ``keep``, and then all methods'."""
        dims, place = list(self.labels), list(self.labels).index("algorithm")
        others = tuple(number for number, dim in enumerate(dims) if dim not in keep)
        shape = [len(self.labels[dim]) if dim in {*keep} - {"algorithm"} else 1 for dim in dims]
        parts = [np.broadcast_to(how(each, others, keepdims=True), shape) for each in by_method]
        joined = np.concatenate(parts, place).transpose(*map(dims.index, keep), *others)
        return how(joined, tuple(range(len(keep), len(dims))))


def _in_memory(cells: xr.Dataset, metric: str, averaged: list[str]) -> xr.Dataset:
    """One method's cells, with each one's mean over some dimensions, taken a block at a time."""
    values = cells.variables[metric]
    if not averaged:
        return cells.assign({metric: values.astype(float)}).compute()
    kept = {dim: size for dim, size in values.sizes.items() if dim not in averaged}
    axes = tuple(map(values.dims.index, averaged))
    sums, counts = np.zeros((2, *kept.values()))
    for block in blocks_of(values.sizes, BLOCK_VALUES):
        part, where = values.isel(block).values, (*(block[dim] for dim in kept), ...)
        with np.errstate(invalid="ignore"):
            sums[where] += part.sum(axes, float, where=(known := ~np.isnan(part)))
        counts[where] += known.sum(axes)
    means = xr.Variable(list(kept), sums / np.where(counts > 0, counts, np.nan))
    return cells.drop_dims(averaged).assign({metric: means}).compute()


def _runs(
    cells: xr.Dataset,
    metric: str,
    defined: xr.Variable,
    finite: bool,
    pick: str | None,
    limit: int,
    pooled_k: bool,
) -> xr.Dataset:
    """One method's ``value`` and counts in each run."""
    axes = list(cells.variables["status"].dims)
    pooled = [*["k"] * (pooled_k and "k" in axes), "candidate"] if pick else []
    dims = [dim for dim in cells.dims if dim not in (*axes, *pooled)]
    dims = [*(axis for axis in axes if axis not in pooled), *dims, *pooled]

    def array(name: str) -> np.ndarray:
        return cells.variables[name].set_dims(dims).values

    status, value = array("status"), array(metric)
    done = status == Status.DONE
    value = np.where(done, value, np.nan)
    expected = defined.any({*defined.dims} - {*dims}).set_dims(dims).values
    has_metric = not (done.any() and np.isnan(value).all())
    within_cell = tuple(number for number, dim in enumerate(dims) if dim not in axes)
    if finite and (infinite := np.isinf(value)).any():
        value = np.where(infinite.any(within_cell, keepdims=True), np.nan, value)
    has_value = ~np.isnan(value).all(within_cell, keepdims=True)
    failed = ((status == Status.FAILED) | (done & expected & ~has_value)) & has_metric
    missing = failed | ((status == Status.PENDING) & has_metric)
    counts = {"cells": has_value, "missing": missing, "refused": array("refused"), "failed": failed}
    summed = tuple(number for number, dim in enumerate(dims) if dim not in axes or dim in pooled)
    counts = {name: count.sum(summed, np.int16) for name, count in counts.items()}
    counts["refused"] = (counts["refused"] > 0) & (counts["cells"] + counts["missing"] == 0)
    if pick:
        # A cell that found nothing has one candidate with no score. It comes last, but it counts.
        exists = done & ~np.isnan(array("sites"))
        score = np.where(exists, np.nan_to_num(array("score"), nan=-np.inf), np.nan)
        merit = np.where(exists, array("f_measure") if pick == "best" else 0, np.nan)
        value = _pick(value, score, merit, len(pooled), limit)
    names = [free_name(dim) for dim in dims if dim not in pooled]
    run_axes = [free_name(axis) for axis in axes if axis not in pooled]
    variables = {"value": (names, value)} | {name: (run_axes, n) for name, n in counts.items()}
    labelled = [dim for dim in dims if dim in cells.coords and dim not in pooled]
    return xr.Dataset(variables, {free_name(dim): cells.variables[dim].values for dim in labelled})


def _pick(
    value: np.ndarray, score: np.ndarray, merit: np.ndarray, pooled: int, limit: int
) -> np.ndarray:
    """Of the ``limit`` highest-scoring candidates, the value of the first with the most ``merit``.

    The last ``pooled`` dimensions hold the candidates.
    """
    value, score, merit = (
        array.reshape(*array.shape[:-pooled], -1)
        for array in np.broadcast_arrays(value, score, merit)
    )
    first = np.argsort(-score, kind="stable")[..., :limit]
    merit = np.nan_to_num(np.take_along_axis(merit, first, -1), nan=-np.inf)
    picked = np.take_along_axis(first, merit.argmax(-1, keepdims=True), -1)
    return np.where(merit.max(-1) > -np.inf, np.take_along_axis(value, picked, -1)[..., 0], np.nan)
