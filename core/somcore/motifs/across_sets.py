"""The motifs that were found in many sets, merged, and each tested in every set."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.statistics import SIGNIFICANT, SMALLEST_P
from somcore.motifs.enrichment.strata import Flags
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.counts import Counts, count_sites, q_values_by_set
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
    counts, q_values
        By set, in the order of the motifs.
    """

    motifs: list[Motif]
    found_in: list[list[str]]
    counts: dict[str, Counts]
    q_values: dict[str, Floats]


def merge(
    findings: Sequence[Finding], comparisons: Comparisons, shared_with: Callable[[str], Flags]
) -> Merged:
    """Let the best of each motif's variants stand for it, and test that in every set.

    A set has two ways to a motif, and gets the better p-value. Its own search may have found it,
    and has then allowed for being a search. Or it is tested there as a given motif, with allowance
    for the number of those, and without the sequences ``shared_with`` the set that it came from.
    """
    groups, left = [], sorted(findings, key=lambda finding: -finding.evidence)
    while left:
        best, *rest = left
        others = [each.motif.matrix for each in rest]
        alike = variants_of(best.motif.matrix, others, comparisons.both_strands)
        groups.append([best, *(each for each, joins in zip(rest, alike, strict=True) if joins)])
        left = [each for each, joins in zip(rest, alike, strict=True) if not joins]
    seen = list(map(cache(shared_with), [group[0].set for group in groups]))
    by_set = count_sites([group[0].motif for group in groups], comparisons, fitted_to=seen)
    own = {name: np.full(len(groups), -np.inf) for name in by_set}
    for number, group in enumerate(groups):
        for finding in reversed(group):
            own[finding.set][number] = finding.evidence
    for name, counts in by_set.items():
        given = counts.evidence - math.log(len(groups))
        # Unless it is significant, a motif from elsewhere is a worse guess than the set's own.
        ceiling = max(own[name].max() - 1e-6, -math.log(len(groups)))
        given = np.where(given > -math.log(SIGNIFICANT), given, given.clip(max=ceiling))
        counts.evidence[:] = np.maximum(given, own[name])

    # These are not cut off at 1, since all those that were would count as discoveries together.
    p_values = np.exp(-np.array([each.evidence for each in by_set.values()])).clip(SMALLEST_P)
    q_values = q_values_by_set(p_values, 2)
    order = np.lexsort((-np.max([x.evidence for x in by_set.values()], 0), q_values.min(0)))
    motifs = [
        replace(
            groups[each][0].motif,
            name=f"motif_{number}",
            evalue=min(float(p_values[:, each].min()), 1),
            guess=bool(q_values[:, each].min() >= SIGNIFICANT),
        )
        for number, each in enumerate(order, 1)
    ]
    return Merged(
        motifs,
        [list(dict.fromkeys(finding.set for finding in groups[each])) for each in order],
        {name: Counts._make(column[order] for column in counts) for name, counts in by_set.items()},
        dict(zip(by_set, q_values[:, order], strict=True)),
    )
