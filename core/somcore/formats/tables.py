"""The one rule by which tables of intervals, labels, sets and dissimilarities are read.

A reader says what its rows and its header look like. The delimiter is the one that gives the most
such lines, and whatever stands above the header is a title. Every line below it is a row or a
comment, so a damaged row reaches its reader, which names the cell.
"""

import csv
import math
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError

MAX_COLUMNS = 1000  # Further ones are not looked at.
# How R, pandas, spreadsheets, databases and people write that there is no value.
MISSING = {
    *("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "na", "nan", "NaN", "NAN", "None", "null"),
    *("NULL", "none", "NONE", "#NULL!", "\\N", ".", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
NUMBER = re.compile(r"(< ?)?[-+\N{MINUS SIGN}]?(\.?\d[\d.,]*(e[-+]?\d+)?|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_COMMENT = re.compile(r"#(?!N/A|NULL!)|(track|browser)(\s|$)|sep=|```")

Cells = list[str]
Line = tuple[int, Cells]  # With its number.
Test = Callable[[Cells], object]


@dataclass(frozen=True)
class TextTable:
    """The file ``name`` as equally long columns, each with its heading or "".

    ``lines`` has the number of each row's line. ``has_row_names`` says that the header was one cell
    short, as R writes it, and so was moved to the right.
    """

    name: str
    header: Cells
    columns: list[Sequence[str]]
    lines: Sequence[int]
    has_row_names: bool

    @property
    def is_numbered(self) -> bool:
        """Whether the first column has no heading, as the row names of R and pandas do not."""
        return any(self.header) and not self.header[0]

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"

    def misfit(self, row: int, column: int, wanted: str) -> InputError:
        found = f"column {column + 1} should be {wanted}, not {self.columns[column][row][:80]!r}"
        return InputError(f"{self.place(row)}: {found}")

    def numbers(self, column: int) -> list[float]:
        """A column's numbers, with NaN for the missing ones."""
        with suppress(ValueError):
            return list(map(float, self.columns[column]))
        numbers = []
        for row, cell in enumerate(_plain_numbers(self.columns[column])):
            try:
                numbers.append(math.nan if cell in MISSING else float(cell.removeprefix("<")))
            except ValueError:
                raise self.misfit(row, column, "a number such as 1200.5") from None
        return numbers


def read_table(
    name: str, lines: list[str], is_row: Test, is_header: Test, ids: Container[str] = ()
) -> TextTable:
    """The rows of `split_table` as columns, without the empty ones at either side."""
    _, header, body = split_table(lines, is_row, is_header, ids)
    rows = dict(body)
    lengths = list(map(len, rows.values()))
    firsts = {cells[0] for cells in rows.values()}
    is_short = 2 * lengths.count(len(header) + 1) > len(rows) == len(firsts)
    # Rows that only end with the delimiter are one cell longer too.
    has_more = any(any(cells[len(header) :]) for cells in rows.values())
    has_row_names = bool(header) and is_short and (has_more or all(map(str.isdecimal, firsts)))
    header = [""] * has_row_names + header
    width = min(max([len(header), *lengths]), MAX_COLUMNS)
    for cells in header, *rows.values():
        cells[width:] = [""] * (width - len(cells))
    columns: list[Sequence[str]] = [[cells[at] for cells in rows.values()] for at in range(width)]
    filled = [at for at in range(width) if header[at] or any(columns[at])]
    kept = slice(min(filled, default=0), max(filled, default=0) + 1)
    return TextTable(name, header[kept], columns[kept], list(rows), has_row_names)


def split_table(
    lines: list[str], is_row: Test, is_header: Test, ids: Container[str] = ()
) -> tuple[list[Line], Cells, Iterator[Line]]:
    """The titles, the header, and the rows one by one. No comment begins with one of ``ids``."""

    def is_comment(cells: Cells) -> bool:
        first = next(filter(None, cells))
        return bool(_COMMENT.match(first)) and first not in ids

    split, above, top = _split(lines, is_row, is_header), [], []
    for number, cells in split:
        if is_row(cells) and not (is_header(cells) or is_comment(cells)):
            top = [(number, cells), *islice(split, 50)]
            break
        if is_header(cells) or not is_comment(cells):
            above.append((number, cells))
    rows = [cells for _, cells in top if not is_comment(cells)]
    known = [at for at, (_, cells) in enumerate(above) if is_header(cells)]
    could_be_rows = [cells[0] in ids or _is_like_rows(cells, rows) for _, cells in above]
    # A header that the reader does not know is the first line that heads nearly every column.
    fewest = max((_filled(cells) - 1 for cells in rows), default=0)
    most = max(map(len, rows), default=0)
    wide = [at for at, (_, cells) in enumerate(above) if fewest <= _filled(cells) <= most]
    if candidates := known or [at for at in wide if not could_be_rows[at]]:
        enough = fewest + 1 if known else 2  # A title has fewer cells.
        at = min(candidates, key=lambda x: (is_comment(above[x][1]), _filled(above[x][1]) < enough))
        titles, header, below = above[:at], above[at][1], above[at + 1 :]
    else:
        at = [*could_be_rows, True].index(True)
        titles, header, below = above[:at], [], above[at:]
    # Files that were joined repeat their header.
    body = chain(below, top, split)
    return titles, header, (line for line in body if line[1] != header and not is_comment(line[1]))


def plain_headings(cells: Cells) -> Cells:
    """R's ``X.log10.pvalue.`` and MACS's ``-log10(pvalue)`` both become ``log10pvalue``."""
    lower = (cell[:100].lower() for cell in cells[:MAX_COLUMNS])
    return [re.sub(r"^x[.\d]+|^-10|[^a-z\d]", "", cell) for cell in lower]


def columns_headed(headings: Cells, patterns: str) -> list[int]:
    """The columns whose plain headings fit the first of some patterns that any heading fits."""
    for pattern in patterns.split():
        if columns := [at for at, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return columns
    return []


def floats(cells: Sequence[str]) -> NDArray[np.float64]:
    """Numbers of which none may be missing."""
    with suppress(ValueError):
        return np.array(cells, float)
    try:
        return np.array(_plain_numbers(cells), float)
    except ValueError as error:
        wrong = str(error).partition(": ")[2][:60]
        hint = "; write decimals with a point" if "," in wrong else ""
        raise InputError(f"{wrong} is not a number{hint}") from None


def _plain_numbers(cells: Sequence[str]) -> Sequence[str]:
    """Numbers without their commas, if the cells show what those mean. 1,500 alone does not."""
    cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
    with_commas = [cell for cell in cells if "," in cell]
    if not all(map(_THOUSANDS.fullmatch, with_commas)):  # As R's write.csv2 writes them.
        return [cell.replace(",", ".") for cell in cells]
    if with_commas and any(re.search(r"\.\d", cell) for cell in cells):
        return [cell.replace(",", "") for cell in cells]
    return cells


def _filled(cells: Cells) -> int:
    return len(cells) - cells.count("")


def _is_like_rows(cells: Cells, rows: list[Cells]) -> bool:
    """Whether a line has the same cell as another row in some column, or a number as that has."""
    pairs = (pair for row in rows if row != cells for pair in zip(cells, row, strict=False))
    return all(len(row) == 1 for row in rows) or any(
        a and (a == b or (NUMBER.fullmatch(a) and NUMBER.fullmatch(b))) for a, b in pairs
    )


def _split(lines: list[str], is_row: Test, is_header: Test) -> Iterator[Line]:
    """Each line that is not blank, at the delimiter that gives the most rows.

    Spaces are part of so many cells that they must do twice as well. But any row that lacks the
    delimiter and fits when split at white space, as lines typed by hand do, is split so.
    """
    sample = lines[:50] + lines[:: 1 + len(lines) // 200]

    def merit(mark: str) -> tuple[float, int]:
        rows = [_cells(line, mark) for line in sample]
        fitting = sum(bool(is_row(cells)) for cells in rows) / (2 if mark == " " else 1)
        if any(map(is_header, rows)):
            fitting = 3 * fitting + 1
        return fitting, sum(len(cells) > 1 for cells in rows) if fitting and mark != " " else 0

    delimiter = max("\t,; ", key=merit)
    for number, line in enumerate(lines, 1):
        cells = _cells(line, "\t" if delimiter == " " and "\t" in line else delimiter)
        if any(cells):
            if len(cells) < 3 and not is_row(cells) and is_row(typed := _cells(line, " ")):
                cells = typed
            yield number, cells


def _cells(line: str, delimiter: str) -> Cells:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error:  # Its quotes are not those of a table with this delimiter.
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
    return [cell.strip() for cell in cells]
