"""Counting words and sites against a control, beside the same done with strings."""

import math
from collections import Counter

import numpy as np
import pytest

from reference.enrichment import spaced_words, window_scores
from somcore.motifs.discovery import seeds, significance
from somcore.motifs.discovery.corpus import contrast_of
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.sequences import reverse_complement

MOTIF = random_matrix(12, 0.9, seed=3)
BOUND = plant(markov_sequences(120, 50), {"m": MOTIF}).sequences
CONTROL = [f"{text[:20]}N{text[20:]}" for text in markov_sequences(150, 50, seed=1)]


def as_text(letters):
    return "".join("ACGTN"[letter] for letter in letters)


def gains(contrast, shape):
    """The log likelihood ratio of each word that is enriched."""
    counts, last_seen = (Counter(), Counter()), {}
    for row, (begin, end) in enumerate(contrast.bounds):
        for start, word in spaced_words(as_text(contrast.letters[begin:end]), *shape).items():
            if begin + start - last_seen.get(word, -math.inf) >= seeds.APART:
                same = min(word, reverse_complement(word)) if contrast.both_strands else word
                counts[row >= contrast.size][same] += contrast.strata.sequence_weights[row]
            last_seen[word] = begin + start
    size, control_size = contrast.strata.effective_sizes
    ratio, found = size / control_size * contrast.strata.null_factors([shape.span])[0], {}
    for word, seen in counts[0].items():
        if seen > ratio * (usual := counts[1][word] + 0.5):
            even = (seen + usual) / (1 + ratio)
            found[word] = seen * math.log(seen / (ratio * even)) + usual * math.log(usual / even)
    return found


@pytest.mark.parametrize("both_strands", [True, False])
@pytest.mark.parametrize("shape", [seeds.Shape(4, 6), seeds.Shape(3, 11), seeds.Shape(4, 8)])
def test_the_seeds_are_the_most_enriched_words(shape, both_strands):
    contrast = contrast_of(BOUND, CONTROL, both_strands=both_strands)
    expected, found = gains(contrast, shape), []
    for seed in seeds.from_words(contrast, [shape], 10):
        letters = as_text(seed.argmax(axis=1))
        word = letters[: shape.half] + letters[-shape.half :]
        found.append(expected[min(word, reverse_complement(word)) if both_strands else word])
    assert found == pytest.approx(sorted(expected.values(), reverse=True)[: seeds.WORDS], rel=1e-4)


def test_a_sequence_is_judged_by_the_sites_of_the_others():
    contrast = contrast_of(BOUND[:25], CONTROL, both_strands=True)
    best = contrast.scorer.best([contrast.weights(MOTIF)])
    sites = Windows.certain(best.codes(0, np.arange(15)), 12)

    def weights(sites):
        counts = sites.counts(contrast.letters)
        return contrast.weights(significance.estimated(counts, contrast.background))

    scores = []
    for row, (begin, end) in enumerate(contrast.bounds):
        text, others = as_text(contrast.letters[begin:end]), sites.where(np.arange(15) != row)
        by_all = window_scores(text, weights(sites), True)
        window = max(by_all, key=by_all.get)
        scores.append(min(window_scores(text, weights(others), True)[window], by_all[window]))
    (count,) = significance.count(contrast, [sites])
    assert count.threshold == pytest.approx(contrast.cuts(np.array([scores]), [12])[0][0], abs=1e-3)
    has_site = np.array([scores]) >= count.threshold
    assert count.evidence == pytest.approx(contrast.strata.evidence(has_site, [12])[0])
