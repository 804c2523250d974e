"""Trust-region Newton ascent over the logarithms of positive parameters.

The derivatives cost twice as much as the value. So the search ends with a step that is predicted to
gain little, and checks that step by its value alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from glassfit.numerics.arrays import Bools, Floats

_LARGEST_RADIUS = 2.0
_SMALLEST_RADIUS = 1e-3
# The data cannot distinguish two fits whose log likelihoods differ by less than this.
_NEGLIGIBLE_GAIN = 0.05


@dataclass(frozen=True)
class Problem:
    """A function to maximise between bounds.

    `derivatives` returns the gradient and a positive semi-definite approximation of minus the
    Hessian, at the point last passed to `value`. The covariance matrix is linear in the parameters
    marked `variance`.
    """

    value: Callable[[Floats], float]
    derivatives: Callable[[], tuple[Floats, Floats]]
    lower: Floats
    upper: Floats
    variance: Bools


@dataclass(frozen=True)
class Ascent:
    """The result of a search. Its point is also the last one that was passed to `value`."""

    point: Floats
    value: float
    steps: int
    converged: bool


def maximise(problem: Problem, start: Floats, tolerance: float, max_steps: int) -> Ascent:
    """Take Newton steps from `start` until one gains less than `tolerance`."""
    point = np.clip(start, problem.lower, problem.upper)
    value, radius = problem.value(point), _LARGEST_RADIUS
    if not np.isfinite(value):
        return Ascent(point, value, 0, False)
    before, gradient_before = point, np.zeros_like(point)
    for step in range(1, max_steps + 1):
        gradient, curvature = problem.derivatives()
        curvature = _bfgs_update(curvature, point - before, gradient_before - gradient)
        before, gradient_before = point, gradient
        while True:
            trial, predicted, length = _propose(problem, point, gradient, curvature, radius)
            gain = problem.value(trial) - value
            if gain > 0:
                break
            radius = length / 4
            if predicted < tolerance or radius < _SMALLEST_RADIUS:
                # Rounding in the likelihood hides any further gain.
                return Ascent(
                    point, problem.value(point), step, predicted < max(tolerance, _NEGLIGIBLE_GAIN)
                )
        point, value = trial, value + gain
        held_back = radius < _LARGEST_RADIUS and length > 0.99 * radius and gain > predicted / 2
        if gain < tolerance and predicted < 3 * tolerance and not held_back:
            return Ascent(point, value, step, True)
        if gain < predicted / 4:
            radius = length / 2
        elif gain > predicted / 2:
            radius = min(_LARGEST_RADIUS, max(radius, 2 * length))
    return Ascent(point, value, max_steps, gain < _NEGLIGIBLE_GAIN / 10)


def newton_step(problem: Problem, point: Floats) -> tuple[Floats, float]:
    """Return one cautious step from the point last passed to `value`, and its predicted gain."""
    return _propose(problem, point, *problem.derivatives(), _LARGEST_RADIUS / 2)[:2]


def _bfgs_update(curvature: Floats, move: Floats, fall: Floats) -> Floats:
    """Correct the approximate Hessian by the change in the gradient over the last step (BFGS).

    If the model does not suit the data, the approximation is poor, and without this correction the
    search converges only linearly.
    """
    expected = curvature @ move
    assumed, measured = move @ expected, move @ fall
    if not 0 < assumed < 10 * measured:
        return curvature
    return curvature - np.outer(expected, expected) / assumed + np.outer(fall, fall) / measured


def _propose(
    problem: Problem, point: Floats, gradient: Floats, curvature: Floats, radius: float
) -> tuple[Floats, float, float]:
    """Maximise the quadratic model in a box. Return the point, predicted gain and step length.

    The likelihood is flat in the logarithm of a variance near zero, so such a variance could never
    grow again. While its effect on the likelihood is negligible, a step d therefore multiplies it
    by 1 + d rather than by eᵈ, and it may rise until it has an effect.
    """
    sensitivity = np.sqrt(np.maximum(curvature.diagonal(), 1e-24))
    negligible = problem.variance & (sensitivity < 0.25)
    room_below, room_above = problem.lower - point, problem.upper - point
    low = np.maximum(room_below, -radius)
    high = np.minimum(room_above, radius)
    low[negligible] = np.expm1(low[negligible])
    high[negligible] = np.minimum(
        np.expm1(room_above[negligible]), radius / sensitivity[negligible]
    )

    scaled = curvature / np.outer(sensitivity, sensitivity)
    ridge = 1e-8 - 2 * min(0.0, np.linalg.eigvalsh(scaled)[0])
    root = cholesky(scaled + ridge * np.eye(len(point)))
    target = solve_triangular(root, gradient / sensitivity, trans="T")
    move = (
        lsq_linear(root, target, (low * sensitivity, high * sensitivity), method="bvls").x
        / sensitivity
    )
    move = np.clip(move, low, high)

    predicted = float(gradient @ move - move @ curvature @ move / 2)
    length = float(np.abs(np.where(negligible & (move > 0), move * sensitivity, move)).max())
    move[negligible] = np.log1p(move[negligible])
    return point + move, predicted, length
