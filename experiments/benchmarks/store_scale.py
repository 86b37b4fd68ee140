"""Time and peak memory of results that are large, many, much edited or spread over many folders.

    python experiments/benchmarks/store_scale.py arrays [--gigabytes 10]
    python experiments/benchmarks/store_scale.py trivial [--cells 10000000]
    python experiments/benchmarks/store_scale.py edits
    python experiments/benchmarks/store_scale.py merge [--folders 1000]
    python experiments/benchmarks/store_scale.py read --data DATA [--epochs N]

Each command is a process of its own, start-up included. Its memory is the greatest resident size of
the driver or of any one worker. All files go to a temporary folder; `arrays` needs twice its size.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

METHODS = """
import numpy as np
import somsweep

@somsweep.method(version=1)
def field(*, rate, seed, values=0, edit=0):
    random = np.random.default_rng([rate, seed, edit])
    loss = {"loss": rate + random.normal()}
    return loss | ({"field": ("point", random.random(values, np.float32))} if values else {})

def trivial(*, a, b, seed):
    return a + b * seed
"""
ONE_CELL = """
import time, xarray, somsweep
somsweep.open, xarray.Dataset({"a": ("b", [0])}, {"b": [0]})
start = time.perf_counter()
somsweep.open("out").field.sel(rate=3, seed=1).values
print(f"one cell's array, opening included: {time.perf_counter() - start:.3f} s")
"""
RUN = "run spec.toml -o out --workers 2"
CELL_VALUES = 1_250_000  # 5 MB of float32.


def measure(title: str, command: str, *, repeats: int = 1) -> float:
    """Print a command's least wall and CPU seconds and its memory, and return the wall seconds."""
    figures = []
    for _ in range(repeats):
        start = time.perf_counter()
        words = [sys.executable, "-m", "somsweep", *command.split()]
        with tempfile.TemporaryFile() as messages:
            process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=messages)
            _, status, usage = os.wait4(process.pid, 0)
            messages.seek(0)
            assert status == 0, messages.read().decode()
        cpu = usage.ru_utime + usage.ru_stime
        figures.append((time.perf_counter() - start, cpu, usage.ru_maxrss * 1024 / 1e6))
    wall, cpu, megabytes = min(figures)
    print(f"{title:32} {wall:7.2f} s {cpu:7.2f} CPU s {megabytes:6.0f} MB", flush=True)
    return wall


def write_spec(method: str, axes: dict[str, int | list[int]], **settings: int) -> None:
    lines = ["[axes]", f'algorithm = "methods:{method}"']
    for axis, labels in axes.items():
        lines.append(
            f"{axis} = {labels if isinstance(labels, list) else f'{{ count = {labels} }}'}"
        )
    lines += ["[settings]", *(f"{name} = {value}" for name, value in settings.items())]
    Path("spec.toml").write_text("\n".join(lines))


def log_size() -> str:
    return f"{Path('out/cells.somlog').stat().st_size / 1e6:,.0f} MB"


def arrays(options: argparse.Namespace) -> None:
    axes = {"rate": 20, "seed": round(10 * options.gigabytes)}
    write_spec("field", axes)
    measure("run without arrays", RUN.replace("out", "plain"))
    write_spec("field", axes, values=CELL_VALUES)
    measure("run the first half", f"{RUN} --sel seed=0..{axes['seed'] // 2 - 1}")
    measure("resume", RUN)
    print(f"the log has {log_size()}")
    measure("run with nothing to do", RUN)
    plain = measure("table without arrays", "table robustness plain", repeats=3)
    beside = measure("table beside arrays", "table robustness out", repeats=3)
    print(f"the arrays make the table take {beside / plain:.2f} times as long")
    measure("report", "report out")
    subprocess.run([sys.executable, "-c", ONE_CELL], check=True)
    measure("mean of every array", "query out field --mean point,seed")
    write_spec("field", axes | {"seed": axes["seed"] + 1}, values=CELL_VALUES)
    measure("one more seed", RUN)


def trivial(options: argparse.Namespace) -> None:
    write_spec("trivial", {"a": options.cells // 1000, "b": 10, "seed": 100})
    measure(f"run {options.cells:,} cells", RUN)
    measure("status", "status out")
    measure("table", "table robustness out --over b")


def edits(options: argparse.Namespace) -> None:
    import somsweep

    for edit in range(101):
        write_spec("field", {"rate": 5, "seed": 4}, values=50_000, edit=edit)
        somsweep.run("spec.toml", "out", workers=0, progress=False)
        if edit in (0, 100):
            measure(f"table, {log_size()} of log", "table robustness out")
            measure(f"rerun, {log_size()} of log", RUN)
    measure("compact", "compact out --yes")
    print(f"the log has {log_size()}")


def merge(options: argparse.Namespace) -> None:
    import somsweep

    for seed in range(options.folders):
        write_spec("field", {"rate": 10, "seed": [seed]}, values=100)
        somsweep.run("spec.toml", f"part{seed}", workers=0, progress=False)
    for count in (options.folders // share for share in (8, 4, 2, 1)):
        parts = " ".join(f"part{seed}" for seed in range(count))
        measure(f"merge {count:,} folders", f"merge {parts} -o all{count}")


def read(options: argparse.Namespace) -> None:
    spec = (Path(__file__).parents[1] / "read-robustness.toml").read_text()
    if options.epochs:
        spec = spec.replace("[axes]\n", f"[axes]\nepochs = {options.epochs}\n")
    run = f"{RUN} --path data={options.data / 'motifs'}"
    Path("spec.toml").write_text(re.sub(r"count = 10\b", "count = 9", spec))
    nine = measure("nine seeds", run)
    Path("spec.toml").write_text(spec)
    print(f"the tenth takes {9 * measure('the tenth seed', run) / nine:.2f} times their mean")
    print(f"the log has {log_size()}")
    measure("robustness table", "table robustness out")
    measure("with both picks, wide", "table robustness out --pick both --wide")
    measure("report", "report out")
    measure("every site, to Parquet", "export sites out -o sites.parquet")


def main() -> None:
    cases = {case.__name__: case for case in (arrays, trivial, edits, merge, read)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=cases)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--cells", type=int, default=10_000_000)
    parser.add_argument("--folders", type=int, default=1000)
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), default="data")
    parser.add_argument("--epochs", type=int, help="Fewer than READ's default, to save time.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("methods.py").write_text(METHODS)
        cases[options.case](options)


if __name__ == "__main__":
    main()
