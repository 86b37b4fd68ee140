"""Reads any input file as text, whether plain, compressed or piped, and enforces size limits."""

import os
from collections.abc import Generator, Iterable
from itertools import islice

from xopen import xopen

from somcore.errors import InputError

Source = str | os.PathLike[str]  # "-" is standard input.

MAX_LINE = 1_000_000
MAX_TABLE_SIZE = 500_000_000
MAX_TABLE_LINES = 5_000_000
UNDECODED = "\N{REPLACEMENT CHARACTER}"
NOT_UTF8 = "it is not UTF-8 text; save it as plain text or CSV, in UTF-8"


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
