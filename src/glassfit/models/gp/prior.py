"""The model, before it has seen a target.

Row i has kernel inputs xᵢ, local features zᵢ and global features hᵢ, and

    yᵢ = wᵢᵀzᵢ + βᵀhᵢ + N(0, σy²)      wᵢ = g(xᵢ) + N(0, σw² I)
    gₗ ~ GP(0, sₗ k)                    βₘ ~ N(0, vₘ)

so that y ~ N(0, C), with C = K ∘ Z S Zᵀ + H V Hᵀ + diag(σy² + σw² ‖zᵢ‖²). The published model
(Yoshikawa and Iwata, arXiv 2007.01669) has no global features and one s for all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from glassfit.models.gp.kernels import KERNELS, distance_factors
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, Array, Backend


@dataclass(frozen=True)
class Inputs:
    """The X, Z and H of some rows, each rows × features and row-major. X is centred."""

    kernel: Floats
    local: Floats
    shared: Floats

    def __len__(self) -> int:
        return len(self.local)

    def take(self, rows: Ints | slice) -> Self:
        """Return some of the rows."""
        return type(self)(self.kernel[rows], self.local[rows], self.shared[rows])

    def without_globals(self) -> Self:
        """Return X and Z alone."""
        return type(self)(self.kernel, self.local, self.shared[:, :0])


@dataclass(frozen=True)
class Hyperparameters:
    """The ℓ, s, v, σy² and σw². Each array has one entry for each group of `Structure`."""

    saved_name = "Hyperparameters"

    lengthscales: Floats
    signal_variance: Floats
    global_variance: Floats
    noise_variance: float
    weight_noise_variance: float

    def flat(self) -> Floats:
        """Return all the values in one vector."""
        noises = [self.noise_variance, self.weight_noise_variance]
        return np.concatenate(
            [self.lengthscales, self.signal_variance, self.global_variance, noises]
        )

    @property
    def global_positions(self) -> slice:
        """Where `flat` holds the v."""
        return slice(len(self.lengthscales) + len(self.signal_variance), -2)

    def with_flat(self, flat: Floats) -> Self:
        """Return hyperparameters of the same shapes with these values."""
        ends = np.cumsum([len(self.lengthscales), len(self.signal_variance)])
        lengthscales, signal, shared = np.split(flat[:-2], ends)
        return type(self)(lengthscales, signal, shared, float(flat[-2]), float(flat[-1]))


@dataclass(frozen=True)
class Structure:
    """The kernel's name, and for each feature of X, Z and H the group whose ℓ, s or v it takes."""

    saved_name = "Structure"

    kernel: str
    lengthscale_of: Ints
    signal_of: Ints
    global_of: Ints

    def without_globals(self) -> Self:
        """Return the structure of X and Z alone."""
        return type(self)(self.kernel, self.lengthscale_of, self.signal_of, self.global_of[:0])


class Covariance:
    """The matrix C of some rows, produced tile by tile so that only one copy is ever held.

    Tiles and correlations are on the backend's device, as are `local` and `shared`, Z and H.
    """

    def __init__(
        self, inputs: Inputs, structure: Structure, hyper: Hyperparameters, backend: Backend = NUMPY
    ) -> None:
        self.inputs, self.backend = inputs, backend
        self._kernel = KERNELS[structure.kernel]
        self.lengthscales = hyper.lengthscales[structure.lengthscale_of]
        self.signal = hyper.signal_variance[structure.signal_of]
        self.global_variance = hyper.global_variance[structure.global_of]
        self.points = inputs.kernel / self.lengthscales
        self._left, self._right = map(backend.put, distance_factors(self.points))
        self.local, self.shared = backend.put(inputs.local), backend.put(inputs.shared)
        self._scaled_local = backend.put(inputs.local * self.signal)
        self.weight_noise = hyper.weight_noise_variance * np.einsum(
            "ij,ij->i", inputs.local, inputs.local
        )
        self.noise = hyper.noise_variance + self.weight_noise

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """Cover the lower triangle with squares, those on the diagonal whole."""
        side = self.backend.TILE
        cuts = [slice(start, start + side) for start in range(0, len(self.inputs), side)]
        return ((rows, columns) for i, rows in enumerate(cuts) for columns in cuts[: i + 1])

    def correlation(self, rows: slice, columns: slice, with_slope: bool) -> tuple[Array, Array]:
        """Return a tile of K, and of the kernel's slope."""
        return self._correlation(self._left[rows], self._right[columns], with_slope)

    def local_products(self, rows: slice, columns: slice) -> Array:
        """Return a tile of Z S Zᵀ."""
        return self.backend.product(self._scaled_local[rows], self.local[columns].T)

    def correlation_with(self, kernel_inputs: Floats) -> Array:
        """Return k between new rows and these, new × these."""
        return self._correlation(self._lifted(kernel_inputs), self._right, False)[0]

    def slope_with(self, kernel_inputs: Floats) -> Array:
        """Return the kernel's slope between the same."""
        return self._correlation(self._lifted(kernel_inputs), self._right, True)[1]

    def correlation_among(self, kernel_inputs: Floats) -> Array:
        """Return k between new rows."""
        left, right = map(self.backend.put, distance_factors(kernel_inputs / self.lengthscales))
        return self._correlation(left, right, False)[0]

    def fill(self, matrix: Array) -> None:
        """Write the lower triangle of C."""
        backend, shared = self.backend, self.shared
        scaled = shared * backend.put(self.global_variance)
        for rows, columns in self.tiles():
            tile, _ = self.correlation(rows, columns, False)
            tile *= self.local_products(rows, columns)
            matrix[rows, columns] = backend.product(scaled[rows], shared[columns].T, add_to=tile)
        matrix.reshape(-1)[:: len(matrix) + 1] += backend.put(self.noise)

    def _lifted(self, kernel_inputs: Floats) -> Array:
        return self.backend.put(distance_factors(kernel_inputs / self.lengthscales)[0])

    def _correlation(self, left: Array, right: Array, with_slope: bool) -> tuple[Array, Array]:
        return self._kernel(self.backend.product(left, right.T), with_slope, self.backend.xp)
