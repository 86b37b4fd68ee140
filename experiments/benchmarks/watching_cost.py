"""What observing dependencies costs a cell, and a rerun with a large unchanged input.

uv run python experiments/benchmarks/watching_cost.py [GIGABYTES]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

from somsweep.engine.prepare import prepare
from somsweep.engine.work import Answer
from somsweep.engine.worker.cell_calls import Computer

MODULE = """
def trivial(seed):
    return {"y": seed + 0.5}

def imports(seed):
    import numpy
    return {"y": seed + 0.5}

def reads(seed):
    with open("small.txt") as file:
        return {"y": seed + float(file.read())}

def opens_large(seed, table):
    with open(table, "rb") as file:
        return {"y": len(file.read(9))}
"""
CELLS = 20_000


def microseconds(function: str, *, watched: bool) -> float:
    """A cell's CPU time in the runner, packing included, at its best of several batches."""
    work = prepare({"axes": {"algorithm": f"mine:{function}", "seed": range(CELLS)}}, {}).work
    if not watched:
        work.calls = [replace(call, watch=None) for call in work.calls]
    times = []
    with work.shipped.importable(), Computer(work) as computer:
        for _ in range(7):
            start = time.process_time()
            Answer.of(computer.compute(np.arange(CELLS), 60.0))
            times.append(time.process_time() - start)
    return min(times) / CELLS * 1e6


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
        names = ("trivial", "imports", "reads")
        # An audit hook cannot be removed, so every baseline comes first.
        baselines = [microseconds(name, watched=False) for name in names]
        for name, baseline in zip(names, baselines, strict=True):
            cost = microseconds(name, watched=True)
            print(f"{name}: {cost:.1f} µs, {baseline:.1f} unwatched, {cost / baseline:.2f}x")
        large_input(float(sys.argv[1]) if sys.argv[1:] else 10)
