"""`enrich`, and `discover` on many sets."""

import html
import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import somsweep
from somcore import Discover, Motif, format_meme, markov_sequences, random_matrix, read_motifs
from somcore.motifs.known.comparisons import Comparisons
from somcore.sequences import reverse_complement, write_fasta
from somsweep import enrich
from somsweep.workflows.inputs import Reader
from somsweep.workflows.known import compare_known
from support.browser import check_page

WORDS = {"up": "TGACGTCATC", "down": "CCATTGGCTA"}
KNOWN = [
    Motif(name, 0.9 * np.eye(4)[["ACGT".index(x) for x in word]] + 0.025)
    for name, word in WORDS.items()
] + [Motif(f"absent{seed}", random_matrix(8, 0.8, seed=seed)) for seed in range(10)]
SETS = {"up": range(20), "down": range(20, 40), "=neither": range(40, 60)}
SETS = {name: [f"g{row}" for row in rows] for name, rows in SETS.items()}
LETTERS = {f"g{row}": text for row, text in enumerate(markov_sequences(200, 60))}
for name, word in WORDS.items():
    LETTERS |= {
        x: LETTERS[x][:n] + word + LETTERS[x][n + 10 :] for n, x in enumerate(SETS[name], 5)
    }


def gmt(sets):
    return "".join("\t".join([name, "", *ids]) + "\n" for name, ids in sets.items())


@pytest.fixture
def files(here):
    """Each sequence lies before a gene of its name, and every second gene on the minus strand."""
    write_fasta(here / "all.fa", LETTERS.items())
    (here / "sets.gmt").write_text(gmt(SETS))
    (here / "known.meme").write_text(format_meme(KNOWN))
    genome, genes, peaks = "", "", ""
    for row, (name, text) in enumerate(LETTERS.items()):
        block, start = "N" * 20 + text + "N" * 120, 200 * row
        genome += reverse_complement(block) if row % 2 else block
        first, last, strand = (21, 120, "-") if row % 2 else (81, 180, "+")
        genes += f'c\t.\tgene\t{start + first}\t{start + last}\t.\t{strand}\t.\tgene_id "{name}";\n'
        start += 120 if row % 2 else 20
        peaks += f"c\t{start}\t{start + 60}\t{name}\n"
    write_fasta(here / "genome.fa", [("c", genome)])
    (here / "genes.gtf").write_text(genes)
    (here / "all.txt").write_text("\n".join(LETTERS))
    (here / "all.bed").write_text(peaks)
    for name, ids in SETS.items():
        write_fasta(here / f"{name}.fa", [(each, LETTERS[each]) for each in ids])
        (here / f"{name}.txt").write_text("\n".join(ids))
        rows = [line for line in peaks.splitlines() if line.split()[3] in ids]
        (here / f"{name}.bed").write_text("\n".join(rows))
    return here


def table(path):
    return pd.read_csv(path, sep="\t")


def findings(rows):
    return rows.loc[rows["q_value"] < 0.05, ["set", "motif", "input_share"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "arguments",
    [
        "all.fa --sets sets.gmt",
        "up.fa down.fa =neither.fa",
        "up.fa down.fa --control all.fa",
        "all.bed --sets sets.gmt --genome genome.fa --window 60",
        "up.bed down.bed --control all.bed --genome genome.fa --window 60",
        "sets.gmt --genome genome.fa --annotation genes.gtf --window 60",
        "up.txt down.txt --control all.txt --genome genome.fa --annotation genes.gtf",
    ],
)
def test_every_form_of_input_gives_each_set_its_motif(cli, files, arguments):
    result = cli("enrich", *arguments.split(), "--known", "known.meme", "-o", "out")
    assert result.exit_code == 0, result.stderr
    assert findings(table("out/known.tsv").dropna(subset="group_p_value")) == [
        [x, x, 1] for x in WORDS
    ]


def test_one_list_is_one_set_against_the_others(files):
    by_ids = enrich(LETTERS, sets=SETS["up"], known=KNOWN)
    options = {"genome": "genome.fa", "annotation": "genes.gtf", "window": 60}
    assert by_ids.table.equals(enrich("up.txt", known=KNOWN, **options).table)
    assert "set" not in by_ids.table
    assert by_ids.groups[["motif", "sequences"]].to_numpy().tolist() == [["up", 20]]
    assert "<svg" in by_ids._repr_html_()


def test_a_site_between_two_genes_is_scanned_for_both_and_listed_once(here):
    write_fasta(here / "genome.fa", [("c", "A" * 140 + WORDS["up"] + "A" * 150)])
    genes = {"left": "1\t100\t.\t-", "right": "201\t300\t.\t+"}
    (here / "genes.gtf").write_text(
        "".join(f'c\t.\tgene\t{place}\t.\tgene_id "{name}";\n' for name, place in genes.items())
    )
    options = {"genome": "genome.fa", "annotation": "genes.gtf"}
    sites = somsweep.scan(WORDS["up"], list(genes), **options)
    assert sites[["start", "end", "strand"]].to_numpy().tolist() == [[140, 150, "+"]]
    best = somsweep.scan(WORDS["up"], list(genes), best=True, **options)[WORDS["up"]]
    assert best["left"] == best["right"] > 0


def test_numbers_give_the_motifs_of_high_and_low_ones():
    noise = np.random.default_rng(0).normal(size=200) + np.repeat([3, -3, 0], [20, 20, 160])
    groups = enrich(LETTERS, values=pd.Series(noise, list(LETTERS)), known=KNOWN).groups
    assert groups[["set", "motif"]].to_numpy().tolist() == [["high", "up"], ["low", "down"]]


def test_an_id_with_several_numbers_gets_their_mean():
    names, numbers = [*LETTERS, "g1", "G1", "stranger"], [*range(200), 8, np.nan, 5]
    inputs = Reader().read(LETTERS, values=pd.Series(numbers, names))
    assert inputs.values.tolist() == [0, 4.5, *range(2, 200)]


def test_copies_of_one_sequence_are_no_evidence():
    copies = {f"copy{n}": LETTERS["g0"][n:] for n in range(6)}
    found = enrich(copies, control=list(LETTERS.values())[40:], known=KNOWN)
    assert found.groups.empty
    assert found.table.set_index("motif").loc["up", "sequences"] == 6


def test_a_peak_that_overlaps_a_set_is_not_its_control(files):
    (files / "shifted.bed").write_text("c 30 90\nc 80 140\nc 8030 8090\nc 8320 8380\nc 8420 8480")
    inputs = Reader(genome="genome.fa", window=60).read(["up.bed", "shifted.bed", "down.bed"])
    others = {inputs.records.ids[row] for row in inputs.others("up")}
    assert ("c:30-90" in others, "c:8030-8090" in others) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("up.fa down.fa --sets sets.gmt", "several are sets already"),
        ("up.fa --sets up.txt", "no others are left as a control"),
        ("up.fa --sets down.txt", "20 of 20 names match no sequence of up.fa"),
        ("genome.fa", "needs 3 or more; cut long ones into pieces"),
        ("up.txt --annotation genes.gtf", "needs its genome"),
        ("all.fa --values up.txt", "no column beside the ids holds the numbers"),
        ("up.fa missing.fa", "missing.fa: No such file"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, files, arguments, message):
    result = cli("enrich", *arguments.split(), "--known", "known.meme", "-o", "out")
    assert (result.exit_code, (files / "out").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize("kind", [np.array, pd.Series, iter])
def test_a_set_in_memory_is_any_collection(kind):
    sets = {name: kind([LETTERS[each] for each in SETS[name]]) for name in WORDS}
    assert findings(enrich(sets, known=KNOWN).groups) == [[x, x, 1] for x in WORDS]


def test_known_motifs_may_be_a_list_of_words_files_and_motifs_of_one_name(files):
    known = [WORDS["up"], "known.meme", replace(KNOWN[1], name="up")]
    found = enrich(["up.fa", "down.fa"], "out", known=known)
    assert set(found.table.query("q_value < 1e-6")["id"]) == {WORDS["up"], "up", "down", "up#2"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sets": pd.DataFrame({"gene": SETS["up"], "cluster": 1})}, "one column of a table"),
        ({"sets": {}}, "no set can be tested"),
        ({"values": list(range(200))}, "map each id to a number"),
        ({"values": dict.fromkeys(LETTERS, "up")}, "map each id to a number"),
        ({"known": [KNOWN[0].matrix]}, "ndarray is no motif"),
    ],
)
def test_bad_arguments_in_memory_are_refused(arguments, message):
    with pytest.raises(somsweep.InputError, match=message):
        enrich(LETTERS, **{"known": KNOWN} | arguments)


def discover(sets, out=None, **options):
    options = {"effort": "quick", "motifs": 2, "workers": 0, "progress": False} | options
    return somsweep.discover(LETTERS, out, sets=sets, **options)


def test_motifs_are_merged_named_and_tested_in_every_set(files):
    sets = SETS | {"both": SETS["up"][:12] + SETS["down"][:12]}
    found = discover(sets, "out", known=KNOWN)
    names = found.table.set_index("motif")["match"]
    enriched = {(name, names[motif]) for name, motif, _ in findings(found.by_set)}
    assert enriched == {("up", "up"), ("down", "down"), ("both", "up"), ("both", "down")}
    assert found.table["significant"].sum() == 2
    by_set = table("out/by_set.tsv")
    assert len(by_set) == 4 * len(read_motifs("out/motifs.meme"))
    assert by_set.groupby("set")["p_value"].is_monotonic_increasing.all()
    assert set(found.known.query("found != ''")["motif"]) == {"up", "down"}

    sites = somsweep.scan("out/motifs.meme", "up.fa").groupby("motif")["sequence"].nunique()
    best = found.by_set.iloc[0]
    assert (best["set"], sites[best["motif"]]) == ("up", best["sequences"])
    assert len(check_page(files / "out/report.html")["Enriched motifs"]) == 4


@pytest.mark.parametrize(
    "arguments",
    [
        "up.fa down.fa",
        "up.bed down.bed --genome genome.fa --window 60",
        "sets.gmt --genome genome.fa --annotation genes.gtf",
    ],
)
def test_the_pages_advice_can_be_pasted(cli, files, arguments):
    cli("discover", *arguments.split(), "--effort", "quick", "--workers", "0", "-o", "my out")
    (advice,) = re.findall(
        "somsweep (scan [^<]*)", (files / "my out/report.html").read_text("utf-8")
    )
    sites = cli(*shlex.split(html.unescape(advice))).stdout.splitlines()
    assert len(sites) >= 20


def test_a_guess_is_compared_with_its_known_twin_in_its_own_set():
    sets = [
        (name, np.arange(20 * n, 20 * n + 20), np.arange(60, 200)) for n, name in enumerate(WORDS)
    ]
    compared = Comparisons.of_sets(list(LETTERS.values()), sets, True)
    found = {"mine": replace(KNOWN[0], guess=True)}
    in_up, in_down = (compare_known(KNOWN, compared, found, [row]).notes for row in (0, 1))
    assert "a known motif like it is enriched: mine (up, q =" in in_up[0]
    assert not in_down


def test_a_guess_is_no_finding_in_a_set_that_shares_its_sequences():
    ids = [f"g{row}" for row in range(40, 70)]
    by_set = discover({str(n): ids[n:] for n in range(4)}).by_set
    assert by_set["fold"].max() > 3
    assert not findings(by_set)


def test_a_guess_is_no_finding_in_a_replicate_whose_sequences_are_shifted_and_reversed():
    texts = markov_sequences(30, 110)
    sets = {"a": [x[:100] for x in texts], "b": [reverse_complement(x[10:]) for x in texts]}
    control = markov_sequences(500, 100, seed=9)
    by_set = somsweep.discover(sets, control=control, effort="quick", workers=0).by_set
    assert by_set["fold"].min() > 3
    assert not findings(by_set)


def test_a_guess_is_no_finding_in_a_set_that_shares_its_control():
    sets = {str(seed): markov_sequences(500, 100, seed=seed) for seed in range(4)}
    control = markov_sequences(260, 100, seed=9)
    assert not findings(somsweep.discover(sets, control=control, effort="quick", workers=0).by_set)


def test_a_motif_that_one_set_gives_is_a_finding_in_a_set_too_small_to_search():
    by_set = discover({"large": SETS["up"][3:], "small": SETS["up"][:3]}).by_set
    assert [(name, share) for name, _, share in findings(by_set)] == [("large", 1), ("small", 1)]


def test_adding_a_set_searches_only_that_one(files, monkeypatch, caplog):
    caplog.set_level("INFO")
    before = discover({name: SETS[name] for name in WORDS}, "out")
    searched, fit = [], Discover.fit

    def noting(self, sequences, *control, **options):
        searched.append(set(sequences))
        return fit(self, sequences, *control, **options)

    monkeypatch.setattr(Discover, "fit", noting)
    after = discover(SETS, "out")
    assert searched == [{LETTERS[name] for name in SETS["=neither"]}]
    assert after.table["consensus"][:2].equals(before.table["consensus"][:2])
    assert "out of date" not in caplog.text
    searched.clear()
    assert set(discover({"up": SETS["up"][1:], "down": SETS["down"]}, "out").by_set["set"]) == {
        *WORDS
    }
    assert list(map(len, searched)) == [19]


def test_the_folder_of_another_sweep_is_refused(here):
    spec = {"datasets": {"a": {"sequences": write_fasta(here / "a.fa", LETTERS.items()).name}}}
    somsweep.run(
        spec | {"axes": {"algorithm": ["read"], "k": [6], "map_size": ["3x3"]}}, "out", workers=0
    )
    with pytest.raises(somsweep.InputError, match="holds another sweep"):
        discover(SETS, "out")
