"""Each step after training gives exactly the sites that the paper's description gives."""

from contextlib import suppress

import numpy as np
import pytest

from reference.read import Refinement, Tie
from somcore.motifs.elicitation.refinement import merge_neighbours, refine, score_sites
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.motifs.read import READ

PLANTED = plant(
    markov_sequences(11, 75, gc=0.35, seed=2),
    {"motif": random_matrix(10, 0.75)},
    sites_per_sequence=(1, 2, 1, 1),
)
SEQUENCES = [*PLANTED.sequences, "ACGT", "GATTACAGATTCCANNGATCCGATTAGGCTATCAGT"]


@pytest.fixture(scope="module", params=[(10, 4, True), (13, 2, False), (19, 18, True)], ids=str)
def case(request):
    k, w, both_strands = request.param
    trained = READ(k=k, window=w, both_strands=both_strands, map_size="5x6").fit(SEQUENCES)
    return trained, Refinement(SEQUENCES, k, w, both_strands)


def sites(trained, starts):
    return trained.kmers_.sites(starts)[["sequence", "start", "strand"]].tolist()


def for_nodes(trained, check, enough=3):
    """Run ``check`` on nodes until enough of them were free of ties."""
    passed = 0
    for node in np.flatnonzero(trained.hits_ > 4):
        with suppress(Tie):
            check(node, trained.members(node))
            passed += 1
        if passed == enough:
            return
    pytest.fail("too many ties to tell")


def test_miscore_and_localized_miscore(case):
    trained, reference = case
    members = trained.members(trained.hits_.argmax())
    motif = sites(trained, members)
    for window, score in ((None, reference.plain), (trained.window, reference.localized)):
        actual = score_sites(trained._measure(window), members)
        np.testing.assert_allclose(actual, score(motif, motif), atol=1e-6)


def test_neighbour_merge(case):
    trained, reference = case
    gains = []

    def check(node, members):
        around = np.concatenate([trained.members(n) for n in trained.lattice_.neighbours(node)])
        expected = reference.merge(sites(trained, members), sites(trained, around))
        merged = merge_neighbours(trained._measure(), trained._geometry, members, around)
        assert sites(trained, merged) == expected
        gains.append(len(merged) - len(members))

    for_nodes(trained, check, enough=12)
    assert any(gains) or trained.k > 13  # Wide members leave no region uncovered.


@pytest.mark.parametrize("scope", [(1, 3), (0, 2), (1, 1), (2, 9)], ids=str)
def test_algorithms_1_and_2(case, scope):
    trained, reference = case
    measure = trained._measure(trained.window)

    def check(node, members):
        limited = trained._limit_scope(measure, members, *scope)
        expected = reference.algorithm_1(sites(trained, members), *scope)
        assert sorted(sites(trained, limited)) == sorted(expected)
        refined, score = refine(measure, trained._geometry, limited, *scope)
        expected, expected_score = reference.algorithm_2(expected, *scope)
        assert sorted(sites(trained, refined)) == sorted(expected)
        assert score == pytest.approx(expected_score, abs=1e-6)

    for_nodes(trained, check)
