from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm

from glassfit.models.linear.selection.best_subsets import fit_subset
from glassfit.models.linear.selection.lasso_path import fit_lasso
from glassfit.models.linear.selection.principal_components import fit_components
from glassfit.models.linear.selection.resampling import (
    coef_error_root,
    coef_interval,
    estimate_uncertainty,
    mean_interval,
    prediction_interval,
)
from glassfit.models.linear.selection.ridge_path import fit_ridge
from glassfit.models.linear.selection.row_blocks import make_sample
from tests.models.linear.selection.problems import rows_of
from tests.numerics.least_squares.awkward_designs import awkward

PROCEDURES = {
    "exhaustive": partial(fit_subset, all_sizes=False),
    "backward": partial(fit_subset, method="backward", all_sizes=False),
    "lasso": partial(fit_lasso, folds=3),
    "ridge": lambda sample, groups: fit_ridge(sample),
    "components": lambda sample, groups: fit_components(sample, folds=3),
}


def fitted(name, X, y, copies=None, **options):
    sample, groups = make_sample(X, y, copies), np.arange(X.shape[1])
    procedure = partial(PROCEDURES[name], groups=groups)
    fit = procedure(sample)
    return fit, estimate_uncertainty(
        sample, groups, fit, procedure, **{"resamples": 1, "folds": 3} | options
    )


@pytest.mark.parametrize("name", PROCEDURES)
@pytest.mark.parametrize("kind", ["duplicate", "wide"])
def test_units_and_origins_change_nothing(name, kind):
    X, y = awkward(kind, 0)
    odd, before = np.arange(8) % 2, fitted(name, X, y)
    for unit, origin in [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e9)]:
        moved = X * unit**odd + origin * odd
        after = fitted(name, moved, y * unit + origin)
        np.testing.assert_array_equal(before[1].frequency, after[1].frequency)
        limits = (np.array(prediction_interval(*after, moved, 0.7)) - origin) / unit
        np.testing.assert_allclose(limits, prediction_interval(*before, X, 0.7), atol=1e-3)


@pytest.mark.parametrize("name", ["lasso", "ridge", "components"])
def test_every_row_twice_changes_neither_the_fit_nor_its_errors(name):
    X, y = awkward("correlated", 0)
    rows = np.repeat(np.arange(len(y)), 2)
    once, twice = fitted(name, X, y), fitted(name, X[rows], y[rows], 7 * rows)
    np.testing.assert_allclose(once[0].coef, twice[0].coef)
    np.testing.assert_allclose(once[1].errors.sizes, twice[1].errors.sizes[::2])


@pytest.mark.parametrize("name", PROCEDURES)
@pytest.mark.parametrize("case", ["one row", "two rows", "flat y", "flat X", "no columns"])
def test_tables_with_nothing_to_learn_predict_the_mean(name, case):
    X, y = awkward("plain", 0)
    X, y = {
        "one row": (X[:1], y[:1]),
        "two rows": (X[:2], y[:2]),
        "flat y": (X, 0 * y + 0.1),
        "flat X": (0 * X + 0.1, y),
        "no columns": (X[:, :0], y),
    }[case]
    fit, uncertainty = fitted(name, X, y)
    np.testing.assert_allclose(fit.intercept + X @ fit.coef, y.mean(), atol=1e-2)
    assert np.isnan(prediction_interval(fit, uncertainty, X, 0.9)).all() == (case == "one row")


def test_intervals_are_those_of_the_full_fit_extended_to_the_estimate():
    X, y = awkward("plain", 0)
    fit, uncertainty = fitted("lasso", X, y)
    oracle = sm.OLS(y, sm.add_constant(X)).fit()
    for limits, estimate, expected in [
        (coef_interval(fit, uncertainty, 0.5), fit.coef, oracle.conf_int(0.5)[1:]),
        (
            mean_interval(fit, uncertainty, X, 0.5),
            fit.intercept + X @ fit.coef,
            oracle.get_prediction().conf_int(alpha=0.5),
        ),
    ]:
        np.testing.assert_allclose(limits[0], np.minimum(expected[:, 0], estimate))
        np.testing.assert_allclose(limits[1], np.maximum(expected[:, 1], estimate))
    errors = np.linalg.norm(coef_error_root(fit, uncertainty), axis=1)
    np.testing.assert_allclose(errors, np.hypot(oracle.bse[1:], fit.coef - oracle.params[1:]))


def test_what_cannot_be_estimated_has_no_interval():
    fit, uncertainty = fitted("ridge", *awkward("duplicate", 0))
    for figure in (
        coef_interval(fit, uncertainty, 0.9)[0],
        coef_error_root(fit, uncertainty).sum(axis=1),
    ):
        assert np.flatnonzero(np.isnan(figure)).tolist() == [0, 1, 3, 7]
    X, y = awkward("wide", 0)
    fit, uncertainty = fitted("ridge", X, y)
    assert np.isnan(coef_interval(fit, uncertainty, 0.9)).all()
    assert np.isnan(mean_interval(fit, uncertainty, X, 0.9)).all()
    assert np.isnan(coef_error_root(fit, uncertainty)).all()
    assert np.all(
        np.diff([prediction_interval(fit, uncertainty, X, q)[1] for q in (0.5, 0.999)], axis=0) > 0
    )


def test_frequencies_and_held_out_errors_match_refits_by_statsmodels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    sample, groups, seen = make_sample(X, y), np.arange(3), []

    def procedure(part):
        seen.append(rows_of(part))
        return fit_subset(part, groups, size=1)

    def best_column(rows):
        fits = [sm.OLS(y[rows], sm.add_constant(X[rows, j])).fit() for j in groups]
        j = np.argmin([fit.ssr for fit in fits])
        return j, y - fits[j].predict(sm.add_constant(X[:, j]))

    fit = fit_subset(sample, groups, size=1)
    uncertainty = estimate_uncertainty(sample, groups, fit, procedure, resamples=12)
    subsamples, folds = seen[:12], seen[12:]
    assert {len(rows) for rows in subsamples} == {2 * len(y) // 3}
    counts = np.bincount([best_column(rows)[0] for rows in subsamples], minlength=3)
    assert counts.max() < 12
    np.testing.assert_allclose(uncertainty.frequency, counts / 12)
    errors = np.concatenate([np.delete(best_column(rows)[1], rows) for rows in folds])
    np.testing.assert_allclose(uncertainty.errors.sizes, np.sort(np.abs(errors)))
    assert uncertainty.errors.rms == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_frequencies_tell_signal_from_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    _, uncertainty = fitted("exhaustive", X, X[:, 0] + rng.normal(size=200), resamples=20)
    assert uncertainty.frequency[0] == 1
    assert np.median(uncertainty.frequency[1:]) < 0.15


@pytest.mark.parametrize("name", ["exhaustive", "lasso", "ridge", "components"])
def test_intervals_cover_weak_effects_that_the_estimate_shrinks(name):
    rng, truth, hits = np.random.default_rng(0), np.full(5, 0.15), []
    for _ in range(15):
        X = rng.normal(size=(160, 5))
        y = X @ truth + rng.normal(size=160)
        model = fitted(name, X[:60], y[:60], resamples=0)
        checks = [
            (coef_interval(*model, 0.9), truth),
            (mean_interval(*model, X[60:], 0.9), X[60:] @ truth),
            (prediction_interval(*model, X[60:], 0.9), y[60:]),
        ]
        hits.append([np.mean((low <= true) & (true <= high)) for (low, high), true in checks])
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.9, atol=0.05)


def test_held_out_errors_are_not_optimistic_after_selecting_among_pure_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 60)), rng.normal(size=40)
    sample, groups = make_sample(X, y), np.arange(60)
    procedure = partial(fit_subset, groups=groups, method="forward", size=8, all_sizes=False)
    fit = procedure(sample)
    assert np.sqrt(fit.rss[0] / 40) < 0.6
    assert estimate_uncertainty(sample, groups, fit, procedure, resamples=0).errors.rms > 1


def test_few_errors_are_kept_of_a_long_table_and_still_give_its_tail():
    y = np.random.default_rng(0).standard_t(3, size=20_000)
    fit, uncertainty = fitted("ridge", np.empty((len(y), 0)), y)
    assert len(uncertainty.errors.sizes) <= 2_000
    for level in (0.5, 0.95, 0.999):
        lower, upper = prediction_interval(fit, uncertainty, np.empty((1, 0)), level)
        assert np.mean((y < lower) | (y > upper)) == pytest.approx(1 - level, rel=0.06)
