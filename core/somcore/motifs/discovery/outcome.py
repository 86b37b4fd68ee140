"""What the consensus decides about one pattern."""

import math
from dataclasses import dataclass
from enum import StrEnum

from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.enrichment.scorer import Floats


class Reason(StrEnum):
    """Why an enriched pattern is not called a motif."""

    RUN = "a run of one letter or short word, which only a control can show to be bound"
    REPEAT = "part of a longer repeat: its sites stay alike beyond its ends"
    COPIES = "part of a longer repeat: its sites lie in stretches that copy each other"
    VARIANT = "a variant of a reported motif"
    IN_CONTROL = "not clearly commoner than in the control"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A pattern that the consensus has judged.

    Attributes
    ----------
    sites
        The called sites, weighted by their confidence.
    matrix, weights
        The frequencies to report, and the scores by which the control's windows are compared.
    evidence
        Minus the log of its p-value.
    reason
        Why it is set aside, or None for a motif.
    """

    sites: Alignment
    matrix: Floats
    weights: Floats
    evidence: float
    reason: Reason | None = None

    @property
    def significant(self) -> bool:
        return self.evidence > -math.log(SIGNIFICANT)
