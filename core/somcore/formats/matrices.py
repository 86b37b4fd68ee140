"""Motifs written as plain blocks of numbers: JASPAR, TRANSFAC, HOMER, HOCOMOCO, CIS-BP, RSAT.

These differ only in how a block is titled and labelled, so one parser reads them all. Biopython's
parsers must be told which way round a matrix is, and drop rows that they do not understand.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError, located
from somcore.formats.text import some_of

logger = logging.getLogger(__name__)

_BASES = ["A", "C", "G", "T"]
_IUPAC = "ACGTURYSWKMBDHVN"
_LETTERS = frozenset(_IUPAC)
_SEPARATORS = re.compile(r'[\s;|:\[\]"]+')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_HOMER_TITLE = re.compile(rf"([{_IUPAC}]+) (\S.*?) -?\d[\d.e+-]*( .*)?")
_JASPAR_ID = re.compile(r"[A-Z]{2,3}\d{3,4}\.\d+")
# The fields of TRANSFAC and CIS-BP that name a motif, in order of preference.
_NAME_FIELDS = ["AC", "ID", "NA", "Motif", "TF Name", "RBP Name", "Gene"]
_FIELD = re.compile(rf"({'|'.join(_NAME_FIELDS)}|TF|RBP|Family|Species|[A-Z]{{2}})(?: (.*)|$)")
# How far totals may differ, as a share, and still be equal but for rounding; or be clearly unequal.
_ROUNDING = 0.025
_CLEARLY_UNEQUAL = 0.05
_HIGHEST_ENERGY = 30  # In kT, for the three worse letters together.

Rows = Literal["positions", "letters"]


class WrittenMotif(NamedTuple):
    """A motif as a parser found it. ``counts`` is (width, 4), in the order ACGT, and unchecked."""

    name: str
    alias: str
    counts: Any
    is_rna: bool = False
    sites: float | None = None
    evalue: float | None = None
    background: NDArray[np.float64] | None = None
    threshold: float | None = None
    one_strand: bool = False
    guess: bool = False


@dataclass
class _Block:
    """The lines of one motif. ``labels`` has the letter that begins each row, or ""."""

    title: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    heading: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

    def names(self, fallback: str) -> tuple[str, str]:
        if self.title is not None and (homer := _HOMER_TITLE.fullmatch(self.title)):
            name = homer[2].partition(",BestGuess:")[0]
            names = [name, name.partition("/")[0]]
        elif self.title is not None:
            names = self.title.split()
        elif self.fields:
            names = [self.fields[key] for key in _NAME_FIELDS if key in self.fields]
        else:
            names = self.remark.split()
        name, alias, *_ = [*dict.fromkeys(filter(None, names)), "", ""]
        return "_".join(name.split()) or fallback, alias

    @property
    def is_rna(self) -> bool:
        homer = _HOMER_TITLE.fullmatch(self.title or "")
        return "U" in [*self.heading, *self.labels, *(homer[1] if homer else "")]


def parse_matrices(lines: Sequence[str], stem: str) -> Iterator[WrittenMotif]:
    """The motifs in lines whose white space is single spaces. Unnamed ones are called ``stem``."""
    blocks = [part for block in _blocks(lines) for part in _split_at_repeated_letters(block)]
    read, empty = [], []
    for number, block in enumerate(blocks, 1):
        name, alias = block.names(stem if len(blocks) == 1 else f"{stem}_{number}")
        if block.heading and not block.rows:  # As CIS-BP has for the motifs that it may not share.
            empty.append(name)
            continue
        with located(f"motif {name}"):
            read.append((name, alias, block, *_numbers(block)))
    if empty:
        logger.warning("%s: skipped motifs that have no matrix: %s", stem, some_of(empty))

    in_use = {rows for *_, rows in read if rows}
    for name, alias, block, numbers, rows in read:
        if not (rows or len(in_use) == 1 or (numbers == numbers.T).all()):
            raise InputError(
                f"motif {name}: its four rows could be letters or positions; begin them with "
                "A, C, G and T if they are letters, or else put a line 'A C G T' above them"
            )
        counts = numbers.T if rows == "letters" or (not rows and in_use == {"letters"}) else numbers
        if _are_energies(counts):
            raise InputError(f"motif {name}: it needs counts or frequencies, not binding energies")
        yield WrittenMotif(name, alias, _without_logarithms(counts), block.is_rna)


def _blocks(lines: Sequence[str]) -> Iterator[_Block]:
    """Each run of rows, with the title, fields and heading above it."""
    block, after_gap = _Block(), False
    for line in lines:
        if not line.strip(",;") or line.startswith(("#", ";")):
            after_gap = True
            continue
        cells = _cells(line)
        label = cells[0].upper() if len(cells) > 1 and cells[0].upper() in _LETTERS else ""
        heading = _heading(cells)
        is_row = not (heading or line[0] == ">") and _is_row(cells[bool(label) :])
        if block.rows and not (after_gap or heading or line[0] in ">/" or _FIELD.match(line)):
            is_row |= block.title is not None or len(cells) == len(block.rows[-1])  # A spoilt one.
        if is_row:
            # Where nothing else marks a matrix's beginning, a blank line does.
            is_bare = block.title is None and not block.heading and not label
            is_next = is_bare and after_gap and len(block.rows) > 1
        elif line.startswith("//"):
            is_next = True
        else:
            is_next = bool(block.rows) or (line[0] == ">" and block.title is not None)
            is_next |= bool(block.heading) and (bool(heading) or bool(_FIELD.match(line)))
        if is_next:
            if block.rows or block.heading or block.title is not None:
                yield block
            block = _Block()

        if is_row:
            block.labels.append(label)
            block.rows.append(cells[bool(label) :])
        elif heading:
            block.heading = heading
        elif line[0] == ">":
            block.title = line[1:].strip()
        elif named := _FIELD.fullmatch(line):
            block.fields.setdefault(named[1], named[2] or "")
        elif not line.startswith("//") and len(cells) <= 2:  # A name, as UniPROBE has.
            block.remark = line
        after_gap = False
    if block.rows or block.heading or block.title is not None:
        yield block


def _cells(line: str) -> list[str]:
    """A comma separates cells only where nothing else does, for it may be a decimal comma."""
    if "," in line and not re.search(r"\d[ ;]+[-.\d]", line):
        line = line.replace(",", " ")
    return list(filter(None, _SEPARATORS.split(line))) or [""]


def _is_row(cells: list[str]) -> bool:
    """A row with a slip in it is still a row, to be refused rather than passed over."""
    numbers = [bool(re.match(r"[-+.]?\d", cell)) for cell in cells]
    return numbers[0] and (len(cells) == 1 or any(numbers[1:]))


def _heading(cells: list[str]) -> list[str]:
    """The cells, if they name the four letters, after a heading for positions or without one."""
    letters = [cell.upper() for cell in cells[:6]]
    if letters[:4] == ["A", "C", "D", "E"] or letters[1:5] == ["A", "C", "D", "E"]:
        raise InputError("its alphabet is protein, but DNA or RNA motifs are needed")
    is_heading = _are_bases(letters[:4]) or _are_bases(letters[1:5])
    return [cell.upper() for cell in cells] if is_heading else []


def _are_bases(letters: Sequence[str]) -> bool:
    return sorted(letter.replace("U", "T") for letter in letters) == _BASES


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these number the positions, from 0 or 1."""
    if not cells or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    first = int(cells[0])
    return first in (0, 1) and list(map(int, cells)) == list(range(first, first + len(cells)))


def _split_at_repeated_letters(block: _Block) -> Iterator[_Block]:
    """Rows for A, C, G and T, and then for those letters again, are two motifs."""
    if block.rows and not block.labels[0] and all(block.labels[1:]) and _counts_up(block.rows[0]):
        del block.rows[0], block.labels[0]  # The header of a table with a row for each letter.
    starts = range(0, len(block.rows), 4)
    if len(starts) < 2 or not all(_are_bases(block.labels[at : at + 4]) for at in starts):
        yield block
        return
    for at in starts:
        part = _Block(block.title, block.fields, block.remark) if at == 0 else _Block()
        part.labels, part.rows = block.labels[at : at + 4], block.rows[at : at + 4]
        yield part


def _numbers(block: _Block) -> tuple[NDArray[np.float64], Rows | None]:
    """A block's numbers with the letters in the order ACGT, and what its rows are, if known."""
    rows, labels = block.rows, block.labels
    if not rows:
        raise InputError("it has no matrix; is the file cut off?")
    if block.heading:
        return _under_heading(block.heading, rows), "positions"
    if len({len(row) for row in rows}) > 1:
        raise InputError("its rows are not equally long; is the file cut off?")
    if len(rows) == 5 and len(rows[0]) > 4 and _counts_up(rows[0]):
        rows, labels = rows[1:], labels[1:]
    numbers = _floats(rows)
    is_numbered = not any(labels) and _counts_up([row[0] for row in rows])
    if is_numbered and len(rows) > 4 and len(rows[0]) != 5:
        raise InputError(f"each numbered position needs four numbers, not {len(rows[0]) - 1}")
    could_be_letters = len(rows) == 4 and _spread(numbers.sum(0)) <= _spread(numbers[:, 1:].sum(1))
    if is_numbered and len(rows[0]) == 5 and not could_be_letters:
        return numbers[:, 1:], "positions"
    if _are_bases(labels) and not (len(rows[0]) == 4 and _are_frequencies_by_row(numbers)):
        return numbers[np.argsort(labels)], "letters"
    # ENCODE's motifs begin each position with its consensus letter.
    if len(rows[0]) == 4 and (not any(labels) or _are_frequencies_by_row(numbers)):
        is_square = len(rows) == 4 and not any(labels)
        return numbers, _rows_of_square(numbers, block.title or "") if is_square else "positions"
    if len(rows) == 4 and not any(labels):
        return numbers, "letters"
    raise InputError(
        f"it has {len(rows)} rows of {len(rows[0])} numbers, but needs a row for each of A, C, G "
        "and T, or four numbers for each position"
    )


def _under_heading(heading: list[str], rows: list[list[str]]) -> NDArray[np.float64]:
    first = 0 if _are_bases(heading[:4]) else 1
    # R and pandas give the column of positions no heading.
    shift = 1 if first or len(rows[0]) > len(heading) else 0
    for row in rows:
        if len(row) < shift + 4 or any(map(_NUMBER.fullmatch, row[shift + len(heading) - first :])):
            raise InputError(f"each position needs four numbers, unlike {' '.join(row)[:60]!r}")
    is_numbered = shift and all(row[0].isdecimal() and len(row[0]) < 9 for row in rows)
    if is_numbered and (np.diff([int(row[0]) for row in rows]) != 1).any():
        raise InputError("its positions are not numbered in order; is a row lost or repeated?")
    return _floats([row[shift : shift + 4] for row in rows])[:, np.argsort(heading[first:][:4])]


def _floats(rows: list[list[str]]) -> NDArray[np.float64]:
    cells = [cell for row in rows for cell in row]
    if any(cell.startswith("0,") for cell in cells):  # On its own, 1,200 could be a count.
        cells = [cell.replace(",", ".") for cell in cells]
    if wrong := next(filterfalse(_NUMBER.fullmatch, cells), None):
        hint = "; write decimals with a point" if "," in wrong else ""
        raise InputError(f"{wrong[:60]!r} is not a number{hint}")
    return np.array(cells, float).reshape(len(rows), -1)


def _rows_of_square(numbers: NDArray[np.float64], title: str) -> Rows | None:
    """Every position has the same total, which the letters seldom do."""
    if _HOMER_TITLE.fullmatch(title):
        return "positions"
    for weights in [numbers] if numbers.min() >= 0 else [np.exp(numbers), np.exp2(numbers)]:
        of_rows, of_columns = _spread(weights.sum(1)), _spread(weights.sum(0))
        if min(of_rows, of_columns) <= _ROUNDING and max(of_rows, of_columns) > _CLEARLY_UNEQUAL:
            return "positions" if of_rows < of_columns else "letters"
    return "letters" if _JASPAR_ID.match(title) else None


def _are_frequencies_by_row(numbers: NDArray[np.float64]) -> bool:
    return _near(numbers.sum(1), 1) and not (len(numbers) == 4 and _near(numbers.sum(0), 1))


def _spread(totals: NDArray[np.float64]) -> float:
    return float(np.ptp(totals) / max(totals.max(), 1e-9))


def _near(totals: NDArray[np.float64], expected: float) -> bool:
    return bool((abs(totals / expected - 1) <= _ROUNDING).all())


def _are_energies(counts: NDArray[np.float64]) -> bool:
    """Energies, as BEEML gives them, are 0 for a position's best letter and have no set total."""
    totals = counts.sum(1)
    is_fractional = (counts % 1).any() and (counts.min(1) == 0).all()
    return bool(
        is_fractional and totals.max() < _HIGHEST_ENERGY and _spread(totals[totals > 0]) > 0.5
    )


def _without_logarithms(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Frequencies from log-odds against uniform letters, as in HOCOMOCO, or from their logarithms.

    Scores of any other kind do not add up in this way, and are left to be refused.
    """
    if counts.min() < 0 and counts.max() <= 2 + _ROUNDING:  # No odds are above 4.
        for odds in (np.exp(counts), np.exp2(counts)):
            if _near(totals := odds.sum(1, keepdims=True), 4) or _near(totals, 1):
                return odds / totals
    return counts
