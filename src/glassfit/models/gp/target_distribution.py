"""The distribution of a GPX regressor's target about its prediction."""

from dataclasses import dataclass

import numpy as np

from glassfit.core.response import POWERS, Family
from glassfit.core.row_intervals import RowIntervals
from glassfit.numerics.arrays import Floats

# The exponential of more would overflow when it is squared.
_LARGEST_LOG = 300.0


@dataclass(frozen=True)
class Noise:
    """A family, and the dispersion φ of Var y = φ μ^power / weight, in the target's units."""

    saved_name = "GPXNoise"

    family: Family
    dispersion: float

    @property
    def has_log_link(self) -> bool:
        """Whether the output is the logarithm of the mean."""
        return self.family in POWERS

    def mean(self, output: Floats) -> Floats:
        """Apply the inverse link."""
        return np.exp(np.minimum(output, _LARGEST_LOG)) if self.has_log_link else output

    def std(self, mean: Floats, output_variance: Floats, weights: Floats | float) -> Floats:
        """Return the standard deviation of a new row, given the variance of its output."""
        slope, power = (mean, POWERS[self.family]) if self.has_log_link else (1.0, 0.0)
        noise = self.dispersion * slope**power / weights
        # A local expert with little noise scales down the variance of its whole observation,
        # which shows here as a negative variance of the output.
        return np.sqrt(np.maximum(noise + slope**2 * output_variance, noise / 100))


@dataclass(frozen=True)
class TargetDistribution:
    """The noise, the intervals, and the `targets` of the first rows with their held-out errors.

    `chosen` says that the family was chosen by the fit. `exposure` is a position in the schema.
    `residuals` is NaN for a row with an extreme cell. `level_variance` is what the sample of groups
    adds to the variance of the log mean.
    """

    saved_name = "GPXTargetDistribution"

    noise: Noise
    chosen: bool
    exposure: int | None
    mean_weight: float
    intervals: RowIntervals
    targets: Floats
    residuals: Floats
    weights: Floats
    level_variance: float

    def __post_init__(self) -> None:
        if not self.targets.shape == self.residuals.shape == self.weights.shape:
            raise ValueError("the targets do not match their residuals")

    @property
    def may_fall_below_zero(self) -> bool:
        """Whether the target is never negative, yet predictions come close to being so."""
        lowest = np.nanmin(self.targets - self.residuals)
        on_own_scale = self.intervals.never_negative and not self.noise.has_log_link
        return bool(on_own_scale and lowest < self.targets.std() / 2)

    @property
    def observed_dispersion(self) -> float:
        """Under the log link, Pearson's held-out dispersion, which includes any random effects."""
        if not self.noise.has_log_link:
            return self.noise.dispersion
        variances = (self.targets - self.residuals) ** POWERS[self.noise.family] / self.weights
        return float(np.nanmean(self.residuals**2 / variances))

    def offset(self, values: Floats) -> Floats | float:
        """Return the logarithm of the coded rows' exposure."""
        return 0.0 if self.exposure is None else np.log(values[:, self.exposure])
