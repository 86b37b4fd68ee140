"""Wall time of `somsweep report`, start-up included, against a checkout of another version.

    python experiments/benchmarks/report_speed.py CHECKOUT DIR...

Each DIR is a results folder that both versions can read. Each time is the least of three runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3


def seconds(checkout: Path, results: Path, page: Path) -> float:
    packages = os.pathsep.join(str(checkout.resolve() / part) for part in ("core", "sweep"))
    command = [sys.executable, "-m", "somsweep", "report", str(results), "-o", str(page)]
    start = time.perf_counter()
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": packages}, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("results", type=Path, nargs="+")
    options = parser.parse_args()
    checkouts = (options.checkout, Path(__file__).parents[2])
    print("results\tother s\tthis s\tratio\tMB")
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch) / "report.html"
        for results in options.results:
            runs = [[seconds(each, results, page) for each in checkouts] for _ in range(RUNS)]
            other, this = map(min, zip(*runs, strict=True))
            size = page.stat().st_size / 1e6
            print(
                f"{results.name}\t{other:.2f}\t{this:.2f}\t{this / other:.2f}\t{size:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
