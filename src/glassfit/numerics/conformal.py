"""Cross-conformal prediction intervals, from a fitting procedure's errors on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t

_MOST_KEPT = 2_000
_ROWS_IN_TAIL = 10
_EVEN_STEPS = np.linspace(0, 1, _ROWS_IN_TAIL)
# Factors are raised by this much, so that rounding cannot put tied errors just outside a bound.
_PAST_TIES = 1 + 1e-6
# The floors that are tried, as multiples of the mean width.
_FLOORS = np.array([0, 0.125, 0.35, 1])


@dataclass(frozen=True)
class Errors:
    """The empirical distribution of the absolute held-out errors.

    `sizes` holds errors in ascending order, and `shares` the cumulative share of errors up to each.
    `distinct` is the number of distinct rows, and `rms` is the root mean square error.
    """

    saved_name = "Errors"

    sizes: Floats
    shares: Floats
    distinct: int
    rms: float

    def reach(self, level: float) -> float:
        """Return the half-width of the prediction interval at this level.

        If there are too few rows to estimate so high a quantile, use the t distribution instead.
        """
        if not len(self.sizes):
            return np.nan
        share = np.ceil(level * (self.distinct + 1) - 1e-9) / self.distinct
        if share <= 1:
            return float(self.sizes[np.searchsorted(self.shares, share - 1e-12)])
        return max(float(self.sizes[-1]), critical_t(level, self.distinct - 1) * self.rms)


def summarise_errors(residuals: Floats, distinct: int) -> Errors:
    """Keep a limited number of quantiles of the absolute residuals, most of them in the tail."""
    sizes, count = np.sort(np.abs(residuals)), len(residuals)
    if count <= _MOST_KEPT:
        ranks = np.arange(1, count + 1)
    else:
        ranks = np.unique(count + 1 - np.geomspace(1, count, _MOST_KEPT).astype(np.int64))
    rms = float(np.sqrt(np.mean(sizes**2))) if count else np.nan
    return Errors(sizes[ranks - 1], ranks / max(1, count), distinct, rms)


def upper_quantiles(errors: Floats, weights: Floats, tails: Floats) -> Floats:
    """Return the values that a new error exceeds with the probabilities `tails`.

    The weights add up to the effective number of rows. A new error exceeds the k-th largest of n
    with probability k / (n + 1), and ranks in between are interpolated. Beyond the largest error,
    the tail is taken to be exponential.
    """
    order, total = (-errors).argsort(), weights.sum()
    count, (rows, integral) = max(2.0, total), np.zeros((2, len(errors) + 1))
    steps = weights[order] * (count / total)
    rows[1:], integral[1:] = steps.cumsum(), (errors[order] * steps).cumsum()

    def at_rank(rank: Floats) -> Floats:
        """Average the errors, in descending order, over the width of one row."""
        rank = np.minimum(np.maximum(rank, 1), count)
        return np.interp(rank, rows, integral) - np.interp(rank - 1, rows, integral)

    ranks = tails * (count + 1)
    if ranks.min() >= 1:
        return at_rank(ranks)
    top = at_rank(1 + _EVEN_STEPS * (1 + min(count / 4, _ROWS_IN_TAIL)))
    excess = np.mean(top[:-1] - top[-1])
    return at_rank(ranks) - excess * np.log(np.minimum(ranks, 1))


def one_sided_factors(errors: Floats, widths: Floats, weights: Floats, tails: Floats) -> Floats:
    """Return the factors on `widths` (rows × tails) that new errors exceed with these chances.

    The tails descend from one half, whose factor is zero. Bounds are nested, so a row that is
    covered at one tail counts as covered at the next.
    """
    factors, covered = np.zeros(len(tails)), np.zeros(len(errors), dtype=bool)
    for k in range(1, len(tails)):
        relative = errors / widths[:, k]
        relative[covered] = np.minimum(relative[covered], factors[k - 1])
        factors[k] = max(0, upper_quantiles(relative, weights, tails[[k]])[0]) * _PAST_TIES
        covered |= relative <= factors[k]
    return factors


def symmetric_factors(sizes: Floats, weights: Floats, tails: Floats) -> Floats:
    """Return `upper_quantiles` of absolute errors. Beyond the data, they are at least Student's."""
    count, rms = max(2.0, weights.sum()), np.sqrt(np.average(sizes**2, weights=weights))
    student = -special.stdtrit(count - 1, tails / 2) * rms * (tails * (count + 1) < 1)
    return np.maximum(upper_quantiles(sizes, weights, tails), student) * (tails < 1) * _PAST_TIES


def best_floor(errors: Floats, widths: Floats, weights: Floats, tail: float, room: Floats) -> float:
    """Return the floor on `widths` whose calibrated bound has the best quantile score.

    One ordinary error in a row with a tiny width needs a huge factor, which then widens every other
    row. A floor prevents that. The highest floor gives all rows the same width, as pooled quantiles
    do. A lower floor is preferred unless it scores clearly worse. No bound goes beyond its `room`.
    """
    shares = weights / weights.sum()
    floors = np.append(_FLOORS * (shares @ widths), widths.max())
    distances, scores = np.zeros((2, len(floors)))
    for k, floor in enumerate(floors):
        floored = np.maximum(widths, floor)
        factor = max(0, upper_quantiles(errors / floored, weights, np.array([tail]))[0])
        bounds = np.minimum(factor * floored, room)
        distances[k] = shares @ bounds
        scores[k] = distances[k] + shares @ (errors - bounds).clip(0) / tail
    margin = distances[scores.argmin()] / np.sqrt(weights.sum())
    return float(floors[np.argmax(scores <= scores.min() * _PAST_TIES + margin)])
