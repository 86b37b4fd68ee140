"""Scoring and counting many sequences with many profiles, each pair by its cheapest route.

A sequence that is aligned to a guide keeps that alignment for profiles with the guide's columns.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, significant_score
from somcore.families.profile import screen
from somcore.families.profile.profiles import GAPLESS, Profile
from somcore.simd import LANES
from somcore.threads import Mapper

_FEWEST_TO_SCREEN = 5  # Fewer profiles leave so many lanes idle that exact scores are as fast.


def rough_scores(profiles: Sequence[Profile], sequences: Encoded, mapper: Mapper = map) -> Floats:
    """(sequences, profiles): log-odds, good enough to rank by, and with no floor for strangers.

    A profile that does not recognise a guide's consensus gives that score to all its sequences.
    """
    if sequences.alignments is None:
        return _screened(profiles, sequences, mapper)
    scores, consensus = _aligned_scores(profiles, sequences), sequences.alignments.consensus
    is_open = np.isnan(scores)
    asked = np.flatnonzero(is_open.any(axis=0))
    probes = np.full((len(consensus) + 1, len(profiles)), np.inf)  # The last row is for no guide.
    probes[:-1, asked] = _screened([profiles[n] for n in asked.tolist()], consensus, mapper)
    scores[is_open] = probes[sequences.guide][is_open]
    for guide in np.unique(sequences.guide):
        members = np.flatnonzero(sequences.guide == guide)
        if (kin := is_open[members[0]] & (probes[guide] > significant_score(1))).any():
            related = list(compress(profiles, kin))
            scores[np.ix_(members, kin)] = _screened(related, sequences.take(members), mapper)
    return scores


def exact_scores(
    profiles: Sequence[Profile], sequences: Encoded, wanted: NDArray[np.bool_], mapper: Mapper
) -> Floats:
    """(sequences, profiles): log-odds. Those that are not ``wanted`` may be NaN."""
    scores = _aligned_scores(profiles, sequences)

    def score(number: int) -> None:
        which = np.flatnonzero(wanted[:, number] & np.isnan(scores[:, number]))
        scores[which, number] = profiles[number].log_odds(sequences, which)

    list(mapper(score, range(len(profiles))))
    return scores


def all_counts(
    profiles: Sequence[Profile], sequences: Encoded, which: Indices, weights: Floats, mapper: Mapper
) -> list[Floats]:
    """Each profile's `Profile.counts` of the sequences ``which``, by its row of ``weights``."""
    is_aligned = np.array([sequences.guide[which] == profile.guide for profile in profiles])

    def count(number: int) -> Floats:
        chosen = np.flatnonzero((weights[number] > 0) & ~is_aligned[number])
        return profiles[number].counts(sequences, which[chosen], weights[number, chosen])

    counts = list(mapper(count, range(len(profiles))))
    if sequences.alignments:
        summed = (weights * is_aligned).astype(np.float32) @ sequences.alignments.counts[which]
        for number in np.flatnonzero(is_aligned.any(axis=1)):
            counts[number] += summed[number, : counts[number].size].reshape(counts[number].shape)
    return counts


def _aligned_scores(profiles: Sequence[Profile], sequences: Encoded) -> Floats:
    """NaN where a sequence and a profile have no guide in common."""
    scores = np.full((len(sequences), len(profiles)), np.nan)
    for guide in {profile.guide for profile in profiles} - {None}:
        sharing = [number for number, profile in enumerate(profiles) if profile.guide == guide]
        if sequences.alignments and (members := np.flatnonzero(sequences.guide == guide)).size:
            parameters = np.column_stack([profiles[number].log_parameters for number in sharing])
            used = sequences.alignments.counts[members]
            used.resize(len(members), len(parameters))
            costs = profiles[sharing[0]].local_cost(sequences.lengths[members])
            scores[np.ix_(members, np.array(sharing))] = used @ parameters + costs[:, None]
    return scores


def _screened(profiles: Sequence[Profile], sequences: Encoded, mapper: Mapper) -> Floats:
    scores = np.full((len(sequences), len(profiles)), np.inf)

    def score(block: list[int]) -> None:
        # The screen's local alignments would mislead for windows, which are read whole.
        if len(block) >= _FEWEST_TO_SCREEN and profiles[0].partial > GAPLESS:
            scores[:, block] = screen.summed_odds([profiles[n].odds for n in block], sequences)
        for number in block:
            profile, column = profiles[number], scores[:, number]
            column += profile.local_cost(sequences.lengths)
            if (left := np.flatnonzero(np.isinf(column))).size:
                exact = profile.log_odds(sequences, left)
                # Take away the odds of no pass at all, which hide how weak a weak match is.
                floor = profile.unmatched(sequences.lengths[left])
                column[left] = exact + np.log1p(-np.exp(np.minimum(floor - exact, -1e-4)))

    # Profiles of like length share a block, since all are padded to its longest.
    order = sorted(range(len(profiles)), key=lambda number: -len(profiles[number]))
    list(mapper(score, [order[first : first + LANES] for first in range(0, len(order), LANES)]))
    return scores
