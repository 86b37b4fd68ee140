"""Families, clusters inside them and subfamilies inside those, from similarities and no labels.

All three are cuts of one average-linkage tree. A family is what has any similarity to speak of. It
is parted into clusters where its sequences have much less in common across a cut than across a
random one, which is Newman's modularity. A subfamily is any sizeable branch that stands apart. A
cut stands only if nearly every resample of the sequences makes it too.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse import csr_array, diags_array, hstack
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from somcore.families import measures
from somcore.families.clusters.similarity import similarities
from somcore.families.clusters.tree import Tree
from somcore.families.neurons import Floats, Indices
from somcore.families.patterns import Patterns
from somcore.families.search import Hits

FAMILY, CLUSTER, SUBFAMILY = range(3)
_SAME_FAMILY = 0.003  # The mean similarity between a family's two halves.
# A cut is made if the similarity across it is under some share of that across a random cut. For
# clusters that is the first of these; or the second, since what maps gather is uneven by nature.
_RESOLUTION, _RESOLUTION_WITH_MAPS = 0.5, 0.35
# It rises to a family's share of the input, since whoever brings one large family asks about its
# parts. Above this, a family that has none would be cut as well.
_FINEST = 0.975
# A subfamily stands apart by so many sequences' worth, and by this share of its family. Any dozen
# orthologues fall into clades, but seldom into such.
_SUBFAMILY_WORTH, _SUBFAMILY_SHARE = 5.0, 0.07
_FEWEST = 3  # Sequences, for a part not to be tiny.
_RESAMPLES, _IN_RESAMPLES = 8, 6  # Each sequence is in so many of them.
_HOLDS = 0.8  # The share of resamples that must part two groups.


class Grouping(NamedTuple):
    """Each sequence's group at each level, the largest numbered 0; -1 if it has no relative.

    Attributes
    ----------
    graph
        The similarities that were cut.
    levels
        (3, sequences): by `FAMILY`, `CLUSTER` and `SUBFAMILY`.
    resamples
        (resamples, 3, sequences): the same as each resample has it, with -1 for those left out.
    """

    graph: csr_array
    levels: Indices
    resamples: Indices


def group(hits: Hits, runs: Sequence[Patterns], copies: Indices, *, seed: int) -> Grouping:
    """Group sequences by their ``hits`` and by the patterns of any maps.

    Each sequence stands for so many ``copies``. A resample lacks some of them, and one map.
    """
    graph = similarities(hits, runs, copies)
    resolution = _RESOLUTION_WITH_MAPS if runs else _RESOLUTION
    fewer = islice(combinations(runs, len(runs) - 1), _RESAMPLES) if len(runs) > 1 else []
    graphs = [similarities(hits, some, copies) for some in fewer] or [graph]
    is_drawn = np.random.default_rng(seed).random((_RESAMPLES, len(copies))).argsort(axis=0)
    resamples = np.full((_RESAMPLES, 3, len(copies)), -1)
    drawn_worth = _SUBFAMILY_WORTH / 2  # A branch is not doubted for members that were left out.
    for number, drawn in enumerate(map(np.flatnonzero, is_drawn < _IN_RESAMPLES)):
        if len(drawn):
            similar = graphs[number % len(graphs)][drawn][:, drawn]
            resamples[number][:, drawn] = _cuts(similar, copies[drawn], resolution, drawn_worth)
    levels = _cuts(graph, copies, resolution, _SUBFAMILY_WORTH)
    for level in (CLUSTER, SUBFAMILY):
        parts = _crossed(levels[level - 1], levels[level])
        levels[level] = _joined_unless_they_hold(parts, levels[level - 1], resamples[:, level])
    if runs and runs[0].is_of_windows:  # They have no families, so the finest groups lead.
        levels[CLUSTER], resamples[:, CLUSTER] = levels[SUBFAMILY], resamples[:, SUBFAMILY]
    is_alone = np.bincount(levels[FAMILY], copies)[levels[FAMILY]] < 2
    levels[:, is_alone & ~is_alone.all()] = -1  # A map needs some group to train on.
    return Grouping(graph, np.array([by_size(groups) for groups in levels]), resamples)


def families_of(hits: Hits, copies: Indices) -> Indices:
    """The families that the search alone gives, with those of single sequences."""
    return Tree.of(similarities(hits, [], copies), copies).cut_at(_SAME_FAMILY)[: len(copies)]


def stability(groups: Indices, resamples: Indices, level: int) -> Floats:
    """For each sequence, the mean Jaccard index of its group with its group in the ``resamples``.

    Parts of one family that lie mostly in one of ``groups`` count as one group of a resample, since
    cuts that did not hold were undone.
    """
    totals, counts = np.zeros((2, len(groups)))
    for levels in resamples:
        if (drawn := np.flatnonzero((levels[level] >= 0) & (groups >= 0))).size:
            parts = levels[level, drawn]
            mostly = (_members(parts).T @ _members(groups[drawn])).argmax(axis=1)[parts]
            joined = _crossed(levels[FAMILY, drawn], mostly)
            totals[drawn] += measures.jaccard(groups[drawn], joined)
            counts[drawn] += 1
    return totals / np.where(counts, counts, np.nan)


def split_further(graph: csr_array, groups: Indices, count: int) -> Indices:
    """Part ``groups`` until there are ``count``, where the most sequences differ the most."""
    tree = Tree.of(within(graph, groups), np.ones_like(groups))
    branches, worth = tree.branches()
    parted = branches[np.argsort(-worth, kind="stable")[: max(count - groups.max() - 1, 0)]]
    pieces = tree.without(parted)[: len(groups)]
    return by_size(np.where(groups >= 0, _crossed(groups, pieces), -1))


class Atlas(NamedTuple):
    """The smallest groups, those of single neurons, and how they combine into larger ones.

    Attributes
    ----------
    levels
        (3, groups): each one's family, cluster and subfamily.
    distances
        (groups, groups): one minus their similarity, plus 1 for each level at which they differ.
    """

    levels: Indices
    distances: Floats

    @classmethod
    def of(cls, grouping: Grouping, groups: Indices) -> "Atlas":
        """``groups`` are numbered from 0 on. Each goes where most of its members do."""
        members = _members(groups)
        levels = np.array([(members.T @ _members(row)).argmax(axis=1) for row in grouping.levels])
        sums = (members.T @ grouping.graph @ members).toarray()
        volumes = sums.sum(axis=1).clip(min=1e-9)
        distances = 1 - sums / np.sqrt(np.outer(volumes, volumes))
        distances += sum(row[:, None] != row for row in levels)
        np.fill_diagonal(distances, 0)
        return cls(levels, distances.astype(np.float32))

    def clusters(self, count: int | None) -> Indices:
        """Each group's cluster, if there are to be ``count``; one level is parted after another."""
        if count is None or len(self.distances) < 2:
            return self.levels[CLUSTER]
        tree = linkage(squareform(self.distances, checks=False), "average")
        return cut_tree(tree, min(count, len(self.distances)))[:, 0]

    def newick(self, clusters: Indices, names: Sequence[str]) -> str:
        """The average-linkage tree of the groups' ``clusters``. Its heights are `distances`."""
        nodes, heights, shares = list(names), [0.0] * len(names), _members(clusters)
        if len(names) == 1:
            return f"({names[0]});\n"
        shares = shares @ diags_array(1 / shares.sum(axis=0))
        means = shares.T @ (shares.T @ self.distances).T
        for *children, height, _ in linkage(squareform(means, checks=False), "average"):
            branches = (f"{nodes[n]}:{height - heights[n]:.4f}" for n in map(int, children))
            nodes.append(f"({','.join(branches)})")
            heights.append(height)
        return f"{nodes[-1]};\n"


def memberships(groups: Indices) -> list[tuple[int, ...]]:
    """The members of each group, from group 0 on."""
    by_group = _members(groups).tocsc()
    return [tuple(part.tolist()) for part in np.split(by_group.indices, by_group.indptr[1:-1])]


def by_size(groups: Indices) -> Indices:
    """The same groups, numbered from the largest on. -1 stays."""
    members, numbered = groups >= 0, np.full(len(groups), -1)
    _, firsts, inverse, sizes = np.unique(groups[members], True, True, True)
    numbered[members] = np.lexsort((firsts, -sizes)).argsort()[inverse]
    return numbered


def _cuts(
    graph: csr_array, copies: Indices, least_resolution: float, least_worth: float
) -> Indices:
    """(3, sequences): the levels as one graph gives them."""
    tree, leaves = Tree.of(graph, copies), slice(len(copies))
    family = tree.cut_at(_SAME_FAMILY)
    resolution = (tree.sizes[family] / copies.sum()).clip(least_resolution, _FINEST)
    modularity = tree.inside - resolution * tree.volumes**2 / tree.volumes[family].clip(min=1e-9)
    clusters = tree.cut(np.where(family >= 0, modularity + 1e-9, -np.inf))[leaves]
    clusters = _without_strays(within(graph, family[leaves]), clusters, copies)
    branches, worth = tree.branches()
    enough = (_SUBFAMILY_SHARE * tree.sizes[family[branches]]).clip(min=least_worth)
    subfamilies = _crossed(clusters, tree.without(branches[worth >= enough])[leaves])
    subfamilies = _without_strays(within(graph, clusters), subfamilies, copies)
    return np.array([family[leaves], clusters, subfamilies])


def _without_strays(graph: csr_array, parts: Indices, copies: Indices) -> Indices:
    """A tiny part, such as a fragment, joins the nearest one unless it keeps to itself."""
    members, sizes = _members(parts), np.bincount(parts, copies)
    sums = members.T @ graph @ members
    own = sums.diagonal()
    outward = csr_array(sums - diags_array(own))
    strays = np.flatnonzero((sizes < _FEWEST) & (outward.sum(axis=1) > own))
    if not strays.size:
        return parts
    nearest = (outward[strays] @ diags_array(1 / sizes.clip(min=1))).argmax(axis=1)
    joins = csr_array((np.ones(len(strays)), (strays, nearest)), outward.shape)
    return connected_components(joins, directed=False)[1][parts]


def _joined_unless_they_hold(parts: Indices, wholes: Indices, resamples: Indices) -> Indices:
    """Join those ``parts`` of one whole that too many of the ``resamples`` put together."""
    members, whole_of = _members(parts), np.zeros(parts.max() + 1, np.int64)
    whole_of[parts] = wholes
    overlaps = hstack([members.T @ _members(groups) for groups in resamples], "csr")
    together = within(overlaps @ overlaps.T, whole_of).tocoo()
    drawn, sizes = members.T @ (resamples >= 0).T, np.bincount(parts)
    pairs = np.sum(drawn[together.row] * drawn[together.col], axis=1)
    together.data *= sizes[together.row] * sizes[together.col] / pairs
    return Tree.of(together.tocsr(), sizes).cut_at(1 - _HOLDS)[parts]


def _members(groups: Indices) -> csr_array:
    """(items, groups): 1 where an item is in a group."""
    items = np.flatnonzero(groups >= 0)
    shape = len(groups), max(groups.max() + 1, 1)
    return csr_array((np.ones(len(items)), (items, groups[items])), shape)


def within(graph: csr_array, groups: Indices) -> csr_array:
    """Only the edges inside groups."""
    graph = csr_array(graph, copy=True)
    graph.data *= np.repeat(groups, np.diff(graph.indptr)) == groups[graph.indices]
    graph.data *= groups[graph.indices] >= 0
    graph.eliminate_zeros()
    return graph


def _crossed(first: Indices, second: Indices) -> Indices:
    """Groups of the items that share a group in both, numbered from 0 on."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
