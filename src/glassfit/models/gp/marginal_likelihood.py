"""The log marginal likelihood, its gradient and its average information.

With α = C⁻¹y, θ the logarithms of the hyperparameters and Jⱼ = (∂C/∂θⱼ) α,

    L = −½ yᵀα − ½ log|C| − (n/2) log 2π          ∂L/∂θⱼ = ½ αᵀJⱼ − ½ tr(C⁻¹ ∂C/∂θⱼ)

and ½ JᵀC⁻¹J, the average of the observed and the expected information less terms of mean zero,
stands in for the Hessian. Beyond the one inverse, each parameter costs O(n²).
"""

from typing import TypeAlias

import numpy as np

from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Covariance, Hyperparameters, Inputs, Structure
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, Array, Backend

# L, its gradient and the average information.
Slope: TypeAlias = tuple[float, Floats, Floats]


class Likelihood:
    """Evaluates one set of rows again and again in a single n × n `matrix`.

    After `value` the matrix holds the Cholesky factor of C. `derivatives` or `posterior` must
    follow `value` directly, and uses the factor up.
    """

    def __init__(
        self, inputs: Inputs, y: Floats, structure: Structure, backend: Backend = NUMPY
    ) -> None:
        self.inputs, self.y, self.structure, self.backend = inputs, y, structure, backend
        self.matrix = backend.zeros((len(y), len(y)))

    def __len__(self) -> int:
        return len(self.y)

    def value(self, hyper: Hyperparameters) -> float:
        """Return L, or −∞ where C is not positive definite to working precision."""
        backend, self._hyper = self.backend, hyper
        self._covariance = Covariance(self.inputs, self.structure, hyper, backend)
        self._covariance.fill(self.matrix)
        if not backend.factor(self.matrix):
            return -np.inf
        self.alpha = backend.get(backend.solve_factored(self.matrix, backend.put(self.y)))
        misfit = np.sum(self.y * self.alpha) + len(self.y) * np.log(2 * np.pi)
        return float(-misfit / 2 - np.log(self._diagonal()).sum())

    def posterior(self) -> Posterior:
        """Return the posterior under the last hyperparameters."""
        return Posterior(
            self.inputs, self.structure, self._hyper, self.alpha, self.matrix, self.backend
        )

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the gradient and the average information, ordered as `Hyperparameters.flat`."""
        self.backend.invert_factored(self.matrix)
        hyper, structure, covariance, alpha = (
            self._hyper,
            self.structure,
            self._covariance,
            self.alpha,
        )
        lengthscales, signals = self._kernel_terms()

        # ∂C/∂log vₘ = vₘ hₘhₘᵀ, and the two noises are diagonal.
        shared, variance = self.inputs.shared, covariance.global_variance
        globals_ = (
            shared * (variance * np.einsum("i,ij->j", alpha, shared)),
            variance * _column_dots(shared, self._times_inverse(shared))
            if shared.size
            else variance,
        )
        diagonals = np.column_stack(
            [np.full(len(alpha), hyper.noise_variance), covariance.weight_noise]
        )
        noises = diagonals * alpha[:, None], np.einsum("i,ij->j", self._diagonal(), diagonals)

        parts = [
            _by_group(*lengthscales, structure.lengthscale_of, len(hyper.lengthscales)),
            _by_group(*signals, structure.signal_of, len(hyper.signal_variance)),
            _by_group(*globals_, structure.global_of, len(hyper.global_variance)),
            noises,
        ]
        pushes = np.hstack([push for push, _ in parts])
        traces = np.concatenate([trace for _, trace in parts])
        information = dense.product(pushes.T, self._times_inverse(pushes))
        return (np.einsum("i,ij->j", alpha, pushes) - traces) / 2, (information + information.T) / 4

    def _diagonal(self) -> Floats:
        return self.backend.get(self.matrix.diagonal())

    def _times_inverse(self, columns: Floats) -> Floats:
        backend = self.backend
        return backend.get(backend.symmetric_product(self.matrix, backend.put(columns)))

    def _kernel_terms(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """Return J and the traces for each kernel input's ℓ, then for each local feature's s.

        ∂C/∂log sₗ = sₗ K ∘ zₗzₗᵀ. For a lengthscale, ∂C/∂log ℓ = D ∘ (aᵢ − aⱼ)², where D is the
        kernel's slope times Z S Zᵀ. Expanding the square avoids a matrix for each column:

            J = a² ∘ Dα − 2 a ∘ D(a ∘ α) + D(a² ∘ α)
            tr(C⁻¹ ∂C) = 2 (a²)ᵀ M1 − 2 aᵀMa,   with M = C⁻¹ ∘ D
        """
        backend, covariance, alpha = self.backend, self._covariance, self.alpha[:, None]
        a, z = covariance.points, self.inputs.local
        powers, with_ones = np.hstack([alpha, a * alpha, a * a * alpha]), np.insert(a, 0, 1, axis=1)
        operands = [backend.put(operand) for operand in (z * alpha, powers, z, with_ones)]
        sums = [backend.zeros(operand.shape) for operand in operands]

        def accumulate(which: int, tile: Array, rows: slice, columns: slice) -> None:
            backend.product(tile, operands[which][columns], add_to=sums[which][rows])
            if rows != columns:
                backend.product(tile.T, operands[which][rows], add_to=sums[which][columns])

        for rows, columns in covariance.tiles():
            correlation, slope = covariance.correlation(rows, columns, True)
            slope *= covariance.local_products(rows, columns)
            accumulate(0, correlation, rows, columns)
            accumulate(1, slope, rows, columns)
            inverse = self.matrix[rows, columns]
            if rows == columns:
                inverse = backend.xp.tril(inverse) + backend.xp.tril(inverse, -1).T
            correlation *= inverse
            slope *= inverse
            accumulate(2, correlation, rows, columns)
            accumulate(3, slope, rows, columns)

        sums = [backend.get(total) for total in sums]
        plain, linear, square = np.split(sums[1], [1, 1 + a.shape[1]], axis=1)
        row_sums, weighted = sums[3][:, :1], sums[3][:, 1:]
        return (
            (a * (a * plain - 2 * linear) + square, 2 * _column_dots(a, a * row_sums - weighted)),
            (covariance.signal * z * sums[0], covariance.signal * _column_dots(z, sums[2])),
        )


def _column_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


def _by_group(pushes: Floats, traces: Floats, group_of: Ints, groups: int) -> tuple[Floats, Floats]:
    """Add up the terms of the features that share a hyperparameter."""
    membership = (group_of[:, None] == np.arange(groups)).astype(float)
    return dense.product(pushes, membership), traces @ membership
