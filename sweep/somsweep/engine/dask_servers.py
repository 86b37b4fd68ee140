"""Dask servers that only their owner can use: TLS with throw-away keys, and no HTTP at all."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from somsweep.engine.dask_internals import LOOPBACK, SchedulerWithoutHttp
from somsweep.engine.janitor import scratch_folder

logger = logging.getLogger(__name__)

_CONFIG = {
    "distributed.worker.http.routes": [],
    # Cells run in other processes, so a worker has nothing to profile, spill or pause for.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
    "distributed.scheduler.active-memory-manager.start": False,
    # Jobs are cancelled and pre-empted often, through no fault of the batches that they held.
    "distributed.scheduler.allowed-failures": 10,
}


def write_keys(security: Security, folder: Path) -> Path:
    """Put the workers' certificate and key of `Security.temporary` in a private file."""
    file, keys = folder / "keys.pem", security.get_tls_config_for_role("worker")
    file.touch(0o600)
    file.write_text(keys["cert"] + keys["key"], "ascii")
    return file


def security_from(pem: str) -> Security:
    """A worker's keys, from the text that `write_keys` wrote."""
    return Security(
        require_encryption=True, tls_ca_file=pem, tls_worker_cert=pem, tls_worker_key=pem
    )


@contextmanager
def private_settings(*, dashboard: bool = False) -> Iterator[None]:
    no_pages: dict[str, Any] = {} if dashboard else {"distributed.scheduler.http.routes": []}
    # Dask puts its scratch folder on sys.path, and by default in a folder that anyone may own.
    with (
        scratch_folder() as scratch,
        dask.config.set(_CONFIG | no_pages | {"temporary-directory": str(scratch)}),
    ):
        yield


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Silence Dask's log. The pools report what matters in it, in the user's terms."""
    dask_logger = logging.getLogger("distributed")
    level = dask_logger.level
    dask_logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        dask_logger.setLevel(level)


@contextmanager
def private_client(security: Security, *, dashboard: bool, **where: Any) -> Iterator[Client]:
    """A client of a new scheduler in this process."""
    tls = {"protocol": "tls://", "security": security}
    pages = {"dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:0"}
    scheduler = {
        "cls": Scheduler if dashboard else SchedulerWithoutHttp,
        "options": tls | pages | where,
    }
    with (
        private_settings(dashboard=dashboard),
        quiet_dask(),
        SpecCluster({}, scheduler, security=security) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if dashboard:
            logger.warning("Dashboard: %s", client.dashboard_link)
        yield client
