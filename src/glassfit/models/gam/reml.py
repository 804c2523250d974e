"""Ridge penalties for groups of terms, chosen by REML from cross-products alone.

With H = XᵀX + diag(λ), β = H⁻¹Xᵀy and D = yᵀy − βᵀXᵀy, twice the negative restricted
log-likelihood is, up to a constant,

    (n − 1) log D + log|H| − Σ log λ,

with D in place of the first part if the noise variance is known to be 1. The first term of X is
the intercept, which has no penalty. Newton's method works on ρ = log λ, one for each group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints

_LONGEST_STEP = 3.0
_LEAST_CURVATURE = 1e-7
_HALVINGS = 12
# Changes in the criterion below this may be rounding, and mean nothing statistically.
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

    def spread(self, logs: Floats) -> Floats:
        """Return each term's λ."""
        return np.concatenate([[0.0], np.exp(logs)[self.groups]])

    def total(self, by_term: Floats) -> Floats:
        """Add up the first axis within each group."""
        return self._members @ by_term


class Ridge:
    """The penalised least-squares fit at given log penalties, with its REML criterion."""

    def __init__(self, products: CrossProducts, penalties: Penalties, logs: Floats) -> None:
        self.products, self.penalties, self.logs = products, penalties, logs
        self.ridge = penalties.spread(logs)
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
        """H⁻¹, which times the noise variance is the coefficients' posterior covariance."""
        lower = self._factor.copy()
        dense.invert_factored(lower)
        return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

    @property
    def effective_df(self) -> Floats:
        """Each term's effective degrees of freedom, the diagonal of H⁻¹XᵀX."""
        return np.maximum(1 - self.ridge * self.inverse.diagonal(), 0)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the criterion's gradient and Hessian in the log penalties."""
        total, ridge, inverse = self.penalties.total, self.ridge, self.inverse
        pull = ridge * self.coefficients
        sizes = total(pull * self.coefficients) / self.variance
        traces = total(ridge * inverse.diagonal())
        pairs = inverse * (
            np.outer(pull, 2 * pull / self.variance) + np.outer(ridge, ridge) * inverse
        )
        hessian = np.diag(sizes + traces) - total(total(pairs).T)
        if self.products.rows is not None:
            hessian -= np.outer(sizes, sizes) / (self.products.rows - 1)
        return sizes + traces - np.bincount(self.penalties.groups, minlength=len(sizes)), hessian

    def newton_step(self) -> tuple["Ridge", float]:
        """Take one Newton step within the bounds, and say how much it promised to gain."""
        lower, upper = self.penalties.lower, self.penalties.upper
        gradient, hessian = self.derivatives()
        free = np.where(gradient > 0, self.logs > lower, self.logs < upper)
        if not free.any():
            return self, 0.0
        # Where the criterion is not convex, the curvature's size still gives a way down.
        curvatures, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
        along = gradient[free] @ axes / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        newton, downhill = np.zeros((2, len(free)))
        newton[free] = -axes @ np.clip(along, -_LONGEST_STEP, _LONGEST_STEP)
        promise = float(-gradient @ newton)
        # A bound can cut Newton's step so that it leads uphill; it cannot do that to the gradient.
        downhill[free] = -gradient[free] / np.maximum(np.abs(hessian.diagonal()[free]), 1e-3)
        for step in (newton, np.clip(downhill, -1, 1)):
            for halving in range(_HALVINGS):
                logs = np.clip(self.logs + step / 2**halving, lower, upper)
                trial = Ridge(self.products, self.penalties, logs)
                if trial.criterion < self.criterion or promise < _ROUNDING:
                    return trial, promise
        return self, promise
