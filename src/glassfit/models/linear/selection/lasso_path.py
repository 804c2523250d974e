"""The lasso's regularisation path, and the choice of a penalty on it.

As in R's `lars`, the lasso minimises ½‖y − Xβ‖² + λ‖β‖₁ over centred columns of unit length. So λ
is √n times scikit-learn's `alpha` on z-scored columns. The `lars` module finds the knots, and says
why scikit-learn's LARS is not used.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.selection import cross_validation as cv
from glassfit.models.linear.selection.lars import lars_knots
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import LinearFit, Standardised, standardise
from glassfit.numerics.arrays import Floats, Ints

# The penalties that cross-validation tries, as fractions of the λ at which the first column enters.
_GRID = np.append(np.geomspace(1, 1e-4, 99), 0.0)


@dataclass(frozen=True)
class LassoPath:
    """The k knots between which the coefficients are linear in λ. Tied events have the same λ."""

    saved_name = "LassoPath"

    penalties: Floats  # (k,) descending
    coef: Floats  # (k, p)
    intercept: Floats  # (k,)
    rss: Floats  # (k,)
    actions: Ints  # (k - 1,) j + 1 where column j enters at that knot, -(j + 1) where it leaves


@dataclass(frozen=True)
class LassoFit(LinearFit):
    """The lasso at the chosen penalty, with its path."""

    saved_name = "LassoFit"

    penalty: float
    path: LassoPath
    cv_penalties: Floats  # (g,) descending; these three are empty unless λ was cross-validated
    cv_error: Floats  # (g,) held-out mean squared error
    cv_std_error: Floats  # (g,)


def fit_lasso(
    sample: Sample,
    groups: Ints,
    *,
    penalty: float | None = None,
    max_groups: int | None = None,
    rule: cv.Rule = "min",
    folds: int = cv.FOLDS,
    full_path: bool = True,
) -> LassoFit:
    """Fit the lasso at `penalty`, or else with `max_groups` groups, or else by cross-validation.

    `penalty` refers to the whole table, and is rescaled for a subsample. `groups` (p,) numbers the
    user's columns, and `max_groups` stops the path just before one more of them would enter.
    Without `full_path`, the returned path may end soon after the chosen λ.
    """
    data = standardise(sample)
    grid = error = std_error = np.empty(0)
    if penalty is not None:
        penalty *= float(np.sqrt(sample.share))

    def too_many(coef: Floats) -> bool:
        return max_groups is not None and len(set(groups[coef != 0])) > max_groups

    def far_enough(knot: float, coef: Floats) -> bool:
        return too_many(coef) if penalty is None else knot <= penalty

    path = lasso_path(data, None if full_path else far_enough)
    if penalty is None and max_groups is not None:
        # A column is in the model along a segment if it is non-zero at either end.
        segments = np.abs(path.coef[1:]) + np.abs(path.coef[:-1])
        penalty = path.penalties[next((k for k, coef in enumerate(segments) if too_many(coef)), -1)]
    elif penalty is None:
        grid = path.penalties[0] * _GRID

        def candidates(train: Standardised, train_path: LassoPath) -> Floats:
            return coef_at(train_path, grid * np.sqrt(train.n / data.n))

        error, std_error = cv.cross_validate(sample, lasso_path, candidates, len(grid), folds)
        penalty = grid[cv.best_candidate(data, error, std_error if rule == "1se" else None)]
    coef = coef_at(path, np.array([penalty]))[0]
    intercept = float(data.intercepts(coef))
    return LassoFit(intercept, coef, float(penalty), path, grid, error, std_error)


def lasso_path(
    data: Standardised, stop: Callable[[float, Floats], bool] | None = None
) -> LassoPath:
    """Return the path in the original units, to its end or until `stop(λ, coefficients)` holds."""
    knots, unit = [], data.scale[-1]
    for penalty, coef, action in lars_knots(data):
        knots.append((penalty * unit, coef, action))
        if stop and stop(penalty * unit, coef):
            break
    penalties, standardised, actions = (np.array(field) for field in zip(*knots, strict=True))
    coef = data.unscale(standardised)
    rss = ((data.target - standardised @ data.design.T) ** 2).sum(axis=1) * unit**2
    return LassoPath(penalties, coef, data.intercepts(coef), rss, actions[:-1])


def coef_at(path: LassoPath, penalties: Floats) -> Floats:
    """Return the coefficients (g, p) at any penalties (g,), by interpolation between the knots."""
    knots = path.penalties
    below = np.minimum(np.searchsorted(-knots, -penalties), len(knots) - 1)
    above = np.maximum(below - 1, 0)
    width = knots[above] - knots[below]
    share = np.maximum(penalties - knots[below], 0.0) / np.where(width > 0, width, np.inf)
    return path.coef[below] + share[:, None] * (path.coef[above] - path.coef[below])
