from fractions import Fraction

import numpy as np
import pytest

from glassfit.numerics.least_squares.compensated import dot, two_product, two_sum

exact = np.vectorize(Fraction, otypes=[object])


def test_sums_and_products_lose_nothing():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200)) * 10.0 ** rng.integers(-20, 20, (2, 200))
    assert np.all(exact(two_sum(a, b)).sum(axis=0) == exact(a) + exact(b))
    assert np.all(exact(two_product(a, b)).sum(axis=0) == exact(a) * exact(b))


@pytest.mark.parametrize("width", [1, 2, 7, 100])
def test_dot_has_thirty_digits(width):
    rng = np.random.default_rng(width)
    matrix, vector = two_product(*rng.normal(size=(2, 3, width))), two_sum(*rng.random((2, width)))
    truth = exact(matrix).sum(axis=0) @ exact(vector).sum(axis=0)
    assert np.abs(exact(dot(matrix, vector)).sum(axis=0) - truth).max() < 1e-29
