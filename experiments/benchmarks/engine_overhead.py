"""What the engine costs around real cells: start-up, idle workers, and the driver's feeding rate.

uv run python experiments/benchmarks/engine_overhead.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import somsweep
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somsweep.engine.scheduling import dispatch, queue

SMALL_SPEC = """
[datasets.small]
sequences = "2000.fa"
[axes]
algorithm = "read"
map_size = "10x10"
seed = { count = 10 }
"""
# The same TLS cluster and two processes, each of which loads READ's cached kernels.
BARE = """
import subprocess, sys
import numpy as np, xarray as xr
from distributed import Security
from somsweep.engine.pools.private import private_client

load = [sys.executable, "-c", "import somcore.motifs.maps"]
options = dict(dashboard=False, worker={"nthreads": 2}, host="127.0.0.1")
with private_client(Security.temporary(), **options) as client:
    client.gather([client.submit(subprocess.check_call, load, pure=False) for _ in range(2)])
xr.Dataset({"value": ("seed", np.zeros(10))}).to_zarr(sys.argv[1])
"""


def wall(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def start_up() -> None:
    Path("spec.toml").write_text(SMALL_SPEC)
    pairs = [
        (
            wall("-m", "somsweep", "run", "spec.toml", "-o", f"ours{n}", "--workers", "2"),
            wall("-c", BARE, f"bare{n}"),
        )
        for n in range(6)
    ]
    ours, bare = map(statistics.median, zip(*pairs[1:], strict=True))
    print(f"ten READ cells {ours:.2f} s, the bare script {bare:.2f} s: {ours / bare:.2f}x")


def dispatched(spec: dict, out: str) -> tuple[float, float, int]:
    """From the first answer to the last: the seconds, those inside methods, and the batches."""
    answers = []
    accept = dispatch.Dispatcher._accept

    def noting(*arguments):
        record = accept(*arguments)
        answers.append((time.perf_counter(), record["seconds"].sum()))
        return record

    with patch.object(dispatch.Dispatcher, "_accept", noting):
        somsweep.run(spec, out, workers=2, progress=False)
    times, seconds = zip(*answers, strict=True)
    # The first batch began its own length before its answer.
    return times[-1] - times[0] + seconds[0], sum(seconds), len(answers)


def utilisation() -> None:
    axes = {
        "algorithm": ["read", "read_s", "read_f"],
        "map_size": ["10x10", "20x20"],
        "k": [8, 14, 22],
        "seed": {"count": 8},
    }
    datasets = {"size": {"sequences": "*.fa", "sites": "{name}.bed"}}
    elapsed, inside, _ = dispatched({"datasets": datasets, "axes": axes}, "mixed")
    print(f"a mixed READ sweep of {elapsed:.0f} s: {inside / (2 * elapsed):.1%} inside methods")


def feeding() -> None:
    spec = {"axes": {"algorithm": {"cell": lambda seed: seed}, "seed": {"count": 3000}}}
    with patch.object(queue, "_MOST_CELLS", 1):
        elapsed, _, batches = dispatched(spec, "fed")
    print(f"one cell a batch: {batches / elapsed:.0f} batches a second, each logged durably")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for bases in (2_000, 6_000, 20_000):
            planted = plant(markov_sequences(bases // 200, 200), {"motif": random_matrix(12)})
            planted.write(f"{bases}.fa", f"{bases}.bed")
        for measure in sys.argv[1:] or ("start_up", "utilisation", "feeding"):
            globals()[measure]()


if __name__ == "__main__":
    main()
