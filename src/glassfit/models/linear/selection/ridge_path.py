"""Ridge regression in closed form, tuned by exact leave-one-out cross-validation.

It minimises ‖y − Xβ‖² + λ‖β‖² over z-scored columns. The intercept is not penalised.
"""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from glassfit.models.linear.selection.cross_validation import FOLDS, best_candidate, cross_validate
from glassfit.models.linear.selection.row_blocks import Rows, Sample
from glassfit.models.linear.selection.standardise import (
    SVD,
    LinearFit,
    Standardised,
    standardise,
    truncated_svd,
)
from glassfit.numerics.arrays import Floats

# The values of λ / n to try, from an almost constant fit to almost ordinary least squares.
_GRID = np.logspace(4, -14, 109)
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class RidgeFit(LinearFit):
    """Ridge regression at the chosen penalty, with its path over a grid of g penalties."""

    saved_name = "RidgeFit"

    penalty: float
    df: float  # effective degrees of freedom, without the intercept
    penalties: Floats  # (g,) descending
    path_coef: Floats  # (g, p)
    path_df: Floats  # (g,)
    loo_error: Floats  # (g,) leave-one-out mean squared error; empty if the penalty was given
    by_group: bool = False  # whether `loo_error` is instead that of folds of whole groups of rows


def fit_ridge(sample: Sample, *, penalty: float | None = None) -> RidgeFit:
    """Fit at the given λ, or else at the λ with the least leave-one-out error.

    `penalty` refers to the whole table, and is rescaled for a subsample. If the rows are in
    groups, λ is chosen in folds that keep each group together.
    """
    data = standardise(sample)
    svd = truncated_svd(data)
    grid = _GRID[1e-6 * svd.values.min(initial=1.0) ** 2 <= _GRID * 1.01]
    if penalty is None and sample.groups:
        candidates = partial(_coefficients, grid=grid)
        error = cross_validate(sample, truncated_svd, candidates, len(grid), FOLDS)[0]
        chosen = grid[best_candidate(data, error)]
    elif penalty is None:
        error = _leave_one_out(sample, data, svd, grid)
        chosen = grid[best_candidate(data, error)]
    else:
        error, chosen = np.empty(0), penalty * sample.share / sample.n
    tried = np.append(grid, chosen)
    coef, df = _coefficients(data, svd, tried), _shrinkage(svd, tried).sum(axis=1)
    return RidgeFit(
        intercept=float(data.intercepts(coef[-1])),
        coef=coef[-1],
        penalty=float(chosen * data.n),
        df=float(df[-1]),
        penalties=grid * data.n,
        path_coef=coef[:-1],
        path_df=df[:-1],
        loo_error=error,
        by_group=bool(sample.groups),
    )


def _shrinkage(svd: SVD, grid: Floats) -> Floats:
    return svd.values**2 / (svd.values**2 + grid[:, None])


def _coefficients(data: Standardised, svd: SVD, grid: Floats) -> Floats:
    """Return the coefficients (g, p) in the original units, for each value of λ / n."""
    return data.unscale((_shrinkage(svd, grid) * svd.target / svd.values) @ svd.directions)


def _leave_one_out(sample: Sample, data: Standardised, svd: SVD, grid: Floats) -> Floats:
    """Return the mean squared error (g,) when each row is held out together with its duplicates.

    Holding out m identical rows with leverage h turns their residual e into e / (1 − mh). Let u be
    the row of the left singular vectors, z the target's coordinates, and f = λ / (s² + λ). Then

        e = e₀ + Σ f u z,    1 − mh = (1 − m/n − m Σ u²) + m Σ f u².

    The first term of each is that of least squares. Both are zero for a row that least squares
    fits exactly whatever the target. Setting them to exactly zero for such a row keeps the ratio
    accurate for the smallest λ.
    """
    if data.distinct < 2:
        return np.full(len(grid), np.nan)
    to_left = (svd.directions * data.varies[:-1] / data.scale[:-1]).T / svd.values
    f = grid / (svd.values[:, None] ** 2 + grid)
    chosen = sample.chosen

    def sum_of_squares(part: Rows) -> Floats:
        rows = np.flatnonzero(chosen[part.block])
        _, first, counts = np.unique(part.ids[rows], return_index=True, return_counts=True)
        total = np.zeros(len(grid))
        for start in range(0, len(first), _CHUNK_ROWS):
            chunk, m = rows[first[start : start + _CHUNK_ROWS]], counts[start : start + _CHUNK_ROWS]
            u = (part.X[chunk] - data.mean[:-1]) @ to_left
            residual = (part.y[chunk] - data.mean[-1]) / data.scale[-1] - u @ svd.target
            leverage = m[:, None] * u**2
            slack = 1 - m / data.n - leverage.sum(axis=1)
            inexact = slack > 1e-10 + np.abs(m[:, None] * u) @ (svd.rounding / svd.values)
            errors = (residual * inexact)[:, None] + (u * svd.target) @ f
            total += m @ (errors / ((slack * inexact)[:, None] + leverage @ f)) ** 2
        return total

    return sample.parts.fold(sum_of_squares, operator.add) * data.scale[-1] ** 2 / data.n
