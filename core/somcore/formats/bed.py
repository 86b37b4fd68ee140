"""BED in and out: 0-based, half-open, in forward coordinates."""

import re
from collections.abc import Container, Iterator
from itertools import dropwhile
from operator import not_
from typing import NamedTuple

from somcore.errors import InputError
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_rows

STRANDS = {"+": 1, "-": -1, ".": 0}
STRAND_SIGNS = ".+-"  # Indexed by strand.

# Whole numbers as R ("1e+05"), pandas ("16.0") and people ("1,200") write them. A spreadsheet's
# "1.23E+08" has lost digits, and "1.200" may be 1200.
_WHOLE = re.compile(r"\d{1,3}(,\d{3}){1,4}|\d{1,15}(\.00?)?|\d(\.\d+)?e\+[01]\d", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d[\d.,eE+]*")


class Interval(NamedTuple):
    """One row. ``place`` names its file and line, and ``rest`` is its further columns."""

    sequence: str
    start: int
    end: int
    rest: list[str]
    place: str


def read_bed(source: Source, ids: Container[str] = ()) -> Iterator[Interval]:
    """The rows, without comments, track lines and headers. ``ids`` are never taken for those."""
    name, started, header = name_of(source), False, None
    for number, row in read_rows(source, lambda row: _is_interval(_trimmed(row))):
        cells = _trimmed(row)
        place, first = f"{name}, line {number}", cells[0]
        if first not in ids and re.match(r"#|(track|browser)(\s|$)", first):
            continue
        if _is_interval(cells):
            started = True
            yield _interval(cells, place)
        elif first.startswith(">"):
            raise InputError(f"{name}: this is FASTA, not BED")
        elif started or first in ids or any(map(_NUMBER.fullmatch, cells[1:])):
            shown = " ".join(cells[:3])[:80]
            raise InputError(
                f"{place}: a BED row begins with an id, a start and an end, not {shown!r}"
            )
        else:
            header = " ".join(cells)
    if not started and header and not re.search("start", header, re.IGNORECASE):
        raise InputError(f"{name}: this is not BED: no row has a sequence id, a start and an end")


def bed_row(sequence: str, start: int, end: int, name: str, score: object, strand: int) -> str:
    """One line of BED6, with its newline."""
    return f"{sequence}\t{start}\t{end}\t{name}\t{score}\t{STRAND_SIGNS[strand]}\n"


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty columns that a spreadsheet may have on the left."""
    return list(dropwhile(not_, cells))


def _is_interval(cells: list[str]) -> bool:
    return len(cells) >= 3 and bool(_NUMBER.fullmatch(cells[1]) and _NUMBER.fullmatch(cells[2]))


def _interval(cells: list[str], place: str) -> Interval:
    if UNDECODED in cells[0]:
        raise InputError(f"{place}: {NOT_UTF8}")
    start, end = _position(cells[1], place), _position(cells[2], place)
    if end < start:
        raise InputError(f"{place}: the end, {end}, comes before the start, {start}")
    return Interval(cells[0], start, end, cells[3:], place)


def _position(text: str, place: str) -> int:
    if _WHOLE.fullmatch(text) and (value := float(text.replace(",", ""))).is_integer():
        return int(value)
    raise InputError(f"{place}: {text!r} is not a position; write a whole number from 0, in full")
