"""A family map's tables: of the sequences placed on it, of its neurons and of its clusters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from somcore.families.family_map import Belongs, FamilyMap, Places

UNCLASSIFIED = "unclassified"
_BELONGS = np.array([verdict.name.lower() for verdict in Belongs], object)


def placed_table(
    family_map: FamilyMap, ids: Sequence[str], places: Places, min_score: float | None = None
) -> pd.DataFrame:
    """A sequence that belongs to nothing has neuron and cluster -1."""
    thresholds = family_map.thresholds
    if min_score is not None:
        thresholds = min_score, max(min_score, thresholds[1])
    belongs = np.digitize(places.bits, thresholds)
    neurons = np.where(belongs > Belongs.NO, places.neurons, -1)
    columns = {
        "id": list(ids),
        "neuron": neurons,
        "label": np.array([*_neuron_names(family_map), UNCLASSIFIED], object)[neurons],
        "score": places.bits.round(2),
        "belongs": _BELONGS[belongs],
        "cluster": np.append(family_map.clusters, -1)[neurons],
    }
    return pd.DataFrame(columns)


def _neuron_names(family_map: FamilyMap) -> Sequence[str]:
    return family_map.labels or [f"cluster_{number}" for number in family_map.clusters]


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
            "label": _neuron_names(family_map),
            "sequences": members.size().reindex(numbers, fill_value=0).to_numpy(),
            "median_score": members["score"].median().round(2).reindex(numbers).to_numpy(),
            "consensus": ["".join(letters[neurons.emissions(n).argmax(axis=1)]) for n in numbers],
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
        }
        if "stability" in members:
            row["stability"] = members["stability"].mean()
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
