"""Penalised fits of an additive model, whose penalties are chosen by REML during the fit.

A Gaussian fit needs only the cross-products. Any other likelihood is fitted by penalised IRLS.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from glassfit.models.gam.reml import CrossProducts, Penalties, Ridge
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.irls import Iterate, Rows, Step
from glassfit.numerics.likelihoods import Univariate
from glassfit.numerics.parts import Whole
from glassfit.numerics.progress import report_progress
from glassfit.tables.schema import batches

_GAIN_TOLERANCE = 1e-11
# Rounding can stop the search early, as in an almost exact fit. This much gain may then be left.
_NEGLIGIBLE_GAIN = 1e-2
_PREDICTOR_TOLERANCE = 1e-7
# Linear terms and levels are shrunk no more than this many extra rows with no effect would shrink
# them. So a column that shows no effect still has a valid confidence band.
_MAX_SHRINKAGE = 10.0
# A prior standard deviation of at most 5 on the link scale keeps estimates finite under separation.
_MIN_IRLS_PENALTY = 1 / 25
_MAX_SIGNAL_TO_NOISE = 50
_CHUNK_ROWS = 4096


class Role(IntEnum):
    """The kind of a group of terms: an effect that is shrunk lightly, or a spline's curvature."""

    EFFECT = 0
    CURVATURE = 1


@dataclass(frozen=True)
class Solution:
    """Coefficients, their posterior covariance and effective degrees of freedom, and the noise."""

    coefficients: Floats
    covariance: Floats
    effective_df: Floats
    noise_variance: float
    converged: bool


def cross_products(chunks: Iterable[tuple[Floats, Floats]]) -> CrossProducts:
    """Add up the cross-products of some chunks of a design and their targets."""
    gram, cross, square, rows = np.zeros(()), np.zeros(()), 0.0, 0
    for design, y in chunks:
        gram, cross = gram + design.T @ design, cross + y @ design
        square, rows = square + float(y @ y), rows + len(y)
    return CrossProducts(gram, cross, square, rows)


def fit_gaussian(products: CrossProducts, groups: Ints, roles: Ints) -> Solution:
    """Fit by penalised least squares, with the penalties that optimise the REML criterion.

    `groups` has the group of each term after the intercept, and `roles` has each group's `Role`.
    """
    fit = Ridge(products, *_initial_penalties(products, groups, roles, 1.0, 0.0))
    for step in range(1, irls.MAX_STEPS + 1):
        report_progress(f"choosing smoothness, step {step}")
        before, (fit, gain) = fit, fit.newton_step()
        if gain < _GAIN_TOLERANCE or fit is before:
            break
    covariance, converged = fit.variance * fit.inverse, gain < _NEGLIGIBLE_GAIN
    return Solution(fit.coefficients, covariance, fit.effective_df, fit.variance, converged)


def fit_penalised_irls(
    likelihood: Univariate, design: Floats, y: Floats, groups: Ints, roles: Ints
) -> Solution:
    """Fit a likelihood whose dispersion is 1. `groups` and `roles` are as for `fit_gaussian`."""
    weights, offset = np.ones(len(y)), np.zeros(len(y))
    chunks = [Rows(design[s].T, y[s], weights[s], offset[s]) for s in batches(len(y), _CHUNK_ROWS)]
    objective = irls.deviance_objective(likelihood, Whole(lambda: chunks))
    coefficients = np.zeros(design.shape[1])
    coefficients[:1] = likelihood.link(y.mean(keepdims=True))
    start = Iterate(coefficients, objective(coefficients))
    rule = _REMLSteps(design, start, groups, roles)
    best = irls.minimise(objective, start, rule, 1e-10 * start.quadratic.loss, irls.MAX_STEPS)
    return Solution(best.parameters, rule.fit.inverse, rule.fit.effective_df, 1.0, rule.converged)


class _REMLSteps:
    """A step rule that first updates the penalties, by one REML step on the working model.

    `fit` is the latest working model's ridge fit. `converged` says whether the latest step was
    small enough for the result to be used, which is a looser test than the one for stopping.
    """

    fit: Ridge
    converged: bool

    def __init__(self, design: Floats, start: Iterate, groups: Ints, roles: Ints) -> None:
        products = _working_model(start)
        row_weight = products.gram[0, 0] / len(design)
        self._penalties, self._logs = _initial_penalties(
            products, groups, roles, row_weight, _MIN_IRLS_PENALTY
        )
        self._design, self._steps = design, 0
        self._pace, self._last_move = np.ones(len(roles)), np.zeros(len(roles))

    def __call__(self, at: Iterate) -> Step:
        self._steps += 1
        report_progress(f"choosing smoothness, step {self._steps}")
        products = _working_model(at)
        fit, gain = Ridge(products, self._penalties, self._logs).newton_step()
        # The working model changes with the penalties, so they can oscillate unless damped.
        move, last = fit.logs - self._logs, self._last_move
        oscillates = (move * last < 0) & (np.abs(move) > 0.7 * np.abs(last))
        self._pace = np.where(oscillates, self._pace / 2, np.minimum(1.2 * self._pace, 1))
        if (self._pace < 1).any():
            fit = Ridge(products, self._penalties, fit.logs - (1 - self._pace) * move)
        self.fit, self._logs, self._last_move = fit, fit.logs, move
        change = fit.coefficients - at.parameters
        size = float(np.abs(self._design @ change).max())
        self.converged = size < 1e-3 and gain < _NEGLIGIBLE_GAIN
        return Step(change, self.converged and size < _PREDICTOR_TOLERANCE, ridge=fit.ridge)


def _working_model(at: Iterate) -> CrossProducts:
    """Return the least-squares problem that matches the likelihood to second order."""
    _, score, information = at.quadratic
    return CrossProducts(information, information @ at.parameters + score, 0.0, None)


def _initial_penalties(
    products: CrossProducts, groups: Ints, roles: Ints, row_weight: float, min_penalty: float
) -> tuple[Penalties, Floats]:
    """Return the bounds on each group's log penalty, and the values where the search starts."""
    gram = products.gram
    traces = np.maximum(np.bincount(groups, gram.diagonal()[1:], len(roles)), row_weight)
    curved = roles == Role.CURVATURE
    # At the upper bound, a curve is within 0.001 degrees of freedom of a straight line. The lower
    # bound keeps the Cholesky factor accurate when terms are collinear.
    floor = np.where(curved, 1e-12, 1e-9)
    if products.rows is not None and len(gram) >= products.rows:
        # This many terms can fit any target exactly, and REML might then find no noise at all.
        floor[~curved] = 1 / (_MAX_SIGNAL_TO_NOISE * products.rows)
    lower = np.log(np.maximum(floor * traces, min_penalty))
    upper = np.maximum(np.log(np.where(curved, 1e3 * traces, _MAX_SHRINKAGE * row_weight)), lower)
    start = np.log(np.where(curved, 0.02 * gram[0, 0], row_weight))
    return Penalties(groups, lower, upper), np.clip(start, lower, upper)


def leave_one_out(likelihood: Univariate, design: Floats, y: Floats, solution: Solution) -> Floats:
    """Return each row's linear predictor after one Newton step towards the fit without that row."""
    eta = design @ solution.coefficients
    chunks = batches(len(y), _CHUNK_ROWS)
    variances = np.concatenate([variances_of(design[s], solution.covariance) for s in chunks])
    each = likelihood.expand(y, eta)
    leverages = np.minimum(each.curvature * variances, 0.99)
    return eta - variances * each.score / (1 - leverages)


def variances_of(rows: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row's product with the coefficients."""
    return np.maximum(np.einsum("ij,ij->i", rows @ covariance, rows), 0)
