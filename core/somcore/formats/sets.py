"""Which sequences belong to which set, or a number for each, from lists and tables of their ids."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from somcore.errors import InputError, located, suggest
from somcore.formats.text import Source, name_of, read_rows, some_of

logger = logging.getLogger(__name__)

LEAST_MATCHED = 0.75  # With fewer, the names are probably of another species or another kind.
NO_SEQUENCE = -1  # The row of a name that is known, but has no usable sequence.

_ID_HEADING = re.compile(r"(gene|name|symbol|id|peak|sequence|^x)s?$", re.IGNORECASE)
_SET_HEADING = re.compile(r"set|cluster|group|module|class|label", re.IGNORECASE)
_VALUE_HEADING = re.compile(r"l(og)?\W?2?\W?(fc|fold)", re.IGNORECASE)
_NO_SET = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "."}


class Directory:
    """Finds the row that a name stands for.

    Each of ``listings`` pairs names with rows, and counts only for names that those before it lack.
    A name is first taken as written, and then without regard to case, version or a prefix such as
    ``gene:``.
    """

    def __init__(self, noun: str, *listings: Iterable[tuple[str, int]]) -> None:
        self.noun = noun
        self._rows: dict[str, int] = {}
        self._loosely: dict[str, int] = {}
        for listing in listings:
            for name, row in listing:
                self._rows.setdefault(name, row)
                self._loosely.setdefault(_bare(name), row)
        self._size = len(set(self._rows.values()))

    def find(self, name: str) -> int | None:
        return self._rows[name] if name in self._rows else self._loosely.get(_bare(name))

    def among(self, rows: Iterable[int]) -> "Directory":
        """For only these rows, numbered anew."""
        anew = {row: number for number, row in enumerate(rows)}
        kept = ((name, anew.get(row, NO_SEQUENCE)) for name, row in self._rows.items())
        return Directory(self.noun, kept)

    def count(self, names: Iterable[str]) -> int:
        """How many different rows these names stand for."""
        return len(set(map(self.find, names)) - {None})

    def rows(self, names: Iterable[str], place: str) -> dict[str, int]:
        """The row of each name that has one. The rest are listed, and refused if they are many."""
        found = {name: self.find(name) for name in names if name}
        rows = {name: row for name, row in found.items() if row is not None}
        if unknown := [name for name in found if name not in rows]:
            listed = f"{place}: {len(unknown):,} of {len(found):,} names match no {self.noun}"
            if len(rows) < LEAST_MATCHED * min(len(found), self._size):
                raise InputError(
                    f"{listed}: {some_of(unknown)}. Those that would are such as "
                    f"{some_of(self._rows, 3)}"
                )
            logger.warning("%s, and are left out: %s", listed, some_of(unknown, 50))
        if without := [name for name, row in rows.items() if row == NO_SEQUENCE]:
            logger.warning("%s: left out, for want of a sequence: %s", place, some_of(without, 50))
        return {name: row for name, row in rows.items() if row != NO_SEQUENCE}


def read_sets(
    source: Source, directory: Directory, *, column: str | None = None
) -> dict[str, list[str]]:
    """The names in each set, from GMT, a table of id and set, a column for each set, or one list.

    A table's other columns are passed over. ``column`` is the heading of the one with the sets.
    """
    rows = _rows(source, directory)
    if _is_gmt(source, rows, directory):
        return _gathered((cells[0], name) for cells in rows for name in cells[2:])
    columns, ids = _columns(rows, directory)
    other_ids = [cells for cells in columns.values() if _holds_other_ids(cells, ids, directory)]
    if other_ids and column is None:
        return {
            name: cells for name, cells in columns.items() if cells is ids or cells in other_ids
        }
    others = {name: cells for name, cells in columns.items() if cells is not ids}
    repeating = [name for name, cells in others.items() if _names_sets(cells)]
    if not repeating and column is None:
        return {stem_of(source): ids}
    with located(name_of(source)):
        labels = others[_chosen(column, others, repeating, _SET_HEADING, "the sets")]
    return _gathered(zip(labels, ids, strict=True))


def sets_in_memory(mapping: Any) -> dict[str, list[str]]:
    """From a mapping or Series of each set to its names, or of each name to its set."""
    return _gathered(
        pair
        for key, value in mapping.items()
        for pair in (
            [(str(key), str(name)) for name in value]
            if isinstance(value, Iterable) and not isinstance(value, str)
            else [(str(value), str(key))]
        )
    )


def listed(source: Any, directory: Directory) -> list[int]:
    """The rows that a list names, each once. Of a table, the column with the most ids is read."""
    if is_path(source):
        rows = directory.rows(_columns(_rows(source, directory), directory)[1], name_of(source))
    else:
        rows = directory.rows(map(str, source), "the list")
    return list(dict.fromkeys(rows.values()))


def is_path(source: object) -> TypeGuard[Source]:
    return isinstance(source, str | PathLike)


def read_values(
    source: Source, directory: Directory, *, column: str | None = None
) -> dict[str, float]:
    """Each name's number: from ``column``, the log fold changes, or the only numbers."""
    columns, ids = _columns(_rows(source, directory), directory)
    others = {
        name: list(map(_number, cells)) for name, cells in columns.items() if cells is not ids
    }
    numeric = {name: cells for name, cells in others.items() if not all(map(math.isnan, cells))}
    with located(name_of(source)):
        values = numeric[_chosen(column, numeric, list(numeric), _VALUE_HEADING, "the numbers")]
    return dict(zip(ids, values, strict=True))


def stem_of(source: Source) -> str:
    """The name of the set that a file holds: the file's, without its endings."""
    return Path(re.sub(r"\.(gz|bgz|bz2|xz|zst)$", "", name_of(source))).stem


def _bare(name: str) -> str:
    """A cell may also hold a FASTA header, or an id that was guarded for spreadsheets."""
    word = next(iter(name.lstrip(">'").casefold().split()), "")
    return re.sub(r"^gene[:-]|(?<=\d{5})\.\d+$", "", word)


def _rows(source: Source, directory: Directory) -> list[list[str]]:
    def fits(cells: list[str]) -> bool:
        return any(directory.find(cell) is not None and " " not in cell for cell in cells)

    rows = [cells for _, cells in read_rows(source, fits) if not cells[0].startswith("#")]
    if not rows:
        raise InputError(f"{name_of(source)}: the file is empty")
    return rows


def _is_gmt(source: Source, rows: Sequence[list[str]], directory: Directory) -> bool:
    """Whether each row is a set's name, a description, and then its members."""
    if ".gmt" in Path(source).name.lower():
        return True
    members = [name for cells in rows[:100] for name in cells[2:] if name]
    has_description = directory.count(cells[1] for cells in rows if cells[1:]) < len(rows) / 2
    known = sum(directory.find(name) is not None for name in members)
    return has_description and known > max(len(members) / 2, 2 * len(rows[:100]))


def _columns(rows: list[list[str]], directory: Directory) -> tuple[dict[str, list[str]], list[str]]:
    """The cells under each heading, and the column with the most ids."""
    if len(rows) == 1:  # Names in a line, as they are typed or pasted.
        rows = [[name] for name in re.findall(r"[^\s,;]+", " ".join(rows[0]))]
    first, *body = rows
    has_header = bool(body) and not directory.count(first) and _is_header(first, body)
    if has_header and all(len(cells) == len(first) + 1 for cells in body):
        first = ["", *first]  # R gives its row names no heading.
    columns = list(map(list, zip_longest(*(body if has_header else rows), fillvalue="")))
    ids = max(columns, key=directory.count)
    named = zip_longest(first[: len(columns)] if has_header else [], columns)
    return {
        heading or f"column {number}": cells
        for number, (heading, cells) in enumerate(named, 1)
        if heading or cells is ids or not has_header  # R and pandas number rows under no heading.
    }, ids


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a first row without a known id is one, and not a row whose id is misspelt."""
    if len(cells) == len(body[0]) == 1:
        return bool(_ID_HEADING.search(cells[0]))
    is_repeated = any(a and a == b for row in body for a, b in zip(cells, row, strict=False))
    return not is_repeated and all(math.isnan(_number(cell)) for cell in cells)


def _holds_other_ids(cells: list[str], ids: list[str], directory: Directory) -> bool:
    """Whether this is a list of its own, and not the sets' names or second names for ``ids``."""
    others = (a for a, b in zip(cells, ids, strict=True) if directory.find(a) != directory.find(b))
    return directory.count(others) > sum(map(bool, cells)) / 2 and not _names_sets(cells)


def _names_sets(cells: list[str]) -> bool:
    """Sets' names repeat, and are no fractions."""
    filled = [cell for cell in cells if cell.lower() not in _NO_SET]
    has_fractions = any(_number(cell) % 1 > 0 for cell in set(filled))
    return 0 < len(set(filled)) <= len(filled) / 2 and not has_fractions


def _chosen(
    column: str | None,
    columns: Mapping[str, object],
    candidates: list[str],
    usual: re.Pattern[str],
    content: str,
) -> str:
    if column is not None:
        if column not in columns:
            raise InputError(f"no column {column!r} holds {content}; {suggest(column, columns)}")
        return column
    if not candidates:
        raise InputError(f"no column beside the ids holds {content}")
    if len(likely := list(filter(usual.search, candidates)) or candidates) > 1:
        raise InputError(f"{some_of(likely)} could each hold {content}; choose one with --column")
    if len(columns) > 1:
        logger.info("Column %r holds %s.", likely[0], content)
    return likely[0]


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for label, name in pairs:
        sets.setdefault(label, []).append(name)
    return {label: names for label, names in sets.items() if label.lower() not in _NO_SET}


def _number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell.replace(",", "."))  # Some spreadsheets write a decimal comma.
    return math.nan
