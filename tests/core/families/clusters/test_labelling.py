from types import SimpleNamespace

import numpy as np

from somcore.families.clusters.labelling import Labeller, by_turns
from somcore.families.encoded import Encoded
from somcore.sequences import PROTEIN


def test_classes_take_turns_and_the_unlabelled_none():
    assert by_turns(np.array([1, 1, -1, 0, 1, 0])).tolist() == [3, 0, 5, 1, 4]


def test_an_outlier_finds_its_relative_on_a_neuron_that_does_not_know_it(evolver):
    evolve = evolver(PROTEIN)
    texts, classes = evolve.families([evolve.unrelated(80) for _ in range(3)], [10, 10, 1], 0.2)
    examples, scores = Encoded.of(texts, PROTEIN), 100.0 * np.eye(3)[classes]
    models = SimpleNamespace(kind="profile", background=examples.composition())
    decoys = Encoded.of([evolve.unrelated(80)], PROTEIN), np.zeros((1, 3))
    labeller, _ = Labeller.fit(models, examples, scores, classes, classes, decoys)

    relative = Encoded.of([evolve.relative(texts[-1], 0.2)], PROTEIN)
    assert labeller.judge(relative, np.array([[100.0, 0, 0]])).classes.tolist() == [2]
