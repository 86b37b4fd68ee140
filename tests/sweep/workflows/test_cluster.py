import gzip
import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyhmmer
import pytest
from Bio import AlignIO, Phylo
from click.testing import CliRunner

import somsweep
from somcore.errors import InputError
from somcore.families.map_file import format_map, read_map
from somcore.families.measures import adjusted_rand
from somcore.sequences import DNA, PROTEIN, read_fasta, reverse_complement
from somsweep.cli.main import main
from somsweep.workflows import classify as classify_module
from somsweep.workflows.cluster import distinct
from support.browser import check_layout, check_tables, chromium, saved
from support.families import Evolver

NAMES = ["<script>", "=1+1", "a_b"]
SAME_MAP = ["id", "neuron", "score", "belongs", "cluster"]


def fasta_of(sequences, prefix="s"):
    return "".join(f">{prefix}{n}\n{one}\n" for n, one in enumerate(sequences))


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def read_table(text):
    return pd.read_csv(io.StringIO(text), sep="\t")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, three_families):
    """Inputs, and in ``map`` what the command made of them."""
    folder, (_, members, classes) = tmp_path_factory.mktemp("families"), three_families
    (folder / "in.fa").write_text(fasta_of(members) + ">blank\nXXXX\n")
    labels = "".join(f"s{n},{NAMES[kind]}\n" for n, kind in enumerate(classes) if n % 3)
    (folder / "labels.csv").write_text(labels)
    made = invoke(
        "cluster", folder / "in.fa", "-o", folder / "map", "--labels", folder / "labels.csv"
    )
    assert made.exit_code == 0
    assert len(made.stdout.splitlines()) >= 2 + 3
    return folder


def test_cluster_finds_the_families_and_spreads_their_labels(folder, three_families):
    assignments = pd.read_csv(folder / "map/assignments.tsv", sep="\t")
    classes = three_families[2]
    assert list(assignments["id"]) == [f"s{n}" for n in range(60)]
    assert list(assignments["cluster"]) == list(classes)
    assert list(assignments["label"]) == [
        ["<script>", "'=1+1", "a_b"][number] for number in classes
    ]
    assert pd.read_csv(folder / "map/neurons.tsv", sep="\t")["sequences"].sum() == 60
    page = (folder / "map/report.html").read_text("utf-8")
    assert page.count("<script>") == 1, "only the page's own"
    assert "&lt;script&gt;" in page
    assert "blank (no known letter)" in page


def test_a_reader_can_list_a_cluster_and_find_it_on_the_map(folder, three_families):
    members = [f"s{n}" for n in np.flatnonzero(np.equal(three_families[2], 1))]
    with chromium() as browser:
        tab = browser.new_page()
        tab.goto((folder / "map/report.html").as_uri())
        assert tab.locator(".finding").text_content().startswith("The 60 sequences form 3 ")
        table = tab.locator("figure", has_text="Every sequence")
        table.get_by_role("searchbox").fill("cluster=1")
        assert table.locator("tr:visible td:first-child").all_text_contents() == members
        row = tab.locator("tbody tr").nth(1)
        assert saved(tab, "names", within=row).read_text("utf-8").split() == members
        colour = row.locator(".swatch").get_attribute("style").removeprefix("background:")
        tiles = tab.locator(f".picture svg >> nth=0 >> [fill='{colour}']").all_text_contents()
        assert {re.search(r"cluster (\d+)", tile)[1] for tile in tiles} == {"1"}
        labelled = tab.locator(f".picture svg >> nth=1 >> [fill='{colour}']").all_text_contents()
        assert labelled == tiles, "a label has the colour of its cluster"
        assert not re.search(r"\b(neurons?|cells?|won|nan)\b", tab.locator("main").text_content())
        check_layout(tab)
        check_tables(tab)


def test_the_page_calls_unrelated_sequences_no_family(tmp_path):
    letters = np.random.default_rng(0).choice(list("ACGT"), (12, 60))
    (tmp_path / "in.fa").write_text("".join(f">{n}\n{''.join(x)}\n" for n, x in enumerate(letters)))
    somsweep.cluster(tmp_path / "in.fa", tmp_path / "map", workers=0)
    assert 'class="finding">No ' in (tmp_path / "map/report.html").read_text("utf-8")


def test_labels_do_not_change_the_map(folder, tmp_path):
    unlabelled = somsweep.cluster(folder / "in.fa", tmp_path)
    labelled = pd.read_csv(folder / "map/assignments.tsv", sep="\t")
    pd.testing.assert_frame_equal(unlabelled[SAME_MAP], labelled[SAME_MAP])
    unlabelled = somsweep.cluster(folder / "in.fa", tmp_path, n_clusters=2)
    assert not (tmp_path / "clusters/cluster_2.fa").exists()
    assert set(unlabelled["label"]) == {f"cluster_{n}" for n in range(2)}
    assert (unlabelled["cluster"].groupby(labelled["cluster"]).nunique() == 1).all()


def test_classify_repeats_the_assignments_from_a_compressed_file_in_batches(folder, monkeypatch):
    monkeypatch.setattr(classify_module, "_BATCH_LETTERS", 500)
    (folder / "in.fa.gz").write_bytes(gzip.compress((folder / "in.fa").read_bytes()))
    placed = read_table(invoke("classify", folder / "map", folder / "in.fa.gz").stdout)
    assignments = pd.read_csv(folder / "map/assignments.tsv", sep="\t")
    pd.testing.assert_frame_equal(placed[[*SAME_MAP, "label"]], assignments[[*SAME_MAP, "label"]])


def test_a_database_search_ranks_relatives_first(folder, evolver, three_families, monkeypatch):
    monkeypatch.setattr(classify_module, "_BATCH_LETTERS", 500)
    evolve, root = evolver(PROTEIN, seed=2), three_families[0][2]
    database = [evolve.unrelated(120) for _ in range(40)]
    database[7], database[31] = root[30:65], evolve.unrelated(300) + evolve.relative(root, 0.3)
    (folder / "database.fa").write_text(fasta_of(database, "d"))
    ranked = somsweep.classify(folder / "map", folder / "database.fa", rank=True)
    assert list(ranked["id"][:2]) == ["d31", "d7"]
    assert ranked.loc[0, "start"] == pytest.approx(301, abs=5)
    assert ranked.loc[0, "end"] == pytest.approx(len(database[31]), abs=5)
    assert ranked[["start", "end"]][2:].isna().all(axis=None)
    assert list(ranked["label"]) == ["a_b"] * 2 + ["unclassified"] * 38
    assert list(ranked["belongs"]) == ["yes"] * 2 + ["no"] * 38
    assert set(ranked["neuron"][2:]) == {-1}
    top = read_table(invoke("classify", folder / "map", folder / "database.fa", "--top", 3).stdout)
    assert list(top["id"]) == list(ranked["id"][:3])
    lenient = somsweep.classify(folder / "map/map.npz", folder / "database.fa", min_score=-99)
    assert dict(lenient["belongs"].value_counts()) == {"maybe": 38, "yes": 2}


def test_several_sizes_are_swept_and_one_is_saved(folder, tmp_path):
    sizes = ["2x2", "1x1"]
    assignments = somsweep.cluster(folder / "in.fa", tmp_path, map_size=sizes, seeds=2, workers=0)
    assert len(read_map(tmp_path / "map.npz").lattice) == 4
    assert somsweep.open(tmp_path / "sweep")["status"].size == 4
    assert (assignments["stability"] == 1).all(), "a map with no room for the families has no say"


def test_the_papers_method_on_any_alphabet_survives_saving(tmp_path, evolver):
    texts = [evolver(mix, n).unrelated(80) for n in range(10) for mix in ("0001", "2223")]
    (tmp_path / "in.fa").write_text(fasta_of(texts))
    assignments = somsweep.cluster(
        tmp_path / "in.fa", tmp_path, method="sohmmm", alphabet="any", map_size="2x4",
        settings={"states": "1", "lattice": "rectangular"},
    )  # fmt: skip
    assert not set(assignments["neuron"][::2]) & set(assignments["neuron"][1::2]) - {-1}
    placed = somsweep.classify(tmp_path, tmp_path / "in.fa")
    pd.testing.assert_frame_equal(placed[SAME_MAP], assignments[SAME_MAP])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "sohmm"], "did you mean 'sohmmm'"),
        (["--map-size", "6x8,100x100"], "limit is 1,024"),
        (["--set", "epoch=2"], "did you mean 'epochs'"),
        (["--set", "epochs=0"], "epochs = '0'"),
        (["--n-clusters", "0"], "n_clusters = 0"),
        (["--alphabet", "dna"], "looks like protein"),
        (["--cluster", "no-such-profile.toml"], "no-such-profile.toml"),
    ],
)
def test_bad_options_leave_nothing_behind(folder, tmp_path, options, message):
    result = invoke("cluster", folder / "in.fa", "-o", tmp_path / "out", *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["assignments.tsv", "map.npz", "report.html", "families.hmm"])
def test_a_users_file_is_never_replaced(folder, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        somsweep.cluster(folder / "in.fa", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_map_that_cannot_be_trusted_is_refused(folder, tmp_path):
    path, saved = tmp_path / "map.npz", (folder / "map/map.npz").read_bytes()
    with pytest.raises(InputError, match="holds no map"):
        somsweep.classify(tmp_path, folder / "in.fa")
    family_map, arrays = read_map(folder / "map/map.npz"), dict(np.load(io.BytesIO(saved)))
    for content in (saved[:999], b"text", format_map(replace(family_map, labels=("one",)))):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_map(path)
    newer = json.dumps(json.loads(arrays["header"].item()) | {"format_version": 4})
    for change, message in [
        ({"header": newer}, "format version 4"),
        ({"odds": arrays["odds"][:-1]}, "damaged"),
        ({"example_starts": arrays["example_starts"] + 1}, "damaged"),
        ({"example_neurons": arrays["example_neurons"] + 99}, "damaged"),
        ({"odds": arrays["odds"].astype(object)}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=message):
            read_map(path)


@pytest.mark.parametrize(("size", "shape"), [((1, 3), (1, 3)), ("1X1", (1, 1)), (2, (2, 2))])
def test_a_size_may_be_written_in_several_ways(folder, tmp_path, size, shape):
    somsweep.cluster(folder / "in.fa", tmp_path, map_size=size, seeds=1)
    lattice = read_map(tmp_path / "map.npz").lattice
    assert (lattice.rows, lattice.columns) == shape


def test_dna_on_a_protein_map_is_named(folder, tmp_path):
    (tmp_path / "dna.fa").write_text(fasta_of(["ACGTTGCA" * 10]))
    result = invoke("classify", folder / "map", tmp_path / "dna.fa")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "looks like DNA" in result.stderr


def test_each_cluster_has_its_sequences_an_alignment_and_a_leaf(folder, three_families):
    _, members, classes = three_families
    for number in range(3):
        stem = folder / f"map/clusters/cluster_{number}"
        records = read_fasta(stem.with_suffix(".fa"), alphabet="protein")
        assert list(records.sequences) == [members[n] for n in np.flatnonzero(classes == number)]
        alignment = AlignIO.read(stem.with_suffix(".afa"), "fasta")
        rows = [str(row.seq) for row in alignment]
        assert tuple(row.replace("-", "") for row in rows) == records.sequences
        consensus = "".join(
            max(set(column), key=column.count) for column in zip(*rows, strict=True)
        )
        assert three_families[0][number][5:25] in consensus.replace("-", "")
    tree = Phylo.read(folder / "map/clusters.nwk", "newick")
    assert sorted(leaf.name for leaf in tree.get_terminals()) == [f"cluster_{n}" for n in range(3)]


@pytest.mark.skipif(not shutil.which("hmmsearch"), reason="HMMER is not installed")
def test_hmmsearch_finds_new_members_with_the_profiles(folder, tmp_path, evolver, three_families):
    evolve = evolver(PROTEIN, seed=3)
    relatives, classes = evolve.families(three_families[0], 5, 0.4)
    (tmp_path / "new.fa").write_text(
        fasta_of(relatives + [evolve.unrelated(90) for _ in range(50)])
    )
    files = [tmp_path / "hits", folder / "map/families.hmm", tmp_path / "new.fa"]
    subprocess.run(
        ["hmmsearch", "-E", "0.001", "--tblout", *files], check=True, capture_output=True
    )
    hits = [line.split() for line in files[0].read_text().splitlines() if line[0] != "#"]
    expected = {(f"s{n}", f"cluster_{number}") for n, number in enumerate(classes)}
    assert {(hit[0], hit[2]) for hit in hits} == expected


@pytest.mark.parametrize("change", [{}, {"n_clusters": 5}, {"labels": None}])
def test_a_second_run_computes_nothing(folder, tmp_path, caplog, change):
    shutil.copytree(folder / "map", tmp_path / "map")
    with caplog.at_level("INFO", "somsweep"):
        options = {"labels": folder / "labels.csv"} | change
        again = somsweep.cluster(folder / "in.fa", tmp_path / "map", **options)
    assert caplog.text.count("Cells: 0 computed") == caplog.text.count("Cells:") == 2
    assert again["cluster"].nunique() == change.get("n_clusters", 3)
    assert (tmp_path / "map/families.hmm").read_text().count("NAME") == again["cluster"].nunique()


def test_a_map_grows_for_many_families_or_says_that_it_is_too_small(tmp_path, evolver, caplog):
    evolve = evolver(PROTEIN)
    members, classes = evolve.families([evolve.unrelated(50 + n) for n in range(15)], 3, 0.1)
    (tmp_path / "in.fa").write_text(fasta_of(members))
    assignments = somsweep.cluster(tmp_path / "in.fa", tmp_path / "grown", seeds=1)
    assert list(assignments["cluster"]) == list(classes)
    assert "too small" not in caplog.text
    somsweep.cluster(tmp_path / "in.fa", tmp_path / "given", map_size="2x2", seeds=1)
    assert "A 2x2 map is too small" in caplog.text


@pytest.fixture(scope="module")
def genes(tmp_path_factory):
    """Three labelled subfamilies of one gene, a fourth that is kept back, and their map."""
    folder, evolve = tmp_path_factory.mktemp("genes"), Evolver(DNA)
    ancestor = evolve.unrelated(200)
    members, classes = evolve.families([evolve.relative(ancestor, 0.2) for _ in range(4)], 16, 0.05)
    seen = (classes < 3) & (np.arange(64) % 4 > 0)
    training = [members[n] for n in np.flatnonzero(seen)]
    (folder / "in.fa").write_text(fasta_of(training))
    (folder / "labels.csv").write_text("".join(f"s{n},{n // 12}\n" for n in range(36)))
    assignments = somsweep.cluster(folder / "in.fa", folder, labels=folder / "labels.csv", seeds=1)
    return folder, training, assignments, [members[n] for n in np.flatnonzero(~seen)]


def test_one_family_leads_with_its_subfamilies(genes):
    folder, _, assignments, _ = genes
    assert list(assignments["cluster"]) == list(assignments["subfamily"]) == sorted([0, 1, 2] * 12)
    levels = pd.read_csv(folder / "levels.tsv", sep="\t")
    assert levels.values.tolist() == [
        ["family", 0, 0, 36, 1.0, "family_0"],
        *(["subfamily", number, 0, 12, 1.0, str(number)] for number in range(3)),
    ]


def test_reversing_sequences_changes_only_their_strand(genes, tmp_path):
    folder, training, assignments, _ = genes
    mixed = [one if n % 3 else reverse_complement(one) for n, one in enumerate(training)]
    (tmp_path / "in.fa").write_text(fasta_of(mixed))
    again = somsweep.cluster(tmp_path / "in.fa", tmp_path, labels=folder / "labels.csv", seeds=1)
    pd.testing.assert_frame_equal(again.drop(columns="strand"), assignments.drop(columns="strand"))
    assert "".join(again["strand"]) == "-++" * 12
    assert "".join(somsweep.classify(folder, tmp_path / "in.fa")["strand"]) == "-++" * 12
    for name in ("clusters/cluster_0.afa", "families.hmm"):
        assert (tmp_path / name).read_text() == (folder / name).read_text()
    given = somsweep.cluster(tmp_path / "in.fa", tmp_path, strand="given")
    assert list(given["family"]) == [1, 0, 0] * 12


def test_an_unseen_class_has_a_low_confidence_and_a_stranger_no_label(genes, tmp_path, evolver):
    folder, *_, held_out = genes
    (tmp_path / "new.fa").write_text(fasta_of([*held_out, evolver(DNA, 9).unrelated(200)]))
    placed = somsweep.classify(folder, tmp_path / "new.fa")
    assert list(placed["label"][:12]) == sorted("012" * 4)
    assert placed["confidence"][:12].min() > 0.9
    assert set(placed["belongs"][12:28]) == {"yes"}
    assert placed["confidence"][12:28].max() < 0.3
    assert placed.loc[28, ["label", "strand"]].tolist() == ["unclassified", "."]


def test_a_match_is_located_on_the_given_strand_of_a_long_sequence(genes, evolver):
    folder, training, *_ = genes
    flank = evolver(DNA, 5).unrelated(30_000)
    contigs = {"plus": flank + training[0] + flank[:100]}
    contigs["minus"] = reverse_complement(contigs["plus"])
    placed = somsweep.classify(folder, contigs)
    assert "".join(placed["strand"]) == "+-"
    starts = np.array([30_001, 101])
    expected = np.column_stack([starts, starts + len(training[0]) - 1])
    np.testing.assert_allclose(placed[["start", "end"]].to_numpy(int), expected, atol=8)


@pytest.mark.parametrize("options", [{}, {"seeds": 1}, {"n_clusters": 3}])
@pytest.mark.parametrize("letters", [DNA, PROTEIN])
def test_copies_are_never_told_apart(tmp_path, evolver, letters, options):
    text = evolver(letters).unrelated(90)
    copies = [text] * 5 + [reverse_complement(text) if letters == DNA else text]
    assignments = somsweep.cluster(copies, tmp_path, **options)
    assert assignments[SAME_MAP[1:]].drop_duplicates().values.tolist() == [
        [assignments["neuron"][0], assignments["score"][0], "yes", 0]
    ]
    assert (
        list(read_fasta(tmp_path / "clusters/cluster_0.afa", alphabet="auto").sequences)
        == [text] * 6
    )


def test_the_order_of_the_input_changes_nothing(folder, tmp_path, three_families):
    backwards = {f"s{n}": text for n, text in reversed(list(enumerate(three_families[1])))}
    again = somsweep.cluster(backwards, tmp_path)[::-1].reset_index(drop=True)
    assignments = pd.read_csv(folder / "map/assignments.tsv", sep="\t")
    pd.testing.assert_frame_equal(again[SAME_MAP], assignments[SAME_MAP])


def test_sequences_past_the_search_are_placed_and_their_labels_kept(
    tmp_path, three_families, monkeypatch
):
    monkeypatch.setattr(distinct, "_MOST_SEARCHED", 20)
    _, members, classes = three_families
    (tmp_path / "labels.csv").write_text(
        "".join(f"seq{n + 1},{classes[n]}\n" for n in range(0, 60, 3))
    )
    assignments = somsweep.cluster(members, tmp_path, labels=tmp_path / "labels.csv")
    assert list(assignments["cluster"]) == list(assignments["label"].astype(int)) == list(classes)
    assert len(AlignIO.read(tmp_path / "clusters/cluster_0.afa", "fasta")) == 25


def test_maps_are_swept_only_for_relatives_that_the_search_misses(folder, tmp_path, evolver):
    assert not (folder / "map/sweep").exists()
    evolve = evolver(PROTEIN)
    members, classes = evolve.families([evolve.unrelated(120 + n) for n in range(2)], 30, 0.55)
    assignments = somsweep.cluster(members, tmp_path)
    assert (tmp_path / "sweep").exists()
    assert adjusted_rand(assignments["cluster"].to_numpy(), classes) > 0.85


def test_subfamilies_have_named_profiles_whose_cutoffs_tell_them_apart(tmp_path, evolver):
    evolve, names = evolver(PROTEIN), ["Met N/2", "cysA", "cysA", "other"]
    ancestor = evolve.unrelated(150)
    roots = [*(evolve.relative(ancestor, 0.2) for _ in range(3)), evolve.unrelated(100)]
    members, classes = evolve.families(roots, [14, 13, 12, 60], 0.15)
    (tmp_path / "l.tsv").write_text(
        "".join(f"seq{n}\t{names[k]}\n" for n, k in enumerate(classes, 1))
    )
    assignments = somsweep.cluster(members, tmp_path, labels=tmp_path / "l.tsv")
    assert assignments[["cluster", "subfamily"]].nunique().tolist() == [2, 4]
    assert len(AlignIO.read(tmp_path / "subfamilies/subfamily_1_Met_N_2.afa", "fasta")) == 14
    new, kinds = evolve.families(roots, 4, 0.15)
    (tmp_path / "new.fa").write_text(fasta_of(new))
    with (
        pyhmmer.plan7.HMMFile(tmp_path / "subfamilies.hmm") as profiles,
        pyhmmer.easel.SequenceFile(tmp_path / "new.fa", digital=True) as file,
    ):
        searches = pyhmmer.hmmsearch(profiles, file.read_block(), cpus=1, bit_cutoffs="gathering")
        found = {hits.query.name: {hit.name for hit in hits.included} for hits in searches}
    expected = enumerate(["Met_N_2", "cysA", "cysA_2", "other"])
    assert found == {name: {f"s{n}" for n in np.flatnonzero(kinds == k)} for k, name in expected}


def test_without_the_libraries_all_else_is_written(folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pyhmmer", None)
    assert somsweep.cluster(folder / "in.fa", tmp_path)["cluster"].nunique() == 3
    assert "no alignments or profiles, which need pyhmmer" in caplog.text
    assert {path.suffix for path in (tmp_path / "clusters").iterdir()} == {".fa"}


def test_a_family_without_labelled_members_gets_no_label(tmp_path, three_families):
    assignments = somsweep.cluster(three_families[1], tmp_path, labels={"seq1": "a", "seq2": "a"})
    assert list(assignments["label"]) == ["a"] * 25 + ["unclassified"] * 35


def test_no_two_profiles_get_one_name(tmp_path, three_families):
    _, members, classes = three_families
    labels = {f"seq{n}": ["a", "a_2", "a"][kind] for n, kind in enumerate(classes, 1)}
    somsweep.cluster(members, tmp_path, labels=labels)
    names = re.findall(r"NAME +(.*)", (tmp_path / "subfamilies.hmm").read_text())
    assert names == ["a", "a_2", "a_3"]


def test_fragments_stay_with_their_family(tmp_path, evolver):
    evolve = evolver(PROTEIN)
    root = evolve.unrelated(300)
    texts = [*[root] * 10, *(root[start : start + 50] for start in range(0, 250, 30))]
    assignments = somsweep.cluster([evolve.relative(text, 0.1) for text in texts], tmp_path)
    assert set(assignments["subfamily"]) == {0}


def test_genes_that_a_small_map_has_no_neuron_for_still_read_one_way(tmp_path, evolver):
    evolve = evolver(DNA)
    members, _ = evolve.families([evolve.unrelated(200 + n) for n in range(4)], 6, 0.1)
    assignments = somsweep.cluster(members, tmp_path, map_size="1x1", seeds=1)
    assert (assignments["neuron"] < 0).sum() == 18
    assert set(assignments["strand"]) == {"+"}
