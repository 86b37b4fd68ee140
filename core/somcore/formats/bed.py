"""BED in and out: positions count from 0, exclude the end, and are on the forward strand."""

from collections.abc import Container, Iterator

from somcore.errors import InputError
from somcore.formats.intervals import Interval, read_intervals
from somcore.formats.text import Source

STRANDS = {"+": 1, "-": -1, ".": 0}
STRAND_SIGNS = ".+-"  # Indexed by strand.


def read_bed(source: Source, ids: Container[str] = ()) -> Iterator[Interval]:
    """The intervals of a file. ``ids``, the sequences that it may name, settle its layout."""
    for interval in read_intervals(source, ids).rows:
        if interval.start < 0:
            raise InputError(f"{interval.place}: '{interval.start}' is not a position in BED")
        yield interval


def bed_row(sequence: str, start: int, end: int, name: str, score: object, strand: int) -> str:
    """One line of BED6, with its newline. Browsers need a whole ``score`` from 0 to 1000."""
    return f"{sequence}\t{start}\t{end}\t{name}\t{score}\t{STRAND_SIGNS[strand]}\n"
