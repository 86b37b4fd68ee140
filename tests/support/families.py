import numpy as np
import pytest

from somcore.sequences import PROTEIN


class Evolver:
    """Seeded families of sequences, with substitutions and indels."""

    def __init__(self, letters, seed=0):
        self.letters, self.random = np.array(list(letters)), np.random.default_rng(seed)

    def unrelated(self, length):
        return "".join(self.random.choice(self.letters, length))

    def relative(self, sequence, change):
        fates = self.random.choice(
            4, len(sequence), p=[1 - change, 0.9 * change, 0.05 * change, 0.05 * change]
        )
        others = self.unrelated(len(sequence))
        return "".join(
            (old, new, "", old + new)[fate]
            for old, new, fate in zip(sequence, others, fates, strict=True)
        )

    def families(self, roots, sizes, change):
        classes = np.repeat(np.arange(len(roots)), sizes)
        return [self.relative(roots[number], change) for number in classes], classes


@pytest.fixture
def evolver():
    return Evolver


@pytest.fixture(scope="session")
def three_families():
    """The roots, 60 members with their classes, and what made them."""
    evolve = Evolver(PROTEIN)
    roots = [evolve.unrelated(length) for length in (60, 80, 100)]
    return roots, *evolve.families(roots, [25, 20, 15], 0.3)
