"""The best alignment of a sequence to a profile, within a band of diagonals if both are long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.families.profile.kernels import DD, DM, II, IM, MD, MI, MM
from somcore.families.profile.profiles import TRANSITIONS, Profile
from somcore.jit import kernel

_BANDED_FROM = 250_000  # Cells. Below this, finding the band costs as much as it saves.
_WORD_BITS = 20  # A word has 10 bases or 5 residues, so few match by chance.
_ANCHOR_WORDS = 4  # Shared words that mark a diagonal as part of the alignment.
_ANCHORED_SHARE = 0.6  # Of the sequence, between its first and last anchor, for a band to be safe.
_BAND_MARGIN = 48
_IMPOSSIBLE = -1e30
# What a cell remembers: in two bits, the state before its match; then whether its gaps go on.
_FROM_START, _FROM_MATCH, _FROM_INSERT, _FROM_DELETE = range(4)
_INSERT_EXTENDS, _DELETE_EXTENDS = 4, 8


def best_alignment(profile: Profile, sequence: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Its emissions and transitions, as indices into `Profile.log_parameters`."""
    lowest, highest = _band(profile, sequence) or (-len(sequence), len(profile))
    parameters = profile.log_parameters.reshape(len(profile), -1)
    return _align(parameters, profile.partial, sequence, lowest, highest)


def _band(profile: Profile, sequence: NDArray[np.uint8]) -> tuple[int, int] | None:
    """The lowest and highest of column minus position, if enough shared words tell."""
    if len(sequence) * len(profile) < _BANDED_FROM:
        return None
    letters = profile.odds.shape[1]
    powers = (letters + 1) ** np.arange(round(_WORD_BITS / np.log2(max(letters, 2))))
    words = (np.convolve(codes, powers, "valid") for codes in (profile.odds.argmax(1), sequence))
    _, columns, positions = np.intersect1d(next(words), next(words), return_indices=True)
    diagonals, group, sizes = np.unique(
        columns - positions, return_inverse=True, return_counts=True
    )
    anchors, anchored = diagonals[sizes >= _ANCHOR_WORDS], positions[sizes[group] >= _ANCHOR_WORDS]
    if not anchors.size or np.ptp(anchored) < _ANCHORED_SHARE * len(sequence):
        return None
    return anchors[0] - _BAND_MARGIN, anchors[-1] + _BAND_MARGIN


@kernel("i4[::1](f4[:, ::1], f8, u1[::1], i8, i8)")
def _align(parameters: Any, partial: float, sequence: Any, lowest: int, highest: int) -> Any:
    """Viterbi, in logarithms. ``anywhere`` and ``at_end`` are the costs of entering or leaving.

    ``cells[k + 1]`` has column k's match and insert scores, then the best score on leaving it.
    A cell's choice says how that best score came about.
    """
    columns, width = parameters.shape
    letters, best, position, column = width - TRANSITIONS, _IMPOSSIBLE, 0, 0
    transitions, cells = parameters[:, letters:], np.full((columns + 1, 3), _IMPOSSIBLE)
    anywhere, at_end = np.log(partial / columns), np.log(1 - partial + partial / columns)
    choices = np.empty((len(sequence), min(highest - lowest + 1, columns)), np.uint8)
    for t in range(len(sequence)):
        first, letter = max(t + lowest, 0), sequence[t]
        if first >= columns:
            break
        arriving = max(cells[first, 2], anywhere) if first else at_end
        deleted, delete_choice = _IMPOSSIBLE, 0
        for k in range(first, min(t + highest + 1, columns)):
            match = arriving + (parameters[k, letter] if letter < letters else 0)
            opened = cells[k + 1, 0] + transitions[k, MI]
            extended = cells[k + 1, 1] + transitions[k, II]
            inserted = max(opened, extended)
            by_match, by_insert = match + transitions[k, MM], inserted + transitions[k, IM]
            by_delete = deleted + transitions[k, DM]
            leaving = max(max(by_match, by_insert), max(by_delete, anywhere))
            source = _FROM_DELETE if leaving == by_delete else _FROM_START
            source = _FROM_INSERT if leaving == by_insert else source
            source = _FROM_MATCH if leaving == by_match else source
            choices[t, k - first] = source + delete_choice + _INSERT_EXTENDS * (extended > opened)
            arriving = max(cells[k + 1, 2], anywhere)
            cells[k + 1, 0], cells[k + 1, 1], cells[k + 1, 2] = match, inserted, leaving
            opened, extended = match + transitions[k, MD], deleted + transitions[k, DD]
            deleted, delete_choice = max(opened, extended), _DELETE_EXTENDS * (extended > opened)
            ended = match + (at_end if k == columns - 1 else anywhere)
            if ended > best:
                best, position, column = ended, t, k
    state, used, count = _FROM_MATCH, np.empty(2 * len(sequence) + columns, np.int32), 0
    while True:
        if state == _FROM_MATCH:
            used[count] = column * width + sequence[position]
            count += sequence[position] < letters
            position, column = position - 1, column - 1
        if position < 0 or column < 0:
            break
        choice = int(choices[position, column - max(position + lowest, 0)])
        if state == _FROM_MATCH:
            state = choice & 3
            move = IM if state == _FROM_INSERT else DM if state == _FROM_DELETE else MM
        elif state == _FROM_INSERT:
            position -= 1
            state, move = (_FROM_INSERT, II) if choice & _INSERT_EXTENDS else (_FROM_MATCH, MI)
        else:
            column -= 1
            state, move = (_FROM_DELETE, DD) if choice & _DELETE_EXTENDS else (_FROM_MATCH, MD)
        if state == _FROM_START:
            break
        used[count], count = column * width + letters + move, count + 1
    return used[:count]
