"""A comparison as tables: means as in Table III of Wang and Tapan (2013), ranks, and tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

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
from somsweep.analysis.comparison import MethodComparison
from somsweep.analysis.question import Question
from somsweep.analysis.runs import COUNTS, MARGIN
from somsweep.engine.cube import methods_of
from somsweep.render.columns import Column, decimals_for
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing
from somsweep.workflows.tables import parts

_PAPER_METRICS = {"recall": "R", "precision": "P", "f_measure": "F"}


def comparison_table(
    cube: Source,
    metric: str | Sequence[str] | None = None,
    over: str | None = None,
    *,
    decimals: int | None = None,
    **options: Any,
) -> ResultTable:
    """Lay out `comparison` as tables.

    Parameters
    ----------
    cube, over, **options
        As for `comparison`, but ``pick`` may also be ``"both"``.
    metric
        One or several, of which the last is ranked. For motif finders the default is recall,
        precision and F.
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
    again = partial(parts.command, "table comparison", cube, metric=metric, **options)
    cube = select(cube, options.pop("sel", None))
    *others, last = [metric] if isinstance(metric, str) else metric or [""]
    ranked = Question.of(cube, last, **options)
    if not metric and ranked.metric == "f_measure" and has_results(cube, "motifs"):
        others = ["recall", "precision"]
    cube, options["lower_is_better"] = cube.sel(algorithm=ranked.cube["algorithm"].values), None
    questions = [*(Question.of(cube, name, **options) for name in others), ranked]
    picks = [each.pick for each in ranked.each_pick()]
    metrics = {
        question.metric: [MethodComparison.of(replace(question, pick=pick), over) for pick in picks]
        for question in questions
    }
    return tabulate_comparison(cube, metrics, again, decimals)


def tabulate_comparison(
    cube: xr.Dataset,
    metrics: Mapping[str, Sequence[MethodComparison]],
    again: Callable[..., str],
    decimals: int | None = None,
) -> ResultTable:
    """From each metric's comparison under each pick. ``again`` is `command`, for other options."""
    *_, ranked = metrics.values()
    first, paired = ranked[0], ranked[0].statistics["paired"]
    means = {
        name: parts.interleaved([_rows(cube, found, paired) for found in picks])
        for name, picks in metrics.items()
    }
    as_in_paper = list(metrics) == list(_PAPER_METRICS)
    named = "recall (R), precision (P) and F" if as_in_paper else listing(metrics)
    table = parts.statistic_table(
        f"Comparison of {named} {{picks}}",
        _columns(metrics, means, _PAPER_METRICS if as_in_paper else {}, decimals),
        _notes(cube, first),
        _records(ranked, means),
        *(found.statistics for found in ranked),
    )
    if len(first.runs.methods) == 1:
        return table
    subject = first.runs.metric
    if (count := int(paired.sum())) > 1:
        (axis,) = first.over
        things = f"{axis}s" if axis in ("dataset", "seed") else f"labels of {axis}"
        subject += f" over {count:,} {things}"
    ranks = [] if first.lower_is_better is None else [_ranks(ranked, subject)]
    return replace(table, followed_by=[*ranks, _tests(ranked, subject, again)])


def _rows(cube: xr.Dataset, found: MethodComparison, paired: xr.DataArray) -> pd.DataFrame:
    """A row per label and method, and then each method's mean over the ``paired`` labels.

    Where keys name factors, each has its own rows, as in the paper's Table IV.
    """
    has_factors = "factor" in found.runs.labels and found.over == ["dataset"]
    keep = found.over + ["factor"] * has_factors
    means, labels = found.means(keep), [*keep, "algorithm"]
    rows = as_frame(means.assign({MARGIN: (labels, found.runs.margins(labels))}), labels)
    if has_factors and "factor_name" in cube:
        names = cube["factor_name"].broadcast_like(means).transpose(*labels).values.ravel()
        rows = rows.assign(factor=names)[(names != "") | (rows["factor"] == rows["factor"][0])]
    rows = parts.with_averages(rows, found.means(found.over), paired, found.runs)
    # An interval is of the runs with a value, so it does not fit a mean that scores refusals.
    return rows.assign(**{MARGIN: rows[MARGIN].where(rows["refused"] == 0)})


def _columns(
    metrics: Mapping[str, Sequence[MethodComparison]],
    means: Mapping[str, pd.DataFrame],
    headings: Mapping[str, str],
    decimals: int | None,
) -> list[Column]:
    """Methods side by side, each with those of the metrics that it has."""
    *_, (last, ranked) = metrics.items()
    by_method: dict[str, list[Column]] = {name: [] for name in ranked[0].runs.methods}
    for metric, rows in means.items():
        places = decimals_for(rows["mean"]) if decimals is None else decimals
        lower_is_better = metrics[metric][0].lower_is_better
        for column in parts.mean_columns(rows, "algorithm", places, lower_is_better):
            grouped = replace(column, heading=headings.get(metric, metric), group=column.heading)
            by_method[column.heading].append(grouped if len(means) > 1 else column)
    figures = [parts.side_by_side(x, len(ranked)) for own in by_method.values() for x in own]
    lines = _labels(means[last])[:: len(by_method) * len(ranked)].drop(columns="algorithm")
    return [*(Column(axis, lines[axis], str, blank="") for axis in lines), *figures]


def _labels(means: pd.DataFrame) -> pd.DataFrame:
    return means.loc[:, :"algorithm"]


def _by_pick(rows: pd.DataFrame) -> pd.DataFrame:
    """Each pick's rows in turn, after a column that names it if the metric has picks."""
    rows = rows.sort_values("pick", ascending=False, kind="stable", ignore_index=True)
    return rows[["pick"] * bool(rows["pick"].count()) + list(rows.columns.drop("pick"))]


def _records(ranked: Sequence[MethodComparison], means: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The rows with a column for each metric, and their methods' overall standing."""
    *_, last = means.values()
    keys = ["pick", *_labels(last)]
    records = last[keys][~last[parts.IS_AVERAGE]]
    for metric, rows in means.items():
        name = f"{metric}_" if metric in COUNTS else metric
        records = records.merge(rows[keys].assign(**{name: rows["mean"]}), "left")
    standing = pd.concat(map(_standing, ranked))[["pick", "algorithm", "mean_rank", "wins"]]
    return _by_pick(records.merge(last[keys + COUNTS]).merge(standing)).infer_objects()


def _standing(found: MethodComparison) -> pd.DataFrame:
    """Each method's figures over the paired labels, best first, and indexed by its place."""
    result = found.statistics
    totals = result[COUNTS].where(result["paired"], 0).sum(found.over)
    rows = as_frame(result[["overall_mean", "mean_rank", "wins"]].merge(totals), ["algorithm"])
    rows = rows.rename(columns={"overall_mean": "mean"}).assign(pick=found.runs.pick)
    return rows.sort_values("mean_rank", kind="stable")


def _ranks(picks: Sequence[MethodComparison], subject: str) -> ResultTable:
    rows = _by_pick(pd.concat(map(_standing, picks)))
    columns = [
        *(Column(name, rows[name]) for name in ["pick"] * (len(picks) > 1) + ["algorithm", "mean"]),
        parts.statistic("mean rank", rows["mean_rank"], 2),
        Column("wins", rows["wins"]),
        parts.cells_column(rows),
    ]
    direction = "Lower" if picks[0].lower_is_better else "Higher"
    note = f"{direction} is better. A win is first place outright; ties share their ranks."
    return ResultTable(f"Ranks by {subject}", columns, [note], records=rows)


def _tests(
    picks: Sequence[MethodComparison], subject: str, again: Callable[..., str]
) -> ResultTable:
    runs, is_ranked = picks[0].runs, picks[0].lower_is_better is not None
    ahead, behind = ("better", "worse") if is_ranked else ("higher", "lower")

    def pairs(found: MethodComparison) -> pd.DataFrame:
        result, methods = found.statistics, _standing(found).dropna(subset="mean")
        first, second = (methods.iloc[places] for places in np.triu_indices(len(methods), 1))
        pair, wins = (first.index, second.index), result[ahead].values
        return pd.DataFrame(
            {
                "pick": found.runs.pick,
                "algorithm": first["algorithm"].to_numpy(),
                "versus": second["algorithm"].to_numpy(),
                "difference": result["difference"].values[pair],
                ahead: wins[pair],
                "tied": int(result["paired"].sum()) - wins[pair] - wins.T[pair],
                behind: wins.T[pair],
                **{name: result[name].values[pair] for name in ("p_value", "p_holm")},
                "missing": first["missing"].to_numpy() + second["missing"].to_numpy(),
            }
        )

    rows = _by_pick(pd.concat(map(pairs, picks)))
    incomplete = parts.marks(rows.assign(refused=0))
    decimals = decimals_for(picks[0].statistics["overall_mean"])
    columns = [
        *(Column(x, rows[x]) for x in ["pick"] * (len(picks) > 1) + ["algorithm", "versus"]),
        parts.statistic("difference", rows["difference"], decimals),
        *(Column(name, rows[name]) for name in (ahead, "tied", behind)),
        parts.statistic("p", rows["p_value"], 3, marks=incomplete),
        parts.statistic("p (Holm)", rows["p_holm"], 3, marks=incomplete),
    ]
    note = (
        "p: Wilcoxon's signed-rank test, two-sided, without the ties. Holm's correction is for "
        "testing every pair. Fewer than six differences can never give p < 0.05."
    )
    if rows["p_value"].isna().any() and runs.repeats in runs.averaged(picks[0].over):
        note += f" To pair the repeats: {again(over=runs.repeats)}"
    return ResultTable(f"Paired tests of {subject}", columns, [note], records=rows)


def _notes(cube: xr.Dataset, found: MethodComparison) -> list[str]:
    runs, paired = found.runs, found.statistics["paired"]
    left_out = runs.labels[found.over[0]][~paired.values] if found.over else []
    is_unranked = found.lower_is_better is None and len(runs.methods) > 1
    refusals = "score 0" if found.refusal_score == 0 else "are left out, as 0 may not be the worst"
    return [
        parts.averaging_note(runs.averaged([*found.over, "algorithm", "factor"])),
        _told_the_width(cube),
        f"Not in the mean, ranks or tests, as some method has no value: {listing(left_out)}."
        * (len(left_out) > 0),
        parts.unknown_direction(runs.metric) * is_unranked,
        *parts.mark_notes(as_frame(found.statistics[COUNTS], runs.labels), refusals),
    ]


def _told_the_width(cube: xr.Dataset) -> str:
    """Which motif finders were helped by the answer key's width."""
    told = [x for x in methods_solving(cube, "motifs") if "k" in methods_of(cube)[x]["axes"]]
    note = f"Told the known width, as k was set around it: {listing(told, 20)}."
    return note if told and k_follows_width(cube) else ""
