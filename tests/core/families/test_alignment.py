import numpy as np
import pytest
from Bio.Align import PairwiseAligner
from hypothesis import given
from hypothesis import strategies as st

from reference.relational import local_alignment
from somcore.errors import Refused
from somcore.families.alignment import MAX_LENGTH, alignment_scores, squared_dissimilarities
from somcore.sequences import DNA, PROTEIN


def dna_score(a, b):
    return 0 if "N" in (a, b) else 2 if a == b else -3


# Made of runs, so that the best alignments have gaps in them.
runs = st.lists(
    st.sampled_from(["ACGTCA", "GGTTGA", "A", "CC", "TTT", "N"]), min_size=1, max_size=9
)


@given(st.lists(runs.map("".join), min_size=1, max_size=4))
def test_scores_are_gotohs(sequences):
    expected = [[local_alignment(a, b, dna_score, 7, 2) for b in sequences] for a in sequences]
    assert alignment_scores(sequences, DNA).tolist() == expected
    assert squared_dissimilarities(sequences, DNA).min() == 0


def test_protein_scores_are_biopythons_across_several_batches():
    random = np.random.default_rng(0)
    ancestor = random.choice(list(PROTEIN), 70)
    mutants = np.where(
        random.random((70, 70)) < 0.3, random.choice(list(PROTEIN), (70, 70)), ancestor
    )
    sequences = ["".join(row[random.random(70) < random.uniform(0.5, 1)]) for row in mutants]
    aligner = PairwiseAligner(scoring="blastp", mode="local")
    expected = [[aligner.score(a, b) for b in sequences] for a in sequences]
    assert alignment_scores(sequences, PROTEIN).tolist() == expected


def test_a_chromosome_is_refused_at_once():
    with pytest.raises(Refused, match="50,000 letters in one sequence"):
        alignment_scores(["ACGT", "A" * (MAX_LENGTH + 1)], DNA)
