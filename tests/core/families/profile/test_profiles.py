from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reference import profile_hmm as reference
from somcore.families.clusters.consensus import map_as_trained
from somcore.families.clusters.grouping import CLUSTER, group
from somcore.families.encoded import Encoded
from somcore.families.family_map import Belongs
from somcore.families.measures import accuracy, adjusted_rand, label_neurons, topographic_error
from somcore.families.profile import screen, viterbi
from somcore.families.profile.profiles import Prior, Profile
from somcore.families.profile.scoring import rough_scores
from somcore.families.profile.training_set import TrainingSet
from somcore.families.profile_map import CompositeHMM, ProfileSOHMMM
from somcore.families.search import Hits
from somcore.sequences import DNA, PROTEIN


def profile_and_relative(columns, seed):
    """The sequence has flanks, unknown letters, a long deletion, an insertion and a repeat."""
    random = np.random.default_rng(seed)
    odds = 18 * random.dirichlet(np.full(20, 0.2), columns) + 0.1
    transitions = np.hstack([random.dirichlet(a, columns) for a in ([20, 2, 2], [5, 5], [2, 9])])
    best, (cut, resume) = odds.argmax(axis=1), np.sort(random.integers(columns + 1, size=2))
    noise = random.integers(21, size=random.integers(6))
    codes = np.r_[noise, best[:cut], best[resume:], best[:resume], noise, best[resume:], noise]
    encoded = Encoded(PROTEIN, codes.astype(np.uint8), np.array([0, len(codes)]))
    return Profile(odds, transitions, 0.003, 0.3), encoded


@given(st.integers(1, 70), st.integers(0, 1000))
@example(300, 1)
def test_log_odds_equal_the_reference(columns, seed):
    profile, encoded = profile_and_relative(columns, seed)
    expected = reference.log_odds(profile.odds, profile.transitions, 0.003, 0.3, encoded.codes)
    assert profile.log_odds(encoded)[0] == pytest.approx(expected, abs=1e-3)


@given(st.integers(1, 50), st.integers(0, 1000))
def test_expected_counts_are_derivatives_by_the_log_parameters(columns, seed):
    profile, encoded = profile_and_relative(columns, seed)
    parameters = np.hstack([profile.odds, profile.transitions])
    direction = np.random.default_rng(seed).normal(size=parameters.shape)
    ahead, behind = (
        reference.log_odds(
            *np.hsplit(parameters * np.exp(step * direction), [20]), 0.003, 0.3, encoded.codes
        )
        for step in (1e-5, -1e-5)
    )
    counts = profile.counts(encoded, np.array([0, 0]), np.array([0.25, 0.75]))
    assert (counts * direction).sum() == pytest.approx((ahead - behind) / 2e-5, abs=1e-3)


@given(st.integers(1, 20), st.integers(0, 1000))
def test_the_screen_equals_the_reference(columns, seed):
    profile, encoded = profile_and_relative(columns, seed)
    lanes = [profile.odds, profile.odds[: 1 + columns // 2]]
    gaps = screen.GAP_OPEN, screen.GAP_EXTEND
    expected = [reference.summed_local_odds(odds, *gaps, encoded.codes) for odds in lanes]
    assert screen.summed_odds(lanes, encoded)[0] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("letters", [DNA, PROTEIN])
def test_a_span_runs_from_the_first_match_to_the_last(evolver, letters):
    evolve = evolver(letters)
    gene, flank = evolve.unrelated(600), evolve.unrelated(300)
    gapped = gene[100:400] + evolve.unrelated(70) + gene[450:]
    texts = Encoded.of([gene, flank + gapped + flank, gene[:80] + flank + gene[:80]], letters)
    spans = Prior.of(letters, texts.composition()).around(texts, 0).spans(texts)
    np.testing.assert_allclose(spans, [[0, 600], [300, 300 + len(gapped)], [0, 460]], atol=8)


@given(st.integers(1, 60), st.integers(0, 1000))
def test_an_alignment_has_the_best_score(columns, seed):
    profile, encoded = profile_and_relative(columns, seed)
    profile = replace(profile, partial=1)  # So that all ends cost the same.
    used = viterbi.best_alignment(profile, encoded.codes)
    score = profile.log_parameters[used].sum() - 2 * np.log(columns)
    expected = reference.best_alignment_score(profile.odds, profile.transitions, 1, encoded.codes)
    assert score == pytest.approx(expected, abs=1e-3)


def test_a_band_changes_no_alignment(evolver, monkeypatch):
    evolve = evolver(DNA)
    gene = evolve.unrelated(900)
    relative = evolve.relative(gene[30:400] + evolve.unrelated(70) + gene[400:], 0.15)
    pair = Encoded.of([gene, relative], DNA)
    profile = Prior.of(DNA, pair.composition()).around(pair, 0)
    assert np.ptp(viterbi._band(profile, pair[1])) < 250
    banded = viterbi.best_alignment(profile, pair[1])
    monkeypatch.setattr(viterbi, "_BANDED_FROM", np.inf)
    assert np.array_equal(banded, viterbi.best_alignment(profile, pair[1]))


def test_guided_sequences_score_nearly_as_if_aligned_anew(evolver):
    evolve = evolver(PROTEIN)
    members, classes = evolve.families([evolve.unrelated(200) for _ in range(2)], 25, 0.2)
    sequences, prior, *_ = TrainingSet.of(Encoded.of([*members, evolve.unrelated(200)], PROTEIN))
    assert adjusted_rand(sequences.guide, np.r_[classes, 2]) == 1
    profile, everyone = prior.around(sequences, 0), np.arange(51)
    quick, anew = (
        rough_scores([profile], sequences)[:, 0],
        profile.by_strand(sequences, everyone)[0],
    )
    assert quick[:25] == pytest.approx(anew[:25], rel=0.25)
    assert (quick[25:] < 5).all()


def test_windows_score_and_count_as_in_the_full_model(evolver):
    windows = Encoded.of([evolver(DNA, n).unrelated(29) + "N" for n in range(4)], DNA, True)
    profile, everyone = Prior.of(DNA, windows.composition(), True).around(windows, 0), np.arange(1)
    full = Profile(profile.odds, profile.transitions, profile.flank, 2 * profile.partial)
    assert profile.log_odds(windows, everyone) == pytest.approx(
        full.log_odds(windows, everyone), abs=0.05
    )
    quick, slow = (one.counts(windows, everyone, np.ones(1))[:, :4] for one in (profile, full))
    assert quick == pytest.approx(slow, abs=0.02)


def map_of(model):
    copies = np.ones(len(model.sample_.indices), int)
    grouping = group(Hits.none(), [model.sample_.patterns], copies, seed=0)
    family_map, atlas = map_as_trained(model, grouping)
    return replace(family_map, clusters=atlas.levels[CLUSTER, family_map.clusters])


def held_out_accuracy(model, sequences, classes):
    winners = model.fit(sequences[::2]).predict(sequences)
    labels = label_neurons(winners[::2], classes[::2], model.lattice_.squared_distances)
    return accuracy(labels[winners[1::2]], classes[1::2])


@pytest.mark.parametrize("letters", [DNA, PROTEIN])
@pytest.mark.parametrize("kind", [ProfileSOHMMM, CompositeHMM])
def test_subfamilies_are_found_despite_fragments_and_extra_domains(evolver, letters, kind):
    evolve = evolver(letters)
    ancestor = evolve.unrelated(150)
    whole, classes = evolve.families([evolve.relative(ancestor, 0.3) for _ in range(4)], 30, 0.15)
    damaged = [
        (one, one[:70], one[80:], evolve.unrelated(120) + one, one + evolve.unrelated(200))[n % 5]
        for n, one in enumerate(whole)
    ]
    assert held_out_accuracy(kind(map_size="3x3"), damaged, classes) == 1


def test_small_close_subfamilies_survive_beside_a_large_one(evolver):
    evolve = evolver(PROTEIN)
    ancestor = evolve.unrelated(120)
    roots = [evolve.relative(ancestor, 0.06) for _ in range(5)]
    sequences, classes = evolve.families(roots, [200, 12, 12, 12, 12], 0.04)
    assert held_out_accuracy(ProfileSOHMMM(map_size="3x4"), sequences, classes) == 1


def test_a_faint_signal_at_a_fixed_place_is_found(evolver):
    evolve, classes = evolver(DNA), np.repeat([0, 1], 200)
    signals = ["AGGTAAG", "TTTCAGG"]
    windows = [evolve.unrelated(15) + signals[n] + evolve.unrelated(15) for n in classes]
    assert held_out_accuracy(ProfileSOHMMM(map_size="3x4"), windows, classes) > 0.97


def test_strangers_belong_to_nothing_even_if_trained_on(evolver, three_families):
    roots, members, classes = three_families
    evolve = evolver(PROTEIN, seed=1)
    strangers = [evolve.unrelated(60 + 5 * n) for n in range(30)]
    training = members + strangers[:15]
    family_map = map_of(ProfileSOHMMM(map_size="3x4").fit(training))
    assert adjusted_rand(family_map.clusters[family_map.place(members).neurons], classes) == 1
    plain = [*strangers, "Q" * 300, "PG" * 100, evolve.unrelated(100_000)]
    assert set(family_map.place(plain).belongs) == {Belongs.NO}
    buried = evolve.unrelated(50_000) + roots[1][20:60] + evolve.unrelated(50_000)
    places = family_map.place([buried])
    assert (places.belongs, family_map.clusters[places.neurons]) == (Belongs.YES, 1)


def test_unrelated_sequences_are_not_significant(evolver):
    evolve = evolver(DNA)
    model = ProfileSOHMMM(map_size="3x4").fit([evolve.unrelated(100 + n) for n in range(30)])
    assert not model.sample_.patterns.significant.any()


def test_neighbours_on_the_map_are_alike(evolver):
    evolve = evolver(PROTEIN)
    lineage = [evolve.unrelated(80)]
    for _ in range(150):
        lineage.append(evolve.relative(lineage[-1], 0.02))
    family_map = map_of(ProfileSOHMMM(map_size="4x5").fit(lineage))
    places = family_map.place(lineage)
    assert topographic_error(family_map.lattice, places.neurons, places.runners_up) < 0.1


def test_threads_change_nothing(three_families):
    _, members, _ = three_families
    alone, together = (
        ProfileSOHMMM(map_size="2x3", threads=threads).fit(members).score_samples(members)
        for threads in (1, 3)
    )
    assert np.array_equal(alone, together)


@pytest.mark.parametrize(
    ("sequences", "map_size"),
    [
        (["A", "C"], "3x3"),
        (["ACGTTGCA"] * 9, "3x3"),
        (["ACGT", "NNNN", "GGC"], "3x3"),
        (["ACGGT" * 1000, "ACG"], "1x1"),
    ],
)
def test_degenerate_inputs_give_a_map(sequences, map_size):
    family_map = map_of(ProfileSOHMMM(map_size=map_size).fit(sequences))
    places = family_map.place(sequences)
    assert np.isfinite(places.bits).all()
    assert len(set(zip(sequences, places.neurons, strict=True))) == len(set(sequences))
