"""From the log's pieces back to whole variables over a grid."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import xarray as xr

from somsweep.engine.plan import Indices
from somsweep.engine.store.log import Record
from somsweep.engine.store.packing import Layout


@dataclass
class Piece:
    """One variable's values in some cells, flat and end to end."""

    layout: Layout
    cells: Indices
    shapes: Indices
    data: np.ndarray

    @property
    def sizes(self) -> Indices:
        return self.shapes.prod(axis=1)


def gather(blocks: Iterable[tuple[list[Record], Indices]]) -> list[Piece]:
    """Join the pieces of many blocks, each given with the cell of each of its rows, or -1."""
    parts = defaultdict(list)
    for pieces, cells in blocks:
        for record in pieces:
            name, dimensions, labels, text, table = record["layout"]
            labels = tuple(None if own is None else tuple(own) for own in labels)
            data = np.array(record["data"], object) if text else record["data"]
            layout = Layout(name, tuple(dimensions), labels, text, table)
            parts[layout].append((cells[record["rows"]], record["shapes"], data))
    joined = []
    for layout, columns in parts.items():
        piece = Piece(layout, *map(np.concatenate, zip(*columns, strict=True)))
        if (kept := piece.cells >= 0).all():
            joined.append(piece)
        elif kept.any():
            data = piece.data[np.repeat(kept, piece.sizes)]
            joined.append(Piece(layout, piece.cells[kept], piece.shapes[kept], data))
    return joined


@dataclass
class Grid:
    """Pieces with the dimensions that their cells lie along. ``at`` is as in `Cells`."""

    dimensions: tuple[str, ...]
    at: Indices
    cells: int
    pieces: list[Piece]


def unpack(grids: list[Grid], taken: Collection[str]) -> xr.Dataset:
    """Lay pieces out as variables, under names that are not ``taken``, whatever the log's order."""
    for grid in grids:
        grid.pieces.sort(key=lambda piece: (piece.layout.name, piece.cells.min()))
    arrays = [piece for grid in grids for piece in grid.pieces if not piece.layout.table]
    unpacker = _Unpacker(arrays, taken)
    variables = dict(variable for grid in grids for variable in unpacker.variables(grid))
    labelled = sorted({name for piece in arrays for name, own in _axes_of(piece) if own})
    coordinates = {
        unpacker.names[name]: as_labels(list(unpacker.labels[name])) for name in labelled
    }
    return xr.Dataset(variables, coordinates)


class _Unpacker:
    def __init__(self, arrays: list[Piece], taken: Collection[str]) -> None:
        self.taken = set(taken)
        dimensions = sorted({name for piece in arrays for name in piece.layout.dimensions})
        self.names = {name: self._claim(name) for name in dimensions}
        self.labels = {name: _labels(name, arrays) for name in dimensions}

    def variables(self, grid: Grid) -> Iterator[tuple[str, xr.Variable]]:
        tables = defaultdict(list)
        for piece in grid.pieces:
            tables[piece.layout.dimensions[0] if piece.layout.table else None].append(piece)
        for layout, alike in _variables(tables.pop(None, [])).items():
            yield self._claim(layout.name), self._dense(grid, layout, alike)
        for table, columns in tables.items():
            yield from self._table(grid, self._claim(str(table)), columns)

    def _claim(self, name: str) -> str:
        """The name, numbered if something of another kind has it already."""
        names = (name if number == 1 else f"{name}_{number}" for number in count(1))
        free = next(name for name in names if name not in self.taken)
        self.taken.add(free)
        return free

    def _dense(self, grid: Grid, layout: Layout, pieces: list[Piece]) -> xr.Variable:
        dtype = object if layout.text else np.result_type(*(_with_nan(p.data) for p in pieces))
        shape = (grid.cells + 1, *(len(self.labels[name]) for name in layout.dimensions))
        values = np.full(shape, "" if layout.text else np.nan, dtype)
        for piece in pieces:
            starts = np.cumsum(piece.sizes) - piece.sizes
            for own_shape, rows in _by_shape(piece.shapes):
                spots = [
                    [self.labels[name][label] for label in (range(size) if own is None else own)]
                    for (name, own), size in zip(_axes_of(piece), own_shape, strict=True)
                ]
                spots += [[0]] * (len(layout.dimensions) - len(spots))
                data = piece.data[starts[rows, None] + np.arange(np.prod(own_shape, dtype=int))]
                index = np.ix_(piece.cells[rows], *(np.array(own, np.intp) for own in spots))
                values[index] = data.reshape(len(rows), *map(len, spots))
        dimensions = [self.names[name] for name in layout.dimensions]
        return xr.Variable((*grid.dimensions, *dimensions), values[grid.at])

    def _table(
        self, grid: Grid, table: str, pieces: list[Piece]
    ) -> Iterator[tuple[str, xr.Variable]]:
        counts = np.zeros(grid.cells + 1, np.int64)
        for piece in pieces:
            counts[piece.cells] = piece.sizes
        offsets = np.cumsum(counts) - counts
        for role, values in (("offset", offsets), ("count", counts)):
            yield self._claim(f"{table}_{role}"), xr.Variable(grid.dimensions, values[grid.at])
        for layout, alike in _variables(pieces).items():
            dtype = np.result_type(*(piece.data for piece in alike))
            if sum(len(piece.data) for piece in alike) == counts.sum():
                column = np.empty(counts.sum(), dtype)
            else:
                column = np.full(
                    counts.sum(), "" if layout.text else np.nan, np.result_type(dtype, np.float64)
                )
            for piece in alike:
                shift = offsets[piece.cells] - (np.cumsum(piece.sizes) - piece.sizes)
                column[np.repeat(shift, piece.sizes) + np.arange(len(piece.data))] = piece.data
            yield self._claim(layout.name), xr.Variable(table, column)


def as_labels(labels: list[Any]) -> np.ndarray:
    """Labels as a coordinate. Text is never of fixed width, which would cut longer labels short."""
    if any(isinstance(label, str) for label in labels):
        return np.array(list(map(str, labels)), object)
    return np.array(labels)


def _with_nan(data: np.ndarray) -> np.dtype:
    return data.dtype if data.dtype.kind in "fc" else np.dtype(float)


def _axes_of(piece: Piece) -> Iterator[tuple[str, tuple[Any, ...] | None]]:
    return zip(piece.layout.dimensions, piece.layout.labels, strict=True)


def _labels(dimension: str, pieces: list[Piece]) -> dict[Any, int]:
    """The place of every label that some cell has along a dimension. Unlabelled means 0, 1, ..."""
    found = []
    for piece in pieces:
        for number, (name, own) in enumerate(_axes_of(piece)):
            if name == dimension:
                found.append(tuple(range(piece.shapes[:, number].max())) if own is None else own)
    labels = list(dict.fromkeys(label for own in found for label in own))
    if len(set(found)) > 1:
        labels.sort(key=lambda label: (isinstance(label, str), label))
    return {label: place for place, label in enumerate(labels)}


def _variables(pieces: list[Piece]) -> dict[Layout, list[Piece]]:
    """Group pieces by variable. An array that lacks last dimensions lies at their first place."""
    groups: dict[Layout, list[Piece]] = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: -len(piece.layout.dimensions)):
        own = piece.layout._replace(labels=())
        size = len(own.dimensions)
        wider = (g for g in groups if size and g._replace(dimensions=g.dimensions[:size]) == own)
        groups[next(wider, own)].append(piece)
    return dict(sorted(groups.items(), key=lambda group: group[0].name))


def _by_shape(shapes: Indices) -> Iterator[tuple[Indices, Indices]]:
    if (shapes == shapes[0]).all():
        yield shapes[0], np.arange(len(shapes))
        return
    distinct, which = np.unique(shapes, axis=0, return_inverse=True)
    for number, shape in enumerate(distinct):
        yield shape, np.flatnonzero(which == number)
