import gzip
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

import somsweep
from reference import scanning as reference
from somcore.formats.records import Piece
from somcore.motifs import scanning
from somcore.motifs.files import Motif, format_meme
from somcore.motifs.known.jaspar import load_motifs
from somcore.motifs.scanning import Levels, Scanner
from somcore.sequences import encode, reverse_complement

UNIFORM = np.full(4, 0.25)
WORD = "TTGACAGCTA"
EXACT = Motif("exact", np.eye(4)[encode(WORD)])


def random_motif(width, seed):
    return Motif(f"m{width}", np.random.default_rng(seed).dirichlet([0.4] * 4, width))


def losses_of(levels):
    return np.rint((levels.bits.max(axis=1, keepdims=True) - levels.bits) / levels.step).astype(int)


def test_p_values_are_exact():
    background = np.array([0.4, 0.1, 0.2, 0.3])
    levels = Levels.of(random_motif(5, 0).log_odds(), background)
    losses, last = losses_of(levels).tolist(), len(levels.p_values) - 1
    for loss in (0, last // 4, last // 2, last):
        assert levels.p_values[loss] == pytest.approx(reference.p_value(losses, background, loss))


@given(
    widths=st.lists(st.integers(2, 30), min_size=1, max_size=3),
    seed=st.integers(0, 99),
    cut=st.integers(1, 150),
    batch=st.sampled_from([7, 100]),
    threshold=st.sampled_from([0.01, 0.3]),
)
def test_sites_match_brute_force_however_the_work_is_cut(
    random_dna, widths, seed, cut, batch, threshold
):
    motifs = [random_motif(width, seed) for width in widths]
    texts = {"a": random_dna(90, seed) + "NR" + random_dna(40), "b": "AC", "c": random_dna(50, 1)}
    pieces = [
        Piece(name, start, text[start : start + cut])
        for name, text in texts.items()
        for start in range(0, len(text), cut)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "BATCH", batch)
        search = Scanner(motifs, p_value=threshold)
        found = [row for hits in search.scan(pieces) for row in zip(*hits, strict=True)]
    assert [row[:2] for row in found] == sorted(row[:2] for row in found)

    for number, motif in enumerate(motifs):
        levels = Levels.of(motif.log_odds(), UNIFORM)
        windows = [
            (name, *window)
            for name, text in texts.items()
            for window in reference.windows(losses_of(levels), text)
        ]
        p_values = levels.p_values[[row[-1] for row in windows]]
        p_values[p_values > threshold] = 1
        expected = {
            window[:4]: pytest.approx((p, q))
            for window, p, q in zip(
                windows, p_values, false_discovery_control(p_values), strict=True
            )
            if p < 1
        }
        outcomes = search.outcomes
        assert expected == {
            (name, start, strand, letters.decode()): (outcomes.p_value[row], outcomes.q_value[row])
            for name, start, _, strand, row, letters in found
            if outcomes.motif[row] == number
        }


def test_fimo_reports_the_same_sites_and_p_values(write, random_dna):
    common, fimo = (pytest.importorskip(f"pymemesuite.{part}") for part in ("common", "fimo"))
    text = random_dna(30_000, gc=0.4)
    path = write(format_meme([random_motif(width, 1) for width in (6, 11, 22)]), "motifs.meme")
    with common.MotifFile(str(path), symmetrical=True) as file:
        motifs, background = list(file), file.background
    stated = " ".join(map("{} {}".format, "ACGT", background.frequencies))
    ours = somsweep.scan(path, write(f">a\n{text}"), p_value=1e-3, background=write(stated, "bg"))
    theirs = {
        (motif.accession.decode(), min(site.start, site.stop) - 1, site.strand): pytest.approx(
            (site.pvalue, site.score), rel=1e-4
        )
        for motif in motifs
        for site in fimo.FIMO(threshold=1e-3)
        .score_motif(motif, [common.Sequence(text, name=b"a")], background)
        .matched_elements
    }
    assert len(theirs) > 100
    assert theirs == {(x.motif, x.start, x.strand): (x.p_value, x.score) for x in ours.itertuples()}


@pytest.fixture
def files(write):
    fasta = f">=1+1\n{WORD.lower()}CCNNTAGCTGTCAA\n>short\nAC\n>gap\nTTGACNGCTA\n"
    return write(format_meme([EXACT]), "motifs.meme"), write(fasta, "input.fa")


def test_bed_has_the_first_and_last_window_on_both_strands(command, files):
    assert (
        command("scan", *files).stdout == "=1+1\t0\t10\texact\t60\t+\n=1+1\t14\t24\texact\t60\t-\n"
    )
    assert command("scan", *files, "--details").stdout == (
        f"=1+1\t0\t10\texact\t60\t+\t9.537e-07\t3.815e-06\t19.900\t{WORD}\n"
        f"=1+1\t14\t24\texact\t60\t-\t9.537e-07\t3.815e-06\t19.900\t{WORD}\n"
    )


@pytest.mark.parametrize(
    ("options", "starts"),
    [(["--forward-only"], ["0"]), (["--mask-lower-case"], ["14"]), (["-q", "1e-9"], [])],
)
def test_options_narrow_the_sites(command, files, options, starts):
    result = command("scan", *files, *options)
    assert (result.exit_code, result.stdout.split()[1::6]) == (0, starts)


def test_an_rna_motif_is_sought_on_one_strand(command, write, files):
    rna = replace(EXACT, name="rna", alphabet="rna")
    joined = write(format_meme([rna]) + format_meme([EXACT]), "joined.meme")
    sites = somsweep.scan(joined, files[1])
    assert list(sites.motif + sites.strand) == ["rna+", "exact+", "exact-"]
    assert sites.q_value[0] == somsweep.scan(EXACT, files[1], both_strands=False).q_value[0]
    assert command("scan", joined, files[1], "--both-strands").stdout.count("rna") == 2


def test_the_q_value_limit_keeps_the_better_sites(write, random_dna):
    fasta = write(f">a\n{random_dna(20_000)}{WORD * 5}")
    everything, kept = (somsweep.scan(EXACT, fasta, p_value=1e-3, q_value=q) for q in (1, 0.05))
    assert 5 <= len(kept) < len(everything)
    assert kept.equals(everything[everything.q_value <= 0.05].reset_index(drop=True))


def test_a_fasta_background_sets_the_null_model(write, files):
    sites = somsweep.scan(
        EXACT.to_biopython(), files[1], background=write(">b\n" + "AATTCG" * 9999)
    )
    assert sites.p_value[0] == pytest.approx(3**-6 * 6**-4, rel=1e-3)


def test_a_motif_that_cannot_reach_the_limit_is_named(files, caplog):
    assert somsweep.scan(random_motif(4, 0), files[1]).empty
    assert "m4 (best p = 0.0039)" in caplog.text


def test_a_bad_record_late_in_the_file_prints_no_site(command, write, files):
    result = command("scan", files[0], write(f">a\n{WORD * 9}\n>b\nAC-GT\n"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "record b" in result.stderr


def test_compressed_standard_input(command, files):
    piped = subprocess.run(
        [sys.executable, "-c", "from somsweep.cli.main import main; main()", "scan", files[0], "-"],
        input=gzip.compress(files[1].read_bytes()),
        capture_output=True,
        check=True,
    )
    assert piped.stdout.decode().replace(os.linesep, "\n") == command("scan", *files).stdout


def test_a_motif_of_discover_has_its_own_threshold_and_strand_and_guesses_are_left_out(
    command, write, random_dna
):
    motif = replace(random_motif(8, 3), background=np.array([0.3, 0.2, 0.2, 0.3])).rounded()
    motif = replace(motif, one_strand=True, threshold=2.0)
    guess = replace(EXACT, guess=True)
    text = random_dna(5000) + WORD
    path, fasta = write(format_meme([motif, guess]), "own.meme"), write(f">a\n{text}")
    bits, codes = motif.log_odds(), encode(text)
    scores = {at: bits[range(8), codes[at : at + 8]].sum() for at in range(len(text) - 7)}
    expected = []
    for at in sorted(scores, key=lambda at: -scores[at]):
        if scores[at] >= 2 and all(abs(at - other) >= 8 for other in expected):
            expected.append(at)
    sites = somsweep.scan(path, fasta)
    assert len(expected) > 50
    assert (list(sites.start), set(sites.motif + sites.strand)) == (sorted(expected), {"m8+"})
    assert len(somsweep.scan(path, fasta, p_value=1e-3)) < len(sites) / 3
    assert "exact" in command("scan", path, fasta, "--guesses").stdout
    only_a_guess = command("scan", write(format_meme([guess]), "guess.meme"), fasta)
    assert (only_a_guess.exit_code, only_a_guess.stdout) == (0, "")


def test_a_motifs_own_sites_do_not_overlap_where_the_work_is_cut(random_dna, monkeypatch):
    motif, text = replace(random_motif(8, 3), background=UNIFORM, threshold=0.0), random_dna(3000)
    whole = somsweep.scan(motif, [text])
    monkeypatch.setattr(scanning, "BATCH", 20)
    assert len(whole) > 50
    assert whole.equals(somsweep.scan(motif, [text]))


def test_a_word_matches_every_one_of_its_spellings(random_dna):
    text = random_dna(3000) + "GAAAAAAC"
    sites = somsweep.scan("raaNW", [text], both_strands=False)
    assert list(sites.start) == [each.start() for each in re.finditer("(?=[AG]AA.[AT])", text)]
    assert set(somsweep.scan("UGUA", {"a": text}).strand) == {"+"}


def test_jaspar_is_chosen_by_factor_or_id(command, files):
    pytest.importorskip("pyjaspar")
    assert {motif.alias for motif in load_motifs("jaspar:ctcf,MA0142")} == {"CTCF", "Pou5f1::Sox2"}
    assert "did you mean 'ctcf'" in command("scan", "jaspar:CTCFF", files[1]).stderr


@pytest.fixture
def genome(write):
    """The word lies at 100 on the plus strand, and at 400 on the minus strand."""
    filler = "C" * 290
    return write(f">chr1\n{'C' * 100}{WORD}{filler}{reverse_complement(WORD)}{filler}", "genome.fa")


def test_sites_in_peaks_are_in_genome_coordinates_and_listed_once(command, write, genome):
    peaks = write(
        "chr1\t390\t450\tb\nchr1\t90\t150\ta\nchr1\t60\t120\tc\nchr1\t111\t399\td\n", "p.bed"
    )
    rows = command("scan", WORD, peaks, "--genome", genome).stdout.splitlines()
    assert rows == [f"chr1\t100\t110\t{WORD}\t60\t+", f"chr1\t400\t410\t{WORD}\t60\t-"]
    best = somsweep.scan(EXACT, peaks, genome=genome, best=True)["exact"]
    assert (list(best.index), list(best > 19)) == (list("bacd"), [True, True, True, False])


def test_best_is_a_table_of_sequences_by_motifs(command, files):
    rows = [row.split("\t") for row in command("scan", *files, "--best").stdout.splitlines()]
    assert rows == [["sequence", "exact"], ["'=1+1", "19.946"], ["short", ""], ["gap", ""]]


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("chr1:100-115", (102, 112, "+")),
        ("chr1:101-115", (102, 112, "+")),
        ("peak::chr1:100-115(-)", (103, 113, "-")),
    ],
)
def test_records_names_give_genome_coordinates(name, place):
    sites = somsweep.scan(EXACT, {name: f"CC{WORD}CCC"}, genome_coordinates=True)
    assert sites[["sequence", "start", "end", "strand"]].to_numpy().tolist() == [["chr1", *place]]
    with pytest.raises(somsweep.InputError, match="not the place of its 10 bases"):
        somsweep.scan(EXACT, {name: WORD}, genome_coordinates=True)
