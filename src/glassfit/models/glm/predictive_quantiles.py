"""Quantiles of a new row's target, for prediction intervals.

Under the log link, the target has variance φ μ^power, and the estimate of log μ has standard
error s.
"""

from functools import lru_cache

import numpy as np
from scipy import special, stats

from glassfit.numerics.arrays import Floats

# A Tweedie variable is the sum of a Poisson number of gamma variables. If more than this many are
# expected, its first three moments describe it well.
_MANY_SUMMANDS = 40.0
# Beyond this many successes and failures, a beta distribution describes their proportion well.
_MANY_SUCCESSES = 400


def new_row_quantile(
    probability: float, power: float, mean: Floats, dispersion: Floats, std: Floats
) -> Floats:
    """Return one quantile for each row under the log link, or NaN if an argument is not finite."""
    result = np.full(len(mean), np.nan)
    known = np.isfinite(mean + dispersion + std) & (mean > 0)
    mean, dispersion = mean[known], dispersion[known]
    link_variance = np.maximum(std[known] ** 2, 1e-12)
    if power == 1:
        result[known] = _negative_binomial(probability, mean, dispersion, link_variance)
    elif power == 2:
        # An F distribution, the ratio of two gammas. It is exact if μ is the mean of a group.
        result[known] = mean * special.fdtri(2 / dispersion, 2 / link_variance, probability)
    else:
        summands = 1 / ((dispersion * mean ** (power - 2) + link_variance) * (2 - power))
        result[known] = mean * _tweedie(probability, (2 - power) / (power - 1), summands)
    return result


def proportion_quantile(
    probability: float, mean: Floats, dispersion: float, trials: Floats, std: Floats
) -> Floats:
    """Return quantiles of the proportion of successes. `std` is the standard error of the mean.

    The distribution is beta-binomial with variance φμ(1 − μ)/n + std². It is a beta distribution if
    that is less than the binomial variance, or if the trials are not whole numbers.
    """
    result = np.full(len(mean), np.nan)
    known = np.isfinite(mean + dispersion + trials + std)
    # Count the rarer outcome, so that the sum of probabilities is short.
    flip, trials = mean[known] > 0.5, trials[known]
    rare = np.maximum(np.minimum(mean, 1 - mean)[known], 1e-15)
    tail = np.where(flip, 1 - probability, probability)
    share = np.clip(dispersion / trials + std[known] ** 2 / (rare * (1 - rare)), 1e-15, 1 - 1e-6)
    quantile = special.betaincinv(rare * (1 / share - 1), (1 - rare) * (1 / share - 1), tail)
    whole = (trials % 1 == 0) & (dispersion >= 1)
    quantile[whole] = np.round(quantile * trials)[whole] / trials[whole]
    few = whole & (quantile * trials < _MANY_SUCCESSES)
    quantile[few] = _beta_binomial(tail[few], rare[few], trials[few], share[few]) / trials[few]
    result[known] = np.where(flip, 1 - quantile, quantile)
    return result


def _beta_binomial(probability: Floats, mean: Floats, trials: Floats, share: Floats) -> Floats:
    """Return quantiles of a count whose proportion has variance `share` × μ(1 − μ)."""
    correlation = np.clip((share * trials - 1) / np.maximum(trials - 1, 1), 1e-9, 1 - 1e-6)
    a, b = mean * (1 / correlation - 1), (1 - mean) * (1 / correlation - 1)
    log_mass = special.betaln(a, b + trials) - special.betaln(a, b)
    total, count = np.exp(log_mass), np.zeros(len(mean))
    rows, k = np.flatnonzero(total < probability), 0
    while len(rows):
        left = trials[rows] - k
        log_mass[rows] += np.log(left * (a[rows] + k) / ((k + 1) * (b[rows] + left - 1)))
        total[rows] += np.exp(log_mass[rows])
        count[rows] = k = k + 1
        rows = rows[(total[rows] < probability[rows]) & (left > 1) & (k < 10 * _MANY_SUCCESSES)]
    return count


def _negative_binomial(
    probability: float, mean: Floats, dispersion: Floats, link_variance: Floats
) -> Floats:
    """Return quantiles of a count with variance φμ + μ²s². If φ < 1, it moves in steps of φ."""
    step = np.minimum(dispersion, 1)
    excess = np.maximum((dispersion + mean * link_variance) / step - 1, 1e-9)
    count = mean / step
    result = special.gammaincinv(count / (1 + excess), probability) * (1 + excess)
    # For huge counts this gamma approximation is accurate, and the exact search may never end.
    exact = count + excess < 1e9
    result[exact] = stats.nbinom.ppf(probability, (count / excess)[exact], 1 / (1 + excess[exact]))
    return step * result


def _tweedie(probability: float, shape: float, summands: Floats) -> Floats:
    """Return quantile / mean for the sum of a Poisson number of gammas of this shape."""
    grid, quantiles = _tweedie_table(probability, shape)
    few = np.interp(summands, grid, quantiles, left=0.0)
    # A shifted gamma with the sum's mean, variance and skewness.
    scale = (shape + 2) / 2
    size = summands * shape * (shape + 1) / scale**2
    many = summands * shape + scale * (special.gammaincinv(size, probability) - size)
    return np.where(summands > _MANY_SUMMANDS, many, few) / (summands * shape)


@lru_cache(maxsize=16)
def _tweedie_table(probability: float, shape: float) -> tuple[Floats, Floats]:
    """Tabulate the exact quantile against the expected number of summands, by bisection.

    The table starts where a zero has this probability. With fewer summands, the quantile is zero.
    """
    grid = np.geomspace(-np.log(probability), _MANY_SUMMANDS, 120)
    counts = np.arange(1, 100)[:, None]
    probabilities = stats.poisson.pmf(counts, grid)
    low, high = np.zeros(len(grid)), np.full(len(grid), 100 * (shape + 1))
    for _ in range(32):
        middle = (low + high) / 2
        below = np.exp(-grid) + (probabilities * special.gammainc(counts * shape, middle)).sum(
            axis=0
        )
        low, high = np.where(below < probability, (middle, high), (low, middle))
    return grid, low
