from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import Lasso, lars_path, lars_path_gram

from glassfit.models.linear.selection.lasso_path import coef_at, fit_lasso, lasso_path
from glassfit.models.linear.selection.row_blocks import make_sample
from glassfit.models.linear.selection.standardise import standardise
from tests.models.linear.selection.problems import rows_of
from tests.numerics.least_squares.awkward_designs import KINDS, awkward, z_scores


def path_of(X, y):
    return lasso_path(standardise(make_sample(X, y)))


def descent(X, y, alpha):
    model = Lasso(alpha=alpha, tol=1e-13, max_iter=100_000).fit(z_scores(X), y)
    coef = model.coef_ / X.std(axis=0)
    return y.mean() - X.mean(axis=0) @ coef, coef


def assert_optimal(X, y):
    path = path_of(X, y)
    assert path.penalties[-1] == 0
    assert np.all(np.diff(path.penalties) <= 0)
    penalties = np.concatenate([path.penalties, (path.penalties[1:] + path.penalties[:-1]) / 2])
    coef = coef_at(path, penalties)
    residuals = y - y.mean() - coef @ (X - X.mean(axis=0)).T
    pull = residuals @ z_scores(X) / np.sqrt(len(y))
    assert np.all(np.abs(pull) <= penalties[:, None] + 1e-9)
    assert np.all(np.abs(pull - penalties[:, None] * np.sign(coef))[coef != 0] < 1e-9)
    fitted = path.intercept[:, None] + path.coef @ X.T
    np.testing.assert_allclose(path.rss, ((y - fitted) ** 2).sum(axis=1), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_the_path_is_optimal_at_and_between_its_knots(kind):
    for seed in range(8):
        assert_optimal(*awkward(kind, seed, p=12))


def test_the_path_is_optimal_through_ties_in_wide_binary_tables():
    rng = np.random.default_rng(0)
    for _ in range(40):
        assert_optimal(1.0 * rng.integers(2, size=(8, 30)), 1.0 * rng.integers(2, size=8))


@pytest.mark.parametrize("form", ["rows", "gram"])
def test_scikit_learns_lars_is_wrong_when_columns_tie(form):
    """This is why `lars.py` exists. If scikit-learn's path becomes right, try it again."""
    X = np.array(list(product([-1.0, 1.0], repeat=3)))  # a balanced experiment: z-scored already
    y = X[:, 0] + X[:, 1]
    if form == "rows":
        alphas, _, coef = lars_path(X, y, method="lasso")
    else:
        alphas, _, coef = lars_path_gram(X.T @ y, X.T @ X, n_samples=8, method="lasso")
    # Without a penalty the lasso is least squares, whose coefficients are (1, 1, 0).
    assert alphas[-1] == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(sorted(coef[:, -1]), [0, 1, 2], atol=1e-12)

    # For orthogonal columns the lasso is soft thresholding: both coefficients are 1 - alpha.
    alphas = np.array([1.0, 0.75, 0.25, 0.0])
    ours = coef_at(path_of(X, y), alphas * np.sqrt(8))
    np.testing.assert_allclose(ours, np.outer(1 - alphas, [1, 1, 0]), atol=1e-12)


def test_actions_replay_the_path_with_its_drops():
    path = path_of(*awkward("correlated", 1, p=20))
    assert (path.actions < 0).any()
    active = set()
    for k, action in enumerate(path.actions):
        assert (abs(action) - 1 in active) == (action < 0)
        active ^= {abs(action) - 1}
        assert set(np.flatnonzero(path.coef[k] + path.coef[k + 1])) == active


@pytest.mark.parametrize("penalty", [0.5, 3.0, 1e3])
def test_a_given_penalty_matches_coordinate_descent(penalty):
    X, y = awkward("correlated", 0)
    fit = fit_lasso(make_sample(X, y), np.arange(8), penalty=penalty, full_path=False)
    intercept, coef = descent(X, y, penalty / np.sqrt(len(y)))
    np.testing.assert_allclose([fit.intercept, *fit.coef], [intercept, *coef], atol=1e-8)


def test_cross_validation_matches_refits_standardised_in_each_fold():
    X, y = awkward("plain", 0)
    sample = make_sample(X, y)
    fit = fit_lasso(sample, np.arange(8), folds=4)
    errors = []
    for train, test in sample.splits(4):
        intercept, coef = descent(
            X[rows_of(train)], y[rows_of(train)], fit.penalty / np.sqrt(len(y))
        )
        errors.append(np.mean((y - intercept - X @ coef)[rows_of(test)] ** 2))
    best = np.argmin(fit.cv_error)
    assert fit.cv_error[best] == pytest.approx(np.mean(errors))
    assert fit.cv_std_error[best] == pytest.approx(np.std(errors, ddof=1) / 2)
    within = fit.cv_error <= fit.cv_error[best] + fit.cv_std_error[best]
    cautious = fit_lasso(sample, np.arange(8), folds=4, rule="1se")
    assert cautious.penalty == fit.cv_penalties[within].max() > fit.penalty


def test_nested_cross_validations_share_their_paths_without_changing_them():
    X, y = awkward("correlated", 0)
    shared = make_sample(X, y)
    for k, (part, _) in enumerate(shared.splits(3)):
        alone = list(make_sample(X, y).splits(3))[k][0]
        errors = (fit_lasso(s, np.arange(8), folds=3).cv_error for s in (part, alone))
        np.testing.assert_array_equal(*errors)
    assert not shared.cache


@pytest.mark.parametrize("most", range(6))
def test_a_sparsity_level_counts_groups(most):
    groups = np.array([0, 0, 0, 1, 2, 2, 3, 4])
    sample = make_sample(*awkward("plain", 1))
    fit = fit_lasso(sample, groups, max_groups=most)
    assert fit_lasso(sample, groups, max_groups=most, full_path=False).penalty == fit.penalty
    assert len(set(groups[fit.coef != 0])) == most


def test_an_exact_fit_ends_the_path_and_a_copy_stays_out():
    X, _ = awkward("duplicate", 0)
    fit = fit_lasso(make_sample(X, 2 * X[:, 0] - X[:, 1]), np.arange(8))
    assert np.flatnonzero(fit.coef).tolist() == [0, 1]
    np.testing.assert_allclose(fit.coef[:2], [2, -1])
