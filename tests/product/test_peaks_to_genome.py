"""The whole way, by command: peaks, a named motif, and sites that bedtools agrees with."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from somcore.motifs.files import Motif, format_meme
from somcore.sequences import encode, reverse_complement

WORD = "TTGACGGCTAGC"
STEP = 1500


@pytest.mark.skipif(not shutil.which("bedtools"), reason="bedtools is not installed")
def test_sites_are_in_genome_coordinates_up_to_a_chromosomes_ends(write, command, random_dna):
    words = [WORD, reverse_complement(WORD)] * 15
    text = "".join(word + random_dna(STEP - len(WORD), seed) for seed, word in enumerate(words))
    text = text[: 29 * STEP + len(WORD)]
    genome = write(f">chr1\n{text}\n", "genome.fa")
    summits = [max(at * STEP + 6 - at * 7 % 40, 0) for at in range(30)]
    peaks = write("".join(f"chr1\t{at}\t{at + 1}\n" for at in summits), "summits.bed")
    known = write(format_meme([Motif("M1", np.eye(4)[encode(WORD)], alias="Abc")]), "known.meme")
    out = genome.parent / "out"

    options = ["--genome", genome, "--known", known, "--effort", "quick", "--motifs", 1]
    result = command("discover", peaks, *options, "-o", out)
    assert result.exit_code == 0, result.output
    assert pd.read_csv(out / "motifs.tsv", sep="\t").match[0] == "Abc"
    scan = ["scan", out / "motifs.meme", genome, "-p", 1e-7]
    letters = {
        out / "sites.bed": pd.read_csv(out / "sites.tsv", sep="\t")["letters"].tolist(),
        write(command(*scan).stdout, "scan.bed"): command(*scan, "--details").stdout.split()[9::10],
    }
    for bed in letters:
        rows = [line.split("\t") for line in bed.read_text().splitlines()]
        assert sorted(int(row[1]) for row in rows) == list(range(0, len(text), STEP))
        assert all(len(row) == 6 and 0 <= int(row[4]) <= 1000 for row in rows)  # As UCSC wants.
        assert {row[5] for row in rows} == {"+", "-"}
        cut = subprocess.check_output(["bedtools", "getfasta", "-s", "-fi", genome, "-bed", bed])
        assert cut.decode().split()[1::2] == letters[bed]
