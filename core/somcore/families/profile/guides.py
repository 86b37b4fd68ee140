"""Aligning each member of a clear family just once, to a guide profile.

Comparing a sequence with a profile takes the product of their lengths. But the neurons of one clear
family would all align it in much the same way. So they share the guide's columns and its alignment,
and a score is a sum along the sequence. Remote relatives have no guide, and are aligned every time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from somcore.families.encoded import Alignments, Encoded
from somcore.families.neurons import Indices
from somcore.families.profile.profiles import (
    LONGEST,
    MAX_COLUMNS,
    TRANSITIONS,
    Prior,
    Profile,
    consensus_of,
)
from somcore.families.profile.scoring import rough_scores
from somcore.families.profile.viterbi import best_alignment
from somcore.simd import LANES
from somcore.threads import Mapper

# An alignment is trusted if it has this many nats, in all and a letter, and covers this much.
_LEAST_SCORE, _LEAST_SCORE_PER_LETTER, _LEAST_COVERAGE = 30.0, 0.12, 0.6
_FEWEST_LETTERS = 4000  # A smaller family costs less to align every time.
_PIECE = 200  # Letters from a sequence's middle, which are enough to tell its family and strand.
_PROBED = 400  # Sequences that candidate founders are tried on.
_TRAINED_ON = 16, 32, 64  # Members, in each step of Baum-Welch.


def find_guides(sequences: Encoded, prior: Prior, mapper: Mapper = map) -> tuple[Profile, ...]:
    """A guide for each clear family. They follow from the sequences alone, not from any seed."""
    loose = np.random.default_rng(0).permutation(np.flatnonzero(sequences.lengths <= MAX_COLUMNS))
    middles, guides = sequences.middles(_PIECE), []

    def recognised(profiles: list[Profile], among: Indices) -> Indices:
        """By the profile that recognises the most."""
        scores = rough_scores(profiles, middles.take(among), mapper)
        least = np.maximum(_LEAST_SCORE / 2, _LEAST_SCORE_PER_LETTER * middles.lengths[among])
        return among[max(least < scores.T, key=np.sum)]

    while len(loose):
        members = recognised([prior.around(middles, one) for one in loose[:LANES]], loose[:_PROBED])
        letters = sequences.lengths[members].sum() * max(len(loose) / _PROBED, 1)
        if len(members) < 3 or letters < _FEWEST_LETTERS:
            break
        # A little over the median length, the founder is no fragment and has no extra domain.
        founder = members[sequences.lengths[members].argsort(kind="stable")[len(members) * 2 // 3]]
        guide = prior.around(sequences, founder)
        for count in _TRAINED_ON:
            guide = prior.refined(guide, sequences, members[:count])
            members = loose[np.isin(loose, np.r_[members, recognised([guide], loose)])]
        # A repeat or a biased composition matches as well backwards, and is no family.
        if guide.log_odds(consensus_of([guide], sequences).reversed())[0] < _LEAST_SCORE:
            guides.append(guide)
        loose = loose[~np.isin(loose, members)]
    return tuple(guides)


def align_to_guides(sequences: Encoded, guides: Sequence[Profile], mapper: Mapper = map) -> Encoded:
    """The sequences with their alignments, for those that align well to some guide."""
    if not guides:
        return sequences
    scores = rough_scores(guides, middles := sequences.middles(_PIECE), mapper)
    is_hopeful = (scores.max(axis=1) > _LEAST_SCORE / 3) & (sequences.lengths <= LONGEST)

    def align(index: int) -> NDArray[np.int32]:
        if not is_hopeful[index]:
            return np.zeros(0, np.int32)
        guide = guides[scores[index].argmax()]
        side = guide.by_strand(middles, np.array([index])).argmax() if middles.both_strands else 0
        return _trusted_alignment(guide, sequences.strands[side][index])

    rows = list(mapper(align, range(len(sequences))))
    used, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype=np.int32)
    shape = len(sequences), max(len(guide.log_parameters) for guide in guides)
    counts = csr_array((np.ones(len(used), np.float32), used, starts), shape)
    guide_of = np.where(np.diff(starts), scores.argmax(axis=1), -1)
    alignments = Alignments(guide_of, counts, consensus_of(guides, sequences))
    return replace(sequences, alignments=alignments)


def _trusted_alignment(guide: Profile, sequence: NDArray[np.uint8]) -> NDArray[np.int32]:
    """The `best_alignment`, or an empty one if that is poor."""
    used, letters = best_alignment(guide, sequence), guide.odds.shape[1]
    coverage = np.sum(used % (letters + TRANSITIONS) < letters) / len(sequence)
    least = max(_LEAST_SCORE, _LEAST_SCORE_PER_LETTER * len(sequence))
    is_trusted = coverage >= _LEAST_COVERAGE and guide.log_parameters[used].sum() >= least
    return used if is_trusted else used[:0]
