"""Putting back what a cell changes of its process, so that the next starts as the first did.

What a module sets while it is imported stays, since it is imported only once.
"""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from somsweep.engine.watcher import callers

_SIGNALS = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGCHLD")]
# Looking at the signal handlers takes this long, so a quicker cell can hardly have set one.
_SIGNALS_SECONDS = 1e-5


class ProcessState:
    """As it is now. ``owns_timer`` says that no alarm is anyone's but a cell's."""

    def __init__(self, *, owns_timer: bool) -> None:
        self._folder, self._umask = os.getcwd(), os.umask(0o077)
        os.umask(self._umask)
        self._stops_timer = owns_timer and hasattr(signal, "alarm")
        self._settings = _settings()
        self._variables: dict[str, str | None] = {}  # Those that the cell has set, as they were.
        is_main = threading.current_thread() is threading.main_thread()
        self._handlers = {
            number: signal.getsignal(number) for number in _SIGNALS if number and is_main
        }
        self._note_lists()
        self.audit_handlers: dict[str, Callable[..., None]] = dict.fromkeys(
            ("os.putenv", "os.unsetenv"), self._note_variable
        )

    def _note_lists(self) -> None:
        self._modules, self._lists = len(sys.modules), [list(each) for each in _lists()]

    def _note_variable(self, key: str | bytes, *value: object) -> None:
        modules = (module for module, _ in callers(sys._getframe()))
        in_cell = takewhile(lambda module: module != "somsweep.engine.runner", modules)
        if "importlib._bootstrap" not in in_cell:
            self._variables.setdefault(name := os.fsdecode(key), os.environ.get(name))

    def restore(self, seconds: float) -> None:
        """After a cell that took this long. If it changed nothing, this takes a microsecond."""
        os.umask(self._umask)
        if self._stops_timer:
            signal.alarm(0)
        try:
            is_in_place = os.getcwd() == self._folder
        except OSError:  # The cell has deleted the folder that it was in.
            is_in_place = False
        if not is_in_place:
            os.chdir(self._folder)
        if _settings() != self._settings:
            sys.stdin, sys.stdout, sys.stderr, limit, collects, logging.root.level = self._settings
            sys.setrecursionlimit(limit)
            (gc.enable if collects else gc.disable)()
            logging.root.setLevel(logging.root.level)  # Which clears the loggers' caches.
        if len(sys.modules) != self._modules:
            self._note_lists()
        elif _lists() != self._lists:
            for changed, before in zip(_lists(), self._lists, strict=True):
                changed[:] = before
            with warnings.catch_warnings():
                pass  # Leaving it makes Python read the filters again.
        if self._variables:
            self._restore_variables()
        if seconds > _SIGNALS_SECONDS:
            for number, handler in self._handlers.items():
                if handler is not None and signal.getsignal(number) is not handler:
                    signal.signal(number, handler)

    def _restore_variables(self) -> None:
        for name, value in list(self._variables.items()):
            if value is None:
                os.unsetenv(name)
                with suppress(KeyError):
                    del os.environ[name]
            else:
                os.environ[name] = value
        self._variables.clear()


def _settings() -> tuple:
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    return sys.stdin, sys.stdout, sys.stderr, limit, collects, logging.root.level


def _lists() -> list:
    return [sys.path, sys.argv, warnings.filters, logging.root.handlers]
