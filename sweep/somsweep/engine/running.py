"""The cells that are running just now, which the driver keeps in a file for `status` and `show`."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from somsweep.engine.lock import running
from somsweep.engine.plan import KEY, Plan
from somsweep.outputs import replace_file

_FILE = ".somsweep-running.json"
_RENEWAL_SECONDS = 0.5


class Sighting(NamedTuple):
    """A running cell, as its worker last saw it."""

    key: bytes
    host: str
    seconds: float
    output: str


class RunningCell(NamedTuple):
    """A running cell: its key and labels, where and for how long it has run, its latest output."""

    key: bytes
    name: str
    host: str
    seconds: float
    output: str


def running_cells(folder: Path) -> list[RunningCell]:
    """The longest running first. What a killed run has left behind does not count."""
    with suppress(OSError, ValueError):
        if running(folder):
            noted = json.loads((folder / _FILE).read_text("utf-8"))
            cells = [RunningCell(bytes.fromhex(key), *rest) for key, *rest in noted]
            return sorted(cells, key=lambda cell: -cell.seconds)
    return []


@contextmanager
def showing_running(folder: Path, plan: Plan, look: Callable[[], list[Sighting]]) -> Iterator[None]:
    """Keep the file up to date during this block, in a thread."""
    file, ended = folder / _FILE, threading.Event()

    def keep_up() -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            start, seen = time.monotonic(), look()
            cells = np.searchsorted(plan.cells.keys, np.array([each.key for each in seen], KEY))
            names = map(plan.name, plan.cells.places[cells].tolist())
            rows = [
                [key.hex(), name, *rest] for (key, *rest), name in zip(seen, names, strict=True)
            ]
            with suppress(OSError):
                replace_file(file, json.dumps(rows))
            ended.wait(20 * (time.monotonic() - start))  # Thousands take a while to name.

    file.unlink(missing_ok=True)
    (thread := threading.Thread(target=keep_up, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            file.unlink()
