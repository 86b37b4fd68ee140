"""The log: one append-only file of checksummed records, from which all other results are made.

A record is a small map, which every reader unpacks, and may be followed by a body of values, which
is read only where a question needs it. docs/log.md gives the bytes.
"""

import os
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgpack
import numpy as np

from somcore.errors import InputError

FORMAT_VERSION = 3
Record = dict[str, Any]
# The records between these two take effect together or not at all.
BEGIN, END = {"kind": "begin"}, {"kind": "end"}
# A log up to this size is read at once and checked whole, so its cube keeps no file open.
SMALL_LOG_BYTES = 16 << 20

_MARK = b"\x89somsweep\n"
_FIELDS = struct.Struct("<10sHQI")  # Mark, format version, payload's length, payload's CRC-32.
_HEADER_SIZE = _FIELDS.size + 4  # Its own CRC-32 tells a cut-off record from a garbled length.
_BODY_FIELDS = struct.Struct("<QI")  # The start of a payload: the body's length and CRC-32.
_ARRAY = 1
_BLOCK_BYTES = 1 << 20
_SEEKING = threading.Lock()


class Frame(NamedTuple):
    """Where one record, its map and its body lie in a log, in bytes."""

    start: int
    map: int
    body: int
    end: int
    body_checksum: int


class Damaged(InputError):
    """Values that a question needs do not match their checksum."""


class Log:
    """A log as it was when it was opened. Later runs only append, and compacting replaces it."""

    def __init__(self, path: Path, *, check_bodies: bool = False, preload: bool = True) -> None:
        self.path, self._absolute = path, path.absolute()
        self.damage: list[tuple[int, int]] = []
        self.end = 0  # Bytes past it are a record that a killed run had only begun to write.
        self._open()
        self.size, self._content = os.fstat(self._file.fileno()).st_size, b""
        if preload and self.size <= SMALL_LOG_BYTES:
            self._content = self.read(0, self.size)
            self.close()
        self.checks_bodies = check_bodies or bool(self._content)

    def _open(self) -> None:
        self._file = self._absolute.open("rb", buffering=0)
        self.close = weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[tuple[Frame, Record]]:
        """Every whole record. What lies between them is noted in ``damage``."""
        self.end, self.damage = 0, []
        while len(header := self.read(self.end, _HEADER_SIZE)) == _HEADER_SIZE:
            mark, version, length, checksum = _FIELDS.unpack_from(header)
            if mark == _MARK and header == _with_checksum(header[: _FIELDS.size]):
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} is from a newer somsweep; upgrade to read it")
                payload = self.read(self.end + _HEADER_SIZE, length)
                end = self.end + _HEADER_SIZE + length
                if crc32(payload) == checksum:
                    frame = _frame(self.end, payload, has_body=version > 1)
                    if (end := frame.end) <= self.size and self._is_sound(frame):
                        self.end = end
                        yield frame, unpacked(memoryview(payload)[frame.map - frame.body :])
                        continue
                if end > self.size and self._next_mark() == self.size:
                    return
            start, self.end = self.end, self._next_mark()
            self.damage.append((start, self.end))

    def read(self, start: int, length: int) -> bytes:
        end, data = min(start + length, self.size), b""
        if self._content:
            return self._content[start:end]
        while start < end and (more := self._read(start, min(end - start, 1 << 30))):
            data, start = data + more, start + len(more)
        return data

    def _read(self, start: int, length: int) -> bytes:
        if hasattr(os, "pread"):  # Forked processes share the file's position.
            return os.pread(self._file.fileno(), length, start)
        with _SEEKING:
            self._file.seek(start)
            return self._file.read(length)

    def record(self, frame: Frame) -> Record:
        """Without its body."""
        return unpacked(self.read(frame.map, frame.body - frame.map))

    def whole_record(self, frame: Frame) -> Record:
        """With its body, as `append` takes it."""
        body = self.read(frame.body, frame.end - frame.body)
        if crc32(body) != frame.body_checksum:
            raise self.damaged(frame.body)
        return self.record(frame) | {"body": body}

    def damaged(self, position: int) -> Damaged:
        return Damaged(
            f"{self.path} is damaged near byte {position:,}. `somsweep compact {self.path.parent}` "
            "drops the cells that cannot be read, and running the spec then computes them again"
        )

    def _is_sound(self, frame: Frame) -> bool:
        """False if bodies are checked, and this one does not match its checksum."""
        if not self.checks_bodies:
            return True
        checksum = 0
        for start in range(frame.body, frame.end, _BLOCK_BYTES):
            checksum = crc32(self.read(start, min(_BLOCK_BYTES, frame.end - start)), checksum)
        return checksum == frame.body_checksum

    def _next_mark(self) -> int:
        """Where a record may start after the unreadable one at ``end``, or else the size."""
        for start in range(self.end + 1, self.size, _BLOCK_BYTES):
            if (found := self.read(start, _BLOCK_BYTES + len(_MARK)).find(_MARK)) >= 0:
                return start + found
        return self.size

    def __getstate__(self) -> dict[str, Any]:
        """Pickled for another process, a small log travels whole and a large one by its path."""
        return vars(self) | {"_file": None, "close": None, "_pickled_tail": self._tail()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._content:
            self._open()
        if self._tail() != state["_pickled_tail"]:
            raise InputError(f"{self._absolute} has been replaced since this cube was opened")

    def _tail(self) -> bytes:
        return self.read(start := max(0, self.end - _BLOCK_BYTES // 16), self.end - start)


def append(path: Path, records: Iterable[Record]) -> list[Frame]:
    """Add records to a log, durably, and say where they lie. After an error it has none of them.

    The item ``body`` becomes a record's body.
    """
    frames = []
    with path.open("ab", buffering=0) as file:
        end = file.tell()
        try:
            for record in records:
                body = record.get("body", b"")
                fields = {name: value for name, value in record.items() if name != "body"}
                payload = _BODY_FIELDS.pack(len(body), crc32(body)) + packed(fields)
                header = _FIELDS.pack(_MARK, FORMAT_VERSION, len(payload), crc32(payload))
                frames.append(_frame(file.tell(), payload, has_body=True))
                for rest in (memoryview(_with_checksum(header) + payload), memoryview(body)):
                    while rest:
                        rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(end)
            raise
    return frames


def packed(record: Any) -> bytes:
    return msgpack.packb(record, default=_pack_array, unicode_errors="replace")


def unpacked(data: Any, *, use_list: bool = True) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_array, use_list=use_list)


def _frame(start: int, payload: bytes, *, has_body: bool) -> Frame:
    length, checksum = _BODY_FIELDS.unpack_from(payload) if has_body else (0, 0)
    first, body = start + _HEADER_SIZE, start + _HEADER_SIZE + len(payload)
    return Frame(start, first + _BODY_FIELDS.size * has_body, body, body + length, checksum)


def _with_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4, "little")


def _pack_array(array: np.ndarray) -> msgpack.ExtType:
    return msgpack.ExtType(_ARRAY, msgpack.packb([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> np.ndarray:
    dtype, shape, buffer = msgpack.unpackb(data)
    return np.frombuffer(buffer, dtype).reshape(shape)[()]  # A time among labels has no shape.
