"""A paired test of whether one model's errors are larger than another's on the same rows."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.critical_values import critical_t

# Scores within 1% always tie, because with enough rows any difference is significant. Scores more
# than 10% apart never tie, because one huge error inflates both a score and its standard error.
ALWAYS_TIES, NEVER_TIES = 0.01, 0.10


@dataclass(frozen=True)
class Difference:
    """The first score minus the second, its 95% interval, and whether the first is as good."""

    estimate: float
    lower: float
    upper: float
    ties: bool


def paired_difference(
    losses: Floats,
    others: Floats,
    *,
    root: bool,
    groups: Ints | None = None,
    inflation: float = 1.0,
) -> Difference:
    """Compare two mean losses on the same rows, or their square roots if `root` is set.

    Rows in the same group count as one observation, and `inflation` multiplies the variance.
    """
    score, other = (float(np.mean(each) ** (0.5 if root else 1)) for each in (losses, others))
    centred = losses - others - np.mean(losses - others)
    sums = (
        centred
        if groups is None
        else np.bincount(np.unique(groups, return_inverse=True)[1], centred)
    )
    error = np.sqrt(inflation * np.sum(sums**2) * len(sums) / max(1, len(sums) - 1)) / len(centred)
    if root:  # √a − √b = (a − b) / (√a + √b)
        error /= (score + other) or 1
    estimate, half_width = score - other, float(critical_t(0.95) * error)
    allowed = np.clip(half_width, ALWAYS_TIES * other, NEVER_TIES * other)
    return Difference(
        estimate, estimate - half_width, estimate + half_width, bool(estimate <= allowed)
    )
