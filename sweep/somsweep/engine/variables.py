"""A cube's variables, each of which reads any block of itself from the log when asked."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, product, repeat
from typing import Any, Self

import numpy as np

from somsweep.engine.exact_arrays import MISSING
from somsweep.engine.grids import Grid, fitted
from somsweep.engine.log import packed
from somsweep.engine.packing import TEXT, Form, Layout, decode, encode_text
from somsweep.engine.plan import Indices
from somsweep.engine.values import StoredColumn

# Along each dimension, the positions to read; a block is all their combinations. A range spares a
# long dimension an index that would be larger than its values.
Positions = Indices | range
Chosen = Sequence[Positions]
# Along a dimension, the position of each label, or a range if it has no labels.
Places = range | dict[Any, int]

# The attribute that gives the number which marks a gap among whole numbers too large for floats.
GAP_VALUE = "gap_value"

_CHUNK_BYTES = 2 << 20
_CELL_CHUNK_BYTES = 16 << 20  # One cell's array is not split into chunks below this size.
_COLUMN_CHUNK_ROWS = 100_000
_READ_BYTES = 16 << 20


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


class Result(Variable):
    """What cells returned under one name, in a type that holds each of the values as it is."""

    def __init__(self, sizes: dict[str, int], layouts: list[Layout], *, has_gaps: bool) -> None:
        super().__init__(sizes, _common_type(layouts, has_gaps))
        if has_gaps and self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            self.attrs[GAP_VALUE] = self.fill = limits.min or limits.max
        # Which result this is, for fingerprints.
        self._sources = sorted({(*at[:2], at.dimensions, at.holding_kinds) for at in layouts})

    def as_objects(self) -> Self:
        """The same as Python's numbers, among which a gap can be NaN."""
        twin = copy.copy(self)
        twin.dtype, twin.fill = np.dtype(object), np.nan
        return twin


class Labels(Variable):
    """A coordinate."""

    def __init__(self, dimension: str, labels: Sequence[Any]) -> None:
        self.values = as_labels(labels)
        super().__init__({dimension: len(labels)}, self.values.dtype)

    def read(self, chosen: Chosen) -> np.ndarray:
        return self.values[_listed(chosen[0])]


class PerOwner(Variable):
    """One value for each cell or dataset, held in memory, and ``fill`` where there is none."""

    def __init__(self, grid: Grid, values: np.ndarray, fill: Any) -> None:
        super().__init__(grid.sizes, values.dtype)
        self._grid, self._values, self.fill = grid, values, fill

    def read(self, chosen: Chosen) -> np.ndarray:
        owners = self._grid.owners(list(map(_listed, chosen)))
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


class Aligned(Result):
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
        return list(
            map(self._dimensions.index, dict.fromkeys([*layout.dimensions, *self._dimensions]))
        )

    def read(self, chosen: Chosen) -> np.ndarray:
        owners = self._owners(chosen)
        inner = chosen[len(self._grid.sizes) :]
        block = np.full((owners.size, *map(len, inner)), self.fill, self.dtype)
        spans, starts = self._column.locate(owners.ravel())
        for layout, length, rows in _alike(self._column, spans):
            self._fill(block, inner, layout, length, rows, spans, starts)
        return block.reshape(*owners.shape, *block.shape[1:])

    def _fill(
        self,
        block: np.ndarray,
        inner: Chosen,
        layout: Layout,
        length: int,
        rows: Indices,
        spans: Indices,
        starts: Indices,
    ) -> None:
        """Read the values of one layout and length into these rows of a block."""
        order = self._order(layout)
        block = block.transpose(0, *(axis + 1 for axis in order))
        shape = [*layout.shape(length), *[1] * (len(inner) - len(layout.dimensions))]
        labels = chain(layout.labels, repeat(()))
        pairs = [
            _match(self._places[axis], inner[axis], size, along)
            for axis, size, along in zip(order, shape, labels, strict=False)
        ]
        targets, sources = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if not all(map(len, targets)):
            return
        sizes, skipped = self._column.spans["size"][spans[rows]], 0
        if inner and layout.dtype != TEXT:  # Only what is wanted of the first dimension is read.
            if isinstance(wanted := sources[0], range):
                first, shape[0], sources[0] = wanted.start, len(wanted), range(len(wanted))
            else:
                first = int(wanted.min())
                shape[0], sources[0] = int(np.ptp(wanted)) + 1, wanted - first
            step = int(sizes[0]) // length
            sizes[:], skipped = shape[0] * step, first * step
        most = 1 + _READ_BYTES // (int(sizes.max()) + 1)
        for at in range(0, len(rows), most):
            part = rows[at : at + most]
            data = self._column.read(spans[part], starts[part] + skipped, sizes[at : at + most])
            values = decode(layout.dtype, data).reshape(len(part), *shape)
            for axis, source in enumerate(sources, 1):
                values = values[(*[slice(None)] * axis, _indexer(source))]
            if all(isinstance(target, range) for target in targets):
                block[(part, *map(_indexer, targets))] = values
            else:
                block[np.ix_(part, *map(_listed, targets))] = values

    def _owners(self, chosen: Chosen) -> np.ndarray:
        return self._grid.owners(list(map(_listed, chosen[: len(self._grid.sizes)])))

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
                owners = self._owners(positions_of(self, chunk))
                inner[0] = int(self._column.lengths(owners.ravel()).max())
            yield from ((*chunk, *part) for part in _all_chunks(inner, self.chunk_shape[outer:]))

    def fingerprint(self, chosen: Chosen) -> bytes:
        if (tags := self._grid.tags) is None:
            return super().fingerprint(chosen)
        owners = self._owners(chosen)
        corner = [int(at[0]) for at in chosen[len(self._grid.sizes) :]]
        return self._identity + packed([corner, owners.shape]) + tags[owners].tobytes()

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


class TableColumn(Result):
    """One column of a table, with all owners' rows end to end."""

    def __init__(self, rows: Rows, layouts: list[Layout]) -> None:
        self._rows, index = rows, rows.grid.index
        self._column = index.column(layouts)
        held = index.count_owners(self._column.spans) @ self._column.spans["length"]
        super().__init__({rows.table: len(rows)}, layouts, has_gaps=held < len(rows))

    def read(self, chosen: Chosen) -> np.ndarray:
        block = np.full(len(chosen[0]), self.fill, self.dtype)
        owners, firsts, counts = self._rows.runs(_listed(chosen[0]))
        spans, starts = self._column.locate(owners)
        targets = np.cumsum(counts) - counts
        for layout, _, alike in _alike(self._column, spans, by_length=False):
            if layout.dtype == TEXT:
                whole, at, back = np.unique(starts[alike], return_index=True, return_inverse=True)
                held = self._column.spans[spans[alike][at]]
                texts = decode(TEXT, self._column.read(spans[alike][at], whole, held["size"]))
                offsets = np.cumsum(held["length"]) - held["length"]
                values = texts[ranges(offsets[back] + firsts[alike], counts[alike])]
            else:
                size = np.dtype(layout.dtype).itemsize
                wanted = spans[alike], starts[alike] + firsts[alike] * size, counts[alike] * size
                values = decode(layout.dtype, self._column.read(*wanted))
            block[
                slice(None) if len(alike) == len(owners) else ranges(targets[alike], counts[alike])
            ] = values
        return block

    def fingerprint(self, chosen: Chosen) -> bytes:
        if (tags := self._rows.grid.tags) is None:
            return super().fingerprint(chosen)
        owners, firsts, counts = self._rows.runs(_listed(chosen[0]))
        return packed([self._sources, tags[owners], firsts, counts])


class LabelColumn(Variable):
    """The labels of series that are shown as a table, beside the column of their values."""

    def __init__(self, rows: Rows, layouts: list[Layout]) -> None:
        self._rows, self._column = rows, rows.grid.index.column(layouts)
        samples = {type(label): label for layout in layouts for label in layout.labels[0] or ()}
        super().__init__({rows.table: len(rows)}, as_labels(list(samples.values())).dtype)

    def read(self, chosen: Chosen) -> np.ndarray:
        owners, firsts, counts = self._rows.runs(_listed(chosen[0]))
        layouts = self._column.spans["layout"][self._column.locate(owners)[0]]
        labels = [
            label
            for layout, first, count in zip(layouts, firsts, counts, strict=True)
            for label in (self._column.index.layouts[layout].labels[0] or ())[first : first + count]
        ]
        return np.array(list(map(str, labels)) if self.dtype == object else labels, self.dtype)


def positions_of(variable: Variable, chunk: Sequence[int]) -> list[range]:
    """The positions that a chunk covers, along as many dimensions as it is given for."""
    extents = zip(chunk, variable.chunk_shape, variable.shape, strict=False)
    return [range(at * step, min((at + 1) * step, size)) for at, step, size in extents]


def ranges(starts: Indices, counts: Indices) -> Indices:
    """``counts[i]`` numbers from each ``starts[i]``, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def as_labels(labels: Sequence[Any]) -> np.ndarray:
    """Labels as a coordinate. Text is never of fixed width, which would cut longer labels short."""
    types = set(map(type, labels))
    if str in types or (len(types) > 1 and types & {np.datetime64, np.timedelta64}):
        return np.array(list(map(str, labels)), object)
    return np.array(labels)


def _match(
    places: Places, wanted: Positions, size: int, labels: Sequence[Any] | None
) -> tuple[Positions, Positions]:
    """Which wanted positions of a dimension a stored array has, and where it has them."""
    if isinstance(places, range) or labels == ():
        if isinstance(wanted, range) and wanted.step == 1:
            held = range(wanted.start, min(wanted.stop, size))
            return range(len(held)), held
        sources = np.where(_listed(wanted) < size, _listed(wanted), -1)
    else:
        sources = np.full(len(places), -1)
        sources[[places[label] for label in labels or range(size)]] = range(size)
        sources = sources[_listed(wanted)]
    return np.flatnonzero(sources >= 0), sources[sources >= 0]


def _listed(positions: Positions) -> Indices:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def _indexer(positions: Positions) -> Indices | slice:
    """For ranges that count up by one."""
    return slice(positions.start, positions.stop) if isinstance(positions, range) else positions


def _all_chunks(shape: Sequence[int], chunk: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return product(*(range(-(-size // step)) for size, step in zip(shape, chunk, strict=True)))


def _alike(
    column: StoredColumn, spans: Indices, *, by_length: bool = True
) -> Iterator[tuple[Layout, int, Indices]]:
    """The positions in ``spans`` that have a value, grouped by its layout and its length."""
    rows = np.flatnonzero(spans >= 0)
    if not len(rows):
        return
    layouts = column.spans["layout"][spans[rows]]
    lengths = column.spans["length"][spans[rows]]
    groups = lengths * by_length * len(column.index.layouts) + layouts
    order = np.argsort(groups, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield column.index.layouts[layouts[group[0]]], int(lengths[group[0]]), rows[group]


def _common_type(layouts: list[Layout], has_gaps: bool) -> np.dtype:
    """Whole numbers and flags become floats if they have gaps, which are then NaN, or stand alone.

    Only those that a float would round stay whole.
    """
    kinds = set.intersection(*(layout.kinds for layout in layouts))
    if "f" not in kinds:
        types = {"O": "O", "M": "M8[ns]", "m": "m8[ns]", "i": "i8", "u": "u8"}
        return np.dtype(types[min(kinds)])
    dtype = np.result_type(*{layout.dtype for layout in layouts}).newbyteorder("=")
    if any(at.holding_kinds and not at.dimensions and at.form == Form.SINGLE for at in layouts):
        return np.result_type(dtype, np.float64)
    return np.result_type(dtype, np.float32) if has_gaps and dtype.kind in "biu" else dtype
