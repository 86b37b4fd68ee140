"""A reconstruction of SOMBRERO (Mahony et al. 2005): a batch map of weight matrices."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.motifs.elicitation.map_finder import Reconstruction
from somcore.motifs.kmer_map.passes import Floats, Passes
from somcore.motifs.kmer_map.update import FAR, update
from somcore.motifs.kmers import Kmers
from somcore.motifs.planted import markov_sequences
from somcore.threads import Mapper

_LARGEST_SAMPLE = 50_000  # Bases. Each node then wins enough of them for a steady estimate.
_WINDOWS_PER_SEQUENCE = 100  # Random sequence is drawn as many short ones, which is faster.


@dataclass(kw_only=True)
class SOMBRERO(Reconstruction):
    """Finds DNA motifs of one width as SOMBRERO does; rebuilt from its published outline.

    The map is crisp: each k-mer goes to the node with the highest log-odds. A node's score is the
    z-score of its count of k-mers against its counts in random sequence.

    Parameters
    ----------
    pseudocount
        Added to every frequency before its logarithm is taken.
    background_order
        The order of the Markov chain, fitted to the background, that random sequence comes from.
    samples
        How many sets of random sequence give each node's expected count and its spread.

    Examples
    --------
    >>> from somcore import SOMBRERO, markov_sequences, plant, random_matrix
    >>> motif = random_matrix(10, conservation=0.97)
    >>> planted = plant(markov_sequences(20, 80), {"factor": motif})
    >>> finder = SOMBRERO(k=10, map_size="8x8", top=3).fit(planted.sequences)
    >>> [candidate.matrix.shape for candidate in finder.candidates_]
    [(10, 4), (10, 4), (10, 4)]
    """

    pseudocount: Annotated[float, Field(ge=1e-6, le=1)] = 0.01
    background_order: Annotated[int, Field(ge=0, le=8)] = 2
    samples: Annotated[int, Field(ge=2, le=1000)] = 10

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        rows, columns = self.lattice_.rows, self.lattice_.columns
        passes, radii = Passes(self.kmers_, rows * columns, mapper), self._radii()
        for sigma in radii:
            counts = passes.crisp(passes.winners(self._costs(matrices)), passes.copies)
            update(counts, rows, columns, sigma, matrices)
        self.epochs_run_, costs = len(radii), self._costs(matrices)
        self._keep(matrices, passes.winners(costs))
        self._report(self._z_scores(costs, mapper))

    def _costs(self, matrices: Floats) -> Floats:
        # The background's part of the odds is the same for every node, and so picks no winner.
        costs = -np.log(matrices + np.float32(self.pseudocount))
        costs[:, len(self.lattice_) :] = FAR
        return costs

    def _z_scores(self, costs: Floats, mapper: Mapper) -> NDArray[np.float64]:
        nodes, length = len(self.lattice_), _WINDOWS_PER_SEQUENCE + self.k - 1
        bases = min(len(self.kmers_) // (1 + self.both_strands), _LARGEST_SAMPLE)
        each = -(-bases // _WINDOWS_PER_SEQUENCE)
        random = markov_sequences(
            self.samples * each,
            length,
            like=self.kmers_.reference,
            order=self.background_order,
            seed=np.random.default_rng([self.seed, 1]),
        )
        hits = np.empty((self.samples, nodes))
        for sample in range(self.samples):
            kmers = Kmers(random[sample :: self.samples], self.k, both_strands=self.both_strands)
            winners = Passes(kmers, nodes, mapper).winners(costs)
            hits[sample] = np.bincount(winners, kmers.copies, nodes)
        # Few samples give a noisy variance, so it is held to at least a Poisson count's.
        mean = (hits.sum(axis=0) + 1) / self.samples
        variance = np.maximum(hits.var(axis=0, ddof=1), mean)
        scale = len(self.kmers_) / hits[0].sum()
        return (self.hits_ - scale * mean) / np.sqrt(scale * variance)
