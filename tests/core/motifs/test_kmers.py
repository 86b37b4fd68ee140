import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from reference import read as reference
from somcore.errors import InputError, Refused
from somcore.motifs import kmers as module
from somcore.motifs.kmers import Kmers

pieces = st.sampled_from(["A", "C", "G", "T", "N", "A" * 20, "ACGTTGCAAGGCTTACGATCA"])
sequences = st.lists(st.lists(pieces, max_size=25).map("".join), min_size=1, max_size=4)


@given(sequences, st.sampled_from([2, 5, 16, 17, 20]), st.booleans())
def test_kmers_are_the_windows_free_of_other_letters(sequences, k, both_strands):
    expected = reference.windows(sequences, k, both_strands)
    assume(expected)
    kmers = Kmers(sequences, k, both_strands=both_strands)
    sites = kmers.sites(kmers.starts)[["sequence", "start", "strand"]].tolist()
    assert sorted(sites) == sorted(expected)

    encoded = np.array([expected[site] for site in sites])
    words = kmers.text[kmers.distinct.repeat(kmers.copies)[:, None] + np.arange(k)]
    np.testing.assert_array_equal(words, encoded.argmax(axis=2))
    np.testing.assert_allclose(kmers.matrix(kmers.starts), encoded.mean(axis=0))
    model = reference.composition(sequences, both_strands)
    denominators = reference.distance(encoded, model) + reference.complexity(encoded)
    np.testing.assert_allclose(kmers.rarity[kmers.starts], 1 / denominators, rtol=1e-6)


def test_equal_kmers_are_one():
    kmers = Kmers(["ACACACAC"], 4, both_strands=False)
    assert kmers.copies.tolist() == [3, 2]


def test_lower_case_and_rna_are_dna():
    np.testing.assert_array_equal(Kmers(["acgUugca"], 4).text, Kmers(["ACGTTGCA"], 4).text)


def test_the_background_is_the_reference_model():
    kmers = Kmers(["ACGTACGT"], 4, background=["A" * 18])
    np.testing.assert_allclose(kmers.composition, np.array([19, 1, 1, 19]) / 40)


@pytest.mark.parametrize("sequences", [[], [""], ["ACG", "ACGNACG"]])
def test_sequences_without_a_window_are_refused(sequences):
    with pytest.raises(Refused, match="no sequence has 4 letters"):
        Kmers(sequences, 4)


def test_one_string_is_not_taken_for_sequences_of_a_letter_each():
    with pytest.raises(InputError, match="list of sequences"):
        Kmers("ACGTACGT", 4)


def test_input_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_BASES", 10)
    with pytest.raises(Refused, match="12 bases"):
        Kmers(["ACGTAC"] * 2, 4)
