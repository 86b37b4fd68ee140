"""The figures of a sweep: a metric along each axis, over two, and at sampled points."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.runs import Runs
from somsweep.render.charts import Axis, Chart, add_colour_bar, heat_map
from somsweep.render.colours import BLUE, GREY, INK, PAPER, RED, colours_of
from somsweep.render.columns import INCOMPLETE, decimals_for, format_number
from somsweep.render.drawing import Dot, Figure, Outline, line, polyline
from somsweep.render.page import Page
from somsweep.render.wording import listing
from somsweep.workflows.tables.parts import width_note

_MOST_POINTS = 30  # With more labels, a line and a band replace points and bars.
_MOST_IN_BAND = 400
MOST_TILES = 40  # Along a side of a heat map. With more labels, evenly spaced ones are shown.
_INTERVAL = ("mean", "mean_low", "mean_high")
_VERDICTS = {"best": RED, "tied": BLUE, "worse": GREY, "failed": INK}


def _with_room(values: np.ndarray) -> tuple[float, float]:
    """The ends of an axis on which these values stand clear of the edges."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    room = 0.05 * (high - low or abs(high) or 1)
    return low - room, high + room


def _thinned(means: xr.Dataset, axes: Sequence[str], most: int) -> xr.Dataset:
    """With at most so many labels, evenly spaced, along each of these axes."""
    return means.thin({axis: -(-means.sizes[axis] // most) for axis in axes})


def add_profiles(page: Page, cube: xr.Dataset, runs: Mapping[str, Runs], metric: str) -> None:
    """A figure with a panel for each axis, from that axis's runs, all on one scale."""
    means = {
        axis: _thinned(along.mean_with_interval(["algorithm", axis]), [axis], _MOST_IN_BAND)
        for axis, along in runs.items()
    }
    values = np.hstack([[x[name].values.ravel() for name in _INTERVAL] for x in means.values()])
    if not (values[0] < 0).any():  # Intervals stay within 0 and 1 where the means do.
        values = values.clip(0, None if (values[0] > 1).any() else 1)
    up, colours = Axis.of_numbers(metric, *_with_room(values)), colours_of(cube["algorithm"].values)
    panels = [_profile(means[axis], runs[axis].takes(axis), up, colours) for axis in runs]
    legend = {method: colours[method] for along in runs.values() for method in along.methods}
    sampled = {name for names in sampled_axes(cube).values() for name in names}
    caption = [
        "Each point is a mean over all else that was varied, with its 95% interval if repeated.",
        "Hollow points lack some runs." * any(_is_incomplete(x).any() for x in means.values()),
        "A dashed line is a method without that parameter."
        * any(not along.takes(axis).all() for axis, along in runs.items()),
        "For a sampled parameter, the sampled settings stand in for repeats, and a label such as "
        "1..5 is a range of values." * bool(sampled & runs.keys()),
        width_note(runs["k"].labels["k"] if "k" in runs else ()),
    ]
    figure = Figure(panels, legend if len(legend) > 1 else {})
    page.figure(figure, f"{metric} by {listing(runs)}", " ".join(caption))


def _is_incomplete(means: xr.Dataset) -> np.ndarray:
    return (means["missing"].values + means["refused"].values > 0) & (means["runs"].values > 0)


def _profile(means: xr.Dataset, takes: np.ndarray, up: Axis, colours: Mapping[str, str]) -> Chart:
    """A line for each method, dashed unless it ``takes`` the axis."""
    axis = str(means["mean"].dims[1])
    labels, methods = means.indexes[axis].tolist(), means["algorithm"].values
    chart, as_band = Chart(Axis.of_labels(axis, labels), up), len(labels) > _MOST_POINTS
    step = 0 if as_band else min(0.03 * len(labels), 0.5 / len(methods))
    figures, hollow = (
        np.stack([means[name].values for name in _INTERVAL], -1),
        _is_incomplete(means),
    )
    for row, (method, heights) in enumerate(zip(methods, chart.y(figures), strict=True)):
        xs = chart.x(np.arange(len(labels)) + (row - (len(methods) - 1) / 2) * step)
        mean, low, high = (np.column_stack([xs, ys]) for ys in heights.T)
        colour, (known, repeated, _) = colours[method], np.isfinite(heights.T)
        if known.any():
            chart.add(Outline(polyline(mean[known]), None, colour, 1.4, dashed=not takes[row]))
        if not as_band:
            chart.add(*(line(low[at], high[at], colour, 1.3) for at in np.flatnonzero(repeated)))
        elif repeated.any():
            chart.add(
                Outline(polyline([*high[repeated], *low[repeated][::-1]]), colour, opacity=0.2)
            )
        for at in np.flatnonzero(hollow[row] if as_band else known):
            tip = f"{method}, {labels[at]}: {figures[row, at, 0]:.4g}"
            chart.add(
                Dot(xs[at], mean[at, 1], 3.8, PAPER if hollow[row, at] else colour, colour, tip)
            )
    return chart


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
        across, places = _parameter_axis(column.iloc[given].infer_objects(), name in logarithmic)
        panels.append(chart := Chart(across, up))
        points = zip(chart.x(places), chart.y(means[given]), colours[given], strict=True)
        chart.add(*(Dot(x, y, 5 if fill == RED else 3, fill, PAPER) for x, y, fill in points))
    return Figure(panels, {name: colour for name, colour in _VERDICTS.items() if name in verdicts})


def _parameter_axis(values: pd.Series, logarithmic: bool) -> tuple[Axis, np.ndarray]:
    """An axis, and the place of each value on it."""
    name = str(values.name)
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
    means = _thinned(means, [rows, columns], MOST_TILES)
    values = means["mean"].values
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
