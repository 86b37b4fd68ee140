"""From cells to runs, and from runs to means, each with the counts of the cells behind it.

A run of a motif finder pools the candidates of all its k. For any other method it is one cell.
The arithmetic is on NumPy arrays: a report takes a hundred means, and xarray's cost for each call
would be most of its time.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from somcore.errors import InputError, suggest
from somsweep.analysis.cells import (
    BLOCK_VALUES,
    blocks_of,
    checked_axes,
    has_results,
    inner_dims,
    is_large,
    lazy_cells_by_method,
    repeats_of,
    unraced_repeats,
)
from somsweep.analysis.metrics import measures, with_variable
from somsweep.analysis.parameters import conditions_of, is_passed
from somsweep.engine.moments import mean_of_known
from somsweep.engine.packing import Status

PICKS = ("top", "best")
_NEEDED_TO_PICK = {None: [], "top": ["score", "sites"], "best": ["score", "sites", "f_measure"]}
# Behind a figure: runs with a value, their cells, cells that lack one, and runs refused.
COUNTS = ["runs", "cells", "missing", "refused"]
TALLIES = [*COUNTS, "failed"]  # Those of the missing cells that failed or diverged.
# An axis with one of these names, which results use, gets an underscore after it.
_RESULT_NAMES = {
    *TALLIES,
    *("value", "variable", "pick", "mean", "sd", "range", "worst", "p_value"),
    *("wins", "place", "paired", "versus", "difference", "higher", "better"),
    *("setting", "best", "rank", "tied", "verdict", "regret", "worst_regret", "safest"),
    *("repeats", "standard_error", "estimate"),
}


def free_name(axis: object) -> str:
    return f"{axis}_" if axis in _RESULT_NAMES else str(axis)


def _has_candidates(cube: xr.Dataset, metric: str) -> bool:
    return metric in cube and "candidate" in cube[metric].dims and has_results(cube, "motifs")


def picks_for(cube: xr.Dataset, metric: str, pick: str) -> Sequence[str]:
    """The picks that ``pick`` stands for. It may be ``"both"``, which needs candidates."""
    return PICKS[: 1 + _has_candidates(cube, metric)] if pick == "both" else [pick]


class Means(NamedTuple):
    """What `Runs.mean` gives, as arrays over the dimensions in ``labels``."""

    labels: dict[str, np.ndarray]
    value: np.ndarray
    counts: dict[str, np.ndarray]

    def dataset(self, **variables: np.ndarray) -> xr.Dataset:
        """Arrays of the shape of ``value``, and the counts, with their labels."""
        dims = tuple(self.labels)
        named = variables | self.counts
        return xr.Dataset({name: (dims, array) for name, array in named.items()}, self.labels)


@dataclass(frozen=True)
class Runs:
    """One variable's ``value`` and `TALLIES` in each run.

    Each method has only the axes that it takes, so that a cell which the cube repeats counts once.
    """

    metric: str
    methods: dict[str, xr.Dataset]
    labels: dict[str, np.ndarray]  # Of every dimension, in the cube's order.
    pick: str | None
    candidates: int  # How many a pick chose from.
    pooled_k: bool
    repeats: str
    unraced_repeats: int | None  # After a race, how many every setting has.
    passed: dict[str, xr.DataArray]  # Where each conditional axis is passed.

    @classmethod
    def of(
        cls,
        cube: xr.Dataset,
        metric: str,
        pick: str | None = "top",
        *,
        candidates: int | None = None,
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
        cube = with_variable(cube, metric)
        if metric not in measures(cube):
            raise InputError(f"{metric} is not a number per cell; {suggest('', measures(cube))}")
        if pick not in (None, *PICKS):
            raise InputError(f"pick = {pick!r}: {suggest(str(pick), PICKS)}")
        if "candidate" in keep or not _has_candidates(cube, metric):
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
        return cls(metric, methods, labels, pick, limit, pooled_k, repeats, unraced, passed)

    def of_method(self, name: str) -> Self:
        labels = self.labels | {"algorithm": np.array([name], object)}
        return replace(self, methods={name: self.methods[name]}, labels=labels)

    def axes(self, names: str | Iterable[str]) -> list[str]:
        """Check a user's names for axes."""
        names = [names] if isinstance(names, str) else names
        return checked_axes(map(free_name, names), self.labels)

    def takes(self, axis: str) -> xr.DataArray:
        """Whether each method's results can differ along an axis."""
        taken = [axis == "algorithm" or axis in runs.dims for runs in self.methods.values()]
        return xr.DataArray(taken, {"algorithm": self.labels["algorithm"]})

    def mean(self, keep: Collection[str], *, refused: float | None = None) -> xr.Dataset:
        """The mean ``value`` over all dimensions but ``keep``, with its `TALLIES`.

        A method is repeated along a kept axis that it lacks. Methods weigh the same in a mean over
        them. A refused run has no value, unless one is given.
        """
        means = self.mean_arrays([axis for axis in self.labels if axis in keep], refused=refused)
        return means.dataset(value=means.value)

    def mean_arrays(self, keep: Sequence[str], *, refused: float | None = None) -> Means:
        """`mean` in the order of ``keep``, without the cost of labelling it."""
        kept = {axis: self.labels[axis] for axis in keep if axis in self.labels}
        dims, place = list(self.labels), list(self.labels).index("algorithm")
        shape = [len(kept[axis]) if axis in kept.keys() - {"algorithm"} else 1 for axis in dims]
        by_method = (self._mean_of(name, kept, refused) for name in self.methods)
        value, *counts = (
            np.concatenate([np.broadcast_to(part, shape) for part in parts], place)
            for parts in zip(*by_method, strict=True)
        )
        if "algorithm" not in kept:
            value = mean_of_known(value, place, keepdims=True)
            counts = [count.sum(place, keepdims=True) for count in counts]
        order = [dims.index(axis) for axis in dict.fromkeys([*kept, *dims])]
        shape = [len(labels) for labels in kept.values()]
        value, *counts = (array.transpose(order).reshape(shape) for array in (value, *counts))
        return Means(kept, value, dict(zip(TALLIES, counts, strict=True)))

    def _mean_of(
        self, method: str, kept: Collection[str], refused: float | None
    ) -> list[np.ndarray]:
        """One method's mean and `TALLIES`, with length 1 along the dimensions that are not kept."""
        runs, dims = self.methods[method].variables, list(self.labels)
        value, *counts = (runs[name].set_dims(dims).values for name in ("value", *TALLIES[1:]))
        others = [dim for dim in dims if dim not in kept]
        if within_cell := {*others} & {*runs["value"].dims} - {*runs["cells"].dims}:
            value = mean_of_known(value, tuple(map(dims.index, within_cell)), keepdims=True)
        counts.insert(0, ~np.isnan(value))
        if refused is not None:
            value = np.where(counts[TALLIES.index("refused")], refused, value)
        # Where a parameter is not passed, one cell is repeated along its axis. It counts once.
        for axis in self.passed.keys() & others & {*runs["cells"].dims}:
            passed = self.passed[axis]
            passed = passed.sel(algorithm=method) if "algorithm" in passed.dims else passed
            passed = passed.any([other for other in passed.dims if other not in runs["value"].dims])
            first = xr.Variable(axis, np.arange(len(self.labels[axis])) == 0)
            counts = [count * (passed.variable | first).set_dims(dims).values for count in counts]
        axes = tuple(map(dims.index, others))
        totals = (count.sum(axes, int, keepdims=True) for count in counts)
        return [mean_of_known(value, axes, keepdims=True), *totals]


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
