"""The two grids that a cube's variables lie on: that of the cells, and that of the datasets."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.history import History, State
from somsweep.engine.plan import Indices, Mask, Plan, first_halves
from somsweep.engine.values import Index

# Per variable, the most chunks of cube.zarr that may hold nothing but repeats of other chunks.
MOST_REPEATED_CHUNKS = 4096


class Grid:
    """Dimensions along which *owners* of values lie. As it stands, this is the datasets' grid."""

    def __init__(self, sizes: dict[str, int], index: Index, origins: list[str]) -> None:
        self.sizes, self.index = sizes, index
        self._origins = origins  # Each dataset's records, or each batch's run.
        self.is_full = True  # Whether every place has an owner.
        self.drops_repeats = False  # Whether `chunks` has left any out.

    def owners(self, chosen: Sequence[Indices]) -> NDArray[np.integer]:
        """The owner at each combination of positions, in an array that broadcasts to them."""
        return chosen[0]

    @cached_property
    def tags(self) -> NDArray[np.uint64]:
        """For each owner, a number that changes whenever its values may have; and a last 0."""
        return _digests(self._origins)

    @cached_property
    def table_order(self) -> Indices:
        """The order in which the owners' rows follow each other in a table."""
        return np.arange(len(self.index))

    def chunk_shape(self, room: int) -> tuple[int, ...]:
        """A block of at most ``room`` places."""
        return fitted(list(self.sizes.values()), room)

    def chunks(self, present: Mask, shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """The blocks of this shape in which some owner is ``present``."""
        return ((chunk,) for chunk in np.unique(np.flatnonzero(present) // shape[0]).tolist())


class CellGrid(Grid):
    def __init__(self, plan: Plan, history: History, state: State) -> None:
        sizes = dict(zip(plan.axes, plan.shape, strict=True))
        runs = [batch.run for batch in history.batches]
        super().__init__(sizes, history.index(state.batch, state.row), runs)
        self.is_full = bool(plan.applicable.all())
        self._plan, self._batch = plan, state.batch

    def owners(self, chosen: Sequence[Indices]) -> NDArray[np.integer]:
        return self._plan.cells_at(chosen)

    @cached_property
    def tags(self) -> NDArray[np.uint64]:
        """A run computes a cell once, so the two together identify its values in any log."""
        tags = _digests(self._origins)[np.append(self._batch, np.int32(-1))]
        tags[:-1] ^= first_halves(self._plan.cells.keys)
        return tags

    @cached_property
    def table_order(self) -> Indices:
        """Repeat by repeat, so that a further seed adds rows at the end and moves none."""
        plan, places = self._plan, self._plan.cells.places
        if plan.repeats not in plan.axes:
            return np.argsort(places)
        return np.lexsort((places, plan.along(plan.repeats, places)))

    def chunk_shape(self, room: int) -> tuple[int, ...]:
        """Repeats are split first, so that a further seed leaves the others' chunks alone."""
        outer = [self._plan.repeats, "algorithm"]
        axes = sorted(self.sizes, key=lambda axis: [*outer, axis].index(axis))
        shape = dict(zip(axes, fitted([self.sizes[axis] for axis in axes], room), strict=True))
        return tuple(shape[axis] for axis in self.sizes)

    def chunks(self, present: Mask, shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
        plan, present = self._plan, np.append(present, False)
        counts = [-(-size // step) for size, step in zip(plan.shape, shape, strict=True)]
        algorithm = list(self.sizes).index("algorithm")
        firsts, repeats = [], []
        for number, cells in enumerate(plan.cells.grids):
            filled = present[cells]
            for axis, step in enumerate(shape):
                if filled.shape[axis] > 1 and step > 1:
                    starts = np.arange(0, filled.shape[axis], step)
                    filled = np.logical_or.reduceat(filled, starts, axis)
            firsts.append(np.argwhere(filled))
            firsts[-1][:, algorithm] = number // shape[algorithm]
            lacked = np.equal(cells.shape, 1) & (np.arange(len(shape)) != algorithm)
            repeats.append(np.where(lacked, counts, 1).tolist())
        extra = sum(len(at) * (math.prod(n) - 1) for at, n in zip(firsts, repeats, strict=True))
        if extra > MOST_REPEATED_CHUNKS:
            self.drops_repeats = True
            # Along an axis with exclusions, a cell's first place may be any.
            repeats = np.where(np.equal(plan.applicable.shape, 1), 1, repeats).tolist()
        chunks = {
            tuple(chunk)
            for at, times in zip(firsts, repeats, strict=True)
            for shift in (product(*map(range, times)) if len(at) else ())
            for chunk in (at + shift).tolist()
        }
        return iter(sorted(chunks))


def _digests(texts: list[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join([*digests, bytes(8)]), np.uint64)


def fitted(sizes: Sequence[int], room: int) -> tuple[int, ...]:
    """A block of at most ``room`` items, made of whole trailing dimensions as far as they fit."""
    block = []
    for size in reversed(sizes):
        block.append(max(1, min(size, room)))
        room //= block[-1]
    return tuple(reversed(block))
