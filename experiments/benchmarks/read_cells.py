"""Whole cells of the map methods, against training alone in float32 NumPy, on one core.

    python experiments/benchmarks/read_cells.py [--kb 2 20 200] [--methods read read_f read_s]

A cell is all that a worker does for a dataset it has not seen: k-mers, training, ranking, merge,
refinement, and scoring against the key. NumPy is timed for one epoch on at most 20,000 k-mers, then
scaled to all of the cell's k-mers and epochs. It comes in two forms: `numpy_epoch`, the equations
on whole arrays, and `blocked_epoch`, which borrows those of our tricks that NumPy can express.
"""

import argparse
import time
from contextlib import contextmanager
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from somcore.jit import prepare_imported
from somcore.motifs.kmers import Kmers
from somcore.motifs.maps import KmerMap
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.motifs.scoring import Key
from somsweep.methods.motifs.read import read, read_f, read_s
from somsweep.methods.motifs.reconstructions import sombrero, somea
from somsweep.problems.dataset import Dataset
from somsweep.problems.motifs import MotifData, Motifs

METHODS = {method.__name__: method for method in (read, read_f, read_s, sombrero, somea)}
SLICE = 20_000
FUZZINESS = 1.025
FLOOR = 0.7  # Of a ratio of distances. Its 160th power is still a normal float32.


def promoters(kb):
    length = 100 if kb <= 2 else 500
    background = markov_sequences(1000 * kb // length, length, gc=0.42, seed=kb)
    return plant(background, {"motif": random_matrix(14, 0.85)}, seed=kb)


def one_hot(kmers, most):
    starts = np.random.default_rng(0).permutation(kmers.starts)[:most]
    letters = kmers.text[starts[:, None] + np.arange(kmers.k)]
    return np.eye(4, dtype=np.float32)[letters].reshape(len(starts), -1)


def numpy_epoch(kmers, rarity, matrices):
    """From (k-mers, 4 k) and (nodes, 4 k): new matrices, unsmoothed, and the stopping figures."""
    distances = kmers @ ((1 - matrices) / (kmers.shape[1] // 4)).T
    weights = distances.min(axis=1, keepdims=True) / distances
    np.maximum(weights, FLOOR, out=weights)
    np.power(weights, 2 / (FUZZINESS - 1), out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    partition = np.vdot(weights, weights)
    np.power(weights, FUZZINESS, out=weights)
    objective = np.vecdot(weights, distances) @ rarity
    counts = weights.T @ kmers
    return counts / counts[:, :4].sum(axis=1, keepdims=True), objective, partition


def blocked_epoch(kmers, rarity, matrices):
    """The same in blocks that stay in cache, with squaring in place of both powers."""
    costs, counts = (1 - matrices) / (kmers.shape[1] // 4), np.zeros_like(matrices)
    size, objective, partition = 150_000 // len(matrices), 0.0, 0.0
    for first in range(0, len(kmers), size):
        block = kmers[first : first + size]
        distances = costs @ block.T
        u = distances.min(axis=0) / distances
        np.maximum(u, FLOOR, out=u)
        weights = u * u
        u *= weights
        u *= weights
        for _ in range(4):
            np.square(u, out=u)
        weights *= u
        totals = u.sum(axis=0)
        shares = totals**-FUZZINESS
        counts += weights @ (block * shares[:, None])
        partition += np.einsum("nj,nj->j", u, u) @ totals**-2
        objective += np.einsum("nj,nj->j", weights, distances) @ (shares * rarity[first:][:size])
    return counts / counts[:, :4].sum(axis=1, keepdims=True), objective, partition


def fastest(function, budget=0.1):
    """The least time of a call, and its result: of three at least, unless one takes a second."""
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def numpy_costs(kmers, nodes):
    """Seconds per k-mer and epoch of each baseline, once they are seen to agree."""
    encoded = one_hot(kmers, SLICE)
    rarity = kmers.rarity[kmers.starts[: len(encoded)]]
    matrices = np.random.default_rng(0).dirichlet([2] * 4, (nodes, kmers.k)).astype(np.float32)
    (whole, expected), (blocked, actual) = (
        fastest(partial(epoch, encoded, rarity, matrices.reshape(nodes, -1)))
        for epoch in (numpy_epoch, blocked_epoch)
    )
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-2)
    return whole / len(encoded), blocked / len(encoded)


@contextmanager
def timing_epochs():
    """Gives a list that gains, with every fit, the seconds that READ spent in its epochs."""
    train, seconds = KmerMap._train, []

    def timed_train(*arguments):
        start = time.perf_counter()
        counts = train(*arguments)
        seconds.append(time.perf_counter() - start)
        return counts

    with patch.object(KmerMap, "_train", timed_train):
        yield seconds


def time_cell(method, planted, **settings):
    """A cell's seconds, those of them spent in READ's epochs, and how many epochs it ran."""

    def cell():
        data = MotifData(Dataset(planted.ids, planted.sequences), Key(planted.sites, ()))
        return Motifs().run(partial(method, **settings), data)

    with timing_epochs() as training:
        seconds, results = fastest(cell)
    return seconds, min(training, default=np.nan), results["epochs_run"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kb", type=int, nargs="+", default=[2, 20, 200])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    options = parser.parse_args()
    rows = []
    for kb, k, side in product(options.kb, (8, 14, 22), (10, 20)):
        planted = promoters(kb)
        kmers = Kmers(planted.sequences, k)
        whole, blocked = numpy_costs(kmers, side**2)
        for name in dict.fromkeys(["read", *options.methods]):
            seconds, training, epochs = time_cell(METHODS[name], planted, k=k, map_size=side)
            if name == "read":
                read_seconds = seconds
            work = len(kmers) * epochs
            rows.append(
                {"method": name, "kb": kb, "k": k, "map": side, "epochs": epochs}
                | {
                    "ms": 1e3 * seconds,
                    "ns": 1e9 * training / (work * side**2),
                    "numpy_ns": 1e9 * whole / side**2,
                    "x_numpy": whole * work / seconds,
                    "x_blocked": blocked * work / seconds,
                    "outside": 1 - training / seconds,
                    "of_read": seconds / read_seconds,
                }
            )
    print("ns: training per k-mer, node and epoch; outside: the cell's share that is not training")
    for name, table in pd.DataFrame(rows).groupby("method"):
        table = table.set_index(["kb", "k", "map"]).drop(columns="method").dropna(axis=1)
        summary = pd.DataFrame(
            {"geometric mean": np.exp(np.log(table).mean()), "min": table.min(), "max": table.max()}
        )
        print(name, table.round(3).to_string(), summary.T.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    prepare_imported()
    with threadpool_limits(1):
        main()
