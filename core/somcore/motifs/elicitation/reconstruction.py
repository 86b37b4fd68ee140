"""How the reconstructions of SOMBRERO and SOMEA turn a trained map into motifs.

Both were rebuilt from published outlines, without their programs. They have no refinement: a motif
is a node's k-mers.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.motifs.elicitation.map_finder import MapFinder, NodeMotif
from somcore.motifs.elicitation.refinement import FEWEST_SITES


def complexity(matrix: NDArray[np.floating]) -> float:
    """1 for a motif that uses the four letters equally, down to 4^-k for a run of one letter."""
    totals = matrix.sum(axis=0)
    return float(np.prod((len(matrix) / (4 * totals[totals > 0])) ** totals[totals > 0]))


@dataclass(kw_only=True)
class Reconstruction(MapFinder):
    """A finder that reports its nodes' k-mers as motifs, without refining them.

    Parameters
    ----------
    min_complexity
        A node whose k-mers have a lower complexity is no candidate. Complexity is 1 if they use the
        four letters equally, and 4^-k if they are a run of one letter.

    Attributes
    ----------
    scores_ : (nodes,) array
        Each node's score; higher is better.
    """

    min_complexity: Annotated[float, Field(ge=0, le=1)] = 0.1

    def _radii(self) -> list[float]:
        """Each epoch's radius, on READ's schedule, up to the first that is within `stop_sigma`."""
        radii = [self._radius(epoch) for epoch in range(self.epochs)]
        return radii[: sum(radius > self.stop_sigma for radius in radii) + 1]

    def _report(self, merits: NDArray[np.float64]) -> None:
        """Publish the best nodes that are complex enough. Of overlapping k-mers, keep the best."""
        kmers, self.scores_ = self.kmers_, merits
        motifs = []
        for node in self._ranked_nodes(merits):
            if complexity(kmers.matrix(self.members(node))) >= self.min_complexity:
                apart = self._limit_scope(self._measure(), self.members(node), 0, len(kmers))
                if len(apart) >= FEWEST_SITES:
                    motifs.append(NodeMotif(node, apart, merits[node]))
            if len(motifs) == self.top:
                break
        self._publish(motifs, merits)
