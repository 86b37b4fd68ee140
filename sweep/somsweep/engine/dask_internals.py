"""Every use of a name that Dask does not promise to keep.

A new release of Dask may change any of these. tests/sweep/engine/pools/test_dask_internals.py
checks each one alone, so that such a change fails there by name, and not somewhere inside a sweep.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from distributed import Client, Scheduler, Status, Worker, WorkerPlugin

LOOPBACK = "127.0.0.1"


class _WithoutHttp:
    """Dask has no setting for this: even with no dashboard it serves logs, unencrypted."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        super().start_http_server([], f"{LOOPBACK}:0")  # type: ignore[misc]
        self.http_server.stop()  # type: ignore[attr-defined]


class SchedulerWithoutHttp(_WithoutHttp, Scheduler):
    pass


class WorkerWithoutHttp(_WithoutHttp, Worker):
    pass


def in_background(client: Client, call: Callable[[], Awaitable[Any]]) -> Future[Any]:
    """Run ``call`` on the client's event loop, where its methods are awaited and do not block."""

    async def awaited() -> Any:
        return await call()

    loop = client.loop.asyncio_loop  # type: ignore[union-attr]
    return asyncio.run_coroutine_threadsafe(awaited(), loop)


def threads_and_memory(worker: Worker) -> tuple[int, int | None]:
    return worker.state.nthreads, worker.memory_manager.memory_limit


def plugin_of(worker: Worker, name: str) -> WorkerPlugin | None:
    return worker.plugins.get(name)


def is_open(worker: Worker) -> bool:
    return worker.status in (Status.running, Status.paused)


def pause(worker: Worker) -> None:
    """Make it start no more tasks."""
    worker.status = Status.paused


def has_handed_in(worker: Worker) -> bool:
    """Whether it runs no task, and holds no result that a client has yet to fetch."""
    return not (worker.state.executing or worker.data)


def busy_by_name(dask_scheduler: Scheduler) -> dict[str, bool]:
    """For each connected worker, whether it has tasks or results."""
    return {str(w.name): bool(w.processing or w.has_what) for w in dask_scheduler.workers.values()}


async def remove_worker_plugin(scheduler: Scheduler, name: str) -> None:
    """Remove a plugin from the workers and from the scheduler's list, if it is there."""
    if name in scheduler.worker_plugins:
        await scheduler.unregister_worker_plugin(None, name)
