"""How alike sequences are, as a sparse graph: by the search, and by maps if it falls short."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, diags_array

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices
from somcore.families.patterns import Patterns, above_noise, centred_patterns, unit_rows
from somcore.families.profile.profiles import Prior
from somcore.families.profile.scoring import rough_scores
from somcore.families.profile.training_set import are_windows
from somcore.families.search import Hits

# A score counts as kinship from about _NOISE nats on, and by its logarithm beyond _LINEAR_WITHIN.
_NOISE, _LINEAR_WITHIN = 2.0, 5.0
# What a model gives strangers is its mean kinship up to the first of these, and at most the second.
_FAINT_KINSHIP, _HIGHEST_BASELINE = 0.3, 0.08
_KINSHIP_WEIGHT = 0.07  # To match the same models counts as much as a faint alignment does.
# Each sequence is joined to so many others by kinship, and by contrast, which is the noisier.
_KIN, _ALIKE = 300, 150
_LANDMARK_WEIGHT = 0.4  # Against neurons, where the signal is too faint for single sequences.
# Probes are compared in full with the middles of so many sequences, and match from so many nats.
_PROBED, _PROBED_LETTERS, _MATCH = 400, 160, 2.0
_DECIDING_MATCHES, _MOST_PROBES = 40, 64  # There are probes enough to tell that many from fewer.
# Maps pay if the search misses so many related pairs for each that it joins, and for each pair of
# all. The latter is for sequences that each have a near copy, and less for lonelier ones.
_MISSED_OF_JOINED, _MISSED_OF_ALL = 0.02, 0.003


def similarities(hits: Hits, runs: Sequence[Patterns], copies: Indices) -> csr_array:
    """The graph of sequences that each stand for so many ``copies``; an entry sums their pairs."""
    graph = csr_array((hits.closeness, (hits.queries, hits.targets)), (len(copies),) * 2)
    if runs and runs[0].shows_homology:
        graph += _KINSHIP_WEIGHT * _nearest(_kinship_points(runs), _KIN)
    elif runs:
        graph = _nearest(_contrast_points(runs), _ALIKE)
    weights = diags_array(copies.astype(float))
    return csr_array(weights @ graph @ weights + diags_array(copies * (copies - 1.0)))


def needs_maps(sequences: Encoded, hits: Hits, families: Indices) -> bool:
    """Whether much is related that the search, by its ``hits``, left in different ``families``.

    Some pairs are compared in full to tell. The sequences must be in random order.
    """
    prior = Prior.of(sequences.letters, sequences.composition())
    if are_windows(sequences, prior):
        return True
    probed = sequences.take(np.arange(min(len(sequences), _PROBED))).middles(_PROBED_LETTERS)
    is_joined = np.equal.outer(*[families[: len(probed)]] * 2)
    nearest = np.pad(closeness := hits.best().closeness, (0, len(sequences) - len(closeness)))
    enough = max(_MISSED_OF_ALL * np.median(nearest), _MISSED_OF_JOINED * is_joined.mean())
    count = min(math.ceil(_DECIDING_MATCHES / (enough * len(probed))), _MOST_PROBES, len(probed))
    probes = [prior.around(probed, probe) for probe in range(count)]
    # Matches of chance, repeats and skewed composition are as many backwards.
    matches, by_chance = (
        np.mean(~is_joined[:, :count] & (rough_scores(probes, texts) > _MATCH))
        for texts in (probed, probed.reversed())
    )
    return bool(matches - by_chance > enough)


def _kinship_points(runs: Sequence[Patterns]) -> Floats:
    """Unit vectors that are at right angles for unrelated sequences, and zero for strangers."""
    blocks = []
    for scores in (part for run in runs for part in (run.landmarks, run.neurons) if part.size):
        excess = np.logaddexp(above_noise(scores), _NOISE) - _NOISE
        kinship = np.arcsinh(excess / _LINEAR_WITHIN, dtype=np.float32)
        baseline = kinship.clip(max=_FAINT_KINSHIP).mean(axis=0).clip(max=_HIGHEST_BASELINE)
        blocks.append(unit_rows(kinship - baseline))
    belongs = np.mean([run.belongs for run in runs], axis=0) >= 0.5
    return unit_rows(np.hstack(blocks)) * belongs[:, None]


def _contrast_points(runs: Sequence[Patterns]) -> Floats:
    """Unit vectors that point one way for sequences which differ alike from the average one."""
    blocks = []
    for run in runs:
        for scores, weight in ((run.landmarks, _LANDMARK_WEIGHT), (run.neurons, 1.0)):
            if scores.size:
                patterns = centred_patterns(scores)
                blocks.append(weight * patterns / np.sqrt(np.sum(patterns**2) + 1e-12))
    return unit_rows(np.hstack(blocks))


def _nearest(points: Floats, count: int) -> csr_array:
    """Each point's ``count`` highest cosines with the others."""
    cosines = points @ points.T
    np.fill_diagonal(cosines, 0)
    rank = -min(count, len(points))
    cosines[cosines < np.partition(cosines, rank)[:, [rank]].clip(min=0)] = 0
    return csr_array(np.maximum(cosines, cosines.T), dtype=float)
