"""Scoring every window of some sequences with many matrices at once.

Each lane of a vector holds one strand of one matrix. A matrix is cut into chunks of three columns,
and each chunk becomes a table of its score for every three letters. A gap is a fifth letter that
rules a window out, so matrices of different widths can share a vector.
"""

import copy
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel
from somcore.motifs.files import MAX_WIDTH
from somcore.motifs.kmers import GAP
from somcore.simd import (
    LANES,
    add_to,
    aligned_array,
    constant,
    inline,
    load,
    maximum,
    smallest,
    splat,
    store,
    where,
)
from somcore.threads import threaded

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Letters = NDArray[np.uint8]

CHUNK = 3
TABLE = (GAP + 1) ** CHUNK * LANES  # The floats in one chunk's table.
RULED_OUT = -1e4  # A window with a gap scores less than this.
ROUNDING = 1e-3  # Scores are float32, so a threshold lies this far under the score it stands for.
THREADED_WORK = 8_000_000  # Letters times chunks, below which starting threads costs more.
SLOWER = 2  # A chunk takes so many times longer in the other kernels than in `_best`.
MOST_PARTS = 64


class Best(NamedTuple):
    """Each matrix's best window in each sequence, as arrays of (matrices, sequences).

    Attributes
    ----------
    scores
        `RULED_OUT` or less where no window fits.
    places
        The window's code, less that of the sequence's first window.
    firsts
        (sequences,): the codes of those. A code is twice a start, plus one on the reverse strand.
    """

    scores: NDArray[np.float32]
    places: NDArray[np.float32]
    firsts: Integers

    def codes(self, matrix: int | slice, sequences: Integers | slice) -> Integers:
        return self.places[matrix, sequences].astype(np.int64) + self.firsts[sequences]


class Reached(NamedTuple):
    """Windows that reach a threshold: each one's code as in `Best`, matrix's number, and score."""

    codes: Integers
    matrices: Integers
    scores: NDArray[np.float32]


class Scorer:
    """Sequences, as the ``bounds`` of their stretches of ``letters``, ready to be scored.

    A window may start anywhere in a stretch, and ends at the first `GAP` at the latest. All methods
    take weights: matrices of (width, 4) scores that add up over a window.
    """

    def __init__(self, letters: Letters, bounds: Integers, both_strands: bool) -> None:
        self.letters, self.bounds, self.strands = letters, bounds, 1 + both_strands
        padded = np.append(letters, np.full(MAX_WIDTH + 2 * CHUNK, GAP, np.uint8))
        self._triples = (padded[:-2] * (GAP + 1) + padded[1:-1]) * (GAP + 1) + padded[2:]

    def part(self, bounds: Integers) -> Self:
        """For other stretches of the same letters."""
        part = copy.copy(self)
        part.bounds = bounds
        return part

    def best(self, weights: Sequence[Floats], bonus: NDArray[np.float32] | None = None) -> Best:
        """The best windows, with ``bonus[start]`` added to every window's score."""
        bonus = np.zeros(1, np.float32) if bonus is None else bonus
        order = np.argsort([len(matrix) for matrix in weights], kind="stable")
        tables, chunks, narrowest = self._tables([weights[index] for index in order])
        results = np.empty((2, len(weights), len(self.bounds)), np.float32)

        def score(part: slice) -> None:
            sequences = self._triples, self.bounds, part.start, part.stop
            _best(*sequences, bonus, tables, chunks, narrowest, order, self.strands, results)

        self._in_parts(score, chunks.sum())
        return Best(results[0], results[1], 2 * self.bounds[:, 0])

    def all_above(self, weights: Sequence[Floats], thresholds: Sequence[float]) -> Reached:
        """The windows that reach each matrix's threshold, in order of start, matrix and strand."""
        order = np.argsort([len(matrix) for matrix in weights], kind="stable")
        tables, chunks, narrowest = self._tables([weights[index] for index in order])
        limits = np.array(thresholds, np.float32).clip(RULED_OUT)[order].repeat(self.strands)

        def find(part: slice) -> list[Reached]:
            found = []
            for group, vector in enumerate(zip(tables, chunks, narrowest, strict=True)):
                own = limits[LANES * group :][:LANES]
                starts, lanes, scores = _above(self._triples, self.bounds[part], *vector, own)
                matrices, is_reverse = np.divmod(LANES * group + lanes, self.strands)
                found.append(Reached(2 * starts + is_reverse, order[matrices], scores))
            return found

        parts = chain(*self._in_parts(find, chunks.sum()))
        codes, matrices, scores = map(np.concatenate, zip(*parts, strict=True))
        rows = np.argsort((codes >> 1) * len(weights) + matrices, kind="stable")
        return Reached(codes[rows], matrices[rows], scores[rows])

    def above(self, weights: Floats, threshold: float) -> tuple[Integers, NDArray[np.float32]]:
        """The codes, in order, and the scores of one matrix's windows that reach ``threshold``."""
        codes, _, scores = self.all_above([weights], [threshold])
        return codes, scores

    def sites(self, weights: Floats, threshold: float) -> tuple[Integers, NDArray[np.float32]]:
        """As `above`, but from the best down, only windows that overlap none taken before."""
        codes, scores = self.above(weights, threshold)
        kept = without_overlaps(codes >> 1, scores, len(weights))
        return codes[kept], scores[kept]

    def odds(self, weights: Sequence[Floats]) -> Floats:
        """(matrices, sequences): the sum of the exponentials of all windows' scores."""
        return self._odds(weights, np.empty((0, 0)))[0]

    def expected_letters(self, weights: Sequence[Floats], factors: Floats) -> list[Floats]:
        """The gradient of ``(factors * odds).sum()`` by each matrix's weights."""
        sums = self._odds(weights, factors)[1].reshape(-1, *[GAP + 1] * CHUNK, LANES)
        by_column = [sums.sum(axis=others) for others in [(2, 3), (1, 3), (1, 2)]]
        groups = -(-len(weights) * self.strands // LANES)
        counts = np.stack(by_column, axis=1).reshape(groups, -1, GAP + 1, LANES)[:, :, :GAP]
        by_lane = counts.transpose(0, 3, 1, 2).reshape(groups * LANES, -1, GAP).astype(float)
        gradients = []
        for lane, matrix in zip(range(0, len(by_lane), self.strands), weights, strict=False):
            forward, backward = by_lane[[lane, lane + self.strands - 1], : len(matrix)]
            gradients.append(forward + backward[::-1, ::-1] if self.strands == 2 else forward)
        return gradients

    def _odds(self, weights: Sequence[Floats], factors: Floats) -> tuple[Floats, Any]:
        tables, chunks, narrowest = self._tables(weights)
        np.exp(tables, out=tables)
        used = len(weights) * self.strands
        lanes = np.zeros((len(self.bounds), len(tables) * LANES), np.float32)
        if factors.size:
            lanes[:, :used] = factors.T.repeat(self.strands, axis=1)

        def add_up(part: slice) -> NDArray[np.float32]:
            sums, scatter = aligned_array(*tables.shape), bool(factors.size)
            _odds(
                self._triples,
                self.bounds[part],
                tables,
                chunks,
                narrowest,
                scatter,
                lanes[part],
                sums,
            )
            return sums

        sums = sum(self._in_parts(add_up, SLOWER * chunks.sum()))
        return lanes.T[:used].reshape(len(weights), self.strands, -1).sum(1, dtype=float), sums

    def _tables(self, weights: Sequence[Floats]) -> tuple[NDArray[np.float32], Integers, Integers]:
        """For each vector of matrices: a row of tables, its chunks in use, and its least width."""
        widths = np.array([len(matrix) for matrix in weights])
        firsts = np.arange(0, len(widths), LANES // self.strands)
        chunks = -(-np.maximum.reduceat(widths, firsts) // CHUNK)
        tables = aligned_array(len(chunks), chunks.max() * TABLE)
        _tabulate(
            np.concatenate(weights).astype(np.float32, order="C"), widths, self.strands, tables
        )
        return tables, chunks, np.minimum.reduceat(widths, firsts)

    def _in_parts(self, work: Callable[[slice], Any], chunks: int) -> list[Any]:
        """Call ``work`` on slices of the sequences, on all cores if there is enough of it.

        The slices do not depend on the number of cores, so neither does any sum over them.
        """
        ends = np.diff(self.bounds).cumsum()
        parts = min(ends[-1:].sum() * chunks // THREADED_WORK, len(self.bounds), MOST_PARTS)
        if parts < 2:
            return [work(slice(0, len(self.bounds)))]
        cuts = [0, *ends.searchsorted(np.arange(1, parts) * ends[-1] // parts), len(ends)]
        with threaded(None) as mapper:
            return list(mapper(work, map(slice, cuts, cuts[1:])))


def without_overlaps(starts: Integers, scores: NDArray[Any], width: int) -> NDArray[np.bool_]:
    """Which windows are sites: from the best down, each that overlaps none taken before.

    ``starts`` is sorted. Of windows that score alike to four decimals, the first listed is taken.
    """
    kept = np.zeros(len(starts), bool)
    order = np.argsort(-np.round(scores, 4), kind="stable")
    _take_apart(np.ascontiguousarray(starts, np.int64), order, width, kept)
    return kept


@kernel("void(f4[:, ::1], i8[::1], i8, f4[:, ::1])")
def _tabulate(weights: Any, widths: Any, strands: int, tables: Any) -> None:
    """Fill in the tables of matrices of these ``widths``, whose rows are given end to end."""
    side, chunks = GAP + 1, tables.shape[1] // TABLE
    columns = np.zeros((len(tables), CHUNK * chunks, side, LANES), np.float32)
    row = 0
    for matrix in range(len(widths)):
        group, lane = divmod(matrix * strands, LANES)
        for column in range(widths[matrix]):
            for letter in range(side):
                weight = weights[row, letter] if letter < GAP else 2 * RULED_OUT
                columns[group, column, letter, lane] = weight
                if strands == 2:
                    other = 3 - letter if letter < GAP else GAP
                    columns[group, widths[matrix] - 1 - column, other, lane + 1] = weight
            row += 1
    for chunk in range(len(tables) * chunks):
        first = chunk * CHUNK * side
        for triple in range(side**CHUNK):
            score = load(columns, LANES * (first + triple // side**2))
            score += load(columns, LANES * (first + side + triple // side % side))
            score += load(columns, LANES * (first + 2 * side + triple % side))
            store(tables, chunk * TABLE + LANES * triple, score)


@inline
def _starts(triples: Any, bounds: Any, sequence: int, width: int) -> tuple[int, int]:
    """The bounds of a stretch's windows, less those that would run into a gap at its end."""
    begin, end = bounds[sequence, 0], bounds[sequence, 1]
    return begin, end - (width - 1) * (triples[end] >= GAP * (GAP + 1) ** (CHUNK - 1))


@inline
def _four_scores(triples: Any, start: int, tables: Any, first: int, chunks: int) -> Any:
    """Of four windows in a row, so that one's additions run while the others' wait."""
    a = b = c = d = splat(0)
    for chunk in range(chunks):
        table, at = first + chunk * TABLE, start + CHUNK * chunk
        a += load(tables, table + LANES * constant(triples, at))
        b += load(tables, table + LANES * constant(triples, at + 1))
        c += load(tables, table + LANES * constant(triples, at + 2))
        d += load(tables, table + LANES * constant(triples, at + 3))
    return a, b, c, d


@inline
def _bonus(bonus: Any, start: int) -> Any:
    """The last one goes for all later windows."""
    return splat(constant(bonus, min(start, len(bonus) - 1)))


@inline
def _better(best: Any, place: Any, score: Any, start: int) -> Any:
    return maximum(score, best), where(score > best, start, place)


@kernel(
    "void(u1[::1], i8[:, ::1], i8, i8, f4[::1], f4[:, ::1], i8[::1], i8[::1], i8[::1], i8,"
    " f4[:, :, ::1])"
)
def _best(
    triples: Any,
    bounds: Any,
    lowest: int,
    beyond: int,
    bonus: Any,
    tables: Any,
    chunks: Any,
    narrowest: Any,
    rows: Any,
    strands: int,
    results: Any,
) -> None:
    """Fill in the scores and places of `Best` for some sequences, each matrix in its row."""
    lanes = np.empty(2 * LANES, np.float32)
    for group in range(len(tables)):
        first, matrices = group * tables.shape[1], LANES // strands
        for sequence in range(lowest, beyond):
            begin, end = _starts(triples, bounds, sequence, narrowest[group])
            best, place = splat(RULED_OUT), splat(0)
            for start in range(begin, end, 4):
                a, b, c, d = _four_scores(triples, start, tables, first, chunks[group])
                a, b = a + _bonus(bonus, start), b + _bonus(bonus, start + 1)
                c, d = c + _bonus(bonus, start + 2), d + _bonus(bonus, start + 3)
                best, place = _better(best, place, a, start - begin)
                if start + 1 < end:
                    best, place = _better(best, place, b, start - begin + 1)
                if start + 2 < end:
                    best, place = _better(best, place, c, start - begin + 2)
                if start + 3 < end:
                    best, place = _better(best, place, d, start - begin + 3)
            store(lanes, 0, best)
            store(lanes, LANES, place)
            for matrix in range(min(matrices, len(rows) - group * matrices)):
                lane, row = matrix * strands, rows[group * matrices + matrix]
                reverse = lanes[lane + strands - 1] > lanes[lane]
                results[0, row, sequence] = lanes[lane + reverse]
                results[1, row, sequence] = 2 * lanes[LANES + lane + reverse] + reverse


@kernel("Tuple((i8[::1], i8[::1], f4[::1]))(u1[::1], i8[:, ::1], f4[::1], i8, i8, f4[::1])")
def _above(triples: Any, bounds: Any, tables: Any, chunks: int, width: int, limits: Any) -> Any:
    """The starts, lanes and scores that reach their lane's limit. Unused room is never touched."""
    room = len(limits) * (bounds[-1, 1] - bounds[0, 0]) if len(bounds) else 0
    places, scores, count = np.empty(room, np.int64), np.empty(room, np.float32), 0
    four = np.full((4, LANES), -RULED_OUT, np.float32)
    for lane in range(len(limits)):
        four[0, lane] = limits[lane]
    limit = load(four, 0)
    for sequence in range(len(bounds)):
        begin, end = _starts(triples, bounds, sequence, width)
        for start in range(begin, end, 4):
            a, b, c, d = _four_scores(triples, start, tables, 0, chunks)
            if smallest(limit - maximum(maximum(a, b), maximum(c, d))) > 0:
                continue
            for window, score in enumerate((a, b, c, d)):
                store(four, LANES * window, score)
            for window in range(min(4, end - start)):
                for lane in range(len(limits)):
                    if four[window, lane] >= limits[lane]:
                        places[count] = LANES * (start + window) + lane
                        scores[count] = four[window, lane]
                        count += 1
    return places[:count] // LANES, places[:count] % LANES, scores[:count].copy()


@kernel("void(i8[::1], i8[::1], i8, b1[::1])")
def _take_apart(starts: Any, order: Any, width: int, kept: Any) -> None:
    """Keep each window in turn, unless it overlaps one that is kept. ``starts`` is sorted."""
    for window in order:
        is_free = True
        for step in range(-1, 2, 2):
            other = window + step
            while 0 <= other < len(starts) and step * (starts[other] - starts[window]) < width:
                is_free &= not kept[other]
                other += step
        kept[window] = is_free


@kernel("void(u1[::1], i8[:, ::1], f4[:, ::1], i8[::1], i8[::1], b1, f4[:, ::1], f4[:, ::1])")
def _odds(
    triples: Any,
    bounds: Any,
    tables: Any,
    chunks: Any,
    narrowest: Any,
    scatter: bool,
    lanes: Any,
    sums: Any,
) -> None:
    """Replace ``lanes``, (sequences, lanes), with the sums of the windows' products of chunks.

    With ``scatter``, each product is first multiplied by what ``lanes`` held, and added to ``sums``
    at the entries of ``tables`` that it came from.
    """
    for group in range(len(tables)):
        first, count = group * tables.shape[1], chunks[group]
        for sequence in range(len(bounds)):
            slot = sequence * lanes.shape[1] + group * LANES
            factor, total = load(lanes, slot) if scatter else splat(1), splat(0)
            begin, end = _starts(triples, bounds, sequence, narrowest[group])
            for start in range(begin, end):
                odds = factor
                for chunk in range(count):
                    triple = constant(triples, start + CHUNK * chunk)
                    odds *= load(tables, first + chunk * TABLE + LANES * triple)
                total += odds
                for chunk in range(count if scatter else 0):
                    triple = constant(triples, start + CHUNK * chunk)
                    add_to(sums, first + chunk * TABLE + LANES * triple, odds)
            store(lanes, slot, total)
