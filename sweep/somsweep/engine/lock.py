"""The lock that gives a results folder one writer at a time, on any file system.

``flock`` alone will not do: on clusters' file systems it may fail, or succeed on every node at
once. So a writer also leaves a claim file in the folder, and rewrites it every second. It holds the
folder if its claim is the only one there. A claim is abandoned once its process is known to have
died, or it has not been rewritten for `LEASE_SECONDS`, and the next writer then deletes it.
"""

import json
import logging
import os
import random
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from somcore.errors import InputError
from somsweep.engine.errors import Stopped

logger = logging.getLogger(__name__)

LEASE_SECONDS = 30.0  # Far longer than a busy file server delays a small write.
_RENEWAL_SECONDS = 1.0
_CLAIMS = ".somsweep-run-*.json"
_CLAIM_BYTES = 1024  # A claim is rewritten in place, so its length must not shrink.


class Claim:
    """This process's hold on a results folder."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / _CLAIMS.replace("*", uuid.uuid4().hex)
        self._owner = {
            "pid": os.getpid(),
            "host": socket.gethostname(),
            "started": time.strftime("%Y-%m-%d %H:%M:%S"),
            "slots": 0,
            "processes": _process_table(),
        }
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)

    def announce(self, slots: int) -> None:
        """Tell `running` how many cells this run computes at once."""
        self._owner["slots"] = slots

    def check(self) -> None:
        """Raise `Stopped` if another run has taken the folder. Call it before each write."""
        try:
            self._file.open("rb").close()  # Unlike `stat`, this is never answered from NFS's cache.
        except OSError:
            raise Stopped(
                f"this run no longer holds {self._file.parent}: the folder was removed, or another "
                f"run took it while this one was suspended for over {LEASE_SECONDS:g} s"
            ) from None

    def _acquire(self) -> None:
        folder = self._file.parent
        while True:
            for other in folder.glob(_CLAIMS):
                if _is_renewed(other):
                    raise _in_use(folder)
                other.unlink(missing_ok=True)
            self._write("xb")
            if list(folder.glob(_CLAIMS)) == [self._file]:
                self._renewing.start()
                return
            # Two began together. Each steps back, and the first to return has the folder.
            self._file.unlink(missing_ok=True)
            time.sleep(random.SystemRandom().uniform(0, 0.2))

    def _release(self) -> None:
        self._released.set()
        if self._renewing.is_alive():
            self._renewing.join()
        with suppress(OSError):
            self._file.unlink()

    def _keep_renewing(self) -> None:
        while not self._released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                self._write("r+b")  # Never creates it: a claim that was deleted stays lost.

    def _write(self, mode: str) -> None:
        with self._file.open(mode) as file:
            content = json.dumps(self._owner | {"renewed": time.time()})
            file.write(content.encode().ljust(_CLAIM_BYTES))


@contextmanager
def claim(folder: Path) -> Iterator[Claim]:
    """Be the one writer of ``folder``, which is made if need be. A kill leaves nothing to clean."""
    held = Claim(folder)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_flock(folder))
            stack.callback(held._release)
            held._acquire()
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        yield held


def running(folder: Path) -> dict[str, Any] | None:
    """The run that holds this folder, if there is one. It needs only the right to read."""
    for file in folder.glob(_CLAIMS):
        content, age = _read(file)
        if (owner := _parse(content)) and age < LEASE_SECONDS and not _is_dead(owner):
            return {name: owner[name] for name in ("pid", "host", "started", "slots")}
    return None


@contextmanager
def _flock(folder: Path) -> Iterator[None]:
    """Where ``flock`` works, it refuses at once, and holds the folder for a suspended run too."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                file = stack.enter_context((folder / ".somsweep-lock").open("ab"))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise _in_use(folder) from None
        yield


def _is_renewed(file: Path) -> bool:
    """Watch another run's claim until it changes, or is found to be abandoned."""
    first, age = _read(file)
    owner = _parse(first)
    # Clocks differ between machines, so even a claim that looks old is watched for a while.
    patience = min(LEASE_SECONDS, max(3 * _RENEWAL_SECONDS, LEASE_SECONDS - age))
    start, told = time.monotonic(), False
    while (waited := time.monotonic() - start) < patience and not (owner and _is_dead(owner)):
        if (content := _read(file)[0]) != first or content is None:
            return content is not None
        if waited > 2 * _RENEWAL_SECONDS and not told:
            told = True
            logger.warning(
                "%s was held by %s. Waiting up to %.0f s, to be sure that it has ended.",
                file.parent,
                _describe(owner),
                patience - waited,
            )
        time.sleep(_RENEWAL_SECONDS / 10)
    return False


def _read(file: Path) -> tuple[bytes | None, float]:
    """A claim's content, which is None if it has gone, and the seconds since it was written."""
    try:
        with file.open("rb") as opened:
            return opened.read(), time.time() - os.fstat(opened.fileno()).st_mtime
    except PermissionError:  # Another user's, under a strict umask: its time shows the renewals.
        with suppress(OSError):
            written = file.stat().st_mtime
            return f"unreadable {written}".encode(), time.time() - written
    except OSError:
        pass
    return None, 0.0


def _parse(content: bytes | None) -> dict[str, Any] | None:
    with suppress(ValueError):
        return json.loads(content or b"")
    return None


def _is_dead(owner: dict[str, Any]) -> bool:
    """Whether the owner is certainly dead, which only a process that could see it can tell."""
    import psutil

    if owner["processes"] != _process_table():
        return False
    try:
        return psutil.Process(owner["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _process_table() -> str:
    """Equal for processes that see each other's ids: those of one machine, container and user."""
    parts = [socket.gethostname()]
    with suppress(OSError):  # Only Linux has these.
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip())
        parts += [str(Path("/proc/self/ns/pid").readlink()), str(os.getuid())]
    return " ".join(parts)


def _in_use(folder: Path) -> InputError:
    owners = (_parse(_read(file)[0]) for file in folder.glob(_CLAIMS))
    return InputError(f"another run is writing to {folder}: {_describe(next(owners, None))}")


def _describe(owner: dict[str, Any] | None) -> str:
    return "process {pid} on {host}, since {started}".format(**owner) if owner else "an unknown run"
