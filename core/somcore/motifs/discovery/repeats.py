"""Telling a repeat from a motif, where hiding the copies and the background did not suffice."""

import math
from itertools import product

import numpy as np

from somcore.motifs.discovery import significance
from somcore.motifs.discovery.copies import MISMATCH
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.search import Pick, Reason
from somcore.motifs.discovery.seeds import nearest, softened
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.windows import LIKELY, Windows
from somcore.motifs.kmers import GAP

# By period: how like itself a matrix may be that far on, and the shortest tract of its consensus
# that makes it a simple repeat, if that holds most of its information.
PERIODIC = {1: (0.8, 8), 2: (0.9, 9), 3: (0.9, 12)}
IN_TRACT = 0.65
# A repeat has this share of sites whose flanks, of so many letters, align with another's by so
# much. The longest true motifs, such as ZNF143's, reach only a few letters beyond 24 columns.
RELATED_SHARE, FLANK_LETTERS, RELATED_SCORE = 0.4, 48, 18
COMPARED = 60  # So many sites are aligned with each other.
RUN_WIDTHS = {1: (6, 9), 2: (8, 12), 3: (12,)}  # By the length of the word that is repeated.
COPIED_WIDTH, COPIED_MISMATCHES = 20, 4
COPIED_SHARE = 0.05  # Of the sequences. Any genome's transposons give a word in fewer.
COPIED_SAMPLE = 200_000  # Letters.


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


def enriched_run(corpus: Corpus, contrast: Contrast, widths: range) -> Pick:
    """The most enriched run of one letter or a short word. Against shuffles it is set aside.

    A background model predicts such runs, and so hides them. But there are few enough to try all.
    """
    runs = [
        contrast.weights(softened(np.eye(4)[np.resize(word, width)], contrast.background))
        for period, spans in RUN_WIDTHS.items()
        for word in product(range(4), repeat=period)
        if all(word < word[shift:] + word[:shift] for shift in range(1, period))  # One rotation.
        for width in sorted({nearest(span, widths) for span in spans})
    ]
    scores = contrast.scorer.best(runs).scores
    thresholds, evidence = contrast.strata.enrichment(scores, list(map(len, runs)))
    best = int(evidence.argmax())
    sites = significance.sites(runs[best], thresholds[best], contrast, corpus)
    if contrast.strata.allowance > 1:
        return Pick(sites, evidence[best] - math.log(len(runs)), Reason.RUN)
    return Pick(sites, significance.of_count(evidence[best], contrast))  # One more of the search's.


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
