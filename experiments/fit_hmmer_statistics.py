"""Fit the score statistics that `cluster` writes into families.hmm to those of hmmbuild.

    python experiments/fit_hmmer_statistics.py

Prints `_STATISTICS` of somcore/families/profile/hmmer.py, and each line's error in bits.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from somcore.families.profile.hmmer import ALPHABETS
from somcore.sequences import write_fasta

LENGTHS = [30, 50, 80, 120, 200, 300, 500, 800, 1500]
CHANGES = [0.1, 0.3, 0.5]
MEMBERS = 20


def locations(letters: str, length: int, change: float, random: np.random.Generator) -> list[float]:
    """What hmmbuild's simulations give for a made-up family: for MSV, Viterbi and Forward."""
    root, *others = random.choice(list(letters), (MEMBERS + 1, length))
    members = ["".join(np.where(random.random(length) < change, other, root)) for other in others]
    with tempfile.TemporaryDirectory() as scratch:
        alignment, profile = Path(scratch, "in.afa"), Path(scratch, "out.hmm")
        write_fasta(alignment, enumerate(members))
        options = [f"--{ALPHABETS[letters].lower()}", "--w_length", str(2 * length)]
        subprocess.run(["hmmbuild", *options, profile, alignment], check=True, capture_output=True)
        return list(map(float, re.findall(r"STATS LOCAL \w+ +(\S+)", profile.read_text())))


def main() -> None:
    random = np.random.default_rng(0)
    for letters, name in ALPHABETS.items():
        lengths = np.repeat(LENGTHS, len(CHANGES))
        cases = zip(lengths, CHANGES * len(LENGTHS), strict=True)
        found = np.array([locations(letters, *case, random) for case in cases])
        for score, values in zip(("MSV", "VITERBI", "FORWARD"), found.T, strict=True):
            gradient, intercept = np.polyfit(np.log2(lengths), values, 1)
            error = np.std(values - intercept - gradient * np.log2(lengths))
            print(f"{name:6}{score:8} ({intercept:.2f}, {gradient:.3f})  error {error:.2f}")


if __name__ == "__main__":
    main()
