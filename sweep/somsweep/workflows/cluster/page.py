"""The page that ``cluster`` writes: the clusters, their map, and every sequence."""

from pathlib import Path

import numpy as np
import pandas as pd

from somcore.formats.text import some_of
from somsweep.render.columns import Column, Rich
from somsweep.render.drawing import Figure
from somsweep.render.page import MOST_ROWS, Page
from somsweep.render.page_parts import download_link
from somsweep.render.sequence_figures import letter_heights, small_logo
from somsweep.render.table import ResultTable
from somsweep.render.wording import counted, percent
from somsweep.workflows.cluster import figures
from somsweep.workflows.cluster.answer import answer
from somsweep.workflows.cluster.result import Clustering
from somsweep.workflows.cluster.tables import STABLE, cluster_table, commonest

_LOGO_COLUMNS = 24
_MOST_LOGOS = 60
_MOST_NAME_BYTES = 300_000  # For the lists of each cluster's members.
_NO_PICTURE = Rich("", "", 0)


def family_page(
    result: Clustering, out: Path, *, method: str, runs: pd.DataFrame | None, size_reason: str
) -> Page:
    """``runs`` has a row for each map of the sweep, if there was one."""
    records = result.records
    page = Page(f"Families in {Path(records.source).name}", _subtitle(result))
    page.answer(answer(result.assignments, out))
    if records.skipped:
        named = some_of(f"{record} ({why.reason})" for record, why in records.skipped.items())
        page.notice(f"{counted(len(records.skipped), 'record')} skipped: {named}")
    _add_clusters(page, result)
    _add_map(page, result)
    _add_subfamilies(page, result)
    _add_sequences(page, result)
    page.section("How this was made")
    page.command("cluster")
    lattice = result.family_map.lattice
    page.text(f"The map shown has {lattice.rows}x{lattice.columns} nodes.", size_reason)
    if runs is None:
        page.text("A search found the families, so no other maps were trained.")
    else:
        with page.folded("The maps that were trained"):
            page.table(_run_table(runs.reset_index()))
    with page.folded("Settings"):
        settings = {"method": method, **result.family_map.settings}
        page.definitions({name: value for name, value in settings.items() if value is not None})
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
    assignments, logos, links = result.assignments, [], []
    can_list = assignments["id"].str.len().sum() <= _MOST_NAME_BYTES
    for number, members in assignments[assignments["cluster"] >= 0].groupby("cluster"):
        fullest, name = members["neuron"].mode()[0], f"cluster {number}"
        has_logo = number < _MOST_LOGOS and fullest >= 0
        logos.append(_conserved_stretch(page, result, fullest, name) if has_logo else _NO_PICTURE)
        link = download_link("names", f"cluster_{number}.txt", "\n".join([*members["id"], ""]))
        links.append(Rich(f'<span class="save">{link}</span>', "", 0) if can_list else _NO_PICTURE)
    unplaced = [_NO_PICTURE] * (assignments["cluster"].min() < 0).item()
    further = Column("most conserved stretch", logos + unplaced), Column("save", links + unplaced)
    page.section("Clusters")
    page.table(cluster_table(assignments, *further), rest="See assignments.tsv.")
    page.downloads([("the tree of clusters (Newick)", "clusters.nwk", result.tree)])


def _add_map(page: Page, result: Clustering) -> None:
    page.section("Map")
    page.text(
        "Each tile is a node of the map: one model, which stands for the sequences that fit it "
        "best. Similar models lie side by side. Lines part the clusters, and a number on a tile "
        "is its cluster's."
    )
    maps = figures.Maps(result.family_map.lattice, result.neurons)
    caption = "The clusters have their colours from the table, and a grey tile is empty."
    page.figure(Figure([maps.by_cluster()]), "map of clusters", caption)
    if "given_label" in result.assignments:
        labelled, legend = maps.by_label()
        page.figure(Figure([labelled], legend), "map of labels", "Each node's commonest label.")
    page.figure(
        Figure([maps.by_count(), maps.by_distance(result.family_map.distances)]),
        "map of counts and differences",
        "The same map, with the clusters' borders in orange. The difference is under 1 inside a "
        "subfamily, and grows by 1 each between subfamilies, clusters and families.",
    )


def _add_subfamilies(page: Page, result: Clustering) -> None:
    assignments, levels = result.assignments, result.levels
    rows = levels[levels["level"] == "subfamily"]
    if not _other_levels(assignments):
        return
    groups = assignments[assignments["subfamily"] >= 0].groupby("subfamily")
    columns = [
        Column("family", rows["family"]),
        Column("cluster", groups["cluster"].agg(lambda clusters: clusters.mode()[0])),
        Column("subfamily", rows["number"]),
        Column("name", rows["name"]),
        Column("sequences", rows["sequences"], ","),
        Column("stability", rows["stability"], 2),
    ]
    if "given_label" in assignments:
        columns.append(Column("your labels", groups["given_label"].agg(commonest)))
    order = np.lexsort([column.series for column in columns[1::-1]])
    page.section("Families and subfamilies")
    page.text("A family holds all that is related, and a subfamily is its finest part that holds.")
    note = "The name is that of its profile in subfamilies.hmm."
    table = ResultTable("Each subfamily, beside its family and cluster", columns, [note]).take(
        order
    )
    page.table(table, rest="levels.tsv has them all.")


def _other_levels(assignments: pd.DataFrame) -> list[str]:
    """Those that say more than the clusters do."""
    return [
        level
        for level in ("family", "subfamily")
        if assignments[level].max() > 0 and not assignments[level].equals(assignments["cluster"])
    ]


def _doubts(assignments: pd.DataFrame) -> dict[str, tuple[str, pd.Series]]:
    """For each word of doubt that applies to any sequence: its meaning, and to which."""
    given = assignments.get("given_label", pd.Series(index=assignments.index))
    is_judged = assignments["confidence"].notna() & given.notna()
    doubts = {
        "unplaced": ("it fits no cluster", assignments["cluster"] < 0),
        "faint": (
            "it is placed, but models made without it match it no better than chance might",
            assignments["belongs"] == "maybe",
        ),
        "unstable": (
            f"resamples group it with other sequences (stability under {STABLE})",
            assignments["stability"] < STABLE,
        ),
        "mismatch": (
            "it is more like the sequences of another label than of its own",
            is_judged & (assignments["label"] != given),
        ),
    }
    return {word: doubt for word, doubt in doubts.items() if doubt[1].any()}


def _add_sequences(page: Page, result: Clustering) -> None:
    assignments, shown = result.assignments, result.assignments.iloc[:MOST_ROWS]
    words = np.full(len(assignments), "", object)
    notes = ["The score is the evidence, in bits, that a sequence belongs where it is."]
    for word, (meaning, applies) in _doubts(assignments).items():
        words[applies.to_numpy()] += f"{word} "
        notes.append(f"{word} ({applies.sum():,}): {meaning}.")

    def numbers(heading: str, column: str) -> Column:
        return Column(
            heading, shown[column].where(shown[column] >= 0).astype("Int64"), blank="none"
        )

    columns = [
        Column("name", shown["id"]),
        *(numbers(level, level) for level in ("cluster", *_other_levels(assignments))),
        Column("doubt", [text.strip() for text in words[:MOST_ROWS]]),
        Column("score", shown["score"], 1),
        Column("stability", shown["stability"], 2),
    ]
    if "strand" in assignments:
        columns.append(Column("strand", shown["strand"]))
        notes.append("Strand is - where the reverse complement reads like the rest of the family.")
    if "given_label" in assignments and len(known := assignments.dropna(subset="given_label")):
        columns += [
            Column("your label", shown["given_label"]),
            Column("predicted label", shown["label"]),
            Column("confidence", shown["confidence"], 2),
        ]
        notes.append(
            "Each label is predicted without the sequence's own, and "
            f"{percent((known['label'] == known['given_label']).mean())} are right. Confidence "
            "is the chance that a prediction is right; it is low for a sequence unlike any other."
        )
    page.section("Sequences")
    page.text("Search for a name or a word of doubt, or type cluster 0 to list a cluster.")
    table = ResultTable("Every sequence", [*columns, numbers("node", "neuron")], notes=notes)
    page.table(table, rest="assignments.tsv has them all.", total=len(assignments), printed=False)


def _run_table(runs: pd.DataFrame) -> ResultTable:
    headings = {"log_odds": "fit", "neurons_used": "nodes used", "topographic_error": "disorder"}
    note = (
        "Fit: the log-odds of sequences against background, in nats per letter. Disorder: the "
        "share of sequences whose two best nodes are not neighbours (the topographic error). "
        "Only maps that are counted have a say in the clusters."
    )
    shown = runs.rename(columns=headings).assign(counted=np.where(runs["counted"], "yes", "no"))
    return ResultTable.of(shown, "Maps", [note])
