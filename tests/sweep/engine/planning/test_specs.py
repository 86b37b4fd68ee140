import subprocess
import sys
from pathlib import Path

import pytest

import somsweep
import somsweep.methods.motifs.read  # Compiled here, so that its message stays out of errors.
from somsweep.engine.prepare import prepare
from somsweep.engine.selection import positions
from support.sweeping import write

DATA = '[datasets.d]\nsequences = "a.fa"\n'
READ = DATA + '[axes]\nalgorithm = "read"\n'


@pytest.fixture(autouse=True)
def files(here):
    write("a.fa", ">x\nACGTTGCAACGTAGCTAGCTAGGATC\n")
    write("protein.fa", ">p\nMKVLEEPQFILRWMKVLEEPQFILRW\n")
    write("mine.py", "def f(*, rate, drop=0): return rate")
    write("broken.py", "def f(:")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[axes\n", "not valid TOML"),
        (
            "[axes]\nalgorithm = \N{LEFT DOUBLE QUOTATION MARK}read\N{RIGHT DOUBLE QUOTATION MARK}",
            "straight quotes",
        ),
        ("", "at least one method"),
        (READ + "map_size = [10x10]", "put text in quotes"),
        (READ + "k =\N{NO-BREAK SPACE}8", "non-breaking"),
        (READ.replace("a.fa", "data\\a.fa"), "write paths with /"),
        ("[axis]\nk = 1", "did you mean 'axes'"),
        (DATA + '[axes]\nalgorithm = "raed"', "did you mean 'read'"),
        ('[axes]\nalgorithm = "read"', "needs a dataset"),
        (READ + 'mapsize = "10x10"', "did you mean 'map_size'"),
        (READ + 'map_size = ["10x10", "10X10"]', "'10x10' is repeated"),
        (READ + 'map_size = "5000x5000"', "10,000 nodes"),
        (READ + "k = [8, 8.5]", "k = 8.5"),
        (READ + "k = true", "k = True"),
        (READ + "k = []", "at least one label"),
        (READ + "k = { around_known_width = 3 }", "dataset d: around_known_width needs"),
        (READ + "seed = { count = 1000000000000 }", "limit is 10,000,000"),
        (READ + "seed = { count = 1000000 }\nepochs = { count = 1000000 }", "1,000,000,000,000"),
        (READ + "seed = [-1]", "seed = -1"),
        (READ + "k = 8\n[settings]\nk = 9", "both an axis and a setting"),
        (READ + "[settings]\nepoch = 9", "did you mean 'epochs'"),
        (READ + "[settings.read]\nepoch = 9", "[settings.read]"),
        (READ + "min_sites = [1, 4]\n[settings]\nmax_sites = 3", "min_sites"),
        (READ + "[[exclude]]\nk = 8", "no axis 'k'"),
        (READ + "[limits]\nsecond = 8", "did you mean 'seconds'"),
        (READ.replace("sequences", "sequence"), "did you mean 'sequences'"),
        (READ.replace("a.fa", "b.fa"), "no file b.fa"),
        (READ.replace("a.fa", "*.fasta"), "no file matches"),
        (READ.replace("a.fa", "protein.fa"), "protein"),
        ('[axes]\nalgorithm = "mine:f"', "needs 'rate'"),
        ('[axes]\nalgorithm = "mine:g"', "cannot import mine:g"),
        ('[axes]\nalgorithm = "broken:f"', "broken.py, line 1"),
        ('[axes]\nalgorithm = "mine:f"\nrate = 1\ndrop = [0, 1]', "cannot name an axis"),
        ('[axes]\nalgorithm = "mine:f"\n[axes.both]\nrate = [1]\ndrop = [0, 1]', "drop has 2"),
    ],
)
def test_a_bad_spec_gets_one_line_and_changes_nothing(cli, text, message):
    result = cli("run", write("spec.toml", text), "-o", "out")
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: spec.toml: ") and result.stderr.count("\n") == 1
    assert message in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("size", ['"10X10"', '"10\N{MULTIPLICATION SIGN}10"', "10", '[" 10 x 10"]'])
def test_a_spec_as_typed_or_saved_on_windows_has_the_clean_ones_cells(size):
    clean = prepare(write("clean.toml", READ + 'map_size = ["10x10"]'), {}).plan
    typed = READ.replace("algorithm", "method") + f"map_size = {size}"
    Path("typed.toml").write_text(typed, "utf-8-sig", newline="\r\n")
    plan = prepare("typed.toml", {}).plan
    assert plan.axes == clean.axes and plan.cells.keys == clean.cells.keys


def test_patterns_and_paths_start_from_the_spec():
    for name in ("ArcA", "Fur.v2"):
        write(f"data [old]/{name}.fa", ">x\nACGTTGCAACGT\n")
        write(f"data [old]/{name}.sites.bed", f"x\t0\t{len(name) + 2}\n")
    text = """
        [paths]
        data = "../data [old]"
        [datasets.ecoli]
        sequences = "{data}/*.fa"
        sites = "{data}/{name}.sites.bed"
        [axes]
        algorithm = "read"
        k = { around_known_width = 0 }
    """
    plan = prepare(write("specs/spec.toml", text), {}).plan
    assert plan.axes["dataset"] == ["ecoli/ArcA", "ecoli/Fur.v2"] and plan.axes["k"] == [6, 8]
    assert plan.applicable[:, 0].tolist() == [[True, False], [False, True]]
    Path("data [old]").rename("moved")
    assert (prepare("specs/spec.toml", {"data": "moved"}).plan.cells.keys == plan.cells.keys).all()


def test_a_folder_with_the_users_own_readme_is_refused():
    write("out/README.md", "Mine.")
    with pytest.raises(somsweep.InputError, match="would be replaced"):
        somsweep.run({"axes": {"algorithm": "mine:f", "rate": 1}}, "out")
    assert [path.name for path in Path("out").iterdir()] == ["README.md"]


@pytest.mark.parametrize(
    ("axis", "wanted", "expected"),
    [
        ("k", "12,8", [0, 2]),
        ("k", ["8..10"], [0, 1]),
        ("k", 10.0, [1]),
        ("map_size", "20", [1]),
        ("map_size", "10X10", [0]),
        ("dataset", "ecoli/*", [1, 2]),
        ("dataset", "a,b", [0]),
        ("flag", "true", [1]),
    ],
)
def test_selection(axis, wanted, expected):
    axes = {
        "k": [8, 10, 12],
        "map_size": ["10x10", "20x20"],
        "dataset": ["a,b", "ecoli/x", "ecoli/y"],
        "flag": [False, True],
    }
    assert positions(axes, {axis: wanted}) == {axis: expected}


def test_help_imports_no_heavy_library():
    code = """if True:
        import sys
        from somsweep.cli.main import main
        main(["--help"], standalone_mode=False)
        assert not {"numba", "dask", "xarray", "numpy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
