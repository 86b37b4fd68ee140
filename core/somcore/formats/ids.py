"""Finds the sequences that people's ids stand for, and the column of a table that holds them."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple
from unicodedata import normalize

from somcore.errors import InputError
from somcore.formats.tables import Cells, TextTable, columns_headed, plain_headings, read_table
from somcore.formats.text import some_of

logger = logging.getLogger(__name__)

LEAST_MATCHED = 0.75  # With fewer, the names are probably of another species or another kind.
NO_SEQUENCE = -1  # The row of a name that is known, but has no usable sequence.
ID_HEADING = ".*(id|name|seq|sequence|entry|acc|accession|protein|gene|symbol|peak)s?|x"

_UNIPROT_ID = re.compile(r"(?:sp|tr)\|([^|]+)\|([^|]+)")
_NCBI_ID = re.compile(r"(?:gi\|\d+\|)?(?:ref|gb|emb|dbj)\|([^|]+)\|?.*")
_VERSIONED = re.compile(r"([A-Z]+_?\d{5,})\.\d+")


class Directory:
    """Finds the row that a name stands for.

    Each of ``listings`` pairs names with rows, and counts only for names that those before it lack.
    A name is first taken as written. Then either it or the listed one may be the accession in the
    other. Last, if ``loose``, case, version and a prefix such as ``gene:`` do not matter.
    """

    def __init__(self, noun: str, *listings: Iterable[tuple[str, int]], loose: bool = True) -> None:
        self.noun = noun
        self._rows: dict[str, int] = {}
        self._loosely: dict[str, int] = {}
        for name, row in chain(*listings):
            self._rows.setdefault(name, row)
            if loose:
                self._loosely.setdefault(_bare(name), row)
        short = [(form, row) for name, row in self._rows.items() for form in _accessions(name)]
        owners = Counter(form for form, _ in short)
        self._by_accession = {form: row for form, row in short if owners[form] == 1}

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def find(self, name: str) -> int | None:
        """A cell may also hold a whole FASTA header, or an id that we guarded for spreadsheets."""
        if name in self._rows:
            return self._rows[name]
        word = next(iter(name.lstrip(">'").split()), "")
        found = [*map(self._rows.get, [word, *_accessions(word)]), self._by_accession.get(word)]
        return next((row for row in found if row is not None), self._loosely.get(_bare(word)))

    def among(self, rows: Iterable[int]) -> "Directory":
        """For only these rows, numbered anew."""
        anew = {row: number for number, row in enumerate(rows)}
        kept = ((name, anew.get(row, NO_SEQUENCE)) for name, row in self._rows.items())
        return Directory(self.noun, kept)

    def count(self, names: Iterable[str]) -> int:
        """How many different rows these names stand for."""
        return len(set(map(self.find, set(names))) - {None})

    def is_row(self, cells: Cells) -> bool:
        """Whether a table's line has an id, and was split at its delimiter."""
        is_split = len(cells) > 1 or " " not in cells[0]
        return is_split and any(self.find(cell) is not None for cell in cells[:100])

    def rows(self, names: Iterable[str], place: str) -> dict[str, int]:
        """The row of each name that has one. The rest are listed, and refused if they are many."""
        found = {name: self.find(name) for name in names if name}
        rows = {name: row for name, row in found.items() if row is not None}
        if unknown := [name for name in found if name not in rows]:
            listed = f"{place}: {len(unknown):,} of {len(found):,} names match no {self.noun}"
            if len(rows) < LEAST_MATCHED * min(len(found), len(set(self._rows.values()))):
                examples = f"Those that would are such as {some_of(self._rows, 3)}"
                raise InputError(f"{listed}: {some_of(unknown)}. {examples}")
            logger.warning("%s, and are left out: %s", listed, some_of(unknown, 50))
        if without := [name for name, row in rows.items() if row == NO_SEQUENCE]:
            logger.warning("%s: left out, for want of a sequence: %s", place, some_of(without, 50))
        return {name: row for name, row in rows.items() if row != NO_SEQUENCE}


class IdTable(NamedTuple):
    """A table, its column with the most ids, and the other columns but for row numbers."""

    table: TextTable
    ids: int
    others: list[int]


def read_id_table(name: str, lines: list[str], directory: Directory, headings: str) -> IdTable:
    """``headings`` has patterns by which to know the header, beside those of ids."""

    def is_header(cells: Cells) -> bool:
        is_known = columns_headed(plain_headings(cells), f"{headings} {ID_HEADING}")
        return bool(is_known) and not directory.is_row(cells)

    table = read_table(name, lines, directory.is_row, is_header, directory)
    if not table.lines:
        raise InputError(f"{name}: the file is empty")
    ids = max(range(len(table.columns)), key=lambda at: directory.count(table.columns[at]))
    others = [at for at, cells in enumerate(table.columns) if at != ids and any(cells)]
    has_row_numbers = table.is_numbered and others[:1] == [0] and len(others) > 1
    return IdTable(table, ids, others[has_row_numbers:])


def check_names(file: str, names: Iterable[str]) -> None:
    """Refuse class names that differ only in case, spacing or a full stop: probably one class."""
    first: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = " ".join(normalize("NFKC", name).casefold().split()).removesuffix(".")
        if len(name) > 1 and (other := first.setdefault(plain, name)) != name:
            raise InputError(
                f"{file}: it has both {other!a} and {name!a}; "
                "spell them alike if they are one class, and further apart if not"
            )


def _accessions(name: str) -> list[str]:
    """The accession, entry name or versionless accession in an id such as ``sp|P1|HBA_HUMAN``."""
    match = "|" in name and (_UNIPROT_ID.fullmatch(name) or _NCBI_ID.fullmatch(name))
    forms = list(match.groups()) if match else []
    return forms + [bare[1] for form in (name, *forms) if (bare := _VERSIONED.fullmatch(form))]


def _bare(name: str) -> str:
    return re.sub(r"^gene[:-]|(?<=\d{5})\.\d+$", "", name.casefold())
