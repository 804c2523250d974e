from dataclasses import astuple

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats import diagnostic, stattools

from glassfit.models.linear import assumption_tests
from glassfit.models.linear.influence import influence
from glassfit.numerics.least_squares.solution import fit_least_squares
from glassfit.numerics.parts import Whole
from tests.models.linear.selection.problems import chunked, design, fit_arrays, problem


def diagnose(X, y, w=None, rows=64, intercept=True):
    source = chunked(X, y, w, rows)
    fit, _ = fit_least_squares(Whole(source), intercept=intercept)
    measured = influence(fit, source)
    return measured, (
        assumption_tests.reset_test(fit, source),
        assumption_tests.breusch_pagan_test(fit, source, measured),
        assumption_tests.normality_test(fit, measured),
        assumption_tests.durbin_watson_test(fit, source, measured),
    )


def numbers(tests):
    return [value for test in tests for value in astuple(test) if not isinstance(value, str)]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_diagnostics_match_statsmodels(weighted, intercept):
    X, y, w = problem(weighted=weighted)
    rows, (reset, variance, normality, serial) = diagnose(X, y, w, intercept=intercept)
    A, scale = design(X, intercept), np.sqrt(w if weighted else np.ones(len(y)))[:, None]
    oracle = sm.OLS(y * scale[:, 0], A * scale).fit()
    e, fitted, theirs = oracle.resid, A @ oracle.params, oracle.get_influence()
    expected = [fitted, e, theirs.hat_matrix_diag, theirs.resid_studentized_internal]
    expected += [theirs.resid_studentized_external, theirs.cooks_distance[0]]
    assert_allclose(astuple(rows), expected, rtol=1e-8)

    wider = sm.OLS(oracle.model.endog, np.column_stack([A, fitted**2, fitted**3]) * scale).fit()
    assert_allclose((reset.statistic, reset.p_value, reset.df), wider.compare_f_test(oracle))
    assert_allclose(reset.effect_size, 1 - wider.ssr / oracle.ssr)
    koenker = diagnostic.het_breuschpagan(e, design(X))
    assert_allclose((variance.statistic, variance.p_value), koenker[:2])
    shape = normality.statistic, normality.p_value, normality.skewness, normality.excess_kurtosis
    assert_allclose(shape, (*stats.shapiro(e), stats.skew(e), stats.kurtosis(e)))
    assert_allclose(serial.statistic, stattools.durbin_watson(e))


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_origins_aliases_and_zero_weights_change_nothing(scale, shift):
    X, y, w = problem(weighted=True)
    X, y = (X + shift) - shift, (y + shift) - shift
    w[60:130] = 0
    rows, moved = diagnose(np.hstack([X, X[:, :1]]) * scale + shift, y * scale + shift, w * 1e6)
    assert_allclose(numbers(moved), numbers(diagnose(X[w > 0], y[w > 0], w[w > 0])[1]), rtol=1e-7)
    assert np.array_equal(np.isnan(rows.leverage), w == 0)


def test_effect_sizes_find_their_population_values():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 40_000))

    def tests(y, column=x):
        return diagnose(column[:, None], y, rows=8192)[1]

    reset, variance, normality, serial = tests(x + noise)
    assert max(reset.effect_size, normality.effect_size) < 1e-3
    assert max(variance.effect_size, abs(serial.effect_size)) < 0.03
    assert normality.method == "D'Agostino-Pearson"
    assert normality.p_value > 0.01
    assert_allclose(tests(x + x**2 + noise)[0].effect_size, 2 / 3, atol=0.02)
    halves = tests(noise * np.sqrt(1 + 2 * (x > 0)), (x > 0) * 1.0)
    assert_allclose(halves[1].effect_size, 0.5, atol=0.03)
    assert_allclose(tests(x + rng.exponential(size=len(x)))[2].skewness, 2, atol=0.15)
    assert_allclose(tests(x + noise + np.roll(noise, 1))[3].effect_size, 0.5, atol=0.02)


@pytest.mark.parametrize("rows", [1, 7, 64])
def test_durbin_watson_p_value_matches_simulation(rows):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(30, 3)).cumsum(axis=0), rng.normal(size=30)
    serial = diagnose(X, y, rows=rows)[1][3]
    residual_maker = np.eye(30) - design(X) @ np.linalg.pinv(design(X))
    null = stattools.durbin_watson(residual_maker @ rng.normal(size=(30, 40_000)))
    below = np.mean(null < serial.statistic)
    assert_allclose(serial.p_value, 2 * min(below, 1 - below), atol=0.015)


def test_variance_inflation_matches_the_correlation_matrix():
    X, y, w = problem(p=5, weighted=True)
    fit = fit_arrays(np.insert(X, 1, X[:, 0], axis=1) + 1e3, y, w)
    covariance = np.cov(X.T, aweights=w)
    vif = np.linalg.inv(covariance).diagonal() * covariance.diagonal()
    assert_allclose(assumption_tests.variance_inflation(fit), np.insert(vif, [0, 1], np.nan))
    det = np.linalg.det
    gvif = det(covariance[:3, :3]) * det(covariance[3:, 3:]) / det(covariance)
    assert_allclose(assumption_tests.generalised_inflation(fit, np.arange(1, 5)), (gvif, 3))
    assert_allclose(assumption_tests.generalised_inflation(fit, np.array([2])), (np.nan, 0))


def test_a_row_of_leverage_one_has_no_standardised_residual():
    X, y, _ = problem()
    rows, _ = diagnose(np.column_stack([X, np.arange(150) == 9]), y)
    assert rows.leverage[9] == 1
    for values in (rows.standardised, rows.studentised, rows.cooks_distance):
        assert np.flatnonzero(np.isnan(values)).tolist() == [9]


def test_reset_uses_only_the_powers_that_add_something():
    _, y, _ = problem()
    level = np.arange(150)[:, None] % 3.0
    assert diagnose(level, y)[1][0].df == 1
    assert np.isnan(diagnose(np.hstack([level, level == 1]), y)[1][0].p_value)


def test_an_exact_fit_cannot_be_diagnosed():
    X, _, _ = problem()
    rows, tests = diagnose(X, X.sum(axis=1))
    assert np.isnan([test.p_value for test in tests]).all()
    assert np.isnan(rows.cooks_distance).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [0, 1, 3])
@pytest.mark.parametrize("n", range(1, 7))
def test_tiny_problems_give_probabilities_or_nan(n, p, intercept):
    X, y, _ = problem(n=n, p=p)
    tests = diagnose(X, y, intercept=intercept)[1]
    for test in tests:
        assert np.isnan(test.p_value) or 0 <= test.p_value <= 1
    # RESET, Breusch-Pagan, normality and Durbin-Watson are made whenever they are possible.
    df = n - p - intercept
    if df <= 0:
        assert np.isnan([test.p_value for test in tests]).all()
    elif df >= 2 and n >= 3:
        made = [not np.isnan(test.p_value) for test in tests]
        assert made == [p > 0 and df > 2, p > 0, True, True]
