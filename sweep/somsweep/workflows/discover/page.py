"""The page that ``discover`` writes: the finding, each motif's evidence, and its sites."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from somcore.formats.text import some_of
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.known.matching import Match
from somsweep.render.colours import colours_of
from somsweep.render.drawing import Drawing, Figure, shorten
from somsweep.render.page import Page
from somsweep.render.sequence_figures import aligned_logos, logo
from somsweep.render.wording import counted, p_equals
from somsweep.workflows.discover import figures
from somsweep.workflows.discover.answer import (
    answer,
    centring,
    explained_letters,
    is_palindrome,
    overlap,
    shares,
)
from somsweep.workflows.discover.result import Discovery, meme_text
from somsweep.workflows.discover.site_table import add_site_table
from somsweep.workflows.inputs import Inputs, is_path
from somsweep.workflows.known import letters_of, name_of

_MOST_IN_DETAIL = 20
_BESIDE_THE_PAGE = "See motifs.meme and sites.bed in the folder that `somsweep discover` wrote."


def discovery_page(
    discovery: Discovery, files: Mapping[str, str], control: object, folder: Path
) -> Page:
    """``files`` is what `Discovery.files` gave, and ``control`` the argument of that name."""
    records, found, summary = discovery.inputs.records, discovery.found, discovery.summary
    # The page has a table for each verdict.
    summary = replace(summary, columns=[x for x in summary.columns if x.heading != "verdict"])
    lengths = np.array([len(letters) for letters in records.sequences])
    significant = [name for name, motif in found.items() if motif.significant]
    strands = "both strands" if discovery.search.both_strands else "the given strand"
    subtitle = f"{counted(len(lengths), discovery.inputs.noun)}, {lengths.sum():,} bases, searched "
    subtitle += f"on {strands}. {_control(discovery.inputs, control)}."
    page = Page(f"Motifs in {Path(records.source).name}", subtitle)
    page.answer(answer(discovery, folder))
    page.text(*discovery.remarks)
    if records.skipped:
        named = some_of(f"{record} ({why.reason})" for record, why in records.skipped.items())
        page.notice(f"{counted(len(records.skipped), 'record')} skipped: {named}")

    if significant:
        page.section("Motifs")
        page.table(replace(summary.take(slice(len(significant))), title="Significant motifs"))
        beds: dict[str, list[str]] = {name: [] for name in found}
        for line in files["sites.bed"].splitlines(keepends=True):
            beds[line.split("\t")[3]].append(line)
        if len(significant) > 1:
            _add_files(page, discovery, significant, beds)
        for name in significant[:_MOST_IN_DETAIL]:
            _add_motif(page, discovery, name, lengths, beds)
        if len(significant) > _MOST_IN_DETAIL:
            page.text(f"Only the first {_MOST_IN_DETAIL} are shown in detail; motifs.tsv has all.")
    if discovery.compared:
        discovery.compared.add_to(page)
    if discovery.patterns:
        page.section("Set aside")
        page.text("These patterns are not called motifs, each for the reason given.")
        page.table(discovery.set_aside_summary, rest="See set_aside.tsv.")
    if guesses := [name for name in found if name not in significant]:
        page.section("Guesses")
        page.text(
            f"These are not findings: chance alone gives patterns as good (p is {SIGNIFICANT} or "
            "more). Their shares and folds flatter them, since each was fitted to these very "
            "sequences and may rest on the sites of a better motif. The output files list them "
            "too, for when you have other evidence."
        )
        with page.folded(counted(len(guesses), "guess", "guesses")):
            page.table(replace(summary.take(slice(len(significant), None)), title="Guesses"))
    if significant:
        page.section("Sites")
        add_site_table(page, discovery, colours_of(significant))
    return page


def _control(inputs: Inputs, given: object) -> str:
    if not inputs.control:
        return "Shuffles have the same letters in mixed order"
    if given is not None:
        return f"The control is {Path(given).name if is_path(given) else 'the one that was given'}"
    if inputs.peaks and inputs.control is inputs.peaks.control:
        return "The control is nearby genome of like GC content"
    return f"The control is the other {inputs.noun}s"


def _add_files(
    page: Page, discovery: Discovery, names: list[str], beds: Mapping[str, list[str]]
) -> None:
    meme = meme_text(discovery, names)
    bed = "".join(line for name in names for line in beds[name])
    stem, matrices, sites = names[0], "its matrix", "its sites"
    if len(names) > 1:
        stem, matrices, sites = "significant", "these motifs", "their sites"
    page.downloads(
        [
            (f"{matrices} (MEME)", f"{stem}.meme", meme),
            (f"{sites} (BED, from 0)", f"{stem}.bed", bed),
        ],
        _BESIDE_THE_PAGE,
    )


def _add_motif(
    page: Page, discovery: Discovery, name: str, lengths: np.ndarray, beds: Mapping[str, list[str]]
) -> None:
    motif, peaks = discovery.found[name], discovery.inputs.peaks
    letters, both_strands = letters_of(motif.motif), discovery.search.both_strands
    consensus = motif.motif.alias
    page.heading(f"{name}: {consensus}")
    palindrome = both_strands and is_palindrome(motif.matrix)
    page.text(
        f"It has {counted(len(motif.sites), 'site')} in {shares(discovery, name)} "
        f"({p_equals(motif.p_value)}).",
        centring(discovery, name),
        "It is a palindrome: it reads much the same on both strands, as the sites of a dimer do."
        * palindrome,
        overlap(discovery, name),
    )
    logos = [logo(motif.matrix, letters, title="As reported")]
    if both_strands:
        logos.append(logo(motif.matrix[::-1, ::-1], title="Reverse complement"))
    caption = f"Taller letters are more conserved. {explained_letters(consensus, letters)}"
    page.figure(Figure(logos), f"{name} logo", caption)
    _add_files(page, discovery, [name], beds)

    panels: list[Drawing]
    if peaks:
        landmark = "the summit" if discovery.inputs.noun == "peak" else "the gene's start"
        panels = [figures.distance_histogram(peaks.summit_distances(motif.sites), landmark)]
    else:
        panels = [figures.position_histogram(motif.sites, lengths)]
    caption = ""
    if discovery.compared and (matches := discovery.compared.matches[name]):
        rows = [(_caption(match), match.matrix, match.offset) for match in matches]
        own = f"{name}, over the known motifs most like it", motif.matrix, 0
        panels.append(aligned_logos([own, *rows], letters))
        caption = "E is the number of matches this good that chance would give in the collection."
    page.figure(Figure(panels), f"{name} evidence", caption)


def _caption(match: Match) -> str:
    details = [match.known.taxon, "reversed" * (match.strand < 0), f"E = {match.e_value:.1g}"]
    return ", ".join(filter(None, [shorten(name_of(match.known), 18), *details]))
