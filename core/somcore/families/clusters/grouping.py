"""Families, and subfamilies inside them, from the patterns of one or more maps. No labels are used.

Both levels cut an average-linkage tree at a fixed similarity, which gives like numbers of clusters
on like samples. A sequence's patterns from all the maps are laid side by side, so that sequences
stay together only if the maps mostly agree; and groups stay apart only if most maps part them. The
constants were chosen on simulated families and on subsets of SCOP, kinases and 16S genes;
experiments/cluster_constants.py shows what each is worth.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import cut_tree, fcluster, linkage
from scipy.sparse import coo_array
from scipy.spatial.distance import pdist, squareform

from somcore.families.neurons import Floats, Indices
from somcore.families.patterns import (
    Patterns,
    above_noise,
    centred_patterns,
    principal_components,
    unit_rows,
)

# A score counts as kinship from about _NOISE nats on, and by its logarithm beyond _LINEAR_WITHIN.
_NOISE, _LINEAR_WITHIN = 2.0, 5.0
# What a model gives strangers is its mean kinship up to the first of these, and at most the second.
_FAINT_KINSHIP, _HIGHEST_BASELINE = 0.3, 0.08
_SAME_FAMILY = 0.05  # The mean cosine between the kinship patterns of a family's two halves.
# If a cut at the first of these leaves groups with the second as their mean cosine, the families
# are clear, and fainter likeness is chance.
_SAME_CLEAR_FAMILY, _CLEAR = 0.2, 0.75
_SAME_SUBFAMILY = 0.18  # Likewise, between patterns that are centred on their family.
_DIMENSIONS = 32
# Axes are divided by this power of their variance, or the first split would hide all others. The
# floor, a share of the largest variance, keeps minor axes minor.
_WHITENING, _VARIANCE_FLOOR = 0.35, 0.03
_NEURON_WEIGHT = 0.4  # Against landmarks, for subfamilies: neurons exaggerate what they split.
_SMALL_FAMILY, _SMALL_SUBFAMILY = 5, 3  # Smaller groups join a larger one, if any is like them.
_SMALL_SHARE = 0.005  # So does a subfamily with less of its family than this.
# The share of the cut's similarity that it takes to join. A tiny family of close relatives has so
# few models of its own that it reaches the first by chance.
_STRAYS_JOIN_AT, _TIGHT_JOIN_AT = 0.25, 0.75
_LEAST_SILHOUETTE = 0.2  # Simulated families that have no subfamilies stay under this.
_DOMINANT = 0.6  # If one family has this share of the sequences, subfamilies say more.


class Grouping(NamedTuple):
    """Each sequence's group at each level, the largest numbered 0; -1 if it belongs to nothing.

    ``clusters`` is the level to lead with, and ``lead`` says which that is. ``points`` lie close
    for like sequences.
    """

    families: Indices
    subfamilies: Indices
    clusters: Indices
    lead: Literal["families", "subfamilies", "clusters"]
    points: Floats


class Run(NamedTuple):
    """One map of a sweep: its patterns, and the groups that it would give alone."""

    patterns: Patterns
    families: Indices
    subfamilies: Indices
    clusters: Indices


def group_alone(patterns: Patterns, n_clusters: int | None = None) -> Grouping:
    """The groups of one map. ``n_clusters`` is as for `group_together`."""
    return _group([patterns], (), n_clusters)


def group_together(runs: Sequence[Run], n_clusters: int | None = None) -> Grouping:
    """``n_clusters`` cuts the same trees elsewhere, and parts families before it splits one."""
    return _group([run.patterns for run in runs], runs, n_clusters)


def _group(runs: Sequence[Patterns], voters: Sequence[Run], n_clusters: int | None) -> Grouping:
    members = np.flatnonzero(np.mean([run.belongs for run in runs], axis=0) >= 0.5)
    kinship = _kinship_points(runs)
    families = np.full(len(kinship), -1)
    families[members] = 0
    if all(run.shows_homology for run in runs) and len(members):
        votes = [voter.families[members] for voter in voters]
        families[members] = _joined_by_vote(_families(kinship[members]), votes)
    families = by_size(families)

    subfamilies, trees = families.copy(), []
    details = np.zeros((len(kinship), _DIMENSIONS))
    for family in range(families.max() + 1):
        inside = np.flatnonzero(families == family)
        patterns = _subfamily_patterns(runs, families == family)
        points, squares = principal_components(patterns, _DIMENSIONS)
        details[inside, : points.shape[1]] = unit_rows(points)
        points = unit_rows(points / (squares + _VARIANCE_FLOOR * squares[-1] + 1e-9) ** _WHITENING)
        trees.append(_tree(points))
        small = max(_SMALL_SUBFAMILY, int(_SMALL_SHARE * len(inside)))
        parts = _cut(trees[-1], points, _SAME_SUBFAMILY, small)
        parts = _joined_by_vote(parts, [voter.subfamilies[inside] for voter in voters])
        # Windows have no families to fall back on.
        if (
            _silhouette(unit_rows(patterns), parts) >= _LEAST_SILHOUETTE
            or not runs[0].shows_homology
        ):
            subfamilies[inside] = subfamilies.max() + 1 + parts
    subfamilies = by_size(subfamilies)

    outline, _ = principal_components(kinship, 2 * _DIMENSIONS)
    points = np.hstack([outline, details / 2])
    if n_clusters is not None:
        clusters = _so_many(n_clusters, families, kinship, trees)
        return Grouping(families, subfamilies, clusters, "clusters", points)
    is_dominated = np.sum(families == 0) >= _DOMINANT * len(members)
    if is_dominated and len(np.unique(subfamilies[families == 0])) > 1:
        return Grouping(families, subfamilies, subfamilies, "subfamilies", points)
    return Grouping(families, subfamilies, families, "families", points)


def newick(grouping: Grouping, names: Sequence[str]) -> str:
    """The clusters' average-linkage tree.

    A node's height is one minus a cosine, plus 1 if it joins families: no evolutionary distance.
    """
    members = grouping.clusters >= 0
    clusters, nodes, heights = grouping.clusters[members], list(names), [0.0] * len(names)
    if len(names) > 1:
        families = np.zeros((len(names), 1))
        families[clusters, 0] = grouping.families[members]
        centres = unit_rows(_sums(grouping.points[members], clusters))
        distances = pdist(centres, "sqeuclidean") / 2 + pdist(families, "hamming")
        for *children, height, _ in linkage(distances, "average"):
            branches = (f"{nodes[n]}:{height - heights[n]:.4f}" for n in map(int, children))
            nodes.append(f"({','.join(branches)})")
            heights.append(height)
    return f"{nodes[-1] if len(names) > 1 else '(' + ''.join(names) + ')'};\n"


def by_size(groups: Indices) -> Indices:
    """The same groups, numbered from the largest on. -1 stays."""
    members, numbered = groups >= 0, np.full(len(groups), -1)
    _, firsts, inverse, sizes = np.unique(groups[members], True, True, True)
    numbered[members] = np.lexsort((firsts, -sizes)).argsort()[inverse]
    return numbered


def _kinship_points(runs: Sequence[Patterns]) -> Floats:
    """Unit vectors that are at right angles for unrelated sequences."""
    blocks = []
    for scores in (part for run in runs for part in (run.landmarks, run.neurons) if part.size):
        excess = np.logaddexp(above_noise(scores), _NOISE) - _NOISE
        kinship = np.arcsinh(excess / _LINEAR_WITHIN, dtype=np.float32)
        baseline = kinship.clip(max=_FAINT_KINSHIP).mean(axis=0).clip(max=_HIGHEST_BASELINE)
        blocks.append(unit_rows(kinship - baseline))
    return unit_rows(np.hstack(blocks))


def _families(kinship: Floats) -> Indices:
    tree = _tree(kinship)
    strict = _cut(tree, kinship, _SAME_CLEAR_FAMILY, _SMALL_FAMILY, tight=_CLEAR)
    cohesion = np.sum(_sums(kinship, strict) ** 2, axis=1) @ (1 / np.bincount(strict)) / len(strict)
    return strict if cohesion >= _CLEAR else _cut(tree, kinship, _SAME_FAMILY, _SMALL_FAMILY)


def _subfamily_patterns(runs: Sequence[Patterns], inside: NDArray[np.bool_]) -> Floats:
    """How a family's members differ, by the models whose best match is one of them."""
    blocks = [np.zeros((inside.sum(), 1))]
    for run in runs:
        landmark_weight = 1.0 if run.shows_homology else _NEURON_WEIGHT
        neuron_weight = _NEURON_WEIGHT if run.shows_homology else 1.0
        for scores, weight in ((run.landmarks, landmark_weight), (run.neurons, neuron_weight)):
            if (models := inside[scores.argmax(axis=0)]).sum() > 1:
                patterns = centred_patterns(scores[np.ix_(inside, models)])
                blocks.append(weight * patterns / np.sqrt(np.sum(patterns**2) + 1e-12))
    return np.hstack(blocks)


def _tree(points: Floats) -> Floats:
    """SciPy's average linkage on one minus the cosine."""
    if len(points) < 2:
        return np.empty((0, 4))
    cosines = points @ points.T if points.any() else np.ones((len(points),) * 2)
    return linkage((1 - squareform(cosines, checks=False)).clip(min=0), "average")


def _cut(
    tree: Floats, points: Floats, similarity: float, small: int, tight: float = np.inf
) -> Indices:
    """``tight`` is the mean cosine from which a small group is more than a few strays."""
    if not len(tree):
        return np.zeros(1, np.int64)
    groups = fcluster(tree, 1 - similarity, "distance").astype(np.int64) - 1
    sizes = np.bincount(groups)
    if not (large := np.flatnonzero(sizes >= small)).size:
        return groups
    means = _sums(points, groups) / sizes[:, None]
    likeness = means @ means[large].T
    is_tight = (sizes > 1) & (np.sum(means**2, axis=1) >= tight)
    least = similarity * np.where(is_tight, _TIGHT_JOIN_AT, _STRAYS_JOIN_AT)
    joins = (sizes < small) & (likeness.max(axis=1) > least)
    targets = np.where(joins, large[likeness.argmax(axis=1)], np.arange(len(sizes)))
    return by_size(targets[groups])


def _joined_by_vote(groups: Indices, votes: Sequence[Indices]) -> Indices:
    """Join two groups while most pairs of their members share a group in most of the ``votes``."""
    if not votes:
        return groups
    # A row for each group: how many of its members each group of each vote has. None has -1.
    counts = np.hstack([_crossed(groups, vote + 1)[:, 1:] for vote in votes])
    sizes, targets = np.bincount(groups).astype(float), np.arange(len(counts))
    pairs = counts @ counts.T / len(votes)
    while True:
        together = np.triu(pairs / np.outer(sizes, sizes), 1)
        kept, joining = np.unravel_index(together.argmax(), together.shape)
        if together[kept, joining] <= 0.5:
            return by_size(targets[groups])
        for table in (pairs, pairs.T, sizes):
            table[kept] += table[joining]
        sizes[joining], targets[targets == joining] = np.inf, kept


def _so_many(count: int, families: Indices, kinship: Floats, trees: list[Floats]) -> Indices:
    members, clusters = families >= 0, families.copy()
    if count < len(trees):
        tree = _tree(unit_rows(_sums(kinship[members], families[members])))
        clusters[members] = cut_tree(tree, count)[families[members], 0]
        return by_size(clusters)
    # Undo the joins that hold most together: the widest, between the largest groups.
    joins = [
        (-height * min(_size(tree, left), _size(tree, right)), family, node)
        for family, tree in enumerate(trees)
        for node, (left, right, height, _) in enumerate(tree)
    ]
    undone = {(family, node) for _, family, node in sorted(joins)[: count - len(trees)]}
    for family, tree in enumerate(trees):
        leaves = len(tree) + 1
        parts = np.arange(2 * leaves - 1)
        for node in range(len(tree))[::-1]:
            lesser, greater = sorted(tree[node, :2].astype(int), key=lambda n: _size(tree, n))
            parts[greater] = parts[leaves + node]
            if (family, node) not in undone:
                parts[lesser] = parts[leaves + node]
        clusters[families == family] = clusters.max() + 1 + parts[:leaves]
    return by_size(clusters)


def _size(tree: Floats, node: float) -> float:
    return tree[int(node) - len(tree) - 1, 3] if node > len(tree) else 1


def _sums(points: Floats, groups: Indices) -> Floats:
    return coo_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ points


def _crossed(rows: Indices, columns: Indices) -> Floats:
    return coo_array((np.ones(len(rows)), (rows, columns))).toarray()


def _silhouette(points: Floats, groups: Indices) -> float:
    """Rousseeuw's mean width, on one minus the cosine; 0 for a single group."""
    sizes, rows = np.bincount(groups), np.arange(len(groups))
    if len(sizes) < 2:
        return 0.0
    means = 1 - points @ _sums(points, groups).T / sizes
    within = means[rows, groups] * sizes[groups] / np.maximum(sizes[groups] - 1, 1)
    means[rows, groups] = np.inf
    between = means.min(axis=1)
    widths = (between - within) / np.maximum(np.maximum(between, within), 1e-12)
    return float(np.mean(widths * (sizes[groups] > 1)))
