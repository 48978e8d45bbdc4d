import numba
import numpy as np
import pytest

from wardcast.model.kernels.simd import at, exp, keep_first, largest, load16, load32, sigmoid, store, total


@numba.njit
def exp_and_sigmoid(x):
    out = np.empty((2, len(x)), np.float32)
    for i in range(0, len(x), 16):
        store(at(out, 0), i, exp(load16(at(x, 0), i)))
        store(at(out, 1), i, sigmoid(load16(at(x, 0), i)))
    return out


@numba.njit
def sum_and_maximum_of_first(x, count):
    vector = load32(at(x, 0), 0)
    return total(keep_first(vector, count, 0)), largest(keep_first(vector, count, -np.inf))


def test_exp_and_sigmoid_are_accurate_to_float32():
    x = np.linspace(-80, 80, 160_000, dtype=np.float32)
    exact = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(exp_and_sigmoid(x), [exact, exact / (1 + exact)], rtol=4e-7)


def test_sigmoid_saturates_and_keeps_nan():
    x = np.resize(np.float32([-np.inf, -1e30, 1e30, np.inf, np.nan]), 16)
    np.testing.assert_allclose(exp_and_sigmoid(x)[1, :5], [0, 0, 1, 1, np.nan], atol=1e-30)


@pytest.mark.parametrize("count", [1, 17, 32, 40])
def test_reductions_see_only_the_kept_elements(count):
    x = np.random.default_rng(0).integers(-100, 0, 32).astype(np.float32)
    assert sum_and_maximum_of_first(x, count) == (x[:count].sum(), x[:count].max())
