"""The log: one append-only file of checksummed records, and the truth about a results folder."""

import logging
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np

from somcore.errors import InputError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
Record = dict[str, Any]

_MARK = b"\x89somsweep\n"
_FIELDS = struct.Struct("<10sHQI")  # Mark, format version, payload's length, payload's CRC-32.
_HEADER_SIZE = _FIELDS.size + 4  # Its own CRC-32 tells a cut-off record from a garbled length.
_ARRAY = 1
_SEARCH_BYTES = 1 << 20


def frame(record: Record) -> bytes:
    """A record as it stands in the log."""
    payload = msgpack.packb(record, default=_pack_array, unicode_errors="replace")
    fields = _FIELDS.pack(_MARK, FORMAT_VERSION, len(payload), zlib.crc32(payload))
    return fields + _checksum(fields) + payload


class Reader:
    """Yields every whole record of a log, and notes what lay between them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: list[tuple[int, int]] = []
        self.end = 0  # Bytes past it are a record that a killed run had only begun to write.

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            while len(header := file.read(_HEADER_SIZE)) == _HEADER_SIZE:
                fields = header[: _FIELDS.size]
                mark, version, length, checksum = _FIELDS.unpack(fields)
                if mark == _MARK and header.endswith(_checksum(fields)):
                    if version > FORMAT_VERSION:
                        raise InputError(
                            f"{self.path} is from a newer somsweep; upgrade to read it"
                        )
                    payload = file.read(length)
                    if zlib.crc32(payload) == checksum:
                        self.end = file.tell()
                        yield msgpack.unpackb(payload, ext_hook=_unpack_array)
                        continue
                    if len(payload) < length and _MARK not in payload:
                        return
                start, self.end = self.end, _seek_mark(file, self.end + 1)
                self.damage.append((start, self.end))


class Writer:
    """Appends records so that each call is on the disk whole, or not at all."""

    def __init__(self, path: Path, end: int) -> None:
        self._file = path.open("ab", buffering=0)
        self._end = end
        if self._file.tell() > end:
            logger.info("%s ends in an unfinished record, whose cells will run again.", path)
            self._file.truncate(end)

    def append(self, frames: Iterable[bytes]) -> None:
        data = memoryview(b"".join(frames))
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
            os.fsync(self._file.fileno())
        except BaseException:
            self._file.truncate(self._end)
            raise
        self._end += len(data)

    def close(self) -> None:
        self._file.close()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _seek_mark(file: BinaryIO, position: int) -> int:
    """Move to where the next record may start, or to the end."""
    while True:
        file.seek(position)
        window = file.read(_SEARCH_BYTES + len(_MARK))
        if (found := window.find(_MARK)) >= 0:
            return file.seek(position + found)
        if len(window) <= _SEARCH_BYTES:
            return file.tell()
        position += _SEARCH_BYTES


def _pack_array(array: np.ndarray) -> msgpack.ExtType:
    return msgpack.ExtType(_ARRAY, msgpack.packb([array.dtype.str, array.shape, array.tobytes()]))


def _unpack_array(code: int, data: bytes) -> np.ndarray:
    dtype, shape, buffer = msgpack.unpackb(data)
    return np.frombuffer(buffer, dtype).reshape(shape)
