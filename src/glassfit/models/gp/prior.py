"""The Gaussian process prior, and the covariance matrix of the targets under it.

Row i has kernel inputs xᵢ, local features zᵢ, global features hᵢ, a relative noise variance rᵢ and
perhaps a group c(i):

    yᵢ = wᵢᵀzᵢ + βᵀhᵢ + u_c(i) + N(0, σy² rᵢ)      wᵢ = g(xᵢ) + N(0, σw² I)
    gₗ ~ GP(0, sₗ k)        βₘ ~ N(0, vₘ)        u_c ~ N(0, σu²)

So y ~ N(0, C), with C = K ∘ Z S Zᵀ + H V Hᵀ + σu² G + diag(σy² rᵢ + σw² ‖zᵢ‖²), where G marks the
pairs of rows in one group. A column's relevance ρ multiplies the s and v of its features and
shortens its lengthscales, so that ρ = 0 removes the column. Under the log link each row also has a
random effect of its own, which adds σr² to the diagonal. The published model (Yoshikawa and Iwata,
arXiv 2007.01669) has no global features, random effects or relevances, and every rᵢ is 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from glassfit.models.gp.kernels import KERNELS, distance_factors
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, Array, Backend

# A column's lengthscales are divided by this power of its relevance.
KERNEL_EXPONENT = 0.25


@dataclass(frozen=True)
class Inputs:
    """The kernel inputs X, local features Z, global (shared) features H and relative noise r.

    The matrices are row-major, with shape (rows, features). X is centred.
    """

    kernel: Floats
    local: Floats
    shared: Floats
    relative_noise: Floats
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.local)

    @property
    def nbytes(self) -> int:
        """The memory that the matrices take."""
        return self.kernel.nbytes + self.local.nbytes + self.shared.nbytes

    def take(self, rows: Ints | slice) -> Self:
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        features = self.kernel[rows], self.local[rows], self.shared[rows]
        return type(self)(*features, self.relative_noise[rows], groups)

    def without_globals(self) -> Self:
        """Return the same rows without their global features."""
        return replace(self, shared=self.shared[:, :0])


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters ℓ, s, v, σy², σw², ρ, σu² and σr², in named blocks.

    The first three have one entry for each group of features in `Structure`. `relevance` has one
    for each column and the last two have one entry, but each is empty in a model without it.
    """

    saved_name = "Hyperparameters"

    lengthscales: Floats
    signal_variance: Floats
    global_variance: Floats
    noise_variance: float
    weight_noise_variance: float
    relevance: Floats = field(default_factory=lambda: np.zeros(0))
    group_variance: Floats = field(default_factory=lambda: np.zeros(0))
    row_variance: Floats = field(default_factory=lambda: np.zeros(0))

    def blocks(self) -> dict[str, Floats]:
        """Return each named block of values as a vector."""
        return {each.name: np.atleast_1d(getattr(self, each.name)) for each in fields(self)}

    def relevance_of(self, columns: Ints | None) -> Floats:
        """Return the relevance of each feature's column. It is 1 for a feature of no column."""
        if columns is None or not len(self.relevance):
            return np.ones(1)
        return np.append(self.relevance, 1)[columns]

    def flat(self) -> Floats:
        """Return all the blocks in one vector, which is what the optimiser works on."""
        return np.concatenate(list(self.blocks().values()))

    def positions(self) -> dict[str, Ints]:
        """Return where each named block lies in `flat`."""
        blocks = self.blocks()
        ends = accumulate(map(len, blocks.values()))
        return {
            name: np.arange(end - len(block), end)
            for (name, block), end in zip(blocks.items(), ends, strict=True)
        }

    def with_flat(self, flat: Floats) -> Self:
        """Return hyperparameters of the same shapes, with the values of a `flat` vector."""
        blocks: dict[str, Any] = {
            name: flat[at] if np.ndim(getattr(self, name)) else flat[at].item()
            for name, at in self.positions().items()
        }
        return type(self)(**blocks)


@dataclass(frozen=True)
class Structure:
    """The kernel's name, and the group whose ℓ, s or v each feature of X, Z and H uses.

    The last three fields give each feature's column, whose relevance it uses.
    """

    saved_name = "Structure"

    kernel: str
    lengthscale_of: Ints
    signal_of: Ints
    global_of: Ints
    kernel_column: Ints | None = None
    local_column: Ints | None = None
    global_column: Ints | None = None

    def without_globals(self) -> Self:
        """Return the same structure without the global features."""
        return replace(self, global_of=self.global_of[:0], global_column=None)

    def lengthscales(self, hyper: Hyperparameters) -> Floats:
        """Return each kernel input's lengthscale, which is infinite if it is switched off."""
        with np.errstate(divide="ignore"):
            shrinkage = hyper.relevance_of(self.kernel_column) ** KERNEL_EXPONENT
            return hyper.lengthscales[self.lengthscale_of] / shrinkage


class Covariance:
    """The covariance matrix C of some rows, computed in tiles so that only one copy is held.

    The tiles, the correlations and the attributes `local` (Z) and `shared` (H) are on the backend's
    device.
    """

    def __init__(
        self, inputs: Inputs, structure: Structure, hyper: Hyperparameters, backend: Backend = NUMPY
    ) -> None:
        self.inputs, self.backend = inputs, backend
        self._kernel = KERNELS[structure.kernel]
        self.lengthscales = structure.lengthscales(hyper)
        relevance = hyper.relevance_of(structure.local_column)
        self.signal = hyper.signal_variance[structure.signal_of] * relevance
        self.weight_noise_variance = np.broadcast_to(
            hyper.weight_noise_variance * (relevance > 0), self.signal.shape
        )
        self.global_variance = hyper.global_variance[structure.global_of] * hyper.relevance_of(
            structure.global_column
        )
        self.points = inputs.kernel / self.lengthscales
        self._left, self._right = map(backend.put, distance_factors(self.points))
        self.local, self.shared = backend.put(inputs.local), backend.put(inputs.shared)
        self._scaled_local = backend.put(inputs.local * self.signal)
        self.weight_noise = np.einsum("ij,j->i", inputs.local**2, self.weight_noise_variance)
        self.group_variance = float(hyper.group_variance.sum())
        self._groups = None if inputs.groups is None else backend.put(inputs.groups)
        self.target_noise = hyper.noise_variance * inputs.relative_noise
        self.row_variance = float(hyper.row_variance.sum())
        self.noise = self.target_noise + self.weight_noise + self.row_variance

    def signal_to_noise(self) -> float:
        """Return the rows' average ratio of prior variance to noise variance."""
        local, shared = self.inputs.local, self.inputs.shared
        variance = np.einsum("ij,ij,j->i", local, local, self.signal) + self.group_variance
        variance += np.einsum("ij,ij,j->i", shared, shared, self.global_variance)
        return float(np.mean(variance / self.noise))

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """Yield square tiles that cover the lower triangle and the diagonal."""
        side = self.backend.TILE
        cuts = [slice(start, start + side) for start in range(0, len(self.inputs), side)]
        return ((rows, columns) for i, rows in enumerate(cuts) for columns in cuts[: i + 1])

    def correlation(self, rows: slice, columns: slice, with_slope: bool) -> tuple[Array, Array]:
        """Return a tile of K, and of the kernel's slope."""
        return self._correlation(self._left[rows], self._right[columns], with_slope)

    def local_products(self, rows: slice, columns: slice) -> Array:
        """Return a tile of Z S Zᵀ."""
        return self.backend.product(self._scaled_local[rows], self.local[columns].T)

    def same_group(self, rows: slice, columns: slice) -> Array:
        """Return a tile that marks the pairs of rows in one group."""
        assert self._groups is not None
        return self._groups[rows, None] == self._groups[None, columns]

    def correlation_with(self, kernel_inputs: Floats) -> Array:
        """Return the correlations k, with shape (new rows, training rows)."""
        return self._correlation(self._left_factors(kernel_inputs), self._right, False)[0]

    def covariance_with(self, rows: Inputs) -> Array:
        """Return the covariances of new rows' outputs with the targets, in that order of axes."""
        backend, cross = self.backend, self.correlation_with(rows.kernel)
        cross *= backend.product(backend.put(rows.local), self._scaled_local.T)
        shared = backend.put(rows.shared * self.global_variance)
        return backend.product(shared, self.shared.T, add_to=cross)

    def slope_with(self, kernel_inputs: Floats) -> Array:
        """Return the kernel's slope, with shape (new rows, training rows)."""
        return self._correlation(self._left_factors(kernel_inputs), self._right, True)[1]

    def correlation_among(self, kernel_inputs: Floats) -> Array:
        """Return the correlations k among some new rows."""
        left, right = map(self.backend.put, distance_factors(kernel_inputs / self.lengthscales))
        return self._correlation(left, right, False)[0]

    def fill(self, matrix: Array, signal: Array | None = None) -> None:
        """Write the lower triangle of C, given the result of `fill_signal` if it is at hand."""
        if signal is None:
            self.fill_signal(matrix)
        else:
            matrix[:] = signal
        matrix.reshape(-1)[:: len(matrix) + 1] += self.backend.put(self.noise)

    def fill_signal(self, matrix: Array) -> None:
        """Write the lower triangle of C without the noise."""
        backend, shared = self.backend, self.shared
        scaled = shared * backend.put(self.global_variance)
        for rows, columns in self.tiles():
            tile, _ = self.correlation(rows, columns, False)
            tile *= self.local_products(rows, columns)
            if self._groups is not None:
                tile += self.same_group(rows, columns) * backend.put(
                    np.array([self.group_variance])
                )
            matrix[rows, columns] = backend.product(scaled[rows], shared[columns].T, add_to=tile)

    def _left_factors(self, kernel_inputs: Floats) -> Array:
        return self.backend.put(distance_factors(kernel_inputs / self.lengthscales)[0])

    def _correlation(self, left: Array, right: Array, with_slope: bool) -> tuple[Array, Array]:
        return self._kernel(self.backend.product(left, right.T), with_slope, self.backend.xp)
