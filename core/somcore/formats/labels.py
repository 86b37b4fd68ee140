"""Each sequence's class, from a table as a spreadsheet or a script saves it."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from somcore.errors import InputError
from somcore.formats.ids import ID_HEADING, Directory, check_names, read_id_table
from somcore.formats.tables import MISSING, columns_headed, plain_headings
from somcore.formats.text import NOT_UTF8, UNDECODED, Source, name_of, read_lines, some_of

logger = logging.getLogger(__name__)

_HEADINGS = "labels? class family group .*(label|class|family|families|group|cluster)(name|id)?"
_CD_HIT_MEMBER = re.compile(r"\d+\s+\d+(?:aa|nt), >(.*?)\.\.\. (?:\*|at )")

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
    known = [*ids, *skipped]
    directory = Directory("sequence", ((each, row) for row, each in enumerate(known)), loose=False)
    if isinstance(source, str | os.PathLike):
        name, lines = name_of(source), read_lines(source)
        if any(map(_CD_HIT_MEMBER.match, lines[:20])):
            entries = list(_cd_hit_entries(name, lines, set(known)))
        else:
            entries = list(_table_entries(name, lines, directory))
    else:
        name = "the labels"
        entries = [(name, str(key), str(label)) for key, label in source.items()]
    # "none" is a class, and so is "-" beside "+", as in a Gram stain.
    has_signs = any(written == "+" for *_, written in entries)
    missing = MISSING - {"none", "NONE"} - ({"-"} if has_signs else set())
    labels: dict[str, str | None] = {}
    stranger = ""
    for place, cell, written in entries:
        # In a column with missing values, pandas writes the class 1 as 1.0.
        label = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", written))
        if UNDECODED in cell + written:
            raise InputError(f"{place}: {NOT_UTF8}")
        if (row := directory.find(cell)) is None:
            if cell and written and not stranger:  # A footnote has only one of these.
                stranger = f"{place}: no sequence is named {cell!r}"
        elif (record := known[row]) in repeated:
            raise InputError(f"{place}: several sequences are named {record!r}")
        elif (earlier := labels.get(record)) is None:
            labels[record] = None if written in missing else label
        elif label != earlier and written not in missing:
            raise InputError(f"{place}: {record} is both {earlier!r} and {label!r}")
    labels = {copy: labels[of] for copy, of in (copies or {}).items() if of in labels} | labels

    if not labels:
        raise InputError(f"{name}: no row has the id of a sequence, such as {min(known)!r}")
    # A table of more sequences than these is fine, unless a misspelt id may have lost a label.
    if stranger and (unlisted := some_of(record for record in ids if record not in labels)):
        raise InputError(
            f"{stranger}, while {unlisted} has no row; correct the id, or list a sequence "
            "that has no label with NA"
        )
    check_names(name, filter(None, labels.values()))
    unlabelled = [record for record in ids if labels.get(record) is None]
    if len(unlabelled) == len(ids):
        raise InputError(f"{name}: it labels none of the sequences")
    if unlabelled:
        count = f"{len(unlabelled)} of {len(ids)}"
        logger.warning("%s: %s sequences have no label: %s", name, count, some_of(unlabelled))
    return tuple(map(labels.get, ids))


def _cd_hit_entries(name: str, lines: list[str], ids: set[str]) -> Iterator[Entry]:
    """CD-HIT lists each cluster's members under its title, with their ids cut short by default."""
    members = [_CD_HIT_MEMBER.match(line.strip()) for line in lines]
    length = max(len(member[1]) for member in members if member)
    starts = Counter(record[:length] for record in ids)
    whole, cluster = {record[:length]: record for record in ids}, ""
    for number, (line, member) in enumerate(zip(lines, members, strict=True), 1):
        place = f"{name}, line {number}"
        if line.startswith(">"):
            cluster = line[1:].strip()
        elif member and member[1] not in ids and starts[member[1]] > 1:
            raise InputError(f"{place}: several ids begin {member[1]!r}; run CD-HIT with -d 0")
        elif member:
            yield place, member[1] if member[1] in ids else whole.get(member[1], member[1]), cluster
        elif line.strip():
            raise InputError(f"{place}: {line[:80]!r} is not a member of one of CD-HIT's clusters")
    logger.info("%s: read as CD-HIT's clusters.", name)


def _table_entries(name: str, lines: list[str], directory: Directory) -> Iterator[Entry]:
    """The labels are the column headed so, whatever it holds; or else the only other one."""
    table, ids, others = read_id_table(name, lines, directory, _HEADINGS)
    headings = plain_headings(table.header)
    headed = columns_headed([*headings[:ids], "", *headings[ids + 1 :]], _HEADINGS)
    if len(headed) == 1 and headed[0] not in others:
        raise InputError(f"{name}: the column headed {table.header[headed[0]]!r} is empty")
    if not others:
        raise InputError(f"{name}: there is no column of labels beside the ids")
    # Cells under no heading are the rest of a label that was split, and must not be lost. So they
    # may be where a header for ids is short; unless it has R's quotes, or could head names.
    is_split = any(at > min(headed, default=0) and not table.header[at] for at in others)
    if table.has_row_names and ids == 0 and columns_headed(headings[1:2], ID_HEADING):
        first = lines[table.lines[0] - 1]
        has_names = "\t" in first and len(set(table.columns[1])) == len(table.lines)
        is_split = not (first.startswith('"') or has_names)
    if len(others) > 1 and (len(headed) != 1 or is_split):
        raise InputError(
            f"{name}: {len(others)} columns could hold the labels; head one 'label' and name all "
            "the others, R's row names too, and put quotes round a label that holds the delimiter"
        )
    column = headed[0] if len(others) > 1 else others[0]
    logger.info("%s: ids in column %d, labels in column %d.", name, ids + 1, column + 1)
    places = map(table.place, range(len(table.lines)))
    return zip(places, table.columns[ids], table.columns[column], strict=True)
