"""A folder for each long cell, which outlasts the process that computes it."""

import hashlib
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from somcore.kernel_cache import cache_root
from somsweep.engine.plan import KEY, Keys

_providers: list[Callable[[], Path]] = []


def checkpoint_folder() -> Path:
    """The running cell's own folder, for what it needs to go on after an interruption.

    It outlasts a kill, a crash and a job's walltime. It is emptied if the cell's code or inputs
    have changed since, or by ``--recompute``, and it is removed once the cell is stored. Its files
    are no dependency. Outside a sweep, each call gives a new temporary folder.

    Returns
    -------
    pathlib.Path
        A folder that exists.

    Examples
    --------
    >>> import somsweep
    >>> def count(*, steps):
    ...     saved = somsweep.checkpoint_folder() / "step"
    ...     for step in range(int(saved.read_text()) if saved.exists() else 0, steps):
    ...         saved.write_text(str(step + 1))
    ...     return {"steps_done": int(saved.read_text())}
    >>> somsweep.run({"axes": {"algorithm": [count], "steps": 3}}, "results").steps_done.item()
    3.0
    """
    return _providers[-1]() if _providers else Path(tempfile.mkdtemp(prefix="checkpoint-"))


@contextmanager
def providing(folder: Callable[[], Path]) -> Iterator[None]:
    """Let `checkpoint_folder` call this, from whichever thread of a cell."""
    _providers.append(folder)
    try:
        yield
    finally:
        _providers.pop()


def journal_of(folder: Path) -> Path:
    """The file that lists what a checkpoint's cell has used. Without it, none is trusted."""
    return folder.with_suffix(".jsonl")


def read_journal(folder: Path) -> dict[str, str] | None:
    """Each line updates the states by name. The last may have been cut off by a kill."""
    try:
        lines = journal_of(folder).read_text("utf-8").split("\n")[:-1]
        states = {name: state for line in lines for name, state in json.loads(line).items()}
    except (OSError, ValueError):
        return None
    return {name: state for name, state in states.items() if state}


class Checkpoints(NamedTuple):
    """Where a sweep's checkpoints lie: in its results folder, for the workers that can see that."""

    home: Path
    elsewhere: Path  # For the others. If it is relative, it lies in their user's cache.

    @classmethod
    def of(cls, home: Path, shared: Path | None) -> Self:
        """``shared`` is a folder that all workers can write to, if one is known."""
        name = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {home}")).hexdigest()[:16]
        return cls(home, Path(shared or "", "checkpoints", name))

    @property
    def roots(self) -> tuple[Path, Path]:
        return self.home, cache_root().absolute() / self.elsewhere

    def folder(self, key: bytes) -> Path:
        is_visible = os.access(self.home.parent, os.W_OK)
        return self.roots[not is_visible] / key.ljust(KEY.itemsize, b"\0").hex()

    def has_changed(self, key: bytes, since: float) -> bool:
        """Whether the cell has saved anything after this Unix time."""
        return any(path.lstat().st_mtime > since for path in self.folder(key).rglob("*"))

    def remove(self, keys: Keys) -> bool:
        """Delete those of these cells that this machine can see. Return whether there were any."""
        folders = [path for root in self.roots for path in root.glob("[0-9a-f]" * 2 * KEY.itemsize)]
        present = np.array([bytes.fromhex(folder.name) for folder in folders], KEY)
        removed = [folders[at] for at in np.flatnonzero(np.isin(present, keys))]
        for folder in removed:
            journal_of(folder).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
        return bool(removed)
