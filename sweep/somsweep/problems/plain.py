"""The ``plain`` problem: a method returns named numbers or arrays, which are stored as they are."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

from somcore.errors import InputError
from somsweep.problems.dataset import Dataset
from somsweep.problems.file_tree import FileTree
from somsweep.problems.sequence_inputs import (
    INPUT_VARIABLES,
    SequenceEntry,
    content_digest,
    input_table,
)
from somsweep.protocol import InputFile, InputPath, Problem, Results


class Plain(Problem[Dataset]):
    class Entry(SequenceEntry):
        sequences: InputFile | None = None  # type: ignore[assignment]
        file: InputPath | None = None

    variables: ClassVar[Mapping[str, str]] = INPUT_VARIABLES

    def load(self, entry: Entry) -> Dataset:
        if not entry.sequences and (not entry.file or entry.model_fields_set != {"file"}):
            raise InputError("give either `file` alone, or `sequences`")
        dataset = entry.read("auto")[1] if entry.sequences else Dataset((), ())
        dataset.tree = FileTree.read(entry.file) if entry.file else None
        return dataset

    def digest(self, data: Dataset) -> str:
        return content_digest(data, data.tree.digest) if data.tree else content_digest(data)

    def describe(self, data: Dataset) -> Results:
        return {"input": input_table(data)} if data.ids else {}

    def run(self, train: Callable[[Any], Any], data: Dataset | None, /) -> Results:
        output = train(data)
        if data is not None and data.tree:
            data.tree.check_copy()
        return _named(output)


def _named(output: Any) -> Results:
    """What a method returned, as results by name."""
    if type(output) in (float, int):  # Checking for the abstract types below is slow.
        return {"value": output}
    if type(output) is dict or isinstance(output, Mapping):
        return output
    if is_dataclass(output):
        return {field.name: getattr(output, field.name) for field in fields(output)}
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        return output._asdict()
    if output is None or (
        isinstance(output, list) and any(hasattr(each, "sites") for each in output)
    ):
        raise TypeError(
            f"the method returned {type(output).__name__}, not a mapping such as "
            '{"loss": 0.1}; a motif finder needs @somsweep.method("motifs")'
        )
    return {(hasattr(output, "ndim") and getattr(output, "name", None)) or "value": output}
