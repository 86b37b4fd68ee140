import numpy as np
import pytest

from somcore.motifs.files import Motif
from somcore.motifs.known.matching import KnownMotifs


def columns(count, seed):
    return np.random.default_rng(seed).dirichlet([0.3] * 4, count)


@pytest.fixture(scope="module")
def known():
    return KnownMotifs([Motif(f"m{seed}", columns(6 + seed % 12, seed)) for seed in range(120)])


@pytest.mark.parametrize("strand", [1, -1])
def test_an_overlapping_part_is_matched_and_aligned(known, strand):
    target = known.motifs[10].matrix[::strand, ::strand]
    inside = known.matches(target[3:12])[0]
    assert (inside.known.name, inside.offset, inside.strand) == ("m10", -3, strand)
    np.testing.assert_array_equal(inside.matrix, target)
    assert inside.e_value == pytest.approx(120 * inside.p_value)
    assert known.matches(np.concatenate([columns(4, 999), target[:9]]))[0].offset == 4


def test_chance_matches_are_as_rare_as_their_e_values_say(known):
    best = [known.matches(columns(10, 1000 + seed), top=1) for seed in range(200)]
    share = np.mean([bool(found) for found in best])
    assert 0.04 < share < 0.16  # Expected at the limit of E = 0.1: 1 - exp(-0.1).


def test_a_collection_of_one_tells_a_match_from_none():
    alone = KnownMotifs([Motif("only", columns(10, 0))])
    assert alone.matches(columns(10, 0))[0].p_value < 1e-9
    assert alone.matches(columns(10, 1)) == []
