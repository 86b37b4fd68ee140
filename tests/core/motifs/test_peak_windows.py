import gzip
import os
import re

import numpy as np
import pyfaidx
import pytest

from somcore.errors import InputError
from somcore.motifs.candidates import make_sites
from somcore.motifs.peak_windows import read_peaks
from somcore.motifs.scoring import read_key
from somcore.motifs.sites import site_letters
from somcore.sequences import reverse_complement
from somsweep.problems.motifs import MotifEntry, Motifs


def narrow_peak(chromosome, start, end, signal, offset):
    return f"{chromosome}\t{start}\t{end}\tpeak\t1000\t.\t{signal}\t-1\t-1\t{offset}\n"


PEAKS = (
    narrow_peak("chr1", 0, 300, 2.5, 20)
    + narrow_peak("chr1", 5000, 5400, 9.5, 100)
    + narrow_peak("chr2", 7900, 8000, 30, 99)
    + narrow_peak("chr1", 5100, 5500, 1.5, 150)
)


@pytest.fixture(scope="module")
def letters(random_dna):
    patchy = "".join(random_dna(500, seed, gc=[0.3, 0.7][seed % 2]) for seed in range(40))
    return {"chr1": patchy, "chr2": random_dna(8000, 99)}


@pytest.fixture
def genome(write, letters):
    return write("".join(f">{name} x\n{text.lower()}\n" for name, text in letters.items()), "g.fa")


def test_windows_are_clipped_merged_and_ranked(write, genome, letters):
    peaks = read_peaks(write(PEAKS), genome)
    assert peaks.records.ids == ("chr2:7899-8000", "chr1:5000-5350", "chr1:0-120")
    assert peaks.records.sequences[1] == letters["chr1"][5000:5350]
    strongest = read_peaks(write(PEAKS), genome, window=50, strongest=2)
    assert strongest.records.ids == ("chr2:7974-8000", "chr1:5075-5125")
    assert not list(genome.parent.glob("*.fai"))


@pytest.mark.parametrize(
    ("row", "window"),
    [
        ("chr1\t1000\t1001\tsummit\t7.5", "chr1:900-1100"),
        ("chr1 1000 1600", "chr1:1000-1600"),
        ("chr1\t1000\t9000", "chr1:4500-5500"),
        (narrow_peak("chr1", 1000, 1300, 5, -1), "chr1:1000-1300"),
        ("chr1\t1000\t1300\tgene\t0\t+\t1000\t1300\t0\t1\t300,\t0,", "chr1:1000-1300"),
    ],
)
def test_a_peak_without_a_summit(write, genome, row, window):
    assert read_peaks(write(row), genome).records.ids == (window,)


def test_a_peak_without_a_signal_keeps_its_summit_and_comes_last(write, genome):
    peaks = read_peaks(write(PEAKS.replace("\t30\t", "\tNA\t")), genome)
    assert peaks.records.ids[-1] == "chr2:7899-8000"


def test_plain_bed_is_ranked_by_its_score(write, genome):
    peaks = read_peaks(write("chr1 1000 1200 a 9\nchr1 3000 3200 b 10\n"), genome)
    assert peaks.records.ids == ("chr1:3000-3200", "chr1:1000-1200")


def test_sites_go_back_to_the_genome(write, genome, letters):
    peaks = read_peaks(write(PEAKS), genome)
    sites = make_sites([0, 1, 2], [92, 240, 0], [101, 249, 9], [-1, 1, -1])
    placed = peaks.in_genome(sites)
    assert placed == [("chr2", 7991, 8000, -1), ("chr1", 5240, 5249, 1), ("chr1", 0, 9, -1)]
    assert site_letters(sites, peaks.records.sequences)[0] == reverse_complement(
        letters["chr2"][-9:]
    )
    assert peaks.summit_distances(sites).tolist() == [-4, -6, -16]


def test_the_control_matches_gc_and_avoids_peaks(write, genome, letters):
    starts = range(650, 20_000, 4000)  # In the GC-rich patches.
    peaks = read_peaks(write("".join(f"chr1 {at} {at + 200}\n" for at in starts)), genome)
    gc = [
        [(text.count("G") + text.count("C")) / 200 for text in texts]
        for texts in (peaks.records.sequences, peaks.control)
    ]
    assert np.abs(np.subtract(*gc)).mean() < 0.02
    places = sorted([*starts, *map(letters["chr1"].index, peaks.control)])
    assert np.diff(places).min() >= 200


def test_there_is_no_control_where_peaks_fill_the_genome(write, genome):
    assert read_peaks(write("chr2 0 8000"), genome).control is None


def test_indexed_and_compressed_genomes_agree(write, genome):
    expected = read_peaks(write(PEAKS), genome)
    assert read_peaks(write(PEAKS), write(gzip.compress(genome.read_bytes()), "g.gz")) == expected
    pyfaidx.Faidx(genome).close()
    assert read_peaks(write(PEAKS), genome) == expected


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: text.replace(" x", " a longer description"),
        lambda text: text.replace(" x", ""),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("chr1", "chrT").replace("chr2", "chr1").replace("chrT", "chr2"),
        lambda text: text[:5000] + "\n" + text[5000:],
        lambda text: text + "acgt\n",
        lambda text: text + ">chr3\nacgt\n",
    ],
)
@pytest.mark.parametrize("date", [(0, 0), None])
def test_an_index_is_judged_by_content_not_date(write, genome, caplog, edit, date):
    peaks, indexed = write("chr1 5000 5200\nchr2 7900 8000\n"), genome.read_text()
    pyfaidx.Faidx(genome).close()
    genome.write_bytes(edit(indexed).encode())
    os.utime(f"{genome}.fai", date)
    assert read_peaks(peaks, genome) == read_peaks(peaks, write(edit(indexed), "plain.fa"))
    assert ("index does not fit" in caplog.text) == (edit(indexed) != indexed)


def test_stranded_peaks_are_read_on_their_strand(write, genome, letters):
    path = write("chr1 1000 1100 a 9 -\nchr1 1050 1150 b 5 +\n")
    assert read_peaks(path, genome, window=100).records.ids == ("chr1:1000-1150",)
    peaks = read_peaks(path, genome, window=100, stranded=True)
    assert peaks.records.ids == ("chr1:1000-1100(-)", "chr1:1050-1150")
    assert peaks.records.sequences[0] == reverse_complement(letters["chr1"][1000:1100])
    assert reverse_complement(peaks.control[0]) in letters["chr1"]
    sites = make_sites([0], [10], [19], [1])
    assert peaks.in_genome(sites) == [("chr1", 1081, 1090, -1)]
    assert peaks.summit_distances(sites).tolist() == [-35]
    key = read_key(write("chr1 1081 1090 x 0 -\n", "key.bed"), peaks)
    assert key.sites.tolist() == [(0, 10, 19, 1), (1, 31, 40, -1)]


def test_a_dataset_keeps_strands_and_a_one_strand_search_misses_them_aloud(write, genome, caplog):
    path = write("chr1 1000 1200 a 9 -\nchr1 3000 3200 b 5 .\n")
    for choice, first in [({}, "chr1:1000-1200(-)"), ({"stranded": False}, "chr1:1000-1200")]:
        assert (
            Motifs().load(MotifEntry(sequences=path, genome=genome, **choice)).dataset.ids[0]
            == first
        )
    assert "no strand" not in caplog.text
    read_peaks(path, genome, stranded=True)
    assert "1 peaks have no strand" in caplog.text


def test_peaks_past_either_end_are_clipped_aloud(write, genome, caplog):
    peaks = read_peaks(write(narrow_peak("chr2", 7900, 8029, 2, 120) + "chr1\t-9\t250\n"), genome)
    assert peaks.records.ids == ("chr2:7899-8000", "chr1:0-250")
    assert "clipped peaks that run past a chromosome's end: chr1:-9-250, chr2:" in caplog.text


def test_the_masked_share_of_the_windows_is_told(write, caplog):
    genome = write(">chr1\n" + "ACGTacgtacgtacgtacgt" * 50, "g.fa")
    read_peaks(write("chr1 100 300\n"), genome, mask_lower_case=True)
    assert re.search(r"The windows of .*: 80.0% of the letters are masked", caplog.text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 100 200", "line 1: the peaks say '1' where .* says 'chr1'"),
        ("scaffold 100 200", "has no 'scaffold', only chr1, chr2"),
        ("chr2 8000 8001", "ends at 8,001, but chr2 has 8,000 bases"),
        ("chr2 7900 9900", "are peaks and genome of the same assembly"),
        (narrow_peak("chr1", 100, 200, 1.5, 150), "outside the peak"),
        (narrow_peak("chr1", 100, 200, "1,500", 50), "column 7 should be a number"),
        ("# none\n", "holds no peak"),
    ],
)
def test_peaks_that_do_not_fit_are_explained(write, genome, text, cause):
    with pytest.raises(InputError, match=cause):
        read_peaks(write(text), genome)


def test_a_few_peaks_on_absent_contigs_are_left_out_aloud(write, genome, caplog):
    assert len(read_peaks(write(PEAKS * 3 + "chrUn_1\t5\t9\n"), genome).windows) == 3
    assert "has no chrUn_1" in caplog.text


def test_peaks_are_a_dataset_with_a_key_in_genome_coordinates(write, genome):
    key = write("chr1 5010 5020\nchr1 9000 9010\nchr2 7990 8000\n", "key.bed")
    data = Motifs().load(MotifEntry(sequences=write(PEAKS), genome=genome, sites=key))
    assert data.key.sites.tolist() == [(0, 91, 101, 0), (1, 10, 20, 0)]
    assert list(map(len, data.dataset.background)) == [101, 350, 120]
