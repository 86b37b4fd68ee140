"""Small jobs and first runs, beside an earlier commit in the same run.

    git worktree add /tmp/baseline c43e29e
    uv run python experiments/benchmarks/engine_start_up.py /tmp/baseline [JOB...]

Each is a fresh process; sweeps have two workers. The baseline needs its own dependencies too.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from commands import write_proteins

from somcore.motifs.planted import markov_sequences, plant, random_matrix

SPEC = """
[datasets.small]
sequences = "small.fa"
[axes]
algorithm = "read"
map_size = "10x10"
seed = { count = 10 }
"""
# Python's arguments, with {} for a new folder.
WARM = {
    "ten-cells": ["-m", "somsweep", "run", "spec.toml", "-o", "{}", "--workers", "2"],
    "ten-cells-python": ["-c", "import somsweep; somsweep.run('spec.toml', '{}', workers=2)"],
    "discover": ["-m", "somsweep", "discover", "small.fa", "-o", "{}"],
    "discover-python": ["-c", "import somsweep; somsweep.discover('small.fa', '{}')"],
}
COLD = {
    "first-demo": ["-m", "somsweep", "demo", "-o", "{}", "--workers", "2"],
    "first-discover": WARM["discover"],
    "first-cluster": ["-m", "somsweep", "cluster", "proteins.fa", "-o", "{}"],
}


def seconds(checkout: Path, arguments: list[str], *, cold: bool) -> float:
    packages = os.pathsep.join(str(checkout / folder) for folder in ("core", "sweep"))
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": packages}
        environment |= {"SOMSWEEP_CACHE": f"{folder}/kernels"} if cold else {}
        command = [sys.executable, *(word.format(f"{folder}/out") for word in arguments)]
        start = time.perf_counter()
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def main(baseline: str, *jobs: str) -> None:
    checkouts = (Path(__file__).absolute().parents[2], Path(baseline).absolute())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        plant(markov_sequences(10, 200), {"motif": random_matrix(12)}).write("small.fa", "a.bed")
        Path("spec.toml").write_text(SPEC)
        write_proteins(300)
        for job in jobs or [*WARM, *COLD]:
            pairs = [
                [seconds(checkout, (WARM | COLD)[job], cold=job in COLD) for checkout in checkouts]
                for _ in range(1 if job in COLD else 4)
            ]
            # The first round of a warm job may compile.
            now, before = map(statistics.median, zip(*pairs[-3:], strict=True))
            print(f"{job:18} {now:6.2f} s against {before:6.2f} s: {now / before:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
