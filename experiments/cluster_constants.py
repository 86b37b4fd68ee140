"""What each constant of the grouping is worth, on sweeps that `cluster` has already run.

    python experiments/cluster_constants.py FOLDER...

Each FOLDER was written by `somsweep cluster --labels`, on no more sequences than its sample. Prints
the adjusted mutual information with the labels as each constant is made a third smaller or larger.
It needs scikit-learn.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

import somsweep
from somcore.families.clusters import grouping
from somsweep.methods.families.consensus import unpack_run

CONSTANTS = [
    "_NOISE", "_LINEAR_WITHIN", "_FAINT_KINSHIP", "_HIGHEST_BASELINE", "_SAME_FAMILY",
    "_SAME_CLEAR_FAMILY", "_SAME_SUBFAMILY", "_WHITENING", "_VARIANCE_FLOOR", "_NEURON_WEIGHT",
    "_LEAST_SILHOUETTE",
]  # fmt: skip


def agreements(folder: Path) -> dict[str, float]:
    labels = pd.read_csv(folder / "assignments.tsv", sep="\t")["given_label"]
    cube = somsweep.open(folder / "sweep")
    cells = [
        somsweep.show(folder / "sweep", {"map_size": size, "seed": seed})
        for size in cube["map_size"].values.tolist()[-2:]
        for seed in cube["seed"].values.tolist()
    ]
    runs = [unpack_run(cell.files["patterns"].read()) for cell in cells]
    found = {"as they are": grouping.group_together(runs).clusters}
    for name in CONSTANTS:
        for factor in (2 / 3, 4 / 3):
            with patch.object(grouping, name, getattr(grouping, name) * factor):
                found[f"{name} x {factor:.2f}"] = grouping.group_together(runs).clusters
    return {case: adjusted_mutual_info_score(labels, clusters) for case, clusters in found.items()}


if __name__ == "__main__":
    table = pd.DataFrame({name: agreements(Path(name)) for name in sys.argv[1:]})
    print(table.round(3).to_string())
