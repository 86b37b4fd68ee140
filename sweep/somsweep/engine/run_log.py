"""What one run writes to its results folder: its plan, its source, its batches, and snapshots."""

import logging
import platform
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import numpy as np

from somsweep.engine.dispatch import Answered
from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Append
from somsweep.engine.history import History, totals_of
from somsweep.engine.lock import Claim
from somsweep.engine.log import Record
from somsweep.engine.packing import Status
from somsweep.engine.provenance import UNSTEADY, States
from somsweep.engine.setup import Setup
from somsweep.engine.sources import SPEC, Source, git_commit, script_source

logger = logging.getLogger(__name__)

_PACKAGES = ("somsweep", "numpy", "numba", "scipy", "biopython", "distributed", "xarray", "zarr")
_FIRST_SNAPSHOT_SECONDS = 20.0
_SNAPSHOT_SHARE = 0.01  # Of a run's time, what goes to keeping cube.zarr fresh.


class RunLog:
    """``seen`` has the state in which this run's cells found each thing that they used."""

    def __init__(self, setup: Setup, history: History, append: Append, held: Claim) -> None:
        self._setup, self.history, self.append, self._held = setup, history, append, held
        self._plan, self._surroundings = setup.sweep.plan, setup.surroundings
        self._last_plan, self._slots = history.plans[-1] if history.plans else None, 0
        self._sources = set(history.sources)
        self._scripts: dict[tuple[str, str], Source | None] = {}
        self._logged: dict[int, States] = {}  # Of a record that grows, what the log has of it.
        self.seen: States = {}
        self.has_batches = False
        modes = (states[0].get("watched") for states in history.dependencies.values())
        self._has_told_of_fallback = "python" in modes
        self._snapshot_due = time.monotonic() + _FIRST_SNAPSHOT_SECONDS

    def add_plan(self, amendments: Iterable[Record] = ()) -> None:
        """Make the plan the folder's current one, with whatever it needs that the log lacks."""
        datasets = (dataset.record for dataset in self._setup.sweep.datasets)
        new = {each["key"]: each for each in datasets if each["key"] not in self.history.datasets}
        records = [*new.values(), *self._with_sources(amendments)]
        if (plan := self._plan.to_record()) != self._last_plan or records:
            self._setup.folder.withdraw()  # It shows another spec, or cells that no longer count.
            self.append([*records, plan])
            self._last_plan = plan

    def begin(self, cluster: object) -> None:
        """Note the software, the source and where the spec is, so that cells can be run again."""
        sweep, sources = self._setup.sweep, dict(self._setup.sources)
        record: Record = {"kind": "run", "id": self._setup.work.run, "versions": _versions()}
        record["started"] = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        record["commit"] = git_commit(sweep.shipped.folder)
        record["functions"] = {
            label: f"{function.__module__}:{function.__qualname__}"
            for label, bound in sweep.methods.items()
            if not (bound.method.import_path or self._plan.methods[label].only_stage)
            if hasattr(function := bound.method.function, "__qualname__")
        }
        if isinstance(spec := self._setup.spec, str | PathLike):
            record["spec"], record["folder"] = _absolute(spec), _absolute(self._setup.folder.path)
            record["paths"] = {name: _absolute(path) for name, path in self._setup.paths.items()}
            if (file := Path(record["spec"])).is_file():
                sources[SPEC] = Source(file.name, file.read_bytes())
        if isinstance(cluster, str | PathLike):
            record["cluster"] = "local" if str(cluster) == "local" else _absolute(cluster)
        self.append(self._naming(record, sources))

    def add_batches(self, answered: Answered) -> None:
        """Log them, and now and then show them to readers who have only xarray."""
        setup, plan = self._setup, self._plan
        self._held.check()
        self.has_batches = True
        used = [self._news_in(r) for _, answer in answered for r in answer.dependency_records]
        records = self._with_sources(filter(None, used))
        for cells, answer in answered:
            finished = answer.status != Status.FAILED
            totals = totals_of(plan, cells[finished], answer.seconds[finished])
            batch = {"kind": "batch", "run": setup.work.run, "keys": plan.cells.keys[cells]}
            records.append(batch | answer.logged() | {"totals": totals})
        frames = self.append(records)[-len(answered) :]
        for (cells, _), frame in zip(answered, frames, strict=True):
            setup.stages.note_stored(cells, frame, setup.work.run)
        if stored := [c[a.status != Status.FAILED] for c, a in answered if a.has_checkpoints]:
            setup.pool.remove_checkpoints(setup.work, plan.cells.keys[np.concatenate(stored)])
        if (slots := setup.pool.slots) != self._slots:
            self._slots = slots
            self._held.announce(slots)
        if (start := time.monotonic()) > self._snapshot_due:
            with suppress(Stopped):  # Only the log is worth stopping for.
                setup.folder.snapshot(plan)
            self._snapshot_due = start + (time.monotonic() - start) / _SNAPSHOT_SHARE

    def _news_in(self, record: Record) -> Record | None:
        """A record of dependencies, less what the log has of it already."""
        is_new, logged = record["id"] not in self._logged, self._logged.setdefault(record["id"], {})
        if not (is_new or record.get("grows")):
            return None
        news = {
            name: state for name, state in record["digests"].items() if logged.get(name) != state
        }
        if record.get("grows"):
            logged |= news
        for name, state in news.items():
            if self.seen.setdefault(name, state) != state:
                self.seen[name] = UNSTEADY
        if record["watched"] == "python" and not self._has_told_of_fallback:
            self._has_told_of_fallback = True
            logger.warning(
                "Only the files that Python opens, or that your code names, are watched here. To "
                "hear compiled libraries and child processes too takes Linux, and workers. "
                "`somsweep verify` checks the results by computing them again."
            )
        return record | {"digests": news} if news else None

    def _with_sources(self, records: Iterable[Record]) -> list[Record]:
        """Let records of dependencies name the source of the code among them."""
        found = []
        for record in records:
            states = {} if "sources" in record else record.get("digests", {})
            sources = {
                name: source for name, s in states.items() if (source := self._source(name, s))
            }
            found += self._naming(record, sources) if sources else [record]
        return found

    def _source(self, name: str, state: str) -> Source | None:
        """Unless it is in another state now."""
        source = self._setup.sources.get(name)
        if not (source or name.startswith("file ")):
            return None
        if (name, state) not in self._scripts:
            source = source or script_source(name, self._surroundings)
            is_same = source and self._surroundings.state(name) == state
            self._scripts[name, state] = source if is_same else None
        return self._scripts[name, state]

    def _naming(self, record: Record, sources: Mapping[str, Source]) -> list[Record]:
        """A record that names these sources, after those of them that the log lacks."""
        new = {s.key: s.text for s in sources.values() if s.key not in self._sources}
        self._sources |= new.keys()
        named = {name: [source.path, source.key] for name, source in sources.items()}
        bodies = [{"kind": "source", "key": key, "body": text} for key, text in new.items()]
        return [*bodies, record | {"sources": named}]


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _absolute(path: str | PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())
