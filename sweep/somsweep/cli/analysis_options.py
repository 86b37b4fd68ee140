"""Options and output that the commands which read a sweep's results share."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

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

metric = click.option("--metric", metavar="VARIABLE", help=METRIC_HELP)

pick = click.option(
    "--pick", type=click.Choice(["top", "best"]), default="top", show_default=True, help=PICK_HELP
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

_FORMAT = click.option(
    "--format",
    type=click.Choice(["text", "csv", "tsv", "markdown", "latex"], case_sensitive=False),
    default="text",
    show_default=True,
    help="CSV and TSV have full precision and a column for each count.",
)
_CAPTION = click.option("--caption", metavar="TEXT", help="Replace the title.")
_NOTES = click.option("--notes/--no-notes", default=True, help="Whether to print the notes.")
_INTERVALS = click.option(
    "--intervals", is_flag=True, help="Follow each mean by half the width of its 95% interval."
)
_BOLD = click.option(
    "--bold-best", is_flag=True, help="Set the best means in bold, in Markdown and LaTeX."
)


def axes(name: str, help: str) -> Callable[[Command], Command]:
    """An option that takes axes, given one at a time or with commas."""

    def split(context: click.Context, option: click.Parameter, values: tuple[str]) -> list[str]:
        return [axis.strip() for value in values for axis in value.split(",")]

    return click.option(name, multiple=True, metavar="AXIS", callback=split, help=help)


def prints_table(*, has_means: bool = False) -> Callable[[Callable[..., "ResultTable"]], Command]:
    """For a command that returns a table: add the options of `ResultTable.format`, and print it."""

    def decorate(tabulate: Callable[..., "ResultTable"]) -> Command:
        @wraps(tabulate)
        def print_table(format: str, **arguments: Any) -> None:
            names = arguments.keys() & {"caption", "notes", "intervals", "bold_best"}
            style = {name: arguments.pop(name) for name in names}
            table = tabulate(**arguments)
            click.echo(table.format(format, **style), nl=False)
            if format in ("csv", "tsv"):
                _warn_in_place_of_notes(table)

        command: Command = print_table
        for option in [_BOLD, _INTERVALS] * has_means + [_NOTES, _CAPTION, _FORMAT]:
            command = option(command)
        return command

    return decorate


def _warn_in_place_of_notes(table: "ResultTable") -> None:
    if table.warning:
        logger.warning(table.warning)
    if "missing" in table.data and table.data["missing"].any():
        logger.warning("Some cells failed or are pending: see the column `missing`.")
    if "refused" in table.data and table.data["refused"].any():
        logger.warning("A method refused some inputs: see the column `refused`.")
