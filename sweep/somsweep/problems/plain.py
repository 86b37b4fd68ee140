"""The ``plain`` problem: a method returns named numbers or arrays, which are stored as they are."""

from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any, ClassVar

from somsweep.problems.dataset import Dataset
from somsweep.problems.sequence_inputs import (
    INPUT_VARIABLES,
    SequenceEntry,
    content_digest,
    input_table,
)
from somsweep.protocol import Problem, Results


class Plain(Problem[Dataset]):
    Entry = SequenceEntry
    variables: ClassVar[Mapping[str, str]] = INPUT_VARIABLES

    def load(self, entry: SequenceEntry) -> Dataset:
        return entry.read("auto")[1]

    def digest(self, data: Dataset) -> str:
        return content_digest(data)

    def describe(self, data: Dataset) -> Results:
        return {"input": input_table(data)}

    def run(self, train: Callable[[Any], Any], data: Dataset | None, /) -> Results:
        output = train(data)
        if type(output) is float:  # Checking for the abstract types below is slow.
            return {"value": output}
        if type(output) is dict or isinstance(output, Mapping):
            return output
        if isinstance(output, Number) or hasattr(output, "ndim"):
            return {getattr(output, "name", None) or "value": output}
        raise TypeError(
            f"the method returned {type(output).__name__}, not a mapping such as "
            '{"loss": 0.1}; a motif finder needs @somsweep.method("motifs")'
        )
