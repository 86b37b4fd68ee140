"""Where a robustness table's order does not hold along an axis that it pools or averages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from somsweep import contenders
from somsweep.analysis.cells import centre_k
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.robustness import Robustness, by_seed, setting_axes
from somsweep.analysis.runs import Runs, free_name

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
    runs, cube = question.runs, question.cube
    settings = [free_name(axis) for axis in setting_axes(cube) if axis not in sampled_axes(cube)]
    split = {axis: runs for axis in question.averaged if axis in settings}
    if runs.pooled_k and "k" in settings:
        candidates = runs.candidates if runs.pick == "best" else None
        split["k"] = Runs.of(
            centre_k(cube), runs.metric, runs.pick, candidates=candidates, keep=["k"]
        )
    if "algorithm" not in question.rows:
        return
    for axis, along in split.items():
        if runs.takes(question.over).sum() > 1:
            yield from _of_spreads(question, axis, along)
        if question.lower_is_better is not None and question.over in settings:
            yield from _of_means(question, axis, along)


def _spreads(question: Robustness, runs: Runs, also: list[str]) -> xr.DataArray:
    """Each method's standard deviation, averaged over the rows in which all methods have one."""
    means = runs.mean([*question.rows, question.over, *also])["value"]
    means = means.isel(algorithm=runs.takes(question.over).values)
    counts = means.count(question.over)
    squares = ((means - means.mean(question.over)) ** 2).sum(question.over)
    spreads = np.sqrt(squares / (counts.where(counts > 1) - 1))
    spreads = spreads.where(spreads.notnull().all("algorithm"))
    return spreads.mean([axis for axis in question.rows if axis != "algorithm"])


def _of_spreads(question: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    overall = _spreads(question, question.runs, [])
    if overall.isnull().any():
        return
    first = overall.to_series().idxmin()
    spreads = _spreads(question, runs, [axis]).dropna(axis).transpose(axis, "algorithm").to_pandas()
    changed = spreads[spreads.min(axis=1) < spreads[first] * (1 - _ROUNDING) - _ROUNDING**2]
    if len(changed):
        yield OrderChange(axis, None, first, changed.idxmin(axis=1).to_dict())


def _of_means(question: Robustness, axis: str, runs: Runs) -> Iterator[OrderChange]:
    """Changes of the best label that are beyond noise, or all of them if there are no repeats."""
    over, sign = question.over, -1 if question.lower_is_better else 1
    overall = sign * question.runs.mean(["algorithm", over])["value"]
    for method, taken in runs.methods.items():
        means = overall.sel(algorithm=method)
        if not {over, axis} <= set(taken.dims) or means.isnull().all():
            continue
        first, labels = int(means.argmax(over)), runs.labels[over]
        values = (
            sign * by_seed(runs.of_method(method), [axis, over]).transpose(axis, over, ...).values
        )
        merit = contenders.row_means(values)
        leaders = np.nan_to_num(merit, nan=-np.inf).argmax(axis=1)
        lead = np.nan_to_num(merit[np.arange(len(merit)), leaders] - merit[:, first])
        suspects = np.sort(np.argsort(-lead)[:_MOST_TESTS])
        error = contenders.ERROR_RATE / len(values) / len(runs.methods)
        instead = {
            runs.labels[axis][place]: labels[leaders[place]]
            for place in suspects[lead[suspects] > _ROUNDING * np.abs(merit[suspects, first])]
            if values.shape[-1] == 1 or contenders.gaps(values[place], error).beaten[first]
        }
        if instead:
            yield OrderChange(axis, method, labels[first], instead)
