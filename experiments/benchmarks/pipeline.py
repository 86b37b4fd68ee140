"""A pipeline of two stages in somsweep, joblib.Memory and Snakemake, each on two cores.

    uv run python experiments/benchmarks/pipeline.py [--snakemake PROGRAM] [--only TOOL]
    uv run python experiments/benchmarks/pipeline.py --memory

Twenty trainings of a logistic regression are each evaluated at 100 cutoffs. Every tool gets the
same two functions, in a module each, and ends with the 2,000 scores in one array, whose sum must
agree. Times are of a whole new process. Snakemake runs its rules in threads, with its greedy
scheduler, which is its fastest way here.

``--memory`` gives the peak memory of somsweep's driver as the stage's results grow tenfold.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINING = """
import numpy as np

def examples(seed, count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 100))
    return x, x[:, :10].sum(1) + rng.normal(size=count) > 0

def train(*, rate, seed):
    (x, y), weights = examples(seed, 2000), np.zeros(100)
    for _ in range(1000):
        weights -= rate * (1 / (1 + np.exp(-x @ weights)) - y) @ x / len(x)
    return {"weights": weights}
"""
EVALUATION = """
import numpy as np
from training import examples, train

x, y = examples(99, 1000)

def evaluate(*, model, cutoff):
    return float(np.mean((x @ model["weights"] > cutoff / 50 - 1) == y))
"""
EDIT = ("np.mean(", "100 * np.mean(")
AXES = "rates, seeds, cutoffs = [0.01, 0.03, 0.1, 0.3], range(5), range(100)\n"

SOMSWEEP = """
import somsweep
axes = {"algorithm": "evaluation:evaluate", "rate": rates, "seed": seeds, "cutoff": cutoffs}
cube = somsweep.run({"axes": axes}, "out", workers=2, edited="recompute")
print(cube.value.sel(algorithm="evaluation:evaluate").sum().item())
"""
DECLARATION = "import somsweep\nevaluate = somsweep.method(needs={'model': train})(evaluate)\n"
JOBLIB = """
from joblib import Memory, Parallel, delayed
from evaluation import evaluate, train
memory = Memory("cache", verbose=0)
train, evaluate = delayed(memory.cache(train)), delayed(memory.cache(evaluate))
with Parallel(2) as parallel:
    models = parallel(train(rate=rate, seed=seed) for rate in rates for seed in seeds)
    print(sum(parallel(evaluate(model=m, cutoff=cutoff) for m in models for cutoff in cutoffs)))
"""
SNAKEFILE = """
import numpy as np
from evaluation import evaluate, train

rule total:
    input: expand("scores/{rate}-{seed}-{cutoff}", rate=rates, seed=seeds, cutoff=cutoffs)
    output: "total"
    run: Path(output[0]).write_text(str(sum(float(Path(file).read_text()) for file in input)))

rule training:
    input: "training.py"
    output: "models/{rate}-{seed}.npz"
    run: np.savez(output[0], **train(rate=float(wildcards.rate), seed=int(wildcards.seed)))

rule evaluation:
    input: "models/{rate}-{seed}.npz", "evaluation.py"
    output: "scores/{rate}-{seed}-{cutoff}"
    run:
        score = evaluate(model=np.load(input[0]), cutoff=int(wildcards.cutoff))
        Path(output[0]).write_text(str(score))
"""
LARGE_MODELS = """
import resource, sys
import numpy as np
import somsweep

def train(*, seed):
    return {"weights": np.random.default_rng(seed).random(500_000)}

@somsweep.method(needs={"model": train})
def evaluate(*, model, cutoff):
    return float(np.mean(model["weights"] > cutoff / 10))

axes = {"algorithm": evaluate, "seed": range(int(sys.argv[1])), "cutoff": range(10)}
somsweep.run({"axes": axes}, "out", workers=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def output_of(command: list[str], folder: Path) -> str:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def children_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(tool: str, snakemake: str, folder: Path) -> list[str]:
    """A table's cells: the three runs' times, and the sums of the scores before and after."""
    evaluation = EVALUATION + DECLARATION * (tool == "somsweep")
    (folder / "training.py").write_text(TRAINING)
    (folder / "evaluation.py").write_text(evaluation)
    script = {"somsweep": SOMSWEEP, "joblib.Memory": JOBLIB, "Snakemake": SNAKEFILE}[tool]
    (folder / "main").write_text(AXES + script)
    command = [sys.executable, "main"]
    if tool == "Snakemake":
        command = [snakemake, "-s", "main", "-c2", "--force-use-threads", "--scheduler", "greedy"]
    times, totals = [], []
    for edited in (False, False, True):
        if edited:
            (folder / "evaluation.py").write_text(evaluation.replace(*EDIT))
        start, cpu = time.perf_counter(), children_cpu_seconds()
        printed = output_of(command, folder)
        times.append(f"{time.perf_counter() - start:.2f} ({children_cpu_seconds() - cpu:.1f})")
        totals.append(float((folder / "total").read_text() if tool == "Snakemake" else printed))
    return [*times, f"{totals[1]:.2f}, {totals[2]:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snakemake", default=shutil.which("snakemake"))
    parser.add_argument("--only", choices=["somsweep", "joblib.Memory", "Snakemake"])
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.memory:
        for count in (20, 200):
            with tempfile.TemporaryDirectory() as folder:
                peak = output_of([sys.executable, "-c", LARGE_MODELS, str(count)], Path(folder))
            print(f"{4 * count} MB of models: the driver's peak is {int(peak)} MB")
        return
    tools = ["somsweep", "joblib.Memory", *["Snakemake"] * bool(options.snakemake)]
    print(
        "| seconds (CPU) | first run | nothing to do | after the edit | sums |\n" + "|---" * 5 + "|"
    )
    for tool in [options.only] if options.only else tools:
        with tempfile.TemporaryDirectory() as folder:
            print(
                f"| {tool} | {' | '.join(measure(tool, options.snakemake, Path(folder)))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
