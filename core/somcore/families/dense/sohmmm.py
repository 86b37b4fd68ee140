"""SOHMMM (Ferles et al. 2013): fully connected HMMs that learn by gradient ascent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.families.encoded import Encoded
from somcore.families.maps import MOST_GROUPED, MapOfHMMs, Sample, Step
from somcore.families.neurons import Floats, Indices, Neurons, lenient_score, significant_score
from somcore.families.patterns import Patterns
from somcore.settings import AddedLater, map_shape
from somcore.simd import LANES
from somcore.threads import Mapper

_NEAREST = 2.5  # A squared distance between a lattice's first ring of neighbours and its second.
_FULL_STEP_LETTERS = 100
_START_SPREAD = 0.5  # Of the first logits: enough to tell the neurons apart.
_LETTERS_PER_TASK = 200_000
Positive = Annotated[float, Field(gt=0, le=1000)]


@dataclass(frozen=True)
class DenseNeurons(Neurons):
    """The paper's free parameters, whose softmax along the last axis gives A, B and pi."""

    kind: ClassVar[str] = "dense"
    transition_logits: NDArray[np.floating]  # w: (neurons, states, states)
    emission_logits: NDArray[np.floating]  # r: (neurons, states, letters)
    start_logits: NDArray[np.floating]  # u: (neurons, states)

    def __len__(self) -> int:
        return len(self.start_logits)

    @property
    def shape(self) -> tuple[int, int]:
        """States and letters."""
        return self.start_logits.shape[1], len(self.letters)

    def emissions(self, neuron: int) -> Floats:
        logits = self.emission_logits[neuron].astype(np.float64)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def packed(self) -> NDArray[np.float32]:
        """The logits in the kernels' layout."""
        emissions = np.pad(self.emission_logits, ((0, 0), (0, 0), (0, 1)))
        parts = (self.transition_logits, self.start_logits, emissions)
        flat = np.hstack([part.reshape(len(self), -1) for part in parts], dtype=np.float32)
        blocks = np.pad(flat, ((0, -len(self) % LANES), (0, 0))).reshape(-1, LANES, flat.shape[1])
        return blocks.transpose(0, 2, 1).reshape(len(blocks), -1).copy()

    def unpacked(self, packed: NDArray[np.float32]) -> "DenseNeurons":
        """Neurons like these, with the logits in ``packed``."""
        states, letters = self.shape
        flat = np.vstack(list(packed.reshape(len(packed), -1, LANES).transpose(0, 2, 1)))
        w, u, r = np.split(flat[: len(self)], [states**2, states**2 + states], axis=1)
        r = r.reshape(-1, states, letters + 1)[:, :, :-1]
        return DenseNeurons(self.letters, self.background, w.reshape(-1, states, states), r, u)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"w": self.transition_logits, "r": self.emission_logits, "u": self.start_logits}

    @classmethod
    def from_arrays(cls, letters: str, background: Floats, arrays: Mapping[str, Floats]) -> Self:
        w, r, u = (arrays[name] for name in "wru")
        count, states = u.shape
        if (w.shape, r.shape) != ((count, states, states), (count, states, len(letters))):
            raise ValueError("w, r and u do not fit together")
        return cls(letters, background, w, r, u)

    def log_odds(self, sequences: Encoded, mapper: Mapper = map) -> Floats:
        return np.max([self._on_one_strand(strand, mapper) for strand in sequences.strands], axis=0)

    def under_winners(
        self, sequences: Encoded, winners: Indices, mapper: Mapper = map
    ) -> tuple[Floats, NDArray[np.bool_]]:
        rows = np.arange(len(winners))
        scores = [self._on_one_strand(one, mapper)[rows, winners] for one in sequences.strands]
        return np.max(scores, axis=0), np.argmax(scores, axis=0) == 1

    def _on_one_strand(self, sequences: Encoded, mapper: Mapper) -> Floats:
        # Not sooner: a first run compiles every kernel that has been imported.
        from somcore.families.dense import kernels as dense_kernels

        packed, tasks = self.packed(), 1 + len(sequences.codes) // _LETTERS_PER_TASK

        def score(share: Indices) -> Floats:
            starts = sequences.starts[share[0] : share[-1] + 2]
            return dense_kernels.log_likelihoods(packed, *self.shape, sequences.codes, starts)

        shares = np.array_split(np.arange(len(sequences)), min(tasks, len(sequences)))
        scores = np.vstack(list(mapper(score, shares)))[:, : len(self)]
        if not np.isfinite(scores).all():
            raise FloatingPointError("a log-likelihood is not finite, so no neuron can be chosen")
        return scores - sequences.sums(np.log(self.background))[:, None]


@dataclass(kw_only=True)
class SOHMMM(MapOfHMMs):
    """The paper's map. The defaults are the paper's settings, but for ``limit_steps``.

    Parameters
    ----------
    states
        Hidden states of each neuron.
    epochs
        Passes over the sequences, both phases together.
    tuning
        The share of the steps in the tuning phase: nearest neighbours only, rate falling as 1/step.
    rate, final_rate
        The learning rate falls exponentially between them in the ordering phase.
    sigma, final_sigma
        The neighbourhood's radius falls linearly between them, by default from half the map.
    limit_steps
        Scale a longer sequence's gradient down to that of 100 letters. Without this, as in the
        paper, the step grows with the length and long sequences overshoot.
    momentum
        The share of each step that the next repeats.
    batch
        Move once an epoch, by each neuron's mean step. It needs many more epochs.
    strand
        With ``"both"``, DNA is learned on both strands and scored on the better one.

    Examples
    --------
    >>> from somcore import SOHMMM
    >>> texts = ["ACACACACACAC", "CACACACACA", "GGTTGGTTGGTT", "TTGGTTGGTTGG"] * 5
    >>> neurons = SOHMMM(map_size="1x4", states=2, epochs=30).fit(texts).predict(texts[:4])
    >>> bool(neurons[0] != neurons[2])
    True
    """

    states: Annotated[int, Field(ge=1, le=128)] = 10
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 5
    tuning: Annotated[float, Field(ge=0, lt=1)] = 0.2
    rate: Positive = 1.0
    final_rate: Positive = 0.1
    sigma: Positive | None = None
    final_sigma: Positive = 1.0
    limit_steps: bool = True
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    batch: bool = False
    strand: Annotated[Literal["both", "given"], AddedLater()] = "given"

    def schedule(self, done: Floats) -> tuple[Floats, Floats, Floats]:
        """How training proceeds.

        Parameters
        ----------
        done
            Shares of the training, from 0 to 1.

        Returns
        -------
        tuple of numpy.ndarray
            At each: the rate, sigma, and the squared distance on the lattice that a step reaches.
        """
        ordering = done / (1 - self.tuning)
        along = np.minimum(ordering, 1)
        rates = self.rate * (self.final_rate / self.rate) ** along / np.maximum(ordering, 1)
        sigma = self.sigma or max(max(map_shape(self.map_size)) / 2, self.final_sigma)
        sigmas = sigma + (self.final_sigma - sigma) * along
        return rates, sigmas, np.where(ordering < 1, np.inf, _NEAREST)

    def _train(
        self, sequences: Encoded, random: np.random.Generator, mapper: Mapper
    ) -> Iterator[Step]:
        from somcore.families.dense import kernels as dense_kernels

        given = sequences = sequences.canonical()
        if sequences.both_strands:
            twice = sequences.take(np.tile(np.arange(len(sequences)), 2))
            sequences = twice.flipped(np.arange(len(twice)) >= len(sequences))
        neurons, count = self._random_neurons(sequences, random), len(sequences)
        logits = neurons.packed()
        moves = np.zeros_like(logits)
        for epoch in range(self.epochs):
            order = random.permutation(count)
            within = np.zeros(count) if self.batch else np.arange(count) / count
            rates, sigmas, reaches = self.schedule((epoch + within) / self.epochs)
            if self.limit_steps:
                rates *= np.minimum(_FULL_STEP_LETTERS / sequences.lengths[order], 1)
            steps = np.zeros_like(logits) if self.batch else moves
            shares = np.zeros((len(logits), 1, LANES), np.float32)
            finite = dense_kernels.present(
                logits, *neurons.shape, sequences.codes, sequences.starts, order, rates, sigmas,
                reaches, self.lattice_.squared_distances, self.momentum, not self.batch, steps,
                shares.ravel(),
            )  # fmt: skip
            if not finite:
                raise FloatingPointError(f"a log-likelihood in epoch {epoch + 1} is not finite")
            if self.batch:
                means = steps.reshape(len(logits), -1, LANES) / np.maximum(shares, 1)
                moves = self.momentum * moves + means.reshape(logits.shape)
                logits += moves
            neurons = neurons.unpacked(logits)
            if epoch + 1 < self.epochs:
                yield Step((epoch + 1) / self.epochs, neurons)
        indices = np.sort(random.permutation(len(given))[:MOST_GROUPED])
        scores = neurons.log_odds(sampled := given.take(indices), mapper)
        best = scores.max(axis=1)
        # A family of the usual composition scores like background here, so no gap marks strangers.
        faintest, significant = lenient_score(best, len(neurons)), significant_score(len(neurons))
        patterns = Patterns(scores[:, :0], scores, best >= faintest, best >= significant, False)
        yield self._keep(neurons, faintest, Sample(indices, sampled, patterns, scores))

    def _random_neurons(self, sequences: Encoded, random: np.random.Generator) -> DenseNeurons:
        background, shape = sequences.composition(), (len(self.lattice_), self.states)
        w, r, u = (
            random.normal(0, _START_SPREAD, (*shape, *last))
            for last in ([self.states], [len(background)], [])
        )
        return DenseNeurons(sequences.letters, background, w, r + np.log(background), u)
