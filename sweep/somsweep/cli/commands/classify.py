import sys
from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command()
@options.results
@click.argument("fasta")
@click.option("--rank", is_flag=True, help="Best score first, as for a database search.")
@click.option("--top", type=int, metavar="N", help="Only the N best, ranked.")
@click.option(
    "--min-score",
    type=float,
    metavar="BITS",
    help="Under this a sequence belongs to nothing. By default, the map's own threshold.",
)
@click.option("--threads", type=int, metavar="N", help="By default, one a core.")
def command(results: Path, fasta: str, **settings: Any) -> None:
    """Place sequences on a map that `cluster` saved in DIR.

    FASTA is streamed, and may be compressed, or - for standard input. The output is TSV: id,
    neuron, label, score in bits, belongs (yes, maybe or no), cluster, the label's confidence, for
    DNA the strand, and the start and end of the match, counted from 1. A sequence that belongs to
    nothing on the map has neuron -1 and the label "unclassified".

    \b
    Example:
      somsweep classify kinase-map proteome.fa.gz --top 500 > hits.tsv
    """
    from somsweep.render.table_formats import format_delimited
    from somsweep.workflows.classify import classify_in_batches

    for number, table in enumerate(classify_in_batches(results, fasta, **settings)):
        sys.stdout.write(format_delimited(table, "\t", header=not number))
