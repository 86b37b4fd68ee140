"""A dataset's file or folder: known by its content, and copied to each worker piece by piece.

Nothing holds more than one piece in memory. The copy is checked against the digests that identify
the cells, so an edit to the original during a run cannot reach a result.
"""

import hashlib
import json
import os
import re
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple, Self

from somcore.errors import InputError
from somsweep.digests import COPY_TIME, file_digest, is_clutter, reading, stamp_of

PIECE_BYTES = 8_000_000
_MAX_FILES = 1_000_000
_FILES_CHECKED = 100  # After each cell.


class _File(NamedTuple):
    name: str  # Its path within the folder; empty if the tree is this one file.
    size: int
    sha256: str


@dataclass
class FileTree:
    """What a file or folder holds. Its pieces are cut from all its files laid end to end."""

    original: str  # Its path on the driver.
    folders: list[str]
    files: list[_File]
    copy: Path | None = None  # Where it is on this worker.

    @classmethod
    def read(cls, path: Path) -> Self:
        if (journal := stamp_of(f"{path}-wal")) and journal.size:
            raise InputError(f"part of this SQLite database is still in {path}-wal; close it first")
        folders, files = [], []
        for found in _walk(path):
            name = "/".join(found.relative_to(path).parts)
            if found.is_dir():
                folders.append(name)
            elif found.is_file():
                files.append(_File(name, found.stat().st_size, file_digest(found)))
            else:
                raise InputError(f"{found} is neither a file nor a folder, nor a link to one")
            if len(files) > _MAX_FILES:
                raise InputError(f"{path} has more than {_MAX_FILES:,} files, which is the limit")
        return cls(str(path.absolute()), folders, files)

    @property
    def path(self) -> Path:
        return self.copy or Path(self.original)

    @property
    def name(self) -> str:
        """What the copy is called: readers go by the extension, and no method may see the rest."""
        extension = re.search(r"(\.[A-Za-z0-9]{1,8}){0,2}$", Path(self.original).name)
        return f"data{extension[0] if extension else ''}"

    @cached_property
    def digest(self) -> str:
        listing = json.dumps([self.name, self.folders, self.files])
        return hashlib.sha256(listing.encode()).hexdigest()

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((file.size for file in self.files), initial=0))

    def piece(self, number: int) -> bytes:
        """Read on the driver. It comes out short if a file has gone, which `place` reports."""
        start, parts = number * PIECE_BYTES, []
        end = min(start + PIECE_BYTES, self._starts[-1])
        while start < end:
            at = bisect_right(self._starts, start) - 1
            size = min(end, self._starts[at + 1]) - start
            with suppress(OSError), reading(Path(self.original, self.files[at].name)) as file:
                file.seek(start - self._starts[at])
                parts.append(file.read(size))
            start += size
        return b"".join(parts)

    def place(self, folder: Path, fetch_piece: Callable[[int], bytes]) -> None:
        """Make the `copy` in a folder of the worker's, unless another process has made it there."""
        home = folder / self.digest[:32]
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=folder) as aside:
                Path(aside, "whole").mkdir()
                self._write(Path(aside, "whole", self.name), map(fetch_piece, count()))
                try:
                    Path(aside, "whole").rename(home)
                except OSError:
                    if not home.exists():
                        raise
        self.copy = home / self.name

    def _write(self, root: Path, pieces: Iterator[bytes]) -> None:
        for name in self.folders:
            (root / name).mkdir()
        piece = BytesIO()
        for name, size, sha256 in self.files:
            digest = hashlib.sha256()
            with (root / name).open("wb") as file:
                while (missing := size - file.tell()) > 0:
                    if not (part := piece.read(missing)):
                        piece = BytesIO(next(pieces))
                        if not (part := piece.read(missing)):
                            break
                    digest.update(part)
                    file.write(part)
            if digest.hexdigest() != sha256:
                raise InputError(f"{Path(self.original, name)} changed during the run; run again")
            os.utime(root / name, ns=(COPY_TIME, COPY_TIME))
            (root / name).chmod(0o555)

    def check_copy(self) -> None:
        """Fail if a cell has changed the copy, which all of a worker's cells share.

        This backs up the files' permissions, so a sample of a large folder is enough.
        """
        sample = self.files[:: len(self.files) // _FILES_CHECKED + 1]
        for name, size, _ in sample if self.copy else ():
            stamp = stamp_of(Path(self.path, name))
            if not stamp or (stamp.size, stamp.modified) != (size, COPY_TIME):
                raise RuntimeError("a cell has changed dataset.file, which is only to be read")


def _walk(path: Path) -> Iterator[Path]:
    """A path and all below it, in a fixed order. Links are followed."""
    yield path
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if not is_clutter(child):
                yield from _walk(child)
