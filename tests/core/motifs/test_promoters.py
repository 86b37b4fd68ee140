import pytest

from somcore.errors import InputError
from somcore.formats.annotations import read_genes
from somcore.formats.ids import NO_SEQUENCE
from somcore.motifs.promoters import read_promoters
from somcore.sequences import reverse_complement

# Name, first and last base counted from 1, and strand.
GENES = [
    ("a", 301, 900, "+"),
    ("b", 906, 1500, "+"),
    ("c", 2501, 3000, "-"),
    ("d", 3201, 3800, "-"),
]


def gtf(kind, first, last, strand, name, more=""):
    return gff(kind, first, last, strand, f'gene_id "id_{name}"; gene_name "{name}";{more}')


def gff(kind, first, last, strand, attributes):
    return f"chr1\tx\t{kind}\t{first}\t{last}\t.\t{strand}\t.\t{attributes}\n"


LAYOUTS = {
    "Ensembl": lambda name, a, b, way: (
        gtf("gene", a, b, way, name) + gtf("exon", a, a + 9, way, name)
    ),
    "exons alone": lambda name, a, b, way: (
        gtf("exon", b - 9, b, way, name) + gtf("exon", a, a + 9, way, name)
    ),
    "canonical": lambda name, a, b, way: (
        gtf("gene", a - 99, b + 99, way, name)
        + gtf("transcript", a - 99, b + 99, way, name)
        + gtf("transcript", a, b, way, name, ' tag "basic"; tag "Ensembl_canonical";')
    ),
    "GFF3": lambda name, a, b, way: (
        gff("gene", a - 9, b, way, f"ID=gene:id_{name};Name={name}")
        + gff("mRNA", a, b, way, f"ID=t{name};Parent=gene:id_{name};tag=MANE Select")
    ),
    "CDS alone": lambda name, a, b, way: gff("CDS", a, b, way, f"ID=id_{name};gene={name}"),
}


@pytest.fixture
def letters(random_dna):
    return random_dna(4000)


@pytest.fixture
def genome(write, letters):
    return write(f">chr1\n{letters}\n", "genome.fa")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_promoters_lie_before_their_genes_and_stop_at_neighbours(write, genome, letters, layout):
    text = "#!version 1\n" + "".join(LAYOUTS[layout](*gene) for gene in GENES) + "##FASTA\n>x\nAC\n"
    promoters, directory = read_promoters(write(text), genome)
    assert dict(zip(promoters.records.ids, promoters.records.sequences, strict=True)) == {
        "a": letters[:300],
        "c": reverse_complement(letters[3000:3200]),
        "d": reverse_complement(letters[3800:]),
    }
    assert list(map(directory.find, ["A", "id_c", "b", "e"])) == [0, 1, NO_SEQUENCE, None]


def test_the_window_is_whole_beside_a_gene_that_codes_for_nothing(write, genome, letters):
    text = gtf("gene", 1001, 1950, "-", "rna", ' gene_type "lncRNA";') + gtf(
        "gene", 2001, 2500, "+", "a"
    )
    promoters, _ = read_promoters(write(text), genome, window=120)
    assert promoters.records.sequences[1] == letters[1880:2000]


def test_synonyms_and_escapes_are_read(write):
    (gene,) = read_genes(write(gff("gene", 1, 9, "+", "ID=Y1;gene=ARG5%2C6;Alias=one,two")))
    assert (gene.names, gene.synonyms) == (("ARG5,6", "Y1"), ("one", "two"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t0\t100\tgene\t0\t+\n", "no gene in the format of GTF or GFF3"),
        (gtf("gene", 301, 900, "+", "a").replace("chr1", "1"), "the genes say '1' where"),
        (gtf("gene", 9001, 9900, "+", "a"), "are genes and genome of the same assembly"),
    ],
)
def test_an_annotation_that_does_not_fit_is_refused(write, genome, text, message):
    with pytest.raises(InputError, match=message):
        read_promoters(write(text), genome)


def test_a_gtf_from_a_spreadsheet_is_read_and_no_gene_is_lost_silently(write):
    line = 'chr1\tx\tgene\t1,100\t1900\t.\t+\t.\t"gene_id ""G1""; gene_name ""Abc"";"\n'
    (gene,) = read_genes(write(line))
    assert (gene.names, gene.start, gene.end) == (("Abc", "G1"), 1099, 1900)
    with pytest.raises(InputError, match=r"G2 needs whole positions, not '1\.100'"):
        read_genes(write(line + line.replace("G1", "G2").replace(",", ".")))
