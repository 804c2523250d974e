from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glassfit.numerics.least_squares.qr import factor_chunk, factor_source, merge_factors
from glassfit.numerics.least_squares.solution import solve_factor
from tests.models.linear.selection.problems import chunked, design, problem, solve_exactly


@pytest.mark.parametrize("try_gram", [True, False])
def test_the_triangle_is_a_root_of_the_shifted_gram_matrix(try_gram):
    X, y, w = problem(weighted=True)
    X[:, 1] = 0.1
    factor = factor_chunk(X, y, w, try_gram=try_gram)
    A = design(np.column_stack([X, y]) - factor.origin)
    assert factor.by_gram == try_gram
    assert_allclose(factor.triangle.T @ factor.triangle, (A.T * w) @ A, atol=1e-10)


def test_factors_merge_in_any_order_and_may_be_empty():
    X, y, w = problem(weighted=True)
    w[40:60] = 0
    cuts = np.split(np.arange(len(y)), [0, 1, 4, 40, 60])
    parts = [factor_chunk(X[rows], y[rows], w[rows]) for rows in cuts]
    tree = merge_factors(reduce(merge_factors, parts[3:]), reduce(merge_factors, parts[:3]))
    for factor in (tree, reduce(merge_factors, parts[::-1])):
        assert factor.n_rows == 130
        assert_allclose(solve_factor(factor).coefficients, solve_exactly(design(X), y, w)[0], 1e-12)


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(0, 6, 0.5))
def test_the_gram_route_is_taken_only_while_it_is_accurate(gap):
    X, y, _ = problem()
    X[:, 3] = X[:, 0] + gap * X[:, 3]
    factor = factor_source(chunked(X, y, rows=75))
    fit = solve_factor(factor)
    errors = fit.sigma * np.linalg.norm(fit.uncentre(fit.root), axis=1)
    assert_allclose(errors, solve_exactly(design(X), y)[1], rtol=1e-11 if factor.by_gram else 1e-9)
    assert factor.by_gram or gap < 1
    assert not factor.by_gram or gap > 1e-3


def test_chunks_are_left_as_they_were():
    arrays = problem(weighted=True)
    factor_chunk(*arrays)
    for used, fresh in zip(arrays, problem(weighted=True), strict=True):
        assert_array_equal(used, fresh)
