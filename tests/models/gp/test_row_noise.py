"""A noise variance for each row, through both solvers, against the dense oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from tests.dense_gpx import DenseGPX
from tests.tables import smooth_table

HYPER = {
    "signal_variance": 0.7,
    "lengthscales": 1.3,
    "noise_variance": 0.05,
    "weight_noise_variance": 0.01,
    "global_variance": [],
}


def relative_noise(values):
    return np.exp(2 * values[:, 1])


@pytest.mark.parametrize("solver", ["exact", "local"])
def test_the_posterior_uses_each_rows_noise(solver):
    X, y = (part.to_numpy() for part in smooth_table(60))
    weights = 1 / relative_noise(X[:50])
    model = gf.GPXRegressor.from_paper(solver=solver, hyperparameters=HYPER)
    model.fit(X[:50], y[:50], sample_weight=weights)
    oracle = DenseGPX(X, X, y[:50], HYPER | {"noise_variance": 0.05 * weights.mean() / weights})
    explanation = model.explain(X[50:], covariance=True)
    means, covariances = zip(*map(oracle.weights, range(50, 60)), strict=True)
    assert_allclose(explanation.weights, means, atol=1e-8)
    assert_allclose(explanation.weights_covariance, covariances, atol=1e-8)
    assert model.log_marginal_likelihood_ == pytest.approx(oracle.log_likelihood)
