"""Which sequences belong to which set, or a number for each, from lists and tables of their ids."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from somcore.errors import InputError, located, suggest
from somcore.formats.ids import Directory, IdTable, check_names, read_id_table
from somcore.formats.tables import (
    MISSING,
    NUMBER,
    Cells,
    columns_headed,
    plain_headings,
    split_table,
)
from somcore.formats.text import Source, name_of, read_lines, some_of

logger = logging.getLogger(__name__)

_SET_HEADING = ".*(set|cluster|group|module|class|label).*"
_VALUE_HEADING = ".*l(og)?2?(fc|fold)(?!(change)?se$).*"  # But not its standard error.
_NO_SET = MISSING - {"none", "NONE", "-"}
_LIST_HEADING = re.compile(r">.+|\[.+\]|.+:")
_WORD = re.compile(r'[^\s,;"]+')

Pairs = list[tuple[str, str]]  # A set's name with each of its members.


def read_sets(
    source: Source, directory: Directory, *, column: str | None = None
) -> dict[str, list[str]]:
    """The names in each set, from named lists such as GMT, a table of id and set, or one list.

    A table's other columns are passed over. ``column`` is the heading of the one with the sets.
    """
    if pairs := _named_lists(source, lines := read_lines(source), directory):
        return _gathered(pairs)
    found = _table(source, lines, directory, _SET_HEADING)
    columns, ids = found.table.columns, found.table.columns[found.ids]
    repeating = [at for at in found.others if _names_sets(columns[at])]
    lists = [at for at in found.others if _holds_other_ids(columns[at], ids, directory)]
    if (lists := [at for at in lists if at not in repeating]) and not column:
        return {_heading(found, at): list(columns[at]) for at in sorted([found.ids, *lists])}
    if not (repeating or column):
        return {stem_of(source): list(ids)}
    labels = columns[_chosen(found, column, repeating, _SET_HEADING, "the sets")]
    check_names(name_of(source), (label for label in labels if label not in _NO_SET))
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
    if not is_path(source):
        rows = directory.rows(map(str, source), "the list")
    elif pairs := _named_lists(source, lines := read_lines(source), directory):
        rows = directory.rows((name for _, name in pairs), name_of(source))
    else:
        table, ids, _ = _table(source, lines, directory, "")
        rows = directory.rows(table.columns[ids], table.name)
    return list(dict.fromkeys(rows.values()))


def read_values(
    source: Source, directory: Directory, *, column: str | None = None
) -> list[tuple[str, float]]:
    """Each row's name and number: from ``column``, the log fold changes, or the only numbers."""
    found = _table(source, read_lines(source), directory, _VALUE_HEADING)
    numeric = [at for at in found.others if any(map(NUMBER.fullmatch, found.table.columns[at]))]
    values = found.table.numbers(_chosen(found, column, numeric, _VALUE_HEADING, "the numbers"))
    return list(zip(found.table.columns[found.ids], values, strict=True))


def is_path(source: object) -> TypeGuard[Source]:
    return isinstance(source, str | PathLike)


def stem_of(source: Source) -> str:
    """The name of the set that a file holds: the file's, without its endings."""
    return Path(re.sub(r"\.(gz|bgz|bz2|xz|zst)$", "", name_of(source))).stem


def _table(source: Source, lines: list[str], directory: Directory, headings: str) -> IdTable:
    if sum(map(bool, lines)) == 1:  # Names in a line, as they are typed or pasted.
        lines = _WORD.findall("".join(lines))
    return read_id_table(name_of(source), lines, directory, headings)


def _named_lists(source: Source, lines: list[str], directory: Directory) -> Pairs:
    """If the file gives each set's name and then its members."""
    filled = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    if filled and filled[0].startswith("{"):
        raise InputError(f"{name_of(source)}: JSON is not read; give GMT, or a table of id and set")
    rows = (cells for _, cells in split_table(lines, directory.is_row, lambda _: False)[2])
    first = list(islice(rows, 100))
    if ".gmt" in Path(source).name.lower() or _is_gmt(first, directory):
        return [(cells[0], name) for cells in chain(first, rows) for name in cells[2:]]
    return _lists_in_lines(filled, directory) or _lists_under_headings(filled, directory)


def _lists_in_lines(lines: list[str], directory: Directory) -> Pairs:
    """If each line has a name of its own, which is no id, and then several ids."""
    lists: dict[str, list[str]] = {}
    header_width = 0
    for line in lines:
        name, _, rest = line.partition(next((x for x in ("\t", ": ", *",;") if x in line), " "))
        name, words = name.strip('" '), _WORD.findall(rest)
        if name in lists or directory.find(name) is not None:
            return []
        if lists or directory.count(words):
            lists[name] = words
        else:
            header_width = max(header_width, 1 + len(words))
    # Under a heading for every column, the lines are a table's rows, and begin with their numbers.
    long = [words for words in lists.values() if len(words) > header_width]
    are_lists = sum(directory.count(words) > 2 for words in long) > max(1, len(lists) / 2)
    return [(name, word) for name in lists for word in lists[name]] if are_lists else []


def _lists_under_headings(lines: list[str], directory: Directory) -> Pairs:
    """If the first line is a heading, and there are more of them above lines of ids."""
    pairs, name = [], None
    for line in lines:
        if _LIST_HEADING.fullmatch(line):
            name = line.strip(">[]: ")
        elif name is None:
            return []
        else:
            pairs.append((name, line.removeprefix("- ")))
    members = {member for _, member in pairs}
    has_ids = directory.count(members) > len(members) / 2
    return pairs if has_ids and len({name for name, _ in pairs}) > 1 else []


def _is_gmt(rows: list[Cells], directory: Directory) -> bool:
    """Whether each row is a set's name, a description, and then its members."""
    members = [name for cells in rows for name in cells[2:] if name]
    has_description = directory.count(cells[1] for cells in rows if cells[1:]) < len(rows) / 2
    known = sum(directory.find(name) is not None for name in members)
    return has_description and known > max(len(members) / 2, 2 * len(rows))


def _holds_other_ids(cells: Sequence[str], ids: Sequence[str], directory: Directory) -> bool:
    """Whether this is a list of its own, and not second names for ``ids``."""
    others = (a for a, b in zip(cells, ids, strict=True) if directory.find(a) != directory.find(b))
    return directory.count(others) > sum(map(bool, cells)) / 2


def _names_sets(cells: Sequence[str]) -> bool:
    """Sets' names repeat, and are no fractions."""
    filled = [cell for cell in cells if cell not in _NO_SET]
    has_fractions = any(re.fullmatch(r"\W?\d*[.,]0*[1-9][\deE+-]*", cell) for cell in set(filled))
    return 0 < len(set(filled)) <= len(filled) / 2 and not has_fractions


def _heading(found: IdTable, column: int) -> str:
    return found.table.header[column] or f"column {column + 1}"


def _chosen(found: IdTable, asked: str | None, fitting: list[int], usual: str, content: str) -> int:
    """The column that was asked for, or else the only ``fitting`` one with a ``usual`` heading."""
    name, columns = found.table.name, {_heading(found, at): at for at in found.others}
    headings = [_heading(found, at) for at in fitting]
    likely = [headings[at] for at in columns_headed(plain_headings(headings), f"{usual} .*")]
    with located(name):
        if asked is not None and asked not in columns:
            raise InputError(f"no column {asked!r} holds {content}; {suggest(asked, columns)}")
        if not (likely := [asked] if asked else likely):
            raise InputError(f"no column beside the ids holds {content}")
        if len(likely) > 1:
            raise InputError(f"{some_of(likely)} could each hold {content}; choose with --column")
    logger.info("%s: column %r holds %s.", name, likely[0], content)
    return columns[likely[0]]


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for label, name in pairs:
        sets.setdefault(label, []).append(name)
    return {label: names for label, names in sets.items() if label not in _NO_SET}
