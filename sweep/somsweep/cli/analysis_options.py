"""Options and output that the commands which read a sweep's results share."""

import logging
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from somsweep.cli import options
from somsweep.cli.options import Command

if TYPE_CHECKING:
    from somsweep.render.table import ResultTable

logger = logging.getLogger(__name__)

PICK_HELP = (
    "top: the first candidate by score. best: the one with the highest F, by the answer key."
)
METRIC_HELP = (
    "The variable to show (default: the first declared, f_measure, accuracy, or any result)."
)


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


def cells_and_metric(*picks: str, metrics: bool = False) -> Callable[[Command], Command]:
    """The folder and the options that every statistic takes, with any further ``picks``."""
    choice, ranked = click.Choice(["top", "best", *picks]), " The last given is ranked." * metrics
    return together(
        options.results,
        click.option("--metric", metavar="VARIABLE", multiple=metrics, help=METRIC_HELP + ranked),
        click.option("--pick", type=choice, default="top", show_default=True, help=PICK_HELP),
        options.selection,
    )


candidates = click.option(
    "--candidates",
    metavar="N",
    type=click.IntRange(min=1),
    help="How many of the pooled candidates `best` sees (default: as many as a cell holds).",
)

direction = click.option(
    "--lower-is-better/--higher-is-better",
    default=None,
    help="The metric's direction (default: as declared in [metrics], or as its name is known).",
)

problems = click.option(
    "--over",
    metavar="AXIS",
    help="The axis of problems, each with its own best (default: a race's, or else dataset).",
)

style = together(
    click.option(
        "--format",
        type=click.Choice(["text", "csv", "tsv", "markdown", "latex"], case_sensitive=False),
        default="text",
        show_default=True,
        help="CSV and TSV have full precision and a column for each count.",
    ),
    click.option("--caption", metavar="TEXT", help="Replace the title."),
    click.option("--notes/--no-notes", default=True, help="Whether to print the notes."),
)


def axes(name: str, help: str) -> Callable[[Command], Command]:
    """An option that takes axes, given one at a time or with commas."""

    def split(context: click.Context, option: click.Parameter, values: tuple[str]) -> list[str]:
        return [axis.strip() for value in values for axis in value.split(",")]

    return click.option(name, multiple=True, metavar="AXIS", callback=split, help=help)


def print_table(tabulate: Callable[..., "ResultTable"], results: Any, **arguments: Any) -> None:
    """Print a table. Those of the ``arguments`` that `ResultTable.format` takes go to that."""
    names = arguments.keys() & {"format", "caption", "notes", "intervals", "bold_best"}
    how = {name: arguments.pop(name) for name in names}
    table = tabulate(results, **arguments)
    click.echo(table.format(**how), nl=False)
    if how["format"] in ("csv", "tsv"):  # They have no room for notes.
        if table.warning:
            logger.warning(table.warning)
        if "missing" in table.data and table.data["missing"].any():
            logger.warning("Some cells failed or are pending: see the column `missing`.")
        if "refused" in table.data and table.data["refused"].any():
            logger.warning("A method refused some inputs: see the column `refused`.")
