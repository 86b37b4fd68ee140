"""The lock that gives a results folder one writer at a time."""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from somcore.errors import InputError

_OWNER, _LOCK = ".somsweep-run.json", ".somsweep-lock"


class Claim:
    """This process's hold on a results folder."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / _OWNER
        self._started = time.strftime("%Y-%m-%d %H:%M:%S")

    def announce(self, slots: int) -> None:
        """Tell ``running`` who writes here, and how many cells it runs at once."""
        owner = {"pid": os.getpid(), "host": socket.gethostname(), "started": self._started}
        partial = self._file.with_suffix(".partial")
        with suppress(OSError):  # A full disk is reported by the log's next write.
            partial.write_text(json.dumps(owner | {"slots": slots}), "utf-8")
            partial.replace(self._file)


def running(folder: Path) -> dict[str, Any] | None:
    """The run that holds this folder, if there is one."""
    with suppress(OSError, ValueError):
        owner = json.loads((folder / _OWNER).read_text("utf-8"))
        try:
            with FileLock(folder / _LOCK, timeout=0):
                return None
        except Timeout:
            return owner
    return None


@contextmanager
def claim(folder: Path) -> Iterator[Claim]:
    """Be the folder's one writer, making it if need be, under a lock that dies with the process."""
    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0.5)  # `running` may hold it for an instant.
    except Timeout:
        owner = running(folder) or {}
        who = "process {pid} on {host}, since {started}".format(**owner) if owner else "just begun"
        raise InputError(f"another run is writing to {folder}: {who}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        held = Claim(folder)
        held.announce(slots=0)
        yield held
    finally:
        (folder / _OWNER).unlink(missing_ok=True)
        lock.release()
