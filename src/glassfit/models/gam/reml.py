"""Ridge penalties for groups of terms, chosen by restricted maximum likelihood (REML).

Only the cross-products are needed. With H = XᵀX + diag(λ), β = H⁻¹Xᵀy and D = yᵀy − βᵀXᵀy,
twice the negative restricted log likelihood is, up to a constant,

    (n − 1) log D + log|H| − Σ log λ,

with D in place of the first part if the noise variance is known to be 1. The first term of X is
the intercept, which has no penalty. Each group has one λ, and Newton's method works on log λ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints

_MAX_STEP = 3.0
_MIN_CURVATURE = 1e-7
_MAX_HALVINGS = 12
# A smaller change in the criterion may be rounding error, and has no statistical meaning.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class CrossProducts:
    """XᵀX, Xᵀy and yᵀy. `rows` is None if the noise variance is known to be 1."""

    gram: Floats
    cross: Floats
    square: float
    rows: int | None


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
        if not dense.factor(self._factor):
            raise np.linalg.LinAlgError("the penalised cross-products are not positive definite")
        self.coefficients = dense.solve_factored(self._factor, products.cross)
        misfit = float(products.square - self.coefficients @ products.cross)
        self.variance = 1.0
        if products.rows is not None:
            self.variance = max(misfit, 1e-14 * products.square) / (products.rows - 1)
            misfit = (products.rows - 1) * np.log(self.variance)
        log_determinant = 2 * np.log(self._factor.diagonal()).sum()
        self.criterion = float(misfit + log_determinant - logs[penalties.groups].sum())

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹. The coefficients' posterior covariance is this times the noise variance."""
        lower = self._factor.copy()
        dense.invert_factored(lower)
        return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

    @property
    def effective_df(self) -> Floats:
        """Each term's effective degrees of freedom, the diagonal of H⁻¹XᵀX."""
        return np.maximum(1 - self.ridge * self.inverse.diagonal(), 0)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the criterion's gradient and Hessian in the log penalties."""
        total, ridge, inverse = self.penalties.group_sums, self.ridge, self.inverse
        shrinkage = ridge * self.coefficients
        sizes = total(shrinkage * self.coefficients) / self.variance
        traces = total(ridge * inverse.diagonal())
        pairs = inverse * (
            np.outer(shrinkage, 2 * shrinkage / self.variance) + np.outer(ridge, ridge) * inverse
        )
        hessian = np.diag(sizes + traces) - total(total(pairs).T)
        if self.products.rows is not None:
            hessian -= np.outer(sizes, sizes) / (self.products.rows - 1)
        return sizes + traces - np.bincount(self.penalties.groups, minlength=len(sizes)), hessian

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
