import numpy as np
import pytest

from somcore.families.clusters.grouping import Run, by_size, group_alone, group_together
from somcore.families.patterns import Patterns


def run_on(families, subfamilies, seed):
    """Scores as landmarks would give them: high in a family, and higher in a subfamily."""
    random, everyone = np.random.default_rng(seed), np.ones(len(families), bool)
    scores = random.normal(-6, 1, (len(families),) * 2)
    scores += np.equal.outer(families, families) * random.normal(60, 5, scores.shape)
    scores += np.equal.outer(subfamilies, subfamilies) * 40
    return Patterns(scores, scores[:, :0], families >= 0, everyone, True)


def grouped(families, subfamilies, n_clusters=None):
    runs = [Run(run_on(families, subfamilies, n), families, subfamilies, families) for n in (0, 1)]
    return group_together(runs, n_clusters)


@pytest.mark.parametrize(("sizes", "lead"), [([30, 20, 10], "families"), ([60, 10], "subfamilies")])
def test_both_levels_are_found_and_a_dominant_family_leads_with_its_parts(sizes, lead):
    families = np.repeat(np.arange(len(sizes)), sizes)
    subfamilies = np.arange(len(families)) // 10
    found = grouped(families, subfamilies)
    assert np.array_equal(found.families, families)
    assert np.array_equal(found.subfamilies, subfamilies)
    assert found.lead == lead
    assert np.array_equal(found.clusters, getattr(found, lead))


def test_a_family_without_parts_stays_whole_and_strangers_stay_out():
    families = np.repeat([0, 1, -1], [80, 2, 1])
    assert np.array_equal(grouped(families, families).subfamilies, families)


@pytest.mark.parametrize(("size", "count"), [(1, 2), (2, 3)])
def test_a_faint_likeness_draws_in_a_stray_but_not_a_tiny_family(size, count):
    families = np.repeat([0, 1, 2], [20, 20, size])
    patterns = run_on(families, families, 0)
    patterns.landmarks[families == 2, :2] = 10
    assert group_alone(patterns).families.max() + 1 == count


@pytest.mark.parametrize(("joining", "count"), [(1, 4), (2, 4), (3, 3)])
@pytest.mark.parametrize("level", ["families", "subfamilies"])
def test_groups_that_most_maps_join_are_one(level, joining, count):
    groups = np.arange(40) // 10
    families = groups if level == "families" else 0 * groups
    run = Run(run_on(families, groups, 0), families, groups, groups)
    runs = [run._replace(**{level: groups.clip(max=2)})] * joining + [run] * (4 - joining)
    assert getattr(group_together(runs), level).max() + 1 == count


@pytest.mark.parametrize("count", range(1, 8))
def test_a_given_number_parts_families_before_it_splits_one(count):
    families = np.repeat([0, 1, 2], [30, 20, 10])
    clusters = grouped(families, np.arange(60) // 10, count).clusters
    assert clusters.max() + 1 == count
    assert len(set(zip(families, clusters, strict=True))) == max(count, 3)


def test_groups_are_numbered_by_size_then_by_first_member():
    assert by_size(np.array([7, -1, 3, 5, 5])).tolist() == [1, -1, 2, 0, 0]
