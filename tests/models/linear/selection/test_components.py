import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from glassfit.models.linear.selection.principal_components import fit_components
from glassfit.models.linear.selection.row_blocks import make_sample
from tests.models.linear.selection.problems import rows_of
from tests.numerics.least_squares.awkward_designs import awkward


def pipeline(components):
    return make_pipeline(StandardScaler(), PCA(components, svd_solver="full"), LinearRegression())


@pytest.mark.parametrize("kind", ["plain", "correlated", "duplicate", "constant", "wide"])
def test_a_given_number_matches_scikit_learn(kind):
    X, y = awkward(kind, 0)
    fit, oracle = fit_components(make_sample(X, y), components=3), pipeline(3).fit(X, y)
    np.testing.assert_allclose(fit.intercept + X @ fit.coef, oracle.predict(X))
    np.testing.assert_allclose(fit.explained_variance[:3], oracle[1].explained_variance_ratio_)
    np.testing.assert_allclose(np.abs(fit.loadings), np.abs(oracle[1].components_), atol=1e-10)
    np.testing.assert_allclose(fit.loadings.max(axis=1), np.abs(fit.loadings).max(axis=1))
    assert fit.explained_target[:3].sum() == pytest.approx(oracle.score(X, y))


def test_cross_validation_matches_refits_on_a_table_long_enough_to_be_packed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1003, 4)) @ rng.normal(size=(4, 4))
    y = X[:, 0] + rng.normal(size=1003)
    sample = make_sample(X, y)
    fit, errors = fit_components(sample), np.zeros(1003)
    for train, test in sample.splits(5):
        oracle = pipeline(2).fit(X[rows_of(train)], y[rows_of(train)])
        errors[rows_of(test)] = y[rows_of(test)] - oracle.predict(X[rows_of(test)])
    assert len(sample.packed) < len(X)
    assert fit.cv_error[2] == pytest.approx(np.mean(errors**2))
    assert fit.components == np.argmin(fit.cv_error)


@pytest.mark.parametrize(("kind", "asked", "used"), [("sum", 8, 6), ("factorial", 1, 8)])
def test_rounding_never_decides_which_components_are_used(kind, asked, used):
    assert fit_components(make_sample(*awkward(kind, 0)), components=asked).components == used
