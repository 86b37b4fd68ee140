"""CPU seconds to summarise a million-cell sweep, against a pandas script on the same folder.

python experiments/benchmarks/table_speed.py DIR

The first call makes the sweep in DIR, and later ones use it. Start-up is included throughout.
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

import somsweep
from somsweep.render.table import ResultTable

# What a user would write for the bare standard deviation, with no interval and no counts.
BASELINE = """
import sys, xarray
frame = xarray.open_zarr(sys.argv[1] + "/cube.zarr")["loss"].to_dataframe().reset_index()
print(frame.groupby("a")["loss"].mean().std())
"""
PYTHON = "import sys, somsweep; print(somsweep.robustness_table(sys.argv[1]))"
COMMANDS = [
    "table robustness DIR",
    "table robustness DIR --over b --by a",
    "table variance DIR",
    "table best DIR",
    "query DIR loss --mean seed,c",
    "report DIR",
    "export cells DIR",
]


def trivial(*, a: int, b: int, c: int, seed: int) -> dict[str, float]:
    return {"loss": a / 10 + b / 100 + hash((a, b, c, seed)) % 1009 / 1009}


def cpu_seconds(*command: object) -> float:
    before = os.times()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def main(folder: Path) -> None:
    if not folder.exists():
        sizes = {"a": 10, "b": 100, "c": 100, "seed": 10}
        axes = {axis: {"count": size} for axis, size in sizes.items()}
        somsweep.run({"axes": {"algorithm": [trivial], **axes}}, folder, workers=0)
    program = Path(sys.executable).with_name("somsweep")
    seconds = {
        "pandas script": cpu_seconds(sys.executable, "-c", BASELINE, folder),
        "somsweep.robustness_table": cpu_seconds(sys.executable, "-c", PYTHON, folder),
    }
    for command in COMMANDS:
        words = [folder if word == "DIR" else word for word in command.split()]
        seconds[command] = cpu_seconds(program, *words)
    table = pd.Series(seconds).rename_axis("job").reset_index(name="CPU s")
    table["ratio"] = table["CPU s"] / seconds["pandas script"]
    print(ResultTable.of(table, "A million cells").format("markdown"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
