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
from somcore.families.profile.kernels import DD, DM, II, IM, MD, MI, MM
from somcore.families.profile.profiles import LONGEST, MAX_COLUMNS, TRANSITIONS, Prior, Profile
from somcore.families.profile.scoring import rough_scores
from somcore.simd import LANES
from somcore.threads import Mapper

# An alignment is trusted if it has this many nats, in all and a letter, and covers this much.
_LEAST_SCORE = 30.0
_LEAST_SCORE_PER_LETTER = 0.12
_LEAST_COVERAGE = 0.6
_FEWEST_LETTERS = 4000  # A smaller family costs less to align every time.
_OUTLIER_SHARE = 0.2
_PIECE = 200  # Letters from a sequence's middle, which are enough to tell its family and strand.
_PROBED = 400  # Sequences that candidate founders are tried on.
_TRAINED_ON = 64
_ROUNDS = 3
# Members for a step of Baum-Welch, and its most columns.
_POLISHED_ON, _LONGEST_POLISHED = 128, 800
_MOST_GUIDES = 512


def find_guides(sequences: Encoded, prior: Prior, mapper: Mapper = map) -> tuple[Profile, ...]:
    """A guide for each clear family. They follow from the sequences alone, not from any seed."""
    random, guides, sizes = np.random.default_rng(0), list[Profile](), list[int]()
    loose = random.permutation(np.flatnonzero(sequences.lengths <= MAX_COLUMNS))
    middles, untried = sequences.middles(_PIECE), np.ones(len(sequences), bool)
    while untried[loose].any() and len(guides) < _MOST_GUIDES:
        candidates, probed, before = loose[untried[loose]][:LANES], loose[:_PROBED], len(guides)
        untried[candidates] = False
        profiles = [prior.around(middles, candidate) for candidate in candidates]
        hits = _is_strong(rough_scores(profiles, middles.take(probed), mapper), middles, probed)
        for column in np.argsort(-hits.sum(axis=0), kind="stable"):
            relatives = probed[hits[:, column] & np.isin(probed, loose)]
            letters = sequences.lengths[relatives].sum() * max(len(loose) / _PROBED, 1)
            if len(relatives) < 2 or letters < _FEWEST_LETTERS:
                continue
            guide, members = _grow(sequences, middles, relatives, loose, prior)
            # A second guide for a family's few outliers would set them apart for no good reason.
            consensus = _consensus_of([guide], sequences)
            kin = [
                size for other, size in zip(guides, sizes, strict=True) if _knows(other, consensus)
            ]
            if len(members) > max(_OUTLIER_SHARE * sum(kin), 2):
                guides.append(guide)
                sizes.append(len(members))
            loose = loose[~np.isin(loose, members)]
        if len(guides) == before:
            break
    return tuple(guides)


def align_to_guides(sequences: Encoded, guides: Sequence[Profile], mapper: Mapper = map) -> Encoded:
    """The sequences with their alignments, each aligned one on its guide's strand."""
    flips, guide_of = np.zeros(len(sequences), bool), np.full(len(sequences), -1)
    if not guides:
        return sequences
    middles, rows = sequences.middles(_PIECE), [np.zeros(0, np.int32)] * len(sequences)
    scores = rough_scores(guides, middles, mapper)
    hopeful = (scores.max(axis=1) > _LEAST_SCORE / 3) & (sequences.lengths <= LONGEST)

    def align(number: int, members: Indices) -> None:
        guide = guides[number]
        flips[members] = guide.prefers_other_strand(middles, members)
        for member in members:
            used = _trusted_alignment(guide, sequences.strands[int(flips[member])][member])
            if used is not None:
                guide_of[member], rows[member] = number, used

    best, tasks = scores.argmax(axis=1), []
    for number in np.unique(best[hopeful]):
        members = np.flatnonzero(hopeful & (best == number))
        tasks += [(number, part) for part in np.array_split(members, 1 + len(members) // 64)]
    list(mapper(lambda task: align(*task), tasks))
    used, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype=np.int32)
    shape = len(sequences), max(len(guide.log_parameters) for guide in guides)
    counts = csr_array((np.ones(len(used), np.float32), used, starts), shape)
    flips &= guide_of >= 0
    alignments = Alignments(guide_of, counts, _consensus_of(guides, sequences))
    return replace(sequences.flipped(flips), alignments=alignments)


def parameters_used(columns: Indices, sequence: NDArray[np.uint8], letters: int) -> Indices:
    """An alignment's emissions and transitions, as indices into `Profile.log_parameters`."""
    positions, width = np.flatnonzero(columns >= 0), letters + TRANSITIONS
    matched, codes = columns[positions], sequence[positions]
    inserted, deleted = np.diff(positions) - 1, np.diff(matched) - 1
    leaving = matched[:-1] * width + letters
    used = [
        (matched * width + codes)[codes < letters],
        leaving + np.where(inserted > 0, MI, np.where(deleted > 0, MD, MM)),
        leaving[inserted > 0] + IM,
        np.repeat(leaving + II, np.maximum(inserted - 1, 0)),
        (leaving + deleted * width)[deleted > 0] + DM,
    ]
    used += [
        leaving[gap] + np.arange(1, deleted[gap]) * width + DD
        for gap in np.flatnonzero(deleted > 1)
    ]
    return np.concatenate(used)


def _trusted_alignment(guide: Profile, sequence: NDArray[np.uint8]) -> NDArray[np.int32] | None:
    columns = guide.aligner.columns(sequence)
    used = parameters_used(columns, sequence, guide.odds.shape[1])
    least = max(_LEAST_SCORE, _LEAST_SCORE_PER_LETTER * len(sequence))
    if np.mean(columns >= 0) < _LEAST_COVERAGE or guide.log_parameters[used].sum() < least:
        return None
    return used.astype(np.int32)


def _grow(
    sequences: Encoded, middles: Encoded, relatives: Indices, loose: Indices, prior: Prior
) -> tuple[Profile, Indices]:
    """A guide for the family of ``relatives``, and those of ``loose`` that it recognises."""
    # A little over the median length, the founder is no fragment and has no extra domain.
    founder = relatives[
        sequences.lengths[relatives].argsort(kind="stable")[len(relatives) * 2 // 3]
    ]
    guide, members = prior.around(sequences, founder), relatives
    for round_number in range(1, _ROUNDS + 1):
        trainers = members[:_TRAINED_ON]
        flips, counts = guide.prefers_other_strand(middles, trainers), []
        for trainer, flip in zip(trainers, flips.tolist(), strict=True):
            if (used := _trusted_alignment(guide, sequences.strands[flip][trainer])) is not None:
                counts.append(np.bincount(used, minlength=len(guide.log_parameters)))
        if len(counts) < 2:
            return guide, members[:0]
        guide = prior.estimate(np.sum(counts, axis=0, dtype=float).reshape(len(guide), -1))
        asked = loose if round_number == _ROUNDS else loose[:_PROBED]
        scores = guide.log_odds(middles, asked)
        members = asked[_is_strong(scores[:, None], middles, asked)[:, 0]]
    # Best alignments keep their first mistakes, and the family's outliers would be left unguided.
    if len(guide) <= _LONGEST_POLISHED:
        for trainers in np.array_split(
            members[: 2 * _POLISHED_ON], 1 + (len(members) > _POLISHED_ON)
        ):
            guide = prior.refined(guide, sequences, trainers) if len(trainers) > 1 else guide
    # A repeat or a biased composition matches as well backwards, and is no family.
    is_biased = _knows(guide, _consensus_of([guide], sequences).reversed())
    return guide, members[:0] if is_biased else members


def _is_strong(
    scores: NDArray[np.float64], sequences: Encoded, which: Indices
) -> NDArray[np.bool_]:
    least = np.maximum(_LEAST_SCORE / 2, _LEAST_SCORE_PER_LETTER * sequences.lengths[which])
    return scores > least[:, None]


def _knows(guide: Profile, consensus: Encoded) -> bool:
    return bool(guide.log_odds(consensus)[0] > _LEAST_SCORE)


def _consensus_of(guides: Sequence[Profile], like: Encoded) -> Encoded:
    likeliest = [guide.odds.argmax(axis=1) for guide in guides]
    return Encoded.joined(likeliest, like.letters, like.both_strands)
