"""A reconstruction of SOMEA (Lee and Wang 2011): an online map whose nodes hold two models."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.lattice import gaussian
from somcore.motifs.elicitation.reconstruction import Reconstruction
from somcore.motifs.kmer_map.online_kernel import FAINTEST, present
from somcore.motifs.kmer_map.passes import Floats, Passes, Winners
from somcore.threads import Mapper


@dataclass(kw_only=True)
class SOMEA(Reconstruction):
    """Nodes move towards each k-mer in turn, by ``learning_rate`` times the neighbourhood.

    An epoch draws as many k-mers as there are distinct ones. A node's score is the information per
    position of its k-mers, times the logarithm of their number.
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
