"""Whether one model's errors are really larger than another's on the same rows."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.critical_values import critical_t

# Scores closer than the first share are always a tie, since enough rows tell any two apart. Scores
# further than the second never are: one huge miss raises a score and its uncertainty alike.
ALWAYS_TIES, NEVER_TIES = 0.01, 0.10


@dataclass(frozen=True)
class Difference:
    """One score less the other, with its 95% interval, and whether the first does as well."""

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
    """Compare mean losses, or with `root` their square roots, row by row.

    Rows in one of the `groups` count as one observation, and `inflation` multiplies the variance.
    """
    score, other = (float(np.mean(each) ** (0.5 if root else 1)) for each in (losses, others))
    gaps = losses - others - np.mean(losses - others)
    sums = gaps if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], gaps)
    error = np.sqrt(inflation * np.sum(sums**2) * len(sums) / max(1, len(sums) - 1)) / len(gaps)
    if root:  # √a − √b = (a − b) / (√a + √b)
        error /= (score + other) or 1
    estimate, reach = score - other, float(critical_t(0.95) * error)
    allowed = np.clip(reach, ALWAYS_TIES * other, NEVER_TIES * other)
    return Difference(estimate, estimate - reach, estimate + reach, bool(estimate <= allowed))
