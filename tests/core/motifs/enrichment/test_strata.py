"""Input and control that differ in composition."""

import numpy as np
import pytest

from somcore.motifs.enrichment.strata import Strata, composition
from somcore.sequences import encode


def leaning(feature, count=3000, seed=0):
    """Features, an input that leans on one of them, and 200 motifs whose sites follow that one."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 3))
    features = [0.5, 0.04, 300] * np.exp([0.15, 0.4, 0.3] * values)
    in_input = rng.random(count) < 1 / (1 + np.exp(2 - 1.5 * values[:, feature]))
    return features, in_input, rng.random((200, count)) < 1 / (1 + np.exp(2 - values[:, feature]))


def test_composition_counts_known_letters_only():
    features = composition(encode("ACGNCGTTAA"), np.array([[0, 7], [7, 10], [3, 4]]))
    np.testing.assert_allclose(features, [[4 / 6, 2 / 6, 6], [0, 0, 3], [0, 0, 0]])


@pytest.mark.parametrize(
    ("feature", "name"), [(0, "GC content"), (1, "CpG content"), (2, "length")]
)
def test_sites_that_follow_the_composition_are_not_enriched(feature, name):
    features, in_input, has_site = leaning(feature)
    strata, widths = Strata.of(features, in_input), [8] * 200
    assert has_site[:, in_input].mean() > 2 * has_site[:, ~in_input].mean()
    assert 0.01 <= np.mean(strata.evidence(has_site, widths) > 3) <= 0.09
    assert np.median(strata.shares(has_site, widths).fold) == pytest.approx(1, abs=0.05)
    assert [each.split(" (")[0] for each in strata.differences] == [name]


def test_further_sites_in_the_input_are_enriched():
    features, in_input, has_site = leaning(0)
    has_site |= in_input & (np.random.default_rng(1).random(has_site.shape) < 0.25)
    assert Strata.of(features, in_input).evidence(has_site, [8] * 200).min() > 10


def test_like_groups_keep_their_plain_shares():
    features, _, has_site = leaning(0)
    strata = Strata.of(np.tile(features[:1500], (2, 1)), np.arange(3000) < 1500)
    shares = strata.shares(has_site, [8] * 200)
    np.testing.assert_allclose(shares.control, has_site[:, 1500:].mean(axis=1))
    np.testing.assert_allclose(shares.fold, shares.input / shares.control)
    assert strata.differences == []


def test_a_sample_of_the_control_is_like_the_input():
    features, in_input, _ = leaning(0)
    rows = Strata.of(features, in_input).sample(40_000, np.random.default_rng(0))
    assert not in_input[rows].any()
    assert features[rows, 2].sum() == pytest.approx(40_000, abs=700)
    assert features[rows, 0].mean() == pytest.approx(features[in_input, 0].mean(), abs=0.01)


def test_groups_with_nothing_in_common_prove_nothing():
    in_input = np.arange(400) < 200
    features = np.column_stack([0.3 + 0.4 * in_input, np.zeros(400), np.full(400, 100)])
    strata = Strata.of(features, in_input)
    assert strata.evidence(in_input[None], [8]) == 0
    assert strata.shares(in_input[None], [8]).control == 0
