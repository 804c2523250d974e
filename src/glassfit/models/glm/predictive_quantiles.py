"""Quantiles of a new row whose variance is φ μ^power, when log μ is known only to within `std`."""

from functools import lru_cache

import numpy as np
from scipy import special, stats

from glassfit.numerics.arrays import Floats

# Past this expected number of Tweedie's summands, three moments describe their sum.
_MANY = 40.0


def new_row_quantile(
    probability: float, power: float, mean: Floats, dispersion: Floats, std: Floats
) -> Floats:
    """Return one quantile for each row; NaN where an argument is not finite."""
    result = np.full(len(mean), np.nan)
    known = np.isfinite(mean + dispersion + std) & (mean > 0)
    mean, dispersion, doubt = mean[known], dispersion[known], np.maximum(std[known] ** 2, 1e-12)
    if power == 1:
        result[known] = _count(probability, mean, dispersion, doubt)
    elif power == 2:
        # A gamma over an independent gamma: exact for the mean of a group.
        result[known] = mean * special.fdtri(2 / dispersion, 2 / doubt, probability)
    else:
        summands = 1 / ((dispersion * mean ** (power - 2) + doubt) * (2 - power))
        result[known] = mean * _tweedie(probability, (2 - power) / (power - 1), summands)
    return result


def _count(probability: float, mean: Floats, dispersion: Floats, doubt: Floats) -> Floats:
    """Use the negative binomial of variance φμ + μ²s², in steps of φ if that is below 1."""
    step = np.minimum(dispersion, 1)
    excess = np.maximum((dispersion + mean * doubt) / step - 1, 1e-9)
    count = mean / step
    result = special.gammaincinv(count / (1 + excess), probability) * (1 + excess)
    # For huge counts that gamma is as good, and the search for an exact quantile may not end.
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
    return np.where(summands > _MANY, many, few) / (summands * shape)


@lru_cache(maxsize=16)
def _tweedie_table(probability: float, shape: float) -> tuple[Floats, Floats]:
    """Bisect the exact distribution, from the rate at which zero alone has this probability."""
    grid = np.geomspace(-np.log(probability), _MANY, 120)
    counts = np.arange(1, 100)[:, None]
    chances = stats.poisson.pmf(counts, grid)
    low, high = np.zeros(len(grid)), np.full(len(grid), 100 * (shape + 1))
    for _ in range(32):
        middle = (low + high) / 2
        below = np.exp(-grid) + (chances * special.gammainc(counts * shape, middle)).sum(axis=0)
        low, high = np.where(below < probability, (middle, high), (low, middle))
    return grid, low
