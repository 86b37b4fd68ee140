from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import somsweep
from somcore.errors import InputError
from somsweep.cli import analysis_options, options
from somsweep.cli.analysis_options import cells_and_metric, print_table

if TYPE_CHECKING:
    from somsweep.render.table import ResultTable

of_means = analysis_options.together(
    analysis_options.candidates,
    analysis_options.direction,
    click.option(
        "--decimals", metavar="N", type=click.IntRange(0, 6), help="Round to this many places."
    ),
    analysis_options.style,
    click.option("--intervals", is_flag=True, help="Follow each mean by \xb1 its 95% interval."),
    click.option("--bold-best", is_flag=True, help="Best means in bold, in Markdown and LaTeX."),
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
@cells_and_metric()
@analysis_options.problems
@averaged
@click.option("--pool-k", is_flag=True, help="Let each run of a motif finder pick its own k.")
@of_means
def best(**how: Any) -> None:
    """The best whole setting, those tied with it, and the safest.

    \b
    Examples:
      somsweep table best demo
      somsweep table best demo --sel dataset=weak --pool-k
    """
    print_table(somsweep.best_table, **how)


@command.command()
@cells_and_metric()
@click.option(
    "--precision",
    metavar="X",
    type=click.FloatRange(min=0, min_open=True),
    help="Half the width of the 95% interval that you want (default: half of what it is).",
)
@analysis_options.problems
@averaged
@analysis_options.direction
@analysis_options.style
def repeats(**how: Any) -> None:
    """From a pilot, the repeats and the time that a precision will need.

    \b
    Example:
      somsweep table repeats demo --precision 0.05
    """
    print_table(somsweep.repeats_table, **how)


@command.command()
@cells_and_metric("both")
@click.option("--over", metavar="AXIS", help="The axis to vary (default: map_size, or the first).")
@analysis_options.axes("--by", "Give each label of this axis its own rows, rather than average.")
@click.option("--wide", is_flag=True, help="Set methods side by side, as the READ paper does.")
@of_means
def robustness(**how: Any) -> None:
    """How far a metric moves along an axis, beside seed noise.

    \b
    Examples:
      somsweep table robustness demo
      somsweep table robustness demo --metric recall --over k --pick best
    """
    print_table(somsweep.robustness_table, **how)


@command.command()
@cells_and_metric("both", metrics=True)
@click.option("--over", metavar="AXIS", help="The axis to pair over (default: dataset).")
@click.option("--only", type=click.Choice(["means", "ranks", "tests"]), help="Print one table.")
@of_means
def comparison(**how: Any) -> None:
    """Methods against each other: means, ranks and paired tests.

    \b
    Examples:
      somsweep table comparison demo --pick both
      somsweep table comparison demo --only tests --format csv
      somsweep table comparison demo --only means --intervals --bold-best --format latex
    """
    print_table(_comparison_table, **how)


def _comparison_table(results: Any, only: str | None, **how: Any) -> "ResultTable":
    table = somsweep.comparison_table(results, **how)
    parts = {"means": replace(table, followed_by=())}
    parts |= zip(["tests", "ranks"], reversed(table.followed_by), strict=False)
    if only and only not in parts:
        raise InputError(f"{only} need two or more methods, and ranks a direction under [metrics]")
    return replace(parts[only], warning=table.warning) if only else table


@command.command()
@cells_and_metric()
@analysis_options.style
def variance(**how: Any) -> None:
    """The share of variance due to each axis and the seed.

    \b
    Example:
      somsweep table variance demo --sel dataset=weak
    """
    print_table(somsweep.variance_table, **how)


@command.command()
@options.results
@options.selection
@analysis_options.style
def agreement(**how: Any) -> None:
    """How far the first motif's sites agree between cells. Needs no key.

    \b
    Example:
      somsweep table agreement demo
    """
    print_table(somsweep.agreement_table, **how)
