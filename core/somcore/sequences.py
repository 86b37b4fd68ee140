"""The one place that reads FASTA and checks its letters."""

import logging
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, suggest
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

DNA = "ACGT"
PROTEIN = "ACDEFGHIKLMNPQRSTVWY"


class Limits(NamedTuple):
    size: int
    lines: int
    records: int


IN_MEMORY = Limits(size=500_000_000, lines=20_000_000, records=2_000_000)
STREAMED = Limits(size=50_000_000_000, lines=1_000_000_000, records=10_000_000)
MAX_RECORD = 2**31 - 1

# For each alphabet: the letters that carry information, and those that stand for an unknown one.
_ALPHABETS = {
    "dna": (DNA, "NRYSWKMBDHVX"),
    "protein": (PROTEIN, "XBZJUO"),
    "any": (string.ascii_uppercase + string.digits + "$%&()+,/:<=@[]^_{|}~", "?"),
}
_OTHER_FORMATS = {
    r"@.*\n.*\n\+": "FASTQ",
    r"LOCUS\s": "GenBank",
    r"ID   ": "EMBL or UniProt text",
    r"CLUSTAL|# STOCKHOLM|#NEXUS": "an alignment",
    r"MEME version": "a motif file",
    r"\{\\rtf": "rich text (RTF)",
    r"(?:(?:#|track|browser).*\n)*[^>\s]+\t\d+\t\d+\s": "BED (which needs a genome)",
}
_COMMENT_OR_INDENT = re.compile(r"\n(?:[;#!].*|[ \t]+(?=>))")
_LIKE_A_SEQUENCE = re.compile(r"[A-Z]{10}|[acgtun]{10}|^ *[ACGTUNacgtun][ACGTUNacgtun ]*$", re.M)


class Piece(NamedTuple):
    """The letters of a record from position ``start`` on. A record's pieces come in order."""

    id: str
    start: int
    letters: str


class Skipped(NamedTuple):
    reason: str
    length: int


@dataclass(frozen=True)
class Sequences:
    """A file's usable records, in upper case, under ids that are unique.

    ``repeated`` holds the ids that the file has more than once: the second ``a`` is ``a#2``.
    """

    ids: tuple[str, ...]
    sequences: tuple[str, ...]
    alphabet: str = "dna"
    source: str = "the sequences"
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    repeated: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def letters(self) -> str:
        """The letters to `encode` with; for the alphabet ``any``, those that occur."""
        known = _ALPHABETS[self.alphabet][0]
        if self.alphabet != "any":
            return known
        return "".join(sorted(set(known) & set().union(*self.sequences)))


def encode(text: str, letters: str = DNA) -> NDArray[np.uint8]:
    """Each letter's index in ``letters``, in either case. Any other letter is ``len(letters)``."""
    return np.frombuffer(bytearray(text, "ascii", "replace").translate(_codes(letters)), np.uint8)


def reverse_complement(text: str) -> str:
    """The other strand of upper-case DNA."""
    return text.translate(str.maketrans("ACGTRYKMBDHV", "TGCAYRMKVHDB"))[::-1]


def read_fasta(
    source: Source, *, alphabet: str = "dna", min_length: int = 1, mask_lower_case: bool = False
) -> Sequences:
    """Read a whole file, or standard input for ``"-"``.

    Parameters
    ----------
    alphabet
        ``dna`` or ``rna`` (either reads both, with U as T), ``protein``, ``auto`` for whichever
        of these the file holds, or ``any`` for other letters, digits and symbols.
    min_length
        Shorter records are skipped, as are those with no known letter.
    mask_lower_case
        Read lower-case letters as unknown ones.
    """
    reader = _Reader(source, IN_MEMORY, alphabet, mask_lower_case)
    ids, sequences = zip(*reader.records(min_length), strict=True)
    return Sequences(
        ids, sequences, reader.alphabet, reader.name, reader.skipped, frozenset(reader.repeated)
    )


def write_fasta(path: Path, records: Iterable[tuple[object, object]]) -> Path:
    """Save pairs of id and letters, a line each, and return the path."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f">{name}\n{letters}\n" for name, letters in records)
    return path


def stream_records(
    source: Source, *, alphabet: str = "dna", min_length: int = 1, mask_lower_case: bool = False
) -> Iterator[tuple[str, str]]:
    """The ids and letters that `read_fasta` would give, a record at a time."""
    return _Reader(source, STREAMED, alphabet, mask_lower_case).records(min_length)


def stream_fasta(source: Source, *, mask_lower_case: bool = False) -> Iterator[Piece]:
    """All of a DNA file, in pieces of about a million letters however long its records are."""
    return _Reader(source, STREAMED, "dna", mask_lower_case).pieces()


class _Reader:
    """One pass over a file, whose first records settle the alphabet."""

    def __init__(self, source: Source, limits: Limits, alphabet: str, mask: bool) -> None:
        if alphabet not in (choices := [*_ALPHABETS, "auto", "rna"]):
            raise InputError(f"no alphabet {alphabet!r}; {suggest(alphabet, choices)}")
        self.name = name_of(source)
        self.skipped: dict[str, Skipped] = {}
        self.repeated: Counter[str] = Counter()
        self._count = 0
        pieces = _parse(source, limits, self.repeated)
        head: list[Piece] = []
        size = 0
        while size < 100_000 and len(head) < 10_000 and (piece := next(pieces, None)):
            head.append(piece)
            size += len(piece.letters)
        sample = "".join(piece.letters for piece in head)
        self.alphabet = settle_alphabet(self.name, sample, alphabet)
        self._clean = partial(
            clean_letters, self.name, alphabet=self.alphabet, mask_lower_case=mask
        )
        self._unknown = _ALPHABETS[self.alphabet][1]
        self._written = chain(head, pieces)

    def pieces(self) -> Iterator[Piece]:
        for record, pieces in groupby(self._written, attrgetter("id")):
            length, informative = 0, False
            for piece in pieces:
                letters = self._clean(piece)
                yield Piece(record, length, letters)
                length += len(letters)
                informative = informative or bool(letters.lstrip(self._unknown))
            self._admit(record, length, informative, 1)
        self._report()

    def records(self, min_length: int) -> Iterator[tuple[str, str]]:
        for record, pieces in groupby(self._written, attrgetter("id")):
            letters = self._clean(Piece(record, 0, "".join([piece.letters for piece in pieces])))
            if self._admit(record, len(letters), bool(letters.lstrip(self._unknown)), min_length):
                yield record, letters
        self._report()

    def _admit(self, record: str, length: int, informative: bool, min_length: int) -> bool:
        self._count += 1
        if informative and length >= min_length:
            return True
        reason = f"shorter than {min_length}" if length < min_length else "no known letter"
        self.skipped[record] = Skipped(reason if length else "empty", length)
        return False

    def _report(self) -> None:
        named = some_of(f"{record} ({why.reason})" for record, why in self.skipped.items())
        if len(self.skipped) == self._count:
            raise InputError(f"{self.name}: no usable record: {named}")
        if self.skipped:
            counts = len(self.skipped), self._count
            logger.warning("%s: skipped %d of %d records: %s", self.name, *counts, named)


def clean_letters(name: str, piece: Piece, alphabet: str, mask_lower_case: bool) -> str:
    """The letters of a piece of the file ``name``, checked and in their one spelling."""
    text = piece.letters.removesuffix("*")
    letters = text.encode("ascii", "backslashreplace").translate(
        _spelling(alphabet, mask_lower_case)
    )
    if (position := letters.find(0)) < 0:
        return letters.decode()
    place = f"{name}: record {piece.id}, position {piece.start + position + 1}"
    raise InputError(f"{place}: {_explain(text[position], alphabet)}")


def _parse(source: Source, limits: Limits, repeated: Counter[str]) -> Iterator[Piece]:
    """Records as they are written, a block at a time, which bounds the memory."""
    name, record, length = name_of(source), "", 0
    seen: set[str] = set()
    for block in read_blocks(source, limits.size, limits.lines):
        if not seen:
            _check_start(name, block)
        if len(block) - (last := block.rfind("\n") + 1) >= MAX_LINE and block[last] in ">;#!":
            raise InputError(f"{name}: a header is over the limit of {MAX_LINE:,} characters")
        for index, (title, text) in enumerate(_split(block)):
            if index:
                record, length = _unique_id(name, title, seen, repeated), 0
                if len(seen) > limits.records:
                    raise InputError(f"{name}: it is over the limit of {limits.records:,} records")
            elif not (seen and text):
                continue
            if " " in text or "\t" in text or not text.isascii():
                text = "".join(text.split())
            yield Piece(record, length, text)
            if (length := length + len(text)) > MAX_RECORD:
                raise InputError(f"{name}: {record} is over the limit of {MAX_RECORD:,} letters")
    if not seen:
        raise InputError(f"{name}: the file is empty")
    if not length:
        logger.warning("%s: it ends with the header of %s; is it cut off?", name, record)
    if repeated:
        shown = some_of(repeated)
        logger.warning("%s: repeated ids are numbered, as in ID#2: %s", name, shown)


def _split(block: str) -> Iterable[tuple[str, str]]:
    """Titles and letters. The first has no title: it continues the previous block's last record."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    if not any(mark in block for mark in ">;#!"):  # As for nearly all of a genome.
        return [("", block.replace("\n", ""))]
    return SimpleFastaParser(filter(None, _COMMENT_OR_INDENT.sub("\n", ">\n" + block).split("\n")))


def _check_start(name: str, block: str) -> None:
    """Allow comments and a title before the first header, but no other format and no sequence."""
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, block.lstrip()):
            raise InputError(f"{name}: this is {kind}, not FASTA")
    before, header, _ = _COMMENT_OR_INDENT.sub("\n", "\n" + block).partition("\n>")
    if before.strip() and not header:
        raise InputError(f"{name}: this is not FASTA: no line starts with '>'")
    if _LIKE_A_SEQUENCE.search(before):
        raise InputError(f"{name}: the first sequence has no header line starting with '>'")


def _unique_id(name: str, title: str, seen: set[str], repeated: Counter[str]) -> str:
    words = title.split(maxsplit=1)
    record = written = words[0] if words else f"record_{len(seen) + 1}"
    if UNDECODED in record:
        raise InputError(f"{name}: the id of record {len(seen) + 1}: {NOT_UTF8}")
    while record in seen:
        repeated[written] += 1
        record = f"{written}#{repeated[written] + 1}"
    seen.add(record)
    return record


def settle_alphabet(name: str, sample: str, asked: str) -> str:
    """Judge by many records together, since a short peptide can pass for DNA."""
    sample = sample[:200_000].upper()
    # N and X are left out, as they mask either kind.
    counts = Counter({letter: sample.count(letter) for letter in {*PROTEIN, "U"} - {"N"}})
    asked = "dna" if asked == "rna" else asked
    bases, total = sum(counts[base] for base in "ACGTU"), counts.total()
    only_in_protein = any(counts[letter] for letter in "EFILPQ")
    if asked == "auto":
        return "protein" if bases < (0.9 if only_in_protein else 0.5) * total else "dna"
    if asked == "dna" and bases < 0.5 * total and (only_in_protein or total >= 50):
        raise InputError(f"{name}: this looks like protein, but DNA or RNA is needed")
    if asked == "protein" and total >= 20 and bases > 0.9 * total and not only_in_protein:
        raise InputError(f"{name}: this looks like DNA or RNA, but protein is needed")
    return asked


def _explain(letter: str, alphabet: str) -> str:
    if letter in "-.":
        return f"{letter!r} is a gap, so this is an alignment; give the sequences unaligned"
    if letter == ">":
        return "a header starts in mid-line; were files joined without a final newline?"
    if letter == "*":
        return "a stop ('*') comes before the sequence's end"
    if alphabet == "dna" and letter.upper() in PROTEIN:
        return f"{letter!r} is not a DNA or RNA letter; is this protein?"
    return f"{letter!r} is not a sequence letter"


@cache
def _spelling(alphabet: str, mask_lower_case: bool) -> bytes:
    """A table that takes each allowed character to its letter, and any other to 0."""
    known, unknown = _ALPHABETS[alphabet]
    letters = {letter: letter for letter in known + unknown}
    if alphabet == "dna":
        letters["U"] = "T"
    lower = {
        written.lower(): unknown[0] if mask_lower_case else letter
        for written, letter in letters.items()
    }
    letters = lower | letters
    return bytes(ord(letters.get(chr(byte), "\0")) for byte in range(256))


@cache
def _codes(letters: str) -> bytes:
    index = {letter: code for code, letter in enumerate(letters.upper())}
    if letters == DNA:
        index["U"] = index["T"]
    return bytes(index.get(chr(byte).upper(), len(letters)) for byte in range(256))
