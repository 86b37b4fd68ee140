import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference import scoring as reference
from somcore.motifs.candidates import SITE
from somcore.motifs.scoring import SiteScorer, read_key
from somcore.sequences import read_fasta

LENGTHS = [25, 9, 30]


@st.composite
def site(draw):
    sequence = draw(st.integers(0, len(LENGTHS) - 1))
    start = draw(st.integers(0, LENGTHS[sequence] - 1))
    end = draw(st.integers(start + 1, LENGTHS[sequence]))
    return sequence, start, end, draw(st.sampled_from([1, -1, 0]))


def score(candidates, known, lengths=LENGTHS):
    scorer = SiteScorer(np.array(known, SITE), lengths)
    return np.array(scorer.score([np.array(sites, SITE) for sites in candidates])).T


@settings(max_examples=200)
@given(
    st.lists(st.lists(site(), max_size=6), min_size=1, max_size=3),
    st.lists(site(), min_size=1, max_size=6),
)
def test_scores_match_their_definitions(candidates, known):
    expected = [reference.score(sites, known, LENGTHS) for sites in candidates]
    np.testing.assert_allclose(score(candidates, known), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("known_end", "start", "recall"), [(8, 4, 1), (8, 5, 0), (6, 4, 1), (6, 5, 0)]
)
def test_the_overlap_is_four_bases_or_two_for_short_sites(known_end, start, recall):
    assert score([[(0, start, 15, -1)]], [(0, 0, known_end, 1)])[0, 1] == recall


def test_no_prediction_scores_zero():
    assert score([[]], [(0, 0, 8, 1)]).tolist() == [[0, 0, 0, 0]]


def test_without_known_sites_only_precision_is_defined():
    np.testing.assert_equal(score([[(0, 0, 8, 1)]], []), [[0, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("tool", "collection", "f_measure", "correlation"),
    [
        ("meme-anr", "game", 0.857, 0.716),
        ("meme-anr", "ecoli-regulondb", 0.539, 0.396),
        ("meme-zoops", "ecoli-regulondb", 0.460, 0.359),
        ("alignace", "ecoli-regulondb", 0.457, 0.279),
        ("weeder", "game", 0.293, 0.038),
        ("weeder", "ecoli-regulondb", 0.415, 0.242),
        ("homer", "ecoli-regulondb", 0.298, 0.174),
        ("streme", "game", 0.176, -0.037),
        ("streme", "ecoli-regulondb", 0.166, 0.076),
        ("weeder", "tompa-real", 0.156, 0.099),
        ("meme-anr", "tompa-real", 0.111, 0.035),
    ],
)
def test_the_peers_figures_are_reproduced(benchmark_data, tool, collection, f_measure, correlation):
    table = pd.read_csv(benchmark_data / f"peer-results/sites/{tool}.tsv.gz", sep="\t")
    table = table[(table.collection == collection) & (table.motif_rank == 1)]
    scores = []
    for path in (benchmark_data / "motifs" / collection).glob("*.fa"):
        records = read_fasta(path)
        lengths = [len(letters) for letters in records.sequences]
        if collection == "tompa-real" and sum(lengths) >= 10_000:
            continue
        rows = table[table.dataset == path.stem].itertuples()
        sites = [(records.ids.index(row.sequence), row.start, row.end, 0) for row in rows]
        key = read_key(path.with_suffix(".sites.bed"), records)
        scores.append(score([sites], key.sites, lengths)[0])
    assert np.mean(scores, axis=0)[2:] == pytest.approx([f_measure, correlation], abs=6e-4)
