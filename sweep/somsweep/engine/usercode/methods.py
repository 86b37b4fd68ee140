"""Finding the function behind a method's name, and reading which parameters it takes."""

import inspect
import pathlib
import pickle
import pkgutil
import sys
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from somcore.errors import InputError, suggest
from somcore.settings import annotations_of
from somsweep.engine.usercode.contents import Contents, module_file
from somsweep.engine.usercode.libraries import is_library_module
from somsweep.engine.usercode.live_functions import pickled_by_value
from somsweep.engine.usercode.shipped_modules import ShippedModules
from somsweep.methods.registry import METHODS
from somsweep.problems.registry import problem_named
from somsweep.protocol import Declaration, Problem, declaration_of

ENTRY_POINTS = "somsweep.methods"
REQUIRED = inspect.Parameter.empty
PROVIDED = ("dataset", "spec_folder")  # Parameters that the engine fills, never the spec.

# Names that annotations often use although they are imported for type checkers only.
_USUAL_TYPES = vars(typing) | vars(abc) | {"Path": pathlib.Path, "pathlib": pathlib}


@dataclass
class Method:
    """A function to sweep, as the driver knows it."""

    reference: str  # What identifies it: its name, ``module:function``, or a callable's label.
    function: Callable[..., Any]
    import_path: str | None = None  # None for a function that was handed over live.
    imports: set[str] = field(default_factory=set)  # The modules that it plainly needs.
    # While this is entered, Python's modules are the ones that the function came from.
    among_its_modules: Callable[[], AbstractContextManager[object]] = nullcontext

    @property
    def built_in(self) -> bool:
        return self.import_path is not None and self.reference in METHODS

    @property
    def installed_module(self) -> str | None:
        """The module that a named function comes from, if that is a library's."""
        module = (self.import_path or "").partition(":")[0]
        return module if is_library_module(module, module_file(sys.modules.get(module))) else None

    @property
    def declaration(self) -> Declaration:
        return declaration_of(self.function)

    @property
    def problem(self) -> Problem[Any]:
        return problem_named(self.declaration.problem)

    @cached_property
    def contents(self) -> Contents | None:
        """Of a live function, all that travels with it."""
        return None if self.import_path else Contents(self.function)

    @cached_property
    def signature(self) -> dict[str, inspect.Parameter]:
        return _signature(self.function)

    @cached_property
    def provided(self) -> frozenset[str]:
        return frozenset(self.signature.keys() & PROVIDED)

    @property
    def takes_any(self) -> bool:
        """Whether its ``**keywords`` stand for whatever the spec has."""
        has_keywords = any(p.kind is p.VAR_KEYWORD for p in self.signature.values())
        return has_keywords and not (self.declaration.settings or self.declaration.takes)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Those that a spec may set: the function's, and its estimator's."""
        parameters = {}
        if estimator := self.declaration.settings:
            defaults, kind = inspect.signature(estimator).parameters, inspect.Parameter.KEYWORD_ONLY
            parameters = {
                name: inspect.Parameter(name, kind, default=defaults[name].default, annotation=hint)
                for name, hint in annotations_of(estimator).items()
                if name not in self.declaration.without
            }
        return parameters | _keywords(p for p in self.signature.values() if p.name not in PROVIDED)

    @cached_property
    def problem_parameters(self) -> dict[str, inspect.Parameter]:
        parameters = _signature(self.problem.run).values()
        return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}

    def pickled_with(self, arguments: object) -> bytes:
        """The function, or its import path, with values that may be of the user's own classes."""
        by_value = self.contents.modules if self.contents else ()
        try:
            with self.among_its_modules():
                return pickled_by_value((self.import_path or self.function, arguments), by_value)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{self.reference} cannot be sent to workers: {error}") from None


def load_methods(targets: Mapping[str, Any], shipped: ShippedModules) -> dict[str, Method]:
    """The method for each label. The user's modules that they need are added to ``shipped``."""
    named = {target for target in targets.values() if isinstance(target, str)}
    paths = {name: _import_path(name) for name in sorted(named - METHODS.keys())}
    imports = {name: shipped.add(path.partition(":")[0]) for name, path in paths.items()}
    among_fresh_modules = partial(shipped.importable, dict[str, ModuleType]())
    methods = {}
    for label, target in targets.items():
        if not isinstance(target, str):
            if not callable(target):
                raise InputError(f"algorithm = {target!r}: it should be a name or a function")
            methods[label] = Method(label, target)
        elif target in METHODS:
            methods[label] = Method(target, pkgutil.resolve_name(METHODS[target]), METHODS[target])
        else:
            path = paths[target]
            with among_fresh_modules(), _importing(path):
                function = pkgutil.resolve_name(path)
            if not callable(function):
                raise InputError(f"{path} is not a function")
            methods[label] = Method(target, function, path, imports[target], among_fresh_modules)
    return methods


def _import_path(name: str) -> str:
    if ":" in name:
        module, _, function = name.partition(":")
        return f"{module.removesuffix('.py').replace('/', '.')}:{function}"
    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        hint = suggest(name, [*METHODS, *installed])
        raise InputError(f"unknown method {name!r} (your own is written module:function); {hint}")
    return installed[name]


@contextmanager
def _importing(path: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error


def _signature(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Its parameters, with annotations evaluated. One that cannot be spoils none of the others."""
    missing: dict[str, Any] = {}
    while True:
        try:
            return dict(inspect.signature(function, locals=missing, eval_str=True).parameters)
        except NameError as error:
            if not error.name or error.name in missing:
                raise
            missing[error.name] = _USUAL_TYPES.get(error.name, _UnknownType)


class _Absorbing(type):
    """Lets ``np.typing.NDArray[float]`` be evaluated where ``np`` stands for an unknown type."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, parameters: object) -> type:
        return cls


class _UnknownType(metaclass=_Absorbing):
    """Pydantic cannot check values against it, so they are passed as they are."""


def _keywords(parameters: Iterable[inspect.Parameter]) -> dict[str, inspect.Parameter]:
    return {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
