"""A Dask cluster on this machine, on loopback alone."""

from distributed import Client, Security
from distributed.system import MEMORY_LIMIT

from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.clients import DaskPool
from somsweep.engine.pools.private import LOOPBACK, private_client


class Local(DaskPool):
    """Its Dask worker only tends runner processes, so it lives in the driver and starts at once."""

    remote = False

    def __init__(self, sweep: Sweep, workers: int, *, dashboard: bool) -> None:
        super().__init__(sweep)
        self._workers, self._dashboard = workers, dashboard

    @property
    def slots(self) -> int:
        return self._workers

    def start(self, cells: int) -> None:
        self._workers = min(self._workers, cells)
        super().start(cells)

    def connect(self) -> Client:
        worker = {"nthreads": self._workers, "memory_limit": int(0.9 * MEMORY_LIMIT)}
        return self.enter_context(
            private_client(
                Security.temporary(), dashboard=self._dashboard, worker=worker, host=LOOPBACK
            )
        )
