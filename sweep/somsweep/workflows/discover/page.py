"""The page that ``discover`` writes: the finding, each motif's evidence, and its sites."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from somcore.formats.text import some_of
from somcore.motifs.discovery.settings import SIGNIFICANT
from somsweep.render.colours import colours_of
from somsweep.render.drawing import Drawing, Figure, shorten
from somsweep.render.invocation import invocation
from somsweep.render.page import Page
from somsweep.render.sequence_figures import aligned_logos, logo, small_logo
from somsweep.render.wording import counted, p_equals, p_value, percent
from somsweep.workflows.discover import figures
from somsweep.workflows.discover.answer import (
    answer,
    centring,
    evidence,
    explained_letters,
    is_palindrome,
    overlap,
    trimmed_consensus,
)
from somsweep.workflows.discover.result import CENTRAL, Discovery, meme_text
from somsweep.workflows.discover.site_table import add_site_table

if TYPE_CHECKING:
    from somcore.motifs.known.matching import Match

_MOST_IN_DETAIL = 20
_MOST_KNOWN_GROUPS = 50
_BESIDE_THE_PAGE = "See motifs.meme and sites.bed in the folder that `somsweep discover` wrote."


def discovery_page(
    discovery: Discovery, files: Mapping[str, str], settings: Mapping[str, Any]
) -> Page:
    """``files`` is what `Discovery.files` gave, and ``settings`` the arguments of the search."""
    records, found = discovery.records, discovery.found
    lengths = np.array([len(letters) for letters in records.sequences])
    significant = [name for name, motif in found.items() if motif.significant]
    page = Page(f"Motifs in {Path(records.source).name}", _subtitle(discovery, lengths, settings))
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
        beds: dict[str, list[str]] = {name: [] for name in found}
        for line in files["sites.bed"].splitlines(keepends=True):
            beds[line.split("\t")[3]].append(line)
        if len(significant) > 1:
            _add_files(page, discovery, significant, beds)
        for name in significant[:_MOST_IN_DETAIL]:
            _add_motif(page, discovery, name, lengths, beds)
        if len(significant) > _MOST_IN_DETAIL:
            page.text(f"Only the first {_MOST_IN_DETAIL} are shown in detail; motifs.tsv has all.")
    _add_known(page, discovery)
    _add_set_aside(page, discovery)
    if guesses := [name for name in found if name not in significant]:
        page.section("Guesses")
        page.text(
            f"These are not findings: chance alone gives patterns as good (p is {SIGNIFICANT} or "
            "more). Their shares and folds flatter them, since each was fitted to these very "
            "sequences and may rest on the sites of a better motif. The output files list them "
            "too, for when you have other evidence."
        )
        with page.folded(counted(len(guesses), "guess", "guesses")):
            _add_summary(page, discovery, guesses, "Guesses")
    if significant:
        page.section("Sites")
        add_site_table(page, discovery, colours_of(significant))
    _add_provenance(page, settings)
    return page


def _subtitle(discovery: Discovery, lengths: np.ndarray, settings: Mapping[str, Any]) -> str:
    strands = "both strands" if discovery.both_strands else "the given strand"
    if not discovery.controlled:
        control = "Shuffles have the same letters in mixed order"
    elif settings.get("control") is None and discovery.peaks:
        control = "The control is nearby genome of like GC content"
    elif isinstance(path := settings.get("control"), str | PathLike):
        control = f"The control is {Path(path).name}"
    else:
        control = "The control was given with the sequences"
    noun = "peak" if discovery.peaks else "sequence"
    return (
        f"{counted(len(lengths), noun)}, {lengths.sum():,} bases, searched on {strands}. {control}."
    )


def _shares(discovery: Discovery, rows: Iterable[Any]) -> dict[str, list[str]]:
    """From motifs, or from the rows of a table with the same names."""
    control = "in control" if discovery.controlled else "in shuffles"
    rows = list(rows)
    return {
        "in input": [percent(row.input_share) for row in rows],
        control: [percent(row.control_share) for row in rows],
        "fold": [f"{row.fold:,.{int(row.fold < 10)}f}" for row in rows],
    }


def _add_files(
    page: Page, discovery: Discovery, names: list[str], beds: Mapping[str, list[str]]
) -> None:
    meme = meme_text(discovery, names)
    bed = "".join(line for name in names for line in beds[name])
    stem, matrices, sites = names[0], "its matrix", "its sites"
    if len(names) > 1:
        stem, matrices, sites = "significant", "these motifs", "their sites"
    page.downloads(
        [(f"{matrices} (MEME)", f"{stem}.meme", meme), (f"{sites} (BED)", f"{stem}.bed", bed)],
        _BESIDE_THE_PAGE,
    )


def _add_summary(page: Page, discovery: Discovery, names: list[str], title: str) -> None:
    table = discovery.table[discovery.table["motif"].isin(names)]
    logos = [
        page.logo(small_logo(discovery.found[name].matrix), f"{name} small logo", consensus)
        for name, consensus in zip(names, table["consensus"], strict=True)
    ]
    motifs = [discovery.found[name] for name in names]
    shown: dict[str, Any] = {"motif": names, "logo": logos}
    if discovery.matches and any(matches := [discovery.matches[name] for name in names]):
        shown["looks like"] = [_name(found[0]) if found else "" for found in matches]
    shown["p"] = [p_value(motif.p_value) for motif in motifs]
    shown |= _shares(discovery, motifs)
    shown["sites"] = [f"{len(motif.sites):,}" for motif in motifs]
    shown["found by"] = [percent(motif.support) for motif in motifs]
    notes = [
        "In input: the share of the sequences with a site. Fold: how many times commoner it is "
        f"there than in {discovery.compared_with}. Found by: the share of the searches, each with "
        "other settings; a chance pattern can be found reliably too.",
        discovery.p_value_note,
    ]
    if not table["control_share"].all():
        notes.append("Where no sequence of the control has a site, the fold counts half of one.")
    # Promoters of one length have a middle too, but nobody expects sites there.
    if (central := table["central_p_value"] < CENTRAL).any() or discovery.peaks:
        shown["central"] = np.where(central, "yes", "no")
        centre = "a peak's summit" if discovery.peaks else "the middle of the sequences"
        notes.append(
            f"Central: its sites gather at {centre} (p < {CENTRAL}), as those of the factor that "
            "was pulled down do."
        )
    page.table(pd.DataFrame(shown), title, notes=notes, data=table)


def _add_motif(
    page: Page, discovery: Discovery, name: str, lengths: np.ndarray, beds: Mapping[str, list[str]]
) -> None:
    motif = discovery.found[name]
    consensus = trimmed_consensus(discovery, name)
    page.heading(f"{name}: {consensus}")
    palindrome = discovery.both_strands and is_palindrome(motif.matrix)
    page.text(
        f"It has {counted(len(motif.sites), 'site')} in {evidence(discovery, name)} "
        f"({p_equals(motif.p_value)}).",
        centring(discovery, name),
        "It is a palindrome: it reads much the same on both strands, as the sites of a dimer do."
        * palindrome,
        overlap(discovery, name),
    )
    logos = [logo(motif.matrix, title="As reported")]
    if discovery.both_strands:
        logos.append(logo(motif.matrix[::-1, ::-1], title="Reverse complement"))
    caption = f"Taller letters are more conserved. {explained_letters(consensus)}"
    page.figure(Figure(logos), f"{name} logo", caption)
    _add_files(page, discovery, [name], beds)

    panels: list[Drawing]
    if discovery.peaks:
        panels = [figures.summit_histogram(discovery.peaks.summit_distances(motif.sites))]
    else:
        panels = [figures.position_histogram(motif.sites, lengths)]
    caption = ""
    if len(discovery.support):
        panels.append(figures.support_bars(discovery.support[name]))
        caption = "The search was repeated with several map sizes, motif widths and random starts."
    if discovery.matches and (matches := discovery.matches[name]):
        rows = [(_caption(match), match.matrix, match.offset) for match in matches]
        panels.append(
            aligned_logos([(f"{name}, over the known motifs most like it", motif.matrix, 0), *rows])
        )
        caption += " E is the number of matches this good that chance would give in the collection."
    page.figure(Figure(panels), f"{name} evidence", caption)


def _name(match: "Match") -> str:
    return shorten(match.known.alias or match.known.name, 18)


def _caption(match: "Match") -> str:
    details = [match.known.taxon, "reversed" * (match.strand < 0), f"E = {match.e_value:.1g}"]
    return ", ".join(filter(None, [_name(match), *details]))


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
        **_shares(discovery, first.itertuples()),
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
    shown = {"logo": logos, "reason": table["reason"], **_shares(discovery, discovery.patterns)}
    page.table(pd.DataFrame(shown), "Patterns set aside", data=table, rest="See set_aside.tsv.")


def _add_provenance(page: Page, settings: Mapping[str, Any]) -> None:
    def worded(value: object) -> object:
        return value if isinstance(value, str | PathLike | int | float) else "given from Python"

    page.section("How this was made")
    page.code(invocation("discover"))
    page.definitions({name: worded(value) for name, value in settings.items() if value is not None})
