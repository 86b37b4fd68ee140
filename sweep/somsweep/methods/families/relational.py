"""The ten baselines of the SOHMMM paper's Table 1, as switches of one estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from somcore.families.relational import Assignment, Floats, Prototype, RelationalClustering
from somsweep.problems.families import FamilyDataset, Placement
from somsweep.protocol import method


def _baseline(
    prototype: Prototype, assignment: Assignment, *, supervised: bool = False
) -> Callable[..., Placement]:
    without = ["prototype", "assignment"]
    if not supervised:
        without.append("supervision")
    if prototype != "median":
        without.append("distinct")

    @method(
        "families", version=1, settings=RelationalClustering, without=without, supervised=supervised
    )
    def baseline(dataset: FamilyDataset, **settings: Any) -> Placement:
        squared = dataset.shared("squared dissimilarities", lambda: _squared(dataset))
        to_training = squared[:, dataset.training]
        model = RelationalClustering(prototype=prototype, assignment=assignment, **settings)
        model.fit(to_training[dataset.training], dataset.labels)
        distances = model.transform(to_training)
        between = model.weights_.T @ distances[dataset.training] - model.spreads_[:, None]
        ranked = distances.argsort(axis=1, kind="stable")
        if assignment == "som" and len(model.lattice) > 1:
            return Placement(ranked[:, 0], between, ranked[:, 1], model.lattice)
        return Placement(ranked[:, 0], between)

    return baseline


def _squared(dataset: FamilyDataset) -> Floats:
    if dataset.dissimilarities is not None:
        return np.square(dataset.dissimilarities)
    from somcore.families.alignment import squared_dissimilarities  # Loads a kernel.

    return squared_dissimilarities(dataset.sequences, dataset.letters)


supervised_relational_ng = _baseline("relational", "neural_gas", supervised=True)
relational_ng = _baseline("relational", "neural_gas")
supervised_relational_som = _baseline("relational", "som", supervised=True)
supervised_relational_hyperbolic_som = _baseline("relational", "hyperbolic_som", supervised=True)
deterministic_annealing = _baseline("relational", "annealing")
supervised_median_ng = _baseline("median", "neural_gas", supervised=True)
supervised_relational_kmeans = _baseline("relational", "k_means", supervised=True)
relational_kmeans = _baseline("relational", "k_means")
median_ng = _baseline("median", "neural_gas")
median_kmeans = _baseline("median", "k_means")
