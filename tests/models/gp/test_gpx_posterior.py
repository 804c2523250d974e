"""GPX's numbers against an independent derivation, against its own model, and against the paper."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import minmax_scale

import glassfit as gf
from tests.dense_gpx import CORRELATIONS, DenseGPX
from tests.tables import mixed_table, rmse, smooth_table

EXACT = {"rtol": 1e-8, "atol": 1e-10}


@pytest.mark.parametrize("kernel", CORRELATIONS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lengthscales": "per_column"},
        {"kernel_columns": ["a", "c"], "explained_columns": ["b", "c"]},
    ],
    ids=["shared", "per column", "X is not Z"],
)
def test_the_published_model_is_the_conditioned_joint_gaussian(kernel, options):
    X, y = smooth_table(46)
    model = gf.GPXRegressor.from_paper(kernel=kernel, **options).fit(X[:40], y[:40])
    Z = X[options.get("explained_columns", list(X))].to_numpy()
    inputs = X[options.get("kernel_columns", list(X))].to_numpy()
    dense = DenseGPX(inputs, Z, y[:40].to_numpy(), model.hyperparameters_, kernel)
    assert model.log_marginal_likelihood_ == pytest.approx(dense.log_likelihood, rel=1e-9)

    new = X[40:]
    full, plain = model.explain(new, covariance=True), model.explain(new)
    means, covariances = map(np.array, zip(*map(dense.weights, range(40, 46)), strict=True))
    stds = np.sqrt(np.einsum("rjj->rj", covariances))
    for explanation in (full, plain):
        assert_allclose(explanation.weights, means, **EXACT)
        assert_allclose(explanation.weights_std, stds, **EXACT)
        assert_allclose(explanation.contributions, means * Z[40:], **EXACT)
        assert_allclose(explanation.contributions_std, stds * abs(Z[40:]), **EXACT)
    assert_allclose(full.weights_covariance, covariances, **EXACT)
    outer = np.einsum("rj,rk->rjk", Z[40:], Z[40:])
    assert_allclose(full.contributions_covariance, covariances * outer, **EXACT)
    assert (plain.base == 0).all()
    assert (plain.reference == 0).all()

    mean, variance, variance_of_mean = np.array([dense.target(row) for row in range(40, 46)]).T
    assert_allclose(model.predict(new, return_std=True), [mean, np.sqrt(variance)], **EXACT)
    for kind, spread in (("prediction", variance), ("mean", variance_of_mean)):
        interval = model.predict_interval(new, 0.9, kind)
        expected = stats.norm.interval(0.9, mean, np.sqrt(spread))
        assert_allclose([interval["lower"], interval["upper"]], expected, **EXACT)


def test_the_default_model_is_the_conditioned_joint_gaussian_of_its_features():
    X, y = mixed_table(70)
    model = gf.GPXRegressor(hyperparameters={"weight_noise_variance": 0.003}).fit(X[:50], y[:50])
    state = model._state
    features, structure, hyper = state.features, state.structure, model.hyperparameters_
    inputs = features.inputs(model._fitted.schema.code(X, "").values())
    hyper["lengthscales"] = hyper["lengthscales"][structure.lengthscale_of]
    hyper["global_variance"] = hyper["global_variance"][structure.global_of]
    standard = stats.zscore(y[:50].to_numpy())
    dense = DenseGPX(inputs.kernel, inputs.local, standard, hyper, "matern32", inputs.shared)
    assert model.log_marginal_likelihood_ == pytest.approx(dense.log_likelihood, rel=1e-9)

    explanation = model.explain(X[50:], covariance=True)
    spread = y[:50].std(ddof=0)
    _, local, shared = features.layouts
    owner = np.concatenate([np.tile(local.owner, len(X)), shared.owner])
    for i, row in enumerate(range(50, 70)):
        # A category's contribution takes in all its indicators, with their covariances.
        forms = spread * dense.to_target[row] * (owner == np.arange(X.shape[1])[:, None])
        # The default model's error bars leave out the weight noise.
        smooth = dense.covariance - np.diag(dense.rough)
        covariance = state.calibration.overall**2 * forms @ smooth @ forms.T
        assert_allclose(explanation.contributions.iloc[i], forms @ dense.mean, **EXACT)
        assert_allclose(explanation.contributions_covariance[i], covariance, **EXACT)
    assert_allclose(model.explain(X[50:]).contributions_std, explanation.contributions_std, **EXACT)
    mean, variance, _ = np.array([dense.target(row) for row in range(50, 70)]).T
    assert_allclose(model.predict(X[50:]), y[:50].mean() + spread * mean, **EXACT)
    # The intervals are learned relative to this standard deviation.
    own = state.new_rows(model._fitted.schema.code(X[50:], "").values(), None).std
    assert_allclose(own, spread * np.sqrt(variance), **EXACT)


def test_columns_that_are_mostly_zero_take_a_shortcut_to_the_same_deviations():
    rng = np.random.default_rng(0)
    X = rng.poisson([0.05, 0.08, 2, 0.03], size=(105, 4)).astype(float)
    X[100:] += 1
    y = X[:100] @ [1, -1, 0.1, 2] + rng.normal(0, 0.3, 100)
    model = gf.GPXRegressor.from_paper().fit(X[:100], y)
    dense = DenseGPX(X, X, y, model.hyperparameters_)
    expected = [np.sqrt(dense.weights(row)[1].diagonal()) for row in range(100, 105)]
    assert_allclose(model.explain(X[100:]).weights_std, expected, rtol=1e-6)


def draw_from_the_model(rng, rows):
    X = rng.normal(size=(rows, 3))
    K = np.exp(-cdist(X, X, "sqeuclidean") / (2 * 1.5**2)) + 1e-9 * np.eye(rows)
    weights = np.linalg.cholesky(K) @ rng.normal(size=X.shape) + rng.normal(0, 0.2, X.shape)
    return X, weights, (weights * X).sum(axis=1) + rng.normal(0, 0.3, rows)


def test_intervals_cover_data_drawn_from_the_model():
    rng = np.random.default_rng(0)
    of_weights, of_targets, of_targets_by_default = [], [], []
    for draw in range(25):
        X, weights, y = draw_from_the_model(rng, 300)
        model = gf.GPXRegressor.from_paper().fit(X[:200], y[:200])
        explanation = model.explain(X[200:])
        of_weights.append(abs(explanation.weights - weights[200:]) < 1.96 * explanation.weights_std)
        models = [(model, of_targets)]
        if draw < 10:
            models.append((gf.GPXRegressor().fit(X[:200], y[:200]), of_targets_by_default))
        for each, covered in models:
            interval = each.predict_interval(X[200:])
            covered.append((interval["lower"] < y[200:]) & (y[200:] < interval["upper"]))
    for covered in (of_weights, of_targets, of_targets_by_default):
        assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_the_published_error_on_digits():
    X, digit = load_digits(return_X_y=True)
    X, y = minmax_scale(X, axis=1), np.where(digit >= 5, 1.0, -1.0)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    error = rmse(y_test, gf.GPXRegressor.from_paper().fit(X, y).predict(X_test)) ** 2
    assert error == pytest.approx(0.05836, abs=1e-5)


def test_the_published_error_on_california(data_folder):
    table = pd.read_csv(data_folder / "tables" / "california.csv")
    table = stats.zscore(table.to_numpy())[:1000]
    errors = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(table):
        model = gf.GPXRegressor.from_paper().fit(table[train, :-1], table[train, -1])
        errors.append(rmse(table[test, -1], model.predict(table[test, :-1])) ** 2)
    assert np.mean(errors) == pytest.approx(0.195, rel=0.02)
