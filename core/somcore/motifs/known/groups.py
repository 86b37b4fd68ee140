"""Which known motifs are enriched in each set, and which of those only echo a stronger one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.scorer import Floats, Integers, Scorer
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.kmers import GAP
from somcore.motifs.known.comparisons import Comparisons, gathered
from somcore.motifs.known.counts import (
    Counts,
    count_sites,
    q_values_by_set,
    scores_of,
    site_weights,
)
from somcore.motifs.likeness import variants_of


class Group(NamedTuple):
    """The numbers of motifs that owe their enrichment to the same sites; the first heads them.

    ``evidence`` is what the best of them has with the sites of the stronger groups hidden.
    """

    members: list[int]
    evidence: float


class Enriched(NamedTuple):
    """Known motifs in one set: their counts and q-values, and the groups, strongest first."""

    counts: Counts
    q_values: Floats
    groups: list[Group]


def known_enrichment(
    motifs: Sequence[Motif], comparisons: Comparisons, *, taxon: str = ""
) -> dict[str, Enriched]:
    """Test every motif in every set. A group is headed by its best motif of ``taxon``, if any."""
    by_set = count_sites(motifs, comparisons)
    q_values = q_values_by_set(np.array([each.p_value for each in by_set.values()]), len(motifs))
    results = {}
    for (name, counts), q_value in zip(by_set.items(), q_values, strict=True):
        enriched = np.flatnonzero(q_value < SIGNIFICANT)
        groups = _groups(motifs, counts, enriched, comparisons, name) if len(enriched) else []
        for members, _ in groups:
            members.sort(key=(-counts.evidence).__getitem__)
            head = next((each for each in members if motifs[each].taxon == taxon), members[0])
            members.insert(0, members.pop(members.index(head)))
        results[name] = Enriched(counts, q_value, groups)
    return results


def _groups(
    motifs: Sequence[Motif], counts: Counts, enriched: Integers, comparisons: Comparisons, name: str
) -> list[Group]:
    """Group the ``enriched`` motifs of one set by the sites to which they owe it.

    The best motif's sites are hidden, in the set and its control, and the others are tested again.
    Its variants, and those that lose half of their evidence, are its echoes. The best of the rest
    leads the next group, for as long as that is significant by itself.
    """
    rows, _, distinct, test = comparisons.by_set[name]
    letters, bounds = gathered(comparisons.letters, comparisons.bounds[rows[distinct]])
    hidden = replace(comparisons, letters=letters)
    widths = np.array([len(motif.matrix) for motif in motifs])
    has_site = np.zeros((len(motifs), len(bounds)), bool)
    evidence = counts.evidence.copy()

    def test_again(left: Integers, changed: Integers) -> Floats:
        scores = scores_of([motifs[each] for each in left], replace(hidden, bounds=bounds[changed]))
        has_site[np.ix_(left, changed)] = scores >= counts.threshold[left, None].astype(np.float32)
        return test.evidence(has_site[left], widths[left])

    ladder_cost = np.zeros(len(motifs))
    ladder_cost[enriched] = test_again(enriched, np.arange(len(bounds))) - evidence[enriched]
    groups: list[Group] = []
    losses, left = [], enriched
    while len(left):
        leader = left[evidence[left].argmax()]
        if groups and evidence[leader] < np.log(len(motifs) / (len(groups) + 1) / SIGNIFICANT):
            break
        both = motifs[leader].both_strands and comparisons.both_strands
        alike = variants_of(motifs[leader].matrix, [motifs[each].matrix for each in left], both)
        alike |= left == leader
        groups.append(Group(left[alike].tolist(), evidence[leader]))
        if not len(left := left[~alike]):
            break
        changed = np.flatnonzero(has_site[leader])
        scorer = Scorer(letters, bounds[changed], both)
        starts = scorer.above(site_weights(motifs[leader]), counts.threshold[leader])[0] >> 1
        letters[starts[:, None] + np.arange(widths[leader])] = GAP
        before = evidence.copy()
        evidence[left] = test_again(left, changed) - ladder_cost[left]
        losses.append(before - evidence)
        is_echo = evidence[left] < counts.evidence[left] / 2
        for echo in left[is_echo].tolist():
            groups[np.argmax([loss[echo] for loss in losses])].members.append(echo)
        left = left[~is_echo]
    return groups
