"""How far a metric moves along an axis, and whether that is more than seeds alone would do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Axes,
    Source,
    checked_axes,
    problems_axis,
    repeats_of,
    varying_axes,
)
from somsweep.analysis.parameters import as_axes, parameters_of, sampled_axes, where_passed
from somsweep.analysis.question import Question
from somsweep.analysis.runs import MARGIN, TALLIES, Runs, free_name
from somsweep.analysis.spread import CONFIDENCE, Spread, spread
from somsweep.engine import contenders
from somsweep.engine.cube import methods_of
from somsweep.engine.moments import Moments, mean_of_known
from somsweep.engine.plan import NEVER_SETTINGS
from somsweep.engine.selection import Selection

_MOST_TESTS = 50  # Of one method's labels, those with the largest reversals.
_ROUNDING = 1e-9


def setting_axes(cube: xr.Dataset) -> list[str]:
    """The settings that the sweep varies for the cube's methods, map size first."""
    declared = methods_of(cube)
    taken = {axis for name in cube["algorithm"].values for axis in declared[name]["axes"]}
    taken -= {*NEVER_SETTINGS, "algorithm", repeats_of(cube), problems_axis(cube)}
    settings = [axis for axis in varying_axes(cube) if axis in taken]
    return sorted(settings, key=lambda axis: axis != "map_size")


def _default_axis(cube: xr.Dataset) -> str:
    varying, others = varying_axes(cube), (repeats_of(cube), "seed", "fold", "algorithm")
    axes = setting_axes(cube) or [axis for axis in others if axis in varying] or varying
    if not axes:
        raise InputError("there is only one cell, so nothing varies; see `somsweep query`")
    return next(iter(sampled_axes(cube).get(axes[0], axes)))


@dataclass(frozen=True)
class Robustness:
    """How a metric depends on the axis ``over``, for each combination of the axes in ``rows``."""

    question: Question
    runs: Runs
    over: str
    rows: list[str]

    @classmethod
    def of(
        cls, question: Question, over: str | None, by: Axes = (), *, pool_k: bool = True
    ) -> Self:
        cube, axis_of = question.cube, parameters_of(question.cube)
        known = [*cube.dims, *axis_of]
        named = checked_axes(over or _default_axis(cube), known) + checked_axes(by, known)
        question = replace(question, cube=where_passed(as_axes(cube, named), named))
        runs = question.runs(keep=named + ["k"] * (not pool_k))
        if axis_of.get(named[0]) in sampled_axes(cube):
            # Points differ in their other parameters too, so they are the repeats, not the seeds.
            runs = replace(runs, repeats=free_name(axis_of[named[0]]))
        over, *by = runs.axes(named)
        apart = dict.fromkeys([free_name(problems_axis(cube)), *by, "algorithm"])
        return cls(question, runs, over, [a for a in apart if a in runs.labels and a != over])

    @cached_property
    def means(self) -> xr.Dataset:
        """At each label of ``over``: the mean, with its interval and counts."""
        return self.runs.mean_with_interval([*self.rows, self.over])

    @cached_property
    def spreads(self) -> xr.Dataset:
        """Across those labels: how far the means differ, with the counts of the whole row."""
        found, means = self._spreads(self.runs), self.means["mean"].values
        if self.means["failed"].any():  # The more cautious of the two answers stands.
            fair = self._spreads(self._without_crashes())
            for name, cautious in [("sd_low", np.fmin), ("sd_high", np.fmax), ("p_value", np.fmax)]:
                found[name] = cautious(found[name], fair[name])
        highest, lowest = np.fmax.reduce(means, axis=-1), np.fmin.reduce(means, axis=-1)
        # A run's value is its mean over any dimensions of its own, such as the epochs of a curve.
        of_runs = (runs["cells"].dims for runs in self.runs.methods.values())
        apart = {"algorithm", "factor", self.over}.union(*of_runs) - {*self.rows}
        each = self.runs.values([*self.rows, *(axis for axis in self.runs.labels if axis in apart)])
        worse = np.fmax if self.question.lower_is_better else np.fmin
        unknown = np.nan if self.question.lower_is_better is None else 0
        found |= {
            "range": np.where(np.isnan(found["sd"]), np.nan, highest - lowest),
            "worst": worse(highest, lowest) + unknown,
            "worst_run": worse.reduce(each.reshape(*highest.shape, -1), axis=-1) + unknown,
            "beyond_noise": found["p_value"] <= 1 - CONFIDENCE,
        }
        counts = self.runs.mean(self.rows)[TALLIES]
        return counts.assign({name: (self.rows, array) for name, array in found.items()})

    def _spreads(self, runs: Runs) -> dict[str, np.ndarray]:
        """Each field of `Spread`, for each row."""
        values = runs.by_seed(keep := [*self.rows, self.over])
        np.moveaxis(values, keep.index("algorithm"), 0)[~runs.takes(self.over)] = np.nan
        spreads = np.array([spread(row) for row in values.reshape(-1, *values.shape[-2:])], float)
        return dict(zip(Spread._fields, spreads.T.reshape(-1, *values.shape[:-2]), strict=True))

    def _without_crashes(self) -> Runs:
        """The runs, without the settings that failed in every repeat at one of the labels.

        The labels' means would otherwise be over different settings, and differ for that alone.
        """
        methods = dict(self.runs.methods)
        for name, runs in methods.items():
            if self.over in runs["failed"].dims:
                crashed = (runs["failed"] > 0) & (runs["cells"] == 0)
                crashed = crashed.all({self.runs.repeats} & {*crashed.dims} - {self.over})
                # A label at which everything failed has no mean, and so is not compared at all.
                crashed &= ~crashed.all({*crashed.dims} - {*self.rows, self.over})
                methods[name] = runs.assign(value=runs["value"].where(~crashed.any(self.over)))
        return replace(self.runs, methods=methods)


def robustness(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    by: Axes = (),
    candidates: int | None = None,
    lower_is_better: bool | None = None,
) -> xr.Dataset:
    """Measure how far a metric moves along an axis, beside what seeds alone would do.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    metric, pick, sel, lower_is_better
        As for `best`.
    over
        The axis or sampled parameter to vary. By default ``map_size``, or else the first setting.
    by
        Axes or sampled parameters to keep apart, as datasets and methods are, and not average.
    candidates
        How many candidates ``pick="best"`` sees. By default as many as one cell holds.

    Returns
    -------
    xarray.Dataset
        At each label of ``over``, the ``mean`` over all other axes, with ``mean_low``,
        ``mean_high`` and its counts. Across the labels, those means' ``sd`` (ddof 1) with
        ``sd_low`` and ``sd_high``; the ``seed_noise`` that it would be if the axis had no effect,
        that hypothesis's ``p_value``, and whether the sd is ``beyond_noise``; the means' ``range``;
        and, if the metric's direction is known, their ``worst`` and the ``worst_run``. Intervals
        are 95%.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.robustness(cube, "loss", over="depth")["range"].item()
    2.0
    """
    question = Question.of(cube, metric, pick, sel, candidates, lower_is_better, centred=False)
    found = Robustness.of(question, over, by)
    result = found.means.drop_vars(MARGIN).merge(found.spreads.drop_vars(TALLIES))
    return result.assign_attrs(over=found.over)


class OrderChange(NamedTuple):
    """The table has ``first`` first, but at some labels of ``axis`` the lead goes ``instead``.

    Without a ``method``, the order is that of the methods' spreads. With one, it is that of the
    method's means at the labels of the table's own axis.
    """

    axis: str
    method: str | None
    first: Any
    instead: dict[Any, Any]


def order_changes(found: Robustness) -> Iterator[OrderChange]:
    """Where the order of the table does not hold along an axis that it pools or averages."""
    if "algorithm" not in found.rows:
        return
    runs, cube = found.runs, found.question.cube
    settings = [free_name(axis) for axis in setting_axes(cube) if axis not in sampled_axes(cube)]
    split = {axis: runs for axis in runs.averaged([*found.rows, found.over]) if axis in settings}
    if runs.pooled_k and "k" in settings:
        split["k"] = found.question.runs(keep=["k"])
    for axis, along in split.items():
        if runs.takes(found.over).sum() > 1:
            yield from _of_spreads(found, axis, along)
        if found.question.lower_is_better is not None and found.over in settings:
            yield from _of_means(found, axis, along)


def _mean_spreads(found: Robustness, runs: Runs, also: list[str]) -> np.ndarray:
    """(*also, methods): the standard deviation, averaged over the rows in which all have one."""
    others = [axis for axis in found.rows if axis != "algorithm"]
    means = runs.values([*others, *also, "algorithm", found.over])[..., runs.takes(found.over), :]
    spreads = np.sqrt(Moments.of(means).variance)
    spreads[np.isnan(spreads).any(axis=-1)] = np.nan
    return mean_of_known(spreads, tuple(range(len(others))))


def _of_spreads(found: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    overall = _mean_spreads(found, found.runs, [])
    methods, first = runs.labels["algorithm"][runs.takes(found.over)], overall.argmin()
    instead = {
        label: methods[spreads.argmin()]
        for label, spreads in zip(
            runs.labels[axis], _mean_spreads(found, runs, [axis]), strict=True
        )
        if spreads.min() < spreads[first] * (1 - _ROUNDING) - _ROUNDING**2
    }
    if instead:
        yield OrderChange(axis, None, methods[first], instead)


def _of_means(found: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    """Changes of the best label that are beyond noise, or all of them if there are no repeats."""
    over, sign = found.over, -1 if found.question.lower_is_better else 1
    overall = sign * found.runs.values(["algorithm", over])
    for means, (method, taken) in zip(overall, runs.methods.items(), strict=True):
        if not {over, axis} <= set(taken.dims) or np.isnan(means).all():
            continue
        first, labels = int(np.nanargmax(means)), runs.labels[over]
        values = sign * runs.of_method(method).by_seed([axis, over])
        values /= np.fmax.reduce(np.abs(values), None) or 1  # Else their squares may overflow.
        merit = mean_of_known(values)
        leaders = np.nan_to_num(merit, nan=-np.inf).argmax(axis=1)
        lead = np.nan_to_num(merit[np.arange(len(merit)), leaders] - merit[:, first])
        suspects = np.sort(np.argsort(-lead)[:_MOST_TESTS])
        error = contenders.ERROR_RATE / len(values) / len(runs.methods)
        instead = {
            runs.labels[axis][place]: labels[leaders[place]]
            for place in suspects[lead[suspects] > _ROUNDING * np.abs(merit[suspects, first])]
            if values.shape[-1] == 1
            or contenders.gaps_to(leaders[place], values[place], error).beaten[first]
        }
        if instead:
            yield OrderChange(axis, method, labels[first], instead)
