"""K-fold cross-validation of a sequence of linear fits, ordered from simplest to most flexible."""

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import Standardised, standardise
from glassfit.numerics.arrays import Floats

Rule: TypeAlias = Literal["min", "1se"]
Solution = TypeVar("Solution")

FOLDS = 5


def cross_validate(
    sample: Sample,
    solve: Callable[[Standardised], Solution],
    candidates: Callable[[Standardised, Solution], Floats],
    count: int,
    folds: int,
) -> tuple[Floats, Floats]:
    """Return the held-out mean squared error of each of `count` candidates, and its standard error.

    Each training sample is standardised separately and passed to `solve`. From that solution,
    `candidates` returns the coefficients (count, p) in the original units. Both results are NaN if
    the sample has only one distinct row.
    """
    errors, sizes = [], []
    for train, test in sample.splits(folds):
        # In nested cross-validation, each pair of folds is held out twice, so one solve is saved.
        key = solve, train.chosen.tobytes()
        if key in sample.cache:
            data, solution = sample.cache.pop(key)
        else:
            data = standardise(train)
            solution = solve(data)
            sample.cache[key] = data, solution
        held_out = test.stack()
        held_out = held_out[:, 1:] - np.outer(held_out[:, 0], data.mean - sample.origin)
        residuals = held_out[:, -1] - candidates(data, solution) @ held_out[:, :-1].T
        sizes.append(test.n)
        errors.append(np.einsum("ij,ij->i", residuals, residuals) / test.n)
    if not errors:
        return np.full(count, np.nan), np.full(count, np.nan)
    shares = np.array(sizes) / sample.n
    error = shares @ np.array(errors)
    return error, np.sqrt(shares @ (np.array(errors) - error) ** 2 / (len(errors) - 1))


def best_candidate(data: Standardised, error: Floats, std_error: Floats | None = None) -> int:
    """Return the position of the simplest candidate that has the least error, up to rounding.

    With `std_error`, this is the one-standard-error rule.
    """
    if np.isnan(error).all():
        return 0
    best = int(np.nanargmin(error))
    rounding = 1e-9 * error[best] + (data.rounding[-1] * data.scale[-1]) ** 2 / data.n
    margin = rounding if std_error is None else rounding + std_error[best]
    return int(np.argmax(error <= error[best] + margin))
