"""The command line that is being carried out, so that a page can say how it was made."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_ARGUMENTS: ContextVar[Sequence[str] | None] = ContextVar("arguments", default=None)


@contextmanager
def recording(arguments: Sequence[str]) -> Iterator[None]:
    token = _ARGUMENTS.set(tuple(arguments))
    try:
        yield
    finally:
        _ARGUMENTS.reset(token)


def invocation(function: str) -> str:
    """The command as it could be typed again or, from Python, the name of the ``function``."""
    arguments = _ARGUMENTS.get()
    if arguments is None:
        return f"somsweep.{function}(...)  # Called from Python."
    return shlex.join(["somsweep", *arguments])
