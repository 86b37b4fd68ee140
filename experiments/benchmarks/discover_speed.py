"""CPU time and memory of `somsweep discover` and a peer, as commands, with start-up and report.

    python experiments/benchmarks/discover_speed.py --peer streme DATA/chipseq/*.fa.gz
    python experiments/benchmarks/discover_speed.py --peer meme FASTA...

Every program seeks five motifs. Ours runs three times, and the least time counts; `speed_up` is its
wall time on one core over that on all. If NAME.control.fa.gz lies beside an input, one strand is
searched against it. If NAME.*.meme does, `known` is the best correlation of our first motif with
that matrix, over overlaps of 7 columns or more.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from somcore.motifs.files import read_motifs
from somcore.sequences import read_fasta, write_fasta

PEERS = {
    "streme": "streme --dna --nmotifs 5 --text --p",
    "meme": "meme -dna -revcomp -mod zoops -minw 6 -maxw 24 -nmotifs 5 -nostatus -text",
}


def cost(command: list[object], out: Path | None = None) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak MB, on Linux. ``out`` is emptied first."""
    if out:
        shutil.rmtree(out, ignore_errors=True)
    quiet, start = subprocess.DEVNULL, time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024


def least_cost(command: list[object], out: Path) -> list[float]:
    return np.min([cost(command, out) for _ in range(3)], axis=0).round(2).tolist()


def correlation(found: np.ndarray, known: np.ndarray) -> float:
    pairs = [
        (strand[max(shift, 0) : shift + len(known)], known[max(-shift, 0) : len(strand) - shift])
        for strand in (found, found[::-1, ::-1])
        for shift in range(7 - len(known), len(found) - 6)
    ]
    return max(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs)


def measure(path: Path, peer: str | None, scratch: Path) -> dict[str, object]:
    name, out = path.name.partition(".")[0], scratch / "out"
    records, fasta = read_fasta(path), scratch / "input.fa"
    write_fasta(fasta, enumerate(records.sequences))
    command = [sys.executable, "-m", "somsweep", "discover", fasta, "-o", out]
    peers = [*PEERS.get(peer, "").split(), fasta]
    if (control := path.with_name(f"{name}.control.fa.gz")).exists():
        control = write_fasta(scratch / "control.fa", enumerate(read_fasta(control).sequences))
        command += ["--one-strand", "--control", control]
        peers = [word for word in peers if word != "--dna"] + ["--rna", "--n", control]
    one_core = least_cost(["taskset", "-c", min(os.sched_getaffinity(0)), *command], out)[1]
    seconds, wall, memory = least_cost(command, out)
    first = pd.read_csv(out / "motifs.tsv", sep="\t").iloc[0]
    row = {"set": name, "bases": sum(map(len, records.sequences)), "seconds": seconds}
    row |= {"wall": wall, "speed_up": round(one_core / wall, 2), "MB": round(memory)}
    row |= first[["consensus", "support", "p_value"]].to_dict()
    for known in path.parent.glob(f"{name}.*.meme"):
        matrices = (read_motifs(file)[0].matrix for file in (out / "motifs.meme", known))
        row["known"] = round(correlation(*matrices), 2)
    if peer:
        peer_seconds, _, their_memory = cost(peers)
        row |= {
            "peer_seconds": round(peer_seconds, 2),
            "peer_MB": round(their_memory),
            "ratio": round(seconds / peer_seconds, 3),
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--peer", choices=PEERS)
    options = parser.parse_args()
    for path in options.inputs:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(path, options.peer, Path(scratch))
        print(*(f"{name}={value}" for name, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
