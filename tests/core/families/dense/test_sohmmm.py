from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from reference import sohmmm as reference
from somcore.errors import InputError, Refused
from somcore.families.dense import kernels as dense_kernels
from somcore.families.dense.sohmmm import SOHMMM, DenseNeurons
from somcore.families.encoded import Encoded
from somcore.families.measures import accuracy, label_neurons

LETTERS = "ABCDE"


def random_neurons(count, states, seed=0):
    random = np.random.default_rng(seed)
    w, r, u = (random.normal(size=(count, states, *last)) for last in ([states], [5], []))
    return DenseNeurons(LETTERS, np.full(5, 0.2), w, r, u)


def one_by_one(neurons):
    return list(zip(*neurons.arrays().values(), strict=True))


def random_text(length, letters=LETTERS, seed=0):
    return "".join(np.random.default_rng(seed).choice(list(letters), length))


def log_likelihoods(neurons, texts):
    encoded = Encoded.of(texts, LETTERS)
    return neurons.log_odds(encoded) + encoded.sums(np.log(neurons.background))[:, None]


def by_hmmlearn(neuron, codes):
    a, b, pi = reference.probabilities(neuron)
    model = CategoricalHMM(len(pi), n_features=b.shape[1], implementation="scaling")
    model.transmat_, model.emissionprob_, model.startprob_ = a, b, pi
    return model.score(codes.astype(int)[:, None])


def two_sources(evolver, count=30):
    """Sequences of two compositions, and of many lengths."""
    sources = evolver("AAAACGT"), evolver("ACGGGGT")
    return [sources[n % 2].unrelated(40 + 5 * n) for n in range(count)], np.arange(count) % 2


@pytest.mark.parametrize("states", [1, 3, 10])
def test_likelihoods_equal_hmmlearns(states):
    neurons = random_neurons(18, states)
    texts = [random_text(length) for length in (1, 2, 40, 512, 513, 1300)]
    encoded = Encoded.of(texts, LETTERS)
    expected = [[by_hmmlearn(one, encoded[i]) for one in one_by_one(neurons)] for i in range(6)]
    np.testing.assert_allclose(log_likelihoods(neurons, texts), expected, rtol=1e-5)


def test_an_unknown_letter_is_summed_over():
    scores = log_likelihoods(random_neurons(3, 4), [f"AB{letter}CA" for letter in LETTERS + "?"])
    np.testing.assert_allclose(np.logaddexp.reduce(scores[:-1]), scores[-1], rtol=1e-5)


@pytest.mark.parametrize("length", [1, 30, dense_kernels.SEGMENT + 9])
def test_a_step_follows_finite_differences(length):
    neurons, encoded = random_neurons(1, 3), Encoded.of([random_text(length, "ABCDE?")], LETTERS)
    logits, one = neurons.packed(), np.ones(1)
    steps, order = np.zeros_like(logits), np.zeros(1, np.int64)
    dense_kernels.present(
        logits, 3, 5, encoded.codes, encoded.starts, order, one, one, one, np.zeros((1, 1)), 0.0,
        False, steps, np.zeros(16, np.float32),
    )  # fmt: skip
    (neuron,), (slopes,) = one_by_one(neurons), one_by_one(neurons.unpacked(steps))
    for x, slope in zip(neuron, slopes, strict=True):
        for place in np.ndindex(x.shape):
            sides = []
            for nudge in (1e-5, -1e-5):
                x[place] += nudge
                sides.append(reference.log_likelihood(neuron, encoded.codes))
                x[place] -= nudge
            assert slope[place] == pytest.approx((sides[0] - sides[1]) / 2e-5, abs=2e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"momentum": 0.6}, {"batch": True}, {"lattice": "rectangular"}], ids=str
)
def test_an_epoch_equals_the_reference(settings):
    texts = [random_text(5 + 3 * seed, "ABCDE?", seed) for seed in range(8)]
    model = SOHMMM(map_size="3x6", states=3, epochs=1, tuning=0.5, seed=4, **settings)
    model.fit(texts, letters=LETTERS)

    encoded, random = Encoded.of(texts, LETTERS), np.random.default_rng(4)
    start, order = model._random_neurons(encoded, random), random.permutation(8)
    squared, rates, neighbourhoods = model.lattice_.squared_distances, [], []
    for step in [0] * 8 if model.batch else range(8):
        if step < 4:
            rates.append(0.1 ** (step / 4))
            neighbourhoods.append(np.exp(-squared / (2 * (3 - 2 * step / 4) ** 2)))
        else:
            rates.append(0.1 * 4 / step)
            neighbourhoods.append(np.exp(-squared / 2) * (squared < 2.1))
    expected = reference.train(
        one_by_one(start), [encoded[i] for i in order], rates, neighbourhoods,
        momentum=model.momentum, batch=model.batch,
    )  # fmt: skip
    for trained, wanted in zip(one_by_one(model.neurons_), expected, strict=True):
        for ours, theirs in zip(trained, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-4)


def test_a_million_letters_score_correctly_and_do_not_derail_training(evolver):
    texts, classes = two_sources(evolver)
    giant = evolver("ACCCCGT").unrelated(1_000_000)
    model = SOHMMM(map_size="3x4", states=3, epochs=3).fit([*texts, giant])
    winners = model.predict(texts)
    labels = label_neurons(winners, classes, model.lattice_.squared_distances)
    assert accuracy(labels[winners], classes) == 1
    expected = by_hmmlearn(one_by_one(model.neurons_)[0], Encoded.of([giant], "ACGT").codes)
    assert model.score_samples([giant])[0, 0] == pytest.approx(expected, rel=1e-6)


def test_a_score_that_is_not_finite_picks_no_neuron(monkeypatch):
    broken = random_neurons(4, 2)
    broken.emission_logits[3, 0, 0] = np.nan
    with pytest.raises(FloatingPointError):
        broken.log_odds(Encoded.of(["ABC"], LETTERS))
    monkeypatch.setattr(SOHMMM, "_random_neurons", lambda *_: broken)
    with pytest.raises(FloatingPointError, match="epoch 1"):
        SOHMMM(map_size="2x2", states=2).fit(["ABC", "CDE"], letters=LETTERS)


def test_the_seed_alone_decides_the_map(evolver):
    texts, _ = two_sources(evolver)
    model = SOHMMM(map_size="2x3")
    first, again, other = (
        replace(model, **change).fit(texts).score_samples(texts)
        for change in ({"threads": 1}, {"threads": 2}, {"seed": 1})
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    ("sequences", "error", "message"),
    [
        (["ACGT"], Refused, "two sequences"),
        (["ACGT", ""], InputError, "sequence 1 is empty"),
        ("ACGTACGT", InputError, "not one string"),
        (["0101", "0011"], InputError, "give their `letters`"),
    ],
)
def test_bad_input_is_named(sequences, error, message):
    with pytest.raises(error, match=message):
        SOHMMM().fit(sequences)
