"""Runs of one letter or of a short word, which the background model predicts and so hides.

There are few enough of them to try all, so they are simply counted in input and control.
"""

import math
from itertools import product

import numpy as np

from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.outcome import Outcome, Reason
from somcore.motifs.discovery.seeds import nearest, softened
from somcore.motifs.enrichment.contrast import Contrast, letter_counts, letters_at

WIDTHS = {1: (6, 9), 2: (8, 12), 3: (12,)}  # By the length of the word that is repeated.
ERROR_SHARE = 0.2  # Of the error rate of a search, what this test may add.


def enriched_run(contrast: Contrast, widths: range) -> Outcome | None:
    """The most enriched run, if it is significant. Against shuffles it is only set aside."""
    runs = [
        softened(np.eye(4)[np.resize(word, width)], contrast.composition)
        for period, spans in WIDTHS.items()
        for word in product(range(4), repeat=period)
        if all(word < word[shift:] + word[:shift] for shift in range(1, period))  # One rotation.
        for width in sorted({nearest(span, widths) for span in spans})
    ]
    scores = contrast.best(runs).scores
    tested = [contrast.enrichment(row, len(run)) for row, run in zip(scores, runs, strict=True)]
    best = max(range(len(runs)), key=lambda index: tested[index].evidence)
    weights, (threshold, evidence) = contrast.weights(runs[best]), tested[best]
    codes = contrast.scorer.sites(weights, threshold)[0]
    codes = codes[codes < 2 * contrast.boundary]
    if not len(codes):
        return None
    shares = contrast.shares(scores[best] >= threshold, len(weights))
    confidence = np.full(len(codes), 1 - 1 / shares.fold)
    run = Outcome(
        Alignment(contrast.to_origin(codes), confidence, len(weights)),
        letter_counts(letters_at(contrast.letters, codes, len(weights))) / len(codes),
        weights,
        evidence - math.log(len(runs) / ERROR_SHARE),
        Reason.RUN if contrast.allowance > 1 else None,
    )
    return run if run.significant else None
