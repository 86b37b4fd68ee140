"""What the page of ``cluster`` opens with: the families, how sure they are, and what to do next."""

import pandas as pd

from somsweep.render.annotated_table import listing
from somsweep.render.page import Answer
from somsweep.render.wording import counted, percent
from somsweep.workflows.cluster.result import CLUSTERS_FOLDER, Clustering

STABLE = 0.75  # From this stability on, a sequence is said to stay with the same others.
_MOST_SIZES = 6
_CHECK_THE_FILE = "Check that the file holds related sequences, several of each family."


def answer(result: Clustering) -> Answer:
    assignments = result.assignments
    placed = assignments[assignments["cluster"] >= 0]
    if placed.empty:
        return Answer(
            f"No family was found among the {counted(len(assignments), 'sequence')}.",
            "None of them matches the map's models better than chance would.",
            _CHECK_THE_FILE,
        )
    if placed["cluster"].is_unique:
        return Answer(
            "No two sequences fall in one cluster.",
            "That does not show them to be unrelated: a family's model needs several members.",
            "Add more sequences of each family.",
        )
    alone = placed["cluster"].map(placed["cluster"].value_counts()) == 1
    if _is_faint(placed) and (alone | (placed["stability"] < STABLE)).mean() > 0.5:
        return Answer(
            f"No clear family was found among the {counted(len(assignments), 'sequence')}.",
            "Most match the others no better than chance might, and stand alone or change cluster "
            "from map to map. Do not rely on the clusters below.",
            _CHECK_THE_FILE,
        )
    return Answer(_finding(result, placed), _certainty(result, placed), _next_step(result, placed))


def _is_faint(placed: pd.DataFrame) -> bool:
    return bool((placed["belongs"] == "maybe").mean() > 0.5)


def _finding(result: Clustering, placed: pd.DataFrame) -> str:
    sizes, total = placed["cluster"].value_counts(), len(result.assignments)
    subject = f"The {total:,}" if len(placed) == total else f"{len(placed):,} of the {total:,}"
    finding = f"{subject} sequences form {counted(len(sizes), 'cluster')}"
    finding += f", with {_members(sizes)}." if len(sizes) > 1 else "."
    families, subfamilies = (
        placed[level][placed[level] >= 0].value_counts() for level in ("family", "subfamily")
    )
    if result.lead == "clusters":
        finding += " That number was asked for."
    elif result.lead == "families" and len(subfamilies) > len(families):
        finding += f" Looked at more closely, they part into {len(subfamilies):,} subfamilies."
    elif 1 == len(families) < len(subfamilies):
        finding += " They are subfamilies of one family." * (not _is_faint(placed))
    elif len(families) < len(subfamilies):
        finding += (
            f" They are subfamilies of {len(families):,} families, with {_members(families)}."
        )
    return finding


def _members(sizes: pd.Series) -> str:
    if sizes.min() == sizes.max():
        return f"{counted(sizes.max(), 'member')} each"
    if len(sizes) > _MOST_SIZES:
        return f"{sizes.min():,} to {sizes.max():,} members"
    return f"{listing(f'{size:,}' for size in sizes)} members"


def _certainty(result: Clustering, placed: pd.DataFrame) -> str:
    if (maps := int(result.runs["counted"].sum())) > 1:
        sentences = [
            f"{percent((placed['stability'] >= STABLE).mean())} of the sequences stay with much "
            f"the same others on {maps} maps trained from different starts."
        ]
    else:
        sentences = ["Only one map was trained, so it is not known how stable the clusters are."]
    if result.lead == "subfamilies" and placed["family"].nunique() > 1:
        families = result.levels[result.levels["level"] == "family"]
        if (families["stability"] < STABLE).any():
            sentences.append("The maps do not agree on the wider families.")
    if doubtful := int((placed["belongs"] == "maybe").sum()):
        sentences.append(
            f"For {counted(doubtful, 'sequence')}, the match is too faint to tell from chance."
        )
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
