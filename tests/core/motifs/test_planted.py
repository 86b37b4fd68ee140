import numpy as np
import pytest
from Bio.Seq import reverse_complement

from somcore.errors import InputError
from somcore.motifs.planted import markov_sequences, plant, random_matrix


def exact(word):
    return np.eye(4)[["ACGT".index(letter) for letter in word]]


def test_the_key_names_exactly_the_planted_letters(tmp_path):
    words = {"a": "AACCGTAG", "b": "GGGATC"}
    matrices = {name: exact(word) for name, word in words.items()}
    planted = plant(markov_sequences(40, 60), matrices, sites_per_sequence=(1, 1, 1))
    planted.write(tmp_path / "x.fa", tmp_path / "x.bed")

    lines = (tmp_path / "x.fa").read_text().split()
    sequences = dict(zip(lines[::2], lines[1::2], strict=True))
    key = [line.split("\t") for line in (tmp_path / "x.bed").read_text().splitlines()]
    for name, start, end, factor, _, strand in key:
        letters = sequences[f">{name}"][int(start) : int(end)]
        assert (letters if strand == "+" else reverse_complement(letters)) == words[factor]
    assert {row[5] for row in key} == {"+", "-"}
    assert set(np.bincount(planted.sites["sequence"], minlength=40)) == {0, 1, 2, 3, 4}


def test_a_seed_fixes_the_dataset():
    def make(seed):
        return plant(markov_sequences(5, 50), {"m": random_matrix(8)}, seed=seed).sequences

    assert make(1) == make(1) != make(2)


def test_markov_sequences_follow_their_model():
    rich = "".join(markov_sequences(50, 200, gc=0.8))
    assert (rich.count("G") + rich.count("C")) / len(rich) == pytest.approx(0.8, abs=0.02)
    periodic = "".join(markov_sequences(5, 300, like=["ACG" * 2000], order=1))
    assert periodic.count("ACG") > 480


def test_sites_keep_off_unknown_letters():
    planted = plant(["NNNNACGTACNNNN"], {"m": exact("GGGGGG")}, both_strands=False)
    assert planted.sequences == ("NNNNGGGGGGNNNN",)
    with pytest.raises(InputError, match="sequence 1 has no room"):
        plant(["ACGT"], {"m": exact("GGGGGG")})
