"""Cells' outcomes, and how a batch of their values is laid out in the body of a log record."""

import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, StrEnum
from itertools import compress, count, groupby
from operator import sub
from typing import Any, NamedTuple

import msgpack
import numpy as np

from somsweep.engine.exact_arrays import holding_kinds
from somsweep.engine.log import Record, packed

# A batch ends once its results pass this size, however little time it has taken.
BATCH_BYTES = 8 << 20
TEXT, BYTES = "text", "bytes"  # The types of value beside numpy's.

# A span is a run of consecutive rows whose values have the same layout and size, stored end to end.
SPAN = np.dtype(
    [
        ("layout", "<u4"),
        ("checksum", "<u4"),
        ("row", "<i8"),
        ("rows", "<i8"),
        ("length", "<i8"),  # Of each value's first dimension.
        ("size", "<i8"),  # Of each value, in bytes.
        ("start", "<i8"),
    ]
)
_SPAN_BYTES = 1 << 20  # Reading one value means checking its whole span.


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    NOT_APPLICABLE = 3  # In the log, and so for a cell: its method refused the input.
    DROPPED = 4  # Only in the cube: a pending cell of a setting that a race has ruled out.


class Role(StrEnum):
    ARRAY = "array"  # Of any number of dimensions, none included.
    COORDINATE = "coordinate"  # Of a Series or a DataArray, other than a dimension's labels.
    COLUMN = "column"  # Of the table that its one dimension names.
    FILE = "file"
    NOTE = "note"  # What a cell printed, its warnings or its traceback.
    FORMS = "forms"  # No value: its details say how the cell returned each result.


class Form(StrEnum):
    """How a result was returned, unless as a single value or an array. A later stage gets it so."""

    LIST = "list"
    NAMED = "named"  # A tuple of dimensions and an array.
    SERIES = "series"
    DATA_ARRAY = "data array"
    TABLE = "table"
    FRAME = "frame"
    RECORDS = "records"  # A list of dicts.
    PATH = "path"
    BYTES = "bytes"
    MAPPING = "mapping"  # An empty one.
    NONE = "none"


class Layout(NamedTuple):
    """All that is needed to decode a value, except the length of its first dimension."""

    name: str
    role: str = Role.ARRAY
    dtype: str = "<f8"
    dimensions: tuple[str, ...] = ()
    trailing: tuple[int, ...] = ()  # The lengths of the other dimensions.
    labels: tuple[tuple[Any, ...] | None, ...] = ()
    holding_kinds: str = ""  # As that function gives them. Floats and text need none.
    details: str = "{}"  # JSON.

    def attrs(self, dimension: str = "") -> dict[str, Any]:
        """The attributes of the values, or of a dimension's labels."""
        return json.loads(self.details).get(dimension, {})

    @property
    def kinds(self) -> set[str]:
        """The kinds of variable, by numpy's letters, in which these values stay as they are."""
        return set(self.holding_kinds or ("O" if self.dtype == TEXT else "f"))

    def shape(self, length: int) -> tuple[int, ...]:
        return (length, *self.trailing) if self.dimensions else ()


# A value as the length of its first dimension and its bytes.
Encoded = tuple[int, bytes]
# A flag, or a number that a float holds, is itself and is keyed by its name alone. That keeps a
# million trivial cells cheap.
Values = dict[str | Layout, Any]


def is_unfinished(status: Any) -> Any:
    """Where an array of statuses has a cell that the next run would compute."""
    return (status == Status.PENDING) | (status == Status.FAILED)


def kind_of(reason: str) -> str:
    """A reason without its numbers, so that cells which went wrong in one way can be grouped."""
    return re.sub(r"\d+", "0", reason)


def size_of(values: Values) -> int:
    """About how many bytes a cell's values take."""
    size = 0
    for value in values.values():
        size += len(value[1]) if type(value) is tuple else 8
    return size


def encode_text(texts: Iterable[str]) -> bytes:
    packer = msgpack.Packer()
    return b"".join(map(packer.pack, texts))


def decode(dtype: str, data: Any) -> np.ndarray:
    """Values that lie end to end, as a flat array."""
    if dtype != TEXT:
        return np.frombuffer(data, dtype)
    unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1)
    unpacker.feed(data)
    return np.array(list(unpacker), object)


def pack(cells: Sequence[Values]) -> Record:
    """The fields of a log record that hold these cells' values, one cell a row.

    The body begins with the list of layouts. Most batches have the same list, and its digest lets
    a reader skip those that it has seen.
    """
    by_key: dict[str | Layout, dict[int, Any]] = defaultdict(dict)
    for row, values in enumerate(cells):
        for key, value in values.items():
            by_key[key][row] = value
    columns = [part for key, by_row in by_key.items() for part in _columns(key, by_row)]
    layouts = packed([layout for layout, *_ in columns])
    parts, spans, start = [layouts], list[tuple[int, ...]](), len(layouts)
    for number, (_, rows, extents, data) in enumerate(columns):
        spans += find_spans(number, rows, extents, data, start)
        parts.append(data)
        start += len(data)
    return {
        "layouts": [layouts_digest(layouts), len(layouts)],
        "spans": np.array(spans, SPAN).tobytes(),
        "body": b"".join(parts),
    }


def _columns(
    key: str | Layout, by_row: dict[int, Any]
) -> Iterator[tuple[Layout, list[int], list[tuple[int, int]], bytes]]:
    """The values under one key by layout: their rows, their lengths and sizes, and their bytes."""
    rows, values = list(by_row), by_row.values()
    if not isinstance(key, str):
        extents = [(length, len(content)) for length, content in values]
        yield key, rows, extents, b"".join(content for _, content in values)
        return
    for kind, dtype in {float: "<f8", int: "<i8", bool: "|b1"}.items():
        if any(is_of_kind := [type(value) is kind for value in values]):
            array = np.array(list(compress(values, is_of_kind)), dtype)
            layout = Layout(key, dtype=dtype, holding_kinds=holding_kinds(array))
            extents = [(1, array.itemsize)] * len(array)
            yield layout, list(compress(rows, is_of_kind)), extents, array.tobytes()


def find_spans(
    layout: int, rows: list[int], extents: list[tuple[int, int]], data: Any, start: int
) -> Iterator[tuple[int, ...]]:
    """Rows of `SPAN` for values that lie end to end, given the length and the size of each."""
    view, first, offset = memoryview(data), 0, 0
    # Among consecutive rows, a row less its place in the list stays the same.
    for (_, (length, size)), alike in groupby(zip(map(sub, rows, count()), extents, strict=True)):
        end = first + len(list(alike))
        while first < end:
            taken = min(end - first, 1 + _SPAN_BYTES // (size + 1))
            checksum = zlib.crc32(view[offset : offset + taken * size])
            yield layout, checksum, rows[first], taken, length, size, start + offset
            first, offset = first + taken, offset + taken * size


def layouts_digest(layouts: bytes) -> bytes:
    return hashlib.blake2b(layouts, digest_size=16).digest()
