"""The program that forks runners, and ends each with every process that it started.

It imports the engine once, so a runner starts in milliseconds and shares that memory. It runs no
cell itself, so it notices its owner's death at once, even while a cell holds the GIL.
`somsweep.engine.worker.processes` starts it, and sends it these requests over a socket pair:

- a list of modules to import, ahead of the runners that will need them;
- a scratch folder and two sockets, for a new runner. The runner converses on the first. The second
  is its lifeline: the launcher writes the runner's id and later its exit status there, kills the
  runner when a byte arrives, and deletes the folder too when the other end is closed.
"""

import ctypes
import gc
import importlib
import os
import pickle
import selectors
import shutil
import signal
import socket
import struct
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass

NUMBER = struct.Struct("q")
RUNNER_MODULE = "somsweep.engine.worker.child_process"

_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36  # From <linux/prctl.h>.


@dataclass
class _Runner:
    pid: int
    scratch: str
    lifeline: socket.socket


class _Launcher:
    def __init__(self, control: socket.socket, owner: int) -> None:
        self._control, self._owner = control, owner
        self._alive: dict[int, _Runner] = {}
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector = selectors.PollSelector()
        for watched in (control, self._signals):
            self._selector.register(watched, selectors.EVENT_READ)

    def serve(self) -> None:
        # The parent is checked too, as a process forked from the owner may hold the socket open.
        while os.getppid() == self._owner:
            for key, _ in self._selector.select(0.5):
                if key.fileobj is self._signals:
                    self._signals.recv(4096)
                    self._reap()
                elif key.data:
                    self._obey(key.data)
                elif not self._take_request():
                    return

    def clean_up(self) -> None:
        for pid in self._alive:
            _kill_group(pid)
        for pid in self._alive:
            os.waitpid(pid, 0)
        self._alive.clear()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0] or self._kill_strays():
                pass
        for key in self._selector.get_map().values():
            if key.data:
                shutil.rmtree(key.data.scratch, ignore_errors=True)

    def _take_request(self) -> bool:
        header, sockets, _, _ = socket.recv_fds(self._control, NUMBER.size, 2)
        if not header:
            return False
        (size,) = NUMBER.unpack(header)
        request = pickle.loads(self._control.recv(size, socket.MSG_WAITALL))
        if sockets:
            self._fork(request, *sockets)
        else:
            _import_ahead(request)
        return True

    def _fork(self, scratch: str, conversation: int, lifeline: int) -> None:
        gc.freeze()  # Or the runner's collector would copy every page that it could share.
        # Python warns of BLAS's threads, which are idle here, and which BLAS restarts by itself.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            try:
                os.close(lifeline)
                self._become_runner(scratch, conversation)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        os.close(conversation)
        with suppress(OSError):  # The runner does so too, as either may be scheduled first.
            os.setpgid(pid, pid)
        runner = self._alive[pid] = _Runner(pid, scratch, socket.socket(fileno=lifeline))
        self._selector.register(runner.lifeline, selectors.EVENT_READ, runner)
        _report(runner, pid)

    def _become_runner(self, scratch: str, conversation: int) -> None:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # A cell's orphans stay in its tree, and are counted.
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        self._wakeup.close()
        for key in self._selector.get_map().values():
            key.fileobj.close()  # type: ignore[union-attr]
        os.set_inheritable(conversation, False)
        gc.enable()
        importlib.import_module(RUNNER_MODULE).serve(conversation, os.dup(conversation), scratch)

    def _obey(self, runner: _Runner) -> None:
        if self._alive.get(runner.pid) is runner:
            _kill_group(runner.pid)
        with suppress(OSError):
            if runner.lifeline.recv(64):
                return
        self._selector.unregister(runner.lifeline)
        runner.lifeline.close()
        shutil.rmtree(runner.scratch, ignore_errors=True)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if runner := self._alive.pop(ended[0], None):
                    _kill_group(runner.pid)
                    _report(runner, os.waitstatus_to_exitcode(ended[1]))
            self._kill_strays()

    def _kill_strays(self) -> bool:
        """Kill what a dead runner left outside its process group. Linux hands those to us."""
        import psutil

        strays = [child for child in psutil.Process().children() if child.pid not in self._alive]
        for stray in strays:
            try:
                stray.kill()
            except psutil.Error:
                return False
        return bool(strays)


def _import_ahead(modules: list[str]) -> None:
    if _LINUX:  # macOS's libraries may not be used on both sides of a fork.
        for module in modules:
            with suppress(Exception):  # The runner will meet the same fault, and report it.
                importlib.import_module(module)
        with suppress(Exception):
            sys.modules[RUNNER_MODULE].warm_up()


def _report(runner: _Runner, number: int) -> None:
    with suppress(OSError):
        runner.lifeline.sendall(NUMBER.pack(number))


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def main(control: int, owner: int) -> None:
    gc.disable()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # These are the owner's to act on.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    launcher = _Launcher(socket.socket(fileno=control), owner)
    try:
        _import_ahead([RUNNER_MODULE])
        launcher.serve()
    finally:
        launcher.clean_up()
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
