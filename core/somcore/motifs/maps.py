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
from somcore.motifs.kmers import Kmers, Starts, Width, sort_by_node
from somcore.settings import DefaultFrom, Estimator, MapSize, Seed, map_shape
from somcore.threads import Mapper, Threads, threaded

Fuzziness = Annotated[float, Field(ge=1.001, le=5)]

PAPER_FUZZINESS = 1.025
PAPER_WIDEST = 25  # The widest k-mers of the paper: CRP's 22 letters, and 3 more.


def default_fuzziness(k: int) -> float:
    """The paper's m for its widths. Beyond them, m - 1 halves each time that k doubles.

    The wider a k-mer, the more alike its distances to all nodes are. Nodes draw apart only while
    k (m - 1) / m is under about 0.67; above that, they all tend to the input's composition.
    """
    halvings = max(math.ceil(math.log2(k / PAPER_WIDEST)), 0)
    return round(1 + (PAPER_FUZZINESS - 1) / 2**halvings, 10)


@dataclass(kw_only=True)
class MapOfKmers(Estimator):
    """What all maps of k-mers share, however they are trained.

    Parameters
    ----------
    k : int
        The width of the k-mers, and so of the motifs: 2 to 128.
    map_size : str, (rows, columns) or int
        Rows x columns of nodes, up to 10,000 in all. One number gives a square.
    seed : int
        Decides the random matrices that the nodes start from.
    epochs
        The most passes over the k-mers.
    sigma
        The neighbourhood's first radius. It shrinks as sigma exp(-2 sigma epoch / epochs).
    stop_sigma
        Training may stop early once the radius is at most this.
    both_strands
        Whether each window's reverse complement is a k-mer too.
    threads : int or None
        By default, one for each core. Results do not depend on it.

    Attributes
    ----------
    matrices_ : (nodes, k, 4) array
        Each node's frequencies of ACGT. Nodes are counted row by row.
    hits_ : (nodes,) array
        How many k-mers each node wins.
    epochs_run_ : int
        How many times the nodes were updated.
    kmers_ : Kmers
        What the map was trained on.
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
        """Train on DNA sequences, and return the estimator.

        Parameters
        ----------
        sequences
            The sequences, or their `Kmers`, which several fits can share.
        background
            Sequences whose letter frequencies are the reference model; by default, ``sequences``.
            With `Kmers`, give the background to those instead.
        initial
            For some nodes, by number, a (k, 4) matrix to start from.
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
        """The k-mers that a node wins.

        Parameters
        ----------
        node
            Its number, counted row by row from 0.

        Returns
        -------
        (hits,) array
            Their starts in ``kmers_.text``, which ``kmers_.sites`` turns into sites.
        """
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
        nodes, kmers = len(self.lattice_), self.kmers_
        self.matrices_ = matrices.T[:nodes].astype(np.float64, "C").reshape(nodes, self.k, 4)
        self._by_node, self._bounds = sort_by_node(kmers.starts, kmers.copies, winners, nodes)
        self.hits_ = np.diff(self._bounds)


@dataclass(kw_only=True)
class KmerMap(MapOfKmers):
    """READ's map of k-mers, without the steps that turn its nodes into motifs.

    Parameters
    ----------
    trainer
        The fuzzy SOM (eq. 14 to 19), the crisp one (eq. 9 to 13), or fuzzy c-means (eq. 20).
    fuzziness
        The paper's m, from 1.001 to 5. Near 1, a k-mer belongs almost wholly to its nearest node.
        By default it is the paper's 1.025 for k up to 25, and less for wider k-mers, whose nodes
        would otherwise all become one matrix.
    stop_change, stop_partition
        Below ``stop_sigma``, training stops once the objective (eq. 21) moves by at most
        ``stop_change`` or the partition coefficient (eq. 22) reaches ``stop_partition``.

    Attributes
    ----------
    scores_ : (nodes,) array
        Each node's fuzzy MMS (eq. 23), or its MMS (eq. 4) if crisp; lower is better. NaN for a node
        that attracts nothing.
    fuzziness_ : float
        The fuzziness that was used.

    Examples
    --------
    >>> from somcore import KmerMap, markov_sequences
    >>> trained = KmerMap(k=8, map_size="4x5").fit(markov_sequences(10, 107))
    >>> trained.matrices_.shape, int(trained.hits_.sum())
    ((20, 8, 4), 2000)
    """

    trainer: Literal["fuzzy", "crisp", "c_means"] = "fuzzy"
    fuzziness: Annotated[Fuzziness | None, DefaultFrom("k", default_fuzziness)] = None
    stop_change: float = 1e-4
    stop_partition: Annotated[float, Field(ge=0)] = 0.95

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        self.fuzziness_ = self.fuzziness or default_fuzziness(self.k)
        passes = Passes(self.kmers_, len(self.lattice_), mapper)
        counts = self._train(passes, matrices)
        self._rank(passes, matrices, counts)

    def _train(self, passes: Passes, matrices: Floats) -> Floats:
        """Update ``matrices`` until they settle, and return the counts that they then attract."""
        rows, columns = self.lattice_.rows, self.lattice_.columns
        previous = sigma = math.inf
        for epoch in range(self.epochs + 1):
            costs = mismatch_costs(matrices, rows * columns)
            next_sigma = 0.0 if self.trainer == "c_means" else self._radius(epoch)
            if self.trainer == "crisp":
                counts, settled = passes.crisp(passes.winners(costs), passes.copies), True
            else:
                # The stopping figures matter from the epoch before the first that may be the last.
                counts, objective, partition = passes.fuzzy(
                    costs, self.fuzziness_, passes.copies, monitored=next_sigma <= self.stop_sigma
                )
                # The paper's test has no abs, but a rise is no sign of having settled: from random
                # matrices of 25 letters or more, the first epoch often gives one.
                change, previous = abs(previous - objective), objective
                settled = change <= self.stop_change or partition >= self.stop_partition
            if epoch == self.epochs or (settled and sigma <= self.stop_sigma):
                break
            sigma = next_sigma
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
            weighted = passes.fuzzy(costs, self.fuzziness_, weights).counts
        attracted = counts[:4, :nodes].sum(axis=0, dtype=np.float64)
        attracted[attracted <= NO_WEIGHT] = np.nan
        self.scores_ = (costs * weighted).sum(axis=0)[:nodes] / attracted
        self._keep(matrices, winners)
