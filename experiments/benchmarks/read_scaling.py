"""How one READ fit grows with its input, and how it gains from a second thread.

    python experiments/benchmarks/read_scaling.py [--kb 200 2000 20000] [--epochs 10]

Time per epoch does not depend on their number, so the default is a tenth of the paper's. Memory is
the peak of all that the fit allocates, kernels included.
"""

import argparse
import time
import tracemalloc

import numpy as np
from read_cells import promoters, timing_epochs

from somcore.jit import prepare_imported
from somcore.motifs.read import READ


def fit(sequences, **settings):
    start = time.perf_counter()
    with timing_epochs() as training:
        fitted = READ(k=14, map_size="10x10", **settings).fit(sequences)
    return fitted, time.perf_counter() - start, training[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kb", type=int, nargs="*", default=[200, 2000, 20_000])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--threads", type=int, default=2, help="1 skips that comparison")
    options = parser.parse_args()

    print("    kb  seconds  ns per k-mer: each epoch, all else  bytes per k-mer")
    for kb in options.kb:
        sequences = promoters(kb).sequences
        tracemalloc.start()
        fitted, seconds, training = fit(sequences, epochs=options.epochs, threads=1)
        peak, kmers = tracemalloc.get_traced_memory()[1], len(fitted.kmers_)
        tracemalloc.stop()
        epoch, rest = training / (fitted.epochs_run_ + 1), seconds - training
        print(
            f"{kb:6} {seconds:8.2f} {1e9 * epoch / kmers:25.1f} {1e9 * rest / kmers:9.0f}"
            f" {peak / kmers:16.1f}"
        )

    if options.threads > 1:
        sequences = promoters(1000).sequences
        (one, alone, _), (many, together, _) = (
            fit(sequences, threads=threads) for threads in (1, options.threads)
        )
        np.testing.assert_array_equal(one.matrices_, many.matrices_)
        assert [c.score for c in one.candidates_] == [c.score for c in many.candidates_]
        print(
            f"A whole fit on 1 Mb: {alone:.2f} s on one thread, {together:.2f} s on"
            f" {options.threads} ({alone / together:.2f}x), with identical results"
        )


if __name__ == "__main__":
    prepare_imported()
    main()
