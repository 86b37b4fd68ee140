from pathlib import Path
from typing import Any

import click

from somsweep.cli import options


@click.command()
@click.argument("fasta")
@options.out
@click.option(
    "--labels",
    metavar="FILE",
    help="A table of ids and classes, or CD-HIT's .clstr: examples for classify.",
)
@click.option(
    "--map-size",
    multiple=True,
    metavar="ROWSxCOLUMNS",
    help="Several, as in 4x6,6x8,8x10, are swept and one is recommended. "
    "By default, as large as the families need.",
)
@click.option(
    "--method",
    metavar="NAME",
    help="sohmmm_profile, composite_hmm or sohmmm. "
    "By default the first, or the last if the sequences are mostly over 4,000 letters long.",
)
@click.option("--n-clusters", type=int, metavar="N", help="By default, as many as hold.")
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

    A search finds clear relatives, and maps of several sizes and seeds find remote ones. Prints the
    clusters that hold across resamples. Writes assignments.tsv, report.html, an alignment and a
    profile for HMMER of each cluster and subfamily, the clusters' tree, and map.npz for `classify`.
    Labels change no cluster.

    Maps are swept if the search misses many relatives, or if --map-size, --method, --seeds or --set
    is given.

    \b
    Examples:
      somsweep cluster kinases.fa -o kinase-map --labels groups.tsv
      somsweep cluster unknown.fa -o families --map-size 3x4,4x6,6x8
    """
    from somsweep.workflows.cluster.tables import cluster_table
    from somsweep.workflows.cluster.workflow import cluster

    assignments = cluster(fasta, out, map_size=map_size or None, **settings)
    click.echo(cluster_table(assignments).format("text"), nl=False)
