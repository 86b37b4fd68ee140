import numpy as np
import pytest

from somcore.errors import InputError
from somcore.motifs.discovery.discover import Discover
from somcore.motifs.discovery.search import Reason
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.motifs.scoring import SiteScorer, read_key
from somcore.motifs.sites import site_letters
from somcore.sequences import read_fasta, reverse_complement

MOTIF = random_matrix(12, 0.95, seed=1)
PLANTED = plant(markov_sequences(16, 120), {"m": MOTIF}, seed=2)


def find(sequences, control=None, support=False, **settings):
    return Discover(effort="quick", **settings).fit(sequences, control, support=support).motifs_


def significant(motifs):
    return [motif for motif in motifs if motif.significant]


def f_measure(motif, key, sequences):
    lengths = np.array([len(letters) for letters in sequences])
    return SiteScorer(key, lengths).score([motif.sites]).f_measure[0]


def exact(word):
    return np.eye(4)[["ACGT".index(letter) for letter in word]]


@pytest.fixture(scope="module")
def plain():
    return find(PLANTED.sequences, support=True)


def test_a_planted_motif_comes_first_at_its_width_and_alone(plain):
    (motif,) = significant(plain)
    assert motif is plain[0]
    assert f_measure(motif, PLANTED.sites, PLANTED.sequences) > 0.9
    assert 12 <= len(motif.matrix) <= 14
    assert motif.support > 0.7
    assert motif.confidence.mean() > 0.9


def test_the_order_of_records_changes_nothing(plain):
    for forward, backward in zip(plain, find(PLANTED.sequences[::-1]), strict=True):
        assert forward.evidence == backward.evidence
        mirrored = [(15 - row, *rest) for row, *rest in backward.sites.tolist()]
        assert forward.sites.tolist() == sorted(mirrored)


def test_copies_of_records_add_sites_but_no_evidence(plain):
    copies = [*PLANTED.sequences[:5], *map(reverse_complement, PLANTED.sequences[5:])]
    (motif,) = significant(find([*PLANTED.sequences, *copies]))
    assert motif.evidence == pytest.approx(plain[0].evidence, abs=3)
    assert motif.sequences >= 2 * plain[0].sequences


def test_three_motifs_come_out_as_three():
    matrices = {str(width): random_matrix(width, 0.95, seed=width) for width in (10, 14, 18)}
    planted = plant(markov_sequences(20, 500), matrices)
    keys = [planted.sites[np.array(planted.factors) == name] for name in matrices]
    motifs = significant(find(planted.sequences))
    scores = np.array([[f_measure(m, key, planted.sequences) for key in keys] for m in motifs])
    assert sorted(scores.argmax(axis=1)) == [0, 1, 2]
    assert scores.max(axis=1).min() > 0.75


@pytest.mark.parametrize(
    "repeat",
    [
        "",
        "A" * 16,
        "CA" * 9,
        "CAG" * 6,
        "AAAAT" * 4,
        "TTAGGG" * 4,
        "GATTACAGGCGTGAGCCACCGCGCCCGGCCTTAAGCTATCG",
    ],
)
def test_chance_and_repeats_are_no_findings(repeat):
    sequences = [text[:50] + repeat + text[50:] for text in markov_sequences(16, 100, seed=3)]
    motifs = find(sequences)
    assert min(motif.p_value for motif in motifs) > 0.01


def test_a_motif_that_the_control_has_too_gives_way():
    shared = {"shared": random_matrix(16, 0.97, seed=7)}
    both = plant(markov_sequences(16, 120), shared | {"m": MOTIF}, seed=4)
    control = plant(markov_sequences(60, 120, seed=5), shared, seed=6).sequences
    assert len(significant(find(both.sequences))) == 2
    (motif,) = significant(find(both.sequences, control))
    assert f_measure(motif, both.sites[np.array(both.factors) == "m"], both.sequences) > 0.9


def test_what_the_control_explains_is_listed_with_its_shares():
    shared = {"shared": random_matrix(16, 0.97, seed=7)}
    both = plant(markov_sequences(16, 120), shared | {"m": MOTIF}, seed=4)
    control = plant(markov_sequences(60, 120, seed=5), shared, seed=6).sequences
    (pattern,) = Discover(effort="quick", motifs=2).fit(both.sequences, control).set_aside_
    assert pattern.reason == Reason.IN_CONTROL
    assert pattern.control_share > 0.7


def test_a_small_control_proves_as_much_as_its_size_allows():
    few, enough = (find(PLANTED.sequences, markov_sequences(n, 120, seed=5))[0] for n in (1, 12))
    assert few.p_value > 0.05 > 0.001 > enough.p_value > 1e-8


def test_a_control_as_small_as_the_input_leaves_an_overwhelming_motif_significant():
    word = {"m": exact("TGACCTTAGGCA")}
    sequences = [
        *plant(markov_sequences(11, 100), word).sequences,
        *markov_sequences(13, 100, seed=3),
    ]
    assert find(sequences, markov_sequences(24, 100, seed=5))[0].p_value < 0.02


def test_one_strand_keeps_the_motif_as_it_is_written():
    planted = plant(markov_sequences(14, 60), {"m": exact("TGTAAATAC")}, both_strands=False)
    motif = find(planted.sequences, both_strands=False, min_width=9, max_width=9)[0]
    assert set(site_letters(motif.sites, planted.sequences)) == {"TGTAAATAC"}
    assert set(motif.sites["strand"]) == {1}


def test_a_narrow_search_does_not_take_identical_sites_for_copies():
    planted = plant(markov_sequences(150, 40), {"m": exact("GCTGGTGGCGTAC")})
    assert find(planted.sequences, max_width=8)[0].sequences == 150


def test_worn_copies_of_a_repeat_are_no_finding():
    worn = {"repeat": random_matrix(44, 0.9, seed=5)}
    planted = plant(markov_sequences(40, 120), worn, sites_per_sequence=(2, 1))
    assert not significant(find(planted.sequences))


def test_a_motif_in_one_peak_in_twelve_is_found():
    matrix = random_matrix(12, 0.9)
    planted = plant(markov_sequences(600, 200), {"m": matrix}, sites_per_sequence=(11, 1))
    motif = find(planted.sequences, motifs=1)[0]
    assert motif.significant
    assert f_measure(motif, planted.sites, planted.sequences) > 0.7


def test_a_large_random_input_has_no_finding():
    assert not significant(find(markov_sequences(1000, 200, gc=0.42), motifs=1))


def test_sites_in_the_first_and_last_windows_are_found():
    word, texts = "GCTTAGACCGTA", markov_sequences(12, 50)
    sequences = [word + text for text in texts[:6]] + [text + word for text in texts[6:]]
    sites = find(sequences)[0].sites
    assert sites[["start", "end"]].tolist() == [(0, 12)] * 6 + [(50, 62)] * 6


def test_a_spaced_palindrome_is_one_motif():
    matrix = np.vstack([exact("ACGGA"), np.full((11, 4), 0.25), exact("TCCGT")])
    planted = plant(markov_sequences(14, 200), {"m": matrix})
    (motif,) = significant(find(planted.sequences))
    assert len(motif.matrix) in (21, 23)


def test_one_long_sequence_may_hold_all_the_sites():
    (motif,) = significant(find(["".join(PLANTED.sequences + markov_sequences(1, 3000, seed=9))]))
    assert motif.sequences == 1
    assert 14 <= len(motif.sites) <= 18


class WithoutMaps(Discover):
    def axes(self, bases):
        return {"k": []}


def test_maps_and_priors_each_find_the_motif_without_words(monkeypatch):
    monkeypatch.setattr("somcore.motifs.discovery.seeds.from_words", lambda *_: [])
    assert not WithoutMaps().fit(PLANTED.sequences).motifs_
    for search in Discover(effort="quick"), WithoutMaps(priors=[MOTIF.tolist()]):
        best = search.fit(PLANTED.sequences, support=False).motifs_[0]
        assert f_measure(best, PLANTED.sites, PLANTED.sequences) > 0.9


def test_a_prior_invents_nothing():
    assert not significant(find(markov_sequences(16, 100), priors=[MOTIF.tolist()]))


@pytest.mark.parametrize(
    "sequences", [["ACGT"], ["NNNNNNNNNN", ""], ["A" * 300] * 3, ["ACGTTGCAAGC"]]
)
def test_inputs_with_nothing_to_find_give_nothing(sequences):
    assert find(sequences) == []


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="above max_width"):
        find(PLANTED.sequences, min_width=30)
    with pytest.raises(InputError, match="not one string"):
        find("ACGTACGT")


def test_crp_is_found_and_significant(benchmark_data):
    records = read_fasta(benchmark_data / "motifs/game/CRP.fa")
    key = read_key(benchmark_data / "motifs/game/CRP.sites.bed", records)
    (motif,) = significant(find(records.sequences))
    assert f_measure(motif, key.sites, records.sequences) > 0.8


def test_copies_are_listed_though_their_word_is_narrower_than_allowed():
    (copy,) = markov_sequences(1, 70, seed=4)
    sequences = [text[:50] + copy + text[50:] for text in markov_sequences(30, 100)]
    found = Discover(effort="quick", min_width=26, max_width=30).fit(sequences, support=False)
    assert Reason.COPIES in [pattern.reason for pattern in found.set_aside_]


def test_a_narrow_range_of_widths_adds_no_evidence(plain):
    width = len(plain[0].matrix)
    narrow = find(PLANTED.sequences, min_width=width, max_width=width, motifs=1)[0]
    assert narrow.evidence < plain[0].evidence + 0.5
