"""From the candidates of many cells, of any finder, to a few distinct motifs and their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from somcore.motifs.candidates import Candidate, Sites
from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.copied import most_copied
from somcore.motifs.discovery.outcome import Outcome, Reason
from somcore.motifs.discovery.search import Search
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import ROUNDING, Shares
from somcore.motifs.enrichment.scorer import Floats


@dataclass(frozen=True, eq=False)
class Discovered:
    """A motif that came out of a sweep, or an enriched pattern that was set aside.

    Attributes
    ----------
    matrix
        (width, 4) frequencies of ACGT.
    sites, confidence
        Where it lies, and the probability that each is a site if the motif is real.
    evidence
        Minus the natural log of the p-value, without that one's limits.
    found_by
        For each cell, whether one of its candidates is this motif.
    input_share, control_share, fold
        The share of the input's sequences with a site; the share of the control's, or else of
        shuffles, with a window that scores as well; and their ratio.
    reason
        Why it was set aside, or None.
    """

    matrix: Floats
    sites: Sites
    confidence: Floats
    evidence: float
    found_by: NDArray[np.bool_]
    input_share: float
    control_share: float
    fold: float
    reason: Reason | None = None

    @property
    def p_value(self) -> float:
        """The chance of so good a motif, from the whole search, in sequences that have none."""
        return statistics.p_value(self.evidence)

    @property
    def significant(self) -> bool:
        """Whether the p-value is below 0.05."""
        return self.p_value < SIGNIFICANT

    @property
    def support(self) -> float:
        """The share of the cells that found it."""
        return float(self.found_by.mean())

    @property
    def sequences(self) -> int:
        """How many sequences have a site."""
        return len(np.unique(self.sites["sequence"]))


class Consensus(NamedTuple):
    """The motifs, significant ones first, and the enriched patterns that are not called motifs."""

    motifs: list[Discovered]
    set_aside: list[Discovered]


def combine(search: Search, cells: Sequence[Sequence[Candidate]], count: int) -> Consensus:
    """At most ``count`` motifs from each cell's ranked candidates."""
    ranked, starts = ranked_starts(search, cells)
    outcomes = search.referee.consensus(ranked, count)
    copied = most_copied(search.corpus, search.contrast)
    if copied and not any(copied.sites.finds(each.sites) for each in outcomes if each.significant):
        outcomes.append(copied)
    found = [_describe(each, search, starts) for each in outcomes if len(each.sites.codes) > 1]
    return Consensus(
        [each for each in found if each.reason is None], [each for each in found if each.reason]
    )


def ranked_starts(
    search: Search, cells: Sequence[Sequence[Candidate]]
) -> tuple[list[Alignment], list[list[Alignment]]]:
    """The candidates as alignments: all the cells' first ones and so on, and then cell by cell."""
    offered = [[each for each in cell if len(each.sites) > 1] for cell in cells]
    starts = [[search.alignment(candidate) for candidate in cell] for cell in offered]
    order = sorted(
        (rank, -candidate.score, number)
        for number, cell in enumerate(offered)
        for rank, candidate in enumerate(cell)
    )
    return [starts[cell][rank] for rank, _, cell in order], starts


def _describe(outcome: Outcome, search: Search, cells: list[list[Alignment]]) -> Discovered:
    called = outcome.sites
    sites = search.corpus.sites(called.codes, called.width)
    order = np.lexsort((sites["start"], sites["sequence"]))
    found_by = np.array([any(start.finds(called) for start in cell) for cell in cells])
    shares = _shares(outcome.weights, len(np.unique(sites["sequence"])), search)
    return Discovered(
        outcome.matrix,
        sites[order],
        called.weights[order],
        outcome.evidence,
        found_by,
        shares.input,
        shares.control,
        shares.fold,
        outcome.reason,
    )


def _shares(weights: Floats, sequences: int, search: Search) -> Shares:
    """The control is held to the score that this many of the input's ``sequences`` reach."""
    contrast = search.contrast
    scores = contrast.scorer.best([weights]).scores[0]
    best = np.argsort(-scores[: contrast.size], kind="stable")[:sequences]
    has_site = scores >= scores[best[-1]] - ROUNDING
    has_site[: contrast.size] = False
    has_site[best] = True
    return contrast.shares(has_site, len(weights))
