"""The motifs that were found in many sets, merged, and each tested in every set."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.counts import Counts, count_sites, judge
from somcore.motifs.likeness import variants_of


class Finding(NamedTuple):
    """A motif from the search of one set, with minus the log of that search's p-value."""

    motif: Motif
    evidence: float
    set: str


class Merged(NamedTuple):
    """The merged motifs, best first, each in every set.

    Attributes
    ----------
    motifs
        Named ``motif_1``, ..., and marked as guesses unless significant in some set.
    found_in
        For each, the sets whose searches found it. The matrix is that of the first.
    counts
        With the sets in the order of their comparisons.
    """

    motifs: list[Motif]
    found_in: list[list[str]]
    counts: Counts


def merge(findings: Sequence[Finding], comparisons: Comparisons) -> Merged:
    """Let the best of each motif's variants stand for it, and test that in every set.

    A set has two ways to a motif, and gets the better p-value. Its own search may have found it,
    and has then allowed for being a search. Or it is counted there as a given motif, with allowance
    for the number of those. But a motif was fitted to one set and its control, whose sequences
    other sets may share. So no count makes it surer than the search that found it.
    """
    groups, left = [], sorted(findings, key=lambda finding: -finding.evidence)
    while left:
        best, *rest = left
        others = [each.motif.matrix for each in rest]
        alike = variants_of(best.motif.matrix, others, comparisons.both_strands)
        groups.append([best, *(each for each, joins in zip(rest, alike, strict=True) if joins)])
        left = [each for each, joins in zip(rest, alike, strict=True) if not joins]
    counts = count_sites([group[0].motif for group in groups], comparisons)
    own, sets = np.full(counts.shape, -np.inf), list(comparisons.by_set)
    for number, group in enumerate(groups):
        for finding in reversed(group):
            own[sets.index(finding.set), number] = finding.evidence
    given = np.minimum(counts["evidence"], own.max(axis=0)) - math.log(len(groups))
    # Unless it is significant, a motif from elsewhere is a worse guess than the set's own.
    ceiling = np.maximum(own.max(axis=1, keepdims=True) - 1e-6, -math.log(len(groups)))
    given = np.where(given > -math.log(SIGNIFICANT), given, given.clip(max=ceiling))
    counts["evidence"] = np.maximum(given, own)
    judge(counts, 2)

    p_values, q_values = counts["p_value"].min(axis=0), counts["q_value"].min(axis=0)
    order = np.lexsort((-counts["evidence"].max(axis=0), q_values))
    motifs = [
        replace(
            groups[each][0].motif,
            name=f"motif_{number}",
            evalue=float(p_values[each]),
            guess=bool(q_values[each] >= SIGNIFICANT),
        )
        for number, each in enumerate(order, 1)
    ]
    found_in = [list(dict.fromkeys(finding.set for finding in groups[each])) for each in order]
    return Merged(motifs, found_in, counts[:, order])
