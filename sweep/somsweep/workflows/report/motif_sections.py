"""A report's sections on what was found: the leading motifs, their sites, and how runs agree."""

from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple, Self

import xarray as xr

from somcore.formats.bed import bed_row
from somcore.motifs.files import format_meme
from somsweep.analysis.cells import has_results, methods_solving
from somsweep.analysis.site_agreement import Leader, agreement_and_leaders
from somsweep.engine.cube import rows
from somsweep.render.colours import GREY, colours_of
from somsweep.render.columns import Column
from somsweep.render.page import Page
from somsweep.render.page_parts import file_stem, lines, picture
from somsweep.render.sequence_figures import Box, site_track, small_logo
from somsweep.render.table import ResultTable
from somsweep.workflows.report.study import Study, setting_name
from somsweep.workflows.tables.agreement import tabulate_agreement
from somsweep.workflows.tables.parts import command

_MOST_PAIRS = 60  # Of a dataset and a method.
_MOST_PAIRS_IN_FULL = 4  # With more, each lists one motif.
_MOST_LEADERS = 3  # Of one pair.
_MOST_SITE_TABLES = 2
_MOST_SEQUENCES = 300
_MOST_SITES = 12  # Of one motif in one sequence.
_KNOWN = "known sites"
_STRANDS = {1: " (+)", -1: " (-)", 0: ""}


class FoundMotifs(NamedTuple):
    """The motifs that most often come first: those listed, and those of each site table."""

    listed: list[Leader]
    with_sites: list[list[Leader]]
    agreement: xr.Dataset

    @classmethod
    def of(cls, cube: xr.Dataset, chosen: xr.Dataset | None) -> Self:
        """Sites are shown for the ``chosen`` cell's method, and first for its dataset."""
        if not has_results(cube, "motifs"):
            return cls([], [], xr.Dataset())
        datasets, shown = cube["dataset"].values, []
        pairs = list(islice(product(datasets, methods_solving(cube, "motifs")), _MOST_PAIRS))
        each = _MOST_LEADERS if len(pairs) <= _MOST_PAIRS_IN_FULL else 1
        if chosen is not None and has_results(chosen, "motifs"):
            in_order = list(dict.fromkeys([chosen["dataset"].item(), *datasets]))
            shown = [(name, chosen["algorithm"].item()) for name in in_order[:_MOST_SITE_TABLES]]
        most = dict.fromkeys(pairs, each) | dict.fromkeys(shown, _MOST_LEADERS)
        agreement, leaders = agreement_and_leaders(cube, most)
        listed = [leader for pair in pairs for leader in leaders[pair][:each]]
        return cls(listed, [leaders[pair] for pair in shown if leaders[pair]], agreement)


def add_motifs(page: Page, study: Study, found: FoundMotifs) -> None:
    cube = study.cube
    if not found.listed:
        return
    page.section("Motifs")
    notes = [
        "Runs whose first motifs share most of their sites count as finding the same motif, and "
        "the highest-scoring of them is shown. Known sites play no part in this choice."
    ]
    if (pairs := cube.sizes["dataset"] * len(methods_solving(cube, "motifs"))) > _MOST_PAIRS:
        notes.append(
            f"The first {_MOST_PAIRS} of {pairs:,} pairs of dataset and method; see `--sel`."
        )
    columns = _leader_columns(page, found.listed)
    page.table(ResultTable("The motifs that most often come first", columns, notes))
    page.downloads([("these motifs (MEME)", "motifs.meme", _meme(found.listed))])
    rest = f"{command('export sites', study.source)} has every site."
    for leading in found.with_sites:
        _add_sites(page, cube.sel(dataset=leading[0].dataset), leading, rest)
    if found.agreement["agreement"].count():
        title = "Share of the first motif's sites that two runs agree on"
        how = command("table agreement", study.source, sel=study.options["sel"])
        study.show(page, tabulate_agreement(found.agreement), title, how)


def _leader_columns(page: Page, found: list[Leader]) -> list[Column]:
    logos = [
        page.logo(small_logo(x.motif.matrix), f"logo {x.dataset} {x.method}", x.motif.consensus)
        for x in found
    ]
    scores = [leader.f_measure for leader in found]
    return [
        Column("dataset", [leader.dataset for leader in found]),
        Column("algorithm", [leader.method for leader in found]),
        Column("motif", logos),
        Column("first in", [leader.count for leader in found], ",", group="cells"),
        Column("of", [leader.done for leader in found], ",", group="cells"),
        Column("sites", [len(leader.sites) for leader in found], ","),
        *[Column("F-measure", scores, 3)] * any(score is not None for score in scores),
        Column("from the run with", [setting_name(leader.labels) for leader in found]),
    ]


def _meme(found: list[Leader]) -> str:
    names = [file_stem(f"{number} {x.dataset} {x.method}") for number, x in enumerate(found, 1)]
    return format_meme([replace(x.motif, name=name) for name, x in zip(names, found, strict=True)])


def _add_sites(page: Page, dataset: xr.Dataset, leading: list[Leader], rest: str) -> None:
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
        f"{name}: {leader.motif.consensus}": colours[name]
        for name, leader in zip(tracks, leading, strict=True)
    }
    if dataset.get("key_count", 0) > 0:
        tracks[_KNOWN] = rows(dataset, "key").assign(strand=0)[columns].to_numpy(int).tolist()
        colours[_KNOWN] = legend[_KNOWN] = GREY

    boxes: list[list[Box]] = [[] for _ in lengths]
    positions = []
    for name, sites in tracks.items():
        listed: list[list[str]] = [[] for _ in lengths]
        for row, start, end, strand in sites:
            if row < len(lengths) and len(listed[row]) < _MOST_SITES:
                boxes[row].insert(0, Box(start, end, strand, colours[name]))  # The first on top.
                listed[row].append(f"{start + 1}-{end}{_STRANDS[strand]}")
        positions.append(Column(name, list(map(lines, listed)), group="positions (from 1)"))
    longest = max(lengths)
    drawn = [
        picture(site_track(n, longest, sites)) for n, sites in zip(lengths, boxes, strict=True)
    ]
    title = f"Sites that {leading[0].method} finds in {leading[0].dataset}"
    note = (
        "Positions include both ends. Forward sites are drawn above the line, and "
        f"reverse ones below. At most {_MOST_SITES} of a motif are shown in one sequence."
    )
    labels = [Column("sequence", ids[: len(lengths)]), Column(f"map of {longest:,} bases", drawn)]
    table = ResultTable(title, labels + positions, [note])
    with page.folded(title):
        page.table(table, rest=rest, total=len(ids), legend=legend, printed=False)
        page.downloads([("these sites (BED, from 0)", f"{file_stem(title)}.bed", bed)], rest)
