"""Tables of intervals: BED and GFF, or any table whose columns can be found by their headings.

Whatever the file's convention, an `Interval` follows BED's: it counts from 0, excludes its end,
and is in forward coordinates.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_
from statistics import mode
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats import layouts
from somcore.formats.layouts import NUMBER, REGION, STRANDS, Cells, Row, column_of, role_of, whole
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_rows

MAX_COLUMNS = 1000  # Further ones are not looked at.

_SAMPLE_ROWS = 1000  # A layout is judged from about this many rows, spread over the file.
_COMMENT = re.compile(r"#(?!N/A|NULL!)|(track|browser)(\s|$)")  # A spreadsheet's #N/A is none.
# Headings that only tables which count from 1 have: those of GRanges, MACS, FIMO and GFF.
_FROM_ONE = {"seqnames", "space", "abssummit", "motifaltid", "phase", "frame"}


class Interval(NamedTuple):
    """One row. ``score`` is as written, and ``place`` names the file and the line."""

    sequence: str
    start: int
    end: int
    name: str
    score: str
    strand: int
    place: str


@dataclass(frozen=True)
class IntervalTable:
    """The rows of a file, all equally long, and what is known of its columns.

    ``headings`` are the file's own, or those that its ``format`` implies, or "". ``announced`` is
    the format that the file's name or track line gives. ``origin`` is the number of a first base.
    """

    rows: list[Row]
    sample: list[Row]
    headings: Cells
    format: str = "BED"
    announced: str | None = None
    origin: int = 0

    def column(self, role: str) -> int | None:
        return column_of(self.headings, role)

    def cells(self, column: int | None) -> Cells:
        """A column's cells; empty ones if there is no such column."""
        return ["" if column is None else row.cells[column] for row in self.rows]

    def intervals(self) -> list[Interval]:
        """Each row's interval, which may start below 0."""
        names, scores = self._as_in_bed("name", 1), self._as_in_bed("score", 2)
        strands = self._strands()
        return [
            Interval(row.sequence, row.start - self.origin, row.end, name, score, strand, row.place)
            for row, name, score, strand in zip(self.rows, names, scores, strands, strict=True)
        ]

    def _as_in_bed(self, role: str, step: int) -> Cells:
        """The cells of a role's column, or else of the one that is ``step`` after the end."""
        column, usual = self.column(role), (self.column("end") or 0) + step
        is_free = usual < len(self.headings) and not role_of(self.headings[usual])
        return self.cells(usual if column is None and is_free else column)

    def _strands(self) -> list[int]:
        column, spellings = self.column("strand"), STRANDS
        cells = [cell.lower().removeprefix("'") for cell in self.cells(column)]
        # Without a -1, a 1 is HOMER's minus strand if there are 0s too, or if the table is HOMER's.
        numbers = {cell: STRANDS.get(cell) for cell in set(cells) if NUMBER.fullmatch(cell)}
        if {*numbers.values(), *([0, 1] if self.format == "HOMER" else [])} == {0, 1}:
            spellings = STRANDS | {cell: -1 if number else 1 for cell, number in numbers.items()}
        for cell, row in zip(cells, self.rows, strict=True):
            if cell not in spellings:
                raise row.misfit(column or 0, "a strand such as +, - or '.'")
        return [spellings[cell] for cell in cells]


def read_table(source: Source, ids: Container[str] = ()) -> IntervalTable:
    """A file's rows and columns. ``ids``, the sequences that it may name, help to find those."""
    above, header, lines = _read_lines(source, ids)
    if not lines:
        return IntervalTable([], [], [])
    announced = layouts.announced_format(name_of(source), above)
    width = max(3, len(header), *map(len, lines.values()), len(layouts.GFF) * (announced == "GFF"))
    width = min(width, MAX_COLUMNS)
    for cells in lines.values():
        cells[width:] = [""] * (width - len(cells))

    step = 1 + len(lines) // _SAMPLE_ROWS
    written = list(lines.values())[::step]
    has_plain_header = bool(header) and not header[0].startswith("#")
    headings = layouts.place_header(written, _headings(header), announced, ids, has_plain_header)
    if is_split := "region" in headings and not layouts.position_columns(headings):
        headings = _split_regions(lines, headings)
    columns = layouts.position_columns(headings)
    rows = [_row(cells, place, columns) for place, cells in lines.items()]
    sample = rows[::step]
    format, headings = layouts.recognise(sample, headings, announced, has_plain_header)

    origin = int(is_split or format == "HOMER" or bool(_FROM_ONE.intersection(headings)))
    if (length := column_of(headings, "length")) is not None:  # It shows if both ends are included.
        excess = mode((whole(row.cells[length]) or -1) - row.end + row.start for row in sample)
        origin = excess if excess in (0, 1) else origin
    return IntervalTable(rows, sample, headings, format, announced, origin)


def _read_lines(source: Source, ids: Container[str]) -> tuple[Cells, Cells, dict[str, Cells]]:
    """The comments above the rows, the header, and each row by its place.

    The header is the last line above the rows that names the positions, or else the last.
    """
    name = name_of(source)
    comments: Cells = []
    header: Cells = []
    rows: dict[str, Cells] = {}
    # A line that looks like a damaged row is an error, unless a header below shows it is a title.
    is_headed, broken = False, None
    for number, written in read_rows(source, _fit):
        cells, place = written if written[0] else _trimmed(written), f"{name}, line {number}"
        is_id = cells[0] in ids
        is_comment = not is_id and _COMMENT.match(cells[0])
        is_fasta = not is_id and cells[0].startswith(">")
        is_in_gff = is_fasta and layouts.announced_format(name, comments) == "GFF"
        if cells[0] == "##FASTA" or is_in_gff:
            break
        if rows:  # Files that were joined repeat their header.
            if not (is_comment or cells == header):
                rows[place] = written if is_headed else cells
        elif is_fasta:
            raise InputError(f"{name}: this is FASTA, not BED")
        elif _names_positions(cells):
            header, is_headed, broken = cells, True, None
        elif is_comment:
            comments.append(" ".join(cells))
        elif not is_id and len(cells) > 2 and cells == list(map(str, range(len(cells)))):
            continue  # The header that pandas writes for columns without names.
        elif is_headed or _is_row(cells):
            rows[place] = written if is_headed else cells
        else:
            header = cells
            if is_id or any(map(NUMBER.fullmatch, cells[1:])):
                broken = broken or _not_an_interval(place, cells)
    if broken:
        raise broken
    if header and not rows and "start" not in "".join(header).lower():
        raise InputError(f"{name}: this is not BED: no row has a sequence id, a start and an end")
    return comments, header, rows


def _row(cells: Cells, place: str, columns: Sequence[int]) -> Row:
    sequence, first, last = cells[columns[0]], cells[columns[1]], cells[columns[2]]
    start, end = whole(first), whole(last)
    if UNDECODED in sequence:
        raise InputError(f"{place}: {NOT_UTF8}")
    if start is None or end is None or not sequence:
        if not (sequence and layouts.are_numbers(first, last)):
            raise _not_an_interval(place, [sequence, first, last])
        wrong = first if start is None else last
        raise InputError(f"{place}: {wrong!r} is not a position; write a whole number, in full")
    if end < start:
        raise InputError(f"{place}: the end, {end}, comes before the start, {start}")
    return Row(cells, place, sequence, start, end)


def _trimmed(cells: Cells) -> Cells:
    """A row without the empty cells that a spreadsheet may have on the left."""
    return list(dropwhile(not_, cells))


def _headings(cells: Cells) -> Cells:
    """R's ``X.log10.pvalue.`` and MACS's ``-log10(pvalue)`` both become ``log10pvalue``."""
    plain = (re.sub(r"^x[.\d]+|^-10|[^a-z\d]", "", cell.lower()) for cell in cells[:MAX_COLUMNS])
    return _trimmed(_trimmed(list(plain)[::-1])[::-1])


def _names_positions(cells: Cells) -> bool:
    return len(cells) > 2 and bool(layouts.position_columns(_headings(cells)))


def _is_row(cells: Cells) -> bool:
    has_region = any(map(REGION.fullmatch, cells[:2]))
    return has_region or any(map(layouts.are_numbers, cells[1:], cells[2:]))


def _fit(cells: Cells) -> int:
    """A header outweighs all rows, which the commas in BED12's lists can also seem to split."""
    if _is_row(_trimmed(cells)):
        return not (" " in cells[0] and _is_row(cells[0].split()))
    return _SAMPLE_ROWS * _names_positions(cells)


def _split_regions(lines: dict[str, Cells], headings: Cells) -> Cells:
    """Make ``chr1:101-300`` the first three columns. It counts from 1, as in genome browsers."""
    column = headings.index("region")
    for place, cells in lines.items():
        if not (region := REGION.fullmatch(cell := cells.pop(column))):
            raise InputError(f"{place}: {cell!r} is not a region such as chr1:101-300")
        cells[:0] = region.groups()
    return ["chr", "start", "end", *headings[:column], *headings[column + 1 :]]


def _not_an_interval(place: str, cells: Cells) -> InputError:
    return InputError(
        f"{place}: a row needs a sequence id, a start and an end, not "
        f"{' '.join(cells[:4]).strip()[:80]!r}; unless it begins with them, head those columns "
        "chr, start and end"
    )
