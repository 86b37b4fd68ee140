"""Clustering from dissimilarities alone, after Hammer and Hasenfuss (2007, 2010).

Ten published methods are one batch loop with three switches: what a prototype is, how items are
assigned to prototypes, and whether labels take part.
"""

import cmath
import math
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from somcore.errors import InputError
from somcore.lattice import Lattice, gaussian
from somcore.settings import Estimator, MapSize, Seed, map_shape

Floats = NDArray[np.float64]
Prototype = Literal["relational", "median"]
Assignment = Literal["k_means", "neural_gas", "som", "hyperbolic_som", "annealing"]

_NEGLIGIBLE = 1e-100  # Smaller weights would end up subnormal, and slow, in a matrix product.
_JITTER = 0.01
# Each schedule starts wide enough to draw all prototypes together, and ends as good as k-means.
_LAST_RANGE, _LAST_RADIUS = 0.01, 0.2
_TEMPERATURES = 0.5, 0.005  # In units of the mean dissimilarity.
# The hyperbolic lattice lies on the Poincare disc: equilateral triangles, seven around each node.
_ANGLE = 2 * math.pi / 7
_EDGE = math.acosh(math.cos(_ANGLE) / (1 - math.cos(_ANGLE)))


@dataclass(kw_only=True)
class RelationalClustering(Estimator):
    """Prototypes for items that are known only by their squared dissimilarities.

    Parameters
    ----------
    prototype
        ``relational``: a weighted mean of the items. ``median``: one of them.
    assignment
        ``k_means``: to the nearest prototype. ``neural_gas``: to all, by rank. ``som`` and
        ``hyperbolic_som``: to the nearest and its neighbours on a lattice. ``annealing``: to all,
        by a softmax of distance. Each but the first narrows towards it as training goes on.
    map_size
        Rows x columns of the ``som`` lattice. For the others only their product counts.
    epochs
        The most passes over the items.
    distinct
        Keep two median prototypes from being one item. Without it most of a median neural gas's
        prototypes meet in its first epochs and never part.
    supervision
        The labels' share of a distance while training, if ``fit`` is given labels.
    seed
        Decides the items at which prototypes start.

    Attributes
    ----------
    weights_
        (items, prototypes): each prototype as weights over the training items, summing to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from somcore import RelationalClustering
    >>> places = np.array([0, 1, 10, 11])
    >>> squared = np.subtract.outer(places, places) ** 2
    >>> prototypes = RelationalClustering(map_size="1x2").fit(squared).predict(squared)
    >>> (prototypes == prototypes[0]).tolist()
    [True, True, False, False]
    """

    prototype: Prototype = "relational"
    assignment: Assignment = "neural_gas"
    map_size: MapSize = "6x4"
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 100
    distinct: bool = True
    supervision: Annotated[float, Field(ge=0, lt=1)] = 0.5
    seed: Seed = 0

    weights_: Floats = field(init=False, repr=False)
    spreads_: Floats = field(init=False, repr=False)

    def fit(
        self,
        squared: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        initial: ArrayLike | None = None,
    ) -> Self:
        """Train the prototypes.

        Parameters
        ----------
        squared
            (items, items): squared dissimilarities.
        labels
            (items,): class numbers from 0, or -1 for none.
        initial
            (prototypes,): the item at which each starts, by default a random one.

        Returns
        -------
        Self
        """
        self.check()
        squared = np.asarray(squared, np.float64)
        if squared.ndim != 2 or squared.shape[0] != squared.shape[1] or not squared.size:
            raise InputError(f"dissimilarities should be a square matrix, not {squared.shape}")
        random = np.random.default_rng(self.seed)
        items, count = len(squared), len(self.lattice)
        if initial is None:
            initial = random.choice(items, count, replace=count > items)
        # In units of the mean dissimilarity, so that no schedule or mixture depends on the scale.
        scaled = squared / (squared.mean() or 1.0)
        classes = None if labels is None else _Classes(np.asarray(labels))
        apart = self._lattice_distances()

        weights = members = _single_items(np.asarray(initial), items)
        for width in self._schedule(apart):
            distances = _distances(scaled, weights)
            if classes is not None:
                distances += self.supervision * (classes.distances(members) - distances)
            shares = self._assign(distances, width, apart, random)
            previous, members = members, _normalised(shares, members)
            if self.assignment == "k_means" and np.array_equal(members, previous):
                break
            weights = members if self.prototype == "relational" else self._medians(scaled, members)

        self.weights_ = weights
        self.spreads_ = (weights * (squared @ weights)).sum(axis=0) / 2
        return self

    def transform(self, squared: ArrayLike) -> Floats:
        """Find the squared distances from items to the prototypes.

        Parameters
        ----------
        squared
            (items, training items): squared dissimilarities.

        Returns
        -------
        numpy.ndarray
            (items, prototypes).
        """
        return np.asarray(squared) @ self.weights_ - self.spreads_

    def predict(self, squared: ArrayLike) -> NDArray[np.intp]:
        """Find each item's nearest prototype.

        Parameters
        ----------
        squared
            (items, training items): squared dissimilarities.

        Returns
        -------
        numpy.ndarray
            (items,): prototypes, counted from 0.
        """
        return self.transform(squared).argmin(axis=1)

    @property
    def lattice(self) -> Lattice:
        return Lattice(*map_shape(self.map_size), hexagonal=True)

    def _medians(self, squared: Floats, members: Floats) -> Floats:
        """For each prototype in turn, the item that lies nearest to its members."""
        costs = members.T @ squared
        chosen = costs.argmin(axis=1)
        if self.distinct:
            for prototype in range(min(costs.shape)):
                chosen[prototype] = costs[prototype].argmin()
                costs[:, chosen[prototype]] = np.inf
        return _single_items(chosen, len(squared))

    def _lattice_distances(self) -> Floats:
        """Squared, between prototypes, for the assignments that have a lattice."""
        if self.assignment == "som":
            return self.lattice.squared_distances
        if self.assignment == "hyperbolic_som":
            return hyperbolic_distances(len(self.lattice)) ** 2
        return np.zeros(1)

    def _schedule(self, apart: Floats) -> Floats:
        """Each epoch's range of ranks, radius on the lattice, or temperature."""
        match self.assignment:
            case "neural_gas":
                first, last = len(self.lattice) / 2, _LAST_RANGE
            case "annealing":
                first, last = _TEMPERATURES
            case _:
                first, last = max(np.sqrt(apart.max()) / 2, 1), _LAST_RADIUS
        return np.geomspace(first, last, self.epochs)

    def _assign(
        self, distances: Floats, width: float, apart: Floats, random: np.random.Generator
    ) -> Floats:
        """(items, prototypes): how much each item draws each prototype."""
        match self.assignment:
            case "k_means":
                return _single_items(distances.argmin(axis=1), distances.shape[1]).T
            case "neural_gas":
                shares = np.empty_like(distances)
                by_rank = np.exp(-np.arange(distances.shape[1]) / width)
                np.put_along_axis(shares, distances.argsort(axis=1, kind="stable"), by_rank, axis=1)
                return shares
            case "annealing":
                shares = np.exp((distances.min(axis=1, keepdims=True) - distances) / width)
                # Prototypes that have merged while it was hot could never part without noise.
                shares *= 1 + _JITTER * random.random(shares.shape)
                return shares / shares.sum(axis=1, keepdims=True)
            case _:
                return gaussian(apart, width)[distances.argmin(axis=1)]


class _Classes:
    """One-hot labels, scaled so that their mean squared distance is 1, like the items' own."""

    def __init__(self, labels: NDArray[np.integer]) -> None:
        self.labelled = labels >= 0
        self.one_hot = np.equal.outer(labels, np.unique(labels[self.labelled])).astype(np.float64)
        shares = self.one_hot.sum(axis=0) / max(self.labelled.sum(), 1)
        self.scale = 2 * (1 - shares @ shares) or 1.0

    def distances(self, members: Floats) -> Floats:
        """From each item's label to each prototype's mean label; 0 for an item without one."""
        means = self.one_hot.T @ members
        means /= np.maximum(means.sum(axis=0), _NEGLIGIBLE)
        squared = 1 - 2 * self.one_hot @ means + (means**2).sum(axis=0)
        return squared * self.labelled[:, None] / self.scale


def _single_items(chosen: NDArray[np.integer], items: int) -> Floats:
    return np.equal.outer(np.arange(items), chosen).astype(np.float64)


def _distances(squared: Floats, weights: Floats) -> Floats:
    means = squared @ weights
    return means - (weights * means).sum(axis=0) / 2


def _normalised(shares: Floats, previous: Floats) -> Floats:
    """Columns that sum to 1. A prototype that draws no item stays as it was."""
    totals = shares.sum(axis=0)
    members = np.divide(shares, totals, out=previous.copy(), where=totals > _NEGLIGIBLE)
    members[members < _NEGLIGIBLE] = 0
    return members


def hyperbolic_distances(count: int) -> NDArray[np.float64]:
    """Between the first ``count`` nodes, ring by ring from the centre; an edge is 1 long."""
    nodes, parents = np.zeros(count, complex), np.zeros(count, complex)
    parents[0] = math.tanh(_EDGE / 2)  # Any neighbour serves to orient the centre.
    found, current = 1, 0
    while found < count:
        node = nodes[current]
        # Seen from the centre of the disc, a node's neighbours are rotations of any one of them.
        towards_parent = _shift(parents[current], -node)
        for turn in range(7):
            neighbour = _shift(towards_parent * cmath.rect(1, turn * _ANGLE), node)
            if found < count and _distance(nodes[:found], neighbour).min() > 0.5:
                nodes[found], parents[found] = neighbour, node
                found += 1
        current += 1
    return _distance(nodes[:, None], nodes)


def _shift(points: NDArray[np.complex128], by: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """The isometry that takes the centre to ``by``."""
    return (points + by) / (1 + by.conjugate() * points)


def _distance(a: NDArray[np.complex128], b: NDArray[np.complex128]) -> NDArray[np.float64]:
    return 2 * np.arctanh(np.abs(_shift(a, -b))) / _EDGE
