"""Gaussian approximations of each likelihood, against quadrature and other software."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from glassfit.models.gp.sites import Cavity, ClassTarget, StudentTarget, TweedieTarget

GRID = np.linspace(-12, 12, 20_001)


def one_row(kind, y, weight=1.0, functions=1, **more):
    return kind(np.array([y]), np.array([weight]), np.zeros(1), np.zeros(functions), 1.0, **more)


def posterior(sites, cavity, dispersion=1.0):
    variance = 1 / (1 / cavity.variance + 1 / (dispersion * sites.relative_noise))
    pull = cavity.mean / cavity.variance + sites.y / (dispersion * sites.relative_noise)
    return (variance * pull)[0, 0], variance[0, 0]


def exact_moments(likelihood, mean, variance):
    f = mean + np.sqrt(variance) * GRID
    mass = stats.norm.pdf(GRID) * likelihood(f)
    centre = np.average(f, weights=mass)
    return centre, np.average((f - centre) ** 2, weights=mass)


@pytest.mark.parametrize("variance", [0.05, 1, 400])
@pytest.mark.parametrize("mean", [-6, 0, 2.5])
@pytest.mark.parametrize("y", [0, 1])
def test_logistic_sites_match_the_exact_moments(y, mean, variance):
    cavity = Cavity(np.array([[mean]]), np.array([[variance]]))
    found = posterior(one_row(ClassTarget, y).sites(cavity, 1), cavity)
    exact = exact_moments(lambda f: special.expit((2 * y - 1) * f), mean, variance)
    assert_allclose(found, exact, rtol=2e-3, atol=1e-3)


def test_a_weighted_class_row_is_close_to_its_likelihood_raised_to_that_power():
    cavity = Cavity(np.array([[-1.0]]), np.array([[2.0]]))
    found = posterior(one_row(ClassTarget, 1, weight=8.0).sites(cavity, 1), cavity)
    assert_allclose(found, exact_moments(lambda f: special.expit(f) ** 8, -1, 2), rtol=0.12)


@pytest.mark.parametrize("y", [0, 2])
def test_softmax_sites_match_the_exact_moments_when_the_other_scores_are_known(y):
    cavity = Cavity(np.array([[0.5], [-1], [1]]), np.array([[2], [1e-9], [1e-9]]))
    found = posterior(one_row(ClassTarget, y, functions=3).sites(cavity, 1), cavity)

    def likelihood(f):
        return special.softmax([f, 0 * f - 1, 0 * f + 1], axis=0)[y]

    assert_allclose(found, exact_moments(likelihood, 0.5, 2), rtol=2e-3)


@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("y", [0.01, 30])
def test_tweedie_sites_give_the_posterior_mode(y, power):
    cavity = Cavity(np.array([[0.3]]), np.array([[0.5]]))
    sites = one_row(TweedieTarget, y, weight=2.0, power=power).sites(cavity, 1.7)
    deviance = sm.families.Tweedie(var_power=power).resid_dev(y + 0 * GRID, np.exp(GRID)) ** 2
    mode = GRID[np.argmin(2 * deviance / 1.7 + (GRID - 0.3) ** 2 / 0.5)]
    assert posterior(sites, cavity, 1.7)[0] == pytest.approx(mode, abs=1e-3)


@pytest.mark.parametrize("y", [0.5, 3, 1000])
def test_student_sites_are_close_to_the_exact_mean(y):
    cavity = Cavity(np.array([[0.0]]), np.array([[0.1]]))
    found = posterior(one_row(StudentTarget, y).sites(cavity, 0.25), cavity, 0.25)[0]
    exact = exact_moments(lambda f: stats.t.pdf(y, 4, f, 0.5), 0, 0.1)[0]
    assert found == pytest.approx(exact, rel=0.1)
