"""Labelling new sequences from labelled ones, with the chance that each label is right.

A label's evidence is the score of its closest example, which decides among close relatives, plus
the log of its share of the best neurons' votes, which decides among remote ones. Close examples are
sought on the best neurons, and for an outlier, which those can mislead, all over the map.

The confidence is a logistic regression, fitted for each map on three kinds of case: examples judged
without themselves, examples judged without their whole class, and shuffled sequences.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, Neurons, significant_score
from somcore.families.profile.profiles import MAX_COLUMNS, Prior, aligned_row
from somcore.families.profile.scoring import rough_scores
from somcore.threads import Mapper

_COMPARED, _COMPARED_ALIGNED = 32, 160  # Examples from the best neurons; aligned ones cost little.
_RIVALS, _COMPARED_PER_RIVAL = 3, 6  # So that the next best labels are heard too.
_CLEAR = 60.0  # Nats. Beside such a match, neurons that are not significant need no second look.
_UNRELATED = -6.0  # About what an unrelated example scores.
_SPARE_VOTES = 0.2  # Of each neuron, shared by all labels.
# An outlier is less close than is typical of its label, or than the first of these; but not if its
# closest example scores the second, in nats.
_FAINT_CLOSENESS, _CLOSE_SCORE = 0.03, 150.0
_MOST_SEARCHED, _SEARCHED_CELLS = 2500, 2e8  # Examples; their squared lengths on each strand.
_SEARCHED_AT_ONCE = 256
_LOW_QUANTILE = 0.1
_FEWEST_FOR_TYPICAL = 5
_MOST_WITHHELD = 250
# The shares of new sequences that are assumed to be of an unseen class, and of no family at all.
_UNSEEN_SHARE, _STRANGER_SHARE = 0.1, 0.1
# The regression's weights before any data, in the order of `_features`, and how firmly they hold.
_PRIOR_WEIGHTS = np.array([-2.0, 1.0, 5.0, 1.0, -8.0, 0.5])
_PRIOR_PRECISIONS = np.array([0.1, 1.0, 0.01, 0.05, 0.05, 1.0])
_NEWTON_STEPS = 25


class Verdicts(NamedTuple):
    """Each sequence's class number, and the chance that it is right."""

    classes: Indices
    confidences: Floats


class _Queries(NamedTuple):
    """Prepared sequences with their neurons' scores. In the other arrays, -1 stands for none.

    ``proposed`` is the class to judge in place of the best. ``selves`` is the example that a
    sequence is, and ``hidden`` a class whose examples it may not see.
    """

    sequences: Encoded
    scores: Floats
    proposed: Indices
    selves: Indices
    hidden: Indices

    @classmethod
    def of(cls, sequences: Encoded, scores: Floats, proposed: Indices | None = None) -> Self:
        none = np.full(len(sequences), -1)
        return cls(sequences, scores, none if proposed is None else proposed, none, none)

    def take(self, which: Indices) -> "_Queries":
        return _Queries._make([self.sequences.take(which), *(array[which] for array in self[1:])])


class _Calls(NamedTuple):
    """For each sequence, a class and what speaks for it.

    ``margins`` are nats over the next best class. ``closeness`` is the closest example's score as a
    share of ``self_scores``, and ``best_scores`` are those of the best neuron.
    """

    classes: Indices
    margins: Floats
    closeness: Floats
    self_scores: Floats
    best_scores: Floats


@dataclass(frozen=True)
class Labeller:
    """The labelled examples, and the fitted confidence.

    Attributes
    ----------
    examples, guides, neurons, classes
        Each example as `aligned_row` gives it, and its guide, neuron and class. Maps of fully
        connected HMMs compare no letters, and have ``examples`` of None.
    searched
        The first examples by `by_turns`, unaligned, for outliers to be compared with. None if
        the classes are only the map's clusters.
    typical
        (classes,): a closeness that nine in ten of each class's members reach.
    """

    background: Floats
    examples: Encoded | None
    searched: Encoded | None
    guides: Indices
    neurons: Indices
    classes: Indices
    typical: Floats
    weights: Floats

    @classmethod
    def fit(
        cls, models: Neurons, examples: Encoded, scores: Floats, neurons: Indices, classes: Indices,
        decoys: tuple[Encoded, Floats], proposed: Indices | None = None, mapper: Mapper = map,
    ) -> tuple[Self, Verdicts]:  # fmt: skip
        """Also judges each example without itself. ``scores`` should be cross-validated.

        ``decoys`` are sequences of no class, with their scores. ``proposed`` is as for `judge`.
        """
        kept = searched = None
        if models.kind == "profile":
            rows = [aligned_row(examples, index) for index in range(len(examples))]
            kept = Encoded.joined(rows, examples.letters, examples.both_strands)
        if kept is not None and proposed is None:  # Only a choice of class repays a search.
            turns = by_turns(classes)[:_MOST_SEARCHED]
            lengths = examples.lengths[turns].clip(max=MAX_COLUMNS)
            cells = np.cumsum(lengths**2) * len(examples.strands)
            searched = examples.pieces(turns[cells <= _SEARCHED_CELLS], 0, MAX_COLUMNS)
        typical, everyone = np.zeros(classes.max() + 1), np.arange(len(examples))
        self = cls(
            models.background, kept, searched, examples.guide, neurons, classes, typical,
            _PRIOR_WEIGHTS,
        )  # fmt: skip
        queries = _Queries.of(examples, scores, proposed)._replace(selves=everyone)
        calls = self._weigh(queries)
        right = calls.classes == classes
        typical[:] = np.quantile(calls.closeness, _LOW_QUANTILE)
        for number in np.flatnonzero(np.bincount(classes[right]) >= _FEWEST_FOR_TYPICAL):
            members = right & (classes == number)
            typical[number] = np.quantile(calls.closeness[members], _LOW_QUANTILE)

        calls = self._with_outliers_revisited(queries, calls, mapper)
        right = calls.classes == classes

        cases = [(calls, 1.0), (self._call(_Queries.of(*decoys), mapper), _STRANGER_SHARE)]
        if len(np.unique(classes)) > 1:
            # Each class is withheld about as often, since unseen ones are seldom the largest.
            order = np.random.default_rng(0).random(len(classes)) * np.bincount(classes)[classes]
            unseen = _Queries.of(examples, scores)._replace(selves=everyone, hidden=classes)
            unseen = unseen.take(order.argsort()[:_MOST_WITHHELD])
            cases.append((self._call(unseen, mapper), _UNSEEN_SHARE))
        features = np.vstack([self._features(case) for case, _ in cases])
        counts = [len(case.classes) for case, _ in cases]
        shares = np.repeat([share * counts[0] for _, share in cases] / np.array(counts), counts)
        outcomes = np.pad(right, (0, len(features) - len(right)))
        self = replace(self, weights=_logistic_fit(features, outcomes, shares))
        return self, self._verdicts(calls)

    def judge(
        self, sequences: Encoded, scores: Floats, proposed: Indices | None = None,
        mapper: Mapper = map,
    ) -> Verdicts:  # fmt: skip
        """The best class of each prepared sequence; or, if given, the ``proposed`` one."""
        return self._verdicts(self._call(_Queries.of(sequences, scores, proposed), mapper))

    def arrays(self) -> dict[str, NDArray[Any]]:
        table = np.column_stack([self.guides, self.neurons, self.classes])
        arrays: dict[str, NDArray[Any]] = {"examples": table}
        for name, texts in {"example": self.examples, "searched": self.searched}.items():
            if texts is not None:
                arrays |= {f"{name}_codes": texts.codes, f"{name}_starts": texts.starts}
        return arrays | {"typical": self.typical, "confidence_weights": self.weights}

    @classmethod
    def from_arrays(cls, models: Neurons, both_strands: bool, arrays: Mapping[str, Any]) -> Self:
        """Undo `arrays`. Kernels check no bounds, so what does not fit raises `ValueError` here."""
        guides, neurons, classes = arrays["examples"].astype(np.int64).T
        typical, weights = arrays["typical"], arrays["confidence_weights"]
        fits = weights.shape == _PRIOR_WEIGHTS.shape and min(neurons.min(), classes.min()) >= 0
        fits &= neurons.max() < len(models) and typical.shape == (classes.max() + 1,)
        examples = searched = None
        if models.kind == "profile":
            examples = _stored(arrays, "example", models.letters, both_strands)
            fits &= len(examples) == len(classes)
        if "searched_codes" in arrays:
            searched = _stored(arrays, "searched", models.letters, both_strands)
            fits &= examples is not None and len(searched) <= len(classes)
        if not fits:
            raise ValueError("the examples do not fit the map")
        return cls(
            models.background, examples, searched, guides, neurons, classes, typical, weights
        )

    def _verdicts(self, calls: _Calls) -> Verdicts:
        return Verdicts(calls.classes, _logistic(self._features(calls) @ self.weights))

    def _features(self, calls: _Calls) -> Floats:
        typical = self.typical[calls.classes]
        shortfalls = ((typical - calls.closeness) / typical.clip(min=0.1)).clip(0, 1)
        relative_margins = (calls.margins / calls.self_scores).clip(-0.3, 0.3)
        return np.column_stack(
            [
                np.ones(len(typical)),
                np.arcsinh(calls.margins / 2),
                relative_margins * (self.examples is not None),
                calls.closeness,
                shortfalls,
                np.arcsinh(calls.best_scores.clip(max=_CLEAR) / 3),
            ]
        )

    def _call(self, queries: _Queries, mapper: Mapper) -> _Calls:
        return self._with_outliers_revisited(queries, self._weigh(queries), mapper)

    def _with_outliers_revisited(self, queries: _Queries, calls: _Calls, mapper: Mapper) -> _Calls:
        """An outlier's alignment to its guide is often wrong, so each pair is aligned afresh."""
        least = self.typical[calls.classes].clip(_FAINT_CLOSENESS, _CLOSE_SCORE / calls.self_scores)
        outliers = np.flatnonzero(calls.closeness < least)
        if self.searched is None or not outliers.size:
            return calls
        unaligned = queries.sequences.pieces(outliers, 0, MAX_COLUMNS)
        queries = queries.take(outliers)._replace(sequences=unaligned)
        revised = self._weigh(queries, self._search(unaligned, self.searched, mapper))
        for old, new in zip(calls, revised, strict=True):
            old[outliers] = new
        return calls

    def _search(self, sequences: Encoded, searched: Encoded, mapper: Mapper) -> Floats:
        """(sequences, searched examples): rough scores."""
        scores, order = np.empty((len(sequences), len(searched))), searched.lengths.argsort()
        for part in np.array_split(order, 1 + len(order) // _SEARCHED_AT_ONCE):
            profiles = [self._prior.around(searched, number) for number in part]
            scores[:, part] = rough_scores(profiles, sequences, mapper)
        return scores

    def _weigh(self, queries: _Queries, searches: Floats | None = None) -> _Calls:
        """``searches``, from `_search`, take the place of the best neurons' examples."""
        sequences, count, rows = queries.sequences, len(self.typical), []
        votes = np.zeros((queries.scores.shape[1], count))
        np.add.at(votes, (self.neurons, self.classes), 1)
        leading, sizes = votes.argmax(axis=1), votes.sum(axis=1)
        for index, (scores, proposed, itself, hidden) in enumerate(zip(*queries[1:], strict=True)):
            scores = np.where((leading == hidden) | (sizes == 0), -1e9, scores)
            posterior = np.exp(scores - scores.max())
            shares = posterior @ votes + _SPARE_VOTES / count
            if itself >= 0:
                shares[self.classes[itself]] -= posterior[self.neurons[itself]]
            pairs, self_score = np.full(count, _UNRELATED), 1.0
            if self.examples is not None:
                row = aligned_row(sequences, index)
                self_score = max(self._log_odds[row, row].sum(), 1.0)
                if searches is None:
                    compared = self._candidates(scores, leading, sequences.guide[index] >= 0)
                    compared = compared[self._is_visible(compared, itself, hidden)]
                    pair_scores = self._compare(sequences, index, row, self.examples, compared)
                else:
                    searched = self._turns[: searches.shape[1]]
                    visible = self._is_visible(searched, itself, hidden)
                    compared, pair_scores = searched[visible], searches[index, visible]
                np.maximum.at(pairs, self.classes[compared], pair_scores)
            evidence, closeness = pairs + np.log(shares), pairs.clip(min=0) / self_score
            if hidden >= 0:
                evidence[hidden] = -np.inf
            chosen = evidence.argmax() if proposed < 0 else proposed
            support, evidence[chosen] = evidence[chosen], -np.inf
            # With no rival left, an unseen class is as near the withheld one as the chosen one.
            if np.isinf(rival := evidence.max()):
                rival = support if hidden >= 0 else _UNRELATED + np.log(_SPARE_VOTES)
            rows.append((chosen, support - rival, closeness[chosen], self_score, scores.max()))
        classes, *measures = np.array(rows).reshape(-1, len(_Calls._fields)).T
        return _Calls(classes.astype(np.int64), *measures)

    def _is_visible(self, examples: Indices, itself: int, hidden: int) -> NDArray[np.bool_]:
        return (examples != itself) & (self.classes[examples] != hidden)

    def _candidates(self, neuron_scores: Floats, leading: Indices, is_aligned: bool) -> Indices:
        order = np.argsort(-neuron_scores, kind="stable")
        least = significant_score(1) if neuron_scores[order[0]] > _CLEAR else -1e6
        wanted, chosen, heard = _COMPARED_ALIGNED if is_aligned else _COMPARED, [], set[int]()
        for neuron in order[neuron_scores[order] > least].tolist():
            members = self._members.get(neuron, self.neurons[:0])
            if wanted > 0:
                chosen.append(members[: 4 * _COMPARED_ALIGNED if is_aligned else 4 * _COMPARED])
                wanted -= len(members)
            elif len(heard) >= _RIVALS:
                break
            elif leading[neuron] not in heard:
                chosen.append(members[:_COMPARED_PER_RIVAL])
            heard.add(leading[neuron])
        return np.concatenate([self.neurons[:0], *chosen])

    def _compare(
        self, sequences: Encoded, index: int, row: NDArray[np.uint8], examples: Encoded,
        compared: Indices,
    ) -> Floats:  # fmt: skip
        """One sequence's scores against some examples. ``row`` is its `aligned_row`."""
        guide = sequences.guide[index]
        log_odds, scores = self._log_odds[row], np.empty(len(compared))
        aligned = (self.guides[compared] == guide) & (examples.lengths[compared] == len(row))
        aligned &= guide >= 0
        if aligned.any():
            windows = np.lib.stride_tricks.sliding_window_view(examples.codes, len(row))
            places = windows[examples.starts[compared[aligned]]] + self._offsets[: len(row)]
            scores[aligned] = log_odds.take(places).sum(axis=1)
        if not aligned.all():
            profile = self._prior.around(sequences, index)
            scores[~aligned] = profile.by_strand(examples, compared[~aligned]).max(axis=0)
        return scores

    @cached_property
    def _prior(self) -> Prior:
        assert self.examples is not None
        return Prior.of(self.examples.letters, self.background)

    @cached_property
    def _log_odds(self) -> NDArray[np.float32]:
        """Of each pair of letters; 0 if either is unknown."""
        return np.pad(np.log(self._prior.substitutions / self.background, dtype=np.float32), (0, 1))

    @cached_property
    def _offsets(self) -> Indices:
        assert self.examples is not None
        return np.arange(self.examples.lengths.max()) * len(self._log_odds)

    @cached_property
    def _turns(self) -> Indices:
        return by_turns(self.classes)

    @cached_property
    def _members(self) -> dict[int, Indices]:
        return {n: np.flatnonzero(self.neurons == n) for n in np.unique(self.neurons).tolist()}


def by_turns(classes: Indices) -> Indices:
    """The labelled items: the first of each class, then the second of each, and so on."""
    labelled = np.flatnonzero(classes >= 0)
    order = labelled[np.argsort(classes[labelled], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(ranks, kind="stable")]


def _stored(arrays: Mapping[str, Any], name: str, letters: str, both_strands: bool) -> Encoded:
    codes = arrays[f"{name}_codes"].astype(np.uint8).ravel()
    starts = arrays[f"{name}_starts"].astype(np.int64).ravel()
    is_whole = (starts[0], starts[-1]) == (0, len(codes)) and np.diff(starts).min() > 0
    if not is_whole or codes.max() > len(letters):
        raise ValueError("the examples do not fit the map")
    return Encoded(letters, codes, starts, both_strands)


def _logistic(logits: Floats) -> Floats:
    return 0.5 + np.tanh(logits / 2) / 2


def _logistic_fit(features: Floats, outcomes: NDArray[np.bool_], shares: Floats) -> Floats:
    """The most probable weights. Each step is damped, as the cases are often separable."""
    weights = _PRIOR_WEIGHTS.copy()
    for _ in range(_NEWTON_STEPS):
        chances = _logistic(features @ weights)
        slope = features.T @ (shares * (outcomes - chances))
        slope -= _PRIOR_PRECISIONS * (weights - _PRIOR_WEIGHTS)
        curvature = features.T @ (features * (shares * chances * (1 - chances))[:, None])
        step = np.linalg.solve(curvature + np.diag(_PRIOR_PRECISIONS), slope)
        weights += step / max(np.abs(features @ step).max() / 3, 1)
    return weights
