"""``somsweep discover``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command("discover")
@click.argument("sequences", metavar="FASTA")
@options.out
@click.option("--control", metavar="FILE", help="Sequences or peaks that lack the motif.")
@click.option("--motifs", metavar="N", default=5, show_default=True, help="The most to report.")
@click.option("--min-width", metavar="N", type=int, help="The narrowest motif.  [default: 6]")
@click.option("--max-width", metavar="N", type=int, help="The widest, up to 64.  [default: 24]")
@click.option("--one-strand", is_flag=True, help="Search only the given strand, as for RNA.")
@click.option("--mask-lower-case", is_flag=True, help="Put no site on lower-case letters.")
@click.option(
    "--effort",
    type=click.Choice(["quick", "normal", "thorough"]),
    default="normal",
    show_default=True,
    help="A sweep of 12, 24 or 96 maps.",
)
@click.option("--seed", metavar="N", default=0, show_default=True, help="For maps and samples.")
@click.option("--prior", metavar="MOTIFS", help="Also start from these: a file, or 'jaspar'.")
@click.option(
    "--known",
    metavar="MOTIFS",
    help="Name the results by these, and test each: a file, 'jaspar' or 'jaspar:GROUP'.",
)
@click.option("--genome", metavar="FASTA", help="The argument is BED or narrowPeak in this genome.")
@click.option("--window", metavar="N", type=int, help="Bases around a summit.  [default: 200]")
@click.option("--strongest", metavar="N", type=int, help="Use only so many peaks.")
@click.option(
    "--sweep",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Run nothing: combine the cells of this finished sweep of the same sequences.",
)
@options.selection
@options.placement
def command(sequences: str, out: Path, one_strand: bool, **choices: Any) -> None:
    """Find the motifs in FASTA, and say how far each can be trusted.

    Sweeps map size, width and seed, and combines what the maps found. DIR gets motifs.meme,
    motifs.tsv, sites.bed, set_aside.tsv and report.html, and with --known known.tsv. A short sweep
    stays in this process by default.

    \b
    Examples:
      somsweep discover promoters.fa -o motifs
      somsweep discover bound.fa --control unbound.fa --known jaspar -o motifs
      somsweep discover peaks.narrowPeak --genome hg38.fa -o motifs
      somsweep discover gained.bed --control lost.bed --genome hg38.fa -o motifs
    """
    from somsweep.workflows.discover.workflow import REPORT, discover

    given = {name: value for name, value in choices.items() if value is not None}
    click.echo(discover(sequences, out, both_strands=not one_strand, **given))
    click.echo(f"The report is {out / REPORT}", err=True)
