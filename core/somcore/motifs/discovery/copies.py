"""Stretches that copy an earlier one: repeated records, overlapping promoters, transposons."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.jit import kernel, subroutine
from somcore.motifs.enrichment.scorer import Letters
from somcore.motifs.kmers import GAP

WORD = 11  # An alignment is tried wherever this many letters were seen before.
MISMATCH = 2  # A match scores 1.
GIVE_UP = 12  # An extension stops this far below its best score.


def find_copies(letters: Letters, min_score: int, both_strands: bool) -> NDArray[np.bool_]:
    """Mark all but the first copy of each stretch. ``letters`` starts and ends with a gap."""
    # NumPy asks for huge pages, in which this table is much quicker to clear and to jump about in.
    last_seen, copied = np.zeros(4**WORD, np.int32), np.zeros(len(letters), bool)
    _mark(letters, min_score, both_strands, last_seen, copied)
    return copied


@subroutine(allocates=False)
def _extend(letters: Any, here: int, there: int, step: int, strand: int) -> tuple[int, int]:
    """The best score, and its length, of an ungapped alignment that leads away from two letters."""
    score = best = length = best_length = 0
    complement = 0 if strand > 0 else 3
    while score > best - GIVE_UP:
        here, there, length = here + step, there + step * strand, length + 1
        if letters[here] == GAP or letters[there] == GAP or there >= here:
            break
        score += 1 - (1 + MISMATCH) * (letters[here] != letters[there] ^ complement)
        best_length = length if score > best else best_length
        best = max(best, score)
    return best, best_length


@kernel("void(u1[::1], i8, b1, i4[::1], b1[::1])")
def _mark(letters: Any, min_score: int, both_strands: bool, last_seen: Any, copied: Any) -> None:
    word = mirrored = run = 0
    for position, letter in enumerate(letters):
        word = (word << 2 | letter & 3) & (4**WORD - 1)
        mirrored = mirrored >> 2 | (3 - (letter & 3)) << 2 * (WORD - 1)
        run = 0 if letter == GAP else run + 1
        if run < WORD or copied[position]:
            continue
        for strand in range(1, -2 if both_strands else 0, -2):
            seen = last_seen[word if strand > 0 else mirrored]
            if seen:
                there = seen if strand > 0 else seen - WORD + 1
                before, back = _extend(letters, position, there, -1, strand)
                after, ahead = _extend(letters, position, there, 1, strand)
                if before + 1 + after >= min_score:
                    copied[position - back : position + ahead + 1] = True
        if not copied[position]:
            last_seen[word] = position
