"""Which pool a run's options ask for. Dask is imported only if one needs it."""

from pathlib import Path

from pydantic import NonNegativeInt

from somcore.errors import InputError
from somcore.settings import check_setting
from somsweep.engine.options import RunOptions
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.base import InProcess, Pool
from somsweep.engine.pools.local import Local
from somsweep.engine.pools.machine import usable_cores


def choose_pool(sweep: Sweep, options: RunOptions) -> Pool:
    places = ("client", "workers", "cluster", "scheduler")
    if len(given := [name for name in places if getattr(options, name) is not None]) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    client, workers, cluster, scheduler = (getattr(options, name) for name in places)
    if check_setting("workers", workers, NonNegativeInt | None) == 0:
        return InProcess(sweep, raises=options.fail_fast)
    if client is not None:
        from somsweep.engine.pools.clients import DaskPool

        return DaskPool(sweep, client)
    if cluster is not None:
        from somsweep.engine.pools.batch.jobs import Jobs
        from somsweep.engine.pools.batch.profile import Profile

        return Jobs(sweep, Profile.read(Path(cluster)), dashboard=options.dashboard)
    if scheduler is not None:
        from somsweep.engine.pools.existing import Existing

        return Existing(sweep, scheduler)
    workers = workers or max(1, usable_cores() // sweep.work.cores)
    if options.dashboard:
        from somsweep.engine.pools.dashboard import LocalWithDashboard

        return LocalWithDashboard(sweep, workers)
    return Local(sweep, workers)
