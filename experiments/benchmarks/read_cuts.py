"""The time of a fuzzy pass for every way of cutting its k-mers, beside the way that is chosen.

    python experiments/benchmarks/read_cuts.py [--kb 2 20] [--k 8 14 22] [--nodes 100 400]

Run it to check the constants of `choose_cuts` on another CPU, or to set them again.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
from read_cells import FUZZINESS, fastest, promoters

from somcore.motifs.kmer_map.chunks import choose_cuts, lay_out, new_tables, padded, possible_cuts
from somcore.motifs.kmer_map.epoch_kernels import fuzzy_pass
from somcore.motifs.kmer_map.update import mismatch_costs
from somcore.motifs.kmers import Kmers


def nanoseconds(kmers, nodes, cuts):
    """For each distinct k-mer and node."""
    matrices = np.random.default_rng(0).dirichlet([2] * 4, (padded(nodes), kmers.k))
    costs = mismatch_costs(matrices.reshape(padded(nodes), -1).T.astype(np.float32, "C"), nodes)
    layout = lay_out(kmers.text, kmers.distinct, cuts, padded(nodes))
    ones = np.ones(len(kmers.distinct), np.float32)
    arguments = costs, layout, new_tables(cuts, padded(nodes)), ones, ones, FUZZINESS, False
    seconds, _ = fastest(partial(fuzzy_pass, *arguments), 0.02)
    return 1e9 * seconds / (len(ones) * nodes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kb", type=int, nargs="+", default=[2, 20])
    parser.add_argument("--k", type=int, nargs="+", default=[8, 14, 22])
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 400])
    options = parser.parse_args()
    fuzzy_pass.prepare()
    for kb, k, nodes in product(options.kb, options.k, options.nodes):
        kmers = Kmers(promoters(kb).sequences, k)
        count = len(kmers.distinct)
        times = {cuts: nanoseconds(kmers, nodes, cuts) for cuts in possible_cuts(k, count)}
        chosen, best = choose_cuts(k, count, 1, padded(nodes)), min(times, key=times.get)
        print(
            f"{kb} kb, k = {k}, {nodes} nodes: chosen {chosen} {times[chosen]:.2f} ns, "
            f"best {best} {times[best]:.2f} ns"
        )


if __name__ == "__main__":
    main()
