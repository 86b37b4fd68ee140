"""From a matrix to its sites in all the sequences, and how sure each one is."""

import numpy as np

from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Scorer

CONFIDENCE_BINS = 8
LEAST_CONFIDENCE = 0.001


def call_sites(weights: Floats, sequences: Scorer, contrast: Contrast) -> Alignment:
    """The windows of ``sequences`` that reach the threshold which is best in ``contrast``.

    A site's confidence is one less the ratio of the control's rate of such scores to the input's.
    """
    width = len(weights)
    threshold = contrast.cuts(contrast.scorer.best([weights]).scores, [width]).thresholds[0]
    codes, scores = sequences.sites(weights, threshold)
    if not len(codes):
        return Alignment(codes, np.empty(0), width)
    edges = np.sort(scores)[len(scores) * np.arange(1, CONFIDENCE_BINS) // CONFIDENCE_BINS]
    sampled, sampled_scores = contrast.scorer.sites(weights, threshold)
    in_input, in_control = (
        np.bincount(edges.searchsorted(part, "right"), minlength=CONFIDENCE_BINS) + 0.5
        for part in np.split(sampled_scores, [sampled.searchsorted(2 * contrast.boundary)])
    )
    ratio = contrast.length_ratio(width) * contrast.size / contrast.control_size
    chances = np.maximum.accumulate(np.where(in_input < 1, 0, 1 - ratio * in_control / in_input))
    return Alignment(
        codes, chances.clip(LEAST_CONFIDENCE)[edges.searchsorted(scores, "right")], width
    )
