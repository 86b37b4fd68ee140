"""Streams sequences past the motifs, and gives each site its p-value and q-value."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.formats.records import Piece
from somcore.formats.text import some_of
from somcore.motifs.enrichment.scorer import without_overlaps
from somcore.motifs.files import Motif
from somcore.motifs.scanning.index import MotifIndex
from somcore.motifs.scanning.weights import Weights, q_values
from somcore.sequences import DNA, encode

logger = logging.getLogger(__name__)

DEFAULT_P_VALUE = 1e-4
BATCH = 1_000_000  # Letters that are searched at a time.

_ASCII = np.frombuffer(DNA.encode(), np.uint8)


class Hits(NamedTuple):
    """Some sites, as columns. ``outcome`` is a row of `Scanner.outcomes`."""

    sequence: list[str]
    start: NDArray[np.int64]
    end: NDArray[np.int64]
    strand: NDArray[np.int64]
    outcome: NDArray[np.int64]
    letters: list[str]


class Outcomes(NamedTuple):
    """The score, p-value and q-value of each distinct pair of motif and score, as columns."""

    motif: NDArray[np.int64]
    score: NDArray[np.float64]
    p_value: NDArray[np.float64]
    q_value: NDArray[np.float64]


class Scanner:
    """Finds the sites whose p-value is at most ``p_value``.

    Without one, a motif's own threshold applies, and `DEFAULT_P_VALUE` to a motif that has none.
    ``background`` and ``both_strands`` are as for `as_sought`.
    """

    outcomes: Outcomes

    def __init__(
        self,
        motifs: Sequence[Motif],
        *,
        p_value: float | None = None,
        background: ArrayLike | None = None,
        both_strands: bool | None = None,
    ) -> None:
        self._weights = []
        self._with_own_threshold: dict[int, Motif] = {}
        sought = [as_sought(motif, background, both_strands) for motif in motifs]
        for number, (motif, as_given) in enumerate(zip(sought, motifs, strict=True)):
            null_model = np.asarray(motif.background)
            if p_value is None and as_given.threshold is not None:
                self._with_own_threshold[number] = as_given
                weights = Weights.of(as_given.log_odds(), null_model).down_to(as_given.threshold)
            else:
                weights = Weights.of(motif.log_odds(), null_model).up_to(p_value or DEFAULT_P_VALUE)
            self._weights.append(weights)
        if hopeless := some_of(
            f"{motif.name} (best p = {weights.best_p_value:.2g})"
            for motif, weights in zip(motifs, self._weights, strict=True)
            if not len(weights.p_values)
        ):
            limit = p_value or DEFAULT_P_VALUE
            logger.warning("No site can reach p <= %g for %s; raise the limit", limit, hopeless)
        self._widths = np.array([len(motif.matrix) for motif in motifs])
        self._levels = np.array([len(weights.p_values) for weights in self._weights])
        self._first_outcome = self._levels.cumsum() - self._levels

        # The index holds a matrix for each motif and strand. Reversing both axes turns one round.
        directed = [
            (number, strand)
            for number, motif in enumerate(sought)
            for strand in (1, -1)[: 1 + motif.both_strands]
        ]
        self._motif_of_matrix, self._strand_of_matrix = np.transpose(directed)
        self._index = MotifIndex(
            [self._weights[motif].losses[::strand, ::strand] for motif, strand in directed],
            (self._levels[self._motif_of_matrix] - 1).tolist(),
        )

    def scan(self, pieces: Iterable[Piece]) -> Iterator[Hits]:
        """The sites in order of position. `outcomes` is set by the time the first arrive.

        A q-value depends on all of a motif's sites, so they wait in a temporary file till the end.
        """
        widths = self._widths
        found = np.zeros(self._levels.sum(), np.int64)
        windows = np.zeros(len(widths), np.int64)
        with tempfile.TemporaryFile() as spool:
            for batch, limit in _batches(pieces, int(widths.max()) - 1):
                codes = encode("N".join([piece.letters for piece in batch]))
                windows += _count_windows(codes, widths) - _count_windows(codes[limit:], widths)
                for rows in self._index.search(codes, limit):
                    if not len(rows := rows[self._are_sites(codes, rows)]):
                        continue
                    ids, columns, letters = self._locate(batch, codes, rows)
                    np.add.at(found, columns[-1], 1)
                    for array in (np.frombuffer(ids.encode(), np.uint8), columns, letters):
                        np.save(spool, array)
            self.outcomes = self._summarise(found, windows * np.bincount(self._motif_of_matrix))

            size = spool.tell()
            spool.seek(0)
            while spool.tell() < size:
                names, (row, *columns), letters = (np.load(spool) for _ in range(3))
                sequence = np.array(names.tobytes().decode().split("\n"), object)[row].tolist()
                start, end, strand, outcome = columns
                yield Hits(
                    sequence, start, end, strand, outcome, letters.tobytes().decode().split()
                )

    def _are_sites(self, codes: NDArray[np.uint8], rows: NDArray[np.int32]) -> NDArray[np.bool_]:
        """The index rounds its scores, so a motif's own threshold is applied to the exact ones.

        A motif that states the background of its threshold is one of `discover`'s, whose sites do
        not overlap. A word has none, and every match of it counts.
        """
        position, matrix, _ = rows.T
        motif_of_row, is_site = self._motif_of_matrix[matrix], np.ones(len(rows), bool)
        for number, motif in self._with_own_threshold.items():
            own, bits = np.flatnonzero(motif_of_row == number), motif.log_odds()
            columns = np.arange(len(bits))
            letters = codes[position[own, None] + columns]
            forward, reverse = (bits[::way, ::way][columns, letters].sum(1) for way in (1, -1))
            scores = np.where(self._strand_of_matrix[matrix[own]] > 0, forward, reverse)
            is_site[own] = passes = scores >= motif.threshold
            if motif.background is not None:
                own = own[passes]
                is_site[own] = without_overlaps(position[own], scores[passes], len(bits))
        return is_site

    def _locate(
        self, batch: list[Piece], codes: NDArray[np.uint8], rows: NDArray[np.int32]
    ) -> tuple[str, NDArray[np.int64], NDArray[np.uint8]]:
        position, matrix, loss = rows.T
        motif, strand = self._motif_of_matrix[matrix], self._strand_of_matrix[matrix]
        width = self._widths[motif]
        edges = np.cumsum([0] + [len(piece.letters) + 1 for piece in batch])
        row = np.searchsorted(edges, position, side="right") - 1
        start = position - edges[row] + np.array([piece.start for piece in batch])[row]
        columns = [row, start, start + width, strand, self._first_outcome[motif] + loss]
        ids = "\n".join([piece.id for piece in batch])
        return ids, np.array(columns), _spell(codes, position, width, strand)

    def _summarise(self, found: NDArray[np.int64], tests: NDArray[np.int64]) -> Outcomes:
        p_values = [weights.p_values for weights in self._weights]
        by_motif = np.split(found, self._first_outcome[1:])
        return Outcomes(
            motif=np.arange(len(self._weights)).repeat(self._levels),
            score=np.concatenate([weights.bits for weights in self._weights]),
            p_value=np.concatenate(p_values),
            q_value=np.concatenate(list(map(q_values, p_values, by_motif, tests.tolist()))),
        )


def _spell(
    codes: NDArray[np.uint8],
    starts: NDArray[np.int32],
    widths: NDArray[np.int64],
    strands: NDArray[np.int64],
) -> NDArray[np.uint8]:
    """Each site's letters on its strand, as ASCII, and a space after each."""
    ends = np.cumsum(widths + 1)
    first = np.where(strands > 0, starts, widths + starts - 1)
    # A running sum of steps visits each site in its direction, and then jumps to the next.
    steps = strands.astype(np.int32).repeat(widths + 1)
    is_reverse = steps < 0
    steps[ends - widths - 1] = first - np.append(0, first + strands * widths)[:-1]
    visited = codes.take(steps.cumsum(dtype=np.int32), mode="clip")
    letters = _ASCII.take(visited ^ is_reverse * np.uint8(3), mode="clip")
    letters[ends - 1] = ord(" ")
    return letters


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


def _batches(pieces: Iterable[Piece], overlap: int) -> Iterator[tuple[list[Piece], int]]:
    """Pieces to join with an N between, and the position in that text before which sites count.

    A batch that ends within a record hands its last ``overlap`` letters on to the next.
    """
    batch: list[Piece] = []
    size = 0
    for piece in pieces:
        if piece.start:
            last = batch.pop()
            handed_on = last.letters[max(len(last.letters) - overlap, 0) :]
            yield [*batch, last], size - 1 - len(handed_on)
            piece = Piece(piece.id, piece.start - len(handed_on), handed_on + piece.letters)
            batch, size = [], 0
        elif size >= BATCH:
            yield batch, size - 1
            batch, size = [], 0
        batch.append(piece)
        size += len(piece.letters) + 1
    if batch:
        yield batch, size - 1


def _count_windows(codes: NDArray[np.uint8], widths: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each width, the number of windows without an unknown letter."""
    gaps = np.diff(np.flatnonzero(codes > 3), prepend=-1, append=len(codes))
    runs, counts = np.unique(gaps[gaps > 1] - 1, return_counts=True)
    return np.maximum(runs - widths[:, None] + 1, 0) @ counts
