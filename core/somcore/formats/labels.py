"""Each sequence's class, from a table as a spreadsheet or a script saves it."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, islice, pairwise, product, zip_longest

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
# How R, pandas, spreadsheets, databases and people write that there is no label.
_MISSING = {
    *("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "na", "nan", "NaN", "NAN", "None", "null"),
    *("NULL", "\\N", ".", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
_LABEL_HEADINGS = ["label", "labels", "class", "family", "group", "protein families"]
_ID_HEADING = re.compile(r"id|name|seq|entry|acc|protein|gene", re.IGNORECASE)
_UNIPROT_ID = re.compile(r"(?:sp|tr)\|([^|]+)\|([^|]+)")
_NCBI_ID = re.compile(r"(?:gi\|\d+\|)?(?:ref|gb|emb|dbj)\|([^|]+)\|?.*")
_VERSIONED = re.compile(r"([A-Z]+_?\d{5,})\.\d+")

Rows = list[tuple[int, list[str]]]


def read_labels(
    source: Source,
    ids: Sequence[str],
    *,
    skipped: Collection[str] = (),
    repeated: Collection[str] = (),
    copies: Mapping[str, str] | None = None,
) -> tuple[str | None, ...]:
    r"""Read each sequence's class from a table.

    The id column is the one that holds the most ids. The label column is the only other one, or
    the one headed ``label``.

    Parameters
    ----------
    source : path
        A table delimited by tabs, commas, semicolons or spaces, with or without a header.
    ids : sequence of str
        The sequences to label. The table may give an id's accession alone.
    skipped, repeated, copies
        The attributes of `Sequences` with these names.

    Returns
    -------
    tuple
        The label of each of ``ids``, or None where the file gives it none.

    Examples
    --------
    >>> from pathlib import Path
    >>> from somcore import read_labels
    >>> _ = Path("labels.csv").write_text("id,label\nP69905,alpha\nb,beta\nc,NA\n")
    >>> read_labels("labels.csv", ["sp|P69905|HBA_HUMAN", "b", "c"])
    ('alpha', 'beta', None)
    """
    name, copies, known = name_of(source), copies or {}, _KnownIds({*ids, *skipped})

    def fits(cells: list[str]) -> bool:
        return len(cells) > 1 and any(known.find(cell) in known.ids for cell in cells)

    pairs = list(_pairs(name, list(read_rows(source, fits)), known))
    # Beside "+", a "-" is a class, as in a Gram stain.
    missing = _MISSING - {"-"} if any(written == "+" for *_, written in pairs) else _MISSING
    labels: dict[str, str | None] = {}
    stranger = None
    for number, record, written in pairs:
        place = f"{name}, line {number}"
        label = None if written in missing else _one_spelling(written)
        if UNDECODED in record + written:
            raise InputError(f"{place}: {NOT_UTF8}")
        if record in repeated:
            raise InputError(f"{place}: several sequences are named {record!r}")
        if record not in known.ids:
            stranger = stranger or (place, record)
        elif (earlier := labels.get(record)) is None:
            labels[record] = label
        elif label not in (earlier, None):
            raise InputError(f"{place}: {record} is both {earlier!r} and {label!r}")

    labels = {copy: labels[first] for copy, first in copies.items() if first in labels} | labels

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


class _KnownIds:
    """Matches a table's cells to ids, of which either may be in a database's long form."""

    def __init__(self, ids: set[str]) -> None:
        self.ids = ids
        short = [(form, record) for record in ids for form in _short_forms(record)]
        owners = Counter(form for form, _ in short)
        self._by_short_form = {form: record for form, record in short if owners[form] == 1}

    def find(self, cell: str) -> str:
        """The id that a cell stands for, or else its first word.

        A cell may hold a whole FASTA header, or an id that we guarded for spreadsheets.
        """
        if cell in self.ids:
            return cell
        word = next(iter(cell.lstrip(">'").split()), "")
        if word in self.ids:
            return word
        known = (form for form in _short_forms(word) if form in self.ids)
        return self._by_short_form.get(word) or next(known, word)


def _short_forms(record: str) -> set[str]:
    """The accession, entry name or versionless accession in an id such as ``sp|P1|HBA_HUMAN``."""
    if "|" not in record and "." not in record:
        return set()
    match = _UNIPROT_ID.fullmatch(record) or _NCBI_ID.fullmatch(record)
    forms = set(match.groups()) if match else set()
    return forms | {bare[1] for form in (record, *forms) if (bare := _VERSIONED.fullmatch(form))}


def _one_spelling(label: str) -> str:
    """In a column with missing values, pandas writes the class 1 as 1.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", label))


def _pairs(name: str, rows: Rows, known: _KnownIds) -> Iterator[tuple[int, str, str]]:
    """Line number, id and label of each row that is no title, header or comment."""
    if not rows:
        raise InputError(f"{name}: the file is empty")
    _align_header(rows, known)
    columns = list(islice(zip_longest(*(cells for _, cells in rows), fillvalue=""), MAX_COLUMNS))
    as_ids = (list(map(known.find, column)) for column in columns)
    id_column, ids = max(enumerate(as_ids), key=lambda each: len(known.ids.intersection(each[1])))
    is_known = [record in known.ids for record in ids]
    if not any(is_known):
        raise InputError(f"{name}: no row has the id of a sequence, such as {min(known.ids)!r}")
    first = is_known.index(True)
    filled = [
        column
        for column, cells in enumerate(columns)
        if column != id_column and any(compress(cells, is_known))
    ]
    if len(filled) > 1 and filled[0] < id_column and _are_row_numbers(columns[filled[0]], first):
        del filled[0]
    labels = columns[_label_column(name, columns, filled, first)]
    classes = set(labels[first:])
    for row, (number, cells) in enumerate(rows):
        is_data = labels[row] in classes and labels[row] and not cells[0].startswith("#")
        if is_known[row] or is_data:
            yield number, ids[row], labels[row]


def _align_header(rows: Rows, known: _KnownIds) -> None:
    """R's write.table gives row names no heading, so that the header is one cell short."""
    (_, header), *body = rows
    if not body or any(len(cells) != len(header) + 1 for _, cells in body):
        return
    # Under a heading for ids, rows that begin with one are long because a label was split.
    starts_with_ids = any(known.find(cells[0]) in known.ids for _, cells in body)
    is_header = not any(known.find(cell) in known.ids for cell in header)
    if is_header and not (starts_with_ids and len(header) > 1 and _ID_HEADING.search(header[0])):
        header.insert(0, "")


def _are_row_numbers(column: Sequence[str], first_row: int) -> bool:
    """Whether this is the index that R and pandas save: rising numbers under no heading."""
    cells = column[first_row:]
    is_numbers = all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return is_numbers and not column[0] and all(int(a) < int(b) for a, b in pairwise(cells))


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
