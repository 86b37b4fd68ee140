"""Reading a spec: its sections, and the datasets that its patterns stand for."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path, PurePath
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ByteSize, Field, PositiveFloat, ValidationError

from somcore.errors import InputError, located, suggest
from somcore.settings import explain
from somsweep.problems.directions import Direction

Model = TypeVar("Model", bound=BaseModel)
SpecSource = str | PathLike[str] | Mapping[str, Any]

_TYPING_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "; use straight quotes",
    "\xa0": "; use ordinary spaces, not non-breaking ones",
    r"\\": "; write paths with /",
    r"=[\s\[]*\d*[A-Za-z]": '; put text in quotes, as in "10x10"',
}


def _devices(gpus: float) -> float:
    if gpus > 1 and gpus % 1:
        raise InputError("it should be a whole number, or a share of one device such as 0.25")
    return gpus if gpus % 1 else int(gpus)


class Limits(BaseModel, extra="forbid"):
    """What one cell may use. One that passes its time or memory is stopped and marked failed."""

    seconds: PositiveFloat | None = None
    memory: ByteSize | None = None
    cores: Annotated[int, Field(ge=1, le=1024, strict=True)] = 1
    gpus: Annotated[float, Field(ge=0, le=1024, strict=True), AfterValidator(_devices)] = 0


class Spec(BaseModel, extra="forbid"):
    paths: dict[str, Path] = {}
    datasets: dict[str, dict[str, Any]] = {}
    axes: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    exclude: list[dict[str, Any]] = []
    metrics: dict[str, Direction] = {}
    limits: Limits = Limits()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(error.strerror) from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        hint = next((hint for mark, hint in _TYPING_HINTS.items() if re.search(mark, line)), "")
        raise InputError(f"this is not valid TOML: {error}{hint}") from None


def validated(model: type[Model], values: Mapping[str, Any], **context: Any) -> Model:
    """``values`` as a ``model``, or an `InputError` that names the first key at fault."""
    try:
        return model.model_validate(values, context=context)
    except ValidationError as error:
        faults = error.errors()
        for fault in faults:  # A misspelt key also leaves one missing; the spelling is the cause.
            if fault["type"] == "extra_forbidden":
                *tables, key = map(str, fault["loc"])
                for table in tables:
                    model = model.model_fields[table].annotation  # type: ignore[assignment]
                hint = suggest(key, model.model_fields)
                raise InputError(f"unknown key {key!r}; {hint}") from None
        key = ".".join(map(str, faults[0]["loc"]))
        if faults[0]["type"] == "missing":
            raise InputError(f"the key {key!r} is missing") from None
        raise InputError(f"{key}: {explain(error)}".removeprefix(": ")) from None


def read_spec(source: SpecSource, paths: Mapping[str, Any]) -> tuple[Spec, Path]:
    """The spec, with a dataset for each file of a pattern, and the folder its paths start from."""
    if isinstance(source, Mapping):
        spec, folder = validated(Spec, source), Path()
    else:
        spec, folder = validated(Spec, read_toml(Path(source))), Path(source).parent
    for name, path in paths.items():
        if name not in spec.paths:
            raise InputError(f"[paths] has no {name!r}; {suggest(name, spec.paths)}")
        spec.paths[name] = Path(path).expanduser().absolute()
    datasets: dict[str, dict[str, Any]] = {}
    for title, entry in spec.datasets.items():
        with located(f"[datasets.{title}]"):
            for name, expanded in _expand(title, entry, spec.paths, folder):
                if datasets.setdefault(name, expanded) is not expanded:
                    raise InputError(f"two datasets would be named {name!r}")
    spec.datasets = datasets
    return spec, folder


def _expand(
    title: str, entry: dict[str, Any], paths: Mapping[str, Path], folder: Path
) -> Iterator[tuple[str, dict[str, Any]]]:
    key = next((key for key, value in entry.items() if _is_pattern(value)), None)
    if key is None:
        yield title, _filled(entry, paths)
        return
    escaped = {name: glob.escape(str(path)) for name, path in paths.items()}
    pattern = os.path.expanduser(_filled(entry, escaped)[key])  # noqa: PTH111 (keeps a last /)
    files = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not files:
        raise InputError(f"{key}: no file matches {folder / pattern}")
    for file in files:
        name = _name(PurePath(file), PurePath(pattern))
        yield f"{title}/{name}", _filled(entry, {**paths, "name": name}) | {key: file}


def _is_pattern(value: object) -> bool:
    return isinstance(value, str) and bool(re.search(r"[*?]", value))


def _filled(entry: dict[str, Any], names: Mapping[str, object]) -> dict[str, Any]:
    def fill(text: str) -> str:
        return re.sub(r"\{([\w-]+)\}", lambda match: str(names.get(match[1], match[0])), text)

    return {key: fill(value) if isinstance(value, str) else value for key, value in entry.items()}


def _name(file: PurePath, pattern: PurePath) -> str:
    """The parts of a path that hold wildcards, less the extension that the pattern spells out."""
    parts, wildcards = [], list(pattern.parts)
    if "**" in wildcards:  # It stands for all the folders up to the parts after the last one.
        first, after = wildcards.index("**"), wildcards[::-1].index("**")
        wildcards[first : len(wildcards) - after] = ["*"] * (len(file.parts) - first - after)
    for part, wildcard in zip(file.parts, wildcards, strict=True):
        if _is_pattern(wildcard):
            extension = re.search(r"\.[^*?]*$", wildcard)
            parts.append(part.removesuffix(extension[0]) if extension else part)
    return "/".join(parts)
