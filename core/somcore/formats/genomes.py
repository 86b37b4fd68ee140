"""A genome's chromosomes, from its index if it has one and otherwise in one pass."""

import logging
import warnings
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from somcore.errors import InputError
from somcore.formats.records import Piece
from somcore.formats.text import MAX_LINE, Source, name_of
from somcore.sequences import clean_letters, stream_fasta

logger = logging.getLogger(__name__)

_WORTH_AN_INDEX = 300_000_000  # Bytes; reading more than this takes seconds.


class Chromosome(NamedTuple):
    """``fetch(start, end)`` gives upper-case letters, until the next chromosome is asked for."""

    name: str
    length: int
    fetch: Callable[[int, int], str]


def chromosomes(genome: Source, *, mask_lower_case: bool = False) -> Iterator[Chromosome]:
    """Each chromosome in turn. Nothing is written beside the genome, where others may work too."""
    path, index = Path(genome), Path(f"{genome}.fai")
    plain = path.is_file() and path.suffix not in (".gz", ".bgz")
    if plain and index.is_file():
        if (fasta := _open_indexed(path)) is not None:
            return _indexed(fasta, name_of(path), mask_lower_case)
        logger.warning(
            "%s: its .fai index does not fit it, and is ignored; remake it with `samtools faidx`",
            path,
        )
    elif path.is_file() and path.stat().st_size > _WORTH_AN_INDEX:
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


def _open_indexed(path: Path) -> Any:
    """A ``pyfaidx.Fasta``, or None if the index is not this file's.

    Dates prove nothing, since copying renews them. So the index is checked against the content.
    """
    import pyfaidx

    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of the dates.
            fasta = pyfaidx.Fasta(path, as_raw=True, build_index=False, rebuild=False)
    except (ValueError, OSError, ImportError, pyfaidx.FastaIndexingError):
        return None
    with path.open("rb") as file:
        entries = sorted(fasta.faidx.index.items(), key=lambda entry: entry[1].offset)
        if all(_skip_record(file, *entry) for entry in entries) and not file.read(MAX_LINE).strip():
            return fasta
    fasta.close()
    return None


def _skip_record(file: BinaryIO, name: str, entry: Any) -> bool:
    """Move past the next record, if its header, first line and end are where ``entry`` has them."""
    if not 0 < entry.offset - file.tell() <= MAX_LINE:
        return False
    header = file.read(entry.offset - file.tell()).lstrip()
    is_one_line = header.startswith(b">") and header.find(b"\n") == len(header) - 1
    if not is_one_line or header[1:].split()[:1] != [name.encode()]:
        return False
    if not entry.rlen:
        return True
    if min(entry.rlen, entry.lenc) < 1:
        return False

    def ends_line(position: int) -> bool:
        line, column = divmod(position, entry.lenc)
        file.seek(entry.offset + line * entry.lenb + column)
        return file.read(1).strip() != b"" and file.read(1).strip() == b""

    return ends_line(min(entry.lenc, entry.rlen) - 1) and ends_line(entry.rlen - 1)


def _indexed(fasta: Any, name: str, mask: bool) -> Iterator[Chromosome]:
    def chromosome(record: Any) -> Chromosome:
        def fetch(start: int, end: int) -> str:
            text = record[start:end]
            if len(text) != end - start or ">" in text:
                raise InputError(f"{name}: its .fai index does not fit it; delete or remake that")
            return clean_letters(name, Piece(record.name, start, text), "dna", mask)

        return Chromosome(record.name, len(record), fetch)

    with fasta:
        yield from map(chromosome, fasta)
