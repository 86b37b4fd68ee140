"""The program of a batch job: one Dask worker that leaves in good order before its walltime."""

import asyncio
import logging
import time
from pathlib import Path
from typing import Any

import click
from distributed.comm import get_address_host
from distributed.utils import get_ip

from somsweep.engine.dask_internals import WorkerWithoutHttp, has_handed_in, is_open, pause
from somsweep.engine.dask_plugin import version_fault
from somsweep.engine.dask_servers import private_settings, security_from
from somsweep.engine.worker import Lifetime

_PATIENCE_SECONDS = 3.0


@click.command()
@click.argument("scheduler")
@click.option("--keys", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--version", required=True, help="The driver's version of somsweep.")
@click.option("--until", type=float, required=True, help="When to stop computing, in Unix time.")
@click.option("--name")
@click.option("--nthreads", type=int)
@click.option("--memory-limit")
@click.option("--death-timeout")
@click.option("--local-directory")
@click.option("--interface")
@click.option("--port")
def main(scheduler: str, keys: Path, version: str, until: float, **options: Any) -> None:
    if fault := version_fault(version):
        raise click.ClickException(fault)
    if until < time.time():
        raise click.ClickException("setting up took the whole walltime")
    if not options["interface"]:  # Dask would listen on all of them.
        options["host"] = get_ip(get_address_host(scheduler))
    logging.basicConfig(level=logging.INFO)
    with private_settings():
        options["security"] = security_from(keys.read_text("ascii"))
        asyncio.run(_work(scheduler, until, options))


async def _work(scheduler: str, until: float, options: dict[str, Any]) -> None:
    worker: Any = WorkerWithoutHttp(scheduler, protocol="tls://", **options)
    lifetime = worker.somsweep_lifetime = Lifetime(until - time.time(), time.monotonic())
    async with worker:
        while is_open(worker):
            now = time.monotonic()
            if now > min(lifetime.end, (lifetime.declined or now) + _PATIENCE_SECONDS):
                pause(worker)
                if has_handed_in(worker) or now > lifetime.end + _PATIENCE_SECONDS:
                    return
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    main()
