"""After any one edit, a rerun stops and then gives the right values. A harmless edit stops nothing.

SOMSWEEP_TEST_PROJECTS sets how many random projects are tried.
"""

import importlib
import os
import random
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

import somsweep
from somsweep.engine.launcher import Launcher
from support.projects import WAYS, Project
from support.sweeping import take_calls, write


@contextmanager
def as_a_script(live):
    """The method as a name, or as a script beside the project would import it."""
    modules, path = set(sys.modules), list(sys.path)
    sys.path.insert(0, str(Path.cwd()))
    sys.dont_write_bytecode, was = True, sys.dont_write_bytecode
    importlib.invalidate_caches()
    try:
        yield importlib.import_module("project").main if live else "project:main"
    finally:
        sys.path[:], sys.dont_write_bytecode = path, was
        for name in sys.modules.keys() - modules:
            if name == "project" or name[:1] + name[2:3] == "W_":
                del sys.modules[name]


def harmless_edit(project, chance):
    for path in Path().rglob("*.py"):
        text = re.sub(r"(def \w+\(.*\):\n)(    )", r'\1\2"A docstring."\n\2', path.read_text())
        path.write_text(
            f"# {chance.random()}\n\n{text}\ndef added(): pass\n".replace(" = ", "  =  ")
        )
    for name, way in project.ways.items():
        if not any(file.endswith(".py") for file in way.files):
            project.edit(name, project.values[name])  # The same content, in a new file.
    write("notes.txt", "Nothing reads this.")
    write("unused.py", "X = 5")
    os.environ["UNREAD"] = str(chance.random())


@pytest.fixture(scope="module")
def lasting_launcher(tmp_path_factory):
    """Starting one takes most of a small run's time. It stays in one folder."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patches:
        patches.chdir(folder)
        patches.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python misses an edit within a second.
        launcher = Launcher(["somsweep.problems.plain"], 1)
    with patch.object(launcher, "close"):
        yield folder, launcher
    launcher.close()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SOMSWEEP_TEST_PROJECTS", len(WAYS)))))
@patch.dict(os.environ)
def test_a_rerun_is_never_stale_and_stops_only_with_cause(lasting_launcher, monkeypatch, seed):
    folder, launcher = lasting_launcher
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    monkeypatch.chdir(folder)
    chance, first = random.Random(seed), list(WAYS)[seed % len(WAYS)]
    if WAYS[first].needs_system and sys.platform != "linux":
        pytest.skip("only Linux hears this")
    has_system = WAYS[first].needs_system or (sys.platform == "linux" and chance.random() < 0.5)
    others = [n for n, way in WAYS.items() if way.files and (has_system or not way.needs_system)]
    project = Project([first, *chance.choices(others, k=chance.randint(1, 3))])
    live, workers = chance.random() < 0.4, chance.randint(1, 2) * has_system
    if WAYS[first].files:  # A launcher keeps the environment that it started with.
        monkeypatch.setattr("somsweep.engine.worker.Launcher", lambda *_: launcher)

    def run(**options):
        with as_a_script(live) as method:
            cube = somsweep.run(project.spec(method), "out", workers=workers, **options)
        assert set(cube.reason.values.flat) == {""} and cube.attrs.get("unsteady") is None
        return cube.value.values[0].tolist()

    def truth():
        return [[value] * 3 for value in project.values.values()]

    assert run() == truth()
    take_calls()
    harmless_edit(project, chance)
    assert run() == truth() and take_calls() == []

    project.edit("W0", chance.randint(2, 9))
    try:
        values = run()  # A file that a `Path` setting names is part of its cells' identity.
    except somsweep.InputError as error:
        assert "--edited" in str(error) and take_calls() == []
        values = run(edited="recompute")
    assert values == truth()
