"""`discover` on enough sequences to count their sites."""

import numpy as np
import pytest

from reference.enrichment import window_scores
from somcore import Discover
from somcore.motifs.discovery.search import Reason
from somcore.motifs.likeness import variants_of
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.motifs.sites import site_matrix

MOTIF, PARTNER = random_matrix(10, 0.9, seed=1), random_matrix(8, 0.95, seed=4)
PLAIN, CONTROL = markov_sequences(400, 80), markov_sequences(400, 80, seed=1)


def fit(sequences, control=None, support=False, motifs=2, **settings):
    return Discover(effort="quick", motifs=motifs, **settings).fit(
        sequences, control, support=support
    )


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
@pytest.mark.parametrize("run", ["T" * 10, "TG" * 6, "GATA" * 4])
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


def leaning(count, seed):
    """Sequences of every GC content, dealt into an input that leans towards GC and its control."""
    rng = np.random.default_rng(seed)
    gc = rng.uniform(0.3, 0.7, 4 * count)
    texts = [
        "".join(rng.choice(list("ACGT"), 100, p=np.array([1 - x, x, x, 1 - x]) / 2)) for x in gc
    ]
    order = np.argsort(gc + rng.normal(0, 0.08, len(gc)))
    return [texts[n] for n in order[-count:]], [texts[n] for n in order[:-count]]


@pytest.mark.parametrize("count", [100, 400])
def test_a_lean_towards_gc_is_no_motif_and_hides_none(count):
    sequences, control = leaning(count, seed=1)
    assert not significant(fit(sequences, control, motifs=1))
    found = fit(planted(MOTIF, sequences), control, motifs=1)
    (motif,) = significant(found)
    assert is_like(motif, MOTIF)
    assert found.contrast_.strata.differences[0].startswith("GC content")


@pytest.mark.parametrize("count", [30, 200])
def test_asking_for_more_motifs_changes_none_of_the_earlier(count):
    sequences = planted(MOTIF, planted(PARTNER, PLAIN[:count], seed=1))
    fewer, more = (fit(sequences, motifs=number, support=True).motifs_ for number in (3, 6))
    assert len(fewer) == 3 < len(more)
    for one, other in zip(fewer, more, strict=False):
        assert (one.evidence, one.support) == (other.evidence, other.support)
        assert one.motif.threshold == other.motif.threshold
        np.testing.assert_array_equal(one.matrix, other.matrix)


@pytest.mark.parametrize(("count", "control"), [(30, None), (30, CONTROL), (200, None)])
def test_sites_shares_and_logo_come_from_one_matrix_and_threshold(count, control):
    sequences = planted(MOTIF, PLAIN[:count], without=0.3)
    found = fit(sequences, control, motifs=1).motifs_
    for each in found:
        weights, threshold = each.motif.log_odds(), each.motif.threshold
        scores = [window_scores(text, weights, True) for text in sequences]
        assert all(
            scores[row][start, strand < 0] >= threshold
            for row, start, _, strand in each.sites.tolist()
        )
        assert each.sequences == sum(max(row.values()) >= threshold for row in scores)
        assert each.input_share == each.sequences / count
        assert each.motif.sites == len(each.sites)
    best = found[0]
    assert np.abs(best.matrix - site_matrix(best.sites, sequences)).max() < 0.2
    bits = (best.matrix * np.log2(4 * best.matrix + 1e-9)).sum(axis=1)
    assert min(bits[0], bits[-1]) >= 0.15


def test_a_rare_motif_is_tested_in_all_the_sequences():
    """A quarter of the sequences would hold four of its sites."""
    word = exact("GCTTAGACCGTA")
    sequences = [*planted(word, PLAIN[:18], without=0), *PLAIN[18:220]]
    (motif,) = significant(fit(sequences, markov_sequences(1000, 80, seed=1), motifs=1))
    assert is_like(motif, word)


def test_no_threshold_lets_most_of_the_control_through():
    sequences, control = markov_sequences(200, 900), markov_sequences(200, 900, seed=1)
    found = fit(planted(exact("GATAAG"), sequences, without=0), control).motifs_
    assert max(motif.control_share for motif in found) < 0.55


def test_a_chance_pattern_has_little_support():
    assert np.mean([motif.support for motif in fit(PLAIN, support=True, motifs=3).motifs_]) < 0.2


def test_pieces_of_a_transposon_in_short_reads_are_set_aside():
    """Most reads end before the transposon does, and on either side of a site."""
    copies = planted(random_matrix(160, 0.88, seed=5), markov_sequences(150, 200), without=0)
    starts = np.random.default_rng(0).integers(0, 120, 150)
    reads = [text[start : start + 80] for text, start in zip(copies, starts, strict=True)]
    found = fit([*reads, *PLAIN], CONTROL)
    assert not significant(found)
    assert Reason.REPEAT in [pattern.reason for pattern in found.set_aside_]


def test_what_is_rarer_in_the_whole_input_is_no_finding():
    """Only among the GC-rich sequences, of which the input has few, is it commoner there."""
    word, rich = exact("GCCGGACCGC"), markov_sequences(700, 80, gc=0.7, seed=2)
    poor = markov_sequences(900, 80, gc=0.3, seed=3)
    sequences = [*planted(word, rich[:100], without=0), *poor[:700]]
    control = [*planted(word, rich[100:], without=2), *poor[700:]]
    assert not significant(fit(sequences, control))


@pytest.mark.parametrize("count", [195, 205])
def test_a_motif_beyond_doubt_needs_a_lower_count_on_both_sides_of_200_sequences(count):
    """By its count against the control alone, p would be above 0.001."""
    sequences = planted(random_matrix(12, 0.95, seed=3), PLAIN[:count], without=3)
    assert fit(sequences, CONTROL[:200], motifs=1).motifs_[0].p_value < 1e-4


def test_a_motif_of_mostly_one_letter_is_no_run():
    """As those of KLF and SP1 are."""
    matrix = 0.96 * exact("CCCCACCCCC") + 0.01
    (motif,) = significant(fit(planted(matrix), motifs=1))
    assert is_like(motif, matrix)
