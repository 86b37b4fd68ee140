"""Files, folders and plain labels as datasets, and programs that are run on them."""

import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import somsweep
from somsweep.engine.inputs import unpickled
from somsweep.engine.prepare import prepare
from somsweep.methods.programs.command import parse_results
from somsweep.problems import file_tree
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")


def look(dataset, *, seed=0):
    files = sorted(dataset.file.rglob("*.txt")) or [dataset.file]
    text = dataset.shared("text", lambda: "".join(file.read_text() for file in files))
    return {"text": text, "name": dataset.file.name}


def spec_of(file, method=look, **axes):
    return {"datasets": {"d": {"file": file}}, "axes": {"algorithm": [method], **axes}}


def on_worker(sweep):
    (dataset,) = sweep.datasets
    Path("worker").mkdir(exist_ok=True)
    return unpickled(dataset.key, sweep.fetch(dataset.key), sweep.fetch, Path("worker"))


def contents(folder):
    return {
        path.relative_to(folder): path.is_dir() or path.read_bytes() for path in folder.rglob("*")
    }


@pytest.mark.parametrize("workers", [0, 2])
def test_files_folders_and_patterns_beside_sequences(workers):
    for name in ("tables/a.csv", "tables/b.csv", "images/cats/1.txt", "images/dogs/1.txt"):
        write(name, name[-5:])
    spec = spec_of("tables/*.csv", seed=[0, 1])
    spec["datasets"] |= {
        "images": {"file": "images"},
        "dna": {"sequences": write("a.fa", ">x\nACGT")},
    }
    cube = somsweep.run(spec, "out", workers=workers).isel(algorithm=0, seed=1)
    assert cube.dataset.values.tolist() == ["d/a", "d/b", "images", "dna"]
    assert cube.text.values.tolist() == ["a.csv", "b.csv", "1.txt1.txt", ">x\nACGT\n"]
    assert cube["name"].values.tolist() == ["data.csv", "data.csv", "data", "sequences.fa"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("runs/**/*.csv", ["d/a/b/two", "d/a/one", "d/top"]),
        ("**/b/**/*.csv", ["d/runs/a/b/two"]),
        ("runs/*/", ["d/a"]),
    ],
)
def test_a_pattern_may_reach_any_depth_or_ask_for_folders(pattern, names):
    for name in ("runs/top.csv", "runs/a/one.csv", "runs/a/b/two.csv"):
        write(name, name)
    assert prepare(spec_of(pattern), {}).plan.axes["dataset"] == names


def test_a_dataset_is_its_content_and_not_its_path():
    def key(file):
        return prepare(spec_of(file), {}).plan.cells.keys.item()

    write("one/sub/a.txt", "1")
    first = key("one")
    shutil.move("one", "two")
    write("two/.DS_Store", "")
    assert key("two") == first
    keys = {first}
    for change in (
        lambda: write("two/sub/a.txt", "2"),
        lambda: Path("two/sub/a.txt").rename("two/sub/b.txt"),
        lambda: Path("two/link").symlink_to(write("far/c.txt", "3").parent.absolute()),
        lambda: write("far/c.txt", "4"),
    ):
        change()
        keys.add(key("two"))
    assert len(keys) == 5


@pytest.mark.parametrize("seed", range(5))
def test_any_tree_arrives_whole_however_its_pieces_fall(seed, monkeypatch):
    monkeypatch.setattr(file_tree, "PIECE_BYTES", 8)
    rng = np.random.default_rng(seed)
    Path("tree/empty").mkdir(parents=True)
    for number in range(12):
        path = write(f"tree/{rng.integers(3)}/{number}", "")
        path.write_bytes(rng.bytes(rng.choice([0, 1, 8, 16, 21])))
    copy = on_worker(prepare(spec_of("tree"), {})).file
    assert copy.is_relative_to("worker") and contents(copy) == contents(Path("tree"))


def test_a_large_file_is_never_whole_in_memory():
    with Path("large.bin").open("wb") as file:
        file.truncate(80_000_000)
    sweep = prepare(spec_of("large.bin"), {})
    tracemalloc.start()
    assert on_worker(sweep).file.stat().st_size == 80_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000_000


@pytest.mark.parametrize("change", [lambda path: path.write_text("new"), Path.unlink])
def test_a_file_that_changes_before_it_is_sent_reaches_no_cell(change):
    sweep = prepare(spec_of(path := write("a.csv", "old")), {})
    change(path)
    with pytest.raises(somsweep.InputError, match=r"a\.csv changed during the run"):
        on_worker(sweep)


def test_a_database_is_refused_while_its_rows_are_in_its_journal():
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript("pragma journal_mode = wal; create table t(x)")
        with pytest.raises(somsweep.InputError, match="close it first"):
            prepare(spec_of("a.db"), {})
    assert on_worker(prepare(spec_of("a.db"), {})).file.read_bytes() == Path("a.db").read_bytes()


def test_a_cell_that_writes_to_the_file_fails_and_spares_the_original():
    def overwrite(dataset):
        dataset.file.chmod(0o600)
        return dataset.file.write_text("new")

    cube = somsweep.run(spec_of(write("a.csv", "old"), overwrite), "out", workers=1)
    assert "changed dataset.file" in cube.reason.item() and Path("a.csv").read_text() == "old"


def test_plain_labels_are_the_datasets():
    def fit(dataset, /, *, rate):
        return {"accuracy": len(dataset) / 10 - abs(rate - 2)}

    spec = {"axes": {"algorithm": [fit], "rate": [1, 2], "dataset": ["iris", "digits"]}}
    cube = somsweep.run(spec, "out", workers=0)
    assert cube.accuracy.dims == ("dataset", "algorithm", "rate")
    assert cube.accuracy.sel(rate=2).values.ravel().tolist() == [0.4, 0.6]
    with pytest.raises(somsweep.InputError, match="not both"):
        prepare(spec | {"datasets": {"d": {"file": write("a.csv", "")}}}, {})


def test_a_command_runs_on_any_file_or_on_none():
    def run(code, *arguments, **sections):
        settings = {"arguments": [sys.executable, "-c", f"import sys; {code}", *arguments]}
        spec = {"axes": {"algorithm": "command", "n": [1, 2]}, "settings": settings, **sections}
        return somsweep.run(spec, "out", workers=0).value.values.ravel().tolist()

    assert run("print(sys.argv[1] * 2)", "{n}") == [11, 22]
    code = "print(open(sys.argv[1]).read() + sys.argv[2])"
    assert run(code, "{file}", "{n}", datasets={"d": {"file": write("a.txt", "7")}}) == [71, 72]


@pytest.mark.parametrize(
    ("output", "results"),
    [
        ('{\n "loss": 0.5,\n "curve": [1, 2]\n}\n', {"loss": 0.5, "curve": [1, 2]}),
        ('epoch 1\n{"loss": 0.5}\n', {"loss": 0.5}),
        ("0.25\n", {"value": 0.25}),
        ("loss=0.5\naccuracy: 1\nsteps\t3\n", {"loss": 0.5, "accuracy": 1, "steps": 3}),
        ("epoch 1\nepoch 2\n", {"output": "epoch 1\nepoch 2\n"}),
        ("all is well\n", {"output": "all is well\n"}),
    ],
)
def test_what_a_command_prints(output, results):
    assert parse_results(output) == results
