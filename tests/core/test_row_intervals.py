"""Intervals that follow the row, against simulations whose true quantiles are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf
from glassfit.core.row_intervals import fit_intervals
from glassfit.io.codec import encode
from glassfit.numerics.conformal import upper_quantiles
from glassfit.tables.columns import Categorical, Numeric

NUMBER = Numeric("x", "number", 0.0, -4.0, 4.0, 0, 0.0)
CATEGORY = Categorical("c", tuple("abcde"), (0.2,) * 5, 0)
NOISY = {
    "number": lambda values: values[:, 1] > 0,
    "rare": lambda values: values[:, 1] > 1.28,
    "level": lambda values: values[:, -1] == 2,
    "missing": lambda values: np.isnan(values[:, 3]),
    "pair": lambda values: values[:, 1] * values[:, 2] > 0,
}


def table(rows, seed=0):
    """Return 22 numbers and a category, the true mean, and a generator."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=(rows, 22)), rng.integers(0, 5, rows)])
    values[rng.random(rows) < 0.2, 3] = np.nan
    return values, 3 * values[:, 0], rng


def fit(values, y, prediction, **options):
    return fit_intervals([NUMBER] * 22 + [CATEGORY], values, y, prediction, **options)


def covered(intervals, values, y, prediction, level=0.9, std=None):
    lower, upper = intervals.bounds(values, prediction, std, level)
    return (lower <= y) & (y <= upper)


@cache
def uneven(cause):
    rows = 3000 if cause in ("rare", "pair") else 1500
    values, mean, rng = table(rows + 6000)
    noise = np.where(NOISY[cause](values), 10.0, 1.0)
    y = mean + noise * rng.normal(size=len(mean))
    return fit(values[:rows], y[:rows], mean[:rows]), *(a[rows:] for a in (values, y, mean, noise))


@pytest.mark.parametrize("cause", NOISY)
def test_both_sides_of_whatever_sets_the_noise_are_covered(cause):
    intervals, values, y, mean, noise = uneven(cause)
    inside = covered(intervals, values, y, mean)
    assert 0.87 < inside.mean() < 0.94
    assert min(inside[noise == 1].mean(), inside[noise == 10].mean()) > 0.85
    lower, upper = intervals.bounds(values, mean, None, 0.9)
    assert np.mean(upper - lower) < 1.4 * np.mean(2 * 1.645 * noise)


def test_the_standard_deviation_follows_the_row():
    intervals, values, _, mean, noise = uneven("level")
    assert_allclose(np.quantile(intervals.std(values, mean, None) / noise, [0.1, 0.9]), 1, atol=0.2)


def test_levels_are_nested_and_each_covers_its_share():
    intervals, values, y, mean, _ = uneven("number")
    levels = [1e-6, 0.2, 0.5, 0.8, 0.95, 0.99, 0.9999, 1 - 1e-12]
    lower, upper = np.transpose(
        [intervals.bounds(values, mean, None, p) for p in levels], (1, 0, 2)
    )
    assert (np.diff([*lower[::-1], mean, *upper], axis=0) >= 0).all()
    assert_allclose(((lower <= y) & (y <= upper)).mean(axis=1), levels, atol=0.035)


def test_a_column_that_sets_only_the_skew():
    values, mean, rng = table(2500)
    sign = np.where(values[:, -1] < 2, 1, -1)
    y = mean + sign * (rng.exponential(size=len(mean)) - 1)
    bounds = np.array(fit(values, y, mean).bounds(values, mean, None, 0.9)) - mean
    for group in (sign > 0, sign < 0):
        expected = np.quantile((y - mean)[group], [0.05, 0.95])
        assert_allclose(bounds[:, group].mean(axis=1), expected, rtol=0.15)


def test_costs_with_many_zeros():
    values, _, rng = table(7000)
    mean = np.exp(0.6 * values[:, 0])
    y = rng.gamma(rng.poisson(mean), 1)
    intervals = fit(values[:2000], y[:2000], mean[:2000])
    lower, _ = intervals.bounds(values, mean, None, 0.9)
    assert (lower >= 0).all()
    assert (lower[np.exp(-mean) > 0.15] == 0).all()
    inside = covered(intervals, values, y, mean)[2000:]
    assert 0.89 < inside.mean() < 0.945
    assert min(inside[part].mean() for part in np.split(mean[2000:].argsort(), 5)) > 0.85
    negative, zero = (intervals.bounds(values[:1], np.array([p]), None, 0.9) for p in (-5.0, 0.0))
    assert_allclose(negative, zero)


def awkward(kind, rows, seed):
    """Return two columns, a target with many errors of exactly zero, and its prediction."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    y, prediction = {
        "binary": (1.0 * (x + noise / 2 > 0.5), 0.3 + 0.4 * x),
        "counts": (1.0 * rng.poisson(np.exp(1.3 * x - 1)), 0.8 + x),
        "hinge": ((x + 0.3 * noise).clip(0), 0.4 + x / 2),
        "partly constant": (np.where(z > 0, 5 + x + noise, 2), np.where(z > 0, 5 + x, 2)),
        "rounded": ((x + noise / 4).round(), x.round()),
    }[kind]
    return np.column_stack([x, z]), y, prediction


def interval_score(lower, upper, y, level):
    return np.mean(upper - lower + 2 / (1 - level) * np.abs(y - y.clip(lower, upper)))


@pytest.mark.parametrize("kind", ["binary", "counts", "hinge", "partly constant", "rounded"])
def test_errors_of_exactly_zero_do_not_widen_the_other_rows(kind):
    shares = []
    for seed, rows in enumerate([65, 80, 130]):
        values, y, prediction = awkward(kind, rows + 2000, seed)
        intervals = fit_intervals([NUMBER] * 2, values[:rows], y[:rows], prediction[:rows])
        least = 0 if y.min() >= 0 else -np.inf
        centre = prediction.clip(least)
        pooled = np.quantile((y - centre)[:rows], [[0.025], [0.975]], method="weibull")
        values, y, prediction, centre = (a[rows:] for a in (values, y, prediction, centre))
        lower, upper = intervals.bounds(values, prediction, None, 0.95)
        limit = 1.3 * interval_score(*(centre + pooled).clip(least), y, 0.95)
        assert interval_score(lower, upper, y, 0.95) < limit
        assert intervals.std(values, prediction, None).mean() < 1.5 * intervals.rmse
        shares.append(np.mean((lower <= y) & (y <= upper)))
    assert np.mean(shares) > 0.92


def test_terms_that_cancel_each_other_are_both_kept():
    values, y, prediction = awkward("partly constant", 3000, 0)
    intervals = fit_intervals([NUMBER] * 2, values, y, prediction)
    std = intervals.std(values, prediction, None)
    assert_allclose(np.quantile(std[values[:, 1] > 0], [0.05, 0.95]), 1, rtol=0.25)
    assert np.median(std[values[:, 1] < 0]) < 0.05


def test_no_bound_lies_far_beyond_the_largest_error():
    intervals, values, _, mean, _ = uneven("number")
    terms = tuple(replace(term, coefficients=9 * term.coefficients) for term in intervals.terms)
    bounds = replace(intervals, terms=terms).bounds(values, mean, None, 0.95)
    assert np.abs(bounds - mean).max() < 1.5 * 45  # the largest noise is 10 times a normal variable


@pytest.mark.parametrize("rows", [25, 150])
def test_one_error_in_a_row_that_the_model_was_sure_of(rows):
    values, mean, rng = table(rows)
    y, std = mean + rng.normal(size=rows), np.where(np.arange(rows) == 0, 1e-9, 1)
    intervals = fit(values, y, mean, std=std)
    assert np.abs(intervals.bounds(values, mean, std, 0.99) - mean).max() < 5
    assert intervals.std(values, mean, std).max() < 2
    assert (intervals.bounds(values, mean, 100 * np.ones(rows), 0.99)[1] - mean).min() > 100


def test_tied_errors_are_inside_the_bound_that_they_set():
    y = np.resize([-0.1, 0, 0.1], 300)
    values, prediction = np.arange(300.0)[:, None] // 3, np.zeros(300)
    intervals = fit_intervals([NUMBER], values, y, prediction)
    assert all(covered(intervals, values, y, prediction, p).all() for p in (0.8, 0.9, 0.95))


@pytest.mark.parametrize(("seed", "rows"), [(8, 80), (15, 150)])
def test_rounding_error_does_not_order_tied_standard_deviations(seed, rows):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 3, (rows, 2)) * 1.0
    mean, std = values[:, 0] + 1, 1 + 0.3 * (values[:, 1] == 1) + 0.1 * values[:, 0]
    y = mean + std * (1 + values[:, 1]) * rng.normal(size=rows)
    exact, rounded = (
        fit_intervals([NUMBER] * 2, values, y, mean * noise[0], std * noise[1])
        for noise in (np.ones(2), rng.normal(1, 1e-12, (2, rows)))
    )
    assert_allclose(*(each.bounds(values, mean, std, 0.9) for each in (exact, rounded)), atol=1e-6)


def test_a_few_positive_targets_do_not_prove_that_none_is_negative():
    values, _, rng = table(20)
    y, mean = rng.exponential(size=20), np.ones(20)
    for rows, stops in ((19, False), (20, True)):
        intervals = fit(values[:rows], y[:rows], mean[:rows])
        assert (intervals.bounds(values, mean, None, 0.99)[0] == 0).all() == stops


@pytest.mark.parametrize("rows", [3, 10, 40])
def test_small_tables_cover_on_average(rows):
    shares = []
    for seed in range(600 // max(rows, 12)):
        values, mean, rng = table(rows, seed)
        intervals = fit(values, mean + rng.normal(size=rows), mean)
        bounds = intervals.bounds(values[:1], np.zeros(1), None, 0.9)
        shares.append(np.ptp(stats.norm.cdf(bounds)))
    assert 0.87 < np.mean(shares) < 0.96


def test_quantiles_are_the_conformal_order_statistics():
    errors, tails = np.random.default_rng(0).normal(size=39), np.array([0.025, 0.06, 0.5])
    expected = np.quantile(errors, 1 - tails, method="weibull")
    assert_allclose(upper_quantiles(errors, np.ones(39), tails), expected)
    counts = np.arange(39) % 3 + 1
    expected = np.quantile(errors.repeat(counts), 1 - tails, method="weibull")
    assert_allclose(upper_quantiles(errors, counts * 1.0, tails), expected)


def test_the_models_own_widening_and_the_inflation_are_kept():
    values, mean, rng = table(400)
    std = rng.uniform(1, 3, 400)
    y = mean + std * rng.normal(size=400)
    plain, inflated = (fit(values, y, mean, std=std, inflation=factor) for factor in (1, 1.5))
    usual = plain.bounds(values, mean, std, 0.9) - mean
    assert_allclose(inflated.bounds(values, mean, std, 0.9) - mean, 1.5 * usual)
    far = plain.bounds(values, mean, np.full(400, 100.0), 0.9)[1] - mean
    assert np.median(far) == pytest.approx(164.5, rel=0.2)


def test_rows_without_weight_or_prediction_do_not_count():
    values, mean, rng = table(300)
    y, ignored = mean + rng.normal(size=300), np.arange(300) >= 200
    expected = fit(values[:200], y[:200], mean[:200]).bounds(values, mean, None, 0.9)
    for intervals in (
        fit(values, y + 50 * ignored, mean, weights=7.0 * ~ignored),
        fit(values, y, np.where(ignored, np.nan, mean)),
    ):
        assert_allclose(intervals.bounds(values, mean, None, 0.9), expected)
    assert np.isnan(fit(values, y, mean * np.nan).bounds(values, mean, None, 0.9)).all()


def test_order_and_units_change_nothing_even_in_a_sample(monkeypatch):
    monkeypatch.setattr("glassfit.core.row_intervals._MOST_ROWS", 600)
    values, mean, rng = table(900)
    y = mean + np.exp(values[:, 1]) * rng.normal(size=900)
    expected = fit(values, y, mean).bounds(values, mean, None, 0.9)
    values[:, :-1] = values[:, :-1] * 1e-9 + 1e-5
    y, mean, order = y * 1e6 - 1e9, mean * 1e6 - 1e9, rng.permutation(900)
    bounds = fit(values[order], y[order], mean[order]).bounds(values, mean, None, 0.9)
    assert_allclose((np.array(bounds) + 1e9) / 1e6, expected, atol=1e-6)


def test_the_state_is_small_and_holds_no_number_of_any_row():
    values, mean, rng = table(500)
    y = mean + np.exp(values[:, 1]) * rng.normal(size=500)
    arrays = []
    encode(fit(values, y, mean), lambda array: arrays.append(array.ravel()))
    saved = np.concatenate(arrays)
    assert len(saved) < 3000
    private = np.abs(np.concatenate([values[:, :-1].ravel(), y, mean, y - mean]))
    assert not np.isin(np.abs(saved), private).any()


def test_impossible_tables_are_refused():
    intervals = uneven("number")[0]
    term = intervals.terms[0]
    with pytest.raises(ValueError, match="impossible"):
        replace(intervals, factors=intervals.factors[:, 1:])
    with pytest.raises(ValueError, match="impossible"):
        replace(intervals, floors=intervals.floors - np.inf)
    with pytest.raises(ValueError, match="coefficients"):
        replace(term, coefficients=term.coefficients[1:])
    with pytest.raises(ValueError, match="increasing"):
        replace(term.bases[0], knots=term.bases[0].knots[::-1])


@pytest.mark.parametrize("kind", [gf.TreeRegressor, gf.RuleFitRegressor, gf.KNNRegressor])
def test_the_models_use_them(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.uniform(1, 2, 4000), "erratic": rng.random(4000) < 0.5})
    shape = np.where(X["erratic"], 1.5, 100)
    y = 10 * X["size"] * rng.gamma(shape, 1 / shape)

    model = kind().fit(X[:800], y[:800])
    interval = model.predict_interval(X[800:], 0.9)
    inside = y[800:].between(interval["lower"], interval["upper"]).groupby(X["erratic"]).mean()
    assert inside.between(0.85, 0.95).all()
    assert (model.predict_interval(X, 0.999)["lower"] >= 0).all()
    std = model.predict(X, return_std=True)[1]
    assert std[X["erratic"]].mean() > 3 * std[~X["erratic"]].mean()
    assert "never negative" in str(model.summary())


@pytest.mark.parametrize("kind", [gf.TreeRegressor, gf.KNNRegressor])
def test_a_group_of_exact_zeros_is_inside_its_intervals(kind):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"open": rng.random(400) < 0.7, "size": rng.random(400)})
    y = X["open"] * rng.normal(100.1, 5, 400)
    interval = kind().fit(X, y).predict_interval(X, 0.9)
    assert (np.diff(interval[["lower", "prediction", "upper"]]) >= 0).all()
    assert (interval["lower"][~X["open"]] == 0).all()
    assert interval["upper"][~X["open"]].max() < 1
    assert interval["lower"][X["open"]].min() > 80
