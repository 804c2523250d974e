"""What the models ask of a posterior, in a form that one expert or the exact solver can answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters, Structure
from glassfit.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Process:
    """A Gaussian process apart from its rows, and the device on which to work with it."""

    features: FeatureMap
    structure: Structure
    hyper: Hyperparameters
    device: str


class Answer(NamedTuple):
    """Rows × parts of means; and of variances, or rows × parts × parts of covariances, if asked."""

    means: Floats
    spread: Floats | None

    def errors(self, unit: float) -> tuple[Floats | None, Floats | None]:
        """Return the standard deviations and the covariances in another unit, where known."""
        if self.spread is None:
            return None, None
        if self.spread.ndim == 2:
            return unit * np.sqrt(self.spread), None
        variances = np.maximum(np.einsum("rpp->rp", self.spread), 0)
        return unit * np.sqrt(variances), unit**2 * self.spread


Question: TypeAlias = Callable[[Process, Posterior, Floats, Uncertainty], Answer]


def ask_output(
    process: Process, posterior: Posterior, values: Floats, uncertainty: Uncertainty
) -> Answer:
    """Answer in two parts, of equal means: the mean of such rows, and one new row."""
    inputs = process.features.inputs(values)
    means = np.repeat(posterior.mean(inputs)[:, None], 2, axis=1)
    if uncertainty == "none":
        return Answer(means, None)
    variance = posterior.variance(inputs)
    return Answer(means, np.column_stack([variance, variance + posterior.noise(inputs)]))


def ask_weights(
    columns: Ints, process: Process, posterior: Posterior, values: Floats, uncertainty: Uncertainty
) -> Answer:
    """Answer with these columns' weights; for a category or a gap, with its contribution."""
    forms, parts = process.features.forms(values), process.features.parts(columns)
    spread = {"std": posterior.part_variances, "covariance": posterior.part_covariances}
    return Answer(
        posterior.part_means(forms, parts),
        spread[uncertainty](forms, parts) if uncertainty in spread else None,
    )
