"""The ``bundle`` problem: a workflow hands its method one file, wherever the cell runs."""

import hashlib
from collections.abc import Callable

from pydantic import BaseModel, ConfigDict

from somsweep.protocol import InputFile, Problem, Results


class Bundle(Problem[bytes]):
    class Entry(BaseModel):
        model_config = ConfigDict(extra="forbid")

        bundle: InputFile

    def load(self, entry: Entry) -> bytes:
        return entry.bundle.read_bytes()

    def digest(self, data: bytes) -> str:
        return hashlib.sha256(data).hexdigest()

    def run(self, train: Callable[[bytes], Results], data: bytes, /) -> Results:
        return train(data)
