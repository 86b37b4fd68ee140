"""What the page of ``cluster`` opens with: the families, how sure they are, and what to do next."""

import pandas as pd

from somsweep.render.annotated_table import listing
from somsweep.render.page import Answer
from somsweep.render.wording import counted, percent
from somsweep.workflows.cluster.result import CLUSTERS_FOLDER, Clustering

STABLE = 0.75  # From this stability on, a sequence is said to keep its company.
_MOST_SIZES = 6
_SINGULAR = {"families": "family", "subfamilies": "subfamily", "clusters": "cluster"}


def answer(result: Clustering) -> Answer:
    assignments = result.assignments
    placed = assignments[assignments["cluster"] >= 0]
    if placed.empty:
        return Answer(
            f"No family was found among the {counted(len(assignments), 'sequence')}.",
            "None of them matches the map's models better than chance would.",
            "Check that the file holds related sequences, several of each family.",
        )
    return Answer(_finding(result, placed), _certainty(result, placed), _next_step(result, placed))


def _finding(result: Clustering, placed: pd.DataFrame) -> str:
    sizes, total = placed["cluster"].value_counts(), len(result.assignments)
    subject = f"The {total:,}" if len(placed) == total else f"{len(placed):,} of the {total:,}"
    finding = f"{subject} sequences form {counted(len(sizes), _SINGULAR[result.lead], result.lead)}"
    if len(sizes) > _MOST_SIZES:
        finding += f", with {sizes.min():,} to {sizes.max():,} members"
    elif len(sizes) > 1:
        finding += f", with {listing(f'{size:,}' for size in sizes)} members"
    finding += "."
    families, subfamilies = (
        placed[level][placed[level] >= 0].nunique() for level in ("family", "subfamily")
    )
    if result.lead == "families" and subfamilies > families:
        finding += f" Looked at more closely, they part into {subfamilies:,} subfamilies."
    elif result.lead == "subfamilies" and 1 < families < subfamilies:
        finding += f" They group into {families:,} wider families."
    elif result.lead == "clusters":
        finding += " That number was asked for."
    return finding


def _certainty(result: Clustering, placed: pd.DataFrame) -> str:
    if (maps := int(result.runs["counted"].sum())) > 1:
        sentences = [
            f"{percent((placed['stability'] >= STABLE).mean())} of them keep much the same company "
            f"on {maps} maps trained from different starts."
        ]
    else:
        sentences = ["Only one map was trained, so it is not known how stable the clusters are."]
    if doubtful := int((placed["belongs"] == "maybe").sum()):
        sentences.append(f"The match of {doubtful:,} is too faint to tell from chance.")
    if "given_label" in placed and len(known := placed.dropna(subset="given_label")):
        majorities = known.groupby(["cluster", "given_label"]).size().groupby("cluster").max()
        sentences.append(
            "Your labels were not used to find the clusters, and "
            f"{percent(majorities.sum() / len(known))} of the labelled sequences carry their "
            "cluster's commonest label."
        )
    return " ".join(sentences)


def _next_step(result: Clustering, placed: pd.DataFrame) -> str:
    stability, steps = placed.groupby("cluster")["stability"].mean(), []
    if len(weak := stability.index[stability < STABLE]):
        named = f"cluster{'s' * (len(weak) > 1)} {listing(weak)}"
        steps.append(f"Treat {named} with care: other maps group those sequences differently.")
    contents = "sequences and their alignment" if result.aligned else "sequences"
    steps.append(
        f"The folder {CLUSTERS_FOLDER}/ has each cluster's {contents}, and `somsweep classify` "
        "places new sequences."
    )
    return " ".join(steps)
