"""Sequence logos, and sites along a sequence."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from somsweep.render.colours import GREY, INK, MUTED
from somsweep.render.drawing import (
    LINE_HEIGHT,
    PANEL_WIDTH,
    Drawing,
    Inset,
    Letter,
    Outline,
    Text,
    line,
    shorten,
    text_width,
)

_BASES = {"A": "#1a9850", "C": "#2b78cc", "G": "#f0a202", "TU": "#d73027"}
_RESIDUES = {"GSTYC": "#1a9850", "NQ": "#a259c4", "KRH": "#2b78cc", "DE": "#d73027"}
_SHORTEST_LETTER = 0.8  # Pixels. Shorter letters cannot be seen, and only add bytes.
_NARROWEST_COLUMN, _WIDEST_COLUMN = 10, 26
_TRACK_WIDTH, _TRACK_HEIGHT = 240, 16


class Box(NamedTuple):
    """A site to draw. It lies above the line on strand 1, below on -1, and across it on 0."""

    start: int
    end: int
    strand: int
    colour: str = GREY


def letter_heights(matrix: ArrayLike) -> np.ndarray:
    """Each letter's share of its position's information, in bits, from counts or frequencies."""
    counts = np.asarray(matrix, float)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    entropy = -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1, keepdims=True)
    return shares * (np.log2(counts.shape[1]) - entropy)


def small_logo(
    matrix: ArrayLike, letters: str = "ACGT", *, column: float = 11, height: float = 36
) -> Drawing:
    """The letters of a (positions, letters) matrix, without axes. ``column`` is in pixels."""
    heights = letter_heights(matrix) * height / np.log2(max(len(letters), 2))
    palette = _BASES if len(letters) <= 4 else _RESIDUES
    colour_of = {letter: colour for group, colour in palette.items() for letter in group}
    order = heights.argsort(axis=1, kind="stable")
    stacked = np.take_along_axis(heights, order, axis=1)
    seen = stacked >= _SHORTEST_LETTER
    tops = height - stacked.cumsum(axis=1)
    drawing = Drawing(column * max(len(heights), 1), height)
    for position, index, top, size in zip(
        *(part.tolist() for part in (seen.nonzero()[0], order[seen], tops[seen], stacked[seen])),
        strict=True,
    ):
        letter, x = letters[index], (position + 0.03) * column
        drawing.add(Letter(letter, x, top, 0.94 * column, size, colour_of.get(letter, INK)))
    return drawing


def logo(matrix: ArrayLike, letters: str = "ACGT", *, title: str = "") -> Drawing:
    """A logo with its scale in bits and its positions, counted from 1."""
    positions, most_bits = np.shape(matrix)[0], np.log2(len(letters))
    left, top, height = 38, LINE_HEIGHT + 10 if title else 10, 90
    column = _column_width(positions, PANEL_WIDTH - left - 4)
    bottom, right = top + height, left + column * positions
    drawing = Drawing(max(right + 4, 1.15 * text_width(title)), bottom + LINE_HEIGHT + 2)
    drawing.add(
        Text(2, LINE_HEIGHT / 2, title, bold=True),
        Text(8, top + height / 2, "bits", "middle", angle=90),
        line((left - 2, top), (left - 2, bottom)),
        Inset(left, top, small_logo(matrix, letters, column=column, height=height)),
    )
    for bits in range(int(most_bits) + 1):
        drawing.add(Text(left - 7, bottom - height * bits / most_bits, str(bits), "end", MUTED))
    step = 1 if column > 1.4 * text_width(str(positions)) else 5
    for position in range(step, positions + 1, step):
        x = left + (position - 0.5) * column
        drawing.add(Text(x, bottom + 11, str(position), "middle", MUTED))
    return drawing


def aligned_logos(rows: Sequence[tuple[str, ArrayLike, int]], letters: str = "ACGT") -> Drawing:
    """Logos one under another, from (caption, matrix, offset), with aligned positions in line."""
    first = min(offset for *_, offset in rows)
    positions = max(offset + np.shape(matrix)[0] for _, matrix, offset in rows) - first
    column, height = _column_width(positions, PANEL_WIDTH), 40
    drawing = Drawing(max(PANEL_WIDTH, column * positions), 0)
    for caption, matrix, offset in rows:
        letters_drawn = small_logo(matrix, letters, column=column, height=height)
        left, top = (offset - first) * column, drawing.height + LINE_HEIGHT
        drawing.add(
            Text(2, drawing.height + LINE_HEIGHT / 2, shorten(caption, 54)),
            Inset(left, top, letters_drawn),
            line((left, top + height), (left + letters_drawn.width, top + height)),
        )
        drawing.height = top + height + 12
    return drawing


def _column_width(positions: int, room: float) -> float:
    return min(max(room / max(positions, 1), _NARROWEST_COLUMN), _WIDEST_COLUMN)


def site_track(length: int, longest: int, boxes: Iterable[Box]) -> Drawing:
    """One sequence as a line with its sites, on the scale at which ``longest`` fills the track."""
    scale, middle = _TRACK_WIDTH / longest, _TRACK_HEIGHT // 2
    drawing = Drawing(_TRACK_WIDTH, _TRACK_HEIGHT)
    # Whole pixels, since a page may hold thousands of tracks.
    drawing.add(Outline(f"M0 {middle}L{round(length * scale)} {middle}", stroke=MUTED))
    for start, end, strand, colour in boxes:
        left = round(start * scale)
        right = max(round(end * scale), left + 2)
        reach = middle - 2 if strand else middle
        top, bottom = middle - reach * (strand >= 0), middle + reach * (strand <= 0)
        outline = f"M{left} {top}L{right} {top}L{right} {bottom}L{left} {bottom}Z"
        drawing.add(Outline(outline, colour))
    return drawing
