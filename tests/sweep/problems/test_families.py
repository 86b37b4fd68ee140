import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import somsweep
from somcore.errors import Refused
from somcore.families import measures
from somcore.families.measures import outside_fold, some_of_each_class
from somcore.lattice import Lattice
from somsweep.analysis.question import seed_agreement

partitions = st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 3)), min_size=2, max_size=25)


@given(st.lists(st.integers(-1, 3), min_size=5, max_size=60), st.integers(2, 5), st.integers(0, 9))
def test_folds_hold_out_each_item_once_and_each_class_evenly(classes, folds, seed):
    classes, everything = np.array(classes), np.arange(len(classes))
    held = [np.setdiff1d(everything, outside_fold(classes, f, folds, seed)) for f in range(folds)]
    assert sorted(np.concatenate(held)) == list(everything)
    assert np.ptp([np.bincount(classes[fold] + 1, minlength=5) for fold in held], axis=0).max() <= 1


def test_a_fixed_number_per_class():
    classes = np.repeat([0, -1, 1, 2], [20, 5, 3, 10])
    first, second = (some_of_each_class(classes, 5, draw, seed=0) for draw in (0, 1))
    assert list(np.bincount(classes[first])) == [5, 3, 5]
    assert list(first) != list(second)
    with pytest.raises(Refused, match="needs labels"):
        some_of_each_class(np.full(4, -1), 2, 0, 0)


@given(partitions)
def test_agreement_and_stability_equal_their_definitions(pairs):
    first, second = np.array(pairs).T
    together = [np.equal.outer(groups, groups) for groups in (first, second)]
    jaccard = (together[0] & together[1]).sum(axis=1) / (together[0] | together[1]).sum(axis=1)
    np.testing.assert_allclose(measures.jaccard(first, second), jaccard)
    a, b = (matrix[np.triu_indices(len(pairs), 1)] for matrix in together)
    by_chance = a.mean() * b.mean() + (~a).mean() * (~b).mean()
    expected = ((a == b).mean() - by_chance) / (1 - by_chance) if by_chance < 1 else 1
    assert measures.adjusted_rand(first, second) == pytest.approx(expected)


def test_neurons_take_the_commonest_label_or_the_nearest():
    neurons, classes = np.array([0, 0, 0, 4, 3]), np.array([1, 1, 0, 2, -1])
    labels = measures.label_neurons(neurons, classes, Lattice(1, 5).squared_distances)
    assert list(labels) == [1, 1, 1, 2, 2]


@pytest.fixture
def sweep(tmp_path, three_families):
    _, members, classes = three_families
    fasta, labels = tmp_path / "a.fa", tmp_path / "a.tsv"
    fasta.write_text("".join(f">s{n}\n{one}\n" for n, one in enumerate(members)))
    labels.write_text("".join(f"s{n}\tfamily {kind}\n" for n, kind in enumerate(classes)))

    def run(axes, **settings):
        datasets = {"a": {"sequences": str(fasta), "labels": str(labels)}}
        spec = {"datasets": datasets, "axes": axes, "settings": settings}
        return somsweep.run(spec, tmp_path / "out", workers=0).sel(dataset="a")

    return run


@somsweep.method("families", version=1)
def by_heart(dataset):
    assert dataset.labels is None
    neurons = np.zeros(len(dataset), int)
    neurons[dataset.training] = dataset.training
    return neurons


@somsweep.method("families", version=1, supervised=True)
def by_length(dataset):
    lengths = np.array([len(one) for one in dataset.sequences])
    usual = [lengths[dataset.training][dataset.labels == kind].mean() for kind in range(3)]
    return np.abs(lengths[:, None] - usual).argmin(axis=1)


@somsweep.method("families", version=1)
def only_training(dataset):
    return dataset.training


def test_a_users_methods_are_judged_on_held_out_items(sweep):
    axes = {"algorithm": [by_heart, by_length, only_training], "fold": {"count": 5}}
    memory, supervised, wrong = (sweep(axes, folds=5).isel(algorithm=n) for n in range(3))
    assert (memory["training_accuracy"] == 1).all()
    np.testing.assert_allclose(memory["accuracy"], 25 / 60)
    assert (supervised["accuracy"] == 1).all()
    assert "for each of the 60 items" in wrong["reason"].values[0]


def test_the_built_in_methods_fill_the_cube(sweep):
    axes = {"algorithm": ["sohmmm", "sohmmm_profile", "composite_hmm"], "seed": [0, 1]}
    cube = sweep(axes | {"epochs": [2, 3]}, map_size="1x3")
    assert (cube["status"] == 1).all()
    assert (cube["epoch_error"].count("epoch") == cube["epochs"]).all()
    longer = cube.sel(epochs=3)
    np.testing.assert_allclose(longer["epoch_error"].isel(epoch=-1), 1 - longer["accuracy"])
    dense, profile = (longer.sel(algorithm=name) for name in ("sohmmm", "sohmmm_profile"))
    assert (profile["accuracy"] == 1).all()
    assert (profile["log_likelihood"] > dense["log_likelihood"]).all()
    assert (seed_agreement(profile) == 1).all()
    partitions = (somsweep.rows(dense.sel(seed=seed), "item")["neuron"].values for seed in (0, 1))
    np.testing.assert_allclose(seed_agreement(dense), measures.adjusted_rand(*partitions))


def test_a_fold_past_the_last_is_not_applicable(sweep):
    cube = sweep({"algorithm": [by_heart], "fold": [1, 2]}, folds=2).squeeze("algorithm")
    assert list(cube["status"]) == [1, 3]
