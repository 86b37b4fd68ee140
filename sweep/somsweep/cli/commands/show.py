"""``somsweep show``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("show")
@options.results
@options.selection
@click.option(
    "--save",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Write the files that the cell returned into this folder.",
)
def command(results: Path, sel: Any, save: Path | None) -> None:
    """Print all that is known of one cell.

    That is its parameters, results and files, what it printed, its warnings, the traceback of a
    failure, its time, peak memory and host, and the command that runs it under a debugger.

    \b
    Examples:
      somsweep show results --sel rate=0.1 --sel seed=3
      somsweep show results --sel rate=0.1 --sel seed=3 --save model
    """
    from somsweep.engine.cell_record import show

    cell = show(results, sel)
    click.echo(cell)
    if save is None:
        if cell.files:
            click.echo("\nAdd --save FOLDER to write its files.", err=True)
    elif not cell.files:
        raise click.ClickException("this cell has no files to save")
    else:
        click.echo(f"\nSaved {', '.join(map(str, cell.save_files(save)))}", err=True)
