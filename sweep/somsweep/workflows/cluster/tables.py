"""A family map's tables: of the sequences placed on it, of its neurons and of its clusters."""

import re
from collections.abc import Sequence
from itertools import chain, compress, count

import numpy as np
import pandas as pd

from somcore.families.family_map import Belongs, FamilyMap, Places
from somcore.families.neurons import Floats
from somcore.sequences import DNA
from somsweep.render.columns import Column
from somsweep.render.page_parts import coloured
from somsweep.render.table import ResultTable
from somsweep.workflows.cluster.figures import cluster_colour

UNCLASSIFIED = "unclassified"
STABLE = 0.75  # From this stability on, a sequence is said to stay with the same others.
_BELONGS = np.array([verdict.name.lower() for verdict in Belongs], object)
_LEAST_CONFIDENCE = 0.5  # To label a sequence that matches no better than chance.
_LONGEST_NAME = 60
_DOUBTS = {
    "unstable": f"resamples group its sequences differently (stability under {STABLE})",
    "faint": "most of its sequences match no better than chance might",
}


def placed_table(family_map: FamilyMap, ids: Sequence[str], places: Places) -> pd.DataFrame:
    """A sequence that belongs to nothing has neuron and cluster -1. A mere guess is no label."""
    placed = places.belongs > Belongs.NO
    doubted = (places.belongs == Belongs.MAYBE) & (places.confidences < _LEAST_CONFIDENCE)
    doubted |= (places.confidences == 0) & bool(family_map.labels)
    labelled, neurons = placed & ~doubted, np.where(placed, places.neurons, -1)
    names = np.array([*family_map.names, UNCLASSIFIED], object)
    columns = {
        "id": list(ids),
        "neuron": neurons,
        "label": names[np.where(labelled, places.classes, -1)],
        "score": places.bits.round(2),
        "belongs": _BELONGS[places.belongs],
        "cluster": np.where(placed, places.clusters, -1),
        "confidence": np.where(labelled, places.confidences.round(3), np.nan),
    }
    if family_map.neurons.letters == DNA:
        columns["strand"] = np.where(placed, np.where(places.on_other_strand, "-", "+"), ".")
    return pd.DataFrame(columns)


def level_table(assignments: pd.DataFrame, stabilities: Floats) -> pd.DataFrame:
    """A row for each family, then for each subfamily, with its members' mean stability.

    A group's ``name`` is the label of most of its labelled members, made unique and fit for a file.
    """
    parts = []
    for level, stability in (("family", stabilities[0]), ("subfamily", stabilities[-1])):
        members = assignments.assign(number=assignments[level], each=stability)
        groups = members[members["number"] >= 0].groupby("number")
        rows = groups.agg(
            family=("family", "first"), sequences=("each", "size"), stability=("each", "mean")
        )
        names = [_name(group) or f"{level}_{number}" for number, group in groups]
        rows["name"] = _made_unique(names)
        parts.append(rows.round(3).reset_index().assign(level=level)[["level", "number", *rows]])
    return pd.concat(parts, ignore_index=True)


def _name(members: pd.DataFrame) -> str:
    shares = members.get("given_label", pd.Series()).value_counts(normalize=True)
    majority = "".join(shares.index[shares > 0.5])
    return re.sub(r"[^\w.+-]+", "_", majority)[:_LONGEST_NAME].strip("_.")


def _made_unique(names: Sequence[str]) -> list[str]:
    """A name that is taken gets the first free one of the endings ``_2``, ``_3`` and so on."""
    taken: dict[str, None] = {}
    for name in names:
        choices = chain([name], (f"{name}_{number}" for number in count(2)))
        taken[next(choice for choice in choices if choice not in taken)] = None
    return list(taken)


def neuron_table(family_map: FamilyMap, assignments: pd.DataFrame) -> pd.DataFrame:
    """A row for each neuron. Its ``consensus`` has the likeliest letter of each column or state."""
    neurons, numbers = family_map.neurons, range(len(family_map.neurons))
    members, letters = assignments.groupby("neuron"), np.array(list(neurons.letters))
    rows, columns = np.divmod(numbers, family_map.lattice.columns)
    return pd.DataFrame(
        {
            "neuron": numbers,
            "row": rows,
            "column": columns,
            "cluster": family_map.clusters,
            "label": family_map.labels or [family_map.names[n] for n in family_map.clusters],
            "sequences": members.size().reindex(numbers, fill_value=0).to_numpy(),
            "median_score": members["score"].median().round(2).reindex(numbers).to_numpy(),
            "consensus": [
                "".join(letters[family_map.emissions(n).argmax(axis=1)]) for n in numbers
            ],
        }
    )


def cluster_table(assignments: pd.DataFrame, *further: Column) -> ResultTable:
    """A row for each cluster, and last a row for any sequences that belong to nothing."""
    groups = assignments.groupby(assignments["cluster"].replace(-1, len(assignments)))
    numbers, stability = groups["cluster"].first(), groups["stability"].mean()
    is_faint = groups["belongs"].agg(lambda belongs: (belongs == "maybe").mean() > 0.5)
    doubts = [
        " ".join(compress(_DOUBTS, applies))
        for applies in zip(stability < STABLE, is_faint, strict=True)
    ]
    names = [coloured(n if n >= 0 else UNCLASSIFIED, cluster_colour(n)) for n in numbers]
    columns = [
        Column("cluster", names),
        Column("sequences", groups.size(), ","),
        Column("stability", stability, 2),
        *[Column("doubt", doubts)] * any(doubts),
        Column("median score", groups["score"].median(), 0),
    ]
    notes = [
        "Stability is 1 if a cluster keeps its members in every resample, and near 0 if they "
        "scatter (the mean Jaccard index). The best fit has the highest score, in bits.",
        *(f"{word}: {meaning}." for word, meaning in _DOUBTS.items() if word in " ".join(doubts)),
    ]
    if "given_label" in assignments:
        columns.append(Column("your labels", groups["given_label"].agg(commonest)))
        notes.append("Your labels: the commonest, with their numbers of sequences.")
    columns.append(Column("best fit", assignments["id"][groups["score"].idxmax()]))
    return ResultTable("The clusters, largest first", [*columns, *further], notes=notes)


def commonest(labels: pd.Series, shown: int = 3) -> str:
    """Such as ``alpha (230), beta (2)``."""
    counts = [f"{label} ({size})" for label, size in labels.value_counts().items()]
    return ", ".join(counts[:shown] + ["..."] * (len(counts) > shown))
