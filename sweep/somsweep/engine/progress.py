"""Progress on standard error: a bar on a terminal, a plain line now and then anywhere else."""

import math
import sys
import time
from typing import Self

from rich import progress
from rich.console import Console

_FIRST_LINE_SECONDS = 2.0
_LONGEST_SILENCE = 60.0


class Progress:
    def __init__(self, cells: int, *, shown: bool) -> None:
        self._cells, self._finished, self._note = cells, 0, ""
        self._shown, self._start = shown, time.monotonic()
        self._next_line = _FIRST_LINE_SECONDS
        self._bar = _new_bar() if shown and can_draw_bar() else None
        if self._bar:
            self._task = self._bar.add_task("Starting workers", total=cells)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def expect(self, cells: int) -> None:
        """Change how many more cells are to come."""
        self._cells = self._finished + cells

    def update(self, finished: int, failed: int, seconds_left: float | None, note: str) -> None:
        self._finished += finished
        parts = [
            f"{self._finished:,} of {self._cells:,} cells",
            f"{failed:,} failed" if failed else "",
            f"about {duration(seconds_left)} left" if seconds_left else "",
            note,
        ]
        text = ", ".join(filter(None, parts))
        elapsed = time.monotonic() - self._start
        if self._bar:
            self._bar.update(
                self._task, completed=self._finished, total=self._cells, description=text
            )
        elif self._shown and (elapsed > self._next_line or note != self._note):
            print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
            self._next_line = elapsed + min(max(elapsed, _FIRST_LINE_SECONDS), _LONGEST_SILENCE)
            self._note = note


def can_draw_bar() -> bool:
    """Not in a log file, nor in a notebook, where rich would ask for ipywidgets at every redraw."""
    console = Console(stderr=True)
    return console.file.isatty() and console.is_terminal and not console.is_jupyter


def _new_bar() -> progress.Progress:
    return progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False),
        transient=True,
        refresh_per_second=4,
    )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{math.ceil(seconds)} s"
