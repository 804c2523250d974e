"""K-fold cross-validation along a sequence of ever more flexible linear fits."""

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import Problem, standardise
from glassfit.numerics.arrays import Floats

Rule: TypeAlias = Literal["min", "1se"]
Solution = TypeVar("Solution")

FOLDS = 5


def cross_validate(
    sample: Sample,
    solve: Callable[[Problem], Solution],
    candidates: Callable[[Problem, Solution], Floats],
    count: int,
    folds: int,
) -> tuple[Floats, Floats]:
    """The held-out mean squared error of each candidate (count,), and its standard error.

    ``candidates`` maps a training part, standardised on its own, and its solution to coefficients
    (count, p) in the original units. Both results are NaN if the sample has only one distinct row.
    """
    errors, sizes = [], []
    for train, test in sample.splits(folds):
        # Nested in another cross-validation, each pair of folds is left out twice.
        key = solve, train.chosen.tobytes()
        if key in sample.solved:
            problem, solution = sample.solved.pop(key)
        else:
            problem = standardise(train)
            solution = solve(problem)
            sample.solved[key] = problem, solution
        held = test.stack()
        held = held[:, 1:] - np.outer(held[:, 0], problem.mean - sample.origin)
        residuals = held[:, -1] - candidates(problem, solution) @ held[:, :-1].T
        sizes.append(test.n)
        errors.append(np.einsum("ij,ij->i", residuals, residuals) / sizes[-1])
    if not errors:
        return np.full(count, np.nan), np.full(count, np.nan)
    shares = np.array(sizes) / sample.n
    error = shares @ np.array(errors)
    return error, np.sqrt(shares @ (np.array(errors) - error) ** 2 / (len(errors) - 1))


def choose(problem: Problem, error: Floats, allowance: Floats | None = None) -> int:
    """The first candidate whose error is the least, but for rounding and an allowance (count,)."""
    if np.isnan(error).all():
        return 0
    best = int(np.nanargmin(error))
    rounding = 1e-9 * error[best] + (problem.noise[-1] * problem.scale[-1]) ** 2 / problem.n
    margin = rounding if allowance is None else rounding + allowance[best]
    return int(np.argmax(error <= error[best] + margin))
