"""Digests of files. A file that has not changed is not read again."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from somcore.kernel_cache import cache_root
from somsweep.outputs import replace_file


class Stamp(NamedTuple):
    """Differs whenever a file has changed. Times are in nanoseconds."""

    size: int
    inode: int
    modified: int
    changed: int  # Unlike the time of modification, no copy or `touch` can set it.


# The time of modification that a copy is given, in nanoseconds, so that a later write shows.
COPY_TIME = 10**18
_REMEMBER_ON_DISK_BYTES = 1 << 20
_FINE_TICK_SECONDS = 0.02  # Of a file system's clock.
_COARSE_TICK_SECONDS = 2.0  # Of one that keeps whole seconds.
_remembered: dict[str, tuple[Stamp, str]] = {}
_databases: dict[tuple[int, int], FileIO] = {}


def stamp_of(path: str | Path) -> Stamp | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def reading(path: Path) -> Iterator[FileIO]:
    """Open a user's file. An SQLite database is never closed again, but kept for the next reader.

    On POSIX, closing any descriptor of a file drops all of the process's locks on it. The user's
    own connection, in a notebook, would lose its locks and could then corrupt the database.
    """
    identity = (status := path.stat()).st_dev, status.st_ino
    file, is_database = _databases.pop(identity, None) or FileIO(path), False
    try:
        is_database = os.name == "posix" and os.pread(file.fileno(), 15, 0) == b"SQLite format 3"
        yield file
    finally:
        if is_database:
            file.seek(0)
            _databases[identity] = file
        else:
            file.close()


def file_digest(path: Path) -> str:
    """A file's SHA-256. That of a large file is kept in the user's cache for other processes."""
    name, stamp = str(path.absolute()), stamp_of(path)
    if stamp is None:
        raise FileNotFoundError(2, "No such file or directory", str(path))
    if (known := _remembered.get(name)) and known[0] == stamp:
        return known[1]
    note = _note_for(name) if stamp.size >= _REMEMBER_ON_DISK_BYTES else None
    if note:
        with suppress(OSError):
            noted_stamp, _, digest = note.read_text().rpartition(" ")
            if noted_stamp == str(stamp):
                _remembered[name] = stamp, digest
                return digest
        time.sleep(unsettled_seconds(stamp))
    settled = not unsettled_seconds(stamp)
    with reading(path) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled and stamp_of(path) == stamp:
        _remembered[name] = stamp, digest
        if note:
            with suppress(OSError):  # Compute nodes may have no writable home.
                note.parent.mkdir(parents=True, exist_ok=True)
                replace_file(note, f"{stamp} {digest}")
    return digest


def files_in(folder: Path) -> Iterator[Path]:
    """Every file below a folder that is not `is_clutter`, in a fixed order."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_clutter(Path(parent, name)))
        paths = (Path(parent, name) for name in sorted(files))
        yield from (path for path in paths if not is_clutter(path))


def is_clutter(path: Path) -> bool:
    """Whether editors, Python, SQLite or somsweep leave this in folders, and not the user."""
    is_tools = path.name in {"__pycache__", ".git", ".DS_Store", ".ipynb_checkpoints"}
    return (
        is_tools
        or path.name.endswith((".swp", "-shm"))
        or stamp_of(path / "cells.somlog") is not None
    )


def unsettled_seconds(stamp: Stamp) -> float:
    """For how long a further write could still fall in the same tick, and leave the same stamp."""
    changed = max(stamp.modified, stamp.changed)
    tick = _FINE_TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    age = time.time() - changed / 1e9
    return tick - age if 0 <= age < tick else 0.0


def _note_for(name: str) -> Path:
    return cache_root() / "digests" / hashlib.sha256(os.fsencode(name)).hexdigest()[:32]
