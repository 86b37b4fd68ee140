"""A report's sections on what was found: agreement, the leading motifs and their sites."""

from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from somsweep.analysis.leading_motifs import Leader, leaders
from somsweep.analysis.problems import methods_solving
from somsweep.engine.store.cube import rows
from somsweep.render.colours import GREY, colours_of
from somsweep.render.page import Page
from somsweep.render.page_parts import lines, picture
from somsweep.render.sequence_figures import Box, site_track, small_logo
from somsweep.workflows.report.map_sections import cell_name
from somsweep.workflows.report.metric_sections import show
from somsweep.workflows.report.study import Study
from somsweep.workflows.tables.agreement import tabulate_agreement

_MOST_LOGOS = 60
_MOST_SITE_MAPS = 2
_MOST_SEQUENCES = 300
_MOST_SITES = 12  # Of one motif in one sequence.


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
        "motif": page.logo(small_logo(matrix), name, leader.consensus),
        "first in cells": f"{leader.count}/{leader.done}",
        "sites": len(leader.sites),
    }
    if "f_measure" in cell:  # Against the factor that it matches best, where there are several.
        row["F"] = float(cell["f_measure"].isel(candidate=0).max())
    return row | {"from the cell": cell_name(cell, without=("dataset", "algorithm"))}


def _sites(page: Page, leading: list[Leader]) -> None:
    """A table of one dataset's sequences, with the known sites and those of the leading motifs."""
    cell = leading[0].cell
    inputs = rows(cell, "input")
    names = [
        f"motif {number}, {leader.consensus}" for number, leader in enumerate(leading, start=1)
    ]
    colours = colours_of(names)
    tracks = {name: leader.sites for name, leader in zip(names, leading, strict=True)}
    if cell.get("key_count", 0) > 0:
        tracks["known sites"], colours["known sites"] = rows(cell, "key").assign(strand=0), GREY
    lengths = inputs["length"][:_MOST_SEQUENCES].tolist()
    boxes: list[list[Box]] = [[] for _ in lengths]
    positions = {}
    for name, sites in tracks.items():
        listed: list[list[str]] = [[] for _ in lengths]
        for row, start, end, strand in (
            sites[["sequence", "start", "end", "strand"]].to_numpy(int).tolist()
        ):
            if row < len(lengths) and len(listed[row]) < _MOST_SITES:
                boxes[row].insert(0, Box(start, end, strand, colours[name]))  # The first on top.
                listed[row].append(f"{start + 1}-{end}" + {1: " (+)", -1: " (-)", 0: ""}[strand])
        positions[name.partition(",")[0]] = [lines(texts) for texts in listed]
    longest = max(lengths)
    drawn = [
        picture(site_track(length, longest, found))
        for length, found in zip(lengths, boxes, strict=True)
    ]
    table = {"sequence": inputs["id"][: len(lengths)].tolist(), f"map of {longest:,} bases": drawn}
    page.table(
        pd.DataFrame(table | positions),
        f"Sites that {cell['algorithm'].item()} finds in {cell['dataset'].item()}",
        notes=[
            "Positions count from 1 and include both ends. A site on the forward strand is drawn "
            f"above the line, and one on the reverse below. At most {_MOST_SITES} are shown."
        ],
        rest="`somsweep export sites` has every site.",
        total=len(inputs),
        legend=colours,
    )
