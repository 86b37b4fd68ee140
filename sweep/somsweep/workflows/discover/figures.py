"""A motif beside the known ones that it matches, and its sites around the peaks' summits."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from somcore.motifs.known.matching import Match
from somsweep.render.figure_style import COLOURS, MUTED, PAGE_WIDTH, shorten, styled
from somsweep.render.sequence_figures import draw_logo

_ROW = 0.8  # Inches, as are the next two.
_POSITION = 0.22
_CAPTION = 2.3


@styled
def aligned_logos(name: str, matrix: ArrayLike, matches: Sequence[Match]) -> Figure:
    """The motif's logo above those of its matches, with aligned positions in line."""
    rows = [(shorten(name), np.asarray(matrix), 0)]
    for match in matches:
        strand = ", reversed" if match.strand < 0 else ""
        caption = f"{shorten(match.label, 30)}\nE = {match.e_value:.1g}{strand}"
        rows.append((caption, match.matrix, match.offset))
    first = min(offset for *_, offset in rows)
    last = max(offset + len(shown) for _, shown, offset in rows)
    width = min(_CAPTION + _POSITION * (last - first), PAGE_WIDTH)
    figure = Figure((width, _ROW * len(rows)))
    figure.set_layout_engine("none")
    left = _CAPTION / width
    for row, (caption, shown, offset) in enumerate(rows, 1):
        bottom = 1 - (row - 0.08) / len(rows)
        axes = figure.add_axes((left, bottom, 0.995 - left, 0.84 / len(rows)))
        draw_logo(axes, shown)
        axes.hlines(0, 0.5, len(shown) + 0.5, color=MUTED, linewidth=0.6, clip_on=False)
        axes.set_xlim(first - offset + 0.5, last - offset + 0.5)
        axes.set_axis_off()
        figure.text(0.005, bottom + 0.42 / len(rows), caption, va="center")
    return figure


@styled
def summit_histogram(distances: ArrayLike) -> Figure:
    """Sites by distance from the summit. Those of the factor that was pulled down gather at 0."""
    distances = np.asarray(distances)
    reach = max(np.abs(distances).max(initial=0), 50)
    bins = 41 if len(distances) >= 200 else 21
    figure = Figure((PAGE_WIDTH / 2, 1.9))
    axes = figure.subplots()
    axes.stairs(*np.histogram(distances, bins, (-reach, reach)), fill=True, color=COLOURS[0])
    axes.axvline(0, color=MUTED, linewidth=0.6)
    axes.set(xlabel="distance from the summit (bp)", ylabel="sites")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure
