"""The figures of a sweep: a metric along each axis and over two, and shares of its variance."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.robustness import mean_with_interval
from somsweep.analysis.runs import Runs
from somsweep.render.charts import Axis, Chart, add_colour_bar, heat_map
from somsweep.render.colours import BLUE, GREY, INK, PAPER, RED, legible_on, nth_colour
from somsweep.render.columns import INCOMPLETE, decimals_for, format_number
from somsweep.render.drawing import (
    Dot,
    Figure,
    Shape,
    Text,
    box,
    line,
    polygon,
    polyline,
    text_width,
)

_MOST_POINTS = 30  # With more labels, a line and a band replace points and bars.
_MOST_IN_BAND = 400
MOST_TILES = 40  # Along a side of a heat map. With more labels, evenly spaced ones are shown.
_GREYS = ("#6b7683", GREY, "#d9cfc1")
_VERDICTS = {"best": RED, "tied": BLUE, "worse": GREY, "failed": INK}


class Means(NamedTuple):
    """Along one axis: arrays of (methods, labels), and the methods that lack the axis."""

    axis: str
    methods: list[str]
    labels: list[object]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    incomplete: np.ndarray
    constant: list[str]

    @classmethod
    def of(cls, runs: Runs, axis: str) -> Self:
        means = mean_with_interval(runs, ["algorithm", axis]).transpose("algorithm", axis)
        means = means.isel({axis: slice(None, None, -(-means.sizes[axis] // _MOST_IN_BAND))})
        mean, low, high = (means[name].values for name in ("mean", "mean_low", "mean_high"))
        incomplete = (means["missing"].values + means["refused"].values > 0) & np.isfinite(mean)
        methods, labels = list(runs.methods), means.indexes[axis].tolist()
        constant = [name for name, cells in runs.methods.items() if axis not in cells.dims]
        return cls(axis, methods, labels, mean, low, high, incomplete, constant)


def _with_room(values: np.ndarray) -> tuple[float, float]:
    """The ends of an axis on which these values stand clear of the edges."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    room = 0.05 * (high - low or abs(high) or 1)
    return low - room, high + room


def _metric_axis(title: str, means: Sequence[Means]) -> Axis:
    """An axis for means and their intervals, kept within 0 and 1 where the means are."""
    values = np.hstack([np.reshape([x.mean, x.low, x.high], (3, -1)) for x in means])
    if not (values[0] < 0).any():
        values = values.clip(0, None if (values[0] > 1).any() else 1)
    return Axis.of_numbers(title, *_with_room(values))


def _add_points(chart: Chart, means: Means, row: int, places: np.ndarray, colour: str) -> None:
    """One method's means with their intervals, hollow where runs are missing."""
    for at in np.flatnonzero(np.isfinite(means.mean[row])):
        mean, low, high = means.mean[row, at], means.low[row, at], means.high[row, at]
        x, tip = chart.x(places[at]), f"{means.methods[row]}, {means.labels[at]}: {mean:.4g}"
        if np.isfinite(low):
            chart.add(line((x, chart.y(low)), (x, chart.y(high)), colour, 1.3))
            tip += f" ({low:.4g} to {high:.4g})"
        fill = PAPER if means.incomplete[row, at] else colour
        chart.add(Dot(x, chart.y(mean), 3.8, fill, colour, tip))


def _add_band(chart: Chart, means: Means, row: int, colour: str) -> None:
    known = np.flatnonzero(np.isfinite(means.low[row]))
    if len(known):
        upper, lower = (
            np.column_stack([chart.x(known), chart.y(end[row, known])]).tolist()
            for end in (means.high, means.low)
        )
        chart.add(Shape(polygon(upper + lower[::-1]), colour, opacity=0.2))
    for at in np.flatnonzero(means.incomplete[row]):
        chart.add(Dot(chart.x(at), chart.y(means.mean[row, at]), 2.5, PAPER, colour))


def _profile(means: Means, up: Axis, colours: Mapping[str, str]) -> Chart:
    """A line for each method, dashed for those that lack the axis."""
    chart = Chart(Axis.of_labels(means.axis, means.labels), up)
    count, as_band = len(means.methods), len(means.labels) > _MOST_POINTS
    step = 0 if as_band else min(0.03 * len(means.labels), 0.5 / count)
    for row, method in enumerate(means.methods):
        places = np.arange(len(means.labels)) + (row - (count - 1) / 2) * step
        if (known := np.isfinite(means.mean[row])).any():
            dashed = method in means.constant
            path = polyline(
                zip(chart.x(places[known]), chart.y(means.mean[row, known]), strict=True)
            )
            chart.add(Shape(path, stroke=colours[method], width=1.4, dashed=dashed))
        if as_band:
            _add_band(chart, means, row, colours[method])
        else:
            _add_points(chart, means, row, places, colours[method])
    return chart


def profiles(means: Sequence[Means], metric: str, colours: Mapping[str, str]) -> Figure:
    """A panel for each axis, all on one scale."""
    up, methods = _metric_axis(metric, means), means[0].methods
    legend = {method: colours[method] for method in methods} if len(methods) > 1 else {}
    return Figure([_profile(along, up, colours) for along in means], legend)


def sampled_points(
    parameters: pd.DataFrame,
    logarithmic: Collection[str],
    means: np.ndarray,
    verdicts: Sequence[str],
    metric: str,
) -> Figure:
    """A panel for each parameter, with a point for each setting; the first on top."""
    up = Axis.of_numbers(metric, *_with_room(means))
    colours = np.array([_VERDICTS.get(verdict, BLUE) for verdict in verdicts])
    panels = []
    for name, column in parameters.items():
        given = np.flatnonzero(column.notna())[::-1]
        across, places = _parameter_axis(
            str(name), column.iloc[given].infer_objects(), name in logarithmic
        )
        chart = Chart(across, up)
        for x, y, colour in zip(
            chart.x(places), chart.y(means[given]), colours[given], strict=True
        ):
            chart.add(Dot(x, y, 5 if colour == RED else 3, colour, PAPER))
        panels.append(chart)
    return Figure(panels, {name: colour for name, colour in _VERDICTS.items() if name in verdicts})


def _parameter_axis(name: str, values: pd.Series, logarithmic: bool) -> tuple[Axis, np.ndarray]:
    """An axis, and the place of each value on it."""
    if values.dtype.kind not in "if":
        codes, labels = pd.factorize(values.astype(str), sort=True)
        apart = np.random.default_rng(0).uniform(-0.2, 0.2, len(codes))
        return Axis.of_labels(name, labels), codes + apart
    places = np.log10(values.to_numpy(float)) if logarithmic else values.to_numpy(float)
    if logarithmic:
        return Axis.of_powers(name, *_with_room(places)), places
    return Axis.of_numbers(name, *_with_room(places), whole=values.dtype.kind == "i"), places


def heat_maps(
    means: xr.Dataset, rows: str, columns: str, metric: str, lower_is_deeper: bool
) -> Figure:
    """A panel for each method, of `Runs.mean` over two axes, all on one scale."""
    every = {
        axis: slice(None, None, -(-means.sizes[axis] // MOST_TILES)) for axis in (rows, columns)
    }
    means = means.isel(every).transpose("algorithm", rows, columns)
    values = means["value"].values
    ends = np.nanmin(values), np.nanmax(values)
    pale, deep = ends[::-1] if lower_is_deeper else ends
    decimals = max(decimals_for(values) - 1, 0)
    across = Axis.of_labels(columns, means[columns].values.tolist())
    up = Axis.of_labels(rows, means[rows].values.tolist(), downwards=True)
    write = np.vectorize(lambda value: format_number(value, decimals), [object])
    texts = write(values) + np.where(means["missing"] > 0, INCOMPLETE, "")
    levels = (values - pale) / (deep - pale or 1)
    panels = []
    for number, method in enumerate(means["algorithm"].values):
        chart = heat_map(levels[number], across, up, texts=texts[number], title=method)
        add_colour_bar(chart, write(pale).item(), write(deep).item(), metric, chart.right)
        panels.append(chart)
    return Figure(panels)


def share_bars(shares: pd.DataFrame, greys: Sequence[str]) -> Figure:
    """A stacked bar for each column of shares. The rows named in ``greys`` are no settings."""
    coloured = [source for source in shares.index if source not in greys]
    colours = {source: nth_colour(n) for n, source in enumerate(coloured)}
    colours |= {s: grey for s, grey in zip(greys, _GREYS, strict=False) if s in shares.index}
    up = Axis.of_labels("", shares.columns, downwards=True)
    across = Axis.of_numbers("share of the variance", 0, 1, percent=True)
    chart = Chart(across, up, plot_height=32 * shares.shape[1])
    for row, (_, column) in enumerate(shares.reindex(list(colours)).fillna(0).items()):
        edges = chart.x(np.append(0, column.cumsum()))
        top, middle, bottom = chart.y([row - 0.38, row, row + 0.38])
        for (source, share), left, right in zip(column.items(), edges, edges[1:], strict=False):
            colour, text = colours[source], f"{share:.0%}"
            chart.add(Shape(box(left, top, right, bottom), colour, PAPER, tip=f"{source}: {text}"))
            if text_width(text) + 4 < right - left:
                chart.add(Text((left + right) / 2, middle, text, "middle", legible_on(colour)))
    return Figure([chart], colours)
