"""A control for sequences that have none: the same letters, shuffled."""

from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.enrichment.scorer import Integers, Letters
from somcore.motifs.kmers import GAP

# Letters move only within blocks of about this length, so that a CpG island stays one.
BLOCK = 100
PAIRS = 16


def shuffled(letters: Letters, rng: np.random.Generator) -> Letters:
    """Gaps stay in place, and each block between them keeps its counts of three-letter words."""
    edges = np.flatnonzero(np.diff(letters == GAP, prepend=True, append=True))
    begins, ends = edges[::2], edges[1::2]
    blocks = cut_evenly(
        begins, ends, np.maximum(np.rint((ends - begins) / BLOCK), 1).astype(np.int64)
    )
    result = letters.copy()
    _shuffle(letters, blocks, int(rng.integers(2**63)), result)
    return result


def cut_evenly(begins: Integers, ends: Integers, parts: Integers) -> Integers:
    """(all parts, 2): the bounds of each stretch's equal ``parts``."""
    stretch = np.arange(len(parts)).repeat(parts)
    part = np.arange(len(stretch)) - (parts.cumsum() - parts)[stretch]
    return (
        begins[stretch, None]
        + (ends - begins)[stretch, None] * (part[:, None] + [0, 1]) // parts[stretch, None]
    )


@kernel("void(u1[::1], i8[:, ::1], u8, u1[::1])")
def _shuffle(letters: Any, blocks: Any, state: Any, result: Any) -> None:
    """Draw each block uniformly from those with its words (Kandel et al. 1996).

    A block is a walk from each pair of letters to the next. Any order of each pair's exits gives
    another such walk, provided that their last exits all lead on to the final pair. Those are drawn
    first, by Wilson's loop-erased random walks.
    """
    exits = np.empty((PAIRS, 2 * BLOCK), np.int64)
    left, last = np.empty(PAIRS, np.int64), np.empty(PAIRS, np.int64)
    multiplier, increment = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # MMIX.
    high = np.uint64(32)
    for block in range(len(blocks)):
        begin, end = blocks[block, 0], blocks[block, 1]
        if end - begin < 4:
            continue
        for pair in range(PAIRS):
            left[pair] = 0
        opening = pair = 4 * letters[begin] + letters[begin + 1]
        for position in range(begin + 2, end):
            following = (4 * pair + letters[position]) & (PAIRS - 1)
            exits[pair, left[pair]] = following
            left[pair] += 1
            pair = following

        connected = 1 << pair  # A bit for each pair whose last exit is settled.
        for origin in range(PAIRS):
            pair = origin
            while left[origin] and not connected >> pair & 1:
                state = state * multiplier + increment
                choice = np.int64(state >> high) * left[pair] >> 32
                last[pair] = exits[pair, choice]
                exits[pair, choice], exits[pair, 0] = exits[pair, 0], last[pair]
                pair = last[pair]
            pair = origin
            while left[origin] and not connected >> pair & 1:
                connected |= 1 << pair
                pair = last[pair]

        pair, final = opening, 4 * letters[end - 2] + letters[end - 1]
        for position in range(begin + 2, end):
            state = state * multiplier + increment
            reserved = min(np.int64(pair != final), left[pair] - 1)  # The last exit, in slot 0.
            choice = reserved + (np.int64(state >> high) * (left[pair] - reserved) >> 32)
            left[pair] -= 1
            following = exits[pair, choice]
            exits[pair, choice] = exits[pair, left[pair]]
            result[position], pair = following & 3, following
