"""Checking what stored cells depended on, before a run reuses them."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from somcore.errors import InputError
from somsweep.engine.dependencies.adoption import unobserved_cells
from somsweep.engine.dependencies.surroundings import describe_change, method_name
from somsweep.engine.history import History
from somsweep.engine.log import Record
from somsweep.engine.options import Edited
from somsweep.engine.plan import KEY, Keys, Mask
from somsweep.engine.planning.prepare import Sweep
from somsweep.engine.pools.base import Pool

Changes = dict[str, str]  # By a dependency's name, how it has changed, in words.

_MOST_CHANGES_SHOWN = 5
_REMEDY = (
    "If the results are the same, add --edited keep; if not, --edited recompute (from Python, "
    'edited="keep" or "recompute"). The old cells stay in the log either way'
)


def settle_edits(
    sweep: Sweep, history: History, pool: Pool, edited: Edited | None, recompute: Mask | None = None
) -> list[Record]:
    """Decide which stored cells still hold, or raise `InputError` if the user must.

    This sets the plan's ``outdated`` and amends ``history``. It returns the amendments, for the
    log. The cells to ``recompute`` are withdrawn.
    """
    plan, amendments = sweep.plan, list[Record]()

    def amend(*records: Record) -> None:
        amendments.extend(records)
        for record in records:
            history.amend(record)

    if recompute is not None:
        amend(_move(history, plan.cells.keys[recompute]))
    for old in unobserved_cells(sweep, history):
        asked = sweep.methods[old.label].watches_code
        wanted = ~recompute[old.cells] if recompute is not None else np.ones(len(old.cells), bool)
        if asked and not edited and wanted.any():
            raise InputError(
                f"{_cells(wanted.sum())} of {plan.methods[old.label].reference} came from somsweep "
                "0.1.0, which did not record the code and files that a cell used, so they may have "
                f"been edited since. This is asked once. {_REMEDY}"
            )
        wanted &= not (asked and edited == "recompute")
        foreseen = sweep.foreseen_dependencies(old.label)
        keys = np.where(wanted, plan.cells.keys[old.cells], b"")
        amend(foreseen.to_record(), _move(history, old.keys, keys, foreseen.id))
    if history.dependencies:
        amend(*_Check(sweep, history, pool).settle(edited))
    return amendments


class _Check:
    """The dependencies of a plan's methods, beside the state that things are in now."""

    def __init__(self, sweep: Sweep, history: History, pool: Pool) -> None:
        self._sweep, self._plan, self._history = sweep, sweep.plan, history
        methods = {method_name(method.reference) for method in self._plan.methods.values()}
        self._accepted = {
            number: states
            for number, states in history.dependencies.items()
            if not methods.isdisjoint(states[0]["digests"])
        }
        names = {
            name for states in self._accepted.values() for s in states for name in s["digests"]
        }
        self._now = sweep.work.states(names)
        self._changes = self._find_changes()
        if pool.remote and (pool.has_workers or self._hides_cells()):
            # What counts is how things are where cells run.
            surroundings = sweep.work.surroundings()
            if elsewhere := {name for name in names if not surroundings.is_shipped(name)}:
                self._now |= pool.on_worker(sweep.work.states, elsewhere)
                self._changes = self._find_changes()

    def settle(self, edited: Edited | None) -> list[Record]:
        plan, last_plan = self._plan, self._history.plan
        earlier = set(last_plan.outdated if last_plan else ())
        settled = (earlier - self._accepted.keys()) | (earlier & self._changes.keys())
        plan.outdated = sorted(settled | self._changes.keys())
        if self._changes.keys() <= settled or edited == "recompute":
            return []
        before = self._history.state(plan.cells.keys, settled)
        stale = ~before.missing & self._history.state(plan.cells.keys, plan.outdated).missing
        if not stale.any():
            return []
        used = before.dependencies[stale]
        algorithms = plan.along("algorithm", plan.cells.places[stale])
        if edited is None:
            raise InputError(self._question(used, algorithms))
        numbers, first = np.unique(used, return_index=True)
        labels = np.array(list(plan.methods))[algorithms[first]]
        records = self._vouch_for(dict(zip(numbers.tolist(), labels.tolist(), strict=True)))
        for record in records:
            self._accepted[record["id"]] = [*self._accepted[record["id"]], record]
        still = self._find_changes()
        plan.outdated = sorted((settled - self._accepted.keys()) | still.keys())
        return records

    def _find_changes(self) -> dict[int, Changes]:
        """For each set that does not hold, what has changed in it or in the parts it includes."""
        direct = {number: self._changes_in(states) for number, states in self._accepted.items()}
        changes = {}
        for number, states in self._accepted.items():
            found = dict(direct[number])
            for part in states[0]["includes"]:
                found |= direct.get(part, {"": "the record of what was used is damaged"})
            if found:
                changes[number] = found
        return changes

    def _changes_in(self, states: list[Record]) -> Changes:
        differences = [
            {
                name: describe_change(name, before, self._now[name])
                for name, before in state["digests"].items()
                if before != self._now[name]
            }
            for state in states
        ]
        return differences[-1] if all(differences) else {}

    def _hides_cells(self) -> bool:
        if not self._changes:
            return False
        keys, state = self._plan.cells.keys, self._history.state
        return bool(np.any(~state(keys).missing & state(keys, self._changes).missing))

    def _vouch_for(self, labels: Mapping[int, str]) -> list[Record]:
        """Records by which these sets hold as things are now, and follow any new imports too."""
        records = {}
        foreseen = {label: self._sweep.foreseen_dependencies(label) for label in {*labels.values()}}
        for number, label in labels.items():
            for part in (number, *self._accepted[number][0]["includes"]):
                if part in self._accepted and self._changes_in(states := self._accepted[part]):
                    self._now = foreseen[label].digests | self._now
                    names = [*states[-1]["digests"], *foreseen[label].digests]
                    records[part] = states[-1] | {"digests": {n: self._now[n] for n in names}}
        return list(records.values())

    def _question(self, used: np.ndarray, algorithms: np.ndarray) -> str:
        touched: Counter[str] = Counter()
        for number, count in zip(*np.unique(used, return_counts=True), strict=True):
            touched.update(dict.fromkeys(self._changes[number].values(), int(count)))
        shown = [f"{text} ({_cells(n)})" for text, n in touched.most_common(_MOST_CHANGES_SHOWN)]
        if more := len(touched) - len(shown):
            shown.append(f"and {more:,} more")
        methods = list(self._plan.methods.values())
        references = sorted({methods[number].reference for number in np.unique(algorithms)})
        return (
            f"{' or '.join(references)} has been edited, or uses something that has, since "
            f"{len(used):,} of its cells {'was' if len(used) == 1 else 'were'} computed: "
            f"{'; '.join(shown)}. {_REMEDY}"
        )


def _move(history: History, keys: Keys, to: Keys | None = None, dependencies: int = 0) -> Record:
    """Give the stored rows of these sorted keys other keys. Without any, they are withdrawn."""
    return {
        "kind": "move",
        "runs": [run["id"] for run in history.runs],
        "keys": keys,
        "to": np.zeros(len(keys), KEY) if to is None else to.astype(KEY),
        "dependencies": dependencies,
    }


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * int(count != 1)}"
