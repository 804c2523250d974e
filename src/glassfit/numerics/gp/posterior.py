"""What the model knows once it has seen the target.

Whatever is asked of a new row (its prediction, one weight, one column's contribution) is a linear
form aᵀw + bᵀβ of that row's weights and the global ones. Its covariance with the targets is

    c = k ∘ (Z S a) + H V b

so its mean is cᵀα, and its variance is aᵀSa + σw² aᵀa + bᵀVb − ‖L⁻¹c‖², where C = LLᵀ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.gp.kernels import distance_factors
from glassfit.numerics.gp.prior import Covariance, Hyperparameters, Inputs, Structure

# Enough vectors at once for the triangular product to run at full speed.
_VECTORS_AT_ONCE = 1024


@dataclass(frozen=True)
class Part:
    """The stretches of the local and of the global features that belong to one user's column."""

    local: slice
    shared: slice


_WHOLE = Part(slice(None), slice(None))


class Posterior:
    """Means and variances for new rows. Variances need an n × n matrix, made on first use."""

    def __init__(
        self,
        inputs: Inputs,
        structure: Structure,
        hyper: Hyperparameters,
        alpha: Floats,
        factor: Floats | None = None,
    ) -> None:
        self.prior = Covariance(inputs, structure, hyper)
        self._hyper, self.alpha, self._factor = hyper, alpha, factor
        self._pulls = inputs.local * self.prior.signal * alpha[:, None]
        self.global_weights = self.prior.global_variance * np.einsum(
            "i,ij->j", alpha, inputs.shared
        )

    @cached_property
    def _whitener(self) -> Floats:
        """L⁻¹, zero above the diagonal. Multiplying by it is faster than solving with L."""
        matrix, self._factor = self._factor, None
        if matrix is None:
            matrix = np.zeros((len(self.alpha), len(self.alpha)))
            self.prior.fill(matrix)
            if not dense.factor(matrix):
                raise np.linalg.LinAlgError("the covariance is not positive definite")
        dense.invert_triangle(matrix)
        for rows, columns in self.prior.tiles():
            if rows == columns:
                matrix[rows, rows] = np.tril(matrix[rows, rows])
        return matrix

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Return each training row's residual and its variance, had the row been left out."""
        variance = 1 / np.einsum("ij,ij->j", self._whitener, self._whitener)
        return self.alpha * variance, variance

    def mean(self, rows: Inputs) -> Floats:
        """Return the predictions."""
        return self.part_means(rows, [_WHOLE])[:, 0]

    def variance(self, rows: Inputs) -> Floats:
        """Return the variance of the rows' means, which leaves out both σw² and σy²."""
        return self.part_variances(rows, [_WHOLE], with_noise=False)[:, 0]

    def noise(self, rows: Inputs) -> Floats:
        """Return what a new target adds to that."""
        weight_noise = self._hyper.weight_noise_variance * np.sum(rows.local**2, axis=1)
        return self._hyper.noise_variance + weight_noise

    def whiten(self, covariances: Floats) -> Floats:
        """Return L⁻¹c for each row c of covariances with the targets, which are overwritten."""
        return dense.apply_triangle(self._whitener, covariances)

    def variance_of_average(self, forms: Inputs, part: Part) -> float:
        """Return the variance of one part's form averaged over some rows, without σw²."""
        prior, training = self.prior, self.prior.inputs
        local, shared = (
            forms.local[:, part.local] / len(forms),
            forms.shared[:, part.shared].mean(axis=0),
        )
        signal, global_variance = prior.signal[part.local], prior.global_variance[part.shared]
        left, right = distance_factors(forms.kernel / prior.lengthscales)
        among = prior.kernel(dense.product(left, right.T), False)[0]
        variance = (
            np.sum(signal * local * dense.product(among, local)) + global_variance @ shared**2
        )
        pulled = dense.product(prior.correlation_with(forms.kernel).T, local)
        cross = (pulled * training.local[:, part.local]) @ signal
        cross += training.shared[:, part.shared] @ (global_variance * shared)
        return max(0.0, float(variance - np.sum(self.whiten(cross[None, :]) ** 2)))

    def part_means(self, forms: Inputs, parts: list[Part]) -> Floats:
        """Return rows × parts: the mean of the form that keeps only that part of `forms`."""
        weights = dense.product(self.prior.correlation_with(forms.kernel), self._pulls)
        return _sum_parts(forms.local * weights, forms.shared * self.global_weights, parts)

    def part_variances(self, forms: Inputs, parts: list[Part], with_noise: bool = True) -> Floats:
        """Return the variances of the same forms."""
        correlation = self.prior.correlation_with(forms.kernel)
        explained = np.empty((len(forms), len(parts)))
        at_once = max(1, _VECTORS_AT_ONCE // max(1, len(forms)))
        for start in range(0, len(parts), at_once):
            white = self._whitened(correlation, forms, parts[start : start + at_once])
            explained[:, start : start + at_once] = np.einsum("pri,pri->rp", white, white)
        return np.maximum(self._prior_variances(forms, parts, with_noise) - explained, 0)

    def part_covariances(self, forms: Inputs, parts: list[Part]) -> Floats:
        """Return rows × parts × parts, whose diagonals are `part_variances`."""
        correlation = self.prior.correlation_with(forms.kernel)
        result = np.empty((len(forms), len(parts), len(parts)))
        at_once = max(1, _VECTORS_AT_ONCE // len(parts))
        for start in range(0, len(forms), at_once):
            rows = np.arange(start, min(start + at_once, len(forms)))
            white = self._whitened(correlation[rows], forms.take(rows), parts)
            for i, row in enumerate(rows):
                result[row] = -dense.product(white[:, i], white[:, i].T)
        diagonal = np.einsum("rpp->rp", result)
        diagonal[:] = np.maximum(diagonal + self._prior_variances(forms, parts, True), 0)
        return result

    def _prior_variances(self, forms: Inputs, parts: list[Part], with_noise: bool) -> Floats:
        weight_noise = self._hyper.weight_noise_variance if with_noise else 0
        local = forms.local**2 * (self.prior.signal + weight_noise)
        return _sum_parts(local, forms.shared**2 * self.prior.global_variance, parts)

    def _whitened(self, correlation: Floats, forms: Inputs, parts: list[Part]) -> Floats:
        """Return L⁻¹c, parts × new rows × training rows."""
        prior, count = self.prior, len(self.alpha)
        supports = [self._support(part) for part in parts]
        white = np.empty((len(parts), len(forms), count))
        for out, part, support in zip(white, parts, supports, strict=True):
            local = forms.local[:, part.local] * prior.signal[part.local]
            shared = forms.shared[:, part.shared] * prior.global_variance[part.shared]
            cross = dense.product(local, prior.inputs.local[support, part.local].T)
            cross *= correlation[:, support]
            cross = dense.product(shared, prior.inputs.shared[support, part.shared].T, add_to=cross)
            out[:] = (
                cross
                if isinstance(support, slice)
                else dense.product(cross, self._whitener[:, support].T)
            )
        full = [i for i, support in enumerate(supports) if isinstance(support, slice)]
        if len(full) == len(parts):
            return self.whiten(white.reshape(-1, count)).reshape(white.shape)
        for i in full:
            white[i] = self.whiten(white[i])
        return white

    def _support(self, part: Part) -> slice | Ints:
        """Return the training rows in which a part is not zero, if few: a word is in few texts."""
        inputs = self.prior.inputs
        used = inputs.local[:, part.local].any(axis=1) | inputs.shared[:, part.shared].any(axis=1)
        return np.flatnonzero(used) if used.mean() < 1 / 8 else slice(None)


def _sum_parts(local: Floats, shared: Floats, parts: list[Part]) -> Floats:
    return np.column_stack(
        [local[:, p.local].sum(axis=1) + shared[:, p.shared].sum(axis=1) for p in parts]
    )
