import shlex
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import somsweep
from support.sweeping import SOMSWEEP, assert_same_values, stored, until, write

pytestmark = pytest.mark.usefixtures("here")

NOISY = """
    import os, pathlib, subprocess, sys, tempfile, warnings
    import numpy as np

    def inner(case):
        raise KeyError(case)

    def fit(*, case, rate=0.5):
        if case == "quiet":
            return 1
        print("starting", case)
        warnings.warn("slow to converge")
        if case == "fails":
            try:
                inner(case)
            except KeyError as error:
                raise ValueError("no fit") from error
        if case == "floods":
            print("x" * 1_000_000, "last words", file=sys.stderr)
        if case == "native":
            os.write(2, b"from C\\n")
            np.ones(25_000_000)
        if case == "crashes":
            os.abort()
        path = pathlib.Path(tempfile.mkdtemp(), "model.npz")
        path.write_bytes(case.encode())
        return {"model": path, "raw/bytes": b"\\0\\1", "curve": np.arange(9, dtype="u1")}
"""


def sweep(cases, workers):
    write("noisy.py", NOISY)
    write("spec.toml", f'[axes]\nalgorithm = "noisy:fit"\ncase = {cases}')
    somsweep.run("spec.toml", "out", workers=workers)
    return {case: somsweep.show("out", {"case": case}) for case in cases}


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("workers", [0, 1])
def test_each_cell_keeps_its_own_record(workers, capfd):
    cells = sweep(["a", "fails", "quiet", "floods", "b"], workers)
    for case in ("a", "b", "fails"):
        assert cells[case].output == f"starting {case}\n"
        assert cells[case].warnings.count("UserWarning: slow to converge") == 1
    assert cells["quiet"].output == cells["quiet"].warnings == cells["quiet"].traceback == ""
    flood = cells["floods"].output
    assert len(flood) < 17_000 and flood.startswith("starting") and flood.endswith("last words\n")
    assert all(part in cells["fails"].traceback for part in ("in inner", "KeyError", "no fit"))
    assert "cell_calls.py" not in cells["fails"].traceback
    assert cells["a"].host == socket.gethostname() and cells["a"].peak_memory > 1e7
    assert cells["a"].parameters == {"case": "a", "rate": 0.5}
    assert cells["b"].files["model"].read() == b"b"
    shown = "".join(capfd.readouterr())
    assert "starting a" in shown and shown.count("UserWarning: slow to converge") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux measures each cell's peak anew")
def test_a_runner_records_what_is_below_python():
    cells = sweep(["native", "crashes", "a", "b", "c"], 1)
    assert cells["native"].output == "starting native\nfrom C\n"
    assert all(cells["native"].peak_memory > cells[case].peak_memory + 1.5e8 for case in "abc")
    assert cells["crashes"].output.startswith("starting crashes")
    assert "in fit" in cells["crashes"].output


def test_the_command_shows_a_cell_saves_its_files_and_leads_to_the_debugger(cli):
    sweep(["a", "fails"], 0)
    vague = cli("show", "out")
    assert vague.exit_code == 2 and "case (a, fails)" in vague.stderr
    shown = cli("show", "out", "--sel", "case=a", "--save", "kept").stdout
    assert "uint8 (curve_dim_0: 9)" in shown and "starting a" in shown
    assert Path("kept/model.npz").read_bytes() == b"a"
    assert Path("kept/raw_bytes").read_bytes() == b"\0\1"
    write("kept/model.npz", "mine")
    assert cli("show", "out", "--sel", "case=a", "--save", "kept").exit_code == 2
    assert Path("kept/model.npz").read_text() == "mine"

    log = Path("out/cells.somlog").read_bytes()
    command = shlex.split(cli("show", "out", "--sel", "case=fails").stdout.splitlines()[-1])
    session = subprocess.run(
        [sys.executable, *command[1:]], input="p case * 2\n", capture_output=True, text=True
    )
    assert "failsfails" in session.stdout
    assert Path("out/cells.somlog").read_bytes() == log


def test_frames_and_nested_mappings():
    def report(*, seed):
        frame = pd.DataFrame(
            {
                "count": pd.array([1, None], "Int64"),
                "when": pd.to_datetime(["2020-01-02", None]),
                "kind": pd.Categorical(["x", "y"]),
                7: [True, False],
            },
            pd.Index(["g", "h"], name="gene"),
        )
        return {"val": {"loss": 0.5, 0: {"f1 (%)": [1, 2]}}, "train/loss": 1.0, "top": frame}

    cube = somsweep.run({"axes": {"algorithm": [report], "seed": [0]}}, "out", workers=0)
    assert cube["val/loss"].item() == 0.5 and cube["train/loss"].item() == 1
    assert cube["val/0/f1 (%)"].values.ravel().tolist() == [1, 2]
    assert somsweep.query("out", "val/loss", mean="seed")["val/loss"].item() == 0.5
    rows = somsweep.rows(cube, "top")
    assert rows["gene"].tolist() == ["g", "h"] and rows["7"].tolist() == [True, False]
    assert rows["when"].tolist() == [pd.Timestamp("2020-01-02"), pd.NaT]
    np.testing.assert_equal(rows["count"].values, [1, np.nan])
    assert somsweep.export(cube, "top")["kind"].tolist() == ["x", "y"]


def test_stored_names_are_safe_on_every_file_system():
    names = [
        "K",
        "Loss",
        "loss",
        "aux",
        "Con.txt",
        "a/b",
        "a_b",
        "zarr.json",
        "__x",
        "..",
        "é" * 300,
    ]

    def awkward(*, k, nul):
        return {name: float(number) for number, name in enumerate(names)}

    cube = somsweep.run({"axes": {"algorithm": [awkward], "k": [1], "nul": [2]}}, "out", workers=0)
    assert [cube[name].item() for name in names] == list(range(len(names)))
    folders = [path.name.lower() for path in Path("out/cube.zarr").iterdir()]
    assert len(set(folders)) == len(cube.variables) + 1
    assert not {"aux", "con", "nul"} & {name.split(".")[0] for name in folders}
    assert stored("out").a_b.item() == 6 and stored("out").k.item() == 1
    Path("out/cells.somlog").unlink()
    assert_same_values(somsweep.open("out"), cube)


def test_a_kept_cell_says_so_and_its_code_can_be_exported(cli):
    for seeds, edit in [([0], ""), ([0, 1], " + 0")]:
        write("mine.py", f"def f(seed): return seed{edit}")
        write("spec.toml", f'[axes]\nalgorithm = "mine:f"\nseed = {seeds}')
        somsweep.run("spec.toml", "out", workers=0, edited="keep")
    somsweep.compact("out")
    assert [somsweep.show("out", {"seed": seed}).kept for seed in (0, 1)] == [True, False]
    assert "watched      through Python" in cli("show", "out", "--sel", "seed=1").stdout
    assert cli("export", "code", "out").exit_code == 2
    assert cli("export", "code", "out", "-o", "code").exit_code == 0
    assert Path("code/mine.py").read_text() == Path("mine.py").read_text()
    assert not any(b"def f" in p.read_bytes() for p in Path("out").rglob("*.json"))


def test_a_running_cell_shows_its_latest_output():
    write("slow.py", "import time\ndef f(seed):\n    print('epoch 1', flush=True); time.sleep(99)")
    write("spec.toml", '[axes]\nalgorithm = "slow:f"\nseed = [0]')

    def latest():
        with suppress(somsweep.InputError):
            return (cell := somsweep.show("out")).output and cell

    with subprocess.Popen([*SOMSWEEP, "run", "spec.toml", "-o", "out", "--workers=1"]) as driver:
        try:
            cell = until(latest)
        finally:
            driver.terminate()
    assert (cell.status, cell.output, cell.host) == ("running", "epoch 1\n", socket.gethostname())
