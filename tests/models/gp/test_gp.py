"""The plain Gaussian process against scikit-learn's, and its attributions against quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import glassfit as gf
from tests.tables import mixed_table

X, y = mixed_table(66)
SMOOTHNESS = {"matern32": 1.5, "matern52": 2.5, "rbf": np.inf}


@pytest.fixture(scope="module", params=SMOOTHNESS)
def case(request):
    """The model, the same one in scikit-learn, and the reference and new rows as kernel inputs."""
    model = gf.GPRegressor(kernel=request.param).fit(X[:60], y[:60])
    state, hyper = model._state, model.hyperparameters_
    values = np.vstack([model._fitted.schema.code(X, "").values(), state.features.reference])
    points = state.features.inputs(values).kernel
    shape = Matern(
        hyper["lengthscales"][state.structure.lengthscale_of], nu=SMOOTHNESS[request.param]
    )
    kernel = hyper["signal_variance"] * shape + hyper["global_variance"].item()
    peer = GaussianProcessRegressor(
        kernel, alpha=hyper["noise_variance"], optimizer=None, normalize_y=True
    )
    return model, peer.fit(points[:60], y[:60]), points[-1], points[60:-1]


def test_it_is_the_textbook_gaussian_process(case):
    model, peer, _, new = case
    mean, std = peer.predict(new, return_std=True)
    interval = model.predict_interval(X[60:], kind="mean")
    assert_allclose(interval["prediction"], mean, rtol=1e-9)
    reach = 1.959963985 * model._state.calibration.overall * std
    assert_allclose(interval["upper"] - mean, reach, rtol=1e-7)
    assert model.log_marginal_likelihood_ == pytest.approx(peer.log_marginal_likelihood_value_)


def test_attributions_are_the_integrated_gradients_of_the_posterior(case):
    model, peer, reference, new = case
    explanation = model.explain(X[60:63], covariance=True)
    owner = model._state.features.layouts[0].owner
    nodes, weights = np.polynomial.legendre.leggauss(60)
    for i, row in enumerate(new[:3]):
        # Central differences along each column's share of the step, at each node of the path.
        path = reference + (nodes[:, None] + 1) / 2 * (row - reference)
        nudges = 1e-3 * (row - reference) * (owner == np.arange(X.shape[1])[:, None])
        points = np.vstack([path + sign * nudge for nudge in nudges for sign in (1, -1)])
        operator = np.kron(np.eye(X.shape[1]), np.r_[weights, -weights] / 2 / 2e-3)
        mean, covariance = peer.predict(points, return_cov=True)
        assert_allclose(explanation.contributions.iloc[i], operator @ mean, atol=1e-4)
        expected = model._state.calibration.overall**2 * operator @ covariance @ operator.T
        assert_allclose(
            explanation.contributions_covariance[i], expected, atol=0.01 * expected.max()
        )
        assert_allclose(
            explanation.contributions_std.iloc[i] ** 2,
            explanation.contributions_covariance[i].diagonal(),
            atol=1e-9,
        )
    assert "after the fact" in explanation.method
    assert explanation.weights is None
