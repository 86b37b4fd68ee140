from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command()
@click.argument("fasta")
@options.out
@click.option("--labels", metavar="TSV", help="Ids and their classes, as examples for classify.")
@click.option(
    "--map-size",
    multiple=True,
    metavar="ROWSxCOLUMNS",
    help="Several, as in 4x6,6x8,8x10, are swept and one is recommended. "
    "By default two sizes, which grow if the families need more.",
)
@click.option(
    "--method",
    metavar="NAME",
    help="sohmmm_profile, composite_hmm or sohmmm. "
    "By default the first, or the last if the sequences are mostly over 4,000 letters long.",
)
@click.option("--n-clusters", type=int, metavar="N", help="By default, as many as the data have.")
@click.option("--seed", default=0, show_default=True, help="The first seed.")
@click.option(
    "--seeds",
    type=int,
    metavar="N",
    help="Runs at each size: by default 2, or 3 with --map-size.",
)
@click.option(
    "--alphabet", default="auto", metavar="NAME", help="dna, rna, protein or any, if not evident."
)
@click.option(
    "--strand",
    type=click.Choice(["both", "given"]),
    default="both",
    show_default=True,
    help="Which strands of DNA to read.",
)
@options.pairs(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    example="epochs=5",
    help="A setting of the method, such as epochs=5. Repeatable.",
)
@options.placement
def command(fasta: str, out: Path, map_size: tuple[str, ...], **settings: Any) -> None:
    """Sort unaligned sequences into families on a map of HMMs.

    Trains maps of several sizes and seeds, and prints the clusters that they agree on. Writes
    assignments.tsv, report.html, a FASTA file and an alignment for each cluster, their profiles for
    HMMER, their tree, and map.npz for `classify`. Labels change no cluster.

    \b
    Examples:
      somsweep cluster kinases.fa -o kinase-map --labels groups.tsv
      somsweep cluster unknown.fa -o families --map-size 3x4,4x6,6x8
    """
    from somsweep.render.table_formats import format_table
    from somsweep.workflows.cluster.tables import cluster_table
    from somsweep.workflows.cluster.workflow import cluster

    assignments = cluster(fasta, out, map_size=map_size or None, **settings)
    click.echo(format_table(cluster_table(assignments), "text"), nl=False)
