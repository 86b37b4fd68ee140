"""Any program, run from a template in the spec. On sequences it yields BED, and otherwise JSON."""

import hashlib
import json
import math
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from somcore.errors import InputError, Refused
from somcore.formats.bed import read_bed
from somcore.motifs.candidates import SITE, Candidate
from somcore.settings import check_setting
from somsweep.digests import file_digest
from somsweep.methods.programs.running import ADAPTERS_VERSION, locate, run_program, workspace
from somsweep.problems.dataset import Dataset
from somsweep.protocol import Results, method

Template = Annotated[tuple[str | int | float, ...], Field(min_length=1)]

# Only a bare name in braces is a placeholder, so that most awk and JSON need no escaping.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|\{([A-Za-z_]\w*)\}")
_FILES = ("fasta", "background", "bed")


def _checked(arguments: object) -> list[str]:
    if not isinstance(arguments, list | tuple):
        raise InputError(
            'a command needs a list in its settings: arguments = ["finder", "{fasta}", "-w", "{k}"]'
        )
    return [str(argument) for argument in check_setting("arguments", arguments, Template)]


def _placeholders(arguments: object) -> list[str]:
    found = (name for text in _checked(arguments) for _, name in _PLACEHOLDER.findall(text))
    return list(dict.fromkeys(filter(None, found)))


def _swept(fixed: Mapping[str, Any]) -> list[str]:
    return [name for name in _placeholders(fixed.get("arguments")) if name not in _FILES]


def _files(arguments: object, folder: Path) -> Iterator[Path | None]:
    """For each argument, the file that it names: on the PATH for the first, or beside the spec."""
    program, *rest = _checked(arguments)
    is_bare = Path(program).name == program
    yield Path(locate(program if is_bare else str(folder / Path(program).expanduser())))
    for argument in rest:
        try:
            path = (folder / argument).absolute()
            yield path if path.is_file() else None
        except OSError:  # A script given in place is too long for a file's name.
            yield None


def _filled(arguments: object, values: Mapping[str, Any], folder: Path) -> list[Path | str]:
    return [
        file or _PLACEHOLDER.sub(lambda found: found[1] or str(values[found[2]]), text)
        for text, file in zip(_checked(arguments), _files(arguments, folder), strict=True)
    ]


def _version(*, arguments: object, spec_folder: Path) -> str:
    """A hash of the program and of the files that it is given, so that an edit recomputes."""
    digest = hashlib.sha256()
    for path in filter(None, _files(arguments, spec_folder)):
        digest.update(bytes.fromhex(file_digest(path)))
    return f"files {digest.hexdigest()[:16]}, adapter {ADAPTERS_VERSION}"


@method("motifs", version=_version, takes=_swept)
def command(
    dataset: Dataset, *, arguments: Template, spec_folder: Path = Path(), **values: Any
) -> list[Candidate]:
    """Run ``arguments`` in an empty folder, with each ``{name}`` filled in, and read its BED.

    ``{fasta}`` and ``{background}`` are the inputs, ``{bed}`` is where to write if not to standard
    output, and any other name is an axis or a setting.
    """
    named = _placeholders(arguments)
    with workspace(dataset) as space:
        bed = space.folder / "sites.bed"
        values |= {"fasta": space.fasta, "bed": bed}
        if "background" in named:
            if not dataset.background:
                raise Refused("the command names {background}, and this dataset has none")
            values["background"] = space.write_background(dataset.background)
        output = run_program(_filled(arguments, values, spec_folder), space.folder)
        if "bed" not in named:
            bed.write_text(output, "utf-8")
        numbers = {name: number for number, name in enumerate(dataset.ids)} | space.numbers
        try:
            return parse_sites(bed, numbers)
        except InputError as error:
            raise InputError(str(error).replace(str(bed), "the command's BED")) from None


def _swept_or_dataset(fixed: Mapping[str, Any]) -> list[str]:
    return ["dataset" if name == "file" else name for name in _placeholders(fixed.get("arguments"))]


@method(version=_version, takes=_swept_or_dataset)
def plain_command(*, arguments: Template, spec_folder: Path = Path(), **values: Any) -> Results:
    """Run ``arguments`` in an empty folder, with each ``{name}`` filled in, and read its output.

    ``{file}`` is the dataset's file or, where datasets are plain labels, the label.
    """
    dataset = values.get("dataset")
    values["file"] = values["dataset"] = dataset.file if isinstance(dataset, Dataset) else dataset
    with tempfile.TemporaryDirectory() as folder:
        return parse_results(run_program(_filled(arguments, values, spec_folder), Path(folder)))


def parse_results(output: str) -> Results:
    """JSON, as the whole output or its last line; or lines such as ``loss=0.1``; or else text."""
    lines = output.strip().splitlines()
    for text in (output, *lines[-1:]):
        with suppress(ValueError):
            return found if isinstance(found := json.loads(text), dict) else {"value": found}
    with suppress(ValueError):
        pairs = (re.split(r"\s*[=:\s]\s*", line.strip()) for line in lines if line)
        if len(numbers := {name: float(number) for name, number in pairs}) == len(lines):
            return numbers
    return {"output": output}


def parse_sites(path: Path, numbers: Mapping[str, int]) -> list[Candidate]:
    """One motif for each name in the fourth column, scored by the highest of its fifth."""
    sites: dict[str, list[tuple[int, int, int, int]]] = {}
    scores: dict[str, float] = {}
    for sequence, start, end, motif, score, strand, place in read_bed(path, numbers):
        if sequence not in numbers:
            raise InputError(f"{place}: {sequence!r} is not an id in the FASTA file it was given")
        try:
            number = 0.0 if score in ("", ".") else float(score)
        except ValueError:
            raise InputError(f"{place}: the fifth column, {score!r}, should be a score") from None
        scores[motif] = max(scores.get(motif, -math.inf), number)
        sites.setdefault(motif, []).append((numbers[sequence], start, end, strand))
    return [Candidate(np.array(rows, SITE), scores[motif]) for motif, rows in sites.items()]
