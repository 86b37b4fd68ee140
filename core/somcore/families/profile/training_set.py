"""The sequences that a profile map trains on, with what holds for them whatever the seed."""

from typing import NamedTuple

import numpy as np

from somcore.families.encoded import Encoded
from somcore.families.maps import MOST_GROUPED
from somcore.families.neurons import significant_score
from somcore.families.profile.guides import align_to_guides, find_guides
from somcore.families.profile.profiles import LONGEST, MAX_COLUMNS, Prior, Profile
from somcore.families.profile.scoring import rough_scores
from somcore.simd import LANES
from somcore.threads import Mapper

_SAMPLE_CELLS = 4e9  # Letters times columns, summed over a sample: 1,800 genes of 1,500 bases.
_SMALLEST_SAMPLE = 500
_IN_REGISTER_SHARE = 0.9  # Of the sequences, with one length.
_LAST: dict[object, "TrainingSet"] = {}


class TrainingSet(NamedTuple):
    """``in_register`` says whether the sequences `are_windows`."""

    sequences: Encoded
    prior: Prior
    guides: tuple[Profile, ...]
    in_register: bool

    @classmethod
    def of(cls, sequences: Encoded, mapper: Mapper = map) -> "TrainingSet":
        """The last set is remembered, as a sweep asks for the same one for each of its maps."""
        sequences = sequences.canonical().pieces(np.arange(len(sequences)), 0, LONGEST)
        content = sequences.codes.tobytes(), sequences.starts.tobytes()
        if corpus := _LAST.get(key := (sequences.letters, sequences.both_strands, *content)):
            return corpus
        prior = Prior.of(sequences.letters, sequences.composition())
        if are_windows(sequences, prior):
            corpus = cls(sequences, Prior.of(sequences.letters, prior.background, True), (), True)
        else:
            guides = find_guides(sequences, prior, mapper)
            corpus = cls(align_to_guides(sequences, guides, mapper), prior, guides, False)
        _LAST.clear()
        return _LAST.setdefault(key, corpus)


def are_windows(sequences: Encoded, prior: Prior) -> bool:
    """Whether the sequences have one length and mostly no relative, as those around a site do."""
    if np.bincount(sequences.lengths).max() < _IN_REGISTER_SHARE * len(sequences):
        return False
    probes = np.random.default_rng(0).permutation(len(sequences))[:LANES]
    scores = rough_scores([prior.around(sequences, probe) for probe in probes], sequences)
    scores[probes, np.arange(len(probes))] = -np.inf
    return bool(np.mean(scores.max(axis=0) > significant_score(len(sequences))) < 0.5)


def affordable_sample(lengths: np.ndarray) -> int:
    """How many sequences of these lengths to train on by default."""
    cells = lengths.clip(max=LONGEST).mean() * lengths.clip(max=MAX_COLUMNS).mean()
    return int(np.clip(_SAMPLE_CELLS / cells, _SMALLEST_SAMPLE, MOST_GROUPED))
