"""Choose a regressor's family from the kind of target and each family's held-out predictions.

The families' own likelihoods cannot be compared, since some are for counts and some are densities.
So there are two tests that suit them all. A family must predict the mean about as well as the best
does, by squared error. Among those, the family that is usual for such a target is kept unless
another describes the errors clearly better, by the Dawid-Sebastiani score: the Gaussian log loss
with the family's own variance function. Student's t is scored by its own log loss.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from glassfit.core.response import FAMILY_TITLES, Family, Response, likelihood_of
from glassfit.numerics.arrays import Floats
from glassfit.numerics.likelihoods import StudentT
from glassfit.numerics.paired_test import Difference, paired_difference
from glassfit.tables.formatting import format_number

_SCALE_STEPS = 50
_SKEWED = 1.0
_MOST_TIED = 0.25
# In units of the target's largest value, a smaller error is rounding.
_ROUNDING = 1e-12


class HeldOut(NamedTuple):
    """One family's held-out predictions, and whether its fit converged."""

    prediction: Floats
    converged: bool


def choose_family(
    fits: Mapping[Family, HeldOut], y: Floats, response: Response
) -> tuple[Family, str]:
    """Return the family to use, and a remark that says why."""
    unit, weights = np.abs(y).max(), response.weights
    # If many targets are equal, Student's t would take all the others to be outliers.
    tied = np.unique(y, return_counts=True)[1].max() > _MOST_TIED * len(y)
    usable = [family for family in fits if not (tied and family == "student_t")]
    usable = [family for family in usable if fits[family].converged] or usable
    squares = {f: weights * ((y - fit.prediction) / unit) ** 2 for f, fit in fits.items()}
    losses = {
        f: weights * _log_losses(f, y / unit, fits[f].prediction / unit, weights) for f in usable
    }
    least = min(usable, key=lambda family: squares[family].mean())
    accurate = [
        family
        for family in usable
        if paired_difference(
            squares[family], squares[least], root=True, groups=response.groups
        ).ties
        # Student's t follows the bulk of the rows, so on a skewed target it misses the mean.
        and (family == least or family != "student_t" or not bias_text(fits[family], y, response))
    ]
    chosen, usual = min(accurate, key=lambda family: losses[family].mean()), _usual(y, response)
    if usual in accurate and _difference(losses[usual], losses[chosen], response).lower <= 0:
        chosen = usual
    reason = (
        "It is the usual one for such a target, and no other did clearly better on held-out rows."
        if chosen == usual
        else "It described the errors on held-out rows best, among those with about the least RMSE."
    )
    errors = ", ".join(
        f"{family} {format_number(unit * np.sqrt(each.mean()))}"
        + " (did not converge)" * (not fits[family].converged)
        for family, each in squares.items()
    )
    return chosen, (
        f"The family was chosen automatically: {FAMILY_TITLES[chosen]}. {reason} Held-out RMSE: "
        f"{errors}."
    )


def bias_text(fit: HeldOut, y: Floats, response: Response) -> str:
    """Say so if the predictions of Student's t clearly miss the mean, and otherwise nothing."""
    bias = _difference(response.weights * (y - fit.prediction), np.zeros(len(y)), response)
    if bias.lower <= 0 <= bias.upper or abs(bias.estimate) < _ROUNDING * np.abs(y).max():
        return ""
    side = "below" if bias.estimate > 0 else "above"
    return (
        "Student's t gives little weight to extreme targets, so its predictions are on average "
        f"{format_number(abs(bias.estimate), 3)} {side} the actual values. If the extreme values "
        "are real and totals matter, choose another family."
    )


def _usual(y: Floats, response: Response) -> Family:
    """Return the family that one would try first for such a target."""
    if 0 <= y.min() <= 1 and (y % 1 == 0).all():
        return "poisson"
    if y.min() == 0 and np.count_nonzero(y == 0) > 1:
        return "tweedie"
    if response.exposure is None:
        return (
            "gamma"
            if y.min() > 0 and stats.skew((y - y.mean()) / y.std()) > _SKEWED
            else "gaussian"
        )
    return "poisson" if (y % 1 == 0).all() else "gamma" if y.min() > 0 else "tweedie"


def _difference(first: Floats, second: Floats, response: Response) -> Difference:
    return paired_difference(first, second, root=False, groups=response.groups)


def _log_losses(family: Family, y: Floats, prediction: Floats, weights: Floats) -> Floats:
    """Return each row's log loss, with the dispersion that suits these errors best."""
    errors, likelihood = y - prediction, likelihood_of(family)
    variance = np.maximum(likelihood.variance(prediction), _ROUNDING**2)
    dispersion = np.mean(weights * errors**2 / variance) + _ROUNDING**2
    if not isinstance(likelihood, StudentT):
        return -stats.norm.logpdf(errors, scale=np.sqrt(dispersion * variance))
    for _ in range(_SCALE_STEPS):
        scores = StudentT(dispersion).expand(y, prediction).score
        dispersion = np.mean(weights * scores * errors) + _ROUNDING**2
    return -stats.t.logpdf(errors, likelihood.df, scale=np.sqrt(dispersion))
