"""Weeder 2."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from somcore.errors import InputError, suggest
from somcore.formats.bed import STRANDS
from somcore.motifs.candidates import SITE, Candidate
from somsweep.methods.programs.running import (
    MotifCount,
    Options,
    in_program_order,
    locate,
    run_program,
    version_of,
    workspace,
)
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

_LONGEST_WORD = 10
_MOTIF = re.compile(r"^\d+\)\t.*\t(\S+)\n\nMatrix:.*\n((?:[ACGT]\t.*\n){4})([^*]*)", re.MULTILINE)
_SITE = re.compile(r"^>.*\t(\d+)\t([ACGTN]+)\t\S+\t(\d+)\t([+-])$", re.MULTILINE)


def _home() -> Path:
    """The folder to run Weeder in: it seeks its FreqFiles there, and they lie beside it."""
    return Path(locate("weeder2")).resolve().parent


def _tables() -> dict[str, Path]:
    """One table of word frequencies for each organism that is installed."""
    folder = _home() / "FreqFiles"
    if paths := sorted(folder.glob("*_ds.6.freq")):
        return {path.name.removesuffix("_ds.6.freq"): path for path in paths}
    raise InputError(f"Weeder's tables of word frequencies are not in {folder}")


def _version() -> str:
    tables = hashlib.sha256(b"".join(path.read_bytes() for path in _tables().values()))
    release = version_of(["weeder2", "-h"], r"Weeder (\d\S*)")
    return f"{release}, tables {tables.hexdigest()[:8]}"


@method("motifs", version=_version)
def weeder(
    dataset: Dataset, *, organism: str = "HS", motifs: MotifCount = 5, options: Options = ()
) -> list[Candidate]:
    """Weeder, against an organism's word frequencies. A score is its own."""
    if organism not in (installed := _tables()):
        raise InputError(f"Weeder has no tables for {organism!r}; {suggest(organism, installed)}")
    with workspace(dataset, min_length=_LONGEST_WORD + 1) as space:
        arguments = ["weeder2", "-f", space.fasta, "-O", organism, "-maxm", motifs, *options]
        run_program(arguments, _home())
        output = Path(f"{space.fasta}.w2").read_text("utf-8")
        return parse_weeder(output, list(space.numbers.values()))


def parse_weeder(output: str, numbers: Sequence[int]) -> list[Candidate]:
    candidates = []
    for score, rows, block in _MOTIF.findall(output):
        matrix = np.array([row.split()[1:] for row in rows.splitlines()], float).T
        sites = [
            (numbers[int(record) - 1], int(start) - 1, int(start) - 1 + len(word), STRANDS[strand])
            for record, word, start, strand in _SITE.findall(block)
        ]
        matrix /= matrix.sum(axis=1, keepdims=True)
        candidates.append(Candidate(np.array(sites, SITE), float(score), matrix))
    return in_program_order(candidates)
