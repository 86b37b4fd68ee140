"""From a pilot: how many repeats a wanted precision will need, and how long they will take."""

import math

import numpy as np
import xarray as xr
from scipy.special import chdtri, ndtri

from somcore.errors import InputError
from somsweep.analysis.cells import Axes, Source, cells_by_method, is_planned, repeats_of, select
from somsweep.analysis.choice.settings import Settings
from somsweep.analysis.parameters import each_cell_once
from somsweep.analysis.question import Question
from somsweep.analysis.spread import CONFIDENCE, margin
from somsweep.engine import contenders
from somsweep.engine.moments import Moments, Values
from somsweep.engine.packing import Status
from somsweep.engine.selection import Selection


def repeats_for(sd: float, precision: float) -> float:
    """The fewest repeats whose interval is no wider than ± ``precision``."""
    if not np.isfinite(sd):
        return np.nan
    repeats = max(2, int(min(ndtri((1 + CONFIDENCE) / 2) * sd / precision, 4e7) ** 2))
    while repeats < 1e15 and margin(sd / repeats**0.5, repeats) > precision:
        repeats += 1
    return repeats


def _noise(values: Values, lower_is_better: bool | None) -> tuple[float, int, int]:
    """One repeat's standard deviation, its degrees of freedom, and the repeats there are.

    It is that of the better half of the settings. Those that diverge would swamp it, and nobody
    needs their means exactly.
    """
    means, variances, counts = Moments.of(values[np.isfinite(values).sum(axis=1) > 1])
    if not len(means):
        return np.nan, 0, 0
    used = np.argsort(means if lower_is_better else -means, kind="stable")
    if lower_is_better is not None:
        used = used[: max(2, math.ceil(len(used) / 2))]
    variance = np.average(variances[used], weights=(degrees := counts[used] - 1))
    return float(np.sqrt(variance)), int(degrees.sum()), int(np.median(counts[used]))


def _cost(cube: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Cells and seconds: of one repeat of every setting, and of what has been done."""
    axis, per_repeat, done = repeats_of(cube), np.zeros(2), np.zeros(2)
    for cells in cells_by_method(each_cell_once(cube), ["seconds"]).values():
        finished = cells["status"] == Status.DONE
        if axis in cells.dims and finished.any():
            each = np.array([1, float(cells["seconds"].where(finished).mean())])
            per_repeat += each * int((is_planned(cells) & ~cells["refused"]).any(axis).sum())
            done += each * int(finished.sum())
    return per_repeat, done


def repeats_needed(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    precision: float | None = None,
    pick: str = "top",
    sel: Selection | None = None,
    mean: Axes = (),
    lower_is_better: bool | None = None,
) -> xr.Dataset:
    """Estimate from a pilot how many repeats will give each setting's mean a wanted precision.

    Parameters
    ----------
    cube
        A results folder, or a cube, with two or more repeats.
    metric, over, pick, sel, mean, lower_is_better
        As for `best`.
    precision
        Half the width of the 95% interval that is wanted. By default half of what it is now.

    Returns
    -------
    xarray.Dataset
        For each dataset, and for the mean over all: the ``sd`` of one repeat, the ``repeats`` so
        far and their ``half_width``, the repeats ``needed`` for the ``precision`` and the number
        that is ``enough`` 95 times in 100, given that the pilot's sd is itself uncertain. Then the
        ``further_cells`` that the whole sweep would need, and their ``seconds`` on one core.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> int(somsweep.repeats_needed(cube, precision=0.2)["needed"])
    35
    """
    if precision is not None and not precision > 0:
        raise InputError(f"precision = {precision}: it should be more than 0")
    cube = select(cube, sel)
    question = Question.of(cube, metric, pick, lower_is_better=lower_is_better)
    settings = Settings.of(question, over, mean)
    runs = settings.runs
    repeated = np.isin(settings.methods, runs.labels["algorithm"][runs.takes(runs.repeats)])
    scopes = map(contenders.average, contenders.scopes(settings.values))
    noise = [_noise(values[repeated], question.lower_is_better) for values in scopes]
    sd, degrees, repeats = map(np.array, zip(*noise, strict=True))
    if not degrees.any():
        raise InputError(
            f"a pilot needs two or more finished repeats along `{repeats_of(cube)}`; if another "
            "axis holds the repeats, give it `replicate = true`"
        )
    now = margin(sd / repeats.clip(2) ** 0.5, repeats)
    precision = precision or float(f"{np.nanmax(now) / 2:.1g}") or 1.0
    highest_sd = sd * np.sqrt(degrees / chdtri(degrees.clip(1), CONFIDENCE))
    needed, enough = (
        np.array([repeats_for(x, precision) for x in each]) for each in (sd, highest_sd)
    )
    per_repeat, done = _cost(cube)
    cells, seconds = (np.outer(needed, per_repeat) - done).clip(0).T
    summary = settings.summary()
    scope = summary["mean"].dims[0]
    columns = {"sd": sd, "repeats": repeats, "half_width": now, "needed": needed, "enough": enough}
    columns |= {"further_cells": cells, "seconds": seconds}
    result = xr.Dataset(
        {name: (scope, column) for name, column in columns.items()},
        {scope: summary[scope]},
        summary.attrs | {"precision": precision},
    )
    return result if settings.over else result.isel({scope: 0}, drop=True)
