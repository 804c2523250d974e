"""Correlation as a function of the squared distance q = r², measured in lengthscales."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.backend import Array

# A kernel overwrites q. It returns k(q) and, if asked, the slope −2 dk/dq, with which
# ∂k/∂log ℓⱼ = slope · (aⱼ − a'ⱼ)², where a is the input over its lengthscale. The last argument
# is the array library of q: NumPy or PyTorch.
Kernel: TypeAlias = Callable[[Array, bool, Any], tuple[Array, Array]]


def _rbf(q: Array, with_slope: bool, xp: Any) -> tuple[Array, Array]:
    """k = exp(−q/2), which is its own slope."""
    q *= -0.5
    value = _decay(q, xp, out=q)
    return value, value * 1.0 if with_slope else value


def _matern32(q: Array, with_slope: bool, xp: Any) -> tuple[Array, Array]:
    """k = (1 + t) e⁻ᵗ with t = √(3q); the slope is 3 e⁻ᵗ."""
    minus_t = _minus_root(q, 3, xp)
    decay = _decay(minus_t, xp)
    minus_t *= decay
    value = xp.subtract(decay, minus_t, out=minus_t)
    if with_slope:
        decay *= 3
    return value, decay


def _matern52(q: Array, with_slope: bool, xp: Any) -> tuple[Array, Array]:
    """k = (1 + t + t²/3) e⁻ᵗ with t = √(5q); the slope is 5/3 (1 + t) e⁻ᵗ."""
    minus_t = _minus_root(q, 5, xp)
    decay = _decay(minus_t, xp)
    linear = (1 - minus_t) * decay
    minus_t *= minus_t
    decay *= minus_t
    decay /= 3
    decay += linear
    if with_slope:
        linear *= 5 / 3
    return decay, linear


def _minus_root(q: Array, factor: int, xp: Any) -> Array:
    # Rounding can leave the distance from a row to itself just below zero.
    xp.sqrt(xp.abs(q, out=q), out=q)
    q *= -(factor**0.5)
    return q


def _decay(exponent: Array, xp: Any, out: Array | None = None) -> Array:
    # Products of far smaller numbers are subnormal, and arithmetic on those is very slow.
    lowest = -70 if exponent.dtype == xp.float64 else -20
    if all(exponent.shape) and exponent.min() < lowest:
        exponent = xp.clip(exponent, lowest, None, out=out)
    return xp.exp(exponent, out=out)


KERNELS: dict[str, Kernel] = {"rbf": _rbf, "matern32": _matern32, "matern52": _matern52}


def distance_factors(points: Floats) -> tuple[Floats, Floats]:
    """Return U and V with (UVᵀ)ᵢⱼ = ‖aᵢ − aⱼ‖², so that one matrix product gives distances."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(norms)
    return np.hstack([points, norms, ones]), np.hstack([-2 * points, ones, norms])
