"""Settling each method's version: asking outside programs, and noticing edits to users' code."""

from typing import Literal

from somcore.errors import InputError, located
from somsweep.engine.plan import Plan
from somsweep.engine.pools.base import Pool
from somsweep.engine.store.history import History

Edited = Literal["keep", "recompute"]


def ask_programs(plan: Plan, pool: Pool) -> None:
    for algorithm, (label, method) in enumerate(plan.methods.items()):
        if not method.version:
            with located(label):
                method.version = pool.program_version(algorithm)


def settle_edits(plan: Plan, history: History, edited: Edited | None) -> None:
    """A user's code is its own version, unless they have said that an edit changes no result."""
    watched = [method for method in plan.methods.values() if method.source]
    if not watched:
        return
    finished = history.totals()
    earlier = [method for record in history.plans for method in record["sources"]]
    for method in watched:
        own = [
            (source, version)
            for reference, source, version in earlier
            if reference == method.reference and f"{reference} {version}" in finished
        ]
        if edited == "recompute" or not own:
            continue
        if method.source in dict(own):
            method.version = dict(own)[method.source]
        elif edited == "keep":
            method.version = own[-1][1]
        else:
            raise InputError(
                f"{method.reference} has been edited since its cells were computed. If its results "
                "are the same, add --edited keep; if not, --edited recompute (from Python, "
                'edited="keep" or "recompute"). The old cells stay in the log either way'
            )
