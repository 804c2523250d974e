"""The log marginal likelihood, its gradient and its average information.

With α = C⁻¹y, θ the logarithms of the hyperparameters and Jⱼ = (∂C/∂θⱼ) α,

    L = −½ yᵀα − ½ log|C| − (n/2) log 2π          ∂L/∂θⱼ = ½ αᵀJⱼ − ½ tr(C⁻¹ ∂C/∂θⱼ)

and ½ JᵀC⁻¹J, the average of the observed and the expected information less terms of mean zero,
approximates minus the Hessian. After one matrix inverse, each parameter costs O(n²).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import KERNEL_EXPONENT, Covariance, Hyperparameters, Inputs, Structure
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import NUMPY, NUMPY_FLOAT32, Array, Backend

# The log marginal likelihood, its gradient and the average information.
Evaluation: TypeAlias = tuple[float, Floats, Floats]
# J and tr(C⁻¹ ∂C) for some features.
_Terms: TypeAlias = tuple[Floats, ...]
# With less noise than this, float32 keeps too few digits of C⁻¹.
_MOST_SIGNAL_TO_NOISE = 2_000


def rough_backend(
    inputs: Inputs, structure: Structure, hyper: Hyperparameters, backend: Backend
) -> Backend:
    """Return the float32 backend in place of NumPy's, if there is enough noise for that."""
    if backend is not NUMPY:
        return backend
    is_noisy = Covariance(inputs, structure, hyper).signal_to_noise() < _MOST_SIGNAL_TO_NOISE
    return NUMPY_FLOAT32 if is_noisy else backend


class SharedSignal:
    """The latest covariance matrix without its noise, for samples that differ only in size."""

    _key: tuple[Hyperparameters, Backend, int] | None = None

    def of(self, covariance: Covariance, hyper: Hyperparameters) -> Array:
        """Return the matrix, which is filled only if the last request was for another."""
        backend, rows, key = covariance.backend, len(covariance.inputs), self._key
        if key is None or key[0] is not hyper or key[1:] != (backend, rows):
            self._key, self._matrix = (hyper, backend, rows), backend.zeros((rows, rows))
            covariance.fill_signal(self._matrix)
        return self._matrix


class MarginalLikelihood:
    """The marginal likelihood of one set of rows, evaluated in a single reused n × n `matrix`.

    After `value` the matrix holds the Cholesky factor of C. Call either `derivatives` or
    `posterior` directly after `value`, since both overwrite the factor.

    Likelihoods that differ only in their targets and noise can have the same `signals`.
    """

    def __init__(
        self,
        inputs: Inputs,
        y: Floats,
        structure: Structure,
        backend: Backend = NUMPY,
        signals: SharedSignal | None = None,
    ) -> None:
        self._signals = signals
        self.inputs, self.y, self.structure, self.backend = inputs, y, structure, backend
        self.matrix = backend.zeros((len(y), len(y)))

    def __len__(self) -> int:
        return len(self.y)

    def value(self, hyper: Hyperparameters) -> float:
        """Return L, or −∞ where C is not positive definite to working precision."""
        backend, self.hyper = self.backend, hyper
        self._covariance = Covariance(self.inputs, self.structure, hyper, backend)
        self._covariance.fill(
            self.matrix, self._signals and self._signals.of(self._covariance, hyper)
        )
        if not backend.factor(self.matrix):
            return -np.inf
        self.alpha = backend.get(backend.solve_factored(self.matrix, backend.put(self.y)))
        misfit = np.sum(self.y * self.alpha) + len(self.y) * np.log(2 * np.pi)
        return float(-misfit / 2 - np.log(self._diagonal()).sum())

    def factorise(self, hyper: Hyperparameters) -> float:
        """Return L as `value` does, but raise `LinAlgError` in place of returning −∞."""
        if not np.isfinite(value := self.value(hyper)):
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return value

    def posterior(self, rough: bool = False) -> Posterior:
        """Return the posterior under the hyperparameters last given to `value`.

        If it is `rough`, its variances are computed in float32 on the CPU.
        """
        backend = NUMPY_FLOAT32 if rough and self.backend is NUMPY else self.backend
        factor = self.matrix if backend is self.backend else backend.put(self.matrix)
        return Posterior(self.inputs, self.structure, self.hyper, self.alpha, factor, backend)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the gradient and the average information, ordered as `Hyperparameters.flat`."""
        self.backend.invert_factored(self.matrix)
        structure, covariance, alpha = self.structure, self._covariance, self.alpha
        lengthscales, signals = self._kernel_terms()

        # ∂C/∂log vₘ = vₘ hₘhₘᵀ.
        shared, variance = self.inputs.shared, covariance.global_variance
        globals_ = (
            shared * (variance * np.einsum("i,ij->j", alpha, shared)),
            variance * _column_dots(shared, self._times_inverse(shared))
            if shared.size
            else variance,
        )
        noise = self._diagonal_terms(covariance.target_noise[:, None])
        weight_noise = self._diagonal_terms(self.inputs.local**2 * covariance.weight_noise_variance)
        # Each block's terms, with the entry of the block that each of their features belongs to.
        sources: dict[str, list[tuple[_Terms, Ints | int | None]]] = {
            "lengthscales": [(lengthscales, structure.lengthscale_of)],
            "signal_variance": [(signals, structure.signal_of)],
            "global_variance": [(globals_, structure.global_of)],
            "noise_variance": [(noise, 0)],
            "weight_noise_variance": [(weight_noise, 0)],
            "relevance": [
                (tuple(-KERNEL_EXPONENT * each for each in lengthscales), structure.kernel_column),
                (signals, structure.local_column),
                (globals_, structure.global_column),
            ],
            "group_variance": [(self._group_terms(), 0)],
            "row_variance": [
                (self._diagonal_terms(np.full((len(self), 1), covariance.row_variance)), 0)
            ],
        }
        parts = [_by_entry(sources[name], len(b)) for name, b in self.hyper.blocks().items()]
        J = np.hstack([columns for columns, _ in parts])
        traces = np.concatenate([trace for _, trace in parts])
        information = dense.product(J.T, self._times_inverse(J))
        gradient = (np.einsum("i,ij->j", alpha, J) - traces) / 2
        self.last_terms = gradient, (information + information.T) / 4, traces
        return self.last_terms[:2]

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Return each row's leave-one-out residual and latent variance, after `derivatives`."""
        variance = 1 / self._diagonal()
        return self.alpha * variance, np.maximum(
            variance - self._covariance.target_noise, 1e-6 * variance
        )

    def _diagonal(self) -> Floats:
        return self.backend.get(self.matrix.diagonal())

    def _diagonal_terms(self, noise: Floats) -> tuple[Floats, Floats]:
        """Return J and the traces of variances that each add a column of `noise` to diag C."""
        return noise * self.alpha[:, None], np.einsum("i,ij->j", self._diagonal(), noise)

    def _group_terms(self) -> _Terms:
        """Return J and the trace for ∂C/∂log σu² = σu² G."""
        covariance, groups, tril = self._covariance, self.inputs.groups, self.backend.xp.tril
        if groups is None:
            return np.zeros((len(self), 0)), np.zeros(0)
        trace = self._diagonal().sum()
        for rows, columns in covariance.tiles():
            tile = self.matrix[rows, columns] * covariance.same_group(rows, columns)
            trace += 2 * float((tril(tile, -1) if rows == columns else tile).sum())
        totals = np.bincount(groups, self.alpha)[groups, None]
        return covariance.group_variance * totals.astype(
            float
        ), covariance.group_variance * np.array([trace])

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


class SummedLikelihood:
    """The sum of several classes' marginal likelihoods, with one matrix in memory at a time.

    So `value` also finds the derivatives, unless `with_derivatives` is turned off. It passes each
    class's likelihood to `visit` after that.
    """

    with_derivatives = True

    def __init__(
        self,
        inputs: Inputs,
        structure: Structure,
        classes: list[int],
        build: Callable[[int], MarginalLikelihood],
        visit: Callable[[int, MarginalLikelihood], object] = lambda *_: None,
    ) -> None:
        self.inputs, self.structure = inputs, structure
        self._classes, self._build, self._visit = classes, build, visit

    def __len__(self) -> int:
        return len(self.inputs)

    def value(self, hyper: Hyperparameters) -> float:
        """Return the log likelihood, or −∞ if a class's covariance cannot be factored."""
        self.hyper, total, terms = hyper, 0.0, []
        for k in self._classes:
            likelihood = self._build(k)
            if not np.isfinite(total := total + likelihood.value(hyper)):
                return -np.inf
            if self.with_derivatives:
                likelihood.derivatives()
                terms.append(likelihood.last_terms)
                self._visit(k, likelihood)
        if terms:
            gradient, information, traces = (np.sum(each, 0) for each in zip(*terms, strict=True))
            self.last_terms: tuple[Floats, Floats, Floats] = gradient, information, traces
        return total

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the gradient and the average information."""
        return self.last_terms[:2]


Likelihood: TypeAlias = MarginalLikelihood | SummedLikelihood


def _column_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


def _by_entry(sources: list[tuple[_Terms, Ints | int | None]], entries: int) -> _Terms:
    """Add up the terms of the features that share an entry of a block of hyperparameters."""
    J, traces = np.zeros((len(sources[0][0][0]), entries)), np.zeros(entries)
    for (columns, own_traces), entry_of in sources:
        if entry_of is not None and entries:
            membership = np.broadcast_to(entry_of, own_traces.shape)[:, None] == np.arange(entries)
            J += dense.product(columns, membership.astype(float))
            traces += own_traces @ membership
    return J, traces
