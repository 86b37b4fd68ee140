"""Each sequence's class, from a table as a spreadsheet or a script saves it."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, islice, pairwise, zip_longest

from somcore.errors import InputError
from somcore.formats import text
from somcore.formats.text import MISSING, NOT_UTF8, UNDECODED, Source, some_of

logger = logging.getLogger(__name__)

MAX_COLUMNS = 100
# Patterns of the labels' heading in lower case, the preferred first.
_LABEL_HEADINGS = [
    *("labels?", "class", "family", "group"),
    r".*(label|class|family|families|group|cluster)(.?name|.?id)?",
]
_ID_HEADING = re.compile(r"id|name|seq|entry|acc|protein|gene", re.IGNORECASE)
_CD_HIT_MEMBER = re.compile(r"\d+\s+\d+(?:aa|nt), >(.*?)\.\.\. (?:\*|at )")
_UNIPROT_ID = re.compile(r"(?:sp|tr)\|([^|]+)\|([^|]+)")
_NCBI_ID = re.compile(r"(?:gi\|\d+\|)?(?:ref|gb|emb|dbj)\|([^|]+)\|?.*")
_VERSIONED = re.compile(r"([A-Z]+_?\d{5,})\.\d+")

Entry = tuple[str, str, str]  # A place in the file, an id and its label.


def read_labels(
    source: Source | Mapping[str, object],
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
    source : path or mapping
        A table delimited by tabs, commas, semicolons or spaces, with or without a header; CD-HIT's
        ``.clstr`` file; or a mapping or Series of id to label.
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
    copies, known = copies or {}, _KnownIds({*ids, *skipped})
    if isinstance(source, str | os.PathLike):
        name, lines = text.name_of(source), text.read_lines(source)
        is_cd_hit = any(map(_CD_HIT_MEMBER.match, lines[:20]))
        entries = list((_cd_hit_entries if is_cd_hit else _table_entries)(name, lines, known))
    else:
        name = "the labels"
        entries = [(name, known.find(str(key)), str(label)) for key, label in source.items()]
    # "none" is a class, and so is "-" beside "+", as in a Gram stain.
    has_signs = any(written == "+" for *_, written in entries)
    missing = MISSING - {"none", "NONE"} - ({"-"} if has_signs else set())
    labels: dict[str, str | None] = {}
    stranger = None
    for place, record, written in entries:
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
    text.check_names(name, filter(None, labels.values()))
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


def _cd_hit_entries(name: str, lines: list[str], known: _KnownIds) -> Iterator[Entry]:
    """CD-HIT lists each cluster's members under its title, with their ids cut short by default."""
    members = [_CD_HIT_MEMBER.match(line.strip()) for line in lines]
    length = max(len(member[1]) for member in members if member)
    starts = Counter(record[:length] for record in known.ids)
    whole = {record[:length]: record for record in known.ids if starts[record[:length]] == 1}
    cluster = ""
    for number, (line, member) in enumerate(zip(lines, members, strict=True), 1):
        place = f"{name}, line {number}"
        if line.startswith(">"):
            cluster = line[1:].strip()
        elif member and member[1] not in known.ids and starts[member[1]] > 1:
            raise InputError(f"{place}: several ids begin {member[1]!r}; run CD-HIT with -d 0")
        elif member:
            yield place, known.find(whole.get(member[1], member[1])), cluster
        elif line.strip():
            raise InputError(f"{place}: {line[:80]!r} is not a member of one of CD-HIT's clusters")
    logger.info("%s: read as CD-HIT's clusters.", name)


def _table_entries(name: str, lines: list[str], known: _KnownIds) -> Iterator[Entry]:
    """Each row that is no title, header or comment."""

    def has_id(cells: list[str]) -> bool:
        return any(known.find(cell) in known.ids for cell in cells[:MAX_COLUMNS])

    rows = dict(text.split_rows(lines, lambda cells: len(cells) > 1 and has_id(cells)))
    if not rows:
        raise InputError(f"{name}: the file is empty")
    table, is_known = list(rows.values()), list(map(has_id, rows.values()))
    if not any(is_known):
        raise InputError(f"{name}: no row has the id of a sequence, such as {min(known.ids)!r}")
    first, body = is_known.index(True), list(compress(table, is_known))
    for number, cells in islice(rows.items(), first):
        if _lacks_row_names(cells, lines[number - 1], body, known):
            cells.insert(0, "")

    columns = list(islice(zip_longest(*table, fillvalue=""), MAX_COLUMNS))
    as_ids = (list(map(known.find, column)) for column in columns)
    id_column, ids = max(enumerate(as_ids), key=lambda each: len(known.ids.intersection(each[1])))
    filled = [
        column
        for column, cells in enumerate(columns)
        if column != id_column and any(compress(cells, is_known))
    ]
    if len(filled) > 1 and filled[0] < id_column and _are_row_numbers(columns[filled[0]], first):
        del filled[0]
    column = _label_column(name, table[: min(first, 20)], filled, id_column)
    logger.info("%s: ids in column %d, labels in column %d.", name, id_column + 1, column + 1)
    classes = set(columns[column][first:]) - {""}
    for (number, cells), record, label in zip(rows.items(), ids, columns[column], strict=True):
        if record in known.ids or (label in classes and not cells[0].startswith("#")):
            yield f"{name}, line {number}", record, label


def _lacks_row_names(header: list[str], line: str, body: list[list[str]], known: _KnownIds) -> bool:
    """Whether a header is one cell short because R's write.table gives row names no heading.

    Under a heading for ids, rows that begin with one may instead be long because each label holds
    the delimiter, or is followed by a note. R's quotes rule that out; so do tabs, if the second
    column could be of names, as its heading then says.
    """
    if any(len(cells) != len(header) + 1 for cells in body):
        return False
    if '"' not in line and not any(cells[-1] for cells in body):  # They end with the delimiter.
        return False
    starts_with_ids = any(known.find(cells[0]) in known.ids for cells in body)
    if not (starts_with_ids and len(header) > 1 and _ID_HEADING.search(header[0])):
        return True
    return '"' in line or ("\t" in line and len({cells[1] for cells in body}) == len(body))


def _are_row_numbers(column: Sequence[str], first_row: int) -> bool:
    """Whether this is the index that R and pandas save: rising numbers under no heading."""
    cells = column[first_row:]
    is_numbers = all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return is_numbers and not column[0] and all(int(a) < int(b) for a, b in pairwise(cells))


def _label_column(name: str, above: list[list[str]], filled: list[int], id_column: int) -> int:
    """The column that is headed as the labels, whatever it holds; or else the only other one."""
    headed = [
        (rank, column, header)
        for rank, pattern in enumerate(_LABEL_HEADINGS)
        for header in above
        if len(list(filter(None, header))) > 1 or not header[0]  # Not a title.
        for column, heading in enumerate(header[:MAX_COLUMNS])
        if column != id_column and re.fullmatch(pattern, heading[:100].lower())
    ]
    if len({column for rank, column, _ in headed if rank == headed[0][0]}) == 1:
        _, column, header = headed[0]
        if column not in filled:
            raise InputError(f"{name}: the column headed {header[column]!r} is empty")
        # Cells under no heading are the rest of a label that was split, and must not be lost.
        if all("".join(header[other : other + 1]) for other in filled if other > column):
            return column
    if len(filled) == 1:
        return filled[0]
    if not filled:
        raise InputError(f"{name}: there is no column of labels beside the ids")
    raise InputError(
        f"{name}: {len(filled)} columns could hold the labels; head one 'label' and name all the "
        "others, R's row names too, and put quotes round a label that holds the delimiter"
    )
