"""Datasets with a known answer: sites drawn from matrices and planted in background sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somcore.errors import InputError
from somcore.formats.bed import bed_row
from somcore.motifs.candidates import SITE, Sites
from somcore.sequences import decode, encode, write_fasta

RandomSource = int | np.random.Generator


@dataclass(frozen=True)
class Planted:
    """Sequences and their answer key, as `plant` returns them.

    Attributes
    ----------
    ids
        "seq1", "seq2" and so on.
    sequences
        The sequences, with the sites written into them.
    sites : structured array
        Each site's ``sequence``, ``start``, ``end`` and ``strand``, as in a `Candidate`.
    factors
        For each site, the name of the matrix that it was drawn from.

    Examples
    --------
    >>> from somcore import markov_sequences, plant, random_matrix, read_fasta
    >>> planted = plant(markov_sequences(2, 50), {"factor": random_matrix(8)})
    >>> planted.write("planted.fa", "planted.sites.bed")
    >>> read_fasta("planted.fa").ids
    ('seq1', 'seq2')
    """

    ids: tuple[str, ...]
    sequences: tuple[str, ...]
    sites: Sites
    factors: tuple[str, ...]

    def write(self, fasta: str | Path, bed: str | Path) -> None:
        """Save the sequences and their key, as a spec's ``sequences`` and ``sites``.

        Parameters
        ----------
        fasta, bed
            The FASTA file and the BED6 file to write. Any that exist are replaced.
        """
        write_fasta(Path(fasta), zip(self.ids, self.sequences, strict=True))
        lines = (
            bed_row(self.ids[sequence], start, end, factor, 0, strand)
            for (sequence, start, end, strand), factor in zip(self.sites, self.factors, strict=True)
        )
        Path(bed).write_text("".join(lines), "utf-8")


def random_matrix(
    width: int, conservation: float = 0.9, *, seed: RandomSource = 0
) -> NDArray[np.float64]:
    """A motif with a random consensus, and the same conservation at every position.

    Parameters
    ----------
    width
        The number of positions.
    conservation
        The frequency of the consensus letter, from 0.25 to 1. The other letters share the rest.
    seed : int or numpy.random.Generator
        Decides the consensus.

    Returns
    -------
    (width, 4) array
        The frequencies of ACGT.

    Examples
    --------
    >>> from somcore import random_matrix
    >>> random_matrix(3, conservation=0.7).max(axis=1)
    array([0.7, 0.7, 0.7])
    """
    if width < 1 or not 0.25 <= conservation <= 1:
        raise InputError("a matrix needs a positive width and a conservation from 0.25 to 1")
    matrix = np.full((width, 4), (1 - conservation) / 3)
    matrix[np.arange(width), np.random.default_rng(seed).integers(4, size=width)] = conservation
    return matrix


def markov_sequences(
    count: int,
    length: int,
    *,
    gc: float = 0.5,
    like: Sequence[str] = (),
    order: int = 2,
    seed: RandomSource = 0,
) -> tuple[str, ...]:
    """Random DNA sequences, with a given share of G and C or in the likeness of others.

    Parameters
    ----------
    count, length
        How many sequences, and the bases in each.
    gc
        The expected share of G and C. With ``like``, it only sets the chain's pseudocounts.
    like
        Sequences to fit a Markov chain to, which the new ones are drawn from.
    order
        How many earlier letters that chain depends on, from 0 to 8.
    seed : int or numpy.random.Generator
        Decides the draws.

    Returns
    -------
    tuple of str
        The sequences, in upper case.

    Examples
    --------
    >>> from somcore import markov_sequences
    >>> sequences = markov_sequences(2, 100, gc=1)
    >>> len(sequences), sorted(set(sequences[0]))
    (2, ['C', 'G'])
    """
    if min(count, length) < 1 or not 0 <= gc <= 1 or not 0 <= order <= 8:
        raise InputError("count and length must be positive, gc from 0 to 1, order from 0 to 8")
    rng = np.random.default_rng(seed)
    contexts = 4**order
    counts = np.tile([1 - gc, gc, gc, 1 - gc], (contexts, 1))
    codes = encode("N".join(like) + "N" * (order + 1))
    windows = np.lib.stride_tricks.sliding_window_view(codes, order + 1)
    words = windows[(windows < 4).all(axis=1)] @ 4 ** np.arange(order, -1, -1)
    counts += np.bincount(words, minlength=4 * contexts).reshape(contexts, 4)

    totals = counts.sum(axis=1)
    context = rng.choice(contexts, count, p=totals / totals.sum())
    letters = np.empty((count, length), int)
    for position in range(length):
        letters[:, position] = _draw(counts[context], rng)
        context = (4 * context + letters[:, position]) % contexts
    return tuple(map(decode, letters))


def plant(
    background: Sequence[str],
    matrices: Mapping[str, ArrayLike],
    *,
    sites_per_sequence: Sequence[float] = (0, 1),
    both_strands: bool = True,
    seed: RandomSource = 0,
) -> Planted:
    """Overwrite stretches of the ``background`` sequences with sites that never overlap.

    Parameters
    ----------
    background
        DNA sequences. No site covers a letter other than ACGT.
    matrices
        Each factor's (width, 4) frequencies or counts of ACGT.
    sites_per_sequence
        The relative chances that a sequence gets 0, 1, 2, ... sites of each factor.
    both_strands
        Whether half of the sites, on average, lie on the reverse strand.
    seed : int or numpy.random.Generator
        Decides the sites and their places.

    Returns
    -------
    Planted
        The new sequences, and where the sites are.

    Examples
    --------
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> motifs = {"wide": random_matrix(12), "narrow": random_matrix(6, seed=1)}
    >>> planted = plant(markov_sequences(3, 100), motifs)
    >>> len(planted.sites), sorted(set(planted.factors))
    (6, ['narrow', 'wide'])
    """
    rng = np.random.default_rng(seed)
    chances = _weights("sites_per_sequence", [sites_per_sequence], len(sites_per_sequence))
    columns = {name: _weights(f"matrix {name!r}", matrix, 4) for name, matrix in matrices.items()}
    sequences, key = [], []
    for index, text in enumerate(background):
        letters = list(text.upper())
        free = encode(text) < 4
        for name, matrix in columns.items():
            width = len(matrix)
            for _ in range(_draw(chances, rng)[0]):
                starts = np.flatnonzero(np.convolve(free, np.ones(width), "valid") == width)
                if not starts.size:
                    raise InputError(f"sequence {index + 1} has no room for a site of {name!r}")
                start = rng.choice(starts)
                strand = rng.choice([1, -1]) if both_strands else 1
                site = _draw(matrix, rng)
                letters[start : start + width] = decode(site if strand > 0 else 3 - site[::-1])
                free[start : start + width] = False
                key.append(((index, start, start + width, strand), name))
        sequences.append("".join(letters))
    key.sort()
    return Planted(
        ids=tuple(f"seq{number}" for number in range(1, len(sequences) + 1)),
        sequences=tuple(sequences),
        sites=np.array([site for site, _ in key], SITE),
        factors=tuple(name for _, name in key),
    )


def _weights(name: str, rows: ArrayLike, columns: int) -> NDArray[np.float64]:
    weights = np.asarray(rows, float)
    if weights.shape[1:] != (columns,) or not ((weights >= 0).all() and weights.any(axis=1).all()):
        raise InputError(f"{name} needs rows of {columns} weights, none negative, not all zero")
    return weights


def _draw(weights: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
    """One index from each row, in proportion to its weights."""
    bounds = weights.cumsum(axis=1)
    return (rng.random((len(bounds), 1)) * bounds[:, -1:] >= bounds).sum(axis=1)
