"""Settings are declared once, as annotated fields, and checked from those annotations.

A sweep reads the same annotations, so a spec is checked before any estimator is built.
"""

import dataclasses
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Self, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from somcore.errors import InputError, suggest

MAX_NODES = 10_000


def map_shape(size: object) -> tuple[int, int]:
    """Rows and columns of a map size written as ``"10x15"``, ``(10, 15)`` or ``10``."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX*\N{MULTIPLICATION SIGN}]\s*(\d+)\s*)?", text)
    if not match:
        raise InputError("a map size is written as rows x columns, such as '10x10'")
    rows, columns = int(match[1]), int(match[2] or match[1])
    if not 1 <= rows * columns <= MAX_NODES:
        raise InputError(f"a map has from 1 to {MAX_NODES:,} nodes")
    return rows, columns


MapSize = Annotated[str, BeforeValidator(lambda size: "{}x{}".format(*map_shape(size)))]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


@dataclasses.dataclass(frozen=True)
class DefaultFrom:
    """In an `Annotated` setting: its default stands for ``rule`` applied to another ``setting``.

    A sweep identifies a cell by that value, so stored cells are reused just where it is the same.
    """

    setting: str
    rule: Callable[[Any], Any]


class AddedLater:
    """In an `Annotated` setting: at its default, the method does what it did before it had it.

    A sweep then leaves the setting out of a cell's identity, so stored cells stay valid.
    """


def explain(error: ValidationError) -> str:
    """Pydantic's first error, worded to follow a setting's name and value."""
    message = error.errors()[0]["msg"].removeprefix("Value error, ")
    return message.replace("Input should", "it should")


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config={"allow_inf_nan": False})


def check_setting(name: str, value: object, annotation: Any) -> Any:
    """The canonical form of ``value`` under ``annotation``, or an `InputError` naming it."""
    try:
        checked = _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name} = {value!r}: {explain(error)}") from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise InputError(f"{name} = {value!r}: it should be a number")
    return checked


_type_hints: Callable[..., dict[str, Any]] = cache(get_type_hints)


def annotations_of(estimator: type) -> dict[str, Any]:
    """Each setting of an estimator class, with its annotation."""
    hints = _type_hints(estimator, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(estimator) if field.init}


@dataclasses.dataclass(kw_only=True)
class Estimator:
    """The base of all estimators, which follow scikit-learn's conventions.

    A subclass is a dataclass whose annotated fields are its settings. Its ``fit`` does the work and
    leaves the results in attributes that end in ``_``.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from somcore import Estimator
    >>> @dataclass(kw_only=True)
    ... class Smoother(Estimator):
    ...     window: int = 3
    >>> Smoother().set_params(window=5).get_params()
    {'window': 5}
    >>> Smoother(window=2.5).check()
    Traceback (most recent call last):
    somcore.errors.InputError: window = 2.5: it should be a valid integer...
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's settings.

        Parameters
        ----------
        deep
            Has no effect, since no setting is an estimator. Scikit-learn passes it.

        Returns
        -------
        dict
            Each setting's value, by name.
        """
        return {name: getattr(self, name) for name in annotations_of(type(self))}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, and return the estimator.

        Parameters
        ----------
        **settings
            New values, by name. They are checked by `check`, not here.
        """
        known = annotations_of(type(self))
        for name, value in settings.items():
            if name not in known:
                raise InputError(f"no setting {name!r}; {suggest(name, known)}")
            setattr(self, name, value)
        return self

    def check(self) -> None:
        """Raise `InputError` for a wrong setting, and convert the others to their declared types.

        ``fit`` starts with this. A subclass extends it with rules that join several settings.
        """
        for name, annotation in annotations_of(type(self)).items():
            setattr(self, name, check_setting(name, getattr(self, name), annotation))
