"""Iteratively reweighted least squares, as Newton's method on sums over chunks of rows.

The terms are orthonormal under the rows' weights. So the information is as well conditioned as the
likelihood allows, whatever the columns' units, and its Cholesky factor is accurate enough.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.qr import invert_triangle
from glassfit.numerics.likelihoods import Family, Local, Rows, RowSource, Softmax, fold_rows
from glassfit.numerics.parts import Parts, add_each

MAX_STEPS = 200
_MAX_HALVINGS = 60
_SCORING_STEPS = 8

Objective: TypeAlias = Callable[[Floats], Local]


class Optimum(NamedTuple):
    parameters: Floats
    local: Local
    converged: bool


def likelihood(family: Family, sources: Parts[RowSource]) -> Objective:
    """Return the loss over all the rows; each call is one pass."""

    def objective(parameters: Floats) -> Local:
        def local(rows: Rows) -> Local:
            with np.errstate(all="ignore"):  # a step that overflows is halved
                return family.local(parameters, rows)

        return fold_rows(sources, local, _add)

    return objective


def _add(a: Local, b: Local) -> Local:
    with np.errstate(all="ignore"):
        return Local(*add_each(a, b))


def inverse_root(information: Floats, jitter: float = 0.0) -> Floats:
    """Return R⁻¹ for R'R = information + jitter·I, with more jitter if rounding needs it."""
    while True:
        triangle, failed = lapack.dpotrf(information + jitter * np.eye(len(information)))
        if not failed:
            return invert_triangle(triangle)
        if not np.isfinite(information).all():
            return np.full(information.shape, np.nan)
        jitter = max(100 * jitter, 1e-15 * np.abs(information).max(), 1e-300)


def _descend(objective: Objective, at: Optimum, step: Floats, noise: float) -> Optimum | None:
    """Halve a step until the loss rises by no more than its rounding."""
    for _ in range(_MAX_HALVINGS):
        local = objective(at.parameters + step)
        if local.loss <= at.local.loss + 1e-13 * abs(at.local.loss) + noise:
            return Optimum(at.parameters + step, local, False)
        step = step / 2
    return None


def newton(
    objective: Objective, at: Optimum, curvature: float, total: float, least_gain: float = 0.0
) -> Optimum:
    """Step until the predictors stand still, or a step promises under `least_gain`.

    `curvature` is a typical row's, and `total` is the rows' weight.
    """
    for _ in range(MAX_STEPS):
        root = inverse_root(at.local.information, 1e-15 * at.local.information.max())
        step = root @ (at.local.score @ root)
        # The terms being orthonormal, this is the root mean square change in the predictors.
        change, gain = np.linalg.norm(step) / np.sqrt(total), step @ at.local.score
        if change < 1e-10:
            return Optimum(at.parameters + step, at.local, True)
        moved = _descend(objective, at, step, 1e-14 * curvature * total)
        if moved is None:
            break
        at = moved
        if gain < least_gain or change < 1e-8:
            return at._replace(converged=True)
    return at._replace(converged=False)


def firth(family: Softmax, sources: Parts[RowSource], start: Floats) -> Optimum:
    """Maximise the log likelihood plus ½ log det I. The result's loss is the unpenalised one.

    Scoring ignores the penalty's curvature and so crawls under separation. BFGS updates take over
    from it after a few steps.
    """
    plain = likelihood(family, sources)

    def objective(parameters: Floats) -> Local:
        loss, score, information = plain(parameters)
        triangle, failed = lapack.dpotrf(information)
        if failed:
            return Local(np.inf, score, information)
        root = invert_triangle(triangle)
        covariance = root @ root.T
        score = score + fold_rows(
            sources, lambda rows: family.firth_score(parameters, rows, covariance), operator.add
        )
        return Local(loss - np.log(triangle.diagonal()).sum(), score, information)

    at = Optimum(start, objective(start), False)
    for number in range(5 * MAX_STEPS):
        if number < _SCORING_STEPS:
            root = inverse_root(at.local.information)
            inverse = root @ root.T
        step = inverse @ at.local.score
        if step @ at.local.score < 1e-18:
            return Optimum(at.parameters, plain(at.parameters), True)
        moved = _descend(objective, at, step, 1e-12)
        if moved is None:
            break
        step, bend = moved.parameters - at.parameters, at.local.score - moved.local.score
        if (size := step @ bend) > 0:
            image = inverse @ bend
            half = np.outer(step, (1 + bend @ image / size) / 2 * step - image) / size
            inverse = inverse + half + half.T
        at = moved
    return Optimum(at.parameters, plain(at.parameters), False)
