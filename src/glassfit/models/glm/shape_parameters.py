"""Maximum-likelihood estimates of the negative binomial's theta and of the Tweedie power."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize, special

from glassfit.errors import GlassfitError
from glassfit.models.glm.maximum_likelihood import Solution
from glassfit.models.glm.root_search import increasing_root
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, RowSource, fold_rows, linear_predictor
from glassfit.numerics.likelihoods import NegativeBinomial, Tweedie
from glassfit.numerics.parts import Parts
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.target import NumericTarget

Refit: TypeAlias = Callable[[Tweedie | NegativeBinomial, Solution | None], Solution]
"""Fits the coefficients of a family, starting from an earlier solution if there is one."""

_POISSON = Tweedie(1.0)
_MAX_ROUNDS = 50
# A theta of this many times the mean count adds a millionth to the Poisson variance.
_LARGEST_THETA = 1e6
_POWERS = (1.01, 1.99)


class ThetaFit(NamedTuple):
    """A negative binomial fit. If theta is infinite, the family is Poisson."""

    family: Tweedie | NegativeBinomial
    solution: Solution
    theta: float
    std_error: float


def fit_theta(training: TrainingParts, sources: Parts[RowSource], refit: Refit) -> ThetaFit:
    """Estimate theta and the coefficients in turn, as `glm.nb` in R's MASS does."""
    assert isinstance(training.target, NumericTarget)
    limits = -30.0, float(np.log(_LARGEST_THETA * max(training.target.mean, 1.0)))
    solution = poisson = refit(_POISSON, None)
    log_theta = 0.0
    for _ in range(_MAX_ROUNDS):
        equation = partial(_theta_equation, sources, solution.parameters)
        previous, log_theta = log_theta, increasing_root(equation, log_theta, limits)
        if log_theta == np.inf:
            training.caution(
                "The counts vary no more than Poisson counts do, so theta is infinite and this is "
                "the Poisson fit. Use family='poisson'."
            )
            return ThetaFit(_POISSON, poisson, np.inf, np.nan)
        if not np.isfinite(log_theta):
            raise GlassfitError(
                "The negative binomial's theta cannot be estimated. Look for extreme values in the "
                "columns and the target, or use family='poisson' with dispersion='estimate'."
            )
        family = NegativeBinomial(float(np.exp(log_theta)))
        solution = refit(family, solution)
        if abs(log_theta - previous) < 1e-8:
            break
    else:
        solution = solution._replace(converged=False)
    information = _theta_equation(sources, solution.parameters, log_theta)[1]
    std_error = family.theta / np.sqrt(information) if information > 0 else np.nan
    return ThetaFit(family, solution, family.theta, float(std_error))


def _theta_equation(
    sources: Parts[RowSource], parameters: Floats, log_theta: float
) -> tuple[float, float]:
    """Return the first two derivatives of minus the log likelihood in log θ."""
    theta = float(np.exp(log_theta))
    first, second = fold_rows(sources, partial(_theta_derivatives, parameters, theta), operator.add)
    return -theta * first, -theta * (first + theta * second)


def _theta_derivatives(parameters: Floats, theta: float, rows: Rows) -> Floats:
    """Return the first two derivatives of a chunk's log likelihood in θ."""
    y, mean = rows.y, _POISSON.mean(linear_predictor(_POISSON, parameters, rows))
    counts, positions = np.unique(y, return_inverse=True)
    first, second = (_digamma_less_log(theta + counts) - _digamma_less_log(np.array([theta])))[
        :, positions
    ]
    change = (y - mean) / (theta + mean)
    log_ratio = np.log((theta + y) / (theta + mean))
    np.log1p(change, out=log_ratio, where=np.abs(change) < 0.5)
    return np.array([first + (log_ratio - change), second + change**2 / (theta + y)]) @ rows.weights


def _digamma_less_log(x: Floats) -> Floats:
    """Return ψ(x) − log x and its derivative. For large x they cancel, so a series is used."""
    direct = special.digamma(x) - np.log(x), special.polygamma(1, x) - 1 / x
    r = 1 / np.maximum(x, 1)
    series = -r / 2 - r**2 / 12 + r**4 / 120, r**2 / 2 + r**3 / 6 - r**5 / 30
    return np.where(x > 200, series, direct)


class PowerFit(NamedTuple):
    """A Tweedie fit, with its log likelihood at the best power and dispersion."""

    family: Tweedie
    solution: Solution
    log_likelihood: float


def fit_power(training: TrainingParts, sources: Parts[RowSource], refit: Refit) -> PowerFit:
    """Maximise the profile likelihood of the power, as `tweedie.profile` in R's tweedie does."""
    assert isinstance(training.target, NumericTarget)
    count, mean = training.weighting.total, training.target.mean
    fits: list[PowerFit] = []
    correction = 0.0  # from the logarithm of the mean deviance to that of the best dispersion

    def loss(power: float) -> float:
        nonlocal correction
        family = Tweedie(float(power))
        solution = refit(family, fits[-1].solution if fits else None)
        guess = solution.deviance / count
        if not guess > 1e-12 * mean ** (2 - power):
            raise GlassfitError(
                "The model fits every row exactly, so the Tweedie power cannot be estimated.",
                "power",
            )
        start = float(np.log(guess)) + correction
        best, log_dispersion = _best_dispersion(sources, family, solution.parameters, start)
        correction += log_dispersion - start if np.isfinite(log_dispersion) else 0.0
        fits.append(PowerFit(family, solution, best))
        return -best

    optimize.minimize_scalar(loss, bounds=_POWERS, method="bounded", options={"xatol": 1e-6})
    fit = max(fits, key=lambda each: each.log_likelihood)
    remedies = "family='poisson' with dispersion='estimate'", "family='gamma' if there are no zeros"
    # For whole numbers, the likelihood has false peaks just above a power of 1.
    for limit, margin, remedy in zip(_POWERS, (0.04, 0.002), remedies, strict=True):
        if abs(fit.family.power - limit) < margin:
            training.caution(
                f"The estimated Tweedie power is at or near the limit of the search, {limit}, so "
                f"this family may not suit the target. Consider {remedy}."
            )
    return fit


def _best_dispersion(
    sources: Parts[RowSource], family: Tweedie, parameters: Floats, start: float
) -> tuple[float, float]:
    """Return the log likelihood at the best dispersion φ, and log φ. `start` is a guess of it."""
    values = []

    def equation(log_dispersion: float) -> tuple[float, float]:
        def work(rows: Rows) -> Floats:
            mean = family.mean(linear_predictor(family, parameters, rows))
            return tweedie_log_density(rows.y, mean, family.power, log_dispersion) @ rows.weights

        value, first, second = fold_rows(sources, work, operator.add)
        # The gain of the next Newton step makes the last value accurate to the third order.
        values.append(value - first**2 / (2 * second) if second < 0 else value)
        return -first, -second

    best = increasing_root(equation, start, (start - 20, start + 20), 1e-5)
    return float(np.nan_to_num(values[-1], nan=-np.inf)), best


def tweedie_log_density(y: Floats, mean: Floats, power: float, log_dispersion: float) -> Floats:
    """Return the log density and its first two derivatives in log φ, with shape (3, rows).

    A positive value is the sum of j gamma variables, and the density is a series over j (Dunn and
    Smyth). Its terms form a smooth peak. Where the peak is wide, evenly spaced terms stand for
    their neighbours, so no row needs more than about 60.
    """
    shape, positive = (2 - power) / (power - 1), y > 0
    dispersion, log_y = np.exp(log_dispersion), np.log(y[positive])
    exponent = mean ** (2 - power) / (2 - power)
    exponent[positive] += y[positive] * mean[positive] ** (1 - power) / (power - 1)
    result = np.outer([-1, 1, -1], exponent / dispersion)
    peak = y[positive] ** (2 - power) / (dispersion * (2 - power))
    width = np.sqrt(peak / (1 + shape))
    stride = np.maximum(np.floor(width / 2), 1)
    # Terms beyond 7 widths are negligible. A narrow peak is skewed, and needs more to its right.
    reach = np.ceil(7 * width / stride) + 1
    start = np.maximum(peak.round() - reach * stride, 1)
    last = ((peak - start) / stride + reach + 8 / (1 + shape)).max(initial=1)
    j = start + np.arange(np.ceil(last) + 1)[:, None] * stride
    rate = shape * (log_y - np.log(power - 1)) - (1 + shape) * log_dispersion - np.log(2 - power)
    logs = j * rate - _log_denominators(j, shape)
    top = logs.max(axis=0)
    terms = np.exp(logs - top)
    total = terms.sum(axis=0)
    centre = (terms * j).sum(axis=0) / total
    variance = (terms * (j - centre) ** 2).sum(axis=0) / total
    series = top + np.log(total * stride) - log_y
    result[:, positive] += [series, -(1 + shape) * centre, (1 + shape) ** 2 * variance]
    return result


def _log_denominators(j: Floats, shape: float) -> Floats:
    """Return log(j! Γ(j × shape)) for whole numbers j, from a table if that is quicker."""
    tabulate = (largest := j.max(initial=0)) < j.size
    at = np.arange(1, largest + 1) if tabulate else j
    logs = special.gammaln(at + 1) + special.gammaln(at * shape)
    return logs[j.astype(np.int64) - 1] if tabulate else logs
