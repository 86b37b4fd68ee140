"""What one run writes to its results folder: its plan, its batches, and snapshots of the cube."""

import platform
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Append, Folder
from somsweep.engine.history import History
from somsweep.engine.lock import Claim
from somsweep.engine.log import Record
from somsweep.engine.plan import Plan

_PACKAGES = ("somsweep", "numpy", "numba", "scipy", "biopython", "distributed", "xarray", "zarr")
_FIRST_SNAPSHOT_SECONDS = 20.0
_SNAPSHOT_SHARE = 0.01  # Of a run's time, what goes to keeping cube.zarr fresh.


class RunLog:
    def __init__(self, plan: Plan, folder: Folder, append: Append, held: Claim) -> None:
        self._plan, self._folder, self._append, self._held = plan, folder, append, held
        self._id, self._slots = uuid.uuid4().hex, 0
        self._logged_dependencies: set[int] = set()
        self._snapshot_due = time.monotonic() + _FIRST_SNAPSHOT_SECONDS

    def add_plan(
        self, history: History, datasets: Iterable[Record], amendments: list[Record]
    ) -> None:
        """Make the plan the folder's current one, with whatever it needs that the log lacks."""
        records = [dataset for dataset in datasets if dataset["key"] not in history.datasets]
        if (plan := self._plan.to_record()) not in history.plans[-1:] or amendments:
            self._folder.withdraw()  # It shows another spec, or cells that no longer count.
            records += [*amendments, plan]
        if records:
            self._append(records)

    def begin(self, spec: object, paths: Mapping[str, str | PathLike[str]]) -> None:
        """Note the software, and where the spec is, so that a cell can be run again."""
        versions = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES}
        started = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        record: Record = {"kind": "run", "id": self._id, "started": started, "versions": versions}
        if isinstance(spec, str | PathLike):
            record |= {
                "spec": _absolute(spec),
                "paths": {n: _absolute(p) for n, p in paths.items()},
            }
        self._append([record])

    def add_batches(self, batches: list[Record], slots: int) -> None:
        """Log them, and now and then show them to readers who have only xarray."""
        self._held.check()
        used = {
            record["id"]: record
            for batch in batches
            for record in batch.pop("dependency_records")
            if record["id"] not in self._logged_dependencies
        }
        self._logged_dependencies.update(used)
        self._append([*used.values(), *(batch | {"run": self._id} for batch in batches)])
        if slots != self._slots:
            self._slots = slots
            self._held.announce(self._slots)
        if (start := time.monotonic()) > self._snapshot_due:
            with suppress(Stopped):  # Only the log is worth stopping for.
                self._folder.snapshot(self._plan)
            self._snapshot_due = start + (time.monotonic() - start) / _SNAPSHOT_SHARE


def _absolute(path: str | PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())
