"""Motifs written as plain blocks of numbers: JASPAR, TRANSFAC, HOMER, HOCOMOCO, CIS-BP, RSAT.

These differ only in how a block is titled and labelled, so one parser reads them all. Biopython's
parsers must be told which way round a matrix is, and drop rows that they do not understand.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import filterfalse, product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.formats.text import MISSING, with_decimal_points

_IUPAC = "ACGTURYSWKMBDHVN"
_LETTERS = frozenset(_IUPAC)
_SEPARATORS = re.compile(r'[\s;|:\[\]"]+')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMENT = re.compile(r"#(?!N/A)|;(?!\S*;)")  # But not a row that lacks its first value.
_POSITION = re.compile(r"\d{1,8}", re.ASCII)
_HOMER_TITLE = re.compile(rf"([{_IUPAC}]+) (\S.*?) -?\d[\d.e+-]*( .*)?")
_JASPAR_ID = re.compile(r"[A-Z]{2,3}\d{3,4}\.\d+")
# The fields of TRANSFAC and CIS-BP that name a motif, in order of preference.
_NAME_FIELDS = ["AC", "ID", "NA", "Motif", "TF Name", "RBP Name", "Gene"]
_FIELD = re.compile(rf"({'|'.join(_NAME_FIELDS)}|TF|RBP|Family|Species|[A-Z]{{2}})(?: (.*)|$)")
# How far totals may differ, as a share, and still be equal but for rounding; or be clearly unequal.
_ROUNDING = 0.025
_CLEARLY_UNEQUAL = 0.05
_HIGHEST_ENERGY = 30  # In kT, for the three worse letters together.

HIGHER_ORDER = "a model of dinucleotides or longer words"

Rows = Literal["positions", "letters"]


class WrittenMotif(NamedTuple):
    """A motif as a parser found it, with whichever other fields of `Motif` its file ``stated``."""

    name: str
    counts: Any  # Of shape (width, 4), in the order ACGT, and unchecked.
    stated: dict[str, Any]


class Doubts(list[str]):
    """Why motifs were left out. One that is doubtful is no reason to refuse a whole database."""

    @contextmanager
    def about(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(f"motif {name}: {str(error).removeprefix(f'motif {name}: ')}")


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
        return name or fallback, alias

    @property
    def alphabet(self) -> str:
        homer = _HOMER_TITLE.fullmatch(self.title or "")
        letters = [*self.heading, *self.labels, *(homer[1] if homer else "")]
        return "rna" if "U" in letters else "dna"


def parse_matrices(lines: Sequence[str], stem: str, doubts: Doubts) -> Iterator[WrittenMotif]:
    """The motifs in lines whose white space is single spaces. Unnamed ones are called ``stem``."""
    blocks = [part for block in _blocks(lines) for part in _split_at_repeated_letters(block)]
    read = []
    for number, block in enumerate(blocks, 1):
        name, alias = block.names(stem if len(blocks) == 1 else f"{stem}_{number}")
        with doubts.about(name):
            read.append((name, {"alias": alias, "alphabet": block.alphabet}, *_numbers(block)))

    in_use = {rows for *_, rows in read if rows}
    for name, stated, numbers, rows in read:
        with doubts.about(name):
            if not (rows or len(in_use) == 1 or (numbers == numbers.T).all()):
                raise InputError(
                    "its four rows could be letters or positions; begin them with A, C, G and T "
                    "if they are letters, or else put a line 'A C G T' above them"
                )
            counts = numbers.T if ({rows} if rows else in_use) == {"letters"} else numbers
            if _are_energies(counts):
                raise InputError("it needs counts or frequencies, not binding energies")
            yield WrittenMotif(name, from_log_odds(counts) if counts.min() < 0 else counts, stated)


def from_log_odds(scores: NDArray[np.float64], background: Any = 0.25) -> NDArray[np.float64]:
    """Frequencies from log-odds in nats, bits or MEME's hundredths of a bit; or from logarithms.

    Scores of any other kind do not give frequencies that add up to 1.
    """
    for nats, factor in product([1, np.log(2), np.log(2) / 100], [background, 1]):
        frequencies = factor * np.exp(np.minimum(scores * nats, 50))
        # Whole numbers tell hundredths of a bit from small scores, which also come near to 1.
        is_scaled = nats > 0.1 or (scores.max() > 10 and not (scores % 1).any())
        if is_scaled and _near(frequencies.sum(1), 1):
            return frequencies / frequencies.sum(1, keepdims=True)
    raise InputError("each position needs counts, frequencies or log-odds, not other scores")


def floats(rows: list[list[str]]) -> NDArray[np.float64]:
    cells = with_decimal_points([cell for row in rows for cell in row])
    if (wrong := next(filterfalse(_NUMBER.fullmatch, cells), None)) is not None:
        hint = "; write decimals with a point" if "," in wrong else ""
        raise InputError(f"{wrong[:60]!r} is not a number{hint}")
    return np.array(cells, float).reshape(len(rows), -1)


def _blocks(lines: Sequence[str]) -> Iterator[_Block]:
    """Each run of rows, with the title, fields and heading above it."""
    block, after_gap = _Block(), False
    for line in lines:
        if not line.strip(",;") or _COMMENT.match(line):
            after_gap = True
            continue
        cells = _cells(line)
        upper = [cell.upper() for cell in cells]
        heading = upper if line[0] != ">" and _are_bases(_bases_among(upper)) else []
        label = upper[0] if len(cells) > 1 and upper[0] in _LETTERS and not block.heading else ""
        # Under a heading, any of a row's cells may come first.
        is_headed = bool(block.heading) and (cells[0] in MISSING or not _FIELD.match(line))
        is_row = not (heading or line[0] == ">") and _is_row(cells[bool(label) :], is_headed)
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


def _is_row(cells: list[str], is_headed: bool) -> bool:
    """A row with a slip in it is still a row, to be refused rather than passed over."""
    numbers = [bool(re.match(r"[-+.]?\d", cell)) for cell in cells]
    if sum(numbers) >= 3 and (is_headed or cells[0] in MISSING):
        return True
    return numbers[0] and (len(cells) == 1 or any(numbers[1:]))


def _bases_among(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell in ("A", "C", "G", "T", "U")]


def _are_bases(letters: Sequence[str]) -> bool:
    return sorted(letters) in (["A", "C", "G", "T"], ["A", "C", "G", "U"])


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these number the positions, from 0 or 1."""
    if not cells or not all(map(_POSITION.fullmatch, cells)):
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
    if not any(labels) and len(rows[-1]) in (16, 64) and (len(rows) > 5 or len(rows[0]) == 4):
        raise InputError(f"this is {HIGHER_ORDER}, which is not read")
    if block.heading:
        return _under_heading(block.heading, rows), "positions"
    if len({len(row) for row in rows}) > 1:
        raise InputError("its rows are not equally long; is the file cut off?")
    if len(rows) == 5 and len(rows[0]) > 4 and _counts_up(rows[0]):
        rows, labels = rows[1:], labels[1:]
    numbers = floats(rows)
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
    # TRANSFAC gives its consensus no heading, nor do R and pandas their numbers of rows.
    if _bases_among(heading[-1:]):
        rows = [row[:-1] if row[-1].upper() in _LETTERS else row for row in rows]
    if min(map(len, rows)) > len(heading):
        heading = ["POS", *heading]
    if wrong := next((row for row in rows if len(row) != len(heading)), None):
        raise InputError(f"each position needs four numbers, unlike {' '.join(wrong)[:60]!r}")
    for name, cells in zip(heading, zip(*rows, strict=True), strict=True):
        is_numbering = re.match("P[O0]", name) and all(map(_POSITION.fullmatch, cells))
        if is_numbering and (np.diff(list(map(int, cells))) != 1).any():
            raise InputError("its positions are not numbered in order; is a row lost or repeated?")
        if re.match("MOTIF|NAME|ID$|TF", name) and len(set(cells)) > 1:
            raise InputError(f"the column {name} names several motifs; give each a line '>name'")
        if re.fullmatch("M|H|5H?MC", name):
            raise InputError(f"its alphabet has the modified base {name}, but DNA or RNA is needed")
    columns = [heading.index(letter) for letter in sorted(_bases_among(heading))]
    return floats([[row[column] for column in columns] for row in rows])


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
    """Energies, as BEEML has them, are 0 for a position's best letter alone, and vary in total."""
    totals, zeros = counts.sum(1), (counts == 0).sum(1)
    has_one_best = zeros.all() and np.mean(zeros[zeros < 4] == 1) > 0.75 if totals.any() else False
    is_fractional = (counts % 1).any() and counts.min() == 0 and totals.max() < _HIGHEST_ENERGY
    return bool(has_one_best and is_fractional and _spread(totals[totals > 0]) > 0.5)
