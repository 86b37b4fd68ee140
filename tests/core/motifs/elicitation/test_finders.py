from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import somsweep
from reference import read as reference
from reference.reconstructions import sombrero_epoch, somea_step
from somcore.errors import InputError, Refused
from somcore.motifs.elicitation.map_finder import complexity
from somcore.motifs.kmer_map import passes
from somcore.motifs.kmer_map.chunks import padded
from somcore.motifs.kmer_map.online_kernel import FAINTEST, present
from somcore.motifs.kmers import Kmers
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.motifs.read import READ
from somcore.motifs.scoring import SiteScorer
from somcore.motifs.sites import site_matrix
from somcore.motifs.sombrero import SOMBRERO
from somcore.motifs.somea import SOMEA
from somsweep.methods.motifs.read import find, read, read_f, read_s
from somsweep.methods.motifs.reconstructions import sombrero, somea
from somsweep.problems.dataset import Dataset

METHODS = [read, read_s, read_f, sombrero, somea]
PLANTED = plant(markov_sequences(20, 100, seed=3), {"motif": random_matrix(12, 0.95)}, seed=3)


@pytest.mark.parametrize("method", METHODS)
def test_a_planted_motif_is_found_on_both_strands(method):
    findings = method(Dataset(PLANTED.ids, PLANTED.sequences), k=12)
    scorer = SiteScorer(PLANTED.sites, [100] * 20)
    scores = scorer.score([candidate.sites for candidate in findings.candidates])
    assert len(findings.candidates) == 10
    assert scores.recall.max() > 0.85
    assert scores.f_measure.max() > (0.5 if method is somea else 0.85)  # Its nodes are large.
    assert findings.map.hits.sum() == 20 * 89 * 2


@given(
    st.lists(
        st.lists(st.sampled_from([*"ACGTN", "AAAAAAAA", "TGACGTCA"]), max_size=30).map("".join),
        max_size=5,
    ),
    st.sampled_from(METHODS),
    st.integers(2, 9),
    st.sampled_from(["1x1", "1x3", "6x6"]),
    st.booleans(),
)
def test_candidates_are_well_formed_whatever_the_input(sequences, method, k, size, both_strands):
    dataset = Dataset(tuple(map(str, range(len(sequences)))), tuple(sequences))
    windows = reference.windows(sequences, k, both_strands)
    if not windows:
        with pytest.raises(Refused):
            method(dataset, k=k, map_size=size)
        return
    candidates = method(dataset, k=k, map_size=size, both_strands=both_strands).candidates
    assert all(a.score >= b.score for a, b in pairwise(candidates))
    for candidate in candidates:
        sites = sorted(candidate.sites[["sequence", "start", "strand"]].tolist())
        assert np.isfinite(candidate.score)
        assert len(sites) >= 2
        assert set(sites) <= set(windows)
        assert all(a[0] != b[0] or b[1] - a[1] >= k for a, b in pairwise(sites))
        np.testing.assert_allclose(candidate.matrix, site_matrix(candidate.sites, sequences))
        if method in (read, read_s, read_f):
            assert {site[0] for site in sites} == {site[0] for site in windows}
            assert np.bincount(candidate.sites["sequence"]).max() <= 3


def test_sites_in_the_first_and_last_window_are_found():
    motif = READ(k=8, map_size=4).fit(["GATTACAGCT", "CCGATTACAG", "TCTGTAATCG"]).candidates_[0]
    assert motif.sites["start"].tolist() == [0, 2, 1]
    assert motif.sites["strand"].tolist() in ([1, 1, -1], [-1, -1, 1])
    assert motif.score == 0


@pytest.mark.parametrize("finder", [READ, SOMBRERO, SOMEA])
def test_results_follow_the_seed_and_not_the_threads(finder, monkeypatch):
    def scores(**settings):
        fitted = finder(map_size=5, epochs=20, **settings).fit(PLANTED.sequences)
        return [candidate.score for candidate in fitted.candidates_]

    monkeypatch.setattr(passes, "SHARD", 1000)
    assert scores(seed=1, threads=1) == scores(seed=1, threads=2) != scores(seed=2, threads=1)


def test_cells_share_their_kmers_and_equal_a_fit_with_the_background():
    background = markov_sequences(5, 100, gc=0.2)
    dataset = Dataset(PLANTED.ids, PLANTED.sequences, background)
    first, second, plain = READ(map_size=4), SOMBRERO(map_size=4), READ(map_size=4)
    scores = [candidate.score for candidate in find(first, dataset).candidates]
    find(second, dataset)
    assert first.kmers_ is second.kmers_
    assert scores == [each.score for each in plain.fit(PLANTED.sequences, background).candidates_]
    assert scores != [each.score for each in plain.fit(PLANTED.sequences).candidates_]


def test_a_scope_that_no_motif_can_meet_is_named():
    with pytest.raises(InputError, match="min_sites = 4 exceeds max_sites = 3"):
        READ(min_sites=4).check()


def test_an_epoch_of_sombrero_agrees_with_its_description():
    matrices = np.random.default_rng(0).dirichlet([2] * 4, (20, 9))
    fitted = SOMBRERO(k=9, map_size="4x5", epochs=1, sigma=0.7)
    fitted.fit(PLANTED.sequences, initial=dict(enumerate(matrices)))
    kmers = np.array(list(reference.windows(PLANTED.sequences, 9).values()))
    model, h = reference.composition(PLANTED.sequences), reference.neighbourhood(4, 5, 0.7)
    expected = sombrero_epoch(kmers, matrices, model, 0.01, h)
    np.testing.assert_allclose(fitted.matrices_, expected, atol=1e-5)


def test_sombreros_z_scores_are_small_without_a_motif_and_large_with_one():
    def z_scores(sequences):
        return SOMBRERO(k=8, map_size=8).fit(sequences).scores_

    background = markov_sequences(200, 100, gc=0.3)
    planted = plant(background, {"motif": reference.one_hot("GACTGCAT")})
    assert abs(z_scores(background)).max() < 5 < z_scores(planted.sequences).max()


@pytest.mark.parametrize(
    ("k", "shape", "sigma"), [(8, (7, 9), 0.6), (13, (5, 4), 3.0), (9, (2, 20), 0.1)]
)
def test_someas_steps_agree_with_its_description(k, shape, sigma):
    nodes, rate, rng = shape[0] * shape[1], 0.2, np.random.default_rng(k)
    kmers, h = Kmers(PLANTED.sequences, k), reference.neighbourhood(*shape, sigma)
    shown = rng.choice(kmers.starts, 150)
    expected = [rng.dirichlet([2] * 4, (padded(nodes), rows)) for rows in (k, 4)]
    actual = [model.reshape(padded(nodes), -1).T.astype(np.float32, "C") for model in expected]
    bell = np.exp(-(np.arange(20) ** 2) / (2 * sigma**2)).astype(np.float32)
    winners = present(kmers.text, shown, *actual, shape, rate, bell[bell >= FAINTEST])

    for start, winner in zip(shown, winners, strict=True):
        kmer = np.eye(4)[kmers.text[start : start + k]]
        assert winner == somea_step(kmer, *(model[:nodes] for model in expected), rate, h)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours.T[:nodes], theirs[:nodes].reshape(nodes, -1), atol=1e-5)


@pytest.mark.parametrize("finder", [SOMBRERO, SOMEA])
def test_reconstructions_drop_motifs_of_low_complexity(finder):
    sequences = [sequence + "A" * 30 for sequence in PLANTED.sequences]

    def simplest(threshold):
        fitted = finder(map_size=8, top=64, min_complexity=threshold).fit(sequences)
        return min(complexity(candidate.matrix) for candidate in fitted.candidates_)

    assert simplest(0) < 0.01 < 0.05 < simplest(0.1)
    assert complexity(reference.one_hot("ACGTACGT")) == pytest.approx(1)
    assert complexity(reference.one_hot("AAAA")) == pytest.approx(4**-4)


def test_read_finds_crp(benchmark_data, tmp_path):
    crp = benchmark_data / "motifs" / "game" / "CRP"
    spec = {
        "datasets": {"crp": {"sequences": f"{crp}.fa", "sites": f"{crp}.sites.bed"}},
        "axes": {"algorithm": "read", "k": [20, 22, 24], "seed": {"count": 5}},
    }
    cube = somsweep.run(spec, tmp_path / "results", workers=0)
    assert cube.f_measure.max(["k", "candidate"]).mean() >= 0.78
