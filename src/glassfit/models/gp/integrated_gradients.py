"""Integrated gradients of a plain Gaussian process (Butler, Feng and Djurić, arXiv 2403.07072).

Input j gets δⱼ ∫ ∂f/∂aⱼ dt along the line r + tδ from the reference to the row, in lengthscale
units. That is linear in f, so it is Gaussian. On the line, the squared distance to training row i
is q(t) = At² + 2Bt + C, with A = δᵀδ, B = δᵀ(r − aᵢ) and C = ‖r − aᵢ‖². Writing I₀ and I₁ for the
integrals of the kernel's slope and of t times it, the covariance with f(aᵢ) is

    −s [δⱼ (rⱼ − aᵢⱼ) I₀ + δⱼ² I₁]

These must add up to s [k(q(1)) − k(q(0))], which gives I₁ from I₀ and makes the sum exact. I₀ has
a closed form for the RBF kernel, and is found by Gauss–Legendre quadrature for the others.

The prior covariance of inputs j and l is s [pⱼ 1(j = l) P + pⱼ pₗ (V − P)], where pⱼ = δⱼ² / A, and
V = 2 − 2k(A) is the variance of their sum, and P = 2A I₀ − V with I₀ taken at B = C = 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from glassfit.models.gp.kernels import KERNELS
from glassfit.models.gp.posterior import Posterior
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats

_NODES, _NODE_WEIGHTS = special.roots_sh_legendre(16)
# Below this A the slope is constant along the path, to working precision.
_SHORTEST_PATH = 1e-16


def path_shares(steps: Floats, groups: list[slice]) -> Floats:
    """Return pⱼ, each group's share of a step's squared length, with shape (rows, groups)."""
    lengths = _by_group(steps**2, groups)
    total = lengths.sum(axis=1, keepdims=True)
    return lengths / np.where(total > 0, total, 1)


def slopes_along(
    posterior: Posterior, points: Floats, steps: Floats, groups: list[slice]
) -> Floats:
    """Return Σ δⱼ ∂f/∂aⱼ over each group, at points that each have their own step δ."""
    prior, backend = posterior.prior, posterior.prior.backend
    pulls = prior.signal.item() * posterior.alpha[:, None] * np.insert(prior.points, 0, 1, axis=1)
    sums = backend.get(backend.product(prior.slope_with(points), backend.put(pulls)))
    gradients = sums[:, 1:] - points / prior.lengthscales * sums[:, :1]
    return _by_group(gradients * steps / prior.lengthscales, groups)


def _by_group(terms: Floats, groups: list[slice]) -> Floats:
    return np.column_stack([terms[:, group].sum(axis=1) for group in groups])


class Paths:
    """The lines from a reference to some rows, attributed to `groups` of the kernel inputs."""

    def __init__(
        self,
        posterior: Posterior,
        kernel: str,
        reference: Floats,
        rows: Floats,
        groups: list[slice],
    ) -> None:
        prior = posterior.prior
        self._posterior, self._kernel, self._groups = posterior, kernel, groups
        self._signal = prior.signal.item()
        self._step = (rows - reference) / prior.lengthscales
        self._apart = reference / prior.lengthscales - prior.points
        self._A = np.sum(self._step**2, axis=1, keepdims=True)
        self._shares = path_shares(self._step, groups)
        B, C = dense.product(self._step, self._apart.T), np.sum(self._apart**2, axis=1)
        self._I0 = self._slope_integral(self._A, B, C)
        change = prior.backend.get(
            prior.correlation_with(rows) - prior.correlation_with(reference[None, :])
        )
        self._minus_A_I1 = change + B * self._I0

    def means(self) -> Floats:
        """Return the attributions, with shape (rows, groups)."""
        alpha = self._posterior.alpha[:, None]
        along = self._step * dense.product(self._I0, self._apart * alpha)
        sums = _by_group(along, self._groups)
        return self._signal * (self._shares * dense.product(self._minus_A_I1, alpha) - sums)

    def variances(self) -> Floats:
        """Return the variances of the attributions."""
        own, common = self._prior_terms()
        explained = np.column_stack([np.sum(white**2, axis=1) for white in self._whitened()])
        return np.maximum(self._shares * (own + self._shares * common) - explained, 0)

    def covariances(self) -> Floats:
        """Return their covariances, with shape (rows, groups, groups)."""
        own, common = self._prior_terms()
        white, shares = np.stack(list(self._whitened()), axis=1), self._shares[:, :, None]
        prior = shares * (
            own[:, :, None] * np.eye(len(self._groups)) + common[:, :, None] * shares.mT
        )
        return prior - white @ white.mT

    def _whitened(self) -> Iterator[Floats]:
        for share, group in zip(self._shares.T, self._groups, strict=True):
            along = dense.product(self._step[:, group], self._apart[:, group].T)
            yield self._posterior.whiten(
                self._signal * (share[:, None] * self._minus_A_I1 - along * self._I0)
            )

    def _prior_terms(self) -> tuple[Floats, Floats]:
        zero = np.zeros_like(self._A)
        total = 2 - 2 * KERNELS[self._kernel](self._A.copy(), False, np)[0]
        own = 2 * self._A * self._slope_integral(self._A, zero, zero) - total
        return self._signal * own, self._signal * (total - own)

    def _slope_integral(self, A: Floats, B: Floats, C: Floats) -> Floats:
        """Return I₀. The path comes closest to the training row at t = `nearest`."""
        A = np.maximum(A, _SHORTEST_PATH)
        nearest = -B / A
        if self._kernel == "rbf":
            width = np.sqrt(A / 2)
            area = special.erf(width * (1 - nearest)) + special.erf(width * nearest)
            return np.exp(-np.maximum(C + B * nearest, 0) / 2) * area * np.sqrt(np.pi) / (2 * width)
        # A Matérn slope has a cusp there, so each side is integrated apart.
        cut, total = np.clip(nearest, 0, 1), np.zeros(B.shape)
        for length in (-cut, 1 - cut):
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
                t = cut + node * length
                total += (
                    weight
                    * np.abs(length)
                    * KERNELS[self._kernel]((A * t + 2 * B) * t + C, True, np)[1]
                )
        return total
