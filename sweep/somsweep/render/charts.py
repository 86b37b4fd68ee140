"""Axes with ticks, and the simple charts that several pages share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from somsweep.render.colours import BLUE, FAINT, INK, MUTED, PAPER, legible_on, shade
from somsweep.render.drawing import (
    FONT_SIZE,
    LINE_HEIGHT,
    PANEL_WIDTH,
    Drawing,
    Inset,
    Outline,
    Text,
    box,
    line,
    polyline,
    shorten,
    text_width,
)

_SLANT = 35  # Degrees, for labels that do not fit side by side.
_SLANTED_WIDTH = 26  # The pixels along its axis that a slanted label needs.
_PADDING = 7
_NO_VALUE = "#e4e5e7"  # Pale in the dark theme too, or the palest tiles would stand out most.


@dataclass(frozen=True)
class Axis:
    """The values at the two ends, and the labelled ticks between them."""

    title: str
    start: float
    end: float
    ticks: Sequence[tuple[float, str]]
    numeric: bool = True

    @classmethod
    def of_numbers(
        cls, title: str, start: float, end: float, *, whole: bool = False, percent: bool = False
    ) -> Self:
        """With about five ticks at round numbers, ``whole`` ones if asked."""
        end = end if end > start else start + (abs(start) or 1)
        rough = (end - start) / 5.5
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(n * power for n in (1, 2, 5, 10) if n * power >= rough), whole)
        multiples = range(math.ceil(start / step - 1e-9), math.floor(end / step + 1e-9) + 1)
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        largest = max(abs(start), abs(end))
        form = "z.0%" if percent else f"z,.{decimals}f"
        if not 1e-4 < largest < 1e7:
            form = f"z.{max(1, math.ceil(math.log10(largest / step)) + 1)}g"
        return cls(title, start, end, [(n * step, format(n * step, form)) for n in multiples])

    @classmethod
    def of_powers(cls, title: str, start: float, end: float) -> Self:
        """A logarithmic axis. Its ends, and the values placed on it, are logarithms to base 10."""
        if end - start < 2:
            ticks = cls.of_numbers(title, 10**start, 10**end).ticks
            return cls(title, start, end, [(math.log10(x), label) for x, label in ticks if x > 0])
        powers = range(math.ceil(start), math.floor(end) + 1)
        return cls(title, start, end, [(power, f"{10.0**power:g}") for power in powers])

    @classmethod
    def of_labels(cls, title: str, labels: Iterable[object], *, downwards: bool = False) -> Self:
        """With the labels at 0, 1, 2, ..."""
        names = [shorten(f"{x:.4g}" if isinstance(x, float) else x, 20) for x in labels]
        ends = (len(names) - 0.5, -0.5) if downwards else (-0.5, len(names) - 0.5)
        return cls(title, *ends, list(enumerate(names)), numeric=False)

    def share(self, values: ArrayLike) -> Any:
        """How far along the axis these values lie, from 0 to 1. Those beyond it lie at its ends."""
        return ((np.asarray(values, float) - self.start) / (self.end - self.start)).clip(0, 1)

    def thinned(self, pixels: float, each: float) -> Sequence[tuple[float, str]]:
        """As many ticks as fit, if each needs that many pixels."""
        return self.ticks[:: max(1, math.ceil(len(self.ticks) * each / pixels))]

    @property
    def widest_label(self) -> float:
        return max((text_width(label) for _, label in self.ticks), default=0)


class Chart(Drawing):
    """A panel with its axes drawn. `x` and `y` turn values into pixels."""

    def __init__(
        self,
        across: Axis,
        up: Axis,
        *,
        title: str = "",
        plot_height: float = 190,
        width: float = PANEL_WIDTH,
    ) -> None:
        self._across, self._up = across, up
        self.left = up.widest_label + _PADDING + (LINE_HEIGHT + 4 if up.title else 2)
        self.right = width - (across.widest_label / 2 + 2 if across.numeric else _PADDING)
        self.top = LINE_HEIGHT + 10 if title else 10
        self.bottom = self.top + plot_height
        super().__init__(width, self.bottom)
        if title:
            self.add(Text(2, LINE_HEIGHT / 2, shorten(title, 44), bold=True))
        self._draw_across()
        self._draw_up()

    def x(self, values: ArrayLike) -> Any:
        return self.left + self._across.share(values) * (self.right - self.left)

    def y(self, values: ArrayLike) -> Any:
        return self.bottom - self._up.share(values) * (self.bottom - self.top)

    def mark_x(self, value: float) -> None:
        """A dashed line up the chart."""
        ends = [(self.x(value), self.top), (self.x(value), self.bottom)]
        self.add(Outline(polyline(ends), stroke=INK, dashed=True))

    def _draw_across(self) -> None:
        axis, needed = self._across, self._across.widest_label + _PADDING
        crowded = needed * len(axis.ticks) > (room := self.right - self.left)
        # Short labels that would be thinned out even when slanted are easier to read level.
        helps = needed > text_width("0.0001") or _SLANTED_WIDTH * len(axis.ticks) < room
        slanted = crowded and not axis.numeric and helps
        if slanted:
            reach = text_width(axis.ticks[0][1]) * math.cos(math.radians(_SLANT))
            self.left = max(self.left, reach)
        y = self.bottom + LINE_HEIGHT * 0.7
        for value, label in axis.thinned(
            self.right - self.left, _SLANTED_WIDTH if slanted else needed
        ):
            x = self.x(value)
            if axis.numeric:
                top = self.bottom if self._up.numeric else self.top
                self.add(line((x, top), (x, self.bottom + 4), FAINT))
            self.add(
                Text(x, y, label, "end" if slanted else "middle", MUTED, angle=_SLANT * slanted)
            )
        self.height = y + 0.6 * LINE_HEIGHT + slanted * needed * math.sin(math.radians(_SLANT))
        if axis.title:
            middle = (self.left + self.right) / 2
            self.add(Text(middle, self.height + 8, shorten(axis.title, 44), "middle"))
            self.height += LINE_HEIGHT

    def _draw_up(self) -> None:
        axis = self._up
        for value, label in axis.thinned(self.bottom - self.top, LINE_HEIGHT - 3):
            y = self.y(value)
            if axis.numeric:
                self.add(line((self.left, y), (self.right, y), FAINT))
            self.add(Text(self.left - _PADDING, y, label, "end", MUTED))
        if axis.title:
            middle = (self.top + self.bottom) / 2
            room = int(2 * min(middle, self.height - middle) / text_width("n")) + 2
            self.add(Text(LINE_HEIGHT / 2, middle, shorten(axis.title, room), "middle", angle=90))


def histogram(
    values: ArrayLike, bins: int, across: Axis, counted: str, *, title: str = ""
) -> Chart:
    """Values beyond the axis count in its first or last bar."""
    counts, edges = np.histogram(across.share(values), bins, (0, 1))
    up = Axis.of_numbers(counted, 0, max(counts.max(), 1), whole=True)
    chart = Chart(across, up, title=title, plot_height=110)
    xs, tops = (chart.left + edges * (chart.right - chart.left)).tolist(), chart.y(counts).tolist()
    bars = (box(xs[n], top, xs[n + 1], chart.bottom) for n, top in enumerate(tops))
    chart.add(Outline("".join(bars), BLUE))
    return chart


def heat_map(
    levels: np.ndarray,
    across: Axis,
    up: Axis,
    *,
    texts: np.ndarray,
    title: str = "",
    logos: Sequence[Drawing] = (),
) -> Chart:
    """A tile for each of (rows, columns) ``levels``, from 0 to 1. NaN is grey.

    The axes are `Axis.of_labels`. Every column is labelled. A tile shows its text, or only on
    hover if there is no room. ``logos`` stand to the right of their rows.
    """
    rows, columns = levels.shape
    height = rows * (logos[0].height + 4) if logos else min(34 * rows, 300)
    margin = max(up.widest_label, across.widest_label) + 2 * _SLANTED_WIDTH
    width = max(PANEL_WIDTH, margin + _SLANTED_WIDTH * columns)
    chart = Chart(across, up, title=title, plot_height=height, width=width)
    xs, ys = chart.x(np.arange(columns + 1) - 0.5), chart.y(np.arange(rows + 1) - 0.5)
    has_room = max(map(text_width, texts.flat)) < xs[1] - xs[0] and ys[1] - ys[0] > FONT_SIZE + 2
    for (row, column), level in np.ndenumerate(levels):
        (left, right), (top, bottom) = xs[column : column + 2], ys[row : row + 2]
        fill, text = _NO_VALUE if np.isnan(level) else shade(level), str(texts[row, column])
        chart.add(Outline(box(left, top, right, bottom), fill, PAPER, tip="" if has_room else text))
        if has_room:
            chart.add(
                Text((left + right) / 2, (top + bottom) / 2, text, "middle", legible_on(fill))
            )
    chart.add(*(Inset(width, top + 2, logo) for logo, top in zip(logos, ys, strict=False)))
    chart.width += max((logo.width for logo in logos), default=0)
    return chart


def add_colour_bar(drawing: Drawing, low: str, high: str, title: str, right: float) -> None:
    """Lengthen a drawing by a key to `shade`, from ``low`` to ``high``, that ends at ``right``."""
    steps, step_width, y = 12, 9, drawing.height + 0.8 * LINE_HEIGHT
    left = right - steps * step_width - text_width(high) - _PADDING
    left = max(left, text_width(low) + _PADDING)
    for step in range(steps):
        x = left + step * step_width
        drawing.add(Outline(box(x, y - 5, x + step_width, y + 5), shade(step / (steps - 1))))
    room = int(left / text_width("n")) - len(low) - 3
    drawing.add(
        Text(left - _PADDING, y, f"{shorten(title, room)}: {low}" if title else low, "end", MUTED),
        Text(left + steps * step_width + _PADDING, y, high, "start", MUTED),
    )
    drawing.height = y + LINE_HEIGHT / 2
