"""Replace each row's likelihood by a Gaussian observation of the latent function (a *site*).

The solver knows only Gaussian noise, with a variance for each row. Any other likelihood is
approximated row by row from the row's *cavity*: the leave-one-out mean and variance of the latent
function there. Solving and updating the sites alternate until the cavities stop changing.

A model has one latent function f, or one for each of more than two classes, so sites and cavities
have the shape (functions, rows). The linear predictor is η = centre + scale · f + offset.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from glassfit.models.gp.variance_calibration import plausible_rows
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.likelihoods import Bernoulli, Expansion, Gaussian, Multinomial, Tweedie

STUDENT_DEGREES = 4
# The curvature of a row that is certain, or hopelessly wrong, is kept above this.
_LEAST_CURVATURE = 1e-4
# A class that occurred with a held-out probability under 1e-9 is a sign of an extreme cell.
_IMPLAUSIBLE_DEVIANCE = 40.0


class Cavity(NamedTuple):
    """The mean and variance of the latent functions at each row, given all the other rows."""

    mean: Floats
    variance: Floats


class Sites(NamedTuple):
    """Gaussian observations of the latent functions. The noise is relative to the dispersion."""

    y: Floats
    relative_noise: Floats


class Shrinkage(NamedTuple):
    """Factors on f: for its `uncertainty`, and for `overfitting`, which leaves its errors alone."""

    uncertainty: float = 1.0
    overfitting: float = 1.0

    @property
    def total(self) -> float:
        """The factor on the predictions."""
        return self.uncertainty * self.overfitting


@dataclass(frozen=True)
class LatentTarget(ABC):
    """The targets of some rows, with their likelihood. The `weights` have a mean of 1."""

    # The hyperparameters that have no meaning under this likelihood, and the values that they keep.
    fixed: ClassVar[dict[str, float]] = {"weight_noise_variance": 0}
    has_log_link: ClassVar[bool] = False

    y: Floats
    weights: Floats
    offset: Floats
    centre: Floats
    scale: float

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | slice) -> Self:
        """Return some of the rows."""
        return replace(self, y=self.y[rows], weights=self.weights[rows], offset=self.offset[rows])

    def predictor(self, latent: Floats) -> Floats:
        """Return η for these values of the latent functions."""
        return self.centre[:, None] + self.scale * latent + self.offset

    @property
    def variances(self) -> tuple[float, float]:
        """Rough values for the variance of f and for the dispersion, from which to start."""
        return 1.0, 0.1

    def least_dispersion(self, cavity: Cavity) -> float:
        """Return a lower bound on the dispersion, if the likelihood needs one."""
        return 0.0

    def shrinkage(self, held_out: Cavity, determined: float) -> Shrinkage:
        """Return the factors on f for predictions, given the effective hyperparameter count."""
        return Shrinkage()

    def plausible(self, latent: Floats) -> Bools:
        """Mark the rows whose held-out values a real refit could have given."""
        return plausible_rows(self.y, self.y - self.expand(latent).mean[0])

    def loss(self, latent: Floats) -> float:
        """Return a loss for comparing predictions, in units of log likelihood per row."""
        return (
            np.log(np.average(self.expand(latent).deviance[0], weights=self.weights) + 1e-300) / 2
        )

    def level_gap(self, latent: Floats, other: Floats) -> float:
        """Return what to add to `other` to match the level of `latent`, if that is set later."""
        return 0.0

    def sites_of(self, k: int, cavity: Cavity, dispersion: float) -> Sites:
        """Return the sites of one latent function, as vectors."""
        return Sites(*(each[k] for each in self.sites(cavity, dispersion)))

    @abstractmethod
    def sites(self, cavity: Cavity, dispersion: float) -> Sites:
        """Return the sites that best match the likelihood at these cavities."""

    @abstractmethod
    def expand(self, latent: Floats) -> Expansion:
        """Return each row's mean and deviance, and the derivatives of its log likelihood in f."""


@dataclass(frozen=True)
class GaussianTarget(LatentTarget):
    """Gaussian noise, for which the sites are the standardised targets themselves."""

    fixed: ClassVar[dict[str, float]] = {}

    @property
    def standardised(self) -> Floats:
        """The targets on the scale of f."""
        return (self.y - self.centre) / (self.scale or 1)

    @property
    def variances(self) -> tuple[float, float]:
        power = float(np.mean(self.standardised**2)) or 1.0
        return power, 0.1 * power

    def sites(self, cavity: Cavity, dispersion: float) -> Sites:
        return Sites(self.standardised[None], 1 / self.weights[None])

    def expand(self, latent: Floats) -> Expansion:
        return Gaussian().expand(self.standardised, latent)._replace(mean=self.predictor(latent))


@dataclass(frozen=True)
class StudentTarget(LatentTarget):
    """Student's t noise, as a normal whose precision varies by row (variational EM)."""

    def sites(self, cavity: Cavity, dispersion: float) -> Sites:
        y = (self.y - self.centre) / self.scale
        # Starting from the cavity treats a surprising row as an outlier until it fits the others.
        squared_error = (y - cavity.mean) ** 2 + cavity.variance
        for _ in range(20):
            inflation = (STUDENT_DEGREES + squared_error / dispersion) / (STUDENT_DEGREES + 1)
            noise = dispersion * inflation / self.weights
            kept = noise / (noise + cavity.variance)
            squared_error = (kept * (y - cavity.mean)) ** 2 + kept * cavity.variance
        return Sites(y[None], inflation / self.weights)

    def expand(self, latent: Floats) -> Expansion:
        y = (self.y - self.centre) / self.scale
        return Gaussian().expand(y, latent)._replace(mean=self.predictor(latent))


@dataclass(frozen=True)
class TweedieTarget(LatentTarget):
    """The log link with a variance proportional to μ^power (penalised quasi-likelihood).

    The sites are the working responses and weights of IRLS, at the mode of cavity × likelihood.
    """

    has_log_link: ClassVar[bool] = True

    power: float

    @property
    def relative(self) -> Floats:
        """The targets divided by exp(centre), so that nothing depends on their units."""
        return self.y / np.exp(self.centre)

    @property
    def variances(self) -> tuple[float, float]:
        mean = np.exp(self.offset)
        dispersion = max(1e-12, float(np.mean((self.relative - mean) ** 2 / mean**self.power)))
        return min(1.0, dispersion), 0.3 * dispersion

    def least_dispersion(self, cavity: Cavity) -> float:
        """Return nearly the dispersion at which the held-out means give as many zeros as there are.

        Without this bound, the fit can explain every zero by a mean near zero and no noise at all.
        """
        zeros = np.mean(self.y == 0)
        if not 0 < zeros < 1:
            return 0.0
        # A row is zero with the probability exp(−rate / dispersion).
        mean = np.exp(cavity.mean[0] + self.offset)
        mean *= np.average(self.relative, weights=self.weights) / np.average(
            mean, None, self.weights
        )
        rate = self.weights * mean ** (2 - self.power) / (2 - self.power)
        candidates = np.median(rate) * np.geomspace(1e-3, 1e6, 200)
        shares = [np.exp(-rate / dispersion).mean() for dispersion in candidates]
        return 0.9 * float(np.exp(np.interp(zeros, shares, np.log(candidates))))

    def sites(self, cavity: Cavity, dispersion: float) -> Sites:
        mode, precision = cavity.mean.copy(), self.weights / dispersion
        for _ in range(25):
            _, _, score, curvature = self.expand(mode)
            slope = precision * score - (mode - cavity.mean) / cavity.variance
            mode += np.clip(slope / (precision * curvature + 1 / cavity.variance), -1, 1)
        mean = np.exp(mode + self.offset)
        return Sites(mode + self.relative / mean - 1, mean ** (self.power - 2) / self.weights)

    def expand(self, latent: Floats) -> Expansion:
        each = Tweedie(self.power).expand(self.relative, latent + self.offset)
        return each._replace(mean=each.mean * np.exp(self.centre))

    def loss(self, latent: Floats) -> float:
        return self.loss_of_means(self.balanced(self.expand(latent).mean[0]))

    def balanced(self, mean: Floats) -> Floats:
        """Scale some predictions to the total of the targets, as those of the final fit will be."""
        return mean * (self.weights @ self.y) / (self.weights @ mean)

    def level_gap(self, latent: Floats, other: Floats) -> float:
        totals = [self.weights @ self.expand(each).mean[0] for each in (latent, other)]
        return float(np.log(totals[0] / totals[1]))

    def loss_of_means(self, mean: Floats) -> float:
        """Judge predictions of the mean from any model, by both squared error and deviance.

        The deviance alone overlooks gross errors in large targets, and the squared error alone
        overlooks everything else. A mean near or below zero counts as a small positive one.
        """
        relative = np.maximum(mean / np.exp(self.centre), 1e-3 * np.exp(self.offset))
        deviance = Tweedie(self.power).expand(self.relative, np.log(relative)).deviance
        losses = np.average([deviance, (relative - self.relative) ** 2], 1, self.weights)
        return float(np.log(losses + 1e-300).sum() / 4)


@dataclass(frozen=True)
class ClassTarget(LatentTarget):
    """The logistic likelihood, or the softmax for more classes, by expectation propagation.

    Given the other classes' scores, the softmax is a logistic likelihood for one class against the
    rest, whose offset is the log-sum-exp of those scores. That offset is taken as normal.
    """

    fixed: ClassVar[dict[str, float]] = {"weight_noise_variance": 0, "noise_variance": 1}

    @property
    def variances(self) -> tuple[float, float]:
        return 4.0, 1.0

    def sites(self, cavity: Cavity, dispersion: float) -> Sites:
        each = [self.sites_of(k, cavity, dispersion) for k in range(len(self.centre))]
        return Sites(*map(np.array, zip(*each, strict=True)))

    def sites_of(self, k: int, cavity: Cavity, dispersion: float) -> Sites:
        scores, count = self.predictor(cavity.mean), len(self.centre)
        score, rest, rest_variance = scores[k].copy(), 0.0, 0.0
        if count > 1:
            scores[k] = -np.inf
            shares = np.exp(scores - (top := scores.max(axis=0)))
            total = shares.sum(axis=0)
            rest = top + np.log(total)
            rest_variance = np.sum(shares**2 * cavity.variance, axis=0) / total**2
        odds = Cavity(score - rest, cavity.variance[k] + rest_variance)
        sign = 2.0 * (self.y == (k if count > 1 else 1)) - 1
        y, noise = _weighted_logistic_sites(sign, self.weights, odds)
        return Sites(y + rest - self.centre[k], noise + rest_variance)

    def expand(self, latent: Floats) -> Expansion:
        likelihood = Multinomial(len(latent)) if len(latent) > 1 else Bernoulli()
        return likelihood.expand(self.y, self.predictor(latent))

    def shrinkage(self, held_out: Cavity, determined: float) -> Shrinkage:
        """Return one pair of factors for all rows, so that contributions still add up exactly.

        The first averages the probability over the typical variance of f (MacKay's approximation).
        The second is the heuristic shrinkage factor 1 − df / χ². Here χ² is twice the held-out gain
        over a constant, and each hyperparameter that was fitted to the same rows counts as two df.
        """
        uncertainty = float(1 / np.sqrt(1 + np.pi / 8 * np.median(held_out.variance)))
        latent = uncertainty * held_out.mean
        gains = self.expand(0 * latent).deviance - self.expand(latent).deviance
        chi_square = np.sum((self.weights * gains.ravel())[self.plausible(latent)])
        return Shrinkage(uncertainty, float(max(0.1, 1 - 2 * determined / max(chi_square, 1e-9))))

    def plausible(self, latent: Floats) -> Bools:
        return self.expand(latent).deviance.ravel() < _IMPLAUSIBLE_DEVIANCE

    def loss(self, latent: Floats) -> float:
        return float(np.average(self.expand(latent).deviance.ravel(), weights=self.weights) / 2)


def _weighted_logistic_sites(sign: Floats, weights: Floats, cavity: Cavity) -> Sites:
    """Treat a row of weight w as w equal rows, each of whose cavities holds the other w − 1."""
    y, noise = _logistic_sites(sign, cavity)
    for _ in range(30 if (weights > 1).any() else 0):
        others = np.maximum(weights - 1, 0) / noise
        variance = 1 / (1 / cavity.variance + others)
        mean = variance * (cavity.mean / cavity.variance + others * y)
        new_y, new_noise = _logistic_sites(sign, Cavity(mean, variance))
        # Half steps in the natural parameters keep the iteration from oscillating.
        mixed = 2 / (1 / noise + 1 / new_noise)
        y, noise = mixed * (y / noise + new_y / new_noise) / 2, mixed
    return Sites(y, noise / weights)


def _logistic_sites(sign: Floats, cavity: Cavity) -> Sites:
    """Match the mean and variance of cavity × logistic(sign · f), in closed form."""
    log_evidence, slope, second = np.full(cavity.mean.shape, -np.inf), 0.0, 0.0
    parts = [(np.log(w), np.sqrt(s**2 + cavity.variance)) for w, s in _normal_mixture()]
    for log_weight, deviation in parts:
        log_share = log_weight + special.log_ndtr(sign * cavity.mean / deviation)
        log_evidence = np.logaddexp(log_evidence, log_share)
    for log_weight, deviation in parts:
        z = sign * cavity.mean / deviation
        ratio = np.exp(log_weight - z**2 / 2 - log_evidence) / (np.sqrt(2 * np.pi) * deviation)
        slope, second = slope + ratio, second + ratio * z / deviation
    curvature = np.minimum(np.maximum(slope**2 + second, _LEAST_CURVATURE), 0.99 / cavity.variance)
    return Sites(cavity.mean + sign * slope / curvature, 1 / curvature - cavity.variance)


@cache
def _normal_mixture() -> list[tuple[float, float]]:
    """Return the weights and standard deviations of a normal mixture that equals the logistic.

    It is fitted to the relative error, so that it also holds far into the tail.
    """
    deviations, x = np.geomspace(0.9, 4.5, 9), np.linspace(-16, 0, 161)
    ratios = special.ndtr(x[:, None] / deviations) / special.expit(x)[:, None]
    weights = optimize.nnls(ratios, np.ones(len(x)), maxiter=1_000)[0]
    return [(w / weights.sum(), s) for w, s in zip(weights, deviations, strict=True) if w > 0]
