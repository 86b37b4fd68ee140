"""``somsweep run``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("run")
@click.argument("spec", type=click.Path(path_type=Path))
@options.out
@options.placement
@options.selection
@options.pairs(
    "--path",
    "paths",
    metavar="NAME=DIR",
    example="data=~/promoters",
    help="Another value for one of the spec's [paths].",
)
@click.option("--dry-run", is_flag=True, help="Show the grid, what is done and the time left.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failed cell.")
@click.option(
    "--edited",
    type=click.Choice(["keep", "recompute"]),
    help="What to do with the cells whose code, files or packages have changed since.",
)
@click.option("--recompute", is_flag=True, help="Compute the selected cells again.")
@click.option("--dashboard", is_flag=True, help="Serve Dask's dashboard, on loopback.")
def command(
    spec: Path, out: Path, dry_run: bool, fail_fast: bool, dashboard: bool, **choices: Any
) -> None:
    """Compute the cells of SPEC that DIR lacks.

    Stop it at any time, or edit the spec, and run it again: no finished cell is lost or repeated.
    The exit status is 0 if all is done, 1 if cells failed, and 2 for bad input.

    \b
    Examples:
      somsweep run spec.toml -o results
      somsweep run spec.toml -o results --sel seed=0 --workers 4
      somsweep run spec.toml -o results --cluster slurm.toml --dry-run
    """
    if dry_run:
        from somsweep.engine import dry_run as preview

        click.echo(preview.dry_run(spec, out, **choices))
        return
    from somsweep.engine.driver import is_complete, run

    cube = run(spec, out, fail_fast=fail_fast, dashboard=dashboard, **choices)
    click.echo(f"The cube is {out / 'cube.zarr'}", err=True)
    if not is_complete(cube, choices["sel"]):
        raise click.ClickException(f"not every cell is done; see `somsweep status {out}`")
