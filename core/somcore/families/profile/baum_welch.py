"""Cross-validated Baum-Welch: a sequence meets only profiles that were estimated without it.

A profile has so many parameters that it would otherwise keep whatever it was first given. So the
sequences are dealt into parts, and each neuron holds its expected counts part by part.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from somcore.families.neurons import Floats, Indices, faintest_score, significant_score
from somcore.families.profile import seeding
from somcore.families.profile.neurons import ProfileNeurons
from somcore.families.profile.profiles import Profile
from somcore.families.profile.scoring import all_counts
from somcore.families.profile.training_set import TrainingSet
from somcore.lattice import Lattice
from somcore.threads import Mapper

_PARTS = 4
_NEGLIGIBLE_PULL = 0.05


@dataclass
class BaumWelch:
    """One map in training.

    Attributes
    ----------
    has_kin
        Which sequences are known to have a relative among the others, and so are no strangers.
    winners
        Each sequence's neuron.
    faintest, significant
        Once strangers are set aside: the score that it takes to belong, and which sequences match
        a neuron significantly.
    """

    corpus: TrainingSet
    has_kin: NDArray[np.bool_]
    lattice: Lattice
    random: np.random.Generator
    mapper: Mapper
    winners: Indices = field(init=False)
    belongs: NDArray[np.bool_] = field(init=False)

    def __post_init__(self) -> None:
        self.sequences, self.prior = self.corpus.sequences, self.corpus.prior
        self.belongs = np.ones(len(self.sequences), bool)

    def start(self, winners: Indices, centrality: Floats, sigma: float) -> None:
        """Begin afresh. Each sequence is on the given neuron, and has its ``centrality`` there."""
        self.winners = winners.copy()
        self._pulls = self.lattice.neighbourhood(sigma) if sigma else np.eye(len(self.lattice))
        dealt = np.lexsort((self.random.random(len(winners)), winners))
        self._parts = [dealt[part::_PARTS].copy() for part in range(min(_PARTS, len(dealt)))]
        firsts = self._first_profiles(centrality)
        # No scores say yet which neighbours are relatives. Windows need them all, however faint.
        self._recognised = np.full(
            (len(self.sequences), len(self.lattice)), self.corpus.in_register
        )
        by_part = [self._recount(firsts, part) for part in self._parts]
        self._counts = [np.array(counts) for counts in zip(*by_part, strict=True)]

    def epoch(self, *, reassign: bool = True) -> Floats:
        """Score, reassign and recount each part in turn. Returns the cross-validated scores."""
        scores = np.empty((len(self.sequences), len(self.lattice)))
        for number, part in enumerate(self._parts):
            neurons = self._estimate(np.delete(one, number, 0).sum(axis=0) for one in self._counts)
            scores[part] = neurons.scores(self.sequences.take(part), self.mapper)
            if reassign:
                self.winners[part] = scores[part].argmax(axis=1)
            # Forced into line, an unrelated neighbour would only echo the profile.
            self._recognised[part] = (scores[part] > 0) | self.corpus.in_register
            recounted = self._recount(neurons.profiles, part)
            for counts, new in zip(self._counts, recounted, strict=True):
                counts[number] = new
        return scores

    def set_strangers_aside(self, scores: Floats) -> None:
        """From now on, train only on the sequences that belong to some family.

        Strangers would otherwise take up neurons, which would learn them by heart.
        """
        evidence = self._evidence(scores)
        self.faintest = faintest_score(evidence, len(self.lattice))
        self.significant = self.has_kin | (evidence >= significant_score(len(self.lattice)))
        self.belongs = self.has_kin | (evidence >= self.faintest)

    def neurons(self) -> ProfileNeurons:
        return self._estimate(counts.sum(axis=0) for counts in self._counts)

    def _evidence(self, scores: Floats) -> Floats:
        winners = scores.argmax(axis=1)
        evidence = scores.max(axis=1) - self.neurons().bias(self.sequences, winners)
        # Aligned to each other for long enough, even strangers come to echo each other. A real
        # family also shows in a plain comparison of its best member with the rest.
        for neuron in np.unique(winners):
            won = np.flatnonzero(winners == neuron)
            if self.sequences.guide[leader := won[evidence[won].argmax()]] >= 0:
                continue
            others = won if len(won) > 1 else np.flatnonzero(self.belongs)
            pairs = self.prior.around(self.sequences, leader).log_odds(self.sequences, others)
            if (plain := pairs[others != leader].max(initial=0)) < significant_score(1):
                evidence[won] = evidence[won].clip(max=plain)
        return evidence

    def _first_profiles(self, centrality: Floats) -> Sequence[Profile]:
        everyone = np.flatnonzero(self.belongs)
        gaps = self.lattice.squared_distances[:, self.winners[everyone]]
        # A neuron that has no sequences borrows the nearest ones.
        members = gaps == gaps.min(axis=1, keepdims=True)
        founders = [seeding.founder(self.sequences, everyone[row], centrality) for row in members]
        profiles = [self.prior.around(self.sequences, founder) for founder in founders]
        self._guide_of = [profile.guide for profile in profiles]
        counts = all_counts(profiles, self.sequences, everyone, 1.0 * members, self.mapper)
        return self._estimate(counts).profiles

    def _estimate(self, counts: Iterable[Floats]) -> ProfileNeurons:
        profiles = tuple(map(self.prior.estimate, counts, self._guide_of))
        return ProfileNeurons(
            self.sequences.letters, self.prior.background, profiles, self.corpus.guides
        )

    def _recount(self, profiles: Sequence[Profile], part: Indices) -> list[Floats]:
        part, sequences = part[self.belongs[part]], self.sequences
        winners, hits = self.winners[part], np.bincount(self.winners, minlength=len(profiles))
        # A neighbour counts as if it were no larger, so a small family keeps its neuron.
        pulls = self._pulls * np.minimum(hits.clip(min=1)[:, None] / hits.clip(min=1), 1)
        weights = pulls[:, winners] * self._recognised[part].T
        weights[self._pulls[:, winners] < _NEGLIGIBLE_PULL] = 0
        weights[winners, np.arange(len(part))] = 1
        return all_counts(profiles, sequences, part, weights, self.mapper)
