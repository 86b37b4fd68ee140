import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import psutil
import pytest
from distributed import Client, Security

import somsweep
from somsweep.engine import dask_pool
from support.dask_cluster import client_with_worker
from support.sweeping import SOMSWEEP, assert_same_values, some_done, stored, until, write

pytestmark = pytest.mark.usefixtures("here")

MODULE = """
    import time

    def gc(dataset, *, seed, pause=0):
        from letters import STRONG
        time.sleep(pause)
        text = dataset.fasta.read_text()
        return {"strong": sum(map(text.count, STRONG)) + seed}
"""
SPEC = '[datasets.d]\nsequences = "a.fa"\n[axes]\nalgorithm = "mine:gc"\nseed = { count = 12 }\n'
SHARED_CLUSTER = """
import distributed, time
options = dict(protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0")
cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options)
print(cluster.scheduler_address, flush=True)
time.sleep(300)
"""


def inputs(folder=".", pause=0):
    write(f"{folder}/mine.py", MODULE)
    write(f"{folder}/letters.py", "STRONG = 'GC'")
    write(f"{folder}/a.fa", ">x\nACGTGG\n")
    return write(f"{folder}/spec.toml", f"{SPEC}[settings]\npause = {pause}")


def test_a_default_run_listens_nowhere_and_leaves_nothing(here):
    (scratch := here / "scratch").mkdir()
    command = [*SOMSWEEP, "run", inputs(pause=1), "-o", "out"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as driver:
        until(some_done)
        tree = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        assert len(tree) > 2 and not any(process.net_connections() for process in tree)
        driver.terminate()
    assert list(scratch.iterdir()) == []


@pytest.fixture
def client():
    with client_with_worker(nthreads=2) as client:
        yield client


def test_the_callers_client_is_used_and_left_as_it_was(client):
    children = psutil.Process().children()
    cube = somsweep.run(inputs(), "out", client)
    assert cube.strong.values.ravel().tolist() == list(range(4, 16))
    assert client.submit(abs, -1).result() == 1
    assert psutil.Process().children() == children


def test_a_cluster_that_shuts_down_stops_the_run(client):
    threading.Thread(target=lambda: until(some_done) and client.cluster.close()).start()
    with pytest.raises(somsweep.Stopped):
        somsweep.run(inputs(pause=1), "out", client)
    assert 0 < (stored("out").status == 1).sum() < 12


def test_the_dashboards_cluster_listens_on_loopback_alone():
    command = [*SOMSWEEP, "run", inputs(pause=1), "-o", "out", "--dashboard"]
    with subprocess.Popen(command) as driver:
        until(some_done)
        sockets = psutil.Process(driver.pid).net_connections()
        driver.terminate()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_short_batches_share_a_task_on_a_large_cluster(monkeypatch):
    monkeypatch.setattr("somsweep.engine.dask_pool._TASKS_A_SECOND", 1)
    with client_with_worker(nthreads=6) as client:
        cube = somsweep.run(inputs(), "out", client)
        assert client.cluster.scheduler.n_tasks <= 6
    assert cube.strong.values.ravel().tolist() == list(range(4, 16))


def test_workers_too_small_for_a_cell_are_refused(client):
    spec = {"axes": {"algorithm": {"f": lambda: 1}}, "limits": {"cores": 3}}
    with pytest.raises(somsweep.InputError, match="--nthreads 3 or more"):
        somsweep.run(spec, "out", client)


def test_a_shared_cluster_outlives_a_killed_driver_and_a_driver_a_frozen_scheduler():
    spec = inputs(pause=5)
    with ExitStack() as stack:

        def background(*command, **options):
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
            stack.callback(stack.enter_context(process).kill)
            return process

        def drive(out, **environment):
            command = [*SOMSWEEP, "run", spec, "-o", out, "--scheduler", address]
            return background(*command, env=os.environ | environment)

        def processes():
            return psutil.Process(cluster.pid).children(recursive=True)

        cluster = background(sys.executable, "-c", SHARED_CLUSTER, stdout=subprocess.PIPE)
        address = cluster.stdout.readline().strip()
        before = len(processes())
        driver = drive("killed")
        until(lambda: len(processes()) == before + 3)  # A launcher, a runner and its parent.
        driver.kill()
        until(lambda: len(processes()) == before)
        with Client(address, set_as_default=False) as client:
            kept = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.worker_plugins])
        assert not any("somsweep" in name for name in kept), "workers that join would get it"

        patient, impatient = drive("a"), drive("b", DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="3s")
        until(lambda: len(processes()) > before + 3 or impatient.poll())
        cluster.send_signal(signal.SIGSTOP)
        patient.terminate()
        assert "has not answered for 6 s" in impatient.communicate(timeout=60)[1]
        assert (impatient.returncode, patient.wait(timeout=30)) == (1, 143)


def test_a_job_with_another_version_refuses_to_work():
    program = [sys.executable, "-m", "somsweep.engine.job_worker", "tls://127.0.0.1:1"]
    options = ["--keys", write("keys.pem", ""), "--version", "0.0.1", "--until", str(time.time())]
    done = subprocess.run([*program, *options], capture_output=True, text=True)
    assert done.returncode == 1 and "this run uses 0.0.1" in done.stderr


@pytest.mark.skipif(
    not shutil.which("ip") or os.geteuid() != 0, reason="namespaces need ip and root"
)
def test_workers_on_another_host_that_cannot_see_the_inputs(here):
    """Driver and scheduler in one network namespace, the worker in another, joined by a cable."""
    keys = Security.temporary()
    pem = write("keys.pem", keys.tls_worker_cert + keys.tls_worker_key).absolute()
    tls = ["--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem]
    login, node = (f"somsweep-{role}-{os.getpid()}" for role in ("login", "node"))
    address, dask = "tls://10.77.0.1:8786", [sys.executable, "-m", "dask"]
    inputs("private")
    write("old/somsweep-0.0.1.dist-info/METADATA", "Name: somsweep\nVersion: 0.0.1")

    def ip(*words):
        subprocess.run(["ip", *words], check=True)

    def background(host, *command, **options):
        process = stack.enter_context(
            subprocess.Popen(
                ["ip", "netns", "exec", host, *command],
                stderr=subprocess.PIPE,
                text=True,
                **options,
            )
        )
        stack.callback(process.kill)
        return process

    def worker(**environment):
        blind = ["sh", "-c", 'mount -t tmpfs none private && exec "$@"', "sh"]
        start = [*dask, "worker", address, "--no-nanny", "--no-dashboard", "--nthreads", "1", *tls]
        process = background(node, *blind, *start, env=os.environ | environment)
        assert any("Registered to" in line for line in process.stderr)
        return process

    def sweep():
        driver = background(
            login,
            *SOMSWEEP,
            "run",
            "private/spec.toml",
            "-o",
            "private/out",
            "--scheduler",
            address,
            *tls,
        )
        return driver.communicate()[1], driver.returncode

    with ExitStack() as stack:
        for host in (login, node):
            ip("netns", "add", host)
            stack.callback(ip, "netns", "delete", host)
        ip("-n", login, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", node)
        for number, host in enumerate((login, node), 1):
            ip("-n", host, "address", "add", f"10.77.0.{number}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", host, "link", "set", link, "up")
        background(login, *dask, "scheduler", "--host", address, "--no-dashboard", *tls)
        worker()
        messages, status = sweep()
        assert status == 0, messages
        worker(PYTHONPATH=str(here / "old"))
        messages, status = sweep()
        assert status == 2 and "has somsweep 0.0.1" in messages
    assert_same_values(stored("private/out"), somsweep.run("private/spec.toml", "local", workers=0))


def test_results_wait_on_the_workers_while_the_driver_is_behind(client, monkeypatch):
    def large(*, seed):
        return {"zeros": bytes(1000)}

    def slow_answer(pool, batch, future):
        time.sleep(0.1)
        held.append(len(pool._unlogged))
        return answer(pool, batch, future)

    held, answer = [], dask_pool.DaskPool.answer
    monkeypatch.setattr(dask_pool.DaskPool, "answer", slow_answer)
    for name in ("_MOST_UNLOGGED_BYTES", "_FETCHES_AT_ONCE", "_LARGEST_BUNDLE"):
        monkeypatch.setattr(dask_pool, name, 1)
    cube = somsweep.run({"axes": {"algorithm": [large], "seed": range(9)}}, "out", client)
    assert (cube.status == 1).all() and max(held) <= 2
