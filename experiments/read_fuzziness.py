"""READ on wide planted motifs at several fuzzinesses: the evidence for `default_fuzziness`.

    python experiments/read_fuzziness.py [--k 26 32 50 64 100 128] [--sets 10]

A set is 20 sequences of 300 bases, each with one site. Wider motifs are less conserved, so that all
hold about 24 bits. The table gives the first motif's mean F, and how far the nodes' frequencies
differ from each other (their standard deviation), which is 0 for a map that has collapsed.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import entropy

from somcore import READ, markov_sequences, plant, random_matrix
from somcore.motifs.maps import PAPER_FUZZINESS, default_fuzziness
from somcore.motifs.scoring import SiteScorer

BITS = 24


def planted_set(k, seed):
    def excess(conservation):
        return k * (2 - entropy(random_matrix(1, conservation)[0], base=2)) - BITS

    motif = random_matrix(k, brentq(excess, 0.25, 1), seed=seed)
    return plant(markov_sequences(20, 300, seed=seed), {"motif": motif}, seed=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, nargs="+", default=[26, 32, 50, 64, 100, 128])
    parser.add_argument("--sets", type=int, default=10)
    options = parser.parse_args()
    rows = []
    for k, seed in product(options.k, range(options.sets)):
        planted, default = planted_set(k, seed), default_fuzziness(k)
        scorer = SiteScorer(planted.sites, [len(each) for each in planted.sequences])
        choices = {"paper": PAPER_FUZZINESS, "default": default, "half m - 1": (1 + default) / 2}
        for name, fuzziness in choices.items():
            finder = READ(k=k, map_size=10, fuzziness=fuzziness, seed=seed, threads=1)
            first = finder.fit(planted.sequences).candidates_[0]
            f_measure = scorer.score([first.sites]).f_measure[0]
            rows.append((k, name, f_measure, np.std(finder.matrices_, axis=0).mean()))
    table = pd.DataFrame(rows, columns=["k", "fuzziness", "F", "spread"])
    print(table.pivot_table(index="k", columns="fuzziness", sort=False).round(3).to_string())


if __name__ == "__main__":
    main()
