"""Peaks with their summits, strongest first, from BED's relatives and from callers' tables."""

import logging
import math
import re
from statistics import median
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats import layouts
from somcore.formats.intervals import IntervalFile, read_intervals
from somcore.formats.layouts import REGION, TELLING_ROWS, column_of, role_of, whole
from somcore.formats.tables import MISSING, NUMBER, TextTable
from somcore.formats.text import Source, some_of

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
    blocks: Blocks = ()


def read_peak_file(source: Source, *, strongest: int | None = None) -> list[Peak]:
    """All peaks, by signal, then p-value, score and q-value, and then as in the file.

    If the caller will keep only the ``strongest`` few, a file whose measure of strength is
    uncertain is refused.
    """
    file = read_intervals(source)
    rows, table, name = file.rows, file.table, file.table.name
    if not rows:
        raise InputError(f"{name}: it holds no peak")
    summit, ranking = _summit_column(file), _ranking(table)
    summits = [None] * len(rows) if summit is None else _summits(file, summit)
    blocks = _blocks(file)
    unused = [
        str(at + 1)
        for at in range((column_of(table.header, "end") or 0) + 1, len(table.header))
        if at != summit and role_of(table.header[at]) in (None, "summit")
        if file.kinds[at] in layouts.NUMBER_KINDS and len(set(table.columns[at]) - MISSING) > 1
    ]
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
        f"{len(rows):,} peaks, read as {file.format}, counting from {file.origin}",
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


def _summit_column(file: IntervalFile) -> int | None:
    """The column with a heading for summits, or else the one with a place inside each peak."""
    headings = file.table.header
    if (column := column_of(headings, "summit")) is not None:
        # Away from narrowPeak's other columns, these may head peaks' numbers or anything else.
        is_vague = headings[column] in ("peak", "offset")
        is_narrow_peak = {"signal", "pvalue", "qvalue"}.intersection(map(role_of, headings))
        if not is_vague or (is_narrow_peak and file.kinds[column] in layouts.SUMMIT_KINDS):
            return column

    def holds_summits(column: int) -> bool:
        kind, cells = file.kinds[column], zip(file.table.columns[column], file.rows, strict=True)
        shares = [  # Of its peak's length, from the start.
            (at - row.start * (kind == "position")) / max(row.end - row.start, 1)
            for cell, row in cells
            if (at := whole(cell)) and kind in ("position", "offset")
        ]
        # Under a heading that we do not know, positions that are mostly inside may be a gene's.
        least = len(shares) * (0.9 if kind == "position" and not headings[column] else 1)
        if sum(0 < share < 1 for share in shares) < max(least, TELLING_ROWS):
            return False
        # A count or a score may be as small as an offset, but does not centre on the peaks.
        is_score = column == (column_of(headings, "end") or 0) + 2 and not headings[column]
        return kind == "position" or (0.35 < median(shares) < 0.65 and not is_score)

    free = [at for at, heading in enumerate(headings) if role_of(heading) in (None, "name")]
    if {"thickstart", "thickend"} <= set(headings):  # ReMap draws only the summit thick.
        thick = [file.table.columns[headings.index(f"thick{side}")] for side in ("start", "end")]
        if all((whole(a) or 0) + 1 == whole(b) for a, b in zip(*thick, strict=True)):
            free.append(headings.index("thickstart"))
    inside = list(filter(holds_summits, free))
    return inside[0] if len(inside) == 1 else None


def _summits(file: IntervalFile, column: int) -> list[int | None]:
    """A column of summits holds positions, or offsets from each peak's start."""
    heading = file.table.header[column]
    values = [_summit(file.table, row, column) for row in range(len(file.rows))]
    stated = [(at, row) for at, row in zip(values, file.rows, strict=True) if at is not None]
    as_positions = sum(row.start <= value <= row.end for value, row in stated)
    as_offsets = sum(value <= row.end - row.start for value, row in stated)
    # The heading decides for peaks that begin near 0, where both may fit.
    are_positions = as_positions > as_offsets - (not re.search("offset|rel|start|^peak$", heading))
    are_positions &= heading != "summitoffset" or as_positions >= TELLING_ROWS
    # MACS counts from 1 whatever was since done to the starts; and MACS 1, its offsets too.
    is_from_macs = heading == "abssummit" or (heading == "summit" and "tags" in file.table.header)
    origin = 1 if is_from_macs else file.origin * are_positions
    summits: list[int | None] = []
    for value, row in zip(values, file.rows, strict=True):
        summit = None if value is None else value - origin + (not are_positions) * row.start
        if summit is not None and not row.start - origin <= summit <= row.end:
            kind = "position" if are_positions else "offset"
            raise InputError(f"{row.place}: the summit, at {kind} {value}, is outside the peak")
        summits.append(summit)
    return summits


def _summit(table: TextTable, row: int, column: int) -> int | None:
    cell = table.columns[column][row]
    if (value := whole(cell.removesuffix(".5"))) is not None:  # It may be between two bases.
        return None if value < 0 else value
    if region := REGION.fullmatch(cell):  # SEACR's highest stretch.
        return sum(whole(end) or 0 for end in region.group(2, 3)) // 2
    if cell in MISSING:
        return None
    raise table.misfit(row, column, "a summit, as a whole number")


def _blocks(file: IntervalFile) -> list[Blocks]:
    """The exons of each peak. The blocks of gappedPeak, which has no strands, are only drawn."""
    table, rows = file.table, file.rows
    columns = [column_of(table.header, f"block{part}") for part in ("count", "sizes", "starts")]
    has_signal = column_of(table.header, "signal") is not None
    is_gapped = file.format == "gappedPeak" or has_signal
    if (is_gapped and not any(row.strand for row in rows)) or columns[1:] == [None, None]:
        return [()] * len(rows)
    blocks: list[Blocks] = []
    for number, row in enumerate(rows):
        count, *lists = ("" if at is None else table.columns[at][number] for at in columns)
        sizes, starts = ([whole(item) for item in re.findall("[^, ]+", each)] for each in lists)
        exons = tuple(
            (row.start + start, row.start + start + size)
            for start, size in zip(starts, sizes, strict=False)
            if start is not None and size and 0 <= start < start + size <= row.end - row.start
        )
        is_complete = len(exons) == len(sizes) == len(starts) == (whole(count) or len(exons) or 1)
        if not (is_complete or MISSING.issuperset(lists)):
            raise InputError(
                f"{row.place}: the blocks' sizes {lists[0][:40]!r} and starts {lists[1][:40]!r} "
                f"do not give {count or 'any'} blocks within the peak"
            )
        blocks.append(exons if len(exons) > 1 else ())
    return blocks


def _ranking(table: TextTable) -> dict[int, list[float]]:
    """The columns that tell peaks' strengths apart, with their values. Higher is stronger."""
    strengths = {
        column: _strengths(table.numbers(column), table.header[column])
        for role in _STRENGTHS
        if (column := column_of(table.header, role)) is not None
        if any(map(NUMBER.match, table.columns[column]))  # Or what begins as one.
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
        is_small = is_probability and 0 < known[len(known) // 2] < 0.01
        lower_is_stronger = heading == "score" and is_small
    sign = -1 if lower_is_stronger else 1
    return [-math.inf if math.isnan(value) else sign * value for value in values]
