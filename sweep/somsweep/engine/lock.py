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
                return
            # Two began together. Each steps back, and the first to return has the folder.
            self._file.unlink(missing_ok=True)
            time.sleep(random.SystemRandom().uniform(0, 0.2))

    def _release(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def _renew_until(self, released: threading.Event) -> None:
        while not released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                self._write("r+b")  # Never creates it: a claim that was deleted stays lost.

    def _write(self, mode: str) -> None:
        with self._file.open(mode) as file:
            content = json.dumps(self._owner | {"renewed": time.time()})
            file.write(content.encode().ljust(_CLAIM_BYTES))


@contextmanager
def claim(folder: Path) -> Iterator[Claim]:
    """Be the one writer of ``folder``, which is made if need be. A kill leaves nothing to clean."""
    held, released = Claim(folder), threading.Event()
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _flock(folder, stack)
            stack.callback(held._release)
            held._acquire()
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        renewing = threading.Thread(target=held._renew_until, args=[released], daemon=True)
        renewing.start()
        stack.callback(renewing.join)
        stack.callback(released.set)
        yield held


def running(folder: Path) -> dict[str, Any] | None:
    """The run that holds this folder, if there is one. It needs only the right to read."""
    for owner, written in map(_read, folder.glob(_CLAIMS)):
        if owner and time.time() - written < LEASE_SECONDS and not _is_dead(owner):
            return {name: owner[name] for name in ("pid", "host", "started", "slots")}
    return None


def describe_owner(owner: dict[str, Any] | None) -> str:
    return "process {pid} on {host}, since {started}".format(**owner) if owner else "an unknown run"


def _flock(folder: Path, stack: ExitStack) -> None:
    """Where ``flock`` works, it refuses at once, and holds the folder for a suspended run too."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            file = stack.enter_context((folder / ".somsweep-lock").open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _in_use(folder) from None


def _is_renewed(file: Path) -> bool:
    """Watch another run's claim until it is rewritten, or is found to be abandoned."""
    owner, first_written = _read(file)
    # Clocks differ between machines, so even a claim that looks old is watched for a while.
    left = first_written + LEASE_SECONDS - time.time()
    patience = min(LEASE_SECONDS, max(3 * _RENEWAL_SECONDS, left))
    start, has_told = time.monotonic(), False
    while (waited := time.monotonic() - start) < patience and not (owner and _is_dead(owner)):
        if (written := _read(file)[1]) != first_written or not written:
            return bool(written)
        if waited > 2 * _RENEWAL_SECONDS and not has_told:
            has_told = True
            message = "%s was held by %s. Waiting up to %.0f s, to be sure that it has ended."
            logger.warning(message, file.parent, describe_owner(owner), patience - waited)
        time.sleep(_RENEWAL_SECONDS / 10)
    return False


def _read(file: Path) -> tuple[dict[str, Any], float]:
    """A claim's owner, if this user may read it, and when it was written, or 0 if it has gone."""
    owner, written = {}, 0.0
    with suppress(OSError, ValueError):
        owner = json.loads(file.read_bytes())  # Opening it renews what NFS has cached for `stat`.
    with suppress(OSError):
        written = file.stat().st_mtime
    return owner, written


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
    owner = next((_read(file)[0] for file in folder.glob(_CLAIMS)), None)
    return InputError(f"another run is writing to {folder}: {describe_owner(owner)}")
