"""Finding each sequence's clear relatives among many, at next to no cost for unrelated pairs.

As in BLAST (Altschul et al. 1997), two sequences are compared only where they share two words on
one diagonal. Each such place is extended without gaps, and the best chain of those segments stands
for the pair's alignment. That finds proteins down to about 30% identity; remoter relatives take
the profiles of a map.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from somcore.families.encoded import Encoded
from somcore.families.neurons import Floats, Indices
from somcore.families.profile.profiles import Prior
from somcore.jit import kernel, subroutine
from somcore.sequences import PROTEIN
from somcore.threads import Mapper

# Amino acids that count as one letter in a word (Murphy et al. 2000).
_ALIKE = ("LVIM", "C", "A", "G", "ST", "P", "FYW", "EDNQ", "KR", "H")
# The places of a word's letters. The first shape skips the third base of each codon.
_SHAPES = np.array([[0, 1, 3, 4, 6, 7, 9, 10, 12, 13], [0, 1, 2, 5, 7, 11, 12, 15, 16, 18]])
_BUCKETS = 2**22 - 3  # A prime, so that words of any alphabet spread over them.
# Words are just long enough to have so many places in the targets by chance, and of a commoner
# word only so many are kept. So a query's cost does not grow with the number of targets.
_CHANCE_PLACES, _MOST_PLACES = 120, 500
_DIAGONALS = 16  # That are watched at once in each target.
_WORDS_APART = 4  # Nearer words overlap so much that they are one piece of evidence.
_BIAS_WINDOW, _LONGEST_PERIOD = 41, 12
# In nats: how far an extension may fall below its best, what a segment must reach, and a gap.
_DROP, _LEAST_SEGMENT, _GAP_OPEN, _GAP_EXTEND = 7.0, 7.0, 5.0, 0.1
_MOST_CHAINED = 50  # Earlier segments that one may follow. It bounds the cost of repeats.
_MOST_HITS = 300
_CHANCE = 0.05  # Sets the least score. About one query in a thousand then has a false hit.
_NEAR = 40  # One word is enough this near the diagonal of a segment that was found already.
_LETTERS_PER_TASK = 50_000


class Hits(NamedTuple):
    """Pairs of related sequences, by query and then from the best on.

    ``scores`` are in nats. ``closeness`` is the score as a share of the two sequences' own: near 1
    for copies, and about 0.1 for proteins that are 30% identical.
    """

    queries: Indices
    targets: Indices
    scores: Floats
    closeness: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(*np.zeros((2, 0), np.int64), *np.zeros((2, 0)))

    @classmethod
    def joined(cls, *parts: "Hits") -> "Hits":
        hits = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        return hits.take(np.lexsort((-hits.scores, hits.queries)))

    def take(self, which: NDArray[Any]) -> "Hits":
        return Hits._make(column[which] for column in self)

    def among(self, items: Indices) -> "Hits":
        """Of a search of sequences against themselves, the hits among the ascending ``items``."""
        kept = self.take(np.isin(self.queries, items) & np.isin(self.targets, items))
        return Hits(items.searchsorted(kept.queries), items.searchsorted(kept.targets), *kept[2:])

    def best(self) -> "Hits":
        """Only each query's first."""
        return self.take(np.diff(self.queries, prepend=-1) > 0)


@dataclass(frozen=True)
class WordIndex:
    """The ``targets`` of a search, whose letters have the frequencies ``background``."""

    targets: Encoded
    background: Floats

    def search(self, queries: Encoded, mapper: Mapper = map) -> Hits:
        """Each query's best targets, on either strand."""
        return self._search(queries, np.full(len(queries), len(self.targets)), mapper)

    def search_itself(self, mapper: Mapper = map) -> Hits:
        """The targets' hits on each other. Each pair is compared once, and listed both ways."""
        hits = self._search(self.targets, np.arange(len(self.targets)), mapper)
        return Hits.joined(hits, hits._replace(queries=hits.targets, targets=hits.queries))

    def _search(self, queries: Encoded, visible: Indices, mapper: Mapper) -> Hits:
        """A query meets only the first targets: so many as ``visible`` says."""
        places, least = self._places, np.log(queries.lengths * len(self.targets.codes) / _CHANCE)

        def search_part(part: Indices) -> Floats:
            taken = queries.take(part)
            codes = np.array([strand.codes for strand in taken.strands])
            words = np.array([self._words(strand) for strand in taken.strands])
            biases = [_bias(one, taken.starts, self._log_odds, self.background) for one in codes]
            found = _search(
                codes, words, np.array(biases), taken.starts, self.targets.codes,
                self.targets.starts, *places, self._log_odds, visible[part], least[part],
            )  # fmt: skip
            return found + np.array([part[0], 0, 0])

        tasks = min(1 + len(queries.codes) // _LETTERS_PER_TASK, len(queries))
        rows = np.vstack(list(mapper(search_part, np.array_split(np.arange(len(queries)), tasks))))
        (found, targets), scores = rows[:, :2].T.astype(np.int64), rows[:, 2]
        own_scores = self._own_scores(queries)[found] * self._own_scores(self.targets)[targets]
        return Hits(found, targets, scores, scores / np.sqrt(own_scores))

    def _own_scores(self, sequences: Encoded) -> Floats:
        return sequences.sums(self._log_odds.diagonal()[:-1].astype(float)).clip(min=1)

    @cached_property
    def _log_odds(self) -> NDArray[np.float32]:
        """Of each pair of letters. An unknown one ends an extension only if there are many."""
        odds = Prior.of(self.targets.letters, self.background).substitutions / self.background
        return np.pad(np.log(odds, dtype=np.float32), (0, 1), constant_values=-0.2)

    @cached_property
    def _classes(self) -> Indices:
        """The letter of a word that each code stands for."""
        if self.targets.letters != PROTEIN:
            return np.arange(len(self.targets.letters))
        return np.array([[letter in group for group in _ALIKE].index(True) for letter in PROTEIN])

    def _words(self, sequences: Encoded) -> NDArray[np.int32]:
        """(letters, shapes): the word that starts at each letter, or -1."""
        agreeing = np.sum(np.bincount(self._classes, self.background) ** 2).clip(max=0.9)
        length = np.ceil(np.log(_CHANCE_PLACES / len(self.targets.codes)) / np.log(agreeing))
        shapes = np.ascontiguousarray(_SHAPES[:, : max(int(length), 3)])
        return _words(sequences.codes, sequences.starts, self._classes, shapes)

    @cached_property
    def _places(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return _index(self._words(self.targets), self.targets.starts)


@kernel("f4[::1](u1[::1], i8[::1], f4[:, ::1], f8[::1])")
def _bias(codes: Any, starts: Any, log_odds: Any, background: Any) -> Any:
    """What each letter scores only because of a skewed composition or a repeat around it.

    Taking that off keeps such stretches from matching each other. Over a window, ``counts`` has
    each letter's number, and ``echoes`` the score of the sequence against itself at each shift.
    """
    bias, reach = np.empty(len(codes), np.float32), _BIAS_WINDOW // 2
    counts, echoes = np.empty(len(log_odds)), np.empty(_LONGEST_PERIOD + 1)
    for sequence in range(len(starts) - 1):
        first, last = starts[sequence], starts[sequence + 1]
        counts[:], echoes[:] = 0, 0
        for at in range(first - reach, last):
            for edge, sign in ((at + reach, 1), (at - reach - 1, -1)):
                if first <= edge < last:
                    counts[codes[edge]] += sign
                    for shift in range(1, min(_LONGEST_PERIOD + 1, last - edge)):
                        echoes[shift] += sign * log_odds[codes[edge], codes[edge + shift]]
            if at >= first:
                scores = log_odds[codes[at]]
                width = min(at + reach + 1, last) - max(at - reach, first)
                skew, echo = 0.0, 0.0
                for letter in range(len(background)):
                    surplus = counts[letter] - width * background[letter]
                    skew += scores[letter] * surplus / _BIAS_WINDOW
                for score in echoes:
                    echo = max(echo, score / width)
                bias[at] = max(skew, echo) if echo > 0 else skew
    return bias


@kernel("i4[:, ::1](u1[::1], i8[::1], i8[::1], i8[:, ::1])")
def _words(codes: Any, starts: Any, classes: Any, shapes: Any) -> Any:
    words, base = np.full((len(codes), len(shapes)), -1, np.int32), classes.max() + 1
    for sequence in range(len(starts) - 1):
        for shape in range(len(shapes)):
            for at in range(starts[sequence], starts[sequence + 1] - shapes[shape, -1]):
                word = 0
                for place in shapes[shape]:
                    if codes[at + place] >= len(classes):
                        break
                    word = word * base + classes[codes[at + place]]
                else:
                    words[at, shape] = (word * len(shapes) + shape) % _BUCKETS
    return words


@kernel("Tuple((i4[::1], i4[:, ::1]))(i4[:, ::1], i8[::1])")
def _index(words: Any, starts: Any) -> Any:
    """Where each word's places begin, and the places: a target, and an offset in the codes."""
    firsts = np.zeros(_BUCKETS + 2, np.int32)
    for word in words.ravel():
        if word >= 0 and firsts[word + 1] < _MOST_PLACES:
            firsts[word + 1] += 1
    for word in range(_BUCKETS):
        firsts[word + 1] += firsts[word]
    places, filled = np.empty((firsts[_BUCKETS], 2), np.int32), firsts.copy()
    for target in range(len(starts) - 1):
        for at in range(starts[target], starts[target + 1]):
            for word in words[at]:
                if word >= 0 and filled[word] < firsts[word + 1]:
                    places[filled[word], 0], places[filled[word], 1] = target, at
                    filled[word] += 1
    return firsts, places


@subroutine(allocates=False)
def _extend(
    query: Any, bias: Any, codes: Any, log_odds: Any, diagonal: int, start: int, stop: int,
    step: int,
) -> tuple[Any, int]:  # fmt: skip
    """The best score of a run along a diagonal from the query's ``start``, and its length."""
    score, best, length = np.float32(0), np.float32(0), 0
    for at in range(start, stop, step):
        here, there = np.uint64(at), np.uint64(at + diagonal)
        score += log_odds[query[here], codes[there]] - bias[here]
        length = (at - start) * step + 1 if score > best else length
        best = max(best, score)
        if score < best - np.float32(_DROP):
            break
    return best, length


# A segment: its ends in the query, its diagonal, and the one before it in the same target.
_START, _END, _DIAGONAL, _EARLIER = range(4)


@subroutine(allocates=False)
def _chained(segments: Any, chains: Any, new: int, score: float) -> float:
    """The score of the best chain that ends in a new segment. An overlap counts once."""
    start, end, diagonal = segments[new, _START], segments[new, _END], segments[new, _DIAGONAL]
    best, old = score, segments[new, _EARLIER]
    for _ in range(_MOST_CHAINED):
        if old < 0:
            break
        shift = diagonal - segments[old, _DIAGONAL]
        overlap = max(segments[old, _END] - start - min(shift, 0), 0)
        gained = score * (1 - overlap / (end - start)) - _GAP_OPEN - _GAP_EXTEND * abs(shift)
        best = max(best, chains[old] + gained) if gained > 0 else best
        old = segments[old, _EARLIER]
    return best


@kernel(
    "f8[:, ::1](u1[:, ::1], i4[:, :, ::1], f4[:, ::1], i8[::1], u1[::1], i8[::1], i4[::1], "
    "i4[:, ::1], f4[:, ::1], i8[::1], f8[::1])"
)
def _search(
    strands: Any, words: Any, biases: Any, query_starts: Any, codes: Any, starts: Any, firsts: Any,
    places: Any, log_odds: Any, visible: Any, least: Any,
) -> Any:  # fmt: skip
    """A row for each hit: query, target and score. The first three arguments are by strand.

    ``watched`` has, for some diagonals of each target, the diagonal and how far it has been read.
    """
    targets, queries, count = len(starts) - 1, len(query_starts) - 1, 0
    hits = np.empty((queries * min(targets, _MOST_HITS), 3))
    watched = np.full((len(strands), targets * _DIAGONALS, 2), -(2**30), np.int32)
    segments, chains = np.empty((2**18, 4), np.int64), np.empty(2**18)
    latest, best = np.empty(targets, np.int32), np.empty(targets)
    for number in range(queries):
        first, last = query_starts[number], query_starts[number + 1]
        best[:] = 0
        for strand in range(len(strands)):
            query, bias, seen, made = strands[strand], biases[strand], watched[strand], 0
            latest[:] = -1
            for at in range(first, last):
                for word in words[strand, at]:
                    for place in range(firsts[word], firsts[word + 1] if word >= 0 else 0):
                        target = places[np.uint64(place), 0]
                        diagonal = places[np.uint64(place), 1] - at
                        if target >= visible[number]:
                            break
                        slot = np.uint64(target * _DIAGONALS + (diagonal + first) % _DIAGONALS)
                        if seen[slot, 1] > at and at > first:
                            continue
                        is_second = seen[slot, 0] == diagonal and seen[slot, 1] > first
                        seen[slot, 0], seen[slot, 1] = diagonal, min(at + _WORDS_APART, last)
                        before = latest[np.uint64(target)]
                        if not is_second and (
                            before < 0 or abs(segments[before, _DIAGONAL] - diagonal) > _NEAR
                        ):
                            continue
                        lowest = max(first, starts[target] - diagonal)
                        highest = min(last, starts[target + 1] - diagonal)
                        ahead, right = _extend(
                            query, bias, codes, log_odds, diagonal, at, highest, 1
                        )
                        back, left = _extend(
                            query, bias, codes, log_odds, diagonal, at - 1, lowest - 1, -1
                        )
                        if ahead + back < _LEAST_SEGMENT or made == len(chains):
                            continue
                        seen[slot, 1] = max(at + right, seen[slot, 1])
                        segments[made, _START], segments[made, _END] = at - left, at + right
                        segments[made, _DIAGONAL], segments[made, _EARLIER] = diagonal, before
                        chains[made] = _chained(segments, chains, made, ahead + back)
                        best[target], latest[target] = max(best[target], chains[made]), made
                        made += 1
        found = np.flatnonzero(best >= least[number])
        for target in found[np.argsort(-best[found], kind="mergesort")[:_MOST_HITS]]:
            hits[count, 0], hits[count, 1], hits[count, 2] = number, target, best[target]
            count += 1
    return hits[:count]
