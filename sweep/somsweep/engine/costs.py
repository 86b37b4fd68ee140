"""Time: how long cells will take, judged from those that have run, and budgets of it."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError
from somsweep.engine.plan import Plan

Seconds = NDArray[np.float64]
_SAMPLE = 20_000
_SHORTEST = 1e-6
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d*\.?\d+)\s*(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)


def estimate(plan: Plan, measured: Seconds, usual: Mapping[str, float]) -> Seconds:
    """Seconds for every cell, NaN where nothing is known.

    Each label multiplies a method's cost by a fixed factor, as doubling the input or the map
    does. A method with no measured cell takes its ``usual`` seconds, by its identity.
    """
    places = plan.cells.places
    algorithm = plan.along("algorithm", places)
    seconds = np.full(len(places), np.nan)
    for number, method in enumerate(plan.methods.values()):
        cells = np.flatnonzero(algorithm == number)
        known = cells[~np.isnan(measured[cells])]
        if not len(known):
            seconds[cells] = usual.get(method.identity, np.nan)
            continue
        known = known[:: len(known) // _SAMPLE + 1]  # Cells are in the order of their hashes.
        axes = [axis for axis in method.axes if axis not in ("seed", plan.repeats)]
        observed = np.maximum(measured[known], _SHORTEST)
        residual = np.log(observed) - np.log(observed).mean()
        effects = {axis: np.zeros(len(plan.axes[axis])) for axis in axes}
        for axis in axes * 4:  # Backfitting; the 1 shrinks the effect of a label seen seldom.
            labels, size = plan.along(axis, places[known]), len(effects[axis])
            step = np.bincount(labels, residual, size) / (np.bincount(labels, minlength=size) + 1)
            effects[axis] += step
            residual -= step[labels]
        seconds[cells] = np.exp(sum(effects[a][plan.along(a, places[cells])] for a in axes))
        seconds[cells] *= observed.sum() / seconds[known].sum()
    return seconds


def total(seconds: Seconds) -> float | None:
    """The sum of estimates, where a cell of unknown cost counts as an average one."""
    known = seconds[~np.isnan(seconds)]
    return float(known.mean() * len(seconds)) if len(known) else None if len(seconds) else 0.0


def seconds_of(budget: float | str | timedelta | None) -> float:
    """From seconds, a `timedelta`, or text such as ``30m`` or ``1h30m``. None has no end."""
    if budget is None:
        return math.inf
    text = str(budget.total_seconds() if isinstance(budget, timedelta) else budget).strip().lower()
    try:
        seconds = float(text)
    except ValueError:
        parts = [] if _PART.sub("", text) else _PART.findall(text)
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in parts)
    if not seconds > 0:
        raise InputError(f"budget = {budget!r}: write a time such as 90s, 30m, 1h30m or 2d")
    return seconds
