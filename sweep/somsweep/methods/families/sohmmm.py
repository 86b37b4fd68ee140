"""Maps of HMMs as methods of the ``families`` problem."""

import io
from typing import Any

import numpy as np
from pydantic import PositiveInt

from somcore.families.clusters.consensus import map_as_trained
from somcore.families.clusters.grouping import CLUSTER, FAMILY, Grouping, by_size, group
from somcore.families.dense.sohmmm import SOHMMM
from somcore.families.encoded import Encoded
from somcore.families.maps import MapOfHMMs, Step
from somcore.families.profile_map import CompositeHMM, ProfileSOHMMM
from somcore.families.search import Hits, WordIndex
from somsweep.problems.families import FamilyDataset, Placement
from somsweep.protocol import Refused, method

ESTIMATORS: dict[str, type[MapOfHMMs]] = {
    "sohmmm": SOHMMM,
    "sohmmm_profile": ProfileSOHMMM,
    "composite_hmm": CompositeHMM,
}


def _sweepable(name: str, summary: str) -> Any:
    def train(
        dataset: FamilyDataset,
        *,
        n_clusters: PositiveInt | None = None,
        track_epochs: bool = True,
        keep_patterns: bool = False,
        **settings: Any,
    ) -> Placement:
        estimator, history = ESTIMATORS[name](threads=1, **settings), list[Any]()
        sequences = dataset.require_sequences()
        encoded = Encoded.of(sequences, dataset.letters, estimator.strand == "both")

        def watch(step: Step) -> None:
            nonlocal encoded
            if track_epochs and step.neurons is not None and step.done < 1:
                encoded = encoded if history else step.neurons.prepare(encoded)
                history.append(step.neurons.scores(encoded).argmax(axis=1))

        training = [sequences[item] for item in dataset.training]
        estimator.fit(training, letters=dataset.letters, watch=watch)
        grouping = _grouping(estimator)
        if keep_patterns:
            if len(estimator.sample_.indices) < len(sequences):
                raise Refused(
                    "keep_patterns needs folds = 1, and no more sequences than the sample"
                )
            return _as_trained(estimator, grouping)
        family_map, atlas = map_as_trained(estimator, grouping)
        places = family_map.place(sequences, threads=1)
        clusters = atlas.clusters(n_clusters)[places.clusters]
        return Placement(
            places.neurons,
            runners_up=places.runners_up,
            lattice=family_map.lattice,
            log_likelihoods=places.log_likelihoods,
            clusters=by_size(np.where(places.belongs, clusters, -1)),
            history=[*history, places.neurons] if track_epochs else None,
        )

    train.__name__ = train.__qualname__ = name
    train.__doc__ = summary
    return method("families", version=4, settings=ESTIMATORS[name], without=["threads"])(train)


sohmmm = _sweepable("sohmmm", "The paper's map of fully connected HMMs.")
sohmmm_profile = _sweepable("sohmmm_profile", "A map of profile HMMs.")
composite_hmm = _sweepable("composite_hmm", "Profile HMMs that compete, with no neighbourhood.")


def _grouping(fitted: MapOfHMMs) -> Grouping:
    """The groups of the training sample, as ``cluster`` would find them with this one map."""
    sample, hits = fitted.sample_, Hits.none()
    if sample.patterns.shows_homology:
        shuffled = np.random.default_rng(0).permutation(len(sample.indices))
        index = WordIndex(sample.sequences.take(shuffled), fitted.neurons_.background)
        queries, targets, *scores = index.search_itself()
        hits = Hits(shuffled[queries], shuffled[targets], *scores)
    return group(hits, [sample.patterns], np.ones(len(sample.indices), np.int64), seed=fitted.seed)


def _as_trained(fitted: MapOfHMMs, grouping: Grouping) -> Placement:
    """The places of the last epoch, and what ``cluster`` combines with other runs."""
    sample = fitted.sample_
    ranks, arrays = np.argsort(-sample.scores, axis=1), sample.patterns._asdict()
    arrays |= {name: arrays[name].astype(np.float32) for name in ("landmarks", "neurons")}
    np.savez(patterns := io.BytesIO(), **arrays)
    extras = {
        "log_odds": sample.scores.max(axis=1).sum() / len(sample.sequences.codes),
        "families": np.sum(np.bincount(grouping.levels[FAMILY] + 1)[1:] > 1),
        "clusters": grouping.levels[CLUSTER].max() + 1,
        "patterns": patterns.getvalue(),
    }
    return Placement(
        ranks[:, 0],
        runners_up=ranks[:, :2][:, -1],
        lattice=fitted.lattice_,
        clusters=grouping.levels[CLUSTER],
        extras=extras,
    )
