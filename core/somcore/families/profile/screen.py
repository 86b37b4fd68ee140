"""Rough scores for sixteen profiles at once, about four times as fast as the exact ones.

This is the forward algorithm with one pass through the profile and the same gap odds in every
column. Each vector lane holds a profile, so a deletion needs no scan across lanes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.jit import kernel
from somcore.simd import LANES, aligned_array, load, splat, store

GAP_OPEN, GAP_EXTEND = 0.015, 0.65  # Near BLAST's gap costs of 11 + n half bits, as chances.
_GAP = GAP_OPEN * (1 - GAP_EXTEND)
_ENTRY = 1e-27  # Small, so that float32 holds scores of up to 150 nats.
_PADDING = 1e-3  # The odds of what is not there: too low to count, too high to go subnormal.
# All lanes take as long as the longest, so one far over the median loses its ends.
_MOST_PADDING, _NEVER_CROPPED = 1.2, 128


def summed_odds(
    emissions: Sequence[NDArray[np.float64]], sequences: Encoded
) -> NDArray[np.float64]:
    """(sequences, profiles): the log of the summed odds of all local alignments; inf if over 150.

    ``emissions`` has the odds, (columns, letters), of up to `LANES` profiles.
    """
    letters, lengths = len(sequences.letters), [len(odds) for odds in emissions]
    columns = min(max(lengths), max(int(_MOST_PADDING * np.median(lengths)), _NEVER_CROPPED))
    table = aligned_array(letters + 2, columns, LANES)  # The letters, an unknown one, and padding.
    table[:] = _PADDING
    for lane, odds in enumerate(emissions):
        middle = odds[max(len(odds) - columns, 0) // 2 :][:columns]
        table[:letters, : len(middle), lane] = middle.T * (1 - 2 * GAP_OPEN)
        table[letters, : len(middle), lane] = 1 - 2 * GAP_OPEN
    row, best = aligned_array(columns, 2, LANES), np.zeros((len(sequences), LANES), np.float32)
    for strand in sequences.strands:
        totals = np.empty_like(best)
        _sum_odds(table, strand.codes, strand.starts, row, totals)
        np.maximum(best, totals, out=best)
    return np.log(best[:, : len(emissions)], dtype=np.float64) - np.log(_ENTRY)


@kernel("void(f4[:, :, ::1], u1[::1], i8[::1], f4[:, :, ::1], f4[:, ::1])")
def _sum_odds(table: Any, codes: Any, starts: Any, row: Any, totals: Any) -> None:
    """Letters are taken two at a time, which halves the traffic to ``row``.

    For each column, ``row`` has the odds of going on to the next match, then of an insertion.
    """
    columns, padding = table.shape[1], len(table) - 1
    for sequence in range(len(starts) - 1):
        for column in range(columns):
            store(row, 2 * column * LANES, splat(_ENTRY))
            store(row, (2 * column + 1) * LANES, splat(0))
        total, end = splat(0), starts[sequence + 1]
        for position in range(starts[sequence], end, 2):
            upper_odds = np.int64(codes[position]) * columns * LANES
            lower_odds = (codes[position + 1] if position + 1 < end else padding) * columns * LANES
            into_upper = into_lower = splat(_ENTRY)
            upper_deleted = lower_deleted = splat(0)
            for at in range(0, columns * LANES, LANES):
                upper = into_upper * load(table, upper_odds + at)
                lower = into_lower * load(table, lower_odds + at)
                into_upper, inserted = load(row, 2 * at), load(row, 2 * at + LANES)
                into_lower = (inserted + upper_deleted) * _GAP + (upper + _ENTRY)
                inserted = inserted * GAP_EXTEND + upper
                store(row, 2 * at, (inserted + lower_deleted) * _GAP + (lower + _ENTRY))
                store(row, 2 * at + LANES, inserted * GAP_EXTEND + lower)
                upper_deleted = upper_deleted * GAP_EXTEND + upper
                lower_deleted = lower_deleted * GAP_EXTEND + lower
                total += upper + lower
        store(totals, sequence * LANES, total)
