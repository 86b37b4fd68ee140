from typing import Any

import click

from somsweep.cli import analysis_options, options


@click.command()
@options.results
@click.argument("variable")
@options.selection
@click.option(
    "--pick",
    type=click.Choice(["top", "best"]),
    help=f"Pool the candidates of all k, and take one. {analysis_options.PICK_HELP}",
)
@analysis_options.candidates
@analysis_options.axes("--by", "With --pick, `--by k` picks within each k.")
@analysis_options.axes("--mean", "Average over this axis. Repeatable.")
@analysis_options.axes("--std", "Then take the standard deviation (ddof 1) over this one.")
@analysis_options.style
def command(**how: Any) -> None:
    """Print one variable of a sweep: selected, pooled, averaged.

    \b
    Examples:
      somsweep query demo f_measure --pick top --mean seed
      somsweep query demo f_measure --pick best --mean seed --std map_size
      somsweep query demo seconds --sel dataset=weak --format csv
    """
    from somsweep.workflows.tables.query import query_table

    analysis_options.print_table(query_table, **how)
