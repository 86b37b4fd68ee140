"""The best whole setting, those that the repeats cannot tell from it, and the safest one."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from somsweep.analysis.cells import Source, select
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.metrics import is_lower_better
from somsweep.engine import contenders
from somsweep.engine.contenders import Values, row_means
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
    luck = means[winners, np.arange(len(used))] - row_means(np.where(used, np.nan, values[winners]))
    if not (scored := np.isfinite(luck)).any():
        return np.nan
    mean_luck = np.average(luck[scored], weights=weights[scored])
    return float(row_means(values).max() - mean_luck * _luck_ratio(values, picking))


def _luck_ratio(values: Values, fewer: int) -> float:
    """A winner's luck with all repeats, as a share of that with ``fewer``.

    If the true means are normal, luck goes as a mean's noise variance divided by the standard
    deviation of the observed means.
    """
    repeats, means = values.shape[1], row_means(values)
    residuals = values - means[:, None]
    residuals = residuals - np.nan_to_num(row_means(residuals.T))  # What a seed adds to all.
    noise = np.nansum(residuals**2) / ((len(values) - 1) * (repeats - 1))
    signal = max(means.var(ddof=1) - noise / repeats, 0)
    if not noise:
        return 1
    return fewer / repeats * ((signal + noise / fewer) / (signal + noise / repeats)) ** 0.5


def verdict(groups: Values, raced: bool = False) -> tuple[np.ndarray, np.ndarray, float, float]:
    """From (groups, settings, repeats): ranks from 1, which are tied, the estimate and tolerance.

    A race is replayed rather than trusted, since it may have been run on another metric or spec.
    """
    values = contenders.average(groups)
    has_value = np.isfinite(values).sum(axis=1) > 0
    rank, tied = np.full(len(values), np.nan), has_value.copy()
    if not has_value.any():
        return rank, tied, np.nan, np.nan
    error = contenders.ERROR_RATE
    if raced:
        error = contenders.error_per_look(values.shape[1])
        tied &= contenders.race(groups) == 0
    else:
        tied[has_value] = ~contenders.gaps(values[has_value]).beaten
    tied = tied if tied.any() else has_value  # Unequal repeats can let each beat another.
    order = contenders.ranking(values)
    order = order[np.argsort(~tied[order], kind="stable")]
    order = order[has_value[order]]
    rank[order] = np.arange(len(order)) + 1

    # In the spec's order: in that of rank, held-out repeats would help to break ties.
    counts = np.isfinite(values).sum(axis=1)
    estimate = held_out_estimate(values[tied & (2 * counts >= counts[order[0]])])
    compared = order[: tied.sum()] if raced else order
    lead = contenders.gaps(values[compared], error, rivals=np.array([0]))
    tolerance = (lead.margin - lead.mean)[0, 1 : tied.sum()].max(initial=0)
    if tolerance < 1e-9 * abs(np.nanmean(values[order[0]])):  # Only rounding.
        tolerance = 0
    return rank, tied, estimate, float(tolerance) if np.isfinite(tolerance) else np.nan


def best(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    mean: str | Iterable[str] = (),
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
        The axis whose labels are problems to solve, not choices. By default ``dataset``.
    pick
        Which of a motif finder's candidates counts: ``"top"``, or ``"best"`` by the known sites.
    sel
        Use only these labels, as in ``{"map_size": ["10x10", "15x15"]}``.
    mean
        Axes to average over rather than choose along.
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
        the ``mean``, its ``standard_error`` and counts, the ``rank``, the ``regret`` against the
        best mean, and whether the setting is ``tied``. The tied ones include the truly best 95
        times in 100. Over ``dataset``: the ``best`` setting, an ``estimate`` of its value that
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
    cube = select(cube, sel)
    settings = Settings.of(cube, metric, over, pick, mean, pool_k, candidates)
    return judge(settings, is_lower_better(cube, settings.runs.metric, lower_is_better))


def judge(settings: Settings, lower_is_better: bool | None) -> xr.Dataset:
    """`best`, of settings that are already laid out."""
    result = settings.summary()
    direction = {True: "lower", False: "higher", None: ""}[lower_is_better]
    result.attrs |= {"direction": direction, "safest": ""}
    if direction:
        sign = -1 if lower_is_better else 1
        verdicts = [verdict(sign * groups, settings.raced) for groups in settings.scopes()]
        rank, tied, estimate, tolerance = map(np.array, zip(*verdicts, strict=True))
        scope, both = result["mean"].dims[0], result["mean"].dims
        first = np.nan_to_num(rank, nan=np.inf).argmin(axis=1)
        merit = sign * result["mean"].values
        # A setting with fewer repeats can have a better mean than the one that is ranked first.
        regret = (np.take_along_axis(merit, first[:, None], 1) - merit).clip(0)
        result = result.assign(
            rank=(both, rank),
            tied=(both, tied),
            regret=(both, regret),
            best=(scope, np.where(tied.any(axis=1), result["setting"].values[first], "")),
            estimate=(scope, sign * estimate),
            tolerance=(scope, tolerance),
        )
        judged = regret[: len(settings.values)]
        if len(judged := judged[np.isfinite(judged).any(axis=1)]) > 1:
            result["worst_regret"] = ("setting", worst := judged.max(axis=0))
            if np.isfinite(worst).any():
                result.attrs["safest"] = result["setting"].values[np.lexsort((rank[-1], worst))[0]]
    return result if settings.over else result.isel({result["mean"].dims[0]: 0}, drop=True)
