"""What counts as a change, what the message says, and how the user settles it."""

import cmath
import json
import math
import operator
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from functools import partial, update_wrapper
from pathlib import Path
from types import MappingProxyType, ModuleType
from zipfile import ZipFile

import numpy as np
import pytest
from distributed import Client

import somsweep
from somsweep import digests
from somsweep.engine.fingerprints import Format2Fingerprint
from support.sweeping import SOMSWEEP, until, write

pytestmark = pytest.mark.usefixtures("here")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports every read")

READER = """
    def f(name, seed=0):
        with open("calls.txt", "a") as file:
            print(name, seed, file=file)
        return int(open(name + ".txt").read())
"""


def run(method="mine:f", out="out", settings=None, axes=None, workers=0, **options):
    spec = {"axes": {"algorithm": method, **(axes or {})}, "settings": settings or {}}
    return somsweep.run(spec, out, workers=workers, **options).value.values.ravel().tolist()


def calls():
    lines = Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []
    Path("calls.txt").unlink(missing_ok=True)
    return sorted(lines)


@pytest.fixture
def reader():
    for path, text in {"mine.py": READER, "a.txt": "1", "b.txt": "2"}.items():
        write(path, text)

    def sweep(**options):
        return run(axes={"name": ["a", "b"], "seed": [0, 1]}, **options)

    assert sweep() == [1, 1, 2, 2] and len(calls()) == 4
    return sweep


def install(folder, name, version, source):
    """As `pip install --target` leaves it."""
    shutil.rmtree(folder, ignore_errors=True)
    write(f"{folder}/{name}/__init__.py", source)
    write(f"{folder}/other-{version}.dist-info/METADATA", f"Name: other\nVersion: {version}\n")
    write(f"{folder}/other-{version}.dist-info/RECORD", f"{name}/__init__.py,,\n")


def test_only_the_cells_that_read_a_file_are_touched_and_an_undo_brings_them_back(reader):
    write("a.txt", "7")
    with pytest.raises(somsweep.InputError, match=r"2 of its cells.*file a.txt changed \(2 cells"):
        reader()
    assert somsweep.open("out").value.values.ravel().tolist() == [1, 1, 2, 2]
    assert reader(edited="recompute") == reader() == [7, 7, 2, 2]
    assert calls() == ["a 0", "a 1"]
    write("a.txt", "1")
    assert reader() == [1, 1, 2, 2] and calls() == []


def test_a_change_that_is_settled_hides_the_cells_that_are_not_computed_yet(reader):
    write("a.txt", "7")
    np.testing.assert_equal(reader(edited="recompute", sel={"seed": 0}), [7, np.nan, 2, 2])
    assert reader() == [7, 7, 2, 2]


def test_kept_cells_are_still_watched_also_in_what_the_edit_brought_in(reader):
    write("helper.py", "ZERO = 0")
    Path("mine.py").write_text(Path("mine.py").read_text() + "import helper")
    assert reader(edited="keep") == reader() == [1, 1, 2, 2] and calls() == []
    write("helper.py", "ZERO = 1")
    with pytest.raises(somsweep.InputError, match=r"module helper changed \(4 cells"):
        reader()
    write("helper.py", "ZERO = 0")
    Path("b.txt").unlink()
    with pytest.raises(somsweep.InputError, match=r"file b\.txt is gone"):
        reader()


def test_recompute_takes_the_chosen_cells_alone(reader, cli):
    write("spec.toml", '[axes]\nalgorithm = "mine:f"\nname = ["a", "b"]\nseed = [0, 1]')
    options = ("run", "spec.toml", "-o", "out", "--workers", 0, "--recompute", "--sel", "seed=1")
    assert "pending    2" in cli(*options, "--dry-run").stdout and calls() == []
    assert cli(*options).exit_code == 0 and calls() == ["a 1", "b 1"]
    assert reader() == [1, 1, 2, 2] and calls() == []


def test_a_recomputation_that_fails_leaves_the_old_value_and_says_that_it_is_stale(monkeypatch):
    write("mine.py", "import os\ndef f(): return int(os.environ['NUMBER'])")
    monkeypatch.setenv("NUMBER", "1")
    assert run() == [1]
    monkeypatch.setenv("NUMBER", "none")
    assert run(recompute=True) == [1]
    assert somsweep.status("out").unsteady == ["the environment variable NUMBER changed (1 cell)"]


def test_a_project_may_move():
    write("one/mine.py", "def f(spec_folder): return int((spec_folder / 'a.txt').read_text())")
    write("one/a.txt", "1")
    somsweep.run(write("one/spec.toml", '[axes]\nalgorithm = "mine:f"'), "one/out", workers=0)
    Path("one").rename("two")
    assert somsweep.dry_run("two/spec.toml", "two/out").standing.done == 1
    write("two/a.txt", "2")
    with pytest.raises(somsweep.InputError, match=r"file a\.txt changed"):
        somsweep.run("two/spec.toml", "two/out", workers=0)


@pytest.mark.parametrize("annotation", ["", ": Path"])
def test_a_file_that_is_edited_during_a_run_is_not_taken_for_its_old_self(annotation):
    edit = "if seed == 0: ctypes.CDLL(None).system(b'sleep 0.02; echo 2 > a.txt')"
    text = f"def f(table{annotation}, seed):\n    {edit}\n    return int(open(table).read())"
    write("mine.py", f"import ctypes\nfrom pathlib import Path\n{text}")
    write("a.txt", "1")
    assert run(settings={"table": "a.txt"}, axes={"seed": [0]}) == [2]
    write("a.txt", "1")
    with pytest.raises(somsweep.InputError, match=r"a\.txt changed while a cell used it"):
        run(settings={"table": "a.txt"}, axes={"seed": [0]})


def test_a_file_or_module_that_was_looked_for_counts_once_it_is_there():
    text = """
        import os
        def f():
            try:
                from optional import X
            except ImportError:
                X = 0
            return X + os.path.exists("flag")
    """
    write("mine.py", text)
    assert run() == [0]
    write("flag", "on")
    write("optional.py", "X = 2")
    with pytest.raises(somsweep.InputError, match=r"module optional is new.*file flag is new"):
        run()


@pytest.mark.parametrize("workers", [0, 1])
def test_outputs_do_not_count(workers):
    text = """
        import subprocess
        from pathlib import Path
        def f(seed, models: Path, log="log.txt"):
            (models / f"{seed}.txt").write_text("1")
            Path(log).write_text(Path(log).read_text() + "x")
            subprocess.run(f"echo {seed} > made.txt", shell=True)
            return int((models / f"{seed}.txt").read_text()) + int(open("made.txt").read())
    """
    write("mine.py", text)
    write("models/old.txt", "")
    write("log.txt", "")
    for seeds in (1, 2, 3, 3):
        values = run(settings={"models": "models"}, axes={"seed": range(seeds)}, workers=workers)
    assert values == [1, 2, 3] and Path("log.txt").read_text() == "xxx"


def test_what_a_dataset_shares_counts_for_every_cell_that_gets_it():
    write(
        "mine.py", "def f(dataset, seed): return dataset.shared(0, lambda: int(open('n').read()))"
    )
    spec = {
        "datasets": {"d": {"sequences": write("a.fa", ">x\nACGT")}},
        "axes": {"algorithm": "mine:f", "seed": range(30)},
    }
    for number in (1, 2):
        write("n", str(number))
        assert (somsweep.run(spec, "out", workers=0, edited="recompute").value == number).all()


def test_what_a_library_keeps_counts_for_later_cells(monkeypatch):
    cached = "import functools\n@functools.cache\ndef load(path): return int(open(path).read())"
    install("lib", "keeper", "1.0", cached)
    monkeypatch.syspath_prepend("lib")
    write("mine.py", "import keeper\ndef f(seed): return keeper.load('n')")
    for number in (1, 2):
        write("n", str(number))
        assert run(axes={"seed": range(30)}, edited="recompute") == [number] * 30
        del sys.modules["keeper"]


def test_a_file_named_in_code_counts_where_a_compiled_library_may_read_it(monkeypatch):
    install("lib", "pyBigWig", "1.0", "")
    monkeypatch.syspath_prepend("lib")
    write("mine.py", "import pyBigWig\ndef f(): return len('signal.bw')")
    write("signal.bw", "1")
    run()
    write("signal.bw", "2")
    with pytest.raises(somsweep.InputError, match=r"signal\.bw changed"):
        run()
    del sys.modules["pyBigWig"]


def test_editing_one_method_leaves_another_alone():
    write("shared.py", "X = 1")
    write("one.py", "import shared\ndef f(): return shared.X")
    write("two.py", "import shared\ndef f(): return shared.X + 1")
    run(["one:f", "two:f"])
    write("two.py", "import shared\ndef f(): return shared.X + 2")
    with pytest.raises(somsweep.InputError, match=r"^two:f has been edited.* 1 of its cells"):
        run(["one:f", "two:f"])
    write("shared.py", "X = 5")
    assert run(["one:f", "two:f"], edited="recompute") == [5, 7]


def test_a_declared_version_answers_for_the_code_but_not_for_files():
    text = "import somsweep\n@somsweep.method(version=1)\ndef f(): return int(open('n').read())"
    write("mine.py", text)
    write("n", "1")
    run()
    write("mine.py", text + " + 0")
    assert run() == [1]
    write("n", "2")
    with pytest.raises(somsweep.InputError, match="file n changed"):
        run()


def test_libraries_on_pythonpath_run_and_count_by_version():
    Path("modules").mkdir()
    Path("modules/numpy").symlink_to(Path(np.__file__).parent)
    install("lib", "solver", "1.0", "X = 1")
    write("mine.py", "import numpy as np\nimport solver\ndef f(): return np.sqrt(solver.X)")
    write("spec.toml", '[axes]\nalgorithm = "mine:f"')
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["modules", "lib"])}
    command = [*SOMSWEEP, "run", "spec.toml", "-o", "out"]
    subprocess.run(command, env=environment, check=True)
    install("lib", "solver", "1.1", "X = 4")
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "solver went from version 1.0 to 1.1 (1 cell)" in done.stderr


def test_a_live_function_uses_the_generators_and_environment_of_its_own_process():
    script = """
        from os import environ
        from random import random, seed
        from numpy.random import rand, seed as numpy_seed
        from scipy.stats import norm
        import somsweep
        prior = norm(0, 1)
        def f():
            seed(1), numpy_seed(1)
            return random() + rand() + prior.rvs() + len(environ.get("READ", ""))
        cube = somsweep.run({"axes": {"algorithm": f}}, "out", workers=1)
        assert cube.value.item() == f()
    """
    command = [sys.executable, write("script.py", script)]
    for unread in "12":
        subprocess.run(command, env=os.environ | {"UNREAD": unread}, check=True)
    done = subprocess.run(command, env=os.environ | {"READ": "1"}, capture_output=True, text=True)
    assert "the environment variable READ is new" in done.stderr


def test_a_large_file_is_hashed_once_for_all_processes(monkeypatch):
    monkeypatch.setenv("SOMSWEEP_CACHE", "cache")
    path = Path("large")
    path.write_bytes(b"a" * 2**21)
    first = digests.file_digest(path)
    digests._remembered.clear()
    with monkeypatch.context() as patch:
        patch.delattr("hashlib.file_digest")
        assert digests.file_digest(path) == first
    before = path.stat()
    time.sleep(0.02)
    path.write_bytes(b"b" * 2**21)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digest(path) != first


def test_an_installed_method_counts_by_its_own_code_too(monkeypatch):
    install("lib", "plugin", "1.0", "def f(): return 1")
    monkeypatch.syspath_prepend("lib")
    assert run("plugin:f") == [1]
    install("lib", "plugin", "1.0", "def f(): return 22")
    with pytest.raises(somsweep.InputError, match="module plugin changed"):
        run("plugin:f")
    del sys.modules["plugin"]


def test_a_file_that_only_the_worker_sees_is_checked_there(here):
    write("mine.py", "def f(): return int(open('n').read())")
    write("node/n", "1")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client:
        client.run(os.chdir, here / "node")

        def sweep(**options):
            return somsweep.run({"axes": {"algorithm": "mine:f"}}, "out", client, **options)

        assert sweep().value.item() == sweep().value.item() == 1
        write("node/n", "2")
        write("n", "1")  # The driver's own file of that name has no say.
        with pytest.raises(somsweep.InputError, match="file n changed"):
            sweep()
        assert sweep(edited="recompute").value.item() == 2


def test_a_merge_does_not_mix_results_of_different_code(caplog):
    for seed, number in enumerate([1, 1, 2]):
        write("mine.py", f"def f(seed): return {number}")
        run(out=f"part{seed}", axes={"seed": [seed]})
    cube = somsweep.merge(["part0", "part1", "part2"], "all")
    np.testing.assert_equal(cube.value.values.ravel(), [1, 1, np.nan])
    assert "different code or data (mine)" in caplog.text
    assert run(out="all", axes={"seed": [0, 1, 2]}, edited="recompute") == [2, 2, 2]


def test_keep_vouches_only_for_the_selected_cells(reader):
    write("mine.py", READER.replace("return", "return 10 *"))
    assert reader(edited="keep", sel={"name": "b"}) == [1, 1, 2, 2]
    assert "module mine changed (2 cells)" in str(somsweep.status("out"))
    assert somsweep.show("out", {"name": "b", "seed": 0}).kept
    assert not somsweep.show("out", {"name": "a", "seed": 0}).kept
    with pytest.raises(somsweep.InputError, match="2 of its cells"):
        reader()
    assert reader(edited="recompute") == [10, 10, 2, 2] and not somsweep.status("out").unsteady


def test_a_stale_result_that_is_left_undecided_never_covers_a_valid_one():
    for number, labels in ((1, [0]), (2, [0, 1])):
        write("mine.py", f"def f(x): return {number}")
        run(axes={"x": labels}, edited="recompute")
    write("mine.py", "def f(x): return 1")
    np.testing.assert_equal(run(axes={"x": [0, 1]}, sel={"x": 0}), [1, np.nan])


def test_a_stop_and_a_dry_run_show_the_edit_as_a_diff(reader):
    write("mine.py", READER.replace("return", "return 10 *"))
    diff = '-    return int(open(name + ".txt").read())\n+    return 10 * int('
    with pytest.raises(somsweep.InputError, match="somsweep verify out") as stop:
        reader()
    spec = {"axes": {"algorithm": "mine:f", "name": ["a", "b"], "seed": [0, 1]}}
    preview = somsweep.dry_run(spec, "out")
    assert diff in str(stop.value) and diff in str(preview) and preview.standing.pending == 4


def test_an_input_that_changes_between_cells_is_reported_by_the_run_and_by_status(caplog):
    def f(*, seed):
        number = int(Path("n").read_text())
        Path("started").touch()
        until(lambda: Path("edited").exists())
        return number

    write("n", "1")
    editor = "until [ -e started ]; do sleep 0.02; done; echo 2 > n; touch edited"
    with subprocess.Popen(editor, shell=True):
        assert run([f], axes={"seed": [0, 1]}, workers=1) == [1, 2]
    assert "file n changed" in caplog.text and "file n changed" in str(somsweep.status("out"))
    assert run([f], axes={"seed": [0, 1]}, workers=1, edited="recompute") == [2, 2]


@linux_only
@pytest.mark.parametrize("seeds", [1, 3])
def test_with_a_file_for_each_dataset_an_edit_spares_the_others_beside_a_cached_table(seeds):
    text = READER.replace("return int", "return table() + int") + (
        "    import functools\n    table = functools.cache(lambda: int(open('all.json').read()))"
    )
    for path, content in {"mine.py": text, "all.json": "10", "a.txt": "1", "b.txt": "2"}.items():
        write(path, content)
    sweep = partial(
        run, axes={"name": ["a", "b"], "seed": range(seeds)}, workers=1, edited="recompute"
    )
    assert sweep() == [11] * seeds + [12] * seeds and calls()
    write("a.txt", "3")
    assert sweep() == [13] * seeds + [12] * seeds and {c[0] for c in calls()} == {"a"}
    write("all.json", "20")
    assert sweep() == [23] * seeds + [22] * seeds


@pytest.mark.parametrize("baseline", ["a", "b"])
def test_a_cached_file_counts_for_the_cells_before_the_cache_showed(baseline):
    text = f"""
        import functools
        load = functools.cache(lambda name: int(open(name + ".txt").read()))
        def f(name, seed): return load(name) - load("{baseline}")
    """
    for path, content in {"mine.py": text, "a.txt": "1", "b.txt": "1"}.items():
        write(path, content)
    sweep = partial(run, axes={"name": ["a", "b"], "seed": [0, 1]}, edited="recompute")
    sweep()
    write(f"{baseline}.txt", "5")
    assert sorted(sweep()) == [-4, -4, 0, 0]


@linux_only
def test_a_database_in_wal_mode_counts_with_what_another_program_has_yet_to_check_in():
    def f(*, seed):
        with closing(sqlite3.connect("file:d.db?mode=rw", uri=True)) as database:
            return database.execute("select x from t").fetchone()[0]

    sweep = partial(run, [f], axes={"seed": range(4)}, workers=2)
    with closing(sqlite3.connect("d.db")) as database:
        database.executescript(
            "pragma journal_mode=wal; create table t(x); insert into t values(1)"
        )
    assert sweep() == sweep() == [1] * 4
    with closing(sqlite3.connect("d.db", isolation_level=None)) as database:
        for number in (2, 3):
            database.execute("update t set x = ?", [number])
            with pytest.raises(somsweep.InputError, match=r"d\.db-wal"):
                sweep()
            assert sweep(edited="recompute") == sweep() == [number] * 4


def test_another_sweep_that_a_cell_opens_counts():
    write("mine.py", "import somsweep\ndef f(): return somsweep.open('first').value.sum().item()")
    for count in (2, 3):
        run({"double": lambda x: 2 * x}, "first", axes={"x": range(count)})
        assert run(edited="recompute") == [count * (count - 1)]


def test_a_variables_value_is_never_stored_and_the_schedulers_do_not_count(monkeypatch):
    text = "import os\ndef f(): return len(os.environ['TOKEN'] + os.environ['SLURM_JOB_ID'])"
    write("mine.py", text)
    for job in "12":
        monkeypatch.setenv("TOKEN", "open-sesame")
        monkeypatch.setenv("SLURM_JOB_ID", job)
        assert run() == [12]
    assert not any(b"sesame" in f.read_bytes() for f in Path("out").rglob("*") if f.is_file())
    assert json.loads(Path("out/spec.resolved.json").read_text())["used"]["variables"] == ["TOKEN"]


@pytest.mark.parametrize(
    ("expression", "variable"),
    [
        ("dict(os.environ).get('SCALE', '')", "SCALE"),
        ("[name for name in os.environ if name.startswith('APP_')]", "APP_RATE"),
        ("string.Template(open('config').read()).safe_substitute(dict(os.environ))", "root"),
        ("os.path.expandvars('$' + 'x'.upper())", "X"),
        ("os.getenvb(b'RAW', b'')", "RAW"),
        ("'perl -e \"print $ENV{DEPTH}\"'", "DEPTH"),
    ],
)
def test_a_variable_counts_however_the_code_comes_by_it(monkeypatch, expression, variable):
    write("config", "${root}/data")
    write("mine.py", f"import os, string\ndef f(): return len({expression})")
    before = run()
    monkeypatch.setenv("UNRELATED", "1")
    assert run() == before
    monkeypatch.setenv(variable, "1")
    with pytest.raises(somsweep.InputError, match=f"variable {variable[:4]}"):
        run()


@linux_only
@pytest.mark.parametrize(
    ("variable", "file", "command"),
    [("PATH", "tool", ["tool"]), ("PYTHONPATH", "tool.py", [sys.executable, "-m", "tool"])],
)
def test_another_version_of_a_tool_that_comes_first_counts(monkeypatch, variable, file, command):
    write("mine.py", f"import subprocess\ndef f(): return int(subprocess.check_output({command}))")
    for version in "12":
        write(f"{version}/{file}", f"#!{sys.executable}\nprint({version})").chmod(0o755)
    monkeypatch.setenv(variable, str(Path("1").absolute()), prepend=os.pathsep)
    assert run(workers=1) == run(workers=1) == [1]
    monkeypatch.setenv(variable, str(Path("2").absolute()), prepend=os.pathsep)
    with pytest.raises(somsweep.InputError, match=f"{variable} now leads to another {file}, 2/"):
        run(workers=1)


def test_a_package_is_not_taken_for_its_script(monkeypatch):
    write("mine.py", "def f(): return __import__('tool').NUMBER")
    install("libraries", "tool", "1.0", "NUMBER = 1")
    write("scripts/tool", "")
    for folder in ("libraries", "scripts"):
        monkeypatch.syspath_prepend(folder)
    assert run(workers=1) == [1]
    assert somsweep.status("out").unsteady == []


def test_a_module_in_a_zip_archive_runs_and_counts():
    write("mine.py", "import sys\nsys.path.append('lib.zip')\nfrom lib import f")
    for number, edited in ((1, None), (2, "recompute")):
        with ZipFile("lib.zip", "w") as archive:
            archive.writestr("lib.py", f"def f(): return {number}")
        sys.path_importer_cache.pop("lib.zip", None)
        assert run(workers=1, edited=edited) == [number]


def live(source, **names):
    """A function as a notebook has it."""
    namespace = {"__name__": "__main__"} | names
    exec(textwrap.dedent(source), namespace)
    return [namespace["f"]]


def scaled(factor):
    return update_wrapper(partial(operator.mul, factor), operator.mul)


@pytest.mark.parametrize("version", [None, 1])
@pytest.mark.parametrize(
    ("use", "before", "after"),
    [
        ("len(X.findall('aab'))", re.compile("a"), re.compile("b")),
        ("X(2, 3)", np.add, np.multiply),
        ("X(2)", scaled(2), scaled(3)),
        ("X['a']", MappingProxyType({"a": 1}), MappingProxyType({"a": 2})),
        ("abs(X(4))", math.sqrt, cmath.sqrt),
    ],
)
def test_a_live_functions_globals_count_by_name(use, before, after, version):
    source = f"@somsweep.method(version={version})\ndef f(): return {use}"
    assert run(live(source, X=before, somsweep=somsweep)) == run(
        live(source, X=before, somsweep=somsweep)
    )
    with pytest.raises(somsweep.InputError, match="the global X changed"):
        run(live(source, X=after, somsweep=somsweep))


@pytest.mark.parametrize(
    "definition",
    [
        "import pydantic\nclass Box(pydantic.BaseModel):\n    size: int = {}",
        "from dataclasses import *\n@dataclass\n"
        "class Box:\n    size: int = field(default_factory=lambda: {})",
        "class Meta(type):\n    def __call__(cls): return type('B', (), dict(size={}))\n"
        "class Box(metaclass=Meta): ...",
    ],
    ids=["pydantic", "dataclass", "metaclass"],
)
def test_what_a_live_class_declares_counts_wherever_it_is_kept(definition):
    def sweep(size):
        return run(live(definition.format(size) + "\ndef f(): return Box().size"))

    assert sweep(1) == sweep(1) == [1]
    with pytest.raises(somsweep.InputError, match="Box changed"):
        sweep(2)


def test_what_cannot_be_fingerprinted_counts_as_changed():
    class Opaque:
        def __reduce_ex__(self, protocol):
            if protocol < 5:
                raise TypeError("only as a buffer")
            return int, (3,)

    run(live("def f(): return X", X=Opaque()))
    with pytest.raises(somsweep.InputError, match="the global X cannot be fingerprinted"):
        run(live("def f(): return X", X=Opaque()))


def test_a_live_functions_docstrings_and_lines_do_not_count():
    source = "def f():\n{}    class Box:\n{}        size = 2\n    return Box.size if Box else None"
    run(live(source.format("", "")))
    assert run(live("\n\n" + source.format("    'Doc.'\n", "        'More.'\n"))) == [2]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the digest is of 3.11's bytecode")
def test_a_live_function_still_has_the_digest_that_format_2_stored():
    source = 'def g(x): return sqrt(x)\ndef f(x):\n    "Doc."\n    return g(x) + T["a"][0]'
    (function,) = live(source, T={"a": [1, 2.0]}, sqrt=math.sqrt)
    assert Format2Fingerprint("f", function).digests == {"f": ["3482338b6f4a832a"]}


def test_namesakes_in_two_modules_of_a_live_function_each_count():
    def sweep(*numbers):
        modules = [ModuleType(name) for name in ("one", "two")]
        for module, number in zip(modules, numbers, strict=True):
            module.X = number
        return run(live("def f(): return a.X + b.X", a=modules[0], b=modules[1]))

    sweep(1, 1)
    with pytest.raises(somsweep.InputError, match="the global X changed"):
        sweep(2, 1)


def test_a_new_function_counts_only_if_it_takes_a_name_that_was_in_use():
    write("mine.py", "def f(): return max(1, 2)")
    run()
    write("mine.py", "def g(): return f()\ndef f(): return max(1, 2)")
    assert run() == [2]
    write("mine.py", "def f(): return max(1, 2)\ndef max(*numbers): return 0")
    with pytest.raises(somsweep.InputError, match="module mine changed"):
        run()


def test_a_function_that_is_a_label_counts_for_its_own_cells():
    write("mine.py", "def f(rule): return rule()")
    one, two = live("def f(): return 1") + live("def f(): return 2")
    run(axes={"rule": {"one": one, "two": two}})
    with pytest.raises(somsweep.InputError, match=r"1 of its cells.*rule=two changed"):
        run(axes={"rule": {"one": one, "two": live("def f(): return 3")[0]}})


def test_a_lost_record_of_dependencies_counts_as_a_change(reader):
    log = bytearray(Path("out/cells.somlog").read_bytes())
    log[log.index(b"file a.txt")] ^= 1
    Path("out/cells.somlog").write_bytes(log)
    with pytest.raises(somsweep.InputError, match=r"record of what was used is damaged \(2 cells"):
        reader()


@linux_only
def test_a_cell_says_how_it_was_watched_and_the_fallback_is_told_once(monkeypatch, caplog):
    write("mine.py", "def f(seed): return int(open('n').read())")
    write("n", "1")
    run(axes={"seed": [0]}, workers=1)
    monkeypatch.setenv("SOMSWEEP_WATCH", "python")
    for seeds in (2, 3):
        run(axes={"seed": range(seeds)}, workers=1)
    assert [somsweep.show("out", {"seed": s}).watched for s in (0, 1)] == ["system", "python"]
    assert caplog.text.count("Only the files that Python opens") == 1
    write("n", "2")
    with pytest.raises(somsweep.InputError, match=r"file n changed \(3 cells"):
        run(axes={"seed": range(3)}, workers=1)
