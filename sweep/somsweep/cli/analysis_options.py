"""Options and output that the commands which read a sweep's results share."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from somsweep.cli.options import Command

if TYPE_CHECKING:
    from somsweep.render.annotated_table import ResultTable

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

table_format = click.option(
    "--format",
    type=click.Choice(["text", "csv", "tsv", "markdown", "latex"], case_sensitive=False),
    default="text",
    show_default=True,
    help="CSV and TSV have full precision and a column for each count.",
)


def axes(name: str, help: str) -> Callable[[Command], Command]:
    """An option that takes axes, given one at a time or with commas."""

    def split(context: click.Context, option: click.Parameter, values: tuple[str]) -> list[str]:
        return [axis.strip() for value in values for axis in value.split(",")]

    return click.option(name, multiple=True, metavar="AXIS", callback=split, help=help)


def print_table(table: "ResultTable", format: str) -> None:
    click.echo(table.format(format), nl=False)
    if format in ("csv", "tsv"):  # The footnotes' warnings must not vanish with the footnotes.
        if "missing" in table.data and table.data["missing"].any():
            logger.warning("Some cells failed or are pending: see the column `missing`.")
        if "refused" in table.data and table.data["refused"].any():
            logger.warning("A method refused some inputs: see the column `refused`.")
