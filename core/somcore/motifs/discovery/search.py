"""An input made ready for a sweep, and one cell of it: a map's nodes, screened into candidates."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import ClassVar, Protocol
from weakref import WeakValueDictionary

import numpy as np

from somcore.motifs.candidates import Candidate
from somcore.motifs.discovery import seeds
from somcore.motifs.discovery.alignment import Alignment
from somcore.motifs.discovery.corpus import Corpus, lay_out, whole_contrast
from somcore.motifs.discovery.outcome import Outcome
from somcore.motifs.discovery.settings import (
    MANY_BASES,
    MANY_SEQUENCES,
    CellSettings,
    SearchSettings,
    check_size,
)
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats, Letters
from somcore.settings import map_shape

PRIORS = 30  # Of a larger collection, those that fit the input best are used.


class Referee(Protocol):
    """How motifs are compared and tested, which depends on how many sequences there are."""

    def cell(
        self,
        k: int,
        trained_map: seeds.MapTrainer,
        priors: list[Floats],
        top: int,
        rng: np.random.Generator,
    ) -> list[tuple[Alignment, float]]:
        """Choose what a map learns from, and make its nodes into at most ``top`` scored motifs."""

    def ranked(self, matrices: list[Floats]) -> list[Floats]:
        """The matrices, those that fit the input best first."""

    def consensus(self, starts: Sequence[Alignment], count: int) -> list[Outcome]:
        """At most ``count`` motifs, best first, and the patterns that were set aside."""


class Search:
    """An input made ready for any number of cells and for their consensus: once, when needed."""

    _in_use: ClassVar["WeakValueDictionary[Hashable, Search]"] = WeakValueDictionary()

    def __init__(
        self, sequences: Sequence[str], control: Sequence[str] | None, settings: SearchSettings
    ) -> None:
        check_size(sequences, control)
        self._sequences, self._control = sequences, control
        self._given_priors, self._both_strands = settings.priors, settings.both_strands
        self.widths = range(settings.min_width, settings.max_width + 1)

    @classmethod
    def shared(
        cls, sequences: Sequence[str], control: Sequence[str] | None, settings: SearchSettings
    ) -> "Search":
        """The search of these very letters and settings that this process holds, or a new one.

        So cells that run beside their consensus prepare the input for it too.
        """
        letters = tuple(sequences), tuple(control or ())
        key = letters, repr(settings.search_params())
        return cls._in_use.setdefault(key, cls(*letters, settings))

    @property
    def corpus(self) -> Corpus:
        return self._corpora[0]

    @cached_property
    def holds_out(self) -> bool:
        """Whether there are enough sequences to test motifs on some that the search never sees."""
        usable = np.count_nonzero(self.corpus.segments[:, 2] >= self.widths[0])
        return bool(usable >= MANY_SEQUENCES or self.corpus.bases >= MANY_BASES)

    @cached_property
    def referee(self) -> Referee:
        # Imported here, so that a run loads and compiles only the kernels that it needs.
        if self.holds_out:
            from somcore.motifs.discovery.counting.referee import Counting

            return Counting(*self._corpora, self.widths)
        from somcore.motifs.discovery.weighing.referee import Weighing

        return Weighing(*self._corpora, self.widths)

    def cell(self, settings: CellSettings) -> list[Candidate]:
        """Distinct candidates, best first."""
        rng = np.random.default_rng([settings.seed, settings.k, *map_shape(settings.map_size)])
        corpus, k = self.corpus, seeds.nearest(settings.k, self.widths)

        def trained_map(letters: Letters) -> list[Floats]:
            nodes = seeds.from_map(
                letters,
                k,
                settings.map_size,
                self._priors,
                both_strands=corpus.both_strands,
                rng=rng,
            )
            return list(seeds.softened(nodes, corpus.composition))

        scored = self.referee.cell(k, trained_map, self._priors, settings.top, rng)
        return [
            Candidate(
                corpus.sites(sites.codes, sites.width),
                score,
                corpus.frequencies(sites.codes, sites.width),
            )
            for sites, score in sorted(scored, key=lambda each: -each[1])
            if len(sites.codes) > 1
        ]

    def alignment(self, candidate: Candidate) -> Alignment:
        """Any finder's sites, brought to one allowed width."""
        sites = candidate.sites
        width = seeds.nearest(int(np.median(sites["end"] - sites["start"])), self.widths)
        codes = self.corpus.codes(sites, width)
        return Alignment(codes, np.ones(len(codes)), width)

    @cached_property
    def contrast(self) -> Contrast:
        """All the records, whole, beside all of the control's or else beside their shuffles."""
        return whole_contrast(*self._corpora)

    @cached_property
    def _corpora(self) -> tuple[Corpus, Corpus | None]:
        return lay_out(
            self._sequences,
            self._control,
            max_width=self.widths[-1],
            both_strands=self._both_strands,
        )

    @cached_property
    def _priors(self) -> list[Floats]:
        matrices = []
        for rows in self._given_priors:
            counts = np.array(rows) + 1e-9
            matrix = counts / counts.sum(axis=1, keepdims=True)
            matrix = seeds.resized(matrix, seeds.nearest(len(rows), self.widths))
            matrices.append(seeds.softened(matrix, self.corpus.composition))
        return self.referee.ranked(matrices)[:PRIORS] if matrices else []
