"""``somsweep enrich``, and the options for inputs that it shares with ``discover``."""

from pathlib import Path
from typing import Any

import click

from somsweep.cli import options

_INPUTS = [
    click.argument(
        "sequences",
        metavar="INPUT...",
        nargs=-1,
        required=True,
        type=click.Path(path_type=Path, allow_dash=True),
        callback=lambda context, argument, paths: paths if len(paths) > 1 else paths[0],
    ),
    click.option("--control", metavar="FILE", help="Sequences, peaks or genes to compare with."),
    click.option(
        "--sets", metavar="SETS", help="Divide INPUT: GMT, a table of id and set, or a list of ids."
    ),
    click.option("--column", metavar="NAME", help="The column to use, in a table of several."),
    click.option("--genome", metavar="FASTA", help="INPUT is peaks in this genome."),
    click.option(
        "--annotation",
        metavar="GTF",
        help="INPUT is genes of this GTF or GFF3; use their promoters.",
    ),
    click.option(
        "--window",
        metavar="N",
        type=int,
        help="Bases around a summit, or before a gene.  [default: 200, or 500]",
    ),
    click.option("--strongest", metavar="N", type=int, help="Use only so many peaks."),
    click.option(
        "--both-strands/--one-strand",
        default=None,
        help="By default both, unless INPUT is written with U.",
    ),
    click.option("--mask-lower-case", is_flag=True, help="Put no site on lower-case letters."),
]


def input_options(command: options.Command) -> options.Command:
    for option in reversed(_INPUTS):
        command = option(command)
    return command


@click.command("enrich")
@options.out
@click.option(
    "--known", metavar="MOTIFS", required=True, help="A file, 'jaspar' or 'jaspar:GROUP'."
)
@input_options
@click.option("--values", metavar="TABLE", help="Test against a number for each id, not a control.")
def command(sequences: Any, out: Path, **choices: Any) -> None:
    """Find which known motifs are enriched in INPUT.

    Each INPUT is a set, whose control is the others. DIR gets known.tsv and report.html.

    \b
    Examples:
      somsweep enrich bound.fa --control unbound.fa --known jaspar -o known
      somsweep enrich promoters.fa --sets clusters.tsv --known jaspar:fungi -o known
      somsweep enrich up.txt down.txt --genome hg38.fa --annotation genes.gtf --known jaspar -o k
      somsweep enrich promoters.fa --values fold_changes.csv --known jaspar -o known
    """
    from somsweep.workflows.enrich import enrich
    from somsweep.workflows.set_page import REPORT

    click.echo(enrich(sequences, out, **choices))
    click.echo(f"The report is {out / REPORT}", err=True)
