"""Uncertainty that stays honest after selection or shrinkage.

Three questions get three answers:

* How firm is the selection? Refit on random two-thirds of the rows and count. Drawing with
  replacement would double the variance of every t statistic, and select noise far more often.
* Where will a new row fall? Run the whole procedure, tuning included, without each fold in turn,
  and take a quantile of its errors on the rows left out (cross-conformal prediction).
* Where is the true coefficient, or the true mean? The spread of refits cannot say, because they all
  share the estimate's bias. Least squares on every column has no bias and depends on no selection,
  so its interval is used, stretched to contain the estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.linear.sample import Sample
from glassfit.numerics.linear.standardise import LinearFit, independent, is_saturated, standardise


@dataclass(frozen=True)
class Uncertainty:
    """What refits say about a procedure, and the least-squares fit on every column."""

    frequency: Floats  # (groups.max() + 1,) the share of refits that used each group
    resampled_coef: Floats  # (resamples, p); their spread shows stability and is no interval
    errors: Floats  # (n,) absolute out-of-fold residuals, ascending; empty for one distinct row
    distinct: int
    centre: Floats  # (p,) column means
    full_mean: float  # the full fit at the centre
    full_mean_std: float
    full_coef: Floats  # (p,)
    full_root: Floats  # (p, rank); times its transpose, the covariance of full_coef
    estimable: Bools  # (p,) false for a constant or a combination of earlier columns
    df: int  # the full fit's residual degrees of freedom; if 0, it gives NaN throughout


def assess(
    sample: Sample,
    groups: Ints,
    procedure: Callable[[Sample], LinearFit],
    refit: Callable[[Sample], LinearFit] | None = None,
    *,
    resamples: int = 50,
    folds: int = 10,
    seed: int = 0,
) -> Uncertainty:
    """Measure the uncertainty of ``procedure``, which makes every choice from the sample it gets.

    It runs once a fold. ``refit`` replaces it on the many resamples, where holding a tuned penalty
    fixed saves a cross-validation each time. ``groups`` (p,) numbers the user's columns from 0.
    """
    rng, blocks = np.random.default_rng(seed), np.flatnonzero(sample.chosen)
    size = max(2 * len(blocks) // 3, 1)
    coef = np.zeros((resamples, len(groups)))
    used = np.zeros((resamples, groups.max(initial=-1) + 1), dtype=bool)
    for k in range(resamples):
        coef[k] = (refit or procedure)(sample.only(rng.permutation(blocks)[:size])).coef
        used[k, groups[coef[k] != 0]] = True

    errors = [np.empty(0)]
    for train, test in sample.splits(folds):
        rows = test.rows
        errors.append(np.abs(sample.y[rows] - _predict(procedure(train), sample.X[rows])))

    problem, p = standardise(sample), len(groups)
    kept, df = np.zeros(p, dtype=bool), 0
    if not is_saturated(problem):
        kept = independent(problem.design, problem.noise[:-1])
        df = problem.n - 1 - int(kept.sum())
    basis, triangle = np.linalg.qr(problem.design[:, kept])
    along = problem.target @ basis
    sigma = np.linalg.norm(problem.target - basis @ along) / np.sqrt(df) if df else np.nan
    root = np.zeros((len(along), p))
    root[:, kept] = np.linalg.inv(triangle).T
    root = problem.unscale(root)
    return Uncertainty(
        frequency=used.mean(axis=0) if resamples else np.full(used.shape[1], np.nan),
        resampled_coef=coef,
        errors=np.sort(np.concatenate(errors)),
        distinct=problem.distinct,
        centre=problem.mean[:-1],
        full_mean=float(problem.mean[-1]),
        full_mean_std=float(sigma * problem.scale[-1] / np.sqrt(problem.n)),
        full_coef=along @ root,
        full_root=sigma * root.T,
        estimable=kept,
        df=df,
    )


def coef_interval(fit: LinearFit, spread: Uncertainty, level: float) -> tuple[Floats, Floats]:
    """Lower and upper limits (p,) for the true coefficients; NaN where none is estimable."""
    std = np.where(spread.estimable, np.linalg.norm(spread.full_root, axis=1), np.nan)
    return _stretched(spread.full_coef, std, fit.coef, spread.df, level)


def mean_interval(
    fit: LinearFit, spread: Uncertainty, X: Floats, level: float
) -> tuple[Floats, Floats]:
    """Lower and upper limits (m,) for the true mean at rows X (m, p); NaN if p is too large."""
    offsets = X - spread.centre
    std = np.hypot(spread.full_mean_std, np.linalg.norm(offsets @ spread.full_root, axis=1))
    full = spread.full_mean + offsets @ spread.full_coef
    return _stretched(full, std, _predict(fit, X), spread.df, level)


def prediction_interval(
    fit: LinearFit, spread: Uncertainty, X: Floats, level: float
) -> tuple[Floats, Floats]:
    """Lower and upper limits (m,) for new rows X (m, p).

    The width is the same for all rows, except that it always holds the interval for the mean, and
    so grows far from the data. Beyond the level that the largest error can vouch for, it follows
    the tail of Student's t.
    """
    count, errors = spread.distinct, spread.errors
    share = np.ceil((count + 1) * level - 1e-9) / count
    if not len(errors):
        half = np.nan
    elif share <= 1:
        half = errors[max(int(np.ceil(share * len(errors) - 1e-9)) - 1, 0)]
    else:
        half = max(errors[-1], _quantile(count - 1, level) * error_std(spread))
    prediction, (lower, upper) = _predict(fit, X), mean_interval(fit, spread, X, level)
    return np.fmin(prediction - half, lower), np.fmax(prediction + half, upper)


def error_std(spread: Uncertainty) -> float:
    """The root mean squared error for a new row, noise included."""
    return float(np.sqrt(np.mean(spread.errors**2))) if len(spread.errors) else np.nan


def coef_error_root(fit: LinearFit, spread: Uncertainty) -> Floats:
    """L (p, rank + 1) such that ‖aᵀL‖ is the root mean squared error of aᵀ coef; NaN if p is large.

    It adds the estimate's distance from the full fit, as its bias, to the full fit's variance.
    """
    bias = fit.coef - spread.full_coef if spread.df else np.full(len(fit.coef), np.nan)
    return np.column_stack([spread.full_root, bias])


def _predict(fit: LinearFit, X: Floats) -> Floats:
    return fit.intercept + X @ fit.coef


def _quantile(df: int, level: float) -> float:
    return float(-special.stdtrit(df, (1 - level) / 2)) if df else np.nan


def _stretched(
    full: Floats, std: Floats, estimate: Floats, df: int, level: float
) -> tuple[Floats, Floats]:
    half = _quantile(df, level) * std
    return np.minimum(full - half, estimate), np.maximum(full + half, estimate)
