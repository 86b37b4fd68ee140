"""Reads any input file as text, whether plain, compressed or piped, and enforces size limits."""

import csv
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from unicodedata import normalize

from xopen import xopen

from somcore.errors import InputError

Source = str | os.PathLike[str]  # "-" is standard input.

MAX_LINE = 1_000_000
MAX_TABLE_SIZE = 500_000_000
MAX_TABLE_LINES = 5_000_000
UNDECODED = "\N{REPLACEMENT CHARACTER}"
NOT_UTF8 = "it is not UTF-8 text; save it as plain text or CSV, in UTF-8"
# How R, pandas, spreadsheets, databases and people write that there is no value.
MISSING = {
    *("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "na", "nan", "NaN", "NAN", "None", "null"),
    *("NULL", "none", "NONE", "#NULL!", "\\N", ".", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def name_of(source: Source) -> str:
    """What a message calls ``source``."""
    return "standard input" if os.fspath(source) == "-" else os.fspath(source)


def some_of(names: Iterable[str], shown: int = 5) -> str:
    """The first few ``names``, for a message."""
    first = list(islice(names, shown + 1))
    return ", ".join(first[:shown]) + (", ..." if len(first) > shown else "")


def read_blocks(source: Source, max_size: int, max_lines: int) -> Generator[str, None, None]:
    """The text in blocks of whole lines; only a line over `MAX_LINE` characters is cut.

    Bytes that are not UTF-8 become `UNDECODED`, which does no harm in a comment.
    """
    name, size, lines = name_of(source), 0, 0
    try:
        with xopen(os.fspath(source), threads=0, encoding="utf-8", errors="replace") as text:
            while block := text.read(MAX_LINE) + text.readline(MAX_LINE):
                size, lines = size + len(block), lines + block.count("\n")
                if "\0" in block:
                    raise InputError(f"{name}: {NOT_UTF8}")
                if size > max_size:
                    raise InputError(f"{name}: it is over the limit of {max_size:,} characters")
                if lines > max_lines:
                    raise InputError(f"{name}: it is over the limit of {max_lines:,} lines")
                # Files joined with `cat` have byte-order marks in the middle too.
                yield block.replace("\N{BYTE ORDER MARK}", "")
    except InputError:
        raise
    except EOFError:
        raise InputError(f"{name}: the compressed file is cut off; copy it again") from None
    except Exception as error:  # Each decompressor has an error class of its own.
        cause = getattr(error, "strerror", None) or f"it cannot be unpacked ({error})"
        raise InputError(f"{name}: {cause}") from None


def read_lines(
    source: Source, max_size: int = MAX_TABLE_SIZE, max_lines: int = MAX_TABLE_LINES
) -> list[str]:
    """All lines, without their ends. A file past a limit is refused before any is parsed."""
    return "".join(read_blocks(source, max_size, max_lines)).split("\n")


def read_rows(source: Source, fits: Callable[[list[str]], int]) -> Iterator[tuple[int, list[str]]]:
    """The `split_rows` of a file."""
    return split_rows(read_lines(source), fits)


def split_rows(
    lines: list[str], fits: Callable[[list[str]], int]
) -> Iterator[tuple[int, list[str]]]:
    """Each line that is not blank, as its number and its cells.

    The delimiter is the one under which the rows look most right to ``fits``. Spaces are part of
    so many cells that they must do twice as well. But any row that lacks the delimiter and fits
    when split at white space, as lines typed by hand do, is split so.
    """
    sample = lines[:50] + lines[:: 1 + len(lines) // 200]

    def merit(mark: str) -> tuple[float, int]:
        rows = [_cells(line, mark) for line in sample]
        fitting = sum(map(fits, rows)) / (2 if mark == " " else 1)
        return fitting, sum(len(cells) > 1 for cells in rows) if fitting and mark != " " else 0

    delimiter = max("\t,; ", key=merit)
    for number, line in enumerate(lines, 1):
        cells = _cells(line, "\t" if delimiter == " " and "\t" in line else delimiter)
        if any(cells):
            if len(cells) < 3 and not fits(cells) and fits(typed := _cells(line, " ")):
                cells = typed
            yield number, cells


def with_decimal_points(cells: list[str]) -> list[str]:
    """Numbers without their commas, if the cells show what those mean. 1,500 alone does not."""
    with_commas = [cell for cell in cells if "," in cell]
    if not all(map(_THOUSANDS.fullmatch, with_commas)):  # As R's write.csv2 writes them.
        return [cell.replace(",", ".") for cell in cells]
    if with_commas and any(re.search(r"\.\d", cell) for cell in cells):
        return [cell.replace(",", "") for cell in cells]
    return cells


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


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error:  # Its quotes are not those of a table with this delimiter.
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
    return [cell.strip() for cell in cells]
