import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from Bio import motifs
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from click.testing import CliRunner

import somsweep
from somcore.motifs.files import Motif, read_motifs
from somcore.motifs.planted import markov_sequences, plant, random_matrix
from somcore.sequences import reverse_complement
from somsweep.cli.main import main

PLANTED = plant(markov_sequences(14, 90), {"m": random_matrix(12, 0.95, seed=1)}, seed=2)
QUICK = {"effort": "quick", "progress": False}


def command(*arguments):
    arguments = ["discover", "--effort", "quick", *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(scope="module")
def fasta(tmp_path_factory):
    path = tmp_path_factory.mktemp("discover") / "planted.fa"
    PLANTED.write(path, path.with_suffix(".bed"))
    return path


@pytest.fixture(scope="module")
def out(fasta):
    result = command(fasta, "-o", fasta.parent / "out")
    assert result.exit_code == 0
    assert result.stdout.startswith("1 motif is significant")
    return fasta.parent / "out"


def test_the_files_agree_with_each_other_and_the_input(out):
    table = pd.read_csv(out / "motifs.tsv", sep="\t")
    assert list(table)[:6] == ["motif", "consensus", "width", "sites", "support", "p_value"]
    with (out / "motifs.meme").open() as file:
        written = motifs.parse(file, "minimal")
    assert [(m.name, m.length, m.num_occurrences) for m in written] == list(
        zip(table["motif"], table["width"], table["sites"], strict=True)
    )
    sites = pd.read_csv(out / "sites.bed", sep="\t", header=None)
    assert sites[3].value_counts().to_dict() == dict(
        zip(table["motif"], table["sites"], strict=True)
    )
    sequences = dict(zip(PLANTED.ids, PLANTED.sequences, strict=True))
    assert sites.shape[1] == 6
    sites["letters"] = pd.read_csv(out / "sites.tsv", sep="\t")["letters"]
    for name, start, end, _, score, strand, letters in sites.itertuples(index=False):
        text = sequences[name][start:end]
        assert letters == (text if strand == "+" else reverse_complement(text))
        assert 0 < score <= 1000
    assert table["consensus"][0] in (out / "report.html").read_text("utf-8")


def test_the_method_equals_the_command(fasta, out, tmp_path):
    spec = {
        "datasets": {"planted": {"sequences": str(fasta)}},
        "axes": {"algorithm": ["discover"]},
        "settings": {"effort": "quick"},
    }
    of_method = somsweep.rows(somsweep.run(spec, tmp_path, workers=0).squeeze(), "site")
    of_command = pd.read_csv(out / "sites.bed", sep="\t", header=None)
    assert [PLANTED.ids[row] for row in of_method["sequence"]] == of_command[0].tolist()
    np.testing.assert_array_equal(of_method[["start", "end"]], of_command[[1, 2]])


def test_python_takes_records_and_gives_biopython_motifs(out):
    records = [
        SeqRecord(Seq(t), name) for name, t in zip(PLANTED.ids, PLANTED.sequences, strict=True)
    ]
    found = somsweep.discover(records, **QUICK)
    assert found.files()["sites.bed"] == (out / "sites.bed").read_text()
    assert isinstance(found.motifs[0], motifs.Motif)
    by_part = found.support.loc["part", "motif_1"]
    assert by_part.index.tolist() == [1, 2]
    assert by_part.mean() == pytest.approx(found.found["motif_1"].support)


def test_standard_input_and_workers_change_nothing(fasta, out):
    before = (out / "motifs.tsv").read_text()
    program = [sys.executable, "-c", "from somsweep.cli.main import main; main()"]
    subprocess.run(
        [*program, "discover", "-", "-o", out, "--effort", "quick", "--workers", "2"],
        input=fasta.read_text().lower(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert (out / "motifs.tsv").read_text() == before


def test_any_motif_sweep_can_be_combined(fasta, tmp_path):
    other = tmp_path / "other.fa"
    plant(markov_sequences(14, 90, seed=8), {}).write(other, tmp_path / "other.bed")
    spec = {
        "datasets": {"other": {"sequences": str(other)}, "planted": {"sequences": str(fasta)}},
        "axes": {"algorithm": ["read", "read_f"], "map_size": ["6x6"], "k": [10, 12]},
    }
    somsweep.run(spec, tmp_path / "sweep", workers=0)
    found = somsweep.discover(fasta, sweep=tmp_path / "sweep")
    assert len(found.cells) == 4
    assert found.table["significant"][0]
    assert found.table["support"][0] >= 0.75
    with pytest.raises(somsweep.InputError, match="does not have the ids"):
        somsweep.discover(PLANTED.sequences[:5], sweep=tmp_path / "sweep")


@pytest.mark.parametrize("sequences", [markov_sequences(8, 80), ["ACGTAC"]])
def test_it_says_first_when_nothing_is_significant(sequences, tmp_path):
    found = somsweep.discover(sequences, tmp_path, **QUICK)
    assert str(found).startswith("No motif is significant")
    assert not found.table["significant"].any()
    assert "No motif is significant" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-width", "30"], "above max_width"),
        (["--motifs", "0"], "motifs = 0"),
        (["--window", "100"], "need a genome"),
        (["--control", "absent.fa"], "absent.fa"),
        (["--known", "absent.meme"], "absent.meme"),
    ],
)
def test_bad_input_changes_nothing(fasta, tmp_path, options, message):
    result = command(fasta, "-o", tmp_path / "out", *options)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_a_users_file_is_never_replaced(fasta, tmp_path):
    (tmp_path / "sites.bed").write_text("mine")
    assert command(fasta, "-o", tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_known_motifs_get_a_table_that_goes_when_they_do(fasta, tmp_path):
    known = [Motif(f"m{seed}", random_matrix(12, 0.95, seed=seed)) for seed in range(6)]
    somsweep.discover(fasta, tmp_path, known=known, **QUICK)
    table = pd.read_csv(tmp_path / "known.tsv", sep="\t")
    assert table["id"][0] == "m1"
    assert (table["q_value"] < 1e-4).tolist() == [True] + [False] * 5
    somsweep.discover(fasta, tmp_path, **QUICK)
    assert not (tmp_path / "known.tsv").exists()


def test_gained_peaks_are_judged_against_lost_ones(tmp_path):
    """Both have one motif, and only the gained have another, at the summit."""
    gained_word, shared = "GCTTAGACCGTA", {"m": random_matrix(12, 0.95, seed=3)}
    windows = plant(markov_sequences(60, 200), shared, seed=1).sequences
    windows = [t[:94] + gained_word + t[106:] if n < 20 else t for n, t in enumerate(windows)]
    (tmp_path / "genome.fa").write_text(">chr1\n" + "".join(text + "N" * 50 for text in windows))
    for name, numbers in {"gained": range(20), "lost": range(20, 60)}.items():
        rows = (f"chr1\t{250 * n}\t{250 * n + 200}\n" for n in numbers)
        (tmp_path / f"{name}.bed").write_text("".join(rows))
    files = {"control": tmp_path / "lost.bed", "genome": tmp_path / "genome.fa"}
    found = somsweep.discover(tmp_path / "gained.bed", motifs=2, **files, **QUICK)
    first = found.table.iloc[0]
    assert {gained_word, reverse_complement(gained_word)} & {first["consensus"]}
    assert first[["input_share", "control_share", "central_share"]].tolist() == [1, 0, 1]
    assert first["central_p_value"] < 1e-6
    assert found.set_aside["reason"].tolist() == ["not clearly commoner than in the control"]


def test_it_says_why_there_are_fewer_motifs_than_asked_for():
    assert "0 of the 5 motifs asked for: " in str(somsweep.discover(["ACGTAC"], **QUICK))


def test_rna_is_searched_on_one_strand_and_shown_with_u(tmp_path):
    word = "UGUAAAUACC"
    texts = [text.replace("T", "U") for text in markov_sequences(20, 60)]
    texts = [text[:n] + word + text[n:] for n, text in enumerate(texts)]
    texts[0] += reverse_complement(word.replace("U", "T")).replace("T", "U")
    found = somsweep.discover(texts, tmp_path, motifs=1, **QUICK)
    assert word in found.table["consensus"][0]
    assert found.sites["strand"].tolist() == ["+"] * 20
    assert found.sites["letters"].str.contains(word).all()
    (written,) = read_motifs(tmp_path / "motifs.meme")
    assert (written.alphabet, written.threshold) == ("rna", found.table["threshold"][0])
    assert word in (tmp_path / "report.html").read_text("utf-8")


def test_it_says_how_input_and_control_differ(fasta):
    found = somsweep.discover(fasta, control=markov_sequences(60, 90, gc=0.4), motifs=1, **QUICK)
    assert "Input and control differ in GC content (" in str(found)
    assert "Input and control differ" in found._repr_html_()
