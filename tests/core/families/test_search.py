import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices

from somcore.families import search
from somcore.families.encoded import Encoded
from somcore.families.search import WordIndex
from somcore.sequences import DNA, PROTEIN, reverse_complement


def index_of(texts, letters):
    return WordIndex(Encoded.of(texts, letters, True), np.full(len(letters), 1 / len(letters)))


@pytest.mark.parametrize("letters", [DNA, PROTEIN])
def test_scores_are_near_those_of_a_full_alignment(evolver, monkeypatch, letters):
    monkeypatch.setattr(search, "_bias", lambda codes, *_: np.zeros(len(codes), np.float32))
    evolve = evolver(letters)
    texts, _ = evolve.families([evolve.unrelated(300)], 6, 0.08)
    index = index_of(texts, letters)
    aligner = PairwiseAligner(
        mode="local",
        substitution_matrix=substitution_matrices.Array(
            letters, 2, index._log_odds[:-1, :-1].astype(float)
        ),
        open_gap_score=-search._GAP_OPEN - search._GAP_EXTEND,
        extend_gap_score=-search._GAP_EXTEND,
    )
    hits = index.search_itself()
    assert len(hits.scores) == 6 * 5
    best = [aligner.score(texts[one], texts[other]) for one, other in zip(*hits[:2], strict=True)]
    assert 0.7 < min(hits.scores / best) <= max(hits.scores / best) < 1.02


@pytest.mark.parametrize("letters", [DNA, PROTEIN])
def test_only_relatives_are_found_and_repeats_are_none(evolver, letters):
    evolve = evolver(letters)
    targets = [evolve.unrelated(200) for _ in range(100)] + ["A" * 200, "CG" * 100]
    queries = [evolve.unrelated(500) + evolve.relative(text, 0.25) for text in targets[:20]]
    if letters == DNA:
        queries[::2] = map(reverse_complement, queries[::2])
    hits = index_of(targets, letters).search(
        Encoded.of([*queries, "A" * 300, "GC" * 80, "A"], letters, True)
    )
    assert hits.queries.tolist() == hits.targets.tolist() == list(range(20))
