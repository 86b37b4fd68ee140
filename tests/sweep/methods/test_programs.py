"""The adapters: on outputs written here, on the programs' samples, and on the programs."""

import shutil

import numpy as np
import pandas as pd
import pytest

import somsweep
from somcore.errors import InputError, Refused
from somcore.motifs.candidates import SITE, Candidate
from somcore.motifs.planted import markov_sequences, plant
from somcore.motifs.sites import site_letters
from somcore.sequences import read_fasta
from somsweep.methods.programs.alignace import parse_alignace
from somsweep.methods.programs.meme import parse_meme
from somsweep.methods.programs.running import in_program_order, workspace
from somsweep.methods.programs.streme import parse_streme
from somsweep.methods.programs.weeder import parse_weeder
from somsweep.problems.dataset import Dataset

PROGRAMS = {"meme": "meme", "streme": "streme", "alignace": "AlignACE", "weeder": "weeder2"}
SEQUENCES = ("CCTTGACGCC", "ACGT", "CGTCAANNTTGA")


def test_alignace_counts_records_and_bases_from_zero():
    output = (
        "AlignACE 4.0\n#0\tseq0000000\n#1\tseq0000002\n\n"
        "Motif 1\nTTGACG\t0\t2\t1\nTTGACG\t1\t0\t0\n*** **\nMAP Score: 12.5\n\n"
        "Motif 2\nTTGA\t1\t8\t1\n****\nMAP Score: 1e-02\n"
    )
    first, second = parse_alignace(output, [0, 2])
    assert first.sites.tolist() == [(0, 2, 8, 1), (2, 0, 6, -1)]
    assert site_letters(second.sites, SEQUENCES) == ["TTGA"]
    assert (first.score, second.score) == (12.5, 0.01)


def test_weeder_counts_them_from_one_and_may_give_up_on_a_motif():
    output = (
        "MOTIFS SUMMARY:\n\n1)\tAAAA\t(TTTT)\t3\n2)\tTG\t(CA)\t2.5\n\n\nDETAILED RESULTS:\n\n"
        "1)\tAAAA\t(TTTT)\t3\n\nBAD MATRIX\n***********\n\n\n"
        "2)\tTG\t(CA)\t2.5\n\nMatrix: MAT2\tTG\nA\t0\t0.1\t\nC\t0\t0\t\nG\t0\t0.9\t\nT\t1\t0\t\n\n"
        "OCCURRENCES:\n>seq0000000\t1\tTG\t1\t4\t+\n>seq0000002\t2\tTG\t0.9\t4\t-\n**********\n"
    )
    (motif,) = parse_weeder(output, [0, 2])
    assert motif.sites.tolist() == [(0, 3, 5, 1), (2, 3, 5, -1)]
    assert motif.matrix.tolist() == [[0, 0, 0, 1], [0.1, 0, 0.9, 0]]
    assert motif.score == 2.5


def test_streme_sites_reach_both_ends_and_strands_but_span_no_gap(tmp_path):
    rows = "".join(
        "<pos " + " ".join(f'{b}="{0.97 if b == base else 0.01}"' for b in "ACGT") + "/>"
        for base in "TTGA"
    )
    (path := tmp_path / "streme.xml").write_text(
        '<STREME><test_positives count="0"/><background_frequencies order="0"/>'
        f'<motif score_threshold="7" train_log_pvalue="-3.5">{rows}</motif></STREME>'
    )
    (motif,) = parse_streme(path, ["TTGACCTT", "GATTNA", "CCTCAA"], ["ACGT"])
    assert motif.sites.tolist() == [(0, 0, 4, 1), (2, 2, 6, -1)]
    assert motif.score == 3.5


@pytest.mark.parametrize("setting", ["meme-zoops", "streme", "alignace", "weeder"])
def test_samples_give_the_recorded_sites(setting, benchmark_data):
    crp = read_fasta(benchmark_data / "motifs/game/CRP.fa")
    samples, numbers = benchmark_data / "peer-results/samples", range(len(crp))
    if setting == "meme-zoops":
        found = parse_meme(samples / "meme/meme.xml", dict(zip(crp.ids, numbers, strict=True)))
    elif setting == "streme":
        found = parse_streme(samples / "streme/streme.xml", crp.sequences, crp.sequences)
    elif setting == "alignace":
        found = parse_alignace((samples / "alignace/alignace.out").read_text(), numbers)
    else:
        found = parse_weeder((samples / "weeder/CRP.fa.w2").read_text(), numbers)
    recorded = pd.read_table(benchmark_data / f"peer-results/sites/{setting}.tsv.gz")
    recorded = recorded.query("collection == 'game' and motif_rank == 1")
    assert len(found) >= 5
    assert {
        (crp.ids[row], start, end, ".+-"[strand])
        for row, start, end, strand in found[0].sites.tolist()
    } == set(recorded[["sequence", "start", "end", "strand"]].itertuples(index=False))


def test_a_programs_first_motif_stays_first():
    found = [Candidate(np.empty(0, SITE), score) for score in (3, 5, 1, 2)]
    assert [each.score for each in in_program_order(found)] == [3, 3, 1, 1]


def test_programs_get_plain_names_and_letters_and_nothing_too_short():
    dataset = Dataset(("a|b", "short", "ü" * 99), ("ACGTRY", "AC", "GGGGGG"))
    with workspace(dataset, min_length=6) as space:
        assert space.fasta.read_text() == ">seq0000000\nACGTNN\n>seq0000002\nGGGGGG\n"
    assert not space.folder.exists()
    with pytest.raises(Refused, match="3 or more"), workspace(dataset, min_length=6, at_least=3):
        pass


@pytest.fixture
def dataset(tmp_path):
    """A strong motif, under ids that are alike for longer than any program reads."""
    motif = np.eye(4)[[3, 2, 0, 1, 2, 3, 1, 1, 0, 2]]
    planted = plant(markov_sequences(12, 60), {"factor": motif})
    fasta, bed = tmp_path / "set.fa", tmp_path / "set.bed"
    planted.write(fasta, bed)
    prefix = "<gene>&|" + "x" * 60
    fasta.write_text(">tiny\nACGTR\n" + fasta.read_text().replace(">", f">{prefix}"))
    bed.write_text("".join(prefix + line for line in bed.read_text().splitlines(keepends=True)))
    return {"sequences": str(fasta), "sites": str(bed)}


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_installed_program_finds_a_planted_motif(name, background, dataset, tmp_path):
    if not shutil.which(PROGRAMS[name]):
        pytest.skip(f"{PROGRAMS[name]} is not on the PATH")
    if background:
        (path := tmp_path / "background.fa").write_text(
            "".join(f">b{i}\n{text}\n" for i, text in enumerate(markov_sequences(12, 60, seed=1)))
        )
        dataset["background"] = str(path)
    spec = {"datasets": {"set": dataset}, "axes": {"algorithm": [name]}, "settings": {"motifs": 1}}
    cube = somsweep.run(spec, tmp_path / "out", workers=0)
    assert cube.f_measure.item() > 0.8


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_missing_program_is_reported_before_the_run(name, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    spec = {"datasets": {"set": dataset}, "axes": {"algorithm": [name]}}
    with pytest.raises(InputError, match=f"'{PROGRAMS[name]}' is not on the PATH"):
        somsweep.run(spec, tmp_path / "out", workers=0)


def test_widths_in_the_wrong_order_are_refused(dataset, tmp_path):
    spec = {
        "datasets": {"set": dataset},
        "axes": {"algorithm": ["meme"]},
        "settings": {"min_width": 30},
    }
    with pytest.raises(InputError, match="min_width = 30 is over max_width = 24"):
        somsweep.run(spec, tmp_path / "out", workers=0)
