"""Ridge penalties for groups of terms, chosen by restricted maximum likelihood (REML).

Only the cross-products are needed. With H = XᵀX + diag(λ), β = H⁻¹Xᵀy and D = yᵀy − βᵀXᵀy,
twice the negative restricted log likelihood is, up to a constant,

    (n − 1) log D + log|H| − Σ log λ,

with D / σ² in place of the first part if the noise variance σ² is known. The first term of X is
the intercept, which has no penalty. Each group has one λ, and Newton's method works on log λ.

Clusters of rows may have random intercepts, with variance σ² / κ. These are integrated out, so
their number hardly matters. The cross-products are then taken about the clusters' means, and the
mean of a cluster of total weight s is one more row, of weight sκ / (s + κ). The criterion gains
Σ log(1 + s / κ), and log κ is the last of the log penalties.

Under linear constraints Aβ ≥ 0, β and D are those of the constrained minimum. The constraints that
hold it back (the active ones) stay in force when the penalties or the rows change a little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.irls import gram
from glassfit.numerics.order_constraints import row_space, shortest_move

_MAX_STEP = 3.0
_MIN_CURVATURE = 1e-7
_MAX_HALVINGS = 12
# A smaller change in the criterion may be rounding error, and has no statistical meaning.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class ClusterMeans:
    """Each cluster's weighted means of the terms and of the target, and its total weight."""

    terms: Floats
    target: Floats
    weights: Floats

    def precisions(self, penalty: float) -> Floats:
        """Return the weight of each cluster's mean, given the random intercepts' penalty κ."""
        return self.weights * penalty / (self.weights + penalty)


@dataclass(frozen=True)
class CrossProducts:
    """XᵀX, Xᵀy and yᵀy. `rows` is None if the noise variance is known to be `variance`."""

    gram: Floats
    cross: Floats
    square: float
    rows: int | None
    variance: float = 1.0
    clusters: ClusterMeans | None = None
    constraints: Floats | None = None


@dataclass(frozen=True)
class Penalties:
    """The group of each term after the intercept, and the bounds on each group's log λ."""

    groups: Ints
    lower: Floats
    upper: Floats

    @cached_property
    def _members(self) -> sparse.csr_array:
        count = len(self.groups)
        places = (self.groups, np.arange(1, count + 1))
        return sparse.csr_array((np.ones(count), places), shape=(len(self.lower), count + 1))

    def by_term(self, logs: Floats) -> Floats:
        """Return each term's λ."""
        return np.concatenate([[0.0], np.exp(logs)[self.groups]])

    def group_sums(self, array: Floats) -> Floats:
        """Sum an array's first axis, which runs over the terms, within each group."""
        return self._members @ array


class Ridge:
    """The penalised least-squares fit at given log penalties, with its REML criterion."""

    def __init__(self, products: CrossProducts, penalties: Penalties, logs: Floats) -> None:
        self.products, self.penalties, self.logs = products, penalties, logs
        self.ridge = penalties.by_term(logs)
        self._factor = products.gram + np.diag(self.ridge)
        cross, square, log_determinant = products.cross, products.square, 0.0
        self.cluster_penalty = np.inf
        if (means := products.clusters) is not None:
            self.cluster_penalty = float(np.exp(logs[-1]))
            precisions = means.precisions(self.cluster_penalty)
            self._factor += gram(means.terms.T, precisions)
            cross = cross + (precisions * means.target) @ means.terms
            square += float(precisions @ means.target**2)
            log_determinant = np.log1p(means.weights / self.cluster_penalty).sum()
        if not dense.factor(self._factor):
            raise np.linalg.LinAlgError("the penalised cross-products are not positive definite")
        self.coefficients = dense.solve_factored(self._factor, cross)
        misfit, self.variance = float(square - self.coefficients @ cross), products.variance
        self._held = np.empty((0, len(cross)))  # the whitened directions that cannot move
        if products.constraints is not None:
            misfit += self._constrain(products.constraints)
        if products.rows is None:
            misfit /= self.variance
        else:
            self.variance = max(misfit, 1e-14 * square) / (products.rows - 1)
            misfit = (products.rows - 1) * np.log(self.variance)
        log_determinant += 2 * np.log(self._factor.diagonal()).sum()
        self.criterion = float(misfit + log_determinant - logs[penalties.groups].sum())

    def _constrain(self, constraints: Floats) -> float:
        """Move the coefficients to the constrained minimum, and return how much that adds to D."""
        white = self.whiten(constraints)
        step, multipliers = shortest_move(white, -constraints @ self.coefficients)
        if multipliers.any():
            self.coefficients = self.coefficients + self._unwhiten(step)
            self._held = row_space(white[multipliers > 0])[0]
        return float(step @ step)

    def _unwhiten(self, white: Floats) -> Floats:
        return linalg.solve_triangular(self._factor, white, 1, lower=True, check_finite=False)

    @cached_property
    def _response(self) -> Floats:
        """How the coefficients follow Xᵀy: by H⁻¹, less the directions that constraints hold."""
        if not len(self._held):
            return self.inverse
        held = self._unwhiten(self._held.T)
        return self.inverse - held @ held.T

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹. The coefficients' posterior covariance is this times the noise variance.

        It ignores any constraints, so a flat stretch of a curve keeps its uncertainty.
        """
        lower = self._factor.copy()
        dense.invert_factored(lower)
        return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

    @property
    def effective_df(self) -> Floats:
        """Each term's effective degrees of freedom, the diagonal of H⁻¹XᵀX."""
        return np.maximum(1 - self.ridge * self.inverse.diagonal(), 0)

    @property
    def cluster_variance(self) -> float:
        """The variance of the random intercepts, which is zero if there are no clusters."""
        return self.variance / self.cluster_penalty

    @property
    def intercepts(self) -> Floats:
        """The posterior mean of each cluster's random intercept."""
        means = self.products.clusters
        assert means is not None
        residuals = means.target - means.terms @ self.coefficients
        return residuals * means.weights / (means.weights + self.cluster_penalty)

    @property
    def total_df(self) -> float:
        """The effective degrees of freedom of all the terms and the random intercepts."""
        total = float(self.effective_df.sum())
        if (means := self.products.clusters) is None:
            return total
        own = means.weights / (means.weights + self.cluster_penalty)
        return total + float(own @ (1 - self._cluster_leverages(means)))

    def residual_df(self, rows: int) -> float:
        """Return the degrees of freedom for intervals. With clusters, those between them."""
        if (means := self.products.clusters) is None:
            return max(1.0, rows - self.total_df)
        return max(1.0, float((1 - self._cluster_leverages(means)).sum()))

    def _cluster_leverages(self, means: ClusterMeans) -> Floats:
        return means.precisions(self.cluster_penalty) * (self.whiten(means.terms) ** 2).sum(axis=1)

    def whiten(self, design: Floats) -> Floats:
        """Return U for which UUᵀ = design · H⁻¹ · designᵀ, less the directions that are held."""
        white = linalg.solve_triangular(self._factor, design.T, lower=True, check_finite=False).T
        return white - (white @ self._held.T) @ self._held if len(self._held) else white

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the criterion's gradient and Hessian in the log penalties."""
        total, ridge, inverse = self.penalties.group_sums, self.ridge, self.inverse
        shrinkage = ridge * self.coefficients
        sizes = total(shrinkage * self.coefficients) / self.variance
        traces = total(ridge * inverse.diagonal())
        pairs = self._response * np.outer(shrinkage, 2 * shrinkage / self.variance)
        pairs += np.outer(ridge, ridge) * inverse**2
        hessian = np.diag(sizes + traces) - total(total(pairs).T)
        traces -= np.bincount(self.penalties.groups, minlength=len(sizes))
        if (means := self.products.clusters) is not None:
            sizes[-1], traces[-1], hessian[-1] = self._cluster_derivatives(means)
            hessian[:, -1] = hessian[-1]
        if self.products.rows is not None:
            hessian -= np.outer(sizes, sizes) / (self.products.rows - 1)
        return sizes + traces, hessian

    def _cluster_derivatives(self, means: ClusterMeans) -> tuple[float, float, Floats]:
        """Differentiate in log κ: D / σ², the log determinants, and the gradient of their sum."""
        own = means.weights / (means.weights + self.cluster_penalty)
        slopes = means.precisions(self.cluster_penalty) * own  # the precisions' derivatives
        residuals = means.target - means.terms @ self.coefficients
        pull = (slopes * residuals) @ means.terms
        movement = self._response @ pull  # the coefficients' derivative
        solved = means.terms @ self.inverse
        variances = np.einsum("ij,ij->i", solved, means.terms)
        product = solved.T @ (slopes[:, None] * means.terms)
        row = self.penalties.group_sums(
            self.ridge * (2 * self.coefficients * movement / self.variance - slopes @ solved**2)
        )
        row[-1] = (
            (slopes * (2 * own - 1)) @ (residuals**2 / self.variance + variances)
            - 2 * pull @ movement / self.variance
            - np.sum(product * product.T)
            + own @ (1 - own)
        )
        size, trace = slopes @ residuals**2 / self.variance, slopes @ variances - own.sum()
        return float(size), float(trace), row

    def newton_step(self) -> tuple["Ridge", float]:
        """Take one Newton step within the bounds, and return the new fit and the predicted gain."""
        lower, upper = self.penalties.lower, self.penalties.upper
        gradient, hessian = self.derivatives()
        free = np.where(gradient > 0, self.logs > lower, self.logs < upper)
        if not free.any():
            return self, 0.0
        # Absolute eigenvalues give a descent direction even where the criterion is not convex.
        curvatures, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
        along = gradient[free] @ axes / np.maximum(np.abs(curvatures), _MIN_CURVATURE)
        newton, downhill = np.zeros((2, len(free)))
        newton[free] = -axes @ np.clip(along, -_MAX_STEP, _MAX_STEP)
        gain = float(-gradient @ newton)
        # Clipping to the bounds can turn Newton's step uphill, so a gradient step is the fallback.
        downhill[free] = -gradient[free] / np.maximum(np.abs(hessian.diagonal()[free]), 1e-3)
        for step in (newton, np.clip(downhill, -1, 1)):
            for halving in range(_MAX_HALVINGS):
                logs = np.clip(self.logs + step / 2**halving, lower, upper)
                trial = Ridge(self.products, self.penalties, logs)
                if trial.criterion < self.criterion or gain < _ROUNDING:
                    return trial, gain
        return self, gain
