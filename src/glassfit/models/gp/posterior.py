"""The posterior means and variances of predictions, weights and contributions.

Each of these quantities is a linear form aᵀw + bᵀβ of a row's own weights w and the global weights
β. Its covariance with the training targets is

    c = k ∘ (Z S a) + H V b

so its mean is cᵀα, and its variance is aᵀSa + σw² aᵀa + bᵀVb − ‖L⁻¹c‖², where C = LLᵀ.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glassfit.models.gp.prior import Covariance, Hyperparameters, Inputs, Structure
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, Array, Backend

# Enough vectors at once for the triangular product to run at full speed.
_VECTORS_AT_ONCE = 1024


@dataclass(frozen=True)
class Part:
    """The slices of the local and the global features that belong to one of the user's columns."""

    local: slice
    shared: slice


_WHOLE = Part(slice(None), slice(None))
_MOST_LEVERAGE = 0.9


class Posterior:
    """Means and variances for new rows. Variances need an n × n matrix, made on first use.

    The public methods take and return NumPy arrays, whatever the backend.
    """

    _held: Floats | None = None

    def __init__(
        self,
        inputs: Inputs,
        structure: Structure,
        hyper: Hyperparameters,
        alpha: Floats,
        factor: Array | None = None,
        backend: Backend = NUMPY,
    ) -> None:
        self.prior, self._structure = Covariance(inputs, structure, hyper, backend), structure
        self._hyper, self.alpha, self._factor, self._backend = hyper, alpha, factor, backend
        self._scaled_alpha = backend.put(inputs.local * self.prior.signal * alpha[:, None])
        self.global_weights = self.prior.global_variance * np.einsum(
            "i,ij->j", alpha, inputs.shared
        )

    def moved(self, alpha: Floats, global_weights: Floats, held: Floats | None) -> Self:
        """Return a copy with the means of a constrained fit, and the same variances.

        For held-out rows the active constraints stay in force, which adds `held`ᵀ`held` to C⁻¹.
        """
        result = copy(self)
        result.alpha, result.global_weights, result._held = alpha, global_weights, held
        scaled = self.prior.inputs.local * self.prior.signal * alpha[:, None]
        result._scaled_alpha = self._backend.put(scaled)
        return result

    def without_matrix(self, backend: Backend) -> "Posterior":
        """Return a posterior with the same means, which makes its matrix when it is needed."""
        return Posterior(self.prior.inputs, self._structure, self._hyper, self.alpha, None, backend)

    def solve(self, vectors: Floats) -> Floats:
        """Return C⁻¹c for each row c of the vectors, which are overwritten."""
        backend = self._backend
        return backend.get(backend.product(self._whiten(backend.put(vectors)), self._whitener))

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Return each training row's leave-one-out residual and its variance."""
        precision = self._precision
        variance = 1 / (precision if self._held is None else precision + np.sum(self._held**2, 0))
        return self.alpha * variance, variance

    def latent_leave_one_out(self) -> tuple[Floats, Floats]:
        """Return the same, with the noise of the targets taken out of the variances."""
        residuals, variances = self.leave_one_out()
        return residuals, np.maximum(variances - self.prior.target_noise, 1e-12 * variances)

    def leave_group_out(self, fitted: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the residuals and variances with each row's whole group left out, if any.

        If a trend Hβ was fitted to the targets and taken from them, `fitted` is (HR)ᵀ, where
        Cov[β] = RRᵀ. The group is then left out of β too.
        """
        residuals, variances = self.leave_one_out()
        if (groups := self.prior.inputs.groups) is None:
            return residuals, variances
        backend, order = self._backend, np.argsort(groups, kind="stable")
        pulls = None if fitted is None else self.solve(fitted)
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if len(rows) > 1:
                # The group's block of C⁻¹ is the precision of its targets, given all the others.
                columns = self._whitener[:, backend.put(rows)]
                precision = backend.get(backend.product(columns.T, columns))
                if self._held is not None:
                    precision = precision + self._held[:, rows].T @ self._held[:, rows]
                covariance: Floats = np.linalg.inv(precision).astype(float)
                if pulls is not None:
                    covariance = _without_leverage(covariance, pulls[:, rows])
                residuals[rows] = covariance @ self.alpha[rows]
                variances[rows] = covariance.diagonal()
        return residuals, variances

    def mean(self, rows: Inputs) -> Floats:
        """Return the predictions."""
        return self.part_means(rows, [_WHOLE])[:, 0]

    def moments(self, rows: Inputs) -> tuple[Floats, Floats]:
        """Return the `mean` and the `variance` together, from one pass over the kernel."""
        prior, backend = self.prior, self._backend
        cross = prior.covariance_with(rows)
        mean = backend.get(backend.product(cross, backend.put(self.alpha[:, None])))[:, 0]
        explained = self._squares(self._whiten(cross)[None], False)
        return mean, (self._prior_variances(rows, [_WHOLE], False) - explained)[:, 0]

    def variance(self, rows: Inputs) -> Floats:
        """Return the variance of the rows' means, which leaves out both σw² and σy²."""
        return self.part_variances(rows, [_WHOLE], with_noise=False)[:, 0]

    def noise(self, rows: Inputs) -> Floats:
        """Return the noise variance of each new row: σw², σy², σr² and a new group's σu²."""
        weight_noise = np.einsum("ij,j->i", rows.local**2, self.prior.weight_noise_variance)
        target_noise = self._hyper.noise_variance * rows.relative_noise
        return target_noise + weight_noise + self.prior.row_variance + self.prior.group_variance

    def whiten(self, covariances: Floats) -> Floats:
        """Return L⁻¹c for each row c of covariances with the targets, which are overwritten."""
        return self._backend.get(self._whiten(self._backend.put(covariances)))

    def variance_of_average(self, forms: Inputs, part: Part) -> float:
        """Return the variance of one part's form averaged over some rows, without σw²."""
        prior, training, backend = self.prior, self.prior.inputs, self._backend
        local = forms.local[:, part.local] / len(forms)
        shared = forms.shared[:, part.shared].mean(axis=0)
        signal, global_variance = prior.signal[part.local], prior.global_variance[part.shared]
        among, with_training = (
            backend.get(backend.product(correlation(forms.kernel).T, backend.put(local)))
            for correlation in (prior.correlation_among, prior.correlation_with)
        )
        variance = np.sum(signal * local * among) + global_variance @ shared**2
        cross = (with_training * training.local[:, part.local]) @ signal
        cross += training.shared[:, part.shared] @ (global_variance * shared)
        return max(0.0, float(variance - np.sum(self.whiten(cross[None, :]) ** 2)))

    def part_means(self, forms: Inputs, parts: list[Part]) -> Floats:
        """Return the mean of each part of each linear form, with shape (rows, parts)."""
        backend, correlation = self._backend, self.prior.correlation_with(forms.kernel)
        weights = backend.get(backend.product(correlation, self._scaled_alpha))
        return _sum_parts(forms.local * weights, forms.shared * self.global_weights, parts)

    def part_variances(self, forms: Inputs, parts: list[Part], with_noise: bool) -> Floats:
        """Return the variances that go with `part_means`."""
        correlation = self.prior.correlation_with(forms.kernel)
        at_once = max(1, _VECTORS_AT_ONCE // max(1, len(forms)))
        explained = [
            self._explained(correlation, forms, parts[start : start + at_once], False)
            for start in range(0, len(parts), at_once)
        ]
        return np.maximum(self._prior_variances(forms, parts, with_noise) - np.hstack(explained), 0)

    def part_covariances(self, forms: Inputs, parts: list[Part], with_noise: bool) -> Floats:
        """Return the covariances between the parts, with shape (rows, parts, parts)."""
        correlation = self.prior.correlation_with(forms.kernel)
        result = np.empty((len(forms), len(parts), len(parts)))
        at_once = max(1, _VECTORS_AT_ONCE // len(parts))
        for start in range(0, len(forms), at_once):
            rows = slice(start, start + at_once)
            result[rows] = -self._explained(correlation[rows], forms.take(rows), parts, True)
        diagonal = np.einsum("rpp->rp", result)
        diagonal[:] = np.maximum(diagonal + self._prior_variances(forms, parts, with_noise), 0)
        return result

    def _take_factor(self) -> Array:
        """Return the Cholesky factor L, which the caller may keep or overwrite."""
        matrix, self._factor = self._factor, None
        if matrix is None:
            matrix = self._backend.zeros((len(self.alpha), len(self.alpha)))
            self.prior.fill(matrix)
            if not self._backend.factor(matrix):
                raise np.linalg.LinAlgError("the covariance is not positive definite")
        return matrix

    @cached_property
    def _whitener(self) -> Array:
        """L⁻¹, zero above the diagonal. Multiplying by it is faster than solving with L."""
        matrix = self._take_factor()
        self._backend.invert_triangle(matrix)
        for rows, columns in self.prior.tiles():
            if rows == columns:
                matrix[rows, rows] = self._backend.xp.tril(matrix[rows, rows])
        return matrix

    @cached_property
    def _precision(self) -> Floats:
        """The diagonal of C⁻¹."""
        backend = self._backend
        return backend.get(backend.xp.einsum("ij,ij->j", self._whitener, self._whitener))

    def _whiten(self, covariances: Array) -> Array:
        return self._backend.apply_triangle(self._whitener, covariances)

    def _prior_variances(self, forms: Inputs, parts: list[Part], with_noise: bool) -> Floats:
        weight_noise = self.prior.weight_noise_variance if with_noise else 0
        local = forms.local**2 * (self.prior.signal + weight_noise)
        return _sum_parts(local, forms.shared**2 * self.prior.global_variance, parts)

    def _explained(
        self, correlation: Array, forms: Inputs, parts: list[Part], full: bool
    ) -> Floats:
        """Return how much the data reduce the prior variances, or if `full` the covariances."""
        return self._squares(self._whitened(correlation, forms, parts), full)

    def _squares(self, vectors: Array, full: bool) -> Floats:
        """Return each row's squared lengths, or all dot products, of (parts, rows) vectors."""
        backend = self._backend
        if not full:
            return backend.get(backend.xp.einsum("pri,pri->rp", vectors, vectors))
        each = [backend.product(vectors[:, i], vectors[:, i].T) for i in range(vectors.shape[1])]
        return backend.get(backend.xp.stack(each))

    def _whitened(self, correlation: Array, forms: Inputs, parts: list[Part]) -> Array:
        """Return L⁻¹c, with shape (parts, new rows, training rows)."""
        prior, backend, count = self.prior, self._backend, len(self.alpha)
        white, whole = backend.zeros((len(parts), len(forms), count)), []
        for i, part in enumerate(parts):
            few = self._support(part)
            support = slice(None) if few is None else backend.put(few)
            local = backend.put(forms.local[:, part.local] * prior.signal[part.local])
            shared = backend.put(forms.shared[:, part.shared] * prior.global_variance[part.shared])
            cross = backend.product(local, prior.local[support, part.local].T)
            cross *= correlation[:, support]
            cross = backend.product(shared, prior.shared[support, part.shared].T, add_to=cross)
            white[i] = (
                cross if few is None else backend.product(cross, self._whitener[:, support].T)
            )
            whole += [i] * (few is None)
        if len(whole) == len(parts):
            return self._whiten(white.reshape(-1, count)).reshape(white.shape)
        for i in whole:
            white[i] = self._whiten(white[i])
        return white

    def _support(self, part: Part) -> Ints | None:
        """Return the training rows where a part is not zero, if it is sparse like a word count."""
        inputs = self.prior.inputs
        used = inputs.local[:, part.local].any(axis=1) | inputs.shared[:, part.shared].any(axis=1)
        return np.flatnonzero(used) if used.mean() < 1 / 8 else None


def _without_leverage(covariance: Floats, pulls: Floats) -> Floats:
    """Return (covariance⁻¹ − pullsᵀpulls)⁻¹. Cov[β] is approximate, so leverages are limited."""
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(variances, 0))
    scaled = pulls @ root
    leverages, turn = np.linalg.eigh(scaled.T @ scaled)
    root = root @ turn / np.sqrt(1 - np.minimum(leverages, _MOST_LEVERAGE))
    return root @ root.T


def _sum_parts(local: Floats, shared: Floats, parts: list[Part]) -> Floats:
    return np.column_stack(
        [local[:, p.local].sum(axis=1) + shared[:, p.shared].sum(axis=1) for p in parts]
    )
