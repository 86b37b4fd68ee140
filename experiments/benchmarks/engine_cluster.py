"""The engine at a cluster's scale, on one machine: cells sleep, so that they need no core.

    uv run python experiments/benchmarks/engine_cluster.py [runners|dask_runners|slots|datasets]...

The scheduler is in the driver and speaks TLS, as in a run with ``--cluster``. Efficiency is the
share of the slots' time that is spent in cells whose results are kept, from the moment when every
slot has begun its first cell until the last cell ends. `datasets` needs 5 GB of disk and of memory.
"""

import asyncio
import logging
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from distributed import Client, Security

import somsweep
from somsweep.engine.dask_internals import LOOPBACK, WorkerWithoutHttp
from somsweep.engine.dask_servers import private_client, private_settings, security_from, write_keys
from somsweep.engine.packing import Status
from somsweep.engine.work import Answer, Batch

CELLS = """
import os, time

def nap(*, cell, length):
    start = time.time()
    time.sleep(length)
    return {"start": start, "end": time.time(), "slot": float(os.getpid())}

def letters(dataset, *, seed):
    return dataset.sequences[seed].count("A")
"""
STAND_IN_SECONDS = 5.0


def sleep_instead(self: object, batch: Batch) -> Answer:
    """Stands in for `RunnerHandle.compute`, and so for the runner."""
    outcomes, deadline = [], time.time() + batch.budget
    while len(outcomes) < len(batch.cells) and (start := time.time()) < deadline:
        time.sleep(STAND_IN_SECONDS)
        times = {"start": start, "end": time.time(), "slot": float(threading.get_native_id())}
        outcomes.append((Status.DONE, STAND_IN_SECONDS, "", times, 0, 0))
    return Answer.of(outcomes)


def node(address: str, workers: str, threads: str, stand_in: str) -> None:
    """The program of a process that holds several Dask workers."""

    async def work() -> None:
        options = {"security": security_from(Path("keys.pem").read_text()), "host": LOOPBACK}
        started = [
            await WorkerWithoutHttp(address, nthreads=int(threads), memory_limit="8GB", **options)
            for _ in range(int(workers))
        ]
        await started[0].finished()

    logging.disable()
    if stand_in == "True":
        patch("somsweep.engine.worker.RunnerHandle.compute", sleep_instead).start()
        patch("somsweep.engine.worker.Launcher").start()
    with private_settings():
        asyncio.run(work())


@contextmanager
def cluster(
    nodes: int, workers: int, threads: int, *, stand_in: bool = False
) -> Iterator[tuple[Client, list[subprocess.Popen], Callable[[], subprocess.Popen]]]:
    """A client, its nodes' processes, and a function that starts one more."""
    keys = Security.temporary()
    write_keys(keys, Path())
    with private_client(keys, dashboard=False, host=LOOPBACK) as client, ExitStack() as stack:

        def start() -> subprocess.Popen:
            arguments = map(str, (client.scheduler.address, workers, threads, stand_in))
            process = subprocess.Popen([sys.executable, SCRIPT, "node", *arguments])
            stack.callback(stack.enter_context(process).kill)
            return process

        processes = [start() for _ in range(nodes)]
        client.wait_for_workers(nodes * workers)
        yield client, processes, start


def efficiency(title: str, slots: int, rounds: int, length: float, **where: object) -> None:
    axes = {"algorithm": "cells:nap", "cell": {"count": slots * rounds}}
    spec, out = {"axes": axes, "settings": {"length": length}}, tempfile.mkdtemp(dir=".")
    called, used = time.time(), time.process_time()
    cube = somsweep.run(spec, out, progress=False, **where)
    assert (cube.status == Status.DONE).all()
    cells = cube[["start", "end", "slot"]].to_dataframe()
    all_begun, end = np.sort(cells.groupby("slot").start.min())[slots - 1], cells.end.max()
    inside = (cells.end - cells.start.clip(lower=all_begun)).clip(0, length).sum()
    print(
        f"{title}: {inside / slots / (end - all_begun):.1%} over {end - all_begun:.0f} s, after a "
        f"start-up of {all_begun - called:.1f} s ({rounds * length / (end - called):.1%} with it); "
        f"the driver took {time.process_time() - used:.0f} CPU s"
    )


def runners() -> None:
    efficiency("128 local runners, 1 s cells", 128, 60, 1.0, workers=128)


def dask_runners() -> None:
    with cluster(2, 4, 16) as (client, _, _):
        efficiency("128 runners on 8 Dask workers, 1 s cells", 128, 60, 1.0, client=client)


def slots() -> None:
    with cluster(10, 5, 40, stand_in=True) as (client, processes, start):
        threading.Timer(45, lambda: (processes[0].kill(), start())).start()
        title = "2,000 slots on 50 Dask workers, 5 of them killed and replaced, 5 s cells"
        efficiency(title, 2000, 20, STAND_IN_SECONDS, client=client)


def datasets(count: int = 1000) -> None:
    bases = np.random.default_rng(0).choice(list(b"ACGT"), 5_000_000 + count).astype("u1").tobytes()
    for number in range(count):
        records = (bases[number + 500_000 * part :][:500_000] for part in range(10))
        Path(f"{number}.fa").write_bytes(
            b"".join(b">%d\n%b\n" % item for item in enumerate(records))
        )
    spec = {
        "datasets": {"all": {"sequences": "*.fa"}},
        "axes": {"algorithm": "cells:letters", "seed": [0]},
    }
    with cluster(2, 1, 2) as (client, processes, _):
        peaks, finished = [0] * len(processes), threading.Event()

        def measure() -> None:
            while not finished.wait(0.2):
                for number, process in enumerate(map(psutil.Process, (p.pid for p in processes))):
                    with suppress(psutil.Error):
                        tree = [process, *process.children(recursive=True)]
                        peaks[number] = max(peaks[number], sum(p.memory_info().rss for p in tree))

        threading.Thread(target=measure, daemon=True).start()
        start = time.perf_counter()
        cube = somsweep.run(spec, "out", client, progress=False)
        finished.set()
    assert (cube.status == Status.DONE).all()
    print(
        f"{count:,} datasets of 5 MB in {time.perf_counter() - start:.0f} s: a worker with its two "
        f"runners held at most {max(peaks) / 1e6:.0f} MB"
    )


SCRIPT = str(Path(__file__).absolute())

if __name__ == "__main__":
    if sys.argv[1:2] == ["node"]:
        node(*sys.argv[2:])
        sys.exit()
    for benchmark in sys.argv[1:] or ("runners", "dask_runners", "slots", "datasets"):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("cells.py").write_text(CELLS)
            globals()[benchmark]()
