"""``somsweep run``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import analysis_options, options


@click.command("run")
@click.argument("spec", type=click.Path(path_type=Path))
@options.out
@options.placement
@options.selection
@options.paths
@click.option("--dry-run", is_flag=True, help="Show the grid, edits, and the time left.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failed cell.")
@click.option(
    "--edited",
    type=click.Choice(["keep", "recompute"]),
    help="What to do with the cells whose code, files or packages have changed since.",
)
@click.option("--recompute", is_flag=True, help="Compute the selected cells again.")
@click.option("--budget", metavar="TIME", help="Start no cell after this long, such as 30m or 2h.")
@click.option("--race", metavar="METRIC", help="Repeat only settings that may still be the best.")
@click.option("--race-over", metavar="AXIS", help="The axis of problems (default: dataset).")
@analysis_options.axes("--race-mean", "Race the mean over this axis, such as dataset.")
@click.option(
    "--race-tolerance",
    metavar="X",
    type=click.FloatRange(min=0),
    default=0,
    help="Also drop settings that cannot beat the leader by this much.",
)
@click.option("--dashboard", is_flag=True, help="Serve Dask's dashboard, on loopback.")
def command(
    spec: Path, out: Path, dry_run: bool, fail_fast: bool, dashboard: bool, **choices: Any
) -> None:
    """Compute the cells of SPEC that DIR lacks.

    Stop it at any time, or edit the spec, and run it again: no finished cell is lost or repeated.
    The exit status is 0 if all is done or the budget is spent,
    1 if cells failed, and 2 for bad input.

    \b
    Examples:
      somsweep run spec.toml -o results
      somsweep run spec.toml -o results --sel seed=0 --workers 4
      somsweep run spec.toml -o results --race f_measure --budget 30m
      somsweep run spec.toml -o results --cluster local
      somsweep run spec.toml -o results --cluster slurm.toml --dry-run
    """
    if dry_run:
        from somsweep.engine import dry_run as preview

        whole_grid = {k: v for k, v in choices.items() if not k.startswith(("race", "budget"))}
        click.echo(preview.dry_run(spec, out, **whole_grid))
        if choices["race"] or choices["budget"]:
            click.echo("\nThat is the whole grid. A race or a budget computes part of it.")
        return
    from somsweep.engine.driver import RunOptions, compute, note_stale_report

    chosen = RunOptions(fail_fast=fail_fast, dashboard=dashboard, **choices)
    _, failed, pending = compute(spec, out, chosen)
    note_stale_report(out)
    click.echo(f"The cube is {out / 'cube.zarr'}", err=True)
    if failed or (pending and choices["budget"] is None):
        raise click.ClickException(f"not every cell is done; see `somsweep status {out}`")
