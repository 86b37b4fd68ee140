from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import chisquare

from reference import enrichment as reference
from somcore.motifs.enrichment import scorer as scorer_module
from somcore.motifs.enrichment.scorer import RULED_OUT, Scorer
from somcore.motifs.enrichment.shuffles import shuffled
from somcore.motifs.planted import markov_sequences
from somcore.sequences import encode

TEXTS = [*markov_sequences(2, 41), "ACGTTGNNACCGTAGGCTAAC", "ACG"]
WEIGHTS = [np.random.default_rng(n).normal(size=(2 + 5 * n % 13, 4)) for n in range(19)]
BEGINS = np.cumsum([0, *(len(text) + 1 for text in TEXTS)])

either_way = pytest.mark.parametrize("both_strands", [True, False])


@pytest.fixture(params=[1, 10**9], ids=["threads", "one thread"])
def in_parts(request, monkeypatch):
    monkeypatch.setattr(scorer_module, "THREADED_WORK", request.param)


def scorer_of(both_strands):
    bounds = np.column_stack([BEGINS[:-1], BEGINS[1:] - 1])
    return Scorer(encode("N".join(TEXTS)), bounds, both_strands)


def by_code(sequence, weights, both_strands):
    scores = reference.window_scores(TEXTS[sequence], weights, both_strands)
    return {2 * (BEGINS[sequence] + start) + reverse: s for (start, reverse), s in scores.items()}


@either_way
def test_the_best_windows_of_matrices_of_mixed_widths(both_strands, in_parts):
    best = scorer_of(both_strands).best(WEIGHTS)
    codes = best.codes(slice(None), slice(None))
    for (row, sequence), score in np.ndenumerate(best.scores):
        if expected := by_code(sequence, WEIGHTS[row], both_strands):
            assert score == pytest.approx(max(expected.values()), abs=1e-4)
            assert expected[codes[row, sequence]] == pytest.approx(score, abs=1e-4)
        else:
            assert score <= RULED_OUT


@either_way
def test_sites_are_the_best_windows_above_a_threshold_that_do_not_overlap(both_strands, in_parts):
    scorer, weights = scorer_of(both_strands), WEIGHTS[1]
    every = {code: s for n in range(4) for code, s in by_code(n, weights, both_strands).items()}
    above = [code for code, score in every.items() if score >= -0.5]
    assert scorer.above(weights, -0.5)[0].tolist() == above
    taken = []
    for code in sorted(above, key=every.get, reverse=True):
        taken += [code] * all(abs(code // 2 - other // 2) >= len(weights) for other in taken)
    assert 3 < len(taken) < len(above)
    assert scorer.sites(weights, -0.5)[0].tolist() == sorted(taken)


@either_way
def test_the_odds_and_their_gradient(both_strands, in_parts):
    scorer, factors = scorer_of(both_strands), np.random.default_rng(0).normal(size=(19, 4))
    odds = lambda matrix: np.array([reference.odds(t, matrix, both_strands) for t in TEXTS])  # noqa: E731
    np.testing.assert_allclose(scorer.odds(WEIGHTS), list(map(odds, WEIGHTS)), rtol=1e-4)
    gradients = scorer.expected_letters(WEIGHTS, factors)
    for row in (0, 9, 18):
        step = 1e-6 * np.random.default_rng(row).normal(size=WEIGHTS[row].shape)
        change = factors[row] @ (odds(WEIGHTS[row] + step) - odds(WEIGHTS[row] - step)) / 2
        assert (gradients[row] * step).sum() == pytest.approx(change, rel=1e-3)


def words(letters):
    return Counter(zip(letters, letters[1:], letters[2:], strict=False))


def test_a_shuffle_keeps_its_gaps_and_each_blocks_words():
    letters = encode("N".join([*markov_sequences(1, 300, gc=0.3), "ACG", "A" * 9, *TEXTS]))
    result = shuffled(letters, np.random.default_rng(0))
    np.testing.assert_array_equal(result == 4, letters == 4)
    assert np.mean(result[:300] == letters[:300]) < 0.5
    for begin, end in pairwise([0, 100, 200, 300, len(letters)]):
        assert words(result[begin:end]) == words(letters[begin:end])


def test_every_shuffle_is_as_likely():
    text = "AACAAGAATAACA"  # The three loops from AA come in any order.
    result = shuffled(encode(f"{text}N" * 3000), np.random.default_rng(0))
    counts = Counter(map(bytes, result.reshape(3000, -1)))
    assert len(counts) == 6
    assert chisquare(list(counts.values())).pvalue > 0.001
