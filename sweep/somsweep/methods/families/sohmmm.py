"""Maps of HMMs as methods of the ``families`` problem."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from somcore.families.clusters.consensus import unlabelled_map
from somcore.families.clusters.grouping import Grouping, Run, group_alone
from somcore.families.dense.sohmmm import SOHMMM
from somcore.families.encoded import Encoded
from somcore.families.maps import MapOfHMMs, Step
from somcore.families.profile_map import CompositeHMM, ProfileSOHMMM
from somsweep.methods.families.exchange import pack
from somsweep.problems.families import FamilyDataset, Placement
from somsweep.protocol import Refused, method

ESTIMATORS: dict[str, type[MapOfHMMs]] = {
    "sohmmm": SOHMMM,
    "sohmmm_profile": ProfileSOHMMM,
    "composite_hmm": CompositeHMM,
}


@method("families", version=2, settings=SOHMMM, without=["threads"])
def sohmmm(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    keep_patterns: bool = False,
    **settings: Any,
) -> Placement:
    """The paper's map of fully connected HMMs."""
    return _train(SOHMMM(threads=1, **settings), dataset, n_clusters, track_epochs, keep_patterns)


@method("families", version=2, settings=ProfileSOHMMM, without=["threads"])
def sohmmm_profile(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    keep_patterns: bool = False,
    **settings: Any,
) -> Placement:
    """A map of profile HMMs."""
    return _train(
        ProfileSOHMMM(threads=1, **settings), dataset, n_clusters, track_epochs, keep_patterns
    )


@method("families", version=2, settings=CompositeHMM, without=["threads"])
def composite_hmm(
    dataset: FamilyDataset,
    *,
    n_clusters: PositiveInt | None = None,
    track_epochs: bool = True,
    keep_patterns: bool = False,
    **settings: Any,
) -> Placement:
    """Profile HMMs that compete, with no neighbourhood."""
    return _train(
        CompositeHMM(threads=1, **settings), dataset, n_clusters, track_epochs, keep_patterns
    )


def _train(
    estimator: MapOfHMMs, dataset: FamilyDataset, n_clusters: int | None, track_epochs: bool,
    keep_patterns: bool,
) -> Placement:  # fmt: skip
    sequences, history = dataset.require_sequences(), []
    training = [sequences[item] for item in dataset.training]
    encoded = Encoded.of(sequences, dataset.letters, estimator.strand == "both")

    def watch(step: Step) -> None:
        if track_epochs and step.neurons is not None and step.done < 1:
            prepared = step.neurons.prepare(encoded)
            history.append(step.neurons.scores(prepared).exact.argmax(axis=1))

    estimator.fit(training, letters=dataset.letters, watch=watch)
    grouping = group_alone(estimator.sample_.patterns, n_clusters)
    if keep_patterns:
        if len(estimator.sample_.indices) < len(sequences):
            raise Refused("keep_patterns needs folds = 1, and no more sequences than the sample")
        return _as_trained(estimator, grouping)
    family_map, _ = unlabelled_map(estimator, grouping, estimator.sample_.scores.argmax(axis=1))
    places = family_map.place(sequences, threads=1)
    return Placement(
        places.neurons,
        runners_up=places.runners_up,
        lattice=family_map.lattice,
        log_likelihoods=places.log_likelihoods,
        clusters=np.where(family_map.belongs(places), family_map.clusters[places.neurons], -1),
        history=[*history, places.neurons] if track_epochs else None,
    )


def _as_trained(fitted: MapOfHMMs, grouping: Grouping) -> Placement:
    """The places of the last epoch, and what ``cluster`` combines with other runs."""
    sample = fitted.sample_
    ranks, arrays = np.argsort(-sample.scores, axis=1), sample.patterns._asdict()
    arrays |= {name: arrays[name].astype(np.float32) for name in ("landmarks", "neurons")}
    arrays |= {level: getattr(grouping, level) for level in Run._fields[1:]}
    shows_homology = arrays.pop("shows_homology")
    extras = {
        "log_odds": sample.scores.max(axis=1).sum() / len(sample.sequences.codes),
        "families": np.sum(np.bincount(grouping.families + 1)[1:] > 1),
        "clusters": grouping.clusters.max() + 1,
        "patterns": pack(arrays, shows_homology=bool(shows_homology)),
    }
    return Placement(
        ranks[:, 0],
        runners_up=ranks[:, :2][:, -1],
        lattice=fitted.lattice_,
        clusters=grouping.clusters,
        extras=extras,
    )
