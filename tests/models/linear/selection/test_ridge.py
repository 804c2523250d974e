import numpy as np
import pytest
from sklearn.linear_model import Ridge

from glassfit.models.linear.selection.ridge_path import fit_ridge
from glassfit.models.linear.selection.row_blocks import make_sample
from tests.numerics.least_squares.awkward_designs import KINDS, awkward, z_scores


def ridge(Z, y, penalty, new):
    centre, p = Z.mean(axis=0), Z.shape[1]
    padded = np.vstack([Z - centre, np.sqrt(penalty) * np.eye(p)])
    return y.mean() + (new - centre) @ np.linalg.lstsq(padded, np.pad(y - y.mean(), (0, p)))[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_penalty_matches_scikit_learn(kind):
    X, y = awkward(kind, 0)
    fit, Z = fit_ridge(make_sample(X, y), penalty=3.0), z_scores(X)
    oracle = Ridge(alpha=3.0).fit(Z, y)
    np.testing.assert_allclose(fit.coef * X.std(axis=0), oracle.coef_, atol=1e-10)
    np.testing.assert_allclose(fit.intercept + X @ fit.coef, oracle.predict(Z), atol=1e-10)
    assert fit.df == pytest.approx(np.trace(Z @ np.linalg.solve(Z.T @ Z + 3 * np.eye(8), Z.T)))


@pytest.mark.parametrize("kind", ["plain", "sum", "wide"])
def test_leave_one_out_matches_refits_without_every_copy(kind):
    X, y = awkward(kind, 0)
    X[:, 3] = np.arange(len(y)) == 1  # a level with one row, which therefore has leverage 1
    copies = np.repeat(np.arange(len(y)), 1 + np.arange(len(y)) % 3)
    X, y = X[copies], y[copies]
    fit, Z = fit_ridge(make_sample(X, y, copies)), z_scores(X)
    best = np.argmin(fit.loo_error)
    for k in [0, best, -1]:
        errors = np.zeros(len(y))
        for out in copies == np.unique(copies)[:, None]:
            errors[out] = y[out] - ridge(Z[~out], y[~out], fit.penalties[k], Z[out])
        assert fit.loo_error[k] == pytest.approx(np.mean(errors**2), rel=1e-5)
    np.testing.assert_allclose(fit.coef, fit.path_coef[best])
