"""The runner's side of watching: it connects an `Observer` to the system, or else to Python.

With the system's help, the observer lives in the runner's parent, which the kernel tells of every
access. Otherwise it lives in the runner, and Python's audit hook tells it of those that Python
makes. Either way, only Python knows of environment variables, and why a folder is listed.
"""

import glob
import os
import select
import shlex
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from somsweep.engine import syscalls
from somsweep.engine.accesses import Action, Scope, action_of_open
from somsweep.engine.libraries import is_library_module
from somsweep.engine.log import Record
from somsweep.engine.observer import Observer
from somsweep.engine.packing import Status
from somsweep.engine.provenance import States, dependencies_record, id_of
from somsweep.engine.work import Work

MODE_VARIABLE = "SOMSWEEP_WATCH"

_audited: list[Mapping[str, Callable[..., None]]] = []


class Link(NamedTuple):
    """Between a runner and its parent."""

    connection: Connection
    heard: Any  # A byte in memory that both share: whether the current cell has done anything.


@contextmanager
def auditing(handlers: Mapping[str, Callable[..., None]]) -> Iterator[None]:
    """During this block, call each handler with the arguments of its audit event."""
    _add_audit_hook()
    _audited.append(handlers)
    try:
        yield
    finally:
        _audited.remove(handlers)


@cache
def _add_audit_hook() -> None:
    """Once, because a hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        for handlers in _audited:
            if event in handlers:
                handlers[event](*arguments)

    sys.addaudithook(hook)


def callers(frame: FrameType | None) -> Iterator[tuple[str, FrameType]]:
    """The frames from this one outwards, each with its module's name."""
    while frame:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back


def serve_runner(link: Link, runner: int) -> None:
    """In a runner's parent: hold its observer, if it asks for that, until the runner ends."""
    connection = link.connection
    with suppress(EOFError, ConnectionError):
        make_observer = connection.recv()
        connection.send(syscalls.can_listen_to(runner))
        descriptor, observer = recv_handle(connection), make_observer(complete=True)

        def hear(*access: Any) -> None:
            if observer.hear(*access):
                link.heard[0] = 1

        listener, waiting = syscalls.Listener(descriptor, hear), select.poll()
        for source in (connection.fileno(), descriptor):
            waiting.register(source, select.POLLIN)
        while True:
            # A message goes first, since it was sent before the call that is waiting.
            if connection.fileno() not in dict(waiting.poll()):
                listener.answer()
                continue
            name, arguments, wants_answer = connection.recv()
            try:
                answer = getattr(observer, name)(*arguments)
            except OSError as error:
                answer = error
            if wants_answer:
                connection.send(answer)


class Watcher(ExitStack):
    """Turns what the observer finds into records for the log, and reports what Python does.

    ``folder`` holds the run's temporary files. Methods go by their numbers.
    """

    def __init__(self, work: Work, folder: Path, link: Link | None) -> None:
        super().__init__()
        self._pid, self._lock, self._is_busy = os.getpid(), threading.RLock(), False
        scope = Scope(
            work.surroundings(), self._pid, work.covered, [folder, *work.checkpoints.roots]
        )
        self._watches = {number: call.watch for number, call in enumerate(work.calls) if call.watch}
        # The id of the record of what all of a method's cells in this run depend on.
        self._shared_ids = {number: id_of(work.run, number) for number in self._watches}
        self._records: dict[int, Record] = {}
        self._settled = set[int]()  # The methods for which a silent cell would change nothing.
        make_observer = partial(Observer, scope, self._watches)
        self._link = link if link and _listen_from_parent(link, make_observer) else None
        self._observer = None if self._link else make_observer(complete=False)
        self.mode = "system" if self._link else "python"
        self._heard = self._link.heard if self._link else bytearray(1)
        # In the user's own process, threads that were there before do no work for the cells.
        self._strangers = {*threading.enumerate()} - {threading.current_thread()}
        handlers: dict[str, Callable[..., None]] = {
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "glob.glob/2": lambda pattern, _, root, __: self._searched(root, pattern),
            "pathlib.Path.glob": self._searched,
            "pathlib.Path.rglob": lambda root, pattern: self._searched(root, f"**/{pattern}"),
        }
        if not self._link:
            handlers |= {
                "open": lambda path, _, flags: self.hear(action_of_open(flags), path),
                "sqlite3.connect": partial(self.hear, Action.UPDATE),
                "ctypes.dlopen": partial(self.hear, Action.READ),
                "os.rename": lambda *paths: self._wrote(*paths[:2]),
                "os.remove": lambda path, _: self._wrote(path),
                "os.mkdir": lambda path, *_: self._wrote(path),
                "os.system": self._started,
                "subprocess.Popen": lambda _, words, folder, __: self._started(words, folder),
            }
        self.enter_context(auditing(handlers))
        for environment in (os.environ, *([os.environb] if os.supports_bytes_environ else [])):
            self.enter_context(_reporting_variables(environment, self._read_variable))

    @contextmanager
    def loading(self, method: int) -> Iterator[None]:
        with self.paused(False):
            yield
        self._ask("finish_loading", method)

    def finish_cell(self, method: int, given: States, status: int) -> int:
        """The id of what the cell has used, or 0. It empties ``given``, its stages and labels."""
        if not (self._heard[0] or given) and method in self._settled:
            return self._shared_ids.get(method, 0)
        own, has_heard = dict(given), self._heard[0]
        given.clear()
        if has_heard or method not in self._settled:
            self._heard[0], failed = 0, status == Status.FAILED
            own |= self._ask("finish_cell", method, failed)
            self._settled = set() if has_heard or failed else self._settled | {method}
        if not (own and method in self._watches):
            return self._shared_ids.get(method, 0)
        number = id_of(shared := self._shared_ids[method], sorted(own.items()))
        if number not in self._records:
            reference = self._watches[method].reference
            self._records[number] = dependencies_record(number, reference, own, self.mode, shared)
        return number

    def take_records(self, methods: Iterable[int]) -> list[Record]:
        """Of a batch of these methods. What they share is given whole, as an answer may be lost."""
        records, self._records = list(self._records.values()), {}
        for method in self._watches.keys() & methods:
            about = self._watches[method].reference, self._ask("shared", method), self.mode
            records.append(dependencies_record(self._shared_ids[method], *about) | {"grows": True})
        return records

    def open_checkpoint(self, method: int, folder: Path, given: States) -> None:
        self._ask("open_checkpoint", method, folder, given)
        self._heard[0] = 1

    def _ask(self, name: str, *arguments: Any, wait: bool = True) -> Any:
        """Call a method of the observer."""
        if self._link and not wait:  # A short message is whole, from any thread or forked child.
            return self._link.connection.send((name, arguments, False))
        with self._lock:
            if self._link:
                self._link.connection.send((name, arguments, True))
                if isinstance(answer := self._link.connection.recv(), OSError):
                    raise answer
                return answer
            if self._is_busy:  # The observer's own reading is no cell's.
                return None
            self._is_busy = True
            try:
                return getattr(self._observer, name)(*arguments)
            finally:
                self._is_busy = False

    @contextmanager
    def paused(self, paused: bool = True) -> Iterator[None]:
        """Whether what this thread does in the block is the engine's work, and no cell's."""
        self._ask("pause", paused, wait=False)
        try:
            yield
        finally:
            self._ask("pause", not paused, wait=False)

    def hear(self, action: Action | None, path: Any) -> None:
        if action and isinstance(path, str | bytes | os.PathLike):
            with suppress(OSError):  # The working folder has been deleted.
                if "\0" not in (text := os.fsdecode(path)):
                    self._report("hear", action, text, os.getcwd(), self._pid)

    def _report(self, name: str, *arguments: Any) -> None:
        # A forked child has only a copy of an observer that lives in the runner.
        has_observer = self._link or os.getpid() == self._pid
        if has_observer and threading.current_thread() not in self._strangers:
            self._heard[0] = 1
            self._ask(name, *arguments, wait=False)

    def _read_variable(self, variable: str) -> None:
        self._report("hear_variable", variable)

    def _wrote(self, *paths: Any) -> None:
        for path in paths:
            self.hear(Action.WRITE, path)

    def _searched(self, root: Any, pattern: Any) -> None:
        folder = "" if root is None else glob.escape(os.fsdecode(root))
        self.hear(Action.SEARCH, os.path.join(folder, os.fsdecode(pattern)))

    def _listed(self, folder: Any) -> None:
        if isinstance(folder := "." if folder is None else folder, int):
            return
        self.hear(Action.SCAN, folder)
        for module, frame in callers(sys._getframe(2)):
            package = module.partition(".")[0]
            if package not in sys.stdlib_module_names:
                break
            # A search has been reported by its pattern, and an import uses only one of the names.
            if "importlib" in package or "glob" in package + frame.f_code.co_name:
                return
        self._searched(folder, "*")

    def _started(self, command: Any, folder: Any = None) -> None:
        """Python cannot hear a child process, so the files on its command line count as read."""
        words = [command] if isinstance(command, str | bytes | os.PathLike) else command
        texts = list(map(os.fsdecode, words))
        self._report("hear_of_child")
        for text in list(texts):
            with suppress(ValueError):  # A shell's command line, or --option=FILE.
                texts += [word.rpartition("=")[2] for word in shlex.split(text)]
        for path in {os.path.join(os.fsdecode(folder or ""), text) for text in texts}:
            if os.path.isfile(path):
                self.hear(Action.PASS, path)


def _listen_from_parent(link: Link, make_observer: Callable[..., Observer]) -> bool:
    if os.environ.get(MODE_VARIABLE) == "python":
        return False
    link.connection.send(make_observer)
    if not link.connection.recv() or (descriptor := syscalls.install_filter()) is None:
        return False
    send_handle(link.connection, descriptor, os.getppid())
    os.close(descriptor)
    return True


@contextmanager
def _reporting_variables(environment: Any, report: Callable[[str], None]) -> Iterator[None]:
    """Report those that the user's code asks for by name, as opposed to copying them all.

    Python has no audit event for this. But ``os.environ`` passes each name that it looks up through
    its ``encodekey``, and each that it lists through its ``decodekey``.
    """
    encode, decode, listed = environment.encodekey, environment.decodekey, deque[str]()

    def looked_up(name: str) -> Any:
        key = encode(name)
        if listed and listed[0] == name:
            listed.popleft()
        elif sys._getframe(1).f_code.co_name == "__getitem__":
            listed.clear()
            if _is_for_user(sys._getframe(1)):
                report(os.fsdecode(name))
        return key

    def listing(key: Any) -> str:
        name = decode(key)
        if listed and listed[0] == name:  # An earlier listing looked nothing up.
            listed.clear()
        listed.append(name)
        return name

    environment.encodekey, environment.decodekey = looked_up, listing
    try:
        yield
    finally:
        environment.encodekey, environment.decodekey = encode, decode


def _is_for_user(frame: FrameType) -> bool:
    """Whether the nearest caller outside the standard library is the user's code."""
    for module, caller in callers(frame):
        if module.partition(".")[0] not in sys.stdlib_module_names:
            file = caller.f_code.co_filename  # Code from a prompt or from `exec` has none.
            return not is_library_module(module, None if file.startswith("<") else file)
    return False
