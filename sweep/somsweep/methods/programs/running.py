"""What the adapters share: finding a program, handing it sequences, and running it."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from somcore.errors import InputError, Refused
from somcore.motifs.candidates import Candidate
from somcore.sequences import encode, write_fasta
from somcore.settings import Estimator
from somsweep.problems.dataset import Dataset

# Part of every program's version. Raise it whenever an adapter's results change.
ADAPTERS_VERSION = 1

MotifCount = Annotated[int, Field(ge=1, le=100)]
Options = tuple[str | int | float, ...]

SEED_RANGE = 2**31  # The programs keep a seed in a C int.


def locate(program: str) -> str:
    if path := shutil.which(program):
        return str(Path(path).absolute())
    raise InputError(f"the program {program!r} is not on the PATH where the cells run")


def run_program(arguments: Sequence[object], folder: Path) -> str:
    """Run a program in ``folder``, with no shell, and return its standard output."""
    finished = _execute(arguments, folder)
    if finished.returncode:
        last_words = " ".join((finished.stderr or finished.stdout).split())[-300:]
        raise RuntimeError(
            f"{Path(str(arguments[0])).name} ended with status {finished.returncode}: "
            f"{last_words or 'it gave no message'}"
        )
    return finished.stdout


def version_of(arguments: Sequence[str], pattern: str) -> str:
    """The version that a program prints, found by ``pattern``'s group."""
    finished = _execute(arguments, None)
    if found := re.search(pattern, finished.stdout + finished.stderr, re.MULTILINE):
        return f"{arguments[0]} {found[1]}, adapter {ADAPTERS_VERSION}"
    raise InputError(f"{locate(arguments[0])} does not print the version that {arguments[0]} would")


def _execute(arguments: Sequence[object], folder: Path | None) -> subprocess.CompletedProcess[str]:
    program, *rest = map(str, arguments)
    return subprocess.run(
        [locate(program), *rest],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


@dataclass(frozen=True)
class Workspace:
    """A private folder with the sequences in it, under short plain names.

    Programs cut ids short or choke on their punctuation, so they never see the user's own.
    ``numbers`` gives, for each stand-in and in the file's order, its sequence in the dataset.
    """

    folder: Path
    fasta: Path
    numbers: dict[str, int]

    def write_background(self, sequences: Sequence[str]) -> Path:
        path = self.folder / "background.fa"
        _write_unambiguous(path, ((f"bg{number}", text) for number, text in enumerate(sequences)))
        return path


@contextmanager
def workspace(dataset: Dataset, *, min_length: int = 1, at_least: int = 1) -> Iterator[Workspace]:
    """Leave out sequences shorter than ``min_length``, and refuse unless ``at_least`` remain."""
    numbers = {
        f"seq{number:07}": number
        for number, text in enumerate(dataset.sequences)
        if len(text) >= min_length
    }
    if len(numbers) < at_least:
        raise Refused(f"it needs {at_least} or more sequences of at least {min_length} bases")
    with tempfile.TemporaryDirectory() as folder:
        fasta = Path(folder, "sequences.fa")
        _write_unambiguous(
            fasta, ((name, dataset.sequences[number]) for name, number in numbers.items())
        )
        yield Workspace(Path(folder), fasta, numbers)


def _write_unambiguous(path: Path, records: Iterable[tuple[str, str]]) -> None:
    # Weeder stops at any ambiguity code but N.
    write_fasta(path, ((name, re.sub("[^ACGT]", "N", text)) for name, text in records))


def gc_content(sequences: Sequence[str]) -> float:
    """The share of G and C among known bases, short of 0 and 1, whose logarithms programs take."""
    a, c, g, t = np.bincount(encode("".join(sequences)), minlength=5)[:4]
    return float(np.clip((c + g) / (a + c + g + t), 0.01, 0.99))


def in_program_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Cap each score at the one before it, so that a program's first motif stays its first."""
    scores = accumulate((candidate.score for candidate in candidates), min)
    return [replace(each, score=score) for each, score in zip(candidates, scores, strict=True)]


@dataclass(kw_only=True)
class SuiteSettings(Estimator):
    """What the programs of the MEME Suite share. Each gives the widths its own bounds."""

    min_width: int
    max_width: int
    motifs: MotifCount = 5
    options: Options = ()

    def check(self) -> None:
        super().check()
        if self.min_width > self.max_width:
            raise InputError(f"min_width = {self.min_width} is over max_width = {self.max_width}")
