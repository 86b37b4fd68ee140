"""Labelling new sequences from labelled ones, with the chance that each label is right.

A label's evidence is the score of its closest example, which decides among close relatives, plus
the log of its share of the best neurons' examples, which decides among remote ones.

The confidence is a logistic regression, fitted for each map on four kinds of case: examples judged
without themselves, examples judged without their whole class, the same as if they were closer to
the class that they get, and shuffled sequences.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import expit

from somcore.families.neurons import Floats, Indices
from somcore.families.search import Hits

_VOTERS = 3
UNRELATED = 12.0  # Nats. A class with no hit counts as if it had one just too faint to be found.
_CLEAR = 60.0  # Nats, beyond which a neuron's score says no more.
_SPARE_VOTES = 0.2  # Shared by all labels.
_LOW_QUANTILE, _FEWEST_FOR_TYPICAL = 0.1, 5
_MOST_WITHHELD = 500
_HEAVIEST_CASE = 3.0  # In members, so that a few chance hits do not stand for all unseen classes.
# For each member, so many new sequences are assumed to be of an unseen class, of an unseen sister
# class, and of no family. A sister scores this much more than an unseen class would.
_OTHERS_SHARE, _SISTER_GAIN = 0.1, 0.3
# The regression's weights before any data, in the order of `_features`, and how firmly they hold.
_PRIOR_WEIGHTS = np.array([-2.0, 1.0, 5.0, 1.0, -8.0, 0.5])
_PRIOR_PRECISIONS = np.array([0.1, 1.0, 0.01, 0.05, 0.05, 1.0])
FEATURES = len(_PRIOR_WEIGHTS)
_NEWTON_STEPS = 25


class Votes(NamedTuple):
    """Each sequence's few best neurons, with -1 for none, and their log-odds. The best is first."""

    neurons: Indices
    scores: Floats

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.full((count, _VOTERS), -1), np.full((count, _VOTERS), -1e9))

    @classmethod
    def of(cls, scores: Floats) -> Self:
        """From (sequences, neurons) of log-odds."""
        votes, best = cls.none(len(scores)), np.argsort(-scores, axis=1, kind="stable")[:, :_VOTERS]
        votes.neurons[:, : best.shape[1]] = best
        votes.scores[:, : best.shape[1]] = np.take_along_axis(scores, best, axis=1)
        return votes


class _Calls(NamedTuple):
    """For each sequence, a class and what speaks for it.

    ``scores`` and ``closeness`` are those of the class's closest example, and ``rivalry`` is the
    closeness of another class's. ``margins`` are nats over the next best class, and ``best_scores``
    those of the best neuron.
    """

    classes: Indices
    margins: Floats
    scores: Floats
    closeness: Floats
    rivalry: Floats
    best_scores: Floats


@dataclass(frozen=True)
class Labeller:
    """The classes of a map's examples, and the fitted confidence.

    Attributes
    ----------
    neurons, classes
        Of each example; either may be -1.
    typical
        (classes,): a closeness that nine in ten of each class's members reach.
    weights
        Of the regression.
    """

    neurons: Indices
    classes: Indices
    typical: Floats
    weights: Floats

    @classmethod
    def fit(
        cls, neurons: Indices, classes: Indices, *, hits: Hits, votes: Votes,
        decoys: tuple[Hits, Votes], proposed: Indices | None = None,
    ) -> Self:  # fmt: skip
        """From the examples' ``hits`` on each other, and the ``votes`` that they get.

        ``decoys`` are the same for sequences of no class. ``proposed`` is as for `judge`.
        """
        self = cls(neurons, classes, np.zeros(classes.max() + 1), _PRIOR_WEIGHTS)
        labelled = np.flatnonzero(classes >= 0)
        calls = self._weigh(hits, votes, labelled, proposed=proposed, are_examples=True)
        is_right = calls.classes == classes[labelled]
        typical = np.full(len(self.typical), np.quantile(calls.closeness, _LOW_QUANTILE))
        for number in np.flatnonzero(np.bincount(calls.classes[is_right]) >= _FEWEST_FOR_TYPICAL):
            members = is_right & (calls.classes == number)
            typical[number] = np.quantile(calls.closeness[members], _LOW_QUANTILE)
        self = replace(self, typical=typical)

        unseen = self._without_their_classes(hits, votes)
        # An unseen class may be nearer to one known class than any two known ones are.
        sisters = unseen._replace(
            margins=unseen.margins + _SISTER_GAIN * unseen.scores,
            closeness=unseen.closeness * (1 + _SISTER_GAIN),
        )
        strangers = self._weigh(*decoys, np.arange(len(decoys[1].neurons)))
        cases = [calls, unseen, sisters, strangers]
        counts = np.array([len(case.classes) for case in cases])
        shares = np.array([1, *[_OTHERS_SHARE] * 3]) * counts[0] / counts.clip(min=1)
        shares = shares.clip(max=_HEAVIEST_CASE)
        features = np.vstack([self._features(case) for case in cases])
        outcomes = np.pad(is_right, (0, len(features) - len(is_right)))
        return replace(self, weights=_logistic_fit(features, outcomes, shares.repeat(counts)))

    def judge(
        self, hits: Hits, votes: Votes, *, proposed: Indices | None = None,
        are_examples: bool = False,
    ) -> tuple[Indices, Floats]:  # fmt: skip
        """Each sequence's best class, or the ``proposed`` one, and the chance that it is right.

        If the sequences ``are_examples``, none has a vote on itself.
        """
        everyone = np.arange(len(votes.neurons))
        calls = self._weigh(hits, votes, everyone, proposed=proposed, are_examples=are_examples)
        is_guess = (calls.margins <= 1e-9) & (calls.scores <= UNRELATED)  # Nothing speaks for it.
        return calls.classes, np.where(is_guess, 0, expit(self._features(calls) @ self.weights))

    def _without_their_classes(self, hits: Hits, votes: Votes) -> _Calls:
        """Some of the examples that have a relative in another class; the rest are like decoys."""
        own, other = self.classes[hits.queries], self.classes[hits.targets]
        hits = hits.take((own != other) & (own >= 0) & (other >= 0) & (hits.closeness > 0))
        related = np.unique(hits.queries)
        # Each class is withheld about as often, since unseen ones are seldom the largest.
        sizes = np.bincount(self.classes + 1)[self.classes[related] + 1]
        order = np.argsort(np.random.default_rng(0).random(len(sizes)) * sizes)
        return self._weigh(hits, votes, related[order[:_MOST_WITHHELD]])

    def _weigh(
        self, hits: Hits, votes: Votes, which: Indices, *, proposed: Indices | None = None,
        are_examples: bool = False,
    ) -> _Calls:  # fmt: skip
        count, rows = len(self.typical), []
        voting = (self.neurons >= 0) & (self.classes >= 0)
        ballots = coo_array(  # The last row, which is empty, is that of neuron -1.
            (np.ones(voting.sum()), (self.neurons[voting], self.classes[voting])),
            (max(self.neurons.max(), votes.neurons.max(initial=0)) + 2, count),
        ).toarray()
        # For a sequence with a clear relative, only that one's neuron has a vote.
        closest, all_voters = hits.take(hits.closeness > 0).best(), votes.neurons.copy()
        all_voters[closest.queries] = -1
        all_voters[closest.queries, 0] = self.neurons[closest.targets]
        hits = hits.take(self.classes[hits.targets] >= 0)
        firsts = hits.queries.searchsorted(np.arange(len(votes.neurons) + 1))
        for index in which.tolist():
            voters, scores = all_voters[index], votes.scores[index]
            posterior = np.exp(scores - scores[0])
            shares = posterior @ ballots[voters] + _SPARE_VOTES / count
            if are_examples and voting[index]:
                shares[self.classes[index]] -= posterior[voters == self.neurons[index]].sum()
            mine = slice(firsts[index], firsts[index + 1])
            pairs, closeness = np.full(count, UNRELATED), np.zeros(count)
            np.maximum.at(pairs, self.classes[hits.targets[mine]], hits.scores[mine])
            np.maximum.at(closeness, self.classes[hits.targets[mine]], hits.closeness[mine])
            evidence = pairs + np.log(shares)
            chosen = evidence.argmax() if proposed is None else min(proposed[index], count - 1)
            support, own = evidence[chosen], closeness[chosen]
            evidence[chosen], closeness[chosen] = UNRELATED + np.log(_SPARE_VOTES / count), 0
            rows.append(
                (chosen, support - evidence.max(), pairs[chosen], own, closeness.max(), scores[0])
            )
        classes, *measures = np.array(rows).reshape(-1, len(_Calls._fields)).T
        return _Calls(classes.astype(np.int64), *measures)

    def _features(self, calls: _Calls) -> Floats:
        typical = self.typical[calls.classes]
        return np.column_stack(
            [
                np.ones(len(typical)),
                np.arcsinh(calls.margins / 2),
                (calls.closeness - calls.rivalry).clip(-0.3, 0.3),
                calls.closeness,
                ((typical - calls.closeness) / typical.clip(min=0.1)).clip(0, 1),
                np.arcsinh(calls.best_scores.clip(-_CLEAR, _CLEAR) / 3),
            ]
        )


def _logistic_fit(features: Floats, outcomes: NDArray[np.bool_], shares: Floats) -> Floats:
    """The most probable weights. Each step is damped, as the cases are often separable."""
    weights = _PRIOR_WEIGHTS.copy()
    for _ in range(_NEWTON_STEPS):
        chances = expit(features @ weights)
        slope = features.T @ (shares * (outcomes - chances))
        slope -= _PRIOR_PRECISIONS * (weights - _PRIOR_WEIGHTS)
        curvature = features.T @ (features * (shares * chances * (1 - chances))[:, None])
        step = np.linalg.solve(curvature + np.diag(_PRIOR_PRECISIONS), slope)
        weights += step / max(np.abs(features @ step).max() / 3, 1)
    return weights
