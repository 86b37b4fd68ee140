"""Tables of intervals: BED and GFF, or any table whose columns can be found by their headings.

Whatever the file's convention, an `Interval` follows BED's: it counts from 0, excludes its end,
and is in forward coordinates.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_rows

MAX_COLUMNS = 1000  # Further ones are not looked at.

# Headings are compared in lower case and without punctuation, since R rewrites that.
_SEQUENCE = (
    *("chr", "chrom", "chromosome", "seqnames", "seqname", "seqid", "sequencename", "contig"),
    *("chromosomename", "chromosomescaffoldname", "scaffold", "space"),
)
_START = ("start", "chromstart", "peakstart", "startposition", "startpos", "begin")
_END = ("end", "chromend", "peakend", "endposition", "endpos", "stop")
_LENGTH = ("width", "length")
_NAME = ("factor", "name", "motif", "motifid")
# Tables that count from 1: those of R's GRanges and IRanges, MACS, HOMER and FIMO.
_FROM_ONE = {"seqnames", "space", "abssummit", "normalizedtagcount", "motifaltid"}
# HOMER's other tables and featureCounts' SAF do too, and are known by their first heading.
_FROM_ONE_FIRST = re.compile(r"peakid|geneid|namecmd")

_GFF = ["seqid", "source", "name", "start", "end", "score", "strand", "phase"]

_SIGNS = {"+": 1, "-": -1, ".": 0, "*": 0, "?": 0, "\N{MINUS SIGN}": -1, "\N{EN DASH}": -1}
_UNDER_STRAND_HEADING = _SIGNS | {
    **dict.fromkeys(["1", "+1", "1.0", "plus", "forward", "f"], 1),
    **dict.fromkeys(["-1", "-1.0", "minus", "reverse", "r"], -1),
    **dict.fromkeys(["", "0", "0.0", "na", "nan", "none"], 0),
}

# Whole numbers as R ("1e+05"), pandas ("16.0") and people ("1,200") write them. A spreadsheet's
# "1.23E+08" has lost digits, and "1.200" may be 1200.
_WHOLE = re.compile(r"-?(\d{1,3}(,\d{3}){1,4}|\d{1,15}(\.00?)?|\d(\.\d+)?e\+[01]\d)", re.ASCII)
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?", re.ASCII)
REGION = re.compile(r"(\S+?)[:_-](\d[\d,]*)[_-](\d[\d,]*)", re.ASCII)
_COMMENT = re.compile(r"#|(track|browser)(\s|$)")
_SAMPLE_ROWS = 1000  # A layout is judged from about this many rows, spread over the file.
_HIGHEST_CHROMOSOME = 99  # What tells a column of numbered chromosomes from one of starts.

Cells = list[str]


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
class Table:
    """The rows of a file, all equally long, and what is known of its columns.

    Attributes
    ----------
    headings
        Each column's heading in lower case and without punctuation, or "" where it has none.
    start, end
        The columns of the positions.
    origin
        The number that the file gives to a sequence's first base, 0 or 1.
    """

    rows: list[Cells]
    places: list[str]
    headings: list[str]
    sequence: int = 0
    start: int = 1
    end: int = 2
    origin: int = 0

    def headed(self, *headings: str) -> int | None:
        """The column with the first of these headings that the table has."""
        return _column_headed(self.headings, headings)

    def cells(self, column: int | None) -> Cells:
        """A column's cells; empty ones if there is no such column."""
        if column is None or column >= len(self.headings):
            return [""] * len(self.rows)
        return [row[column] for row in self.rows]

    def sample(self, column: int) -> Cells:
        """Enough of a column's cells to judge it by, without the empty ones."""
        return [row[column] for row in _sample(self.rows) if column < len(row) and row[column]]

    def holds_strands(self, column: int) -> bool:
        """Whether most of a column's cells are signs such as ``+``."""
        cells = self.sample(column)
        return 2 * sum(cell in _SIGNS for cell in cells) > len(cells)

    def intervals(self) -> Iterator[Interval]:
        """Each row's interval, which may start below 0. Columns without a heading are BED's."""
        name, score = self.headed(*_NAME), self.headed("score")
        name = self.end + 1 if name is None else name
        score = self.end + 2 if score is None else score
        columns = self.rows, self.cells(name), self.cells(score), self._strands(), self.places
        for row, name_cell, score_cell, strand, place in zip(*columns, strict=True):
            sequence, first, last = row[self.sequence], row[self.start], row[self.end]
            if UNDECODED in sequence:
                raise InputError(f"{place}: {NOT_UTF8}")
            if not (
                sequence and ((first.isdecimal() and last.isdecimal()) or _are_numbers(first, last))
            ):
                raise _not_an_interval(place, row, has_header=self.headed(*_START) is not None)
            start, end = position(first, place) - self.origin, position(last, place)
            if end < start:
                raise InputError(f"{place}: the end, {end}, comes before the start, {first}")
            yield Interval(sequence, start, end, name_cell, score_cell, strand, place)

    def _strands(self) -> list[int]:
        if (column := self.headed("strand")) is None:
            # BED has the strand three columns after the end; HOMER one, and R's GRanges two.
            places = [self.end + step for step in ((1, 2, 3) if self.origin else (3, 2, 1))]
            column = next(filter(self.holds_strands, places), None)
            return [_SIGNS.get(cell, 0) for cell in self.cells(column or self.end + 3)]
        spellings = _UNDER_STRAND_HEADING
        if self.headings[0].startswith("peakid"):  # HOMER's other notation.
            spellings = spellings | {"0": 1, "1": -1}
        cells = self.cells(column)
        for cell, place in zip(cells, self.places, strict=True):
            if cell.lower() not in spellings:
                raise InputError(f"{place}: the strand should be +, - or '.', not {cell!r}")
        return [spellings[cell.lower()] for cell in cells]


def read_table(source: Source, ids: Container[str] = ()) -> Table:
    """A file's rows without comments, titles and header, and where their intervals stand."""
    header, rows, places = _header_and_rows(source, ids)
    if not rows:
        return Table([], [], [])
    sample = _sample(rows)
    width = min(max(3, *map(len, sample)), MAX_COLUMNS)
    for row in rows:
        row[width:] = [""] * (width - len(row))

    if header and (shift := _shift(sample, _position_columns(header), ids)) is not None:
        # R gives its row names no heading, so that the header stands too far to the left.
        sequence, start, end = (column + shift for column in _position_columns(header))
        headings = ([""] * shift + header + [""] * width)[:width]
        origin = _origin(sample, headings, start, end)
    elif all(map(_is_gff, sample)):
        sequence, start, end, origin, headings = 0, 3, 4, 1, (_GFF + [""] * width)[:width]
    elif (shift := _shift(sample, (0, 1, 2), ids)) is None and not ids and _has_region(sample[0]):
        return _split_regions(rows, places, header)
    else:
        sequence, start, end = (column + (shift or 0) for column in (0, 1, 2))
        # A header may name the positions in words that we do not know, and still name the rest.
        is_aligned = len(header) in (width, width - sequence)
        is_named = is_aligned and not re.fullmatch(r"(v|x|column)?\d*", header[0])
        headings = ([""] * width + (header if is_named else []))[-width:]
        origin = _origin(sample, headings, start, end)
    return Table(rows, places, headings, sequence, start, end, origin)


def position(text: str, place: str) -> int:
    """The whole number in a cell, however R, pandas or a person wrote it."""
    if len(text) < 16 and text.isdecimal():
        return int(text)
    if _WHOLE.fullmatch(text) and (value := float(text.replace(",", ""))).is_integer():
        return int(value)
    raise InputError(f"{place}: {text!r} is not a position; write a whole number from 0, in full")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, in any notation."""
    return bool(_NUMBER.fullmatch(cell))


def _header_and_rows(source: Source, ids: Container[str]) -> tuple[Cells, list[Cells], list[str]]:
    """The header is the last line above the rows that names the positions, or else the last."""
    name = name_of(source)
    header: Cells = []
    rows: list[Cells] = []
    places: list[str] = []
    # A line that looks like a damaged row is an error, unless a header below shows it is a title.
    title, broken = None, None
    for number, written in read_rows(source, _is_header_or_row):
        cells = written if written[0] else _trimmed(written)
        is_comment = cells[0] not in ids and _COMMENT.match(cells[0])
        if rows:  # Files that were joined repeat their header.
            if not (is_comment or cells == title):
                rows.append(cells)
                places.append(f"{name}, line {number}")
        elif cells[0].startswith(">") and cells[0] not in ids:
            raise InputError(f"{name}: this is FASTA, not BED")
        elif _position_columns(headings := _headings(cells)):
            header, title, broken = headings, cells, None
        elif is_comment or (_numbers_columns(cells) and cells[0] not in ids):
            continue
        elif _is_row(cells) or _position_columns(header):
            rows, places = [cells], [f"{name}, line {number}"]
        else:
            header, title = headings, cells
            if cells[0] in ids or any(map(is_number, cells[1:])):
                broken = broken or _not_an_interval(f"{name}, line {number}", cells)
    if broken:
        raise broken
    if header and not rows and "start" not in "".join(header):
        raise InputError(f"{name}: this is not BED: no row has a sequence id, a start and an end")
    return header, rows, places


def _sample(rows: list[Cells]) -> list[Cells]:
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]


def _trimmed(cells: Cells) -> Cells:
    """A row without the empty cells that a spreadsheet may have on the left."""
    return list(dropwhile(not_, cells))


def _headings(cells: Cells) -> Cells:
    """R's ``X.log10.pvalue.`` and MACS's ``-log10(pvalue)`` both become ``log10pvalue``."""
    return _trimmed([re.sub(r"^x[.\d]+|^-10|[^a-z\d]", "", cell.lower()) for cell in cells])


def _column_headed(headings: Cells, wanted: Sequence[str]) -> int | None:
    return next((headings.index(heading) for heading in wanted if heading in headings), None)


def _position_columns(headings: Cells) -> tuple[int, ...]:
    """The columns of sequence, start and end; none if these headings do not name them."""
    sequence, start, end = (_column_headed(headings, each) for each in (_SEQUENCE, _START, _END))
    if (not start and sequence is None) or start is None or end is None:
        return ()
    return start - 1 if sequence is None else sequence, start, end


def _numbers_columns(cells: Cells) -> bool:
    """Whether this is the header that pandas writes for columns without names: 0, 1, 2, ..."""
    return len(cells) > 2 and cells == [str(column) for column in range(len(cells))]


def _is_row(cells: Cells) -> bool:
    return any(map(_are_numbers, cells[1:], cells[2:])) or _has_region(cells)


def _is_header_or_row(written: Cells) -> bool:
    cells = _trimmed(written)
    return _is_row(cells) or bool(_position_columns(_headings(cells)))


def _are_numbers(start: str, end: str) -> bool:
    return is_number(start) and is_number(end)


def _is_gff(row: Cells) -> bool:
    return (
        len(row) >= 8
        and not _are_numbers(*row[1:3])
        and not is_number(row[2])
        and _are_numbers(*row[3:5])
        and row[6] in _SIGNS
        and row[7] in (".", "0", "1", "2")
    )


def _has_region(cells: Cells) -> bool:
    return any(map(REGION.fullmatch, cells[:2]))


def _shift(sample: list[Cells], columns: Sequence[int], ids: Container[str]) -> int | None:
    """How many columns of row names or ids stand before ``columns``; None if no number fits."""
    if not columns:
        return None
    sequence, start, end = columns

    def cells(column: int) -> Cells:
        return [row[column] for row in sample]

    def share(pattern: re.Pattern[str], shift: int) -> float:
        pairs = zip(cells(start + shift), cells(end + shift), strict=True)
        return sum(all(map(pattern.fullmatch, pair)) for pair in pairs) / len(sample)

    pattern = _WHOLE if _has_region(sample[0]) else _NUMBER
    shifts = range(min(3, len(sample[0]) - max(columns)))
    fitting = [shift for shift in shifts if share(pattern, shift) >= 0.5]
    if ids or len(fitting) < 2:
        return max(
            fitting,
            key=lambda shift: sum(map(ids.__contains__, cells(sequence + shift))),
            default=None,
        )
    # Where chromosomes are numbers, row names followed by chromosome and start pass for BED too.
    first, second = fitting[:2]
    names, chromosomes = cells(sequence + first), cells(sequence + second)
    is_shifted = (
        len(set(names)) == len(names)
        and all(int(cell) <= _HIGHEST_CHROMOSOME for cell in chromosomes if cell.isdecimal())
        and share(_WHOLE, second) == 1
        and all(
            position(row[start + second], "") <= position(row[end + second], "") for row in sample
        )
    )
    return second if is_shifted else first


def _origin(sample: list[Cells], headings: Cells, start: int, end: int) -> int:
    """A column of lengths shows whether both ends are included. Failing that, the layout does."""
    has_header = any(headings)
    length = _column_headed(headings, _LENGTH) if has_header else end + 1
    if length is not None and length < len(headings):
        triples = [(row[start], row[end], row[length]) for row in sample]
        numbers = [
            [int(cell) for cell in cells]
            for cells in triples
            if all(map(str.isdecimal, cells)) and len("".join(cells)) < 40
        ]
        if (excess := {size - (last - first) for first, last, size in numbers}) in ({0}, {1}):
            return excess.pop()
    if has_header:
        return int(bool(_FROM_ONE.intersection(headings) or _FROM_ONE_FIRST.match(headings[0])))
    is_homer = start == 2 and len(headings) > 4 and all(row[4] in ("+", "-") for row in sample)
    return int(is_homer)


def _split_regions(rows: list[Cells], places: list[str], header: Cells) -> Table:
    """Give ``chr1:101-300`` three columns. It counts from 1, as in genome browsers."""
    column = 0 if REGION.fullmatch(rows[0][0]) else 1
    headings = ([""] * len(rows[0]) + header)[-len(rows[0]) :]
    for row, place in zip(rows, places, strict=True):
        if not (region := REGION.fullmatch(row[column])):
            raise InputError(f"{place}: {row[column]!r} is not a region such as chr1:101-300")
        row[: column + 1] = region.groups()
    return Table(rows, places, ["chr", "start", "end", *headings[column + 1 :]], origin=1)


def _not_an_interval(place: str, cells: Cells, *, has_header: bool = False) -> InputError:
    shown = " ".join(cells if has_header else cells[:3]).strip()[:80]
    if has_header:
        return InputError(
            f"{place}: the row lacks a sequence, start or end under the headings: {shown!r}"
        )
    return InputError(
        f"{place}: a BED row begins with an id, a start and an end, not {shown!r}; "
        "in another layout, head those columns chr, start and end"
    )
