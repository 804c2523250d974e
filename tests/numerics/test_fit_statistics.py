"""The shared fit statistics, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from glassfit.numerics.fit_statistics import (
    adjusted_r2,
    fit_statistics,
    gaussian_log_likelihood,
    information_criteria,
)

RNG = np.random.default_rng(0)
ROWS = 40
X = sm.add_constant(RNG.normal(size=(ROWS, 3)))
y = RNG.poisson(np.exp(X[:, 1]))


def test_a_known_dispersion_is_not_counted_as_a_parameter():
    oracle = sm.GLM(y, X, sm.families.Poisson()).fit()
    found = fit_statistics(
        rows=ROWS,
        parameters=4,
        null_parameters=1,
        deviance=oracle.deviance,
        null_deviance=oracle.null_deviance,
        log_likelihood=oracle.llf,
        known_dispersion=True,
    )
    assert_allclose(
        [found["aic"], found["bic"], found["df_residual"]],
        [oracle.aic, oracle.bic_llf, oracle.df_resid],
    )


def test_a_table_of_candidates():
    sizes = np.arange(1, 5)
    oracles = [sm.OLS(y, X[:, :size]).fit() for size in sizes]
    rss = np.array([oracle.ssr for oracle in oracles])
    aic, bic = information_criteria(gaussian_log_likelihood(rss, ROWS), sizes + 1, ROWS)
    # statsmodels does not count the variance as a parameter, and R does.
    assert_allclose(aic, [oracle.aic + 2 for oracle in oracles])
    assert_allclose(bic, [oracle.bic + np.log(ROWS) for oracle in oracles])
    adjusted = adjusted_r2(rss / rss[0], ROWS - sizes, ROWS - 1)
    assert_allclose(adjusted, [oracle.rsquared_adj for oracle in oracles], atol=1e-12)


@pytest.mark.parametrize(
    ("parameters", "fewest_df", "sigma"), [(9.5, 0, 2), (9.5, 1, np.nan), (10, 0, np.nan)]
)
def test_sigma_needs_enough_degrees_of_freedom(parameters, fewest_df, sigma):
    found = fit_statistics(
        rows=10,
        parameters=parameters,
        null_parameters=1,
        deviance=2.0,
        null_deviance=8.0,
        log_likelihood=0.0,
        fewest_df=fewest_df,
    )
    assert_allclose([found["sigma"], found["r2"]], [sigma, 0.75])
    assert np.isnan(found["adj_r2"]) == np.isnan(sigma)
