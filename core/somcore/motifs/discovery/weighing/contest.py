"""Polishing the cells' candidates, and picking the best of them one after another."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from somcore.motifs.discovery import repeats
from somcore.motifs.discovery.alignment import Alignment, Floats
from somcore.motifs.discovery.outcome import Outcome, Reason
from somcore.motifs.discovery.seeds import softened
from somcore.motifs.discovery.settings import LARGE, SIGNIFICANT
from somcore.motifs.discovery.weighing.calls import call_sites
from somcore.motifs.discovery.weighing.judge import Judge, Verdict, are_alike

POLISHED, POLISHED_IF_LARGE = 40, 20  # So many candidates are polished.
DISTINCT_SHARE = 0.75  # At most this share of them are unlike each other; the rest are variants.
STRONG = 10.0  # A motif whose bound is above this is hidden while weaker ones are polished.
VARIANT = 0.15  # A candidate that agrees with a motif on this share of sites votes on them,
TEMPERATURE = 3.0  # with a weight that falls by a factor of e for this much less merit.
LEAST_VOTE = 0.02
SAME = 0.5  # One that agrees on this share is the same motif.
MORE_SITES = 0.2  # Known motifs have more second sites than their best-fitting ones suggest.
FAINT = 0.12  # Bits. End columns below this are trimmed.
SCORING_WEIGHT = 0.99  # The rest of the matrix that scores the control is the composition.
DUPLICATE = 0.3  # A record with no more than this share that is not copied.
IN_COPIES = 0.2  # A repeat has this share of its sites in copied stretches, beyond chance.
WIDESPREAD = 0.6  # In this share of the records, related flanks rather mean a wider motif.


class Contest:
    """Picks the best candidate, hides its sites, and judges the others again without them."""

    def __init__(self, judge: Judge, starts: Sequence[Alignment], count: int) -> None:
        self._judge, self._starts, self._count = judge, starts, count
        self._searched = judge.polisher
        self._whole = self._everywhere = judge.polisher.on(judge.polisher.corpus.with_copies())
        self._reported: list[Floats] = []
        self._stale: set[Verdict] = set()
        self._rejected: list[tuple[Verdict, Reason]] = []
        limit = max(
            POLISHED_IF_LARGE if judge.polisher.corpus.bases > LARGE else POLISHED, 4 * count
        )
        self.pool = list(map(judge, _polish_many(list(starts), judge, limit)))
        self._remove_repeats()

    def winners(self) -> list[Outcome]:
        """The motifs, significant ones first."""
        motifs: list[Outcome] = []
        while len(motifs) < self._count and (motif := self._next()):
            # A poor guess is dropped if the polish has taken it far from any cell's candidate.
            if (
                motif.significant
                or not motifs
                or any(start.finds(motif.sites) for start in self._starts)
            ):
                motifs.append(motif)
        return sorted(motifs, key=lambda motif: not motif.significant)

    def set_aside(self) -> list[Outcome]:
        """After `winners`: the distinct patterns that would be significant, but for some reason."""
        explained = [(each, Reason.IN_CONTROL) for each in self.pool if not each.significant]
        listed: list[tuple[Verdict, Reason]] = []
        for verdict, reason in sorted(
            self._rejected + explained, key=lambda each: -each[0].without_control
        ):
            is_new = all(verdict.motif.agreement(other.motif) < VARIANT for other, _ in listed)
            if is_new and verdict.without_control > -math.log(SIGNIFICANT):
                listed.append((verdict, reason))
        return [
            self._outcome(call_sites(each.motif), each.evidence, reason) for each, reason in listed
        ]

    def _remove_repeats(self) -> None:
        """A repeat's sites are hidden, unless most of the candidates that share them are motifs."""
        reasons = {verdict: self._objection(verdict.motif) for verdict in self.pool}
        self.pool = [verdict for verdict, reason in reasons.items() if reason is None]
        for verdict, reason in reasons.items():
            if reason is None:
                continue
            votes = [
                reasons[each] is None
                for each in reasons
                if each.motif.agreement(verdict.motif) >= SAME
            ]
            if 2 * sum(votes) <= len(votes):
                self._rejected.append((verdict, reason))
                if verdict.significant:
                    self._hide(verdict.motif)

    def _next(self) -> Outcome | None:
        while self.pool:
            best = max(self.pool, key=lambda each: (each.significant, each.merit))
            self.pool.remove(best)
            polisher = self._judge.polisher
            if best in self._stale:
                verdict = self._judge(polisher.settle(best.motif, frames=1))
                if reason := self._objection(verdict.motif):
                    self._rejected.append((verdict, reason))
                else:
                    self.pool.append(verdict)
                continue
            excess, both_strands = polisher.excess(best.motif), polisher.corpus.both_strands
            if any(are_alike(excess, other, both_strands) for other in self._reported):
                self._rejected.append((best, Reason.VARIANT))
                continue
            called = self.call(best)
            if len(called.codes) > 1:
                self.pool = [each for each in self.pool if each.motif.agreement(best.motif) < SAME]
                self._reported.append(excess)
                self._hide(best.motif)
                everywhere = self._everywhere.corpus.hiding(called.codes, called.width)
                self._everywhere = polisher.on(everywhere)
                return self._outcome(called, best.evidence)
        return None

    def _outcome(self, called: Alignment, evidence: float, reason: Reason | None = None) -> Outcome:
        corpus = self._whole.corpus
        matrix = corpus.frequencies(called.codes, called.width)
        weights = np.log(softened(matrix, corpus.composition, SCORING_WEIGHT) / corpus.composition)
        return Outcome(called, matrix, weights, evidence, reason)

    def _objection(self, motif: Alignment) -> Reason | None:
        if repeats.is_periodic(self._searched.excess(motif)):
            return Reason.RUN
        if motif.occupancy < WIDESPREAD and repeats.has_related_flanks(motif, self._whole.corpus):
            return Reason.REPEAT
        return Reason.COPIES if self._lies_in_copies(motif) else None

    def _lies_in_copies(self, motif: Alignment) -> bool:
        """By `IN_COPIES`, by three standard deviations, and by more than two sites."""
        corpus, whole = self._searched.corpus, self._whole
        if corpus.bases == whole.corpus.bases:
            return False
        codes, ratios = whole.ratios(motif, self._searched.predict(motif))
        segment = corpus.bounds[:, 0].searchsorted(codes >> 1, side="right") - 1
        usable, known = corpus.segments[:, 2], whole.corpus.segments[:, 2]
        original = usable > DUPLICATE * known  # A duplicate says nothing either way.
        weights = whole.posterior(motif, codes, ratios)[0] * original[segment]
        chance, sites = 1 - usable[original].sum() / max(known[original].sum(), 1), weights.sum()
        beyond = weights[corpus.hidden[(codes >> 1) + motif.width // 2]].sum() - chance * sites
        noise = math.sqrt(sites * chance * (1 - chance))
        return bool(beyond > max(IN_COPIES * (1 - chance) * sites, 3 * noise, 2.5))

    def _hide(self, motif: Alignment) -> None:
        self._judge = self._judge.without(motif)
        self._stale = set(self.pool)

    def call(self, verdict: Verdict) -> Alignment:
        """A candidate's sites, in copied stretches too, as it and its variants vote on them."""
        others = [each for each in self.pool if each is not verdict and each not in self._stale]
        variants = [
            verdict,
            *(each for each in others if each.motif.agreement(verdict.motif) > VARIANT),
        ]
        shares = np.exp([min(each.merit - variants[0].merit, 0) / TEMPERATURE for each in variants])
        voting = np.flatnonzero(shares > LEAST_VOTE)
        total = shares[voting].sum()
        votes = [(shares[each] / total, self._relocated(variants[each].motif)) for each in voting]
        return self._trimmed(call_sites(votes[0][1], votes))

    def _relocated(self, motif: Alignment) -> Alignment:
        codes, ratios = self._everywhere.ratios(motif, self._judge.polisher.predict(motif))
        motif = replace(motif, further=motif.further + MORE_SITES)
        weights = self._everywhere.posterior(motif, codes, ratios)[0]
        return replace(motif, codes=codes, weights=weights)

    def _trimmed(self, motif: Alignment) -> Alignment:
        """The motif less its faint end columns, which thousands of sites would otherwise keep."""
        polisher, first, last = self._everywhere, 0, motif.width - 1
        composition = polisher.corpus.composition
        frequencies = polisher.excess(motif) + composition
        bits = (frequencies * np.log2(frequencies / composition)).sum(axis=1)
        while last - first >= polisher.min_width and min(bits[first], bits[last]) < FAINT:
            first, last = (first + 1, last) if bits[first] < bits[last] else (first, last - 1)
        return motif.reframed(first, last - first + 1, palindrome=motif.palindrome)


def _polish_many(starts: list[Alignment], judge: Judge, limit: int) -> list[Alignment]:
    """Polish about ``limit`` starts: distinct ones first, then variants of those."""
    queue = list({(start.width, start.codes.tobytes()): start for start in starts}.values())
    motifs: list[Alignment] = []
    spare = []
    while queue and len(motifs) < DISTINCT_SHARE * limit:
        motifs.append(motif := judge.polisher.polish(queue.pop(0)))
        takes = [start for start in queue if start.finds(motif)]
        queue = [start for start in queue if start not in takes]
        if motif.evidence > STRONG:  # Weaker motifs would slide towards it.
            motifs += [judge.polisher.polish(start) for start in takes[: limit // 10]]
            judge = judge.without(motif)
        else:
            spare += takes
    spare.sort(key=starts.index)
    return motifs + [judge.polisher.polish(start) for start in spare[: max(limit - len(motifs), 0)]]
