"""How much commoner each known motif is in the input than in the control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import Contrast, Shares
from somcore.motifs.files import Motif
from somcore.motifs.likeness import variants_of

SOFTENING = 0.01  # The share of even letters that is mixed into a matrix, so that it has no zeros.
SCORES_AT_ONCE = 4_000_000  # Matrices times sequences.


@dataclass(frozen=True)
class Enriched:
    """A known motif's counts at its best threshold.

    Attributes
    ----------
    threshold
        In bits: the least log odds, against even letters, that a site has.
    hits, control_hits, shares
        How many sequences of input and control have a site, and those as shares.
    p_value, q_value
        Fisher's exact test, times the thresholds tried; and the false discovery rate.
    group
        The best of the significant motifs that it is a variant of, or else itself.
    """

    motif: Motif
    threshold: float
    hits: int
    control_hits: int
    shares: Shares
    p_value: float
    q_value: float
    group: Motif


def known_enrichment(motifs: Sequence[Motif], contrast: Contrast) -> list[Enriched]:
    """Every motif, most significant first. RNA motifs are sought on the given strand alone."""
    tested = []
    for alphabet in sorted({motif.alphabet for motif in motifs}):
        stranded = replace(contrast, both_strands=False) if alphabet == "rna" else contrast
        alike = [motif for motif in motifs if motif.alphabet == alphabet]
        step = max(SCORES_AT_ONCE // len(contrast.bounds), 8)
        for first in range(0, len(alike), step):
            tested += _test(alike[first : first + step], stranded)
    rows = [row for _, row in sorted(tested, key=lambda each: -each[0])]
    q_values = statistics.q_values(np.array([row.p_value for row in rows])).tolist()
    significant = [row.motif for row, q in zip(rows, q_values, strict=True) if q < SIGNIFICANT]
    groups = _groups(significant, contrast.both_strands)
    return [
        replace(row, q_value=q_value, group=groups.get(row.motif, row.motif))
        for row, q_value in zip(rows, q_values, strict=True)
    ]


def _test(motifs: Sequence[Motif], contrast: Contrast) -> list[tuple[float, Enriched]]:
    """Each motif's evidence and row, as yet without a q-value or group."""
    weights = [np.log2(4 * (1 - SOFTENING) * motif.matrix + SOFTENING) for motif in motifs]
    rows = []
    for motif, scores in zip(motifs, contrast.scorer.best(weights).scores, strict=True):
        threshold, evidence = contrast.enrichment(scores, len(motif.matrix))
        has_site = scores >= threshold
        shares, p_value = contrast.shares(has_site, len(motif.matrix)), statistics.p_value(evidence)
        row = Enriched(motif, threshold, *contrast.hits(has_site), shares, p_value, 1.0, motif)
        rows.append((evidence, row))
    return rows


def _groups(motifs: list[Motif], both_strands: bool) -> dict[Motif, Motif]:
    """The first motif leads its variants, then the first of the rest leads its own, and so on."""
    leaders: dict[Motif, Motif] = {}
    while motifs:
        leader, *rest = motifs
        reversible = both_strands and leader.alphabet == "dna"
        alike = variants_of(leader.matrix, [motif.matrix for motif in rest], reversible)
        leaders |= {motif: leader for motif, joins in zip(rest, alike, strict=True) if joins}
        motifs = [motif for motif in rest if motif not in leaders]
    return leaders
