"""Correlation as a function of the squared distance q = r², measured in lengthscales."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats

# A kernel overwrites q. It returns k(q) and, if asked, the slope −2 dk/dq, with which
# ∂k/∂log ℓⱼ = slope · (aⱼ − a'ⱼ)², where a is the input over its lengthscale.
Kernel: TypeAlias = Callable[[Floats, bool], tuple[Floats, Floats]]


def _rbf(q: Floats, with_slope: bool) -> tuple[Floats, Floats]:
    """k = exp(−q/2), which is its own slope."""
    q *= -0.5
    value = _decay(q, out=q)
    return value, value.copy() if with_slope else value


def _matern32(q: Floats, with_slope: bool) -> tuple[Floats, Floats]:
    """k = (1 + t) e⁻ᵗ with t = √(3q); the slope is 3 e⁻ᵗ."""
    minus_t = _minus_root(q, 3)
    decay = _decay(minus_t)
    value = np.subtract(1, minus_t, out=minus_t)
    value *= decay
    if with_slope:
        decay *= 3
    return value, decay


def _matern52(q: Floats, with_slope: bool) -> tuple[Floats, Floats]:
    """k = (1 + t + t²/3) e⁻ᵗ with t = √(5q); the slope is 5/3 (1 + t) e⁻ᵗ."""
    minus_t = _minus_root(q, 5)
    decay = _decay(minus_t)
    linear = (1 - minus_t) * decay
    minus_t *= minus_t
    decay *= minus_t
    decay /= 3
    decay += linear
    if with_slope:
        linear *= 5 / 3
    return decay, linear


def _minus_root(q: Floats, factor: int) -> Floats:
    # Rounding can leave the distance from a row to itself just below zero.
    np.sqrt(np.abs(q, out=q), out=q)
    q *= -np.sqrt(factor)
    return q


def _decay(exponent: Floats, out: Floats | None = None) -> Floats:
    # Products of far smaller numbers are subnormal, and arithmetic on those is very slow.
    if exponent.size and exponent.min() < -70:
        exponent = np.maximum(exponent, -70, out=out)
    return np.exp(exponent, out=out)


KERNELS: dict[str, Kernel] = {"rbf": _rbf, "matern32": _matern32, "matern52": _matern52}


def distance_factors(points: Floats) -> tuple[Floats, Floats]:
    """Return U and V with (UVᵀ)ᵢⱼ = ‖aᵢ − aⱼ‖², so that one product gives a block of distances."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(norms)
    return np.hstack([points, norms, ones]), np.hstack([-2 * points, ones, norms])
