"""The best whole setting, those that the repeats cannot tell from it, and the safest one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Axes, Source
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.question import Question
from somsweep.engine import contenders
from somsweep.engine.moments import Values, mean_of_known
from somsweep.engine.plan import Indices
from somsweep.engine.selection import Selection

_SPLITS = 200
_HELD_OUT_SHARE = 0.2


def held_out_estimate(values: Values) -> float:
    """The value of picking the best row, judged on repeats that had no part in picking it.

    The winner's own mean is too good, because luck helped it win. So a winner is picked on four
    fifths of the repeats and scored on the rest, for many such splits. The gap between its two
    scores is the luck, which is then scaled from those fewer repeats to all of them.
    """
    values = values[:, np.isfinite(values).any(axis=0)]
    settings, repeats = values.shape
    if repeats < 2:
        return np.nan
    if settings == 1:
        return float(values.mean())
    picking = repeats - max(1, round(_HELD_OUT_SHARE * repeats))
    # Rotating each shuffle holds every repeat out equally often.
    shuffles = np.random.default_rng(0).random((-(-_SPLITS // repeats), repeats)).argsort()
    steps = np.arange(0, repeats, 1 + repeats // _SPLITS)[:, None]
    used = ((shuffles[:, None] + steps) % repeats < picking).reshape(-1, repeats)
    used, weights = np.unique(used, axis=0, return_counts=True)
    with np.errstate(invalid="ignore"):
        means = (np.nan_to_num(values) @ used.T) / (np.isfinite(values) @ used.T.astype(float))
    winners = np.nan_to_num(means, nan=-np.inf).argmax(axis=0)
    held_out = mean_of_known(np.where(used, np.nan, values[winners]))
    luck = means[winners, np.arange(len(used))] - held_out
    if not (scored := np.isfinite(luck)).any():
        return np.nan
    mean_luck = np.average(luck[scored], weights=weights[scored])
    return float(mean_of_known(values).max() - mean_luck * _luck_ratio(values, picking))


def _luck_ratio(values: Values, fewer: int) -> float:
    """A winner's luck with all repeats, as a share of that with ``fewer``.

    If the true means are normal, luck goes as a mean's noise variance divided by the standard
    deviation of the observed means.
    """
    repeats, means = values.shape[1], mean_of_known(values)
    residuals = values - means[:, None]
    residuals = residuals - np.nan_to_num(mean_of_known(residuals.T))  # What a seed adds to all.
    noise = np.nansum(residuals**2) / ((len(values) - 1) * (repeats - 1))
    signal = max(means.var(ddof=1) - noise / repeats, 0)
    if not noise:
        return 1
    return fewer / repeats * ((signal + noise / fewer) / (signal + noise / repeats)) ** 0.5


class Verdict(NamedTuple):
    """On one problem: each setting's rank from 1, which are tied, and what the pick is worth."""

    rank: Values
    tied: np.ndarray
    estimate: float = np.nan
    tolerance: float = np.nan


def verdict(
    scores: contenders.Scores, parameters: Sequence[Indices] = (), *, raced: bool = False
) -> Verdict:
    """Rank the settings of one problem, and find those that may be the best.

    A race is replayed rather than trusted, since it may have been run on another metric or spec.
    """
    values, order = scores.finished, scores.ranking()
    rank, counts = np.full(len(values), np.nan), np.isfinite(scores.penalised).sum(axis=1)
    if not (has_value := np.isfinite(mean_of_known(values))).any():
        return Verdict(rank, has_value)
    if raced:
        error = contenders.error_per_look(values.shape[1])
        tied = has_value & contenders.Standings.replayed(scores.groups).left
    else:
        error = contenders.ERROR_RATE / 2  # For the tolerance, which rests on the ties being right.
        tied = ~scores.ruled_out(parameters=parameters)
    tied = tied if tied.any() else has_value  # Unequal repeats can let each beat another.
    # A setting that was dropped, or has hardly been repeated, can have the best mean by luck.
    eligible = tied & (2 * counts >= counts[tied].max())
    pick = order[eligible[order]][0]
    rank[[pick, *order[order != pick]]] = np.arange(len(order)) + 1

    estimate = held_out_estimate(values[eligible & (scores.costs <= scores.costs[pick])])
    lead = contenders.gaps_to(int(tied[:pick].sum()), values[tied], error)
    tolerance = (lead.margin - lead.mean)[rank[tied] > 1].max(initial=0)
    if tolerance < 1e-9 * abs(mean_of_known(values[pick])):  # Only rounding.
        tolerance = 0
    return Verdict(rank, tied, estimate, float(tolerance) if np.isfinite(tolerance) else np.nan)


def best(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    mean: Axes = (),
    pool_k: bool = False,
    candidates: int | None = None,
    lower_is_better: bool | None = None,
) -> xr.Dataset:
    """Find the best whole setting, for each dataset and over all of them.

    A setting is a method with one label of each axis that it takes, apart from the datasets, the
    repeats and ``fold``.

    Parameters
    ----------
    cube
        A results folder, or a cube.
    metric
        The result to judge by. By default ``f_measure``, ``accuracy`` or the method's own result.
    over
        The axis whose labels are problems to solve, not choices. By default the one that the
        folder's race was over, or else ``dataset``.
    pick
        Which of a motif finder's candidates counts: ``"top"``, or ``"best"`` by the known sites.
    sel
        Use only these labels, as in ``{"map_size": ["10x10", "15x15"]}``.
    mean
        Axes to average over rather than choose along. By default those that a race averaged.
    pool_k
        Let each run of a motif finder pick among the candidates of all k, so that k is no choice.
    candidates
        How many candidates ``pick="best"`` sees. By default as many as every method offers.
    lower_is_better
        The metric's direction, if it is neither declared nor known.

    Returns
    -------
    xarray.Dataset
        Over ``dataset`` (with a last label ``all datasets`` if there are several) and ``setting``:
        the ``mean`` of the runs that finished, its ``standard_error`` and counts, among them the
        cells that ``failed`` or diverged; the ``rank``, in which failures count against a setting;
        the ``regret`` against the best mean; whether the setting is ``tied``; and the ``verdict``,
        which is ``best``, ``tied``, ``worse`` or ``failed``. The tied ones include the truly best
        95 times in 100. Over ``dataset``: the ``best`` setting, an ``estimate`` of its value that
        being picked has not inflated, and the ``tolerance`` within which it is of the truly best.
        Over ``setting``: each parameter, as a coordinate, and the ``worst_regret`` on any dataset,
        which is least for the setting in the attribute ``safest``. If the attribute ``direction``
        is empty, nothing is ranked, and there are only the means and counts.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": (depth - 2) ** 2 + seed * depth % 3 / 100}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 5}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.best(cube)["best"].item()
    'depth=2'
    """
    question = Question.of(cube, metric, pick, sel, candidates, lower_is_better)
    return judge(Settings.of(question, over, mean, pool_k), question.lower_is_better)


def judge(settings: Settings, lower_is_better: bool | None) -> xr.Dataset:
    """`best`, of settings that are already laid out."""
    result = settings.summary()
    direction = {True: "lower", False: "higher", None: ""}[lower_is_better]
    result.attrs |= {"direction": direction, "safest": ""}
    if direction:
        result = _with_verdicts(result, settings, -1 if lower_is_better else 1)
    return result if settings.over else result.isel({result["mean"].dims[0]: 0}, drop=True)


def _with_verdicts(result: xr.Dataset, settings: Settings, sign: int) -> xr.Dataset:
    """Add to `Settings.summary` all that needs the metric's direction."""
    if "tolerance" in result.coords:  # Other results leave an axis of this name as it is.
        result = result.rename(tolerance="tolerance_")
        result.attrs["over"] = result["mean"].dims[0] if settings.over else ""
    scope, both = result["mean"].dims[0], result["mean"].dims
    scores = [contenders.Scores.of(sign * groups) for groups in contenders.scopes(settings.values)]
    parameters = [pd.factorize(column)[0] + 1 for _, column in settings.parameters.items()]
    verdicts = [verdict(each, parameters, raced=result.attrs["raced"]) for each in scores]
    rank, tied, estimate, tolerance = map(np.array, zip(*verdicts, strict=True))
    first, names = np.nan_to_num(rank, nan=np.inf).argmin(axis=1), result["setting"].values

    def behind_first(merit: Values) -> Values:
        return (merit[np.arange(len(first)), first, None] - merit).clip(0)

    regret = behind_first(sign * result["mean"].values)
    # How far each is behind with failures counted, so that one which often crashes is not safest.
    lag = behind_first(mean_of_known(np.array([each.penalised for each in scores])))
    words = {  # A setting has failed if it is behind more for its failures than for its values.
        "best": rank == 1,
        "tied": tied,
        "failed": (lag > 2 * regret) | (np.isnan(rank) & (result["failed"].values > 0)),
        "worse": rank > 1,
    }
    result = result.assign(
        rank=(both, rank),
        tied=(both, tied),
        verdict=(both, np.select(list(words.values()), list(words), "").astype(object)),
        regret=(both, regret),
        best=(scope, np.where(tied.any(axis=1), names[first], "")),
        estimate=(scope, sign * estimate),
        tolerance=(scope, tolerance),
    )
    if len(judged := np.flatnonzero(tied[: len(settings.values)].any(axis=1))) > 1:
        result["worst_regret"] = ("setting", worst := regret[judged].max(axis=0))
        if np.isfinite(worst).any():
            order = np.lexsort((rank[-1], lag[judged].max(axis=0), np.isnan(worst)))
            result.attrs["safest"] = names[order[0]]
    return result
