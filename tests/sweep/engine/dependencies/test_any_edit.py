"""After any one edit, a rerun either stops or equals a run in a fresh folder.

SOMSWEEP_TEST_PROJECTS sets how many random projects are tried.
"""

import importlib
import os
import random
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import somsweep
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
            if name == "project" or name[:1] + name[2:3] == "w_":
                del sys.modules[name]


def harmless_edit(project, chance):
    for path in Path().rglob("*.py"):
        path.write_text(f"# {chance.random()}\n\n" + path.read_text().replace(" = ", "  =  "))
    for name in project.ways:
        project.edit(name, project.values[name])  # The same content, in a new file.
    write("notes.txt", "Nothing reads this.")
    write("unused.py", "X = 5")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SOMSWEEP_TEST_PROJECTS", len(WAYS)))))
def test_a_rerun_is_never_stale_and_stops_only_with_cause(here, seed):
    chance = random.Random(seed)
    ways = [list(WAYS)[seed % len(WAYS)], *chance.choices(list(WAYS), k=chance.randint(1, 3))]
    project, live, workers = Project(ways), chance.random() < 0.4, 2 * (chance.random() < 0.05)

    def run(out="out", **options):
        with as_a_script(live) as method:
            cube = somsweep.run(project.spec(method), out, workers=workers, **options)
        return cube.value.values[0].tolist()

    def truth():
        return [[value] * 3 for value in project.values.values()]

    assert run() == truth()
    take_calls()
    harmless_edit(project, chance)
    assert run() == truth() and take_calls() == []

    project.edit("w0", chance.randint(2, 9))
    try:
        values = run()
    except somsweep.InputError as error:
        assert "--edited" in str(error) and take_calls() == []
        values = run(edited="recompute")
    computed = {cell.split()[0] for cell, _ in take_calls()}
    assert values == truth() == run("fresh")
    if not any(way.shared for way in project.ways.values()):
        assert computed == {"w0"}
