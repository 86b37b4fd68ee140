"""Each sequence's class, from a table as a spreadsheet or a script saves it."""

import logging
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, islice, product, zip_longest

from somcore.errors import InputError
from somcore.formats.text import (
    NOT_UTF8,
    UNDECODED,
    Source,
    check_names,
    name_of,
    read_rows,
    some_of,
)

logger = logging.getLogger(__name__)

MAX_COLUMNS = 100
_MISSING = {"", "NA", "N/A", "#N/A"}
_LABEL_HEADINGS = ["label", "labels", "class", "family", "group"]

Rows = list[tuple[int, list[str]]]


def read_labels(
    source: Source,
    ids: Sequence[str],
    *,
    skipped: Collection[str] = (),
    repeated: Collection[str] = (),
) -> tuple[str | None, ...]:
    """The label of each of ``ids``, or None where the file gives it none.

    The id column is the one that holds the most ids. The label column is the only other one, or
    the one headed ``label``. ``skipped`` and ``repeated`` are as in `Sequences`.
    """
    name, known = name_of(source), {*ids, *skipped}

    def fits(cells: list[str]) -> bool:
        return len(cells) > 1 and any(_id_in(cell, known) in known for cell in cells)

    labels: dict[str, str | None] = {}
    stranger = None
    for number, record, written in _pairs(name, list(read_rows(source, fits)), known):
        place = f"{name}, line {number}"
        label = None if written in _MISSING else unicodedata.normalize("NFC", written)
        if UNDECODED in record + written:
            raise InputError(f"{place}: {NOT_UTF8}")
        if record in repeated:
            raise InputError(f"{place}: several sequences are named {record!r}")
        if record not in known:
            stranger = stranger or (place, record)
        elif (earlier := labels.get(record)) is None:
            labels[record] = label
        elif label not in (earlier, None):
            raise InputError(f"{place}: {record} is both {earlier!r} and {label!r}")

    # A table of more sequences than these is fine, unless a misspelt id may have lost a label.
    if stranger and (unlisted := [record for record in ids if record not in labels]):
        place, record = stranger
        raise InputError(
            f"{place}: no sequence is named {record!r}, while {some_of(unlisted)} has no row; "
            "correct the id, or list a sequence that has no label with NA"
        )
    check_names(source, filter(None, labels.values()))
    unlabelled = [record for record in ids if labels.get(record) is None]
    if len(unlabelled) == len(ids):
        raise InputError(f"{name}: it labels none of the sequences")
    if unlabelled:
        count = f"{len(unlabelled)} of {len(ids)}"
        logger.warning("%s: %s sequences have no label: %s", name, count, some_of(unlabelled))
    return tuple(map(labels.get, ids))


def _id_in(cell: str, known: Collection[str]) -> str:
    """A cell may hold a whole FASTA header, or an id that we guarded for spreadsheets."""
    if cell in known:
        return cell
    return next(iter(cell.lstrip(">'").split()), "")


def _pairs(name: str, rows: Rows, known: set[str]) -> Iterator[tuple[int, str, str]]:
    """Line number, id and label of each row that is no title, header or comment."""
    if not rows:
        raise InputError(f"{name}: the file is empty")
    columns = list(islice(zip_longest(*(cells for _, cells in rows), fillvalue=""), MAX_COLUMNS))
    as_ids = ([_id_in(cell, known) for cell in column] for column in columns)
    id_column, ids = max(enumerate(as_ids), key=lambda each: len(known.intersection(each[1])))
    ours = [record in known for record in ids]
    if not any(ours):
        raise InputError(f"{name}: no row has the id of a sequence, such as {min(known)!r}")
    first = ours.index(True)
    filled = [
        at for at, cells in enumerate(columns) if at != id_column and any(compress(cells, ours))
    ]
    labels = columns[_label_column(name, columns, filled, first)]
    classes = set(labels[first:])
    for row, (number, cells) in enumerate(rows):
        is_data = labels[row] in classes and labels[row] and not cells[0].startswith("#")
        if ours[row] or is_data:
            yield number, ids[row], labels[row]


def _label_column(
    name: str, columns: Sequence[Sequence[str]], filled: list[int], first: int
) -> int:
    if not filled:
        raise InputError(f"{name}: there is no column of labels beside the ids")
    if len(filled) == 1:
        return filled[0]
    for heading, row, column in product(_LABEL_HEADINGS, range(min(first, 20)), filled):
        # Cells under no heading are the rest of a label that was split, and must not be lost.
        is_whole = all(columns[other][row] for other in filled if other > column)
        if columns[column][row].lower() == heading and is_whole:
            return column
    raise InputError(
        f"{name}: {len(filled)} columns could hold the labels; head one 'label' and name the "
        "others, and put quotes round a label that holds the delimiter"
    )
