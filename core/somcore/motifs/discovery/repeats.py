"""Telling a repeat from a motif, where hiding the copies and the background did not suffice."""

import math

import numpy as np

from somcore.motifs.discovery.alignment import LIKELY, Alignment
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.duplicates import MISMATCH
from somcore.motifs.enrichment.contrast import letters_at
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters
from somcore.motifs.kmers import GAP

# By period: how like itself a matrix may be that far on, and the shortest tract of its consensus
# that makes it a simple repeat, if that holds most of its information.
PERIODIC = {1: (0.8, 8), 2: (0.9, 9), 3: (0.9, 12)}
IN_TRACT = 0.65
COMPARED = 60  # So many sites' flanks are aligned with each other.
# In few sequences, a repeat is a motif with this share of sites whose next letters align so well.
NEAR, NEAR_SCORE, NEAR_SHARE = range(12), 7, 0.25
# Among many, it must stay alike further out than the longest true motifs, such as ZNF143's, reach.
FAR, FAR_SCORE, FAR_SHARE = range(12, 36), 11, 0.5


def is_periodic(excess: Floats) -> bool:
    """Whether a matrix, less the composition, is a run of one letter or of a short word."""
    consensus, strength = excess.argmax(axis=1).tolist(), (excess**2).sum(axis=1).tolist()
    for period, (likeness, tract) in PERIODIC.items():
        ahead, behind = excess[period:], excess[:-period]
        length = math.sqrt(np.vdot(ahead, ahead) * np.vdot(behind, behind))
        if len(excess) >= 2 * period + 2 and np.vdot(ahead, behind) > likeness * length:
            return True
        first = 0  # Of the tract that ends at the column before ``end``.
        for end in range(period, len(excess) + 1):
            if end == len(excess) or consensus[end] != consensus[end - period]:
                if end - first >= tract and sum(strength[first:end]) > IN_TRACT * sum(strength):
                    return True
                first = end - period + 1
    return False


def has_related_flanks(motif: Alignment, corpus: Corpus) -> bool:
    """Whether the sites stay alike beyond the motif's ends, as a repeat's copies do."""
    return _are_related(motif, corpus, NEAR, NEAR_SCORE, NEAR_SHARE)


def lies_in_long_repeats(motif: Alignment, corpus: Corpus) -> bool:
    """Whether the sites are still alike far beyond the motif's ends, as a transposon's are."""
    return _are_related(motif, corpus, FAR, FAR_SCORE, FAR_SHARE)


def _are_related(
    motif: Alignment, corpus: Corpus, distances: range, score: int, share: float
) -> bool:
    """Whether ``share`` of the sites align with another, by ``score``, at these ``distances``."""
    codes = motif.codes[motif.weights >= LIKELY]
    codes = codes[:: 1 + len(codes) // COMPARED]

    def flanks(codes: Integers) -> Letters:
        """(sites, sides, letters), leading away from the site."""
        letters = letters_at(corpus.letters, codes, motif.width, distances.stop)
        return np.stack([letters, letters[:, ::-1]], axis=1)[:, :, -len(distances) :]

    as_read, related = flanks(codes), np.zeros(len(codes), bool)
    for compared in [as_read, flanks(codes ^ 1)] if motif.palindrome else [as_read]:
        same = (as_read[:, None] == compared) & (compared < GAP)
        scores = np.where(same, 1, -MISMATCH).cumsum(axis=3).max(axis=3, initial=0).sum(axis=2)
        np.fill_diagonal(scores, 0)
        related |= (scores >= score).any(axis=1)
    return bool(related.sum() >= max(share * len(codes), 3))
