import numpy as np
import pytest

from reference.read import neighbourhood
from somcore.lattice import Lattice


def test_the_neighbourhood_is_the_papers_gaussian():
    np.testing.assert_allclose(Lattice(3, 5).neighbourhood(1.7), neighbourhood(3, 5, 1.7))


@pytest.mark.parametrize(
    ("hexagonal", "node", "expected"),
    [
        (False, 0, [1, 4, 5]),
        (False, 5, [0, 1, 2, 4, 6, 8, 9, 10]),
        (False, 7, [2, 3, 6, 10, 11]),
        (True, 0, [1, 4]),
        (True, 5, [1, 2, 4, 6, 9, 10]),
    ],
)
def test_neighbours_surround_a_node_and_never_wrap(hexagonal, node, expected):
    assert Lattice(3, 4, hexagonal).neighbours(node).tolist() == expected


def test_hexagonal_neighbours_are_all_one_apart():
    lattice = Lattice(5, 5, hexagonal=True)
    np.testing.assert_allclose(lattice.squared_distances[12, lattice.neighbours(12)], [1] * 6)
