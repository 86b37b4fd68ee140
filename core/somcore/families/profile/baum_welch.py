"""Cross-validated Baum-Welch: a sequence meets only profiles that were estimated without it.

A profile has so many parameters that it would otherwise keep whatever it was first given. So the
sequences are dealt into parts, and each neuron holds its expected counts part by part.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, faintest_score, significant_score
from somcore.families.profile import seeding
from somcore.families.profile.profiles import Prior, Profile, ProfileNeurons
from somcore.lattice import Lattice
from somcore.threads import Mapper

_PARTS = 4
_NEGLIGIBLE_PULL = 0.005


@dataclass
class BaumWelch:
    """One map in training.

    Attributes
    ----------
    has_kin
        Which sequences are known to have a relative among the others, and so are no strangers.
    is_faint
        Whether most sequences matched no neuron significantly when this was last assessed.
    faintest, significant
        Once strangers are set aside: the score that it takes to belong, and which sequences match
        a neuron significantly.
    """

    sequences: Encoded
    prior: Prior
    has_kin: NDArray[np.bool_]
    lattice: Lattice
    mapper: Mapper
    is_faint: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._neurons = range(len(self.lattice))
        self._belongs = np.ones(len(self.sequences), bool)

    def start(self, points: Floats, sigma: float, random: np.random.Generator) -> None:
        """Begin afresh, with the sequences that lie together in ``points`` on one neuron."""
        self._winners = seeding.spread_over(self.lattice, points, self._belongs, random)
        self._pulls = self.lattice.neighbourhood(sigma) if sigma else np.eye(len(self.lattice))
        dealt = np.argsort(self._winners, kind="stable")
        self._parts = [dealt[part::_PARTS].copy() for part in range(min(_PARTS, len(dealt)))]
        self._counts = list(self.mapper(lambda n: self._first_counts(n, points), self._neurons))

    def epoch(self) -> Floats:
        """Reassign and recount every part. Returns (sequences, neurons) cross-validated scores."""
        scores = np.empty((len(self.sequences), len(self.lattice)))
        for number, part in enumerate(self._parts):
            neurons = self._estimate([np.delete(counts, number, 0) for counts in self._counts])
            scores[part] = neurons.log_odds(self.sequences.take(part), self.mapper)
            self._winners[part] = scores[part].argmax(axis=1)
            for counts, new in zip(self._counts, self._recount(neurons, part), strict=True):
                counts[number] = new
        return scores

    def assess(self, scores: Floats) -> None:
        self.is_faint = bool(np.median(scores.max(axis=1)) < significant_score(len(self.lattice)))

    def set_strangers_aside(self, scores: Floats) -> None:
        """From now on learn only from what belongs.

        Strangers would otherwise take up neurons, which would learn them by heart.
        """
        evidence = self._evidence(scores)
        self.faintest = faintest_score(evidence, len(self.lattice))
        self.significant = self.has_kin | (evidence >= significant_score(len(self.lattice)))
        self._belongs = self.has_kin | (evidence >= self.faintest)

    def neurons(self) -> ProfileNeurons:
        return self._estimate(self._counts)

    def finish(self) -> ProfileNeurons:
        """The neurons after one last step, on all parts at once."""
        everything = np.arange(len(self.sequences))
        return self._estimate([new[None] for new in self._recount(self.neurons(), everything)])

    def _evidence(self, scores: Floats) -> Floats:
        evidence = scores.max(axis=1) - self.neurons().bias(self.sequences, self._winners)
        # Aligned to each other for long enough, even strangers come to echo each other. A real
        # family also shows in a plain comparison of its best member with the rest.
        for neuron in np.unique(self._winners):
            won = np.flatnonzero(self._winners == neuron)
            best = won[evidence[won].argmax()]
            others = won if len(won) > 1 else np.flatnonzero(self._belongs)
            pairs = self.prior.around(self.sequences[best]).log_odds(self.sequences, others)
            if (plain := pairs[others != best].max(initial=0)) < significant_score(1):
                evidence[won] = evidence[won].clip(max=plain)
        return evidence

    def _first_counts(self, neuron: int, points: Floats) -> Floats:
        gaps = self.lattice.squared_distances[neuron, self._winners]
        # A neuron that has no sequences borrows the nearest ones.
        members = np.flatnonzero(self._belongs & (gaps == gaps[self._belongs].min()))
        founder = seeding.founder(self.sequences, members, points, self.prior)
        profile = self.prior.around(self.sequences[founder])
        profile = self.prior.estimate(
            profile.counts(self.sequences, members, np.ones(len(members)))
        )
        return np.array([self._count(neuron, profile, part) for part in self._parts])

    def _estimate(self, counts_by_part: list[Floats]) -> ProfileNeurons:
        profiles = tuple(self.prior.estimate(counts.sum(axis=0)) for counts in counts_by_part)
        return ProfileNeurons(self.sequences.letters, self.prior.background, profiles)

    def _recount(self, neurons: ProfileNeurons, chosen: Indices) -> Iterator[Floats]:
        return self.mapper(lambda n: self._count(n, neurons.profiles[n], chosen), self._neurons)

    def _count(self, neuron: int, profile: Profile, chosen: Indices) -> Floats:
        chosen = chosen[self._belongs[chosen]]
        chosen = chosen[self._pulls[neuron, self._winners[chosen]] > _NEGLIGIBLE_PULL]
        if not self.is_faint:  # Forced into line, unrelated neighbours only echo the profile.
            guests = np.flatnonzero(self._winners[chosen] != neuron)
            chosen = np.delete(chosen, guests[profile.log_odds(self.sequences, chosen[guests]) < 0])
        # A neighbour counts as if it were no larger, so a small family keeps its neuron.
        hits = np.bincount(self._winners, minlength=len(self.lattice)).clip(min=1)
        pulls = self._pulls[neuron] * np.minimum(hits[neuron] / hits, 1)
        return profile.counts(self.sequences, chosen, pulls[self._winners[chosen]])
