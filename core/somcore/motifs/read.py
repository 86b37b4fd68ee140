"""READ (Wang and Tapan 2013): train a map of k-mers, then refine its best nodes into motifs."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from somcore.errors import InputError
from somcore.motifs.elicitation.map_finder import MapFinder, NodeMotif
from somcore.motifs.elicitation.miscore import Measure
from somcore.motifs.elicitation.refinement import merge_neighbours, refine
from somcore.motifs.kmer_map.passes import Floats
from somcore.motifs.kmers import Width
from somcore.motifs.maps import KmerMap
from somcore.threads import Mapper


@dataclass(kw_only=True)
class READ(MapFinder, KmerMap):
    """Finds DNA motifs of one width with a fuzzy self-organizing map (Wang and Tapan 2013).

    It trains a `KmerMap`, and refines the sites of the best nodes. A candidate's score is minus its
    localized MMS (eq. 8).

    Parameters
    ----------
    merge
        Whether a node takes in sites from its neighbours. C-means has none, and ignores this.
    min_sites, max_sites
        How many sites a motif has in each sequence, up to 100: the paper's Pmin and Pmax.
    window : int
        The block width w of localized MISCORE; k - 1 if that is less.

    Examples
    --------
    >>> from somcore import READ, markov_sequences, plant, random_matrix
    >>> motif = random_matrix(10, conservation=0.97)
    >>> planted = plant(markov_sequences(20, 80), {"factor": motif})
    >>> finder = READ(k=10, map_size="8x8", top=3).fit(planted.sequences)
    >>> best = finder.candidates_[0]
    >>> best.matrix.shape, best.sites.dtype.names
    ((10, 4), ('sequence', 'start', 'end', 'strand'))
    """

    merge: bool = True
    min_sites: Annotated[int, Field(ge=0, le=100)] = 1
    max_sites: Annotated[int, Field(ge=1, le=100)] = 3
    window: Width = 4

    def check(self) -> None:
        super().check()
        if self.min_sites > self.max_sites:
            raise InputError(f"min_sites = {self.min_sites} exceeds max_sites = {self.max_sites}")

    def _fit(self, matrices: Floats, mapper: Mapper) -> None:
        super()._fit(matrices, mapper)
        localized = self._measure(min(self.window, self.k - 1))
        merits = -self.scores_
        nodes = self._ranked_nodes(merits)[: self.top]
        self._publish(mapper(partial(self._refine, localized), nodes), merits)

    def _refine(self, localized: Measure, node: int) -> NodeMotif:
        geometry, sites = self._geometry, self.members(node)
        if self.merge and self.trainer != "c_means" and len(self.lattice_) > 1:
            around = np.concatenate([self.members(each) for each in self.lattice_.neighbours(node)])
            sites = merge_neighbours(self._measure(), geometry, sites, around)
        sites = self._limit_scope(localized, sites, self.min_sites, self.max_sites)
        sites, score = refine(localized, geometry, sites, self.min_sites, self.max_sites)
        return NodeMotif(node, sites, -score)
