"""One profile for a whole cluster, and its members aligned to that."""

from collections.abc import Sequence

import numpy as np

from somcore.families.encoded import Encoded
from somcore.families.family_map import FamilyMap
from somcore.families.neurons import Indices
from somcore.families.profile.guides import parameters_used
from somcore.families.profile.neurons import ProfileNeurons
from somcore.families.profile.profiles import LONGEST, Prior, Profile

_TRAINED_ON = 200
_ROUNDS = 2
_MOST_ALIGNED = 5 * LONGEST  # Letters. An alignment keeps a byte for each letter and column.


def cluster_profile(family_map: FamilyMap, members: Encoded, neurons: Indices) -> Profile:
    """Viterbi training from the members' commonest neuron. They must read as their family does."""
    models = family_map.neurons
    assert isinstance(models, ProfileNeurons)
    prior, commonest = Prior.of(models.letters, models.background), np.bincount(neurons).argmax()
    odds, transitions = models.profiles[commonest].odds, models.profiles[commonest].transitions
    if family_map.reversed_neurons[commonest]:
        odds, transitions = odds[::-1, ::-1].copy(), np.tile(prior.transitions, (len(odds), 1))
    profile = Profile(odds, transitions, prior.flank, prior.partial)
    for _ in range(_ROUNDS):
        counts = np.zeros(len(profile.log_parameters))
        for index in range(0, len(members), 1 + len(members) // _TRAINED_ON):
            sequence = members[index][:LONGEST]
            used = parameters_used(profile.aligner.columns(sequence), sequence, len(models.letters))
            counts += np.bincount(used, minlength=len(counts))
        profile = prior.estimate(counts.reshape(len(profile), -1))
    return profile


def aligned(profile: Profile, members: Encoded, texts: Sequence[str]) -> list[str]:
    """Rows of one length, with letters that have no column in lower case and gaps as dashes."""
    rows, widths = [], np.zeros(len(profile) + 1, np.int64)  # Room before each column, and after.
    for index, text in enumerate(texts):
        columns = np.full(len(text), -1)
        columns[:_MOST_ALIGNED] = profile.aligner.columns(members[index][:_MOST_ALIGNED])
        matched = np.flatnonzero(columns >= 0)
        # An unmatched letter goes into the room after the last match, or into one of the margins.
        rooms = np.maximum.accumulate(columns) + 1
        rooms[matched[-1] + 1 :] = len(profile)
        np.maximum(widths, np.bincount(rooms[columns < 0], minlength=len(widths)), out=widths)
        rows.append((columns.astype(np.int16), rooms.astype(np.int16), matched[0]))
    room_starts, lines = np.r_[0, (widths + 1).cumsum()], []
    for text, (columns, rooms, leading) in zip(texts, rows, strict=True):
        letters, positions = np.frombuffer(text.encode(), np.uint8), np.arange(len(text))
        since_match = positions - np.maximum.accumulate(np.where(columns >= 0, positions, -1)) - 1
        places = np.where(columns >= 0, room_starts[rooms] - 1, room_starts[rooms] + since_match)
        places[:leading] += widths[0] - leading
        line = np.full(room_starts[-1] - 1, ord("-"), np.uint8)
        line[places] = np.where(
            columns >= 0, letters, np.frombuffer(text.lower().encode(), np.uint8)
        )
        lines.append(line.tobytes().decode())
    return lines
