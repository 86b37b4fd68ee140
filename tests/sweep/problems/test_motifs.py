import numpy as np
import pytest

import somsweep
from somcore.errors import InputError
from somcore.motifs.candidates import Candidate, make_sites
from somsweep.problems.motifs import MotifEntry, Motifs

FASTA = ">empty\n>a\nCCTTGACAGCCCCCCCCCCC\n>b\nGGGGGGGGGGGGCTGTCAAG\n"
KEY = "b\t11\t19\tZur\t0\t-\na\t2\t10\tArgR\t0\t+\n"


@pytest.fixture
def load(write):
    def load(fasta=FASTA, key=KEY, **keys):
        entry = MotifEntry(sequences=write(fasta, "in.fa"), sites=write(key, "in.bed"), **keys)
        return Motifs().load(entry)

    return load


def run(data, output):
    return Motifs().run(lambda dataset: output, data)


def test_plain_tuples_are_ranked_scored_and_given_a_matrix(load):
    right = Candidate([("a", 2, 10, "+"), (1, 11, 19, -1)], score=2)
    results = run(load(), [Candidate([(0, 12, 18)], score=1), right])
    assert results["score"][1].tolist() == [2, 1]
    assert results["f_measure"][1].tolist() == [1, 0]
    assert results["width"][1].tolist() == [8, 6]
    matrix = np.stack([results["matrix"].columns[base][:8] for base in "ACGT"], 1)
    np.testing.assert_array_equal(matrix, np.eye(4)[["ACGT".index(base) for base in "TTGACAGC"]])


def test_factors_are_scored_apart_in_alphabetical_order(load):
    data = load(factors=True)
    dimensions, recall = run(data, [Candidate([("b", 11, 19)], 0)])["recall"]
    assert (dimensions, recall.tolist()) == (("candidate", "factor"), [[0, 1]])
    assert Motifs().describe(data)["factor_name"][1].tolist() == ["ArgR", "Zur"]


def test_finding_nothing_scores_zero(load):
    assert run(load(), [])["f_measure"][1].tolist() == [0]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (None, "returns a list of somsweep.Candidate, not NoneType"),
        ([(0, 1, 5)], "candidate 0: it should be a somsweep.Candidate"),
        ([Candidate([], float("nan"))], "score should be a number"),
        ([Candidate([(0, 15, 21)], 0)], "start < end <= 20"),
        ([Candidate(make_sites([0], 15, 21, 1), 0)], "start < end <= 20"),
        ([Candidate([(0, 1.5, 9)], 0)], "whole numbers"),
        ([Candidate([("empty", 0, 4)], 0)], "one of dataset.ids"),
        ([Candidate([(-1, 0, 4)], 0)], "one of dataset.ids"),
        ([Candidate([(0, 0, 4, "up")], 0)], r"should be \(sequence, start, end, strand\)"),
        ([Candidate([], 0, np.ones((4, 9)))], r"shape \(width, 4\)"),
        ([Candidate([], 0, -np.ones((9, 4)))], "frequencies or counts"),
    ],
)
def test_a_finders_mistake_is_named(load, output, cause):
    with pytest.raises(InputError, match=cause):
        run(load(), output)


def test_the_digest_follows_content_and_not_form(load):
    digest = Motifs().digest
    clean = digest(load())
    assert digest(load(FASTA.lower().replace("\n", "\r\n"), KEY.replace("\t", " "))) == clean
    assert digest(load(FASTA.replace("CAAG", "CAAA"))) != clean
    assert digest(load(key=KEY.replace("19", "18"))) != clean
    assert digest(load(factors=True)) != clean


def test_widths_around_the_known_one(load):
    def widths(data, reach):
        return Motifs().labels("k", {"around_known_width": reach}, data)

    assert widths(load(key="a 0 8\nb 0 11\n"), 1) == [8, 9, 10]
    assert widths(load(width=5), 2) == [4, 5, 6, 7]
    with pytest.raises(InputError, match="needs the dataset's `width`"):
        widths(load(key=""), 1)


def test_a_users_finder_reaches_the_cube(write, tmp_path):
    write(
        "import somsweep\n"
        "@somsweep.method('motifs')\n"
        "def find(dataset, *, k=8):\n"
        "    return [somsweep.Candidate([('b', 19 - k, 19, '-')], score=k)]\n",
        "own_finder.py",
    )
    for name, text in {"in.fa": FASTA, "in.bed": KEY, "none.bed": ""}.items():
        write(text, name)
    spec = write(
        '[datasets.known]\nsequences = "in.fa"\nsites = "in.bed"\n'
        '[datasets.control]\nsequences = "in.fa"\nsites = "none.bed"\n'
        '[axes]\nalgorithm = ["own_finder:find"]\nk = [8]\n',
        "spec.toml",
    )
    cube = somsweep.run(spec, tmp_path / "out", workers=0)
    np.testing.assert_equal(cube.recall.values.ravel(), [0.5, np.nan])
    cell = cube.sel(dataset="known", algorithm="own_finder:find", k=8)
    assert somsweep.rows(cell, "input").id[somsweep.rows(cell, "site").sequence].tolist() == ["b"]
