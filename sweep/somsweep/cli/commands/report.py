from pathlib import Path
from typing import Any

import click

from somsweep.cli import analysis_options, options


@click.command()
@analysis_options.cells_and_metric()
@click.option(
    "-o",
    "--out",
    "path",
    metavar="FILE.html",
    type=click.Path(path_type=Path),
    help="Where to write it (default: DIR/report.html).",
)
@analysis_options.problems
@options.labels("--cell", help="Narrow down the run whose trained map is shown. Repeatable.")
@analysis_options.direction
@click.option(
    "--figures",
    type=click.Choice(["svg", "pdf", "png"], case_sensitive=False),
    help="Also save each figure, in a folder beside the page.",
)
def command(results: Path, **how: Any) -> None:
    """Write a sweep's report as one offline HTML file, and print its path.

    \b
    Examples:
      somsweep report demo
      somsweep report demo --cell dataset=weak --figures pdf
    """
    from somsweep.workflows.report import report

    click.echo(report(results, **how))
