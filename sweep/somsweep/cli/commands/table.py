from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from somcore.errors import InputError
from somsweep.cli import analysis_options, options
from somsweep.cli.analysis_options import METRIC_HELP, PICK_HELP

if TYPE_CHECKING:
    from somsweep.render.table import ResultTable

PARTS = ["means", "ranks", "tests"]

pick_or_both = click.option(
    "--pick",
    type=click.Choice(["top", "best", "both"]),
    default="top",
    show_default=True,
    help=PICK_HELP,
)
decimals = click.option(
    "--decimals", metavar="N", type=click.IntRange(0, 6), help="Round figures to this many places."
)
averaged = analysis_options.axes("--mean", "Average over this axis, rather than choose along it.")


@click.group()
def command() -> None:
    """Print a table of statistics, as text, CSV, Markdown or LaTeX.

    \b
    Example:
      somsweep table robustness demo --pick both --format latex
    """


@command.command()
@options.results
@analysis_options.metric
@analysis_options.problems
@analysis_options.pick
@options.selection
@averaged
@click.option("--pool-k", is_flag=True, help="Let each run of a motif finder pick its own k.")
@analysis_options.candidates
@analysis_options.direction
@decimals
@analysis_options.prints_table(has_means=True)
def best(results: Path, **how: Any) -> "ResultTable":
    """The best whole setting, those tied with it, and the safest.

    \b
    Examples:
      somsweep table best demo
      somsweep table best demo --sel dataset=weak --pool-k
    """
    from somsweep.workflows.tables.best import best_table

    return best_table(results, **how)


@command.command()
@options.results
@click.option(
    "--precision",
    metavar="X",
    type=click.FloatRange(min=0, min_open=True),
    help="Half the width of the 95% interval that you want (default: half of what it is).",
)
@analysis_options.metric
@analysis_options.problems
@analysis_options.pick
@options.selection
@averaged
@analysis_options.direction
@analysis_options.prints_table()
def repeats(results: Path, **how: Any) -> "ResultTable":
    """From a pilot, the repeats and the time that a precision will need.

    \b
    Example:
      somsweep table repeats demo --precision 0.05
    """
    from somsweep.workflows.tables.repeats import repeats_table

    return repeats_table(results, **how)


@command.command()
@options.results
@analysis_options.metric
@click.option("--over", metavar="AXIS", help="The axis to vary (default: map_size, or the first).")
@pick_or_both
@options.selection
@analysis_options.axes("--by", "Give each label of this axis its own rows, rather than average.")
@analysis_options.candidates
@analysis_options.direction
@click.option("--wide", is_flag=True, help="Set methods side by side, as the READ paper does.")
@decimals
@analysis_options.prints_table(has_means=True)
def robustness(results: Path, **how: Any) -> "ResultTable":
    """How far a metric moves along an axis, beside seed noise.

    \b
    Examples:
      somsweep table robustness demo
      somsweep table robustness demo --metric recall --over k --pick best
    """
    from somsweep.workflows.tables.robustness import robustness_table

    return robustness_table(results, **how)


@command.command()
@options.results
@click.option(
    "--metric", metavar="VARIABLE", multiple=True, help=f"{METRIC_HELP} The last given is ranked."
)
@click.option("--over", metavar="AXIS", help="The axis to pair over (default: dataset).")
@pick_or_both
@options.selection
@analysis_options.candidates
@analysis_options.direction
@click.option("--only", type=click.Choice(PARTS), help="Print one table.")
@decimals
@analysis_options.prints_table(has_means=True)
def comparison(results: Path, only: str | None, **how: Any) -> "ResultTable":
    """Methods against each other: means, ranks and paired tests.

    \b
    Examples:
      somsweep table comparison demo --pick both
      somsweep table comparison demo --only tests --format csv
      somsweep table comparison demo --only means --intervals --bold-best --format latex
    """
    from somsweep.workflows.tables.comparison import comparison_table

    table = comparison_table(results, **how)
    parts = {"means": replace(table, followed_by=())}
    parts |= zip(["tests", "ranks"], reversed(table.followed_by), strict=False)
    if only and only not in parts:
        why = (
            "a direction: declare it under [metrics]" if "tests" in parts else "two or more methods"
        )
        raise InputError(f"{only} need {why}")
    return replace(parts[only], warning=table.warning) if only else table


@command.command()
@options.results
@analysis_options.metric
@analysis_options.pick
@options.selection
@analysis_options.prints_table()
def variance(results: Path, **how: Any) -> "ResultTable":
    """The share of variance due to each axis and the seed.

    \b
    Example:
      somsweep table variance demo --sel dataset=weak
    """
    from somsweep.workflows.tables.variance import variance_table

    return variance_table(results, **how)


@command.command()
@options.results
@options.selection
@analysis_options.prints_table()
def agreement(results: Path, **how: Any) -> "ResultTable":
    """How far the first motif's sites agree between cells. Needs no key.

    \b
    Example:
      somsweep table agreement demo
    """
    from somsweep.workflows.tables.agreement import agreement_table

    return agreement_table(results, **how)
