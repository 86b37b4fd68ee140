"""What watching costs a cell, and a rerun with a large unchanged input.

uv run python experiments/benchmarks/watching_cost.py [GIGABYTES]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import somsweep

MODULE = """
def trivial(seed):
    return {"y": seed + 0.5}

def reads(seed):
    with open("small.txt") as file:
        return {"y": seed + float(file.read())}

def opens_large(seed, table):
    with open(table, "rb") as file:
        return {"y": len(file.read(9))}
"""


def microseconds(function: str, cells: int, watch: str) -> float:
    """A further cell's wall time on one worker, the engine's whole cost included."""
    os.environ["SOMSWEEP_WATCH"], seconds = watch, []
    for count in (1, 1, cells):
        spec, start = {"axes": {"algorithm": f"mine:{function}", "seed": range(count)}}, time.time()
        somsweep.run(spec, tempfile.mkdtemp(dir="."), workers=1, progress=False)
        seconds.append(time.time() - start)
    return (seconds[2] - seconds[1]) / cells * 1e6


def large_input(gigabytes: float) -> None:
    with Path("large.bin").open("wb") as file:
        file.truncate(int(gigabytes * 1e9))
    for title, seeds in (("first run", 1), ("rerun", 1), ("one more cell", 2)):
        axes = f'algorithm = "mine:opens_large"\ntable = "large.bin"\nseed = {{ count = {seeds} }}'
        Path("spec.toml").write_text(f"[axes]\n{axes}")
        start = time.perf_counter()
        command = [sys.executable, "-m", "somsweep", "run", "spec.toml", "-o", "out"]
        subprocess.run(command, check=True, capture_output=True)
        print(f"{gigabytes:g} GB input, {title}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("mine.py").write_text(MODULE)
        Path("small.txt").write_text("1")
        for name, cells in (("trivial", 200_000), ("reads", 10_000)):
            python, system = (microseconds(name, cells, watch) for watch in ("python", "system"))
            print(f"{name}: {system:.0f} µs by the system, {python:.0f} µs by Python's audit hook")
        large_input(float(sys.argv[1]) if sys.argv[1:] else 10)
