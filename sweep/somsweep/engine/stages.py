"""Stages at run time: which cells need which, and how a stage's results reach those cells."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from somsweep.engine.history import History, State
from somsweep.engine.log import Frame
from somsweep.engine.packing import Layout, Role, Status, Values, pack
from somsweep.engine.plan import KEY, Indices, Mask, Plan
from somsweep.engine.provenance import MISSING, States, dependencies_record, id_of
from somsweep.engine.selection import Selection
from somsweep.engine.values import read_cell
from somsweep.engine.work import Answer, Batch, Outcome


def related_stages(plan: Plan) -> list[list[int]]:
    """For each method, those that it needs or that need it, directly or not."""
    number, before = {label: at for at, label in enumerate(plan.methods)}, dict[int, set[int]]()
    for label in plan.stages_first:
        direct = {number[stage] for stage in plan.methods[label].needs.values()}
        before[number[label]] = direct.union(*(before[stage] for stage in direct))
    return [
        [other for other in before if other in before[at] or at in before[other]]
        for at in number.values()
    ]


class Stages:
    """The stage cells that each cell of a plan needs, and where their results lie in the log."""

    def __init__(self, plan: Plan, log: Path) -> None:
        self._plan, self._log = plan, log
        widest = max(len(method.needs) for method in plan.methods.values())
        # Shape (cells, widest), in the order of each method's parameters, and padded with -1.
        self.needs: NDArray[np.int32] = np.full((len(plan.cells), widest), -1, np.int32)
        self.depth = np.zeros(len(plan.cells), np.int8)  # How many stages in a row come before.
        self._dependents: list[Indices] = []  # Of each method that has stages, its stages first.
        algorithms = plan.along("algorithm", plan.cells.places) if widest else None
        for label in (label for label in plan.stages_first if plan.methods[label].needs):
            cells = np.flatnonzero(algorithms == list(plan.methods).index(label))
            self._dependents.append(cells)
            for column, needed in enumerate(plan.needed(cells).values()):
                self.needs[cells, column] = needed
                self.depth[cells] = np.maximum(self.depth[cells], self.depth[needed] + 1)
        self.cells: Indices = np.unique(self.needs[self.needs >= 0]).astype(np.intp)
        self._stored: dict[int, tuple[Frame, int, str]] = {}  # Each one's batch, row and run.

    def selected(self, selection: Selection) -> Mask:
        """The cells at these labels. A stage that lacks one of their axes is not among them."""
        plan, chosen = self._plan, self._plan.positions(selection)
        within = plan.cells_within(chosen)
        algorithms = plan.along("algorithm", plan.cells.places[self.cells])
        for number, method in enumerate(plan.methods.values()):
            lacks_axis = "algorithm" not in chosen and chosen.keys() - method.axes.keys()
            if method.only_stage and lacks_axis:
                within[self.cells[algorithms == number]] = False
        return within

    def with_needed(self, cells: Mask) -> Mask:
        """These cells and all the stage cells that they need, directly or not."""
        cells = np.append(cells, False)
        for dependents in reversed(self._dependents):
            cells[self.needs[dependents[cells[dependents]]]] = True
        return cells[:-1]

    def with_dependents(self, cells: Mask) -> Mask:
        """These cells and all that need them, directly or not."""
        cells = np.append(cells, False)
        for dependents in self._dependents:
            cells[dependents] |= cells[self.needs[dependents]].any(axis=1)
        return cells[:-1]

    def find_stored(self, history: History, state: State) -> None:
        """Take the stage cells' results from the rows that a state of the history shows."""
        self._stored = {}
        for cell in self.cells[~state.missing[self.cells]].tolist():
            batch = history.batches[state.batch[cell]]
            self._stored[cell] = batch.frame, int(state.row[cell]), batch.run

    def note_stored(self, cells: Indices, frame: Frame, run: str) -> None:
        """These are the rows of a batch that has just been logged."""
        for row in np.flatnonzero(np.isin(cells, self.cells)).tolist():
            self._stored[int(cells[row])] = frame, row, run

    def name(self, cell: int) -> str:
        """Of the dependency on a stage cell."""
        return f"stage {self._plan.cells.keys[cell].ljust(KEY.itemsize, bytes(1)).hex()}"

    def state(self, cell: int, *, by_content: bool) -> str:
        """The run that stored a stage cell, if any did, and maybe a digest of its results."""
        if cell not in self._stored:
            return MISSING
        digest = f" {_digest(self._results(cell))}" if by_content else ""
        return f"stage {self._stored[cell][2]}{digest}"

    def pickled(self, cell: int) -> bytes:
        """For a runner: a stage cell's results, and the dependency on them."""
        values = self._results(cell)
        states: States = {self.name(cell): f"stage {self._stored[cell][2]} {_digest(values)}"}
        return pickle.dumps((values, states), pickle.HIGHEST_PROTOCOL)

    def pass_on_failures(self, batch: Batch, state: State) -> Answer:
        """For cells that cannot run: each ends as the stage cell that stands in its way did."""
        plan, outcomes, records = self._plan, list[Outcome](), {}
        references = [method.reference for method in plan.methods.values()]
        algorithms = plan.along("algorithm", batch.places).tolist()
        for algorithm, needs in zip(algorithms, batch.needs.tolist(), strict=True):
            stage = next(cell for cell in needs if state.status[cell] != Status.DONE)
            name = plan.axes["algorithm"][plan.along("algorithm", plan.cells.places[stage])]
            status, number = state.status[stage], 0
            ending = "was refused" if status == Status.NOT_APPLICABLE else "failed"
            if status == Status.NOT_APPLICABLE:  # That is never retried, unless the stage changes.
                used = {self.name(stage): f"stage {self._stored[stage][2]}"}
                number = id_of(references[algorithm], used)
                records[number] = dependencies_record(number, references[algorithm], used, "system")
            reason = f"its stage {name} {ending}: {state.reason[stage]}"
            outcomes.append((status, 0.0, reason, {}, number, 0))
        return Answer.of(outcomes, records.values())

    def _results(self, cell: int) -> Values:
        values = read_cell(self._log, *self._stored[cell][:2]).items()
        return {
            key: v for key, v in values if not (isinstance(key, Layout) and key.role == Role.NOTE)
        }


def _digest(values: Values) -> str:
    return hashlib.sha256(pack([values])["body"]).hexdigest()[:32]
