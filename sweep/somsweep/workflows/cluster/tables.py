"""A family map's tables: of the sequences placed on it, of its neurons and of its clusters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from somcore.families.family_map import Belongs, FamilyMap, Places
from somcore.families.neurons import Indices
from somcore.sequences import DNA

if TYPE_CHECKING:  # It imports SciPy, which `classify` need not wait for.
    from somcore.families.clusters.consensus import Levels

UNCLASSIFIED = "unclassified"
_BELONGS = np.array([verdict.name.lower() for verdict in Belongs], object)
_LEAST_CONFIDENCE = 0.5  # To label a sequence that matches no better than chance.


def placed_table(
    family_map: FamilyMap, ids: Sequence[str], places: Places, belongs: Indices
) -> pd.DataFrame:
    """A sequence that belongs to nothing has neuron and cluster -1."""
    placed = belongs > Belongs.NO
    doubted = (belongs == Belongs.MAYBE) & (places.confidences < _LEAST_CONFIDENCE)
    labelled, neurons = placed & ~doubted, np.where(placed, places.neurons, -1)
    names = np.array([*family_map.names, UNCLASSIFIED], object)
    columns = {
        "id": list(ids),
        "neuron": neurons,
        "label": names[np.where(labelled, places.classes, -1)],
        "score": places.bits.round(2),
        "belongs": _BELONGS[belongs],
        "cluster": np.append(family_map.clusters, -1)[neurons],
        "confidence": np.where(labelled, places.confidences.round(3), np.nan),
    }
    if family_map.neurons.letters == DNA:
        columns["strand"] = np.where(placed, np.where(places.on_other_strand, "-", "+"), ".")
    return pd.DataFrame(columns)


def level_table(levels: "Levels") -> pd.DataFrame:
    """A row for each family, then for each subfamily, with its members' mean stability."""
    parts = []
    for level, numbers, stability in [
        ("family", levels.families, levels.family_stability),
        ("subfamily", levels.subfamilies, levels.subfamily_stability),
    ]:
        members = pd.DataFrame({"number": numbers, "family": levels.families, "each": stability})
        groups = members[numbers >= 0].groupby("number", as_index=False)
        rows = groups.agg(
            family=("family", "first"), sequences=("each", "size"), stability=("each", "mean")
        )
        rows.insert(0, "level", level)
        parts.append(rows.round(3))
    return pd.concat(parts, ignore_index=True)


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


def cluster_table(assignments: pd.DataFrame) -> pd.DataFrame:
    """A row for each cluster, and last a row for the sequences that belong to nothing."""

    def describe(number: int, members: pd.DataFrame) -> dict[str, object]:
        row: dict[str, object] = {
            "cluster": str(number) if number >= 0 else UNCLASSIFIED,
            "sequences": len(members),
            "neurons": members["neuron"].nunique() if number >= 0 else 0,
            "median score": members["score"].median(),
            "stability": members["stability"].mean(),
        }
        if "given_label" in members:
            row["given labels"] = commonest(members["given_label"])
        row["best fit"] = members["id"][members["score"].idxmax()]
        return row

    groups = sorted(assignments.groupby("cluster"), key=lambda group: (group[0] < 0, group[0]))
    return pd.DataFrame([describe(*group) for group in groups])


def commonest(labels: pd.Series, shown: int = 3) -> str:
    """Such as ``alpha 230, beta 2``."""
    counts = [f"{label} {count}" for label, count in labels.value_counts().items()]
    return ", ".join(counts[:shown] + ["..."] * (len(counts) > shown))
