import sys

import click


@click.command()
@click.argument("motifs")
@click.argument("fasta")
@click.option("-p", "--p-value", default=1e-4, show_default=True, help="Highest p-value to report.")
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
    help="By default, RNA motifs are sought on the given strand and others on both.",
)
@click.option("--details", is_flag=True, help="Add p-value, q-value, score in bits and letters.")
@click.option("--mask-lower-case", is_flag=True, help="Skip lower-case letters, such as repeats.")
def command(
    motifs: str,
    fasta: str,
    p_value: float,
    q_value: float,
    background: str | None,
    both_strands: bool | None,
    details: bool,
    mask_lower_case: bool,
) -> None:
    """Find the sites of known motifs in sequences or a genome.

    MOTIFS is a file of MEME, JASPAR, TRANSFAC, HOMER, HOCOMOCO or CIS-BP; or jaspar, or
    jaspar:GROUP. Either file may be compressed, or - for standard input. The output is BED6, for
    genome browsers and bedtools: sequence, start, end, motif, -10 log10 p, strand.

    \b
    Example:
      somsweep scan found/motifs.meme genome.fa.gz --p-value 1e-5 > sites.bed
    """
    from somsweep.workflows.scan import Scan

    scan = Scan(motifs, p_value, q_value, background, both_strands)
    scan.write_bed(fasta, mask_lower_case, details, sys.stdout)
