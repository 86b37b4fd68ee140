"""A plan: the grid of a spec and the identity of each cell, as plain data that the log keeps.

A *place* is one combination of labels, numbered as in the flattened grid. A *cell* is one call of a
method. A method that lacks an axis has the same cell at every label of it, so the grid can be far
larger than the number of cells, and no array here has the grid's size.
"""

import hashlib
import json
import math
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from somcore.errors import InputError
from somsweep.engine.selection import Selection, positions

KEY = np.dtype("S16")
Keys = NDArray[np.bytes_]
Hashes = NDArray[np.uint64]  # Of shape (n, 2): the halves of 128 bits.
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Per axis, the parameters that it sets, each with a value for every label.
Columns = dict[str, dict[str, list[Any]]]

CELL_VARIABLES = {
    "status": "0 pending, 1 done, 2 failed, 3 not applicable",
    "seconds": "The time that the cell took, in seconds",
    "refused": "Whether the method refused the input; the status is then 3",
    "reason": "Why the cell failed or was refused",
}

# Axes that say what a method is tried on, or repeat a trial. Nobody chooses among their labels.
NEVER_SETTINGS = ("seed", "fold", "dataset")

MAX_CELLS = 10_000_000
# Of the combinations of one method's axes, or of the axes that exclusions name.
_MAX_COMBINATIONS = 100_000_000
_MAX_PLACES = 2**62
_PLACES_AT_A_TIME = 1 << 18

_encode = json.JSONEncoder(sort_keys=True).encode


@dataclass
class MethodPlan:
    """All that decides a method's results. A dataset's value is the hash of its content."""

    reference: str
    problem: str
    problem_version: int
    version: str
    settings: dict[str, Any]
    axes: Columns
    # Whether its cells tell 1 from 1.0 and a tuple from a list. In format version 1 none did; a
    # method whose annotations settle every type has no need to.
    typed: bool = False
    # Of conditional parameters, the value in a cell that is not given one, if there is any.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Per parameter, the label of the stage whose results it gets. The method varies along its
    # stages' axes too: those are in ``axes``, with only the parameters that it takes itself.
    needs: dict[str, str] = field(default_factory=dict)
    only_stage: bool = False  # Whether it is here only because another method needs it.

    @property
    def identity(self) -> str:
        return f"{self.reference} {self.version}{' typed' * self.typed}"

    def hashes(self) -> dict[str, Hashes]:
        """By swept parameter, a hash for each label; and under "" the sum for all that is fixed."""
        fixed = _hashes("", [[self.identity, self.problem, self.problem_version]])
        for name, value in self.settings.items():
            fixed = fixed + _hashes(name, [value])
        swept = {name: values for columns in self.axes.values() for name, values in columns.items()}
        return {"": fixed} | {name: _hashes(name, values) for name, values in swept.items()}


@dataclass
class Plan:
    axes: dict[str, list[Any]]
    applicable: Mask  # Broadcasts to the grid: it has length 1 where all labels are alike.
    methods: dict[str, MethodPlan]
    companions: Columns = field(default_factory=dict)  # The labels of axes that move together.
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)
    # The ids of dependencies that have changed since. Results that rest on them are out of sight.
    outdated: list[int] = field(default_factory=list)
    repeats: str = "seed"  # The axis along which a setting is run again.
    directions: dict[str, str] = field(default_factory=dict)  # Per metric, "lower" or "higher".
    sampled: dict[str, dict[str, Any]] = field(default_factory=dict)  # Distributions, per axis.
    # Per parameter that is passed only sometimes, the values of others at which it is.
    conditions: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    race: dict[str, Any] = field(default_factory=dict)  # The options of the race, if it is one.
    unsteady: list[str] = field(default_factory=list)  # The inputs that changed during the run.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def keys(self, places: Indices) -> Keys:
        """The identity of the cell at each of these places.

        It is the 128-bit sum of a hash for the method, one for each (parameter, value) and one for
        each stage's cell. A sum ignores order and whether a value came from an axis, a setting or
        a default, and it takes one hash for each label, not for each cell.
        """
        sums = np.empty((len(places), 2), np.uint64)
        algorithms = self.along("algorithm", places)
        hashes = {label: method.hashes() for label, method in self.methods.items()}
        for number, label in enumerate(self.methods):
            rows = np.flatnonzero(algorithms == number)
            for part in np.array_split(rows, len(rows) // _PLACES_AT_A_TIME + 1):
                sums[part] = self._sums(label, places[part], hashes)
        return sums.astype("<u8", copy=False).view(KEY)[:, 0]

    def _sums(self, label: str, places: Indices, hashes: dict[str, dict[str, Hashes]]) -> Hashes:
        method = self.methods[label]
        sums = np.repeat(hashes[label][""], len(places), axis=0)
        for axis, columns in method.axes.items():
            along = self.along(axis, places)
            for name in columns:
                given = hashes[label][name].take(along, axis=0)
                if name in method.defaults:
                    given[~self.is_passed(name, places)] = _hashes(name, [method.defaults[name]])
                elif name in self.conditions:
                    given[~self.is_passed(name, places)] = 0
                sums += given
        for name, stage in method.needs.items():
            sums += _scrambled(self._sums(stage, places, hashes) + _hashes(name, ["stage"]))
        return sums

    def labels_of(self, name: str) -> tuple[str, list[Any]]:
        """The axis that sets a parameter, and the parameter's label at each of its positions."""
        axis = next((axis for axis, columns in self.companions.items() if name in columns), None)
        return (name, self.axes[name]) if axis is None else (axis, self.companions[axis][name])

    def where_passed(self, name: str) -> dict[str, Mask]:
        """For each axis that a parameter's conditions name, the positions at which they hold."""
        masks: dict[str, Mask] = {}
        for other, values in self.conditions.get(name, {}).items():
            axis, labels = self.labels_of(other)
            masks[axis] = np.array([label in values for label in labels]) & masks.get(axis, True)
        return masks

    def is_passed(self, name: str, places: Indices) -> Mask:
        passed = np.ones(len(places), bool)
        for axis, mask in self.where_passed(name).items():
            passed &= mask[self.along(axis, places)]
        return passed

    @cached_property
    def cells(self) -> "Cells":
        planned = [self.planned(label) for label in self.methods]
        places = np.concatenate([self.places(*method) for method in enumerate(planned)])
        keys = self.keys(places)
        order = key_order(keys)
        keys = keys[order]
        is_first = np.append(True, keys[1:] != keys[:-1])
        numbers = np.empty(len(keys), np.int32)
        numbers[order] = np.cumsum(is_first, dtype=np.int32) - 1
        if is_first.all():
            places = places[order]
        else:  # One function under two names, say, or two datasets with the same content.
            keys = keys[is_first]
            places = np.minimum.reduceat(places[order], np.flatnonzero(is_first))
        grids, ends = [], np.cumsum([np.count_nonzero(mask) for mask in planned])
        for mask, method_numbers in zip(planned, np.split(numbers, ends[:-1]), strict=True):
            grids.append(np.full(mask.shape, len(keys), np.int32))
            grids[-1][mask] = method_numbers
        return Cells(keys, places, grids)

    def planned(self, label: str, chosen: Mapping[str, Sequence[int]] | None = None) -> Mask:
        """Which combinations of a method's axes are asked for, at the ``chosen`` positions.

        The mask has every dimension of the grid, with length 1 along those that the method lacks.
        """
        taken, mask = self.methods[label].axes, self.applicable
        shape = [len(labels) if axis in taken else 1 for axis, labels in self.axes.items()]
        check_combinations(shape)
        chosen, algorithm = dict(chosen or {}), list(self.methods).index(label)
        if algorithm not in chosen.get("algorithm", [algorithm]):
            return np.zeros(shape, bool)
        chosen["algorithm"] = [algorithm]
        for number, axis in enumerate(self.axes):
            if axis not in taken and mask.shape[number] > 1:
                mask = mask.take(chosen[axis], number) if axis in chosen else mask
                mask = np.asarray(mask.any(number, keepdims=True))
        mask = mask & self._box({axis: at for axis, at in chosen.items() if axis in taken})
        return np.broadcast_to(mask, shape)

    def places(self, algorithm: int, planned: Mask) -> Indices:
        """The places of a mask from `planned`, at the first label of each axis that it lacks."""
        flat = np.flatnonzero(planned)
        places = np.zeros(len(flat), np.intp)
        for number, (axis, size) in enumerate(zip(self.axes, planned.shape, strict=True)):
            stride = math.prod(self.shape[number + 1 :])
            if axis == "algorithm":
                places += algorithm * stride
            elif size > 1:
                places += flat // math.prod(planned.shape[number + 1 :]) % size * stride
        return places

    def cells_at(self, chosen: Sequence[Indices]) -> NDArray[np.int32]:
        """The cell at each combination of these positions, or ``len(cells)`` where there is none.

        The result has length 1 along the axes that make no difference.
        """
        algorithm = list(self.axes).index("algorithm")
        blocks = [_outer(self.cells.grids[number], chosen) for number in chosen[algorithm]]
        cells = np.concatenate(np.broadcast_arrays(*blocks), algorithm)
        if (applicable := _outer(self.applicable, chosen)).all():
            return cells
        return np.where(applicable, cells, np.int32(len(self.cells)))

    def cells_within(self, chosen: Mapping[str, Sequence[int]]) -> Mask:
        """Which cells lie somewhere at these positions, as `positions` gives them."""
        within = np.zeros(len(self.cells), bool)
        for label, grid in zip(self.methods, self.cells.grids, strict=True):
            within[grid[self.planned(label, chosen)]] = True
        return within

    def positions(self, selection: Selection) -> dict[str, list[int]]:
        """Where the labels of a selection lie along each axis that it names."""
        return positions(self.axes, selection, self.companions)

    def exclude(self, selection: Selection) -> None:
        """Stop asking for the places that a selection covers."""
        chosen = self.positions(selection)
        check_combinations(
            len(labels) if axis in chosen else size
            for (axis, labels), size in zip(self.axes.items(), self.applicable.shape, strict=True)
        )
        self.applicable = self.applicable & ~self._box(chosen)

    @property
    def stages_first(self) -> list[str]:
        """The methods' labels, each after those of the stages that it needs."""
        needs = {label: method.needs.values() for label, method in self.methods.items()}
        return list(TopologicalSorter(needs).static_order())

    def link_stages(self, named: Collection[str]) -> None:
        """Let each method vary along its stages' axes, and mark those that are not ``named``."""
        for label in self.stages_first:
            method = self.methods[label]
            method.only_stage = label not in named
            for axis in (a for stage in method.needs.values() for a in self.methods[stage].axes):
                method.axes.setdefault(axis, {})

    def exclude_loose_stages(self) -> None:
        """Stop asking for cells whose stage is excluded, and for stage cells that nothing needs."""
        if not any(method.needs for method in self.methods.values()):
            return
        algorithm, order = list(self.axes).index("algorithm"), self.stages_first
        masks = {
            label: self.applicable.take([number], algorithm, mode="clip")
            for number, label in enumerate(self.methods)
        }
        for label in order:
            for stage in self.methods[label].needs.values():
                masks[label] = masks[label] & masks[stage]
        for label in (label for label in reversed(order) if self.methods[label].only_stage):
            users = [masks[n] for n, user in self.methods.items() if label in user.needs.values()]
            lacked = tuple(n for n, a in enumerate(self.axes) if a not in self.methods[label].axes)
            masks[label] = masks[label] & np.any(users, axis=0).any(lacked, keepdims=True)
        self.applicable = without_repeats(np.concatenate(list(masks.values()), algorithm))

    def needed(self, cells: Indices) -> dict[str, Indices]:
        """For cells of one method, and each parameter of its ``needs``, the stage cell of each."""
        if not len(cells):
            return {}
        where = np.unravel_index(self.cells.places[cells], self.shape)
        labels = list(self.methods)
        method = self.methods[labels[where[list(self.axes).index("algorithm")][0]]]
        grids = {name: self.cells.grids[labels.index(s)] for name, s in method.needs.items()}
        return {
            name: grid.ravel()[np.ravel_multi_index(where, grid.shape, "clip")].astype(np.intp)
            for name, grid in grids.items()
        }

    def check_size(self) -> None:
        """Refuse a plan with too many cells."""
        check_cells(sum(int(np.count_nonzero(self.planned(label))) for label in self.methods))
        if math.prod(self.shape) > _MAX_PLACES:
            raise InputError(
                f"the axes of all methods together span {math.prod(self.shape):.1e} combinations, "
                "more than an array can index; sweep the methods in separate folders"
            )

    def _box(self, chosen: Mapping[str, Sequence[int]]) -> Mask:
        shape = [len(labels) if axis in chosen else 1 for axis, labels in self.axes.items()]
        box = np.zeros(shape, bool)
        box[np.ix_(*(np.array(chosen.get(axis, [0]), np.intp) for axis in self.axes))] = True
        return box

    def along(self, axis: str, places: Indices) -> Indices:
        """Where places of the flattened grid lie along one axis."""
        number = list(self.axes).index(axis)
        return places // math.prod(self.shape[number + 1 :]) % self.shape[number]

    def name(self, place: int) -> str:
        """A cell as a person would look it up: by the axes that its method takes."""
        where = zip(self.axes.items(), np.unravel_index(place, self.shape), strict=True)
        labels = {axis: labels[position] for (axis, labels), position in where}
        taken = {"algorithm", *self.methods[labels["algorithm"]].axes}
        taken -= {name for name in self.conditions if not self.is_passed(name, np.array([place]))}
        return " ".join(f"{axis}={label}" for axis, label in labels.items() if axis in taken)

    def to_record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del fields["applicable"]
        return {
            "kind": "plan",
            "plan": zlib.compress(json.dumps(fields, default=vars).encode(), 1),
            "applicable": zlib.compress(np.packbits(self.applicable).tobytes(), 1),
            "shape": list(self.applicable.shape),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        fields = json.loads(zlib.decompress(record["plan"]))
        shape = record["shape"]
        bits = np.frombuffer(zlib.decompress(record["applicable"]), np.uint8)
        mask = np.unpackbits(bits, count=math.prod(shape)).view(bool).reshape(shape)
        fields["applicable"] = without_repeats(mask)
        fields["methods"] = {name: MethodPlan(**plan) for name, plan in fields["methods"].items()}
        return cls(**fields)


@dataclass(frozen=True)
class Cells:
    """The distinct cells of a plan. A method that lacks an axis has one cell at many places."""

    keys: Keys  # Sorted.
    places: Indices  # Of each cell, one place at which its method gets its parameters.
    # Per method, the cell at each combination of its axes; ``len(self)`` where there is none.
    grids: list[NDArray[np.int32]]

    def __len__(self) -> int:
        return len(self.keys)


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"that makes {count:,} cells; the limit is {MAX_CELLS:,}")


def key_order(keys: Keys) -> Indices:
    """The order that sorts keys. Their first halves, as integers, sort ten times as fast."""
    order = np.argsort(halves := first_halves(keys))
    halves = halves[order]
    tied = np.flatnonzero(halves[1:] == halves[:-1])
    return np.argsort(keys) if np.any(keys[order[tied]] != keys[order[tied + 1]]) else order


def first_halves(keys: Keys) -> NDArray[np.uint64]:
    return np.ascontiguousarray(keys).view(">u8")[::2].astype(np.uint64)


def without_repeats(mask: Mask) -> Mask:
    """The smallest mask that broadcasts to this one."""
    for axis in range(mask.ndim):
        if (mask == (first := mask.take([0], axis))).all():
            mask = first
    return mask


def check_combinations(lengths: Iterable[int]) -> None:
    if (count := math.prod(lengths)) > _MAX_COMBINATIONS:
        check_cells(count)


def _outer(array: np.ndarray, chosen: Sequence[Indices]) -> np.ndarray:
    """Index each dimension, but leave those of length 1, which broadcast."""
    kept = (at if size > 1 else [0] for at, size in zip(chosen, array.shape, strict=True))
    return array[np.ix_(*kept)]


def _hashes(name: str, values: list[Any]) -> Hashes:
    texts = (str(value) if type(value) is int else _encode(value) for value in values)
    digests = (
        hashlib.blake2b(f"{name}={text}".encode(), digest_size=16).digest() for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2)


def _scrambled(hashes: Hashes) -> Hashes:
    """A one-to-one mix, without which a stage's parameters would add up with its dependent's.

    It is three Feistel rounds of SplitMix64's finaliser.
    """
    left, right = hashes.T
    for _ in range(3):
        mixed = (right ^ right >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
        left, right = right, left + (mixed ^ mixed >> 31)
    return np.stack([left, right], axis=1)
