"""The row-wise likelihoods, against statsmodels, SciPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.api import families

from glassfit.numerics.likelihoods import Bernoulli, Gaussian, Multinomial, Tweedie

LOG, STEP = families.links.Log(), 1e-4
ETA = np.array([-2.0, -0.3, 0.4, 3.0])


@pytest.mark.parametrize(
    ("likelihood", "peer", "y"),
    [
        (Gaussian(), families.Gaussian(), [-1, 0, 2.5, 3]),
        (Bernoulli(), families.Binomial(), [1, 0, 1, 0]),
        (Tweedie(1), families.Poisson(), [2, 0, 1, 30]),
        (Tweedie(1.3), families.Tweedie(LOG, 1.3), [2.5, 0, 0.1, 30]),
        (Tweedie(2), families.Gamma(LOG), [2.5, 0.01, 1, 30]),
    ],
)
def test_one_linear_predictor(likelihood, peer, y):
    y, mean = np.array(y, dtype=float), peer.link.inverse(ETA)
    down, at, up = (likelihood.expand(y, ETA + shift) for shift in (-STEP, 0, STEP))
    assert_allclose([likelihood.mean(ETA), at.mean], [mean, mean])
    assert_allclose(likelihood.link(mean), ETA)
    assert_allclose(likelihood.variance(mean), peer.variance(mean))
    assert_allclose(at.deviance, peer.resid_dev(y, mean) ** 2)
    assert_allclose(at.score, (down.deviance - up.deviance) / (4 * STEP), 1e-6, 1e-9)
    assert_allclose(at.curvature, (down.score - up.score) / (2 * STEP), 1e-6)


def test_the_multinomial():
    likelihood, y = Multinomial(3), np.array([0.0, 2, 1, 2])
    eta = np.random.default_rng(0).normal(size=(3, 4))
    at, mean = likelihood.expand(y, eta), special.softmax(eta, axis=0)
    assert_allclose([likelihood.mean(eta), at.mean], [mean, mean])
    assert_allclose(at.deviance, -2 * stats.multinomial.logpmf(np.eye(3)[y.astype(int)], 1, mean.T))
    for k, shift in enumerate(STEP * np.eye(3)[:, :, None]):
        down, up = likelihood.expand(y, eta - shift), likelihood.expand(y, eta + shift)
        assert_allclose(at.score[k], (down.deviance - up.deviance) / (4 * STEP), 1e-6)
        assert_allclose(at.curvature[k], (down.score - up.score)[k] / (2 * STEP), 1e-6)


def test_extreme_predictors_keep_a_positive_working_weight():
    each = Bernoulli().expand(np.ones(2), np.array([-100.0, 100.0]))
    assert_allclose(each.curvature, np.exp(-100))
    assert_allclose(each.deviance, [200, 2 * np.exp(-100)])
    each = Tweedie(1.5).expand(np.zeros(1), np.array([-1e4]))
    assert np.isfinite(each).all()
    assert each.curvature[0] > 0
