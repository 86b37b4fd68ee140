"""Hearing of every import, file and child process that a user's code asks Python for."""

import builtins
import glob
import importlib
import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib.util import resolve_name, source_from_cache
from itertools import accumulate
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from somsweep.engine.usercode.contents import module_file
from somsweep.engine.usercode.libraries import is_library_file, is_library_module

# Libraries that hand over what they read from a file, and keep none of it for the next caller.
_FORGETFUL = {
    *sys.stdlib_module_names,
    *("Bio", "PIL", "numpy", "pandas", "pyarrow", "scipy", "somcore", "torch", "xopen", "yaml"),
}
# These read files for Python's own purposes, such as a traceback's lines or compiled kernels.
_HOUSEKEEPERS = (
    *("linecache.", "tokenize.", "importlib.metadata.", "tempfile."),
    *("numba.", "somcore.jit.", "somcore.kernel_cache."),
)
_IMPORTERS = ("importlib._", "_frozen_importlib")
_SYSTEM_PARTS = ("bin", "sbin", "lib", "lib64", "share/zoneinfo", "share/fonts", "share/locale")
_WRITING = os.O_WRONLY | os.O_RDWR


class Listener(Protocol):
    listening: bool

    def before_import(self) -> None: ...
    def imported(self, module: str) -> None: ...
    def read(self, kind: str, path: str, *, library_may_keep: bool = False) -> None: ...
    def wrote(self, path: str) -> None: ...
    def started_process(self, arguments: list[str]) -> None: ...


class _Deafness(threading.local):
    """While it is entered, this thread goes unheard, and other threads wait to report."""

    depth = 0
    _turn = threading.RLock()

    def __enter__(self) -> None:
        self._turn.acquire()
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1
        self._turn.release()


unheard = _Deafness()  # For the listener's own reading.
_listeners: list[Listener] = []


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    _add_audit_hook()
    replacements: list[tuple[object, str, Callable[..., Any]]] = [
        # Python raises no audit event for a module that is loaded already, nor for `stat`.
        (builtins, "__import__", _import_statement),
        (importlib, "import_module", _import_module),
        *((os.path, name, _existence_test) for name in ("exists", "isfile")),
        *((Path, name, _existence_test) for name in ("exists", "is_file")),
    ]
    with ExitStack() as undo:
        for holder, name, wrap in replacements:
            original = getattr(holder, name)
            setattr(holder, name, wraps(original)(wrap(original)))
            undo.callback(setattr, holder, name, original)
        _listeners.append(listener)
        undo.callback(_listeners.clear)
        yield


def _listener() -> Listener | None:
    return _listeners[-1] if _listeners and _listeners[-1].listening and not unheard.depth else None


def _is_users(frame: FrameType) -> bool:
    return _is_users_code(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)


@cache
def _is_users_code(module: str, file: str) -> bool:
    if module.startswith(("_frozen_importlib", "somsweep.")):
        return False
    if file.startswith("<"):  # Made by `exec`, or typed at a prompt: its module decides.
        file = getattr(sys.modules.get(module), "__file__", None) or file
    with unheard:
        return not is_library_module(module, file)


def _import_statement(original: Callable[..., Any]) -> Callable[..., Any]:
    def heard(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if not (listener := _listener()) or not _is_users(sys._getframe(1)):
            return original(name, globals, locals, fromlist, level)
        with _importing(listener, "." * level + name, (globals or {}).get("__package__"), fromlist):
            return original(name, globals, locals, fromlist, level)

    return heard


def _import_module(original: Callable[..., Any]) -> Callable[..., Any]:
    def heard(name: str, package: str | None = None) -> Any:
        # From libraries too: that is how `pkgutil`, `pydoc` or Hydra load what a setting names.
        if not (listener := _listener()):
            return original(name, package)
        with _importing(listener, name, package, (), by_user=_is_users(sys._getframe(1))):
            return original(name, package)

    return heard


@contextmanager
def _importing(
    listener: Listener, name: str, package: str | None, parts: Any, *, by_user: bool = True
) -> Iterator[None]:
    name = resolve_name(name, package)
    if name.partition(".")[0] in sys.stdlib_module_names:
        yield
        return
    if by_user:
        with unheard:
            listener.before_import()
    try:
        yield
    finally:  # An import that fails may succeed another day.
        with unheard:
            file = module_file(sys.modules.get(name))
            if by_user or (file and not is_library_module(name, file)):
                packages = accumulate(name.split("."), lambda outer, inner: f"{outer}.{inner}")
                submodules = {f"{name}.{part}" for part in parts or ()} & sys.modules.keys()
                for module in (*packages, *submodules):
                    listener.imported(module)


def _existence_test(original: Callable[..., bool]) -> Callable[..., bool]:
    def heard(path: Any, *arguments: Any, **options: Any) -> bool:
        found = original(path, *arguments, **options)
        if not found and (listener := _listener()) and _is_users(sys._getframe(1)):
            with unheard:
                _report_read(listener, "exists", path)
        return found

    return heard


@cache
def _add_audit_hook() -> None:
    """Once, because a hook cannot be removed. Without a listener it does nothing."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (listener := _listener()):
            with unheard:
                _EVENTS[event](listener, *arguments)

    sys.addaudithook(hook)
    if hasattr(os, "register_at_fork"):  # A forked child could report to nobody.
        os.register_at_fork(after_in_child=_listeners.clear)


def _opened(listener: Listener, path: Any, mode: str | None, flags: int) -> None:
    if not flags & (os.O_WRONLY | os.O_TRUNC):
        _report_read(listener, "file", path)
    if flags & _WRITING and (name := _as_text(path)):
        listener.wrote(name)


def _renamed(listener: Listener, source: Any, target: Any, *folders: object) -> None:
    for name in filter(None, map(_as_text, (source, target))):
        listener.wrote(name)


def _listed(listener: Listener, folder: Any, pattern: object = "*") -> None:
    if name := _as_text("." if folder is None else folder):
        _report_read(listener, "listing", f"{glob.escape(name)}{os.sep}{pattern}")


def _scanned(listener: Listener, folder: Any) -> None:
    # A pattern is reported once, and not again for each folder that is searched for it.
    callers = _callers() or ()
    if not any(name.startswith("glob.") or name.endswith((".glob", ".rglob")) for name in callers):
        _listed(listener, folder)


def _globbed(listener: Listener, pattern: Any, recursive: bool, root: Any, descriptor: Any) -> None:
    if root is None:
        _report_read(listener, "listing", pattern)
    else:
        _listed(listener, root, pattern)


def _spawned(listener: Listener, program: Any, arguments: Any, folder: Any, *rest: object) -> None:
    if _callers() is None:
        return
    words = [arguments] if isinstance(arguments, str | bytes | os.PathLike) else arguments or ()
    texts = list(filter(None, map(_as_text, words)))
    for text in list(texts):
        with suppress(ValueError):  # A shell's command line, or --option=FILE.
            texts += [word.rpartition("=")[2] for word in shlex.split(text)]
    paths = {os.path.join(_as_text(folder) or "", text) for text in texts}
    listener.started_process([path for path in paths if _counts(path)])


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "sqlite3.connect": lambda listener, path: _opened(listener, path, None, os.O_RDWR),
    "ctypes.dlopen": lambda listener, path: _report_read(listener, "file", path),
    "os.rename": _renamed,
    "os.listdir": _listed,
    "os.scandir": _scanned,
    "glob.glob/2": _globbed,
    "pathlib.Path.glob": _listed,
    "pathlib.Path.rglob": lambda listener, folder, name: _listed(listener, folder, f"**/{name}"),
    "subprocess.Popen": _spawned,
    "os.system": lambda listener, command: _spawned(listener, None, command, None),
    "os.fork": lambda listener: _spawned(listener, None, (), None),
}


def _report_read(listener: Listener, kind: str, path: Any) -> None:
    name = _as_text(path)
    if not name or not _counts(name) or (callers := _callers()) is None:
        return
    if any(caller.startswith(_IMPORTERS) for caller in callers):
        # Of what happens during a library's import, only a user's file loaded by path counts.
        if not name.endswith((".py", ".pyc")):
            return
        with suppress(ValueError):
            name = source_from_cache(name)
    packages = {caller.partition(".")[0] for caller in callers}
    listener.read(kind, name, library_may_keep=not packages <= _FORGETFUL)


def _callers() -> list[str] | None:
    """The libraries' functions between the user's code and here; None if this is not for it."""
    callers: list[str] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_users(frame):
        caller = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        if caller.startswith(_HOUSEKEEPERS):
            return None
        if not caller.startswith(__name__):
            if caller.startswith("somsweep.engine"):  # Only an installed method leads here.
                packages = {caller.partition(".")[0] for caller in callers}
                return callers if packages - {"somsweep", *sys.stdlib_module_names} else None
            callers.append(caller)
        frame = frame.f_back
    return callers


def _as_text(path: Any) -> str | None:
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def _counts(path: str) -> bool:
    """Whether it may be the user's, and is neither a library's, the system's nor temporary."""
    if "\0" in path or ("__pycache__" in path and not path.endswith(".pyc")):
        return False
    whole = os.path.abspath(path)
    return not (whole + os.sep).startswith(_system_folders()) and not is_library_file(whole)


@cache
def _system_folders() -> tuple[str, ...]:
    folders = [
        *("/dev", "/proc", "/sys", "/run", "/etc", "/System", "/Library"),
        *(f"{root}/{part}" for root in {"", "/usr", sys.base_prefix} for part in _SYSTEM_PARTS),
        *filter(None, map(os.environ.get, ("SystemRoot", "SOMSWEEP_SCRATCH", "SOMSWEEP_CACHE"))),
    ]
    return tuple(os.path.abspath(folder) + os.sep for folder in folders)
