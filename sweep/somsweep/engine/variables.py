"""A cube's variables, each of which reads any block of itself from the log when asked."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, product, repeat
from types import NoneType
from typing import Any

import numpy as np

from somsweep.engine.exact_arrays import MISSING, exact_array
from somsweep.engine.grids import Grid, fitted
from somsweep.engine.log import packed
from somsweep.engine.packing import Layout, encode_text
from somsweep.engine.plan import Indices
from somsweep.engine.values import ranges

# Along each dimension, the positions to read; a block is all their combinations. A range, which
# counts up by one, spares a long dimension an index that would be larger than its values.
Positions = Indices | range
Chosen = Sequence[Positions]
# Along a dimension, the position of each label, or a range if it has no labels.
Places = range | dict[Any, int]

# The attribute that gives the number which marks a gap among whole numbers too large for floats.
GAP_VALUE = "gap_value"
_GAPS = {"i": 2 - 2**63, "u": 2**64 - 2}  # NetCDF's. The very limits are likelier as results.

_CHUNK_BYTES = 2 << 20
_CELL_CHUNK_BYTES = 16 << 20  # One cell's array is not split into chunks below this size.
_COLUMN_CHUNK_ROWS = 100_000
_READ_BYTES = 16 << 20
_WIDEST_TYPES = {"O": "O", "M": "M8[ns]", "m": "m8[ns]", "i": "i8", "u": "u8"}


class Variable:
    """What `somsweep.open` and the writer of cube.zarr need to know of a variable."""

    def __init__(self, sizes: dict[str, int], dtype: np.dtype) -> None:
        self.dims, self.shape, self.dtype = tuple(sizes), tuple(sizes.values()), dtype
        self.attrs: dict[str, Any] = {}
        self.fill: Any = MISSING.get(dtype.kind, 0)

    def read(self, chosen: Chosen) -> np.ndarray:
        """A block, which may have length 1 where it only repeats."""
        raise NotImplementedError

    @cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        return fitted(self.shape, _COLUMN_CHUNK_ROWS)

    def chunks(self) -> Iterator[tuple[int, ...]]:
        """The chunks that may hold something other than the fill value."""
        return _all_chunks(self.shape, self.chunk_shape)

    def fingerprint(self, chosen: Chosen) -> bytes:
        """Bytes that differ whenever two blocks of one shape do. Unless overridden, the block."""
        block = self.read(chosen)
        content = encode_text(block.ravel().tolist()) if block.dtype == object else block.tobytes()
        return packed(block.shape) + content


class Labels(Variable):
    """Labels along one dimension. Text is never of fixed width, which would cut longer ones."""

    def __init__(self, dimension: str, labels: Sequence[Any]) -> None:
        types = set(map(type, labels)) - {NoneType}
        if str in types or (len(types) > 1 and types & {np.datetime64, np.timedelta64}):
            self.values = np.array(list(map(str, labels)), object)
        else:
            self.values = exact_array(labels, {}) if None in labels else np.array(labels)
        super().__init__({dimension: len(labels)}, self.values.dtype)

    def read(self, chosen: Chosen) -> np.ndarray:
        return self.values[_listed(chosen[0])]


class PerOwner(Variable):
    """One value for each cell or dataset, held in memory, and ``fill`` where there is none."""

    def __init__(self, grid: Grid, values: np.ndarray, fill: Any) -> None:
        super().__init__(grid.sizes, values.dtype)
        self._grid, self._values, self.fill = grid, values, fill

    def read(self, chosen: Chosen) -> np.ndarray:
        owners = _owners(self._grid, chosen)
        block = self._values.take(owners, mode="clip")
        block[owners == len(self._values)] = self.fill
        return block

    @cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        return self._grid.chunk_shape(_CHUNK_BYTES // 8)

    def chunks(self) -> Iterator[tuple[int, ...]]:
        values = self._values
        present = ~np.isnan(values) if self.dtype.kind == "f" else values != self.fill
        return self._grid.chunks(present, self.chunk_shape)


class StoredResult(Variable):
    """What owners returned under one name, in a type that holds each of the values as it is.

    Whole numbers and flags become floats if they stand alone or have gaps, which are then NaN.
    Only those that a float would round stay whole.
    """

    def __init__(self, sizes: dict[str, int], layouts: list[Layout], *, has_gaps: bool) -> None:
        kinds = set.intersection(*(layout.kinds for layout in layouts))
        if "f" in kinds:
            dtype = np.result_type(*{layout.dtype for layout in layouts}).newbyteorder("=")
            if not all(layout.dimensions for layout in layouts):
                dtype = np.result_type(dtype, np.float64)
            elif has_gaps and dtype.kind in "biu":
                dtype = np.result_type(dtype, np.float32)
        else:
            dtype = np.dtype(_WIDEST_TYPES[min(kinds)])
        super().__init__(sizes, dtype)
        if has_gaps and dtype.kind in "iu":
            self.attrs[GAP_VALUE] = self.fill = _GAPS[dtype.kind]
        # Which result this is, for fingerprints.
        self._sources = sorted({(*at[:2], at.dimensions, at.holding_kinds) for at in layouts})


class Aligned(StoredResult):
    """A result over a grid and dimensions of its own, padded to hold every owner's.

    ``places`` gives, for each of its own dimensions, the position of every label. An array without
    labels has 0, 1, ... for them, and one that lacks a dimension lies at its first place.
    ``names`` gives what the cube calls each dimension.
    """

    def __init__(
        self, grid: Grid, layouts: list[Layout], places: dict[str, Places], names: dict[str, str]
    ) -> None:
        self._grid, self._column = grid, grid.index.column(layouts)
        self._dimensions, self._places = list(places), list(places.values())
        self._inner = tuple(map(len, self._places))
        # Whether each value fills its first dimension from the start, as far as its length says.
        self._is_ragged = bool(places) and isinstance(self._places[0], range)
        self._is_ragged &= all(self._order(layout)[:1] == [0] for layout in layouts)
        has_gaps = not grid.is_full or self._column.count() < len(grid.index)
        has_gaps |= any(
            layout.shape(grid.index.lengths(layout).min())
            != tuple(self._inner[axis] for axis in self._order(layout))
            for layout in layouts
        )
        sizes = grid.sizes | {names[name]: len(along) for name, along in places.items()}
        super().__init__(sizes, layouts, has_gaps=has_gaps)

    def _order(self, layout: Layout) -> list[int]:
        """The variable's own dimensions in a layout's order, with those that it lacks last."""
        names = dict.fromkeys([*layout.dimensions, *self._dimensions])
        return list(map(self._dimensions.index, names))

    def read(self, chosen: Chosen) -> np.ndarray:
        owners, inner = _owners(self._grid, chosen), chosen[len(self._grid.sizes) :]
        block = np.full((owners.size, *map(len, inner)), self.fill, self.dtype)
        spans, starts = self._column.locate(owners.ravel())
        for layout, length, rows in self._column.alike(spans):
            order = self._order(layout)
            shape = [*layout.shape(length), *[1] * (len(inner) - len(layout.dimensions))]
            labelled = chain(layout.labels, repeat(()))
            pairs = [
                _match(self._places[axis], inner[axis], size, labels)
                for axis, size, labels in zip(order, shape, labelled, strict=False)
            ]
            targets, sources = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            if not all(map(len, targets)):
                continue
            first, count = 0, 1
            if inner:  # Only what is wanted of the first dimension is read.
                first, count, sources[0] = _from_first(sources[0])
            most = 1 + _READ_BYTES // (int(self._column.spans["size"][spans[rows[0]]]) + 1)
            in_its_order = block.transpose(0, *(axis + 1 for axis in order))
            for part in np.split(rows, range(most, len(rows), most)):
                counts = np.full(len(part), count)
                values = self._column.parts(layout, spans[part], starts[part], first, counts)
                values = values.reshape(len(part), *[count, *shape[1:]][: len(inner)])
                in_its_order[_outer(part, targets)] = values[_outer(range(len(part)), sources)]
        return block.reshape(*owners.shape, *block.shape[1:])

    @cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        inner = list(self._inner)
        if self._is_ragged:
            # So that one long array does not cost all the short ones its length.
            inner[0] = min(inner[0], 4 * math.ceil(self._column.spans["length"].mean()))
        result_chunk = fitted(inner, _CELL_CHUNK_BYTES // self.dtype.itemsize)
        room = _CHUNK_BYTES // max(self.dtype.itemsize * math.prod(result_chunk), 8)
        return (*self._grid.chunk_shape(room), *result_chunk)

    def chunks(self) -> Iterator[tuple[int, ...]]:
        outer = len(self._grid.sizes)
        for chunk in self._grid.chunks(self._column.present(), self.chunk_shape[:outer]):
            inner = list(self._inner)
            if self._is_ragged and inner[0] > self.chunk_shape[outer]:
                owners = _owners(self._grid, positions_of(self, chunk))
                inner[0] = int(self._column.lengths(owners.ravel()).max())
            yield from ((*chunk, *part) for part in _all_chunks(inner, self.chunk_shape[outer:]))

    def fingerprint(self, chosen: Chosen) -> bytes:
        tags = self._grid.tags[_owners(self._grid, chosen)]
        return self._identity + packed([tags, [int(at[0]) for at in chosen[tags.ndim :]]])

    @cached_property
    def _identity(self) -> bytes:
        """What decides a block's values besides its owners: which result, and at which labels."""
        labels = [None if isinstance(places, range) else list(places) for places in self._places]
        return hashlib.sha256(packed([self._sources, self._dimensions, labels])).digest()


class Rows:
    """Where each owner's rows lie along the dimension of a table."""

    def __init__(self, grid: Grid, table: str, layouts: list[Layout]) -> None:
        self.grid, self.table = grid, table
        self.counts = np.zeros(len(grid.index), np.int64)
        for name in {layout.name for layout in layouts}:
            column = grid.index.column([layout for layout in layouts if layout.name == name])
            uncounted = np.flatnonzero(self.counts == 0)
            self.counts[uncounted] = column.lengths(uncounted)
        self._ends = np.cumsum(self.counts[grid.table_order])
        self.offsets = np.empty_like(self.counts)
        self.offsets[grid.table_order] = self._ends
        self.offsets -= self.counts

    def __len__(self) -> int:
        return int(self._ends[-1])

    def runs(self, rows: Indices) -> tuple[Indices, Indices, Indices]:
        """Rows as runs within one owner: its number, the first of its rows, and how many."""
        breaks = np.flatnonzero(np.diff(rows) != 1) + 1
        firsts, ends = rows[np.append(0, breaks)], rows[np.append(breaks - 1, -1)] + 1
        low, high = (np.searchsorted(self._ends, at, "right") for at in (firsts, ends - 1))
        owners = self.grid.table_order[ranges(low, high + 1 - low)]
        offsets = self.offsets[owners]
        firsts = np.maximum(np.repeat(firsts, high + 1 - low), offsets)
        counts = np.minimum(np.repeat(ends, high + 1 - low), offsets + self.counts[owners]) - firsts
        return owners[counts > 0], (firsts - offsets)[counts > 0], counts[counts > 0]

    def fingerprint(self, length: int) -> bytes:
        """Bytes that differ whenever the first rows of two tables are not the same owners'."""
        owners = self.grid.table_order[: np.searchsorted(self._ends, length) + 1]
        owners = owners[self.counts[owners] > 0]
        return packed([self.grid.tags[owners], self.counts[owners]]) if length else b""


class TableColumn(StoredResult):
    """One column of a table, with all owners' rows end to end."""

    def __init__(self, rows: Rows, layouts: list[Layout]) -> None:
        self._rows, self._column = rows, rows.grid.index.column(layouts)
        has_gaps = self._column.total_length() < len(rows)
        super().__init__({rows.table: len(rows)}, layouts, has_gaps=has_gaps)

    def read(self, chosen: Chosen) -> np.ndarray:
        block = np.full(len(chosen[0]), self.fill, self.dtype)
        owners, firsts, counts = self._rows.runs(_listed(chosen[0]))
        spans, starts = self._column.locate(owners)
        targets = np.cumsum(counts) - counts
        for layout, _, at in self._column.alike(spans, by_length=False):
            filled = slice(None) if len(at) == len(owners) else ranges(targets[at], counts[at])
            block[filled] = self._column.parts(
                layout, spans[at], starts[at], firsts[at], counts[at]
            )
        return block

    def fingerprint(self, chosen: Chosen) -> bytes:
        owners, firsts, counts = self._rows.runs(_listed(chosen[0]))
        return packed([self._sources, self._rows.grid.tags[owners], firsts, counts])


def positions_of(variable: Variable, chunk: Sequence[int]) -> list[range]:
    """The positions that a chunk covers, along as many dimensions as it is given for."""
    extents = zip(chunk, variable.chunk_shape, variable.shape, strict=False)
    return [range(at * step, min((at + 1) * step, size)) for at, step, size in extents]


def label_key(label: Any) -> Any:
    """NaN and NaT do not equal themselves, so `Places` has None for them."""
    return label if label == label else None


def _owners(grid: Grid, chosen: Chosen) -> np.ndarray:
    return grid.owners(list(map(_listed, chosen[: len(grid.sizes)])))


def _match(
    places: Places, wanted: Positions, size: int, labels: Sequence[Any] | None
) -> tuple[Positions, Positions]:
    """Which wanted positions of a dimension a stored array has, and where it has them."""
    if isinstance(places, range) or labels == ():
        if isinstance(wanted, range):
            held = range(wanted.start, min(wanted.stop, size))
            return range(len(held)), held
        sources = np.where(_listed(wanted) < size, _listed(wanted), -1)
    else:
        sources = np.full(len(places), -1)
        sources[[places[label_key(label)] for label in labels or range(size)]] = range(size)
        sources = sources[_listed(wanted)]
    return np.flatnonzero(sources >= 0), sources[sources >= 0]


def _from_first(positions: Positions) -> tuple[int, int, Positions]:
    """The least position, how many reach from it to the greatest, and all counted from it."""
    if isinstance(positions, range):
        return positions.start, len(positions), range(len(positions))
    return int(positions.min()), int(np.ptp(positions)) + 1, positions - positions.min()


def _listed(positions: Positions) -> Indices:
    return np.arange(positions.start, positions.stop) if isinstance(positions, range) else positions


def _outer(first: Positions, others: Chosen) -> tuple[Any, ...]:
    """An index of all combinations of these positions, by slices if that is possible."""
    if all(isinstance(at, range) for at in others):
        return tuple(
            slice(a.start, a.stop) if isinstance(a, range) else a for a in (first, *others)
        )
    return np.ix_(*map(_listed, (first, *others)))


def _all_chunks(shape: Sequence[int], chunk: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return product(*(range(-(-size // step)) for size, step in zip(shape, chunk, strict=True)))
