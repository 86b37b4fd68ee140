"""The page that ``discover`` writes."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from somsweep.render.figure_style import COLOURS, FAINT, PAGE_WIDTH, shorten, styled
from somsweep.render.page import Page
from somsweep.render.sequence_figures import logo, site_map
from somsweep.workflows.discover.result import Discovery

_MOST_BARS = 30


def write_report(discovery: Discovery, path: Path) -> None:
    records, found = discovery.records, discovery.found
    lengths = np.array([len(letters) for letters in records.sequences])
    significant = [name for name, motif in found.items() if motif.significant]
    page = Page("Discovered motifs", Path(records.source).name)
    if significant:
        page.findings([discovery.verdict])
    else:
        page.notice(discovery.verdict)
    page.facts(
        {
            "sequences": f"{len(records):,}",
            "bases": f"{lengths.sum():,}",
            "cells combined": f"{len(discovery.cells):,}",
            "compared with": "a control" if discovery.controlled else "a Markov model",
        }
    )
    if found:
        _add_summary(page, discovery)
        # Guesses are shown in full only where there is nothing better.
        for name in (shown := significant or list(found)[:1]):
            _add_motif(page, discovery, name, lengths)
        page.section("Sites")
        page.figure(
            site_map(records.ids, lengths, {name: found[name].sites for name in shown}),
            "sites along the sequences",
            "Sites on the forward strand lie above the line. sites.bed has them all.",
        )
    page.write(path)


def _add_summary(page: Page, discovery: Discovery) -> None:
    summary = discovery.summary().rename(columns={"p_value": "p-value"}).drop(columns="consensus")
    logos = [
        page.image(logo(motif.matrix, small=True), f"{name} small logo")
        for name, motif in discovery.found.items()
    ]
    summary.insert(1, "logo", np.array(logos, object))
    page.table(
        summary,
        notes=[
            "Support is the share of cells that found the motif. It tells how little the answer "
            "depends on the settings; a chance pattern can be found reliably too.",
            "The p-value bounds the chance of this much evidence for any motif at all in sequences "
            "that have none, so it allows for the whole search.",
        ],
    )


def _add_motif(page: Page, discovery: Discovery, name: str, lengths: np.ndarray) -> None:
    motif, row = discovery.found[name], discovery.summary().set_index("motif").loc[name]
    page.section(f"{name}: {row['consensus']}" + ("" if motif.significant else " (a guess)"))
    page.text(
        f"{len(motif.sites):,} sites in {row['sequences']} sequences, "
        f"p \N{LESS-THAN OR EQUAL TO} {row['p_value']}. "
        f"Found by {motif.found_by.sum():,} of {len(motif.found_by):,} cells."
    )
    with page.row():
        page.figure(logo(motif.matrix), f"{name} logo")
        if discovery.both_strands and len(motif.matrix) <= 14:
            page.figure(logo(motif.matrix[::-1, ::-1]), f"{name} reversed", "Reverse complement")
    with page.row():
        if len(discovery.support):
            caption = "The share of cells that found it, by each setting."
            page.figure(_support_bars(discovery.support[name]), f"{name} support", caption)
        if discovery.peaks:
            from somsweep.workflows.discover.figures import summit_histogram

            figure = summit_histogram(discovery.peaks.summit_distances(motif.sites))
        else:
            figure = _positions(motif.sites, lengths)
        page.figure(figure, f"{name} positions", "Where its sites lie.")
    if discovery.matches and (matches := discovery.matches[name]):
        from somsweep.workflows.discover.figures import aligned_logos

        page.figure(
            aligned_logos(name, motif.matrix, matches),
            f"{name} matches",
            "E is the number of matches this good that chance would give in the collection. "
            "Related factors share a motif.",
        )


@styled
def _support_bars(shares: pd.Series) -> Figure:
    by_axis = {axis: own[:_MOST_BARS] for axis, own in shares.groupby(level="axis", sort=False)}
    widths = [len(own) + 0.5 for own in by_axis.values()]
    crowded = sum(widths) > 12
    figure = Figure((PAGE_WIDTH if crowded else PAGE_WIDTH / 2.1, 1.9))
    panels = figure.subplots(1, len(by_axis), sharey=True, squeeze=False, width_ratios=widths)[0]
    for axes, (axis, own) in zip(panels, by_axis.items(), strict=True):
        places = range(len(own))
        labels = [shorten(label, 10) for label in own.index.get_level_values("label")]
        axes.bar(places, 1, color=FAINT)
        axes.bar(places, own, color=COLOURS[0])
        axes.set_xticks(places, labels, fontsize=7.5, rotation=90 if sum(widths) > 24 else 0)
        axes.set(xlabel=shorten(axis), ylim=(0, 1))
        axes.tick_params(length=0)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_yticks([0, 0.5, 1])
    return figure


@styled
def _positions(sites: np.ndarray, lengths: np.ndarray) -> Figure:
    middles = (sites["start"] + sites["end"]) / 2
    if lengths.min() == lengths.max():
        places, end, label = middles, lengths[0], "position (bp)"
    else:
        places, end = 100 * middles / lengths[sites["sequence"]], 100
        label = "position (% of the sequence's length)"
    figure = Figure((PAGE_WIDTH / 2.1, 1.9))
    axes = figure.subplots()
    counts, edges = np.histogram(places, 40 if len(sites) >= 400 else 15, (0, end))
    axes.stairs(counts, edges, fill=True, color=COLOURS[0])
    axes.set(xlabel=label, ylabel="sites", xlim=(0, end))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure
