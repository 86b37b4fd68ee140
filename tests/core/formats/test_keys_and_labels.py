"""BED keys and label tables."""

import csv
import io
from random import Random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somcore.errors import InputError
from somcore.formats.bed import bed_row, read_bed
from somcore.formats.labels import read_labels
from somcore.motifs.scoring import read_key
from somcore.sequences import read_fasta
from support.dialects import moved, write_table

BED = "a\t2\t10\tCRP\t0\t+\nb\t1000\t1008\tFis\t0\t-\n"
SAVED_BED = {
    "track lines": f'browser position a:1-9\ntrack name="my sites"\n# made, 1, 2\n{BED}# end\n',
    "header": "chrom\tstart\tend\tname\tscore\tstrand\n" + BED,
    "title": "Known sites, 2024\n\n#chrom\tstart\tend\n" + BED,
    "spaces": BED.replace("\t", "   "),
    "one line typed": BED.replace("\t", " ", 5),
    "padded": BED.replace("\t", " \t "),
    "Windows": "\ufeff" + BED.replace("\n", "\t\t\r\n") + "\t\t\t\r\n",
    "empty first column": "\t" + BED.replace("\n", "\n\t"),
    "CSV": BED.replace("\t", ","),
    "semicolons and quotes": '"a";2;10;"CRP";0;"+"\n"b";1000;1008;"Fis";0;"-"',
    "more columns": BED.replace("\n", "\t1,2,\tnote\n"),
    "R and pandas numbers": BED.replace("1000", "1e+03").replace("\t2\t", "\t2.0\t"),
    "thousands": BED.replace("1008", "1,008"),
    "pandas": ",0,1,2,3,4,5\n0,a,2,10,CRP,0,+\n1,b,1000,1008,Fis,0,-\n",
    "headings in another order": "strand,name,end,start,chr\n+,CRP,10,2,a\n-,Fis,1008,1000,b\n",
    "GRanges": '"seqnames" "start" "end" "width" "strand" "name"\n'
    '"1" "a" 3 10 8 "+" "CRP"\n"2" "b" 1001 1008 8 "-" "Fis"\n',
    "GFF": "##gff-version 3\na\tme\tCRP\t3\t10\t.\t+\t.\tID=1\n"
    "b\tme\tFis\t1001\t1008\t.\t-\t.\tID=2\n",
    "another order": "".join(reversed(BED.splitlines(keepends=True))),
}
REFUSED_BED = {
    "line 2: .* has no 'aa'; did you mean 'a'": "a 1 5\naa 1 5\n",
    "line 1: the site ends at 13, but a has 12 bases": "a 5 13\n",
    "line 1: the site ends at 4, but empty has 0": "empty 0 4\n",
    "line 1: .* several records named 'twice'": "twice 0 4\n",
    "line 1: the end, 2, comes before": "a 9 2\n",
    "line 1: the site is empty": "a 2 2\n",
    "'-1' is not a position": "a -1 5\n",
    "'1.008' is not a position": "b 5 1.008\n",
    r"'1.01E\+03' is not a position": "b 5 1.01E+03\n",
    "line 2: a row needs a sequence id": "a 1 5\nb 7\n",
    "line 1: a row needs a sequence id": "a\tone\tfive\n",
    "not 'b 1 100 1 108'": "b\t1 100\t1 108\n",
    "this is FASTA": ">a\nACGT\n",
    "this is not BED": "some\nwords\n",
}


@pytest.fixture
def records(write):
    text = f">empty\n>a\n{'ACGT' * 3}\n>masked\nNNNNNN\n>b\n{'ACGT' * 300}\n"
    return read_fasta(write(text + ">twice\nACGT\n>twice\nGGGG\n>track\nACGT\n", "records.fa"))


@pytest.mark.parametrize("form", SAVED_BED)
def test_saved_keys_give_the_clean_result(write, records, form):
    key = read_key(write(SAVED_BED[form]), records)
    assert key.sites.tolist() == [(0, 2, 10, 1), (1, 1000, 1008, -1)]
    assert key.factors == ("CRP", "Fis")


@pytest.mark.parametrize("cause", REFUSED_BED)
def test_a_bad_key_is_refused_with_its_line(write, records, cause):
    with pytest.raises(InputError, match=cause):
        read_key(write(REFUSED_BED[cause]), records)


@pytest.mark.parametrize(
    ("text", "cause"), [("a 0 4\n", "should name"), ("a 0 4 CRP\nb 0 4 Crp\n", "spell them alike")]
)
def test_factors_must_be_named_and_in_one_way(write, records, text, cause):
    with pytest.raises(InputError, match=cause):
        read_key(write(text), records, factors=True)


def test_three_columns_and_an_id_like_a_keyword(write, records):
    assert read_key(write("track\t0\t4\n"), records).sites.tolist() == [(4, 0, 4, 0)]


@pytest.mark.parametrize("text", ["", "track name=none\n", "chrom\tstart\tend\n"])
def test_a_key_may_be_empty(write, records, text):
    key = read_key(write(text), records)
    assert (len(key.sites), key.width) == (0, None)


def test_sites_in_skipped_records_are_left_out_aloud(write, records, caplog):
    assert read_key(write("masked 0 5\nb 0 5\n"), records).sites.tolist() == [(1, 0, 5, 0)]
    assert "left out 1" in caplog.text


@given(
    st.lists(st.tuples(st.text("ab1,;|=", min_size=1), st.integers(0, 2**31), st.integers(-1, 1)))
)
def test_bed_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round.bed"
    path.write_text("".join(bed_row(name, at, at + 5, "m", 0, strand) for name, at, strand in rows))
    assert [row[:3] for row in read_bed(path)] == [(name, at, at + 5) for name, at, _ in rows]


IDS = ["p1", "p2", "sp|3"]
LABELS = "id\tlabel\np1\talpha chain\np2\tbeta\nsp|3\t=1+1\n"
SAVED_LABELS = {
    "clean": LABELS,
    "no header": LABELS.partition("\n")[2],
    "other headings": LABELS.replace("id\tlabel", "Protein\tSubfamily"),
    "CSV from Windows": "\ufeff" + LABELS.replace("\t", ",").replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + LABELS.replace("\t", ";"),
    "title and empty cells": "Globins,,\n,,\n" + LABELS.replace("\t", ",").replace("\n", ",\n,,\n"),
    "empty first column": LABELS.replace("\n", "\n\t").replace("id", "\tid"),
    "R's row names": '"","id","label"\n"1","p1","alpha chain"\n"2","p2","beta"\n"3","sp|3","=1+1"',
    "label first": "alpha chain,p1\nbeta,p2\n=1+1,sp|3\n",
    "more columns": "ID,Note,Label\np1,x,alpha chain\np2,y,beta\nsp|3,,=1+1\n",
    "whole headers": LABELS.replace("p1", ">p1 human").replace("p2", ">p2"),
    "typed": 'p1 "alpha chain"\np2   beta\nsp|3\t=1+1\n',
    "R's short header": '"id" "note" "label"\n"1" "p1" "x" "alpha chain"\n'
    '"2" "p2" "y" "beta"\n"3" "sp|3" "z" "=1+1"\n',
    "ids as R's row names": "label\tnote\np1\talpha chain\tx\np2\tbeta\ty\nsp|3\t=1+1\tz\n",
    "R's row names under 'gene'": '"gene" "family"\n"p1" "g" "alpha chain"\n"p2" "g" "beta"\n'
    '"sp|3" "h" "=1+1"\n',
    "the same unquoted": "gene\tfamily\np1\tf\talpha chain\np2\tg\tbeta\nsp|3\th\t=1+1\n",
    "rows that end with the delimiter": "sample,label\np1,alpha chain,\np2,beta,\nsp|3,=1+1,\n",
    "UniProt's, with more entries": "Entry,Length,Protein families\np0,9,Globin family\n"
    "p1,9,alpha chain\np2,9,beta\nsp|3,9,=1+1\n",
    "pandas' index": ",id,kind\n0,p1,alpha chain\n1,p2,beta\n2,sp|3,=1+1\n",
    "pandas' index under a title": "Ours\n,id,kind\n0,p1,alpha chain\n1,p2,beta\n2,sp|3,=1+1\n",
    "a title like a header": "Genes, by family\nid,n,label\np1,1,alpha chain\np2,1,beta\n"
    "sp|3,2,=1+1\n",
    "more sequences, a repeat": LABELS + "p9\tgamma\np2\tbeta\n",
}
REFUSED_LABELS = {
    "line 3: no sequence is named 'P2', while p2 has no row": LABELS.replace("p2", "P2"),
    "line 2: no sequence is named 'pp1'": "id,label\npp1,a\np2,a\nsp|3,b\n",
    "put quotes round a label": "id,label\np1,alpha, minor\np2,beta\n",
    "line 5: p2 is both 'beta' and 'gamma'": LABELS + "p2\tgamma\n",
    "no row has the id of a sequence": "x\ta\ny\tb\n",
    "both 'beta' and 'Beta'; spell them alike": LABELS.replace("=1+1", "Beta"),
    "no column of labels": "p1\np2\n",
    "2 columns could hold the labels": "p1\ta\tx\np2\tb\ty\n",
    "line 3: it is not UTF-8": LABELS.replace("beta", "b\xeata").encode("cp1252"),
    "the file is empty": "",
    "the column headed 'Label' is empty": "id,Label,family\np1,,a\np2,,b\n",
    "the column headed 'pfam_family' is empty": "id,note,pfam_family\np1,a,\np2,b,\n",
    "it labels none": "id,label,note\np1,NA,a\np2,NA,b\n",
    "R's row names too": "id\tlabel\np1\ta\tchecked\np2\ta\tnew\n",
    "line 3: 'junk' is not a member": ">Cluster 0\n0\t9aa, >p1... *\njunk\n",
    "several ids begin 'p'; run CD-HIT with -d 0": ">Cluster 0\n0\t9aa, >p... *\n",
}


@pytest.mark.parametrize("form", SAVED_LABELS)
def test_saved_labels_give_the_clean_result(write, form):
    assert read_labels(write(SAVED_LABELS[form]), IDS) == ("alpha chain", "beta", "=1+1")


@pytest.mark.parametrize("cause", REFUSED_LABELS)
def test_bad_labels_are_refused(write, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(write(REFUSED_LABELS[cause]), IDS)


def test_labels_may_be_missing_and_records_skipped(write):
    labels = read_labels(write("gone,a\np1,NA\np2,b\n"), IDS, skipped={"gone"})
    assert labels == (None, "b", None)


@pytest.mark.parametrize("missing", ["nan", "NaN", "-", "<NA>", "None", ".", "NULL"])
def test_a_missing_value_is_no_class_and_a_number_is_one(write, missing):
    assert read_labels(write(f"p1,1\np2,1.0\nsp|3,{missing}\n"), IDS) == ("1", "1", None)


def test_signs_and_decimals_may_be_classes(write):
    assert read_labels(write("p1,+\np2,-\nsp|3,1.10\n"), IDS) == ("+", "-", "1.10")


def test_an_accession_stands_for_its_id_either_way_round(write):
    ids = ["sp|P00001|AAA_HUMAN", "tr|Q00002|BBB_MOUSE", "NP_000509.1", "P00004"]
    table = "Entry,Families\nP00001,a\nBBB_MOUSE,b\nNP_000509,c\nsp|P00004|CCC_RAT,d\n"
    assert read_labels(write(table), ids) == ("a", "b", "c", "d")
    with pytest.raises(InputError, match="no sequence is named 'NP_000509'"):
        read_labels(write(table), [*ids, "NP_000509.2"])


def test_copies_of_a_record_share_its_label_and_its_sites(write):
    records = read_fasta(write(">a\nACGT\n>b\nGGGG\n>a\nACGT\n"))
    assert read_labels(write("a,x\nb,y\n"), records.ids, copies=records.copies) == ("x", "y", "x")
    assert read_key(write("a 0 4\n"), records).sites["sequence"].tolist() == [0, 2]


def test_a_label_for_a_repeated_id_is_refused(write):
    with pytest.raises(InputError, match="several sequences are named 'p2'"):
        read_labels(write(LABELS), IDS, repeated={"p2"})


def test_numbers_as_ids_and_as_labels(write):
    assert read_labels(write("1,2\n2,1\n3,1\n"), ["1", "2", "3"]) == ("2", "1", "1")


@given(
    st.lists(
        st.text('ab ,;"\xe9<', min_size=1).filter(lambda text: text == text.strip()),
        min_size=3,
        max_size=3,
    ),
    st.sampled_from("\t,;"),
)
def test_labels_round_trip(tmp_path_factory, labels, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(zip(IDS, labels, strict=True))
    path = tmp_path_factory.getbasetemp() / "round.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_labels(path, IDS) == tuple(labels)


def test_an_accent_is_one_class_however_it_is_composed(tmp_path):
    path = tmp_path / "labels.tsv"
    path.write_text("a\tprot\u00e9ase\nb\tprote\u0301ase\n", "utf-8")
    assert read_labels(path, ["a", "b"]) == ("prot\u00e9ase",) * 2


def test_cd_hits_clusters_are_labels_even_with_ids_cut_short(write):
    ids = ["sp|P69905|HBA_HUMAN_1", "p1", "p10"]
    text = (
        ">Cluster 0\n0\t90aa, >sp|P69905|HBA_HUMAN... *\n1\t88aa, >p10... at 66.67%\n"
        ">Cluster 1\n0\t270nt, >p1... at +/99.00%\n"
    )
    assert read_labels(write(text), ids) == ("Cluster 0", "Cluster 1", "Cluster 0")


def test_labels_in_memory():
    assert read_labels(pd.Series({"p2": 1, "p1": None, "sp|3": 2}), IDS) == (None, "1", "2")


def test_labels_in_any_dialect_and_order_of_columns(write):
    for seed in range(200):
        random = Random(seed)
        ids = [f"p{number}" for number in range(random.choice([3, 30]))]
        labels = ["kinase", *random.choices(["kinase", "ABC, type 2", None], k=len(ids) - 1)]
        header = [random.choice(["id", "gene", "Entry"]), random.choice(["label", "Family"])]
        added = random.sample(["length", "note", "organism"], random.randint(0, 3))
        rows = [
            [*row, *(random.choice([None, 7, "E. coli"]) for _ in added)]
            for row in zip(ids, labels, strict=True)
        ]
        text = write_table(random, *moved(random, header + added, random.sample(rows, len(rows))))
        assert read_labels(write(text), ids) == tuple(labels), text
