"""What a worker needs to call one method, and the dependencies that can be told beforehand."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from somsweep.digests import file_digest
from somsweep.engine.dependencies.surroundings import is_worth_watching, method_name
from somsweep.engine.planning.parameters import BoundMethod
from somsweep.engine.usercode.methods import Method
from somsweep.engine.worker.arguments import Arguments, paths_in
from somsweep.engine.worker.cell_calls import Call, Watch


def call_of(bound: BoundMethod) -> Call:
    method, watch = bound.method, None
    if not method.built_in:
        known = foreseen_names(method) - {f"import {name}" for name in method.imports}
        if bound.watches_code and (module := method.installed_module):
            known |= {f"import {module.partition('.')[0]}", f"source {module}"}
        watch = Watch(method_name(method.reference), sorted(known), bound.watches_code)
    arguments = Arguments(
        settings=bound.settings,
        axes=bound.axes,
        defaults=list(paths_in(bound.defaults.values())),
        hashed=_hashed_files(bound) if watch else {},
    )
    return Call(
        pickled=method.pickled_with(arguments),
        problem=method.declaration.problem,
        datasets=bound.dataset_keys,
        for_function=frozenset(bound.function_parameters) | method.provided,
        for_problem=frozenset(method.problem_parameters),
        built_in=method.import_path if method.built_in else None,
        watch=watch,
    )


def foreseen_names(method: Method) -> set[str]:
    """The dependencies that show without running it."""
    modules = method.contents.libraries if method.contents else method.imports
    names = {f"import {module}" for module in modules if is_worth_watching(module)}
    if method.contents:
        names.add(f"function {method.reference}")
    return names | {method_name(method.reference)}


def _hashed_files(bound: BoundMethod) -> dict[str, str]:
    """The files that stand in cells' identities by their content."""
    columns: dict[str, Iterable[Any]] = {
        n: [v] for n, v in (bound.defaults | bound.settings).items()
    }
    for parameters in bound.axes.values():
        columns |= parameters
    annotated = (values for name, values in columns.items() if bound.is_annotated(name))
    paths = (path for values in annotated for path in paths_in(values) if isinstance(path, Path))
    return {str(path): file_digest(path) for path in paths if path.is_file()}
