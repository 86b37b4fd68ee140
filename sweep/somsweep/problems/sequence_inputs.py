"""Loads and hashes a dataset's sequences and background, for every problem that has them."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict, StrictBool

from somcore.sequences import Sequences, read_fasta
from somsweep.problems.dataset import Dataset
from somsweep.protocol import InputFile, Table

INPUT_VARIABLES = {
    "input_id": "Id of each usable sequence; results refer to a sequence by its row here",
    "input_length": "Number of letters in the sequence",
}


class SequenceEntry(BaseModel):
    """The keys that every ``[datasets.NAME]`` table with sequences may have."""

    model_config = ConfigDict(extra="forbid")

    sequences: InputFile
    background: InputFile | None = None
    mask_lower_case: StrictBool = False

    def read(self, alphabet: str, min_length: int = 1) -> tuple[Sequences, Dataset]:
        """The records, to read a key or labels against, and what a method may see of them."""
        records = read_fasta(
            self.sequences,
            alphabet=alphabet,
            min_length=min_length,
            mask_lower_case=self.mask_lower_case,
        )
        background = self.read_background(records.alphabet)
        return records, Dataset(records.ids, records.sequences, background)

    def read_background(self, alphabet: str) -> tuple[str, ...] | None:
        if self.background is None:
            return None
        records = read_fasta(
            self.background, alphabet=alphabet, mask_lower_case=self.mask_lower_case
        )
        return records.sequences


def content_digest(dataset: Dataset, *more: object) -> str:
    """A hash of the parsed data and of ``more``, so that a file's path or layout is immaterial."""
    digest = hashlib.sha256()
    for part in (dataset.ids, dataset.sequences, dataset.background, *more):
        digest.update(json.dumps(part).encode() + b"\n")
    return digest.hexdigest()


def input_table(dataset: Dataset) -> Table:
    """The cube's ``input`` table."""
    return Table({"id": list(dataset.ids), "length": list(map(len, dataset.sequences))})
