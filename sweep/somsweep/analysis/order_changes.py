"""Where a robustness table's order does not hold along an axis that it pools or averages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.robustness import Robustness, setting_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.engine import contenders
from somsweep.engine.moments import Moments, mean_of_known

_MOST_TESTS = 50  # Of one method's labels, those with the largest reversals.
_ROUNDING = 1e-9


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


def _spreads(found: Robustness, runs: Runs, also: list[str]) -> np.ndarray:
    """(*also, methods): the standard deviation, averaged over the rows in which all have one."""
    others = [axis for axis in found.rows if axis != "algorithm"]
    means = runs.values([*others, *also, "algorithm", found.over])[..., runs.takes(found.over), :]
    spreads = np.sqrt(Moments.of(means).variance)
    spreads[np.isnan(spreads).any(axis=-1)] = np.nan
    return mean_of_known(spreads, tuple(range(len(others))))


def _of_spreads(found: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    overall = _spreads(found, found.runs, [])
    methods, first = runs.labels["algorithm"][runs.takes(found.over)], overall.argmin()
    instead = {
        label: methods[spreads.argmin()]
        for label, spreads in zip(runs.labels[axis], _spreads(found, runs, [axis]), strict=True)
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
