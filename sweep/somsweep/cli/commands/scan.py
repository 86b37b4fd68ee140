"""``somsweep scan``."""

import sys
from typing import Any

import click


@click.command()
@click.argument("motifs")
@click.argument("fasta")
@click.option(
    "-p",
    "--p-value",
    type=float,
    help="Highest p-value to report.  [default: the motif's own threshold, or else 1e-4]",
)
@click.option("-q", "--q-value", default=1.0, help="Highest q-value to report, among those sites.")
@click.option(
    "--background",
    metavar="FILE|uniform",
    help="Letter frequencies of the null model, from a FASTA or a MEME background file. "
    "By default those in MOTIFS, or else uniform ones.",
)
@click.option(
    "--both-strands/--forward-only",
    default=None,
    help="By default both, but for motifs of RNA and those that were found on one strand.",
)
@click.option("--guesses", is_flag=True, help="Also seek the motifs that discover called guesses.")
@click.option("--genome", metavar="FASTA", help="The second argument is peaks in this genome.")
@click.option("--annotation", metavar="GTF", help="It is genes, whose promoters are scanned.")
@click.option("--window", metavar="N", type=int, help="Bases around a summit, or before a gene.")
@click.option(
    "--genome-coordinates", is_flag=True, help="Place sites by names such as chr1:100-300."
)
@click.option("--best", is_flag=True, help="Write each sequence's best score for each motif.")
@click.option("--details", is_flag=True, help="Add p-value, q-value, score in bits and letters.")
@click.option("--mask-lower-case", is_flag=True, help="Skip lower-case letters, such as repeats.")
def command(details: bool, **choices: Any) -> None:
    """Find the sites of known motifs in sequences, peaks, promoters or a genome.

    MOTIFS is a file of MEME, JASPAR, TRANSFAC, HOMER, HOCOMOCO or CIS-BP; or jaspar, jaspar:GROUP
    or jaspar:FACTOR; or an IUPAC word. Either file may be compressed, or - for standard input. The
    output is BED6, for genome browsers and bedtools: sequence, start, end, motif, -10 log10 p,
    strand.

    \b
    Examples:
      somsweep scan found/motifs.meme genome.fa.gz --p-value 1e-5 > sites.bed
      somsweep scan jaspar:CTCF peaks.bed --genome hg38.fa > sites.bed
      somsweep scan TGASTCA promoters.fa --best > scores.tsv
    """
    from somsweep.workflows.scan import Scan

    scan = Scan(**choices)
    if scan.best:
        scan.write_best(sys.stdout)
    else:
        scan.write_bed(details, sys.stdout)
