import bz2
import gzip
import logging
import lzma
import tracemalloc

import pandas as pd
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from hypothesis import given
from hypothesis import strategies as st

from somcore import sequences
from somcore.errors import InputError
from somcore.formats import records as parsing
from somcore.formats import text as textfiles
from somcore.sequences import PROTEIN, decode, encode, read_fasta, stream_fasta, stream_records

CLEAN = ">a first\nACGTAC\nGGTT\n>b\nTTGACA\n"
SAVED = {
    "lower case": CLEAN.lower(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "joined with marks": CLEAN.replace(">", "\ufeff>"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n\n"),
    "spaces": CLEAN.replace("GT", "G \t\xa0T"),
    "indented": "  " + CLEAN.replace("\n", "\n  "),
    "space after >": CLEAN.replace(">", "> "),
    "no final newline": CLEAN.rstrip(),
    "RNA": CLEAN.replace("T", "U"),
    "comments": "My promoters\n# 2024\n" + CLEAN.replace("GGTT", "; checked\nGGTT"),
    "Windows-1252 description": CLEAN.replace("first", "caf\xe9").encode("cp1252"),
    "BioMart's stamp": CLEAN + "[success]\n",
    "MMseqs2's clusters": CLEAN.replace(">a first", ">a\n>a first").replace(">b", ">b\n>b"),
    "FASTQ": "@a first\nACGTACGGTT\n+\n>IIIIIII#!\n@b\r\nttgaca\r\n+b\r\n@+;III\r\n\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in parts": gzip.compress(CLEAN[:12].encode()) + gzip.compress(CLEAN[12:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}
REFUSED = {
    "the file is empty": "",
    "read 2 is not FASTQ's four lines": "@r\nACGT\n+\nIIII\n@s\nACGT\n+\nII",
    "this is SAM": "@HD\tVN:1.6\n@SQ\tSN:chr1\n",
    "a table of intervals": "# MACS\n\nchr\tstart\tend\nchr1\t5\t9\n",
    "this is GenBank": "LOCUS       X  4 bp\nORIGIN\n 1 acgt\n//\n",
    "this is an alignment; give": ">a\nAC--GT\n",
    "this is an alignment, not": "CLUSTAL W\n\na ACGT\n",
    "this is BED": "track name=x\nchr1\t5\t9\n",
    "looks like protein": ">a\nMENLNMDLLYMAAAVMMGLAAIG\n",
    "record b, position 3: 'E' is not a DNA": ">a\nACGTACGTACGT\n>b\nACEGT\n",
    "position 1: '1' is not a sequence letter": ">a\n1 acgt\n",
    "position 3: '\xe9' is not": ">a\nAC\xe9GT\n",
    "joined without a final newline": ">a\nACGT>b\nACGT\n",
    "no line starts with '>'": "ACGTACGT\n",
    "first sequence has no header": "ACGTAC\n>b\nACGT\n",
    r"no usable record: a \(no known letter\), b \(empty\)": ">a\nNNNN\n>b\n",
    "cut off": gzip.compress(CLEAN.encode())[:-12],
    "cannot be unpacked": gzip.compress(CLEAN.encode())[:10] + bytes(range(7, 99)),
    "not UTF-8": CLEAN.encode("utf-16"),
    "id of record 1: it is not UTF-8": b">caf\xe9\nACGT\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(write, form):
    path = write(SAVED[form])
    records = read_fasta(path)
    assert (records.ids, records.sequences) == (("a", "b"), ("ACGTACGGTT", "TTGACA"))
    assert list(stream_fasta(path)) == [("a", 0, "ACGTACGGTT"), ("b", 0, "TTGACA")]


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_is_one_line_with_file_and_cause(write, cause):
    path = write(REFUSED[cause])
    with pytest.raises(InputError, match=cause) as error:
        read_fasta(path)
    assert str(error.value).startswith(str(path))
    assert "\n" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.fa: No such file"):
        read_fasta(tmp_path / "absent.fa")


def test_unknown_letters_are_kept_and_encode_as_missing(write):
    (letters,) = read_fasta(write(">a\nACnRYgt\n")).sequences
    assert (letters, encode(letters).tolist()) == ("ACNRYGT", [0, 1, 4, 4, 4, 2, 3])
    (letters,) = read_fasta(write(">a\nMEXBZUL*\n"), alphabet="protein").sequences
    assert (letters, encode(letters, PROTEIN).tolist()) == ("MEXBZUL", [10, 3, 20, 20, 20, 20, 9])


def test_decoding_undoes_encoding():
    assert decode(encode("GATTACA")) == "GATTACA"
    assert decode(encode("MEL", PROTEIN), PROTEIN) == "MEL"


def test_lower_case_can_be_masked_and_the_share_is_told(write, caplog):
    caplog.set_level(logging.INFO, "somcore")
    path = write(">a\nACgtAC\n>b\nac\n")
    assert read_fasta(path, mask_lower_case=True).sequences == ("ACNNAC",)
    list(stream_fasta(path, mask_lower_case=True))
    assert caplog.text.count("50.0% of the letters are masked") == 2
    assert "b (wholly masked)" in caplog.text


def test_a_protein_may_end_with_a_full_stop(write):
    assert read_fasta(write(">a\nMKVLEF\nPQ.\n"), alphabet="auto").sequences == ("MKVLEFPQ",)
    with pytest.raises(InputError, match=r"position 4: '\.' .* possible stop"):
        read_fasta(write(">a\nMKV.LEFPW\n"), alphabet="auto")


@pytest.mark.parametrize("letters", ["ACGTACGT", "MKVLEFPQ"])
@pytest.mark.parametrize(
    "notice",
    ["Sequence unavailable", "SEQUENCEUNAVAILABLE", "No UTR is annotated for this transcript"],
)
def test_a_databases_notice_is_no_sequence(write, caplog, letters, notice):
    records = read_fasta(write(f">a\n{letters}\n>b\n{notice}\n"), alphabet="auto")
    assert (records.sequences, records.alphabet == "dna") == ((letters,), letters[0] == "A")
    (message,) = caplog.messages
    assert message.endswith("1 of 2 records: b (sequence unavailable)")


def test_an_empty_record_does_not_keep_an_id_from_a_whole_one(write, caplog):
    records = read_fasta(write(">a\nSequence unavailable\n>b\nAC\n>a\nGT\n"))
    assert (records.ids, records.skipped, caplog.messages) == (("b", "a"), {}, [])


def test_copies_are_told_from_different_records_with_one_id(write):
    records = read_fasta(write(">a\nAC\n>b\nAC\n>a\nac\n>b\nAC\n>b\nGG\n"))
    assert (records.copies, records.repeated) == ({"a#2": "a"}, {"b"})


def test_a_long_read_shows_its_progress(write, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "somcore")
    monkeypatch.setattr(parsing, "FIRST_PROGRESS_SECONDS", -1)
    next(stream_records(write(CLEAN)))
    assert "read 0 MB so far" in caplog.text


def test_the_alphabet_is_judged_over_records(write):
    assert read_fasta(write(">a\nGATTACA\n>b\nMEFLIPQ\n"), alphabet="auto").alphabet == "protein"
    assert read_fasta(write(">a\nACGUNNNNNNNNRY\n"), alphabet="auto").alphabet == "dna"
    assert read_fasta(write(">a\nhh1ee0\n"), alphabet="any").letters == "01EH"
    with pytest.raises(InputError, match="looks like DNA"):
        read_fasta(write(">a\n" + "ACGT" * 9), alphabet="protein")
    with pytest.raises(InputError, match="position 4: a stop"):
        read_fasta(write(">a\nMEL*FF\n"), alphabet="protein")


def test_unusable_records_are_skipped_and_named_once(write, caplog):
    records = read_fasta(write(">e\n>a\nACGTA\n>n\nNNNNN\n>s\nAC\n>b\nGGGG\n"), min_length=4)
    assert records.ids == ("a", "b")
    assert list(records.skipped) == ["e", "n", "s"]
    (message,) = caplog.messages
    assert message.endswith("3 of 5 records: e (empty), n (no known letter), s (shorter than 4)")


def test_ids_are_never_dropped_or_shortened(write, caplog):
    long = "x" * 50_000
    records = read_fasta(write(f">a\nA\n>a#2\nC\n>a\nG\n>{long}\nT\n>\nA\n"))
    assert records.ids == ("a", "a#2", "a#3", long, "record_5")
    assert records.repeated == {"a"}
    assert "repeated ids" in caplog.text


@given(
    records=st.dictionaries(
        st.text("ab|<=#>", min_size=1, max_size=5),
        st.text("ACGTN", max_size=60).map("A".__add__),
        min_size=1,
    ),
    wrap=st.integers(1, 70),
    block=st.integers(8, 40),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_wrapping_and_block_edges_change_nothing(tmp_path_factory, records, wrap, block, newline):
    lines = []
    for name, letters in records.items():
        lines += [f">{name}", *(letters[at : at + wrap] for at in range(0, len(letters), wrap))]
    path = tmp_path_factory.getbasetemp() / "wrapped.fa"
    path.write_bytes(newline.join(lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textfiles, "MAX_LINE", block)
        assert dict(stream_records(path)) == records
        for name, start, letters in stream_fasta(path):
            assert records[name][start : start + len(letters)] == letters


@pytest.mark.parametrize(
    ("start", "unit", "limit"),
    [
        (">a\n", "A", "5,000,000 characters"),
        (">a\n", "\n", "100,000 lines"),
        ("", ">\n" + "A" * 500 + "\n", "1,000 records"),
        (">", "a", "header is over the limit"),
    ],
    ids=["one line", "blank lines", "records", "header"],
)
def test_a_huge_gzip_is_refused_in_bounded_memory(write, monkeypatch, start, unit, limit):
    monkeypatch.setattr(sequences, "IN_MEMORY", sequences.FileLimits(5_000_000, 100_000, 1000))
    ten_megabytes = gzip.compress((unit * (10_000_000 // len(unit))).encode())
    path = write(gzip.compress(start.encode()) + ten_megabytes * 100)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=limit):
            read_fasta(path)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "alphabet", "count"),
    [
        *[(f"biopython/{name}.nu", "dna", 1) for name in ("centaurea", "elderberry", "lupine")],
        *[(f"biopython/aster_{name}.pro", "protein", 1) for name in ("blast", "pearson")],
        ("biopython/dups.fasta", "dna", 5),
        ("biopython/f001", "protein", 1),
        ("biopython/f002", "dna", 3),
        ("biopython/f003.fa", "protein", 2),
        ("biopython/flowers.pro.gz", "protein", 3),
        ("meme/INO_up800.s", "dna", 7),
        ("meme/Klf1-200-100.s", "dna", 169),
        ("meme/Puf3p-20.s", "dna", 20),
        ("meme/crp0.s", "dna", 18),
        ("meme/lex0.s", "dna", 16),
    ],
)
def test_other_projects_samples(benchmark_data, name, alphabet, count):
    records = read_fasta(benchmark_data / "formats" / name, alphabet="auto")
    assert (records.alphabet, len(records)) == (alphabet, count)


def test_sequences_in_memory_are_checked_as_a_file_is():
    pairs = [("a", "acgu\nuu"), ("b", "GGUU")]
    records = [SeqRecord(Seq(letters), name) for name, letters in pairs]
    with_a_gap = pd.Series(dict(pairs) | {"c": float("nan")})
    for source in (pairs, dict(pairs), iter(records), with_a_gap):
        read = read_fasta(source)
        assert (read.ids, read.sequences, read.is_rna) == (("a", "b"), ("ACGTTT", "GGTT"), True)
    assert list(stream_records([b"AC", "GT"])) == [("seq1", "AC"), ("seq2", "GT")]
    assert list(stream_fasta(read_fasta(records[1]))) == [("b", 0, "GGTT")]
    with pytest.raises(InputError, match="the sequences: record seq2, position 2: '-' is a gap"):
        read_fasta(["AC", "A-C"])


def test_dna_among_proteins_is_skipped_or_named():
    records = read_fasta({"contig": "ACGTN" * 9, "p": PROTEIN * 3}, alphabet="auto")
    assert (records.ids, records.skipped["contig"].reason) == (("p",), "looks like DNA")
    with pytest.raises(InputError, match=r"record p, .* looks like protein, but others are DNA"):
        read_fasta({"contig": "ACGT" * 900, "p": PROTEIN * 3}, alphabet="auto")
