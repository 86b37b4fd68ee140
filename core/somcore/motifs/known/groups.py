"""Which known motifs are enriched in each set, and which of those only echo a stronger one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from somcore.motifs.enrichment.scorer import Floats, Integers, Scorer
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.kmers import GAP
from somcore.motifs.known.comparisons import Comparison, Comparisons
from somcore.motifs.known.counts import Counts, count_sites, judge, scores_of, site_weights
from somcore.motifs.likeness import variants_of


class Group(NamedTuple):
    """The numbers of motifs that owe their enrichment to the same sites, the best first.

    ``evidence`` is what the best of them has with the sites of the stronger groups hidden.
    """

    members: list[int]
    evidence: float


def known_enrichment(
    motifs: Sequence[Motif], comparisons: Comparisons, *, taxon: str = ""
) -> tuple[Counts, list[list[Group]]]:
    """Test every motif in every set, and give each set's groups, the strongest first.

    A group's best motif of ``taxon``, if it has one, is put at its head.
    """
    judge(counts := count_sites(motifs, comparisons), len(motifs))
    by_set = []
    for own, comparison in zip(counts, comparisons.by_set.values(), strict=True):
        by_set.append(_groups(motifs, own, comparison, comparisons))
        for members, _ in by_set[-1]:
            members.sort(key=(-own["evidence"]).__getitem__)
            head = next((each for each in members if motifs[each].taxon == taxon), members[0])
            members.insert(0, members.pop(members.index(head)))
    return counts, by_set


def _groups(
    motifs: Sequence[Motif], counts: Counts, comparison: Comparison, comparisons: Comparisons
) -> list[Group]:
    """Group the enriched motifs of one set by the sites to which they owe it.

    The best motif's sites are hidden, in the set and its control, and the others are tested again.
    Its variants, and those that lose half of their evidence, are its echoes. The best of the rest
    leads the next group, for as long as that is significant by itself.
    """
    if not len(left := np.flatnonzero(counts["q_value"] < SIGNIFICANT)):
        return []
    hidden = comparisons.stretches.take(comparison.rows[comparison.distinct]).packed()
    widths, thresholds = np.array([len(motif.matrix) for motif in motifs]), counts["threshold"]
    has_site = np.zeros((len(motifs), len(hidden.bounds)), bool)

    def tested(changed: Integers) -> Floats:
        """The evidence of the motifs that are left, each at its threshold."""
        evidence, some = np.zeros(len(motifs)), [motifs[each] for each in left.tolist()]
        scores = scores_of(some, hidden.take(changed), comparisons.both_strands)
        has_site[np.ix_(left, changed)] = scores >= thresholds[left, None].astype(np.float32)
        evidence[left] = comparison.test.evidence(has_site[left], widths[left])
        return evidence

    threshold_cost = tested(np.arange(len(hidden.bounds))) - counts["evidence"]
    groups, losses, evidence = list[Group](), [], counts["evidence"]
    while len(left):
        leader = left[evidence[left].argmax()]
        if groups and evidence[leader] < np.log(len(motifs) / (len(groups) + 1) / SIGNIFICANT):
            break
        both = motifs[leader].both_strands and comparisons.both_strands
        matrices = [motifs[each].matrix for each in left.tolist()]
        alike = variants_of(motifs[leader].matrix, matrices, both) | (left == leader)
        groups.append(Group(left[alike].tolist(), evidence[leader]))
        if not len(left := left[~alike]):
            break
        changed = np.flatnonzero(has_site[leader])
        scorer = Scorer(*hidden.take(changed), both)
        codes, _ = scorer.above(site_weights(motifs[leader]), thresholds[leader])
        hidden.letters[(codes[:, None] >> 1) + np.arange(widths[leader])] = GAP
        before, evidence = evidence, tested(changed) - threshold_cost
        losses.append(before - evidence)
        is_echo = evidence[left] < counts["evidence"][left] / 2
        for echo in left[is_echo].tolist():
            groups[np.argmax([loss[echo] for loss in losses])].members.append(echo)
        left = left[~is_echo]
    return groups
