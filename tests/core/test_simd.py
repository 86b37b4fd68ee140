import numba
import numpy as np
import pytest

from somcore import simd
from somcore.simd import LANES, load, splat, store, where


def lane_by_lane(function, x):
    @numba.njit
    def apply(source, target):
        for at in range(0, len(source), LANES):
            store(target, at, function(load(source, at)))

    result = np.empty_like(x)
    apply(x, result)
    return result


def floats_between(low, high, count=1 << 20):
    """Evenly among the float32 values, so that every octave has its share."""
    first, last = np.array([low, high], np.float32).view(np.int32)
    return np.linspace(first, last, count).astype(np.int32).view(np.float32)


def test_log2_is_as_accurate_as_it_says_and_exact_at_powers_of_two():
    powers = np.exp2(np.resize(np.arange(-126, 128), 256)).astype(np.float32)
    x = np.concatenate([powers, floats_between(2.0**-126, 2.0**127), floats_between(0.5, 2)])
    actual, exact = lane_by_lane(simd.log2, x), np.log2(x, dtype=np.float64)
    np.testing.assert_allclose(actual, exact, atol=2e-7, rtol=1e-7)
    np.testing.assert_array_equal(actual[:256], exact[:256])


def test_exp2_is_as_accurate_as_it_says_and_exact_at_whole_numbers():
    whole = np.resize(np.arange(-126, 128), 256)
    parts = [whole, np.linspace(-126, 127, 1 << 20), np.linspace(-1, 1, 1 << 20)]
    x = np.concatenate(parts).astype(np.float32)
    actual, exact = lane_by_lane(simd.exp2, x), np.exp2(x, dtype=np.float64)
    np.testing.assert_allclose(actual, exact, rtol=3e-7)
    np.testing.assert_array_equal(actual[:256], exact[:256])


def test_each_operation_agrees_with_numpy():
    @numba.njit
    def operate(numbers, small, rows):
        a, b = load(numbers, 1), load(small, 3)
        results = (
            *(a + b, a - 2, a * b, a / 4, simd.lane_numbers()),
            *(simd.minimum(a, b), simd.maximum(a, 3), where(a <= b, a, -1)),
            *(simd.shift(b, 3), simd.shift(b, -2), splat(simd.constant(numbers, 2))),
        )
        for row, result in enumerate(results):
            simd.add_to(rows, row * LANES, result)
        masks = a < b, a > b, a >= b, a == b
        powers = simd.exp2(simd.lane_numbers())
        return simd.total(b), simd.smallest(b), [simd.total(where(m, powers, 0)) for m in masks]

    rng = np.random.default_rng(0)
    numbers, small = rng.integers(9, size=20).astype("f4"), rng.integers(2, 7, 20, "u1")
    numbers[5], small[4] = np.nan, 200
    a, b, rows = numbers[1:17], small[3:19].astype("f4"), np.ones((11, LANES), "f4")
    summed, least, bits = operate(numbers, small, rows)
    expected = [
        *(a + b, a - 2, a * b, a / 4, np.arange(16)),
        *(np.fmin(a, b), np.fmax(a, 3), np.where(a <= b, a, -1)),
        *(np.r_[0, 0, 0, b[:-3]], np.r_[b[2:], 0, 0], np.full(16, numbers[2])),
    ]
    np.testing.assert_array_equal(rows - 1, expected)
    assert (summed, least) == (b.sum(), b.min())
    assert bits == [mask @ 2 ** np.arange(16) for mask in (a < b, a > b, a >= b, a == b)]


@pytest.fixture(scope="module")
def allocate():
    return numba.njit(lambda size: (simd.aligned(size), simd.aligned_zeros(size)))


@pytest.mark.parametrize("size", [0, 16, 48, 4096])
def test_aligned_arrays_start_on_a_cache_line(allocate, size):
    for loose, zeros in [allocate(size) for _ in range(20)]:
        assert loose.ctypes.data % 64 == 0
        assert zeros.ctypes.data % 64 == 0 or not size
        assert len(loose) >= size == len(zeros)
        assert not zeros.any()
