"""What the engine costs around real cells: idle workers, and the driver's feeding rate.

uv run python experiments/benchmarks/engine_overhead.py
"""

import sys
import tempfile
import time
from contextlib import chdir
from unittest.mock import patch

import somsweep
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somsweep.engine import run_log, schedule


def dispatched(spec: dict, out: str) -> tuple[float, float, int]:
    """From the first answer to the last: the seconds, those inside methods, and the batches."""
    answers = []
    add_batches = run_log.RunLog.add_batches

    def noting(log, answered):
        add_batches(log, answered)
        answers.extend((time.perf_counter(), answer.seconds.sum()) for _, answer in answered)

    with patch.object(run_log.RunLog, "add_batches", noting):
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
    with patch.object(schedule, "_MOST_CELLS", 1):
        elapsed, _, batches = dispatched(spec, "fed")
    print(f"one cell a batch: {batches / elapsed:.0f} batches a second, each logged durably")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for bases in (2_000, 6_000, 20_000):
            planted = plant(markov_sequences(bases // 200, 200), {"motif": random_matrix(12)})
            planted.write(f"{bases}.fa", f"{bases}.bed")
        for measure in sys.argv[1:] or ("utilisation", "feeding"):
            globals()[measure]()


if __name__ == "__main__":
    main()
