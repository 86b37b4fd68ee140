"""Figures as plain lists of shapes, in pixels from the top left corner.

Pages are written on every run, and matplotlib takes longer to start and lay out their small
figures than a small job takes to compute. So figures are laid out here, and `figure_files` turns
the same shapes into SVG, PDF or PNG.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rich.cells import cell_len

from somsweep.render.colours import INK, MUTED
from somsweep.render.escaping import visible

FONT_SIZE = 13
LINE_HEIGHT = 18
PANEL_WIDTH = 420  # Three panels fit across a page, and one across a phone.
_CHARACTER_WIDTH = 0.62 * FONT_SIZE  # A digit of DejaVu Sans, the widest of the likely fonts.
_GAP = 16

Anchor = Literal["start", "middle", "end"]
Point = Sequence[float]


class Outline(NamedTuple):
    """``path`` is SVG path data, with only the commands M, L, Q and Z. ``tip`` shows on hover."""

    path: str
    fill: str | None = None
    stroke: str | None = None
    width: float = 1
    dashed: bool = False
    opacity: float = 1
    tip: str = ""


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    fill: str
    stroke: str
    tip: str = ""


class Text(NamedTuple):
    """``y`` is the height of the text's middle. It is turned anticlockwise by ``angle`` degrees."""

    x: float
    y: float
    text: str
    anchor: Anchor = "start"
    colour: str = INK
    bold: bool = False
    angle: float = 0


class Letter(NamedTuple):
    """A logo's letter, stretched to fill a box."""

    letter: str
    x: float
    y: float
    width: float
    height: float
    colour: str


class Inset(NamedTuple):
    x: float
    y: float
    drawing: "Drawing"


@dataclass(eq=False)
class Drawing:
    width: float
    height: float
    items: list[Outline | Dot | Text | Letter | Inset] = field(default_factory=list)

    def add(self, *items: Outline | Dot | Text | Letter | Inset) -> None:
        self.items += items


@dataclass(frozen=True)
class Figure:
    """Panels that a page sets side by side or stacks, as its width allows, and their colours."""

    panels: Sequence[Drawing]
    legend: Mapping[str, str] = field(default_factory=dict)

    def on_one_sheet(self) -> Drawing:
        """The panels in rows under the legend, for a file."""
        columns = 2 if len(self.panels) == 4 else min(len(self.panels), 3)
        column_width = max(panel.width for panel in self.panels) + _GAP
        sheet = Drawing(_GAP + columns * column_width, _GAP)
        x: float = _GAP
        for name, colour in self.legend.items():
            label = shorten(name, 40)
            width = 2 * _GAP + text_width(label)
            if x > _GAP and x + width > sheet.width:
                x, sheet.height = _GAP, sheet.height + LINE_HEIGHT
            sheet.add(Dot(x + 5, sheet.height, 5, colour, colour))
            sheet.add(Text(x + _GAP, sheet.height, label))
            x += width
            sheet.width = max(sheet.width, x)
        sheet.height += LINE_HEIGHT if self.legend else 0
        for first in range(0, len(self.panels), columns):
            row = self.panels[first : first + columns]
            for column, panel in enumerate(row):
                sheet.add(Inset(_GAP + column * column_width, sheet.height, panel))
            sheet.height += max(panel.height for panel in row) + _GAP
        return sheet


def polyline(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


def polygon(points: Iterable[Point]) -> str:
    return polyline(points) + "Z"


def box(left: float, top: float, right: float, bottom: float) -> str:
    return polygon([(left, top), (right, top), (right, bottom), (left, bottom)])


def line(start: Point, end: Point, colour: str = MUTED, width: float = 1) -> Outline:
    return Outline(polyline([start, end]), stroke=colour, width=width)


def text_width(text: str) -> float:
    """An upper estimate, since the reader's browser chooses the font."""
    return _CHARACTER_WIDTH * cell_len(text)


def shorten(label: object, limit: int = 28) -> str:
    """A label that fits in a figure. Its middle goes, since names tend to differ at the ends."""
    text, half = visible(label), (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
