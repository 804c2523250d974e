"""The fits from cross-products, against dense computations on the rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from glassfit.models.gam import working_model
from glassfit.models.gam.leave_out import leave_out
from glassfit.models.gam.penalised_fit import fit_gaussian, fit_penalised_irls
from glassfit.models.gam.reml import Penalties, Ridge
from glassfit.models.gam.splines import place_spline
from glassfit.models.gam.working_model import Sample, Working
from glassfit.numerics.likelihoods import Bernoulli, Tweedie

rng = np.random.default_rng(0)
ROWS = 150
a, b = rng.uniform(-2, 2, (2, ROWS))
X = np.column_stack([np.ones(ROWS), *(place_spline(np.sort(x), 8).basis(x) for x in (a, b))])
GROUPS, ROLES = np.array([0] + [1] * 6 + [0] + [2] * 6), np.array([0, 1, 1])
TRUTH = 1.5 * np.sin(2 * a) + b**2 + b - 1
y = TRUTH + rng.normal(0, 0.5, ROWS)
labels = (rng.random(ROWS) < special.expit(TRUTH)).astype(float)
SAMPLE = Sample(X.__getitem__, X.shape[1], np.ones(ROWS), np.zeros(ROWS))
# Clusters of 1 to 40 rows, so some have more rows than there are terms.
CLUSTERS = rng.permutation(np.r_[np.arange(10), np.arange(100) // 4 + 10, [35] * 40])
CLUSTERED = replace(SAMPLE, weights=rng.uniform(0.5, 1.5, ROWS), clusters=CLUSTERS)
SHIFTED = y + rng.normal(size=36)[CLUSTERS]


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(working_model, "_CHUNK_CELLS", 70 * X.shape[1])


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
    solution, ridge = fit_gaussian(SAMPLE, y, GROUPS, ROLES), dense_penalties(y)
    fit = solution.fit
    inverse = np.linalg.pinv(np.vstack([X, np.diag(np.sqrt(ridge))]))
    coefficients, freedom = inverse[:, :ROWS] @ y, np.trace(X @ inverse[:, :ROWS])
    variance = np.sum((y - X @ coefficients) ** 2) / (ROWS - freedom)
    assert solution.converged
    assert_allclose(fit.coefficients, coefficients, atol=1e-5)
    assert_allclose([fit.effective_df.sum(), fit.variance], [freedom, variance], rtol=1e-5)
    assert_allclose(fit.variance * fit.inverse, variance * inverse @ inverse.T, atol=1e-6)


@pytest.mark.parametrize("rows", [ROWS, None])
@pytest.mark.parametrize("sample", [SAMPLE, CLUSTERED], ids=["independent", "clustered"])
def test_derivatives_match_finite_differences(rows, sample):
    at = np.array([0.5, -1, 2, 0.3])[: 3 + (sample is CLUSTERED)]
    penalties = Penalties(GROUPS, np.full(len(at), -9.0), np.full(len(at), 9.0))
    products = replace(sample.cross_products(Working(y, sample.weights)), rows=rows, variance=2.0)

    def fit(logs):
        return Ridge(products, penalties, logs)

    gradient, hessian = fit(at).derivatives()
    for j, step in enumerate(1e-4 * np.eye(len(at))):
        up, down = fit(at + step), fit(at - step)
        assert_allclose((up.criterion - down.criterion) / 2e-4, gradient[j], atol=1e-5)
        assert_allclose((up.derivatives()[0] - down.derivatives()[0]) / 2e-4, hessian[j], atol=1e-5)


def test_the_logistic_fit_is_the_penalised_optimum_at_its_working_models_penalties():
    solution = fit_penalised_irls(Bernoulli(), SAMPLE, labels, GROUPS, ROLES)
    fit = solution.fit
    scores = X @ fit.coefficients
    fitted = special.expit(scores)
    weights = fitted * (1 - fitted)
    ridge = dense_penalties(scores + (labels - fitted) / weights, 1 / weights)
    assert solution.converged
    assert_allclose((labels - fitted) @ X, ridge * fit.coefficients, atol=1e-4)
    assert_allclose(fit.inverse, np.linalg.inv(X.T * weights @ X + np.diag(ridge)), atol=1e-4)

    for row in range(3):
        rest = np.arange(ROWS) != row
        hessian = X[rest].T * weights[rest] @ X[rest] + np.diag(ridge)
        step = np.linalg.solve(
            hessian, (labels - fitted)[rest] @ X[rest] - ridge * fit.coefficients
        )
        expected = X[row] @ (fit.coefficients + step)
        assert leave_out(SAMPLE, solution)[0][row] == pytest.approx(expected, abs=1e-4)


def test_the_fit_takes_another_likelihood():
    counts = np.random.default_rng(1).poisson(np.exp(TRUTH / 2)).astype(float)
    solution = fit_penalised_irls(Tweedie(1), SAMPLE, counts, GROUPS, ROLES)
    fit = solution.fit
    eta = X @ fit.coefficients
    mean = np.exp(eta)
    ridge = fit.variance * dense_penalties(eta + (counts - mean) / mean, fit.variance / mean)
    assert solution.converged
    assert_allclose((counts - mean) @ X, ridge * fit.coefficients, atol=1e-3)
    pearson = np.sum((counts - mean) ** 2 / mean) / (ROWS - fit.total_df)
    assert fit.variance == pytest.approx(pearson, rel=1e-5)


def test_random_intercepts_are_penalised_indicators_of_the_clusters():
    solution = fit_gaussian(CLUSTERED, SHIFTED, GROUPS, ROLES)
    fit, full = solution.fit, np.column_stack([X, np.eye(36)[CLUSTERS]])

    def solve(rows):
        weighted = full[rows].T * CLUSTERED.weights[rows]
        ridge = np.diag(np.r_[fit.ridge, [fit.cluster_penalty] * 36])
        inverse = np.linalg.inv(weighted @ full[rows] + ridge)
        return (
            inverse @ weighted @ SHIFTED[rows],
            inverse,
            np.trace(inverse @ weighted @ full[rows]),
        )

    coefficients, inverse, freedom = solve(slice(None))
    assert_allclose(np.r_[fit.coefficients, fit.intercepts], coefficients, atol=1e-8)
    assert_allclose(fit.inverse, inverse[:-36, :-36], atol=1e-8)
    assert fit.total_df == pytest.approx(freedom)

    held_out, variances = leave_out(CLUSTERED, solution)
    for cluster in (0, 20, 35):
        own = cluster == CLUSTERS
        coefficients, inverse, _ = solve(~own)
        assert_allclose(held_out[own], X[own] @ coefficients[:-36], atol=1e-8)
        assert_allclose(
            variances[own], fit.variance * np.diag(X[own] @ inverse[:-36, :-36] @ X[own].T)
        )
