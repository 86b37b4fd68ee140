"""What a run, a dry run and a verification begin with: a checked spec, and where it will run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import dask.system
from pydantic import NonNegativeInt

from somcore.errors import InputError, located
from somcore.settings import check_setting
from somsweep.engine import gpus
from somsweep.engine.calls import work_of
from somsweep.engine.fetching import first_few
from somsweep.engine.folder import Folder
from somsweep.engine.pools import InProcess, Local, Pool
from somsweep.engine.prepare import Sweep, prepare
from somsweep.engine.provenance import Surroundings
from somsweep.engine.sources import Source
from somsweep.engine.spec import SpecSource
from somsweep.engine.stages import Stages
from somsweep.engine.work import Work


@dataclass(frozen=True, kw_only=True)
class PoolOptions:
    """Where cells run, as `somsweep.run` describes it."""

    client: Any = None
    workers: int | None = None
    cluster: Any = None
    scheduler: str | None = None
    dashboard: bool = False
    fail_fast: bool = False

    def pool(self, sweep: Sweep) -> Pool:
        """Dask's scheduler is imported only for a pool that has one."""
        is_local_cluster = isinstance(self.cluster, str | PathLike) and str(self.cluster) == "local"
        places = ("client", "workers", "scheduler") + ("cluster",) * (not is_local_cluster)
        given = [name for name in places if getattr(self, name) is not None]
        if is_local_cluster and (given not in ([], ["workers"]) or self.workers == 0):
            given.append("cluster")
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}")
        if given == ["cluster"] and isinstance(self.cluster, str | PathLike):
            from somsweep.engine.job_profile import JobProfile
            from somsweep.engine.jobs import Jobs

            return Jobs(sweep, JobProfile.read(Path(self.cluster)), dashboard=self.dashboard)
        if given and given != ["workers"]:
            from somsweep.engine.dask_pool import GivenCluster

            return GivenCluster(sweep, getattr(self, given[0]))
        workers = check_setting("workers", self.workers, NonNegativeInt | None)
        limits = sweep.limits
        devices = gpus.shares(gpus.visible_devices(), limits.gpus) if limits.gpus else []
        if workers == 0:
            return InProcess(sweep, devices, raises=self.fail_fast)
        slots = workers or max(1, dask.system.CPU_COUNT // limits.cores)
        slots = min(slots, len(devices) or slots)
        if is_local_cluster or self.dashboard:
            from somsweep.engine.dask_pool import LocalCluster

            return LocalCluster(sweep, slots, dashboard=self.dashboard)
        return Local(sweep, slots, devices)


@dataclass
class Setup:
    """Its pool has not started; whoever uses it enters it, and so ends it."""

    spec: SpecSource
    paths: Mapping[str, Any]
    folder: Folder
    sweep: Sweep
    pool: Pool
    work: Work
    sources: dict[str, Source]  # The user's, by the names of dependencies.
    surroundings: Surroundings  # Of the driver, before any cell could change them.

    @classmethod
    def of(
        cls,
        spec: SpecSource,
        out: str | PathLike[str],
        paths: Mapping[str, Any] | None,
        placement: PoolOptions,
    ) -> Self:
        folder = Folder(out)
        folder.check_writable()
        sweep = prepare(spec, paths or {})
        pool = placement.pool(sweep)
        with located("spec" if isinstance(spec, Mapping) else spec):
            work, sources = work_of(sweep, folder, pool.shared_folder)
        return cls(spec, paths or {}, folder, sweep, pool, work, sources, work.surroundings())

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.sweep.plan, self.folder.log)

    def ask_programs(self, *, here: bool = False) -> None:
        """Give each method that runs an outside program the version that workers have.

        This comes before all else, since cells' identities hold the version.
        """
        for algorithm, (label, method) in enumerate(self.sweep.plan.methods.items()):
            if not method.version:
                with located(label):
                    ask = self.work.program_version
                    method.version = ask(algorithm) if here else self.pool.on_worker(ask, algorithm)

    def fetch(self, keys: list[str]) -> dict[str, bytes]:
        """Answer a worker that lacks these datasets or stages' results with the first few."""
        return first_few(keys, self._pickled)

    def _pickled(self, key: str) -> bytes:
        kind, _, cell = key.partition(" ")
        return self.stages.pickled(int(cell)) if kind == "stage" else self.sweep.fetch(key)

    def datasets_are_large(self) -> bool:
        """Whether a runner cannot keep them all, so that cells should come dataset by dataset."""
        keys = list({dataset.key: None for dataset in self.sweep.datasets})
        return len(keys) > 1 and len(self.fetch(keys)) < len(keys)
