"""The whole search: its settings, the order of its findings, and their support."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from somcore.errors import InputError, Refused
from somcore.motifs.discovery import few, many, repeats, seeds
from somcore.motifs.discovery.corpus import Corpus, lay_out
from somcore.motifs.discovery.reporting import Discovered, describe
from somcore.motifs.discovery.search import Pick, Reason, Search
from somcore.motifs.discovery.significance import LEAST_EVIDENCE
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.likeness import variants_of
from somcore.settings import Estimator

MAX_BASES = 100_000_000
SEARCHED_BASES = 3_000_000  # The search reads a sample of a larger input. Sites are given in all.
CONTROL_BASES = 500_000  # And of the control as much as of the input, or else this much.
MANY_SEQUENCES, MANY_BASES = 200, 100_000  # From either on, sites are counted and not modelled.
SEGMENT, SEGMENT_AMONG_MANY = 4000, 1000  # A longer record counts as several.
# Stretches are copies if they agree on this much more than the widest site could, and than chance.
COPY_MARGIN, SHORTEST_COPY = 6, 30
# Among many sites of a long motif, many pairs agree on 30 letters. Short reads keep that limit.
SHORTEST_AMONG_MANY = 40
GIVEN = 30  # Of more matrices to start from, those that fit the input best are used.
FAILURES = 2  # After so many picks that fail the test, no later one passes.
MOST_SET_ASIDE = 8  # The search ends after so many picks that are no motifs.
PARTS, FEWEST_IN_PART = 4, 6  # For the support. Few sequences make fewer parts, but two at least.
PART_STARTS = 0.25  # Of the usual number.
SMALL_INPUT = 2000  # Bases. Its maps are smaller.

Width = Annotated[int, Field(ge=4, le=64)]
Column = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=4, max_length=4)]
Matrix = Annotated[list[Column], Field(min_length=2)]


class Effort(NamedTuple):
    """The multiple of the usual number of starts, and the maps of each width."""

    starts: float
    maps: int


EFFORTS = {"quick": Effort(0.5, 1), "normal": Effort(1, 2), "thorough": Effort(3, 12)}


@dataclass(kw_only=True)
class Discover(Estimator):
    """Finds motifs with no width, map size or seed to choose.

    Parameters
    ----------
    min_width, max_width : int
        The range of a motif's width.
    both_strands : bool
        False for RNA.
    priors : sequence of arrays of shape (width, 4)
        Matrices, as rows of ACGT, that the search also starts from. They gain no other favour.
    motifs : int
        The most to report. Asking for more never changes the earlier ones.
    effort : {"quick", "normal", "thorough"}
        Half the usual number of starts, or three times as many; and 4, 8 or 48 maps.
    seed : int
        Decides the maps' starts, the samples, the shuffles and the parts.

    Attributes
    ----------
    motifs_ : list
        The motifs, best first, each with its ``matrix``, ``sites``, ``p_value`` and shares. Its
        ``motif`` is a `Motif` with the threshold that gives those sites.
    set_aside_ : list
        The same for enriched patterns that are not called motifs, each with its ``reason``.
    cells_ : list of dict
        The labels of each search of a part, in the order of a motif's ``found_by``.
    contrast_ : Contrast
        The input's letters beside the control's or their shuffles, in which shares were counted.

    Examples
    --------
    >>> from somcore import Discover, markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> best = Discover(effort="quick").fit(planted.sequences).motifs_[0]
    >>> best.significant, best.input_share > 0.7
    (True, True)
    """

    min_width: Width = 6
    max_width: Width = 24
    both_strands: bool = True
    priors: tuple[Matrix, ...] = ()
    motifs: Annotated[int, Field(ge=1, le=50)] = 5
    effort: Literal["quick", "normal", "thorough"] = "normal"
    seed: Annotated[int, Field(ge=0, lt=2**56)] = 0

    def check(self) -> None:
        super().check()
        if self.min_width > self.max_width:
            raise InputError(f"min_width = {self.min_width} is above max_width = {self.max_width}")

    def axes(self, bases: int) -> dict[str, list[Any]]:
        """Give the grid of maps whose nodes start a search of few sequences.

        Parameters
        ----------
        bases : int
            The size of the input, which decides the size of the maps.

        Returns
        -------
        dict
            The labels of ``map_size``, ``k`` and ``seed``.
        """
        widths = np.interp([1 / 9, 3 / 9, 5 / 9, 7 / 9], [0, 1], [self.min_width, self.max_width])
        return {
            "map_size": ["7x7" if bases <= SMALL_INPUT else "10x10"],
            "k": sorted({round(width) for width in widths.tolist()}),
            "seed": [100 * self.seed + number for number in range(EFFORTS[self.effort].maps)],
        }

    def fit(
        self,
        sequences: Sequence[str],
        control: Sequence[str] | None = None,
        *,
        support: bool = True,
        guesses: bool = True,
    ) -> Self:
        """Find the motifs, one after another, each with the sites of the earlier ones hidden.

        Parameters
        ----------
        sequences : sequence of str
            DNA or RNA.
        control : sequence of str, optional
            Sequences like them that lack the motif.
        support : bool
            Whether also to search up to four parts of the sequences, each by itself.
        guesses : bool
            Whether to go on for more guesses once no further motif can be significant.

        Returns
        -------
        Discover
            Itself.
        """
        self.check()
        _check_size(sequences, control)
        corpus, other = lay_out(sequences, control, both_strands=self.both_strands)
        self.contrast_ = corpus.against(other)
        search = self._search(corpus, other)
        self.motifs_, self.set_aside_ = list[Discovered](), list[Discovered]()
        self.cells_ = list[dict[str, int]]()
        if not search.corpus.bases:
            return self
        is_sample = len(corpus.letters) > SEARCHED_BASES
        half = many if is_sample or _is_many(search.corpus, self.min_width) else few
        self._report(half.picks(search), corpus, self.motifs if guesses else 1)
        copied = repeats.most_copied(search.corpus, self.contrast_)
        if copied and (pattern := describe(copied, corpus, self.contrast_, self.min_width)):
            reported = [each.matrix for each in self.motifs_ if each.significant]
            is_new = not variants_of(pattern.matrix, reported, self.both_strands).any()
            self.set_aside_ += [pattern] * (is_new and pattern.significant)
        if support and (parts := _parts(search)):
            self.cells_ = [{"part": number} for number in range(1, len(parts) + 1)]
            found_by = np.transpose([self._found(half.matrices(part)) for part in parts])
            self.motifs_ = [
                replace(motif, found_by=row)
                for motif, row in zip(self.motifs_, found_by, strict=True)
            ]
        return self

    def _search(self, corpus: Corpus, control: Corpus | None) -> Search:
        """A sample of the input without its copies, and the most alike of the control."""
        rng, widths = np.random.default_rng(self.seed), range(self.min_width, self.max_width + 1)
        segment, shortest = SEGMENT, SHORTEST_COPY
        if _is_many(corpus, self.min_width):
            most_of_one = int(0.8 * np.median(corpus.lengths))
            segment = SEGMENT_AMONG_MANY
            shortest = max(min(most_of_one, SHORTEST_AMONG_MANY), SHORTEST_COPY)
        shortest = max(self.max_width + COPY_MARGIN, shortest)
        corpus = corpus.cut(segment).sample(SEARCHED_BASES, rng).without_copies(shortest)
        if control:
            bases = max(corpus.bases, CONTROL_BASES)
            control = control.cut(segment).sample_like(corpus, bases, rng)
        given = []
        if self.priors and corpus.bases:
            sample = corpus.sample(CONTROL_BASES, rng).against(control)
            given = seeds.from_given(self.priors, sample, widths, GIVEN)
        axes = self.axes(corpus.bases)
        return Search(
            corpus=corpus,
            control=control,
            widths=widths,
            given=given,
            maps=[dict(zip(axes, labels, strict=True)) for labels in product(*axes.values())],
            starts=EFFORTS[self.effort].starts,
            seed=self.seed,
        )

    def _report(self, picks: Iterator[Pick], corpus: Corpus, fewest: int) -> None:
        """Sort picks into findings, guesses and the rest, until no later one would be listed."""
        findings, guesses = list[Discovered](), list[Discovered]()
        failed, passed_over = list[float](), 0
        for pick in picks:
            # So that a longer search cannot put a finding before the guesses of a shorter one.
            ceiling = sorted(failed)[FAILURES - 1] if len(failed) >= FAILURES else math.inf
            pick = pick._replace(evidence=min(pick.evidence, ceiling))
            found = describe(pick, corpus, self.contrast_, self.min_width)
            earlier = [each.matrix for each in findings + guesses]
            if found and variants_of(found.matrix, earlier, self.both_strands).any():
                found = replace(found, reason=Reason.VARIANT)
            if found and not found.reason:
                (findings if found.significant else guesses).append(found)
            else:
                passed_over += 1
                if found and (found.significant or found.reason is Reason.IN_CONTROL):
                    self.set_aside_.append(found)
            if pick.evidence <= LEAST_EVIDENCE and pick.reason is not Reason.IN_CONTROL:
                failed.append(pick.evidence)
            is_filled = len(failed) >= FAILURES and len(findings + guesses) >= fewest
            if is_filled or len(findings) == self.motifs or passed_over == MOST_SET_ASIDE:
                break
        self.motifs_ = (findings + guesses)[: self.motifs]

    def _found(self, matrices: Iterator[Floats]) -> list[bool]:
        """For each motif, whether a search of a part gives it, at most one place further down."""
        seen, found = list[Floats](), []
        for place, motif in enumerate(self.motifs_, 1):
            while not (hit := variants_of(motif.matrix, seen, self.both_strands).any()):
                if len(seen) > place or not (more := list(islice(matrices, 1))):
                    break
                seen += more
            found.append(bool(hit))
        return found


def _check_size(sequences: Sequence[str], control: Sequence[str] | None) -> None:
    for name, group in ("input", sequences), ("control", control or ()):
        if isinstance(group, str):
            raise InputError(f"give the {name} as a list of sequences, not one string")
        if (bases := sum(map(len, group))) > MAX_BASES:
            raise Refused(f"the {name} has {bases:,} bases, over the limit of {MAX_BASES:,}")
    if not any(sequences):
        raise Refused("there is no sequence to search")


def _is_many(corpus: Corpus, min_width: int) -> bool:
    usable = np.count_nonzero(corpus.usable >= min_width)
    return bool(usable >= MANY_SEQUENCES or corpus.bases >= MANY_BASES)


def _parts(search: Search) -> list[Search]:
    """Lighter searches that share no sequence of the input, and no start."""
    rng, segments = np.random.default_rng(search.seed), len(search.corpus.bounds)
    count = min(max(segments // FEWEST_IN_PART, 2), PARTS, segments)
    if count < 2:
        return []
    parts = []
    for rows in np.array_split(rng.permutation(segments), count):
        corpus, control = search.corpus.part(np.sort(rows)), search.control
        if control:
            control = control.sample(max(control.bases // count, CONTROL_BASES // PARTS), rng)
        parts.append(
            replace(search, corpus=corpus, control=control, given=(), maps=(), starts=PART_STARTS)
        )
    return parts
