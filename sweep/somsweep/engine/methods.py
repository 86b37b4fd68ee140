"""Finding the function behind a method's name, and reading which parameters it takes."""

import inspect
import pathlib
import pkgutil
import sys
import typing
from collections import abc
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from somcore.errors import InputError, located, suggest
from somcore.settings import annotations_of
from somsweep.engine.shipping import ShippedModules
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
    needs: dict[str, str] = field(default_factory=dict)  # Per parameter, its stage's label.

    @property
    def built_in(self) -> bool:
        return self.import_path is not None and self.reference in METHODS

    @property
    def declaration(self) -> Declaration:
        return declaration_of(self.function)

    @property
    def problem(self) -> Problem[Any]:
        return problem_named(self.declaration.problem)

    @cached_property
    def signature(self) -> dict[str, inspect.Parameter]:
        return _signature(self.function)

    @cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        """The parameters that can be passed by name, and ``dataset`` however it is passed."""
        kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        return {n: p for n, p in self.signature.items() if p.kind in kinds or n == "dataset"}

    @cached_property
    def provided(self) -> frozenset[str]:
        return frozenset(self.signature.keys() & PROVIDED)

    @property
    def takes_dataset_by_position(self) -> bool:
        return any(
            p.name == "dataset" and p.kind is p.POSITIONAL_ONLY for p in self.keywords.values()
        )

    @property
    def has_keywords(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self.signature.values())

    def parameters_among(
        self, given: list[str], fixed: Mapping[str, Any]
    ) -> dict[str, inspect.Parameter]:
        """Those that a spec may set, which has the names ``given`` and the settings ``fixed``.

        Its ``**keywords`` stand for what it has declared, or else for whatever is given.
        """
        declared, kind = self.declaration, inspect.Parameter.KEYWORD_ONLY
        names = given if self.has_keywords and not declared.settings else []
        names = list(declared.takes(fixed)) if declared.takes else names
        parameters = dict.fromkeys(names, inspect.Parameter("any", kind))
        if estimator := declared.settings:
            defaults = inspect.signature(estimator).parameters
            parameters |= {
                name: inspect.Parameter(name, kind, default=defaults[name].default, annotation=hint)
                for name, hint in annotations_of(estimator).items()
                if name not in declared.without
            }
        parameters |= self.keywords
        return {n: p for n, p in parameters.items() if n not in ("spec_folder", *declared.needs)}

    @cached_property
    def problem_parameters(self) -> dict[str, inspect.Parameter]:
        parameters = _signature(self.problem.run).values()
        return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}


class Loader:
    """Finds methods, and adds the user's modules that they come from to ``shipped``.

    ``built_in`` has the import path of each built-in method.
    """

    def __init__(self, shipped: ShippedModules, built_in: Mapping[str, str]) -> None:
        self._shipped, self._built_in = shipped, built_in
        self._among_fresh_modules = partial(shipped.importable, dict[str, ModuleType]())

    def methods(self, targets: Mapping[str, Any]) -> dict[str, Method]:
        """The method for each label, and after them the stages that they need."""
        methods = {label: self._load(label, target) for label, target in targets.items()}
        waiting = list(methods)
        for label in waiting:  # It grows as stages are found.
            dependent = methods[label]
            for parameter in dependent.declaration.needs:
                with located(label), located(f"needs {parameter!r}"):
                    dependent.needs[parameter] = self._add_stage(dependent, parameter, methods)
            waiting += list(methods)[len(waiting) :]
        try:
            TopologicalSorter({label: m.needs.values() for label, m in methods.items()}).prepare()
        except CycleError as error:
            cycle = " needs ".join(error.args[1][::-1])
            raise InputError(f"stages form a cycle: {cycle}") from None
        return methods

    def _load(self, label: str, target: Any) -> Method:
        if callable(target):
            return Method(label, target)
        if not isinstance(target, str):
            raise InputError(f"{target!r} should be a method's name or a function")
        if path := self._built_in.get(target):
            return Method(target, pkgutil.resolve_name(path), path)
        path = _import_path(target)
        imports = self._shipped.add(path.partition(":")[0])
        try:
            with self._among_fresh_modules():
                function = pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
        if not callable(function):
            raise InputError(f"{path} is not a function")
        return Method(target, function, path, imports, self._among_fresh_modules)

    def _add_stage(self, dependent: Method, parameter: str, methods: dict[str, Method]) -> str:
        """The label of the stage that a parameter needs, which joins ``methods`` if it is new."""
        is_taken = dependent.has_keywords or parameter in dependent.keywords
        if parameter in PROVIDED or not is_taken:
            raise InputError("the function should have a keyword parameter of that name")
        target = dependent.declaration.needs[parameter]
        if isinstance(target, str) and target in methods:
            return target
        stage = self._load(label_of(target), _name_of(target, dependent) or target)
        if stage.import_path is None:  # A partial, say, that was made in its dependent's module.
            stage.among_its_modules = dependent.among_its_modules
        same = [label for label, method in methods.items() if method.function is stage.function]
        if len(same) == 1:
            return same[0]
        if same and stage.reference not in same:
            raise InputError(f"that function is both {same[0]} and {same[1]}; name one of those")
        if methods.setdefault(stage.reference, stage).function is not stage.function:
            raise InputError(
                f"two functions are called {stage.reference}; give each a label under algorithm"
            )
        return stage.reference


def _name_of(stage: Any, dependent: Method) -> str | None:
    """How a spec would name a stage's function: as built in, or by import, like its dependent."""
    path = f"{getattr(stage, '__module__', '')}:{getattr(stage, '__qualname__', '')}"
    with dependent.among_its_modules(), suppress(ValueError, ImportError, AttributeError):
        if pkgutil.resolve_name(path) is stage:
            built_in = next((name for name, at in METHODS.items() if at == path), None)
            return built_in or (path if dependent.import_path else None)
    return None


def label_of(target: Any) -> str:
    """What a name or a function is called on the ``algorithm`` axis."""
    function = getattr(target, "func", target)  # A partial goes by its function's name.
    return (
        target if isinstance(target, str) else getattr(function, "__name__", type(target).__name__)
    )


def _import_path(name: str) -> str:
    if ":" in name:
        module, _, function = name.partition(":")
        return f"{module.removesuffix('.py').replace('/', '.')}:{function}"
    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        hint = suggest(name, [*METHODS, *installed])
        raise InputError(f"unknown method {name!r} (your own is written module:function); {hint}")
    return installed[name]


def _signature(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """With their annotations evaluated. One that cannot be spoils none of the others."""
    missing: dict[str, Any] = {}
    while True:
        try:
            return dict(inspect.signature(function, locals=missing, eval_str=True).parameters)
        except Exception as error:
            if isinstance(error, NameError) and error.name and error.name not in missing:
                missing[error.name] = _USUAL_TYPES.get(error.name, _UnknownType)
            elif isinstance(error, NameError) and sys.version_info >= (3, 14):
                return _deferred_parameters(function)
            else:
                raise InputError(
                    f"cannot read {label_of(function)}'s parameters: {error}"
                ) from None


if sys.version_info >= (3, 14):
    from annotationlib import Format, ForwardRef

    def _deferred_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
        """Python defers annotations itself here, and looks up no ``locals`` for them."""
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = dict(signature.parameters)
        for name, parameter in parameters.items():
            if isinstance(reference := parameter.annotation, ForwardRef):
                annotation = reference.evaluate(locals=_USUAL_TYPES, format=Format.FORWARDREF)
                parameters[name] = parameter.replace(annotation=annotation)
        return parameters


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
