"""Trust-region Newton ascent over the logarithms of positive parameters.

The derivatives cost twice as much as the value, so the search ends on a step that it expects to
gain little and checks by its value alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from glassfit.numerics.arrays import Bools, Floats

_LARGEST_RADIUS = 2.0
_SMALLEST_RADIUS = 1e-3
# Less than this, in log likelihood, is nothing that the data could tell apart.
_IMMATERIAL_GAIN = 0.05


@dataclass(frozen=True)
class Problem:
    """What to maximise, and where.

    `derivatives` gives the gradient and a positive semi-definite stand-in for minus the Hessian at
    the point last passed to `value`. The covariance is linear in the parameters marked `variance`.
    """

    value: Callable[[Floats], float]
    derivatives: Callable[[], tuple[Floats, Floats]]
    lower: Floats
    upper: Floats
    variance: Bools


@dataclass(frozen=True)
class Ascent:
    """Where the search ended. That point is also the last that `value` was given."""

    point: Floats
    value: float
    steps: int
    converged: bool


def maximise(problem: Problem, start: Floats, tolerance: float, max_steps: int) -> Ascent:
    """Climb from `start` until a step gains less than `tolerance`."""
    point = np.clip(start, problem.lower, problem.upper)
    value, radius = problem.value(point), _LARGEST_RADIUS
    if not np.isfinite(value):
        return Ascent(point, value, 0, False)
    before, gradient_before = point, np.zeros_like(point)
    for step in range(1, max_steps + 1):
        gradient, curvature = problem.derivatives()
        curvature = _corrected(curvature, point - before, gradient_before - gradient)
        before, gradient_before = point, gradient
        while True:
            trial, promised, length = _propose(problem, point, gradient, curvature, radius)
            gain = problem.value(trial) - value
            if gain > 0:
                break
            radius = length / 4
            if promised < tolerance or radius < _SMALLEST_RADIUS:
                # Rounding in the likelihood hides whatever is left.
                return Ascent(
                    point, problem.value(point), step, promised < max(tolerance, _IMMATERIAL_GAIN)
                )
        point, value = trial, value + gain
        held_back = radius < _LARGEST_RADIUS and length > 0.99 * radius and gain > promised / 2
        if gain < tolerance and promised < 3 * tolerance and not held_back:
            return Ascent(point, value, step, True)
        if gain < promised / 4:
            radius = length / 2
        elif gain > promised / 2:
            radius = min(_LARGEST_RADIUS, max(radius, 2 * length))
    return Ascent(point, value, max_steps, gain < _IMMATERIAL_GAIN / 10)


def _corrected(curvature: Floats, move: Floats, fall: Floats) -> Floats:
    """Bend the stand-in to how the gradient really fell over the last move (BFGS).

    Where the model does not suit the data the stand-in is off, and alone converges only linearly.
    """
    expected = curvature @ move
    assumed, measured = move @ expected, move @ fall
    if not 0 < assumed < 10 * measured:
        return curvature
    return curvature - np.outer(expected, expected) / assumed + np.outer(fall, fall) / measured


def _propose(
    problem: Problem, point: Floats, gradient: Floats, curvature: Floats, radius: float
) -> tuple[Floats, float, float]:
    """Maximise the quadratic model in a box; return the point, its promised gain and its distance.

    The likelihood is flat in the logarithm of a variance near zero, so such a variance could never
    grow back. While the likelihood barely feels it, its step d therefore multiplies it by 1 + d
    rather than by eᵈ, and it may rise until it is felt.
    """
    felt = np.sqrt(np.maximum(curvature.diagonal(), 1e-24))
    faint = problem.variance & (felt < 0.25)
    room_below, room_above = problem.lower - point, problem.upper - point
    low = np.maximum(room_below, -radius)
    high = np.minimum(room_above, radius)
    low[faint] = np.expm1(low[faint])
    high[faint] = np.minimum(np.expm1(room_above[faint]), radius / felt[faint])

    scaled = curvature / np.outer(felt, felt)
    ridge = 1e-8 - 2 * min(0.0, np.linalg.eigvalsh(scaled)[0])
    root = cholesky(scaled + ridge * np.eye(len(point)))
    target = solve_triangular(root, gradient / felt, trans="T")
    move = lsq_linear(root, target, (low * felt, high * felt), method="bvls").x / felt
    move = np.clip(move, low, high)

    promised = float(gradient @ move - move @ curvature @ move / 2)
    length = float(np.abs(np.where(faint & (move > 0), move * felt, move)).max())
    move[faint] = np.log1p(move[faint])
    return point + move, promised, length
