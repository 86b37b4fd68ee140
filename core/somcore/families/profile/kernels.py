"""Forward and backward passes of one profile HMM over many sequences, in odds against background.

A sequence is background with any number of passes through the profile, each of which may start and
stop at any column. So fragments and extra domains fit, and no cell is ever far below its row's
largest, which lets float32 do without logarithms.

Columns are striped (Farrar 2007): column k is lane ``k // stripes`` of vector ``k % stripes``.
Insert and delete cells are held already multiplied by their transition to the next match state.
"""

import math
from typing import Any

import numpy as np

from somcore.jit import kernel, subroutine
from somcore.simd import (
    LANES,
    add_to,
    aligned,
    aligned_zeros,
    inline,
    load,
    shift,
    splat,
    store,
    total,
)

# A column's transitions, from its match, insert and delete states.
MM, MI, MD, IM, II, DM, DD = range(7)

# A table has, for each stripe, these vectors; then 8 for the scans across lanes; then emissions.
_MM, _MI, _MD, _II, _DD, _RUN = (LANES * row for row in range(6))
_STEP = 6 * LANES
# A row of cells has, for each stripe, these vectors; then the deletions that enter each lane.
_M, _I, _D = (LANES * row for row in range(3))
_CELL = 3 * LANES

_RESCALE = 2.0**-32
_NEGLIGIBLE = 1e-15  # A deletion this unlikely is dropped before it can become subnormal.


@inline
def _place(column: int, stripes: int, step: int) -> int:
    return column % stripes * step + column // stripes


@inline
def _emissions(stripes: int, letter: int) -> int:
    return stripes * _STEP + (8 + letter * stripes) * LANES


@inline
def _flank_for(flank: float, sequence: Any) -> float:
    """The flank probability, capped at 1 / length so that length alone does not raise the odds."""
    return min(flank, 1 / len(sequence))


@kernel("f4[::1](f8[:, ::1], f8[:, ::1])")
def striped_table(odds: Any, transitions: Any) -> Any:
    """A profile as the other kernels take it, from (columns, letters) and (columns, 7)."""
    columns, letters = odds.shape
    stripes = -(-columns // LANES)
    table = aligned_zeros(_emissions(stripes, letters + 1))
    for column in range(columns):
        at = _place(column, stripes, LANES)
        for letter in range(letters):
            table[_emissions(stripes, letter) + at] = odds[column, letter]
        table[_emissions(stripes, letters) + at] = 1
        at, leaving = _place(column, stripes, _STEP), transitions[column]
        if column < columns - 1:
            table[at + _MM] = leaving[MM]
            table[at + _MI] = leaving[MI] * leaving[IM]
            table[at + _II] = leaving[II]
        if column < columns - 2:
            table[at + _MD] = leaving[MD] * transitions[column + 1, DM]
            table[at + _DD] = leaving[DD] * transitions[column + 1, DM] / leaving[DM]
    # The chance that a deletion runs from a lane's start to each stripe, and through whole lanes.
    through = np.empty(LANES)
    for lane in range(LANES):
        through[lane] = 1
        for at in range(lane, stripes * _STEP, _STEP):
            table[at + _RUN] = through[lane] if through[lane] > _NEGLIGIBLE else 0
            through[lane] *= table[at + _DD]
    for level in range(4):
        span, at = 2**level, stripes * _STEP + level * LANES
        for lane in range(LANES - span + 1):
            chance = 1.0
            for crossed in range(lane, lane + span):
                chance *= through[crossed]
            if chance > _NEGLIGIBLE:
                table[at + 4 * LANES + lane] = chance
                if lane + span < LANES:
                    table[at + lane + span] = chance
    return table


@subroutine(allocates=False)
def _forward(
    table: Any, columns: int, flank: float, partial: float, sequence: Any, cells: Any, stride: int,
    rescaled: Any,
) -> tuple[float, int, int]:  # fmt: skip
    """The sequence's odds, how often they were rescaled, and where its last pass likeliest ends.

    A ``stride`` of 0 keeps only one row of ``cells``.
    """
    stripes = -(-columns // LANES)
    scans, entering = stripes * _STEP, stripes * _CELL
    final = _place(columns - 1, stripes, _CELL) + _M
    first_lane = splat(1) - shift(splat(1), 1)
    for at in range(0, entering + LANES, LANES):
        store(cells, at, splat(0))
    flank = _flank_for(flank, sequence)
    anywhere, outside, begin, odds, rescalings = partial / columns, flank, 1.0, 1.0, 0
    end, peak = 0, 0.0
    for t in range(len(sequence)):
        old, new, emissions = t * stride, (t + 1) * stride, _emissions(stripes, sequence[t])
        carried, entry = load(cells, old + entering), splat(begin * anywhere)
        cell, at = old + entering - _CELL, scans - _STEP
        onward = load(cells, cell + _M) * load(table, at + _MM) + load(cells, cell + _I)
        onward += load(cells, cell + _D) + carried * load(table, at + _RUN)
        onward = shift(onward, 1) + first_lane * (begin * (1 - partial))
        deleted, matched = splat(0), splat(0)
        for stripe in range(stripes):
            cell, at = stripe * _CELL, stripe * _STEP
            match = (onward + entry) * load(table, emissions + stripe * LANES)
            was_match, was_insert = load(cells, old + cell + _M), load(cells, old + cell + _I)
            onward = was_match * load(table, at + _MM) + was_insert
            onward += load(cells, old + cell + _D) + carried * load(table, at + _RUN)
            insert = was_match * load(table, at + _MI) + was_insert * load(table, at + _II)
            store(cells, new + cell + _M, match)
            store(cells, new + cell + _I, insert)
            store(cells, new + cell + _D, deleted)
            deleted = deleted * load(table, at + _DD) + match * load(table, at + _MD)
            matched += match
        carried = shift(deleted, 1)
        carried += shift(carried, 1) * load(table, scans)
        carried += shift(carried, 2) * load(table, scans + LANES)
        carried += shift(carried, 4) * load(table, scans + 2 * LANES)
        carried += shift(carried, 8) * load(table, scans + 3 * LANES)
        store(cells, new + entering, carried)
        ended = total(matched) * anywhere + cells[new + final] * (1 - partial)
        if ended > peak:
            end, peak = t + 1, ended
        odds = outside + ended
        outside += ended * flank
        rescale = outside > 1 / _RESCALE and t + 1 < len(sequence)
        if stride:
            rescaled[t] = rescale
        if rescale:
            for at in range(new, new + entering + LANES, LANES):
                store(cells, at, load(cells, at) * _RESCALE)
            outside, peak = outside * _RESCALE, peak * _RESCALE
            rescalings += 1
        begin = outside
    return odds, rescalings, end


@subroutine(allocates=False)
def _backward(
    table: Any, columns: int, flank: float, partial: float, sequence: Any, cells: Any, stride: int,
    rescaled: Any, share: float, later: Any, counts: Any,
) -> None:  # fmt: skip
    """Add the expected counts, times ``share`` and the odds, to ``counts``, shaped as ``table``.

    ``later`` is a row of cells for the next letter, its match cells times their emissions.
    """
    stripes = -(-columns // LANES)
    scans, entering = stripes * _STEP + 4 * LANES, stripes * _CELL
    for at in range(0, entering + LANES, LANES):
        store(later, at, splat(0))
    final_stripe = (columns - 1) % stripes
    later[entering + (columns - 1) // stripes] = 1 - partial
    final_lane = load(later, entering)
    flank = _flank_for(flank, sequence)
    anywhere, outside, ended = partial / columns, share, share
    for t in range(len(sequence) - 1, -1, -1):
        row, emissions = (t + 1) * stride, _emissions(stripes, sequence[t])
        onward = shift(load(later, _M), -1)
        deleted = onward * load(table, (stripes - 1) * _STEP + _RUN)
        for stripe in range(stripes - 1):
            deleted += load(later, (stripe + 1) * _CELL + _M) * load(table, stripe * _STEP + _RUN)
        deleted += shift(deleted, -1) * load(table, scans)
        deleted += shift(deleted, -2) * load(table, scans + LANES)
        deleted += shift(deleted, -4) * load(table, scans + 2 * LANES)
        deleted += shift(deleted, -8) * load(table, scans + 3 * LANES)
        deleted = shift(deleted, -1)
        carried, leave, begun = load(cells, row + entering), splat(ended * anywhere), splat(0)
        for stripe in range(stripes - 1, -1, -1):
            cell, at = stripe * _CELL, stripe * _STEP
            match, inserted = load(cells, row + cell + _M), load(later, cell + _I)
            delete = load(cells, row + cell + _D) + carried * load(table, at + _RUN)
            by_mm, by_mi = onward * load(table, at + _MM), inserted * load(table, at + _MI)
            by_md, by_dd = deleted * load(table, at + _MD), deleted * load(table, at + _DD)
            by_ii = inserted * load(table, at + _II)
            add_to(counts, at + _MM, match * by_mm)
            add_to(counts, at + _MI, match * by_mi)
            add_to(counts, at + _MD, match * by_md)
            add_to(counts, at + _II, load(cells, row + cell + _I) * by_ii)
            add_to(counts, at + _DD, delete * by_dd)
            rest = by_mm + by_mi + by_md + leave
            if stripe == final_stripe:
                rest += final_lane * ended
            add_to(counts, emissions + stripe * LANES, match * rest)
            store(later, cell + _I, onward + by_ii)
            deleted = onward + by_dd
            onward = load(later, cell + _M)
            rest *= load(table, emissions + stripe * LANES)
            store(later, cell + _M, rest)
            begun += rest
        outside += total(begun) * anywhere + later[_M] * (1 - partial)
        if rescaled[t]:
            for at in range(0, entering, LANES):
                store(later, at, load(later, at) * _RESCALE)
            outside *= _RESCALE
        ended = outside * flank


_PROFILE_AND_SEQUENCES = "f4[::1], i8, f8, f8, u1[::1], i8[::1], i8[::1]"


@kernel(f"Tuple((f8[::1], i8[::1]))({_PROFILE_AND_SEQUENCES})")
def log_odds_and_ends(
    table: Any, columns: int, flank: float, partial: float, codes: Any, starts: Any, which: Any
) -> Any:
    """The natural log-odds of the sequences ``which``, and where their matches end.

    Sequence i is ``codes[starts[i]:starts[i + 1]]``. ``flank`` is the weight of a stretch of
    background, and ``partial`` the chance of entering, or leaving, at a random column.
    """
    scores, ends = np.empty(len(which)), np.empty_like(which)
    cells, unused = aligned(-(-columns // LANES) * _CELL + LANES), np.empty(1, np.bool_)
    for place, index in enumerate(which):
        sequence = codes[starts[index] : starts[index + 1]]
        scaled, rescalings, ends[place] = _forward(
            table, columns, flank, partial, sequence, cells, 0, unused
        )
        scores[place] = math.log(scaled) - rescalings * math.log(_RESCALE)
    return scores, ends


@kernel(f"f8[:, ::1]({_PROFILE_AND_SEQUENCES}, f8[::1], i8)")
def expected_counts(
    table: Any, columns: int, flank: float, partial: float, codes: Any, starts: Any, which: Any,
    weights: Any, letters: int,
) -> Any:  # fmt: skip
    """(columns, letters + 7): the weighted sum of each column's emissions, then transitions."""
    stripes, longest = -(-columns // LANES), 0
    for index in which:
        longest = max(longest, starts[index + 1] - starts[index])
    stride, rescaled = stripes * _CELL + LANES, np.empty(longest, np.bool_)
    cells, later = aligned((longest + 1) * stride), aligned(stride)
    counts = aligned_zeros(len(table))
    for place, index in enumerate(which):
        sequence = codes[starts[index] : starts[index + 1]]
        scaled = _forward(table, columns, flank, partial, sequence, cells, stride, rescaled)[0]
        _backward(
            table, columns, flank, partial, sequence, cells, stride, rescaled,
            weights[place] / scaled, later, counts,
        )  # fmt: skip
    result, deletions = np.empty((columns, letters + 7)), 0.0
    for column in range(columns):
        at = _place(column, stripes, LANES)
        for letter in range(letters):
            result[column, letter] = counts[_emissions(stripes, letter) + at]
        at, leaving = _place(column, stripes, _STEP), result[column, letters:]
        leaving[MM], leaving[MD] = counts[at + _MM], counts[at + _MD]
        leaving[MI] = leaving[IM] = counts[at + _MI]
        leaving[II], leaving[DD] = counts[at + _II], counts[at + _DD]
        leaving[DM] = max(deletions - leaving[DD], 0.0)
        deletions = leaving[MD] + leaving[DD]
    return result
