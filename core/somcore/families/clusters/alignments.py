"""One profile for a whole cluster, and its members aligned to that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from somcore.families.encoded import Encoded
from somcore.families.family_map import FamilyMap
from somcore.families.neurons import Indices
from somcore.families.profile.guides import parameters_used
from somcore.families.profile.neurons import ProfileNeurons
from somcore.families.profile.profiles import LONGEST, Prior, Profile

_FIRST_TRAINED_ON = 64
# A neuron is missed if this share of its members has under so many nats, though they trained the
# profile. New ones would then fall near the 20 or so that HMMER's filters ask of an alignment.
_MISSED_SHARE, _SURE_SCORE = 0.25, 35.0
_MOST_CELLS = 100_000_000  # A larger alignment is nearly all room for insertions, and drops them.
_MOST_ALIGNED = 5 * LONGEST  # Letters. An alignment keeps a byte for each letter and column.


class AlignedCluster(NamedTuple):
    """``rows`` are the members, aligned to ``profile``.

    One profile cannot recognise all of a diverse cluster. ``supplements`` has the profile of each
    neuron whose members it is apt to miss.
    """

    profile: Profile
    rows: list[str]
    supplements: dict[int, Profile]


def align_cluster(family_map: FamilyMap, texts: Sequence[str], neurons: Indices) -> AlignedCluster:
    """The members must be on the strand that their family is read on.

    The profile starts as their commonest neuron, and has two steps of Viterbi training.
    """
    models = family_map.neurons
    prior = Prior.of(models.letters, models.background)
    profile = _as_family_reads(family_map, int(np.bincount(neurons).argmax()), prior)
    members = Encoded.of(texts, models.letters).pieces(np.arange(len(texts)), 0, _MOST_ALIGNED)
    for step in (1 + len(texts) // _FIRST_TRAINED_ON, 1):
        counts, paths, scores = np.zeros(len(profile.log_parameters)), [], []
        for index in range(0, len(texts), step):
            paths.append(profile.aligner.columns(members[index]))
            used = parameters_used(paths[-1], members[index], len(models.letters))
            counts += np.bincount(used, minlength=len(counts))
            scores.append(profile.log_parameters[used].sum())
        profile = prior.estimate(counts.reshape(len(profile), -1))
    is_missed = np.array(scores) < _SURE_SCORE
    supplements = {
        neuron: _as_family_reads(family_map, neuron, prior)
        for neuron in np.unique(neurons).tolist()
        if is_missed[neurons == neuron].mean() > _MISSED_SHARE and np.ptp(neurons) > 0
    }
    return AlignedCluster(profile, _rows(len(profile), paths, texts), supplements)


def _as_family_reads(family_map: FamilyMap, neuron: int, prior: Prior) -> Profile:
    models = family_map.neurons
    assert isinstance(models, ProfileNeurons)
    odds, transitions = models.profiles[neuron].odds, models.profiles[neuron].transitions
    if family_map.reversed_neurons[neuron]:
        odds, transitions = odds[::-1, ::-1].copy(), np.tile(prior.transitions, (len(odds), 1))
    return Profile(odds, transitions, prior.flank, prior.partial)


def _rows(length: int, paths: Sequence[Indices], texts: Sequence[str]) -> list[str]:
    """Of one length, with letters that have no column in lower case and gaps as dashes."""
    rows, widths = [], np.zeros(length + 1, np.int64)  # Room before each column, and after.
    for path, text in zip(paths, texts, strict=True):
        columns = np.r_[path, np.full(len(text) - len(path), -1)]
        matched = np.flatnonzero(columns >= 0)
        # An unmatched letter goes into the room after the last match, or into one of the margins.
        rooms = np.maximum.accumulate(columns) + 1
        rooms[matched[-1] + 1 :] = length
        np.maximum(widths, np.bincount(rooms[columns < 0], minlength=len(widths)), out=widths)
        rows.append((columns.astype(np.int16), rooms.astype(np.int16), matched[0]))
    if (widths.sum() + length) * len(texts) > _MOST_CELLS:
        return [_matches_only(length, path, text) for path, text in zip(paths, texts, strict=True)]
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


def _matches_only(length: int, path: Indices, text: str) -> str:
    line, matched = np.full(length, ord("-"), np.uint8), np.flatnonzero(path >= 0)
    line[path[matched]] = np.frombuffer(text.encode(), np.uint8)[matched]
    return line.tobytes().decode()
