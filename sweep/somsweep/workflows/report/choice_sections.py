"""A report's sections on what to choose: the best settings, and the methods side by side."""

from functools import partial

from somsweep.analysis.cells import problems_axis
from somsweep.analysis.comparison import MethodComparison
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.runs import free_name
from somsweep.render.page import Page
from somsweep.workflows.report import figures
from somsweep.workflows.report.study import MOST_AXES, Study
from somsweep.workflows.tables.comparison import tabulate_comparison

_MOST_DATASETS_DRAWN = 12  # More names would not fit along an axis.
_MOST_POINTS = 1500


def add_best(page: Page, study: Study) -> None:
    if not study.is_comparable or len(study.settings.methods) < 2 or study.ranking.ranked.empty:
        return
    ranking, title = study.ranking, f"Mean {study.label}{study.scope}"
    direction = ranking.result.attrs["direction"]
    title += f"; {direction} is better" * bool(direction)
    page.section("Best settings" if direction else "Settings")
    command = study.command("table best")
    study.show(page, ranking.table(ranking.rows), title, command)
    for table in ranking.by_problem():
        study.show(page, table, table.title, command)
    _sampled(page, study)


def _sampled(page: Page, study: Study) -> None:
    """Each sampled parameter against the mean of every setting that has it."""
    parameters, ranked = study.settings.parameters, study.ranking.ranked
    distributions = {
        name: distribution
        for sampled in sampled_axes(study.cube).values()
        for name, distribution in sampled.items()
        if name in parameters
    }
    if not distributions:
        return
    shown = ranked[:: -(-len(ranked) // _MOST_POINTS)]
    figure = figures.sampled_points(
        parameters.iloc[shown.index][list(distributions)[:MOST_AXES]],
        {name for name, distribution in distributions.items() if "log_uniform" in distribution},
        shown["mean"].to_numpy(),
        list(shown.get("verdict", [""] * len(shown))),
        study.label,
    )
    caption = "Each point is one setting. They were sampled, so all parameters vary at once."
    if len(shown) < len(ranked):
        caption += f" {len(shown):,} of {len(ranked):,} are drawn, evenly spaced by rank."
    page.figure(figure, f"{study.label} of the sampled settings", caption)


def add_comparison(page: Page, study: Study) -> None:
    if not study.is_comparable:
        return
    axis, has_rivals = problems_axis(study.cube), len(study.runs.methods) > 1
    problems = study.cube.sizes.get(axis, 1)
    if not has_rivals and problems == 1:
        return
    found, again = (
        MethodComparison.of(study.question, None),
        partial(study.command, "table comparison"),
    )
    table = tabulate_comparison(study.cube, {found.runs.metric: [found]}, again)
    page.section("Methods compared" if has_rivals else f"By {axis}")
    page.text("These are means over all settings, good and bad: what to expect without tuning.")
    if 1 < problems <= _MOST_DATASETS_DRAWN:
        figures.add_profiles(page, study.cube, {free_name(axis): found.runs}, study.label)
    study.show(page, table, f"Mean {study.label} of each method", again())
    if has_rivals and problems > 1:
        with page.folded("Ranks, and tests of each pair of methods"):
            for following in table.followed_by:
                page.table(following)
