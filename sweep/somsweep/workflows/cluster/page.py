"""The page that ``cluster`` writes: the clusters, their map, and every sequence."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from somcore.formats.text import some_of
from somsweep.render.drawing import Figure
from somsweep.render.invocation import invocation
from somsweep.render.page import MOST_ROWS, Page
from somsweep.render.page_parts import Rich, coloured, download_link
from somsweep.render.sequence_figures import letter_heights, small_logo
from somsweep.render.wording import counted, percent
from somsweep.workflows.cluster import figures
from somsweep.workflows.cluster.answer import STABLE, answer
from somsweep.workflows.cluster.result import Clustering
from somsweep.workflows.cluster.tables import commonest

_LOGO_COLUMNS = 24
_MOST_LOGOS = 60
_MOST_NAME_BYTES = 300_000  # For the lists of each cluster's members.
_NO_CLUSTER = "none"


def family_page(result: Clustering) -> Page:
    records = result.records
    page = Page(f"Families in {Path(records.source).name}", _subtitle(result))
    page.answer(answer(result))
    if records.skipped:
        named = some_of(f"{record} ({why.reason})" for record, why in records.skipped.items())
        page.notice(f"{counted(len(records.skipped), 'record')} skipped: {named}")
    if (result.assignments["cluster"] >= 0).any():
        _add_clusters(page, result)
        _add_map(page, result)
        _add_levels(page, result)
    _add_sequences(page, result)
    _add_details(page, result)
    return page


def _subtitle(result: Clustering) -> str:
    lengths = sorted(map(len, result.records.sequences))
    extent = " to ".join(f"{length:,}" for length in dict.fromkeys([lengths[0], lengths[-1]]))
    unit = {"dna": "bases", "protein": "residues"}.get(result.records.alphabet, "letters")
    text = f"{counted(len(lengths), 'sequence')} of {extent} {unit}"
    if "strand" in result.assignments and (turned := (result.assignments["strand"] == "-").sum()):
        text += f". {turned:,} fit best as their reverse complement, and were read that way."
    return text


def _conserved_stretch(page: Page, result: Clustering, node: int, name: str) -> Rich:
    """A logo of the columns of a node's model that hold the most information."""
    emissions, letters = result.family_map.emissions(node), result.family_map.neurons.letters
    width = min(_LOGO_COLUMNS, len(emissions))
    first = int(
        np.convolve(letter_heights(emissions).sum(axis=1), np.ones(width), "valid").argmax()
    )
    consensus = result.neurons["consensus"].iloc[node][first : first + width]
    return page.logo(small_logo(emissions[first : first + width], letters), name, consensus)


def _add_clusters(page: Page, result: Clustering) -> None:
    assignments = result.assignments
    rows: list[dict[str, Any]] = []
    ids, scores, nodes = (assignments[column].to_numpy() for column in ("id", "score", "neuron"))
    stability = assignments["stability"].to_numpy()
    can_list = sum(map(len, ids)) <= _MOST_NAME_BYTES
    for number, members in assignments.groupby("cluster").indices.items():
        if number < 0:
            continue
        row: dict[str, Any] = {
            "cluster": coloured(number, figures.cluster_colour(number)),
            "sequences": f"{len(members):,}",
            "stability": f"{stability[members].mean():.2f}".replace("nan", "-"),
        }
        if "given_label" in assignments:
            row["your labels"] = commonest(assignments["given_label"].iloc[members])
        row["best fit"] = ids[members[scores[members].argmax()]]
        fullest = int(np.bincount(nodes[members]).argmax())
        has_logo = len(rows) < _MOST_LOGOS
        row["most conserved stretch"] = (
            _conserved_stretch(page, result, fullest, f"cluster {number}") if has_logo else ""
        )
        if can_list:
            link = download_link("names", f"cluster_{number}.txt", "\n".join([*ids[members], ""]))
            row["save"] = Rich(f'<span class="save">{link}</span>', "", 0)
        rows.append(row)
    page.section("Clusters")
    notes = [
        "Stability is 1 if a cluster has the same members on every map that was trained, and near "
        "0 if they scatter (the mean Jaccard index). The best fit has the highest score."
    ]
    if "given_label" in assignments:
        notes.append("Your labels: the commonest, each followed by its number of sequences.")
    page.table(
        pd.DataFrame(rows), "The clusters, largest first", notes=notes, rest="See assignments.tsv."
    )
    page.downloads([("the tree of clusters (Newick)", "clusters.nwk", result.tree)])


def _add_map(page: Page, result: Clustering) -> None:
    page.section("Map")
    page.text(
        "Each tile is a node of the map: one model, which stands for the sequences that fit it "
        "best. Similar models lie side by side. Lines part the clusters, and a number on a tile "
        "is its cluster's."
    )
    maps = figures.Maps(result.family_map.lattice, result.neurons)
    panels = [maps.by_cluster()]
    legend: dict[str, str] = {}
    caption = "The clusters have their colours from the table, and a grey tile is empty."
    if "given_label" in result.assignments:
        labelled, legend = maps.by_label()
        panels.append(labelled)
        caption += " The second map, which the legend is for, has each node's commonest label."
    page.figure(Figure(panels, legend), "map of clusters", caption)
    page.figure(
        Figure([maps.by_count(), maps.by_distance(result.family_map.distances)]),
        "map of counts and differences",
        "The same map, with the clusters' borders in orange. The difference is 0 between nodes "
        "that fit the same sequences, and large between families.",
    )


def _add_levels(page: Page, result: Clustering) -> None:
    levels = result.levels
    families = levels[levels["level"] == "family"].set_index("number")
    subfamilies = levels[levels["level"] == "subfamily"].sort_values(["family", "number"])
    if len(subfamilies) <= len(families) and result.lead != "clusters":
        return
    if len(families) == 1 and result.lead == "subfamilies":  # The clusters' table says it all.
        return
    page.section("Families and subfamilies")
    page.text(
        f"The sequences form {counted(len(families), 'family', 'families')} and, at a finer level, "
        f"{counted(len(subfamilies), 'subfamily', 'subfamilies')}.",
        f"The clusters above are the {result.lead}, which the maps support better."
        * (result.lead != "clusters"),
    )
    parents = families.reindex(subfamilies["family"])
    shown = {
        ("family", "number"): subfamilies["family"],
        ("family", "sequences"): parents["sequences"],
        ("family", "stability"): parents["stability"],
        **{("subfamily", name): subfamilies[name] for name in ("number", "sequences", "stability")},
    }
    table = pd.DataFrame({name: column.to_numpy() for name, column in shown.items()})
    if "given_label" in result.assignments:
        labels = dict(list(result.assignments.groupby("subfamily")["given_label"]))
        table["subfamily", "your labels"] = [commonest(labels[n]) for n in subfamilies["number"]]
    page.table(
        table, "Each subfamily, beside its family", data=levels, rest="levels.tsv has them all."
    )


def _doubts(assignments: pd.DataFrame) -> dict[str, pd.Series]:
    """For each word of doubt, the sequences to which it applies."""
    placed = assignments["cluster"] >= 0
    doubts = {
        "unplaced": ~placed,
        "faint": assignments["belongs"] == "maybe",
        "unstable": placed & (assignments["stability"] < STABLE),
    }
    if "given_label" in assignments:
        given = assignments["given_label"]
        doubts["mismatch"] = (
            assignments["confidence"].notna() & given.notna() & (assignments["label"] != given)
        )
    return doubts


def _add_sequences(page: Page, result: Clustering) -> None:
    assignments, doubts = result.assignments, _doubts(result.assignments)
    page.section("Sequences")
    if not doubts["unplaced"].all():
        page.text("Search for a name or a word of doubt, or type cluster=0 to list a cluster.")
    shown = pd.DataFrame({"name": assignments["id"]})
    levels = [
        level
        for level in ("family", "subfamily")
        if assignments[level].max() > 0 and not assignments[level].equals(assignments["cluster"])
    ]
    for level in ("cluster", *levels):
        shown[level] = assignments[level].astype(str).where(assignments[level] >= 0, _NO_CLUSTER)
    words = np.full(len(assignments), "", object)
    for word, applies in doubts.items():
        words[applies.to_numpy()] += f"{word} "
    shown["doubt"] = [text.strip() for text in words]
    headings = {
        "strand": "strand",
        "score": "score",
        "stability": "stability",
        "given_label": "your label",
    }
    if "given_label" in assignments:
        headings |= {"label": "predicted label", "confidence": "confidence"}
    for column, heading in (headings | {"neuron": "node"}).items():
        if column in assignments:
            shown[heading] = assignments[column]

    meanings = {
        "unplaced": "it fits no cluster",
        "faint": "it is placed, but models made without it match it no better than chance might",
        "unstable": f"other maps group it with other sequences (stability under {STABLE})",
        "mismatch": "it is more like the sequences of another label than of its own",
    }
    found = [
        f"{word} ({applies.sum():,}): {meanings[word]}."
        for word, applies in doubts.items()
        if applies.any()
    ]
    notes = ["The score is the evidence, in bits, that a sequence belongs where it is.", *found]
    if "strand" in assignments:
        notes.append("Strand is - where the reverse complement reads like the rest of the family.")
    if "given_label" in assignments and len(known := assignments.dropna(subset="given_label")):
        notes.append(
            "Each label is predicted without the sequence's own, and "
            f"{percent((known['label'] == known['given_label']).mean())} are right. Confidence "
            "is the chance that a prediction is right; it is low for a sequence unlike any other."
        )
    page.table(
        shown.iloc[:MOST_ROWS],
        "Every sequence",
        notes=notes,
        data=assignments,
        rest="assignments.tsv has them all.",
        total=len(shown),
    )
    faintest, _ = result.family_map.thresholds
    caption = f"Under {faintest:.1f} bits (the dashed line), a sequence fits no cluster."
    page.figure(
        figures.score_histogram(assignments["score"].to_numpy(), faintest), "scores", caption
    )


def _add_details(page: Page, result: Clustering) -> None:
    family_map = result.family_map
    page.section("How this was made")
    page.code(invocation("cluster"))
    lattice = family_map.lattice
    page.text(f"The map shown has {lattice.rows}x{lattice.columns} nodes.", result.size_reason)
    headings = {"log_odds": "fit", "neurons_used": "nodes used", "topographic_error": "disorder"}
    runs = result.runs.rename(columns=headings).assign(
        counted=np.where(result.runs["counted"], "yes", "no")
    )
    with page.folded("The maps that were trained"):
        note = (
            "Fit: the log-odds of sequences against background, in nats per letter. Disorder: the "
            "share of sequences whose two best nodes are not neighbours (the topographic error). "
            "Only maps that are counted decide the clusters."
        )
        page.table(runs, "Maps", notes=[note], data=result.runs)
    with page.folded("Settings"):
        settings = {"method": result.method, **family_map.settings}
        page.definitions({name: value for name, value in settings.items() if value is not None})
