"""The same two peaks, as peak callers, R and pandas write them."""

import pytest

from somcore.errors import InputError
from somcore.formats.peaks import read_peak_file


def tabs(*lines):
    return "".join(line.replace(" ", "\t").replace("~", " ") + "\n" for line in lines)


WEAK, STRONG = "1 200 1800 a 10 . 2.5 5.5 3.5 150", "2 3100 4700 b 10 . 12.5 6.5 4.5 900"
NARROW_PEAK = tabs(WEAK, STRONG)
UCSC = "chrom chromStart chromEnd name score strand signalValue pValue qValue peak"
MACS = tabs(
    "chr start end length abs_summit pileup -log10(pvalue) fold_enrichment -log10(qvalue) name",
    "1 201 1800 1600 351 20 5.5 2.5 3.5 a",
    "2 3101 4700 1600 4001 19 6.5 12.5 4.5 b",
)
GRANGES = (
    '"","seqnames","start","end","width","strand","name","score","signalValue","pValue","peak"\n'
    '"1","1",201,1800,1600,"*","a",10,2.5,5.5,150\n"2","2",3101,4700,1600,"*","b",10,12.5,6.5,900\n'
)
WITH_SUMMITS = {
    "narrowPeak": NARROW_PEAK,
    "IDR's further columns": NARROW_PEAK.replace("\n", "\t1.5\t2.5\n"),
    "UCSC's table browser": tabs(f"#bin {UCSC}", f"585 {WEAK}", f"585 {STRONG}"),
    "a header for three columns": tabs("chr start end", WEAK, STRONG),
    "unknown headings": tabs("chr start end a b c d e f g", WEAK, STRONG),
    "unknown headings for the positions": tabs(
        "where from to signal summit", "1 200 1800 1 350", "2 3100 4700 2 4000"
    ),
    "joined files": tabs(UCSC, WEAK, UCSC, STRONG),
    "MACS": "# Command line: callpeak -t a.bam\n# d = 200\n\n" + MACS,
    "MACS without a header": MACS.partition("\n")[2],
    "MACS through R": MACS.replace("-log10(", "X.log10.").replace(")", ".").replace("\t", " "),
    "MACS 1": tabs(
        "chr start end length summit tags -10*log10(pvalue) fold_enrichment FDR(%)",
        "1 201 1800 1600 151 20 55 2.5 3.5",
        "2 3101 4700 1600 901 19 65 12.5 4.5",
    ),
    "SEACR": tabs("1 200 1800 99.5 7 1:340-360", "2 3100 4700 1e+03 5 2:3990-4010"),
    "GRanges": GRANGES,
    "GRanges by write.table": GRANGES.replace(",", " ").removeprefix('"" '),
    "GRanges by write.csv2": GRANGES.replace(",", ";").replace(".", ","),
    "ChIPseeker": tabs(
        "seqnames start end width strand V4 V5 V6 V7 V8 V9 V10 annotation geneStart geneEnd",
        "1 201 1800 1600 * a 10 . 2.5 5.5 3.5 150 Distal~Intergenic 9000 9900",
        "2 3101 4700 1600 * b 10 . 12.5 6.5 4.5 900 Intron~(x,~1~of~2) 3000 5000",
    ),
    "R's defaults": '"V1" "V2" "V3" "V4" "V5" "V6" "V7" "V8" "V9" "V10"\n'
    '"1" 1 200 1800 "a" 10 "." 2.5 5.5 3.5 150\n"2" 2 3100 4700 "b" 10 "." 12.5 6.5 4.5 900\n',
    "R's star for no strand": NARROW_PEAK.replace("\t.\t", "\t*\t"),
    "row names without a header": tabs(f"1 {WEAK}", f"2 {STRONG}"),
    "pandas' defaults": tabs(" 0 1 2 3 4 5 6 7 8 9", f"0 {WEAK}", f"1 {STRONG}").replace("\t", ","),
    "pandas' joined frames": tabs(" 0 1 2 3 4 5 6 7 8 9", f"0 {WEAK}", f"0 {STRONG}"),
    "pandas without an index": tabs("0 1 2 3 4 5 6 7 8 9", WEAK, STRONG),
    "summits as positions": "pvalue,Summit,Chr,End,Start\n"
    "0.01,350,1,1800,200\n1e-9,4000,2,4700,3100",
    "summits as offsets": tabs(
        "chr start end summit score", "1 200 1800 150 1", "2 3100 4700 900 2"
    ),
}
HOMER = tabs("1-1 1 201 1800 + 9.5 0.9", "2-1 2 3101 4700 - 50.5 0.8")
WITHOUT_SUMMITS = {
    "broadPeak": tabs(WEAK[:-4], STRONG[:-4]),
    "gappedPeak": tabs(
        "1 200 1800 a 9 . 200 1800 0 1 1600 0 2.5 5.5 3.5",
        "2 3100 4700 b 8 . 3100 4700 0 1 1600 0 12.5 6.5 4.5",
    ),
    "CLIPper's p-values": tabs("1 200 1800 a 1e-3 + 300 304", "2 3100 4700 b 1e-9 - 3300 3304"),
    "HOMER": "# HOMER Peaks\n# Column Headers:\n"
    + tabs("#PeakID chr start end strand Normalized~Tag~Count focus~ratio")
    + HOMER,
    "HOMER without a header": HOMER,
    "HOMER under a title": "My peaks\n" + HOMER,
    "HOMER's annotations": tabs(
        "PeakID~(cmd=annotatePeaks.pl~a,b~hg38) Chr Start End Strand Peak~Score Distance~to~TSS",
        "1-1 1 201 1800 0 9.5 700",
        "2-1 2 3101 4700 1 50.5 NA",
    ),
    "DiffBind": tabs(
        "seqnames start end width strand Conc Fold p.value FDR",
        "7 1 201 1800 1600 * 9 -2 0.01 0.02",
        "3 2 3101 4700 1600 * 8 -3 1e-08 1e-06",
    ),
    "GFF": tabs("1 me peak 201 1800 5 . . ID=a", "2 me peak 3101 4700 9 . . ID=b"),
    "regions as row names": ",baseMean,padj\n1:201-1800,20.5,0.04\n2:3101-4700,10.5,0.001\n",
}


@pytest.mark.parametrize("form", WITH_SUMMITS)
def test_summits_and_order_are_those_of_narrowpeak(write, form):
    peaks = read_peak_file(write(WITH_SUMMITS[form]), strongest=1)
    assert [peak[:5] for peak in peaks] == [("2", 3100, 4700, 4000, 0), ("1", 200, 1800, 350, 0)]


@pytest.mark.parametrize("form", WITHOUT_SUMMITS)
def test_tables_without_summits_are_ranked(write, form):
    peaks = read_peak_file(write(WITHOUT_SUMMITS[form]), strongest=1)
    assert [peak[:4] for peak in peaks] == [("2", 3100, 4700, None), ("1", 200, 1800, None)]
    has_strands = form.startswith(("HOMER", "CLIP"))
    assert [peak.strand for peak in peaks] == ([-1, 1] if has_strands else [0, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tabs("chr1 200 900 7 9 0.5", "chr1 2000 2900 8 3 0.1"), "it may be column 4 or 5 or 6"),
        (tabs("chr start end mine", "chr1 200 900 7", "chr1 2000 2900 8"), "it may be column 4"),
        (tabs("chr start end strand", "chr1 200 900 up"), "line 2: column 4 should be a strand"),
        (tabs("1 1.200 1.800 9.5 7 1:1340-1360"), "line 1: '1.200' is not a position"),
        (MACS + "Total\t2\n", "line 4: a row needs a sequence id, a start and an end"),
        (MACS.replace("4001", "9001"), "line 3: the summit, at position 9001, is outside"),
    ],
)
def test_an_uncertain_layout_is_explained(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_peak_file(write(text), strongest=1)


@pytest.mark.parametrize(
    ("rest", "summit"),
    [
        ("p 0 . 2.5 5.5 3.5 2", None),
        ("p 0 . 2.5 5.5 3.5 200", 1200),
        ("{} 5", 1100),
        ("p 5 + 7", None),
        ("p 5 2.5 5.5 3.5 400", 1400),
        ("p 5 2.5 5.5 3.5 90", None),
        ("p 400 2.5", None),
        ("p 5 . {} {} 0,0,200", 1100),
    ],
)
def test_a_column_without_a_heading_holds_summits_only_if_it_looks_so(write, rest, summit):
    starts = range(1000, 11_000, 1000)
    rows = [f"chr1 {at} {at + 900} {rest.format(at + 100, at + 101)}" for at in starts]
    assert read_peak_file(write(tabs(*rows)))[0].summit == summit


def test_without_strengths_the_first_peaks_are_used_aloud(write, caplog):
    peaks = read_peak_file(write("chr1 500 900\nchr1 100 200\n"), strongest=1)
    assert [peak.start for peak in peaks] == [500, 100]
    assert "gives no strengths" in caplog.text


def ten_rows(row):
    """Peaks of 900 bases, each stronger than the last, on alternating strands."""
    fields = [
        {"start": at, "end": at + 900, "top": at + 300, "value": at / 999, "bit": at // 1000 % 2}
        for at in range(1000, 11_000, 1000)
    ]
    return tabs(*(row.format(**each) for each in fields))


@pytest.mark.parametrize(
    ("row", "summit"),
    [
        ("chr1 {start} {end} 0 . {value} 5.5 3.5 300", 10_300),
        ("chr1 {start} {end} p 7 0 . {value} 5.5 3.5 {top}", 10_300),
        ("chr1 {start} {end} p 7 0 . {value} -1 -1 300", 10_300),
        ("chr1 {start} {end} p 0 . 0 {value} -1 300 7", 10_300),
        ("chr1 {start} {end} p 0 . 0 0 0 2 1,1 0,899 0 {value} -1", None),
        ("chr1 {start} {end} p 0 . {value} 5.5 3.5 gene 7000", None),
        ("chr1 {start} {end} p 0 . NA NA {value} 300 1.5 2.5", 10_300),
        ("chr1 {start} {end} p high . {value} 5.5 3.5 300.0", 10_300),
        ("chr1 {start} {end} p 0 . {value} 2.5 chr1:{top}-{top}", 10_300),
        ("chr1 {start} {end} chr1:{start}-{end} {value} 2.5 chr1:{top}-{top}", 10_300),
        ("chr1 {start} {end} p {value} . {start} {top} 255,0,0 7", None),
        ("chr1 {start} {end} p {value} . chr1 {top} {top} 300", None),
        ("chr1 {start} {end} p . . {start} {top} 0 2 1,1 0,899 {value} -1 -1", None),
    ],
)
def test_a_format_is_known_with_columns_lost_or_added(write, row, summit):
    first = read_peak_file(write(ten_rows(row)), strongest=1)[0]
    assert (first.start, first.summit, first.blocks) == (10_000, summit, ())


@pytest.mark.parametrize("header", ["", "#name chr start end strand", "id chr start end strand"])
def test_in_homers_tables_1_is_the_minus_strand(write, header):
    peaks = read_peak_file(write(tabs(header) + ten_rows("p{end} chr1 {start} {end} {bit}")))
    assert [(peak.start, peak.strand) for peak in peaks[:2]] == [(999, -1), (1999, 1)]


@pytest.mark.parametrize(
    ("name", "above", "rest", "cause"),
    [
        ("a.narrowPeak", "", "p 0 . 1.5 2 3", "it has 9 columns, not 10; .* says narrowPeak"),
        (
            "a.bed",
            "track type=broadPeak",
            "p 0 . 1.5 x 3",
            "column 8 should be its pvalue, not 'x'",
        ),
        ("a.bed", "", "p 7 both 1.5 2 3 300", "column 6 should be a strand .* not 'both'"),
        ("a.txt", "chr start end signal", "{bit}%", "column 4 should be a number .* not '1%'"),
        ("a.gtf", "", "p 0 +", "a row needs a sequence id, a start and an end"),
        ("a.bed", "", "p 0 + 0 0 0 2 5050 850", "sizes '5050' and starts '850' do not give 2"),
    ],
)
def test_a_file_that_is_not_what_it_says_is_refused(write, name, above, rest, cause):
    with pytest.raises(InputError, match=cause):
        read_peak_file(write(tabs(above) + ten_rows("chr1 {start} {end} " + rest), name))


def test_gff_ends_where_its_sequences_begin_and_the_reading_is_told(write, caplog):
    caplog.set_level("INFO")
    read_peak_file(write(WITHOUT_SUMMITS["GFF"] + "##FASTA\n>1\n" + "ACGT\n" * 999))
    assert caplog.messages[0].endswith(
        "2 peaks, read as GFF, counting from 1; no summits; no strands; ranked by column 6."
    )
