"""A genome's chromosomes, from its index if it has one and otherwise in one pass."""

import logging
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from somcore.errors import InputError
from somcore.formats.text import Source, name_of
from somcore.sequences import Piece, clean_letters, stream_fasta

logger = logging.getLogger(__name__)

_WORTH_AN_INDEX = 300_000_000


class Chromosome(NamedTuple):
    """``fetch(start, end)`` gives upper-case letters, until the next chromosome is asked for."""

    name: str
    length: int
    fetch: Callable[[int, int], str]


def chromosomes(genome: Source, *, mask_lower_case: bool = False) -> Iterator[Chromosome]:
    """Each chromosome in turn. Nothing is written beside the genome, where others may work too."""
    path, index = Path(genome), Path(f"{genome}.fai")
    plain = path.is_file() and path.suffix not in (".gz", ".bgz")
    if plain and index.is_file() and index.stat().st_mtime >= path.stat().st_mtime:
        return _indexed(path, mask_lower_case)
    if path.is_file() and path.stat().st_size > _WORTH_AN_INDEX:
        logger.info("Reading all of %s; unpacked and after `samtools faidx`, it is quicker.", path)
    return _streamed(genome, mask_lower_case)


def _streamed(genome: Source, mask: bool) -> Iterator[Chromosome]:
    letters = bytearray()  # Reused, so that only one chromosome is ever in memory.

    def fetch(start: int, end: int) -> str:
        return letters[start:end].decode()

    for name, pieces in groupby(stream_fasta(genome, mask_lower_case=mask), attrgetter("id")):
        letters.clear()
        for piece in pieces:
            letters.extend(piece.letters.encode())
        yield Chromosome(name, len(letters), fetch)


def _indexed(path: Path, mask: bool) -> Iterator[Chromosome]:
    import pyfaidx

    misfit = InputError(f"{name_of(path)}: its .fai index does not fit it; delete or remake that")

    def chromosome(record: Any) -> Chromosome:
        def fetch(start: int, end: int) -> str:
            text = record[start:end]
            if len(text) != end - start or ">" in text:
                raise misfit
            return clean_letters(name_of(path), Piece(record.name, start, text), "dna", mask)

        return Chromosome(record.name, len(record), fetch)

    try:
        fasta = pyfaidx.Fasta(path, as_raw=True, build_index=False, rebuild=False)
    except (ValueError, OSError, pyfaidx.FastaIndexingError):
        raise misfit from None
    with fasta:
        yield from map(chromosome, fasta)
