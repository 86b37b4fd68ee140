"""The page that ``discover`` writes: the finding, each motif's evidence, and its sites."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from somsweep.render.colours import colours_of
from somsweep.render.drawing import Figure
from somsweep.render.invocation import invocation
from somsweep.render.page import Page
from somsweep.render.sequence_figures import aligned_logos, logo
from somsweep.render.wording import counted
from somsweep.workflows.discover import figures
from somsweep.workflows.discover.result import Discovery
from somsweep.workflows.discover.site_table import add_site_table


def write_report(discovery: Discovery, path: Path, settings: Mapping[str, object] = {}) -> None:
    records, found = discovery.records, discovery.found
    lengths = np.array([len(letters) for letters in records.sequences])
    significant = [name for name, motif in found.items() if motif.significant]
    page = Page(f"Motifs in {Path(records.source).name}", counted(len(records), "sequence"))
    page.answer(discovery.verdict)
    if found:
        summary = discovery.summary().drop(columns="consensus")
        page.table(summary, "Motifs")
        for name in (shown := significant or list(found)[:1]):
            motif = found[name]
            page.section(name)
            page.figure(
                Figure([logo(motif.matrix), logo(motif.matrix[::-1, ::-1])]), f"{name} logo"
            )
            panels = [figures.position_histogram(motif.sites, lengths)]
            if discovery.peaks:
                panels = [figures.summit_histogram(discovery.peaks.summit_distances(motif.sites))]
            if len(discovery.support):
                panels.append(figures.support_bars(discovery.support[name]))
            if discovery.matches and (matches := discovery.matches[name]):
                rows = [(match.label, match.matrix, match.offset) for match in matches]
                panels.append(aligned_logos([(name, motif.matrix, 0), *rows]))
            page.figure(Figure(panels), f"{name} evidence")
            page.text(discovery.table.set_index("motif")["consensus"][name])
        page.section("Sites")
        add_site_table(page, discovery, colours_of(shown))
    page.code(invocation("discover"))
    page.write(path)
