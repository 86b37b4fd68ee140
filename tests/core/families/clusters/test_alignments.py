import io

import numpy as np
import pyhmmer
import pytest

from somcore.families.clusters import alignments
from somcore.families.search import Hits
from somcore.sequences import DNA, PROTEIN


def aligned(texts, letters):
    everyone = tuple(range(len(texts)))
    return alignments.align_groups(texts, [everyone], letters=letters, hits=Hits.none())[everyone]


def read_profile(alignment):
    return pyhmmer.plan7.HMMFile(io.BytesIO(alignment.profile.encode())).read()


@pytest.mark.parametrize(("letters", "odd"), [(PROTEIN, "UOJXB"), (DNA, "NRYXK")])
def test_every_letter_is_kept_and_a_deletion_is_one_gap(evolver, capfd, letters, odd):
    text = evolver(letters).unrelated(120)
    texts = [text, text[:50] + text[62:], text[:10] + odd + text[15:], text[40:]]
    rows = aligned(texts, letters).rows
    assert [row.replace("-", "") for row in rows] == texts
    assert {len(row) for row in rows} == {120}
    assert "-" * 12 in rows[1]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("texts", [["M"], ["MKV", "WEY"], ["MKVLA", "WWY", "YEE", "PDE"]])
def test_degenerate_groups_have_a_profile(texts):
    assert read_profile(aligned(texts, PROTEIN)).M >= 1


@pytest.mark.parametrize("change", [0.1, 0.4])
def test_an_excerpt_weighs_sequences_as_the_whole_alignment_does(evolver, monkeypatch, change):
    evolve = evolver(PROTEIN)
    texts, _ = evolve.families([evolve.unrelated(300)], 12, change)
    quick = read_profile(aligned(texts, PROTEIN)).mean_match_relative_entropy
    monkeypatch.setattr(alignments, "_WEIGHED_COLUMNS", np.inf)
    whole = read_profile(aligned(texts, PROTEIN)).mean_match_relative_entropy
    background = pyhmmer.plan7.Background(pyhmmer.easel.Alphabet.amino())
    assert quick(background) == pytest.approx(whole(background), rel=0.05)


def test_only_the_largest_clusters_and_their_parts_have_profiles(evolver, monkeypatch):
    monkeypatch.setattr(alignments, "_MOST_MODELLED", 1)
    evolve, groups = evolver(PROTEIN), [(0, 1), (2, 3, 4), (2, 4)]
    texts, _ = evolve.families([evolve.unrelated(40) for _ in range(2)], [2, 3], 0.3)
    found = alignments.align_groups(texts, groups, letters=PROTEIN, hits=Hits.none())
    assert [bool(found[group].profile) for group in groups] == [False, True, True]
    assert [row.replace("-", "") for row in found[2, 4].rows] == texts[2::2]


def test_sequences_past_the_limit_have_no_row_and_the_others_keep_theirs(evolver, monkeypatch):
    monkeypatch.setattr(alignments, "LONGEST_ALIGNED", 100)
    short, long = (evolver(DNA).unrelated(150)[:length] for length in (100, 101))
    texts, groups = [short, long, short, long, long], [(0, 1, 2), (1,), (3, 4)]
    found = alignments.align_groups(texts, groups, letters=DNA, hits=Hits.none())
    assert [list(found[group].rows) for group in groups] == [[short, "", short], [""], ["", ""]]
    assert [bool(found[group].profile) for group in groups] == [True, False, False]


def test_a_long_protein_scores_in_pieces_nearly_as_it_does_whole(evolver, monkeypatch):
    evolve = evolver(PROTEIN)
    texts, _ = evolve.families([evolve.unrelated(900)], 4, 0.2)
    whole = read_profile(aligned(texts, PROTEIN)).cutoffs.trusted1
    monkeypatch.setattr(alignments, "_MOST_CELLS", 900 * 320)
    assert 0.95 * whole < read_profile(aligned(texts, PROTEIN)).cutoffs.trusted1 < whole
