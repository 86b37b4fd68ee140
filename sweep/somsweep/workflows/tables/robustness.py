"""Robustness as a table: in full, or in the shape of Table V of Wang and Tapan (2013)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product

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
from somsweep.analysis.robustness import Robustness, default_axis
from somsweep.analysis.runs import COUNTS, free_name, picks_for
from somsweep.analysis.spread import Spread
from somsweep.engine.selection import Selection
from somsweep.render.columns import BEYOND_NOISE, Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.render.wording import label_text, listing
from somsweep.workflows.tables.agreement import agreement_table
from somsweep.workflows.tables.counts import (
    IS_BEST,
    MARGIN,
    cells_column,
    is_best,
    margins,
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
    given_name,
    pick_note,
    race_note,
    unknown_direction,
    width_note,
    with_picks,
)

_STATISTICS = [*Spread._fields, "range", "worst", "worst_run", "beyond_noise"]
_ROW_COUNTS = {name: f"{name} in row" for name in COUNTS}  # Beside those at each label.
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


def tabulate_robustness(
    picks: Sequence[tuple[Robustness, xr.Dataset]],
    again: Callable[..., str],
    *,
    wide: bool = False,
    decimals: int | None = None,
) -> ResultTable:
    """From one question and its statistics under each pick. ``again`` is `command`."""
    first, names = picks[0][0], [question.runs.pick or "" for question, _ in picks]
    result = xr.concat([_with_counts(*pick) for pick in picks], pd.Index(names, name="pick"))
    overall = _overall(first, result)
    if not (planned := overall[COUNTS].any(axis=1)).any():
        raise InputError(f"none of these cells has a value of {first.runs.metric}")
    decimals = decimals_for(result["mean"][0]) if decimals is None else decimals
    wide = wide and "algorithm" in first.rows
    summarised = _with_averages([question for question, _ in picks], result)
    notes = [
        *(pick_note(question.runs) for question, _ in picks),
        *_notes(first, result.isel(pick=[0]), again, wide=wide),
        "A mean of several rows averages each column, sd too, where all rows have values."
        * (summarised is not result),
    ]
    return ResultTable(
        f"Robustness of {with_picks(first.runs.metric, names)} to {given_name(first.over)}",
        (_as_in_paper if wide else _in_full)(first, summarised, decimals),
        notes,
        records=_records(first, result)[planned].reset_index(drop=True),
        warning=changed_inputs(first.cube),
    )


def _with_counts(question: Robustness, statistics: xr.Dataset) -> xr.Dataset:
    counts = question.runs.mean(question.rows)[COUNTS].rename(_ROW_COUNTS)
    margin = margins(question.runs, [*question.rows, question.over])
    return statistics.merge(counts).assign({MARGIN: margin})


def _overall(question: Robustness, result: xr.Dataset) -> pd.DataFrame:
    """Each row's statistics across the labels, with its counts."""
    rows = as_frame(result.drop_dims(question.over), [*question.rows, "pick"])
    return rows.rename(columns={in_row: name for name, in_row in _ROW_COUNTS.items()})


def _with_averages(questions: Sequence[Robustness], result: xr.Dataset) -> xr.Dataset:
    """Add rows that average each column over the datasets that lack no mean which another has."""
    first = questions[0]
    if (axis := free_name(problems_axis(first.cube))) not in first.rows:
        return result
    found, others = result["mean"].notnull(), [name for name in first.rows if name != axis]
    shared = (found == found.any(axis)).all([*others, first.over, "pick"])
    if shared.sum() < 2:
        return result
    kept = result.isel({axis: shared.values})
    average = kept[["mean", "sd", "seed_noise", "range", "worst"]].mean(axis)
    average = average.merge(kept[[*COUNTS, *_ROW_COUNTS.values()]].sum(axis))
    if shared.all():
        each = [margins(question.runs, [*others, first.over]) for question in questions]
        average[MARGIN] = xr.concat(each, result["pick"])
    parts = [
        result.assign_coords({axis: result[axis].astype(object)}),
        average.expand_dims({axis: [f"mean of {int(shared.sum())}"]}),
    ]
    return xr.concat(parts[:: -1 if result["sd"].size > _ROWS_AT_A_GLANCE else 1], axis)


def _records(question: Robustness, result: xr.Dataset) -> pd.DataFrame:
    over, overall = question.over, _overall(question, result).assign(variable=question.runs.metric)

    def by_label(name: str, prefix: str) -> pd.DataFrame:
        values = result[name].transpose(*question.rows, "pick", over).values
        headings = [f"{prefix}{over}={label}" for label in result[over].values]
        return pd.DataFrame(values.reshape(len(overall), -1), columns=headings)

    about = overall[[*question.rows, "variable", *["pick"] * bool(question.runs.pick)]]
    parts = [about, by_label("mean", ""), overall[_STATISTICS + COUNTS], by_label("runs", "runs ")]
    return pd.concat(parts, axis=1)


def _sd_column(heading: str, overall: pd.DataFrame, decimals: int, *, group: str) -> Column:
    after = marks(overall) + np.where(overall["beyond_noise"].eq(True), BEYOND_NOISE, "")
    least = overall.get("is least")
    return statistic(heading, overall["sd"], decimals, group=group, marks=after, best=least)


def _in_full(question: Robustness, result: xr.Dataset, decimals: int) -> list[Column]:
    over, overall = question.over, _overall(question, result)
    overall = overall[overall[COUNTS].any(axis=1)]
    labels = question.rows + ["pick"] * (result.sizes["pick"] > 1)
    columns = [Column(axis, overall[axis], label_text) for axis in labels]
    if result.sizes[over] <= _MOST_LABELS:
        result = result.assign({IS_BEST: is_best(result["mean"], over, question.lower_is_better)})
        each = as_frame(result[["mean", *COUNTS, MARGIN, IS_BEST]], [over, *question.rows, "pick"])
        for label, means in each.groupby(over, sort=False):
            columns.append(mean_column(str(label), means.iloc[overall.index], decimals, group=over))
    return [
        *columns,
        _sd_column("sd", overall, decimals, group="spread"),
        Column("seed noise", overall["seed_noise"], decimals, group="spread"),
        statistic("range", overall["range"], decimals, group="spread"),
        Column("from", overall["sd_low"], decimals, group="95% interval"),
        Column("to", overall["sd_high"], decimals, group="95% interval"),
        *[Column("worst", overall["worst"], decimals)] * (question.lower_is_better is not None),
        cells_column(overall),
    ]


def _as_in_paper(question: Robustness, result: xr.Dataset, decimals: int) -> list[Column]:
    """Methods side by side under each label, and then under the standard deviation."""
    over, keys = question.over, [axis for axis in question.rows if axis != "algorithm"]
    result = result.assign(
        {IS_BEST: is_best(result["mean"], "algorithm", question.lower_is_better)}
    )
    result["is least"] = is_best(result["sd"], "algorithm", lower_is_better=True)
    lines = as_frame(result[COUNTS].sum([over, "algorithm", "pick"]), keys)
    columns = [Column(axis, lines[axis], label_text) for axis in keys]
    methods = {
        name: [result.sel(algorithm=[name], pick=[pick]) for pick in result["pick"].values]
        for name in result["algorithm"].values
    }
    for label, (name, picks) in product(result[over].values, methods.items()):
        means = [as_frame(pick.sel({over: label}), [*question.rows, "pick"]) for pick in picks]
        group = f"{over} {label}"
        columns.append(side_by_side([mean_column(name, x, decimals, group=group) for x in means]))
    for name, picks in methods.items():
        spreads = [_sd_column(name, _overall(question, x), decimals, group="sd") for x in picks]
        columns.append(side_by_side(spreads))
    return [column.take(lines[COUNTS].any(axis=1).to_numpy()) for column in columns]


def _notes(
    question: Robustness, result: xr.Dataset, again: Callable[..., str], *, wide: bool
) -> list[str]:
    over, runs, overall = question.over, question.runs, _overall(question, result)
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
    sizes = result["cells"] + result["missing"]
    uneven = bool(((sizes > 0) & (sizes < sizes.max(over))).any())
    counts = as_frame(result[COUNTS], [*question.rows, over, "pick"])
    return [
        averaging_note(question.averaged, counts),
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
    varied = [axis for axis in question.rows[::-1] if rows[axis].nunique() > 1]
    prefixes = {axis: f"{axis}=" * (axis not in ("algorithm", "dataset")) for axis in varied}
    names = [
        " on ".join(f"{prefixes[x]}{row[x]}" for x in varied) for row in rows.to_dict("records")
    ]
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
    by = [given_name(x) for x in (*question.rows, axis) if x not in ("dataset", "algorithm")]
    return (
        f"The order changes with {axis}, which this table {how}: {claim}, but it is "
        f"{'; '.join(instead[:_MOST_NAMED])}. See {again(over=given_name(over), by=by)}"
    )
