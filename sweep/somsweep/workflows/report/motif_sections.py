"""A report's sections on what was found: the leading motifs, their sites, and how runs agree."""

from typing import Any

import pandas as pd
import xarray as xr

from somcore.formats.bed import bed_row
from somcore.motifs.files import Motif, format_meme
from somsweep.analysis.leading_motifs import Leader
from somsweep.analysis.problems import methods_solving
from somsweep.engine.cube import rows
from somsweep.render.colours import GREY, colours_of
from somsweep.render.page import Page
from somsweep.render.page_parts import file_stem, lines, picture
from somsweep.render.sequence_figures import Box, site_track, small_logo
from somsweep.workflows.report.findings import MOST_LOGOS, Findings
from somsweep.workflows.report.tables import show
from somsweep.workflows.report.words import label_text
from somsweep.workflows.tables.agreement import tabulate_agreement

_MOST_SEQUENCES = 300
_MOST_SITES = 12  # Of one motif in one sequence.
_KNOWN = "known sites"
_STRANDS = {1: " (+)", -1: " (-)", 0: ""}


def add_motifs(page: Page, cube: xr.Dataset, findings: Findings) -> None:
    if not findings.leaders:
        return
    page.section("Motifs")
    notes = [
        "Runs whose first motifs share most of their sites count as finding the same motif, and "
        "the highest-scoring of them is shown. Known sites play no part in this choice."
    ]
    if (pairs := cube.sizes["dataset"] * len(methods_solving(cube, "motifs"))) > MOST_LOGOS:
        notes.append(
            f"The first {MOST_LOGOS} of {pairs:,} pairs of dataset and method; see `--sel`."
        )
    table = pd.DataFrame([_describe(page, leader) for leader in findings.leaders])
    page.table(table, "The motifs that most often come first", notes=notes)
    page.downloads([("these motifs (MEME)", "motifs.meme", _meme(findings.leaders))])
    for leading in findings.with_sites:
        _add_sites(page, cube.sel(dataset=leading[0].dataset), leading)
    if findings.agreement:
        table_of_shares = tabulate_agreement(findings.agreement)
        show(
            page,
            table_of_shares,
            "table agreement DIR",
            "Share of the first motif's sites that two runs agree on",
        )


def _describe(page: Page, leader: Leader) -> dict[str, Any]:
    name = f"logo {leader.dataset} {leader.method}"
    row = {
        "dataset": leader.dataset,
        "method": leader.method,
        "motif": page.logo(small_logo(leader.matrix), name, leader.consensus),
        "runs that rank it first": f"{leader.count:,} of {leader.done:,}",
        "sites": len(leader.sites),
    }
    if leader.f_measure is not None:
        row["F-measure"] = leader.f_measure
    labels = (f"{axis}\N{NO-BREAK SPACE}{label_text(x)}" for axis, x in leader.labels.items())
    return row | {"from the run with": ", ".join(labels)}


def _meme(found: list[Leader]) -> str:
    motifs = [
        Motif(
            f"{n}_{file_stem(f'{leader.dataset} {leader.method}')}",
            leader.matrix,
            len(leader.sites),
            leader.consensus,
        )
        for n, leader in enumerate(found, start=1)
    ]
    return format_meme(motifs)


def _add_sites(page: Page, dataset: xr.Dataset, leading: list[Leader]) -> None:
    """A table of one dataset's sequences, with the known sites and those of the leading motifs."""
    inputs = rows(dataset, "input")
    ids, lengths = inputs["id"].tolist(), inputs["length"].tolist()[:_MOST_SEQUENCES]
    columns = ["sequence", "start", "end", "strand"]
    tracks = {
        f"motif_{number}": sorted(leader.sites[columns].to_numpy(int).tolist())
        for number, leader in enumerate(leading, start=1)
    }
    bed = "".join(
        bed_row(ids[row], start, end, name, 0, strand)
        for name, sites in tracks.items()
        for row, start, end, strand in sites
    )
    colours = colours_of(tracks)
    legend = {
        f"{name}: {leader.consensus}": colours[name]
        for name, leader in zip(tracks, leading, strict=True)
    }
    if dataset.get("key_count", 0) > 0:
        tracks[_KNOWN] = rows(dataset, "key").assign(strand=0)[columns].to_numpy(int).tolist()
        colours[_KNOWN] = legend[_KNOWN] = GREY

    boxes: list[list[Box]] = [[] for _ in lengths]
    positions = {}
    for name, sites in tracks.items():
        listed: list[list[str]] = [[] for _ in lengths]
        for row, start, end, strand in sites:
            if row < len(lengths) and len(listed[row]) < _MOST_SITES:
                boxes[row].insert(0, Box(start, end, strand, colours[name]))  # The first on top.
                listed[row].append(f"{start + 1}-{end}{_STRANDS[strand]}")
        positions[name] = [lines(texts) for texts in listed]
    longest = max(lengths)
    drawn = [
        picture(site_track(n, longest, sites)) for n, sites in zip(lengths, boxes, strict=True)
    ]
    title = f"Sites that {leading[0].method} finds in {leading[0].dataset}"
    note = (
        "Positions count from 1 and include both ends. Forward sites are drawn above the line, and "
        f"reverse ones below. At most {_MOST_SITES} of a motif are shown in one sequence."
    )
    rest = "`somsweep export sites DIR` has every site."
    with page.folded(title):
        table = {"sequence": ids[: len(lengths)], f"map of {longest:,} bases": drawn} | positions
        page.table(
            pd.DataFrame(table), title, notes=[note], rest=rest, total=len(ids), legend=legend
        )
        page.downloads([("these sites (BED)", f"{file_stem(title)}.bed", bed)], rest)
