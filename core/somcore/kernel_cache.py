"""The files in which compiled kernels are kept, and the time that a process spends on kernels.

An entry is one file, named for everything that its code depends on and renamed into place whole. So
reading needs no lock, and processes that race only write the same entry twice. They avoid that with
marker files, which work on every file system and hold nobody up for long if left behind.
"""

import os
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil

# The longest that a process waits for another to compile a kernel. Most take a few seconds.
PATIENCE_SECONDS = 30.0

_seconds_preparing = 0.0


def method_clock() -> float:
    """Seconds on a clock that stops while kernels are compiled or loaded, for timing methods."""
    return time.perf_counter() - _seconds_preparing


@contextmanager
def preparing() -> Iterator[None]:
    global _seconds_preparing
    start = time.perf_counter()
    try:
        yield
    finally:
        _seconds_preparing += time.perf_counter() - start


def cache_root() -> Path:
    return Path(os.environ.get("SOMSWEEP_CACHE") or platformdirs.user_cache_dir("somsweep"))


def read(entry: Path) -> bytes | None:
    """An entry's content, unless it is missing or fails its checksum."""
    with suppress(OSError, zlib.error):
        return zlib.decompress(entry.read_bytes())
    return None


def write(entry: Path, content: bytes) -> None:
    """Keep an entry if that is possible: compute nodes may have no writable home."""
    partial = entry.with_suffix(f".{uuid.uuid4().hex}.partial")
    with suppress(OSError):
        try:
            partial.write_bytes(zlib.compress(content, 1))
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)


def mark(entry: Path) -> bool:
    """Say that this process is making ``entry``; false if another already is."""
    marker = entry.with_suffix(".marker")
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        if marker.exists() and not is_marked(entry):
            marker.unlink(missing_ok=True)
        with marker.open("x", encoding="utf-8") as file:
            file.write(f"{os.getpid()} {socket.gethostname()}")
    except OSError:
        return not is_marked(entry)
    return True


def unmark(entry: Path) -> None:
    with suppress(OSError):
        entry.with_suffix(".marker").unlink()


def is_marked(entry: Path) -> bool:
    """Whether a process that may still be alive has lately begun to make ``entry``."""
    marker = entry.with_suffix(".marker")
    try:
        if abs(time.time() - marker.stat().st_mtime) > PATIENCE_SECONDS:
            return False
        pid, _, host = marker.read_text("utf-8", errors="replace").partition(" ")
        if host != socket.gethostname():
            return True
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return False
