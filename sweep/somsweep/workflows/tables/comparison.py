"""A comparison as tables: means as in Table III of Wang and Tapan (2013), ranks, and tests."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import Source, as_frame, k_follows_width, select
from somsweep.analysis.comparison import Comparison
from somsweep.analysis.metrics import default_metric
from somsweep.analysis.problems import has_results, methods_solving
from somsweep.analysis.runs import COUNTS, picks_for, with_picks
from somsweep.engine.cube import methods_of
from somsweep.engine.selection import Selection
from somsweep.render.annotated_table import (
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
from somsweep.render.columns import decimals_for
from somsweep.workflows.tables.best import unknown_direction

_PAPER_METRICS = {"recall": "R", "precision": "P", "f_measure": "F"}


def _width_note(cube: xr.Dataset) -> list[str]:
    """Which motif finders were helped by the answer key's width."""
    methods = methods_of(cube)
    given: dict[str, list[str]] = {"told": [], "listed": [], "free": []}
    for name in methods_solving(cube, "motifs"):
        if "k" in methods[name]["axes"]:
            given["told" if k_follows_width(cube) else "listed"].append(name)
        else:
            given["free" if methods[name]["settings"].get("k") is None else "listed"].append(name)
    clauses = {
        "told": "Told the known width, as k was set around it: {}.",
        "listed": "Given the spec's k, whatever the known width: {}.",
        "free": "Given no k: {}.",
    }
    return [
        " ".join(clauses[how].format(listing(names, 20)) for how, names in given.items() if names)
    ]


def _paired_counts(statistics: xr.Dataset, over: list[str]) -> pd.DataFrame:
    return as_frame(statistics[COUNTS].where(statistics["paired"], 0).sum(over), ["algorithm"])


def _mean_rows(cube: xr.Dataset, question: Comparison) -> pd.DataFrame:
    """A row per label and method. Where keys name factors, each has its own, as in Table IV."""
    by_factor = "factor" in question.runs.labels and question.over == ["dataset"]
    also = ("factor",) if by_factor else ()
    means = question.means(also)
    if also and "factor_name" in cube:
        means["factor_name"] = cube["factor_name"].reset_coords(drop=True)
    frame = as_frame(means, [*question.over, *also, "algorithm"])
    if "factor_name" in frame:
        frame = frame[(frame["factor_name"] != "") | (frame["factor"] == means["factor"].values[0])]
        frame["factor"] = frame.pop("factor_name")
    return frame.reset_index(drop=True)


def _with_overall(rows: pd.DataFrame, question: Comparison, paired: xr.DataArray) -> pd.DataFrame:
    """Add each method's mean over the ``paired`` labels, if there are several."""
    if paired.sum() < 2:
        return rows
    means = question.means().isel({question.over[0]: paired.values})
    overall = means[COUNTS].sum(question.over).assign(mean=means["mean"].mean(question.over))
    label = {question.over[0]: f"mean of {int(paired.sum())}"}
    blank = {"factor": ""} if "factor" in rows else {}
    return pd.concat([rows, as_frame(overall, ["algorithm"]).assign(**blank | label)])


def _means_shown(
    by_metric: Mapping[str, Sequence[pd.DataFrame]], decimals: int | None
) -> pd.DataFrame:
    """Methods side by side, from each metric's rows under each pick."""
    *_, ranked = by_metric
    counts = by_metric[ranked][0]
    names = counts["algorithm"].unique()
    labels = counts.drop(columns=[*COUNTS, "mean", "algorithm"])[:: len(names)].astype(str)
    cells = {}
    for metric, picks in by_metric.items():
        places = decimals_for(picks[0]["mean"]) if decimals is None else decimals
        texts = side_by_side([with_decimals(rows["mean"], places) for rows in picks])
        cells[metric] = annotated(texts, counts) if metric == ranked else texts + marks(counts)
    short = _PAPER_METRICS if list(cells) == list(_PAPER_METRICS) else {}
    shown = {("", axis): list(labels[axis]) for axis in labels}
    for (position, name), metric in product(enumerate(names), cells):
        heading = (name, short.get(metric, metric)) if len(cells) > 1 else (metric, name)
        shown[heading] = list(cells[metric][position :: len(names)])
    return pd.DataFrame(shown)


def _means_data(by_metric: Mapping[str, pd.DataFrame], statistics: xr.Dataset) -> pd.DataFrame:
    """One pick's rows with a column for each metric, and their methods' overall standing."""
    *_, last = by_metric.values()
    means = pd.DataFrame({metric: rows["mean"] for metric, rows in by_metric.items()})
    standing = statistics[["mean_rank", "wins"]].to_dataframe().loc[last["algorithm"]]
    labels = last.drop(columns=[*COUNTS, "mean"])
    return pd.concat([labels, means, last[COUNTS], standing.reset_index(drop=True)], axis=1)


def _by_pick(questions: Sequence[Comparison], frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    keys = [question.runs.pick for question in questions]
    joined = pd.concat(list(frames), keys=keys, names=["pick", None])
    return (joined.reset_index("pick") if keys[0] else joined).reset_index(drop=True)


def _ranks(questions: Sequence[Comparison], statistics: Sequence[xr.Dataset]) -> ResultTable:
    first = questions[0]
    frames = (
        as_frame(answer[["overall_mean", "mean_rank", "wins"]], ["algorithm"])
        .join(_paired_counts(answer, first.over)[COUNTS])
        .sort_values("mean_rank", kind="stable")
        for answer in statistics
    )
    data = _by_pick(questions, frames).rename(columns={"overall_mean": "mean"})
    shown = data.drop(columns=[*COUNTS, "mean_rank", "wins"]).assign(
        **{"mean rank": with_decimals(data["mean_rank"], 2)},
        wins=data["wins"],
        cells=cell_counts(data),
    )
    direction = "Lower" if first.lower_is_better else "Higher"
    notes = [f"{direction} is better. A win is first place outright; ties share their ranks."]
    return ResultTable(data, shown, f"Ranks by {_subject(first, statistics[0])}", notes)


def _tests(questions: Sequence[Comparison], statistics: Sequence[xr.Dataset]) -> ResultTable:
    ahead, behind = (
        ("higher", "lower") if questions[0].lower_is_better is None else ("better", "worse")
    )

    def pairs(answer: xr.Dataset) -> pd.DataFrame:
        names, paired = answer["algorithm"].values, int(answer["paired"].sum())
        order = np.argsort(answer["mean_rank"].values, kind="stable")
        order = order[answer["overall_mean"].notnull().values[order]]
        a, b = np.array(list(combinations(order, 2)), int).reshape(-1, 2).T
        better = answer[ahead].values
        missing = _paired_counts(answer, questions[0].over)["missing"].to_numpy()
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

    data = _by_pick(questions, map(pairs, statistics))
    shown = data.drop(columns=["p_value", "p_holm", "missing"])
    decimals = decimals_for(statistics[0]["overall_mean"])
    shown["difference"] = with_decimals(data["difference"], decimals)
    for heading, column in {"p": "p_value", "p (Holm)": "p_holm"}.items():
        shown[heading] = with_decimals(data[column], 3) + marks(data.assign(refused=0))
    notes = [
        "p: Wilcoxon's signed-rank test, two-sided, without the ties. Holm's correction is for "
        "testing every pair. Fewer than six differences can never give p < 0.05."
    ]
    if data["p_value"].isna().any():
        notes.append("n/a: a test needs several pairs; with one dataset, pair with --over seed.")
    title = f"Paired tests of {_subject(questions[0], statistics[0])}"
    return ResultTable(data, shown, title, notes)


def _subject(question: Comparison, statistics: xr.Dataset) -> str:
    count = int(statistics["paired"].sum())
    if count < 2:
        return question.runs.metric
    (axis,) = question.over
    things = f"{axis}s" if axis in ("dataset", "seed") else f"labels of {axis}"
    return f"{question.runs.metric} over {count:,} {things}"


def _notes(cube: xr.Dataset, questions: Sequence[Comparison], answer: xr.Dataset) -> list[str]:
    first = questions[0]
    counts = as_frame(answer[COUNTS], [*first.over, "algorithm"])
    notes = [note for question in questions for note in question.runs.pick_note()]
    varied = [axis for axis, labels in first.runs.labels.items() if len(labels) > 1]
    averaged = [axis for axis in varied if axis not in (*first.over, "algorithm", "factor")]
    means = [f"Each figure is a mean over {listing(averaged)}."] if averaged else []
    notes += [" ".join(means + runs_note(counts)), *_width_note(cube)]
    if first.over and not answer["paired"].all():
        left_out = listing(answer[first.over[0]].values[~answer["paired"].values])
        notes.append(f"Not in the mean, ranks or tests, as some method has no value: {left_out}.")
    notes += first.runs.race_note()
    if first.lower_is_better is None and cube.sizes["algorithm"] > 1:
        notes.append(unknown_direction(first.runs.metric))
    refusals = "score 0" if first.refusal_score == 0 else "are left out, as 0 may not be the worst"
    return [note for note in notes if note] + mark_notes(counts, refusals)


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
    cube = select(cube, sel)
    metrics = [metric] if isinstance(metric, str) else list(metric or [default_metric(cube)])
    if not metric and metrics == ["f_measure"] and has_results(cube, "motifs"):
        metrics = list(_PAPER_METRICS)
    picks = picks_for(cube, metrics[-1], pick)
    questions = {
        name: [Comparison.of(cube, name, over, each, candidates) for each in picks]
        for name in metrics[:-1]
    }
    ranked = [
        Comparison.of(cube, metrics[-1], over, each, candidates, lower_is_better) for each in picks
    ]
    questions[metrics[-1]] = ranked
    statistics = [question.statistics() for question in ranked]

    rows = {
        name: [_mean_rows(cube, question) for question in asked]
        for name, asked in questions.items()
    }
    data = (
        _means_data({name: frames[position] for name, frames in rows.items()}, answer)
        for position, answer in enumerate(statistics)
    )
    with_overall = {
        name: [
            _with_overall(frame, question, statistics[0]["paired"])
            for frame, question in zip(rows[name], asked, strict=True)
        ]
        for name, asked in questions.items()
    }
    named = "recall (R), precision (P) and F" if metrics == [*_PAPER_METRICS] else listing(metrics)
    following = []
    if cube.sizes["algorithm"] > 1:
        following = [] if ranked[0].lower_is_better is None else [_ranks(ranked, statistics)]
        following.append(_tests(ranked, statistics))
    return ResultTable(
        _by_pick(ranked, data),
        _means_shown(with_overall, decimals),
        title=f"Comparison of {with_picks(named, [question.runs.pick for question in ranked])}",
        notes=_notes(cube, ranked, statistics[0]),
        followed_by=following,
    )
