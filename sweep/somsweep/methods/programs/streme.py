"""STREME, of the MEME Suite.

It reports a matrix and a score threshold for each motif but, in version 5.4, no sites. They are
found here by scoring every window as STREME does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from somcore.motifs.candidates import Candidate, Sites, make_sites
from somcore.sequences import DNA, encode, reverse_complement
from somcore.settings import Seed
from somsweep.methods.programs.running import (
    SEED_RANGE,
    SuiteSettings,
    in_program_order,
    run_program,
    version_of,
    workspace,
)
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

Width = Annotated[int, Field(ge=3, le=30)]

# A threshold is the score of a motif's weakest site, under a background rounded to four digits.
_ROUNDING = 5e-3


@dataclass(kw_only=True)
class StremeSettings(SuiteSettings):
    min_width: Width = 8
    max_width: Width = 15
    seed: Seed = 0


@method(
    "motifs",
    version=lambda: version_of(["streme", "--version"], r"^(\d\S*)"),
    settings=StremeSettings,
)
def streme(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """STREME, against the background if there is one. A score is -log10 of its p-value."""
    chosen = StremeSettings(**settings)
    with workspace(dataset, min_length=chosen.min_width, at_least=2) as space:
        arguments: list[object] = ["streme", "--p", space.fasta.name, "--dna", "--oc", "out"]
        arguments += ["--nmotifs", chosen.motifs, "--seed", chosen.seed % SEED_RANGE]
        arguments += ["--minw", chosen.min_width, "--maxw", chosen.max_width, "--verbosity", 1]
        if dataset.background:
            arguments += ["--n", space.write_background(dataset.background).name]
        run_program([*arguments, *chosen.options], space.folder)
        controls = dataset.background or [dataset.sequences[i] for i in space.numbers.values()]
        return parse_streme(space.folder / "out" / "streme.xml", dataset.sequences, controls)


def parse_streme(path: Path, sequences: Sequence[str], controls: Sequence[str]) -> list[Candidate]:
    """The motifs in ``streme.xml``, whose background model was estimated from ``controls``."""
    report = ElementTree.parse(path)
    order = int(next(report.iter("background_frequencies")).attrib["order"])
    held_out = int(next(report.iter("test_positives")).attrib["count"])
    strands = _both_strands(sequences)
    chain = _markov_chain(_both_strands(controls), order)
    background = [table[_words(strands, length)] for length, table in enumerate(chain, start=1)]
    candidates = []
    for motif in report.iter("motif"):
        matrix = np.array([[float(row.attrib[base]) for base in DNA] for row in motif.iter("pos")])
        scores = _window_scores(strands, background, matrix)
        threshold = float(motif.attrib["score_threshold"]) - _ROUNDING
        sites = _passing_sites(scores, threshold, len(matrix), sequences)
        log_p_value = float(motif.attrib["test_log_pvalue" if held_out else "train_log_pvalue"])
        candidates.append(Candidate(sites, -log_p_value, matrix))
    return in_program_order(candidates)


def _both_strands(sequences: Sequence[str]) -> NDArray[np.uint8]:
    text = "N".join(["", *sequences, ""])
    return np.array([encode(text), encode(reverse_complement(text))])


def _words(codes: NDArray[np.uint8], length: int) -> NDArray[np.intp]:
    """The number of the word that ends at each base, in base 5: ACGT and an unknown letter."""
    words = np.zeros(codes.shape, np.intp)
    for back in range(length):
        words += np.roll(codes, back, axis=-1).astype(np.intp) * 5**back
    return words


def _markov_chain(strands: NDArray[np.uint8], order: int) -> list[NDArray[np.float64]]:
    """For each length of word, log2 of the chance of a word's last base given the others."""
    chain = []
    for length in range(1, order + 2):
        counts = np.bincount(_words(strands, length).ravel(), minlength=5**length)
        counts = counts.reshape((5,) * length)[(slice(4),) * length] + 1 / 4**length
        chain.append(np.pad(np.log2(counts / counts.sum(axis=-1, keepdims=True)), (0, 1)).ravel())
    return chain


def _window_scores(
    strands: NDArray[np.uint8],
    background: Sequence[NDArray[np.float64]],
    matrix: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Log-odds by strand and forward start; minus infinity where a base is unknown.

    ``background[n]`` is each base's log-chance given the ``n`` before it. STREME looks no further
    back than the window's start.
    """
    logs = np.pad(np.log2(matrix), ((0, 0), (0, 1)), constant_values=-np.inf)
    windows = strands.shape[1] - len(matrix) + 1
    scores = np.zeros((2, windows))
    for offset, row in enumerate(logs):
        span = np.s_[:, offset : offset + windows]
        scores += row[strands[span]] - background[min(offset, len(background) - 1)][span]
    return np.array([scores[0], scores[1, ::-1]])


def _passing_sites(
    scores: NDArray[np.float64], threshold: float, width: int, sequences: Sequence[str]
) -> Sites:
    places = np.flatnonzero(scores.max(axis=0) >= threshold)
    firsts = np.cumsum([1, *(len(text) + 1 for text in sequences)])
    sequence = np.searchsorted(firsts, places, side="right") - 1
    start = places - firsts[sequence]
    strand = np.where(scores[1, places] > scores[0, places], -1, 1)
    return make_sites(sequence, start, start + width, strand)
