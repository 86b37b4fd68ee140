"""Sequences from FASTA and FASTQ, with their letters checked; and the codes of those letters."""

import logging
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.errors import InputError, suggest
from somcore.formats.records import FileLimits, Piece, RecordParser, SequenceSource
from somcore.formats.text import some_of

logger = logging.getLogger(__name__)

DNA = "ACGT"
PROTEIN = "ACDEFGHIKLMNPQRSTVWY"

IN_MEMORY = FileLimits(size=500_000_000, lines=20_000_000, records=2_000_000)
STREAMED = FileLimits(size=50_000_000_000, lines=1_000_000_000, records=10_000_000)


class _Alphabet(NamedTuple):
    known: str
    unknown: str  # The first of these is what masking writes.
    stops: tuple[str, ...]  # One of these may end a sequence.


_ALPHABETS = {
    "dna": _Alphabet(DNA, "NRYSWKMBDHVX", ("*",)),
    "protein": _Alphabet(PROTEIN, "XBZJUO", ("*", ".")),  # gffread writes "." for a stop.
    "any": _Alphabet(string.ascii_uppercase + string.digits + "$%&()+,/:<=@[]^_{|}~", "?", ("*",)),
}
# A file's alphabet is judged from its first letters or records, whichever limit comes first.
_SAMPLE_LETTERS = 100_000
_SAMPLE_RECORDS = 10_000
_ONLY_IN_PROTEIN = re.compile("[EFILPQ]")  # No code for a nucleotide is one of these.
_NOTABLE_MASKED_SHARE = 0.01  # Real sequences have a few N, which are not worth a message.


class Skipped(NamedTuple):
    """Why a record was left out, and its length."""

    reason: str
    length: int


@dataclass(frozen=True)
class Sequences:
    r"""A file's usable records, as `read_fasta` returns them.

    Attributes
    ----------
    ids : tuple of str
        Unique ids. Where the file repeats one, the second ``a`` is ``a#2``.
    sequences : tuple of str
        Each record's letters, in upper case.
    alphabet : str
        ``dna``, ``protein`` or ``any``.
    source : str
        What messages call the file.
    skipped : mapping
        For the id of each record that was left out, its ``reason`` and ``length``.
    repeated : frozenset of str
        The ids that the file gives to different sequences, which no key or label may refer to.
    copies : mapping
        For each record that repeats an earlier one's id and letters, that id.
    is_rna : bool
        Whether the file was written with U rather than T. ``sequences`` has T either way.

    Examples
    --------
    >>> from somcore import Sequences
    >>> records = Sequences(ids=("a", "b"), sequences=("ACGT", "TTGACA"))
    >>> len(records), records.letters
    (2, 'ACGT')
    """

    ids: tuple[str, ...]
    sequences: tuple[str, ...]
    alphabet: str = "dna"
    source: str = "the sequences"
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    repeated: frozenset[str] = frozenset()
    copies: Mapping[str, str] = field(default_factory=dict)
    is_rna: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def letters(self) -> str:
        """The letters to `encode` with; for the alphabet ``any``, those that occur."""
        known = _ALPHABETS[self.alphabet].known
        if self.alphabet != "any":
            return known
        return "".join(sorted(set(known) & set().union(*self.sequences)))


def encode(text: str, letters: str = DNA) -> NDArray[np.uint8]:
    """Each letter's index in ``letters``, in either case. Any other letter is ``len(letters)``."""
    return np.frombuffer(bytearray(text, "ascii", "replace").translate(_codes(letters)), np.uint8)


def decode(codes: ArrayLike, letters: str = DNA) -> str:
    """The inverse of `encode`, for codes of known letters."""
    return np.frombuffer(letters.encode(), np.uint8)[np.asarray(codes)].tobytes().decode()


def reverse_complement(text: str) -> str:
    """The other strand of upper-case DNA."""
    return text.translate(str.maketrans("ACGTRYKMBDHV", "TGCAYRMKVHDB"))[::-1]


def read_fasta(
    source: SequenceSource,
    *,
    alphabet: str = "dna",
    min_length: int = 1,
    mask_lower_case: bool = False,
) -> Sequences:
    r"""Read a whole file of sequences, and check its letters.

    Parameters
    ----------
    source : path, mapping or iterable
        FASTA or FASTQ, plain or compressed; ``"-"`` for standard input. Or sequences in memory:
        a mapping of id to letters; or pairs of those, Biopython's records, or bare strings, which
        are named ``seq1``, ``seq2`` and so on.
    alphabet : str
        ``dna`` or ``rna`` (either reads both, with U as T), ``protein``, ``auto`` for whichever
        of these the file holds, or ``any`` for other letters, digits and symbols.
    min_length : int
        Shorter records are skipped, as are those with no known letter, and DNA among proteins.
    mask_lower_case : bool
        Read lower-case letters as unknown ones.

    Returns
    -------
    Sequences
        The usable records, in the file's order.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import read_fasta
    >>> _ = Path("two.fa").write_text(">a first\nacgu\n>b\nTTG\nACA\n")
    >>> records = read_fasta("two.fa")
    >>> records.ids, records.sequences
    (('a', 'b'), ('ACGT', 'TTGACA'))
    """
    reader = _Reader(source, IN_MEMORY, alphabet, mask_lower_case)
    records = dict(reader.records(min_length))
    renamed = {new: old for new, old in reader.parser.renamed.items() if new in records}
    repeated = frozenset(old for new, old in renamed.items() if records[new] != records.get(old))
    copies = {new: old for new, old in renamed.items() if old not in repeated}
    ids, sequences = tuple(records), tuple(records.values())
    is_rna = reader.is_rna
    return Sequences(
        ids, sequences, reader.alphabet, reader.name, reader.skipped, repeated, copies, is_rna
    )


def write_fasta(path: Path, records: Iterable[tuple[object, object]]) -> Path:
    """Save pairs of id and letters, a line each, and return the path."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f">{name}\n{letters}\n" for name, letters in records)
    return path


def stream_records(
    source: SequenceSource,
    *,
    alphabet: str = "dna",
    min_length: int = 1,
    mask_lower_case: bool = False,
) -> Iterator[tuple[str, str]]:
    """The ids and letters that `read_fasta` would give, a record at a time."""
    return _Reader(source, STREAMED, alphabet, mask_lower_case).records(min_length)


def stream_fasta(source: SequenceSource, *, mask_lower_case: bool = False) -> Iterator[Piece]:
    """All of a DNA file, in pieces of about a million letters however long its records are."""
    return _Reader(source, STREAMED, "dna", mask_lower_case).pieces()


class _Reader:
    """One pass over a file, whose first records settle the alphabet."""

    def __init__(
        self, source: SequenceSource, limits: FileLimits, alphabet: str, mask: bool
    ) -> None:
        if alphabet not in (choices := [*_ALPHABETS, "auto", "rna"]):
            raise InputError(f"no alphabet {alphabet!r}; {suggest(alphabet, choices)}")
        self.parser = RecordParser(source, limits)
        self.name = self.parser.name
        self.skipped: dict[str, Skipped] = {}
        self._mask = mask
        self._usable = self._letters = self._masked = 0
        pieces = self.parser.pieces()
        head: list[Piece] = []
        size = 0
        for piece in pieces:
            head.append(piece)
            size += len(piece.letters)
            if size >= _SAMPLE_LETTERS or len(head) == _SAMPLE_RECORDS:
                break
        sample = "".join(piece.letters for piece in head).upper()
        self.alphabet = settle_alphabet(self.name, sample, alphabet)
        self.is_rna = self.alphabet == "dna" and sample.count("U") > sample.count("T")
        self._unknown = _ALPHABETS[self.alphabet].unknown
        self._by_record = groupby(chain(head, pieces), attrgetter("id"))

    def pieces(self) -> Iterator[Piece]:
        for record, pieces in self._by_record:
            length, informative = 0, False
            for piece in pieces:
                # Counting a genome's N would slow every scan, for a share that is no news.
                if letters := self._clean(piece, count=self._mask):
                    yield Piece(record, length, letters)
                length += len(letters)
                informative = informative or bool(letters.lstrip(self._unknown))
            self._admit(record, length, informative, 1)
        self._report()

    def records(self, min_length: int) -> Iterator[tuple[str, str]]:
        for record, pieces in self._by_record:
            whole = Piece(record, 0, "".join([piece.letters for piece in pieces]))
            letters = self._clean(whole, count=True)
            if self.alphabet == "protein" and _is_plainly_dna(letters):
                self.skipped[record] = Skipped("looks like DNA", len(letters))
            elif self._admit(record, len(letters), bool(letters.lstrip(self._unknown)), min_length):
                yield record, letters
        self._report()

    def _clean(self, piece: Piece, count: bool) -> str:
        letters = clean_letters(self.name, piece, self.alphabet, self._mask)
        if count:
            self._letters += len(letters)
            self._masked += letters.count(self._unknown[0])
        return letters

    def _admit(self, record: str, length: int, informative: bool, min_length: int) -> bool:
        if informative and length >= min_length:
            self._usable += 1
            self.skipped.pop(record, None)  # An empty record may have had this id.
            return True
        if not length:
            reason = "sequence unavailable" if record in self.parser.unavailable else "empty"
        elif length < min_length:
            reason = f"shorter than {min_length}"
        else:
            reason = "wholly masked" if self._mask else "no known letter"
        self.skipped[record] = Skipped(reason, length)
        return False

    def _report(self) -> None:
        named = some_of(f"{record} ({why.reason})" for record, why in self.skipped.items())
        if not self._usable:
            raise InputError(f"{self.name}: no usable record: {named}")
        if self.skipped:
            counts = len(self.skipped), len(self.skipped) + self._usable
            logger.warning("%s: skipped %d of %d records: %s", self.name, *counts, named)
        report_masking(self.name, self._masked, self._letters, self._mask)


def report_masking(name: str, masked: int, total: int, mask_lower_case: bool) -> None:
    """Say what share of the letters is out of the search: a warning if it is most of them."""
    share = masked / max(total, 1)
    if mask_lower_case or share >= _NOTABLE_MASKED_SHARE:
        cause = "lower case or unknown" if mask_lower_case else "unknown"
        level = logging.WARNING if share > 0.5 else logging.INFO
        logger.log(level, "%s: %.1f%% of the letters are masked (%s)", name, 100 * share, cause)


def clean_letters(name: str, piece: Piece, alphabet: str, mask_lower_case: bool) -> str:
    """The letters of a piece of the file ``name``, checked, in upper case and with T for U."""
    text = piece.letters
    if text.endswith(_ALPHABETS[alphabet].stops):
        text = text[:-1]
    letters = text.encode("ascii", "backslashreplace").translate(
        _spelling(alphabet, mask_lower_case)
    )
    if (position := letters.find(0)) < 0:
        return letters.decode()
    place = f"{name}: record {piece.id}, position {piece.start + position + 1}"
    raise InputError(f"{place}: {_explain(text, text[position], alphabet)}")


def settle_alphabet(name: str, sample: str, asked: str) -> str:
    """The alphabet of a file that begins with these letters; an error if it is not that asked for.

    Many records are judged together, since a short peptide can pass for DNA.
    """
    sample = sample[: 2 * _SAMPLE_LETTERS].upper()
    if asked == "auto":
        least = 0.9 if _ONLY_IN_PROTEIN.search(sample) else 0.5
        return "protein" if _share_of_bases(sample) < least else "dna"
    if asked in ("dna", "rna") and _is_plainly_protein(sample):
        raise InputError(f"{name}: this looks like protein, but DNA or RNA is needed")
    if asked == "protein" and _is_plainly_dna(sample):
        raise InputError(f"{name}: this looks like DNA or RNA, but protein is needed")
    return "dna" if asked == "rna" else asked


def _share_of_bases(letters: str) -> float:
    """About a quarter in a protein. N and X are left out, as they mask either kind."""
    total = sum(map(letters.count, {*PROTEIN, "U"} - {"N"}))
    return sum(map(letters.count, "ACGTU")) / total if total else 1.0


def _is_plainly_dna(letters: str) -> bool:
    if _ONLY_IN_PROTEIN.search(letters):
        return False
    return sum(map(letters.count, "ACGTU")) >= 20 and _share_of_bases(letters) > 0.9


def _is_plainly_protein(letters: str) -> bool:
    is_telling = len(letters) >= 50 or _ONLY_IN_PROTEIN.search(letters)
    return bool(is_telling) and _share_of_bases(letters) < 0.5


def _explain(text: str, letter: str, alphabet: str) -> str:
    if letter == "." and alphabet == "protein":
        return "'.' before the sequence's end is a possible stop codon, or a gap of an alignment"
    if letter in "-.":
        return f"{letter!r} is a gap, so this is an alignment; give the sequences unaligned"
    if letter == ">":
        return "a header starts in mid-line; were files joined without a final newline?"
    if letter == "*":
        return "a stop ('*') comes before the sequence's end"
    if alphabet == "dna" and _is_plainly_protein(text.upper()):
        return "this record looks like protein, but others are DNA or RNA; give one kind at a time"
    if alphabet == "dna" and letter.upper() in PROTEIN:
        return f"{letter!r} is not a DNA or RNA letter; is this protein?"
    return f"{letter!r} is not a sequence letter"


@cache
def _spelling(alphabet: str, mask_lower_case: bool) -> bytes:
    """A table that takes each allowed character to its letter, and any other to 0."""
    known, unknown, _ = _ALPHABETS[alphabet]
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
