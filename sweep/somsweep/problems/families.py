"""The ``families`` problem: a method gives every item a neuron, and held-out labels judge it."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from somcore.errors import InputError, Refused
from somcore.families import measures
from somcore.formats.dissimilarities import read_dissimilarities
from somcore.formats.labels import read_labels
from somcore.formats.text import some_of
from somcore.lattice import Lattice
from somcore.sequences import Sequences, read_fasta
from somcore.settings import MAX_NODES, Seed
from somsweep.problems.dataset import Dataset, Shared
from somsweep.problems.sequence_inputs import content_digest
from somsweep.protocol import InputFile, Problem, Results, Table, declaration_of


@dataclass(eq=False, kw_only=True)
class FamilyDataset(Dataset):
    """Every item, and which of them to learn from.

    Attributes
    ----------
    ids, sequences
        Of every item, held out or not. There are no sequences if the dataset has only a matrix.
    background
        Always None.
    alphabet, letters
        Such as ``"dna"`` and ``"ACGT"``.
    dissimilarities
        (items, items), or None if the dataset has no matrix.
    training
        The indices of the items to learn from.
    labels
        None unless the method is supervised. Then a class number for each item of ``training``, or
        -1 for an unlabelled one.

    Examples
    --------
    >>> import somsweep
    >>> @somsweep.method("families", version=1)
    ... def by_first_letter(dataset):
    ...     return [dataset.letters.find(sequence[0]) for sequence in dataset.sequences]
    """

    alphabet: str
    letters: str
    dissimilarities: NDArray[np.float64] | None
    training: NDArray[np.intp]
    labels: NDArray[np.int64] | None
    _whole: Dataset = field(repr=False)

    @cached_property
    def fasta(self) -> Path:
        return self._whole.fasta

    def require_sequences(self) -> tuple[str, ...]:
        """Refuse the cell if the dataset has only a matrix.

        Returns
        -------
        tuple of str
            Every item's sequence.
        """
        if not self.sequences:
            raise Refused("this method needs sequences, and the dataset has only dissimilarities")
        return self.sequences

    def shared(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        """Compute something once per worker. All folds share it, so it must ignore ``training``.

        Parameters
        ----------
        key
            Names the result.
        compute
            Called without arguments, by the first cell that asks.

        Returns
        -------
        object
            What ``compute`` gave.
        """
        return self._whole.shared(key, compute)


@dataclass(frozen=True)
class Placement:
    """What a family method returns. The arrays have an entry for every item, held out or not.

    Parameters
    ----------
    neurons
        The winner, counting from 0.
    distances
        Between neurons, so that an empty one takes the nearest label. By default, the lattice's.
    runners_up, lattice
        Together they give the topographic error.
    log_likelihoods
        In nats, under the winner.
    clusters
        A coarser partition than ``neurons``, with -1 for an item that belongs to nothing.
    history
        ``neurons`` as it was after each epoch.
    extras
        Further results, stored under their names as a plain method's are.

    Examples
    --------
    >>> from somsweep.methods.families import Placement
    >>> Placement([0, 0, 1, 2], clusters=[0, 0, 0, 1]).clusters
    [0, 0, 0, 1]
    """

    neurons: ArrayLike
    distances: ArrayLike | None = None
    runners_up: ArrayLike | None = None
    lattice: Lattice | None = None
    log_likelihoods: ArrayLike | None = None
    clusters: ArrayLike | None = None
    history: Sequence[ArrayLike] | None = None
    extras: Results = field(default_factory=dict)


@dataclass(frozen=True)
class Collection:
    """A dataset with its answer key."""

    items: Dataset
    alphabet: str
    letters: str
    dissimilarities: NDArray[np.float64] | None
    class_names: tuple[str, ...]
    classes: NDArray[np.int64]


class Families(Problem[Collection]):
    class Entry(BaseModel):
        model_config = ConfigDict(extra="forbid")

        sequences: InputFile | None = None
        dissimilarities: InputFile | None = None
        labels: InputFile | None = None
        alphabet: Literal["auto", "dna", "rna", "protein", "any"] = "auto"

        @model_validator(mode="after")
        def _has_items(self) -> Self:
            if not (self.sequences or self.dissimilarities):
                raise InputError("it needs `sequences` or `dissimilarities`")
            return self

    variables: ClassVar[Mapping[str, str]] = {
        "accuracy": "Share of held-out items whose neuron has their label",
        "training_accuracy": "Share of training items whose neuron has their label",
        "overall_accuracy": "Share of all items whose neuron has their label",
        "epoch_error": "1 - accuracy after each epoch, from 0; in training if none is held out",
        "log_likelihood": "Log-likelihood of the held-out sequences, in nats per letter",
        "topographic_error": "Share of items whose two best neurons are not neighbours",
        "neurons_used": "Neurons that win a training item",
        "epochs_run": "Epochs of training",
        "map_rows": "Rows of the map",
        "map_columns": "Columns of the map",
        "item_neuron": "Each item's neuron, row by row from 0",
        "item_cluster": "Each item's group of neurons, or -1 if it belongs to nothing",
        "item_held_out": "Whether the item was kept from training",
        "member_id": "Each item's id",
        "member_label": "Each item's label, or nothing",
    }

    def load(self, entry: Entry) -> Collection:
        if entry.sequences:
            found = read_fasta(entry.sequences, alphabet=entry.alphabet)
        else:
            found = Sequences((), (), "any")
        ids, matrix = found.ids, None
        if entry.dissimilarities:
            ids, matrix = _matrix_for(ids, entry.dissimilarities)
        labels: Sequence[str | None] = [None] * len(ids)
        if entry.labels:
            labels = read_labels(
                entry.labels,
                ids,
                skipped=found.skipped,
                repeated=found.repeated,
                copies=found.copies,
            )
        items = Dataset(ids, found.sequences)
        return Collection(
            items, found.alphabet, found.letters, matrix, *measures.number_labels(labels)
        )

    def digest(self, data: Collection) -> str:
        matrix = data.dissimilarities
        matrix_hash = None if matrix is None else hashlib.sha256(matrix.tobytes()).hexdigest()
        return content_digest(data.items, data.letters, data.classes.tolist(), matrix_hash)

    def describe(self, data: Collection) -> Results:
        labels = [(*data.class_names, "")[number] for number in data.classes]
        return {"member": Table({"id": data.items.ids, "label": labels})}

    def run(
        self,
        train: Callable[[FamilyDataset], Placement | ArrayLike],
        data: Collection,
        /,
        *,
        seed: Seed = 0,
        fold: Annotated[int, Field(ge=0)] = 0,
        folds: PositiveInt = 10,
        train_per_class: PositiveInt | None = None,
    ) -> Results:
        if train_per_class:
            training = measures.some_of_each_class(data.classes, train_per_class, fold, seed)
        else:
            training = measures.outside_fold(data.classes, fold, folds, seed)
        dataset = FamilyDataset(
            ids=data.items.ids,
            sequences=data.items.sequences,
            alphabet=data.alphabet,
            letters=data.letters,
            dissimilarities=data.dissimilarities,
            training=training.copy(),
            labels=data.classes[training] if declaration_of(train).supervised else None,
            _whole=data.items,
        )
        output = train(dataset)
        return _score(
            output if isinstance(output, Placement) else Placement(output), data, training
        )


def _matrix_for(ids: tuple[str, ...], path: Path) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """The file's items and matrix, in the order of the sequences' ``ids`` if there are any."""
    written, matrix = read_dissimilarities(path)
    row_of, ids = {item: row for row, item in enumerate(written)}, ids or written
    if missing := [item for item in ids if item not in row_of]:
        raise InputError(f"{path}: it has no row for these sequences: {some_of(missing)}")
    rows = [row_of[item] for item in ids]
    return ids, matrix[np.ix_(rows, rows)]


def _score(placement: Placement, data: Collection, training: NDArray[np.intp]) -> Results:
    neurons = _checked_neurons(placement.neurons, len(data.items))
    held_out = ~np.isin(np.arange(len(neurons)), training)
    history = [
        np.asarray(winners) for winners in ([] if placement.history is None else placement.history)
    ]
    if placement.distances is not None:
        distances = np.asarray(placement.distances, float)
    elif placement.lattice:
        distances = placement.lattice.squared_distances
    else:
        distances = np.zeros((np.max([neurons, *history]) + 1,) * 2)

    def accuracy(winners: NDArray[np.integer], judged: Any) -> float:
        labels = measures.label_neurons(winners[training], data.classes[training], distances)
        return measures.accuracy(labels[winners[judged]], data.classes[judged])

    clusters = neurons if placement.clusters is None else np.asarray(placement.clusters)
    items = {"neuron": neurons, "cluster": clusters.astype(np.int32), "held_out": held_out}
    results: dict[str, Any] = {
        "accuracy": accuracy(neurons, held_out),
        "training_accuracy": accuracy(neurons, training),
        "overall_accuracy": accuracy(neurons, np.s_[:]),
        "neurons_used": len(np.unique(neurons[training])),
        "item": Table(items),
    }
    if history:
        judged = held_out if held_out.any() else training
        results["epoch_error"] = ("epoch",), 1 - np.array([accuracy(h, judged) for h in history])
        results["epochs_run"] = len(history)
    if lattice := placement.lattice:
        results |= {"map_rows": lattice.rows, "map_columns": lattice.columns}
        if placement.runners_up is not None:
            runners_up = _checked_neurons(placement.runners_up, len(neurons))
            results["topographic_error"] = measures.topographic_error(lattice, neurons, runners_up)
    if placement.log_likelihoods is not None and held_out.any():
        letters = sum(len(data.items.sequences[item]) for item in np.flatnonzero(held_out))
        results["log_likelihood"] = np.asarray(placement.log_likelihoods)[held_out].sum() / letters
    return {**placement.extras, **results}


def _checked_neurons(values: ArrayLike, items: int) -> NDArray[np.int32]:
    neurons = np.asarray(values)
    if neurons.shape != (items,):
        raise ValueError(
            f"a family method returns a neuron for each of the {items} items, held-out ones too, "
            f"not an array of shape {neurons.shape}"
        )
    if not np.isin(neurons, np.arange(MAX_NODES)).all():
        raise ValueError(f"a neuron is a whole number from 0 to {MAX_NODES - 1:,}")
    return neurons.astype(np.int32)
