"""The log: one append-only file of checksummed records, from which all other results are made.

A record is a small map, which every reader unpacks, and may be followed by a body of values, which
is read only where a question needs it. docs/cube.md gives the bytes.
"""

import io
import logging
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import msgpack
import numpy as np

from somcore.errors import InputError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 3
Record = dict[str, Any]
# The records between these two take effect together or not at all.
BEGIN, END = {"kind": "begin"}, {"kind": "end"}

_MARK = b"\x89somsweep\n"
_FIELDS = struct.Struct("<10sHQI")  # Mark, format version, payload's length, payload's CRC-32.
_HEADER_SIZE = _FIELDS.size + 4  # Its own CRC-32 tells a cut-off record from a garbled length.
_BODY_FIELDS = struct.Struct("<QI")  # The start of a payload: the body's length and CRC-32.
_ARRAY = 1
_BLOCK_BYTES = 1 << 20
# A log up to this size is read at once and checked whole, so its cube keeps no file open.
SMALL_LOG_BYTES = 16 << 20


class Frame(NamedTuple):
    """Where one record lies in a log, in bytes."""

    version: int
    start: int
    body: int
    end: int
    body_checksum: int

    @property
    def payload(self) -> int:
        return self.start + _HEADER_SIZE


class Damaged(InputError):
    """Values that a question needs do not match their checksum."""

    def __init__(self, log: Path, position: int) -> None:
        super().__init__(
            f"{log} is damaged near byte {position:,}. `somsweep compact {log.parent}` drops the "
            "cells that cannot be read, and running the spec then computes them again"
        )
        self.log, self.position = log, position

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.log, self.position)


class Log:
    """A log as it was when it was opened. Later runs only append, and compacting replaces it."""

    def __init__(self, path: Path, *, check_bodies: bool = False, preload: bool = True) -> None:
        self.path = path
        self.damage: list[tuple[int, int]] = []
        self.end = 0  # Bytes past it are a record that a killed run had only begun to write.
        self._lock = threading.Lock()
        self._file: BinaryIO = path.open("rb", buffering=0)
        self.size, self._absolute = os.fstat(self._file.fileno()).st_size, path.absolute()
        if preloaded := preload and self.size <= SMALL_LOG_BYTES:
            with self._file:
                self._file = io.BytesIO(self._file.read())
        self.checks_bodies = check_bodies or preloaded
        self.close = weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[tuple[Frame, Record]]:
        """Every whole record. What lies between them is noted in ``damage``."""
        self.end, self.damage = 0, []
        while len(header := self.read(self.end, _HEADER_SIZE)) == _HEADER_SIZE:
            fields = header[: _FIELDS.size]
            mark, version, length, checksum = _FIELDS.unpack(fields)
            if mark == _MARK and header.endswith(_checksum(fields)):
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} is from a newer somsweep; upgrade to read it")
                payload = self.read(self.end + _HEADER_SIZE, length)
                end = body = self.end + _HEADER_SIZE + length
                if zlib.crc32(payload) == checksum:
                    size, body_sum = _BODY_FIELDS.unpack_from(payload) if version > 1 else (0, 0)
                    frame = Frame(version, self.end, body, end := body + size, body_sum)
                    if end <= self.size and (not self.checks_bodies or self.is_sound(frame)):
                        self.end = end
                        yield frame, _unpack(payload, version)
                        continue
                if end > self.size and self._next_mark(self.end + 1) == self.size:
                    return
            start, self.end = self.end, self._next_mark(self.end + 1)
            self.damage.append((start, self.end))

    def read(self, start: int, length: int) -> bytes:
        length = max(0, min(length, self.size - start))
        data = self._read(start, length)
        while len(data) < length and (more := self._read(start + len(data), length - len(data))):
            data += more  # One call gives no more than a gigabyte.
        return data

    def _read(self, start: int, length: int) -> bytes:
        if hasattr(os, "pread") and not isinstance(self._file, io.BytesIO):
            # Forked processes share the file's position, so none may rely on it.
            return os.pread(self._file.fileno(), min(length, 1 << 30), start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)

    def record(self, frame: Frame) -> Record:
        return _unpack(self.read(frame.payload, frame.body - frame.payload), frame.version)

    def body(self, frame: Frame) -> bytes:
        body = self.read(frame.body, frame.end - frame.body)
        if zlib.crc32(body) != frame.body_checksum:
            raise Damaged(self.path, frame.body)
        return body

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        for position in range(start, end, _BLOCK_BYTES):
            yield self.read(position, min(_BLOCK_BYTES, end - position))

    def is_sound(self, frame: Frame) -> bool:
        """Whether a record's whole body matches its checksum."""
        checksum = 0
        for block in self.blocks(frame.body, frame.end):
            checksum = zlib.crc32(block, checksum)
        return checksum == frame.body_checksum

    def _next_mark(self, position: int) -> int:
        """Where the next record may start, or the end."""
        for start in range(position, self.size, _BLOCK_BYTES):
            if (found := self.read(start, _BLOCK_BYTES + len(_MARK)).find(_MARK)) >= 0:
                return start + found
        return self.size

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickled for another process, a small log travels whole and a large one by its path."""
        content = self._file.getvalue() if isinstance(self._file, io.BytesIO) else None
        return vars(self) | {"_file": content, "_lock": None, "close": None, "_then": self._tail()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
        content = state["_file"]
        self._file = self._absolute.open("rb", 0) if content is None else io.BytesIO(content)
        self.close = weakref.finalize(self, self._file.close)
        if self._tail() != state["_then"]:
            raise InputError(f"{self._absolute} has been replaced since this cube was opened")

    def _tail(self) -> bytes:
        return self.read(start := max(0, self.end - _BLOCK_BYTES // 16), self.end - start)


class Writer:
    """Appends records so that each call is on the disk whole, or not at all."""

    def __init__(self, path: Path, end: int) -> None:
        self._file = path.open("ab", buffering=0)
        self._end = end
        if self._file.tell() > end:
            logger.info("%s ends in an unfinished record, whose cells will run again.", path)
            self._file.truncate(end)

    def add(self, records: Iterable[Record]) -> list[Frame]:
        """Write records, and say where each now lies."""
        blocks, frames, start = list(framed(records)), [], self._end
        for head, body in zip(blocks[::2], blocks[1::2], strict=True):
            _, checksum = _BODY_FIELDS.unpack_from(head, _HEADER_SIZE)
            end = start + len(head) + len(body)
            frames.append(Frame(FORMAT_VERSION, start, start + len(head), end, checksum))
            start = end
        self.append(blocks)
        return frames

    def append(self, blocks: Iterable[Any]) -> None:
        """Write blocks of bytes that together are whole records, as `framed` gives them."""
        end = self._end
        try:
            for block in blocks:
                rest = memoryview(block)
                end += len(rest)
                while rest:
                    rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
        except BaseException:
            self._file.truncate(self._end)
            raise
        self._end = end

    def close(self) -> None:
        self._file.close()


def packed(record: Any) -> bytes:
    return msgpack.packb(record, default=_pack_array, unicode_errors="replace")


def unpacked(data: Any, *, use_list: bool = True) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_array, use_list=use_list)


def framed(records: Iterable[Record]) -> Iterator[Any]:
    """Records as blocks of bytes for the log. The item ``body`` becomes a record's body."""
    for record in records:
        body = record.get("body", b"")
        yield header(record, len(body), zlib.crc32(body))
        yield body


def header(record: Record, body_length: int, body_checksum: int) -> bytes:
    """All of a record that comes before its body."""
    fields = {name: value for name, value in record.items() if name != "body"}
    payload = _BODY_FIELDS.pack(body_length, body_checksum) + packed(fields)
    start = _FIELDS.pack(_MARK, FORMAT_VERSION, len(payload), zlib.crc32(payload))
    return start + _checksum(start) + payload


def _unpack(payload: bytes, version: int) -> Record:
    start = _BODY_FIELDS.size if version > 1 else 0
    return unpacked(memoryview(payload)[start:])


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _pack_array(array: np.ndarray) -> msgpack.ExtType:
    return msgpack.ExtType(_ARRAY, msgpack.packb([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> np.ndarray:
    dtype, shape, buffer = msgpack.unpackb(data)
    return np.frombuffer(buffer, dtype).reshape(shape)[()]  # A time among labels has no shape.
