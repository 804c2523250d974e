"""Least-squares problems and an exact solver, shared by the tests."""

import mpmath
import numpy as np

from glassfit.numerics.least_squares.solution import fit_least_squares
from glassfit.numerics.parts import Whole


def chunked(X, y, weights=None, rows=64):
    def source():
        for start in range(0, len(y), rows):
            part = slice(start, start + rows)
            yield np.asfortranarray(X[part]), y[part], None if weights is None else weights[part]

    return source


def fit_arrays(X, y, weights=None, rows=64, **options):
    return fit_least_squares(Whole(chunked(X, y, weights, rows)), **options)[0]


def rows_of(sample):
    return np.flatnonzero(sample.chosen[sample.parts.part.block])


def problem(n=150, p=4, seed=0, weighted=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + rng.normal(size=p)
    y = 2 + X @ rng.normal(size=p) + rng.normal(size=n)
    return X, y, rng.uniform(0.2, 3, n) if weighted else None


def design(X, intercept=True):
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def solve_exactly(A, y, weights=None):
    """Coefficients and classical standard errors, from the normal equations at 120 digits."""
    with mpmath.workdps(120):
        lift = np.vectorize(mpmath.mpf, otypes=[object])
        A, y, w = lift(A), lift(y), lift(np.ones(len(y)) if weights is None else weights)
        inverse = np.array((mpmath.matrix(((A.T * w) @ A).tolist()) ** -1).tolist())
        beta = inverse @ (A.T @ (w * y))
        variance = w @ (y - A @ beta) ** 2 / (len(y) - len(beta))
        return beta.astype(float), np.sqrt((inverse.diagonal() * variance).astype(float))
