"""What the page of ``cluster`` opens with: the families, how sure they are, and what to do next."""

import shlex
from pathlib import Path

import pandas as pd

from somsweep.render.page import Opening
from somsweep.render.wording import counted, listing, percent
from somsweep.workflows.cluster.tables import STABLE

_CHECK_THE_FILE = "Check that the file holds related sequences, several of each family."


def answer(assignments: pd.DataFrame, out: Path) -> Opening:
    placed = assignments[assignments["cluster"] >= 0]
    if placed["cluster"].is_unique:
        return Opening(
            f"No two of the {len(assignments):,} sequences fall in one cluster.",
            "That does not show them to be unrelated: a family's model needs several members.",
            _CHECK_THE_FILE,
        )
    if (placed["belongs"] == "maybe").mean() > 0.5:
        return Opening(
            f"No clear family was found among the {counted(len(assignments), 'sequence')}.",
            "Most match the others no better than chance might, so the clusters below may be "
            "chance too. Windows around a site can look like this, and still share a signal.",
            _CHECK_THE_FILE,
        )
    return Opening(_finding(placed, len(assignments)), _certainty(placed), _next_step(placed, out))


def _finding(placed: pd.DataFrame, total: int) -> str:
    sizes = placed["cluster"].value_counts()
    subject = f"The {total:,}" if len(placed) == total else f"{len(placed):,} of the {total:,}"
    finding = f"{subject} sequences form {counted(len(sizes), 'cluster')}"
    finding += f", of which the largest has {sizes.max():,}." if len(sizes) > 1 else "."
    if (families := placed["family"].nunique()) < len(sizes):
        finding += f" The clusters belong to {counted(families, 'family', 'families')}."
    if (subfamilies := placed["subfamily"].nunique()) > len(sizes):
        finding += f" They divide into {subfamilies:,} subfamilies."
    return finding


def _certainty(placed: pd.DataFrame) -> str:
    stable = percent((placed["stability"] >= STABLE).mean())
    sentences = [f"{stable} of the sequences keep much the same company in resamples."]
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


def _next_step(placed: pd.DataFrame, out: Path) -> str:
    stability, steps = placed.groupby("cluster")["stability"].mean(), []
    if len(weak := stability.index[stability < STABLE]):
        named = f"cluster{'s' * (len(weak) > 1)} {listing(weak)}"
        steps.append(f"Treat {named} with care: resamples group those sequences differently.")
    steps.append(
        f"Each cluster's files are in {out / 'clusters'}, and `somsweep classify "
        f"{shlex.quote(str(out))} NEW.fa` places new sequences."
    )
    return " ".join(steps)
