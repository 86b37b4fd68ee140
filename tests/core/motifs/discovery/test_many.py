"""`discover` on enough sequences to count their sites."""

import numpy as np
import pytest

from somcore import Discover
from somcore.motifs.discovery.search import Reason
from somcore.motifs.likeness import variants_of
from somcore.motifs.planted import markov_sequences, plant, random_matrix

MOTIF, PARTNER = random_matrix(10, 0.9, seed=1), random_matrix(8, 0.95, seed=4)
PLAIN, CONTROL = markov_sequences(400, 80), markov_sequences(400, 80, seed=1)


def fit(sequences, control=None, support=False, **settings):
    return Discover(effort="quick", **settings).fit(sequences, control, support=support)


def significant(found):
    return [motif for motif in found.motifs_ if motif.significant]


def is_like(motif, matrix, both_strands=True):
    return variants_of(matrix, [motif.matrix], both_strands)[0]


def planted(matrix, sequences=PLAIN, without=1, **options):
    chances = (without, 1)
    return plant(sequences, {"m": matrix}, sites_per_sequence=chances, **options).sequences


def exact(word):
    return np.eye(4)[["ACGT".index(letter) for letter in word]]


def test_a_factor_and_its_partner_come_in_order_with_their_shares():
    first, second = significant(
        fit(planted(MOTIF, planted(PARTNER, without=4, seed=1)), support=True)
    )
    assert is_like(first, MOTIF)
    assert is_like(second, PARTNER)
    assert 0.3 < first.input_share < 0.55
    assert first.input_share == first.sequences / 400
    assert first.fold == pytest.approx(first.input_share / first.control_share)
    assert first.fold > 5
    assert first.support > 0.7


def test_the_order_of_records_changes_nothing():
    sequences = planted(MOTIF)
    forward, backward = (fit(each, motifs=1).motifs_[0] for each in (sequences, sequences[::-1]))
    assert forward.evidence == backward.evidence
    np.testing.assert_array_equal(forward.matrix, backward.matrix)


@pytest.mark.parametrize(("size", "length"), [(40, 80), (400, 80), (1200, 30)])
def test_a_motif_as_common_in_the_control_is_not_significant(size, length):
    """Whatever the control's size; and if it is short, base for base."""
    text = "".join(planted(MOTIF, markov_sequences(500, 80, seed=2), without=2, seed=3))
    control = [text[start : start + length] for start in range(0, size * length, length)]
    best = fit(planted(MOTIF, without=2), control, max_width=12).motifs_[0]
    assert best.p_value > 0.01


def test_the_adapters_of_untrimmed_reads_are_left_out():
    ends = lambda texts: [f"TGG{text[:18]}CCAGCTGTCGTATGCCG" for text in texts]  # noqa: E731
    bound = planted(PARTNER, markov_sequences(400, 18))
    (motif,) = significant(fit(ends(bound), ends(CONTROL)))
    assert is_like(motif, PARTNER)
    assert 3 <= motif.sites["start"].min() <= motif.sites["end"].max() <= 21


@pytest.mark.parametrize("count", [40, 400])
@pytest.mark.parametrize("run", ["T" * 10, "TG" * 6])
def test_a_run_is_a_motif_against_a_control_and_else_set_aside(run, count):
    noisy = 0.92 * exact(run) + 0.02
    sequences = planted(noisy, PLAIN[:count], without=0.2, both_strands=False)
    motif = fit(sequences, CONTROL, both_strands=False).motifs_[0]
    assert motif.significant
    assert is_like(motif, noisy, both_strands=False)
    alone = fit(sequences, both_strands=False)
    assert not any(is_like(motif, noisy) for motif in significant(alone))
    assert Reason.RUN in [pattern.reason for pattern in alone.set_aside_]


def test_a_motif_wider_than_allowed_is_no_repeat():
    (motif,) = fit(planted(random_matrix(32, 0.97, seed=6), without=4), motifs=1).motifs_
    assert motif.significant
    assert motif.input_share == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("conserved", [0.85, 1.0])
def test_a_transposon_is_set_aside(conserved):
    transposon = random_matrix(120, conserved, seed=5)
    found = fit(planted(transposon, markov_sequences(200, 500), without=2), motifs=1)
    assert not significant(found)
    assert found.set_aside_[0].reason in (Reason.REPEAT, Reason.COPIES)


@pytest.mark.parametrize(
    ("sequences", "control"),
    [
        (["ACGT"] * 300, None),
        (["N" * 50] * 300, None),
        ([PLAIN[0]] * 300, None),
        (["A" * 100_000], None),
        (PLAIN, ["NNNNNNNN"]),
        (PLAIN, ["ACGT"]),
        ([PLAIN[0]] * 300, [PLAIN[0]] * 300),
    ],
)
def test_inputs_with_nothing_to_count_give_nothing(sequences, control):
    assert not significant(fit(sequences, control))
