"""The genes of a GTF or GFF3 file.

A human annotation has millions of lines, of which one in fifty is a gene's. General parsers take
minutes to split every line's attributes, so here only those of the lines that matter are read.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from somcore.errors import InputError
from somcore.formats.layouts import whole
from somcore.formats.text import Source, name_of, read_blocks

MAX_SIZE = 10_000_000_000
MAX_LINES = 50_000_000

_ATTRIBUTE = re.compile(r'(\w+)(?:=| +)"*([^";]*)')
_CANONICAL = re.compile(r"Ensembl_canonical|(MANE|RefSeq)[_ ]Select")
_STRANDS = {"+": 1, "-": -1}
# Attributes, the preferred one first.
_IDS = ("ID", "gene_id", "locus_tag")
_NAMES = ("gene_name", "gene_symbol", "gene", "Name", "gene_id", "locus_tag", "ID")
_SYNONYMS = ("gene_synonym", "Alias", "old_locus_tag")
_TYPES = ("gene_biotype", "gene_type", "biotype")


class Gene(NamedTuple):
    """A gene in BED's coordinates, with its ``names`` in order of familiarity.

    ``is_coding`` holds unless the file gives it a type other than protein-coding.
    """

    names: tuple[str, ...]
    synonyms: tuple[str, ...]
    chromosome: str
    start: int
    end: int
    strand: int
    is_coding: bool


def read_genes(source: Source) -> list[Gene]:
    """Each gene that has a strand, in the file's order.

    A gene spans its canonical transcript if the file marks one, since rare transcripts often start
    far from the promoter. In a file without lines for genes, it spans the features with its id.
    """
    genes: dict[tuple[str, str, str], Gene] = {}
    has_gene_lines = False
    for cells in _features(source):
        kind, text = cells[2], cells[8]
        if is_gene := kind.endswith("gene"):
            genes, has_gene_lines = genes if has_gene_lines else {}, True
        elif has_gene_lines and not (kind in ("transcript", "mRNA") and _CANONICAL.search(text)):
            continue
        attributes = defaultdict(list)
        for key, value in _ATTRIBUTE.findall(text):
            attributes[key].append(value.strip())
        ids = [value for key in ("Parent",) * (not is_gene) + _IDS for value in attributes[key]]
        if not (ids and cells[6] in _STRANDS):
            continue
        first, end = whole(cells[3]), whole(cells[4])
        if first is None or end is None:
            wrong = f"{cells[3][:20]!r} to {cells[4][:20]!r}"
            raise InputError(f"{name_of(source)}: {ids[0]} needs whole positions, not {wrong}")
        key, start = (cells[0], cells[6], ids[0]), first - 1
        if gene := genes.get(key):
            if not has_gene_lines:
                start, end = min(start, gene.start), max(end, gene.end)
            if not is_gene:  # Of gene lines that share an id, the first stands.
                genes[key] = gene._replace(start=start, end=end)
        elif is_gene or not (has_gene_lines or attributes["Parent"]):
            names = [unquote(value) for key in _NAMES for value in attributes[key] if value]
            synonyms = ",".join(value for key in _SYNONYMS for value in attributes[key])
            genes[key] = Gene(
                tuple(dict.fromkeys(names)),
                tuple(map(unquote, filter(None, synonyms.split(",")))),
                *(unquote(cells[0]), start, end, _STRANDS[cells[6]]),
                all(value == "protein_coding" for key in _TYPES for value in attributes[key]),
            )
    if not (named := [gene for gene in genes.values() if gene.names]):
        raise InputError(f"{name_of(source)}: it holds no gene in the format of GTF or GFF3")
    return named


def _features(source: Source) -> Iterator[list[str]]:
    """The nine cells of each feature's line. The FASTA that may end a GFF3 file has none."""
    for block in read_blocks(source, MAX_SIZE, MAX_LINES):
        for line in block.split("\n"):
            if len(cells := line.split("\t", 8)) == 9 and line[0] != "#":
                yield cells
