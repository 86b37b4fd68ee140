"""A report's sections on how the metric moves: along each setting, by source, and within a run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import inner_dims, is_large, width_note
from somsweep.analysis.metrics import measures
from somsweep.analysis.robustness import Robustness, mean_with_interval
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.variance import ALL_METHODS, HIGHER, TIMES, UNATTRIBUTED, variance_shares
from somsweep.render.annotated_table import listing
from somsweep.render.columns import INCOMPLETE
from somsweep.render.page import Page
from somsweep.workflows.report import figures
from somsweep.workflows.report.robustness_sentences import effect, robustness_order, steadiest
from somsweep.workflows.report.study import MOST_AXES, MOST_MISSING, Study
from somsweep.workflows.report.tables import show
from somsweep.workflows.report.words import in_plain_words
from somsweep.workflows.tables.robustness import tabulate
from somsweep.workflows.tables.variance import tabulate_shares

_MOST_HEAT_MAPS = 6
_MOST_CURVES = 3
_LEAST_SHARE_NAMED, _LEAST_SHARE_DRAWN = 0.05, 0.003
_COMBINATIONS, _CHANCE = "settings in combination", "chance"


def show_profiles(page: Page, study: Study, runs: Mapping[str, Runs], label: str) -> None:
    """A figure with a panel for each axis, from that axis's runs."""
    means = {
        axis: figures.Means.of(mean_with_interval(along, ["algorithm", axis]), axis)
        for axis, along in runs.items()
    }
    constant = {
        axis: [method for method, taken in along.methods.items() if axis not in taken.dims]
        for axis, along in runs.items()
    }
    caption = [figures.caption(means.values())]
    if any(constant.values()):
        caption.append("A dashed line is a method that does not have the setting.")
    if {*runs} & {*study.sampled}:
        caption.append(
            "For a sampled parameter, the sampled settings stand in for repeats, and a label such "
            "as 1..5 is a range of values."
        )
    if "k" in runs:
        caption += width_note(runs["k"].labels["k"])
    figure = figures.profiles(means, label, study.colours, constant)
    page.figure(figure, f"{label} by {listing(runs)}", " ".join(caption))


def add_robustness(page: Page, study: Study) -> None:
    if not (study.metric and study.parameters):
        return
    page.section("Robustness")
    for question, statistics in study.robustness:
        page.text(*(say(study, question, statistics) for say in (effect, robustness_order)))
    if others := study.parameters[MOST_AXES:]:
        page.text(f"For {listing(others)}, see `somsweep table robustness DIR --over NAME`.")
    runs = {question.over: question.runs for question, _ in study.robustness}
    show_profiles(page, study, runs, study.label)
    if len(study.plain_axes) > 1:
        _heat_maps(page, study)
    for question, statistics in study.robustness:
        _add_numbers(page, question, statistics, f"How far {question.over} moves {study.label}")
    if study.runs.pick and "k" in study.plain_axes[1:]:
        _with_width_chosen(page, study)


def _add_numbers(page: Page, question: Robustness, statistics: xr.Dataset, title: str) -> None:
    command = f"table robustness DIR --over {question.over}"
    with page.folded(f"{title}: the numbers"):
        show(page, tabulate([question], [statistics]), command, title)


def _with_width_chosen(page: Page, study: Study) -> None:
    """The READ paper's protocol, which `table robustness` follows, and why it can disagree."""
    question = study.question(study.plain_axes[0], pool_k=True)
    statistics, over = question.statistics(), question.over
    chosen, fixed = steadiest(question, statistics), steadiest(*study.robustness[0])
    page.heading("If the method chooses the width")
    page.text(
        "Above, k is a setting that you fix. You can instead try every k and let the motifs of "
        "all widths compete, as the READ paper and `somsweep table robustness` do. A good width "
        f"can then make up for a poor {over}, so those numbers differ from the ones above."
    )
    page.text(
        f"The method most robust to {over} is then {chosen.method}, not {fixed.method}."
        if chosen and fixed and chosen.method != fixed.method
        else "",
        effect(study, question, statistics),
    )
    title = f"How far {over} moves {study.label} if the method chooses k"
    _add_numbers(page, question, statistics, title)


def _heat_maps(page: Page, study: Study) -> None:
    rows, columns = map(free_name, study.plain_axes[:2])
    runs = study.runs
    means = runs.mean(["algorithm", rows, columns])
    shown = runs.takes(rows) & runs.takes(columns) & means["value"].notnull().any([rows, columns])
    if shown.any():
        means = means.isel(algorithm=np.flatnonzero(shown)[:_MOST_HEAT_MAPS])
        caption = f"The mean {study.label} at each {rows} and {columns}."
        caption += " Deeper blue is better." * (study.lower_is_better is not None)
        if shown.sum() > _MOST_HEAT_MAPS:
            caption += f" The first {_MOST_HEAT_MAPS} methods; `--sel` chooses others."
        if max(means.sizes[rows], means.sizes[columns]) > figures.MOST_TILES:
            caption += f" Of over {figures.MOST_TILES} values, only evenly spaced ones are drawn."
        if means["missing"].any():
            caption += " An asterisk marks one with runs missing."
        figure = figures.heat_maps(means, rows, columns, study.label, bool(study.lower_is_better))
        page.figure(figure, f"heat maps of {study.label}", caption)


def add_variance(page: Page, study: Study) -> None:
    if not study.metric:
        return
    result = variance_shares(study.centred, study.metric, pick=study.pick)
    names = {study.runs.repeats: _CHANCE, HIGHER: _COMBINATIONS, "algorithm": "method"}
    sources = [
        _COMBINATIONS if TIMES in term else names.get(term, term) for term in result["term"].values
    ]
    shares = pd.DataFrame(result["share"].values, columns=result["algorithm"].values)
    shares = shares.groupby(np.array(sources, object), sort=False).sum(min_count=1)
    if not (shares.count() > 1).any():
        return
    page.section("What the differences come from")
    used, planned = result["cells"].values, result["planned"].values
    sound = shares.loc[:, used >= (1 - MOST_MISSING) * planned].dropna(axis="columns", thresh=2)
    if not sound.empty:
        method = sound.count().idxmax()  # That of all methods together, where there is one.
        largest = sound[method].nlargest(3)
        parts = [
            f"{s} ({share:.0%})" for s, share in largest.items() if share >= _LEAST_SHARE_NAMED
        ]
        whose = f" of {method}" * (shares.shape[1] > 1 and method != ALL_METHODS)
        page.text(f"The differences between runs{whose} come mostly from {listing(parts)}.")
    shares.columns = [
        name + INCOMPLETE * bool(gap) for name, gap in zip(shares, used < planned, strict=True)
    ]
    caption = f"Shares of the variance of {study.label}. Chance is what differs between repeats."
    caption += " An asterisk marks a method with runs missing." * bool((used < planned).any())
    figure = figures.share_bars(
        shares[shares.max(axis=1) >= _LEAST_SHARE_DRAWN], [_COMBINATIONS, _CHANCE, UNATTRIBUTED]
    )
    page.figure(figure, "shares of the variance", caption)
    with page.folded("Every source and pair of sources"):
        table = tabulate_shares(result)
        table.shown["source"] = [*map(in_plain_words, table.shown["source"][:-1]), "runs"]
        show(page, table, "table variance DIR", f"Shares of the variance of {study.label}")


def add_curves(page: Page, study: Study) -> None:
    """Results that are a curve in each run, such as a loss by epoch."""
    if not study.metric or not (curves := _curves(study.cube)):
        return
    page.section("Curves")
    small = [name for name in curves if not is_large(study.cube, name)]
    for name in small[:_MOST_CURVES]:
        show_profiles(page, study, {free_name(curves[name]): Runs.of(study.cube, name, None)}, name)
    if left_out := [name for name in curves if name not in small[:_MOST_CURVES]]:
        page.text(
            f"Not drawn, to keep the report quick: {listing(left_out)}. See `somsweep query`."
        )


def _curves(cube: xr.Dataset) -> dict[str, str]:
    """The variables with one dimension besides the sweep's axes, and that dimension."""
    extra = {name: inner_dims(cube, name) for name in measures(cube)}
    return {
        name: dims[0] for name, dims in extra.items() if len(dims) == 1 and dims != ["candidate"]
    }
