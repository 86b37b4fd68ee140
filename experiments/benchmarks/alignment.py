"""All-pairs local alignment against Biopython's PairwiseAligner and parasail, in CPU time.

    python experiments/benchmarks/alignment.py [FASTA] [--count 200]

parasail is timed if it is installed. Unknown letters are dropped, as each tool scores them its way.
"""

import argparse
import re
import time
from importlib.util import find_spec

import numpy as np
from Bio.Align import PairwiseAligner

from somcore.families.alignment import alignment_scores
from somcore.sequences import PROTEIN, read_fasta


def ours(sequences: list[str]) -> np.ndarray:
    return alignment_scores(sequences, PROTEIN)[np.triu_indices(len(sequences))]


def biopython(sequences: list[str]) -> list[float]:
    aligner = PairwiseAligner(scoring="blastp", mode="local")
    return [aligner.score(a, b) for row, a in enumerate(sequences) for b in sequences[row:]]


def parasail(sequences: list[str]) -> list[float]:
    from parasail import blosum62, profile_create_16, sw_striped_profile_16

    profiles = (profile_create_16(text, blosum62) for text in sequences)
    return [
        sw_striped_profile_16(profile, other, 12, 1).score
        for row, profile in enumerate(profiles)
        for other in sequences[row:]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fasta", nargs="?", default="data/families/kinases.fa")
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    records = read_fasta(options.fasta, alphabet="protein").sequences[: options.count]
    sequences = [re.sub(f"[^{PROTEIN}]", "", text) for text in records]
    scores, seconds = {}, {}
    for tool in [ours, biopython, *([parasail] if find_spec("parasail") else [])]:
        tool(sequences[:2])
        start = time.process_time()
        scores[tool] = tool(sequences)
        seconds[tool] = time.process_time() - start
        np.testing.assert_array_equal(scores[tool], scores[ours])
        print(f"{tool.__name__:10} {seconds[tool]:7.3f} s {seconds[tool] / seconds[ours]:6.1f}x")


if __name__ == "__main__":
    main()
