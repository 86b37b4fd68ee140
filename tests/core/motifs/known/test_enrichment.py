from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from reference import enrichment as reference
from somcore.motifs.discovery.search import Search
from somcore.motifs.discovery.settings import SearchSettings
from somcore.motifs.enrichment.contrast import LADDER
from somcore.motifs.files import Motif
from somcore.motifs.known.enrichment import known_enrichment
from somcore.motifs.planted import markov_sequences, plant, random_matrix

FIRST, SECOND = random_matrix(10, 0.9, seed=1), random_matrix(9, 0.9, seed=2)
INPUT = plant(markov_sequences(120, 40), {"a": FIRST, "b": SECOND}, both_strands=False).sequences
CONTROL = markov_sequences(140, 40, seed=1)
ABSENT = [Motif(f"absent{seed}", random_matrix(8, 0.8, seed=seed)) for seed in range(10, 30)]


def table(motifs, control=CONTROL, sequences=INPUT):
    rows = known_enrichment(motifs, Search(sequences, control, SearchSettings()).contrast)
    return {row.motif.name: row for row in rows}


def test_the_counts_equal_an_independent_count():
    for row in table([Motif("first", FIRST), *ABSENT[:2]]).values():
        weights = np.log2(4 * (0.99 * row.motif.matrix + 0.0025))
        hits, others = (
            reference.count_with_site(texts, weights, row.threshold, True)
            for texts in (INPUT, CONTROL)
        )
        assert (row.hits, row.control_hits) == (hits, others)
        assert (row.shares.input, row.shares.control) == pytest.approx((hits / 120, others / 140))
        test = fisher_exact([[hits, 120 - hits], [others, 140 - others]], alternative="greater")
        assert row.p_value == pytest.approx(min(len(LADDER) * test.pvalue, 1), rel=1e-6, abs=0)


@pytest.mark.parametrize("control", [CONTROL, None, markov_sequences(50, 400, seed=1)])
def test_the_planted_motifs_lead_and_variants_are_grouped(control):
    variant = Motif("variant", FIRST[:0:-1, ::-1])
    rows = table([*ABSENT, variant, Motif("first", FIRST), Motif("second", SECOND)], control)
    assert set(list(rows)[:3]) == {"first", "second", "variant"}
    assert rows["variant"].q_value < 1e-8
    assert rows["variant"].group is rows["first"].group is not rows["second"].group


def test_a_short_control_makes_nothing_enriched():
    rows = table(ABSENT, markov_sequences(500, 14, seed=2), CONTROL)
    assert min(row.q_value for row in rows.values()) > 0.05


def test_an_rna_motif_counts_only_as_written():
    forward = Motif("forward", FIRST, alphabet="rna")
    rows = table([forward, replace(forward, name="reverse", matrix=FIRST[::-1, ::-1])])
    assert rows["forward"].q_value < 1e-30
    assert rows["reverse"].q_value > 1e-15
