"""The input of ``cluster`` with each sequence once, so that copies cannot be told apart."""

import zlib
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from somcore.families.neurons import Indices
from somcore.sequences import Sequences, reverse_complement

_MOST_SEARCHED, _MOST_SEARCHED_LETTERS = 15_000, 8_000_000


class Distinct(NamedTuple):
    """Any first few of the ``sequences`` are a random sample, whatever the input's order was.

    Attributes
    ----------
    sequences
        If ``both_strands`` count, each is on the strand that sorts first.
    of_record, is_reversed
        For each record of the input: which of them it is, and whether on the other strand.
    """

    sequences: list[str]
    both_strands: bool
    of_record: Indices
    is_reversed: NDArray[np.bool_]

    @classmethod
    def of(cls, records: Sequences, *, strand: str) -> Self:
        texts = given = records.sequences
        if both_strands := strand == "both" and records.alphabet == "dna":
            texts = tuple(min(text, reverse_complement(text)) for text in given)
        sequences = sorted(set(texts), key=lambda text: (zlib.crc32(text.encode()), text))
        is_reversed = np.array([text != own for text, own in zip(texts, given, strict=True)])
        return cls(sequences, both_strands, pd.Index(sequences).get_indexer(texts), is_reversed)

    @property
    def copies(self) -> Indices:
        return np.bincount(self.of_record)

    @property
    def strand_votes(self) -> Indices:
        """How many more copies of each were given as it is here than reversed."""
        return np.bincount(self.of_record, 1 - 2 * self.is_reversed).astype(np.int64)

    @property
    def searched(self) -> int:
        """How many are searched against each other. The others are placed afterwards."""
        letters = np.cumsum([len(text) for text in self.sequences[:_MOST_SEARCHED]])
        return max(int(np.sum(letters <= _MOST_SEARCHED_LETTERS)), min(len(letters), 2))
