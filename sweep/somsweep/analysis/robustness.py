"""How far a metric moves along an axis, and whether that is more than seeds alone would do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Source,
    checked_axes,
    problems_axis,
    repeats_of,
    select,
    varying_axes,
)
from somsweep.analysis.metrics import contending, default_metric, is_lower_better
from somsweep.analysis.parameters import as_axes, parameters_of, sampled_axes, where_passed
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.spread import CONFIDENCE, Spread, hits_and_misses, spread, unseen_chance
from somsweep.engine.cube import methods_of
from somsweep.engine.moments import Moments, mean_of_known
from somsweep.engine.plan import NEVER_SETTINGS
from somsweep.engine.selection import Selection


def setting_axes(cube: xr.Dataset) -> list[str]:
    """The settings that the sweep varies for the cube's methods, map size first."""
    declared = methods_of(cube)
    taken = {axis for name in cube["algorithm"].values for axis in declared[name]["axes"]}
    taken -= {*NEVER_SETTINGS, "algorithm", repeats_of(cube), problems_axis(cube)}
    settings = [axis for axis in varying_axes(cube) if axis in taken]
    return sorted(settings, key=lambda axis: axis != "map_size")


def default_axis(cube: xr.Dataset) -> str:
    varying, others = varying_axes(cube), (repeats_of(cube), "seed", "fold", "algorithm")
    axes = setting_axes(cube) or [axis for axis in others if axis in varying] or varying
    if not axes:
        raise InputError("there is only one cell, so nothing varies; see `somsweep query`")
    return next(iter(sampled_axes(cube).get(axes[0], axes)))


def by_seed(runs: Runs, keep: Sequence[str]) -> np.ndarray:
    """(*keep, repeats): each repeat's mean over all else. A method without repeats has one."""
    mean, repeats = runs.mean_arrays(keep).value[..., None], runs.repeats
    if repeats in keep or repeats not in runs.labels:
        return mean
    values = runs.mean_arrays([*keep, repeats]).value
    if "algorithm" in keep:
        by_method = np.moveaxis(values, keep.index("algorithm"), 0)
        by_method[~runs.takes(repeats).values, ..., 1:] = np.nan
    # Where seeds have unequal numbers of runs, this keeps their mean the one that `query` gives.
    return values + (mean - mean_of_known(values, keepdims=True))


def mean_with_interval(runs: Runs, keep: Sequence[str]) -> xr.Dataset:
    """The ``mean`` over all but ``keep``, its counts, and its 95% interval over the repeats."""
    keep = [axis for axis in keep if axis in runs.labels]
    means, values = runs.mean_arrays(keep), by_seed(runs, keep)
    seeds = (moments := Moments.of(values)).size
    down = up = stdtrit((seeds - 1).clip(1), (1 + CONFIDENCE) / 2) * moments.standard_error
    if keep and (seeds > 1).any():
        rows = values.reshape(-1, *values.shape[-2:])
        unseen = np.reshape([unseen_reach(row) for row in rows], seeds.shape)
        down, up = np.maximum(down, -unseen), np.maximum(up, unseen)
    return means.dataset(mean=means.value, mean_low=means.value - down, mean_high=means.value + up)


def unseen_reach(values: np.ndarray) -> np.ndarray:
    """For (labels, seeds) that hit or miss, how far up (or down) each true mean may lie.

    Student's interval has no width where all seeds hit, or all miss. If another label shows that
    runs can go either way, this is Clopper and Pearson's bound there, and elsewhere 0.
    """
    if not (groups := hits_and_misses(values)) or not (groups[0] % 1 > 0).any():
        return np.zeros(len(values))
    shares, distance = groups
    chance = unseen_chance(np.isfinite(values).sum(axis=1).clip(1), (1 - CONFIDENCE) / 2)
    return distance * chance * (1.0 * (shares == 0) - (shares == 1))


@dataclass(frozen=True)
class Robustness:
    """How a metric depends on the axis ``over``, for each combination of the axes in ``rows``."""

    cube: xr.Dataset
    runs: Runs
    over: str
    rows: list[str]
    lower_is_better: bool | None  # None if it is unknown, and then no mean is the worst.

    @classmethod
    def of(
        cls,
        cube: xr.Dataset,
        metric: str | None,
        over: str | None,
        pick: str,
        by: str | Iterable[str] = (),
        candidates: int | None = None,
        lower_is_better: bool | None = None,
        pool_k: bool = True,
    ) -> Self:
        metric = metric or default_metric(cube)
        cube = contending(cube, metric)
        axis_of = parameters_of(cube)
        known = [*cube.dims, *axis_of]
        named = checked_axes(over or default_axis(cube), known) + checked_axes(by, known)
        cube = where_passed(as_axes(cube, named), named)
        runs = Runs.of(cube, metric, pick, candidates=candidates, keep=named + ["k"] * (not pool_k))
        if axis_of.get(named[0]) in sampled_axes(cube):
            # Points differ in their other parameters too, so they are the repeats, not the seeds.
            runs = replace(runs, repeats=free_name(axis_of[named[0]]))
        over, *by = runs.axes(named)
        apart = dict.fromkeys([free_name(problems_axis(cube)), *by, "algorithm"])
        rows = [axis for axis in apart if axis in runs.labels and axis != over]
        return cls(cube, runs, over, rows, is_lower_better(cube, metric, lower_is_better))

    @property
    def averaged(self) -> list[str]:
        others = (a for a, labels in self.runs.labels.items() if len(labels) > 1)
        return [axis for axis in others if axis not in (*self.rows, self.over)]

    def _spreads(self, runs: Runs) -> dict[str, np.ndarray]:
        """Each field of `Spread`, for each row."""
        values = by_seed(runs, keep := [*self.rows, self.over])
        np.moveaxis(values, keep.index("algorithm"), 0)[~runs.takes(self.over).values] = np.nan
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

    def statistics(self) -> xr.Dataset:
        runs, over, keep = self.runs, self.over, [*self.rows, self.over]
        result, by_row = mean_with_interval(runs, keep), self._spreads(runs)
        if result["failed"].any():  # The more cautious of the two answers stands.
            fair = self._spreads(self._without_crashes())
            for name, cautious in [("sd_low", np.fmin), ("sd_high", np.fmax), ("p_value", np.fmax)]:
                by_row[name] = cautious(by_row[name], fair[name])
        means = result.variables["mean"].values
        highest, lowest = np.fmax.reduce(means, axis=-1), np.fmin.reduce(means, axis=-1)
        # A run's value is its mean over any dimensions of its own, such as the epochs of a curve.
        apart = {"algorithm", "factor", over}.union(
            *(r["cells"].dims for r in runs.methods.values())
        )
        others = [axis for axis in runs.labels if axis in apart - {*self.rows}]
        each = runs.mean_arrays([*self.rows, *others]).value
        worse = np.fmax if self.lower_is_better else np.fmin
        unknown = np.nan if self.lower_is_better is None else 0
        by_row |= {
            "range": np.where(np.isnan(by_row["sd"]), np.nan, highest - lowest),
            "beyond_noise": by_row["p_value"] <= 1 - CONFIDENCE,
            "worst": worse(highest, lowest) + unknown,
            "worst_run": worse.reduce(each.reshape(*highest.shape, -1), axis=-1) + unknown,
        }
        result = result.assign({name: (self.rows, array) for name, array in by_row.items()})
        return result.assign_attrs(metric=runs.metric, over=over, pick=runs.pick or "")


def robustness(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    by: str | Iterable[str] = (),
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
    cube = select(cube, sel)
    return Robustness.of(cube, metric, over, pick, by, candidates, lower_is_better).statistics()
