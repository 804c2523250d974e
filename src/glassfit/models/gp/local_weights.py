"""GPX's own explanation: each row's weights, and the contributions that they make."""

from typing import Any

import numpy as np

from glassfit.core.breakdown import Breakdown, Uncertainty
from glassfit.core.estimator import Traits
from glassfit.models.gp.gp_state import GPState
from glassfit.numerics.arrays import Floats

TRAITS = Traits(False, False, True, "the most accurate predictions, with error bars on every part")
METHOD = (
    "GPX gives each row its own linear weights, and predicts with them. Each contribution is a "
    "weight times the difference between the column's value and its reference value. The "
    "explanation is therefore the model itself, not an approximation made afterwards. A weight is "
    "neither a causal effect nor the slope of the prediction. Where columns interact, the data "
    "cannot say how to share the effect between them, and the error bars allow for that."
)


def weight_breakdown(state: GPState, values: Floats, uncertainty: Uncertainty) -> Breakdown:
    """Return the rows' weights and contributions under one process."""
    features = state.features
    moments = state.weights(state.explained, values, uncertainty)
    means, multipliers = (
        state.spread * moments.means,
        features.multipliers(values)[:, state.explained],
    )
    base = np.full(len(values), state.base)
    contributions = means * multipliers + 0.0  # Adding zero turns −0.0 into 0.0.
    # A missing value has no weight, and a column that was left out has no standard error.
    known = np.where(np.isnan(values[:, state.explained]), np.nan, 1)
    estimated = np.where((features.weighted & ~state.switched_off)[state.explained], known, np.nan)
    errors: dict[str, Any] = {}
    std, covariance = moments.errors(state.error_scale)
    if covariance is not None:
        for name, factor in (
            ("contributions_covariance", multipliers),
            ("weights_covariance", estimated),
        ):
            errors[name] = covariance * factor[:, :, None] * factor[:, None, :]
    if std is not None:
        errors |= {
            "contributions_std": std * np.abs(multipliers),
            "weights_std": std * estimated,
        }
    return Breakdown(
        base + contributions.sum(axis=1), base, contributions, weights=means * known, **errors
    )
