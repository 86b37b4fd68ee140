"""From the probabilities of windows to a list of sites."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.discovery.alignment import Alignment

UNLIKELY = 0.005  # A window with a lower probability is never called.
TOUCH = 4  # A call is right if it shares this many bases with a site.


def call_sites(motif: Alignment, votes: Sequence[tuple[float, Alignment]] = ()) -> Alignment:
    """The windows of ``motif``, without overlaps, that give the best expected F-measure.

    Each comes with the probability that it touches a site, averaged over the ``votes``: variants
    of the motif, itself included, with shares that sum to 1.
    """
    votes = votes or [(1.0, motif)]
    middles = np.concatenate([variant.middles for _, variant in votes])
    weights = np.concatenate([share * variant.weights for share, variant in votes])
    order, expected = middles.argsort(kind="stable"), weights.sum()

    motif = motif.where(motif.weights > UNLIKELY)
    width, reach = motif.width, max(motif.width - TOUCH, 0)
    confidence = _claim(
        np.argsort(-motif.weights, kind="stable"),
        motif.middles.searchsorted(motif.middles[:, None] + [1 - width, width]),
        middles[order].searchsorted(motif.middles[:, None] + [-reach, reach + 0.25]),
        weights[order],
    )
    ranked = np.sort(confidence)[::-1]
    f_measures = ranked.cumsum() / (np.arange(1, len(ranked) + 1) + expected)
    least = ranked[f_measures.argmax()] if len(ranked) else 1.0
    return replace(motif, weights=confidence).where(confidence >= least)


@kernel("f8[::1](i8[::1], i8[:, ::1], i8[:, ::1], f8[::1])")
def _claim(order: Any, overlapped: Any, touched: Any, unclaimed: Any) -> Any:
    """Each window in turn takes up to 1 from the votes it touches, and blocks its overlaps."""
    confidence, blocked = np.zeros(len(order)), np.zeros(len(order), np.bool_)
    for window in order:
        if blocked[window]:
            continue
        for vote in range(touched[window, 0], touched[window, 1]):
            taken = min(unclaimed[vote], 1 - confidence[window])
            confidence[window] += taken
            unclaimed[vote] -= taken
        for other in range(overlapped[window, 0], overlapped[window, 1]):
            blocked[other] = True
    return confidence
