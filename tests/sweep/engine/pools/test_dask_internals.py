"""If one of these fails after an upgrade, Dask changed a name in `pools.dask_internals`."""

import threading

import psutil
import pytest
from distributed import WorkerPlugin

from somsweep.engine import dask_internals as internals
from support.dask_cluster import client_with_worker
from support.sweeping import until


@pytest.fixture
def client():
    with client_with_worker(nthreads=3, memory_limit=10**9, name="only") as client:
        yield client


@pytest.fixture
def worker(client):
    return client.cluster.workers[0]


def test_start_http_server_can_still_be_overridden(client, worker):
    sockets = psutil.Process().net_connections()
    listening = {s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN}
    scheduler = client.cluster.scheduler
    assert {worker.port, scheduler.port} <= listening
    assert not {worker.http_server.port, scheduler.http_server.port} & listening


def test_the_clients_methods_can_still_be_awaited_on_its_loop(client, worker):
    assert internals.in_background(client, client.nthreads).result(30) == {worker.address: 3}


def test_a_worker_still_shows_its_size_and_can_be_paused(client, worker):
    assert internals.threads_and_memory(worker) == (3, 10**9)
    client.run(lambda dask_worker: internals.pause(dask_worker))
    task = client.submit(abs, -1)
    with pytest.raises(TimeoutError):
        task.result(0.3)
    assert internals.is_open(worker)
    client.sync(worker.close)
    assert not internals.is_open(worker)


def test_tasks_and_results_still_show_on_the_worker_and_the_scheduler(client, worker):
    def is_busy():
        busy = client.run_on_scheduler(internals.busy_by_name)
        return {busy["only"], not internals.has_handed_in(worker)}

    assert is_busy() == {False}
    task = client.submit(threading.get_ident)
    task.result()
    assert is_busy() == {True}
    del task
    until(lambda: is_busy() == {False})


def test_the_scheduler_can_still_remove_a_worker_plugin(client, worker):
    client.register_plugin(WorkerPlugin(), name="marker")
    assert internals.plugin_of(worker, "marker")
    for _ in range(2):
        client.sync(internals.remove_worker_plugin, client.cluster.scheduler, "marker")
    assert not internals.plugin_of(worker, "marker")
