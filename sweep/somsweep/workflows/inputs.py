"""What `discover` and `enrich` read: sequences, peaks or genes, in one set or many."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from somcore.errors import InputError
from somcore.formats.ids import NO_SEQUENCE, Directory
from somcore.formats.peaks import read_peak_file
from somcore.formats.records import SequenceSource
from somcore.formats.sets import is_path, listed, read_sets, read_values, sets_in_memory, stem_of
from somcore.formats.text import (
    MAX_TABLE_LINES,
    MAX_TABLE_SIZE,
    Source,
    name_of,
    read_blocks,
    some_of,
)
from somcore.motifs.discovery.corpus import contrast_of
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.peak_windows import PeakCount, Peaks, cut_windows, placement, read_peaks
from somcore.motifs.promoters import read_promoters
from somcore.sequences import Sequences, read_fasta
from somcore.settings import check_setting
from somsweep.problems.motifs import MIN_WIDTH
from somsweep.render.wording import counted

logger = logging.getLogger(__name__)

MAX_SETS = 1000
MAX_BASES = 200_000_000  # Of all the sets and their control.
FEWEST_MEMBERS = 3  # Of a set, and of its control.
FEWEST_VALUES = 50

_FILE = re.compile(r"[/\\]|\.[a-z]\w+$")  # What tells a path from a sequence or a gene.

Rows = NDArray[np.int64]
Names = Source | Mapping[Any, Any] | Iterable[Any]  # A file of ids, or the same in memory.


@dataclass(frozen=True)
class Inputs:
    """The records, the places that they were cut from, and the control's sequences.

    ``sets`` has the rows of each set's records, unless all are one set. ``values`` has a number for
    each record, if any were given. ``noun`` says what a record is.
    """

    records: Sequences
    peaks: Peaks | None = None
    control: Sequence[str] | None = None
    sets: Mapping[str, Rows] = field(default_factory=dict)
    values: NDArray[np.float64] | None = None
    noun: str = "sequence"

    @cached_property
    def sequences(self) -> list[str]:
        """The records', and then the control's."""
        return [*self.records.sequences, *(self.control or ())]

    def others(self, name: str) -> Rows:
        """The rows of `sequences` that may serve as a set's control.

        None is a member, copies one, or overlaps one in the genome.
        """
        members, first = self.sets[name], len(self.records) if self.control else 0
        is_shared = np.isin(self.first_copies, self.first_copies[members], kind="table")
        if self.peaks:
            starts, ends = self._places
            order = members[np.argsort(starts[members])]
            reached = np.append(-1, np.maximum.accumulate(ends[order]))
            is_shared[: len(starts)] |= reached[starts[order].searchsorted(ends)] > starts
        return first + np.flatnonzero(~is_shared[first:])

    def compared(self, both_strands: bool) -> Comparisons:
        """Each set beside its control."""
        if self.values is not None:
            return Comparisons.of_values(self.sequences, self.values, both_strands)
        if self.sets:
            sets = ((name, rows, self.others(name)) for name, rows in self.sets.items())
            return Comparisons.of_sets(self.sequences, sets, both_strands)
        contrast = contrast_of(self.records.sequences, self.control, both_strands=both_strands)
        return Comparisons.of_contrast(contrast)

    def take(self, rows: Iterable[int]) -> Self:
        """Only these records."""
        kept = list(rows)
        columns = self.records.ids, self.records.sequences
        ids, sequences = (tuple(column[row] for row in kept) for column in columns)
        records = replace(self.records, ids=ids, sequences=sequences, skipped={})
        peaks = self.peaks and Peaks(records, tuple(self.peaks.windows[row] for row in kept), None)
        return replace(self, records=records, peaks=peaks, sets={})

    @cached_property
    def first_copies(self) -> Rows:
        """For each of the `sequences`, the first with the same letters."""
        first: dict[str, int] = {}
        return np.array([first.setdefault(text, row) for row, text in enumerate(self.sequences)])

    @cached_property
    def _places(self) -> Rows:
        """The windows' starts and ends, with the chromosomes in a row."""
        windows = self.peaks.windows if self.peaks else ()
        _, chromosomes = np.unique([each.chromosome for each in windows], return_inverse=True)
        return np.transpose([(each.start, each.end) for each in windows]) + (chromosomes << 32)


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The options that say how inputs are read, as `somsweep.enrich` documents them."""

    genome: Source | None = None
    annotation: Source | None = None
    window: int | None = None
    strongest: int | None = None
    column: str | None = None
    stranded: bool = False
    mask_lower_case: bool = False

    def __post_init__(self) -> None:
        if self.genome is None and self.annotation:
            raise InputError("an annotation needs its genome too")
        if self.genome is None and (self.window or self.strongest):
            raise InputError("window and strongest apply to peaks, which need a genome")
        if self.annotation and self.strongest:
            raise InputError("strongest applies to peaks, not to genes")
        check_setting("strongest", self.strongest, PeakCount | None)

    def read(
        self,
        sources: Any,
        control: Any = None,
        *,
        sets: Names | None = None,
        values: Names | None = None,
    ) -> Inputs:
        """A single set comes back as all of the records, with the others as its control."""
        named, is_divided = named_inputs(sources), sets is not None or values is not None
        if is_divided and len(named) > 1:
            raise InputError("sets and values divide one input, but several are sets already")
        if values is not None and (sets is not None or control is not None):
            raise InputError("values compare sequences with each other; give no sets or control")
        if any(hasattr(each, "columns") for each in (sources, control, sets, values)):
            raise InputError("give one column of a table, as in table.set_index('gene')['cluster']")
        if self.genome is None:
            parts = {name: Inputs(self._records(each)) for name, each in named.items()}
            inputs, directory = _pooled(parts), None
        elif self.annotation is None:
            inputs, directory = self._peaks(named, control, is_divided, self.genome), None
        else:
            files = self.annotation, self.genome
            inputs, directory = self._genes(named, control, is_divided, files)
        if control is not None and inputs.control is None:
            inputs = replace(inputs, control=self._records(control).sequences)
        if (bases := sum(map(len, inputs.sequences))) > MAX_BASES:
            raise InputError(f"the input has {bases:,} bases, over the limit of {MAX_BASES:,}")
        if values is not None:
            return self._with_values(inputs, values, directory or _directory(inputs))
        if sets is not None:
            inputs = replace(inputs, sets=self._sets(sets, "set", directory or _directory(inputs)))
        return _settled(inputs) if inputs.sets or is_divided else inputs

    def _records(self, source: SequenceSource) -> Sequences:
        return read_fasta(source, min_length=MIN_WIDTH, mask_lower_case=self.mask_lower_case)

    def _peaks(
        self, named: Mapping[str, Any], control: Any, is_divided: bool, genome: Source
    ) -> Inputs:
        if not all(map(is_path, named.values())):
            raise InputError("with a genome, give the path of a BED or narrowPeak file")
        options: dict[str, Any] = {"window": self.window, "stranded": self.stranded}
        masking: dict[str, Any] = {"mask_lower_case": self.mask_lower_case}
        if len(named) == 1 and control is None and not is_divided:
            (source,) = named.values()
            peaks = read_peaks(source, genome, strongest=self.strongest, **options, **masking)
            return Inputs(peaks.records, peaks, peaks.control, noun="peak")
        groups = {
            name_of(each): read_peak_file(each, strongest=self.strongest)[: self.strongest]
            for each in named.values()
        }
        if control_is_peaks := is_path(control) and not _is_fasta(control):
            groups["the control"] = read_peak_file(control)
        around = placement(chain(*groups.values()), some_of(groups), **options)
        cut = cut_windows(groups, genome, around, **masking)
        parts = {name: cut[name_of(each)] for name, each in named.items()}
        inputs = _pooled({name: Inputs(x.records, x, noun="peak") for name, x in parts.items()})
        if control_is_peaks:
            return replace(inputs, control=cut["the control"].records.sequences)
        return inputs

    def _genes(
        self, named: Mapping[str, Any], control: Any, is_divided: bool, files: tuple[Source, Source]
    ) -> tuple[Inputs, Directory]:
        """All promoters, with the inputs' sets; or, if those are yet to be divided, only theirs."""
        promoters, directory = read_promoters(
            *files, window=self.window, mask_lower_case=self.mask_lower_case
        )
        inputs = Inputs(promoters.records, promoters, noun="promoter")
        if control is not None and not (is_path(control) and _is_fasta(control)):
            rows = listed(control, directory)
            inputs = replace(inputs, control=[promoters.records.sequences[row] for row in rows])
        first = next(iter(named.values()))
        shown = name_of(first) if len(named) == 1 and is_path(first) else "the genes"
        inputs = replace(inputs, records=replace(inputs.records, source=shown))
        if is_divided:
            rows = listed(first, directory)
            return inputs.take(rows), directory.among(rows)
        sets: dict[str, Rows] = {}
        for name, source in named.items():
            own = self._sets(source, name, directory)
            if len(named) > 1:  # Files may use the same names for their sets.
                own = {f"{name}/{label}" if len(own) > 1 else name: own[label] for label in own}
            sets |= own
        return replace(inputs, sets=sets), directory

    def _sets(self, source: Any, name: str, directory: Directory) -> dict[str, Rows]:
        if is_path(source):
            members = read_sets(source, directory, column=self.column)
        else:
            members = sets_in_memory(source if hasattr(source, "items") else {name: source})
        place = name_of(source) if is_path(source) else name
        rows = directory.rows(chain(*members.values()), place)
        return {
            label: np.array(sorted({rows[each] for each in names if each in rows}), np.int64)
            for label, names in members.items()
        }

    def _with_values(self, inputs: Inputs, source: Any, directory: Directory) -> Inputs:
        if is_path(source):
            place, numbers = name_of(source), read_values(source, directory, column=self.column)
        else:
            try:
                place, numbers = "values", [(str(name), float(x)) for name, x in source.items()]
            except (AttributeError, TypeError, ValueError):
                raise InputError("values should be a file, or map each id to a number") from None
        rows = directory.rows((name for name, _ in numbers), place)
        given = pd.DataFrame([(rows.get(name), x) for name, x in numbers], columns=["row", "value"])
        by_row = given.groupby("row")["value"].mean().dropna()
        if len(by_row) < FEWEST_VALUES or by_row.nunique() < 2:
            raise InputError(
                f"{place}: at least {FEWEST_VALUES} sequences need numbers, which differ"
            )
        if lacking := len(inputs.records) - len(by_row):
            logger.warning("%s: left out %s without a number", place, counted(lacking, inputs.noun))
        return replace(inputs.take(by_row.index.astype(int)), values=by_row.to_numpy())


def named_inputs(sources: Any) -> dict[str, Any]:
    """Each input by the name of its set. Sequences or genes in memory are one input."""

    def is_file(each: object) -> bool:
        return bool(_FILE.search(each[-300:])) if isinstance(each, str) else is_path(each)

    if is_path(sources):
        return {stem_of(sources): sources}
    if isinstance(sources, Mapping) and sources:
        first = next(iter(sources.values()))
        if is_file(first) or not hasattr(first, "upper"):  # Every kind of single sequence has that.
            return {str(name): each for name, each in sources.items()}
    is_listed = isinstance(sources, list | tuple) and all(map(is_path, sources))
    if is_listed and any(map(is_file, sources[:1])):
        paths = list(dict.fromkeys(map(os.fspath, sources)))
        stems = list(map(stem_of, paths))
        return dict(zip(stems if len(set(stems)) == len(stems) else paths, paths, strict=True))
    return {"input": sources}


def _pooled(parts: Mapping[str, Inputs]) -> Inputs:
    """Several inputs as sets of one, in which each sequence stands once."""
    first, *rest = parts.values()
    if not rest:
        return first
    records = Sequences(
        tuple(chain(*(part.records.ids for part in parts.values()))),
        tuple(chain(*(part.records.sequences for part in parts.values()))),
        source=some_of(parts, 3),
        is_rna=all(part.records.is_rna for part in parts.values()),
    )
    windows = tuple(chain(*(part.peaks.windows for part in parts.values() if part.peaks)))
    joined = Inputs(records, first.peaks and Peaks(records, windows, None), noun=first.noun)
    kept, rows = np.unique(joined.first_copies, return_inverse=True)
    by_part = np.split(rows, np.cumsum([len(part.records) for part in parts.values()])[:-1])
    return replace(joined.take(kept), sets=dict(zip(parts, map(np.unique, by_part), strict=True)))


def _directory(inputs: Inputs) -> Directory:
    """A peak goes by its name, or by its place as BED or as R counts it."""
    ids = [(name, row) for row, name in enumerate(inputs.records.ids)]
    ids += [(name, NO_SEQUENCE) for name in inputs.records.skipped]
    peaks = [
        (name, row)
        for row, window in enumerate(inputs.peaks.windows if inputs.peaks else ())
        for peak in window.peaks
        for name in (peak.name, *(f"{peak.chromosome}:{peak.start + n}-{peak.end}" for n in (0, 1)))
    ]
    return Directory(f"{inputs.noun} of {inputs.records.source}", peaks, ids)


def _settled(inputs: Inputs) -> Inputs:
    """Without the sets that cannot be tested; and, if there is only one, as an ordinary input."""
    if len(inputs.sets) > MAX_SETS:
        raise InputError(f"{len(inputs.sets):,} sets are over the limit of {MAX_SETS:,}")
    small = [name for name, rows in inputs.sets.items() if len(rows) < FEWEST_MEMBERS]
    whole = [name for name in inputs.sets if len(inputs.others(name)) < FEWEST_MEMBERS]
    reasons = [
        f"{some_of(small)} (fewer than {FEWEST_MEMBERS} distinct {inputs.noun}s)" * bool(small),
        f"{some_of(whole)} (no others are left as a control; give one)" * bool(whole),
    ]
    why = "; ".join(filter(None, reasons))
    sets = {name: rows for name, rows in inputs.sets.items() if name not in small + whole}
    if not sets:
        raise InputError(f"no set can be tested: {why or 'none is given'}")
    if why:
        logger.warning("Left out these sets: %s", why)
    if len(inputs.sets) > 1:
        return replace(inputs, sets=sets)
    ((name, rows),) = sets.items()
    control = [inputs.sequences[row] for row in inputs.others(name)]
    return replace(inputs.take(rows), control=control)


def _is_fasta(source: Source) -> bool:
    """Whether a file has the headers of FASTA or FASTQ. A pipe cannot be looked into first."""
    if not Path(source).is_file():
        return True
    with closing(read_blocks(source, MAX_TABLE_SIZE, MAX_TABLE_LINES)) as blocks:
        return any(line.lstrip().startswith((">", "@")) for line in next(blocks, "").split("\n"))
