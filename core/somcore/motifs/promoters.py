"""The promoters of a genome's genes, and the names by which they can be asked for."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from somcore.formats.annotations import read_genes
from somcore.formats.genomes import Chromosome
from somcore.formats.ids import NO_SEQUENCE, Directory
from somcore.formats.peaks import Peak
from somcore.formats.text import Source, name_of
from somcore.motifs.peak_windows import NARROWEST, Peaks, Window, WindowWidth, cut_windows
from somcore.settings import check_setting

UPSTREAM = 500


def read_promoters(
    annotation: Source, genome: Source, *, window: int | None = None, mask_lower_case: bool = False
) -> tuple[Peaks, Directory]:
    """The ``window`` bases before each gene, on its strand, with the gene's start as the summit.

    A promoter stops where a protein-coding neighbour ends, as most do in a compact genome. A gene
    for which that leaves no room, as within an operon, has none.
    """
    upstream = check_setting("window", window, WindowWidth | None) or UPSTREAM
    name, genes = name_of(annotation), read_genes(annotation)
    # Positions on the minus strand are negated, so that on either strand a promoter lies below.
    neighbours = defaultdict(list)
    for gene in filter(lambda gene: gene.is_coding, genes):
        neighbours[gene.chromosome, 1].append(gene.end)
        neighbours[gene.chromosome, -1].append(-gene.start)
    for ends in neighbours.values():
        ends.sort()

    def before(gene: Peak, rank: int, chromosome: Chromosome) -> Iterator[Window]:
        first = gene.start if gene.strand > 0 else -gene.end
        ends = neighbours[gene.chromosome, gene.strand]
        nearest = bisect_right(ends, first)
        farthest = max([first - upstream, *ends[max(nearest - 1, 0) : nearest]])
        start, end = sorted((gene.strand * farthest, gene.strand * first))
        start, end = max(start, 0), min(end, chromosome.length)
        if end - start >= NARROWEST:
            summit = end - 1 if gene.strand > 0 else start
            yield Window(rank, chromosome.name, start, end, (summit,), gene.strand, (gene,))

    as_peaks = [
        Peak(gene.chromosome, gene.start, gene.end, None, gene.strand, name, gene.names[0], number)
        for number, gene in enumerate(genes)
    ]
    promoters = cut_windows(
        {name: as_peaks}, genome, before, noun="gene", merge=False, mask_lower_case=mask_lower_case
    )[name]
    rows = {each.rank: row for row, each in enumerate(promoters.windows)}
    # Of genes that share a name, the first that has a promoter gets it.
    listed = [(genes[number], row) for number, row in rows.items()]
    listed += [(gene, NO_SEQUENCE) for number, gene in enumerate(genes) if number not in rows]
    directory = Directory(
        f"gene of {name}",
        ((each, row) for gene, row in listed for each in gene.names),
        ((each, row) for gene, row in listed for each in gene.synonyms),
    )
    ids = tuple(genes[number].names[0] for number in rows)
    return replace(promoters, records=replace(promoters.records, ids=ids)), directory
