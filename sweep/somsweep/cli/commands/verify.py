"""``somsweep verify``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("verify")
@options.results
@click.option("--spec", type=click.Path(path_type=Path), help="The spec (default: the last run's).")
@click.option(
    "--budget",
    metavar="TIME",
    default="10m",
    show_default=True,
    help="Start no cell after this long.",
)
@options.selection
@options.paths
@options.placement
def command(results: Path, **choices: Any) -> None:
    """Compute a sample of the stored cells again, and name each that differs.

    The sample has every label of every axis. Nothing in DIR changes.
    The exit status is 1 if any cell differs.

    \b
    Examples:
      somsweep verify results
      somsweep verify results --budget 1h --sel dataset=ecoli
    """
    from somsweep.engine.verification import verify

    click.echo(verification := verify(results, **choices))
    if verification.differing or not verification.checked:
        raise SystemExit(1)
