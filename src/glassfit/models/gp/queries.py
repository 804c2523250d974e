"""Posterior quantities, computed in the same way by the exact solver and by each local expert."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.level_errors import add_to_contribution_variances, add_to_output_variances
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Process:
    """A Gaussian process without its training rows, and the device to compute on."""

    features: FeatureMap
    structure: Structure
    hyper: Hyperparameters
    device: str


@dataclass(frozen=True)
class Observations:
    """Coded training rows, their targets, relative noise variances (None is 1) and groups."""

    values: Floats
    y: Floats
    relative_noise: Floats | None = None
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | slice) -> Self:
        """Return some of the rows."""
        noise = None if self.relative_noise is None else self.relative_noise[rows]
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.values[rows], self.y[rows], noise, groups)

    def inputs(self, features: FeatureMap) -> Inputs:
        """Return the rows as the solver takes them."""
        return replace(features.inputs(self.values, self.relative_noise), groups=self.groups)


class Moments(NamedTuple):
    """Posterior means, with shape (rows, parts), and their variances if they were requested.

    The variances have that shape too, or (rows, parts, parts) if they are covariances.
    """

    means: Floats
    variances: Floats | None

    def errors(self, scale: float) -> tuple[Floats | None, Floats | None]:
        """Return the standard deviations and the covariances, rescaled, or None where unknown."""
        if self.variances is None:
            return None, None
        if self.variances.ndim == 2:
            return scale * np.sqrt(self.variances), None
        variances = np.maximum(np.einsum("rpp->rp", self.variances), 0)
        return scale * np.sqrt(variances), scale**2 * self.variances


Query: TypeAlias = Callable[[Process, Posterior, Floats, Uncertainty], Moments]


def output_moments(
    process: Process, posterior: Posterior, values: Floats, uncertainty: Uncertainty
) -> Moments:
    """Return two parts with equal means: the expected target, and the target of a new row."""
    inputs = process.features.inputs(values)
    means = np.repeat(posterior.mean(inputs)[:, None], 2, axis=1)
    if uncertainty == "none":
        return Moments(means, None)
    variance, noise = add_to_output_variances(
        process.features, posterior, values, inputs, posterior.variance(inputs)
    )
    return Moments(means, np.column_stack([variance, variance + noise]))


def weight_moments(
    columns: Ints,
    with_noise: bool,
    process: Process,
    posterior: Posterior,
    values: Floats,
    uncertainty: Uncertainty,
) -> Moments:
    """Return these columns' weights, or the contribution for a category or missing value.

    `with_noise` says whether their variances include the weight noise σw².
    """
    forms, parts = process.features.forms(values), process.features.parts(columns)
    spread = {"std": posterior.part_variances, "covariance": posterior.part_covariances}
    variances = spread[uncertainty](forms, parts, with_noise) if uncertainty in spread else None
    if variances is not None:
        add_to_contribution_variances(
            process.features, posterior, values, forms, columns, variances
        )
    return Moments(posterior.part_means(forms, parts), variances)
