"""Crisp batch training against MiniSom and somoclu, on the same one-hot k-mers and one core.

    python experiments/benchmarks/read_libraries.py

Each library is timed over a few epochs on 20 kb of sequence; ours over a whole fit, with the
cutting of k-mers and the ranking of nodes. somoclu is timed if it is installed.
"""

from functools import partial
from importlib.util import find_spec
from itertools import product

import pandas as pd
from minisom import MiniSom
from read_cells import fastest, one_hot, promoters
from threadpoolctl import threadpool_limits

from somcore.jit import prepare_imported
from somcore.motifs.kmers import Kmers
from somcore.motifs.maps import KmerMap

MINISOM_KMERS = 2000  # It loops over them in Python.


def ours(sequences, k, side):
    trained = KmerMap(k=k, map_size=side, trainer="crisp", threads=1).fit(sequences)
    return len(trained.kmers_) * trained.epochs_run_


def minisom(encoded, side):
    som = MiniSom(side, side, encoded.shape[1], sigma=3, random_seed=0)
    som.train_batch_offline(encoded[:MINISOM_KMERS], 1)
    return MINISOM_KMERS


def somoclu(encoded, side, epochs=2):
    from somoclu import Somoclu

    # Timing wants one thread, and its OpenMP runtime is loaded only by that import.
    with threadpool_limits(1):
        Somoclu(side, side).train(encoded, epochs=epochs, radius0=3)
    return len(encoded) * epochs


def main():
    sequences, rows = promoters(20).sequences, {}
    for k, side in product((8, 14, 22), (10, 20)):
        encoded = one_hot(Kmers(sequences, k), 10_000)
        tools = {"ours": partial(ours, sequences, k, side)}
        for library in (minisom, somoclu):
            if find_spec(library.__name__):
                tools[library.__name__] = partial(library, encoded, side)
        timings = {name: fastest(tool) for name, tool in tools.items()}
        rows[k, side] = {
            name: 1e9 * seconds / (work * side**2) for name, (seconds, work) in timings.items()
        }
    table = pd.DataFrame(rows).T.rename_axis(["k", "map"])
    table["times_faster"] = table.drop(columns="ours").min(axis=1) / table["ours"]
    print("ns per k-mer, node and epoch", table.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    prepare_imported()
    with threadpool_limits(1):
        main()
