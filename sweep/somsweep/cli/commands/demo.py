"""``somsweep demo``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("demo")
@click.option(
    "-o",
    "--out",
    default="somsweep-demo",
    show_default=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The folder for the data, the spec and the results.",
)
@options.placement
def command(out: Path, **placement: Any) -> None:
    """Plant motifs in generated sequences, sweep, and report.

    \b
    Example:
      somsweep demo -o demo
    """
    from somsweep import demo, robustness_table
    from somsweep.engine.api import is_complete

    cube = demo(out, **placement)
    click.echo(robustness_table(cube))
    click.echo(
        f"\nThe cube is {out / 'cube.zarr'} and the report is {out / 'report.html'}.\n"
        f"To go on, edit {out / 'spec.toml'} and run: somsweep run {out / 'spec.toml'} -o {out}",
        err=True,
    )
    if not is_complete(cube):
        raise click.ClickException(f"not every cell is done; see `somsweep status {out}`")
