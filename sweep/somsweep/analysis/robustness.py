"""How far a metric moves along an axis, and whether that is more than seeds alone would do."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from somcore.errors import InputError
from somsweep.analysis.cells import Source, checked_axes, repeats_of, select, varying_axes
from somsweep.analysis.metrics import default_metric, is_lower_better
from somsweep.analysis.parameters import as_axes, parameters_of, sampled_axes, where_passed
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.spread import CONFIDENCE, Spread, hits_and_misses, spread, unseen_chance
from somsweep.engine.plan import NEVER_SETTINGS
from somsweep.engine.selection import Selection

_EACH_SEED = "each seed"  # No axis can have this name.


def setting_axes(cube: xr.Dataset) -> list[str]:
    """The settings that the sweep varies, map size first."""
    others = (*NEVER_SETTINGS, "algorithm", repeats_of(cube))
    settings = [axis for axis in varying_axes(cube) if axis not in others]
    return sorted(settings, key=lambda axis: axis != "map_size")


def default_axis(cube: xr.Dataset) -> str:
    others = (repeats_of(cube), "seed", "fold", "algorithm", "dataset")
    axes = setting_axes(cube) or [axis for axis in others if axis in varying_axes(cube)]
    if not axes:
        raise InputError("there is only one cell, so nothing varies; see `somsweep query`")
    return next(iter(sampled_axes(cube).get(axes[0], axes)))


def by_seed(runs: Runs, keep: Collection[str]) -> xr.DataArray:
    """Each repeat's mean over all else, such as its folds. A method without repeats has one."""
    mean, repeats = runs.mean(keep)["value"], runs.repeats
    if repeats in keep or repeats not in runs.labels:
        return mean.expand_dims({_EACH_SEED: 1}, axis=-1)
    values = runs.mean([*keep, repeats])["value"].drop_vars(repeats)
    if "algorithm" in keep:
        values = values.where(runs.takes(repeats) | (values[repeats] == 0))
    # Where seeds have unequal numbers of runs, this keeps their mean the one that `query` gives.
    values = values + (mean - values.mean(repeats))
    return values.rename({repeats: _EACH_SEED}).transpose(..., _EACH_SEED)


def mean_with_interval(runs: Runs, keep: Sequence[str]) -> xr.Dataset:
    """The ``mean`` over all but ``keep``, its counts, and its 95% interval over the repeats."""
    result, values = runs.mean(keep).rename(value="mean"), by_seed(runs, keep)
    mean, seeds = result["mean"], values.count(_EACH_SEED)
    seeds = seeds.where(seeds > 1)
    error = np.sqrt(((values - mean) ** 2).sum(_EACH_SEED) / (seeds * (seeds - 1)))
    down = up = stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * error
    if keep and keep[-1] in values.dims and seeds.notnull().any():
        unseen = xr.apply_ufunc(
            unseen_reach,
            values,
            input_core_dims=[[keep[-1], _EACH_SEED]],
            output_core_dims=[[keep[-1]]],
            vectorize=True,
        )
        down, up = np.maximum(down, -unseen), np.maximum(up, unseen)
    return result.assign(mean_low=mean - down, mean_high=mean + up)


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
    """The question of how a metric depends on the axis ``over``, asked for each of ``rows``."""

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
    ) -> Self:
        metric = metric or default_metric(cube)
        axis_of = parameters_of(cube)
        known = [*cube.dims, *axis_of]
        named = checked_axes(over or default_axis(cube), known) + checked_axes(by, known)
        cube = where_passed(as_axes(cube, named), named)
        runs = Runs.of(cube, metric, pick, candidates=candidates, keep=named)
        if axis_of.get(named[0]) in sampled_axes(cube):
            # Points differ in their other parameters too, so they are the repeats, not the seeds.
            runs = replace(runs, repeats=free_name(axis_of[named[0]]))
        over, *by = runs.axes(named)
        rows = [a for a in dict.fromkeys(["dataset", *by, "algorithm"]) if a in runs.labels]
        rows = [axis for axis in rows if axis != over]
        return cls(cube, runs, over, rows, is_lower_better(cube, metric, lower_is_better))

    @property
    def averaged(self) -> list[str]:
        others = (a for a, labels in self.runs.labels.items() if len(labels) > 1)
        return [axis for axis in others if axis not in (*self.rows, self.over)]

    def statistics(self) -> xr.Dataset:
        runs, over, keep = self.runs, self.over, [*self.rows, self.over]
        result = mean_with_interval(runs, keep)
        values = by_seed(runs, keep).where(runs.takes(over))
        spreads = xr.apply_ufunc(
            lambda row: np.array(spread(row)),
            values,
            input_core_dims=[[over, _EACH_SEED]],
            output_core_dims=[["each statistic"]],
            vectorize=True,
        )
        result = result.assign({n: spreads[..., i] for i, n in enumerate(Spread._fields)})
        highest, lowest = result["mean"].max(over), result["mean"].min(over)
        each = runs.mean([*runs.labels])["value"]
        worst_run = each.max if self.lower_is_better else each.min
        known = self.lower_is_better is not None
        result = result.assign(
            range=(highest - lowest).where(result["sd"].notnull()),
            beyond_noise=result["p_value"] <= 1 - CONFIDENCE,
            worst=(highest if self.lower_is_better else lowest).where(known),
            worst_run=worst_run([axis for axis in each.dims if axis not in self.rows]).where(known),
        )
        about = {"metric": runs.metric, "over": over, "pick": runs.pick or ""}
        return result.transpose(*keep).assign_attrs(about)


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
    >>> somsweep.robustness(cube, "loss", over="depth")["sd"].item()
    1.0
    """
    cube = select(cube, sel)
    return Robustness.of(cube, metric, over, pick, by, candidates, lower_is_better).statistics()
