"""Peaks with their summits, strongest first, from BED's relatives and from callers' tables."""

import logging
import math
import re
from contextlib import suppress
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats import layouts
from somcore.formats.intervals import Interval, IntervalTable, read_table
from somcore.formats.layouts import NUMBER, REGION, Row, given, role_of, whole
from somcore.formats.text import MISSING, Source, name_of, some_of, with_decimal_points

logger = logging.getLogger(__name__)

_STRENGTHS = ("signal", "pvalue", "score", "qvalue")  # The order in which they rank peaks.

Blocks = tuple[tuple[int, int], ...]


class Peak(NamedTuple):
    """A peak in BED's coordinates. It may reach past either end of its chromosome.

    ``number`` is its place in the file, from 0. ``blocks`` has the start and end of each exon of a
    spliced peak, and is empty for any other.
    """

    chromosome: str
    start: int
    end: int
    summit: int | None
    strand: int
    place: str
    name: str
    number: int
    blocks: Blocks


def read_peak_file(source: Source, *, strongest: int | None = None) -> list[Peak]:
    """All peaks, by signal, then p-value, score and q-value, and then as in the file.

    If the caller will keep only the ``strongest`` few, a file whose measure of strength is
    uncertain is refused.
    """
    name, table = name_of(source), read_table(source)
    if not table.rows:
        raise InputError(f"{name}: it holds no peak")
    rows, summit, ranking = table.intervals(), _summit_column(table), _ranking(table)
    summits, blocks = _summits(table, rows, summit), _blocks(table, rows)
    unused = [str(column + 1) for column in _unknown_numbers(table) if column != summit]
    if not ranking and strongest and strongest < len(rows):
        if unused:  # The file's order may stand for strength, unless one of these might instead.
            raise InputError(
                f"{name}: to keep the strongest peaks, head the column of their strength 'signal', "
                f"'score' or 'pvalue', under a header with chr, start and end; "
                f"it may be column {' or '.join(unused[:5])}"
            )
        logger.warning("%s gives no strengths, so its first %d peaks are used", name, strongest)

    tops, minus = len(rows) - summits.count(None), sum(row.strand < 0 for row in rows)
    said = [
        f"{len(rows):,} peaks, read as {table.format}, counting from {table.origin}",
        f"{tops:,} summits in column {summit + 1}" if summit is not None and tops else "no summits",
        f"{minus:,} on the minus strand" if any(row.strand for row in rows) else "no strands",
        f"{sum(map(bool, blocks)):,} spliced, of which the blocks are used" * any(blocks),
        f"ranked by column {next(iter(ranking)) + 1}" if ranking else "in the file's order",
        f"unused numbers in column {some_of(unused)}" * bool(unused),
    ]
    logger.info("%s: %s.", name, "; ".join(filter(None, said)))
    peaks = [
        Peak(*row[:3], summits[number], row.strand, row.place, row.name, number, blocks[number])
        for number, row in enumerate(rows)
    ]
    keys = list(zip(*ranking.values(), strict=True)) or [()] * len(peaks)
    return sorted(peaks, key=lambda peak: keys[peak.number], reverse=True)


def _summit_column(table: IntervalTable) -> int | None:
    """The column with a heading for summits, or else the one with a position inside each peak."""
    if (column := table.column("summit")) is not None:
        if table.headings[column] not in ("peak", "offset"):
            return column
        # Away from narrowPeak's other columns, these may head peaks' numbers or anything else.
        is_narrow_peak = {"signal", "pvalue", "qvalue"}.intersection(map(role_of, table.headings))
        has_numbers = any(map(NUMBER.fullmatch, given(table.sample, column)))
        if is_narrow_peak and has_numbers and layouts.could_be_offsets(table.sample, column):
            return column

    def holds_positions(column: int) -> bool:
        inside = sum(row.start < (whole(row.cells[column]) or 0) < row.end for row in table.sample)
        # Under a heading that we do not know, positions that are mostly inside may be a gene's.
        needed = len(given(table.sample, column)) * (1 if table.headings[column] else 0.9)
        return inside >= max(needed, layouts.TELLING_ROWS)

    columns = [at for at, each in enumerate(table.headings) if role_of(each) in (None, "name")]
    inside = list(filter(holds_positions, columns))
    return inside[0] if len(inside) == 1 else None


def _unknown_numbers(table: IntervalTable) -> list[int]:
    """The columns after the end that hold numbers, and might be strengths or summits."""
    after = range((table.column("end") or 0) + 1, len(table.headings))
    unknown = (at for at in after if role_of(table.headings[at]) in (None, "summit"))
    values = {column: set(given(table.sample, column)) for column in unknown}
    return [at for at, cells in values.items() if len(cells) > 1 and layouts.are_numbers(*cells)]


def _summits(table: IntervalTable, rows: list[Interval], column: int | None) -> list[int | None]:
    """A column of summits holds positions, or offsets from each peak's start."""
    if column is None:
        return [None] * len(table.rows)
    heading = table.headings[column]
    written = [(_summit(row, column), row) for row in table.rows]
    stated = [(value, row) for value, row in written if value is not None]
    as_positions = sum(row.start <= value <= row.end for value, row in stated)
    as_offsets = sum(value <= row.end - row.start for value, row in stated)
    # The heading decides for peaks that begin near 0, where both may fit.
    are_positions = as_positions > as_offsets - (not re.search("offset|rel|start|^peak$", heading))
    are_positions &= heading != "summitoffset" or as_positions >= layouts.TELLING_ROWS
    # MACS counts from 1 whatever was since done to the starts; and MACS 1, its offsets too.
    is_from_macs = heading == "abssummit" or (heading == "summit" and "tags" in table.headings)
    origin = 1 if is_from_macs else table.origin * are_positions
    summits: list[int | None] = []
    for (value, row), interval in zip(written, rows, strict=True):
        summit = None if value is None else value - origin + (not are_positions) * interval.start
        if summit is not None and not interval.start - origin <= summit <= interval.end:
            kind = "position" if are_positions else "offset"
            raise InputError(f"{row.place}: the summit, at {kind} {value}, is outside the peak")
        summits.append(summit)
    return summits


def _summit(row: Row, column: int) -> int | None:
    cell = row.cells[column]
    if (value := whole(cell.removesuffix(".5"))) is not None:  # It may be between two bases.
        return None if value < 0 else value
    if region := REGION.fullmatch(cell):  # SEACR's highest stretch.
        return sum(whole(end) or 0 for end in region.group(2, 3)) // 2
    if cell in MISSING:
        return None
    raise row.misfit(column, "a summit, as a whole number")


def _blocks(table: IntervalTable, rows: list[Interval]) -> list[Blocks]:
    """The exons of each peak. The blocks of gappedPeak, which has no strands, are only drawn."""
    columns = [table.column(f"block{part}") for part in ("count", "sizes", "starts")]
    is_gapped = table.announced == "gappedPeak" or (
        table.column("signal") is not None and not any(row.strand for row in rows)
    )
    if is_gapped or columns[1:] == [None, None]:
        return [()] * len(table.rows)
    blocks: list[Blocks] = []
    for row, count, *lists in zip(rows, *map(table.cells, columns), strict=True):
        sizes, starts = ([whole(item) for item in re.findall("[^, ]+", each)] for each in lists)
        exons = tuple(
            (row.start + start, row.start + start + size)
            for start, size in zip(starts, sizes, strict=False)
            if start is not None and size is not None and 0 <= start < start + size
        )
        is_complete = len(exons) == len(sizes) == len(starts) == (whole(count) or len(exons))
        is_within = is_complete and exons and max(end for _, end in exons) <= row.end
        if not (is_within or MISSING.issuperset(lists)):
            raise InputError(
                f"{row.place}: the blocks' sizes {lists[0][:40]!r} and starts {lists[1][:40]!r} "
                f"do not give {count or 'any'} blocks within the peak"
            )
        blocks.append(exons if len(exons) > 1 else ())
    return blocks


def _ranking(table: IntervalTable) -> dict[int, list[float]]:
    """The columns that tell peaks' strengths apart, with their values. Higher is stronger."""
    columns = [column for column in map(table.column, _STRENGTHS) if column is not None]
    strengths = {
        column: _strengths(_numbers(table, column), table.headings[column])
        for column in columns
        if any(map(NUMBER.match, given(table.sample, column)))  # Or what begins as one.
    }
    return {column: values for column, values in strengths.items() if len(set(values)) > 1}


def _strengths(values: list[float], heading: str) -> list[float]:
    """Missing values come last."""
    known = sorted(value for value in values if not math.isnan(value))
    is_probability = known[0] >= 0 and known[-1] <= 1
    if role_of(heading) in ("pvalue", "qvalue"):
        # narrowPeak's "pValue" is -log10 p, or -1 for none. MACS 1 gives its FDR in per cent.
        is_plain = "log" not in heading and (is_probability or heading == "fdr")
        lower_is_stronger = is_plain or (known[-1] <= 0 and known[0] != -1)
    else:  # CLIPper has p-values in BED's score column.
        lower_is_stronger = (
            heading == "score" and is_probability and 0 < known[len(known) // 2] < 0.01
        )
    sign = -1 if lower_is_stronger else 1
    return [-math.inf if math.isnan(value) else sign * value for value in values]


def _numbers(table: IntervalTable, column: int) -> list[float]:
    cells = table.cells(column)
    with suppress(ValueError):
        return list(map(float, cells))
    numbers = []
    for cell, row in zip(with_decimal_points(cells), table.rows, strict=True):
        try:
            numbers.append(math.nan if cell in MISSING else float(cell.removeprefix("<")))
        except ValueError:
            raise row.misfit(column, "a number such as 1200.5") from None
    return numbers
