"""A report's sections on how the metric moves: along each setting, by source, and within a run."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from somsweep.analysis.cells import inner_dims, is_large
from somsweep.analysis.metrics import measures
from somsweep.analysis.parameters import sampled_axes
from somsweep.analysis.runs import Runs, free_name
from somsweep.analysis.variance import HIGHER, TIMES, UNATTRIBUTED
from somsweep.render.columns import INCOMPLETE, Column
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing
from somsweep.workflows.report import figures
from somsweep.workflows.report.effects import Effect
from somsweep.workflows.report.study import MOST_AXES, Study
from somsweep.workflows.tables.notes import command, given_name, width_note
from somsweep.workflows.tables.robustness import tabulate_robustness
from somsweep.workflows.tables.variance import matters_most, tabulate_shares

_MOST_HEAT_MAPS = 6
_MOST_CURVES = 3
_LEAST_SHARE_DRAWN = 0.003
_COMBINATIONS, _CHANCE = "settings in combination", "chance"


def what_matters(study: Study) -> list[str]:
    """Sentences on the parameter that matters most, and on the most robust method."""
    robust = [
        f"The method most robust to {name} is {effect.most_robust}."
        for name, effect in study.effects.items()
        if effect.most_robust
    ]
    has_choice = len(study.parameters) > 1 and not study.is_provisional
    return [matters_most(study.shares) * has_choice, *robust[:1]]


def show_profiles(page: Page, study: Study, runs: Mapping[str, Runs], label: str) -> None:
    """A figure with a panel for each axis, from that axis's runs."""
    means = [figures.Means.of(along, axis) for axis, along in runs.items()]
    sampled = {name for names in sampled_axes(study.cube).values() for name in names}
    caption = [
        "Each point is a mean over all else that was varied, with its 95% interval if repeated.",
        "Hollow points lack some runs." * any(along.incomplete.any() for along in means),
        "A dashed line is a method without that parameter." * any(x.constant for x in means),
        "For a sampled parameter, the sampled settings stand in for repeats, and a label such as "
        "1..5 is a range of values." * bool(sampled & runs.keys()),
        width_note(label for along in means if along.axis == "k" for label in along.labels),
    ]
    figure = figures.profiles(means, label, study.colours)
    page.figure(figure, f"{label} by {listing(runs)}", " ".join(caption))


def add_robustness(page: Page, study: Study) -> None:
    if not (study.metric and study.parameters):
        return
    page.section("Robustness")
    page.text(*what_matters(study))
    analyses, effects = dict(study.robustness), dict(study.effects)
    runs = {question.over: question.runs for question, _ in analyses.values()}
    notes = [
        "Range: the highest of the parameter's means less the lowest, on average over the cases: "
        "each method on each dataset. Beyond chance: more than the repeats explain (p < 0.05)."
    ]
    if study.runs.pick and "k" in study.plain_axes[1:]:
        first = study.plain_axes[0]
        name = f"{first} (if the method chooses k)"
        analyses[name] = study.analysis(first, pool_k=True)
        effects[name] = Effect.of(*analyses[name])
        notes.append(
            "If the method chooses k, its motifs of all widths compete, as in the READ paper. A "
            f"good width can then make up for a poor {first}. Elsewhere in this section k "
            "is a setting that you fix."
        )
    if others := study.parameters[MOST_AXES:]:
        how = study.command("table robustness", over=others[0])
        notes.append(f"Not shown: {listing(others)}. For the first, run {how}")
    _add_effects(page, study, effects, notes)
    show_profiles(page, study, runs, study.label)
    if len(study.plain_axes) > 1:
        _heat_maps(page, study)
    for name, (question, found) in analyses.items():
        again = partial(study.command, "table robustness", over=given_name(question.over))
        title = f"How far {name} moves {study.label}"
        with page.folded(f"{title}: the numbers"):
            table = tabulate_robustness([(question, found)], again, decimals=study.decimals)
            study.show(page, table, title, again(by=study.asked["over"]))
    _add_shares(page, study)


def _add_effects(page: Page, study: Study, effects: Mapping[str, Effect], notes: list[str]) -> None:
    rows = pd.DataFrame(effects.values())
    columns = [
        Column("parameter", list(effects)),
        Column("range", rows["range"], study.decimals),
        Column("beyond chance", rows["beyond_chance"]),
    ]
    if rows["most_robust"].notna().any():
        columns += [
            Column("most robust", rows["most_robust"]),
            Column("its sd", rows["sd"], study.decimals),
            Column("next sd", rows["next_sd"], study.decimals),
        ]
        notes = [*notes, "The most robust method's means have the least standard deviation (sd)."]
    page.table(ResultTable(f"How far each parameter moves the mean {study.label}", columns, notes))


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


def _add_shares(page: Page, study: Study) -> None:
    result, names = study.shares, {study.runs.repeats: _CHANCE, HIGHER: _COMBINATIONS}
    sources = [
        _COMBINATIONS if TIMES in term else names.get(term, term) for term in result["term"].values
    ]
    incomplete = np.where(result["cells"] < result["planned"], INCOMPLETE, "")
    shares = pd.DataFrame(result["share"].values, columns=result["algorithm"].values + incomplete)
    shares = shares.groupby(np.array(sources, object), sort=False).sum(min_count=1)
    if not (shares.count() > 1).any():
        return
    page.heading("What the differences come from")
    caption = f"Shares of the variance of {study.label}. Chance is what differs between repeats."
    caption += " An asterisk marks a method with runs missing." * any(incomplete)
    figure = figures.share_bars(
        shares[shares.max(axis=1) >= _LEAST_SHARE_DRAWN], [_COMBINATIONS, _CHANCE, UNATTRIBUTED]
    )
    page.figure(figure, "shares of the variance", caption)
    with page.folded("Every source and pair of sources"):
        page.table(tabulate_shares(result))


def add_curves(page: Page, study: Study) -> None:
    """Results that are a curve in each run, such as a loss by epoch."""
    if not study.metric or not (curves := _curves(study.cube)):
        return
    page.section("Curves")
    small = [name for name in curves if not is_large(study.cube, name)]
    for name in small[:_MOST_CURVES]:
        show_profiles(page, study, {free_name(curves[name]): Runs.of(study.cube, name, None)}, name)
    if left_out := [name for name in curves if name not in small[:_MOST_CURVES]]:
        how = command("query", study.source, left_out[0], sel=study.asked["sel"])
        page.text(f"Not drawn, to keep the report quick: {listing(left_out)}. See {how}")


def _curves(cube: xr.Dataset) -> dict[str, str]:
    """The variables with one dimension besides the sweep's axes, and that dimension."""
    extra = {name: inner_dims(cube, name) for name in measures(cube)}
    return {
        name: dims[0] for name, dims in extra.items() if len(dims) == 1 and dims != ["candidate"]
    }
