"""The best alignment of a sequence to a profile, within a band of diagonals if both are long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somcore.families.profile.kernels import DD, DM, II, IM, MD, MI, MM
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


class Aligner:
    """Aligns sequences to one profile, given as for `kernels.striped_table`."""

    def __init__(
        self, odds: NDArray[np.float64], transitions: NDArray[np.float64], partial: float
    ) -> None:
        self._emissions = np.log(np.vstack([odds.T, np.ones(len(odds))]), order="C")
        self._transitions = np.log(transitions)
        self._ends = np.log([partial / len(odds), 1 - partial + partial / len(odds)])
        self._letters = odds.shape[1]
        words = self._words(odds.argmax(axis=1))
        self._word_columns = words.argsort()
        self._sorted_words = words[self._word_columns]

    def columns(self, sequence: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Each letter's column, or -1 for one that is inserted or outside the alignment."""
        columns = len(self._transitions)
        lowest, highest = self._band(sequence) or (-len(sequence), columns)
        choices = np.empty((len(sequence), min(highest - lowest + 1, columns)), np.uint8)
        cells, path = np.full((columns + 1, 3), _IMPOSSIBLE), np.full(len(sequence), -1)
        _align(
            self._emissions, self._transitions, *self._ends, sequence, lowest, highest, cells,
            choices, path,
        )  # fmt: skip
        return path

    def _words(self, codes: NDArray[np.integer]) -> NDArray[np.int64]:
        size = round(_WORD_BITS / np.log2(max(self._letters, 2)))
        return np.convolve(codes, (self._letters + 1) ** np.arange(size), "valid")

    def _band(self, sequence: NDArray[np.uint8]) -> tuple[int, int] | None:
        """The lowest and highest of column minus position, if enough shared words tell."""
        if len(sequence) * len(self._transitions) < _BANDED_FROM:
            return None
        words = self._words(sequence)
        nearest = self._sorted_words.searchsorted(words).clip(max=len(self._sorted_words) - 1)
        positions = np.flatnonzero(self._sorted_words[nearest] == words)
        diagonals = self._word_columns[nearest[positions]] - positions
        _, group, sizes = np.unique(diagonals, return_inverse=True, return_counts=True)
        anchors = sizes[group] >= _ANCHOR_WORDS
        if not anchors.any() or np.ptp(positions[anchors]) < _ANCHORED_SHARE * len(sequence):
            return None
        return diagonals[anchors].min() - _BAND_MARGIN, diagonals[anchors].max() + _BAND_MARGIN


@kernel("void(f8[:, ::1], f8[:, ::1], f8, f8, u1[::1], i8, i8, f8[:, ::1], u1[:, ::1], i8[::1])")
def _align(
    emissions: Any, transitions: Any, anywhere: float, at_end: float, sequence: Any, lowest: int,
    highest: int, cells: Any, choices: Any, path: Any,
) -> None:  # fmt: skip
    """Viterbi, in logarithms. ``anywhere`` and ``at_end`` are the costs of entering or leaving.

    ``cells[k + 1]`` has column k's match and insert scores, then the best score on leaving it.
    A cell's choice says how that best score came about.
    """
    columns, best, position, column = len(transitions), _IMPOSSIBLE, -1, -1
    for t in range(len(sequence)):
        first, letter = max(t + lowest, 0), sequence[t]
        if first >= columns:
            break
        arriving = max(cells[first, 2], anywhere) if first else at_end
        deleted, delete_choice = _IMPOSSIBLE, 0
        for k in range(first, min(t + highest + 1, columns)):
            match = arriving + emissions[letter, k]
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
    state = _FROM_MATCH
    while state != _FROM_START and position >= 0 and column >= 0:
        choice = choices[position, column - max(position + lowest, 0)]
        if state == _FROM_MATCH:
            path[position] = column
            position, column = position - 1, column - 1
            if position >= 0 and column >= 0:
                state = choices[position, column - max(position + lowest, 0)] & 3
        elif state == _FROM_INSERT:
            position -= 1
            state = _FROM_INSERT if choice & _INSERT_EXTENDS else _FROM_MATCH
        else:
            column -= 1
            state = _FROM_DELETE if choice & _DELETE_EXTENDS else _FROM_MATCH
