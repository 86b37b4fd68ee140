"""The average-linkage tree of a sparse graph of similarities, and the best ways to cut it."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from somcore.families.neurons import Floats, Indices
from somcore.jit import kernel


class Tree(NamedTuple):
    """A tree for each connected part of a graph. The leaves come first, and a parent after its own.

    Attributes
    ----------
    parents
        Of each node, or -1.
    sizes
        How many sequences each node holds.
    similarities
        The mean between a node's two halves; infinite for a leaf.
    inside, volumes
        The similarity that a node's sequences have in all to each other, and to anything.
    """

    parents: Indices
    sizes: Floats
    similarities: Floats
    inside: Floats
    volumes: Floats

    @classmethod
    def of(cls, graph: csr_array, sizes: Indices) -> Self:
        """Each item of ``graph`` is ``sizes`` sequences, and each entry a sum over their pairs."""
        links = graph.indptr.astype(int), graph.indices.astype(int), graph.data.astype(float)
        parents, facts = _join(*links, np.column_stack([sizes, graph.diagonal(), graph.sum(1)]))
        size, inside, volume, similarity = facts.T
        return cls(parents, size, similarity, inside, volume)

    def cut(self, worth: Floats) -> Indices:
        """For each node, the one at or above it in the partition of the greatest total ``worth``.

        A node that is parted gets -1. The leaves' entries, which come first, are their groups.
        """
        return _cut(self.parents, worth.astype(float), np.isinf(self.similarities).sum())

    def cut_at(self, similarity: float) -> Indices:
        """As `cut`, with the largest nodes whose halves have at least this ``similarity``."""
        return self.cut(np.where(self.similarities >= similarity, self.sizes, -1))

    def branches(self) -> tuple[Indices, Floats]:
        """The smaller half of each join, and how many sequences' worth it stands apart.

        That is its size, times the share by which the halves are less like each other than like
        themselves: their silhouette (Rousseeuw 1987).
        """
        nodes = np.flatnonzero(self.parents >= 0)
        halves = nodes[np.lexsort((self.sizes[nodes], self.parents[nodes]))].reshape(-1, 2)
        sizes, between = self.sizes[halves], self.similarities[self.parents[halves]]
        silhouettes = 1 - between * sizes * (sizes - 1) / self.inside[halves].clip(min=1e-9)
        return halves[:, 0], sizes[:, 0] * np.average(silhouettes, 1, sizes)

    def without(self, branches: Indices) -> Indices:
        """For each node, the number of its piece once the ``branches`` are cut off."""
        joined = np.setdiff1d(np.flatnonzero(self.parents >= 0), branches)
        edges = np.ones(len(joined)), (joined, self.parents[joined])
        return connected_components(csr_array(edges, (len(self.parents),) * 2))[1]


@kernel("Tuple((i8[::1], f8[:, ::1]))(i8[::1], i8[::1], f8[::1], f8[:, ::1])")
def _join(firsts: Any, ends: Any, weights: Any, leaves: Any) -> Any:
    """Follow nearest neighbours until two are each other's, and join those (Murtagh 1983).

    A node's edges are a linked list, so a join only ties two lists together. Edges that have come
    to lead to one node are added up when the list is next read.
    """
    count, most = len(leaves), 2 * len(leaves)
    parents, roots, facts = np.full(most, -1), np.arange(most), np.full((most, 4), np.inf)
    heads, tails, kept = np.full(most, -1), np.full(most, -1), np.full(most, -1)
    following, chain, depth, start = np.arange(1, len(ends) + 1), np.empty(most, np.int64), 0, 0
    for leaf in range(count):
        facts[leaf, 0], facts[leaf, 1], facts[leaf, 2] = leaves[leaf]
        if firsts[leaf] < firsts[leaf + 1]:
            heads[leaf], following[firsts[leaf + 1] - 1] = firsts[leaf], -1
    while depth or start < count:
        if not depth:
            chain[0], depth, start = start, int(parents[start] < 0), start + 1
            continue
        node = chain[depth - 1]
        edge, heads[node], tails[node] = heads[node], -1, -1
        while edge >= 0:
            other, after = ends[edge], following[edge]
            while roots[other] != other:
                roots[other] = roots[roots[other]]
                other = roots[other]
            if kept[other] >= 0:
                weights[kept[other]] += weights[edge]
            elif other != node:
                tails[node] = edge if heads[node] < 0 else tails[node]
                kept[other], ends[edge] = edge, other
                following[edge], heads[node] = heads[node], edge
            edge = after
        nearest, best, edge = -1, 0.0, heads[node]
        before = chain[depth - 2] if depth > 1 else -1
        while edge >= 0:
            other, kept[ends[edge]] = ends[edge], -1
            # Favouring the way back keeps ties and rounding from leading in a circle.
            mean = weights[edge] / facts[other, 0] * (1 + 1e-9 * (other == before))
            if mean > best:
                nearest, best = other, mean
            edge = following[edge]
        if nearest < 0:
            depth -= 1
        elif nearest != before:
            chain[depth], depth = nearest, depth + 1
        else:
            for fact in range(3):
                facts[count, fact] = facts[node, fact] + facts[before, fact]
            facts[count, 1] += 2 * best * facts[before, 0]
            facts[count, 3] = best / facts[node, 0]
            parents[node] = parents[before] = roots[node] = roots[before] = count
            heads[count], following[tails[node]] = heads[node], heads[before]
            count, depth = count + 1, depth - 2
    return parents[:count], facts[:count]


@kernel("i8[::1](i8[::1], f8[::1], i8)")
def _cut(parents: Any, worth: Any, leaves: int) -> Any:
    parted, groups = np.zeros(len(parents)), np.full(len(parents), -1)
    parted[:leaves] = -np.inf
    for node, parent in enumerate(parents):
        if parent >= 0:
            parted[parent] += max(worth[node], parted[node])
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0 and groups[parents[node]] >= 0:
            groups[node] = groups[parents[node]]
        elif worth[node] >= parted[node]:
            groups[node] = node
    return groups
