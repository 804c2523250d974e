"""The fits from cross-products, against dense computations on the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from glassfit.models.gam.penalised_fit import (
    cross_products,
    fit_gaussian,
    fit_penalised_irls,
    leave_one_out,
)
from glassfit.models.gam.reml import CrossProducts, Penalties, Ridge
from glassfit.models.gam.splines import place_spline
from glassfit.numerics.likelihoods import Bernoulli, Tweedie

rng = np.random.default_rng(0)
ROWS = 150
a, b = rng.uniform(-2, 2, (2, ROWS))
X = np.column_stack([np.ones(ROWS), *(place_spline(np.sort(x), 8).basis(x) for x in (a, b))])
GROUPS, ROLES = np.array([0] + [1] * 6 + [0] + [2] * 6), np.array([0, 1, 1])
TRUTH = 1.5 * np.sin(2 * a) + b**2 + b - 1
y = TRUTH + rng.normal(0, 0.5, ROWS)
labels = (rng.random(ROWS) < special.expit(TRUTH)).astype(float)


def dense_reml(logs, target, noise=None):
    """The mixed model's criterion, from the rows' own covariance matrix."""
    covariance = X[:, 1:] * np.exp(-logs)[GROUPS] @ X[:, 1:].T
    covariance += np.eye(ROWS) if noise is None else np.diag(noise)
    ones, solved = np.linalg.solve(covariance, np.column_stack([X[:, 0], target])).T
    misfit = target @ solved - solved.sum() ** 2 / ones.sum()
    rest = np.linalg.slogdet(covariance)[1] + np.log(ones.sum())
    return rest + ((ROWS - 1) * np.log(misfit) if noise is None else misfit)


def dense_penalties(*arguments):
    found = optimize.minimize(dense_reml, np.zeros(3), arguments, jac="3-point", tol=1e-6)
    return np.r_[0, np.exp(found.x)[GROUPS]]


def test_the_gaussian_fit_is_the_mixed_models():
    products = cross_products([(X[:70], y[:70]), (X[70:], y[70:])])
    fit, ridge = fit_gaussian(products, GROUPS, ROLES), dense_penalties(y)
    inverse = np.linalg.pinv(np.vstack([X, np.diag(np.sqrt(ridge))]))
    coefficients, freedom = inverse[:, :ROWS] @ y, np.trace(X @ inverse[:, :ROWS])
    variance = np.sum((y - X @ coefficients) ** 2) / (ROWS - freedom)
    assert fit.converged
    assert_allclose(fit.coefficients, coefficients, atol=1e-5)
    assert_allclose([fit.effective_df.sum(), fit.noise_variance], [freedom, variance], rtol=1e-5)
    assert_allclose(fit.covariance, variance * inverse @ inverse.T, atol=1e-6)


@pytest.mark.parametrize("rows", [ROWS, None])
def test_derivatives_match_finite_differences(rows):
    penalties = Penalties(GROUPS, np.full(3, -9.0), np.full(3, 9.0))

    def fit(logs):
        return Ridge(CrossProducts(X.T @ X, y @ X, y @ y, rows), penalties, logs)

    at = np.array([0.5, -1, 2])
    gradient, hessian = fit(at).derivatives()
    for j, step in enumerate(1e-4 * np.eye(3)):
        up, down = fit(at + step), fit(at - step)
        assert_allclose((up.criterion - down.criterion) / 2e-4, gradient[j], atol=1e-5)
        assert_allclose((up.derivatives()[0] - down.derivatives()[0]) / 2e-4, hessian[j], atol=1e-5)


def test_the_logistic_fit_is_the_penalised_optimum_at_its_working_models_penalties():
    fit = fit_penalised_irls(Bernoulli(), X, labels, GROUPS, ROLES)
    scores = X @ fit.coefficients
    fitted = special.expit(scores)
    weights = fitted * (1 - fitted)
    ridge = dense_penalties(scores + (labels - fitted) / weights, 1 / weights)
    assert fit.converged
    assert_allclose((labels - fitted) @ X, ridge * fit.coefficients, atol=1e-4)
    assert_allclose(fit.covariance, np.linalg.inv(X.T * weights @ X + np.diag(ridge)), atol=1e-4)

    for row in range(3):
        rest = np.arange(ROWS) != row
        hessian = X[rest].T * weights[rest] @ X[rest] + np.diag(ridge)
        step = np.linalg.solve(
            hessian, (labels - fitted)[rest] @ X[rest] - ridge * fit.coefficients
        )
        expected = X[row] @ (fit.coefficients + step)
        assert leave_one_out(Bernoulli(), X, labels, fit)[row] == pytest.approx(expected, abs=1e-4)


def test_the_fit_takes_another_likelihood():
    counts = np.random.default_rng(1).poisson(np.exp(TRUTH / 2)).astype(float)
    fit = fit_penalised_irls(Tweedie(1), X, counts, GROUPS, ROLES)
    eta = X @ fit.coefficients
    mean = np.exp(eta)
    ridge = dense_penalties(eta + (counts - mean) / mean, 1 / mean)
    assert fit.converged
    assert_allclose((counts - mean) @ X, ridge * fit.coefficients, atol=1e-3)
