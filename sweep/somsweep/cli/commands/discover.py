"""``somsweep discover``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options
from somsweep.cli.commands.enrich import input_options


@click.command("discover")
@options.out
@input_options
@click.option("--motifs", metavar="N", default=5, show_default=True, help="The most to report.")
@click.option("--min-width", metavar="N", type=int, help="The narrowest motif.  [default: 6]")
@click.option("--max-width", metavar="N", type=int, help="The widest, up to 64.  [default: 24]")
@click.option(
    "--effort",
    type=click.Choice(["quick", "normal", "thorough"]),
    default="normal",
    show_default=True,
    help="How many starts are tried.",
)
@click.option("--seed", metavar="N", default=0, show_default=True, help="For maps and samples.")
@click.option("--prior", metavar="MOTIFS", help="Also start from these: a file, or 'jaspar'.")
@click.option(
    "--known",
    metavar="MOTIFS",
    help="Name the results by these, and test each: a file, 'jaspar' or 'jaspar:GROUP'.",
)
@click.option(
    "--sweep",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Also start from the candidates of this finished sweep of the same sequences.",
)
@options.selection
@options.placement
def command(sequences: Any, out: Path, **choices: Any) -> None:
    """Find the motifs in INPUT, and say how far each can be trusted.

    DIR gets motifs.meme, motifs.tsv, sites.bed, set_aside.tsv and report.html, and with --known
    known.tsv. Several inputs are sets, each searched against the others in a cell of its own.

    \b
    Examples:
      somsweep discover promoters.fa -o motifs
      somsweep discover bound.fa --control unbound.fa --known jaspar -o motifs
      somsweep discover peaks.narrowPeak --genome hg38.fa -o motifs
      somsweep discover gained.bed --control lost.bed --genome hg38.fa -o motifs
      somsweep discover promoters.fa --sets clusters.tsv -o motifs
    """
    from somsweep.workflows.discover.workflow import discover
    from somsweep.workflows.set_page import REPORT

    given = {name: value for name, value in choices.items() if value is not None}
    click.echo(discover(sequences, out, **given))
    click.echo(f"The report is {out / REPORT}", err=True)
