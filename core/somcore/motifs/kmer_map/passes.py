"""Runs the `epoch_kernels` over a set of k-mers, on any number of threads."""

import threading
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.kmer_map.chunks import (
    ChunkTables,
    KmerLayout,
    choose_cuts,
    lay_out,
    new_tables,
    padded,
)
from somcore.motifs.kmer_map.epoch_kernels import count_letters, find_winners, fuzzy_pass
from somcore.motifs.kmers import Kmers
from somcore.threads import Mapper

Floats = NDArray[np.float32]
Winners = NDArray[np.uint16]

# The k-mers are summed in shards of this size at most, in order, so threads cannot change a result.
SHARD = 1 << 16


class Attraction(NamedTuple):
    """What a fuzzy pass finds: letter counts and, if monitored, the figures of eq. 21 and 22."""

    counts: Floats
    objective: float
    partition_coefficient: float


def shards_for(kmers: Kmers) -> int:
    return -(-len(kmers.distinct) // SHARD)


class Passes:
    """Passes over the distinct k-mers, which are laid out once for a map of some size."""

    def __init__(self, kmers: Kmers, nodes: int, mapper: Mapper = map) -> None:
        self._windows, self._stride, self._map = len(kmers), padded(nodes), mapper
        self.copies = kmers.copies.astype(np.float32)
        self.rarity = kmers.rarity.take(kmers.distinct)
        count, shards = len(kmers.distinct), shards_for(kmers)
        self._cuts = cuts = choose_cuts(kmers.k, count, shards, self._stride)
        self._of_thread = threading.local()
        bounds = [count * shard // shards for shard in range(shards + 1)]
        self._parts = [slice(*ends) for ends in pairwise(bounds)]
        self._layouts = list(
            mapper(
                lambda part: lay_out(kmers.text, kmers.distinct[part], cuts, self._stride),
                self._parts,
            )
        )

    def _tables(self) -> ChunkTables:
        """This thread's working space. New memory for each pass can take a third of its time."""
        if not hasattr(self._of_thread, "tables"):
            self._of_thread.tables = new_tables(self._cuts, self._stride)
        return self._of_thread.tables

    def fuzzy(
        self, costs: Floats, fuzziness: float, weights: Floats, *, monitored: bool = False
    ) -> Attraction:
        """Share each distinct k-mer's weight among the nodes, by its memberships."""

        def run(layout: KmerLayout, part: slice) -> Any:
            copies, rarity = weights[part], self.rarity[part]
            return fuzzy_pass(costs, layout, self._tables(), copies, rarity, fuzziness, monitored)

        shards = self._map(run, self._layouts, self._parts)
        counts, objective, coefficient = reduce(lambda a, b: tuple(map(add, a, b)), shards)
        return Attraction(counts.reshape(costs.shape), objective, coefficient / self._windows)

    def winners(self, costs: Floats) -> Winners:
        """Each distinct k-mer's nearest node."""
        winners = np.empty(len(self.copies), np.uint16)

        def run(layout: KmerLayout, part: slice) -> None:
            find_winners(costs, layout, self._tables(), winners[part])

        list(self._map(run, self._layouts, self._parts))
        return winners

    def crisp(self, winners: Winners, weights: Floats) -> Floats:
        """Letter counts when each distinct k-mer's weight goes to its winner."""

        def run(layout: KmerLayout, part: slice) -> Any:
            return count_letters(self._stride, layout, self._tables(), winners[part], weights[part])

        return reduce(add, self._map(run, self._layouts, self._parts)).reshape(-1, self._stride)
