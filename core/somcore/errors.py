"""The errors that bad or unsuitable input causes, as opposed to bugs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file or setting is wrong. The message is one line that names the place and the cause.

    It is a `ValueError`. Commands print the message, without a traceback, and exit with status 2.

    Examples
    --------
    >>> import somcore
    >>> try:
    ...     somcore.random_matrix(width=0)
    ... except somcore.InputError as error:
    ...     print(error)
    a matrix needs a positive width and a conservation from 0.25 to 1
    """


class Refused(InputError):
    """The input is valid, but this method cannot work on it, so trying again is pointless.

    A sweep records such a cell as not applicable, with the message, and not as failed.

    Examples
    --------
    >>> import somcore
    >>> try:
    ...     somcore.Kmers(["ACGTACGT"], k=12)
    ... except somcore.Refused as error:
    ...     print(error)
    no sequence has 12 letters of ACGT in a row
    """


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place`` before the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """End a message about a misspelt ``word`` with the nearest choice, or else with all."""
    choices = sorted(choices)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    shown = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return f"choose from {shown}" if choices else "there is none to choose from"
