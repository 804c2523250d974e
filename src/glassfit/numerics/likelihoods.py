"""Likelihoods of a target y given its linear predictor η, one row at a time.

They know nothing of designs or sample weights, and take the dispersion φ to be 1. Each gives the
mean μ (the inverse link), and an `Expansion` of every row's log likelihood to second order in η.
Those with one linear predictor also give the link, and the variance function V: Var y = φ V(μ).

To second order, a row acts like a Gaussian observation of η. Its value, the working response of
IRLS, is η + score / curvature. Its precision, the working weight, is curvature / φ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, special

from glassfit.numerics.arrays import Bools, Floats

# A smaller mean could underflow to zero, whose logarithm and negative powers are infinite.
_MIN_LOG_MEAN = -700.0

BinomialLink: TypeAlias = Literal["logit", "probit"]


class Expansion(NamedTuple):
    """Each row's mean and unit deviance, and two derivatives of its log likelihood in η.

    `score` is the first derivative. `curvature` is minus the second (the observed information),
    and is never negative.
    """

    mean: Floats
    deviance: Floats
    score: Floats
    curvature: Floats


@dataclass(frozen=True)
class Gaussian:
    """Any number, with the identity link."""

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        return Expansion(eta, (y - eta) ** 2, y - eta, np.ones_like(eta))


@dataclass(frozen=True)
class StudentT:
    """Any number, with the identity link and heavy tails, so that outliers have little influence.

    `dispersion` is φ, the square of the scale. It decides which rows are outliers, so the expansion
    depends on it, but is still to be divided by φ like any other. The true curvature is negative
    for outliers. The one given here is the weight of the EM algorithm, with which every step raises
    the likelihood. At the maximum, φ is the mean of curvature × (y − η)².
    """

    dispersion: float = 1.0
    df: float = 4.0

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mean: Floats) -> Floats:
        return np.full_like(mean, self.df / (self.df - 2))

    @property
    def information(self) -> float:
        """The expected value of the true curvature, which gives the standard errors."""
        return (self.df + 1) / (self.df + 3)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        squares = (y - eta) ** 2 / self.dispersion
        weight = (self.df + 1) / (self.df + squares)
        deviance = self.dispersion * (self.df + 1) * np.log1p(squares / self.df)
        return Expansion(eta, deviance, weight * (y - eta), weight)


@dataclass(frozen=True)
class Bernoulli:
    """Zeros and ones, with the logit link."""

    def link(self, mean: Floats) -> Floats:
        return special.logit(mean)

    def mean(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        mean = self.mean(eta)
        wrong = (1 - 2 * y) * eta  # NumPy's logaddexp is several times slower than this
        deviance = 2 * (np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong))))
        # Unlike 1 − μ, the mean at −η does not round to zero when η is large.
        return Expansion(mean, deviance, y - mean, mean * self.mean(-eta))


@dataclass(frozen=True)
class Tweedie:
    """The log link with V(μ) = μ^power: Poisson at 1, gamma at 2, compound Poisson-gamma between.

    The curvature depends on y unless the power is 1. Its expected value is μ^(2 − power).
    """

    power: float

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        mean = self.mean(np.maximum(eta, _MIN_LOG_MEAN))
        factor = mean ** (1 - self.power)
        curvature = factor * ((2 - self.power) * mean + (self.power - 1) * y)
        return Expansion(mean, self._deviance(y, mean), factor * (y - mean), curvature)

    def _deviance(self, y: Floats, mean: Floats) -> Floats:
        if self.power == 1:
            return 2 * special.kl_div(y, mean)
        ratio, a = y / mean, 2 - self.power
        if self.power == 2:
            return 2 * (ratio - 1 - np.log(ratio))
        raised = ratio**a
        return 2 * mean**a * ((raised - ratio) / (a - 1) - (raised - 1) / a)


@dataclass(frozen=True)
class NegativeBinomial:
    """Counts, with the log link and V(μ) = μ + μ²/θ."""

    theta: float

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.theta)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        theta, mean = self.theta, self.mean(np.maximum(eta, _MIN_LOG_MEAN))
        share = theta / (theta + mean)
        # log((y + θ) / (μ + θ)), written so that it keeps its digits for any ratio.
        log_ratio = np.sign(y - mean) * np.log1p(np.abs(y - mean) / (np.minimum(y, mean) + theta))
        own = special.xlogy(y, y / (y + theta) * (1 + theta / mean))
        curvature = share * (y + theta) * (mean / (theta + mean))
        return Expansion(mean, 2 * (own - theta * log_ratio), share * (y - mean), curvature)


@dataclass(frozen=True)
class Binomial:
    """Proportions, with the logit or the probit link. The number of trials is the row's weight."""

    link_name: BinomialLink

    def link(self, mean: Floats) -> Floats:
        return special.logit(mean) if self.link_name == "logit" else special.ndtri(mean)

    def mean(self, eta: Floats) -> Floats:
        return special.expit(eta) if self.link_name == "logit" else special.ndtr(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        # Both links are symmetric, so a failure at η is a success at −η.
        success, failure = y * self._of_success(eta), (1 - y) * self._of_success(-eta)
        deviance = -2 * (success[0] + failure[0] + special.entr(y) + special.entr(1 - y))
        return Expansion(self.mean(eta), deviance, success[1] - failure[1], success[2] + failure[2])

    def _of_success(self, eta: Floats) -> Floats:
        """Return log μ, its derivative, and minus its second derivative."""
        if self.link_name == "logit":
            slope = special.expit(-eta)
            return np.array([special.log_expit(eta), slope, slope * special.expit(eta)])
        slope = np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))  # the inverse Mills ratio
        return np.array([special.log_ndtr(eta), slope, np.clip(slope * (slope + eta), 0, 1)])


@dataclass(frozen=True)
class Multinomial:
    """K classes, with the softmax link. y is the position of a row's class.

    η, the mean, the score and the curvature have shape (K, rows). A row's full curvature is the
    matrix diag μ − μμᵀ. The expansion holds its diagonal, and the rest follows from the mean.
    """

    classes: int

    @cached_property
    def contrasts(self) -> Floats:
        """An orthonormal basis (K, K − 1) of the values of η that sum to zero.

        Adding a constant to a row's η changes nothing, so a model has K − 1 free predictors. With
        this basis, no class has to serve as the baseline.
        """
        return linalg.helmert(self.classes).T

    def indicators(self, y: Floats) -> Bools:
        """Mark each row's class, in an array of shape (K, rows)."""
        return y == np.arange(self.classes)[:, None]

    def mean(self, eta: Floats) -> Floats:
        return special.softmax(eta, axis=0)

    def expand(self, y: Floats, eta: Floats) -> Expansion:
        logs, observed = eta - eta.max(axis=0), self.indicators(y)
        logs -= np.log(np.exp(logs).sum(axis=0))
        mean = np.exp(logs)
        deviance = -2 * (logs * observed).sum(axis=0)
        return Expansion(mean, deviance, observed - mean, mean * (1 - mean))


Univariate: TypeAlias = Gaussian | StudentT | Bernoulli | Tweedie
"""A likelihood of the additive models and Gaussian processes, with one linear predictor."""

Likelihood: TypeAlias = Univariate | NegativeBinomial | Binomial | Multinomial
