"""A reconstruction of SOMEA (Lee and Wang 2011): an online map whose nodes hold two models."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.lattice import gaussian
from somcore.motifs.elicitation.map_finder import Reconstruction
from somcore.motifs.kmer_map.online_kernel import FAINTEST, present
from somcore.motifs.kmer_map.passes import Floats, Passes, Winners
from somcore.threads import Mapper


@dataclass(kw_only=True)
class SOMEA(Reconstruction):
    """Finds DNA motifs of one width as SOMEA does; rebuilt from its published outline.

    Each node holds a matrix and a first-order Markov chain, and moves towards each k-mer in turn.
    An epoch draws as many k-mers as there are distinct ones. A node's score is the information per
    position of its k-mers, times the logarithm of their number.

    Parameters
    ----------
    learning_rate
        How far the winner moves towards a k-mer, up to 0.5. The neighbourhood scales it for others.

    Examples
    --------
    >>> from somcore import SOMEA, markov_sequences, plant, random_matrix
    >>> motif = random_matrix(10, conservation=0.97)
    >>> planted = plant(markov_sequences(20, 80), {"factor": motif})
    >>> finder = SOMEA(k=10, map_size="8x8", top=3).fit(planted.sequences)
    >>> [candidate.matrix.shape for candidate in finder.candidates_]
    [(10, 4), (10, 4), (10, 4)]
    """

    learning_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.005

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        kmers, radii, rate = self.kmers_, self._radii(), self.learning_rate
        shape = self.lattice_.rows, self.lattice_.columns
        chains = np.full((16, matrices.shape[1]), 0.25, np.float32)
        rng = np.random.default_rng([self.seed, 1])
        for sigma in radii:
            bell = gaussian(np.arange(float(max(shape))) ** 2, max(sigma, 1e-9)).astype(np.float32)
            shown = kmers.starts.take(rng.integers(len(kmers), size=len(kmers.distinct)))
            present(kmers.text, shown, matrices, chains, shape, rate, bell[bell >= FAINTEST])
        self.epochs_run_ = len(radii)
        winners = present(kmers.text, kmers.distinct, matrices, chains, shape, rate, bell[:0])
        self._keep(matrices, winners)
        self._report(self._merits(winners, mapper))

    def _merits(self, winners: Winners, mapper: Mapper) -> NDArray[np.float64]:
        nodes, hits = len(self.lattice_), np.where(self.hits_, self.hits_, np.nan)
        passes = Passes(self.kmers_, nodes, mapper)
        frequencies = passes.crisp(winners, passes.copies)[:, :nodes] / hits
        odds = frequencies / np.tile(self.kmers_.composition, self.k)[:, None]
        information = (frequencies * np.log(np.where(odds > 0, odds, 1))).sum(axis=0)
        return information / self.k * np.log(hits)
