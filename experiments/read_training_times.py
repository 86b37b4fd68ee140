"""Training times of the crisp map, the fuzzy map and fuzzy c-means, as in Wang and Tapan (2013).

    python experiments/read_training_times.py [--data DATA/motifs] [--seeds 10]

Each trains 225 nodes for 100 epochs on one core, at the known width, on every labelled set in
that folder's game and ecoli-regulondb. Times are CPU seconds, averaged over the sets.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import pandas as pd

from somcore.jit import prepare_imported
from somcore.motifs.kmers import Kmers
from somcore.motifs.maps import KmerMap
from somcore.motifs.scoring import read_key
from somcore.sequences import read_fasta

EPOCHS = 100
NO_EARLY_STOP = {"stop_sigma": 0, "stop_change": -1e30, "stop_partition": 2}


def training_seconds(kmers: Kmers, trainer: str, seed: int) -> float:
    model = KmerMap(
        k=kmers.k, trainer=trainer, seed=seed, epochs=EPOCHS, threads=1, **NO_EARLY_STOP
    )
    start = time.process_time()
    model.fit(kmers)
    seconds = time.process_time() - start
    assert model.epochs_run_ == EPOCHS
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("data/motifs"))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    rows = []
    for fasta in [*options.data.glob("game/*.fa"), *options.data.glob("ecoli-regulondb/*.fa")]:
        records = read_fasta(fasta)
        kmers = Kmers(records.sequences, read_key(fasta.with_suffix(".sites.bed"), records).width)
        for seed, trainer in product(range(options.seeds), ["crisp", "fuzzy", "c_means"]):
            rows.append((trainer, seed, training_seconds(kmers, trainer, seed)))
    times = pd.DataFrame(rows, columns=["trainer", "seed", "seconds"])
    by_seed = times.pivot_table("seconds", index="seed", columns="trainer")
    summary = by_seed.agg(["mean", "min", "max"]).T
    print(summary.assign(of_fuzzy=summary["mean"] / summary["mean"]["fuzzy"]).round(3).to_string())


if __name__ == "__main__":
    prepare_imported()
    main()
