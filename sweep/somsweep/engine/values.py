"""Finding cells' values in a log, and reading only the bytes that are asked for."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from somsweep.engine import format1
from somsweep.engine.log import Frame, Log, unpacked
from somsweep.engine.packing import SPAN, TEXT, Layout, Values, decode, layouts_digest
from somsweep.engine.plan import Indices, Mask

# Ranges of the log are fetched in one read if they are this close, and within one window.
_GAP_BYTES = 8 << 10
_WINDOW_BYTES = 4 << 20
_FEW_RANGES = 16  # Below this, a loop is faster than numpy's indexing.


class Index:
    """Where the values of some *owners*, which are cells or datasets, lie in a log.

    ``records`` come with the number of their first row, and ``rows`` gives each owner's row, or -1.
    """

    def __init__(
        self, log: Log, records: Iterable[tuple[Frame, int]], rows: NDArray[np.integer]
    ) -> None:
        self.log = log
        self.rows = np.append(rows, -1)  # The owner after the last stands for none.
        self._numbers: dict[Layout, int] = {}
        self._lists: dict[bytes, NDArray[np.uint32]] = {}
        owned = np.zeros(self.rows.max() + 3, np.int32)
        owned[rows + 2] = 1
        owned[1] = 0
        self._owned_before = np.cumsum(owned, out=owned)[1:]
        spans = bytearray()
        for frame, first_row in records:
            found = self._spans(frame)
            found["row"] += first_row
            spans += found.tobytes()
        self.layouts = list(self._numbers)
        every = np.frombuffer(spans, SPAN)
        order = np.flatnonzero(self.count_owners(every))
        order = order[np.argsort(every["layout"][order], kind="stable")]
        ends = np.searchsorted(every["layout"][order], np.arange(len(self.layouts) + 1))
        self._by_layout = {
            layout: every[order[start:end]]
            for layout, (start, end) in zip(self.layouts, pairwise(ends), strict=True)
            if start < end
        }

    def __len__(self) -> int:
        return len(self.rows) - 1

    def in_use(self, *roles: str) -> list[Layout]:
        """The layouts of these roles that some owner has a value in."""
        return [layout for layout in self._by_layout if layout.role in roles]

    def lengths(self, layout: Layout) -> Indices:
        """The lengths that the first dimension has among a layout's values."""
        return self._by_layout[layout]["length"]

    def column(self, layouts: Sequence[Layout]) -> "StoredColumn":
        """The values in these layouts, of which each owner has one at most."""
        parts = [self._by_layout[layout] for layout in layouts]
        spans = parts[0] if len(parts) == 1 else np.concatenate(parts)
        rows = np.ascontiguousarray(spans["row"])
        if np.any(rows[1:] <= rows[:-1]):  # Two problems may each describe one dataset.
            rows, firsts = np.unique(rows, return_index=True)
            spans = spans[firsts]
        return StoredColumn(self, spans, rows, np.full(len(spans), self.log.checks_bodies))

    def count_owners(self, spans: np.ndarray) -> Indices:
        """How many rows of each span belong to an owner. The others are out of sight."""
        before = self._owned_before
        ends = before.take(spans["row"] + spans["rows"], mode="clip")
        return ends - before.take(spans["row"], mode="clip")

    def values(self, layouts: Iterable[Layout] | None = None) -> list[Values]:
        """Every owner's values in these layouts, or in all, as `pack` takes them."""
        found: list[Values] = [{} for _ in range(len(self))]
        for layout in self._by_layout if layouts is None else layouts:
            column = self.column([layout])
            owners = np.flatnonzero(column.present())
            spans, starts = column.locate(owners)
            data = column.read(spans, starts, sizes := column.spans["size"][spans]).data
            lengths, ends = column.spans["length"][spans].tolist(), [0, *np.cumsum(sizes).tolist()]
            for owner, length, (start, end) in zip(owners, lengths, pairwise(ends), strict=True):
                found[owner][layout] = length, bytes(data[start:end])
        return found

    def _spans(self, frame: Frame) -> np.ndarray:
        """A record's spans, with this index's numbers for layouts and the log's for bytes."""
        if "pieces" in (record := self.log.record(frame)):
            return np.array(list(format1.spans(self.log, frame, self._number)), SPAN)
        digest, length = record["layouts"]
        if digest not in self._lists:
            if layouts_digest(layouts := self.log.read(frame.body, length)) != digest:
                raise self.log.damaged(frame.body)
            fields = unpacked(layouts, use_list=False)
            self._lists[digest] = np.array([self._number(Layout(*at)) for at in fields], np.uint32)
        spans = np.frombuffer(bytearray(record["spans"]), SPAN)
        spans["layout"] = self._lists[digest][spans["layout"]]
        spans["start"] += frame.body
        return spans

    def _number(self, layout: Layout) -> int:
        return self._numbers.setdefault(layout, len(self._numbers))


def read_cell(log: Path, frame: Frame, row: int) -> Values:
    """The values in one row of a batch, which may have been appended a moment ago."""
    with closing(Log(log, preload=False)) as opened:
        return Index(opened, [(frame, 0)], np.array([row])).values()[0]


@dataclass
class StoredColumn:
    """One result of all owners. Its spans are in the order of their rows."""

    index: Index
    spans: np.ndarray
    first_rows: Indices
    checked: Mask

    def locate(self, owners: Indices) -> tuple[Indices, Indices]:
        """Each owner's span, or -1 if it has no value, and where in the log the value starts."""
        rows = self.index.rows[owners]
        spans = np.searchsorted(self.first_rows, rows, "right") - 1
        within = rows - self.first_rows[spans]
        starts = self.spans["start"][spans] + within * self.spans["size"][spans]
        return np.where((within >= 0) & (within < self.spans["rows"][spans]), spans, -1), starts

    def count(self) -> int:
        return int(self.index.count_owners(self.spans).sum())

    def total_length(self) -> int:
        return int(self.index.count_owners(self.spans) @ self.spans["length"])

    def present(self) -> Mask:
        """Which owners have a value."""
        if self.count() == len(self.index):
            return np.ones(len(self.index), bool)
        ends = self.first_rows + self.spans["rows"]
        edges = np.zeros(max(ends[-1], self.index.rows.max()) + 2, np.int8)
        edges[self.first_rows] += 1
        edges[ends] -= 1
        return np.cumsum(edges, out=edges)[self.index.rows[:-1]] > 0

    def lengths(self, owners: Indices) -> Indices:
        spans, _ = self.locate(owners)
        return np.where(spans >= 0, self.spans["length"][spans], 0)

    def layout_numbers(self) -> Indices:
        """For each owner, its value's place among the index's ``layouts``, or -1."""
        return np.append(self.spans["layout"], -1)[self.locate(np.arange(len(self.index)))[0]]

    def alike(
        self, spans: Indices, *, by_length: bool = True
    ) -> Iterator[tuple[Layout, int, Indices]]:
        """The positions in ``spans`` that have a value, grouped by its layout and its length."""
        if not len(rows := np.flatnonzero(spans >= 0)):
            return
        layouts, lengths = self.spans["layout"][spans[rows]], self.spans["length"][spans[rows]]
        groups = lengths * by_length * len(self.index.layouts) + layouts
        order = np.argsort(groups, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            yield self.index.layouts[layouts[group[0]]], int(lengths[group[0]]), rows[group]

    def parts(
        self, layout: Layout, spans: Indices, starts: Indices, firsts: Any, counts: Indices
    ) -> np.ndarray:
        """``counts`` places along the first dimension of each value, flat and end to end."""
        width = math.prod(layout.trailing)
        if layout.dtype != TEXT:
            step = width * np.dtype(layout.dtype).itemsize
            return decode(layout.dtype, self.read(spans, starts + firsts * step, counts * step))
        whole, at, back = np.unique(starts, return_index=True, return_inverse=True)
        held = self.spans[spans[at]]  # Texts vary in size, so each value is read whole, and once.
        texts = decode(TEXT, self.read(spans[at], whole, held["size"]))
        offsets = np.cumsum(held["length"]) - held["length"]
        return texts[ranges((offsets[back] + firsts) * width, counts * width)]

    def read(self, spans: Indices, starts: Indices, sizes: Indices) -> NDArray[np.uint8]:
        """Ranges of bytes, end to end, after checking the spans that they lie in."""
        self._check(np.unique(spans[~self.checked[spans]]))
        result = np.empty(sizes.sum(), np.uint8)
        if not len(result):
            return result
        targets, alike = np.cumsum(sizes) - sizes, sizes.min() == sizes.max()
        for covered, first, window in _windows(self.index.log, starts, sizes):
            if alike and len(covered) > _FEW_RANGES:
                pieces = sliding_window_view(window, int(sizes[0]))
                result.reshape(len(sizes), -1)[covered] = pieces[starts[covered] - first]
                continue
            for at in covered.tolist():
                start, size, target = int(starts[at]) - first, int(sizes[at]), int(targets[at])
                result[target : target + size] = window[start : start + size]
        return result

    def _check(self, numbers: Indices) -> None:
        if not len(numbers):
            return
        spans, log = self.spans[numbers], self.index.log
        starts, sizes = spans["start"], spans["rows"] * spans["size"]
        for covered, first, window in _windows(log, starts, sizes):
            for _, checksum, _, rows, _, size, start in spans[covered].tolist():
                if crc32(window.data[start - first :][: rows * size]) != checksum:
                    raise log.damaged(start)
        self.checked[numbers] = True


def ranges(starts: Indices, counts: Indices) -> Indices:
    """``counts[i]`` numbers from each ``starts[i]``, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _windows(
    log: Log, starts: Indices, sizes: Indices
) -> Iterator[tuple[Indices, int, NDArray[np.uint8]]]:
    """Ranges that lie close together: which they are, and the start and bytes of one read."""
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate((starts + sizes)[order])
    apart = (starts[1:] - ends[:-1] > _GAP_BYTES) | (np.diff(starts // _WINDOW_BYTES) > 0)
    for low, high in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(order)]):
        first = int(starts[low])
        window = log.read(first, int(ends[high - 1]) - first)
        yield order[low:high], first, np.frombuffer(window, np.uint8)
