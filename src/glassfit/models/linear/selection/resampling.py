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
from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.linear.selection.cross_validation import FOLDS
from glassfit.models.linear.selection.row_blocks import Dealt, Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    independent,
    is_saturated,
    standardise,
)
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import Errors, summarise_errors
from glassfit.numerics.critical_values import critical_t


@dataclass(frozen=True)
class Uncertainty:
    """What refits say about a procedure, and the least-squares fit on every column."""

    saved_name = "Uncertainty"

    frequency: Floats  # (groups.max() + 1,) the share of refits that used each group
    agreement: Floats  # (p,) the share of refits with the estimate's sign, or like it zero
    errors: Errors
    centre: Floats  # (p,) column means
    full_mean: float  # the full fit at the centre
    full_mean_std: float
    full_coef: Floats  # (p,)
    full_root: Floats  # (p, rank); times its transpose, the covariance of full_coef
    estimable: Bools  # (p,) false for a constant, and for every column in a linear dependence
    df: int  # the full fit's residual degrees of freedom; if 0, it gives NaN throughout


def assess(
    sample: Sample,
    groups: Ints,
    fit: LinearFit,
    procedure: Callable[[Sample], LinearFit],
    refit: Callable[[Sample], LinearFit] | None = None,
    *,
    resamples: int,
    folds: int = FOLDS,
) -> Uncertainty:
    """Measure the uncertainty of a ``fit`` by ``procedure``, which makes every choice itself.

    That runs once a fold. ``refit`` replaces it on the many resamples, where holding a tuned
    penalty fixed saves a cross-validation each time. ``groups`` (p,) numbers the user's columns.
    """
    rng, blocks = np.random.default_rng(0), np.flatnonzero(sample.chosen)
    size = max(2 * len(blocks) // 3, 1)
    agrees = np.zeros((resamples, len(groups)), dtype=bool)
    used = np.zeros((resamples, groups.max(initial=-1) + 1), dtype=bool)
    for k in range(resamples):
        coef = (refit or procedure)(sample.only(rng.permutation(blocks)[:size])).coef
        agrees[k] = np.sign(coef) == np.sign(fit.coef)
        used[k, groups[coef != 0]] = True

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
    # The full fit leaves one column of a dependence out, which changes what the others stand for.
    slopes = problem.design[:, problem.varies[:-1] & ~kept].T @ basis @ root[:, kept]
    estimable = kept.copy()
    estimable[kept] = (np.abs(slopes) <= max(1e-6, 10 * problem.noise[:-1].max(initial=0))).all(0)
    root = problem.unscale(root)
    return Uncertainty(
        frequency=used.sum(axis=0) / (resamples or np.nan),
        agreement=agrees.sum(axis=0) / (resamples or np.nan),
        errors=_held_out_errors(sample, procedure, folds),
        centre=problem.mean[:-1],
        full_mean=float(problem.mean[-1]),
        full_mean_std=float(sigma * problem.scale[-1] / np.sqrt(problem.n)),
        full_coef=along @ root,
        full_root=sigma * root.T,
        estimable=estimable,
        df=df,
    )


def _held_out_errors(
    sample: Sample, procedure: Callable[[Sample], LinearFit], folds: int
) -> Errors:
    fits = [(test.chosen, procedure(train)) for train, test in sample.splits(folds)]
    if not fits:
        return summarise_errors(np.empty(0), sample.distinct)

    def errors(part: Dealt) -> tuple[Floats, float]:
        watched, squares = [], 0.0
        for blocks, fit in fits:
            rows = blocks[part.block]
            residuals = part.y[rows] - fit.intercept - part.X[rows] @ fit.coef
            watched.append(residuals[part.watched[rows]])
            squares += float(residuals @ residuals)
        return np.concatenate(watched), squares

    watched, squares = sample.parts.fold(errors, lambda a, b: (np.append(a[0], b[0]), a[1] + b[1]))
    return replace(summarise_errors(watched, sample.distinct), rms=(squares / sample.n) ** 0.5)


def predict(fit: LinearFit, uncertainty: Uncertainty, X: Floats) -> Floats:
    """The fit at rows X (m, p), measured from the means so that a far origin costs no digits."""
    return uncertainty.full_mean + (X - uncertainty.centre) @ fit.coef


def coef_interval(fit: LinearFit, uncertainty: Uncertainty, level: float) -> tuple[Floats, Floats]:
    """Lower and upper limits (p,) for the true coefficients; NaN where none is estimable."""
    std = np.where(uncertainty.estimable, np.linalg.norm(uncertainty.full_root, axis=1), np.nan)
    return _stretched(uncertainty.full_coef, std, fit.coef, uncertainty.df, level)


def mean_interval(
    fit: LinearFit, uncertainty: Uncertainty, X: Floats, level: float
) -> tuple[Floats, Floats]:
    """Lower and upper limits (m,) for the true mean at rows X (m, p); NaN if p is too large."""
    return _stretched(
        *_full_fit(uncertainty, X), predict(fit, uncertainty, X), uncertainty.df, level
    )


def mean_std(fit: LinearFit, uncertainty: Uncertainty, X: Floats) -> Floats:
    """The root mean squared error (m,) of the fit as the true mean; NaN if p is too large."""
    full, std = _full_fit(uncertainty, X)
    return np.hypot(std, predict(fit, uncertainty, X) - full)


def prediction_interval(
    fit: LinearFit, uncertainty: Uncertainty, X: Floats, level: float
) -> tuple[Floats, Floats]:
    """Lower and upper limits (m,) for new rows X (m, p).

    The width is the same for all rows, except that it always holds the interval for the mean, and
    so grows far from the data.
    """
    half = uncertainty.errors.reach(level)
    prediction, (lower, upper) = (
        predict(fit, uncertainty, X),
        mean_interval(fit, uncertainty, X, level),
    )
    return np.fmin(prediction - half, lower), np.fmax(prediction + half, upper)


def coef_error_root(fit: LinearFit, uncertainty: Uncertainty) -> Floats:
    """L (p, rank + 1) such that ‖aᵀL‖ is the root mean squared error of aᵀ coef.

    It adds the estimate's distance from the full fit, as its bias, to the full fit's variance. A
    column that is not estimable has a row of NaN.
    """
    root = np.column_stack([uncertainty.full_root, fit.coef - uncertainty.full_coef])
    return np.where(uncertainty.estimable[:, None], root, np.nan)


def _full_fit(uncertainty: Uncertainty, X: Floats) -> tuple[Floats, Floats]:
    """Least squares on every column at rows X (m, p), and its standard error."""
    offsets = X - uncertainty.centre
    std = np.hypot(
        uncertainty.full_mean_std, np.linalg.norm(offsets @ uncertainty.full_root, axis=1)
    )
    return uncertainty.full_mean + offsets @ uncertainty.full_coef, std


def _stretched(
    full: Floats, std: Floats, estimate: Floats, df: int, level: float
) -> tuple[Floats, Floats]:
    half = critical_t(level, df) * std
    return np.minimum(full - half, estimate), np.maximum(full + half, estimate)
