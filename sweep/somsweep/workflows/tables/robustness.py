"""Robustness as a table: in full, or in the shape of Table V of Wang and Tapan (2013)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from somcore.errors import InputError
from somsweep.analysis.cells import (
    Source,
    as_frame,
    centre_k,
    checked_axes,
    problems_axis,
    select,
    varying_axes,
)
from somsweep.analysis.metrics import default_metric, lacks_key
from somsweep.analysis.order_changes import OrderChange, order_changes
from somsweep.analysis.parameters import parameters_of, sampled_axes
from somsweep.analysis.robustness import Robustness, default_axis, mean_with_interval
from somsweep.analysis.runs import COUNTS, free_name, picks_for
from somsweep.analysis.spread import Spread
from somsweep.engine.selection import Selection
from somsweep.render.columns import BEYOND_NOISE, Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.tables.agreement import agreement_table
from somsweep.workflows.tables.counts import (
    cells_column,
    is_best,
    margin_of,
    mark_notes,
    marks,
    mean_column,
    side_by_side,
    statistic,
)
from somsweep.workflows.tables.notes import (
    averaging_note,
    changed_inputs,
    command,
    pick_note,
    race_note,
    unknown_direction,
    width_note,
    with_picks,
)

_STATISTICS = [*Spread._fields, "range", "worst", "worst_run", "beyond_noise"]
_MOST_NAMED = 8
_MOST_LABELS = 12  # With more, a table for readers leaves out each label's own mean.
_ROWS_AT_A_GLANCE = 20  # With more, the averages come first, where they are in sight.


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
    source, cube = cube, select(cube, sel)
    by = checked_axes(by, [*cube.dims, *parameters_of(cube)])
    if "k" in (over or default_axis(cube), *by):
        cube = centre_k(cube)
    questions = [
        Robustness.of(cube, metric, over, each, by, candidates, lower_is_better)
        for each in picks_for(cube, metric or default_metric(cube), pick)
    ]
    options = {"metric": metric, "pick": pick, "sel": sel, "lower_is_better": lower_is_better}
    table = tabulate_robustness(
        [(question, question.statistics()) for question in questions],
        partial(command, "table robustness", source, **options),
        wide=wide,
        decimals=decimals,
    )
    if metric is None and lacks_key(cube) and {*varying_axes(cube)} - {"dataset", "algorithm"}:
        return replace(table, followed_by=[agreement_table(cube)])
    return table


class _Rows(NamedTuple):
    """The table's rows with their statistics, and the same rows' means at each label."""

    overall: pd.DataFrame
    at_label: dict[str, pd.DataFrame]


def tabulate_robustness(
    picks: Sequence[tuple[Robustness, xr.Dataset]],
    again: Callable[..., str],
    *,
    wide: bool = False,
    decimals: int | None = None,
) -> ResultTable:
    """From one question and its statistics under each pick. ``again`` is `command`."""
    questions, (first, statistics) = [question for question, _ in picks], picks[0]
    rows = [_rows(*pick) for pick in picks]
    summarised = list(map(_with_averages, questions, rows))
    decimals = decimals_for(statistics["mean"]) if decimals is None else decimals
    if wide := wide and "algorithm" in first.rows:
        columns = _as_in_paper(first, summarised, decimals)
    else:
        columns = _in_full(first, summarised, decimals)
    notes = [pick_note(question.runs) for question in questions]
    notes += _notes(first, rows[0], again, wide=wide)
    if summarised[0] is not rows[0]:
        notes.append(
            "A mean of several rows averages each column, sd too, where all rows have values."
        )
    metric = with_picks(first.runs.metric, [question.runs.pick for question in questions])
    records = _interleaved(map(_records, questions, rows))
    title = f"Robustness of {metric} to {first.over}"
    return ResultTable(title, columns, notes, records=records, warning=changed_inputs(first.cube))


def _interleaved(picks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(picks).sort_index(kind="stable").reset_index(drop=True)


def _rows(question: Robustness, statistics: xr.Dataset) -> _Rows:
    over = question.over
    counts = question.runs.mean(question.rows)[COUNTS]
    overall = as_frame(statistics[_STATISTICS].merge(counts), question.rows)
    planned = (overall["cells"] + overall["missing"] + overall["refused"] > 0).to_numpy()
    if not planned.any():
        raise InputError(f"none of these cells has a value of {question.runs.metric}")
    means = statistics[["mean", *COUNTS]].assign(margin=margin_of(statistics))
    each = as_frame(means, [over, *question.rows])[np.tile(planned, statistics.sizes[over])]
    return _Rows(
        overall[planned].reset_index(drop=True).assign(pick=question.runs.pick),
        {str(x): rows.reset_index(drop=True) for x, rows in each.groupby(over, sort=False)},
    )


def _with_averages(question: Robustness, rows: _Rows) -> _Rows:
    """Add rows that average each column over the datasets on which every row has its means."""
    if (axis := problems_axis(question.cube)) not in question.rows:
        return rows
    overall, others = rows.overall, [name for name in question.rows if name != axis]
    # A group is the rows that differ only in their dataset. A row is whole if it has a mean
    # wherever its group has one.
    groups = overall.groupby(others, sort=False).ngroup() if others else overall.index * 0
    found = pd.concat([means["mean"].notna() for means in rows.at_label.values()], axis=1)
    whole = (found == found.groupby(groups).transform("any")).all(axis=1)
    shared = whole.groupby(overall[axis]).transform("sum") == groups.nunique()
    if (count := overall[axis][shared].nunique()) < 2:
        return rows
    labels = overall[shared][[*question.rows, "pick"]].assign(**{axis: f"mean of {count}"})
    labels = labels.drop_duplicates().reset_index(drop=True)

    def extended(frame: pd.DataFrame, columns: list[str], more: pd.DataFrame) -> pd.DataFrame:
        grouped = frame[shared].groupby(groups[shared], sort=False)
        averages = grouped[columns].mean().join(grouped[COUNTS].sum()).reset_index(drop=True)
        parts = [frame, averages.join(more)]
        return pd.concat(parts[:: -1 if len(frame) > _ROWS_AT_A_GLANCE else 1], ignore_index=True)

    keep = [question.over, *others]
    intervals = as_frame(mean_with_interval(question.runs, keep), keep)
    intervals["margin"] = margin_of(intervals) if shared.all() else np.nan
    at_label = {}
    for label, means in intervals.groupby(question.over, sort=False):
        margins = labels.merge(means, "left", others) if others else means.reset_index()
        at_label[str(label)] = extended(rows.at_label[str(label)], ["mean"], margins[["margin"]])
    return _Rows(extended(overall, ["sd", "seed_noise", "range", "worst"], labels), at_label)


def _records(question: Robustness, rows: _Rows) -> pd.DataFrame:
    overall, over = rows.overall.assign(variable=question.runs.metric), question.over
    about = overall[[*question.rows, "variable", *["pick"] * bool(question.runs.pick)]]
    means = {f"{over}={label}": at["mean"] for label, at in rows.at_label.items()}
    runs = {f"runs {over}={label}": at["runs"] for label, at in rows.at_label.items()}
    parts = [about, pd.DataFrame(means), overall[_STATISTICS + COUNTS], pd.DataFrame(runs)]
    return pd.concat(parts, axis=1)


def _sd_column(heading: str, overall: pd.DataFrame, decimals: int, group: str) -> Column:
    after = marks(overall) + np.where(overall["beyond_noise"].eq(True), BEYOND_NOISE, "")
    least = overall.get("is_best")
    return statistic(heading, overall["sd"], decimals, group=group, marks=after, best=least)


def _in_full(question: Robustness, picks: Sequence[_Rows], decimals: int) -> list[Column]:
    overall = _interleaved(rows.overall for rows in picks)
    labels = question.rows + ["pick"] * (len(picks) > 1)
    columns = [Column(axis, overall[axis], label_text) for axis in labels]
    if len(picks[0].at_label) <= _MOST_LABELS:
        at = pd.concat({x: _interleaved(r.at_label[x] for r in picks) for x in picks[0].at_label})
        at["is_best"] = is_best(at["mean"], at.index.get_level_values(1), question.lower_is_better)
        columns += [
            mean_column(x, at.loc[x], decimals, group=question.over) for x in picks[0].at_label
        ]
    return [
        *columns,
        _sd_column("sd", overall, decimals, "spread"),
        Column("seed noise", overall["seed_noise"], decimals, group="spread"),
        statistic("range", overall["range"], decimals, group="spread"),
        Column("from", overall["sd_low"], decimals, group="95% interval"),
        Column("to", overall["sd_high"], decimals, group="95% interval"),
        *[Column("worst", overall["worst"], decimals)] * (question.lower_is_better is not None),
        cells_column(overall),
    ]


def _as_in_paper(question: Robustness, picks: Sequence[_Rows], decimals: int) -> list[Column]:
    """Methods side by side under each label, and then under the standard deviation."""
    overall, keys = picks[0].overall, [axis for axis in question.rows if axis != "algorithm"]
    # A pivot would sort the labels, which are in the spec's order.
    line = overall.groupby(keys, sort=False).ngroup() if keys else 0 * overall.index.to_series()
    columns = [Column(axis, overall[axis].groupby(line).first(), label_text) for axis in keys]

    def of_method(
        frame: pd.DataFrame, method: str, figure: str, lower: bool | None
    ) -> pd.DataFrame:
        own = frame.assign(is_best=is_best(frame[figure], line, lower)).set_index(line)
        return own[overall["algorithm"].to_numpy() == method].reindex(line.unique())

    methods, lower = overall["algorithm"].unique(), question.lower_is_better
    for label, method in product(picks[0].at_label, methods):
        own = [of_method(rows.at_label[label], method, "mean", lower) for rows in picks]
        group = f"{question.over} {label}"
        columns.append(side_by_side([mean_column(method, x, decimals, group=group) for x in own]))
    for method in methods:
        own = [of_method(rows.overall, method, "sd", True) for rows in picks]
        columns.append(side_by_side([_sd_column(method, x, decimals, "sd") for x in own]))
    return columns


def _notes(
    question: Robustness, rows: _Rows, again: Callable[..., str], *, wide: bool
) -> list[str]:
    over, runs, overall = question.over, question.runs, rows.overall
    is_sampled = runs.repeats in map(free_name, sampled_axes(question.cube))
    noise = "what the other sampled parameters and the seeds give" if is_sampled else "seed noise"
    meanings = [f"sd: the sample standard deviation of those means across {over}."]
    if not wide:
        meanings.append(
            f"Seed noise: the sd to expect if {over} had no effect. The sd's interval is a "
            f"bootstrap over {'the sampled points' if is_sampled else 'seeds'}."
        )
        if (overall["sd"].notna() & overall["seed_noise"].isna()).any():
            meanings.append(f"Both need two or more repeats, on an axis such as {runs.repeats}.")
        if question.lower_is_better is None:
            meanings.append(unknown_direction(runs.metric))
        else:
            meanings.append(
                f"Worst: the {'highest' if question.lower_is_better else 'lowest'} mean."
            )
    changes = islice(order_changes(question), _MOST_NAMED)
    lacking = list(runs.labels["algorithm"][~runs.takes(over).values])
    sizes = pd.concat([at["cells"] + at["missing"] for at in rows.at_label.values()], axis=1)
    uneven = bool((sizes.where(sizes > 0).nunique(axis=1) > 1).any())
    return [
        averaging_note(question.averaged, pd.concat(rows.at_label.values())),
        " ".join(meanings),
        _beyond_noise_note(question, overall, noise),
        *(_order_note(question, change, again) for change in changes),
        race_note(runs.unraced_repeats),
        f"n/a: {over} does not apply to {listing(lacking)}." * bool(lacking),
        width_note(runs.labels.get("k", [])),
        f"Some labels of {over} have fewer combinations of the other axes than others, which adds "
        "to the spread. Compare like with like with `--sel`."
        * (uneven and not is_sampled and over not in ("algorithm", "dataset")),
        *mark_notes(overall),
    ]


def _beyond_noise_note(question: Robustness, overall: pd.DataFrame, noise: str) -> str:
    tested, beyond = int(overall["p_value"].notna().sum()), overall[overall["beyond_noise"]]
    if beyond.empty:
        return f"No spread here exceeds {noise} (p < 0.05)." * bool(tested)
    pick = f", under {question.runs.pick}" if question.runs.pick else ""
    count = f" That is {len(beyond)} of {tested}; chance would mark 1 in 20." * (tested > 1)
    named = listing(row_names(question, overall)[beyond.index], _MOST_NAMED)
    return f"{BEYOND_NOISE} Exceeds {noise} (p < 0.05{pick}): {named}.{count}"


def row_names(question: Robustness, rows: pd.DataFrame) -> pd.Series:
    """Such as ``read on weak``, from the labels in which the rows differ."""
    varied = [axis for axis in question.rows[::-1] if rows[axis].nunique() > 1] or question.rows[
        -1:
    ]
    forms = {"algorithm": "{1}", "dataset": "on {1}" if "algorithm" in varied else "{1}"}
    names = (
        " ".join(forms.get(axis, "at {}={}").format(axis, row[axis]) for axis in varied)
        for row in rows.to_dict("records")
    )
    return pd.Series([name or question.runs.metric for name in names], rows.index)


def _order_note(question: Robustness, change: OrderChange, again: Callable[..., str]) -> str:
    axis, over = change.axis, question.over
    labels: dict[object, list[object]] = {}
    for label, leader in change.instead.items():
        labels.setdefault(leader, []).append(label)
    instead = [f"{leader} at {axis}={listing(at, 4)}" for leader, at in labels.items()]
    claim = f"{change.first} has the least spread here"
    if change.method:
        claim = f"the best {over} for {change.method} is {change.first} here"
    how = "lets the method choose" if axis == "k" and question.runs.pooled_k else "averages"
    by = [name for name in (*question.rows, axis) if name not in ("dataset", "algorithm")]
    return (
        f"The order changes with {axis}, which this table {how}: {claim}, but it is "
        f"{'; '.join(instead[:_MOST_NAMED])}. See {again(over=over, by=by)}"
    )
