"""Batch training of a map whose nodes are frequency matrices (Wang and Tapan 2013, section III)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from somcore.errors import InputError
from somcore.lattice import Lattice
from somcore.motifs.kmer_map.chunks import padded
from somcore.motifs.kmer_map.passes import Floats, Passes, Winners, shards_for
from somcore.motifs.kmer_map.update import NO_WEIGHT, mismatch_costs, update
from somcore.motifs.kmers import Kmers, Starts, Width
from somcore.settings import Estimator, MapSize, Seed, map_shape
from somcore.threads import Mapper, Threads, threaded


@dataclass(kw_only=True)
class MapOfKmers(Estimator):
    """What all maps of k-mers share, however they are trained.

    Parameters
    ----------
    k
        The width of the k-mers, and so of the motifs.
    map_size
        Rows x columns of nodes.
    seed
        Decides the random matrices that the nodes start from.
    epochs
        The most passes over the k-mers.
    sigma
        The neighbourhood's first radius. It shrinks as sigma exp(-2 sigma epoch / epochs).
    stop_sigma
        Training may stop early once the radius is at most this.
    both_strands
        Whether each window's reverse complement is a k-mer too.
    threads
        By default, as many as numba would use. Results do not depend on it.

    Attributes
    ----------
    matrices_
        (nodes, k, 4): each node's frequencies of ACGT.
    hits_
        How many k-mers each node wins.
    scores_
        What the nodes are ranked by; NaN for one that attracts nothing.
    epochs_run_
        How many times the nodes were updated.
    """

    k: Width = 12
    map_size: MapSize = "15x15"
    seed: Seed = 0
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 100
    sigma: Annotated[float, Field(ge=0, le=1000)] = 3.0
    stop_sigma: Annotated[float, Field(ge=0)] = 0.05
    both_strands: bool = True
    threads: Threads = None

    def fit(
        self,
        sequences: Sequence[str] | Kmers,
        background: Sequence[str] | None = None,
        *,
        initial: Mapping[int, ArrayLike] | None = None,
    ) -> Self:
        """Train on DNA sequences, or on their `Kmers`, which then hold the background.

        ``initial`` gives some nodes, by number, a (k, 4) matrix to start from.
        """
        self.check()
        self.lattice_ = Lattice(*map_shape(self.map_size))
        matrices = self._initial_matrices(initial or {})
        self.kmers_ = self._kmers(sequences, background)
        self.epochs_run_ = 0
        with threaded(self.threads if shards_for(self.kmers_) > 1 else 1) as mapper:
            self._fit(matrices, mapper)
        return self

    def members(self, node: int) -> Starts:
        """The k-mers that ``node`` wins, as starts in ``kmers_``."""
        return self._by_node[self._bounds[node] : self._bounds[node + 1]]

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        raise NotImplementedError

    def _kmers(self, sequences: Sequence[str] | Kmers, background: Sequence[str] | None) -> Kmers:
        if not isinstance(sequences, Kmers):
            return Kmers(sequences, self.k, both_strands=self.both_strands, background=background)
        if (sequences.k, sequences.both_strands) != (self.k, self.both_strands):
            raise InputError("these k-mers were cut with another k or both_strands than the map's")
        if background is not None:
            raise InputError("give the background to Kmers, which holds the reference model")
        return sequences

    def _initial_matrices(self, initial: Mapping[int, ArrayLike]) -> Floats:
        nodes = len(self.lattice_)
        matrices = 1 - np.random.default_rng(self.seed).random((self.k, 4, padded(nodes)), "f4")
        for node, given in initial.items():
            matrix = np.asarray(given, np.float32)
            if not 0 <= node < nodes:
                raise InputError(f"initial: a {self.map_size} map has no node {node}")
            if matrix.shape != (self.k, 4) or not (
                np.isfinite(matrix).all() and matrix.min() >= 0 and matrix.any(axis=1).all()
            ):
                raise InputError(f"initial: node {node} needs {self.k} rows of 4 frequencies")
            matrices[:, :, node] = matrix
        return (matrices / matrices.sum(axis=1, keepdims=True)).reshape(4 * self.k, -1)

    def _radius(self, epoch: int) -> float:
        return self.sigma * math.exp(-2 * self.sigma * epoch / self.epochs)  # Eq. 17.

    def _keep(self, matrices: Floats, winners: Winners) -> None:
        nodes = len(self.lattice_)
        self.matrices_ = matrices.T[:nodes].astype(np.float64, "C").reshape(nodes, self.k, 4)
        self._by_node, self._bounds = self.kmers_.by_node(winners, nodes)
        self.hits_ = np.diff(self._bounds)


@dataclass(kw_only=True)
class KmerMap(MapOfKmers):
    """READ's map, without the steps that turn its nodes into motifs.

    Parameters
    ----------
    trainer
        The fuzzy SOM (eq. 14 to 19), the crisp one (eq. 9 to 13), or fuzzy c-means (eq. 20).
    fuzziness
        The paper's m. Near 1, a k-mer belongs almost wholly to its nearest node.
    stop_change, stop_partition
        Below ``stop_sigma``, training stops once the objective (eq. 21) moves by at most
        ``stop_change`` or the partition coefficient (eq. 22) reaches ``stop_partition``.

    ``scores_`` is each node's fuzzy MMS (eq. 23), or MMS (eq. 4) if crisp: lower is better.
    """

    trainer: Literal["fuzzy", "crisp", "c_means"] = "fuzzy"
    fuzziness: Annotated[float, Field(ge=1.001, le=5)] = 1.025
    stop_change: float = 1e-4
    stop_partition: Annotated[float, Field(ge=0)] = 0.95

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        passes = Passes(self.kmers_, len(self.lattice_), mapper)
        counts = self._train(passes, matrices)
        self._rank(passes, matrices, counts)

    def _train(self, passes: Passes, matrices: Floats) -> Floats:
        """Update ``matrices`` until they settle, and return the counts that they then attract."""
        rows, columns = self.lattice_.rows, self.lattice_.columns
        previous = sigma = math.inf
        for epoch in range(self.epochs + 1):
            costs = mismatch_costs(matrices, rows * columns)
            if self.trainer == "crisp":
                counts, settled = passes.crisp(passes.winners(costs), passes.copies), True
            else:
                counts, objective, partition = passes.fuzzy(costs, self.fuzziness, passes.copies)
                # The paper's test has no abs, but a rise is no sign of having settled: from random
                # matrices of 25 letters or more, the first epoch often gives one.
                change, previous = abs(previous - objective), objective
                settled = change <= self.stop_change or partition >= self.stop_partition
            if epoch == self.epochs or (settled and sigma <= self.stop_sigma):
                break
            sigma = 0.0 if self.trainer == "c_means" else self._radius(epoch)
            update(counts, rows, columns, sigma, matrices)
            self.epochs_run_ += 1
        return counts

    def _rank(self, passes: Passes, matrices: Floats, counts: Floats) -> None:
        # A distance is linear in the letters, so a node's sum of MISCOREs is its costs times its
        # letter counts, if those are weighted by rarity.
        nodes, weights = len(self.lattice_), passes.copies * passes.rarity
        costs = mismatch_costs(matrices, nodes)
        winners = passes.winners(costs)
        if self.trainer == "crisp":
            of_members = matrices.copy()
            update(counts, 1, nodes, 0.0, of_members)
            costs, weighted = mismatch_costs(of_members, nodes), passes.crisp(winners, weights)
        else:
            weighted = passes.fuzzy(costs, self.fuzziness, weights).counts
        attracted = counts[:4, :nodes].sum(axis=0, dtype=np.float64)
        attracted[attracted <= NO_WEIGHT] = np.nan
        self.scores_ = (costs * weighted).sum(axis=0)[:nodes] / attracted
        self._keep(matrices, winners)
