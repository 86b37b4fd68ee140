"""Which pool a run's options ask for. Dask is imported only if one needs it."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt

from somcore.errors import InputError
from somcore.settings import check_setting
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.base import InProcess, Pool
from somsweep.engine.pools.local import Local
from somsweep.engine.pools.machine import usable_cores

if TYPE_CHECKING:
    from distributed import Client


def choose_pool(
    sweep: Sweep,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    *,
    raises: bool = False,
    dashboard: bool = False,
) -> Pool:
    options = {"client": client, "workers": workers, "cluster": cluster, "scheduler": scheduler}
    if len(given := [name for name, value in options.items() if value is not None]) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    if check_setting("workers", workers, NonNegativeInt | None) == 0:
        return InProcess(sweep, raises=raises)
    if client is not None:
        from somsweep.engine.pools.clients import DaskPool

        return DaskPool(sweep, client)
    if cluster is not None:
        from somsweep.engine.pools.jobs import Jobs
        from somsweep.engine.pools.profile import Profile

        return Jobs(sweep, Profile.read(Path(cluster)), dashboard=dashboard)
    if scheduler is not None:
        from somsweep.engine.pools.existing import Existing

        return Existing(sweep, scheduler)
    workers = workers or max(1, usable_cores() // sweep.work.cores)
    if dashboard:
        from somsweep.engine.pools.dashboard import LocalWithDashboard

        return LocalWithDashboard(sweep, workers)
    return Local(sweep, workers)
