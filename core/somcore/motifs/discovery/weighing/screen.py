"""Seeds from words, and a quick estimate of the evidence for many seeds at once."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from somcore.motifs.discovery.alignment import EMPTY, OCCUPIED, Alignment
from somcore.motifs.discovery.seeds import Shape, mirror_words, word_seed
from somcore.motifs.discovery.weighing import columns
from somcore.motifs.discovery.weighing.modelled import Modelled
from somcore.motifs.discovery.weighing.polish import NEGLIGIBLE, Polisher
from somcore.motifs.enrichment.contrast import letters_at
from somcore.motifs.enrichment.scorer import Floats, Integers
from somcore.motifs.kmers import GAP

WORDS = 3  # Of each shape.
PSEUDO_SITES = 3.0  # The weight of the composition in the matrix of the second round.
GREED = 2.0  # Scores count so many times, as a rough matrix underrates its sites.


class Screened(NamedTuple):
    """A seed, the sites that it led to, and roughly their evidence."""

    seed: Floats
    sites: Alignment
    evidence: float


def screen(seeds: Sequence[Floats], polisher: Polisher) -> list[Screened]:
    """Best first, after two rounds that each take the best window of every segment."""
    screened = []
    for width in sorted({len(seed) for seed in seeds}):
        screened += _screen(np.array([seed for seed in seeds if len(seed) == width]), polisher)
    return sorted(screened, key=lambda each: -each.evidence)


def _screen(seeds: Floats, polisher: Polisher) -> list[Screened]:
    corpus, (count, width, _) = polisher.corpus, seeds.shape
    scorer, sums = corpus.scorer, corpus.cumulative
    if not len(scorer.bounds):
        return []
    surprises = np.zeros(len(sums), np.float32)
    surprises[:-width] = sums[:-width] - sums[width:]
    usable = corpus.segments[corpus.segments[:, 2] > 0, 2]
    log_windows = np.log(scorer.strands * np.maximum(usable - width + 1, 1))
    matrices = seeds
    for _ in range(2):
        best = scorer.best(list(np.log(matrices)), surprises)
        codes = best.codes(np.ones(best.scores.shape, bool)).reshape(count, -1)
        log_odds = GREED * best.scores - log_windows + np.log(OCCUPIED / EMPTY)
        weights = (1 + np.tanh(log_odds / 2)) / 2
        letters = letters_at(corpus.letters, codes.ravel(), width).reshape(count, -1, width)
        counts = np.stack([weights[:, None] @ (letters == letter) for letter in range(GAP)], -1)[
            :, 0
        ]
        sites = weights.sum(axis=1)
        matrices = (counts + PSEUDO_SITES * corpus.composition) / (
            sites[:, None, None] + PSEUDO_SITES
        )

    # As in the polish: the letters' evidence, less the cost of saying where the sites lie.
    _, by_kind, scale = columns.marginals(
        np.ascontiguousarray(counts).reshape(-1, 4), polisher.prior
    )
    by_seed = zip(by_kind.reshape(count, width, -1), scale.reshape(count, width), strict=True)
    evidences = np.array([columns.stretches(*each, 1)[0, -1] for each in by_seed])
    evidences += (weights * (surprises[codes >> 1] - log_windows)).sum(axis=1)
    occupancies = (OCCUPIED + sites) / (OCCUPIED + EMPTY + len(usable))
    evidences += sites * np.log(occupancies) + (len(usable) - sites) * np.log1p(-occupancies)
    kept = weights > NEGLIGIBLE
    return [
        Screened(
            seeds[row],
            Alignment(
                codes[row, kept[row]], weights[row, kept[row]], width, occupancy=occupancies[row]
            ),
            evidences[row],
        )
        for row in range(count)
    ]


def word_seeds(corpus: Modelled, shapes: Iterable[Shape]) -> list[Floats]:
    """Matrices for the words of each shape that most exceed what the background predicts."""
    positions = corpus.positions()
    return [
        word_seed(word, shape, corpus.composition)
        for shape in shapes
        if len(starts := positions[corpus.is_clear(positions, shape.span)])
        for word in _enriched(corpus, starts, shape)
    ]


def _enriched(corpus: Modelled, starts: Integers, shape: Shape) -> Integers:
    half, sums = shape.half, corpus.cumulative
    seconds = starts + shape.span - half
    left, right = (corpus.quads[at].astype(np.int64) >> 8 - 2 * half for at in (starts, seconds))
    words = left << 2 * half | right
    # Taking a word's probability from where it occurs discounts those that lie in repeats.
    log_chances = sums[starts + half] - sums[starts] + sums[seconds + half] - sums[seconds]
    if corpus.both_strands:
        mirrored = mirror_words(2 * half)[words]
        log_chances += np.log(2) * (words != mirrored)
        words = np.minimum(words, mirrored)
    seen = np.bincount(words)
    repeated = np.flatnonzero(seen > 1)
    mean = np.bincount(words, log_chances)[repeated] / seen[repeated]
    excess = np.maximum(seen[repeated] / (len(starts) * np.exp(mean)), 1)
    surprise = seen[repeated] * (np.log(excess) - 1 + 1 / excess)
    return repeated[np.argsort(-surprise, kind="stable")[:WORDS]]
