import io

import numpy as np
import pytest
from Bio import motifs as bio_motifs
from hypothesis import given
from hypothesis import strategies as st

from somcore.errors import InputError
from somcore.motifs.files import Motif, format_meme, parse_meme, read_motifs
from somcore.motifs.known.jaspar import load_motifs

MATRIX = [[0.7, 0.1, 0.1, 0.1], [0, 0, 1, 0], [0.2, 0.3, 0, 0.5]]
MEME = """MEME version 4

ALPHABET= ACGT

MOTIF M1 Abc
letter-probability matrix: alength= 4 w= 3 nsites= 10 E= 1e-5
0.7 0.1 0.1 0.1
0 0 1 0
0.2 0.3 0 0.5
"""
JASPAR = ">M1 Abc\nA [ 7 0 2 ]\nC [ 1 0 3 ]\nG [ 1 10 0 ]\nT [ 1 0 5 ]\n"
TRANSFAC = (
    "AC  M1\nXX\nID  Abc\nP0  A C G T\n01  7 1 1 1 A\n02  0 0 10 0 G\n03  2 3 0 5 N\nXX\n//\n"
)
SAVED = {
    "MEME": MEME,
    "without w": MEME.replace("w= 3", ""),
    "without nsites": MEME.replace("nsites= 10", ""),
    "decimal nsites": MEME.replace("= 10", "=10.4"),
    "RNA": MEME.replace("ACGT", "ACGU"),
    "without a header": MEME[MEME.index("MOTIF") :],
    "Windows, double spaced": "\ufeff" + MEME.replace("\n", " \r\n\r\n").replace("0 ", "0\t"),
    "from a web page": MEME.replace(" ", "\xa0"),
    "with a URL": MEME + "URL example\n",
    "JASPAR": JASPAR,
    "JASPAR without letters": ">M1\tAbc\n7 0 2\n1 0 3\n1 10 0\n1 0 5",
    "JASPAR rows reordered": ">M1 Abc\nA 7 0 2\nU 1 0 5\nG 1 10 0\nC 1 0 3\n",
    "TRANSFAC": TRANSFAC,
    "TRANSFAC with tabs, unended": TRANSFAC.replace("  ", "\t").removesuffix("XX\n//\n"),
}
REFUSED = {
    "it holds no motif": "MEME version 4\n",
    "M1: w= 3, but it has 2 rows": MEME.removesuffix("0.2 0.3 0 0.5\n"),
    "M1: each row needs four numbers": MEME.replace("0.7", "0,7"),
    "M2: it has no letter-probability matrix": MEME + "MOTIF M2\n",
    "DNA or RNA motifs are needed": MEME.replace("ACGT", "ACDEFGHIKLMNPQRSTVWY"),
    "lacks its own line": MEME + MEME.replace("MOTIF", "Motif"),
    "not scores": MEME.replace("0.7", "-0.7"),
    "M2: a JASPAR matrix has a name and four rows, not 1": JASPAR + ">M2\nA [ 1 2 ]\n",
    "M1: it is not valid in jaspar format": JASPAR.replace(" 5 ]", "]"),
    "not valid in transfac format": TRANSFAC.replace("2 3 0 5 N", "2 3"),
    "several matrices": TRANSFAC.replace("//", "") * 2,
    "these are sequences": ">a\nACGTACGT\n",
    "not a motif file": "<html>\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(write, form):
    (motif,) = read_motifs(write(SAVED[form]))
    assert (motif.name, motif.alias) == ("M1", "Abc")
    assert motif.sites == {"without nsites": 20, "decimal nsites": 10.4}.get(form, 10)
    np.testing.assert_allclose(motif.matrix, MATRIX)


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused(write, cause):
    with pytest.raises(InputError, match=cause):
        read_motifs(write(REFUSED[cause]))


def test_repeated_names_are_numbered(write):
    assert [motif.name for motif in read_motifs(write(JASPAR * 2))] == ["M1", "M1#2"]


@given(st.lists(st.tuples(*[st.floats(1e-9, 1e3)] * 4), min_size=2, max_size=9))
def test_round_trips(counts):
    motif = Motif.from_counts("my motif", counts)
    text = format_meme([Motif("empty", np.empty((0, 4))), motif], [3, 2, 2, 3])
    (back,) = parse_meme(text)
    np.testing.assert_allclose(back.matrix, motif.matrix, atol=3e-6)
    np.testing.assert_allclose(back.background, [0.3, 0.2, 0.2, 0.3])
    for row in text.strip().split("\n")[-len(counts) :]:
        assert sum(int(cell.replace(".", "")) for cell in row.split()) == 1_000_000
    (theirs,) = bio_motifs.parse(io.StringIO(text), "minimal")
    assert (theirs.name, theirs.num_occurrences) == ("my_motif", round(motif.sites))
    np.testing.assert_allclose(Motif.from_biopython(motif.to_biopython()).matrix, motif.matrix)


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("biopython/Arnt.sites", [6]),
        ("biopython/MA0056.1.transfac", [6]),
        ("biopython/REB1.pfm", [9]),
        ("biopython/SRF.pfm", [12]),
        ("biopython/minimal_test.meme", [19, 18, 18]),
        ("biopython/minimal_test_rna.meme", [19, 18, 18]),
        ("biopython/transfac.dat", [12, 10]),
        ("meme/crp0.meme.txt", [19, 8, 13]),
        ("meme/sample.meme", [12, 15, 10, 18, 18]),
    ],
)
def test_other_projects_samples(benchmark_data, name, widths):
    assert [len(each.matrix) for each in read_motifs(benchmark_data / "formats" / name)] == widths


def test_jaspar_is_read_as_pyjaspar_reads_it():
    database = pytest.importorskip("pyjaspar").jaspardb()
    theirs = database.fetch_motifs(collection=["CORE"], tax_group=["nematodes"])
    database.conn.close()
    ours = {motif.name: motif for motif in load_motifs("jaspar:nematodes")}
    assert ours.keys() == {motif.matrix_id for motif in theirs}
    for motif in map(Motif.from_biopython, theirs):
        assert ours[motif.name].alias == motif.alias
        np.testing.assert_allclose(ours[motif.name].matrix, motif.matrix)
