"""Finding the function behind a method's name, and reading which parameters it takes."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import NoneType
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import to_jsonable_python

from somcore.errors import InputError, suggest
from somcore.settings import annotations_of, check_setting
from somsweep.engine.usercode.live_functions import LiveFunction
from somsweep.engine.usercode.shipped_modules import Sources
from somsweep.methods.registry import METHODS
from somsweep.problems.registry import PROBLEMS
from somsweep.protocol import Declaration, Problem, declaration_of

ENTRY_POINTS = "somsweep.methods"
REQUIRED = inspect.Parameter.empty
PROVIDED = ("dataset", "spec_folder")  # Parameters that the engine fills, never the spec.


@dataclass
class Method:
    reference: str  # What identifies it: its name, ``module:function``, or a callable's label.
    shipped: str | bytes  # How a worker gets it: a name to import, or a pickle.
    declaration: Declaration
    source: str | None
    parameters: dict[str, inspect.Parameter]  # The function's own.
    takes_any: bool
    provided: frozenset[str]  # Those of `PROVIDED` that it names.

    @property
    def problem(self) -> Problem[Any]:
        return problem_named(self.declaration.problem)

    @cached_property
    def problem_parameters(self) -> dict[str, inspect.Parameter]:
        parameters = _signature(self.problem.run).items()
        return {name: own for name, own in parameters if own.kind is own.KEYWORD_ONLY}

    @staticmethod
    def check(parameter: inspect.Parameter, values: list[Any], folder: Path) -> list[Any]:
        """Values as the function will get them; the same list if its annotation says nothing."""
        if parameter.annotation not in (REQUIRED, Any):
            with suppress(PydanticUserError):  # Pydantic cannot judge every user's annotation.
                checked = (check_setting(parameter.name, v, parameter.annotation) for v in values)
                return [(folder / v).absolute() if isinstance(v, Path) else v for v in checked]
        return values


@cache
def problem_named(name: str) -> Problem[Any]:
    if name not in PROBLEMS:
        raise InputError(f"there is no problem {name!r}; {suggest(name, PROBLEMS)}")
    return pkgutil.resolve_name(PROBLEMS[name])()


def load_methods(targets: Mapping[str, Any], folder: Path) -> tuple[dict[str, Method], Sources]:
    """The method for each label, with the user's modules that they need."""
    sources = Sources()
    paths = {target: _import_path(target) for target in targets.values() if isinstance(target, str)}
    fingerprints = {
        target: sources.add(path.partition(":")[0], folder)
        for target, path in paths.items()
        if target not in METHODS
    }
    methods = {}
    with sources.installed():
        for label, target in targets.items():
            if isinstance(target, str):
                path = paths[target]
                methods[label] = _method(target, _import(path), path, fingerprints.get(target))
            elif callable(target):
                live = LiveFunction(target)
                try:
                    methods[label] = _method(label, target, live.pickled(), live.fingerprint)
                except TypeError as error:
                    raise InputError(f"{label} cannot be sent to workers: {error}") from None
            else:
                raise InputError(f"algorithm = {target!r}: it should be a name or a function")
    return methods, sources


def canonical(value: Any) -> Any:
    """A value as plain data for a cell's identity: 3.0 is 3, and a file is its content."""
    if type(value) in (int, str, bool, NoneType):
        return value
    match value:
        case float():
            return int(value) if value.is_integer() else float(value)
        case list() | tuple():
            return [canonical(item) for item in value]
        case set() | frozenset():
            return sorted(map(canonical, value), key=repr)
        case dict():
            return {str(key): canonical(item) for key, item in value.items()}
        case Path() if value.is_file():
            return f"sha256:{file_digest(value)}"
    # Only a default can be an arbitrary object, and the function's fingerprint covers those.
    return canonical(to_jsonable_python(value, fallback=lambda other: type(other).__name__))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _import_path(name: str) -> str:
    if name in METHODS:
        return METHODS[name]
    if ":" in name:
        module, _, function = name.partition(":")
        return f"{module.removesuffix('.py').replace('/', '.')}:{function}"
    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        hint = suggest(name, [*METHODS, *installed])
        raise InputError(f"unknown method {name!r} (your own is written module:function); {hint}")
    return installed[name]


def _import(path: str) -> Callable[..., Any]:
    try:
        function = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{path} is not a function")
    return function


def _signature(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function, eval_str=True).parameters
    except NameError:  # Annotations that are imported for type checkers only.
        parameters = inspect.signature(function).parameters.items()
        return {name: parameter.replace(annotation=Any) for name, parameter in parameters}


def _method(
    reference: str, function: Callable[..., Any], shipped: str | bytes, source: str | None
) -> Method:
    declaration, signature = declaration_of(function), dict(_signature(function))
    provided = frozenset(name for name in PROVIDED if signature.pop(name, None))
    kinds = {parameter.kind for parameter in signature.values()}
    parameters = _keywords(signature.values())
    if estimator := declaration.settings:
        defaults, kind = inspect.signature(estimator).parameters, inspect.Parameter.KEYWORD_ONLY
        parameters = {
            name: inspect.Parameter(name, kind, default=defaults[name].default, annotation=own)
            for name, own in annotations_of(estimator).items()
            if name not in declaration.without
        } | parameters
    return Method(
        reference=reference,
        shipped=shipped,
        declaration=declaration,
        source=source if declaration.version is None else None,
        parameters=parameters,
        takes_any=inspect.Parameter.VAR_KEYWORD in kinds and not (estimator or declaration.takes),
        provided=provided,
    )


def _keywords(parameters: Iterable[inspect.Parameter]) -> dict[str, inspect.Parameter]:
    return {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
