"""Sequence logos, and sites along sequences."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from numpy.typing import ArrayLike

from somsweep.render.figure_style import COLOURS, INK, MUTED, PAGE_WIDTH, shorten, styled

_BASES = {"A": "#1a9850", "C": "#2166ac", "G": "#f0a202", "TU": "#d73027"}
_RESIDUES = {"GSTYC": "#1a9850", "NQ": "#8e44ad", "KRH": "#2166ac", "DE": "#d73027"}
_MOST_SHAPES = 1000  # More sites than this take less room as pixels.
_SMALLEST_LETTER = 0.01  # Of the logo's height. Smaller ones cannot be seen, and only add bytes.


@cache
def _glyph(letter: str) -> Path:
    """A letter's outline, stretched to the unit square."""
    outline = TextPath((0, 0), letter, prop=FontProperties(family="DejaVu Sans", weight="bold"))
    points = np.asarray(outline.vertices)
    drawn = points[outline.codes != Path.CLOSEPOLY]
    unit = (points - drawn.min(axis=0)) / np.ptp(drawn, axis=0)
    if letter == "I":  # At full width it would be a block.
        unit[:, 0] = 0.35 + 0.3 * unit[:, 0]
    return Path(unit, outline.codes)


def letter_heights(matrix: ArrayLike) -> np.ndarray:
    """Each letter's share of its position's information, in bits, from counts or frequencies."""
    counts = np.asarray(matrix, float)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    entropy = -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1, keepdims=True)
    return shares * (np.log2(counts.shape[1]) - entropy)


def draw_logo(axes: Axes, matrix: ArrayLike, letters: str = "ACGT") -> None:
    """Draw a (positions, letters) matrix on ``axes``, with positions counted from 1."""
    heights, most = letter_heights(matrix), np.log2(len(letters))
    palette = _BASES if len(letters) <= 4 else _RESIDUES
    colour_of = {letter: colour for group, colour in palette.items() for letter in group}
    paths, colours = [], []
    for position, column in enumerate(heights, start=1):
        order = np.argsort(column)
        for index, top in zip(order, np.cumsum(column[order]), strict=True):
            if (height := column[index]) >= _SMALLEST_LETTER * most:
                glyph = _glyph(letters[index])
                corner = np.array([position - 0.47, top - height])
                paths.append(
                    Path(corner + np.multiply(glyph.vertices, (0.94, height)), glyph.codes)
                )
                colours.append(colour_of.get(letters[index], INK))
    axes.add_collection(PathCollection(paths, facecolors=colours, linewidths=0), autolim=False)
    axes.set(xlim=(0.5, max(len(heights), 1) + 0.5), ylim=(0, most))


@styled
def logo(matrix: ArrayLike, letters: str = "ACGT", *, small: bool = False) -> Figure:
    """A logo as a figure. A ``small`` one has no axes: it fits a table's cell, and is quicker."""
    positions = np.shape(matrix)[0]
    if small:
        figure = Figure((np.clip(0.14 * positions, 0.14, 4.5), 0.48), frameon=False)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
    else:
        width = min(0.6 + 0.26 * positions, PAGE_WIDTH)
        figure = Figure((width, 1.45))
        axes = figure.add_axes((0.5 / width, 0.18, 1 - 0.6 / width, 0.76))
        step = 1 if positions <= 24 else 5 * -(-positions // 100)
        axes.set(xticks=range(step, positions + 1, step), ylabel="bits")
        axes.set_yticks(range(int(np.log2(len(letters))) + 1))
        axes.tick_params(axis="x", length=0)
    figure.set_layout_engine("none")
    draw_logo(axes, matrix, letters)
    return figure


def _boxes(sites: Any, shown: int, half_height: float, by_strand: bool) -> np.ndarray:
    kept = np.asarray(sites["sequence"]) < shown
    row, start, end, strand = (
        np.asarray(sites[column], float)[kept] for column in ("sequence", "start", "end", "strand")
    )
    top = row - half_height * ((strand >= 0) | (not by_strand))
    bottom = row + half_height * ((strand <= 0) | (not by_strand))
    return np.array([(start, top), (end, top), (end, bottom), (start, bottom)]).transpose(2, 0, 1)


@styled
def site_map(
    ids: Sequence[str],
    lengths: ArrayLike,
    tracks: Mapping[str, Any],
    key: Any = None,
    *,
    limit: int = 40,
) -> Figure:
    """The first ``limit`` sequences as lines, with forward sites above and reverse ones below.

    Each track, and the answer ``key``, is an array of `SITE` or a frame with the same columns.
    """
    shown = min(len(ids), limit)
    figure = Figure((PAGE_WIDTH, 0.95 + 0.19 * shown))
    axes = figure.subplots()
    axes.hlines(range(shown), 0, np.asarray(lengths)[:shown], color=MUTED, linewidth=0.6, zorder=2)
    drawn: dict[str, PolyCollection] = {}
    for (name, sites), colour in zip(tracks.items(), cycle(COLOURS)):
        boxes = list(_boxes(sites, shown, 0.3, by_strand=True))
        above = 2 + len(tracks) - len(drawn)  # The first track hides the others, not they it.
        drawn[shorten(name, 40)] = PolyCollection(boxes, color=colour, linewidth=0.4, zorder=above)
    if key is not None:
        boxes = list(_boxes(key, shown, 0.42, by_strand=False))
        drawn["known sites"] = PolyCollection(boxes, color="#c9cfd6", linewidth=1.2, zorder=1)
    for collection in drawn.values():
        axes.add_collection(collection)
        collection.set_rasterized(len(collection.get_paths()) > _MOST_SHAPES)
    which = f" (first {shown} of {len(ids):,} sequences)" if shown < len(ids) else ""
    axes.set(xlabel=f"position{which}", ylim=(shown - 0.4, -0.6))
    axes.margins(x=0.005)
    axes.set_yticks(range(shown), [shorten(name) for name in ids[:shown]])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    figure.legend(drawn.values(), drawn.keys(), loc="outside upper right", ncols=4)
    return figure
