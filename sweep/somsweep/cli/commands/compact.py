"""``somsweep compact``."""

import sys
from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("compact")
@options.results
@click.option("--dry-run", is_flag=True, help="Only say what would be dropped.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first, as it does in a terminal.")
def command(results: Path, dry_run: bool, yes: bool) -> None:
    """Drop the cells that the current spec does not use.

    A folder keeps every cell that ever finished there, so that going back to an earlier spec costs
    nothing. This gives that space back. It says what will go first, and a kill loses nothing.

    \b
    Example:
      somsweep compact results --dry-run
    """
    from somsweep.engine.compact import compact

    def confirm(summary: Any) -> bool:
        click.echo(summary)
        if not (dry_run or yes) and (summary.unused or summary.replaced) and sys.stdin.isatty():
            click.confirm("Drop them for good?", abort=True)
        return not dry_run

    compact(results, confirm=confirm)
    click.echo("Nothing was changed." if dry_run else "Compacted.", err=True)
