"""Maps that somsweep 0.1.0 saved, beside what its `classify` printed for them."""

from pathlib import Path

import pandas as pd
import pytest

import somsweep

STORED = Path(__file__).parent / "map_format_1"


@pytest.mark.parametrize(
    ("name", "fasta"), [("profile", "protein.fa"), ("dense", "protein.fa"), ("dna", "dna.fa")]
)
def test_a_map_of_format_1_classifies_as_it_did(name, fasta):
    expected = pd.read_csv(STORED / f"{name}.tsv", sep="\t")
    placed = somsweep.classify(STORED / f"{name}.npz", STORED / fasta)
    pd.testing.assert_frame_equal(placed[expected.columns], expected, atol=0.02, check_dtype=False)
