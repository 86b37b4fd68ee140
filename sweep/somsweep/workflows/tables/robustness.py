"""Robustness as a table: in full, or in the shape of Table V of Wang and Tapan (2013)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Source,
    as_frame,
    centre_k,
    checked_axes,
    select,
    varying_axes,
    width_note,
)
from somsweep.analysis.metrics import default_metric, lacks_key
from somsweep.analysis.order_changes import OrderChange, order_changes
from somsweep.analysis.parameters import parameters_of, sampled_axes
from somsweep.analysis.robustness import Robustness, default_axis
from somsweep.analysis.runs import COUNTS, free_name, picks_for, with_picks
from somsweep.analysis.spread import Spread
from somsweep.engine.selection import Selection
from somsweep.render.annotated_table import (
    NOT_APPLICABLE,
    ResultTable,
    annotated,
    cell_counts,
    listing,
    mark_notes,
    marks,
    runs_note,
    side_by_side,
    with_decimals,
)
from somsweep.render.columns import BEYOND_NOISE, decimals_for
from somsweep.workflows.tables.agreement import agreement_table
from somsweep.workflows.tables.best import unknown_direction

_STATISTICS = [*Spread._fields, "range", "worst", "worst_run", "beyond_noise"]
_MOST_NAMED = 8
_MOST_LABELS = 12  # With more, a table for readers leaves out each label's own mean.


@dataclass(frozen=True)
class _Rows:
    """A row's labels, its statistics with their counts, and its mean and counts at each label."""

    labels: pd.DataFrame
    overall: pd.DataFrame
    at_label: dict[str, pd.DataFrame]


def _rows(question: Robustness, statistics: xr.Dataset) -> _Rows:
    overall = statistics[_STATISTICS].merge(question.runs.mean(question.rows)[COUNTS])
    frame = as_frame(overall, question.rows)
    planned = (frame["cells"] + frame["missing"] + frame["refused"] > 0).to_numpy()
    if not planned.any():
        raise InputError(f"none of these cells has a value of {question.runs.metric}")
    each = as_frame(statistics[["mean", *COUNTS]], [question.over, *question.rows])
    blocks = each[np.tile(planned, statistics.sizes[question.over])].groupby(
        question.over, sort=False
    )
    at_label = {str(label): block.reset_index(drop=True) for label, block in blocks}
    frame = frame[planned].reset_index(drop=True)
    return _Rows(frame[question.rows], frame, at_label)


def _with_averages(rows: _Rows) -> _Rows:
    """Add rows that average each column over the datasets on which every row has a mean."""
    if "dataset" not in rows.labels:
        return rows
    found = pd.concat([means["mean"].notna() for means in rows.at_label.values()], axis=1)
    # A group is the rows that differ only in their dataset. One is whole if it lacks no label.
    others = [rows.labels[axis] for axis in rows.labels if axis != "dataset"]
    groups = others or [np.zeros(len(found))]
    whole = (found == found.groupby(groups).transform("any")).all(axis=1) & found.any(axis=1)
    tally = whole.groupby(rows.labels["dataset"]).transform("sum")
    shared = tally == found.groupby(groups).ngroups
    if (count := rows.labels["dataset"][shared].nunique()) < 2:
        return rows

    def extended(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        grouped = frame[shared].groupby([group[shared] for group in groups], sort=False)
        averages = grouped[columns].mean().join(grouped[COUNTS].sum())
        return pd.concat([frame, averages], ignore_index=True)

    averages = rows.labels[shared].assign(dataset=f"mean of {count}").drop_duplicates()
    return _Rows(
        pd.concat([rows.labels, averages], ignore_index=True),
        extended(rows.overall, ["sd", "seed_noise", "range", "worst"]),
        {label: extended(means, ["mean"]) for label, means in rows.at_label.items()},
    )


def _data(question: Robustness, rows: _Rows) -> pd.DataFrame:
    about = {"variable": question.runs.metric}
    if question.runs.pick:
        about["pick"] = question.runs.pick
    means = {f"{question.over}={label}": at["mean"] for label, at in rows.at_label.items()}
    runs = {f"runs {question.over}={label}": at["runs"] for label, at in rows.at_label.items()}
    parts = [pd.DataFrame(means), rows.overall[_STATISTICS + COUNTS], pd.DataFrame(runs)]
    return pd.concat([rows.labels.assign(**about), *parts], axis=1)


def _spread_marks(overall: pd.DataFrame) -> np.ndarray:
    return marks(overall) + np.where(overall["beyond_noise"].eq(True), BEYOND_NOISE, "")


def _in_full(question: Robustness, rows: _Rows, decimals: int, name_pick: bool) -> pd.DataFrame:
    overall = rows.overall
    columns = {("", axis): rows.labels[axis].astype(str) for axis in rows.labels}
    if name_pick:
        columns["", "pick"] = question.runs.pick
    if len(rows.at_label) <= _MOST_LABELS:
        for label, means in rows.at_label.items():
            columns[question.over, label] = annotated(with_decimals(means["mean"], decimals), means)
    lows, highs = (with_decimals(overall[end], decimals) for end in ("sd_low", "sd_high"))
    blank = np.where(overall["seed_noise"].isna(), NOT_APPLICABLE, "")  # An average has none.
    intervals = [f"[{low}, {high}]" for low, high in zip(lows, highs, strict=True)]
    columns |= {
        ("spread", "sd"): with_decimals(overall["sd"], decimals) + _spread_marks(overall),
        ("spread", "95% interval"): np.where(overall["sd_low"].isna(), blank, intervals),
        ("spread", "seed noise"): with_decimals(overall["seed_noise"], decimals),
        ("spread", "range"): with_decimals(overall["range"], decimals),
        ("", "worst"): with_decimals(overall["worst"], decimals),
        ("", "cells"): cell_counts(overall),
    }
    if question.lower_is_better is None:
        del columns["", "worst"]
    return pd.DataFrame(columns)


def _as_in_paper(over: str, picks: Sequence[_Rows], decimals: int) -> pd.DataFrame:
    """Methods side by side under each label, and then under the standard deviation."""
    first = picks[0]
    columns = {}
    for label, counts in first.at_label.items():
        texts = side_by_side(
            [with_decimals(rows.at_label[label]["mean"], decimals) for rows in picks]
        )
        columns[f"{over} {label}"] = annotated(texts, counts)
    texts = side_by_side([with_decimals(rows.overall["sd"], decimals) for rows in picks])
    columns["sd"] = texts + _spread_marks(first.overall)
    # A pivot would sort the labels, which are in the spec's order.
    keys = first.labels.drop(columns="algorithm").astype(str)
    row = keys.groupby(list(keys), sort=False).ngroup() if len(keys.columns) else 0 * keys.index
    table = {("", axis): keys[axis].groupby(row).first() for axis in keys}
    for heading, cells in columns.items():
        for method, column in pd.Series(cells, row).groupby(
            first.labels["algorithm"].values, sort=False
        ):
            table[heading, method] = column
    return pd.DataFrame(table).fillna(NOT_APPLICABLE)


def _beyond_noise_note(question: Robustness, rows: _Rows, noise: str) -> str:
    tested, beyond = rows.overall["p_value"].notna().sum(), rows.overall["beyond_noise"]
    if not tested:
        return ""
    if not beyond.any():
        return f"No spread here exceeds {noise} (p < 0.05)."
    varied = [axis for axis in rows.labels if rows.labels[axis].nunique() > 1] or list(rows.labels)
    forms = {"algorithm": "{1}", "dataset": "on {1}" if "algorithm" in varied else "{1}"}
    names = [
        " ".join(forms.get(axis, "at {}={}").format(axis, label) for axis, label in row.items())
        for row in rows.labels.loc[beyond, varied[::-1]][:_MOST_NAMED].to_dict("records")
    ]
    named = listing(names + [""] * (beyond.sum() - len(names)), _MOST_NAMED) or question.runs.metric
    pick = f", under {question.runs.pick}" if question.runs.pick else ""
    count = f" That is {beyond.sum()} of {tested}; chance would mark 1 in 20." if tested > 1 else ""
    return f"{BEYOND_NOISE} Exceeds {noise} (p < 0.05{pick}): {named}.{count}"


def _order_note(question: Robustness, change: OrderChange) -> str:
    axis, over = change.axis, question.over
    labels: dict[object, list[object]] = {}
    for label, leader in change.instead.items():
        labels.setdefault(leader, []).append(label)
    instead = [f"{leader} at {axis}={listing(at, 4)}" for leader, at in labels.items()]
    claim = f"{change.first} has the least spread here"
    if change.method:
        claim = f"the best {over} for {change.method} is {change.first} here"
    how = "lets the method choose" if axis == "k" and question.runs.pooled_k else "averages"
    return (
        f"The order changes with {axis}, which this table {how}: {claim}, but it is "
        f"{'; '.join(instead[:_MOST_NAMED])}. See --by {axis}."
    )


def _notes(question: Robustness, rows: _Rows, wide: bool) -> list[str]:
    over, runs = question.over, question.runs
    counts = pd.concat(rows.at_label.values())
    means = [f"Each mean is over {listing(question.averaged)}."] if question.averaged else []
    notes = [" ".join(means + runs_note(counts))]
    notes.append(f"sd: the sample standard deviation of those means across {over}.")
    noise, repeats = "seed noise", "seeds"
    if runs.repeats in map(free_name, sampled_axes(question.cube)):
        noise, repeats = (
            "what the other sampled parameters and the seeds give",
            "the sampled points",
        )
    if not wide:
        notes[-1] += (
            f" Its interval is a bootstrap over {repeats}. Seed noise: the sd to expect if {over} "
            "had no effect."
        )
        if question.lower_is_better is None:
            notes.append(unknown_direction(runs.metric))
        else:
            notes[-1] += f" Worst: the {'highest' if question.lower_is_better else 'lowest'} mean."
    notes.append(_beyond_noise_note(question, rows, noise))
    notes += [
        _order_note(question, change) for change in islice(order_changes(question), _MOST_NAMED)
    ]
    notes += runs.race_note()
    if lacking := list(runs.labels["algorithm"][~runs.takes(over).values]):
        notes.append(f"n/a: {over} does not apply to {listing(lacking)}.")
    if not wide and (rows.overall["sd"].notna() & rows.overall["seed_noise"].isna()).any():
        notes.append(
            f"An interval and seed noise need two or more repeats: an axis named {runs.repeats}, "
            "or one with `replicate = true`."
        )
    notes += width_note(runs.labels.get("k", []))
    sizes = pd.concat([at["cells"] + at["missing"] for at in rows.at_label.values()], axis=1)
    uneven = (sizes.where(sizes > 0).nunique(axis=1) > 1).any()
    if uneven and over not in ("algorithm", "dataset") and repeats == "seeds":
        notes.append(
            f"Some labels of {over} have fewer combinations of the other axes than others, which "
            "adds to the spread. Compare like with like with --by or --sel."
        )
    return [note for note in notes if note] + mark_notes(rows.overall)


def robustness_table(
    cube: Source,
    metric: str | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    by: str | Iterable[str] = (),
    candidates: int | None = None,
    lower_is_better: bool | None = None,
    wide: bool = False,
    decimals: int | None = None,
) -> ResultTable:
    """Lay out `robustness` as a table.

    Parameters
    ----------
    cube, metric, over, sel, by, candidates, lower_is_better
        As for `robustness`.
    pick
        ``"top"``, ``"best"`` or ``"both"``.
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
    cube = select(cube, sel)
    if "k" in (over or default_axis(cube), *checked_axes(by, [*cube.dims, *parameters_of(cube)])):
        cube = centre_k(cube)
    questions = [
        Robustness.of(cube, metric, over, each, by, candidates, lower_is_better)
        for each in picks_for(cube, metric or default_metric(cube), pick)
    ]
    table = tabulate(questions, [question.statistics() for question in questions], wide, decimals)
    if metric is None and lacks_key(cube) and {*varying_axes(cube)} - {"dataset", "algorithm"}:
        return replace(table, followed_by=[agreement_table(cube)])
    return table


def tabulate(
    questions: Sequence[Robustness],
    statistics: Sequence[xr.Dataset],
    wide: bool = False,
    decimals: int | None = None,
) -> ResultTable:
    """One table from the same robustness analysis under each pick, ``top`` or ``best``."""
    first = questions[0]
    rows = list(map(_rows, questions, statistics))
    summarised = list(map(_with_averages, rows))
    if decimals is None:
        decimals = decimals_for(statistics[0]["mean"])
    wide = wide and "algorithm" in first.rows
    if wide:
        shown = _as_in_paper(first.over, summarised, decimals)
    else:
        tables = [
            _in_full(question, table, decimals, len(questions) > 1)
            for question, table in zip(questions, summarised, strict=True)
        ]
        shown = pd.concat(tables).sort_index(kind="stable")
    data = pd.concat(map(_data, questions, rows)).sort_index(kind="stable").reset_index(drop=True)
    metric = with_picks(first.runs.metric, [question.runs.pick for question in questions])
    title = f"Robustness of {metric} to {first.over}"
    notes = [note for question in questions for note in question.runs.pick_note()]
    notes += _notes(first, rows[0], wide)
    if summarised[0] is not rows[0]:
        notes.append("A mean of datasets averages each column, sd too, where all have values.")
    return ResultTable(data, shown, title, notes)
