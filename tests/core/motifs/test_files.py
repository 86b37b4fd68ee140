import io
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from Bio import motifs as bio_motifs
from hypothesis import given
from hypothesis import strategies as st

from somcore.errors import InputError
from somcore.motifs.files import Motif, format_meme, read_motifs
from somcore.motifs.known.jaspar import load_motifs
from somcore.sequences import decode
from support.dialects import moved, write_table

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
POSITIONS = "7 1 1 1\n0 0 10 0\n2 3 0 5\n"
NUMBERED = "1\t7\t1\t1\t1\n2\t0\t0\t10\t0\n3\t2\t3\t0\t5\n"


def xml_values(row):
    return "".join(f'<value letter_id="{b}">{x}</value>' for b, x in zip("ACGT", row, strict=True))


MEME_XML = (
    '<?xml version="1.0"?>\n<MEME><model><background_frequencies><alphabet_array>'
    f"{xml_values([0.3, 0.2, 0.2, 0.3])}</alphabet_array></background_frequencies></model>"
    '<motifs><motif id="motif_1" name="M1" alt="Abc" sites="10"><probabilities><alphabet_matrix>'
    + "".join(f"<alphabet_array>{xml_values(row)}</alphabet_array>" for row in MATRIX)
    + "</alphabet_matrix></probabilities></motif></motifs></MEME>"
)
STREME_XML = (
    '<STREME><model><alphabet><letter symbol="A"/><letter symbol="C"/><letter symbol="G"/>'
    '<letter symbol="U"/><letter symbol="N" equals="ACGU"/></alphabet>'
    '<background A="0.3" C="0.2" G="0.2" U="0.3"/></model><motifs>'
    '<motif id="M1" alt="Abc" train_pos_count="9" test_pos_count="1">'
    + "".join('<pos A="{}" C="{}" G="{}" U="{}"/>'.format(*row) for row in MATRIX)
    + "</motif></motifs></STREME>"
)
SAVED = {
    "MEME's XML": MEME_XML,
    "RNA in STREME's XML": STREME_XML,
    "RNA in MEME 5": MEME.replace("= ACGT", ' "RNA" RNA-LIKE'),
    "HOCOMOCO": "> M1 Abc\n" + POSITIONS,
    "double spaced": ">M1 Abc\n\n" + POSITIONS.replace("\n", "\n\n"),
    "CIS-BP": "TF\tT1\nTF Name\tAbc\nGene\tG1\nMotif\tM1\nFamily\tx\nPos\tA\tC\tG\tT\n" + NUMBERED,
    "RNA in CIS-BP": "RBP Name\tAbc\nMotif\tM1\nPos\tA\tC\tG\tU\n" + NUMBERED,
    "RSAT": "AC  M1\nXX\nID  Abc\nXX\nP0   a c g t\n1 0 0 0 0\n2 7 1 1 1\n3 0 0 10 0\n4 2 3 0 5\n"
    "5 0.0 0.0 0.0 0.0\nXX\nCC  sites: 10\nXX\n//\n",
    "RSAT's tab": "M1 Abc\n; a comment\na | 7 0 2\nc | 1 0 3\ng | 1 10 0\nt | 1 0 5\n//\n",
    "letters in another order": ">M1 Abc\nT G C A\n1 1 1 7\n0 10 0 0\n5 0 3 2\n",
    "numbered positions": ">M1 Abc\n" + NUMBERED,
    "decimal commas": ">M1 Abc\n" + POSITIONS.replace(" ", ",0;"),
    "pandas": ">M1 Abc\n,A,C,G,T\n" + NUMBERED.replace("\t", ","),
    "R": 'M1 Abc\n"","V1","V2","V3"\n"A",7,0,2\n"C",1,0,3\n"G",1,10,0\n"T",1,0,5\n',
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
    "RNA in JASPAR, rows reordered": ">M1 Abc\nA 7 0 2\nU 1 0 5\nG 1 10 0\nC 1 0 3\n",
    "TRANSFAC": TRANSFAC,
    "TRANSFAC with tabs, unended": TRANSFAC.replace("  ", "\t").removesuffix("XX\n//\n"),
}
REFUSED = {
    "it holds no motif": "MEME version 4\n",
    "M1: w= 3, but it has 2 rows": MEME.removesuffix("0.2 0.3 0 0.5\n"),
    "M1: each row needs four numbers": MEME.replace("0.7 ", ""),
    "M1: 'NA' is not a number": MEME.replace("w= 3", "").replace("0.2 0.3", "NA 0.3"),
    "not other scores": MEME.replace("letter-probability", "log-odds"),
    "dinucleotides": ">di\n" + ("1 " * 16 + "\n") * 9,
    "dinucleotides or": ("0.25 " * 4 + "\n" + "0.25 " * 16 + "\n\n") * 9,
    "dinucleotides or longer": "".join(f"{a}{b} 1 2 3 4\n" for a in "ACGT" for b in "ACGT"),
    "a TFFM": '<?xml version="1.0"?>\n<mixture version="1.0"/>',
    "a profile HMM": "HMMER3/f [3.3]\nNAME x\nHMM A C G T\n1 0.1 2.1 3.1 4.1\n",
    "this is protein": "Pos " + " ".join("ACDEFGHIKLMNPQRSTVWY") + "\n1" + " 5" * 20,
    "words' scores": "8-mer 8-mer E-score\n" + "AAAAAAAC GTTTTTTT 0.3\n" * 9,
    "the modified base M": "A C G T m\n1 2 3 4 5\n5 4 3 2 1\n",
    "names several motifs": "motif,A,C,G,T\nab,1,2,3,4\ncd,4,3,2,1\n",
    "DNA or RNA motifs are needed": MEME.replace("ACGT", "ACDEFGHIKLMNPQRSTVWY"),
    "lacks its own line": MEME + MEME.replace("MOTIF", "Motif"),
    "not scores": MEME.replace("0.7", "-0.7"),
    "M1: its rows are not equally long": JASPAR.replace(" 5 ]", "]"),
    "M1: each position needs four numbers": TRANSFAC.replace("2 3 0 5 N", "2 3"),
    "four numbers, unlike ''": TRANSFAC.replace("02  0 0 10 0 G", "G"),
    "not numbered in order": TRANSFAC.replace("02  0 0 10 0 G\n", ""),
    "'O' is not a number": ">M1\n" + POSITIONS.replace("0 0", "O 0"),
    "'NA' is not": ">M1\n" + POSITIONS + "NA NA NA NA\n",
    "write decimals with a point": ">M1\n1,700 100 100 100\n100 100 100 1,700\n",
    "needs four numbers, not 3": "".join(f"{row} 0.7 0.1 0.1\n" for row in range(1, 6)),
    "could be letters or positions": ">x\n0 9 0 0\n0 0 9 0\n0 0 0 9\n9 0 0 0\n",
    "not binding energies": "A 0 1.5 0.1\nC 2.5 0 0.2\nG 2.2 2.1 0\nT 3.1 1.9 0.1\n",
    "M1: each position needs counts,": ">M1\n5 -3 -3 -3\n-3 5 -3 -3\n",
    "mixes MEME's format with another": MEME + JASPAR,
    "not whole XML": MEME_XML[:-20],
    "the XML of tomtom": "<tomtom/>",
    "these are sequences": ">a\nACGTACGT\n",
    "not a motif file": "<html>\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(write, form):
    (motif,) = read_motifs(write(SAVED[form]))
    assert (motif.name, motif.alias) == ("M1", "Abc")
    assert motif.sites == {"without nsites": 20, "decimal nsites": 10.4}.get(form, 10)
    assert motif.alphabet == ("rna" if "RNA" in form else "dna")
    np.testing.assert_allclose(motif.matrix, MATRIX)
    assert motif.consensus == "AGY"


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused(write, cause):
    with pytest.raises(InputError, match=cause):
        read_motifs(write(REFUSED[cause]))


def consensus(motif):
    return decode(motif.matrix.argmax(1))


@pytest.mark.parametrize(
    "text",
    [
        ">CGTA\tmine\t4.1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 0 0 0\n",
        ">by totals\n0 9 1 0\n0 0 7 3\n0 0 0 10\n8 0 2 0\n",
        ">by totals\n0 0 0 8\n9 0 0 0\n1 7 0 2\n0 3 10 0\n",
        ">MA0001.1\n0 0 0 9\n9 0 0 0\n0 9 0 0\n0 0 9 0\n",
        ">like the next\n0 9 0 0\n0 0 9 0\n0 0 0 9\n9 0 0 0\n>next\n" + POSITIONS,
        ">ENCODE\nC 0 .9 .1 0\nG 0 0 .7 .3\nT 0 0 0 1\nA .8 0 .2 0\n",
    ],
)
def test_a_motif_four_wide_is_not_transposed(write, text):
    assert consensus(read_motifs(write(text))[0]) == "CGTA"


def test_bare_rows_that_are_double_spaced_are_one_motif(write):
    (motif,) = read_motifs(write(POSITIONS.replace("\n", "\n\n")))
    np.testing.assert_allclose(motif.matrix, MATRIX)


def test_homers_names(write):
    titles = ["AGT\tAP-1(bZIP)/Mac/Homer\t6.04\t-1.7e+03\t0\tT:9", "AGU\t1-AGU,BestGuess:A b/c\t5"]
    motifs = read_motifs(write("".join(f">{title}\n{POSITIONS}" for title in titles)))
    assert [(motif.name, motif.alias, motif.alphabet) for motif in motifs] == [
        ("AP-1(bZIP)/Mac/Homer", "AP-1(bZIP)", "dna"),
        ("1-AGU", "", "rna"),
    ]


@pytest.mark.parametrize("log", [np.log, np.log2])
def test_log_odds_become_frequencies(write, log):
    matrix = np.array(MATRIX) * 0.8 + 0.05
    rows = "".join(" ".join(map(str, row)) + "\n" for row in log(4 * matrix).round(4))
    np.testing.assert_allclose(read_motifs(write(">M1\n" + rows))[0].matrix, matrix, atol=1e-4)


def test_joined_meme_files_keep_their_backgrounds_and_alphabets(write):
    motif = Motif.from_counts("a", MATRIX)
    rna = replace(motif, name="b", alphabet="rna")
    text = format_meme([motif], [4, 1, 1, 4]) + format_meme([rna], [1, 4, 4, 1]) + MEME
    first, second, third = read_motifs(write(text))
    assert (first.background[0], second.background[0], third.background) == (0.4, 0.1, None)
    assert (first.alphabet, second.alphabet, third.alphabet) == ("dna", "rna", "dna")
    for xml in (MEME_XML, STREME_XML):
        np.testing.assert_allclose(read_motifs(write(xml))[0].background, [0.3, 0.2, 0.2, 0.3])


def test_a_databases_unusable_motifs_are_skipped_aloud(write, caplog):
    heading = "Pos A C G T\n"
    text = f"Motif M0\n{heading}\nMotif M1\n{heading}{NUMBERED}\nMotif M2\n{heading}1 7 1 1 1\n"
    assert [motif.name for motif in read_motifs(write(text))] == ["M1"]
    assert "M0: it has no matrix" in caplog.text and "M2: it needs 2 to" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MEME + "MOTIF M2\n", "it has no letter-probability matrix"),
        (JASPAR + ">M2\nA [ 1 2 ]\n", "it has 1 rows of 2 numbers"),
        (">M2\n" + JASPAR, "it has no matrix"),
        (JASPAR + ">M2\n" + REFUSED["not binding energies"], "it needs counts or frequencies"),
    ],
)
def test_one_doubtful_motif_is_named_and_left_out(write, caplog, text, cause):
    assert [motif.name for motif in read_motifs(write(text))] == ["M1"]
    assert f"left out 1 of 2 motifs: motif M2: {cause}" in caplog.text


def test_averaged_counts_with_thin_flanks_are_no_energies(write):
    (motif,) = read_motifs(write(">M1\n0 0 1.5 0\n0 .2 .1 3.2\n3.5 0 0 0\n0 .5 0 0\n0 .5 0 0\n"))
    assert consensus(motif) == "GTACC"


@pytest.mark.parametrize(("scale", "decimals"), [(1, 3), (100, 0)])
def test_memes_log_odds_are_undone_with_its_background(write, scale, decimals):
    matrix = np.array(MATRIX) * 0.8 + 0.05
    scores = (scale * np.log2(matrix / [0.3, 0.2, 0.2, 0.3])).round(decimals)
    text = "MEME version 4\nBackground letter frequencies\nA .3 C .2 G .2 T .3\nMOTIF M1\n"
    text += "log-odds matrix: w= 3\n" + "\n".join(" ".join(map(str, row)) for row in scores)
    np.testing.assert_allclose(read_motifs(write(text))[0].matrix, matrix, atol=3e-3)


def test_a_matrix_in_any_dialect_and_order_of_columns(write):
    for seed in range(150):
        random = Random(seed)
        counts = np.random.default_rng(seed).dirichlet([0.5] * 4, random.randint(2, 12)).round(3)
        added = random.sample(["Pos", "consensus", "bits"], random.randint(0, 3))
        rows = [
            [*row, *map({"Pos": at, "consensus": "ACGT"[np.argmax(row)], "bits": 1.5}.get, added)]
            for at, row in enumerate(counts.tolist(), 1)
        ]
        if is_spoilt := random.random() < 0.3:
            random.choice(rows)[random.randrange(4)] = None
        text = write_table(random, *moved(random, [*"ACGT", *added], rows))
        if is_spoilt:
            with pytest.raises(InputError, match=r"is not a number|needs four numbers"):
                pytest.fail(f"{text} gave {read_motifs(write(text))}")
        else:
            assert np.allclose(read_motifs(write(text))[0].matrix, counts, atol=0.002), text


def test_a_list_of_sites(write):
    (motif,) = read_motifs(write(">M 1\naaCACGt\n>M 2\nCACGtt\n>M 3\nCTCG\n", "M.sites"))
    assert (motif.name, consensus(motif), motif.sites) == ("M", "CACG", 3)


def test_repeated_names_are_numbered(write):
    assert [motif.name for motif in read_motifs(write(JASPAR * 2))] == ["M1", "M1#2"]


@given(st.lists(st.tuples(*[st.floats(1e-9, 1e3)] * 4), min_size=2, max_size=9))
def test_round_trips(tmp_path_factory, counts):
    motif = Motif.from_counts("my motif", counts)
    text = format_meme([Motif("empty", np.empty((0, 4))), motif], [3, 2, 2, 3])
    path = tmp_path_factory.getbasetemp() / "round.meme"
    path.write_text(text)
    (back,) = read_motifs(path)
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


def test_threshold_strand_and_verdict_survive_a_file_that_biopython_still_reads(tmp_path):
    random = np.random.default_rng(0)
    matrix, background = random.dirichlet([0.3] * 4, 9), random.dirichlet([9] * 4)
    written = [
        Motif("a", matrix, 41.4, evalue=1e-9, background=background, threshold=7.123456789),
        Motif("b", matrix, evalue=0.5, threshold=-1, one_strand=True, guess=True),
        Motif("c", matrix, evalue=0.5, alphabet="rna", background=np.array([0.1, 0.4, 0.4, 0.1])),
    ]
    (path := tmp_path / "m.meme").write_text(format_meme(written, [1, 4, 4, 1]))
    for before, after in zip(written, read_motifs(path), strict=True):
        for name in ["threshold", "one_strand", "guess", "alphabet", "evalue"]:
            assert getattr(after, name) == getattr(before, name)
        np.testing.assert_allclose(after.log_odds(), before.rounded().log_odds(), atol=1e-12)
    with path.open() as file:
        assert [motif.evalue for motif in bio_motifs.parse(file, "minimal")] == [1e-9, 0.5, 0.5]
