"""Peaks with their summits, strongest first, from BED's relatives and from callers' tables."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats.intervals import REGION, Interval, Table, is_number, position, read_table
from somcore.formats.text import Source, name_of

logger = logging.getLogger(__name__)

# Headings as in `Table`, the preferred one first. Peaks are ranked by one column of each group.
_SIGNAL = (
    *("signalvalue", "signal", "foldenrichment", "normalizedtagcount", "totalsignal", "auc"),
    *("enrichment", "fc", "pileup", "height", "maxsignal"),
)
_P_VALUE = ("log10pvalue", "log10pval", "log10p", "pvalue", "pval", "p")
_SCORE = ("score", "peakscore", "findpeaksscore", "overallpeakscore", "stat", "tags")
_Q_VALUE = ("log10qvalue", "log10qval", "log10q", "qvalue", "qval", "q", "fdr", "padj")
_SUMMIT = (
    *("abssummit", "summit", "peaksummit", "summitposition", "summitpos"),
    *("summitoffset", "relsummit", "pointsource", "offset", "peak"),
)
_KNOWN = {*_SIGNAL, *_P_VALUE, *_SCORE, *_Q_VALUE, *_SUMMIT, "strand", "width", "length"}

# The columns that follow the end, in formats that have no header.
_BED6 = ["name", "score", "strand"]
_ENCODE = ["signalvalue", "pvalue", "qvalue"]
_NARROW_PEAK = [*_BED6, *_ENCODE, "summitoffset"]
_BED12 = [*_BED6, *["drawing"] * 6]
_SEACR = ["totalsignal", "maxsignal", "summit"]
_MACS = ["length", "abssummit", "pileup", "log10pvalue", "foldenrichment", "log10qvalue"]
_MACS_1 = ["length", "summit", "tags", "log10pvalue", "foldenrichment", "fdr"]

_TELLING_ROWS = 10  # In fewer rows, a pattern in a column may be chance.
_NEAR_START = 0.02  # Real summits do not mostly lie within this share of a peak from its start.

_MISSING = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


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
    blocks: tuple[tuple[int, int], ...] = ()


def read_peak_file(source: Source, *, strongest: int | None = None) -> list[Peak]:
    """All peaks, by signal, then p-value, score and q-value, and then as in the file.

    If the caller will keep only the ``strongest`` few, a file whose measure of strength is
    uncertain is refused.
    """
    name, table = name_of(source), read_table(source)
    rows = list(table.intervals())
    if not rows:
        raise InputError(f"{name}: it holds no peak")
    table = replace(table, headings=_complete_headings(table, rows))
    summit = _summit_column(table, rows)
    groups = (_SIGNAL, _P_VALUE, _SCORE, _Q_VALUE)
    strengths = {
        column: _strengths(table, column)
        for column in (table.headed(*group) for group in groups)
        if column is not None and _is_numeric(table, column)
    }
    ranking = {column: values for column, values in strengths.items() if len(set(values)) > 1}
    if not ranking and strongest and strongest < len(rows):
        _check_unranked(name, table, strongest)

    summits = [None] * len(rows) if summit is None else _summits(table, rows, summit)
    peaks = [
        Peak(row.sequence, row.start, row.end, top, row.strand, row.place, row.name, number)
        for number, (row, top) in enumerate(zip(rows, summits, strict=True))
    ]
    logger.info(
        "%s: positions count from %d; %s; %s.",
        name,
        table.origin,
        f"summits are in column {summit + 1}" if summit and any(summits) else "no summits",
        f"ranked by column {next(iter(ranking)) + 1}" if ranking else "in the file's order",
    )
    keys = list(zip(*ranking.values(), strict=True)) or [()] * len(peaks)
    return [peaks[row] for row in sorted(range(len(peaks)), key=keys.__getitem__, reverse=True)]


def _complete_headings(table: Table, rows: Sequence[Interval]) -> list[str]:
    """The file's headings, and where they are absent or unknown, those of its format."""
    headings = list(table.headings)
    # R numbers the columns of a file without a header, and keeps those names in a GRanges.
    numbered = [column for column, text in enumerate(headings) if re.fullmatch(r"v\d+", text)]
    if numbered and headings[numbered[0]] == "v4":
        before = numbered[0] - 1
    else:
        before, numbered = table.end, []
    has_header = any(headings[before + 1 :]) and not numbered
    implied = _implied_headings(table, rows, before, len(numbered), has_header)
    for column, heading in enumerate(implied[: len(headings) - before - 1], before + 1):
        if headings[column] not in _KNOWN and heading not in headings:
            headings[column] = heading
    return headings


def _implied_headings(
    table: Table, rows: Sequence[Interval], before: int, count: int, has_header: bool
) -> list[str]:
    """The headings of the format that the columns after ``before`` are in, judged by content."""

    def column(number: int) -> int:
        """From the number that a format's description gives, in which the end is the third."""
        return before + number - 3 if not count or number - 3 <= count else len(table.headings)

    def numeric(*numbers: int) -> bool:
        return all(_is_numeric(table, column(number)) for number in numbers)

    def empty(number: int) -> bool:
        return not table.sample(column(number))

    def positions(number: int, *others: str) -> bool:
        return all(
            cell in others or (cell.isdecimal() and row.start <= float(cell) <= row.end)
            for cell, row in zip(table.cells(column(number)), rows, strict=True)
        )

    def offsets(number: int) -> bool:
        return _could_be_offsets(table, rows, column(number))

    if numeric(4, 5) and any(map(REGION.fullmatch, table.sample(column(6))[:1])):
        return _SEACR
    if table.origin and not has_header and not count:
        if table.holds_strands(column(4)):  # HOMER.
            return ["strand", "score"]
        if numeric(4, 5, 6, 7, 8):
            return _MACS if positions(5) else _MACS_1 if empty(10) and offsets(5) else []
        return ["width", "strand"]  # GRanges, whose further columns vary.
    if table.holds_strands(column(6)) or (numeric(7, 8, 9) and empty(6)):
        # Where ENCODE's formats have a signal and a p-value, BED9 and BED12 have two positions.
        # There is no BED10.
        is_ten_wide = not empty(10) and empty(11)
        if positions(7, "0") and positions(8, "0") and not is_ten_wide:
            return _BED12 + _ENCODE if numeric(13, 14, 15) else _BED12  # gappedPeak, or BED.
        if numeric(7, 8, 9) and offsets(10):
            return _NARROW_PEAK
        return _BED6 + _ENCODE if numeric(7, 8, 9) and not has_header else _BED6
    is_bed_graph = numeric(4) and empty(5)  # Or BED whose names are numbers.
    return _BED6 if empty(6) and not (has_header or is_bed_graph) else []


def _could_be_offsets(table: Table, rows: Sequence[Interval], column: int) -> bool:
    """Tells narrowPeak's summits from the small counts that bedtools appends to broadPeak."""
    cells = table.sample(column)
    if 2 * sum(bool(re.fullmatch(r"-?\d+(\.0)?", cell)) for cell in cells) <= len(cells):
        return False
    wide = [
        float(cell) / (row.end - row.start)
        for cell, row in zip(table.cells(column), rows, strict=True)
        if cell.isdecimal() and row.end - row.start > 1 / _NEAR_START
    ]
    return len(wide) < _TELLING_ROWS or median(wide) > _NEAR_START


def _summit_column(table: Table, rows: Sequence[Interval]) -> int | None:
    """The column with a heading for summits, or else the one with a position inside each peak."""
    for heading in _SUMMIT:
        # Away from narrowPeak's other columns, these may head peaks' numbers or anything else.
        if heading in ("peak", "offset") and table.headed(*_SIGNAL, *_P_VALUE, *_Q_VALUE) is None:
            continue
        column = table.headed(heading)
        if column and (_is_numeric(table, column) or REGION.fullmatch(table.rows[0][column])):
            return column
    inside = [
        column
        for column in range(table.end + 1, len(table.headings))
        if table.headings[column] not in {*_KNOWN, "drawing"}
        and all(
            cells[column].isdecimal() and row.start < float(cells[column]) < row.end
            for cells, row in zip(table.rows, rows, strict=True)
        )
    ]
    return inside[0] if len(inside) == 1 and len(rows) >= _TELLING_ROWS else None


def _summits(table: Table, rows: Sequence[Interval], column: int) -> list[int | None]:
    """A column of summits holds positions, or offsets from each peak's start."""
    heading = table.headings[column]
    written = [
        _summit(cell, row.place) for cell, row in zip(table.cells(column), rows, strict=True)
    ]
    given = [(value, row) for value, row in zip(written, rows, strict=True) if value is not None]
    are_positions = heading == "abssummit" or (
        heading != "summitoffset"
        and 2 * sum(row.start <= value <= row.end for value, row in given) > len(given)
        and (heading != "peak" or any(value > row.end - row.start for value, row in given))
    )
    # MACS counts from 1 whatever was since done to the starts; and MACS 1, its offsets too.
    is_from_macs = heading == "abssummit" or (heading == "summit" and "tags" in table.headings)
    origin = 1 if is_from_macs else table.origin * are_positions
    summits: list[int | None] = []
    for value, row in zip(written, rows, strict=True):
        summit = None if value is None else value - origin + (0 if are_positions else row.start)
        if summit is not None and not row.start - origin <= summit <= row.end:
            kind = "position" if are_positions else "offset"
            raise InputError(f"{row.place}: the summit, at {kind} {value}, is outside the peak")
        summits.append(summit)
    return summits


def _summit(cell: str, place: str) -> int | None:
    if cell.lower() in _MISSING:
        return None
    if not cell.isdecimal() and (region := REGION.fullmatch(cell)):  # SEACR's highest stretch.
        return (position(region[2], place) + position(region[3], place)) // 2
    value = position(cell.removesuffix(".5"), place)  # A summit may be the middle of two bases.
    return None if value < 0 else value


def _strengths(table: Table, column: int) -> list[float]:
    """A column's numbers, turned so that higher is stronger. Missing ones come last."""
    values, heading = _numbers(table, column), table.headings[column]
    given = sorted(value for value in values if not math.isnan(value))
    is_probability = given[0] >= 0 and given[-1] <= 1
    if heading in (*_P_VALUE, *_Q_VALUE):
        # narrowPeak's "pValue" is -log10 p, or -1 for none. MACS 1 gives its FDR in per cent.
        is_plain = "log" not in heading and (is_probability or heading == "fdr")
        lower_is_stronger = is_plain or (given[-1] <= 0 and given[0] != -1)
    else:  # CLIPper has p-values in BED's score column.
        lower_is_stronger = (
            heading == "score" and is_probability and 0 < given[len(given) // 2] < 0.01
        )
    sign = -1 if lower_is_stronger else 1
    return [-math.inf if math.isnan(value) else sign * value for value in values]


def _numbers(table: Table, column: int) -> list[float]:
    cells = table.cells(column)
    with suppress(ValueError):
        return list(map(float, cells))
    # R's write.csv2 and many spreadsheets write 2,5. On its own, 1,500 could be either.
    has_decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
    numbers = []
    for cell, place in zip(cells, table.places, strict=True):
        try:
            text = cell.replace(",", ".") if has_decimal_commas else cell
            numbers.append(math.nan if cell.lower() in _MISSING else float(text))
        except ValueError:
            raise InputError(
                f"{place}: column {column + 1} should be a number such as 1200.5, not {cell!r}"
            ) from None
    return numbers


def _is_numeric(table: Table, column: int) -> bool:
    """Whether most of a column's cells that are not missing are numbers."""
    given = [cell for cell in table.sample(column) if cell.lower() not in _MISSING]
    return 2 * sum(map(is_number, given)) > len(given)


def _check_unranked(name: str, table: Table, strongest: int) -> None:
    """The file's order may stand for strength, unless some column of numbers might instead."""
    unknown = [
        str(column + 1)
        for column in range(table.end + 1, len(table.headings))
        if table.headings[column] not in {*_KNOWN, "name", "drawing", "phase"}
        and _is_numeric(table, column)
    ]
    if unknown:
        raise InputError(
            f"{name}: to keep the strongest peaks, head the column of their strength 'signal', "
            f"'score' or 'pvalue', under a header with chr, start and end; "
            f"it may be column {' or '.join(unknown[:5])}"
        )
    logger.warning("%s gives no strengths, so its first %d peaks are used", name, strongest)
