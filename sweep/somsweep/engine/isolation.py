"""Putting back what a cell changes of its process, so that the next starts as the first did.

A variable that a module sets while it is imported stays, since it is imported only once.
"""

import decimal
import gc
import locale
import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from somsweep.engine.libraries import library_of
from somsweep.engine.recording import Output
from somsweep.engine.shipping import users_modules
from somsweep.engine.watcher import callers

Setting = tuple[Callable[[], Any], Callable[[Any], object]]  # How to read it, and how to set it.

_SIGNALS = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGCHLD")]
# Looking at everything takes longer than the quickest cells do. So once this many of them in a row
# have changed nothing, only Python's own settings are looked at after such a cell.
_QUICK_SECONDS, _PROBATION_CELLS = 2e-5, 100


class ProcessState:
    """As it is now. In a runner's own process, alarms and streams are the cells' alone."""

    def __init__(self, output: Output) -> None:
        self._output, self._probation = output, _PROBATION_CELLS
        self._settings, self._modules = _copied(_settings()), len(sys.modules)
        self._variables: dict[str, str | None] = {}  # Those that the cell has set, as they were.
        self._slow_settings = [(read, write, read()) for read, write in _slow_settings(output)]
        self._decimal = decimal.getcontext().copy()
        self.audit_handlers: dict[str, Callable[..., None]] = {
            "os.chdir": self._note_change,
            "os.putenv": self._note_variable,
            "os.unsetenv": self._note_variable,
        }

    def _note_change(self, *arguments: object) -> None:
        self._probation = _PROBATION_CELLS

    def _note_variable(self, key: str | bytes, *value: object) -> None:
        modules = (module for module, _ in callers(sys._getframe()))
        in_cell = takewhile(lambda module: module != "somsweep.engine.runner", modules)
        if "importlib._bootstrap" not in in_cell:
            self._variables.setdefault(name := os.fsdecode(key), os.environ.get(name))
            self._note_change()

    def restore(self, seconds: float) -> None:
        """After a cell that took this long."""
        if self._probation > 0 or seconds > _QUICK_SECONDS or _settings() != self._settings:
            self._probation -= 1
            self._restore_settings()
            self._restore_system()

    def _restore_settings(self) -> None:
        if len(sys.modules) != self._modules:
            self._settle_imports()
        if _settings() == self._settings:
            return
        sys.stdin, sys.stdout, sys.stderr, _, limit, collects, level, *lists = self._settings
        sys.setrecursionlimit(limit)
        (gc.enable if collects else gc.disable)()
        logging.root.setLevel(level)
        sys.path[:], sys.argv[:], logging.root.handlers[:], warnings.filters[:] = lists  # type: ignore[index]
        with warnings.catch_warnings():
            pass  # Leaving it makes Python read the filters again.
        self._output.reconnect()
        self._settings = _copied(_settings())

    def _settle_imports(self) -> None:
        """Forget the user's modules that a cell found on a path of its own: the next has others."""
        search_path = self._settings[-4]
        added = [folder for folder in sys.path if folder not in search_path]
        added_by_libraries = [folder for folder in added if library_of(str(folder))]
        search_path += added_by_libraries
        if added != added_by_libraries:
            for name in users_modules().keys() & list(sys.modules)[self._modules :]:
                del sys.modules[name]
        self._modules = len(sys.modules)

    def _restore_system(self) -> None:
        decimal.setcontext(self._decimal.copy())
        for name, value in list(self._variables.items()):
            os.unsetenv(name)
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        for read, write, before in self._slow_settings:
            if read() != before:
                write(before)
                self._note_change()
        self._variables = {}


def _settings() -> tuple[Any, ...]:
    """Python's own. The last four are lists, of which the first is the search path."""
    return (
        sys.stdin,
        sys.stdout,
        sys.stderr,
        getattr(sys.stdout, "closed", False),
        sys.getrecursionlimit(),
        gc.isenabled(),
        logging.root.level,
        sys.path,
        sys.argv,
        logging.root.handlers,
        warnings.filters,
    )


def _slow_settings(output: Output) -> Iterator[Setting]:
    yield _working_folder, os.chdir
    yield _umask, os.umask
    if output.is_runner and hasattr(signal, "alarm"):
        yield partial(signal.alarm, 0), signal.alarm  # Reading it stops it.
    yield partial(locale.setlocale, locale.LC_ALL), partial(locale.setlocale, locale.LC_ALL)
    yield socket.getdefaulttimeout, socket.setdefaulttimeout
    yield lambda: logging.root.manager.disable, logging.disable
    yield lambda: time.tzname, lambda _: time.tzset()
    if hasattr(os, "sched_getaffinity"):
        yield partial(os.sched_getaffinity, 0), partial(os.sched_setaffinity, 0)
    for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
        if number and signal.getsignal(number) is not None:
            yield partial(signal.getsignal, number), partial(signal.signal, number)


def _working_folder() -> str:
    with suppress(FileNotFoundError):  # The cell has deleted it.
        return os.getcwd()
    return ""


def _umask() -> int:
    os.umask(umask := os.umask(0o077))
    return umask


def _copied(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(list(each) if isinstance(each, list) else each for each in settings)
