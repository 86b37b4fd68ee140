"""Finding the function behind a method's name, and reading which parameters it takes."""

import inspect
import pathlib
import pkgutil
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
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
    def provided(self) -> frozenset[str]:
        return frozenset(self.signature.keys() & PROVIDED)

    @property
    def has_keywords(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self.signature.values())

    @property
    def takes_any(self) -> bool:
        """Whether its ``**keywords`` stand for whatever the spec has."""
        return self.has_keywords and not (self.declaration.settings or self.declaration.takes)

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
        filled = {*PROVIDED, *self.declaration.needs}
        return parameters | _keywords(p for p in self.signature.values() if p.name not in filled)

    @cached_property
    def problem_parameters(self) -> dict[str, inspect.Parameter]:
        parameters = _signature(self.problem.run).values()
        return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}


def load_methods(
    targets: Mapping[str, Any], shipped: ShippedModules, built_in: Mapping[str, str]
) -> dict[str, Method]:
    """The method for each label, and after them the stages that they need.

    The user's modules that they come from are added to ``shipped``. ``built_in`` has the import
    path of each built-in method.
    """
    among_fresh_modules = partial(shipped.importable, dict[str, ModuleType]())
    load = partial(
        _load, shipped=shipped, built_in=built_in, among_fresh_modules=among_fresh_modules
    )
    methods = {label: load(label, target) for label, target in targets.items()}
    labels = list(methods)
    for label in labels:  # It grows as stages are found.
        dependent = methods[label]
        for parameter in dependent.declaration.needs:
            with located(label), located(f"needs {parameter!r}"):
                stage_label, stage = _stage(dependent, parameter, methods, load)
            dependent.needs[parameter] = stage_label
            if stage_label not in methods:
                methods[stage_label] = stage
                labels.append(stage_label)
    try:
        TopologicalSorter({label: m.needs.values() for label, m in methods.items()}).prepare()
    except CycleError as error:
        raise InputError(f"stages form a cycle: {' needs '.join(error.args[1][::-1])}") from None
    return methods


def _load(
    label: str,
    target: Any,
    *,
    shipped: ShippedModules,
    built_in: Mapping[str, str],
    among_fresh_modules: Callable[[], AbstractContextManager[object]],
) -> Method:
    if not isinstance(target, str):
        if not callable(target):
            raise InputError(f"algorithm = {target!r}: it should be a name or a function")
        return Method(label, target)
    if target in built_in:
        return Method(target, pkgutil.resolve_name(built_in[target]), built_in[target])
    path = _import_path(target)
    imports = shipped.add(path.partition(":")[0])
    with among_fresh_modules(), _importing(path):
        function = pkgutil.resolve_name(path)
    if not callable(function):
        raise InputError(f"{path} is not a function")
    return Method(target, function, path, imports, among_fresh_modules)


def _stage(
    dependent: Method,
    parameter: str,
    methods: Mapping[str, Method],
    load: Callable[[str, Any], Method],
) -> tuple[str, Method]:
    """The stage that a parameter needs, under the label that it has in ``methods`` or a new one."""
    is_taken = dependent.has_keywords or parameter in _keywords(dependent.signature.values())
    if parameter in PROVIDED or not is_taken:
        raise InputError("the function should have a keyword parameter of that name")
    target = dependent.declaration.needs[parameter]
    if isinstance(target, str) and target in methods:
        return target, methods[target]
    target = _name_of(target, dependent) or target
    stage = load(label_of(target), target)
    if stage.import_path is None:  # A partial, say, that was made in its dependent's module.
        stage.among_its_modules = dependent.among_its_modules
    same = [label for label, method in methods.items() if method.function is stage.function]
    if len(same) > 1 and stage.reference not in same:
        raise InputError(f"that function is both {same[0]} and {same[1]}; name one of those labels")
    if not same and stage.reference in methods:
        raise InputError(
            f"two functions are called {stage.reference}; give each a label under algorithm"
        )
    return same[0] if len(same) == 1 else stage.reference, stage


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
