"""Computing cells again to check them, and handing their code to a colleague."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import somsweep
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")

MODEL = """
    import random
    from parts.scale import SCALE

    def f(*, kind, seed):  # MARK
        noise = random.SystemRandom().random() if kind == "unseeded" else 0
        return {"loss": SCALE * seed + noise, "curve": [seed, 1]}
"""
SPEC = '[axes]\nalgorithm = "model:f"\nkind = ["a", "b", "unseeded"]\nseed = { count = 40 }\n'


@pytest.fixture
def project(cli):
    for path, text in {"model.py": MODEL, "parts/scale.py": "SCALE = 2", "s.toml": SPEC}.items():
        write(f"project/{path}", text)
    assert cli("run", "project/s.toml", "-o", "out", "--workers", 0).exit_code == 0


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_verify_covers_every_label_names_what_differs_and_changes_nothing(project, cli):
    before, found = snapshot("out"), somsweep.verify("out", workers=0)
    assert 40 <= found.checked < 45 and found.stored == 120 and not found.uncovered
    assert found.differing and all("kind=unseeded" in cell for cell in found.differing)
    assert set(found.differing.values()) == {"loss"}
    assert cli("verify", "out", "--workers", 0).exit_code == 1
    assert cli("verify", "out", "--workers", 1, "--sel", "kind=a,b").exit_code == 0
    assert snapshot("out") == before


def test_verify_is_the_evidence_for_keeping_an_edit(project):
    write("project/parts/scale.py", "SCALE = 1 + 1")
    assert not somsweep.verify("out", workers=0, sel={"kind": "a"}).differing
    write("project/parts/scale.py", "SCALE = 3")
    assert len(somsweep.verify("out", workers=0, sel={"kind": "a"}).differing) == 39


def test_a_copied_project_is_verified_with_its_own_code(project, cli):
    for name in ("project", "out"):
        shutil.copytree(name, f"copy/{name}")
    write("copy/project/parts/scale.py", "SCALE = 3")
    assert len(somsweep.verify("copy/out", workers=1, sel={"kind": "a"}).differing) == 39
    stop = cli("run", "copy/project/s.toml", "-o", "out").stderr
    assert "`somsweep verify out --spec copy/project/s.toml`" in stop


def test_a_spent_budget_says_which_labels_went_unchecked():
    write("slow.py", "import time\ndef f(seed): time.sleep(0.2); return seed")
    somsweep.run({"axes": {"algorithm": "slow:f", "seed": range(8)}}, "out", workers=0)
    found = somsweep.verify("out", workers=0, budget=0.8)
    assert found.checked + len(set(found.uncovered) - {"algorithm=slow:f"}) == 8
    assert "The budget allowed no cell of" in str(found)


def test_exported_code_is_as_the_cells_ran_it_and_runs_elsewhere(project, cli):
    written = Path("project/model.py").read_text()
    shutil.rmtree("project")
    assert cli("export", "code", "out", "-o", "copy").exit_code == 0
    assert Path("copy/model.py").read_text() == written
    assert "somsweep run s.toml -o results" in Path("copy/README.md").read_text()
    cube = somsweep.run("copy/s.toml", "again", workers=0, sel={"kind": "a"})
    assert cube.loss.sel(kind="a").values.ravel().tolist() == list(range(0, 80, 2))
    public = [text for path, text in snapshot("out").items() if path.name != "cells.somlog"]
    assert not any(b"MARK" in text for text in public)


def test_a_script_is_exported_with_its_helpers_and_its_commit_but_not_its_data():
    script = """
        import subprocess, somsweep, helper
        def f(x): return helper.double(x) + int(subprocess.check_output(["sh", "add.sh"]))
        print(somsweep.run({"axes": {"algorithm": [f], "x": 3}}, "out", workers=1).value.item())
    """
    files = {
        "sweep.py": script,
        "helper.py": "double = lambda x: 2 * x",
        "add.sh": "cat n",
        "n": "1",
    }
    for path, text in files.items():
        write(path, text)
    commit = (
        "git init -q && git -c user.name=a -c user.email=a@example.org commit -qm a --allow-empty"
    )
    subprocess.run(commit, shell=True, check=True)
    subprocess.run([sys.executable, "sweep.py"], check=True)
    names = {file.name for file in somsweep.export_code("out", "copy")}
    assert names == {"sweep.py", "helper.py", "add.sh", "README.md", "requirements.txt"}
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert (
        head in Path("copy/README.md").read_text() and "  n\n" in Path("copy/README.md").read_text()
    )
    assert "n" in json.loads(Path("out/spec.resolved.json").read_text())["used"]["files"]
    shutil.copy("n", "copy")
    assert subprocess.check_output([sys.executable, "sweep.py"], cwd="copy") == b"7.0\n"


def test_the_export_says_where_each_datasets_file_belongs():
    write("model.py", "def size(dataset): return dataset.file.stat().st_size")
    for folder in ("one", "other"):
        write(f"{folder}/data.csv", folder)
    datasets = {"tables": {"file": "o*/data.csv"}}
    somsweep.run({"datasets": datasets, "axes": {"algorithm": "model:size"}}, "results", workers=0)
    somsweep.export_code("results", "copy")
    assert {"one/data.csv", "other/data.csv"} <= set(Path("copy/README.md").read_text().split())
