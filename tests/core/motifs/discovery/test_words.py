"""Counting words against a control, beside the same done with strings."""

import math
from collections import Counter

import numpy as np
import pytest

from reference.enrichment import spaced_words
from somcore.motifs.discovery.corpus import lay_out
from somcore.motifs.discovery.counting import words as module
from somcore.motifs.discovery.seeds import Shape
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.sequences import reverse_complement

BOUND = plant(markov_sequences(120, 50), {"m": random_matrix(12, 0.9, seed=3)}).sequences
SHAPES = (Shape(4, 6), Shape(3, 11), Shape(4, 12))


def contrast_of(both_strands):
    control = [f"{text[:20]}N{text[20:]}" for text in markov_sequences(150, 50, seed=1)]
    corpora = lay_out(BOUND, control, max_width=24, both_strands=both_strands)
    return Contrast.of(*(each.stretches() for each in corpora), both_strands)


def as_text(letters):
    return "".join("ACGTN"[letter] for letter in letters)


def surprises(contrast, shape):
    """{start: the log likelihood ratio of the word there}, for the input's enriched words."""
    words = spaced_words(as_text(contrast.letters), *shape)
    if contrast.both_strands:
        words = {start: min(word, reverse_complement(word)) for start, word in words.items()}
    inside = {start: word for start, word in words.items() if start < contrast.boundary}
    in_input = Counter(inside.values())
    in_control = Counter(words.values()) - in_input
    ratio = (in_input.total() + 1) / (in_control.total() + 1)
    found = {}
    for start, word in inside.items():
        seen, usual = in_input[word], in_control[word] + 0.5
        is_own_mirror = not contrast.both_strands or word == reverse_complement(word)
        if seen * (1 + is_own_mirror) >= module.FEWEST and seen > ratio * usual:
            even = (seen + usual) / (1 + ratio)
            found[start] = seen * math.log(seen / (ratio * even)) + usual * math.log(usual / even)
    return found


@pytest.mark.parametrize("both_strands", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_seed_is_the_most_surprising_word(shape, both_strands):
    contrast = contrast_of(both_strands)
    expected = surprises(contrast, shape)
    (seed,) = module.Words(contrast).seeds([shape], 1)
    letters = as_text(seed.argmax(axis=1))
    words = spaced_words(as_text(contrast.letters), *shape)
    best = {words[start] for start, value in expected.items() if value == max(expected.values())}
    assert letters[: shape.half] + letters[-shape.half :] in best


@pytest.mark.parametrize("both_strands", [True, False])
@pytest.mark.parametrize("letters", [1, 10**9], ids=["threads", "one thread"])
def test_the_maps_see_each_stretchs_most_surprising_word(both_strands, letters, monkeypatch):
    monkeypatch.setattr(module, "THREADED_LETTERS", letters)
    contrast, middles = contrast_of(both_strands), {}
    occurrences = [
        (value, start + shape.span // 2)
        for shape in SHAPES
        for start, value in surprises(contrast, shape).items()
        if value > module.NOTABLE
    ]
    for _, middle in sorted(occurrences, key=lambda each: -each[0]):
        middles.setdefault(middle // module.APART, middle)
    expected = [as_text(contrast.letters[at - 4 : at + 4]) for at in middles.values()]
    windows = module.Words(contrast).windows(SHAPES, 8, 1000, np.random.default_rng(0))
    assert 50 < len(expected) <= module.PLACES * contrast.size
    assert sorted(map(as_text, windows.reshape(-1, 9)[:, :8])) == sorted(expected)
