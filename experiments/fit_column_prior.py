"""Fit `discover`'s prior on a motif's columns to half of JASPAR CORE (needs pyjaspar).

    python experiments/fit_column_prior.py [--weakening 0.15]

Each matrix is weakened by up to that share, as real sites fit less well than published ones, and
gives the counts of 20 sites drawn from it. The script maximises their likelihood. It prints the
fitted numbers beside those of somcore/motifs/discovery/columns.py, with the log likelihood
per column that each set gives on the other half.
"""

import argparse
from typing import NamedTuple

import numpy as np
from pyjaspar import jaspardb
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

from somcore import Motif
from somcore.motifs.discovery import columns

SITES = 20
PARTLY_CONSERVED = [4, 2, 4]  # How many components favour one letter, AG or CT, or another pair.


class Prior(NamedTuple):
    levels: np.ndarray  # The Dirichlet parameters; the last is the strength of a flat column.
    shares: np.ndarray  # Of the three sorts of partly conserved columns.
    first: np.ndarray
    transitions: np.ndarray

    @classmethod
    def from_free(cls, free: np.ndarray) -> "Prior":
        levels, shares, first, transitions = np.split(free, [7, 10, 13])
        return cls(
            np.exp(levels),
            softmax(shares),
            softmax(first),
            softmax(transitions.reshape(3, 3), axis=1),
        )

    def to_free(self) -> np.ndarray:
        return np.log(np.concatenate([part.ravel() for part in self]))


SHIPPED = Prior(
    np.array([*columns.PARAMETERS, columns.FLAT_STRENGTH]),
    columns.SHARE[[4, 8, 10]] * PARTLY_CONSERVED,
    columns.FIRST,
    columns.TRANSITIONS,
)


class Sample:
    """Matrices as rows of numbers of distinct columns. An empty column pads the short ones."""

    def __init__(
        self, matrices: list[np.ndarray], weakening: float, rng: np.random.Generator
    ) -> None:
        counts = np.zeros((len(matrices), max(map(len, matrices)), 4))
        for row, matrix in zip(counts, matrices, strict=True):
            noise = rng.uniform(0, weakening)
            row[: len(matrix)] = rng.multinomial(SITES, (1 - noise) * matrix + noise / 4)
        self.distinct, numbers = np.unique(counts.reshape(-1, 4), axis=0, return_inverse=True)
        self.numbers, self.size = numbers.reshape(len(matrices), -1), sum(map(len, matrices))

    def log_likelihood(self, prior: Prior) -> float:
        """Per column."""
        alpha = np.append(prior.levels[:-1], prior.levels[-1] / 4)[columns.LEVEL]
        shares = columns.SHARE.copy()
        shares[4:-1] = np.repeat(prior.shares / PARTLY_CONSERVED, PARTLY_CONSERVED)
        by_component = shares * np.exp(log_beta(alpha + self.distinct[:, None]) - log_beta(alpha))
        by_kind = by_component @ np.eye(columns.KINDS)[columns.KIND]
        belief, total = prior.first, 0.0
        for numbers in self.numbers.T:
            joint = belief * by_kind[numbers]
            chance = joint.sum(axis=1, keepdims=True)
            belief, total = joint / chance @ prior.transitions, total + np.log(chance).sum()
        return total / self.size


def log_beta(alpha: np.ndarray) -> np.ndarray:
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--weakening", type=float, default=0.15)
    weakening = parser.parse_args().weakening
    motifs = jaspardb(release="JASPAR2022").fetch_motifs(collection="CORE")
    matrices = [
        Motif.from_biopython(each).matrix
        for each in sorted(motifs, key=lambda each: each.matrix_id)
    ]
    rng = np.random.default_rng(0)
    training, test = Sample(matrices[1::2], weakening, rng), Sample(matrices[::2], weakening, rng)
    even = np.full(3, 1 / 3)
    start = Prior(np.array([20, 1, 10, 2, 4, 1, 20]), even, even, np.tile(even, (3, 1)))
    best = minimize(
        lambda free: -training.log_likelihood(Prior.from_free(free)),
        start.to_free(),
        method="L-BFGS-B",
        options={"ftol": 1e-6},
    )
    for name, prior in {"fitted": Prior.from_free(best.x), "shipped": SHIPPED}.items():
        print(f"{name}: {test.log_likelihood(prior):.3f} a column")
        for part, values in prior._asdict().items():
            print(f"  {part}: {values.round(2).tolist()}")


if __name__ == "__main__":
    main()
