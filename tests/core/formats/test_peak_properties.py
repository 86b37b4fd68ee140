"""Random peaks, in a random format and dialect, are read as written or refused at the bad cell."""

from random import Random

import pytest

from somcore.errors import InputError
from somcore.formats.peaks import read_peak_file
from support.dialects import moved, write_table

BED6 = "chrom chromStart chromEnd name score strand"
BED12 = f"{BED6} thickStart thickEnd itemRgb blockCount blockSizes blockStarts"
FORMATS = {
    "BED6": BED6,
    "BED12": BED12,
    "narrowPeak": f"{BED6} signalValue pValue qValue peak",
    "broadPeak": f"{BED6} signalValue pValue qValue",
    "gappedPeak": f"{BED12} signalValue pValue qValue",
    "MACS": "chr start end length abs_summit pileup -log10(pvalue) fold_enrichment -log10(qvalue)",
    "SEACR": "chr chromStart chromEnd total_signal max_signal max_signal_region",
    "HOMER": "PeakID chr start end strand Peak_Score",
    "GFF": "seqid source type start end score strand phase attributes",
}
STRENGTHS = ["signalValue", "fold_enrichment", "total_signal", "Peak_Score", "score"]
SUMMITS = ["peak", "abs_summit", "max_signal_region"]
SEEDS = 15
NOTATIONS = [("+", "-"), (1, -1), (0, 1)]


def random_file(random, format):
    """The headings, the rows, and each peak as it should be read, strongest first."""
    headings = FORMATS[format].split()
    prefix, (plus, minus) = random.choice(["chr", ""]), random.choice(NOTATIONS)
    is_stranded = format == "HOMER" or (
        "strand" in headings and format != "gappedPeak" and random.random() < 0.7
    )
    if format == "HOMER" and minus == -1:
        plus, minus = NOTATIONS[0]
    rows, peaks = [], {}
    for number, strength in enumerate(random.sample(range(2, 999), random.choice([3, 12, 40]))):
        chromosome, start = f"{prefix}{random.randint(1, 22)}", random.randint(2000, 10**8)
        end = start + random.randint(300, 2000)
        summit, strand = random.randint(start + 50, end - 50), (1, -1)[number % 2] * is_stranded
        values = {
            **dict.fromkeys(["chrom", "chr", "seqid"], chromosome),
            **dict.fromkeys(["chromEnd", "end"], end),
            **dict.fromkeys(["name", "PeakID", "attributes"], f"peak_{number}"),
            "chromStart": start,
            "start": start + 1,
            "length": end - start,
            "source": "caller",
            "type": "site",
            "phase": None,
            "itemRgb": "0,0,200",
            "thickStart": start + 9,
            "thickEnd": end - 9,
            "blockCount": 2,
            "blockSizes": "90,80,",
            "blockStarts": f"0,{end - start - 80},",
            "peak": summit - start,
            "abs_summit": summit + 1,
            "max_signal_region": f"{chromosome}:{summit - 5}-{summit + 5}",
            "strand": {1: plus, -1: minus, 0: None}[strand],
            "score": random.choice([None, 0, 500]),
            next(each for each in STRENGTHS if each in headings): strength + 0.25,
        }
        rows.append([values.get(each, round(random.uniform(2, 50), 2)) for each in headings])
        summit = summit if set(SUMMITS) & set(headings) else None
        blocks = ((start, start + 90), (end - 80, end)) if format == "BED12" else ()
        peaks[-strength] = (chromosome, start, end, summit, strand, blocks)
    return headings, rows, [peaks[key] for key in sorted(peaks)]


def varied(random, format, headings, rows):
    """With a header, columns are moved and added anywhere; without, a note follows the end."""
    has_header = random.random() < 0.5
    if random.random() < 0.5:
        places = range(3, len(headings) + 1) if "Peak" in format or format == "SEACR" else [99]
        at = random.choice([3, 99] if format == "broadPeak" else places)
        headings = [*headings[:at], "note", *headings[at:]]
        rows = [[*row[:at], "near a gene", *row[at:]] for row in rows]
    if has_header:
        return write_table(random, *moved(random, headings, rows))
    return write_table(random, None, rows)


@pytest.mark.parametrize("format", FORMATS)
def test_any_dialect_gives_the_same_peaks(write, format):
    for seed in range(SEEDS):
        random = Random(seed)
        headings, rows, expected = random_file(random, format)
        text = varied(random, format, headings, rows)
        peaks = read_peak_file(write(text, random.choice(["p.txt", f"p.{format}"])), strongest=1)
        assert [(*peak[:5], peak.blocks) for peak in peaks] == expected, text[:400]


@pytest.mark.parametrize("format", FORMATS)
def test_one_spoilt_cell_is_named(write, format):
    for seed in range(SEEDS):
        random = Random(seed)
        headings, rows, _ = random_file(random, format)
        strength = next(each for each in STRENGTHS if each in headings)
        used = [strength, *SUMMITS, "start", "chromEnd", *["blockSizes"] * (format == "BED12")]
        used += (
            ["strand"] * (rows[0][headings.index("strand")] is not None)
            if "strand" in headings
            else []
        )
        column = random.choice([at for at, each in enumerate(headings) if each in used])
        random.choice(rows)[column] = "oops"
        text = varied(random, format, headings, rows)
        with pytest.raises(InputError, match=r"line \d+: .*oops"):
            read_peak_file(write(text))
            pytest.fail(text[:400])
