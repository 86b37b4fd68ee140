"""Splits FASTA and FASTQ into records with unique ids. `somcore.sequences` checks their letters."""

import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from somcore.errors import InputError
from somcore.formats.text import (
    MAX_LINE,
    NOT_UTF8,
    UNDECODED,
    Source,
    name_of,
    read_blocks,
    some_of,
)

logger = logging.getLogger(__name__)

MAX_RECORD = 2**31 - 1
FIRST_PROGRESS_SECONDS = 2.0
LONGEST_SILENCE_SECONDS = 60.0

_OTHER_FORMATS = {
    r"@(HD|SQ)\t": "SAM",
    r"LOCUS\s": "GenBank",
    r"ID   ": "EMBL or UniProt text",
    r"CLUSTAL|# STOCKHOLM|#NEXUS": "an alignment",
    r"MEME version": "a motif file",
    r"\{\\rtf": "rich text (RTF)",
    r"(?i)<!DOCTYPE html|<html": "a web page",
    r"(?:(?:#|track|browser).*\n)*[^>\s]+\t\d+\t\d+\s": "BED (which needs a genome)",
}
# BioMart ends a complete download with "[success]".
_COMMENT_OR_INDENT = re.compile(r"\n(?:[;#!].*|\[success\]|[ \t]+(?=>))")
_LIKE_A_SEQUENCE = re.compile(r"[A-Z]{10}|[acgtun]{10}|^ *[ACGTUNacgtun][ACGTUNacgtun ]*$", re.M)
# What BioMart and Ensembl write in place of a sequence, here without the spaces.
_NOTICE = re.compile(r"sequenceunavailable\.?|no\S{0,30}(isannotated|available)\D{0,30}", re.I)
_LONGEST_NOTICE = 80

SequenceSource = Source | Mapping[str, Any] | Iterable[Any]  # A file, or sequences in memory.
Written = tuple[str | None, str]  # A title, or None to continue the last record; and letters.


class FileLimits(NamedTuple):
    """The most characters, lines and records that a file may have."""

    size: int
    lines: int
    records: int


class Piece(NamedTuple):
    """The letters of a record from position ``start`` on. A record's pieces come in order."""

    id: str
    start: int
    letters: str


class RecordParser:
    """One pass over a file, a block at a time, which bounds the memory.

    Attributes
    ----------
    renamed
        For each record whose id was taken, such as ``a#2``, the id that the file gave it.
    unavailable
        The records that hold a notice in place of letters. They are given as empty.
    """

    def __init__(self, source: SequenceSource, limits: FileLimits) -> None:
        self.name = name_of(source) if isinstance(source, str | os.PathLike) else "the sequences"
        self._is_file = isinstance(source, str | os.PathLike)
        self.renamed: dict[str, str] = {}
        self.unavailable: set[str] = set()
        self._source, self._limits = source, limits
        self._count = 0
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def pieces(self) -> Iterator[Piece]:
        """The letters as they are written, but for white space. Every record has a piece."""
        record, length = "", 0
        empty: set[str] = set()
        for title, letters in self._written():
            if title is not None:
                if not length:
                    empty.add(record)
                record, length = self._unique_id(title, empty), 0
            elif not (self._count and letters):
                continue
            if " " in letters or "\t" in letters or not letters.isascii():
                letters = "".join(letters.split())
            if not length and len(letters) < _LONGEST_NOTICE and _NOTICE.fullmatch(letters):
                self.unavailable.add(record)
                letters = ""
            yield Piece(record, length, letters)
            if (length := length + len(letters)) > MAX_RECORD:
                raise InputError(
                    f"{self.name}: {record} is over the limit of {MAX_RECORD:,} letters"
                )
        if not self._count:
            raise InputError(
                f"{self.name}: {'the file is empty' if self._is_file else 'none given'}"
            )
        if not length and record not in self.unavailable and self._is_file:
            logger.warning("%s: it ends with the header of %s; is it cut off?", self.name, record)
        if self._repeats:
            shown = some_of(self._repeats)
            logger.warning("%s: repeated ids are numbered, as in ID#2: %s", self.name, shown)

    def _written(self) -> Iterator[Written]:
        if not isinstance(self._source, str | os.PathLike):
            return _records_in_memory(self._source)
        blocks = self._with_progress(read_blocks(self._source, *self._limits[:2]))
        first = next((block for block in blocks if not block.isspace()), "")
        for pattern, kind in _OTHER_FORMATS.items():
            if re.match(pattern, first.lstrip()):
                raise InputError(f"{self.name}: this is {kind}, not FASTA")
        if re.match(r"\s*@.*\n[^>]", first):
            return _fastq_records(self.name, chain([first.lstrip()], blocks))
        _check_preamble(self.name, first)
        return chain.from_iterable(
            _fasta_records(self.name, each) for each in chain([first], blocks)
        )

    def _with_progress(self, blocks: Iterable[str]) -> Iterator[str]:
        start, due, size = time.monotonic(), FIRST_PROGRESS_SECONDS, 0
        for block in blocks:
            if (elapsed := time.monotonic() - start) > due:
                counts = f"{size / 1e6:,.0f}", f"{self._count:,}"
                logger.info("%s: read %s MB so far, up to record %s", self.name, *counts)
                due = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)
            size += len(block)
            yield block

    def _unique_id(self, title: str, empty: set[str]) -> str:
        """An empty record yields its id: MMseqs2 heads a cluster with its first member's."""
        self._count += 1
        if self._count > self._limits.records:
            raise InputError(
                f"{self.name}: it is over the limit of {self._limits.records:,} records"
            )
        words = title.split(maxsplit=1)
        record = written = words[0] if words else f"record_{self._count}"
        if UNDECODED in record:
            raise InputError(f"{self.name}: the id of record {self._count}: {NOT_UTF8}")
        if record in empty:
            empty.remove(record)
            self.unavailable.discard(record)
            return record
        while record in self._taken:
            self._repeats[written] += 1
            record = f"{written}#{self._repeats[written] + 1}"
        if record != written:
            self.renamed[record] = written
        self._taken.add(record)
        return record


def _records_in_memory(source: Any) -> Iterator[Written]:
    if hasattr(source, "sequences"):  # As `read_fasta` returned them.
        source = zip(source.ids, source.sequences, strict=True)
    elif hasattr(source, "items"):  # A mapping, or a Series of pandas.
        source = source.items()
    for number, item in enumerate([source] if hasattr(source, "seq") else source, 1):
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        title, record = item if is_pair else (getattr(item, "id", f"seq{number}"), item)
        if isinstance(record, os.PathLike):
            raise InputError(f"{record}: give one file, or the sequences themselves")
        letters = getattr(record, "seq", record)
        is_missing = letters is None or isinstance(letters, float)  # NaN would pass for DNA.
        text = letters.decode("latin-1") if isinstance(letters, bytes) else str(letters)
        text = "" if is_missing else "".join(text.split())
        yield str(title), text[:MAX_LINE]
        yield from ((None, text[at : at + MAX_LINE]) for at in range(MAX_LINE, len(text), MAX_LINE))


def _check_preamble(name: str, block: str) -> None:
    """Allow comments and a title before the first header, but no sequence."""
    before, header, _ = _COMMENT_OR_INDENT.sub("\n", "\n" + block).partition("\n>")
    if not header and re.search(r"start\W{1,3}(chrom)?end", block[:100_000], re.IGNORECASE):
        raise InputError(f"{name}: this is a table of intervals (which needs a genome), not FASTA")
    if before.strip() and not header:
        raise InputError(f"{name}: this is not FASTA: no line starts with '>'")
    if _LIKE_A_SEQUENCE.search(before):
        raise InputError(f"{name}: the first sequence has no header line starting with '>'")


def _fasta_records(name: str, block: str) -> Iterator[Written]:
    """Biopython's parser holds a whole record in memory, and refuses comments."""
    if len(block) - (last := block.rfind("\n") + 1) >= MAX_LINE and block[last] in ">;#!":
        raise InputError(f"{name}: a header is over the limit of {MAX_LINE:,} characters")
    if not any(mark in block for mark in ">;#!["):  # As for nearly all of a genome.
        yield None, block.replace("\n", "")
        return
    continued, *records = _COMMENT_OR_INDENT.sub("\n", "\n" + block).split("\n>")
    yield None, continued.replace("\n", "")
    for record in records:
        title, _, letters = record.partition("\n")
        yield title, letters.replace("\n", "")


def _fastq_records(name: str, blocks: Iterable[str]) -> Iterator[Written]:
    """Reads of four lines each, as all sequencers write them. Qualities are not used."""
    lines, count = _lines(name, blocks), 0
    for title in lines:
        if not title.strip():
            continue
        count += 1
        letters, plus, qualities = next(lines, ""), next(lines, ""), next(lines, "")
        if title[0] != "@" or plus[:1] != "+" or len(qualities.rstrip()) != len(letters.rstrip()):
            raise InputError(
                f"{name}: read {count} is not FASTQ's four lines (@id, letters, +, and a quality "
                "for each letter); is the file cut off?"
            )
        yield title[1:], letters.replace(".", "N")  # Early Illumina machines wrote "." for N.


def _lines(name: str, blocks: Iterable[str]) -> Iterator[str]:
    for block in blocks:
        lines = block.removesuffix("\n").split("\n")
        if len(lines[-1]) >= MAX_LINE:
            raise InputError(f"{name}: a read is over the limit of {MAX_LINE:,} letters")
        yield from lines
