"""The page's table of sequences, with each one's sites drawn and listed."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from somsweep.render.columns import Column
from somsweep.render.page import Page
from somsweep.render.page_parts import lines, picture
from somsweep.render.sequence_figures import Box, site_track
from somsweep.render.table import ResultTable
from somsweep.render.table_formats import format_delimited
from somsweep.workflows.discover.result import Discovery

_MOST_SEQUENCES = 5000
_MOST_LISTED = 8  # Sites of one sequence.
_MOST_DRAWN = 60


def add_site_table(page: Page, discovery: Discovery, colours: Mapping[str, str]) -> None:
    """A row for each sequence, with the sites of the motifs named in ``colours``."""
    records, peaks, noun = discovery.inputs.records, discovery.inputs.peaks, discovery.inputs.noun
    lengths = [len(letters) for letters in records.sequences[:_MOST_SEQUENCES]]
    # `Discovery.sites` lists the same sites in the same order, in the genome's coordinates.
    local = np.concatenate([motif.sites for motif in discovery.found.values()])
    wanted = (local["sequence"] < len(lengths)) & discovery.sites["motif"].isin(
        list(colours)
    ).to_numpy()
    order = np.flatnonzero(wanted)[np.argsort(local["start"][wanted], kind="stable")]
    named = discovery.sites.iloc[order]
    columns = (
        named[name].tolist() for name in ("motif", "sequence", "start", "end", "strand", "letters")
    )
    boxes: dict[int, list[Box]] = defaultdict(list)
    texts: dict[int, list[str]] = defaultdict(list)
    for (row, first, last, side), motif, contig, start, end, strand, letters in zip(
        local[order].tolist(), *columns, strict=True
    ):
        where = f"{contig}:" if peaks else ""
        boxes[row].append(Box(first, last, side, colours[motif]))
        texts[row].append(f"{motif} {where}{start + 1}-{end} ({strand}) {letters}")

    rows, longest = range(len(lengths)), max(lengths)
    names = records.ids[: len(lengths)]
    if peaks and noun == "peak":  # Their ids count from 0, unlike the sites beside them.
        windows = peaks.windows[: len(lengths)]
        names = tuple(window._replace(start=window.start + 1).id for window in windows)
    tracks = [site_track(lengths[row], longest, boxes[row][:_MOST_DRAWN]) for row in rows]
    shown = [
        Column("peak (from 1)" if noun == "peak" else noun, names),
        Column("sites", [len(boxes[row]) for row in rows]),
        Column(f"map of {longest:,} bases", list(map(picture, tracks))),
        Column(
            "motif, position (from 1), strand and letters",
            [lines(_first_few(texts[row])) for row in rows],
        ),
    ]
    notes = [
        "Positions count from 1 and include both ends, as in a genome browser; sites.bed and "
        "sites.tsv count from 0. Forward sites are drawn above the line, and reverse ones below."
    ]
    if max(map(len, boxes.values())) > _MOST_DRAWN:
        notes.append(f"Only a sequence's first {_MOST_DRAWN} sites are drawn.")
    page.table(
        ResultTable("Sites in each sequence", shown, notes),
        rest="sites.tsv and sites.bed have every site.",
        total=len(records),
        legend=colours,
        printed=False,
    )
    sites = discovery.sites[discovery.sites["motif"].isin(list(colours))].round({"confidence": 3})
    sites = sites.assign(start=sites["start"] + 1).rename(columns={"start": "start (from 1)"})
    page.downloads([("a row for each site (CSV)", "sites.csv", format_delimited(sites, ","))])


def _first_few(sites: list[str]) -> list[str]:
    if len(sites) <= _MOST_LISTED:
        return sites
    return [*sites[: _MOST_LISTED - 1], f"and {len(sites) - _MOST_LISTED + 1:,} more in sites.tsv"]
