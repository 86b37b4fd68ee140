"""A plan: the grid of a spec and the identity of each cell, as plain data that the log keeps."""

import hashlib
import json
import math
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.selection import Selection, positions

KEY = np.dtype("S16")
Keys = NDArray[np.bytes_]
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

_encode = json.JSONEncoder(sort_keys=True).encode


@dataclass
class MethodPlan:
    """All that decides a method's results. A dataset's value is the hash of its content."""

    reference: str
    problem: str
    problem_version: int
    version: str
    source: str | None  # The fingerprint of a user's code, which is watched for edits.
    settings: dict[str, Any]
    axes: Columns
    # Whether its cells tell 1 from 1.0 and a tuple from a list. In format version 1 none did; a
    # method whose annotations settle every type has no need to.
    typed: bool = False

    @property
    def identity(self) -> str:
        return f"{self.reference} {self.version}{' typed' * self.typed}"


@dataclass
class Plan:
    axes: dict[str, list[Any]]
    applicable: Mask
    methods: dict[str, MethodPlan]
    companions: Columns = field(default_factory=dict)  # The labels of axes that move together.
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)
    # The ids of dependencies that have changed since. Results that rest on them are out of sight.
    outdated: list[int] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def keys(self) -> Keys:
        """The identity of the cell at each place of the grid.

        It is the 128-bit sum of a hash for the method and one for each (parameter, value). A sum
        ignores order and whether a value came from an axis, a setting or a default, and a million
        of them take one broadcast addition.
        """
        sums = np.zeros((*self.shape, 2), np.uint64)
        algorithm = list(self.axes).index("algorithm")
        for position, method in enumerate(self.methods.values()):
            own = sums[(slice(None),) * algorithm + (slice(position, position + 1),)]
            own += _hashes("", [[method.identity, method.problem, method.problem_version]])
            for name, value in method.settings.items():
                own += _hashes(name, [value])
            for axis, parameters in method.axes.items():
                shape = [-1 if other == axis else 1 for other in self.axes]
                for name, values in parameters.items():
                    own += _hashes(name, values).reshape(*shape, 2)
        return sums.astype("<u8", copy=False).view(KEY)[..., 0]

    @cached_property
    def cells(self) -> "Cells":
        places = np.flatnonzero(self.applicable)
        keys, first, inverse = np.unique(
            self.keys().ravel()[places], return_index=True, return_inverse=True
        )
        at = np.full(self.shape, len(keys))
        at.flat[places] = inverse
        return Cells(keys, places[first], at)

    def mask(self, selection: Selection) -> Mask:
        """The places of the grid that a selection covers."""
        chosen = positions(self.axes, selection)
        mask = np.zeros(self.shape, bool)
        everything = {axis: np.arange(len(labels)) for axis, labels in self.axes.items()}
        mask[np.ix_(*(everything | chosen).values())] = True
        return mask

    def along(self, axis: str, places: Indices) -> Indices:
        """Where places of the flattened grid lie along one axis."""
        number = list(self.axes).index(axis)
        return places // math.prod(self.shape[number + 1 :]) % self.shape[number]

    def name(self, place: int) -> str:
        """A cell as a person would look it up: by the axes that its method takes."""
        where = zip(self.axes.items(), np.unravel_index(place, self.shape), strict=True)
        labels = {axis: labels[position] for (axis, labels), position in where}
        taken = {"algorithm", *self.methods[labels["algorithm"]].axes}
        return " ".join(f"{axis}={label}" for axis, label in labels.items() if axis in taken)

    def to_record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del fields["applicable"]
        return {
            "kind": "plan",
            # Outside the plan, so that looking for edits need not unpack every plan there was.
            "sources": [
                [m.reference, m.source, m.version] for m in self.methods.values() if m.source
            ],
            "plan": zlib.compress(json.dumps(fields, default=vars).encode(), 1),
            "applicable": zlib.compress(np.packbits(self.applicable).tobytes(), 1),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        fields = json.loads(zlib.decompress(record["plan"]))
        shape = tuple(map(len, fields["axes"].values()))
        bits = np.frombuffer(zlib.decompress(record["applicable"]), np.uint8)
        fields["applicable"] = np.unpackbits(bits, count=math.prod(shape)).view(bool).reshape(shape)
        fields["methods"] = {name: MethodPlan(**plan) for name, plan in fields["methods"].items()}
        return cls(**fields)


@dataclass(frozen=True)
class Cells:
    """The distinct cells of a plan. A method that lacks an axis has one cell at many places."""

    keys: Keys  # Sorted.
    places: Indices  # Of each cell, its first place in the flattened grid.
    at: Indices  # At each place of the grid, its cell; ``len(self)`` where not applicable.

    def __len__(self) -> int:
        return len(self.keys)

    def within(self, mask: Mask) -> Mask:
        """Which cells lie somewhere under a mask of the grid."""
        return np.bincount(self.at[mask], minlength=len(self) + 1)[:-1] > 0


def _hashes(name: str, values: list[Any]) -> NDArray[np.uint64]:
    texts = (str(value) if type(value) is int else _encode(value) for value in values)
    digests = (
        hashlib.blake2b(f"{name}={text}".encode(), digest_size=16).digest() for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2)
