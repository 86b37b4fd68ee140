"""Motifs written as plain blocks of numbers: JASPAR, TRANSFAC, HOMER, HOCOMOCO, CIS-BP, RSAT.

These differ only in how a block is titled and labelled, so one parser reads them all. Biopython's
parsers must be told which way round a matrix is, and drop rows that they do not understand.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.formats.tables import Cells, floats

_IUPAC = "ACGTURYSWKMBDHVN"
_LETTERS = frozenset(_IUPAC)
_HOMER_TITLE = re.compile(rf"([{_IUPAC}]+) (\S.*?) -?\d[\d.e+-]*( .*)?")
_JASPAR_ID = re.compile(r"[A-Z]{2,3}\d{3,4}\.\d+")
# The fields of TRANSFAC and CIS-BP that name a motif, in order of preference.
_NAME_FIELDS = ["AC", "ID", "NA", "Motif", "TF Name", "RBP Name", "Gene"]
_FIELD = re.compile(rf"({'|'.join(_NAME_FIELDS)}|TF|RBP|Family|Species|[A-Z]{{2}})(?: (.*)|$)")
# One motif, in a string that has each line's `_kind`.
_MOTIF = re.compile(
    r"""[fx ]* (?:
        (?: >[fx ]*h? | h ) (?: [x ]* [rACGT] (?: (?: x* | [ ]+ ) [rACGT] )* )?  # Titled or headed.
      | r?A[ ]*C[ ]*G[ ]*T (?= ACGT | (?![rACGT]) )  # A row for each letter.
      | [rACGT] (?: [ ]+ [rACGT] )+ (?![rACGT])  # Bare rows that are double spaced,
      | [rACGT]*  # or that end at the first other line.
    )""",
    re.VERBOSE,
)
# How far totals may differ, as a share, and still be equal but for rounding; or be clearly unequal.
_ROUNDING = 0.025
_CLEARLY_UNEQUAL = 0.05
_HIGHEST_ENERGY = 30  # In kT, for the three worse letters together.

HIGHER_ORDER = "a model of dinucleotides or longer words"

Matrix = NDArray[np.float64]
Rows = Literal["positions", "letters"]
# A motif's name, and a function that gives its unchecked (width, 4) counts and whichever other
# fields of `Motif` its file states. That may fail for one motif of a file that is otherwise sound.
WrittenMotif = tuple[str, Callable[[], tuple[Matrix, dict[str, Any]]]]


def parse_matrices(lines: Sequence[str], stem: str) -> Iterator[WrittenMotif]:
    """The motifs in lines whose white space is single spaces. Unnamed ones are called ``stem``."""
    kinds = "".join(map(_kind, lines))
    found = (each for each in _MOTIF.finditer(kinds) if each[0].strip("fx "))
    blocks = [_Block(lines[each.start() : each.end()], each[0]) for each in found]
    in_use: set[Rows | None] = {None}
    for block in blocks:
        with suppress(InputError):
            in_use.add(block.numbers[1])
    for number, block in enumerate(blocks, 1):
        name, *_ = *block.names, stem if len(blocks) == 1 else f"{stem}_{number}"
        yield name, partial(block.read, in_use - {None})


def from_log_odds(scores: Matrix, background: Any = 0.25) -> Matrix:
    """Frequencies from log-odds in nats, bits or MEME's hundredths of a bit; or from logarithms.

    Scores of any other kind do not give frequencies that add up to 1.
    """
    for nats, factor in product([1, np.log(2), np.log(2) / 100], [background, 1]):
        frequencies = factor * np.exp(np.minimum(scores * nats, 50))
        # Whole numbers tell hundredths of a bit from small scores, which also come near to 1.
        is_scaled = nats > 0.1 or (scores.max() > 10 and not (scores % 1).any())
        if is_scaled and _add_up_to_1(frequencies):
            return frequencies / frequencies.sum(1, keepdims=True)
    raise InputError("each position needs counts, frequencies or log-odds, not other scores")


def matrix_of(rows: list[Cells]) -> Matrix:
    if not rows:
        raise InputError("it has no matrix; is the file cut off?")
    if len(set(map(len, rows))) > 1:
        raise InputError("its rows are not equally long; is the file cut off?")
    numbers = floats([cell for row in rows for cell in row]).reshape(len(rows), -1)
    if not np.isfinite(numbers).all():
        raise InputError(f"'{numbers[~np.isfinite(numbers)][0]}' is not a number")
    return numbers


class _Block:
    """The lines of one motif, and their kinds."""

    def __init__(self, lines: Sequence[str], kinds: str) -> None:
        self.title = lines[kinds.index(">")][1:].strip() if ">" in kinds else ""
        self.heading = _cells(lines[kinds.index("h")].upper()) if "h" in kinds else []
        above = len(kinds) - len(kinds.lstrip("fx >h"))
        self.rows = [_cells(lines[at]) for at in range(above, len(kinds)) if kinds[at] != " "]
        homer = _HOMER_TITLE.fullmatch(self.title)
        fields = {each[1]: each[2] for each in map(_FIELD.fullmatch, lines[:above][::-1]) if each}
        if homer:
            names = [name := homer[2].partition(",BestGuess:")[0], name.partition("/")[0]]
        elif self.title or not fields:  # UniPROBE has a name on a line of its own.
            remarks = [_cells(lines[at]) for at in range(above) if kinds[at] == "x"]
            names = self.title.split() or next((x for x in remarks[::-1] if len(x) <= 2), [])
        else:
            names = [fields.get(key, "") for key in _NAME_FIELDS]
        self.names = list(dict.fromkeys(filter(None, names)))
        letters = self.heading or map(_label, self.rows)
        self.alphabet = "rna" if "U" in [*letters, *(homer[1] if homer else "")] else "dna"

    def read(self, in_use: set[Rows | None]) -> tuple[Matrix, dict[str, Any]]:
        """``in_use`` is what the rows of the file's motifs are, where that is known."""
        numbers, rows = self.numbers
        if not (rows or len(in_use) == 1 or (numbers == numbers.T).all()):
            raise InputError(
                "its four rows could be letters or positions; begin them with A, C, G and T "
                "if they are letters, or else put a line 'A C G T' above them"
            )
        counts = numbers.T if ({rows} if rows else in_use) == {"letters"} else numbers
        if _are_energies(counts):
            raise InputError("it needs counts or frequencies, not binding energies")
        stated = {"alias": "".join(self.names[1:2]), "alphabet": self.alphabet}
        return from_log_odds(counts) if counts.min() < 0 else counts, stated

    @cached_property
    def numbers(self) -> tuple[Matrix, Rows | None]:
        """The numbers with the letters in the order ACGT, and what their rows are, if known."""
        rows = self.rows
        if self.heading and rows:
            return _under_heading(self.heading, rows), "positions"
        if len(rows) == 5 and _counts_up(rows[0]) and (len(rows[0]) > 4 or rows[1][0].isalpha()):
            rows = rows[1:]  # The header of a table with a row for each letter.
        labels = list(filter(None, map(_label, rows)))
        is_long = not labels and rows and len(rows[-1]) in (16, 64)
        if is_long and (len(rows) > 5 or len(rows[0]) == 4):
            raise InputError(f"this is {HIGHER_ORDER}, which is not read")
        numbers = matrix_of([row[bool(_label(row)) :] for row in rows])
        height, width = numbers.shape
        if not labels and _counts_up([row[0] for row in rows]):
            if height > 4 and width != 5:
                raise InputError(f"each numbered position needs four numbers, not {width - 1}")
            could_be_letters = height == 4 and _spread(numbers.T) <= _spread(numbers[:, 1:])
            if width == 5 and not could_be_letters:
                return numbers[:, 1:], "positions"
        # ENCODE's motifs begin each position with its consensus letter.
        could_be_letters = _are_bases(labels) and _add_up_to_1(numbers.T)
        if labels and width == 4 and _add_up_to_1(numbers) and not could_be_letters:
            return numbers, "positions"
        if _are_bases(labels) and height == 4:
            return numbers[np.argsort(labels)], "letters"
        if labels or 4 not in numbers.shape:
            raise InputError(
                f"it has {height} rows of {width} numbers, but needs a row for each of A, C, G "
                "and T, or four numbers for each position"
            )
        if height == width:
            return numbers, _rows_of_square(numbers, self.title)
        return numbers, "letters" if height == 4 else "positions"


def _kind(line: str) -> str:
    """Blank, a title, an end, a heading, a field, a row (by its base if it has one), or other."""
    if not line.strip(",;") or re.match(r"#(?!N/A)|;(?!\S*;)", line):  # Not a row's empty cell.
        return " "
    if line.startswith((">", "//")):
        return line[0]
    cells = _cells(line.upper())
    if _are_bases([cell for cell in cells if cell in set("ACGTU")]):
        return "h"
    label = _label(cells)
    numbers = [bool(re.match(r"[-+.]?\d", cell)) for cell in cells[bool(label) :]]
    # A row with a slip in it is still a row, to be refused rather than passed over.
    values = sum(numbers) + cells.count("NA") + cells.count("NAN")
    is_mostly_numbers = values >= max(3, len(numbers) / 2)
    if _FIELD.match(line) and not (cells[0] == "NA" and is_mostly_numbers):
        return "f"
    if is_mostly_numbers or (numbers[0] and (len(numbers) == 1 or any(numbers[1:]))):
        return label.replace("U", "T") if label in set("ACGTU") else "r"
    return "x"


def _cells(line: str) -> Cells:
    """A comma separates cells only where nothing else does, for it may be a decimal comma."""
    if "," in line and not re.search(r"\d[ ;]+[-.\d]", line):
        line = line.replace(",", " ")
    return re.findall(r'[^\s;|:\[\]"]+', line) or [""]


def _label(cells: Cells) -> str:
    """The letter that a row begins with, if any."""
    return cells[0].upper() if len(cells) > 1 and cells[0].upper() in _LETTERS else ""


def _are_bases(letters: Sequence[str]) -> bool:
    return "".join(sorted(letters)) in ("ACGT", "ACGU")


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these number the positions, from 0 or 1."""
    numbers = [int(cell) if cell.isdecimal() and len(cell) < 9 else -1 for cell in cells]
    return numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(cells)))


def _under_heading(heading: Cells, rows: list[Cells]) -> Matrix:
    # TRANSFAC gives its consensus no heading, nor do R and pandas their numbers of rows.
    if heading[-1] in set("ACGTU"):
        rows = [row[:-1] if row[-1].upper() in _LETTERS else row for row in rows]
    if min(map(len, rows)) > len(heading):
        heading = ["POS", *heading]
    if (wrong := next((row for row in rows if len(row) != len(heading)), None)) is not None:
        raise InputError(f"each position needs four numbers, unlike {' '.join(wrong)[:60]!r}")
    for name, cells in zip(heading, zip(*rows, strict=True), strict=True):
        is_numbering = re.match("P[O0]", name) and all(map(str.isdecimal, cells))
        if is_numbering and (np.diff(floats(cells)) != 1).any():
            raise InputError("its positions are not numbered in order; is a row lost or repeated?")
        if re.match("MOTIF|NAME|ID$|TF", name) and len(set(cells)) > 1:
            raise InputError(f"the column {name} names several motifs; give each a line '>name'")
        if re.fullmatch("M|H|5H?MC", name):
            raise InputError(f"its alphabet has the modified base {name}, but DNA or RNA is needed")
    columns = [heading.index(letter) for letter in "ACGTU" if letter in heading]
    return matrix_of([[row[column] for column in columns] for row in rows])


def _rows_of_square(numbers: Matrix, title: str) -> Rows | None:
    """Every position has the same total, which the letters seldom do."""
    if _HOMER_TITLE.fullmatch(title):
        return "positions"
    for weights in [numbers] if numbers.min() >= 0 else [np.exp(numbers), np.exp2(numbers)]:
        of_rows, of_columns = _spread(weights), _spread(weights.T)
        if min(of_rows, of_columns) <= _ROUNDING and max(of_rows, of_columns) > _CLEARLY_UNEQUAL:
            return "positions" if of_rows < of_columns else "letters"
    return "letters" if _JASPAR_ID.match(title) else None


def _spread(rows: Matrix) -> float:
    """How far the rows' totals differ, as a share of the greatest."""
    return float(np.ptp(rows.sum(1)) / max(rows.sum(1).max(), 1e-9))


def _add_up_to_1(rows: Matrix) -> bool:
    return bool((abs(rows.sum(1) - 1) <= _ROUNDING).all())


def _are_energies(counts: Matrix) -> bool:
    """Energies, as BEEML has them, are 0 for a position's best letter alone, and vary in total."""
    filled = counts[counts.any(1)]
    if not (counts % 1).any() or counts.min() < 0 or filled.sum(1).max() >= _HIGHEST_ENERGY:
        return False
    zeros = (filled == 0).sum(1)
    return bool(zeros.all() and np.mean(zeros == 1) > 0.75 and _spread(filled) > 0.5)
