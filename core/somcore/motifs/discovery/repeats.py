"""Telling a repeat from a motif, where hiding the copies and the background did not suffice."""

import math

import numpy as np

from somcore.motifs.discovery import significance
from somcore.motifs.discovery.copies import MISMATCH
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.search import Pick, Reason
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.windows import LIKELY, Windows
from somcore.motifs.kmers import GAP

# A matrix is a run if a stretch of its consensus repeats a word of up to so many letters, and holds
# this share of its information.
LONGEST_WORD, IN_RUN = 6, 0.65
# The stretch goes on for so many letters beyond two copies, or is the whole with so many copies.
BEYOND_TWO_COPIES, FEWEST_COPIES = 6, 4
# A repeat has this share of sites whose flanks, of so many letters, align with another's by so
# much. The longest true motifs, such as ZNF143's, reach only a few letters beyond 24 columns.
RELATED_SHARE, FLANK_LETTERS, RELATED_SCORE = 0.4, 48, 18
COMPARED = 60  # So many sites are aligned with each other.
COPIED_WIDTH, COPIED_MISMATCHES = 20, 4
COPIED_SHARE = 0.05  # Of the sequences. Any genome's transposons give a word in fewer.
COPIED_SAMPLE = 200_000  # Letters.


def is_periodic(excess: Floats) -> bool:
    """Whether a matrix, less the composition, is a run of one letter or of a short word."""
    consensus, strength = excess.argmax(axis=1).tolist(), (excess**2).sum(axis=1).tolist()
    width, least = len(excess), IN_RUN * sum(strength)
    for period in range(1, LONGEST_WORD + 1):
        shortest = min(2 * period + BEYOND_TWO_COPIES, max(width, FEWEST_COPIES * period))
        first = 0  # Of the stretch that ends at the column before ``end``.
        for end in range(period, width + 1):
            if end == width or consensus[end] != consensus[end - period]:
                if end - first >= shortest and sum(strength[first:end]) > least:
                    return True
                first = end - period + 1
    return False


def has_related_flanks(sites: Windows, corpus: Corpus, score: int = RELATED_SCORE) -> bool:
    """Whether the sites stay alike beyond the motif's ends, as a repeat's copies do."""
    sites = sites.where(sites.weights >= LIKELY)
    sites = sites.where(slice(None, None, 1 + len(sites) // COMPARED))
    # (sites, sides, letters), leading away from the site. A palindrome's sites may face either way.
    as_read, flipped = (
        np.stack([letters, letters[:, ::-1]], axis=1)[:, :, -FLANK_LETTERS:]
        for letters in (x.read(corpus.letters, FLANK_LETTERS) for x in (sites, sites.flipped()))
    )
    related = np.zeros(len(sites), bool)
    for compared in as_read, flipped:
        same = (as_read[:, None] == compared) & (compared < GAP)
        scores = np.where(same, 1, -MISMATCH).cumsum(axis=3).max(axis=3, initial=0).sum(axis=2)
        scores[sites.starts[:, None] == sites.starts] = 0
        related |= (scores >= score).any(axis=1)
    return bool(related.sum() >= max(RELATED_SHARE * len(sites), 3))


def most_copied(corpus: Corpus, contrast: Contrast) -> Pick | None:
    """The word that hidden copies share most, if it is common: no search can come upon it."""
    starts = np.flatnonzero(corpus.hidden & (corpus.letters != GAP))
    sampled = Windows.certain(2 * starts[:: 1 + len(starts) // COPIED_SAMPLE], COPIED_WIDTH)
    words = sampled.read(corpus.letters)
    words = words[(words != GAP).all(axis=1)]
    if not len(words):
        return None
    numbers = words @ 4 ** np.arange(COPIED_WIDTH)
    _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    matches, least = np.eye(4)[words[firsts[counts.argmax()]]], COPIED_WIDTH - COPIED_MISMATCHES
    has_site = contrast.scorer.best([matches]).scores >= least
    if has_site[0, : contrast.size].mean() < COPIED_SHARE:
        return None
    evidence = contrast.strata.evidence(has_site, [COPIED_WIDTH])[0]
    sites = significance.sites(matches, least, contrast, corpus)
    return Pick(sites, evidence - math.log(corpus.bases), Reason.COPIES)  # A word for each window.
