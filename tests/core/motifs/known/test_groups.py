from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from reference import enrichment as reference
from somcore.motifs.across_sets import Finding, merge
from somcore.motifs.discovery.corpus import contrast_of
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.groups import known_enrichment
from somcore.motifs.known.taxa import likely_taxon
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.sequences import encode, read_fasta

FIRST, SECOND = random_matrix(12, 0.9, seed=1), random_matrix(9, 0.9, seed=2)
INPUT = plant(markov_sequences(120, 40), {"a": FIRST, "b": SECOND}, both_strands=False).sequences
CONTROL = markov_sequences(140, 40, seed=1)
ABSENT = [Motif(f"absent{seed}", random_matrix(8, 0.8, seed=seed)) for seed in range(10, 30)]


def enriched(motifs, control=CONTROL, sequences=INPUT, **options):
    compared = Comparisons.of_contrast(contrast_of(sequences, control, both_strands=True))
    (counts,), (groups,) = known_enrichment(motifs, compared, **options)
    return SimpleNamespace(counts=counts, groups=groups, q_values=counts["q_value"])


def test_the_counts_equal_an_independent_count():
    motifs = [Motif("first", FIRST), *ABSENT[:2], Motif("own", SECOND, threshold=4.0)]
    counts = enriched(motifs).counts
    assert counts["threshold"][-1] == 4
    for motif, (threshold, hits, control_hits, share, *_) in zip(
        motifs, counts.tolist(), strict=True
    ):
        weights = motif.log_odds() if motif.threshold else np.log2(0.01 + 3.96 * motif.matrix)
        assert [hits, control_hits] == [
            reference.count_with_site(texts, weights, threshold, True) for texts in (INPUT, CONTROL)
        ]
        assert share == hits / 120


@pytest.mark.parametrize("control", [CONTROL, None])
def test_variants_and_parts_are_echoes_and_a_second_motif_is_not(control):
    padding = np.full((3, 4), 0.25)
    motifs = [
        Motif("first", FIRST, taxon="insects"),
        Motif("variant", FIRST[:0:-1, ::-1], taxon="plants"),
        Motif("half", np.vstack([FIRST[:6], padding])),
        Motif("second", SECOND),
    ]
    groups = enriched([*motifs, *ABSENT], control, taxon="plants").groups
    assert sorted(sorted(group.members)[:3] for group in groups) == [[0, 1, 2], [3]]
    assert {group.members[0] for group in groups} == {1, 3}


def test_a_short_control_makes_nothing_enriched():
    assert enriched(ABSENT, markov_sequences(500, 14, seed=2), CONTROL).q_values.min() > 0.05


def test_an_rna_motif_counts_only_as_written():
    forward = Motif("forward", FIRST, alphabet="rna")
    q_values = enriched(
        [forward, replace(forward, name="reverse", matrix=FIRST[::-1, ::-1])]
    ).q_values
    assert q_values[0] < 1e-30 < 1e-15 < q_values[1]


@pytest.fixture(scope="module")
def uneven():
    """Sequences that differ in GC content, and each one's."""
    rng = np.random.default_rng(0)
    gc = rng.uniform(0.3, 0.7, 1500)
    return ["".join(rng.choice(list("ATCG"), 80, p=np.repeat([1 - x, x], 2) / 2)) for x in gc], gc


def test_sets_and_numbers_that_follow_gc_content_give_no_finding(uneven):
    sequences, gc = uneven
    rich = Motif("rich", 0.8 * np.eye(4)[[1, 2, 2, 1, 1, 2]] + 0.05)
    rng, rows = np.random.default_rng(1), np.arange(len(gc))
    numbers = gc + rng.normal(0, 0.1, (20, len(gc)))
    ranked = rows[np.argsort(-numbers)]
    sets = [(str(n), each[:200], each[200:]) for n, each in enumerate(ranked)]
    for compared in (
        Comparisons.of_sets(sequences, sets, True),
        Comparisons.of_values(sequences, numbers[0], True),
    ):
        counts, _ = known_enrichment([rich, *ABSENT], compared)
        assert counts["q_value"].min() > 0.05
        assert np.mean(counts["p_value"] < 0.05) < 0.075


def test_one_search_of_many_with_a_small_p_value_is_no_finding(uneven):
    sequences, rows = uneven[0], np.arange(1500)
    sets = [(str(n), rows[n::60], np.delete(rows, rows[n::60])) for n in range(60)]
    motifs = [Motif("m", random_matrix(14, 0.9, seed=seed), threshold=5.0) for seed in range(60)]
    p_values = np.linspace(0.02, 1, 60)
    findings = list(map(Finding, motifs, -np.log(p_values), map(str, range(60))))
    compared = Comparisons.of_sets(sequences, sets, True)
    merged = merge(findings, compared)
    assert len(merged.motifs) == 60
    assert all(motif.guess for motif in merged.motifs)


@pytest.mark.parametrize(
    ("path", "taxon"),
    [
        ("hard/Sox2.fa.gz", "vertebrates"),
        ("background/human_core_promoters.fa", "vertebrates"),
        ("chipseq/GCN4_chipchip.fa.gz", "fungi"),
    ],
)
def test_real_sequences_are_given_their_taxon(benchmark_data, path, taxon):
    assert likely_taxon(encode("N".join(read_fasta(benchmark_data / path).sequences))) == taxon
