"""A report's sections on how the metric moves: along each setting, by source, and within a run."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from somsweep.analysis.cells import as_frame, inner_dims, is_large, measures
from somsweep.analysis.robustness import Robustness
from somsweep.analysis.runs import Runs, free_name, given_name
from somsweep.render.columns import Column, decimals_for
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.wording import listing
from somsweep.workflows.report import figures
from somsweep.workflows.report.study import MOST_AXES, MOST_PENDING, Study
from somsweep.workflows.tables.parts import command
from somsweep.workflows.tables.robustness import row_names, tabulate_robustness
from somsweep.workflows.tables.variance import tabulate_shares

_MOST_HEAT_MAPS = 6
_MOST_CURVES = 3
_MOST_NAMED = 2


def effects_of(study: Study) -> pd.DataFrame:
    """For each parameter: how far it moves the metric, and which method it moves least."""
    return pd.DataFrame.from_dict({x: _effect(y) for x, y in study.robustness.items()}, "index")


def _effect(found: Robustness) -> dict[str, Any]:
    """Over the cases, each a method on a dataset, that have a spread and few pending runs."""
    rows = as_frame(found.spreads, found.rows).dropna(subset="sd")
    pending = rows["missing"] - rows["failed"]
    rows = rows[pending <= MOST_PENDING * (rows["cells"] + rows["missing"])]
    tested, beyond = rows["p_value"].count(), row_names(found, rows)[rows["beyond_noise"]]
    verdict = "yes" if len(beyond) else "not clearly" if tested else "needs repeats"
    if 0 < len(beyond) < tested:
        named = f": {listing(beyond)}" if len(beyond) <= _MOST_NAMED else ""
        verdict = f"in {len(beyond)} of {tested} cases{named}"
    verdict = verdict if len(rows) else "too few runs to tell"
    robust = _most_robust(found, rows) if "algorithm" in rows else {}
    return {"range": rows["range"].mean(), "beyond chance": verdict, **robust}


def _most_robust(found: Robustness, rows: pd.DataFrame) -> dict[str, Any]:
    """The method with the least spread, over the datasets on which all have one, if any."""
    problems = [rows[axis] for axis in found.rows if axis != "algorithm"] or rows.index * 0
    whole = rows.groupby(problems)["sd"].transform("size") == rows["algorithm"].nunique()
    rows = rows[whole].assign(failing=rows["failed"] / (rows["cells"] + rows["failed"]))
    spreads = rows.groupby("algorithm")[["sd", "sd_low", "sd_high", "failing"]].mean()
    spreads = spreads.sort_values("sd")
    if len(spreads) < 2 or math.isclose(*spreads["sd"][:2], rel_tol=1e-5):
        return {}
    method, first = spreads.index[0], spreads.iloc[0]
    if first["failing"] > spreads["failing"].min():
        method += ", where it does not fail"
    elif not first["sd_high"] < spreads["sd_low"][1:].min():
        method += ", though not clearly so"
    return {"most robust": method, "its sd": first["sd"], "next sd": spreads["sd"].iloc[1]}


def add_robustness(page: Page, study: Study, effects: pd.DataFrame) -> None:
    if effects.empty:
        return
    page.section("Robustness")
    notes = [
        "Range: the highest of the parameter's means less the lowest, on average over the cases: "
        "each method on each dataset. Beyond chance: more than the repeats explain (p < 0.05).",
        "The most robust method's means have the least standard deviation (sd)."
        * ("most robust" in effects),
        "If the method chooses k, its motifs of all widths compete, as in the READ paper, so a "
        "good width can make up for a poor setting. Elsewhere in this section you fix k."
        * any(found.runs.pooled_k for found in study.robustness.values()),
    ]
    if others := study.parameters[MOST_AXES:]:
        how = study.command("table robustness", over=others[0], by=study.over)
        notes.append(f"Not shown: {listing(others)}. For the first, run {how}")
    decimals = study.ranking.decimals if study.is_comparable else decimals_for(effects["range"])
    columns = [Column(x, y, decimals if y.dtype.kind == "f" else None) for x, y in effects.items()]
    title = f"How far each parameter moves the mean {study.label}"
    page.table(ResultTable(title, [Column("parameter", effects.index), *columns], notes))
    runs = {x.over: x.runs for name, x in study.robustness.items() if name in study.parameters}
    figures.add_profiles(page, study.cube, runs, study.label)
    if len(study.plain_axes) > 1:
        _add_heat_maps(page, study, *study.plain_axes[:2])
    for name, found in study.robustness.items():
        again = partial(study.command, "table robustness", over=given_name(found.over))
        title = f"How far {name} moves {study.label}"
        with page.folded(f"{title}: the numbers"):
            table = tabulate_robustness([found], again, decimals=decimals)
            study.show(page, table, title, again(by=study.over))
    if not study.is_provisional and (study.shares["share"].count("term") > 1).any():
        title = f"Shares of the variance of {study.label}"
        page.table(replace(tabulate_shares(study.shares), title=title))


def _add_heat_maps(page: Page, study: Study, rows: str, columns: str) -> None:
    runs, lower_is_better = study.runs, study.question.lower_is_better
    means = runs.mean(["algorithm", rows, columns])
    shown = runs.takes(rows) & runs.takes(columns) & means["runs"].values.any(axis=(1, 2))
    if not shown.any():
        return
    means = means.isel(algorithm=np.flatnonzero(shown)[:_MOST_HEAT_MAPS])
    caption = [
        f"The mean {study.label} at each {rows} and {columns}.",
        "Deeper blue is better." * (lower_is_better is not None),
        "`--sel` shows other methods." * int(shown.sum() > _MOST_HEAT_MAPS),
        "Only evenly spaced values are drawn." * (max(means.sizes.values()) > figures.MOST_TILES),
        "An asterisk marks a mean with runs missing." * bool(means["missing"].any()),
    ]
    figure = figures.heat_maps(means, rows, columns, study.label, bool(lower_is_better))
    page.figure(figure, f"heat maps of {study.label}", " ".join(caption))


def add_curves(page: Page, study: Study) -> None:
    """Results that are a curve in each run, such as a loss by epoch."""
    cube = study.cube
    inner = {name: inner_dims(cube, name) for name in measures(cube) if cube[name].size}
    curves = [name for name, dims in inner.items() if len(dims) == 1 and dims != ["candidate"]]
    if not (curves and study.has_metric):
        return
    page.section("Curves")
    drawn = [name for name in curves if not is_large(cube, name)][:_MOST_CURVES]
    for name in drawn:
        figures.add_profiles(page, cube, {free_name(*inner[name]): Runs.of(cube, name, None)}, name)
    if left_out := [name for name in curves if name not in drawn]:
        how = command("query", study.source, left_out[0], sel=study.options["sel"])
        page.text(f"Not drawn, to keep the report quick: {listing(left_out)}. See {how}")
