"""What both kinds of search are given, and what they give back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from somcore.motifs.discovery.corpus import Corpus
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.windows import Windows


@dataclass(frozen=True, kw_only=True)
class Search:
    """The sequences to search, and how.

    Attributes
    ----------
    given
        Matrices to start from, besides those that the search makes.
    maps
        The settings of each map whose nodes are starts, among few sequences.
    starts
        How many starts are polished for each pick, as a multiple of the usual number.
    """

    corpus: Corpus
    control: Corpus | None
    widths: range
    given: Sequence[Floats] = ()
    maps: Sequence[dict[str, Any]] = ()
    starts: float = 1.0
    seed: int = 0


class Reason(StrEnum):
    """Why an enriched pattern is not called a motif."""

    RUN = "a run of one letter or short word, which only a control can show to be bound"
    REPEAT = "part of a longer repeat: its sites stay alike beyond its ends"
    COPIES = "part of a longer repeat: its sites lie in stretches that copy each other"
    VARIANT = "a variant of a reported motif"
    IN_CONTROL = "not clearly commoner than in the control"


class Pick(NamedTuple):
    """The best pattern that was left.

    Attributes
    ----------
    sites
        In all the records, each with the probability that it is one.
    evidence
        Minus the log of its p-value.
    reason
        Why it is no motif, or None.
    fitted
        Frequencies against even letters, if any were fitted that do better than those of the sites.
    """

    sites: Windows
    evidence: float
    reason: Reason | None = None
    fitted: Floats | None = None
