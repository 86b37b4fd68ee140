"""What a polished motif is worth, given the control, and whether it is new."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from somcore.motifs.discovery.alignment import Alignment, Codes, Floats
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.discovery.weighing.calibration import calibrated
from somcore.motifs.discovery.weighing.modelled import Modelled
from somcore.motifs.discovery.weighing.polish import Polisher
from somcore.motifs.likeness import overlaps

# No background is exact, and over many thousands of sites even blank columns gain from its errors.
# So each letter that the sites cover, beyond the first few thousand, pays this many nats.
MISFIT, FREE_LETTERS = 0.005, 5000
ALIKE = 0.8  # The cosine from which one matrix is a part of another.
# Motifs are ranked by a weighted sum, since the bound is harsh on weak motifs and the leave-one-out
# fit is kind to chance ones; and of two that are close, the one that is spread evenly over more of
# the input is more often the one that is sought. experiments/fit_ranking.py fits the weights.
MERIT_WEIGHTS = {
    "bound": 0.75,
    "fit": 0.2,
    "log sites": 2.0,
    "log occupancy": 4.5,
    "log further": -2.0,
}
# In nats. The second way to be significant against a control gets a twentieth of the error rate;
# and its test of rates pays for the choice among the input's true patterns and for their fitting.
DOUBT, CHOICE = math.log(20), 6.0
HIDDEN_FROM = 0.2  # The probability from which a reported motif's window is hidden.
RATE_ROUNDS = 12  # Of expectation and maximisation, for the rate in the control.
RATES = 9  # So many rates, from the control's to the input's, are tried as the one that both share.


@dataclass(frozen=True, eq=False)
class Verdict:
    """A polished motif's worth.

    Attributes
    ----------
    evidence, without_control
        Minus the log of its p-value, and what that would be without the control.
    terms, explained
        What `MERIT_WEIGHTS` weighs, and the log likelihood ratio that the control accounts for.
    """

    motif: Alignment
    evidence: float
    without_control: float
    terms: Floats
    explained: float

    @cached_property
    def merit(self) -> float:
        return float(self.terms @ [*MERIT_WEIGHTS.values()]) - self.explained

    @property
    def significant(self) -> bool:
        return self.evidence > -math.log(SIGNIFICANT)


class Judge:
    """Gives verdicts on motifs in one corpus, with its control if there is one."""

    def __init__(self, polisher: Polisher, control: Modelled | None) -> None:
        self.polisher, self._control_corpus = polisher, control
        self._control = polisher.on(control) if control and control.bases else None

    def __call__(self, motif: Alignment) -> Verdict:
        polisher = self.polisher
        prediction = polisher.predict(motif)
        scored = polisher.ratios(motif, prediction, left_out=1.0)
        fit = polisher.posterior(motif, *scored)[1]
        explained = (
            self._explained(self._control, motif, prediction, scored) if self._control else 0.0
        )
        sites = motif.weights.sum()
        terms = np.array(
            [motif.evidence, fit, *np.log([sites + 1e-9, motif.occupancy, motif.further])]
        )
        bound = motif.evidence - MISFIT * max(sites * motif.width - FREE_LETTERS, 0)
        alone = calibrated(bound, polisher.corpus)
        # It is a finding if what the control leaves of the bound is still beyond chance; or else if
        # the pattern is beyond doubt, and the two rates differ.
        commoner = min(alone - DOUBT, fit - explained - CHOICE)
        evidence = max(calibrated(bound - explained, polisher.corpus), commoner)
        return Verdict(motif, evidence, alone, terms, explained)

    def without(self, motif: Alignment) -> "Judge":
        """A judge of what is left once this motif's sites are hidden."""
        corpus = self.polisher.corpus.hiding(motif.codes[motif.weights > HIDDEN_FROM], motif.width)
        return Judge(self.polisher.on(corpus), self._control_corpus)

    def _explained(
        self, control: Polisher, motif: Alignment, prediction: Floats, scored: tuple[Codes, Floats]
    ) -> float:
        """The log likelihood ratio that the motif gives at a rate that it shares with the control.

        The control's own rate is only an estimate. So higher ones are tried too, and each is
        charged with how much worse it fits the control.
        """
        in_control, usual = control.ratios(motif, prediction, left_out=0.0), motif
        for _ in range(RATE_ROUNDS):
            weights, _, occupied, eligible = control.posterior(usual, *in_control)
            further = (max(weights.sum() - occupied, 0) + motif.further) / (occupied + 1)
            usual = replace(usual, occupancy=(occupied + 0.5) / (eligible + 1), further=further)
        longer = _mean_length(self.polisher.corpus) / _mean_length(control.corpus)
        usual = _scaled(usual, longer)
        occupancies = np.geomspace(min(usual.occupancy, motif.occupancy), motif.occupancy, RATES)
        furthers = np.geomspace(min(usual.further, motif.further), motif.further, RATES)
        fits = []
        for occupancy, further in zip(occupancies.tolist(), furthers.tolist(), strict=True):
            shared = replace(motif, occupancy=occupancy, further=further)
            control_fit = control.posterior(_scaled(shared, 1 / longer), *in_control)[1]
            fits.append((self.polisher.posterior(shared, *scored)[1], control_fit))
        input_fits, control_fits = np.transpose(fits)
        return max(float((input_fits + control_fits).max() - control_fits.max()), 0.0)


def _scaled(motif: Alignment, longer: float) -> Alignment:
    """The motif as often as it would be in sequences so many times longer."""
    occupancy = -math.expm1(longer * math.log1p(-motif.occupancy))
    return replace(motif, occupancy=min(occupancy, 1 - 1e-6), further=motif.further * longer)


def are_alike(first: Floats, second: Floats, both_strands: bool) -> bool:
    """Whether the fainter of two matrices, each less the composition, is a part of the other."""
    part, whole = sorted([first, second], key=np.linalg.norm)
    under = overlaps(whole**2, np.ones_like(part))
    lengths = np.sqrt(under) * np.linalg.norm(part)
    strands = [part, part[::-1, ::-1]] if both_strands else [part]
    return any((overlaps(whole, each) > ALIKE * lengths).any() for each in strands)


def _mean_length(corpus: Modelled) -> float:
    return corpus.bases / np.count_nonzero(corpus.segments[:, 2])
