"""Random sequences of commands on two folders, against a model that is made of plain dictionaries.

A result says which version of the code made it, and at which step. The step reaches a cell by a way
that nothing watches, so only a recompute renews it. A kill cuts the log off at some byte that the
command wrote, which is all that a kill can do to a file that is only appended to.
"""

import copy
import json
import os
import random
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import somsweep
from somsweep.engine.history import History
from support.sweeping import SOMSWEEP, assert_same_values, stored, write

SEQUENCES = int(os.environ.get("SOMSWEEP_TEST_SEQUENCES", "6"))
STEPS = 10
SEEDS = range(4)
CODE = """
    import sys

    def f(*, x, seed):
        if (x, seed) in sys.failing_cells:
            raise ValueError("not this time")
        return {{"version": {}, "step": sys.test_step, "loss": 9.0 * x + seed / 9}}
"""


@dataclass
class Model:
    """What a folder holds. A result is ``(cell, step)``."""

    results: dict = field(default_factory=dict)  # By result, the versions for which it holds.
    replaced: set = field(default_factory=set)  # Results that must never be shown again.
    shown: dict = field(default_factory=dict)  # By cell, the step of its result, or None.
    version: int = 0  # The one for which all that is shown holds, if that is known.
    unfinished: dict = field(default_factory=dict)  # By its cells, those that a recompute has done.

    def steps(self, cell, version=None):
        results = (r for r, versions in self.results.items() if version in (None, *versions))
        return {step for at, step in results if at == cell and (at, step) not in self.replaced}

    def latest(self, cell, version):
        return max(self.steps(cell, version), default=None)


class Project:
    def __init__(self, seed):
        self.chance, self.version, self.made_by = random.Random(seed), 0, {}
        self.models = {"a": Model(), "b": Model()}
        self.edit(None)

    def step(self, number):
        sys.test_step, sys.failing_cells = number, ()
        self.made_by[number] = self.version
        name = self.chance.choice("aab")
        commands = [self.run] * 5 + [self.edit] * 2 + [self.merge] * 2 + [self.compact, self.copy]
        command = self.chance.choice(commands) if self.models[name].shown else self.run
        print(number, command.__name__, name)
        command(name)

    def edit(self, name):
        self.version = self.chance.choice([v for v in (1, 2, 3) if v != self.version])
        write("subject.py", CODE.format(self.version))
        print("  version", self.version)

    def copy(self, name):
        other = "ab".replace(name, "")
        shutil.rmtree(other, ignore_errors=True)
        shutil.copytree(name, other)
        self.models[other] = copy.deepcopy(self.models[name])

    def run(self, name, again=None):
        model, chance, now = self.models[name], self.chance, sys.test_step
        labels, options = again or self.some_run()
        cells = list(product(labels, SEEDS))
        wanted = frozenset(cell for cell in cells if cell[0] in options["sel"]["x"])
        killed = not again and chance.random() < 0.3
        if not (killed or again) and chance.random() < 0.2:
            sys.failing_cells = chance.sample(cells, 2)
        print("  ", labels, options, "killed" * killed, sys.failing_cells)
        holding = {cell: model.latest(cell, self.version) for cell in cells}
        stale = {cell for cell in wanted if holding[cell] is None and model.shown.get(cell)}
        before = log_of(name)
        try:
            spec = {"axes": {"algorithm": "subject:f", "x": labels, "seed": list(SEEDS)}}
            somsweep.run(spec, name, workers=0, progress=False, **options)
        except somsweep.InputError as error:
            assert "--edited" in str(error) and not options["edited"] and log_of(name) == before
            assert any(model.steps(cell) and holding[cell] is None for cell in cells)
            return
        assert options["edited"] or options["recompute"] or not stale
        if killed and self.kill(name, before):
            return
        found, done = self.look(name), model.unfinished.get(wanted, set())
        assert found.keys() == set(cells)
        for cell in cells:
            allowed = {holding[cell]}
            if cell in wanted and options["edited"] == "keep" and holding[cell] is None:
                allowed = {model.shown[cell]} if cell in stale else {None, *model.steps(cell)}
            if cell not in wanted and holding[cell] is None and options["edited"] != "recompute":
                allowed |= model.steps(
                    cell
                )  # It stays in sight, and the run says that it is stale.
            may_stay = killed or cell in sys.failing_cells or options["race"]
            if cell in wanted and options["recompute"]:
                allowed = {now} | ({holding[cell]} if may_stay else set())
                allowed |= model.steps(cell) if may_stay and holding[cell] is None else set()
                allowed |= {holding[cell]} - {None} if cell in done else set()
            elif cell in wanted and None in allowed:
                allowed = (allowed if may_stay else allowed - {None}) | {now}
            assert found[cell] in allowed, (cell, found[cell], allowed)
        self.note(model, found, wanted, options, killed)
        if killed and chance.random() < 0.5:  # The same command goes on, and repeats nothing.
            sys.test_step += 0.5
            self.made_by[sys.test_step] = self.version
            was_finished = options["recompute"] and all(found[cell] == now for cell in wanted)
            self.run(name, (labels, options))
            if not (was_finished or done or options["race"]):
                assert all(model.shown[cell] == now for cell in cells if found[cell] == now)

    def some_run(self):
        labels = sorted(self.chance.sample([0, 1, 2], self.chance.randint(2, 3)))
        return labels, {
            "sel": {"x": labels[: self.chance.choice([1, 3, 3])]},
            "edited": self.chance.choice([None, "keep", "recompute"]),
            "recompute": self.chance.random() < 0.35,
            "race": self.chance.choice([None] * 5 + ["loss"]),
        }

    def note(self, model, found, wanted, options, killed):
        fresh = {cell for cell, step in found.items() if step == sys.test_step}
        if options["recompute"]:
            model.replaced |= {(cell, step) for cell in fresh for step in model.steps(cell)}
            done = model.unfinished.pop(wanted, set()) | fresh
            if killed:
                model.unfinished[wanted] = done
        is_kept = options["edited"] == "keep" and not options["recompute"]
        for cell, step in found.items():
            if cell in fresh or (step and is_kept and cell in wanted):
                model.results.setdefault((cell, step), set()).add(self.version)
        is_current = all(self.version in model.results[r] for r in found.items() if r[1])
        model.shown, model.version = found, self.version * is_current

    def merge(self, name):
        model, other = self.models[name], self.models[source := "ab".replace(name, "")]
        if not other.shown:
            return
        before, untouched = log_of(name), log_of(source)
        somsweep.merge([source], name)
        found = self.look(name)
        if self.chance.random() < 0.4:
            assert self.kill(name, before) or log_of(name) != before
            somsweep.merge([source], name)
            assert self.look(name) == found
        assert log_of(source) == untouched and found.keys() == {*model.shown, *other.shown}
        for result, versions in other.results.items():
            model.results.setdefault(result, set()).update(versions)
        model.replaced |= other.replaced
        for cell, step in found.items():
            if model.version and model.version == other.version:
                assert step == model.latest(cell, model.version), cell
            assert step is None or step in model.steps(cell), cell
            assert step or model.shown.get(cell) not in model.steps(cell), cell
        if model.version and other.version:
            in_sight = (model.results[result] for result in found.items() if result[1])
            assert set.intersection({1, 2, 3}, *in_sight), "the cube mixes versions"
        model.shown, model.version = found, model.version * (model.version == other.version)

    def compact(self, name):
        model = self.models[name]
        somsweep.compact(name)
        assert self.look(name) == model.shown
        assert_same_values(stored(name), somsweep.open(name))
        model.results = {r: v for r, v in model.results.items() if r in model.shown.items()}

    def kill(self, name, before):
        """Cut off what the last command wrote, and say whether that has left it without effect."""
        log = Path(name, "cells.somlog")
        assert log.read_bytes().startswith(before)
        os.truncate(log, self.chance.randint(len(before), log.stat().st_size))
        if log_of(name) != before:
            return False
        assert self.look(name) == self.models[name].shown
        return True

    def look(self, name):
        """The step of the result that a folder shows for each cell."""
        if not log_of(name):
            return {}
        cube, found = somsweep.open(name), {}
        status = cube.status.values[0]
        cells = product(cube.x.values, SEEDS)
        for place, cell in zip(np.ndindex(status.shape), cells, strict=True):
            step = cube.step.values[0][place].item() if status[place] == 1 else None
            assert step is None or cube.version.values[0][place] == self.made_by[step]
            found[int(cell[0]), cell[1]] = step
        return found


def log_of(name):
    """A folder's log, as far as it has taken effect."""
    log = Path(name, "cells.somlog")
    return log.read_bytes()[: History.read(log).end] if log.exists() else b""


# Sequence 347 undoes an edit, and then selects only the cells that have a result from before it.
@pytest.mark.parametrize("seed", sorted({*range(SEQUENCES), 347}))
def test_no_sequence_of_commands_loses_mixes_or_revives_a_result(here, monkeypatch, seed):
    monkeypatch.setattr(sys, "test_step", 0, raising=False)
    monkeypatch.setattr(sys, "failing_cells", (), raising=False)
    project = Project(seed)
    for number in range(1, STEPS + 1):
        project.step(number)


def test_a_merge_shows_cells_only_with_the_stage_result_that_they_were_computed_from(here):
    def train(*, seed):
        return {"drawn": random.random()}

    @somsweep.method(needs={"model": train})
    def evaluate(*, model, cutoff):
        return {"seen": model["drawn"]}

    def run(out, cutoffs, **options):
        spec = {"axes": {"algorithm": [evaluate], "seed": [0], "cutoff": cutoffs}}
        somsweep.run(spec, out, workers=0, **options)

    def seen(*folders):
        cube = somsweep.merge(folders, "".join(folders)).squeeze("seed")
        drawn = cube.drawn.sel(algorithm="train").max()
        return [
            at == drawn if at == at else None for at in cube.seen.sel(algorithm="evaluate").values
        ]

    run("a", [1])
    shutil.copytree("a", "b")
    run("b", [2])
    assert seen("a", "b") == [True, True]
    run("b", [2], recompute=True, sel={"algorithm": "train"})
    assert seen("b", "a") == [None, True]
    run("c", [1, 2])
    assert seen("a", "c") == seen("c", "a") == [True, True]
    assert somsweep.show("c", {"cutoff": 1, "algorithm": "evaluate"}).needs == {
        "model": "algorithm=train seed=0"
    }


def test_a_merge_leaves_out_the_cells_of_another_version_of_a_package(here, caplog):
    write("mine.py", "import gadget\ndef f(seed): return seed")
    write("site-packages/gadget/__init__.py", "")
    for seed in (1, 2):
        about = f"site-packages/gadget-{seed}.dist-info"
        write(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: gadget\nVersion: {seed}")
        write(f"{about}/RECORD", "gadget/__init__.py,,")
        write("spec.toml", f'[axes]\nalgorithm = "mine:f"\nseed = [{seed}]')
        command = [*SOMSWEEP, "run", "spec.toml", "-o", f"part{seed}", "--workers", "0"]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": "site-packages"})
        shutil.rmtree(about)
    cube = somsweep.merge(["part1", "part2"], "all")
    assert cube.status.values.tolist() == [[1, 0]] and "(gadget)" in caplog.text
    assert json.loads(cube.attrs["used"])["packages"]["gadget"] == "1"


def test_a_mistyped_race_metric_leaves_the_cube(here):
    spec = {"axes": {"algorithm": [lambda x, seed: {"loss": x}], "x": [0, 1], "seed": range(9)}}
    before = somsweep.run(spec, "out", workers=0, sel={"seed": 0})
    with pytest.raises(somsweep.InputError, match="val_loss"):
        somsweep.run(spec, "out", workers=0, race="val_loss")
    assert_same_values(stored("out"), before)
