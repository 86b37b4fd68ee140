"""Finding motifs' sites in sequences of any length, with exact p-values and q-values."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.formats.records import Piece
from somcore.formats.text import some_of
from somcore.motifs.enrichment.scorer import Floats, Integers, Letters, Scorer, without_overlaps
from somcore.motifs.enrichment.windows import Windows
from somcore.motifs.files import Motif
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

logger = logging.getLogger(__name__)

DEFAULT_P_VALUE = 1e-4
SCORE_LEVELS = 1000  # The rounding is FIMO's, so that the two report the same sites.
# So many letters are searched at a time; or fewer, if their sites would hold over SITE_LETTERS.
BATCH, SITE_LETTERS = 1_000_000, 4_000_000
MARGIN = 4  # Motifs' widths. A batch sees so far past its ends, to tell which sites overlap.
OUTCOME = [("motif", int), ("score", float), ("p_value", float), ("q_value", float)]


class Levels(NamedTuple):
    """A motif with its scores rounded to steps, so that their sum has an exact distribution.

    Attributes
    ----------
    bits, step
        The rounded (width, 4) scores, and the bits from one level to the next.
    scores, p_values
        Of a window at each level, from the best down.
    """

    bits: Floats
    step: float
    scores: Floats
    p_values: Floats

    @classmethod
    def of(cls, bits: Floats, background: Floats) -> Self:
        lowest = np.floor(bits.min()) if np.ptp(bits) > 1e-9 else -1
        per_bit = SCORE_LEVELS // (bits.max() - lowest)
        steps = np.floor((bits - lowest) * per_bit + 0.5).astype(np.int64)
        chances = np.ones(1)
        for losses in (steps.max(axis=1, keepdims=True) - steps).tolist():
            longer = np.zeros(len(chances) + max(losses))
            for loss, frequency in zip(losses, background, strict=True):
                longer[loss : loss + len(chances)] += frequency * chances
            chances = longer
        rounded = lowest + steps / per_bit
        scores = rounded.max(axis=1).sum() - np.arange(len(chances)) / per_bit
        return cls(rounded, 1 / per_bit, scores, np.minimum(chances.cumsum(), 1))

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return self._replace(scores=self.scores[kept], p_values=self.p_values[kept])


class SiteColumns(NamedTuple):
    """Some sites, as columns. ``outcome`` is a row of `Scanner.outcomes`."""

    sequence: NDArray[np.object_]
    start: Integers
    end: Integers
    strand: Integers
    outcome: Integers
    letters: NDArray[np.bytes_]


class Scanner:
    """Finds the sites whose p-value is at most ``p_value``.

    Without one, a motif's own threshold applies, and `DEFAULT_P_VALUE` to a motif that has none.
    ``background`` and ``both_strands`` are as for `as_sought`. ``outcomes`` has an `OUTCOME` for
    each level of each motif.
    """

    outcomes: NDArray[Any]

    def __init__(
        self,
        motifs: Sequence[Motif],
        *,
        p_value: float | None = None,
        background: ArrayLike | None = None,
        both_strands: bool | None = None,
    ) -> None:
        sought = [as_sought(motif, background, both_strands) for motif in motifs]
        self._with_own_threshold: dict[int, Motif] = {}
        self._levels, self._weights, self._thresholds, hopeless = [], [], [], []
        limit = p_value or DEFAULT_P_VALUE
        for number, (motif, as_given) in enumerate(zip(sought, motifs, strict=True)):
            if p_value is None and as_given.threshold is not None:
                self._with_own_threshold[number] = as_given
                weights, threshold = as_given.log_odds(), as_given.threshold
                levels = Levels.of(weights, np.asarray(motif.background))
                kept = levels.scores > threshold - len(weights) * levels.step  # For the rounding.
            else:
                levels = Levels.of(motif.log_odds(), np.asarray(motif.background))
                kept = levels.p_values <= limit
                weights = levels.bits
                threshold = levels.scores[0] - (kept.sum() - 0.5) * levels.step
            if not kept[0]:
                hopeless.append(f"{motif.name} (best p = {levels.p_values[0]:.2g})")
            self._levels.append(levels.only(kept))
            self._weights.append(weights)
            self._thresholds.append(threshold)
        if hopeless:
            logger.warning(
                "No site can reach p <= %g for %s; raise the limit", limit, some_of(hopeless)
            )
        self._widths = np.array([len(motif.matrix) for motif in motifs])
        self._strands = np.array([1 + motif.both_strands for motif in sought])
        self._edges = np.cumsum([0, *(len(levels.scores) for levels in self._levels)])

    def scan(self, pieces: Iterable[Piece], q_value: float = 1.0) -> Iterator[SiteColumns]:
        """The sites within ``q_value``, in order. `outcomes` is set by the time the first arrive.

        A q-value depends on all of a motif's sites, so they wait in a temporary file till the end.
        """
        widths, widest = self._widths, int(self._widths.max())
        rate = 2 * sum(levels.p_values.max(initial=0) for levels in self._levels)
        size, margin = int(BATCH / max(BATCH * rate * widest / SITE_LETTERS, 1)), MARGIN * widest
        text, batches = _JoinedText(), 0
        found, windows = np.zeros(self._edges[-1], np.int64), np.zeros(len(widths), np.int64)
        with tempfile.TemporaryFile() as spool:
            for offset, letters in text.batches(pieces, size + 1, margin):
                windows += _count_windows(letters[margin:], widths)
                windows -= _count_windows(letters[-margin:], widths)
                sites = self._sites(letters, margin)
                sites["start"] += offset
                np.add.at(found, sites["outcome"], 1)
                np.save(spool, sites)
                batches += 1
            self.outcomes = self._outcomes(found, windows * self._strands)

            ids, firsts = np.array(text.ids, object), np.array(text.firsts)
            spool.seek(0)
            for sites in (np.load(spool) for _ in range(batches)):
                sites = sites[self.outcomes["q_value"][sites["outcome"]] <= q_value]
                record = firsts.searchsorted(sites["start"], side="right") - 1
                start = sites["start"] - firsts[record]
                end = start + widths[self.outcomes["motif"][sites["outcome"]]]
                rest = sites["strand"], sites["outcome"], sites["letters"]
                yield SiteColumns(ids[record], start, end, *rest)

    def _sites(self, letters: Letters, margin: int) -> NDArray[Any]:
        """Those that start between the margins, with their strand, outcome and letters."""
        scorer = Scorer(letters, np.array([[0, len(letters)]]), bool(self._strands.max() == 2))
        codes, motifs, scores = scorer.all_above(self._weights, self._thresholds)
        is_site = codes & 1 < self._strands[motifs]
        for number, motif in self._with_own_threshold.items():
            own = np.flatnonzero(is_site & (motifs == number))
            windows = Windows.certain(codes[own], len(motif.matrix))
            # A motif that states its threshold's background is one of `discover`'s, whose sites do
            # not overlap. A word has none, and every match of it counts.
            if motif.background is not None:
                is_site[own] = without_overlaps(windows.starts, scores[own], windows.width)
            scores[own] = windows.scores(letters, self._levels[number].bits)
        is_site &= (margin <= codes >> 1) & (codes >> 1 < len(letters) - margin)
        codes, motifs, scores = codes[is_site], motifs[is_site], scores[is_site]
        best, step = np.transpose([(x.scores[:1].sum(), x.step) for x in self._levels])[:, motifs]
        outcome = self._edges[motifs] + np.rint((best - scores) / step).astype(np.int64)
        columns = codes >> 1, 1 - 2 * (codes & 1), outcome
        spelt = _spelt(letters, codes, self._widths[motifs])
        fields = [("start", int), ("strand", int), ("outcome", int), ("letters", spelt.dtype)]
        return np.rec.fromarrays([*columns, spelt], fields)

    def _outcomes(self, found: Integers, tests: Integers) -> NDArray[Any]:
        """With Benjamini and Hochberg's q-values, from the numbers of sites and of windows.

        Windows under the threshold are not kept, so a q-value can only err on the high side.
        """
        by_motif = []
        for motif, counts in enumerate(np.split(found, self._edges[1:-1])):
            *_, scores, p_values = self._levels[motif]
            rates = np.where(counts > 0, p_values * tests[motif] / counts.cumsum().clip(1), 1)
            q_values = np.minimum.accumulate(rates.clip(max=1)[::-1])[::-1]
            by_motif.append((np.full(len(scores), motif), scores, p_values, q_values))
        columns = [np.concatenate(column) for column in zip(*by_motif, strict=True)]
        return np.rec.fromarrays(columns, OUTCOME)


def as_sought(motif: Motif, background: ArrayLike | None, both_strands: bool | None) -> Motif:
    """The motif with this null model and these strands, each by default its own.

    The null model draws letters independently, and uniformly if nothing says otherwise. For both
    strands, it is averaged with its complement.
    """
    both = motif.both_strands if both_strands is None else both_strands
    stated = motif.background if background is None else np.asarray(background, float)
    frequencies = np.ones(4) if stated is None else stated + both * stated[::-1]
    frequencies = frequencies / frequencies.sum()
    return replace(motif, background=frequencies, alphabet="dna", one_strand=not both)


class _JoinedText:
    """All records as one text with an N before each, and each one's id and first place in that."""

    def __init__(self) -> None:
        self.ids, self.firsts = list[str](), list[int]()

    def batches(
        self, pieces: Iterable[Piece], size: int, margin: int
    ) -> Iterator[tuple[int, Letters]]:
        """Stretches of up to ``size`` letters and a margin each side, with where they begin."""
        waiting, offset, end = ["N" * margin], 0, margin
        for piece in chain(pieces, [None]):
            if piece and not piece.start:
                self.ids.append(piece.id)
                self.firsts.append(end := end + 1)
                waiting.append("N")
            waiting.append(piece.letters if piece else "N" * margin)
            end += len(waiting[-1])
            if not piece or end - offset > size + 2 * margin:
                letters = encode(text := "".join(waiting))
                for first in range(0, len(text) - 2 * margin, size):
                    yield offset + first, letters[first : first + size + 2 * margin]
                waiting, offset = [text[-2 * margin :]], end - 2 * margin


def _spelt(letters: Letters, codes: Integers, widths: Integers) -> NDArray[np.bytes_]:
    """What windows of these widths read, each on its own strand."""
    widest = widths.max(initial=1)
    read = Windows.certain(codes - 2 * (codes & 1) * (widest - widths), widest).read(letters)
    text = np.frombuffer(b"ACGTN", np.uint8)[read] * (np.arange(widest) < widths[:, None])
    return text.view(f"S{widest}").ravel()


def _count_windows(letters: Letters, widths: Integers) -> Integers:
    """For each width, the number of windows without an unknown letter."""
    gaps = np.diff(np.flatnonzero(letters == GAP), prepend=-1, append=len(letters))
    runs, counts = np.unique(gaps[gaps > 1] - 1, return_counts=True)
    return np.maximum(runs - widths[:, None] + 1, 0) @ counts
