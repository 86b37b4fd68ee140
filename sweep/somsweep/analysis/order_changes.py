"""Where a robustness table's order does not hold along an axis that it pools or averages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from somsweep.analysis.cells import centre_k
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.robustness import Robustness, by_seed, setting_axes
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


def order_changes(question: Robustness) -> Iterator[OrderChange]:
    if "algorithm" not in question.rows:
        return
    runs, cube = question.runs, question.cube
    settings = [free_name(axis) for axis in setting_axes(cube) if axis not in sampled_axes(cube)]
    split = {axis: runs for axis in question.averaged if axis in settings}
    if runs.pooled_k and "k" in settings:
        candidates = runs.candidates if runs.pick == "best" else None
        centred = centre_k(cube)
        split["k"] = Runs.of(centred, runs.metric, runs.pick, candidates=candidates, keep=["k"])
    for axis, along in split.items():
        if runs.takes(question.over).sum() > 1:
            yield from _of_spreads(question, axis, along)
        if question.lower_is_better is not None and question.over in settings:
            yield from _of_means(question, axis, along)


def _spreads(question: Robustness, runs: Runs, also: list[str]) -> np.ndarray:
    """(*also, methods): the standard deviation, averaged over the rows in which all have one."""
    others = [axis for axis in question.rows if axis != "algorithm"]
    dims = [*others, *also, "algorithm", question.over]
    means = runs.mean_arrays(dims).value[..., runs.takes(question.over).values, :]
    spreads = np.sqrt(Moments.of(means).variance)
    spreads[np.isnan(spreads).any(axis=-1)] = np.nan
    return mean_of_known(spreads.reshape(-1, *spreads.shape[len(others) :]), 0)


def _of_spreads(question: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    overall = _spreads(question, question.runs, [])
    if np.isnan(overall).any():
        return
    methods, first = runs.labels["algorithm"][runs.takes(question.over).values], overall.argmin()
    by_label = zip(runs.labels[axis].tolist(), _spreads(question, runs, [axis]), strict=True)
    instead = {
        label: methods[spreads.argmin()]
        for label, spreads in by_label
        if spreads.min() < spreads[first] * (1 - _ROUNDING) - _ROUNDING**2
    }
    if instead:
        yield OrderChange(axis, None, methods[first], instead)


def _of_means(question: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    """Changes of the best label that are beyond noise, or all of them if there are no repeats."""
    over, sign = question.over, -1 if question.lower_is_better else 1
    overall = sign * question.runs.mean_arrays(["algorithm", over]).value
    for means, (method, taken) in zip(overall, runs.methods.items(), strict=True):
        if not {over, axis} <= set(taken.dims) or np.isnan(means).all():
            continue
        first, labels = int(np.nanargmax(means)), runs.labels[over]
        values = sign * by_seed(runs.of_method(method), [axis, over])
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
