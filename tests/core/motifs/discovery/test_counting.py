"""`discover` on enough sequences to hold some out."""

import weakref

import numpy as np
import pytest

from somcore.motifs.discovery.consensus import combine
from somcore.motifs.discovery.counting import polish
from somcore.motifs.discovery.finder import Discover
from somcore.motifs.discovery.outcome import Reason
from somcore.motifs.discovery.search import Search
from somcore.motifs.discovery.settings import CellSettings, SearchSettings
from somcore.motifs.likeness import variants_of
from somcore.motifs.planted import markov_sequences, plant, random_matrix

MOTIF, PARTNER = random_matrix(10, 0.9, seed=1), random_matrix(8, 0.95, seed=4)
PLAIN, CONTROL = markov_sequences(400, 80), markov_sequences(400, 80, seed=1)


def fit(sequences, control=None, **settings):
    return Discover(effort="quick", **settings).fit(sequences, control)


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
    first, second = significant(fit(planted(MOTIF, planted(PARTNER, without=4, seed=1))))
    assert is_like(first, MOTIF)
    assert is_like(second, PARTNER)
    assert 0.3 < first.input_share < 0.55
    assert first.input_share == first.sequences / 400
    assert first.fold == pytest.approx(first.input_share / first.control_share)
    assert first.fold > 5
    assert first.support > 0.7


def test_a_map_finds_the_motif_without_the_help_of_words(monkeypatch):
    monkeypatch.setattr("somcore.motifs.discovery.counting.words.Words.seeds", lambda *_: [])
    search = Search(planted(MOTIF), None, SearchSettings())
    (motif,) = combine(search, [search.cell(CellSettings())], 1).motifs
    assert motif.significant
    assert is_like(motif, MOTIF)


def test_no_candidate_comes_from_a_held_out_sequence():
    search = Search(planted(exact("GCTTAGACC"), without=0), None, SearchSettings())
    cells = [search.cell(CellSettings(seed=seed)) for seed in range(4)]
    seen = {row for cell in cells for each in cell for row in each.sites["sequence"].tolist()}
    assert 250 < len(seen) <= 300


def test_cells_that_see_a_sample_still_find_the_motif(monkeypatch):
    monkeypatch.setattr("somcore.motifs.discovery.counting.referee.CELL_BASES", 8000)
    for control in None, CONTROL[:300]:
        search = Search(planted(exact("GCTTAGACC"), without=0), control, SearchSettings())
        best = search.cell(CellSettings())[0]
        assert 95 <= len(best.sites) <= 101
        assert is_like(best, exact("GCTTAGACC"))


def test_a_search_is_shared_only_for_the_same_letters_and_settings():
    held = Search.shared(PLAIN, CONTROL, SearchSettings())
    assert Search.shared(tuple(PLAIN), tuple(CONTROL), CellSettings(k=8)) is held
    assert Search.shared(PLAIN[::-1], CONTROL, SearchSettings()) is not held
    assert Search.shared(PLAIN, None, SearchSettings()) is not held
    assert Search.shared(PLAIN, CONTROL, SearchSettings(max_width=20)) is not held
    forgotten = weakref.ref(held)
    del held
    assert forgotten() is None


def test_each_distinct_motif_is_the_best_by_the_sites_that_the_earlier_leave():
    contrast = Search(planted(MOTIF, planted(PARTNER, seed=1)), CONTROL, SearchSettings()).contrast
    parts = [MOTIF, MOTIF[1:], MOTIF[:7], PARTNER, PARTNER[:7], random_matrix(9, 0.8, seed=9)]
    left, taken = polish.count(contrast, parts), set()

    def gain(motif):
        middles = [code // 2 + motif.width // 2 for code in motif.codes]
        in_input = np.array([at < contrast.boundary for at in middles if at not in taken], bool)
        fit = contrast.gains(in_input.sum(), (~in_input).sum(), contrast.null_factor(motif.width))
        return fit - polish.OVERFIT * motif.width

    for chosen in polish.distinct(contrast, list(left), 6):
        assert chosen is max(left, key=gain)
        left.remove(chosen)
        taken |= {code // 2 + at for code in chosen.codes for at in range(-3, chosen.width + 3)}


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
