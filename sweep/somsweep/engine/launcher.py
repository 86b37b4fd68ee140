"""Starting runners, and ending each with every process that it started.

The launcher is a process that imports the engine once, and no code of the user's. It forks runners,
which so start in milliseconds and share its memory. Each gets a parent of its own, which runs no
cell. That parent hears what the runner opens, and notices at once when the runner is to end, even
while a cell holds the GIL.

The worker sends the launcher a scratch folder and two sockets for each runner. The runner converses
on the first. The second is its lifeline: the parent writes the runner's id and later its exit
status there, and kills the runner when a byte arrives or the other end is closed.
"""

import ctypes
import gc
import importlib
import itertools
import mmap
import multiprocessing
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

import psutil

from somsweep.engine.runner import serve
from somsweep.engine.shipping import users_modules
from somsweep.engine.watcher import Link, serve_runner
from somsweep.engine.work import cpu_type

_NUMBER = struct.Struct("q")
# Numerical libraries must not each start a thread for every core of the machine.
_THREAD_VARIABLES = [
    *(f"{library}_NUM_THREADS" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
]
_CAN_FORK = hasattr(os, "fork")
_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36  # From <linux/prctl.h>.


class Launcher:
    """Starts runners with ``modules`` loaded, whose numerical libraries use ``threads``."""

    def __init__(self, modules: Iterable[str], threads: int) -> None:
        self._modules = list(modules)
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self.folder, self._has_runners = tempfile.mkdtemp(prefix="somsweep-"), False
        if _CAN_FORK:
            self._start()

    def launch(self) -> "ForkedProcess | SpawnedProcess":
        scratch = Path(self.folder, str(next(self._numbers)))
        scratch.mkdir(parents=True)
        if not _CAN_FORK:
            return SpawnedProcess(str(scratch), self._environment)
        conversation, lifeline = socket.socketpair(), socket.socketpair()
        request, self._has_runners = _NUMBER.pack(int(scratch.name)), True
        # If the launcher dies now, so does the runner, as its lifeline will show.
        with conversation[1], lifeline[1], self._lock, suppress(OSError):
            if self._process.poll() is not None:
                self._control.close()
                self._start()
            runners_ends = [conversation[1].fileno(), lifeline[1].fileno()]
            socket.send_fds(self._control, [request], runners_ends)
        return ForkedProcess(str(scratch), conversation[0], lifeline[0])

    def close(self) -> None:
        """End every runner, and wait until they and their files are gone."""
        if _CAN_FORK:
            if not self._has_runners:
                self._process.kill()  # It may be in the middle of a long import.
            with suppress(OSError), self._control:
                self._control.shutdown(socket.SHUT_RDWR)
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self) -> None:
        self._control, child_end = socket.socketpair()
        with child_end:
            self._process = subprocess.Popen(
                _command(self.folder, child_end.fileno(), *self._modules),
                stdin=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                env=self._environment,
                process_group=0,  # So that it survives a kill of the owner's group, to clean up.
            )


class ForkedProcess:
    """A runner, which reads ``requests``, writes ``answers``, and has ``scratch`` for its files."""

    def __init__(self, scratch: str, conversation: socket.socket, lifeline: socket.socket) -> None:
        self.pid, self.scratch = 0, scratch
        self._conversation, self._lifeline = conversation, lifeline
        self.requests: IO[bytes] = conversation.makefile("wb")
        self.answers: IO[bytes] = conversation.makefile("rb")

    def await_start(self) -> None:
        self.pid = self._receive() or 0

    def wait(self) -> int:
        """Its exit status, which is negative for a signal."""
        if (status := self._receive()) is not None:
            return status
        if self.pid:  # Its parent was killed, which leaves its children to us.
            _kill_group(self.pid)
        return -signal.SIGKILL

    def kill(self) -> None:
        """End it and all its descendants. Any thread may call this."""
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
            if number := self._lifeline.recv(_NUMBER.size, socket.MSG_WAITALL):
                return _NUMBER.unpack(number)[0]
        return None


class SpawnedProcess:
    """The same on Windows, which cannot fork. The runner is the worker's own child."""

    def __init__(self, scratch: str, environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            _command(scratch), stdin=pipe, stdout=pipe, env=environment
        )
        assert self._process.stdin and self._process.stdout
        self.pid, self.scratch = self._process.pid, scratch
        self.requests, self.answers = self._process.stdin, self._process.stdout
        self.wait: Callable[[], int] = self._process.wait

    def await_start(self) -> None:
        pass

    def kill(self) -> None:
        if self._process.poll() is None:
            _kill_descendants(self.pid)
            self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:  # Closes its pipes and waits for it.
            pass
        shutil.rmtree(self.scratch, ignore_errors=True)


def _command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-u", "-m", __name__, *map(str, (os.getpid(), *arguments))]


def _be_launcher(owner: int, folder: str, control: socket.socket, modules: list[str]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # These are the owner's to act on.
    if _LINUX:  # macOS's libraries may not be used on both sides of a fork.
        _prepare_for_runners(modules)
    ending, alive = os.pipe()  # Closing the second tells every runner's parent.
    # The parent is checked too, as a process forked from the owner may hold the socket open.
    while os.getppid() == owner:
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
        if not _readable([control.fileno()], 500):
            continue
        request, sockets, _, _ = socket.recv_fds(control, _NUMBER.size, 2)
        if not request:
            break
        if not _fork():
            control.close()
            os.close(alive)
            conversation, lifeline = sockets
            _be_parent(f"{folder}/{_NUMBER.unpack(request)[0]}", conversation, lifeline, ending)
        for descriptor in sockets:
            os.close(descriptor)
    os.close(alive)
    with suppress(ChildProcessError):
        while os.wait():
            pass
    shutil.rmtree(folder, ignore_errors=True)


def _prepare_for_runners(modules: list[str]) -> None:
    """Do once what each runner would have to."""
    for module in modules:
        with suppress(Exception):  # The runner will meet the same fault, and report it.
            importlib.import_module(module)
    cpu_type()
    users_modules()
    gc.freeze()  # Or each runner's collector would copy every page that they could share.


def _be_parent(scratch: str, conversation: int, lifeline: int, ending: int) -> NoReturn:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    (ours, theirs), heard = multiprocessing.Pipe(), mmap.mmap(-1, 1)
    if not (runner := _fork()):
        ours.close()
        for descriptor in (lifeline, ending):
            os.close(descriptor)
        _be_runner(scratch, conversation, Link(theirs, heard))
    theirs.close()
    os.close(conversation)
    with suppress(OSError):  # The runner does so too, as either may be scheduled first.
        os.setpgid(runner, runner)

    def kill_when_told() -> None:
        _readable([lifeline, ending])
        _kill_group(runner)

    def observe() -> None:
        try:
            serve_runner(Link(ours, heard), runner)
        finally:
            _kill_group(runner)  # Or it would wait for ever to open its next file.

    with suppress(OSError):
        os.write(lifeline, _NUMBER.pack(runner))
    for task in (kill_when_told, observe):
        threading.Thread(target=task, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(runner, 0)[1])
    _kill_group(runner)
    with suppress(ChildProcessError):  # Linux hands us those that had left its process group.
        while _kill_descendants(os.getpid()) and os.wait():
            pass
    with suppress(OSError):
        os.write(lifeline, _NUMBER.pack(status))
    os._exit(0)


def _be_runner(scratch: str, conversation: int, link: Link) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # A cell's orphans stay in its tree, and are counted.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.set_inheritable(conversation, False)
        serve(os.fdopen(conversation, "rb"), os.fdopen(os.dup(conversation), "wb"), scratch, link)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


def _be_spawned_runner(owner: int, scratch: str) -> NoReturn:
    def follow() -> None:
        with suppress(psutil.Error):
            psutil.Process(owner).wait()
        _kill_descendants(os.getpid())
        shutil.rmtree(Path(scratch).parent, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=follow, daemon=True).start()
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(requests, answers, scratch, None)


def _fork() -> int:
    # Python warns of BLAS's threads, which are idle here, and which BLAS restarts by itself.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _readable(descriptors: list[int], milliseconds: int | None = None) -> bool:
    waiting = select.poll()
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(milliseconds))


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _kill_descendants(pid: int) -> bool:
    """Return whether there were any."""
    killed = False
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
                killed = True
    return killed


def _prctl(option: int, value: int) -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


if __name__ == "__main__":
    _owner, _folder, *_rest = sys.argv[1:]
    if not _rest:
        _be_spawned_runner(int(_owner), _folder)
    _be_launcher(int(_owner), _folder, socket.socket(fileno=int(_rest[0])), _rest[1:])
    os._exit(0)
