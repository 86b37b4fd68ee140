import numpy as np
import pytest
from scipy import stats

from somcore.motifs.candidates import make_sites
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.centrality import centrality

TABLES = [(30, 100, 10, 200), (0, 5, 0, 5), (5, 5, 0, 7), (3, 50, 40, 60), (9, 9, 4, 4)]
TABLES += [(10, 20, 0, 5000), (2, 12, 3, 900), (900, 2000, 100, 2000), (1990, 2000, 1, 50)]


def fisher(hits, size, others, other_size, factor=1.0):
    counts = np.array([[[hits], [others]]], float)
    return statistics.fisher_evidence(counts, [[size], [other_size]], np.array([factor]))[0]


@pytest.mark.parametrize(("hits", "size", "others", "other_size"), TABLES)
def test_fishers_test_equals_scipys(hits, size, others, other_size):
    table = [[hits, size - hits], [others, other_size - others]]
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert fisher(hits, size, others, other_size) == pytest.approx(-np.log(expected), abs=0.2)


def test_over_strata_it_is_the_tail_of_a_sum_of_hypergeometric_counts():
    rng = np.random.default_rng(0)
    sizes = rng.integers([[0], [1]], 40, (2, 12))
    hits = rng.binomial(sizes, rng.uniform(0, [[0.5], [0.2]], (30, 2, 1)))
    expected = []
    for table in hits:
        chances = np.ones(1)
        for size, total, drawn in zip(sizes[0], sizes.sum(0), table.sum(0), strict=True):
            chances = np.convolve(chances, stats.hypergeom.pmf(range(size + 1), total, size, drawn))
        expected.append(-np.log(chances[table[0].sum() :].sum()))
    found = statistics.fisher_evidence(hits.astype(float), sizes, np.ones(30))
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.1)


def test_a_factor_makes_it_noncentral():
    share = 10.5 / 201
    doubled = 1 - (1 - share) ** 2
    odds = doubled / (1 - doubled) / (share / (1 - share))
    expected = stats.nchypergeom_fisher.sf(29, 300, 100, 40, odds)
    assert np.exp(-fisher(30, 100, 10, 200, 2)) == pytest.approx(expected, rel=0.02)


def test_the_binomial_tail_and_q_values_equal_scipys():
    assert statistics.binomial_p_value(40, 90, 0.3) == pytest.approx(stats.binom.sf(39, 90, 0.3))
    p_values = np.random.default_rng(0).random(30) ** 3
    np.testing.assert_allclose(
        statistics.q_values(p_values), stats.false_discovery_control(p_values)
    )


def test_sites_gather_where_the_summits_are():
    starts = np.random.default_rng(0).integers(10, 25, 60)
    sites, lengths = make_sites(range(60), starts, starts + 8, 1), np.full(60, 120)
    assert centrality(sites, lengths) == (0, 1)
    share, p_value = centrality(sites, lengths, [[20]] * 60)
    assert (share, p_value) == (1, pytest.approx((38 / 113) ** 60))


def test_scattered_sites_seldom_seem_central_even_in_clusters():
    rng, lengths = np.random.default_rng(0), np.full(40, 100)
    starts = rng.integers(0, 91, (300, 40)).repeat(5, axis=1)
    rows = np.arange(40).repeat(5)
    p_values = [
        centrality(make_sites(rows, each, each + 10, 1), lengths).p_value for each in starts
    ]
    assert 0.005 < np.mean(np.less(p_values, 0.05)) < 0.07
