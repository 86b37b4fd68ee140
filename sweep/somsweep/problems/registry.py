"""Where the problems live. Each is imported only when a method of a spec belongs to it."""

import pkgutil
from functools import cache
from typing import Any

from somcore.errors import InputError, suggest
from somsweep.protocol import Problem

PROBLEMS = {
    "plain": "somsweep.problems.plain:Plain",
    "motifs": "somsweep.problems.motifs:Motifs",
    "families": "somsweep.problems.families:Families",
}
# The dimension of a problem's results whose first item is the one that a user gets.
RANKED_DIMENSIONS = {"motifs": "candidate"}


@cache
def problem_named(name: str) -> Problem[Any]:
    if name not in PROBLEMS:
        raise InputError(f"there is no problem {name!r}; {suggest(name, PROBLEMS)}")
    return pkgutil.resolve_name(PROBLEMS[name])()
