"""Cells' outcomes, and how a batch of their values is laid out in the body of a log record."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from enum import IntEnum, StrEnum
from itertools import compress
from typing import Any, NamedTuple

import msgpack
import numpy as np

from somsweep.engine.exact_arrays import holding_kinds
from somsweep.engine.log import Record, packed, unpacked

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
    COLUMN = "column"  # Of the table that its one dimension names.
    FILE = "file"
    NOTE = "note"  # What a cell printed, its warnings or its traceback.
    NOTHING = "nothing"  # None, or a mapping or table without anything in it.


class Form(StrEnum):
    """How a value was returned, which is how a later stage gets it."""

    SINGLE = "single"  # A number, a text or a time.
    LIST = "list"
    ARRAY = "array"
    NAMED = "named"  # A tuple of dimensions and an array.
    SERIES = "series"
    DATA_ARRAY = "data array"
    COORDINATE = "coordinate"  # Of a Series or a DataArray, other than a dimension's labels.
    TABLE = "table"
    FRAME = "frame"
    RECORDS = "records"  # A list of dicts.
    PATH = "path"
    BYTES = "bytes"
    MAPPING = "mapping"
    NONE = "none"


class Layout(NamedTuple):
    """All that is needed to decode a value, except the length of its first dimension."""

    name: str
    role: str = Role.ARRAY
    dtype: str = "<f8"
    dimensions: tuple[str, ...] = ()
    trailing: tuple[int, ...] = ()  # The lengths of the other dimensions.
    labels: tuple[tuple[Any, ...] | None, ...] = ()
    holding_kinds: str = ""  # As that function gives them. Plain numbers and text need none.
    details: str = "{}"  # JSON: its form and attributes, and its place in what was returned.

    def detail(self, name: str, default: Any = None) -> Any:
        return json.loads(self.details).get(name, default)

    @property
    def attrs(self) -> dict[str, Any]:
        return self.detail("attrs", {})

    @property
    def kinds(self) -> set[str]:
        """The kinds of variable, by numpy's letters, in which these values stay as they are."""
        return set(self.holding_kinds or ("O" if self.dtype == TEXT else "f"))

    @property
    def form(self) -> str:
        """As stored, or else the plainest that holds the value."""
        if self.role == Role.ARRAY and self.dimensions:
            is_bare = self.dimensions[0] == f"{self.name}_dim_0"
            return self.detail("form", Form.ARRAY if is_bare else Form.DATA_ARRAY)
        plainest = {Role.COLUMN: Form.FRAME, Role.FILE: Form.PATH}
        return self.detail("form", plainest.get(Role(self.role), Form.SINGLE))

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


def encode_text(texts: Sequence[str]) -> bytes:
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
    gathered: dict[str | Layout, tuple[list[int], list[Any]]] = {}
    for row, values in enumerate(cells):
        for layout, value in values.items():
            if (found := gathered.get(layout)) is None:
                found = gathered[layout] = [], []
            found[0].append(row)
            found[1].append(value)
    columns = [part for key, found in gathered.items() for part in _columns(key, *found)]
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
    key: str | Layout, rows: list[int], values: list[Any]
) -> Iterator[tuple[Layout, list[int], list[tuple[int, int]], bytes]]:
    """The values under one key by layout: their rows, their lengths and sizes, and their bytes."""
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


def unpack(record: Record, rows: int) -> list[Values]:
    """The values of each row of what `pack` made, with a layout for every one."""
    body, cells = record["body"], [dict[str | Layout, Any]() for _ in range(rows)]
    layouts = unpack_layouts(body[: record["layouts"][1]])
    for layout, _, row, count, length, size, start in np.frombuffer(record["spans"], SPAN).tolist():
        for at in range(count):
            cells[row + at][layouts[layout]] = (
                length,
                body[start + at * size : start + (at + 1) * size],
            )
    return cells


def find_spans(
    layout: int, rows: list[int], extents: list[tuple[int, int]], data: Any, start: int
) -> Iterator[tuple[int, ...]]:
    """Rows of `SPAN` for values that lie end to end, given the length and the size of each."""
    if len(set(extents)) == 1 and rows[-1] - rows[0] < len(rows):
        ends = [len(rows)]
    else:
        differs = (
            rows[at] != rows[at - 1] + 1 or extents[at] != extents[at - 1]
            for at in range(1, len(rows))
        )
        ends = [*(at for at, is_end in enumerate(differs, 1) if is_end), len(rows)]
    view, first, offset = memoryview(data), 0, 0
    for end in ends:
        length, size = extents[first]
        while first < end:
            count = min(end - first, 1 + _SPAN_BYTES // (size + 1))
            checksum = zlib.crc32(view[offset : offset + count * size])
            yield layout, checksum, rows[first], count, length, size, start + offset
            first, offset = first + count, offset + count * size


def layouts_digest(layouts: bytes) -> bytes:
    return hashlib.blake2b(layouts, digest_size=16).digest()


def unpack_layouts(layouts: bytes) -> list[Layout]:
    return [Layout(*fields) for fields in unpacked(layouts, use_list=False)]
