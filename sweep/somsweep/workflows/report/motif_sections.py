"""A report's sections on what was found: agreement, the leading motifs and their sites."""

from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from somsweep.analysis.leading_motifs import Leader, leaders
from somsweep.analysis.problems import methods_solving
from somsweep.engine.store.cube import rows
from somsweep.render.figure_style import shorten
from somsweep.render.page import Page
from somsweep.render.sequence_figures import logo, site_map
from somsweep.workflows.report.map_sections import cell_name
from somsweep.workflows.report.metric_sections import show
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.agreement import tabulate_agreement

_MOST_LOGOS = 60
_MOST_SITE_MAPS = 2


def add(page: Page, study: Study, cell: xr.Dataset | None) -> None:
    if study.agreement:
        page.section("Agreement")
        show(page, tabulate_agreement(study.agreement))
    if study.has_sites and cell and methods_solving(cell, "motifs"):
        _motifs(page, study.cube, cell)


def _motifs(page: Page, cube: xr.Dataset, chosen: xr.Dataset) -> None:
    pairs = list(product(cube["dataset"].values, methods_solving(cube, "motifs")))
    each = 3 if len(pairs) <= 4 else 1
    listed = [leader for pair in pairs[:_MOST_LOGOS] for leader in leaders(cube, *pair, each)]
    if not listed:
        return
    page.section("Motifs")
    notes = [
        "Cells whose first motifs share most of their sites form a group, which is shown by its "
        "highest-scoring motif. No answer key is used to choose them."
    ]
    if len(pairs) > _MOST_LOGOS:
        notes.append(f"Of {len(pairs):,} pairs of dataset and method, the first {_MOST_LOGOS}.")
    table = pd.DataFrame([_describe(page, leader) for leader in listed])
    page.table(table, title="The motifs that most often come first", notes=notes)
    datasets = list(dict.fromkeys([chosen["dataset"].item(), *cube["dataset"].values]))
    for dataset in datasets[:_MOST_SITE_MAPS]:
        if leading := leaders(cube, dataset, chosen["algorithm"].item()):
            _sites(page, leading)


def _describe(page: Page, leader: Leader) -> dict[str, Any]:
    cell = leader.cell
    dataset, method = cell["dataset"].item(), cell["algorithm"].item()
    matrix = leader.matrix
    name = f"logo {dataset} {method}"
    row = {
        "dataset": dataset,
        "algorithm": method,
        "motif": page.image(logo(matrix, small=True), name, raster=len(matrix) > 24),
        "first in cells": f"{leader.count}/{leader.done}",
        "sites": len(leader.sites),
    }
    if "f_measure" in cell:  # Against the factor that it matches best, where there are several.
        row["F"] = float(cell["f_measure"].isel(candidate=0).max())
    return row | {"from the cell": cell_name(cell, without=("dataset", "algorithm"))}


def _sites(page: Page, leading: list[Leader]) -> None:
    cell = leading[0].cell
    dataset, inputs = cell["dataset"].item(), rows(cell, "input")
    tracks = {
        f"{number}. {shorten(own.consensus, 23)} ({own.count}/{own.done})": own.sites
        for number, own in enumerate(leading, start=1)
    }
    key = rows(cell, "key") if cell.get("key_count", 0) > 0 else None
    page.heading(f"Sites in {dataset}")
    page.figure(
        site_map(list(inputs["id"]), inputs["length"], tracks, key, limit=30),
        f"sites {dataset}",
        f"The leading motifs of {cell['algorithm'].item()}, with the cells in which each comes "
        "first. Sites on the forward strand lie above the line, and those on the reverse below.",
    )
