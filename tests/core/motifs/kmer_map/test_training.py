"""Training is chaotic, so each epoch is compared with the reference from the same start."""

import numpy as np
import pytest

from reference import read as reference
from somcore.errors import InputError
from somcore.motifs.kmer_map import passes
from somcore.motifs.kmer_map.chunks import lay_out, new_tables, padded
from somcore.motifs.kmer_map.epoch_kernels import count_letters, find_winners, fuzzy_pass
from somcore.motifs.kmer_map.update import mismatch_costs
from somcore.motifs.kmers import Kmers
from somcore.motifs.maps import KmerMap, default_fuzziness
from somcore.motifs.planted import markov_sequences

SEQUENCES = (*markov_sequences(4, 150, gc=0.4, seed=1), "ACGTNNAC", "AT" * 20)
MODEL = reference.composition(SEQUENCES)


def encoded(k):
    return np.array(list(reference.windows(SEQUENCES, k).values()))


def random_matrices(nodes, k):
    return np.random.default_rng(k).dirichlet([2] * 4, (nodes, k))


@pytest.mark.parametrize(
    ("trainer", "m", "k", "shape"),
    [
        ("fuzzy", 1.025, 8, (10, 10)),
        ("fuzzy", 1.025, 22, (3, 7)),
        ("fuzzy", 1.025, 64, (5, 4)),
        ("fuzzy", 1.0125, 30, (3, 3)),
        ("fuzzy", 1.00625, 70, (3, 3)),
        ("fuzzy", 1.003125, 101, (3, 3)),
        ("fuzzy", 1.013, 128, (1, 17)),
        ("fuzzy", 1.3, 5, (18, 1)),
        ("fuzzy", 5, 2, (2, 2)),
        ("fuzzy", 1.025, 9, (1, 1)),
        ("c_means", 1.025, 14, (6, 6)),
        ("c_means", 2, 14, (4, 4)),
        ("crisp", None, 11, (5, 6)),
        ("crisp", None, 40, (3, 3)),
    ],
)
def test_each_epoch_and_the_ranking_agree_with_the_equations(trainer, m, k, shape):
    kmers, matrices = encoded(k), random_matrices(shape[0] * shape[1], k)
    settings = {"k": k, "map_size": shape, "trainer": trainer, "fuzziness": m or 2, "epochs": 1}
    # With no neighbourhood, crisp matrices are small fractions, and k-mers tie between nodes.
    for sigma in (1.0, 0.4, 0.05, 3.0) if m else (1.0, 0.4, 0.5):
        trained = KmerMap(sigma=sigma, **settings).fit(SEQUENCES, initial=dict(enumerate(matrices)))
        h = reference.neighbourhood(*shape, 0 if trainer == "c_means" else sigma)
        expected = reference.epoch(kmers, matrices, MODEL, m, h)
        matrices = trained.matrices_
        np.testing.assert_allclose(matrices, expected, atol=2e-5)
        scores = reference.node_scores(kmers, matrices, MODEL, m)
        np.testing.assert_allclose(trained.scores_, scores, atol=2e-5)


@pytest.mark.parametrize("chunks", range(1, 10))
@pytest.mark.parametrize("head", [0, 3])
def test_every_way_of_cutting_gives_the_same_pass(head, chunks):
    cuts = np.cumsum([head, *([3, 2, 1, 4] * 3)[:chunks]])
    k, nodes, m = int(cuts[-1]), 20, 1.025
    kmers, matrices = Kmers(SEQUENCES, k), random_matrices(padded(nodes), k)
    costs = mismatch_costs(matrices.reshape(-1, 4 * k).T.astype(np.float32, "C"), nodes)
    layout = lay_out(kmers.text, kmers.distinct, cuts, padded(nodes))
    tables = new_tables(cuts, padded(nodes))
    copies, rarity = kmers.copies.astype(np.float32), kmers.rarity[kmers.distinct]
    scores = reference.miscores(encoded(k), matrices[:nodes], MODEL)

    counts, objective, coefficient = fuzzy_pass(costs, layout, tables, copies, rarity, m, True)
    np.testing.assert_array_equal(
        fuzzy_pass(costs, layout, tables, copies, rarity, m, False)[0], counts
    )
    counts = counts.reshape(costs.shape)
    expected = encoded(k).reshape(-1, 4 * k).T @ reference.memberships(scores, m) ** m
    np.testing.assert_allclose(counts[:, :nodes], expected, rtol=1e-4, atol=1e-6)
    figures = reference.stopping_figures(encoded(k), matrices[:nodes], MODEL, m)
    np.testing.assert_allclose((objective, coefficient / len(kmers)), figures, rtol=1e-5)

    find_winners(costs, layout, tables, winners := np.empty(len(copies), np.uint16))
    counts = count_letters(padded(nodes), layout, tables, winners, copies).reshape(costs.shape)
    expected = encoded(k).reshape(-1, 4 * k).T @ reference.memberships(scores, None)
    np.testing.assert_array_equal(counts[:, :nodes], expected)


def test_the_radius_shrinks_as_in_the_paper():
    matrices = random_matrices(12, 8)
    trained = KmerMap(k=8, map_size="3x4", epochs=4, sigma=0.8)
    trained.fit(SEQUENCES, initial=dict(enumerate(matrices)))
    for epoch in range(4):
        h = reference.neighbourhood(3, 4, reference.radius(epoch, 0.8, 4))
        matrices = reference.epoch(encoded(8), matrices, MODEL, 1.025, h)
    np.testing.assert_allclose(trained.matrices_, matrices, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "epochs"),
    [
        ({"trainer": "crisp"}, 70),
        ({"stop_partition": 0}, 70),
        ({"stop_partition": 2, "stop_change": 1e9}, 70),
        ({"stop_partition": 2, "stop_change": -1e9}, 100),
        ({"stop_partition": 0, "stop_sigma": 1}, 20),
        ({"trainer": "c_means", "stop_partition": 0}, 1),
    ],
)
def test_training_stops_early_only_once_the_radius_is_small(settings, epochs):
    assert KmerMap(k=8, map_size=4, **settings).fit(SEQUENCES).epochs_run_ == epochs


def test_c_means_stops_at_the_first_small_change_of_the_objective():
    matrices, objectives = random_matrices(6, 8), []
    trained = KmerMap(k=8, map_size="2x3", trainer="c_means", stop_change=2)
    trained.fit(SEQUENCES, initial=dict(enumerate(matrices)))
    while len(objectives) < 2 or abs(objectives[-2] - objectives[-1]) > 2:
        objectives.append(reference.stopping_figures(encoded(8), matrices, MODEL, 1.025)[0])
        matrices = reference.epoch(encoded(8), matrices, MODEL, 1.025, np.eye(6))
    assert trained.epochs_run_ == len(objectives) - 1 > 1


def test_a_rise_of_the_objective_does_not_stop_training():
    matrices = np.random.default_rng(0).dirichlet([0.3] * 4, (6, 64))
    updated = reference.epoch(encoded(64), matrices, MODEL, 1.025, np.eye(6))
    before, after = (
        reference.stopping_figures(encoded(64), each, MODEL, 1.025)[0]
        for each in (matrices, updated)
    )
    assert after > before
    trained = KmerMap(k=64, map_size="2x3", trainer="c_means")
    assert trained.fit(SEQUENCES, initial=dict(enumerate(matrices))).epochs_run_ > 1


def test_a_kmer_that_equals_a_node_belongs_to_it_and_an_idle_node_keeps_its_matrix():
    initial = {0: reference.one_hot("AAAA"), 1: reference.one_hot("CGCG")}
    trained = KmerMap(k=4, map_size="1x2", trainer="c_means", both_strands=False)
    trained.fit(["A" * 30], initial=initial)
    np.testing.assert_array_equal(trained.matrices_, list(initial.values()))
    assert trained.hits_.tolist() == [27, 0]
    np.testing.assert_array_equal(trained.scores_, [0, np.nan])


def test_a_nodes_members_are_the_kmers_nearest_to_it():
    trained = KmerMap(k=10, map_size=5).fit(SEQUENCES)
    windows = reference.windows(SEQUENCES, 10)
    assert trained.hits_.sum() == len(windows)
    for node in np.flatnonzero(trained.hits_):
        sites = trained.kmers_.sites(trained.members(node))[["sequence", "start", "strand"]]
        kmers = np.array([windows[site] for site in sites.tolist()])
        scores = reference.miscores(kmers, trained.matrices_, MODEL)
        np.testing.assert_allclose(scores[:, node], scores.min(axis=1), atol=1e-6)


@pytest.mark.parametrize("trainer", ["fuzzy", "crisp"])
def test_shards_add_up_and_threads_change_nothing(trainer, monkeypatch):
    def fit(epochs, threads):
        settings = {"k": 12, "map_size": 5, "trainer": trainer, "sigma": 1}
        return KmerMap(epochs=epochs, threads=threads, **settings).fit(SEQUENCES).matrices_

    whole = fit(1, 1)
    monkeypatch.setattr(passes, "SHARD", 100)
    np.testing.assert_allclose(fit(1, 1), whole, atol=1e-5)
    np.testing.assert_array_equal(fit(20, 3), fit(20, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial": {4: np.ones((8, 4))}}, "no node 4"),
        ({"initial": {0: np.ones((4, 8))}}, "8 rows of 4"),
        ({"initial": {0: np.zeros((8, 4))}}, "8 rows of 4"),
        ({"initial": {0: np.full((8, 4), np.nan)}}, "8 rows of 4"),
        ({"sequences": Kmers(SEQUENCES, 9)}, "another k"),
        ({"sequences": Kmers(SEQUENCES, 8), "background": SEQUENCES}, "background"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        KmerMap(k=8, map_size=2).fit(**{"sequences": SEQUENCES} | arguments)


@pytest.mark.parametrize("trainer", ["fuzzy", "c_means"])
@pytest.mark.parametrize("k", [2, 26, 50, 64, 100, 128])
def test_the_default_fuzziness_keeps_the_nodes_apart(trainer, k):
    def spread(**settings):
        trained = KmerMap(k=k, map_size=4, trainer=trainer, **settings)
        return trained.fit(markov_sequences(4, 600 + k)).matrices_.std(axis=0).mean()

    assert spread() > 0.03
    if k >= 50:
        assert spread(fuzziness=1.025) < 0.003, "as the paper's does not"


def test_the_default_fuzziness_is_the_papers_at_its_widths():
    assert {default_fuzziness(k) for k in range(2, 26)} == {1.025}
