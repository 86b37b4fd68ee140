"""Scoring and counting many sequences with many profiles, each pair by its cheapest route."""

from collections.abc import Sequence

import numpy as np

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices, significant_score
from somcore.families.profile import screen
from somcore.families.profile.profiles import Profile
from somcore.simd import LANES
from somcore.threads import Mapper

_FEWEST_TO_SCREEN = 5  # Fewer profiles leave so many lanes idle that exact scores are as fast.
_SHORTLIST = 3
# With fewer partial passes, as for windows, the screen's local model misleads.
_SCREENED_FROM = 0.1


def rough_scores(profiles: Sequence[Profile], sequences: Encoded, mapper: Mapper = map) -> Floats:
    """(sequences, profiles): log-odds, good enough to rank by, and with no floor for strangers.

    Sequences that are aligned to a guide keep that alignment for profiles with the guide's columns.
    Other profiles see them only if they recognise the guide's consensus, and else give them all
    the score of that.
    """
    if sequences.alignments is None:
        return _screened(profiles, sequences, mapper)
    guide_of, counts, consensus = sequences.alignments
    scores, loose = np.empty((len(sequences), len(profiles))), np.flatnonzero(guide_of < 0)
    if len(loose):
        scores[loose] = _screened(profiles, sequences.take(loose), mapper)
    for guide in np.unique(guide_of[guide_of >= 0]):
        members = np.flatnonzero(guide_of == guide)
        if sharing := [n for n, profile in enumerate(profiles) if profile.guide == guide]:
            parameters = np.column_stack([profiles[n].log_parameters for n in sharing])
            used = counts[members]
            used.resize(len(members), len(parameters))
            costs = profiles[sharing[0]].local_cost(sequences.lengths[members])
            scores[np.ix_(members, np.array(sharing))] = used @ parameters + costs[:, None]
    guides = np.unique(guide_of[guide_of >= 0])
    foreign = np.array([[profile.guide != guide for profile in profiles] for guide in guides], bool)
    if not foreign.any():
        return scores
    asked, probes = np.flatnonzero(foreign.any(axis=0)), np.zeros(foreign.shape)
    probes[:, asked] = _screened(
        [profiles[n] for n in asked.tolist()], consensus.take(guides), mapper
    )
    for guide, others, probe in zip(guides, foreign, probes, strict=True):
        members = np.flatnonzero(guide_of == guide)
        scores[np.ix_(members, others)] = probe[others]
        if (kin := np.flatnonzero(others & (probe > significant_score(1)))).size:
            related = [profiles[n] for n in kin.tolist()]
            scores[np.ix_(members, kin)] = _screened(related, sequences.take(members), mapper)
    return scores


def shortlisted(
    profiles: Sequence[Profile], sequences: Encoded, rough: Floats, mapper: Mapper = map
) -> Floats:
    """Exact log-odds of each sequence's few best profiles by ``rough``, and -inf for the rest."""
    listed = np.zeros(rough.shape, bool)
    np.put_along_axis(listed, np.argsort(-rough, axis=1, kind="stable")[:, :_SHORTLIST], True, 1)
    scores = np.where(listed, rough, -np.inf)
    has_profile = np.isin(sequences.guide, [p.guide for p in profiles if p.guide is not None])

    def rescore(number: int) -> None:
        chosen = listed[:, number] & (sequences.guide != profiles[number].guide)
        # Beside its guide's profiles, one that hardly recognises a sequence cannot win it.
        chosen &= ~has_profile | (rough[:, number] > significant_score(1))
        if (which := np.flatnonzero(chosen)).size:
            scores[which, number] = profiles[number].log_odds(sequences, which)

    list(mapper(rescore, range(len(profiles))))
    return scores


def all_counts(
    profiles: Sequence[Profile], sequences: Encoded, which: Indices, weights: Floats, mapper: Mapper
) -> list[Floats]:
    """Each profile's `Profile.counts` of the sequences ``which``, by its row of ``weights``."""
    guides = np.array([-2 if profile.guide is None else profile.guide for profile in profiles])
    fixed = guides[:, None] == sequences.guide[which]

    def count(number: int) -> Floats:
        chosen = np.flatnonzero((weights[number] > 0) & ~fixed[number])
        return profiles[number].counts(sequences, which[chosen], weights[number, chosen])

    counts = list(mapper(count, range(len(profiles))))
    if sequences.alignments and (guided := np.flatnonzero(fixed.any(axis=1))).size:
        summed = (weights * fixed)[guided].astype(np.float32) @ sequences.alignments.counts[which]
        for number, row in zip(guided, summed, strict=True):
            counts[number] += row[: counts[number].size].reshape(counts[number].shape)
    return counts


def _screened(profiles: Sequence[Profile], sequences: Encoded, mapper: Mapper) -> Floats:
    scores, everything = np.empty((len(sequences), len(profiles))), np.arange(len(sequences))

    def score(block: list[int]) -> None:
        scores[:, block] = np.inf
        if len(block) >= _FEWEST_TO_SCREEN and profiles[0].partial > _SCREENED_FROM:
            scores[:, block] = screen.summed_odds([profiles[n].odds for n in block], sequences)
        for number in block:
            profile, column = profiles[number], scores[:, number]
            column += profile.local_cost(sequences.lengths)
            if (left := everything[np.isinf(column)]).size:
                exact = profile.by_strand(sequences, left).max(axis=0)
                # Take away the odds of no pass at all, which hide how weak a weak match is.
                floor = profile.unmatched(sequences.lengths[left])
                column[left] = exact + np.log1p(-np.exp(np.minimum(floor - exact, -1e-4)))

    # Profiles of like length share a block, since all are padded to its longest.
    order = sorted(range(len(profiles)), key=lambda number: -len(profiles[number]))
    list(mapper(score, [order[first : first + LANES] for first in range(0, len(order), LANES)]))
    return scores
