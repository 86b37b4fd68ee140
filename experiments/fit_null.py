"""Fit the distribution of the best bound that `discover` finds in few sequences without a motif.

    python experiments/fit_null.py --data DATA --count 80

Each set is 5 to 199 Markov sequences of 25 to 1,500 bases, in the likeness of real promoters. The
script prints each set's best bound, and then the constants of
somcore/motifs/discovery/weighing/calibration.py: a Gumbel distribution whose location depends on
the number and the length of the sequences.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.stats import gumbel_r

from somcore import Discover, markov_sequences, read_fasta
from somcore.motifs.discovery.weighing import calibration, judge

POOLS = ["ecoli_intergenic", "yeast_promoters", "human_promoters"]
MOST_BASES = 30_000


def best_bound(sequences: tuple[str, ...]) -> float:
    judge.calibrated = lambda bound, _: bound  # So that a motif's evidence is its bound.
    return max((motif.evidence for motif in Discover().fit(sequences).motifs_), default=np.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--count", type=int, default=80)
    options = parser.parse_args()
    pools = [read_fasta(options.data / "background" / f"{pool}.fa").sequences for pool in POOLS]
    rows = []
    for number in range(options.count):
        rng = np.random.default_rng([11, number])
        count, length = (
            np.exp(rng.uniform(np.log([5, 25]), np.log([199, 1500]))).round().astype(int).tolist()
        )
        length = min(length, MOST_BASES // count)
        like = pools[number % len(pools)][:300]
        rows.append(
            (count, length, best_bound(markov_sequences(count, length, like=like, seed=rng)))
        )
        print(*rows[-1], sep="\t", flush=True)
    counts, lengths, bounds = np.array([row for row in rows if np.isfinite(row[2])]).T
    terms = np.array([calibration.terms(*size) for size in zip(counts, lengths, strict=True)])
    fit = minimize(
        lambda free: -gumbel_r.logpdf(bounds, terms @ free[1:], np.exp(free[0])).sum(),
        [0.5, bounds.mean(), *np.zeros(terms.shape[1] - 1)],
    )
    print(f"SCALE = {np.exp(fit.x[0]):.2f}, LOCATION = {fit.x[1:].round(2).tolist()}")


if __name__ == "__main__":
    main()
