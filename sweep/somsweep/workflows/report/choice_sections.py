"""A report's sections on what to choose: the best settings, and the methods side by side."""

from dataclasses import replace

import numpy as np

from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.robustness import mean_with_interval
from somsweep.analysis.runs import Runs, free_name
from somsweep.render.annotated_table import ResultTable
from somsweep.render.page import Page
from somsweep.render.wording import counted
from somsweep.workflows.report import figures
from somsweep.workflows.report.study import MOST_AXES, Study
from somsweep.workflows.report.tables import MOST_TABLE_ROWS, show
from somsweep.workflows.tables.best import tabulate_best
from somsweep.workflows.tables.comparison import comparison_table

_MOST_DATASETS = 42
_MOST_POINTS = 1500


def add_best(page: Page, study: Study) -> None:
    if study.best is None or len(study.settings.methods) < 2 or not len(study.ranked):
        return
    is_ranked = study.lower_is_better is not None
    page.section("Best settings" if is_ranked else "Settings")
    page.text(_luck(study), _safest(study), _race(study))
    table = tabulate_best(study.best, page_rows=MOST_TABLE_ROWS)
    direction = f"; {study.best.attrs['direction']} is better" * is_ranked
    if "verdict" in table.shown:
        tied = "Tied: the repeats cannot tell it from the best."
        table.shown.insert(1, "verdict", table.shown.pop("verdict"))  # In sight on a phone.
        table = replace(table, notes=[tied, *table.notes])
    if "worst regret" in table.shown:
        behind = "Furthest behind: the most by which it trails a dataset's own best setting."
        table = replace(table, notes=[*table.notes, behind])
    show(
        page,
        table,
        "table best DIR",
        f"Mean {study.label}{study.scope}{direction}",
        len(study.ranked),
    )
    for by_dataset in table.followed_by:
        show(page, by_dataset, "table best DIR")
    _sampled(page, study)


def _luck(study: Study) -> str:
    assert study.overall is not None
    if not np.isfinite(estimate := float(study.overall.get("estimate", np.nan))):
        return ""
    mean, expected = (
        study.number(study.overall["mean"].values[study.ranked[0]]),
        study.number(estimate),
    )
    if mean == expected:
        return ""
    return (
        f"The best setting's mean of {mean} includes the luck that put it first. On repeats that "
        f"had no part in choosing it, expect about {expected}."
    )


def _safest(study: Study) -> str:
    assert study.overall is not None
    if not (safest := study.overall.attrs["safest"]):
        return ""
    place = study.overall["setting"].values.tolist().index(safest)
    (name,), regret = study.setting_names([place]), study.overall["worst_regret"].values[place]
    is_best = place == study.ranked[0]
    subject = "The best setting is also the safest" if is_best else f"The safest is {name}"
    lag = study.number(regret)
    return f"{subject}: on no dataset is it more than {lag} behind that dataset's best."


def _race(study: Study) -> str:
    if not (dropped := study.count("dropped")):
        return ""
    return (
        f"This sweep was a race: settings that fell clearly behind got no more repeats, which "
        f"saved {counted(dropped, 'run')}. The verdicts here allow for that. The sections below "
        f"use only the first {study.settings.runs.unraced_repeats} repeats, which all have."
    )


def _sampled(page: Page, study: Study) -> None:
    """Each sampled parameter against the mean of every setting that has it."""
    assert study.overall is not None
    distributions = {
        free_name(name): distribution
        for parameters in sampled_axes(study.cube).values()
        for name, distribution in parameters.items()
        if free_name(name) in study.settings.parameters
    }
    if not distributions:
        return
    tied = study.overall["tied"].values if "tied" in study.overall else np.zeros(0, bool)
    shown = study.ranked[:: -(-len(study.ranked) // _MOST_POINTS)]
    figure = figures.sampled_points(
        study.settings.parameters.iloc[shown][list(distributions)[:MOST_AXES]],
        {name for name, distribution in distributions.items() if "log_uniform" in distribution},
        study.overall["mean"].values[shown],
        np.where(shown == shown[0], "best", np.where(tied[shown], "tied", "worse"))
        if len(tied)
        else None,
        study.label,
    )
    caption = "Each point is one setting. They were sampled, so all parameters vary at once."
    if len(shown) < len(study.ranked):
        caption += f" {len(shown):,} of {len(study.ranked):,} are drawn, evenly spaced by rank."
    page.figure(figure, f"{study.label} of the sampled settings", caption)


def _best_untuned(study: Study, comparison: ResultTable) -> str:
    if study.lower_is_better is None or study.is_provisional:
        return ""
    ranks = comparison.followed_by[0].data.dropna(subset="mean")
    ranks = ranks.sort_values("mean", ascending=study.lower_is_better, kind="stable")
    if len(ranks) < 2:
        return ""
    first, second = ranks["algorithm"][:2]
    best, following = map(study.number, ranks["mean"][:2])
    if best == following:
        return f"Overall, {first} and {second} do equally well ({best})."
    return f"Overall, {first} has the best mean ({best}), and {second} the next ({following})."


def add_comparison(page: Page, study: Study) -> None:
    if not study.metric:
        return
    rivals = study.is_comparable and study.cube.sizes["algorithm"] > 1
    datasets = study.cube.sizes.get("dataset", 1)
    if not rivals and datasets == 1:
        return
    page.section("Methods compared" if rivals else "Datasets")
    runs = Runs.of(study.numbers, study.metric, study.pick)
    table = None
    if rivals:
        table = comparison_table(
            study.numbers, study.metric, pick=study.pick, lower_is_better=study.lower_is_better
        )
    page.text(
        _best_untuned(study, table) if table else "",
        "These are means over all settings, good and bad: what to expect without tuning.",
        "Each method chooses its own width here: of its motifs at all k, the one that it scores "
        "highest counts." * (runs.pooled_k and study.cube.sizes["k"] > 1 and study.pick == "top"),
    )
    if datasets > 1:
        means = figures.Means.of(mean_with_interval(runs, ["dataset", "algorithm"]), "dataset")
        caption = figures.caption([means])
        if datasets > _MOST_DATASETS:
            caption += f" The first {_MOST_DATASETS} of {datasets:,} datasets."
        figure = figures.by_dataset(means.at(slice(_MOST_DATASETS)), study.label, study.colours)
        page.figure(figure, f"{study.label} by dataset", caption)
    if table:
        show(page, table, "table comparison DIR", f"Mean {study.label} of each method")
        if datasets > 1:
            with page.folded("Ranks, and tests of each pair of methods"):
                for following in table.followed_by:
                    show(page, following, "table comparison DIR")
