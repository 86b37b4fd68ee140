"""Runners on this machine behind a Dask scheduler, on loopback, for the sake of its dashboard."""

from distributed import Client, Security

from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.clients import DaskPool
from somsweep.engine.pools.dask_internals import LOOPBACK
from somsweep.engine.pools.machine import usable_memory
from somsweep.engine.pools.private import private_client


class LocalWithDashboard(DaskPool):
    """Its Dask worker only tends runner processes, so it lives in the driver."""

    remote = False

    def __init__(self, sweep: Sweep, workers: int) -> None:
        super().__init__(sweep)
        self._workers = workers

    @property
    def capacity(self) -> int:
        return self._workers

    def connect(self) -> Client:
        worker = {"nthreads": self._workers * self.sweep.work.cores}
        worker["memory_limit"] = usable_memory()
        return self.enter_context(
            private_client(Security.temporary(), dashboard=True, worker=worker, host=LOOPBACK)
        )
