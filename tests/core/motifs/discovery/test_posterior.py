import numpy as np
import pytest

from reference import discovery as reference
from somcore.motifs.discovery import columns, posterior
from somcore.motifs.discovery.background import Modelled
from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.discovery.few import call_sites
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.planted import markov_sequences
from somcore.sequences import reverse_complement

PRIOR = columns.column_prior(np.array([0.3, 0.2, 0.2, 0.3]))


def corpus_of(sequences, both_strands=True):
    return Modelled.of_corpus(Corpus.of(sequences, both_strands).without_copies(30), None)


def test_the_background_equals_its_definition():
    text = markov_sequences(1, 260, gc=0.3)[0] + "AAAAAAAAAACACACACACAG"
    strands = [text, reverse_complement(text)]
    forward, backward = (np.log(reference.background_chances(each, strands)) for each in strands)
    corpus = corpus_of([text])
    found = corpus.background[corpus.letters < 4]
    np.testing.assert_allclose(found, (forward + backward[::-1]) / 2, atol=1e-5)


@pytest.mark.parametrize("width", [4, 6, 7, 13])
def test_the_scan_keeps_exactly_the_windows_above_its_floor(width):
    first, second = markov_sequences(2, 120, seed=width)
    corpus = corpus_of([first, second[:40] + "N" + second[40:]])
    matrix = np.random.default_rng(width).dirichlet([3] * 4, width)
    codes, ratios = posterior.scan(corpus.quads, corpus.cumulative, corpus.segments, matrix, 2)
    every = np.array([reference.log_ratio(corpus, c, matrix) for c in range(2 * len(corpus.quads))])
    assert len(codes)
    np.testing.assert_array_equal(codes, np.flatnonzero(every > np.log(posterior.LEAST_RATIO)))
    np.testing.assert_allclose(ratios, every[codes], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_posterior_equals_a_sum_over_layouts(seed):
    rng = np.random.default_rng(seed)
    parts = [np.sort(rng.choice(50, 7, replace=False)) + 2 * begin for begin in (0, 40)]
    ratios = rng.normal(3, 3, (2, 7))
    segments = np.array([[0, 30, 30], [40, 70, 30], [80, 83, 3]])
    chances, fit, _, eligible = posterior.layouts(
        np.concatenate(parts), ratios.ravel(), segments, 6, 2, 0.7, 0.8
    )
    expected = [
        reference.posterior(*part, 6, 50, 0.7, 0.8) for part in zip(parts, ratios, strict=True)
    ]
    np.testing.assert_allclose(chances, np.concatenate([each for each, _ in expected]), atol=1e-12)
    assert fit == pytest.approx(sum(each for _, each in expected))
    assert eligible == 2


def test_the_tally_reads_each_site_on_its_strand():
    corpus = corpus_of(markov_sequences(1, 80))
    codes, weights = np.array([40, 61, 100]), np.array([1.0, 0.5, 0.25])
    counts, _ = posterior.tally(corpus.letters, corpus.cumulative, codes, weights, 7, 2)
    letters = np.eye(4)[[reference.window(corpus.letters, code - 4, 11) for code in codes]]
    np.testing.assert_allclose(counts, np.tensordot(weights, letters, 1))


def test_a_stretch_has_the_marginal_of_its_columns():
    counts = np.random.default_rng(0).dirichlet([0.4] * 4, 6) * 11
    _, by_kind, scale = columns.marginals(counts, PRIOR)
    found = columns.stretches(by_kind, scale, 6)
    assert found[1, 4] == pytest.approx(reference.log_marginal(counts[1:5], PRIOR))
    assert found[0, 6] == pytest.approx(reference.log_marginal(counts, PRIOR))


def test_leaving_a_site_out_equals_never_counting_it():
    corpus = corpus_of(markov_sequences(1, 80))
    codes, ones = np.array([30, 61, 100, 131]), np.ones(4)
    counts, _ = posterior.tally(corpus.letters, corpus.cumulative, codes, ones, 6, 0)
    prediction = columns.predict(counts, columns.marginals(counts, PRIOR)[0], PRIOR)
    ratios = np.array([reference.log_ratio(corpus, code, prediction[0]) for code in codes])
    posterior.leave_out(corpus.letters, codes, ratios, codes, ones, prediction)
    for code, ratio in zip(codes, ratios, strict=True):
        others = counts - np.eye(4)[reference.window(corpus.letters, code, 6)]
        matrix = np.array([reference.next_letter(column, PRIOR) for column in others])
        assert ratio == pytest.approx(reference.log_ratio(corpus, code, matrix))


@pytest.mark.parametrize(("flip", "both_strands"), [(False, True), (True, True), (True, False)])
def test_only_the_second_copy_of_a_stretch_is_hidden(flip, both_strands):
    first, left, right = markov_sequences(3, 200)
    copy = first[50:80] + "ACGT".replace(first[80], "")[0] + first[81:120]
    second = left[:40] + (reverse_complement(copy) if flip else copy) + right[:40]
    corpus = corpus_of([second, first], both_strands)
    hidden = corpus.hidden[corpus.letters < 4]
    assert not hidden[:230].any()
    assert not hidden[320:].any()
    assert hidden[240:310].all() if both_strands else not hidden.any()


def test_calls_pool_overlapping_windows_and_drop_long_shots():
    codes = np.array([100, 103, 200, 300, 400])
    called = call_sites(Windows(codes, np.array([0.4, 0.5, 0.95, 0.6, 0.1]), 10))
    assert called.codes.tolist() == [103, 200, 300]
    np.testing.assert_allclose(called.weights, [0.9, 0.95, 0.6])
