"""Maps that earlier releases saved, beside what their `classify` printed for them."""

from pathlib import Path

import pandas as pd
import pytest

import somsweep


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "fasta"), [("profile", "protein.fa"), ("dense", "protein.fa"), ("dna", "dna.fa")]
)
def test_an_earlier_map_classifies_as_it_did(version, name, fasta):
    stored = Path(__file__).parent / f"map_format_{version}"
    expected = pd.read_csv(stored / f"{name}.tsv", sep="\t")
    placed = somsweep.classify(stored / f"{name}.npz", stored / fasta)
    if version == 2:  # Closeness to the examples is measured anew.
        confidence = expected.pop("confidence")
        pd.testing.assert_series_equal(placed["confidence"], confidence, atol=0.1)
    pd.testing.assert_frame_equal(placed[expected.columns], expected, atol=0.02, check_dtype=False)
