"""Keeping a merge from mixing results of different code or data."""

import logging
from collections import defaultdict

from somsweep.engine.dependencies.surroundings import is_version
from somsweep.engine.history import History
from somsweep.engine.log import Record
from somsweep.engine.plan import Plan

logger = logging.getLogger(__name__)


class Agreement:
    """Takes in folders one by one. Where they disagree, the earlier one's cells stay in sight."""

    def __init__(self) -> None:
        self._states: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._all: set[int] = set()
        self._in_sight: set[int] = set()
        self._disputed: set[str] = set()
        self._libraries: set[str] = set()

    def add(self, plan: Plan, history: History) -> None:
        self._all |= history.dependencies.keys()
        current = {n: history.dependencies[n] for n in history.dependencies.keys() - plan.outdated}
        disputed = set()
        for number, states in current.items():
            if all(differences := list(map(self._differences, states))):
                disputed.add(number)
                self._disputed |= differences[-1]
        for number, states in current.items():
            if disputed.isdisjoint([number, *states[0]["includes"]]):
                self._in_sight.add(number)
                for state in states:
                    for name, digest in state["digests"].items():
                        self._states[_method_of(state), name].add(digest)

    def outdated(self) -> list[int]:
        """The dependencies whose cells the merged cube leaves out. It says why."""
        if self._disputed:
            logger.warning(
                "These folders were computed with different code or data (%s), so the cube leaves "
                "out the cells that disagree with the first. Every cell is kept in the log.",
                ", ".join(sorted(name.partition(" ")[2] for name in self._disputed)),
            )
        if self._libraries:
            logger.warning(
                "These folders were computed with different versions of %s.",
                ", ".join(sorted(self._libraries)),
            )
        return sorted(self._all - self._in_sight)

    def _differences(self, state: Record) -> set[str]:
        """Libraries are only noted: machines seldom agree on them, and a merge unites machines."""
        names, method = set(), _method_of(state)
        for name, digest in state["digests"].items():
            if digest not in self._states.get((method, name), {digest}):
                if is_version(digest):
                    self._libraries.add(name.partition(" ")[2])
                else:
                    names.add(name)
        return names


def _method_of(state: Record) -> str:
    return next(name for name in state["digests"] if name.startswith("method "))
