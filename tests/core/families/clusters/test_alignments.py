import numpy as np

from somcore.families.clusters import alignments

TEXTS = ["KACD", "ACWWDY", "AD"]
PATHS = [np.array(path) for path in ([-1, 0, 1, 2], [0, 1, -1, -1, 2, -1], [0, 2])]


def test_rows_have_room_for_flanks_and_insertions():
    assert alignments._rows(3, PATHS, TEXTS) == ["kAC--D-", "-ACwwDy", "-A---D-"]


def test_a_huge_alignment_keeps_only_the_profiles_columns(monkeypatch):
    monkeypatch.setattr(alignments, "_MOST_CELLS", 10)
    assert alignments._rows(3, PATHS, TEXTS) == ["ACD", "ACD", "A-D"]
