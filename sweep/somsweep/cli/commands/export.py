from pathlib import Path
from typing import Any

import click

from somsweep.cli import analysis_options, options

_ROWS_AT_A_TIME = 200_000


@click.command()
@click.argument("what")
@options.results
@options.selection
@click.option(
    "--pick",
    type=click.Choice(["top", "best"]),
    help=f"For pooled and sites, only this pick. {analysis_options.PICK_HELP}",
)
@analysis_options.candidates
@click.option("--format", type=click.Choice(["csv", "tsv"]), default="csv", show_default=True)
def command(what: str, results: Path, format: str, **how: Any) -> None:
    """Print a sweep's results as tidy CSV.

    \b
    WHAT has a row for each:
      cells       computed cell, with its status, time and scalar results
      candidates  candidate motif of each cell
      pooled      run, which pools all k, and pick
      sites       predicted site, 0-based and half-open
    or it names another of the cube's tables, such as matrix, neuron or key.

    \b
    Examples:
      somsweep export pooled demo > pooled.csv
      somsweep export sites demo --pick top --sel dataset=strong
    """
    from somsweep.render.table_formats import SEPARATORS, format_delimited
    from somsweep.workflows.export import export

    frame = export(results, what, **how)
    for first in range(0, max(len(frame), 1), _ROWS_AT_A_TIME):
        rows = frame[first : first + _ROWS_AT_A_TIME]
        click.echo(format_delimited(rows, SEPARATORS[format], header=first == 0), nl=False)
