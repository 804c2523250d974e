"""Measures of uncertainty that remain valid after selection or shrinkage.

- Selection frequencies come from refits on random two-thirds of the rows (subsampling). Drawing
  with replacement would double the variance of every t statistic, and select noise far more often.
- A prediction interval comes from running the whole procedure, including its tuning, without each
  fold in turn. Its half-width is a quantile of the held-out errors (cross-conformal prediction).
- A confidence interval for a coefficient or for the mean cannot come from refits, because they all
  share the estimate's bias. The full model (least squares on all columns) is unbiased and involves
  no selection, so its interval is used, extended to contain the estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from glassfit.models.linear.selection.cross_validation import FOLDS
from glassfit.models.linear.selection.row_blocks import Rows, Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    independent_columns,
    is_saturated,
    standardise,
)
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import Errors, summarise_errors
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.progress import report_progress

Procedure: TypeAlias = Callable[[Sample], LinearFit]
Interval: TypeAlias = tuple[Floats, Floats]


@dataclass(frozen=True)
class Uncertainty:
    """The results of the refits, and the full model: least squares on all columns."""

    saved_name = "Uncertainty"

    frequency: Floats  # (groups.max() + 1,) the share of refits that used each group
    agreement: Floats  # (p,) the share of refits with the estimate's sign (−, 0 or +)
    errors: Errors  # on held-out rows
    centre: Floats  # (p,) column means
    full_mean: float  # the full model's prediction at the centre
    full_mean_std: float
    full_coef: Floats  # (p,)
    full_root: Floats  # (p, rank) times its transpose, this is the covariance of full_coef
    estimable: Bools  # (p,) false for a constant, and for every column in a linear dependence
    df: int  # the full model's residual degrees of freedom; if 0, its intervals are NaN


def estimate_uncertainty(
    sample: Sample,
    groups: Ints,
    fit: LinearFit,
    procedure: Procedure,
    refit: Procedure | None = None,
    *,
    resamples: int,
    folds: int = FOLDS,
) -> Uncertainty:
    """Measure the uncertainty of a `fit` that was made by `procedure`.

    `procedure` does its own tuning, and runs once for each fold. `refit` replaces it on the many
    subsamples, where holding a tuned penalty fixed saves a cross-validation each time. `groups`
    (p,) numbers the user's columns.
    """
    rng, blocks = np.random.default_rng(0), np.flatnonzero(sample.chosen)
    size = max(2 * len(blocks) // 3, 1)
    agrees = np.zeros((resamples, len(groups)), dtype=bool)
    used = np.zeros((resamples, groups.max(initial=-1) + 1), dtype=bool)
    for k in range(resamples):
        report_progress(f"refit {k + 1:,} of {resamples + folds:,}")
        coef = (refit or procedure)(sample.subsample(rng.permutation(blocks)[:size])).coef
        agrees[k] = np.sign(coef) == np.sign(fit.coef)
        used[k, groups[coef != 0]] = True
    fold_fits = []
    for k, (train, test) in enumerate(sample.splits(folds), resamples):
        report_progress(f"refit {k + 1:,} of {resamples + folds:,}")
        fold_fits.append((test.chosen, procedure(train)))

    data = standardise(sample)
    kept, df = np.zeros(len(groups), dtype=bool), 0
    if not is_saturated(data):
        kept = independent_columns(data.design, data.rounding[:-1])
        df = data.n - 1 - int(kept.sum())
    basis, triangle = np.linalg.qr(data.design[:, kept])
    projection = data.target @ basis
    sigma = np.linalg.norm(data.target - basis @ projection) / np.sqrt(df) if df else np.nan
    root = np.zeros((len(projection), len(groups)))
    root[:, kept] = np.linalg.inv(triangle).T
    # The full model drops one column of each linear dependence, which changes the meaning of the
    # coefficients of the other columns in that dependence.
    slopes = data.design[:, data.varies[:-1] & ~kept].T @ basis @ root[:, kept]
    estimable = kept.copy()
    estimable[kept] = (np.abs(slopes) <= max(1e-6, 10 * data.rounding[:-1].max(initial=0))).all(0)
    root = data.unscale(root)
    return Uncertainty(
        frequency=used.sum(axis=0) / (resamples or np.nan),
        agreement=agrees.sum(axis=0) / (resamples or np.nan),
        errors=_held_out_errors(sample, fold_fits),
        centre=data.mean[:-1],
        full_mean=float(data.mean[-1]),
        full_mean_std=float(sigma * data.scale[-1] / np.sqrt(data.n)),
        full_coef=projection @ root,
        full_root=sigma * root.T,
        estimable=estimable,
        df=df,
    )


def _held_out_errors(sample: Sample, fold_fits: list[tuple[Bools, LinearFit]]) -> Errors:
    """Summarise the errors of each fit on the blocks that were held out from it."""
    if not fold_fits:
        return summarise_errors(np.empty(0), sample.distinct)

    def errors(part: Rows) -> tuple[Floats, float]:
        kept, squares = [], 0.0
        for blocks, fit in fold_fits:
            rows = blocks[part.block]
            residuals = part.y[rows] - fit.intercept - part.X[rows] @ fit.coef
            kept.append(residuals[part.keep_error[rows]])
            squares += float(residuals @ residuals)
        return np.concatenate(kept), squares

    kept, squares = sample.parts.fold(errors, lambda a, b: (np.append(a[0], b[0]), a[1] + b[1]))
    independent = sample.groups or sample.distinct
    return replace(summarise_errors(kept, independent), rms=(squares / sample.n) ** 0.5)


def predict(fit: LinearFit, uncertainty: Uncertainty, X: Floats) -> Floats:
    """Predict the rows X (m, p). They are centred first, so that a large offset loses no digits."""
    return uncertainty.full_mean + (X - uncertainty.centre) @ fit.coef


def coef_interval(fit: LinearFit, uncertainty: Uncertainty, level: float) -> Interval:
    """Return confidence limits (p,) for the coefficients; NaN for one that is not estimable."""
    std = np.where(uncertainty.estimable, np.linalg.norm(uncertainty.full_root, axis=1), np.nan)
    return _extended_interval(uncertainty.full_coef, std, fit.coef, uncertainty.df, level)


def mean_interval(fit: LinearFit, uncertainty: Uncertainty, X: Floats, level: float) -> Interval:
    """Return confidence limits (m,) for the mean at the rows X; NaN for a saturated full model."""
    full, std = _predict_full_model(uncertainty, X)
    return _extended_interval(full, std, predict(fit, uncertainty, X), uncertainty.df, level)


def mean_std(fit: LinearFit, uncertainty: Uncertainty, X: Floats) -> Floats:
    """Return the root mean squared error (m,) of the fitted mean; NaN for a saturated model."""
    full, std = _predict_full_model(uncertainty, X)
    return np.hypot(std, predict(fit, uncertainty, X) - full)


def prediction_interval(
    fit: LinearFit, uncertainty: Uncertainty, X: Floats, level: float
) -> Interval:
    """Return prediction limits (m,) for the new rows X (m, p).

    The width is the same for all rows, except that the interval always contains the confidence
    interval for the mean. So it widens far from the training data.
    """
    prediction, half_width = predict(fit, uncertainty, X), uncertainty.errors.reach(level)
    lower, upper = mean_interval(fit, uncertainty, X, level)
    return np.fmin(prediction - half_width, lower), np.fmax(prediction + half_width, upper)


def coef_error_root(fit: LinearFit, uncertainty: Uncertainty) -> Floats:
    """Return L (p, rank + 1) such that ‖aᵀL‖ is the root mean squared error of aᵀ coef.

    The variance is that of the full model, and the bias is the estimate's distance from the full
    model. A column that is not estimable has a row of NaN.
    """
    root = np.column_stack([uncertainty.full_root, fit.coef - uncertainty.full_coef])
    return np.where(uncertainty.estimable[:, None], root, np.nan)


def _predict_full_model(uncertainty: Uncertainty, X: Floats) -> tuple[Floats, Floats]:
    """Return the full model's predictions for the rows X (m, p), and their standard errors."""
    offsets = X - uncertainty.centre
    slope_error = np.linalg.norm(offsets @ uncertainty.full_root, axis=1)
    prediction = uncertainty.full_mean + offsets @ uncertainty.full_coef
    return prediction, np.hypot(uncertainty.full_mean_std, slope_error)


def _extended_interval(
    full: Floats, std: Floats, estimate: Floats, df: int, level: float
) -> Interval:
    """Return the full model's t interval, extended where necessary to contain `estimate`."""
    half_width = critical_t(level, df) * std
    return np.minimum(full - half_width, estimate), np.maximum(full + half_width, estimate)
