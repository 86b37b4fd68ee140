"""Checking what stored cells depended on before they are reused, and settling what has changed."""

import difflib
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Literal

import numpy as np

from somcore.errors import InputError
from somsweep.engine import format1
from somsweep.engine.fingerprints import Format2Fingerprint
from somsweep.engine.history import History, State
from somsweep.engine.log import Record
from somsweep.engine.plan import Mask
from somsweep.engine.progress import duration
from somsweep.engine.provenance import (
    MISSING,
    UNSTEADY,
    States,
    code_state,
    dependencies_record,
    describe_change,
    holds,
    id_of,
    is_code,
    method_name,
    records_of,
    subject_of,
)
from somsweep.engine.setup import Setup
from somsweep.engine.sources import script_source

Edited = Literal["keep", "recompute"]
Changes = dict[str, str]  # By a dependency's name, how it has changed, in words.

_DAMAGED = {"": "the record of what was used is damaged"}
_MOST_CHANGES_SHOWN = 5
_MOST_DIFF_LINES = 60
_REMEDY = (
    "If the results are the same, add --edited keep; if not, --edited recompute (from Python, "
    'edited="keep" or "recompute"). The old cells stay in the log either way'
)


class Review:
    """The stored cells of a plan, beside the state that things are in now.

    Attributes
    ----------
    shown, valid
        The cells as the cube shows them, and as it would without the results that are out of date.
    stale
        Those that have a result in the first, but not in the second.
    now
        The state of each dependency that was looked at.
    amendments
        The records that the decisions taken here add to the history, for the log.
    """

    def __init__(self, setup: Setup, history: History, *, may_start_job: bool = True) -> None:
        self._setup, self._history, self._plan = setup, history, setup.sweep.plan
        last_plan = history.plan
        self._hidden = set(last_plan.outdated if last_plan else ())
        self._asks_worker = setup.pool.remote and setup.pool.has_workers
        self.now: States = {}
        self.amendments: list[Record] = []
        self._find_changes()
        if self.stale.any() and setup.pool.remote and may_start_job and not self._asks_worker:
            self._asks_worker, self.now = True, {}  # What counts is how things are where cells run.
            self._find_changes()

    # Finding what has changed.

    def _find_changes(self) -> None:
        history, keys = self._history, self._plan.cells.keys
        marks = {method_name(method.reference) for method in self._plan.methods.values()}
        self._records = {
            number: states
            for number, states in history.dependencies.items()
            if not marks.isdisjoint(states[0]["digests"])
        }
        names = {name for states in self._records.values() for s in states for name in s["digests"]}
        self._look_at(names)
        self._ignored = self._named_but_heard(names)
        self._stage_cells = {
            self._setup.stages.name(c): c for c in self._setup.stages.cells.tolist()
        }
        self.now |= dict.fromkeys(self._stage_cells, "")  # Until it is known which rows are valid.
        direct = {number: self._changes_in(states) for number, states in self._records.items()}
        self._changes: dict[int, Changes] = {}
        for number, states in self._records.items():
            parts = [
                direct[number],
                *(direct.get(part, _DAMAGED) for part in states[0]["includes"]),
            ]
            if any(parts):
                self._changes[number] = {name: text for p in parts for name, text in p.items()}
        self._others = self._hidden - self._records.keys()
        while True:
            self.valid = history.state(keys, self._others | self._changes.keys())
            if not (more := self._changes_of_rows(self.valid)):
                break
            self._changes |= more
        settled = self._others | (self._hidden & self._changes.keys())
        self.shown = self.valid if self._changes.keys() <= settled else history.state(keys, settled)
        self.stale: Mask = ~self.shown.missing & self.valid.missing

    def _look_at(self, names: Iterable[str]) -> None:
        setup, names = self._setup, set(names) - self.now.keys()
        surroundings = setup.surroundings
        elsewhere = {
            name for name in names if self._asks_worker and not surroundings.is_shipped(name)
        }
        self.now |= {name: surroundings.state(name) for name in names - elsewhere}
        if elsewhere:
            self.now |= setup.pool.on_worker(setup.work.states, elsewhere)
        for bound in setup.sweep.methods.values():
            if (name := f"function {bound.method.reference}") in names:
                digest = Format2Fingerprint("", bound.method.function).digests[""][0]
                self.now[name] = code_state([digest or MISSING])

    def _named_but_heard(self, names: set[str]) -> set[str]:
        """Files that the code names count for all cells, unless Python was heard to read them."""
        path = self._setup.surroundings.path
        named = [name for name in names if name.startswith("named ")]
        heard = {path(name) for name in names if named and name.startswith("file ")}
        return {name for name in named if path(name) in heard}

    def _changes_in(self, states: list[Record]) -> Changes:
        """None if things are in any of these states; or else how they differ from the last."""
        differences = [
            {
                name: self._describe(name, before)
                for name, before in state["digests"].items()
                if not (holds(before, self.now[name]) or self._is_void(name, before))
            }
            for state in states
        ]
        return differences[-1] if all(differences) else {}

    def _is_void(self, name: str, before: str) -> bool:
        # A named file that changed while cells ran was their output.
        return name in self._ignored or (before == UNSTEADY and name.startswith("named "))

    def _describe(self, name: str, before: str) -> str:
        if (cell := self._stage_cells.get(name)) is None:
            return describe_change(name, before, self.now[name])
        algorithm = self._plan.along("algorithm", self._plan.cells.places[cell])
        return f"the stage {self._plan.axes['algorithm'][algorithm]} changed"

    def _changes_of_rows(self, state: State) -> dict[int, Changes]:
        """What shows only once the rows are known: a lost record, or a stage's other results."""
        stages, changes = self._setup.stages, {}
        stages.find_stored(self._history, state)
        for name, cell in self._stage_cells.items():
            self.now[name] = stages.state(cell, by_content=False)
        for number in np.unique(state.dependencies[state.dependencies != 0]).tolist():
            if number not in self._records:
                changes[number] = _DAMAGED
            elif self._stage_cells and (found := self._changes_in(self._records[number])):
                for name in found.keys() & self._stage_cells.keys():
                    if self.now[name].count(" ") == 1:  # Another run may have given the same.
                        self.now[name] = stages.state(self._stage_cells[name], by_content=True)
                if found := self._changes_in(self._records[number]):
                    changes[number] = found
        return changes

    # Settling it.

    def settle(self, edited: Edited | None, selected: Mask, again: Mask) -> State:
        """Act on the user's choice, or raise `InputError` if one is needed. Return what then holds.

        Only ``selected`` cells are kept. Those that are computed ``again`` need no choice.
        """
        self._adopt_format_1(edited, again)
        plan, undecided = self._plan, self.stale & ~again
        if edited is None and undecided.any() and (selected & (self.valid.missing | again)).any():
            raise InputError(f"{self.describe(undecided)}\n{self._advice()}")
        if edited == "keep":
            algorithms = plan.along("algorithm", plan.cells.places)
            for label in plan.stages_first:  # A stage that is kept holds for its dependents again.
                is_its = algorithms == list(plan.methods).index(label)
                self._keep(label, self.stale & selected & ~again & is_its)
        return self.conclude(hide=edited == "recompute")

    def conclude(self, *, hide: bool) -> State:
        """Say in the plan which results are out of sight, and which are in sight though stale."""
        plan, used, state = self._plan, self.shown.dependencies, self.valid
        changed = self._others | self._changes.keys()
        in_sight = set() if hide else set(np.unique(used[self.stale]).tolist())
        while in_sight:  # But no stale result may cover a valid one of the same cell.
            trial = self._history.state(plan.cells.keys, changed - in_sight)
            covers = ~self.valid.missing & (trial.batch != self.valid.batch)
            if not covers.any():
                state = trial
                break
            in_sight -= set(np.unique(trial.dependencies[covers]).tolist())
        plan.outdated = sorted(changed - in_sight)
        plan.unsteady = self._sentences(self.stale & np.isin(used, list(in_sight)))
        self._setup.stages.find_stored(self._history, state)
        return state

    def _keep(self, label: str, cells: Mask) -> None:
        """Move these cells to records that hold as things are now, and as they were too."""
        if not cells.any():
            return
        old_ids, inverse = np.unique(self.shown.dependencies[cells], return_inverse=True)
        run, foreseen = self._setup.work.run, self._foreseen(label)
        records = [
            self._record_of(label, id_of(run, lost)) | {"kept": True}
            for lost in set(old_ids.tolist()) - self._records.keys()
        ]
        for states in records_of(self._records, old_ids.tolist()):
            includes = [id_of(run, part) for part in states[0]["includes"] if part in self._records]
            fields = {"id": id_of(run, states[0]["id"]), "includes": includes, "kept": True}
            records += [_without(state, "grows") | fields for state in states]
            is_whole = len(includes) == len(states[0]["includes"])
            if self._changes_in(states) or not is_whole:
                before = states[-1]["digests"]
                now = {
                    name: state if self._is_void(name, state) else self.now[name] or state
                    for name, state in before.items()
                    if not name.startswith("function ")
                }
                now |= {} if includes and is_whole else foreseen  # What the edit has brought in.
                records.append(_without(records[-1], "sources") | {"digests": now})
        new_ids = np.array([id_of(run, number) for number in old_ids.tolist()], np.int64)
        move = self._history.keep(self._plan.cells.keys[cells], old_ids[inverse], new_ids[inverse])
        self._amend([*records, move])

    def _foreseen(self, label: str) -> States:
        watch = self._setup.work.calls[list(self._plan.methods).index(label)].watch
        self._look_at(names := watch.known if watch else [])
        return {n: self.now[n] for n in names if watch and (watch.code or not is_code(self.now[n]))}

    def _record_of(self, label: str, number: int) -> Record:
        """For cells of which it is not known what they used: what their method plainly needs."""
        reference = self._plan.methods[label].reference
        return dependencies_record(number, reference, self._foreseen(label), "python")

    def _adopt_format_1(self, edited: Edited | None, again: Mask) -> None:
        plan, methods = self._plan, self._setup.sweep.methods
        for old in list(format1.unobserved_cells(plan, methods, self._history)):
            asked, wanted = methods[old.label].watches_code, ~again[old.cells]
            if asked and not edited and wanted.any():
                raise InputError(
                    f"{_cells(wanted.sum())} of {plan.methods[old.label].reference} came from "
                    "somsweep 0.1.0, which did not record the code and files that a cell used, so "
                    f"they may have been edited since. This is asked once. {_REMEDY}"
                )
            wanted &= not (asked and edited == "recompute")
            record = self._record_of(old.label, id_of(self._setup.work.run, old.label))
            keys = np.where(wanted, plan.cells.keys[old.cells], b"")
            self._amend([record, self._history.move(old.keys, keys, record["id"])])

    def _amend(self, records: list[Record]) -> None:
        self.amendments += records
        for record in records:
            self._history.amend(record)
        self._find_changes()

    # Telling the user.

    def describe(self, cells: Mask) -> str:
        """What has changed for these stale cells, what is at stake, and the edits as a diff."""
        plan, count = self._plan, int(cells.sum())
        algorithms = np.unique(plan.along("algorithm", plan.cells.places[cells]))
        references = sorted({list(plan.methods.values())[at].reference for at in algorithms})
        seconds = duration(float(np.nansum(self.shown.seconds[cells])))
        lines = list(self._diff(cells))
        if len(lines) > _MOST_DIFF_LINES:
            lines[_MOST_DIFF_LINES:] = [f"[and {len(lines) - _MOST_DIFF_LINES:,} more lines]"]
        summary = (
            f"{' or '.join(references)} has been edited, or uses something that has, since "
            f"{count:,} of its cells {'was' if count == 1 else 'were'} computed: "
            f"{'; '.join(self._sentences(cells))}. Computing took {seconds} on one core."
        )
        return "\n".join([summary, *(["", *lines, ""] if lines else [])])

    def _advice(self) -> str:
        folder, check = str(self._setup.folder.path), "computes a sample again, to find out"
        if self._setup.work.live:  # No command can load such functions.
            return f"{_REMEDY}. `somsweep.verify({folder!r}, spec)` {check}."
        words = [f"--path={name}={path}" for name, path in self._setup.paths.items()]
        if isinstance(spec := self._setup.spec, str | PathLike):  # The last run's may be another.
            words += ["--spec", str(spec)]
        return f"{_REMEDY}. `{shlex.join(['somsweep', 'verify', folder, *words])}` {check}."

    def _sentences(self, cells: Mask) -> list[str]:
        touched: Counter[str] = Counter()
        for number, count in Counter(self.shown.dependencies[cells].tolist()).items():
            touched.update(dict.fromkeys(self._changes[number].values(), count))
        shown = [f"{text} ({_cells(n)})" for text, n in touched.most_common(_MOST_CHANGES_SHOWN)]
        more = len(touched) - len(shown)
        return [*shown, f"and {more:,} more"] if more else shown

    def _diff(self, cells: Mask) -> Iterator[str]:
        surroundings, shown = self._setup.surroundings, set()
        for states in records_of(self._records, np.unique(self.shown.dependencies[cells]).tolist()):
            kept = states[-1].get("sources", {})
            for name in sorted(self._changes_in(states).keys() & kept.keys()):
                path, key = kept[name]
                now = self._setup.sources.get(name) or (path and script_source(name, surroundings))
                if now and key in self._history.sources and (key, now.key) not in shown:
                    shown.add((key, now.key))
                    texts = (self._history.source(key), now.text)
                    old, new = (text.decode(errors="replace").splitlines() for text in texts)
                    title = path or subject_of(name)
                    yield from difflib.unified_diff(old, new, title, title, "then", "now", 2, "")


def _without(record: Record, field: str) -> Record:
    return {name: value for name, value in record.items() if name != field}


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * int(count != 1)}"
