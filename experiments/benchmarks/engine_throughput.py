"""Trivial cells a second, start-up and durable storage included, beside other sweep tools.

    uv run --group benchmarks python experiments/benchmarks/engine_throughput.py [CELLS [TOOLS]]

Each tool is a fresh process that stores into a fresh folder. Optuna and joblib get fewer cells, and
their start-up is taken off, so that the shorter run does not count against them. TOOLS is how many
of the list to run.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEEDS = 100
LABELS = int(sys.argv[1] if sys.argv[1:] else 100_000) // SEEDS
FUNCTION = "def cell(*, a, seed):\n    return a * seed + 1.0\n"
# For each tool, the labels of its first axis, and a script that sweeps A x SEEDS cells.
TOOLS = {
    "somsweep, 2 workers": (
        LABELS,
        """
import somsweep
axes = {"algorithm": "trivial:cell", "a": {"count": A}, "seed": {"count": SEEDS}}
cube = somsweep.run({"axes": axes}, "out", workers=2, progress=False)
assert cube.value.count() == A * SEEDS
""",
    ),
    "xyzpy Harvester, 2 workers": (
        LABELS,
        """
import xyzpy, trivial
harvester = xyzpy.Harvester(xyzpy.Runner(trivial.cell, "value"), "out.zarr", engine="zarr")
harvester.harvest_combos({"a": range(A), "seed": range(SEEDS)}, num_workers=2, verbosity=0)
assert harvester.full_ds.value.count() == A * SEEDS
""",
    ),
    "xyzpy Harvester, serial": (
        LABELS,
        """
import xyzpy, trivial
harvester = xyzpy.Harvester(xyzpy.Runner(trivial.cell, "value"), "out.zarr", engine="zarr")
harvester.harvest_combos({"a": range(A), "seed": range(SEEDS)}, verbosity=0)
assert harvester.full_ds.value.count() == A * SEEDS
""",
    ),
    "Optuna grid with a journal": (
        3,
        """
import optuna, trivial
from optuna.storages.journal import JournalFileBackend, JournalStorage
optuna.logging.set_verbosity(optuna.logging.ERROR)
grid = optuna.samplers.GridSampler({"a": range(A), "seed": range(SEEDS)})
study = optuna.create_study(storage=JournalStorage(JournalFileBackend("out.log")), sampler=grid)
study.optimize(
    lambda t: trivial.cell(a=t.suggest_int("a", 0, A), seed=t.suggest_int("seed", 0, SEEDS)),
    n_trials=A * SEEDS,
)
""",
    ),
    "joblib.Memory, 2 workers": (
        100,
        """
import joblib, trivial
cell = joblib.delayed(joblib.Memory("out", verbose=0).cache(trivial.cell))
joblib.Parallel(2)(cell(a=a, seed=seed) for a in range(A) for seed in range(SEEDS))
""",
    ),
}


def seconds(script: str, labels: int, seeds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.py").write_text(FUNCTION)
        command = [sys.executable, "-W", "ignore", "-c", f"A, SEEDS = {labels}, {seeds}\n{script}"]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True)
        return time.perf_counter() - start


def main() -> None:
    rates = []
    for tool, (labels, script) in list(TOOLS.items())[: int(sys.argv[2]) if sys.argv[2:] else None]:
        start_up = seconds(script, 1, 2) if labels < LABELS else 0.0
        elapsed = seconds(script, labels, SEEDS)
        rates.append(labels * SEEDS / (elapsed - start_up))
        print(
            f"{tool:28} {labels * SEEDS:>9,} cells {elapsed:6.2f} s {rates[-1]:>9,.0f} cells/s"
            f"   somsweep is {rates[0] / rates[-1]:.1f}x"
        )


if __name__ == "__main__":
    main()
