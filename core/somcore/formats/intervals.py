"""Tables of intervals: BED and GFF, or any table whose columns can be found by their headings.

Whatever the file's convention, an `Interval` follows BED's: it counts from 0, excludes its end,
and is in forward coordinates.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from operator import not_
from statistics import mode
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats import layouts
from somcore.formats.layouts import REGION, STRANDS, Span, column_of, most, role_of, whole
from somcore.formats.tables import MISSING, NUMBER, Cells, TextTable, plain_headings, read_table
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_lines

_SAMPLE_ROWS = 200  # Columns are judged from about this many rows, spread over the file.
_HIGHEST_CHROMOSOME = 99  # What tells a column of numbered chromosomes from one of starts.
_POSITIONS = ("sequence", "start", "end")
_GFF = ["seqid", "source", "name", "start", "end", "score", "strand", "phase"]
# Headings that only tables which count from 1 have: those of GRanges, MACS, FIMO and GFF.
_FROM_ONE = {"seqnames", "space", "abssummit", "motifaltid", "phase", "frame"}
_ONLY_HOMER = re.compile(r"(peakid|name)cmd|normalizedtagcount|focusratio")
_ANNOUNCED = {name.lower(): name for name in ("narrowPeak", "broadPeak", "gappedPeak", "BED12")}
_ANNOUNCED |= dict.fromkeys(["gff", "gff3", "gtf"], "GFF")


class Interval(NamedTuple):
    """One row. ``score`` is as written, and ``place`` names the file and the line."""

    sequence: str
    start: int
    end: int
    name: str
    score: str
    strand: int
    place: str


class IntervalFile(NamedTuple):
    """A file's rows, which may start below 0, and what is known of its columns.

    The table's header has the plain headings of the file, or those that its ``format`` implies.
    ``origin`` is the number that the file gives to a first base.
    """

    rows: list[Interval]
    table: TextTable
    kinds: Cells
    format: str
    origin: int


def read_intervals(source: Source, ids: Container[str] = ()) -> IntervalFile:
    """``ids``, the sequences that the file may name, help to find its columns."""
    table, announced = _read(source, ids)
    if not table.lines:
        return IntervalFile([], table, [], "BED", 0)
    step = 1 + len(table.lines) // _SAMPLE_ROWS
    is_commented = table.header[0].startswith("#")
    sample = replace(table, columns=[cells[::step] for cells in table.columns])
    headings = _headed_positions(sample, ids) or _implied_positions(sample, announced, ids)
    table = replace(table, header=headings)
    if is_split := not _position_columns(headings):
        table = _with_regions_split(table, headings.index("region"))
    positions = [table.columns[column] for column in _position_columns(table.header)]
    places = list(map(table.place, range(len(table.lines))))
    spans = list(map(_span, places, *positions))
    kinds = [layouts.kind_of(cells[::step], spans[::step]) for cells in table.columns]
    found = _beyond_bed(table, kinds, is_commented)
    format, headings = found or layouts.recognise(table, kinds, announced)
    table = replace(table, header=headings)

    origin = int(is_split or format in ("GFF", "HOMER") or bool(_FROM_ONE.intersection(headings)))
    if (length := column_of(headings, "length")) is not None:  # It shows if both ends are included.
        pairs = zip(table.columns[length][::step], spans[::step], strict=True)
        excess = mode((whole(cell) or -1) - end + start for cell, (_, start, end) in pairs)
        origin = excess if excess in (0, 1) else origin
    names, scores = _as_in_bed(table, "name", 1), _as_in_bed(table, "score", 2)
    rest = zip(names, scores, _strands(table, format), places, strict=True)
    rows = [
        Interval(sequence, start - origin, end, *others)
        for (sequence, start, end), others in zip(spans, rest, strict=True)
    ]
    return IntervalFile(rows, table, kinds, format, origin)


def _read(source: Source, ids: Container[str]) -> tuple[TextTable, str | None]:
    """The table, and the format that its track line, GFF's first line or its suffix announces."""
    name, lines = name_of(source), read_lines(source)
    said = re.findall(r'^"?(?:track\b.*\btype=\W*|##(?=gff))(\w+)', "\n".join(lines[:99]), re.M)
    suffix = re.findall(r"\.(\w+?)(?:\.txt|\.[ct]sv)?(?:\.b?gz|\.bz2|\.xz|\.zst)?$", name)
    announced = next(filter(None, (_ANNOUNCED.get(word.lower()) for word in said + suffix)), None)
    if "".join(lines[:99]).lstrip().startswith(">"):
        raise InputError(f"{name}: this is FASTA, not BED")
    ends = ("##FASTA", ">") if announced == "GFF" else "##FASTA"
    lines = list(takewhile(lambda line: not line.startswith(ends), lines))

    def is_header(cells: Cells) -> bool:
        numbers = list(dropwhile(not_, cells))  # As pandas heads columns without names.
        if len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))):
            return cells[0] not in ids
        return len(cells) > 2 and bool(_position_columns(plain_headings(cells)))

    return read_table(name, lines, _is_row, is_header, ids), announced


def _is_row(cells: Cells) -> bool:
    """The commas in BED12's lists also seem to split a row that is delimited by spaces."""
    words = cells[0].split()
    has_numbers = any(map(_are_numbers, cells[1:], cells[2:]))
    is_whole = has_numbers and not any(map(_are_numbers, words[1:], words[2:]))
    return is_whole or any(map(REGION.fullmatch, cells[:2]))


def _are_numbers(*cells: str) -> bool:
    return all(map(NUMBER.fullmatch, cells))


def _position_columns(headings: Cells) -> tuple[int, ...]:
    """The columns of sequence, start and end; none if these headings do not name them."""
    sequence, start, end = (column_of(headings, role) for role in _POSITIONS)
    if (not start and sequence is None) or start is None or end is None:
        return ()
    return start - 1 if sequence is None else sequence, start, end


def _headed_positions(sample: TextTable, ids: Container[str]) -> Cells | None:
    """The plain headings, if they name the positions."""
    headings = plain_headings(sample.header)
    if not (named := [sample.columns[at] for at in _position_columns(headings)]):
        return None
    if sample.has_row_names and not most(map(_are_numbers, *named[1:])):
        return [*headings[1:], ""]  # It is the last column that lacks a heading.
    # A comment may only seem to be a header.
    return None if sample.header[0].startswith("#") and not _are_intervals(named, ids) else headings


def _implied_positions(sample: TextTable, announced: str | None, ids: Container[str]) -> Cells:
    """Plain headings, of which three name the interval or one is its "region", by the cells."""
    columns, width = sample.columns, len(sample.columns)
    if width > 4 and (announced == "GFF" or most(map(_is_gff, zip(*columns, strict=True)))):
        return (_GFF + [""] * width)[:width]
    # A header may name the positions in words that we do not know, and still name the rest.
    headings = ["" if role_of(x) in _POSITIONS else x for x in plain_headings(sample.header)]
    shifts = [at for at in range(min(width - 2, 3)) if _are_intervals(columns[at : at + 3], ids)]
    regions = [at for at, cells in enumerate(columns[:2]) if most(map(REGION.fullmatch, cells))]
    if regions and not (shifts or ids):
        return [*headings[: regions[0]], "region", *headings[regions[0] + 1 :]]
    if width < 3:
        raise InputError(f"{sample.name}: this is not BED: no row has an id, a start and an end")
    # Where chromosomes are numbers, row names, chromosome and start pass for an interval too.
    if (sample.is_numbered or len(set(columns[0])) == len(columns[0])) and not ids:
        shifts.reverse()
    shift = max(shifts or [0], key=lambda at: sum(cell in ids for cell in columns[at]))
    return [*headings[:shift], "chr", "start", "end", *headings[shift + 3 :]]


def _are_intervals(columns: list[Sequence[str]], ids: Container[str]) -> bool:
    return most(
        (name in ids or (whole(name) or 0) <= _HIGHEST_CHROMOSOME)
        and (first := whole(start)) is not None
        and first <= (whole(end) or -1)
        for name, start, end in zip(*columns, strict=True)
    )


def _is_gff(cells: Sequence[str]) -> bool:
    if len(cells) < 7 or _are_numbers(cells[2]) or not _are_numbers(*cells[3:5]):
        return False
    return cells[6].lower() in STRANDS and set(cells[7:8]) <= {"0", "1", "2", *MISSING}


def _with_regions_split(table: TextTable, column: int) -> TextTable:
    """Put ``chr1:101-300`` in three columns. It counts from 1, as in genome browsers."""
    parts = []
    for row, cell in enumerate(table.columns[column]):
        if not (region := REGION.fullmatch(cell)):
            raise table.misfit(row, column, "a region such as chr1:101-300")
        parts.append(region.groups())
    header, columns = table.header.copy(), table.columns.copy()
    del header[column], columns[column]
    columns[:0] = zip(*parts, strict=True)
    return replace(table, header=["chr", "start", "end", *header], columns=columns)


def _span(place: str, sequence: str, first: str, last: str) -> Span:
    start, end = whole(first), whole(last)
    if UNDECODED in sequence:
        raise InputError(f"{place}: {NOT_UTF8}")
    if start is None or end is None or not sequence:
        if sequence and _are_numbers(first, last):
            wrong = first if start is None else last
            raise InputError(f"{place}: {wrong!r} is not a position; write a whole number, in full")
        raise InputError(
            f"{place}: a row needs a sequence id, a start and an end, not "
            f"{f'{sequence} {first} {last}'.strip()[:80]!r}; unless it begins with them, head "
            "those columns chr, start and end"
        )
    if end < start:
        raise InputError(f"{place}: the end, {end}, comes before the start, {start}")
    return sequence, start, end


def _beyond_bed(table: TextTable, kinds: Cells, is_commented: bool) -> tuple[str, Cells] | None:
    """GFF; or HOMER's tables and featureCounts', which begin with an id, interval and strand."""
    headings = table.header
    if headings[:5] == _GFF[:5]:
        return "GFF", headings
    sequence, _, end = _position_columns(headings)
    begins_with_id = (sequence, end) == (1, 3) and role_of(headings[0]) in (None, "name")
    if begins_with_id and not any(headings[4:]) and kinds[4:5] in (["flag"], ["sign"]):
        return "HOMER", ["name", *headings[1:4], "strand", "score", *headings[6:]][: len(headings)]
    has_id = {"peakid", "geneid"} & {*headings[:sequence]} or {"peakid", "peakscore"} <= {*headings}
    is_named = (has_id and "start" in headings) or any(map(_ONLY_HOMER.match, headings))
    # Under an ordinary header, only the 0s and 1s tell HOMER's table from anybody's.
    if begins_with_id and headings[4:5] == ["strand"]:
        is_named = is_named or is_commented or (kinds[4] == "flag" and "-1" not in table.columns[4])
    return ("HOMER", headings) if is_named else None


def _as_in_bed(table: TextTable, role: str, step: int) -> Sequence[str]:
    """The cells of a role's column, or else of the one that is ``step`` after the end."""
    column, usual = column_of(table.header, role), _position_columns(table.header)[2] + step
    if column is None and usual < len(table.header) and not role_of(table.header[usual]):
        column = usual
    return [""] * len(table.lines) if column is None else table.columns[column]


def _strands(table: TextTable, format: str) -> list[int]:
    if (column := column_of(table.header, "strand")) is None:
        return [0] * len(table.lines)
    cells, spellings = [cell.lower().removeprefix("'") for cell in table.columns[column]], STRANDS
    # Without a -1, a 1 is HOMER's minus strand if there are 0s too, or if the table is HOMER's.
    numbers = {cell: STRANDS.get(cell) for cell in set(cells) if NUMBER.fullmatch(cell)}
    if {*numbers.values(), *([0, 1] if format == "HOMER" else [])} == {0, 1}:
        spellings = STRANDS | {cell: -1 if number else 1 for cell, number in numbers.items()}
    if wrong := [row for row, cell in enumerate(cells) if cell not in spellings]:
        raise table.misfit(wrong[0], column, "a strand such as +, - or '.'")
    return [spellings[cell] for cell in cells]
