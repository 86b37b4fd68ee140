"""The word that copied stretches share most. The search never sees those, so it is listed here."""

import math

import numpy as np

from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.outcome import Outcome, Reason
from somcore.motifs.enrichment.contrast import Contrast, letter_counts, letters_at
from somcore.motifs.kmers import GAP

WIDTH, MISMATCHES = 20, 4
LEAST_SHARE = 0.05  # Of the sequences. Any genome's transposons give a word in fewer.
SAMPLE = 200_000  # Copied letters.


def most_copied(corpus: Corpus, contrast: Contrast) -> Outcome | None:
    """That word, if it is common and enriched. ``contrast`` holds the corpus's records, whole."""
    starts = np.flatnonzero(corpus.hidden & (corpus.letters != GAP))
    windows = letters_at(corpus.letters, 2 * starts[:: 1 + len(starts) // SAMPLE], WIDTH)
    windows = windows[(windows != GAP).all(axis=1)]
    if not len(windows):
        return None
    _, firsts, counts = np.unique(
        windows @ 4 ** np.arange(WIDTH), return_index=True, return_counts=True
    )
    weights = np.eye(4)[windows[firsts[counts.argmax()]]]  # A window scores its matching letters.
    codes = contrast.scorer.sites(weights, WIDTH - MISMATCHES)[0]
    has_site = np.bincount(contrast.sequence_of(codes), minlength=len(contrast.bounds)) > 0
    codes = contrast.to_origin(codes[codes < 2 * contrast.boundary])
    matrix = letter_counts(letters_at(corpus.letters, codes, WIDTH)) / len(codes)
    evidence = contrast.evidence(has_site, WIDTH) - math.log(len(corpus.letters))  # One a window.
    word = Outcome(
        Alignment(codes, np.ones(len(codes)), WIDTH), matrix, weights, evidence, Reason.COPIES
    )
    return word if word.significant and has_site[: contrast.size].mean() >= LEAST_SHARE else None
