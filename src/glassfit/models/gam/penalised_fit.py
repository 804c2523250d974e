"""Gaussian and logistic additive fits, each with its penalties chosen along the way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import special

from glassfit.models.gam.reml import Moments, Penalties, Ridge
from glassfit.numerics.arrays import Floats, Ints

MOST_STEPS = 200
_GAIN_TOLERANCE = 1e-11
# What may be left to gain when rounding stops the search, as it does in an almost exact fit.
_NEGLIGIBLE_GAIN = 1e-2
_LOG_ODDS_TOLERANCE = 1e-7
# Lines and levels are never shrunk by more than this many rows of no effect would shrink them, so
# a column that shows no effect keeps an honest band.
_MOST_SHRINKAGE = 10.0
# A prior deviation of at most 5 in log-odds keeps the estimates finite under separation.
_LEAST_LOGISTIC_PENALTY = 1 / 25
_MOST_SIGNAL_TO_NOISE = 50
_CHUNK_ROWS = 4096


class Role(IntEnum):
    """What a group of terms is: one that is shrunk lightly, or the bends of a curve."""

    EFFECT = 0
    BENDS = 1


@dataclass(frozen=True)
class Solution:
    """Coefficients, their posterior covariance and degrees of freedom, and the noise variance."""

    coefficients: Floats
    covariance: Floats
    freedom: Floats
    variance: float
    converged: bool


def cross_products(chunks: Iterable[tuple[Floats, Floats]]) -> Moments:
    """Accumulate the moments of some chunks of a design and its targets."""
    gram, cross, square, rows = np.zeros(()), np.zeros(()), 0.0, 0
    for design, y in chunks:
        gram, cross = gram + design.T @ design, cross + y @ design
        square, rows = square + float(y @ y), rows + len(y)
    return Moments(gram, cross, square, rows)


def _bounded(
    moments: Moments, groups: Ints, roles: Ints, row_weight: float, least: float
) -> tuple[Penalties, Floats]:
    """Return the range of each group's log penalty, and where its search starts."""
    gram = moments.gram
    traces = np.maximum(np.bincount(groups, gram.diagonal()[1:], len(roles)), row_weight)
    bends = roles == Role.BENDS
    # At the top a curve is within a thousandth of a degree of freedom of a line. The bottom keeps
    # the Cholesky factor accurate when terms are collinear.
    floor = np.where(bends, 1e-12, 1e-9)
    if moments.rows is not None and len(gram) >= moments.rows:
        # Enough terms can fit any target exactly, and REML may then find no noise at all.
        floor[~bends] = 1 / (_MOST_SIGNAL_TO_NOISE * moments.rows)
    lower = np.log(np.maximum(floor * traces, least))
    upper = np.maximum(np.log(np.where(bends, 1e3 * traces, _MOST_SHRINKAGE * row_weight)), lower)
    start = np.log(np.where(bends, 0.02 * gram[0, 0], row_weight))
    return Penalties(groups, lower, upper), np.clip(start, lower, upper)


def fit_gaussian(
    moments: Moments, groups: Ints, roles: Ints, on_step: Callable[[int], None]
) -> Solution:
    """Fit by penalised least squares at the penalties that REML prefers.

    `groups` gives the group of each term after the intercept, and `roles` each group's `Role`.
    """
    fit = Ridge(moments, *_bounded(moments, groups, roles, 1.0, 0.0))
    for step in range(1, MOST_STEPS + 1):
        on_step(step)
        before, (fit, gain) = fit, fit.improved()
        if gain < _GAIN_TOLERANCE or fit is before:
            break
    covariance = fit.variance * fit.inverse
    return Solution(
        fit.coefficients, covariance, fit.freedom, fit.variance, gain < _NEGLIGIBLE_GAIN
    )


def fit_logistic(
    design: Floats, y: Floats, groups: Ints, roles: Ints, on_step: Callable[[int], None]
) -> Solution:
    """Fit zeros and ones by penalised IRLS, with one REML step on each working model."""
    share = float(y.mean())
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = special.logit(share)
    scores = design @ coefficients
    moments = _working_model(design, y, scores, coefficients)
    penalties, logs = _bounded(moments, groups, roles, share * (1 - share), _LEAST_LOGISTIC_PENALTY)
    pace, last_move = np.ones(len(logs)), np.zeros(len(logs))
    for step in range(1, MOST_STEPS + 1):
        on_step(step)
        fit, gain = Ridge(moments, penalties, logs).improved()
        # The working model moves with the penalties, so they can swing to and fro for ever.
        move = fit.logs - logs
        swings = (move * last_move < 0) & (np.abs(move) > 0.7 * np.abs(last_move))
        pace, last_move = np.where(swings, pace / 2, np.minimum(1.2 * pace, 1)), move
        if (pace < 1).any():
            fit = Ridge(moments, penalties, fit.logs - (1 - pace) * move)
        logs, before = fit.logs, scores
        coefficients, scores = _descend(design, y, fit, coefficients, scores)
        change = np.abs(scores - before).max()
        if change < _LOG_ODDS_TOLERANCE and gain < _NEGLIGIBLE_GAIN:
            break
        moments = _working_model(design, y, scores, coefficients)
    converged = bool(change < 1e-3 and gain < _NEGLIGIBLE_GAIN)
    return Solution(coefficients, fit.inverse, fit.freedom, 1.0, converged)


def _working_model(design: Floats, y: Floats, scores: Floats, coefficients: Floats) -> Moments:
    """Return the least-squares problem that matches the likelihood to second order."""
    roots = np.sqrt(special.expit(scores) * special.expit(-scores))
    gram = np.zeros((len(coefficients),) * 2)
    for start in range(0, len(y), _CHUNK_ROWS):
        weighted = design[start : start + _CHUNK_ROWS] * roots[start : start + _CHUNK_ROWS, None]
        gram += weighted.T @ weighted
    cross = gram @ coefficients + (y - special.expit(scores)) @ design
    return Moments(gram, cross, 0.0, None)


def _descend(
    design: Floats, y: Floats, fit: Ridge, coefficients: Floats, scores: Floats
) -> tuple[Floats, Floats]:
    """Move towards the working model's answer, halving until the penalised deviance falls."""

    def deviance(coefficients: Floats, scores: Floats) -> float:
        return 2 * np.logaddexp(0, (1 - 2 * y) * scores).sum() + fit.ridge @ coefficients**2

    limit = deviance(coefficients, scores) * (1 + 1e-10)
    trial, trial_scores = fit.coefficients, design @ fit.coefficients
    for _ in range(30):
        if deviance(trial, trial_scores) <= limit:
            break
        trial, trial_scores = (trial + coefficients) / 2, (trial_scores + scores) / 2
    return trial, trial_scores


def left_out_scores(design: Floats, y: Floats, solution: Solution) -> Floats:
    """Return each row's log-odds after one Newton step towards the fit without that row."""
    scores = design @ solution.coefficients
    chunks = np.array_split(design, len(y) // _CHUNK_ROWS + 1)
    variances = np.concatenate([variances_of(chunk, solution.covariance) for chunk in chunks])
    fitted = special.expit(scores)
    leverages = np.minimum(fitted * (1 - fitted) * variances, 0.99)
    return scores - variances * (y - fitted) / (1 - leverages)


def variances_of(rows: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row's product with the coefficients."""
    return np.maximum(np.einsum("ij,ij->i", rows @ covariance, rows), 0)
