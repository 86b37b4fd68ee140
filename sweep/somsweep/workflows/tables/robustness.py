"""Robustness as a table: in full, or in the shape of Table V of Wang and Tapan (2013)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import Axes, Source, as_frame, problems_axis, varying_axes
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.question import Question
from somsweep.analysis.robustness import OrderChange, Robustness, order_changes
from somsweep.analysis.runs import COUNTS, free_name, given_name
from somsweep.analysis.spread import Spread
from somsweep.render.columns import BEYOND_NOISE, Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.tables import parts
from somsweep.workflows.tables.agreement import agreement_table

_STATISTICS = [*Spread._fields, "range", "worst", "worst_run", "beyond_noise"]
_MOST_NAMED = 8
_MOST_LABELS = 12  # With more, a table for readers leaves out each label's own mean.


def robustness_table(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    by: Axes = (),
    wide: bool = False,
    decimals: int | None = None,
    **options: Any,
) -> ResultTable:
    """Lay out `robustness` as a table.

    Parameters
    ----------
    cube, metric, over, by, **options
        As for `robustness`, but ``pick`` may also be ``"both"``.
    wide
        Set the methods side by side, as the READ paper's Table V does.
    decimals
        How many decimals the figures have.

    Returns
    -------
    ResultTable
        A row for each dataset and method. Its notes name the spreads that exceed seed noise, and
        the averaged axes along which its order changes.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": [train], "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.robustness_table(cube).title
    'Robustness of loss to depth'
    """
    question = Question.of(cube, metric, **options)
    picks = [Robustness.of(each, over, by) for each in question.each_pick()]
    again = partial(parts.command, "table robustness", cube, metric=metric, **options)
    table = tabulate_robustness(picks, again, wide=wide, decimals=decimals)
    has_pairs = {*varying_axes(question.cube)} - {"dataset", "algorithm"}
    if metric is None and question.is_own_score and has_pairs:  # No dataset has known sites.
        return replace(table, followed_by=[agreement_table(cube, sel=options.get("sel"))])
    return table


def tabulate_robustness(
    picks: Sequence[Robustness],
    again: Callable[..., str],
    *,
    wide: bool = False,
    decimals: int | None = None,
) -> ResultTable:
    """From the same question under each pick. ``again`` gives a command with other options."""
    first = picks[0]
    if not first.spreads[COUNTS].to_dataarray().any():
        raise InputError(f"none of these cells has a value of {first.runs.metric}")
    means = parts.interleaved([_rows(found, found.means) for found in picks])
    spreads = parts.interleaved([_rows(found, found.spreads) for found in picks])
    decimals = decimals_for(first.means["mean"]) if decimals is None else decimals
    wide = wide and "algorithm" in first.rows
    return parts.statistic_table(
        f"Robustness of {first.runs.metric} {{picks}} to {given_name(first.over)}",
        (_as_in_paper if wide else _in_full)(first, means, spreads, decimals),
        _notes(first, spreads, again, wide=wide),
        _records(first, means, spreads),
        *(found.means for found in picks),
    )


def _rows(found: Robustness, result: xr.Dataset) -> pd.DataFrame:
    """With rows that average over the datasets which lack no mean that another has."""
    shared, has_mean = xr.DataArray(False), found.means["mean"].notnull()
    if (axis := free_name(problems_axis(found.question.cube))) in found.rows:
        shared = (has_mean == has_mean.any(axis)).all({*has_mean.dims} - {axis})
    rows = as_frame(result, [*found.rows, found.over])
    return parts.with_averages(rows, result, shared, found.runs)


def _records(found: Robustness, means: pd.DataFrame, spreads: pd.DataFrame) -> pd.DataFrame:
    def by_label(name: str, prefix: str) -> pd.DataFrame:
        headings = [f"{prefix}{found.over}={label}" for label in found.runs.labels[found.over]]
        values = (
            means[name].to_numpy().reshape(-1, len(headings), spreads["pick"].nunique(dropna=False))
        )
        return pd.DataFrame(values.swapaxes(1, 2).reshape(len(spreads), -1), columns=headings)

    about = [*found.rows, "variable", *["pick"] * bool(found.runs.pick)]
    columns = [spreads.assign(variable=found.runs.metric)[about], by_label("mean", "")]
    records = pd.concat(
        [*columns, spreads[_STATISTICS + COUNTS], by_label("runs", "runs ")], axis=1
    )
    return parts.planned_rows(records[~spreads[parts.IS_AVERAGE]]).infer_objects()


def _sd_column(heading: str, spreads: pd.DataFrame, decimals: int, group: str) -> Column:
    after = parts.marks(spreads) + np.where(spreads["beyond_noise"].eq(True), BEYOND_NOISE, "")
    return parts.statistic(heading, spreads["sd"], decimals, group=group, marks=after)


def _in_full(
    found: Robustness, means: pd.DataFrame, spreads: pd.DataFrame, decimals: int
) -> list[Column]:
    over, lower_is_better = found.over, found.question.lower_is_better
    labels = found.rows + ["pick"] * (spreads["pick"].nunique() > 1)
    columns = [Column(axis, spreads[axis], label_text) for axis in labels]
    if found.means.sizes[over] <= _MOST_LABELS:
        columns += parts.mean_columns(means, over, decimals, lower_is_better, group=over)
    columns += [
        _sd_column("sd", spreads, decimals, group="spread"),
        Column("seed noise", spreads["seed_noise"], decimals, group="spread"),
        parts.statistic("range", spreads["range"], decimals, group="spread"),
        Column("from", spreads["sd_low"], decimals, group="95% interval"),
        Column("to", spreads["sd_high"], decimals, group="95% interval"),
        *[Column("worst", spreads["worst"], decimals)] * (lower_is_better is not None),
        parts.cells_column(spreads),
    ]
    return [column.take(spreads[COUNTS].any(axis=1).to_numpy()) for column in columns]


def _as_in_paper(
    found: Robustness, means: pd.DataFrame, spreads: pd.DataFrame, decimals: int
) -> list[Column]:
    """Methods side by side under each label, and then under the standard deviation."""
    over, lower_is_better, columns = found.over, found.question.lower_is_better, []
    for label, rows in means.groupby(over, sort=False, dropna=False):
        group = f"{over} {label}"
        columns += parts.mean_columns(rows, "algorithm", decimals, lower_is_better, group)
    methods = dict(iter(spreads.groupby("algorithm", sort=False)))
    columns += [_sd_column(name, rows, decimals, group="sd") for name, rows in methods.items()]
    picks = spreads["pick"].nunique(dropna=False)
    lines = [rows[::picks] for rows in methods.values()]
    planned = np.any([rows[COUNTS].any(axis=1) for rows in lines], axis=0)
    labels = [
        Column(axis, lines[0][axis], label_text) for axis in found.rows if axis != "algorithm"
    ]
    figures = [parts.side_by_side(column, picks) for column in columns]
    return [column.take(planned) for column in labels + figures]


def _notes(
    found: Robustness, spreads: pd.DataFrame, again: Callable[..., str], *, wide: bool
) -> list[str]:
    over, runs, question = found.over, found.runs, found.question
    is_sampled = runs.repeats in map(free_name, sampled_axes(question.cube))
    repeats = "the sampled points, whose other parameters differ" if is_sampled else runs.repeats
    in_full = [
        f"Seed noise: the sd to expect if {over} had no effect. It and the sd's interval need two "
        f"or more repeats, here along {repeats}.",
        parts.unknown_direction(runs.metric) * (question.lower_is_better is None),
    ]
    beyond = row_names(found, spreads)[spreads["beyond_noise"].eq(True)].unique()
    lacking = runs.labels["algorithm"][~runs.takes(over)].tolist()
    sizes = found.means["cells"] + found.means["missing"]
    uneven = bool(((sizes > 0) & (sizes < sizes.max(over))).any())
    return [
        parts.averaging_note(runs.averaged([*found.rows, over])),
        f"sd: the sample standard deviation of the means across {over}.",
        *([] if wide else in_full),
        f"{BEYOND_NOISE} Exceeds seed noise (p < 0.05, which chance gives to 1 row in 20): "
        f"{listing(beyond, _MOST_NAMED)}." * (len(beyond) > 0),
        *(_order_note(found, x, again) for x in islice(order_changes(found), _MOST_NAMED)),
        f"n/a: {over} does not apply to {listing(lacking)}." * bool(lacking),
        parts.width_note(runs.labels.get("k", [])),
        f"Some labels of {over} have fewer combinations of the other axes than others, which adds "
        "to the spread. Compare like with like with `--sel`."
        * (uneven and not is_sampled and over not in ("algorithm", "dataset")),
        "A mean of several rows averages each column, sd too, where all rows have values."
        * bool(spreads[parts.IS_AVERAGE].any()),
        *parts.mark_notes(spreads),
    ]


def row_names(found: Robustness, rows: pd.DataFrame) -> pd.Series:
    """Such as ``read on weak``, from the labels in which the rows differ."""
    varied = [axis for axis in found.rows[::-1] if rows[axis].nunique() > 1]
    prefixes = {axis: f"{axis}=" * (axis not in ("algorithm", "dataset")) for axis in varied}
    names = [
        " on ".join(f"{prefixes[x]}{row[x]}" for x in varied) for row in rows.to_dict("records")
    ]
    return pd.Series([name or found.runs.metric for name in names], rows.index)


def _order_note(found: Robustness, change: OrderChange, again: Callable[..., str]) -> str:
    axis, over = change.axis, given_name(found.over)
    labels: dict[object, list[object]] = {}
    for label, leader in change.instead.items():
        labels.setdefault(leader, []).append(label)
    instead = [f"{leader} at {axis}={listing(at, 4)}" for leader, at in labels.items()]
    claim = f"{change.first} has the least spread here"
    if change.method:
        claim = f"the best {over} for {change.method} is {change.first} here"
    by = [given_name(x) for x in (*found.rows, axis) if x not in ("dataset", "algorithm")]
    return (
        f"The order changes with {axis}: {claim}, but it is {'; '.join(instead[:_MOST_NAMED])}. "
        f"See {again(over=over, by=by)}"
    )
