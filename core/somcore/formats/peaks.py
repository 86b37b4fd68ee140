"""Peaks from BED, narrowPeak and broadPeak files, strongest first."""

import math
import re
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats.bed import STRANDS, Interval, read_bed
from somcore.formats.text import Source, name_of

WINDOW = 200
WIDEST_WITHOUT_SUMMIT = 1000

# Columns, counted from 1 as the formats' descriptions do.
_SCORE, _STRAND, _SIGNAL, _P_VALUE, _Q_VALUE, _SUMMIT = range(5, 11)
_MISSING = {"", ".", "na", "n/a", "nan"}


class Peak(NamedTuple):
    """A file's row, and the window to search, which may still reach past its chromosome's end."""

    row: Interval
    start: int
    end: int
    summit: int


def read_peak_file(source: Source, window: int | None) -> list[Peak]:
    """Ranked by ENCODE's signal and p-value, or else by BED's score, or else as in the file."""
    rows = list(read_bed(source))
    if not rows:
        raise InputError(f"{name_of(source)}: it holds no peak")
    is_encode = 2 * sum(map(_is_encode, rows)) > len(rows)
    is_scored = 2 * sum(map(_is_scored, rows)) > len(rows)
    ranking = [_SIGNAL, _P_VALUE] * is_encode + [_SCORE] * is_scored
    rows.sort(key=lambda row: [-_number(row, column) for column in ranking])
    return [_peak(row, _number(row, _SUMMIT) if is_encode else -1, window) for row in rows]


def _peak(row: Interval, offset: float, window: int | None) -> Peak:
    length = row.end - row.start
    if offset > length:
        raise InputError(f"{row.place}: the summit, at offset {offset:g}, is outside the peak")
    if offset >= 0:
        summit, width = row.start + int(offset), window or WINDOW
    else:
        summit = row.start + length // 2
        width = window or min(max(length, WINDOW), WIDEST_WITHOUT_SUMMIT)
    start = summit - width // 2
    return Peak(row, max(start, 0), start + width, summit)


def _is_scored(row: Interval) -> bool:
    return _is_numeric(row, _SCORE) and _cell(row, _STRAND) in {*STRANDS, ""}


def _is_encode(row: Interval) -> bool:
    """Where ENCODE's formats have a signal and a p-value, BED9 and BED12 have two positions."""
    if _cell(row, _STRAND) not in STRANDS or not _is_numeric(row, _Q_VALUE):
        return False
    if _cell(row, _SUMMIT) and not _cell(row, _SUMMIT + 1):  # There is no BED10.
        return True
    cells = _cell(row, _SIGNAL), _cell(row, _P_VALUE)
    return not all(
        cell == "0" or (cell.isdecimal() and row.start <= int(cell) <= row.end) for cell in cells
    )


def _is_numeric(row: Interval, column: int) -> bool:
    return bool(re.match(r"-?\.?\d", _cell(row, column)))


def _cell(row: Interval, column: int) -> str:
    return row.rest[column - 4] if column - 4 < len(row.rest) else ""


def _number(row: Interval, column: int) -> float:
    cell = _cell(row, column)
    try:
        return -math.inf if cell.lower() in _MISSING else float(cell)
    except ValueError:
        raise InputError(
            f"{row.place}: column {column} should be a number such as 1200.5, not {cell!r}"
        ) from None
