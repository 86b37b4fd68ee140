"""A comparison as tables: means as in Table III of Wang and Tapan (2013), ranks, and tests."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import (
    Source,
    as_frame,
    has_results,
    k_follows_width,
    methods_solving,
    select,
)
from somsweep.analysis.comparison import Comparison
from somsweep.analysis.metrics import default_metric
from somsweep.analysis.runs import COUNTS, picks_for
from somsweep.engine.cube import methods_of
from somsweep.engine.selection import Selection
from somsweep.render.columns import Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing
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
    pick_note,
    race_note,
    unknown_direction,
    with_picks,
)

_PAPER_METRICS = {"recall": "R", "precision": "P", "f_measure": "F"}


def comparison_table(
    cube: Source,
    metric: str | Sequence[str] | None = None,
    over: str | None = None,
    *,
    pick: str = "top",
    sel: Selection | None = None,
    candidates: int | None = None,
    lower_is_better: bool | None = None,
    decimals: int | None = None,
) -> ResultTable:
    """Lay out `comparison` as tables.

    Parameters
    ----------
    cube, over, sel, candidates, lower_is_better
        As for `comparison`.
    metric
        One or several, of which the last is ranked. For motif finders the default is recall,
        precision and F.
    pick
        ``"top"``, ``"best"`` or ``"both"``.
    decimals
        How many decimals the means have.

    Returns
    -------
    ResultTable
        The means, ``followed_by`` the ranks, if the metric's direction is known, and the tests.

    Examples
    --------
    >>> import somsweep
    >>> def train(*, depth, seed):
    ...     return {"loss": depth + seed % 2}
    >>> axes = {"algorithm": {"a": train, "b": train}, "depth": [1, 2, 3], "seed": {"count": 4}}
    >>> cube = somsweep.run({"axes": axes}, "results", workers=0, progress=False)
    >>> somsweep.comparison_table(cube, over="depth").followed_by[0].title
    'Ranks by loss over 3 labels of depth'
    """
    source, cube = cube, select(cube, sel)
    metrics = [metric] if isinstance(metric, str) else list(metric or [default_metric(cube)])
    if not metric and metrics == ["f_measure"] and has_results(cube, "motifs"):
        metrics = list(_PAPER_METRICS)
    picks = picks_for(cube, metrics[-1], pick)
    directions = dict.fromkeys(metrics) | {metrics[-1]: lower_is_better}
    questions = {
        name: [Comparison.of(cube, name, over, each, candidates, direction) for each in picks]
        for name, direction in directions.items()
    }
    options = {"metric": metric, "pick": pick, "sel": sel, "lower_is_better": lower_is_better}
    again = partial(command, "table comparison", source, **options)
    return tabulate_comparison(cube, questions, again, decimals)


def tabulate_comparison(
    cube: xr.Dataset,
    questions: Mapping[str, Sequence[Comparison]],
    again: Callable[..., str],
    decimals: int | None = None,
) -> ResultTable:
    """From each metric's comparison under each pick. ``again`` is `command`, for other options."""
    *_, ranked = questions.values()
    first, statistics = ranked[0], [question.statistics() for question in ranked]
    paired = statistics[0]["paired"]
    means = {name: [_means(cube, q, paired) for q in asked] for name, asked in questions.items()}
    records = (
        _records({name: frames[position] for name, frames in means.items()}, answer)
        for position, answer in enumerate(statistics)
    )
    following = []
    if len(first.runs.methods) > 1:
        subject = first.runs.metric
        if (count := int(paired.sum())) > 1:
            (axis,) = first.over
            things = f"{axis}s" if axis in ("dataset", "seed") else f"labels of {axis}"
            subject += f" over {count:,} {things}"
        if first.lower_is_better is not None:
            following.append(_ranks(ranked, statistics, subject))
        following.append(_tests(ranked, statistics, subject, again))
    as_in_paper = list(means) == list(_PAPER_METRICS)
    named = "recall (R), precision (P) and F" if as_in_paper else listing(means)
    return ResultTable(
        f"Comparison of {with_picks(named, [question.runs.pick for question in ranked])}",
        _mean_columns(means, _PAPER_METRICS if as_in_paper else {}, decimals),
        _notes(cube, ranked, statistics[0]),
        records=_by_pick(ranked, records),
        warning=changed_inputs(cube),
        followed_by=following,
    )


def _means(cube: xr.Dataset, question: Comparison, paired: xr.DataArray) -> pd.DataFrame:
    """A row per label and method, and then each method's mean over the ``paired`` labels.

    Where keys name factors, each has its own rows, as in the paper's Table IV.
    """
    runs, over = question.runs, question.over
    also = ("factor",) if "factor" in runs.labels and over == ["dataset"] else ()

    def as_rows(means: xr.Dataset, labels: list[str]) -> pd.DataFrame:
        # An interval is of the runs with a value, so it does not fit a mean that scores refusals.
        means[MARGIN] = margins(runs, labels).where(means["refused"] == 0)
        means[IS_BEST] = is_best(means["mean"], "algorithm", question.lower_is_better)
        return as_frame(means, labels)

    means = question.means(also)
    if also and "factor_name" in cube:
        means["factor_name"] = cube["factor_name"].reset_coords(drop=True)
    rows = as_rows(means, [*over, *also, "algorithm"])
    if "factor_name" in rows:
        rows = rows[(rows["factor_name"] != "") | (rows["factor"] == means["factor"].values[0])]
        rows["factor"] = rows.pop("factor_name")
    if paired.sum() > 1:
        each = question.means().isel({over[0]: paired.values})
        overall = as_rows(
            each[COUNTS].sum(over).assign(mean=each["mean"].mean(over)), ["algorithm"]
        )
        overall[MARGIN] = overall[MARGIN] if paired.all() else np.nan
        labels = {over[0]: f"mean of {int(paired.sum())}"} | dict.fromkeys(also, "")
        rows = pd.concat([rows, overall.assign(**labels)])
    return rows.reset_index(drop=True)


def _labels(means: pd.DataFrame) -> pd.DataFrame:
    return means.loc[:, :"algorithm"]


def _mean_columns(
    means: Mapping[str, Sequence[pd.DataFrame]], headings: Mapping[str, str], decimals: int | None
) -> list[Column]:
    """Methods side by side, from each metric's rows under each pick."""
    *_, (ranked, *_) = means.values()
    names = ranked["algorithm"].unique()
    labels = _labels(ranked).drop(columns="algorithm")[:: len(names)]
    columns = [Column(axis, labels[axis], str) for axis in labels]
    for name, (metric, picks) in product(names, means.items()):
        group, heading = (name, headings.get(metric, metric)) if len(means) > 1 else ("", name)
        places = decimals_for(picks[0]["mean"]) if decimals is None else decimals
        own = [rows[rows["algorithm"] == name] for rows in picks]
        column = side_by_side([mean_column(heading, rows, places, group=group) for rows in own])
        # The metrics share their cells, so the last alone gives the counts.
        columns.append(column if picks[0] is ranked else replace(column, marks=marks(own[0])))
    return columns


def _records(means: Mapping[str, pd.DataFrame], statistics: xr.Dataset) -> pd.DataFrame:
    """One pick's rows with a column for each metric, and their methods' overall standing."""
    *_, last = means.values()
    metrics = pd.DataFrame({metric: rows["mean"] for metric, rows in means.items()})
    standing = statistics[["mean_rank", "wins"]].to_dataframe().loc[last["algorithm"]]
    parts = [_labels(last), metrics, last[COUNTS], standing.reset_index(drop=True)]
    overall_rows = statistics.sizes["algorithm"] * int(statistics["paired"].sum() > 1)
    return pd.concat(parts, axis=1)[: len(last) - overall_rows].infer_objects()


def _by_pick(questions: Sequence[Comparison], frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    keys = [question.runs.pick for question in questions]
    joined = pd.concat(list(frames), keys=keys, names=["pick", None])
    return (joined.reset_index("pick") if keys[0] else joined).reset_index(drop=True)


def _paired_counts(statistics: xr.Dataset, over: list[str]) -> pd.DataFrame:
    return as_frame(statistics[COUNTS].where(statistics["paired"], 0).sum(over), ["algorithm"])


def _ranks(
    questions: Sequence[Comparison], statistics: Sequence[xr.Dataset], subject: str
) -> ResultTable:
    first = questions[0]
    frames = (
        as_frame(answer[["overall_mean", "mean_rank", "wins"]], ["algorithm"])
        .join(_paired_counts(answer, first.over)[COUNTS])
        .sort_values("mean_rank", kind="stable")
        for answer in statistics
    )
    rows = _by_pick(questions, frames).rename(columns={"overall_mean": "mean"})
    columns = [
        *(Column(name, rows[name]) for name in ["pick"] * (len(questions) > 1) + ["algorithm"]),
        Column("mean", rows["mean"]),
        statistic("mean rank", rows["mean_rank"], 2),
        Column("wins", rows["wins"]),
        cells_column(rows),
    ]
    direction = "Lower" if first.lower_is_better else "Higher"
    notes = [f"{direction} is better. A win is first place outright; ties share their ranks."]
    return ResultTable(f"Ranks by {subject}", columns, notes, records=rows)


def _tests(
    questions: Sequence[Comparison],
    statistics: Sequence[xr.Dataset],
    subject: str,
    again: Callable[..., str],
) -> ResultTable:
    first = questions[0]
    ahead, behind = ("higher", "lower") if first.lower_is_better is None else ("better", "worse")

    def pairs(answer: xr.Dataset) -> pd.DataFrame:
        names, paired = answer["algorithm"].values, int(answer["paired"].sum())
        order = np.argsort(answer["mean_rank"].values, kind="stable")
        order = order[answer["overall_mean"].notnull().values[order]]
        a, b = np.array(list(combinations(order, 2)), int).reshape(-1, 2).T
        better = answer[ahead].values
        missing = _paired_counts(answer, first.over)["missing"].to_numpy()
        return pd.DataFrame(
            {
                "algorithm": names[a],
                "versus": names[b],
                "difference": answer["difference"].values[a, b],
                ahead: better[a, b],
                "tied": paired - better[a, b] - better[b, a],
                behind: better[b, a],
                "p_value": answer["p_value"].values[a, b],
                "p_holm": answer["p_holm"].values[a, b],
                "missing": missing[a] + missing[b],
            }
        )

    rows = _by_pick(questions, map(pairs, statistics))
    labels = ["pick"] * (len(questions) > 1) + ["algorithm", "versus"]
    incomplete = marks(rows.assign(refused=0))
    columns = [
        *(Column(name, rows[name]) for name in labels),
        statistic("difference", rows["difference"], decimals_for(statistics[0]["overall_mean"])),
        *(Column(name, rows[name]) for name in (ahead, "tied", behind)),
        statistic("p", rows["p_value"], 3, marks=incomplete),
        statistic("p (Holm)", rows["p_holm"], 3, marks=incomplete),
    ]
    notes = [
        "p: Wilcoxon's signed-rank test, two-sided, without the ties. Holm's correction is for "
        "testing every pair. Fewer than six differences can never give p < 0.05."
    ]
    if rows["p_value"].isna().any():
        notes.append("n/a: a test needs several pairs.")
        if first.runs.repeats in first.runs.labels.keys() - {*first.over}:
            notes[-1] += f" To pair the repeats: {again(over=first.runs.repeats)}"
    return ResultTable(f"Paired tests of {subject}", columns, notes, records=rows)


def _notes(cube: xr.Dataset, questions: Sequence[Comparison], answer: xr.Dataset) -> list[str]:
    first = questions[0]
    counts = as_frame(answer[COUNTS], [*first.over, "algorithm"])
    varied = [axis for axis, labels in first.runs.labels.items() if len(labels) > 1]
    averaged = [axis for axis in varied if axis not in (*first.over, "algorithm", "factor")]
    notes = [pick_note(question.runs) for question in questions]
    notes += [averaging_note(averaged, counts), _widths_given(cube)]
    if first.over and not answer["paired"].all():
        left_out = listing(answer[first.over[0]].values[~answer["paired"].values])
        notes.append(f"Not in the mean, ranks or tests, as some method has no value: {left_out}.")
    notes.append(race_note(first.runs.unraced_repeats))
    if first.lower_is_better is None and len(first.runs.methods) > 1:
        notes.append(unknown_direction(first.runs.metric))
    refusals = "score 0" if first.refusal_score == 0 else "are left out, as 0 may not be the worst"
    return notes + mark_notes(counts, refusals)


def _widths_given(cube: xr.Dataset) -> str:
    """Which motif finders were helped by the answer key's width."""
    methods = methods_of(cube)
    given: dict[str, list[str]] = {}
    for name in methods_solving(cube, "motifs"):
        swept, fixed = "k" in methods[name]["axes"], methods[name]["settings"].get("k") is not None
        how = "Given the spec's k, whatever the known width" if swept or fixed else "Given no k"
        if swept and k_follows_width(cube):
            how = "Told the known width, as k was set around it"
        given.setdefault(how, []).append(name)
    return " ".join(f"{how}: {listing(names, 20)}." for how, names in given.items())
