"""The page that ``discover`` writes: the finding, each motif's evidence, and its sites."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from somcore.formats.text import some_of
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.files import Motif, format_meme
from somsweep.render.colours import colours_of
from somsweep.render.drawing import Drawing, Figure, shorten
from somsweep.render.invocation import invocation
from somsweep.render.page import Page
from somsweep.render.sequence_figures import aligned_logos, logo, small_logo
from somsweep.render.wording import counted, p_equals, p_value, percent
from somsweep.workflows.discover import figures
from somsweep.workflows.discover.answer import answer, centring, evidence, is_palindrome
from somsweep.workflows.discover.result import CENTRAL, Discovery
from somsweep.workflows.discover.site_table import add_site_table

if TYPE_CHECKING:
    from somcore.motifs.known.matching import Match

_MOST_IN_DETAIL = 20
_MOST_KNOWN_GROUPS = 50
_FILES = {"motifs.meme": "the motifs (MEME)", "sites.bed": "their sites (BED)"}
_BESIDE_THE_PAGE = "The files are in the folder that `somsweep discover` wrote."


def discovery_page(
    discovery: Discovery, files: Mapping[str, str], settings: Mapping[str, Any]
) -> Page:
    """``files`` is what `Discovery.files` gave, and ``settings`` the arguments of the search."""
    records, found = discovery.records, discovery.found
    lengths = np.array([len(letters) for letters in records.sequences])
    significant = [name for name, motif in found.items() if motif.significant]
    strands = "both strands" if discovery.both_strands else "the given strand"
    page = Page(
        f"Motifs in {Path(records.source).name}",
        f"{counted(len(records), 'sequence')}, {lengths.sum():,} bases, searched on {strands}",
    )
    page.answer(answer(discovery))
    if records.skipped:
        named = some_of(f"{record} ({why.reason})" for record, why in records.skipped.items())
        page.notice(f"{counted(len(records.skipped), 'record')} skipped: {named}")

    if significant:
        page.section("Motifs")
        _add_summary(page, discovery, significant, "Significant motifs")
        if discovery.shortfall:
            lead = (
                "With the guesses below, that makes" if len(found) > len(significant) else "That is"
            )
            page.text(lead, discovery.shortfall)
        page.downloads(
            [(label, name, files[name]) for name, label in _FILES.items()], _BESIDE_THE_PAGE
        )
        bed_lines = files["sites.bed"].splitlines(keepends=True)
        for name in significant[:_MOST_IN_DETAIL]:
            bed = "".join(line for line in bed_lines if line.split("\t")[3] == name)
            _add_motif(page, discovery, name, lengths, bed)
        if len(significant) > _MOST_IN_DETAIL:
            page.text(f"Only the first {_MOST_IN_DETAIL} are shown in detail; motifs.tsv has all.")
    _add_known(page, discovery)
    _add_set_aside(page, discovery)
    if guesses := [name for name in found if name not in significant]:
        page.section("Guesses")
        page.text(
            f"These are not findings: chance alone gives patterns as good (p is {SIGNIFICANT} or "
            "more). The output files list them too, for when you have other evidence."
        )
        with page.folded(f"Show {counted(len(guesses), 'guess', 'guesses')}"):
            _add_summary(page, discovery, guesses, "Guesses")
    if significant:
        page.section("Sites")
        add_site_table(page, discovery, colours_of(significant))
    _add_provenance(page, settings)
    return page


def _shares(discovery: Discovery, table: pd.DataFrame) -> dict[str, Iterable[str]]:
    return {
        "in input": list(map(percent, table["input_share"])),
        "in control" if discovery.controlled else "in shuffles": list(
            map(percent, table["control_share"])
        ),
        "fold": [f"{fold:,.1f}" for fold in table["fold"]],
    }


def _add_summary(page: Page, discovery: Discovery, names: list[str], title: str) -> None:
    table = discovery.table[discovery.table["motif"].isin(names)]
    logos = [
        page.logo(small_logo(discovery.found[name].matrix), f"{name} small logo", consensus)
        for name, consensus in zip(names, table["consensus"], strict=True)
    ]
    shown: dict[str, Any] = {
        "motif": names,
        "logo": logos,
        "p": list(map(p_value, table["p_value"])),
    }
    shown |= _shares(discovery, table)
    shown |= {"sites": table["sites"].tolist(), "found by": list(map(percent, table["support"]))}
    notes = [
        "In input: the share of the sequences with a site. Fold: how many times commoner it is "
        f"there than in {discovery.compared_with}. Found by: the share of the searches, each with "
        "other settings; a chance pattern can be found reliably too.",
        discovery.p_value_note,
    ]
    if table["central_p_value"].notna().any():
        shown["central"] = np.where(table["central_p_value"] < CENTRAL, "yes", "no")
        centre = "a peak's summit" if discovery.peaks else "the middle of the sequences"
        notes.append(
            f"Central: its sites gather at {centre} (p < {CENTRAL}), as those of the factor that "
            "was pulled down do."
        )
    if discovery.matches is not None:
        matches = (discovery.matches[name] for name in names)
        shown["looks like"] = [found[0].label if found else "" for found in matches]
    page.table(pd.DataFrame(shown), title, notes=notes, data=table)


def _add_motif(page: Page, discovery: Discovery, name: str, lengths: np.ndarray, bed: str) -> None:
    motif = discovery.found[name]
    consensus = discovery.table["consensus"].iloc[list(discovery.found).index(name)]
    page.heading(f"{name}: {consensus}")
    palindrome = discovery.both_strands and is_palindrome(motif.matrix)
    page.text(
        f"It has {counted(len(motif.sites), 'site')} in {evidence(discovery, name)} "
        f"({p_equals(motif.p_value)}).",
        centring(discovery, name),
        "It is a palindrome: it reads much the same on both strands, as the sites of a dimer do."
        * palindrome,
    )
    logos = [logo(motif.matrix, title="As reported")]
    if discovery.both_strands:
        logos.append(logo(motif.matrix[::-1, ::-1], title="Reverse complement"))
    page.figure(Figure(logos), f"{name} logo", "Taller letters are more conserved.")

    panels: list[Drawing]
    if discovery.peaks:
        panels = [figures.summit_histogram(discovery.peaks.summit_distances(motif.sites))]
    else:
        panels = [figures.position_histogram(motif.sites, lengths)]
    if len(discovery.support):
        panels.append(figures.support_bars(discovery.support[name]))
    caption = ""
    if discovery.matches and (matches := discovery.matches[name]):
        rows = [(_caption(match), match.matrix, match.offset) for match in matches]
        panels.append(
            aligned_logos([(f"{name}, over the known motifs most like it", motif.matrix, 0), *rows])
        )
        caption = "E is the number of matches this good that chance would give in the collection."
    page.figure(Figure(panels), f"{name} evidence", caption)
    written = Motif(name, motif.matrix, len(motif.sites), consensus, motif.p_value)
    meme = format_meme([written], discovery.composition, both_strands=discovery.both_strands)
    files = [("its matrix (MEME)", f"{name}.meme", meme), ("its sites (BED)", f"{name}.bed", bed)]
    page.downloads(files, _BESIDE_THE_PAGE)


def _caption(match: "Match") -> str:
    details = [match.known.taxon, "reversed" * (match.strand < 0), f"E = {match.e_value:.1g}"]
    return ", ".join(filter(None, [shorten(match.known.alias or match.known.name, 18), *details]))


def _add_known(page: Page, discovery: Discovery) -> None:
    if discovery.known is None or discovery.enriched is None:
        return
    page.section("Known motifs")
    enriched = discovery.known[discovery.known["q_value"] < SIGNIFICANT]
    groups = enriched.drop_duplicates("group_id")
    page.text(
        f"Of {counted(len(discovery.known), 'known motif')}, {len(enriched) or 'none'} "
        f"{'is' if len(enriched) < 2 else 'are'} commoner in the input than in "
        f"{discovery.compared_with} (q < {SIGNIFICANT}).",
        "Those that are alike share a row, under the most enriched."
        * (len(groups) < len(enriched)),
    )
    if groups.empty:
        return
    first = groups.iloc[:_MOST_KNOWN_GROUPS]
    motifs = [discovery.enriched[row].motif for row in first.index]
    members = enriched.groupby("group_id")["motif"].agg(list)
    shown = {
        "motif": [
            f"{name} ({taxon})" if taxon else name
            for name, taxon in zip(first["motif"], first["taxon"], strict=True)
        ],
        "logo": [page.logo(small_logo(m.matrix), f"known {m.name}", m.name) for m in motifs],
        "q": list(map(p_value, first["q_value"])),
        **_shares(discovery, first),
        "alike": [", ".join(dict.fromkeys(members[group][1:])) for group in first["group_id"]],
    }
    page.table(
        pd.DataFrame(shown),
        "Enriched known motifs",
        notes=["q: the share of false discoveries to expect among motifs at least this enriched."],
        data=discovery.known,
        rest="known.tsv has them all.",
        total=len(groups),
    )


def _add_set_aside(page: Page, discovery: Discovery) -> None:
    if not discovery.patterns:
        return
    page.section("Set aside")
    page.text("These patterns are enriched, but are not called motifs, each for the reason given.")
    table = discovery.set_aside
    logos = [
        page.logo(small_logo(pattern.matrix), f"set aside {consensus}", consensus)
        for pattern, consensus in zip(discovery.patterns, table["consensus"], strict=True)
    ]
    shown = {"logo": logos, "reason": table["reason"], **_shares(discovery, table)}
    page.table(pd.DataFrame(shown), "Patterns set aside", data=table, rest="See set_aside.tsv.")


def _add_provenance(page: Page, settings: Mapping[str, Any]) -> None:
    def worded(value: object) -> object:
        return value if isinstance(value, str | PathLike | int | float) else "given from Python"

    page.section("How this was made")
    page.code(invocation("discover"))
    page.definitions({name: worded(value) for name, value in settings.items() if value is not None})
