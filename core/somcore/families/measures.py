"""Judging a map: choosing its training items, labelling it from them, and measuring the result.

Labels are class numbers from 0, and -1 stands for none.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from somcore.errors import Refused
from somcore.lattice import Lattice

Numbers = NDArray[np.integer]


def number_labels(labels: Sequence[str | None]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The distinct labels in order, and each item's class number."""
    names = tuple(sorted({label for label in labels if label is not None}))
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return names, np.array([numbers.get(label, -1) for label in labels], np.int64)


def _shuffled_within_classes(classes: Numbers, *seed: int) -> NDArray[np.intp]:
    # The leading number keeps this stream apart from that of a method with the same seed.
    shuffled = np.random.default_rng([0xF01D, *seed]).permutation(len(classes))
    return shuffled[np.argsort(classes[shuffled], kind="stable")]


def outside_fold(classes: Numbers, fold: int, folds: int, seed: int) -> NDArray[np.intp]:
    """All items but those of one stratified fold. With one fold, all items."""
    if fold >= folds:
        raise Refused(f"there is no fold {fold}: folds = {folds}, and they count from 0")
    if folds > len(classes):
        raise Refused(f"{len(classes)} items are too few for {folds} folds")
    dealt = _shuffled_within_classes(classes, seed)
    return np.sort(np.delete(dealt, np.s_[fold::folds]) if folds > 1 else dealt)


def some_of_each_class(classes: Numbers, count: int, draw: int, seed: int) -> NDArray[np.intp]:
    """``count`` labelled items of each class, or all of a smaller one."""
    if classes.max() < 0:
        raise Refused("train_per_class needs labels")
    order = _shuffled_within_classes(classes, seed, draw)
    rank = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return np.sort(order[(rank < count) & (classes[order] >= 0)])


def _overlaps(first: Numbers, second: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """For each item, the size of its group in one partition, in the other, and in both."""

    def sizes(groups: Numbers) -> Numbers:
        _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
        return counts[group]

    both = first.astype(np.int64) * (np.ptp(second).item() + 1) + second
    return sizes(first), sizes(second), sizes(both)


def label_neurons(neurons: Numbers, classes: Numbers, distances: NDArray[np.floating]) -> Numbers:
    """Each neuron's commonest class. One without labelled items follows the nearest that have some.

    ``distances`` is between neurons. Where several are nearest, their items vote together.
    """
    labelled = classes >= 0
    if not labelled.any():
        return np.full(len(distances), -1)
    votes = np.zeros((len(distances), classes.max() + 1))
    np.add.at(votes, (neurons[labelled], classes[labelled]), 1)
    voting = votes.any(axis=1)
    gaps = distances[np.ix_(~voting, voting)]
    votes[~voting] = np.isclose(gaps, gaps.min(axis=1, keepdims=True)) @ votes[voting]
    return votes.argmax(axis=1)


def accuracy(predicted: Numbers, classes: Numbers) -> float:
    """The share of labelled items that got their own class; NaN if there is none."""
    labelled = classes >= 0
    return float(np.mean(predicted[labelled] == classes[labelled])) if labelled.any() else np.nan


def topographic_error(lattice: Lattice, winners: Numbers, runners_up: Numbers) -> float:
    """The share of items whose two best neurons are not neighbours."""
    around = {winner: {winner, *lattice.neighbours(winner)} for winner in set(winners.tolist())}
    pairs = zip(winners.tolist(), runners_up.tolist(), strict=True)
    return float(np.mean([second not in around[first] for first, second in pairs]))


def adjusted_rand(first: Numbers, second: Numbers) -> float:
    """1 for the same partition under any numbering, and about 0 for unrelated ones."""
    in_first, in_second, in_both = (float(np.sum(size - 1)) for size in _overlaps(first, second))
    by_chance = in_first * in_second / max(len(first) * (len(first) - 1), 1)
    at_best = (in_first + in_second) / 2
    return (in_both - by_chance) / (at_best - by_chance) if at_best > by_chance else 1.0


def jaccard(first: Numbers, second: Numbers) -> NDArray[np.float64]:
    """For each item, the Jaccard index of its groups in two partitions."""
    in_first, in_second, in_both = _overlaps(first, second)
    return in_both / (in_first + in_second - in_both)
