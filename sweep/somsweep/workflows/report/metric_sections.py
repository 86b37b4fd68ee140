"""A report's sections on the metric: along the axes, between methods, and its variance."""

from collections.abc import Iterable, Mapping

import pandas as pd
import xarray as xr

from somsweep.analysis.cells import width_note
from somsweep.analysis.metrics import measures
from somsweep.analysis.robustness import mean_with_interval
from somsweep.analysis.runs import Runs, free_name
from somsweep.engine.store.cube import cell_axes
from somsweep.render.annotated_table import ResultTable, listing
from somsweep.render.colours import colours_of
from somsweep.render.page import Page
from somsweep.workflows.report import figures as sweep_figures
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.comparison import comparison_table
from somsweep.workflows.tables.robustness import robustness_table, tabulate
from somsweep.workflows.tables.variance import tabulate_shares

MOST_ROWS = 200
_ROWS_AT_A_GLANCE = 26
_MOST_DATASETS = 40
_MOST_PANELS = 6
_MOST_CURVES = 3


def show(page: Page, table: ResultTable) -> None:
    for part in (table, *table.followed_by):
        notes = list(part.notes)
        if (count := len(part.shown)) > MOST_ROWS:
            notes.insert(0, f"The first {MOST_ROWS} of {count:,} rows; `somsweep table` has all.")
        shown = part.shown
        if count > _ROWS_AT_A_GLANCE:  # The averages come last, where they would be out of sight.
            average = shown.iloc[:, 0].astype(str).str.fullmatch(r"mean of \d+").to_numpy()
            shown = pd.concat([shown[average], shown[~average]])
        page.table(shown[:MOST_ROWS], title=part.title, notes=notes)


def _caption(means: Iterable[xr.Dataset]) -> list[str]:
    caption = ["Means over all other axes, with 95% intervals over seeds where there are several."]
    if any((own["missing"] + own["refused"]).any() for own in means):
        caption.append("Hollow points lack cells that failed, are pending or were refused.")
    return caption


def show_profiles(page: Page, runs: Mapping[str, Runs], label: str) -> None:
    """A figure with a panel for each axis, from that axis's runs."""
    means = {axis: mean_with_interval(own, ["algorithm", axis]) for axis, own in runs.items()}
    constant = {
        axis: [name for name, cells in own.methods.items() if axis not in cells.dims]
        for axis, own in runs.items()
    }
    caption = _caption(means.values())
    if any(constant.values()):
        caption.append("A dashed line is a method that does not take the axis.")
    if pooled := [axis for axis, own in runs.items() if own.pooled_k and "k" in runs]:
        caption.append(f"Along {listing(pooled)}, each run pools the candidates of all k.")
    if "k" in runs:
        caption += width_note(runs["k"].labels["k"])
    along = {axis: sweep_figures.Means.of(own, axis) for axis, own in means.items()}
    colours = colours_of(next(iter(along.values())).methods)
    figure = sweep_figures.profiles(along, label, colours, constant)
    page.figure(figure, f"{label} by {listing(runs)}", " ".join(caption))


def add(page: Page, study: Study) -> None:
    if not study.metric:
        return
    if study.axes:
        _robustness(page, study)
    several_datasets = study.cube.sizes.get("dataset", 1) > 1
    if study.comparison or several_datasets:
        page.section("Comparison" if study.comparison else "Datasets")
    if several_datasets:
        _datasets(page, study)
    if study.comparison:
        _comparison(page, study)
    if (study.variance["share"].count("term") > 1).any():
        _variance(page, study.variance)
    _curves(page, study)


def _variance(page: Page, shares: xr.Dataset) -> None:
    page.section("Variance")
    caption = "Each source's share of the variance between cells. Axes are net of seed noise."
    if (shares["cells"] < shares["planned"]).any():
        caption += " An asterisk marks a method with cells missing."
    page.figure(
        sweep_figures.share_bars(pd.DataFrame(shares["share"].to_pandas()), ["seed"]),
        "Variance shares",
        caption,
    )
    with page.folded("Every term, with counts"):
        show(page, tabulate_shares(shares))


def _robustness(page: Page, study: Study) -> None:
    page.section("Robustness")
    label = study.runs.description()
    show_profiles(page, {question.over: question.runs for question, _ in study.robustness}, label)
    if len(study.axes) > 1:
        _heat_maps(page, study, label)
    first, *others = (tabulate([question], [answer]) for question, answer in study.robustness)
    show(page, first)
    for table in others:
        with page.folded(table.title):
            show(page, table)
    if study.metric == "f_measure" and study.runs.pick:
        with page.folded("top beside best, with methods side by side"):
            wide = robustness_table(
                study.cube, study.metric, study.axes[0], pick="both", wide=True, decimals=2
            )
            show(page, wide)


def _heat_maps(page: Page, study: Study, label: str) -> None:
    assert study.metric
    runs = Runs.of(study.centred, study.metric, study.pick, keep=study.axes[:2])
    rows, columns = map(free_name, study.axes[:2])
    means = runs.mean(["algorithm", rows, columns])
    shown = runs.takes(rows) & runs.takes(columns) & means["value"].notnull().any([rows, columns])
    if shown.any():
        means = means.isel(algorithm=shown.values).isel(algorithm=slice(_MOST_PANELS))
        caption = "Means over all other axes."
        if runs.pick and "k" in (rows, columns):
            caption += " Here each k stands alone, so a row's mean is not the pooled one above."
        if means["missing"].any():
            caption += " An asterisk marks one with cells missing."
        figure = sweep_figures.heat_maps(means, rows, columns, label)
        page.figure(figure, f"heat maps of {label}", caption)


def _datasets(page: Page, study: Study) -> None:
    means = mean_with_interval(study.runs, ["dataset", "algorithm"])
    label, count = study.runs.description(), means.sizes["dataset"]
    caption = _caption([means])
    if count > _MOST_DATASETS:
        caption.append(f"The first {_MOST_DATASETS} of {count:,} datasets.")
    shown = sweep_figures.Means.of(means, "dataset").at(slice(_MOST_DATASETS))
    figure = sweep_figures.by_dataset(shown, label, colours_of(shown.methods))
    page.figure(figure, f"{label} by dataset", " ".join(caption))


def _comparison(page: Page, study: Study) -> None:
    pick = "both" if study.metric == "f_measure" else study.pick
    table = comparison_table(
        study.cube, study.metric, pick=pick, lower_is_better=study.lower_is_better
    )
    paired = study.cube.sizes.get("dataset", 1) > 1
    show(page, table if paired else table.followed_by[0])


def _arrays(cube: xr.Dataset) -> dict[str, str]:
    """The results that are a curve in each cell, such as a loss by epoch, with their dimensions."""
    axes = set(cell_axes(cube))
    extra = {name: [str(d) for d in cube[name].dims if d not in axes] for name in measures(cube)}
    return {name: own[0] for name, own in extra.items() if len(own) == 1 and own != ["candidate"]}


def _curves(page: Page, study: Study) -> None:
    if arrays := list(_arrays(study.cube).items())[:_MOST_CURVES]:
        page.section("Curves")
        for name, dimension in arrays:
            show_profiles(page, {free_name(dimension): Runs.of(study.cube, name, None)}, name)
