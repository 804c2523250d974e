"""Ridge regression in closed form, tuned by exact leave-one-out.

The penalty λ minimises ‖y − Xβ‖² + λ‖β‖² over z-scored columns, with a free intercept.
"""

import operator
from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.selection.cross_validation import choose
from glassfit.models.linear.selection.row_blocks import Dealt, Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    Problem,
    Spectrum,
    spectrum,
    standardise,
)
from glassfit.numerics.arrays import Floats

# λ / n, from a fit that is all but flat to one that is all but least squares.
_GRID = np.logspace(4, -14, 109)
_CHUNK = 4096


@dataclass(frozen=True)
class RidgeFit(LinearFit):
    saved_name = "RidgeFit"

    penalty: float
    df: float  # effective degrees of freedom, the intercept not counted
    penalties: Floats  # (g,) descending
    path_coef: Floats  # (g, p)
    path_df: Floats  # (g,)
    loo_error: Floats  # (g,) leave-one-out mean squared error; empty if the penalty was given


def fit_ridge(sample: Sample, *, penalty: float | None = None) -> RidgeFit:
    """Fit at a given λ, or at the one with the least leave-one-out error.

    ``penalty`` is for the whole table, and is scaled to suit a part of it.
    """
    problem = standardise(sample)
    axes = spectrum(problem)
    grid = _GRID[1e-6 * axes.values.min(initial=1.0) ** 2 <= _GRID * 1.01]
    if penalty is None:
        error = _leave_one_out(sample, problem, axes, grid)
        ridge = grid[choose(problem, error)]
    else:
        error, ridge = np.empty(0), penalty * sample.share / sample.n
    kept = axes.values**2 / (axes.values**2 + np.append(grid, ridge)[:, None])
    coef = problem.unscale((kept * axes.target / axes.values) @ axes.directions)
    df = kept.sum(axis=1)
    return RidgeFit(
        intercept=float(problem.intercepts(coef[-1])),
        coef=coef[-1],
        penalty=float(ridge * problem.n),
        df=float(df[-1]),
        penalties=grid * problem.n,
        path_coef=coef[:-1],
        path_df=df[:-1],
        loo_error=error,
    )


def _leave_one_out(sample: Sample, problem: Problem, axes: Spectrum, grid: Floats) -> Floats:
    """The mean squared error (g,) when each row is predicted without itself or its copies.

    Leaving out the m copies of a row with leverage h turns its residual e into e / (1 − mh). With
    u the row of the left singular vectors, z the target's coordinates, and f = λ / (s² + λ),

        e = e₀ + Σ f u z,    1 − mh = (1 − m/n − m Σ u²) + m Σ f u².

    The first terms are those of least squares. Both vanish for a row that it would fit whatever
    the target, and setting them to zero there keeps the ratio exact for the smallest λ.
    """
    if problem.distinct < 2:
        return np.full(len(grid), np.nan)
    to_left = (axes.directions * problem.varies[:-1] / problem.scale[:-1]).T / axes.values
    lost = grid / (axes.values[:, None] ** 2 + grid)
    chosen = sample.chosen

    def squares(part: Dealt) -> Floats:
        rows = np.flatnonzero(chosen[part.block])
        _, first, counts = np.unique(part.copies[rows], return_index=True, return_counts=True)
        total = np.zeros(len(grid))
        for start in range(0, len(first), _CHUNK):
            chunk, m = rows[first[start : start + _CHUNK]], counts[start : start + _CHUNK]
            left = (part.X[chunk] - problem.mean[:-1]) @ to_left
            residual = (part.y[chunk] - problem.mean[-1]) / problem.scale[-1] - left @ axes.target
            leverage = m[:, None] * left**2
            slack = 1 - m / problem.n - leverage.sum(axis=1)
            free = slack > 1e-10 + np.abs(m[:, None] * left) @ (axes.noise / axes.values)
            errors = (residual * free)[:, None] + (left * axes.target) @ lost
            total += m @ (errors / ((slack * free)[:, None] + leverage @ lost)) ** 2
        return total

    return sample.parts.fold(squares, operator.add) * problem.scale[-1] ** 2 / problem.n
