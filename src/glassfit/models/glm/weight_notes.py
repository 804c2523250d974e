"""Say what the sample weights of a GLM mean, and warn if another meaning would change results."""

import numpy as np

from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import TrainingParts


def describe_weights(
    training: TrainingParts,
    errors: ErrorOptions,
    *,
    estimate_dispersion: bool = False,
    firth: bool = False,
) -> None:
    """Describe frequency weights."""
    weighting = training.weighting
    text = (
        "The weights of the rows are counts (frequency weights): a row of weight w stands for w "
        f"identical rows, {format_number(weighting.total, 6)} in all."
    )
    if errors.kind != "classical":
        _describe_with_robust_errors(training, errors, text)
    elif weighting.fractional:
        estimates = (
            "Firth's estimates depend on their scale too."
            if firth
            else "The estimates are still valid, and covariance='HC1' gives valid standard errors."
        )
        training.caution(
            f"{text} Some are not whole numbers. If they are survey or balancing weights, the "
            f"standard errors, tests and intervals are not valid. {estimates}"
        )
    elif estimate_dispersion and weighting.total > weighting.rows:
        factor = format_number(np.sqrt(weighting.total / weighting.rows), 2)
        training.caution(
            f"{text} If instead each row is an average of w observations, such as a mean claim or "
            f"a rate, the estimates are still valid, but the standard errors should be about "
            f"{factor} times as large. To get those, divide the weights by their mean."
        )
    elif weighting.uneven:
        training.remark(text)


def _describe_with_robust_errors(training: TrainingParts, errors: ErrorOptions, text: str) -> None:
    weighting = training.weighting
    if weighting.fractional or (weighting.uneven and errors.kind == "HAC"):
        training.remark(
            f"{text} The robust standard errors treat them as sampling weights instead, so that "
            "each row is one observation, as R's sandwich does."
        )
    elif weighting.total > weighting.rows and not errors.clusters:
        training.caution(
            f"{text} If instead they are survey weights, or each row is an average, the robust "
            "standard errors are too small. Then set cluster to a column that has a different "
            "label in each row."
        )
    elif weighting.uneven:
        training.remark(text)


def describe_trials(training: TrainingParts) -> None:
    """Describe the weights of the binomial family."""
    if training.weighting.uneven:
        training.remark(
            "Each row's target is a proportion, and its weight is its number of trials, "
            f"{format_number(training.weighting.total, 6)} in all."
        )
