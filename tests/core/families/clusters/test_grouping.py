import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from somcore.families.clusters import grouping
from somcore.families.clusters.grouping import CLUSTER, FAMILY, SUBFAMILY, Atlas, by_size, group
from somcore.families.clusters.tree import Tree
from somcore.families.encoded import Encoded
from somcore.families.measures import adjusted_rand
from somcore.families.patterns import Patterns
from somcore.families.search import Hits, WordIndex
from somcore.sequences import PROTEIN


def hits_of(closeness):
    queries, targets = np.nonzero(closeness * (1 - np.eye(len(closeness))))
    return Hits(queries, targets, 100 * closeness[queries, targets], closeness[queries, targets])


def grouped(families, subfamilies, between=0.22):
    noise = np.random.default_rng(0).uniform(0.45, 0.55, (len(families),) * 2)
    closeness = np.where(np.equal.outer(subfamilies, subfamilies), 0.6, between) * (noise + noise.T)
    hits = hits_of(closeness * np.equal.outer(families, families) * (families >= 0))
    return group(hits, [], np.ones(len(families), int), seed=0)


@given(st.integers(2, 30), st.floats(0.05, 1), st.integers(0, 1000))
def test_the_tree_is_scipys_average_linkage(count, density, seed):
    random = np.random.default_rng(seed)
    pairs = random.random((2, count * (count - 1) // 2))
    similar = squareform(pairs[0] * (pairs[1] < density))
    tree, expected = (
        Tree.of(csr_array(similar), np.ones(count)),
        linkage(squareform(1 - similar, checks=False), "average"),
    )
    heights = 1 - expected[:, 2]
    assert np.sort(tree.similarities[count:]) == pytest.approx(np.sort(heights[heights > 1e-12]))
    parts = tree.cut_at(0.2)[:count]
    assert adjusted_rand(parts, fcluster(expected, 0.8, "distance")) == 1
    for node in np.unique(parts):
        assert tree.inside[node] == pytest.approx(similar[parts == node][:, parts == node].sum())


def test_equal_similarities_make_one_tree():
    assert np.sum(Tree.of(csr_array(0.1 - 0.1 * np.eye(40)), np.ones(40)).parents < 0) == 1


@pytest.mark.parametrize(
    ("sizes", "between", "lead"),
    [([30, 30, 30], 0.22, FAMILY), ([30, 30, 30], 0.05, SUBFAMILY), ([40, 10], 0.2, SUBFAMILY)],
)
def test_a_family_is_parted_into_clusters_if_it_is_loose_or_most_of_the_input(sizes, between, lead):
    families = np.repeat(np.arange(len(sizes)), sizes)
    subfamilies = np.arange(len(families)) // 10
    levels = grouped(families, subfamilies, between).levels
    assert np.array_equal(levels[[FAMILY, SUBFAMILY]], [families, subfamilies])
    assert np.array_equal(levels[CLUSTER], levels[lead])


def test_a_family_without_parts_stays_whole_and_strangers_stay_out():
    families = np.repeat([0, 1, -1], [80, 2, 1])
    found = grouped(families, families)
    assert (found.levels == families).all()
    assert (grouping.stability(families, found.resamples, CLUSTER)[:82] == 1).all()


def test_a_family_with_more_members_than_a_query_has_hits_stays_whole(evolver):
    evolve = evolver(PROTEIN)
    members = Encoded.of(evolve.families([evolve.unrelated(80)], 450, 0.25)[0], PROTEIN)
    hits = WordIndex(members, members.composition()).search_itself()
    assert not group(hits, [], np.ones(450, int), seed=0).levels.any()


@pytest.mark.parametrize(("joining", "count"), [(0, 4), (1, 4), (2, 3), (8, 3)])
def test_a_cut_stands_only_if_nearly_all_resamples_make_it(joining, count):
    parts = np.arange(40) // 10
    resamples = np.array([parts.clip(max=2)] * joining + [parts] * (8 - joining))
    assert len(set(grouping._joined_unless_they_hold(parts, 0 * parts, resamples))) == count


def test_maps_join_what_the_search_leaves_apart():
    families, everyone = np.arange(60) // 20, np.ones(60, bool)
    scores = np.random.default_rng(0).normal(-6, 1, (60, 60)) + 20 * np.equal.outer(
        families, families
    )
    hits = hits_of(0.2 * np.equal.outer(np.arange(60) // 2, np.arange(60) // 2))
    found = group(
        hits, [Patterns(scores, scores, everyone, everyone, True)], np.ones(60, int), seed=0
    )
    assert np.array_equal(found.levels[CLUSTER], families)


@pytest.mark.parametrize("count", range(1, 10))
def test_a_given_number_parts_families_before_it_splits_one(count):
    families, subfamilies = np.repeat([0, 1, 2], [30, 20, 10]), np.arange(60) // 10
    found = grouped(families, subfamilies)
    groups = grouping.split_further(found.graph, found.levels[SUBFAMILY], 9)
    clusters = Atlas.of(found, groups).clusters(count)[groups]
    assert clusters.max() + 1 == count
    assert len(set(zip(families, clusters, strict=True))) == max(count, 3)
    assert len(set(zip(subfamilies, clusters, strict=True))) == max(count, 6)


def test_groups_are_numbered_by_size_then_by_first_member():
    assert by_size(np.array([7, -1, 3, 5, 5])).tolist() == [1, -1, 2, 0, 0]
