"""What all finders that read motifs off a map of k-mers share."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.motifs.candidates import Candidate, Findings, TrainedMap
from somcore.motifs.elicitation.miscore import Measure
from somcore.motifs.elicitation.refinement import FEWEST_SITES, limit_scope, score_sites
from somcore.motifs.elicitation.scope import Geometry
from somcore.motifs.kmers import Starts
from somcore.motifs.maps import MapOfKmers
from somcore.settings import AddedLater

_NO_STARTS = np.empty(0, np.int32)


class NodeMotif(NamedTuple):
    """The windows that a node's motif consists of. A higher score is better."""

    node: int
    starts: Starts
    score: float


@dataclass(kw_only=True)
class MapFinder(MapOfKmers):
    """A map of k-mers whose best nodes become candidate motifs.

    Parameters
    ----------
    top
        How many nodes become candidates, up to 1,000: the READ paper's T.
    keep_matrices
        Whether ``findings_``, and so a sweep's cube, holds every node's trained matrix.

    Attributes
    ----------
    candidates_ : list of Candidate
        The motifs, best first.
    findings_ : Findings
        Those and the map, as a sweep stores them.
    """

    top: Annotated[int, Field(ge=1, le=1000)] = 10
    keep_matrices: Annotated[bool, AddedLater()] = False

    def _ranked_nodes(self, merits: NDArray[np.float64]) -> list[int]:
        eligible = np.flatnonzero((self.hits_ >= FEWEST_SITES) & ~np.isnan(merits))
        return eligible[np.argsort(-merits[eligible], kind="stable")].tolist()

    def _measure(self, window: int | None = None) -> Measure:
        """MISCORE or, if given a ``window``, localized MISCORE."""
        kmers = self.kmers_
        rarity = kmers.rarity if window is None else kmers.block_rarity(window)
        return Measure(kmers.text, rarity, kmers.composition, self.k, window or self.k)

    @property
    def _geometry(self) -> Geometry:
        return Geometry(self.kmers_.offsets, self.kmers_.mirror, 1 + self.both_strands)

    def _limit_scope(self, measure: Measure, sites: Starts, fewest: int, most: int) -> Starts:
        best_first = sites[score_sites(measure, sites).argsort(kind="stable")]
        return limit_scope(measure, self._geometry, best_first, fewest, most)

    def _publish(self, motifs: Iterable[NodeMotif], merits: NDArray[np.float64]) -> None:
        """Set the results from the motifs and from every node's merit, where higher is better."""
        kept = [motif for motif in motifs if len(motif.starts) >= FEWEST_SITES]
        kept.sort(key=lambda motif: -motif.score)
        # All at once, since in a short cell NumPy's cost for each call outweighs the work.
        sites = self.kmers_.sites(np.concatenate([_NO_STARTS, *(motif.starts for motif in kept)]))
        bounds = pairwise(accumulate((len(motif.starts) for motif in kept), initial=0))
        self.candidates_ = [
            Candidate(sites[first:stop], float(score), self.kmers_.matrix(starts), node)
            for (node, starts, score), (first, stop) in zip(kept, bounds, strict=True)
        ]
        shape = self.lattice_.rows, self.lattice_.columns
        trained = TrainedMap(
            hits=self.hits_.reshape(shape),
            score=merits.reshape(shape),
            epochs_run=self.epochs_run_,
            matrices=self.matrices_ if self.keep_matrices else None,
        )
        self.findings_ = Findings(self.candidates_, trained)


@dataclass(kw_only=True)
class Reconstruction(MapFinder):
    """A finder that reports its nodes' k-mers as motifs, without refining them.

    SOMBRERO and SOMEA do so. Both were rebuilt from published outlines, without their programs.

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


def complexity(matrix: NDArray[np.floating]) -> float:
    """1 for a motif that uses the four letters equally, down to 4^-k for a run of one letter."""
    totals = matrix.sum(axis=0)
    return float(np.prod((len(matrix) / (4 * totals[totals > 0])) ** totals[totals > 0]))
