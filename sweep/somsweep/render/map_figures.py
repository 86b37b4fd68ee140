"""Pictures of a self-organizing map, with a tile for each node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.lattice import Lattice
from somsweep.render.charts import add_colour_bar
from somsweep.render.colours import FAINT, INK, PAPER, RED, legible_on, shade
from somsweep.render.columns import decimals_for
from somsweep.render.drawing import (
    LINE_HEIGHT,
    PANEL_WIDTH,
    Dot,
    Drawing,
    Outline,
    Text,
    polygon,
    polyline,
    text_width,
)

_LARGEST_TILE = 70  # Pixels.
_SHADES = 24  # Tiles of one shade share a path, which keeps a large map's file small.


class MapDrawing(Drawing):
    """A panel on which tiles, borders and labels are drawn in turn."""

    def __init__(self, lattice: Lattice, title: str) -> None:
        across, down = np.ptp(lattice.positions, axis=0) + 1.2
        self._lattice = lattice
        self._tile = min(PANEL_WIDTH / across, PANEL_WIDTH / down, _LARGEST_TILE)
        self._centres = (lattice.positions + 0.6) * self._tile + (0, LINE_HEIGHT + 4)
        super().__init__(PANEL_WIDTH, LINE_HEIGHT + 4 + down * self._tile)
        self.add(Text(2, LINE_HEIGHT / 2, title, bold=True))

    def fill(self, colours: Sequence[str], tips: Sequence[str] | None = None) -> None:
        """Colour each node's tile, with a text to show on hover if given."""
        sides = 6 if self._lattice.hexagonal else 4
        angles = np.pi * (2 * np.arange(sides) + 1) / sides
        radius = self._tile / (2 * np.cos(np.pi / sides))
        tile = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node, outline in enumerate((self._centres[:, None] + tile).tolist()):
            alike[colours[node], tips[node] if tips else ""].append(polygon(outline))
        edge = PAPER if self._tile > 8 else None
        for (colour, tip), outlines in alike.items():
            self.add(Outline("".join(outlines), colour, edge, tip=tip))

    def fill_by_value(self, values: ArrayLike, tips: Sequence[str] | None = None) -> None:
        """Shade the tiles, and add a key. A tile with no value is grey."""
        values = np.asarray(values, float).ravel()
        known = np.isfinite(values)
        low, high = (values[known].min(), values[known].max()) if known.any() else (0, 0)
        levels = np.round(np.where(known, values - low, 0) / (high - low or 1) * _SHADES) / _SHADES
        self.fill(np.where(known, list(map(shade, levels)), FAINT).tolist(), tips)
        whole = (values[known] % 1 == 0).all()
        decimals = 0 if whole else decimals_for([low, high])
        least, most = (f"{end:z,.{decimals}f}" for end in (low, high))
        add_colour_bar(self, least, most, "", self._centres[:, 0].max() + self._tile / 2)

    def outline_groups(self, groups: ArrayLike, colour: str = INK) -> None:
        """Draw a border wherever adjacent nodes are in different groups."""
        pairs = adjacent_pairs(self._lattice)
        here, there = self._centres[pairs[np.not_equal(*np.asarray(groups)[pairs.T])].T]
        side = 3**-0.5 if self._lattice.hexagonal else 1  # For each step between two nodes.
        half_side = (there - here)[:, ::-1] * (1, -1) * side / 2
        ends = np.stack([(here + there) / 2 + sign * half_side for sign in (1, -1)], axis=1)
        if len(ends):
            self.add(Outline("".join(map(polyline, ends.tolist())), stroke=colour, width=2.5))

    def write(self, texts: Mapping[int, str], fills: Sequence[str]) -> None:
        """Write on the tiles of some nodes, if there is room."""
        if max(map(text_width, texts.values()), default=0) < self._tile:
            for node, text in texts.items():
                x, y = self._centres[node]
                self.add(Text(x, y, text, "middle", legible_on(fills[node])))

    def ring(self, texts: Mapping[int, str]) -> None:
        """Mark some nodes with a short text in a ring, however small their tiles."""
        for node, text in texts.items():
            x, y = self._centres[node]
            self.add(Dot(x, y, 10, PAPER, RED), Text(x, y, text, "middle"))


def adjacent_pairs(lattice: Lattice) -> NDArray[np.intp]:
    """(pairs, 2): the nodes whose tiles share a side."""
    return np.argwhere(np.triu(np.isclose(lattice.squared_distances, 1)))
