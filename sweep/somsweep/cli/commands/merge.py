"""``somsweep merge``."""

from pathlib import Path

import click

from somsweep.cli import options


@click.command("merge")
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@options.out
def command(folders: tuple[Path, ...], out: Path) -> None:
    """Unite the finished cells of several results folders.

    \b
    Example:
      somsweep merge laptop cluster -o all
    """
    from somsweep.engine.merge import merge
    from somsweep.engine.status import status

    merge(folders, out)
    click.echo(status(out), err=True)
