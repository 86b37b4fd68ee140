"""Starting and ending runners: the processes in which cells run.

Only the standard library is imported here, so that a command can start a launcher before it imports
anything slow itself.
"""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Protocol

from somsweep.engine.worker import launcher
from somsweep.engine.worker.launcher import NUMBER, RUNNER_MODULE

# Numerical libraries must not each start a thread for every core of the machine.
_THREAD_VARIABLES = [
    *(f"{library}_NUM_THREADS" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
]
_CAN_FORK = hasattr(os, "fork")
_started_early: ContextVar[list["Launcher"]] = ContextVar("started_early")


class RunnerProcess(Protocol):
    """A runner, which reads ``requests``, writes ``answers``, and has ``scratch`` for its files."""

    pid: int  # 0 until it has started.
    scratch: str
    requests: IO[bytes]
    answers: IO[bytes]

    def await_start(self) -> None: ...

    def wait(self) -> int:
        """Its exit status, which is negative for a signal."""

    def kill(self) -> None:
        """End it and all its descendants. Any thread may call this."""

    def close(self) -> None: ...


class Launcher:
    """Starts runners whose numerical libraries use ``threads`` threads each."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._lock = threading.Lock()
        self._has_runners = False
        if _CAN_FORK:
            self._start()

    def import_ahead(self, modules: Iterable[str]) -> None:
        """Import those of ``modules`` that are somsweep's. Users' code may not survive a fork."""
        if _CAN_FORK:
            self._send([name for name in modules if name.startswith(("somsweep.", "somcore."))])

    def launch(self) -> RunnerProcess:
        scratch = tempfile.mkdtemp(prefix="somsweep-")
        if not _CAN_FORK:
            return _Spawned(scratch, self._environment)
        self._has_runners = True
        conversation, lifeline = socket.socketpair(), socket.socketpair()
        with conversation[1], lifeline[1]:
            self._send(scratch, conversation[1].fileno(), lifeline[1].fileno())
        return _Forked(scratch, conversation[0], lifeline[0])

    def close(self) -> None:
        """End every runner, and wait until they and their files are gone."""
        if _CAN_FORK:
            if not self._has_runners:
                self._process.kill()  # It may be in the middle of a long import.
            with suppress(OSError), self._control:
                self._control.shutdown(socket.SHUT_RDWR)
            self._process.wait()

    def _start(self) -> None:
        self._control, child_end = socket.socketpair()
        with child_end:
            self._process = subprocess.Popen(
                _python(launcher.__name__, child_end.fileno(), os.getpid()),
                stdin=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                env=self._environment,
                process_group=0,  # So that it survives a kill of the owner's group, to clean up.
            )

    def _send(self, request: object, *sockets: int) -> None:
        body = pickle.dumps(request)
        with self._lock, suppress(OSError):  # If it dies now, so do the runners, as they will show.
            if self._process.poll() is not None:
                self._control.close()
                self._start()
            socket.send_fds(self._control, [NUMBER.pack(len(body))], sockets)
            self._control.sendall(body)


@contextmanager
def starting_early(*modules: str, wanted: bool = True) -> Iterator[None]:
    """Let a launcher do its imports during this block, for a local run that the block starts.

    ``modules`` are those of the built-in methods that the run is known to use.
    """
    already_started = _started_early.get([])
    if already_started or not wanted:
        import_ahead(modules)
        yield
        return
    token = _started_early.set(waiting := [Launcher()])
    try:
        import_ahead(modules)
        yield
    finally:
        _started_early.reset(token)
        for unused in waiting:
            unused.close()


def import_ahead(modules: Iterable[str]) -> None:
    """Name modules that runners will need to the launcher that was started early, if any."""
    for early in _started_early.get([]):
        early.import_ahead(modules)


def obtain_launcher(threads: int) -> Launcher:
    """The launcher that was started early, if it fits, or else a new one. The caller closes it."""
    waiting = _started_early.get([])
    return waiting.pop() if waiting and waiting[0].threads == threads else Launcher(threads)


class _Forked:
    def __init__(self, scratch: str, conversation: socket.socket, lifeline: socket.socket) -> None:
        self.pid, self.scratch, self._lifeline = 0, scratch, lifeline
        self._conversation = conversation
        self.requests: IO[bytes] = conversation.makefile("wb")
        self.answers: IO[bytes] = conversation.makefile("rb")

    def await_start(self) -> None:
        self.pid = self._receive() or 0

    def wait(self) -> int:
        if (status := self._receive()) is not None:
            return status
        if self.pid:  # The launcher was killed, which leaves the runner's children to us.
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        return -signal.SIGKILL

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.send(b"k")
        with suppress(OSError):
            self._conversation.shutdown(socket.SHUT_RDWR)  # Wakes whoever waits for an answer.

    def close(self) -> None:
        self.kill()
        for stream in (self.requests, self.answers, self._conversation, self._lifeline):
            with suppress(OSError):
                stream.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _receive(self) -> int | None:
        with suppress(OSError):
            if number := self._lifeline.recv(NUMBER.size, socket.MSG_WAITALL):
                return NUMBER.unpack(number)[0]
        return None


class _Spawned:
    """A runner on Windows, which cannot fork."""

    def __init__(self, scratch: str, environment: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            _python(RUNNER_MODULE, os.getpid(), scratch),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        assert self._process.stdin and self._process.stdout
        self.pid, self.scratch = self._process.pid, scratch
        self.requests, self.answers = self._process.stdin, self._process.stdout

    def await_start(self) -> None:
        pass

    def wait(self) -> int:
        return self._process.wait()

    def kill(self) -> None:
        import psutil

        if self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self.pid).children(recursive=True):
                    child.kill()
            self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:  # Closes its pipes and waits for it.
            pass
        shutil.rmtree(self.scratch, ignore_errors=True)


def _python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)]
