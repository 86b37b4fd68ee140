"""Pictures of a map of sequence families."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from somcore.lattice import Lattice
from somsweep.render.figure_style import COLOURS, INK, MUTED, PAGE_WIDTH, shorten, styled

_PALETTE = np.array([*map(to_rgb, COLOURS), *colormaps["tab20"](np.arange(1, 20, 2))[:, :3]])
_OTHERS = to_rgb("#b8bec6")
_MOST_WRITTEN_ON = 200  # Neurons; more leave no room for text.


def _cells(axes: Axes, lattice: Lattice, **style: Any) -> PolyCollection:
    corners = 6 if lattice.hexagonal else 4
    angles = np.pi * (2 * np.arange(corners) + 1) / corners
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / corners))
    cells = PolyCollection(list(lattice.positions[:, None] + outline), edgecolors="white", **style)
    axes.add_collection(cells)
    right, bottom = lattice.positions.max(axis=0) + 0.65
    axes.set(xlim=(-0.65, right), ylim=(bottom, -0.65), aspect="equal")
    axes.set_axis_off()
    return cells


def _walls(lattice: Lattice) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each pair of adjacent neurons, and the two ends of the side that they share."""
    pairs = np.argwhere(np.triu(np.isclose(lattice.squared_distances, 1)))
    here, there = lattice.positions[pairs.T]
    half_side = (there - here)[:, ::-1] * (1, -1) / (2 * 3**0.5 if lattice.hexagonal else 2)
    return pairs, np.stack([(here + there) / 2 + sign * half_side for sign in (1, -1)], axis=1)


def _write(axes: Axes, lattice: Lattice, texts: Sequence[str], fills: NDArray, size: float) -> None:
    if len(lattice) <= _MOST_WRITTEN_ON:
        for (x, y), text, fill in zip(lattice.positions, texts, fills, strict=True):
            colour = "white" if fill[:3] @ (0.3, 0.6, 0.1) < 0.5 else INK
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color=colour)


def _figure(lattice: Lattice, width: float, margin: float) -> tuple[Figure, Axes, float]:
    """A figure for the map and a margin to its right, with the inches that a neuron gets."""
    across, down = np.ptp(lattice.positions, axis=0) + 1.3
    inches = min((width - margin) / across, 0.8 * width / down, 1.0)
    figure = Figure((across * inches + margin, max(down * inches, 1.5) + 0.3))
    return figure, figure.subplots(), inches


@styled
def labelled_map(lattice: Lattice, neurons: pd.DataFrame) -> Figure:
    """Neurons coloured by label, pale if empty, with lines between clusters."""
    figure, axes, inches = _figure(lattice, PAGE_WIDTH, margin=2.4)
    by_size = (
        neurons.groupby("label")["sequences"].sum().sort_values(ascending=False, kind="stable")
    )
    colour_of = dict(zip(by_size.index, _PALETTE, strict=False))
    fills = np.array([colour_of.get(label, _OTHERS) for label in neurons["label"]])
    fills[neurons["sequences"] == 0] += 0.75 * (1 - fills[neurons["sequences"] == 0])
    _cells(axes, lattice, facecolors=fills)
    pairs, walls = _walls(lattice)
    between = np.not_equal(*neurons["cluster"].to_numpy()[pairs.T])
    axes.add_collection(LineCollection(list(walls[between]), colors=INK, lw=2.2, capstyle="round"))
    texts = [
        f"{number}\n{shorten(label.replace('cluster_', 'cluster '), 11) if hits else ''}"
        for number, label, hits in neurons[["neuron", "label", "sequences"]].to_numpy()
    ]
    _write(axes, lattice, texts, fills, size=min(9, 10.5 * inches))
    handles = [Patch(color=colour) for colour in colour_of.values()]
    names = [f" {shorten(label, 22)} ({by_size[label]:,})" for label in colour_of]
    if others := len(by_size) - len(colour_of):
        handles, names = [*handles, Patch(color=_OTHERS)], [*names, f" {others} others"]
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def hits_map(lattice: Lattice, hits: NDArray[np.integer]) -> Figure:
    figure, axes, inches = _figure(lattice, PAGE_WIDTH / 2 - 0.3, margin=0.7)
    cells = _cells(axes, lattice, array=hits, clim=(0, max(hits.max(), 1)))
    figure.colorbar(cells, shrink=0.7, ticks=MaxNLocator(5, integer=True)).outline.set_visible(
        False
    )
    _write(axes, lattice, list(map(str, hits)), cells.to_rgba(hits), size=min(9, 20 * inches))
    axes.set_title("Sequences per neuron")
    return figure


@styled
def distance_map(lattice: Lattice, distances: NDArray[np.float64]) -> Figure:
    """The U-matrix: each wall is shaded by the distance between the neurons on its two sides."""
    figure, axes, inches = _figure(lattice, PAGE_WIDTH / 2 - 0.3, margin=0.7)
    _cells(axes, lattice, facecolors="#f3f5f7")
    pairs, walls = _walls(lattice)
    gaps = distances[tuple(pairs.T)]
    order = gaps.argsort()
    lines = LineCollection(
        list(walls[order]), array=gaps[order], cmap="magma_r", lw=11 * inches, capstyle="round"
    )
    lines.set_clim(0, gaps.max(initial=0.01))
    axes.add_collection(lines)
    figure.colorbar(lines, shrink=0.7).outline.set_visible(False)
    numbers = list(map(str, range(len(lattice))))
    _write(axes, lattice, numbers, np.ones((len(lattice), 3)), size=min(8, 16 * inches))
    axes.set_title("Distance between neighbours")
    return figure


@styled
def score_histogram(bits: NDArray[np.float64], threshold: float) -> Figure:
    figure = Figure((PAGE_WIDTH, 2.0))
    axes = figure.subplots()
    # A few very long sequences would squeeze all the others into one bar.
    axes.hist(bits.clip(max=np.quantile(bits, 0.995)), bins=80)
    axes.axvline(threshold, color=MUTED, ls="--", lw=1)
    axes.set(xlabel="score (bits)", ylabel="sequences")
    return figure
