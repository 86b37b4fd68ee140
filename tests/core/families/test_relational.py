import numpy as np
import pytest
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

import somsweep
from reference import relational as reference
from somcore.errors import InputError
from somcore.families import relational
from somcore.families.relational import RelationalClustering, hyperbolic_distances
from somcore.lattice import Lattice
from somsweep.methods.registry import METHODS

BASELINES = [name for name, path in METHODS.items() if ".relational:" in path]
ASSIGNMENTS = ["k_means", "neural_gas", "som", "hyperbolic_som", "annealing"]


def blobs(count, seed=0, spread=1.0):
    labels = np.arange(count) % 3
    points = 4 * np.eye(3)[labels] + np.random.default_rng(seed).normal(0, spread, (count, 3))
    return points, labels


def squared(points, others=None):
    return cdist(points, points if others is None else others, "sqeuclidean")


@pytest.mark.parametrize("seed", range(4))
def test_relational_k_means_on_euclidean_distances_is_k_means(seed):
    points, _ = blobs(120, seed, spread=2)
    centres, clusters = kmeans2(points, points[:6], iter=100, minit="matrix")
    model = RelationalClustering(assignment="k_means", map_size="2x3")
    model.fit(squared(points), initial=range(6))
    np.testing.assert_allclose(model.weights_.T @ points, centres)
    np.testing.assert_array_equal(model.predict(squared(points)), clusters)
    unseen, _ = blobs(10, seed + 10)
    np.testing.assert_allclose(model.transform(squared(unseen, points)), squared(unseen, centres))


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("assignment", ASSIGNMENTS)
@pytest.mark.parametrize("prototype", ["relational", "median"])
def test_training_follows_the_equations(prototype, assignment, supervised, monkeypatch):
    monkeypatch.setattr(relational, "_JITTER", 0)
    points, labels = blobs(18, spread=2)
    matrix = cdist(points, points, "cityblock") ** 2  # Not Euclidean.
    apart = Lattice(2, 2, hexagonal=True).squared_distances
    if assignment == "hyperbolic_som":
        apart = hyperbolic_distances(4) ** 2
    ends = {"neural_gas": (2, 0.01), "annealing": (0.5, 0.005)}.get(assignment, (1, 0.2))
    expected = reference.train(
        matrix.tolist(),
        range(4),
        np.geomspace(*ends, 4),
        prototype,
        assignment,
        apart,
        labels.tolist() if supervised else None,
    )
    model = RelationalClustering(
        prototype=prototype, assignment=assignment, map_size="2x2", epochs=4, distinct=False
    )
    model.fit(matrix, labels if supervised else None, initial=range(4))
    np.testing.assert_allclose(model.weights_.T, expected, atol=1e-9)


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_the_unit_of_the_dissimilarities_does_not_matter(assignment):
    points, labels = blobs(40)
    small, large = (
        RelationalClustering(assignment=assignment, map_size="2x3").fit(
            scale * squared(points), labels
        )
        for scale in (1, 1024)
    )
    np.testing.assert_array_equal(small.weights_, large.weights_)


def test_median_prototypes_stay_distinct_unless_told_otherwise():
    matrix = squared(blobs(60)[0])
    used = [
        len(
            set(RelationalClustering(prototype="median", distinct=each).fit(matrix).predict(matrix))
        )
        for each in (True, False)
    ]
    assert used[0] == 24 > used[1]


def test_labels_steer_the_prototypes_and_missing_ones_do_not():
    points = np.random.default_rng(0).normal(size=(60, 5))
    matrix, labels = squared(points), np.arange(60) % 2
    model = RelationalClustering(map_size="1x2", supervision=0.9)
    assert sorted(labels @ model.fit(matrix, labels).weights_) == pytest.approx([0, 1])
    unsupervised = model.fit(matrix).weights_
    np.testing.assert_allclose(model.fit(matrix, np.full(60, -1)).weights_, unsupervised)


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
@pytest.mark.parametrize("prototype", ["relational", "median"])
def test_identical_items_and_more_prototypes_than_items(prototype, assignment):
    model = RelationalClustering(prototype=prototype, assignment=assignment, epochs=5)
    np.testing.assert_allclose(model.fit(np.zeros((3, 3)), [0, 0, 0]).weights_.sum(axis=0), 1)


def test_vectors_are_not_taken_for_dissimilarities():
    with pytest.raises(InputError, match="square"):
        RelationalClustering().fit(np.ones((5, 3)))


def test_inner_nodes_of_the_hyperbolic_lattice_have_seven_neighbours():
    distances = hyperbolic_distances(1 + 7 + 21 + 56)
    assert np.isclose(distances, 1).sum(axis=1)[:29].tolist() == [7] * 29
    assert distances[~np.eye(85, dtype=bool)].min() == pytest.approx(1)


def test_all_ten_baselines_sweep_over_aligned_sequences(tmp_path):
    random = np.random.default_rng(0)
    ancestors = random.choice(list("ACGT"), (3, 60))
    fasta, labels = tmp_path / "genes.fa", tmp_path / "labels.tsv"
    mutants = np.where(
        random.random((30, 60)) < 0.1,
        random.choice(list("ACGT"), (30, 60)),
        np.tile(ancestors, (10, 1)),
    )
    fasta.write_text("".join(f">g{i}\n{''.join(row)}\n" for i, row in enumerate(mutants)))
    labels.write_text("".join(f"g{i}\tfamily{i % 3}\n" for i in range(30)))
    spec = {
        "datasets": {"genes": {"sequences": str(fasta), "labels": str(labels)}},
        "axes": {"algorithm": BASELINES, "fold": [0, 1]},
        "settings": {"map_size": "3x4", "folds": 2},
    }
    cube = somsweep.run(spec, tmp_path / "out", workers=0)
    assert cube.sizes["algorithm"] == 10
    assert (cube.accuracy == 1).all()


def test_relational_neural_gas_is_above_90_percent_on_protein213(benchmark_data, tmp_path):
    stem = benchmark_data / "families" / "protein213"
    spec = {
        "datasets": {
            "p": {"dissimilarities": f"{stem}.dissim.tsv", "labels": f"{stem}.labels.tsv"}
        },
        "axes": {"algorithm": ["relational_ng"], "fold": list(range(10))},
    }
    assert somsweep.run(spec, tmp_path, workers=0).accuracy.mean() > 0.9
