"""The figures of a sweep: a metric along axes and over two of them, variance shares, a map."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from somsweep.analysis.variance import HIGHER, TIMES
from somsweep.render.figure_style import COLOURS, FAINT, INK, PAGE_WIDTH, shorten, styled
from somsweep.render.table_formats import decimals_for, format_number

_MOST_POINTS = 30  # With more labels, a line and a band replace points and bars.
_MOST_IN_BAND = 1000


def _panels(count: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((min(PAGE_WIDTH, 0.8 + 4.6 * columns), 0.3 + height * rows))
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _label_ticks(axis: Any, labels: np.ndarray, room: int) -> None:
    """Name as many labels as fit in ``room`` characters, slanting them if few would."""
    names = [shorten(f"{x:.4g}" if isinstance(x, float) else x, 22) for x in labels.tolist()]
    longest = max(map(len, names)) + 2
    slanted = axis.axis_name == "x" and longest > 8 and longest * len(names) > room
    fitting = 14 if slanted or axis.axis_name == "y" else room // longest
    places = range(0, len(names), -(-len(names) // fitting))
    style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(places, [names[place] for place in places], **style)


def _legend(figure: Figure, names: np.ndarray) -> None:
    handles = [
        Line2D([], [], color=colour, marker="o", markersize=7, linestyle="none")
        for colour, _ in zip(cycle(COLOURS), names)
    ]
    labels = [shorten(name, 40) for name in names]
    columns = int(figure.get_figwidth() * 11) // (max(map(len, labels)) + 6)
    figure.legend(handles, labels, loc="outside upper right", ncols=columns, handletextpad=0.1)


def _points(axes: Axes, places: np.ndarray, means: xr.Dataset, colour: str, flat: bool) -> None:
    """Means with their intervals, hollow where cells are missing. ``flat`` lays them sideways."""
    (axes.hlines if flat else axes.vlines)(
        places, means["mean_low"], means["mean_high"], color=colour, linewidth=1.1
    )
    faces = np.where(means["missing"] + means["refused"] > 0, "white", colour)
    x, y = (means["mean"], places) if flat else (places, means["mean"])
    axes.scatter(x, y, s=24, facecolors=faces, edgecolors=colour, zorder=3)


def _limits(means: Sequence[xr.Dataset]) -> tuple[float | None, float | None]:
    """A range that shows every mean, and that no wide interval stretches past good sense."""
    centres, lows, highs = (
        np.concatenate([own[name].values.ravel() for own in means])
        for name in ("mean", "mean_low", "mean_high")
    )
    if not np.isfinite(centres).any():
        return None, None
    least, most = np.nanmin(centres), np.nanmax(centres)
    low, high = np.nanmin([least, *lows]), np.nanmax([most, *highs])
    if least >= 0:
        low = max(low, 0)
        high = min(high, 1) if most <= 1 else high
    margin = 0.05 * (high - low or abs(high) or 1)
    return low - margin, high + margin


@styled
def profiles(means: Mapping[str, xr.Dataset], metric: str, constant: Mapping[str, Any]) -> Figure:
    """A panel per axis, of `mean_with_interval`. ``constant`` names the methods that lack each."""
    figure, panels = _panels(len(means), 2.7, sharey=True)
    room = int(figure.get_figwidth() * 12) // min(len(panels), 3)
    for axes, (axis, own) in zip(panels, means.items(), strict=True):
        own = own.isel({axis: slice(None, None, -(-own.sizes[axis] // _MOST_IN_BAND))})
        names, places = own["algorithm"].values, np.arange(own.sizes[axis])
        for number, (name, colour) in enumerate(zip(names, cycle(COLOURS))):
            line = own.isel(algorithm=number)
            dashes = "--" if name in constant[axis] else "-"
            if len(places) > _MOST_POINTS:
                axes.plot(places, line["mean"], color=colour, lw=1.2, ls=dashes)
                band = line["mean_low"], line["mean_high"]
                axes.fill_between(places, *band, color=colour, alpha=0.2, linewidth=0)
                lacking = (line["missing"] + line["refused"]).values > 0
                _points(axes, places[lacking], line.isel({axis: lacking}), colour, flat=False)
            else:
                apart = (number - (len(names) - 1) / 2) * min(0.025 * len(places), 0.5 / len(names))
                axes.plot(places + apart, line["mean"], color=colour, lw=1.2, ls=dashes)
                _points(axes, places + apart, line, colour, flat=False)
        _label_ticks(axes.xaxis, own[axis].values, room)
        axes.set(xlabel=shorten(axis), xlim=(-0.4, len(places) - 0.6))
        axes.grid(axis="y")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(shorten(metric, 36))
    panels[0].set_ylim(*_limits(list(means.values())))
    if len(names) > 1:
        _legend(figure, names)
    return figure


@styled
def by_dataset(means: xr.Dataset, metric: str) -> Figure:
    """A row per dataset, of `mean_with_interval`."""
    names, places = means["algorithm"].values, np.arange(means.sizes["dataset"])
    figure = Figure((PAGE_WIDTH, 0.9 + len(places) * (0.12 + 0.06 * min(len(names), 8))))
    axes = figure.subplots()
    for row in places[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#f5f7f9", linewidth=0, zorder=0)
    for number, (_, colour) in enumerate(zip(names, cycle(COLOURS))):
        apart = (number - (len(names) - 1) / 2) * 0.75 / len(names)
        _points(axes, places + apart, means.isel(algorithm=number), colour, flat=True)
    axes.set_yticks(places, [shorten(name) for name in means["dataset"].values])
    axes.set(xlabel=shorten(metric, 60), xlim=_limits([means]), ylim=(len(places) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    if len(names) > 1:
        _legend(figure, names)
    return figure


@styled
def heat_maps(means: xr.Dataset, rows: str, columns: str, metric: str) -> Figure:
    """A panel per method, of `Runs.mean` over two axes, all on one scale."""
    means = means.transpose("algorithm", rows, columns)
    height, width = means.sizes[rows], means.sizes[columns]
    figure, panels = _panels(means.sizes["algorithm"], min(1.1 + 0.36 * height, 3.6), sharey=True)
    room = int(figure.get_figwidth() * 11) // min(len(panels), 3)
    values = means["value"].values
    low, high, decimals = np.nanmin(values), np.nanmax(values), max(decimals_for(values) - 1, 0)
    sampling = "none" if height * width <= 10_000 else "auto"  # "none" stores every cell.
    for number, axes in enumerate(panels):
        image = axes.imshow(
            values[number], vmin=low, vmax=high, aspect="auto", interpolation=sampling
        )
        missing = means["missing"].values[number] > 0
        if height <= 10 and width * (len(format_number(high, decimals)) + 1) <= room:
            for (y, x), value in np.ndenumerate(values[number]):
                text = format_number(value, decimals) + ("*" if missing[y, x] else "")
                colour = "white" if value - low > 0.6 * (high - low) else INK
                axes.text(x, y, text, color=colour, size=7.5, ha="center", va="center")
        elif missing.any():
            ys, xs = np.nonzero(missing)
            axes.scatter(xs, ys, 8, COLOURS[4], marker="*", linewidths=0, rasterized=True)
        axes.set_facecolor(FAINT)
        _label_ticks(axes.xaxis, means[columns].values, room)
        _label_ticks(axes.yaxis, means[rows].values, room)
        axes.set(title=shorten(means["algorithm"].values[number]), xlabel=shorten(columns))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    panels[0].set_ylabel(shorten(rows))
    bar = figure.colorbar(image, ax=panels, label=shorten(metric, 22), pad=0.02, aspect=14)
    bar.outline.set_visible(False)
    return figure


@styled
def variance_bars(shares: xr.Dataset) -> Figure:
    """A stacked bar per method, of `variance_shares`, with all interactions as one."""
    table = pd.DataFrame(shares["share"].to_pandas())
    table = table.groupby(
        lambda t: "interactions" if TIMES in t or t == HIGHER else t, sort=False
    ).sum()
    figure = Figure((PAGE_WIDTH, 0.85 + 0.36 * table.shape[1]))
    axes = figure.subplots()
    left, handles, colours = np.zeros(table.shape[1]), [], cycle(COLOURS)
    for term, row in table.iterrows():
        colour = {"seed": "#c9cfd6", "interactions": "#66717e"}.get(str(term)) or next(colours)
        bars = axes.barh(range(len(row)), row, 0.72, left, color=colour, edgecolor="white")
        handles.append(bars[0])
        texts = [f"{share:.0%}" if share >= 0.04 else "" for share in row]
        ink = INK if term == "seed" else "white"
        axes.bar_label(bars, texts, label_type="center", color=ink, fontsize=8)
        left += row.to_numpy()
    marks = np.where(shares["cells"] < shares["planned"], "*", "")
    names = [shorten(name) + mark for name, mark in zip(table.columns, marks, strict=True)]
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    figure.legend(
        handles, [shorten(t, 16) for t in table.index], loc="outside upper right", ncols=7
    )
    return figure


@styled
def trained_map(layers: Mapping[str, np.ndarray], marked: Mapping[int, str]) -> Figure:
    """A panel per (rows, columns) array of the nodes' values, with some nodes ``marked``."""
    figure, panels = _panels(len(layers), 3.3)
    for axes, (title, values) in zip(panels, layers.items(), strict=True):
        image = axes.imshow(np.ma.masked_invalid(values), interpolation="none")
        for node, text in marked.items():
            row, column = divmod(node, values.shape[1])
            ring = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": COLOURS[4]}
            axes.text(column, row, text, size=7, ha="center", va="center", bbox=ring)
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
        bar = figure.colorbar(image, ax=axes, shrink=0.85, ticks=MaxNLocator(5))
        bar.outline.set_visible(False)
    return figure
