"""Maps of HMMs as methods of the ``families`` problem."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from somcore.families.dense.sohmmm import SOHMMM
from somcore.families.encoded import Encoded
from somcore.families.family_map import FamilyMap
from somcore.families.maps import MapOfHMMs, Step
from somcore.families.profile_map import CompositeHMM, ProfileSOHMMM
from somsweep.problems.families import FamilyDataset, Placement
from somsweep.protocol import method

ESTIMATORS: dict[str, type[MapOfHMMs]] = {
    "sohmmm": SOHMMM,
    "sohmmm_profile": ProfileSOHMMM,
    "composite_hmm": CompositeHMM,
}


@method("families", version=1, settings=SOHMMM, without=["threads"])
def sohmmm(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    **settings: Any,
) -> Placement:
    """The paper's map of fully connected HMMs."""
    return _train(SOHMMM(threads=1, **settings), dataset, n_clusters, track_epochs)


@method("families", version=1, settings=ProfileSOHMMM, without=["threads"])
def sohmmm_profile(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    **settings: Any,
) -> Placement:
    """A map of profile HMMs."""
    return _train(ProfileSOHMMM(threads=1, **settings), dataset, n_clusters, track_epochs)


@method("families", version=1, settings=CompositeHMM, without=["threads"])
def composite_hmm(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    **settings: Any,
) -> Placement:
    """Profile HMMs that compete, with no neighbourhood."""
    return _train(CompositeHMM(threads=1, **settings), dataset, n_clusters, track_epochs)


def _train(
    estimator: MapOfHMMs, dataset: FamilyDataset, n_clusters: int | None, track_epochs: bool
) -> Placement:
    sequences, history = dataset.require_sequences(), []
    training = [sequences[item] for item in dataset.training]

    def watch(step: Step) -> None:
        if track_epochs and step.neurons is not None and step.done < 1:
            scores = step.neurons.log_odds(Encoded.of(sequences, dataset.letters))
            history.append(np.argmax(scores, axis=1))

    estimator.fit(training, letters=dataset.letters, watch=watch)
    family_map = FamilyMap.of(estimator, n_clusters)
    places = family_map.place(sequences, threads=1)
    return Placement(
        places.neurons,
        runners_up=places.runners_up,
        lattice=family_map.lattice,
        log_likelihoods=places.log_likelihoods,
        clusters=family_map.clusters_of(places),
        history=[*history, places.neurons] if track_epochs else None,
    )
