"""The report of ``somsweep cluster``."""

from pathlib import Path

import numpy as np
import pandas as pd

from somcore.families.family_map import FamilyMap
from somcore.families.neurons import Neurons
from somcore.formats.text import some_of
from somsweep.render.drawing import Figure
from somsweep.render.page import Answer, Page
from somsweep.render.sequence_figures import letter_heights, small_logo
from somsweep.workflows.cluster import figures
from somsweep.workflows.cluster.result import Clustering
from somsweep.workflows.cluster.tables import cluster_table, commonest

_LOGO_COLUMNS = 32
_MOST_LOGOS = 100
_MOST_LISTED = 50
_STABLE = 0.75


def family_page(result: Clustering) -> Page:
    records, method, family_map = result.records, result.method, result.family_map
    assignments, neurons = result.assignments, result.neurons
    lattice, clusters = family_map.lattice, assignments["cluster"].to_numpy()
    page = Page("Sequence families", Path(records.source).name)
    page.facts(
        {
            "sequences": f"{len(records):,}",
            "clusters": len(set(clusters) - {-1}),
            "belong to nothing": f"{np.sum(clusters < 0):,}",
            "map": f"{lattice.rows}x{lattice.columns}",
            "method": method,
        }
    )
    finding, *others = _findings(assignments, result.runs["counted"].sum())
    page.answer(Answer(finding, " ".join(others)))
    if records.skipped:
        named = some_of(f"{record} ({why.reason})" for record, why in records.skipped.items())
        page.notice(f"Skipped records ({len(records.skipped):,}): {named}")

    page.section("Map")
    maps = figures.Maps(lattice, neurons)
    page.figure(
        Figure([maps.by_cluster(), maps.by_count(), maps.by_distance(family_map.distances)]), "map"
    )
    if "given_label" in assignments:
        panel, legend = maps.by_label()
        page.figure(Figure([panel], legend), "labelled map")
    page.section("Clusters")
    page.table(cluster_table(assignments), "Clusters")
    page.table(assignments, "Sequences", rest="assignments.tsv has them all.")
    page.table(result.levels, "Levels", rest="levels.tsv has them all.")
    page.table(result.runs, "Runs", notes=[result.size_reason] * bool(result.size_reason))
    _doubts(page, family_map, assignments)
    _neurons(page, family_map.neurons, neurons, assignments)
    with page.folded("Settings"):
        chosen = {name: value for name, value in family_map.settings.items() if value is not None}
        page.code("\n".join(f"{name} = {value}" for name, value in chosen.items()))
    return page


def _findings(assignments: pd.DataFrame, runs: int) -> list[str]:
    sizes = assignments["cluster"][assignments["cluster"] >= 0].value_counts()
    largest = ", ".join(f"{size:,}" for size in sizes.head(5))
    findings = [f"Sequences in the largest clusters: {largest or 'none'}."]
    if doubtful := (assignments["belongs"] == "maybe").sum():
        findings.append(
            f"{doubtful:,} of the sequences are placed, but match no better than chance would."
        )
    if "given_label" in assignments:
        known = assignments.dropna(subset="given_label")
        findings.append(
            f"{(known['label'] == known['given_label']).mean():.1%} of the labelled sequences get "
            "their own label from the others."
        )
    findings.append(
        f"{(assignments['stability'] >= _STABLE).mean():.0%} of the sequences keep their "
        f"cluster (stability {_STABLE} or more) over {runs} runs."
    )
    return findings


def _doubts(page: Page, family_map: FamilyMap, assignments: pd.DataFrame) -> None:
    faintest, significant = family_map.thresholds
    page.section("Scores")
    page.figure(
        figures.score_histogram(assignments["score"].to_numpy(), faintest),
        "scores",
        f"Under {faintest:.1f} bits (the dashed line), a sequence belongs to nothing on the map.",
    )
    if faintest < significant:
        page.notice(
            "Some families here match too faintly to be told from chance. So a sequence that "
            f"scores from {faintest:.1f} to {significant:.1f} bits is placed, but marked "
            "\N{LEFT DOUBLE QUOTATION MARK}maybe\N{RIGHT DOUBLE QUOTATION MARK}: "
            "it may belong to nothing."
        )
    placed = assignments[assignments["neuron"] >= 0]
    doubts = {"Belong to nothing": assignments[assignments["neuron"] < 0]}
    if "given_label" in placed:
        known = placed.dropna(subset="given_label")
        doubts["Lie on a neuron of another label"] = known[known["label"] != known["given_label"]]
    if "stability" in placed:
        doubts["Unstable"] = placed[placed["stability"] < _STABLE].sort_values("stability")
    for title, rows in doubts.items():
        if len(rows):
            with page.folded(f"{title}: {len(rows):,}"):
                notes = ["The rest are in assignments.tsv."] * (len(rows) > _MOST_LISTED)
                page.table(rows.head(_MOST_LISTED), title, notes=notes)


def _neurons(page: Page, models: Neurons, neurons: pd.DataFrame, assignments: pd.DataFrame) -> None:
    page.section("What each neuron has learned")
    used = neurons[neurons["sequences"] > 0]
    shown = used.nlargest(_MOST_LOGOS, "sequences").sort_values(["cluster", "neuron"])
    members, rows = assignments.groupby("neuron"), []
    part = "columns" if models.kind == "profile" else "states"
    for number in shown["neuron"]:
        emissions = models.emissions(number)
        width = min(_LOGO_COLUMNS, len(emissions))
        information = np.convolve(letter_heights(emissions).sum(axis=1), np.ones(width), "valid")
        first = int(information.argmax())
        picture = small_logo(emissions[first : first + width], models.letters)
        row = shown.loc[number, ["neuron", "cluster", "sequences"]].to_dict()
        if "given_label" in assignments:
            row["given labels"] = commonest(members.get_group(number)["given_label"], 2)
        row[part] = f"{first + 1}-{first + width} of {len(emissions)}"
        rows.append(row | {"emissions": page.logo(picture, f"neuron {number}", "")})
    notes = [f"Each logo shows a neuron's most conserved {part}; neurons.tsv has the consensus."]
    if len(shown) < len(used):
        notes.append(f"Only the {len(shown)} neurons with the most sequences are shown.")
    if rows:
        page.table(pd.DataFrame(rows), "Nodes", notes=notes)
