"""AlignACE 4. Biopython's parser for it drops the sites' positions, so it is not used."""

import re
from collections.abc import Sequence

import numpy as np

from somcore.motifs.candidates import SITE, Candidate
from somcore.settings import Seed
from somsweep.methods.programs.running import (
    SEED_RANGE,
    MotifCount,
    Options,
    gc_content,
    in_program_order,
    run_program,
    version_of,
    workspace,
)
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

_COLUMNS = 10  # The positions that it aligns, by default.
_MOTIF = re.compile(r"^Motif \d+$(.*?)^MAP Score: (\S+)", re.MULTILINE | re.DOTALL)
_SITE = re.compile(r"^([ACGTN]+)\t(\d+)\t(\d+)\t([01])$", re.MULTILINE)


@method("motifs", version=lambda: version_of(["AlignACE"], r"^AlignACE (.*\S)"))
def alignace(
    dataset: Dataset,
    *,
    motifs: MotifCount = 5,
    seed: Seed = 1,
    options: Options = (),
) -> list[Candidate]:
    """AlignACE, given the GC content of the background or the input. A score is its MAP score."""
    gc = gc_content(dataset.background or dataset.sequences)
    with workspace(dataset, min_length=_COLUMNS) as space:
        # It takes the first of an option given twice, so the user's go first.
        arguments = ["AlignACE", *options, "-i", space.fasta.name]
        arguments += ["-gcback", f"{gc:.2f}", "-seed", seed % SEED_RANGE]
        output = run_program(arguments, space.folder)
        return parse_alignace(output, list(space.numbers.values()))[:motifs]


def parse_alignace(output: str, numbers: Sequence[int]) -> list[Candidate]:
    candidates = []
    for block, score in _MOTIF.findall(output):
        sites = [
            (numbers[int(record)], int(start), int(start) + len(word), 1 if forward == "1" else -1)
            for word, record, start, forward in _SITE.findall(block)
        ]
        candidates.append(Candidate(np.array(sites, SITE), float(score)))
    return in_program_order(candidates)
