"""Reading what ``discover`` searches: sequences or peaks, and their control."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from somcore.errors import InputError
from somcore.formats.text import MAX_TABLE_LINES, MAX_TABLE_SIZE, read_blocks
from somcore.motifs.peak_windows import Peaks, read_peaks
from somcore.sequences import Sequences, read_fasta, write_fasta
from somsweep.problems.motifs import MIN_WIDTH

File = str | os.PathLike[str]
Input = File | Mapping[str, Any] | Iterable[Any]


class Inputs(NamedTuple):
    """The records to search, the peaks that they were cut from, and the control's sequences."""

    records: Sequences
    peaks: Peaks | None
    control: Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The options that say how the input and the control are read."""

    genome: File | None
    window: int | None
    strongest: int | None
    stranded: bool
    mask_lower_case: bool

    def __post_init__(self) -> None:
        if self.genome is None and (self.window or self.strongest):
            raise InputError("window and strongest apply to peaks, which need a genome")

    def read(self, sequences: Input, control: Input | None, scratch: Path) -> Inputs:
        peaks = None
        if self.genome is None:
            records = self._sequences(sequences, scratch)
        elif isinstance(sequences, str | os.PathLike):
            peaks = self._peaks(sequences, self.genome, self.strongest)
            records = peaks.records
        else:
            raise InputError("with a genome, give the path of a BED or narrowPeak file")
        if control is None:
            return Inputs(records, peaks, peaks.control if peaks else None)
        if self.genome and isinstance(control, str | os.PathLike) and _holds_peaks(control):
            return Inputs(records, peaks, self._peaks(control, self.genome, None).records.sequences)
        return Inputs(records, peaks, self._sequences(control, scratch).sequences)

    def _peaks(self, source: File, genome: File, strongest: int | None) -> Peaks:
        return read_peaks(
            source,
            genome,
            window=self.window,
            strongest=strongest,
            stranded=self.stranded,
            mask_lower_case=self.mask_lower_case,
        )

    def _sequences(self, source: Input, scratch: Path) -> Sequences:
        """Sequences in memory go through a file too, and so get the same checks."""
        if not isinstance(source, str | os.PathLike):
            if isinstance(source, Mapping):
                named = source.items()
            else:
                named = ((getattr(each, "id", f"seq{n}"), each) for n, each in enumerate(source, 1))  # type: ignore[assignment]
            texts = ((name, getattr(each, "seq", each)) for name, each in named)
            source = write_fasta(scratch / "sequences", texts)
        return read_fasta(source, min_length=MIN_WIDTH, mask_lower_case=self.mask_lower_case)


def _holds_peaks(source: File) -> bool:
    """Whether a file lacks the headers of FASTA and FASTQ. A pipe cannot be looked into first."""
    if not Path(source).is_file():
        return False
    with closing(read_blocks(source, MAX_TABLE_SIZE, MAX_TABLE_LINES)) as blocks:
        return not any(
            line.lstrip().startswith((">", "@")) for line in next(blocks, "").split("\n")
        )
