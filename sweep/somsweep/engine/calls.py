"""From a checked spec to the `Work` that workers are sent, with all that can be foreseen of it."""

import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from somcore.errors import InputError
from somsweep.digests import file_digest
from somsweep.engine.binding import paths_in
from somsweep.engine.checkpoints import Checkpoints
from somsweep.engine.fingerprints import Fingerprint, strings_in
from somsweep.engine.folder import Folder
from somsweep.engine.libraries import is_library_module, module_file
from somsweep.engine.observer import Watch
from somsweep.engine.parameters import BoundMethod
from somsweep.engine.prepare import Sweep
from somsweep.engine.provenance import (
    UNKNOWN,
    States,
    is_worth_watching,
    method_name,
    variable_names,
    variables_in,
)
from somsweep.engine.shipping import pickled_by_value
from somsweep.engine.sources import Source, module_source
from somsweep.engine.stages import related_stages
from somsweep.engine.work import Arguments, Call, Work

_IMPORTS_BY_NAME = (b"import_module", b"__import__")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]{1,63}")


class UserCode:
    """What one method runs of the user's: modules by their names, and live objects."""

    def __init__(self, bound: BoundMethod, sweep: Sweep, run: str) -> None:
        method, shipped = bound.method, sweep.shipped
        self._bound, self._run = bound, run
        self.imports = set(method.imports)
        if any(
            word in shipped.sources.get(m, b"") for m in self.imports for word in _IMPORTS_BY_NAME
        ):
            self.imports |= shipped.sources.keys()  # Another method may have loaded them first.
        self.modules = self.imports & shipped.sources.keys()
        self.by_value, self.sources = set[str](), dict[str, Source]()
        self.texts = {text for m in self.modules for text in strings_in(shipped.sources[m])}
        self._code = [shipped.sources[module] for module in self.modules]
        with method.among_its_modules():
            self.live = {} if method.import_path else self._states("", method.function)
            self.named = [
                (thing, self._states(f"{parameter}={label}", thing))
                for (parameter, label), thing in bound.named.items()
            ]

    def _states(self, label: str, thing: object) -> States:
        """Fingerprint the live function, or an object that is a label, and note what it reaches."""
        reference, states = self._bound.method.reference, {}
        # A declared version answers for the method's own code alone.
        code = self._bound.watches_code or bool(label)
        name = (label or reference).replace(" ", "_")
        found = Fingerprint(name, thing, code=code)
        for name, digests in found.digests.items():
            dependency = f"global {name} {reference} {label}".rstrip()
            kind = "code" if name in found.definitions and code and not label else "data"
            known = sorted(digest for digest in digests if digest)
            is_known = len(known) == len(digests)
            states[dependency] = (
                f"{kind} - {' '.join(known)}" if is_known else f"{UNKNOWN} {self._run}"
            )
            with suppress(KeyError, OSError, TypeError):  # It is data, or was typed at a prompt.
                if (definition := found.definitions[name]).__module__ in found.modules:
                    self.sources[dependency] = Source("", inspect.getsource(definition).encode())
                    self._code.append(self.sources[dependency].text)
        self.imports |= found.imports
        self.by_value |= found.modules
        self.texts |= found.texts
        self._code += [os.fsencode(text) for text in found.texts if "$" in text]
        return states

    def known(self) -> list[str]:
        """The dependencies that show without running it."""
        method = self._bound.method
        names = {method_name(method.reference), *self.live}
        names |= {f"import {module}" for module in self.imports if is_worth_watching(module)}
        module = (method.import_path or "").partition(":")[0]
        if is_worth_watching(module) and is_library_module(
            module, module_file(sys.modules.get(module))
        ):
            names.add(f"source {module}")
        variables = {variable for text in self._code for variable in variables_in(text)}
        variables |= set(filter(_VARIABLE_NAME.fullmatch, self.texts))  # For a copy of them all.
        return sorted({*names, *variable_names(variables, method.reference)})


def work_of(sweep: Sweep, folder: Folder, shared: Path | None) -> tuple[Work, dict[str, Source]]:
    """The work, and the user's source by the names of dependencies.

    ``shared`` is a folder that all workers can write to, if one is known.
    """
    run, plan, methods = uuid.uuid4().hex, sweep.plan, list(sweep.methods.values())
    code = [UserCode(bound, sweep, run) for bound in methods]
    by_value = {module for each in code for module in each.by_value}
    calls, stages = [], related_stages(plan)
    for number, (bound, own) in enumerate(zip(methods, code, strict=True)):
        method, watch = bound.method, None
        # A template's program is the user's. Other built-in methods declare all that they use.
        if not method.built_in or method.declaration.takes or method.needs:
            neighbours = [
                at
                for at, other in enumerate(code)
                if at == number or own.modules & other.modules or _share_data(bound, methods[at])
            ]
            watch = Watch(
                reference=method.reference,
                known=own.known(),
                code=bound.watches_code or method.built_in,
                texts=sorted(own.texts),
                neighbours=neighbours,
                stages=stages[number],
                hashed=_hashed_files(bound),
            )
        defaults = list(paths_in(bound.defaults.values()))
        arguments = Arguments(bound.settings, bound.axes, defaults, own.named)
        calls.append(
            Call(
                pickled=_pickled(bound, arguments, by_value),
                problem=method.declaration.problem,
                datasets=bound.dataset_keys,
                needs=list(method.needs),
                for_function=frozenset(
                    [*bound.function_parameters, *method.provided, *method.needs]
                ),
                for_problem=frozenset(method.problem_parameters),
                dataset_by_position=method.takes_dataset_by_position,
                conditions=bound.conditions(plan),
                built_in=method.import_path if method.built_in else None,
                watch=watch,
            )
        )
    live: States = {}
    for each in code:
        for states in (each.live, *(states for _, states in each.named)):
            live |= states
    script = [module_file(sys.modules["__main__"]) or ""] if "__main__" in by_value else []
    work = Work(
        run=run,
        axes=dict(zip(plan.axes, plan.shape, strict=True)),
        calls=calls,
        shipped=sweep.shipped,
        live=live,
        covered=[*sweep.shipped.files.values(), *map(os.path.abspath, script)],
        outputs=[str(path.absolute()) for path in (*folder.outputs, folder.path / ".somsweep-")],
        checkpoints=Checkpoints.of(folder.checkpoints.absolute(), shared),
        reserved=sweep.reserved,
        **sweep.limits.model_dump(),
    )
    return work, dict(_sources(sweep, code, by_value))


def _share_data(one: BoundMethod, other: BoundMethod) -> bool:
    """Whether both are the user's and get a dataset, on which they may leave each other values."""
    return all(each.uses_data and not each.method.built_in for each in (one, other))


def _pickled(bound: BoundMethod, arguments: Arguments, by_value: Iterable[str]) -> bytes:
    """The function, or its import path, with values that may be of the user's own classes."""
    method = bound.method
    try:
        with method.among_its_modules():
            return pickled_by_value((method.import_path or method.function, arguments), {*by_value})
    except (TypeError, NameError, pickle.PicklingError) as error:
        raise InputError(f"{method.reference} cannot be sent to workers: {error}") from None


def _sources(sweep: Sweep, code: list[UserCode], live: set[str]) -> Iterator[tuple[str, Source]]:
    for own in code:
        yield from own.sources.items()
    for module, text in sweep.shipped.sources.items():
        yield f"import {module}", module_source(module, sweep.shipped.files[module], text)
    for module in sorted(live - sweep.shipped.sources.keys()):
        file = module_file(sys.modules.get(module)) or ""
        if file.endswith(".py") and not is_library_module("", file):
            with suppress(OSError):
                yield f"live {module}", module_source(module, file, Path(file).read_bytes())


def _hashed_files(bound: BoundMethod) -> dict[str, str]:
    """The files that stand in cells' identities by their content."""
    columns: dict[str, Any] = {name: [v] for name, v in (bound.defaults | bound.settings).items()}
    for parameters in bound.axes.values():
        columns |= parameters
    annotated = (values for name, values in columns.items() if bound.is_annotated(name))
    paths = (path for values in annotated for path in paths_in(values) if isinstance(path, Path))
    return {os.path.normpath(path): file_digest(path) for path in paths if path.is_file()}
