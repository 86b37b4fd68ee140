"""Recording what each cell prints, its warnings, its traceback and its peak memory.

A cell that is quick and silent costs one look at the clock and one at its output.
"""

import faulthandler
import io
import os
import re
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from somsweep.engine.libraries import library_of
from somsweep.engine.packing import BATCH_BYTES, Role, Values, size_of
from somsweep.engine.returns import text_value

_OUTPUT_FILE = ".somsweep-output"  # In a runner's temporary folder.
_FIRST_BYTES, _LAST_BYTES = 4_000, 12_000  # What is kept of a cell's output.
_LATEST_BYTES = 2_000  # What is shown of a running cell's.
_MOST_WARNINGS, _WARNING_CHARACTERS = 20, 1_000
_MAX_REASON = 2000
_CALLERS = ("somsweep.engine.", "somsweep.problems.")  # The modules between a batch and a method.
_ECHO_SECONDS = 0.1
_OUTPUT_FILE_BYTES = 16 << 20
_MEMORY_SECONDS = 0.005  # Quicker cells share a measurement, which takes some 30 microseconds.


class Output:
    """What Python code prints in the user's own process, where a debugger needs the terminal."""

    is_runner = False

    def __init__(self) -> None:
        self._kept, self._skipped = bytearray(), 0

    @contextmanager
    def capturing(self) -> Iterator[None]:
        self._stderr = sys.stderr
        with redirect_stdout(_Tee(sys.stdout, self)), redirect_stderr(_Tee(sys.stderr, self)):
            yield

    def reconnect(self) -> None:
        """The user's own streams are not ours to make."""

    def add(self, data: bytes) -> None:
        """Only the start and the end of a cell's output are kept."""
        self._kept += data
        if (excess := len(self._kept) - _FIRST_BYTES - _LAST_BYTES) > 0:
            del self._kept[_FIRST_BYTES : _FIRST_BYTES + excess]
            self._skipped += excess

    def take(self) -> Values | None:
        """What has been printed since the last call, as a cell's note."""
        if not (kept := self._kept):
            return None
        if self._skipped:
            kept[_FIRST_BYTES:_FIRST_BYTES] = f"\n[{self._skipped:,} bytes left out]\n".encode()
        self._kept, self._skipped = bytearray(), 0
        return text_value("output", kept.decode(errors="replace"), Role.NOTE)

    def latest(self) -> str:
        """The end of what the running cell has printed."""
        return self._kept[-_LATEST_BYTES:].decode(errors="replace")

    def echo(self, text: str) -> None:
        """Show the user text that is no part of the output."""
        self._stderr.write(text)


class RunnerOutput(Output):
    """All that a runner, its libraries and its child processes print, from now on.

    It goes to a file, and from there to standard error. A pipe could block a library that holds
    the interpreter's lock, and would lose the last words of a process that crashes.
    """

    is_runner = True

    def __init__(self, scratch: str) -> None:
        super().__init__()
        path = Path(scratch, _OUTPUT_FILE)
        self._terminal = os.fdopen(os.dup(2), "wb", 0)
        self._writer, self._reader = path.open("ab", 0), path.open("rb", 0)
        self._descriptor, self._lock = self._writer.fileno(), threading.Lock()
        self.reconnect()
        faulthandler.enable(self._descriptor, all_threads=False)  # Where a crash happened.
        threading.Thread(target=self._follow, daemon=True).start()

    def reconnect(self) -> None:
        """Make the standard streams anew. A cell may close them, or drop a wrapper that does."""
        for number, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(self._descriptor, number)
            file = io.FileIO(number, "w", closefd=False)
            stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
            vars(sys).update({name: stream, f"__{name}__": stream})

    @contextmanager
    def capturing(self) -> Iterator[None]:
        self.take()  # What was printed between cells belongs to none.
        yield

    def take(self) -> Values | None:
        if not os.lseek(self._descriptor, 0, os.SEEK_END) and not self._kept:
            return None
        with self._lock:
            self._drain(keep=0)
            return super().take()

    def echo(self, text: str) -> None:
        self._show(text.encode(errors="replace"))

    def _follow(self) -> None:
        while True:
            time.sleep(_ECHO_SECONDS)
            with self._lock:
                self._drain(keep=_OUTPUT_FILE_BYTES)

    def _drain(self, keep: int) -> None:
        while data := self._reader.read(1 << 20):
            self.add(data)
            self._show(data)
        if self._reader.tell() > keep:
            self._writer.truncate(0)
            self._reader.seek(0)

    def _show(self, data: bytes) -> None:
        with suppress(OSError):  # Nobody is listening any more.
            self._terminal.write(data)


def latest_output(scratch: str) -> str:
    """The end of what a runner's present cell has printed."""
    with suppress(OSError), Path(scratch, _OUTPUT_FILE).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LATEST_BYTES))
        return file.read(_LATEST_BYTES).decode(errors="replace")
    return ""


def last_output(scratch: str) -> Values:
    """What a cell had printed when its runner died."""
    output = Output()
    with suppress(OSError), Path(scratch, _OUTPUT_FILE).open("rb") as file:
        while data := file.read(1 << 20):
            output.add(data)
    return output.take() or {}


class Recorder:
    """Adds its record to each cell of a batch, and tells when the batch holds enough bytes."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._meter = _PeakMemory(resets=self._output.is_runner)
        self._warnings: dict[str, None] = {}
        self._echoed: set[tuple[str, int]] = set()
        self._peak, self._measure_at = 0, 0.0
        self._room = BATCH_BYTES

    @contextmanager
    def batch(self) -> Iterator[None]:
        self._room, usual = BATCH_BYTES, warnings.showwarning
        self._meter.read()  # Loading datasets and sending results is no cell's doing.
        self._peak, self._measure_at = self._meter.read(), time.perf_counter() + _MEMORY_SECONDS
        warnings.showwarning = self._note_warning
        try:
            with self._output.capturing():
                yield
        finally:
            warnings.showwarning = usual

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def finish_cell(self, values: Values) -> int:
        """Add the cell's output and warnings to its ``values``, and return its peak memory."""
        if printed := self._output.take():
            values |= printed
        if self._warnings:
            values |= text_value("warnings", "".join(self._warnings), Role.NOTE)
            self._warnings = {}
            with warnings.catch_warnings():
                pass  # Leaving it makes Python forget which warnings it has shown once already.
        self._room -= size_of(values)
        if time.perf_counter() < self._measure_at:
            return self._peak
        peak, self._peak = self._meter.read(), self._meter.read()
        self._measure_at = time.perf_counter() + _MEMORY_SECONDS
        return peak

    def _note_warning(
        self, message: Any, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
    ) -> None:
        start = str(message)[:_WARNING_CHARACTERS]
        text = warnings.formatwarning(start, category, filename, lineno)
        if len(self._warnings) < _MOST_WARNINGS:
            self._warnings[text] = None
        if (filename, lineno) not in self._echoed:
            self._echoed.add((filename, lineno))
            self._output.echo(text)


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in code other than a library's."""
    text = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_REASON].removesuffix(":")
    frames = traceback.extract_tb(error.__traceback__)
    places = [f for f in frames if not (f.filename[:7] == "<frozen" or library_of(f.filename))]
    return text + "".join(f" ({Path(at.filename).name}, line {at.lineno})" for at in places[-1:])


def traceback_of(error: BaseException) -> Values:
    """The values of a cell that failed. Its traceback starts where the engine called the method."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        if not str(frames.tb_frame.f_globals.get("__name__")).startswith(_CALLERS):
            break
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return text_value("traceback", "".join(lines), Role.NOTE)


class _Tee:
    """A stream that also adds what is written to a cell's output."""

    def __init__(self, stream: TextIO, output: Output) -> None:
        self._stream, self._output = stream, output

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._output.add(text.encode(errors="replace"))
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _PeakMemory:
    """The most memory that this process, or a program that it ran, has held.

    Only Linux can start the count anew, and only a runner may: the user's process is theirs.
    """

    def __init__(self, *, resets: bool) -> None:
        self._children = 0
        self._files: list[Any] = []
        if resets:
            with suppress(OSError):
                paths = {"/proc/self/status": "rb", "/proc/self/clear_refs": "wb"}
                self._files = [Path(path).open(mode, 0) for path, mode in paths.items()]  # noqa: SIM115

    def read(self) -> int:
        """The peak since the last call, or else since the process began, in bytes."""
        if sys.platform == "win32":
            import psutil

            return psutil.Process().memory_info().peak_wset
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if self._files:
            status, clear = self._files
            found = re.search(rb"VmHWM:\s*(\d+)", os.pread(status.fileno(), 4096, 0))
            peak = int(found[1]) if found else peak
            clear.write(b"5")
            children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            if children > self._children:
                peak, self._children = max(peak, children), children
        return peak * unit
