"""The global weights β that all local experts share, learned from every row.

Blocks of neighbouring rows are taken as independent given β. With C₀ a block's covariance without
the global features, the sums A = Σ HᵀC₀⁻¹H and u = Σ HᵀC₀⁻¹y give

    Cov[β] = (V⁻¹ + A)⁻¹          E[β] = Cov[β] u

Once A and u are known the rows are not needed, so V is tuned on all of them at little cost.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from glassfit.models.gp.marginal_likelihood import MarginalLikelihood
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.numerics import dense
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.backend import Backend

_MOST_UPDATES, _TOLERANCE = 12, 0.01
# The starting value of a variance counts as much as this many weights estimated from the data.
_PRIOR_WEIGHT = 0.5


@dataclass(frozen=True)
class GlobalWeights:
    """The posterior mean of β, and a square `root` R of its covariance RRᵀ."""

    saved_name = "Trend"

    weights: Floats
    root: Floats

    def __post_init__(self) -> None:
        if self.root.shape != 2 * self.weights.shape:
            raise ValueError("the global weights do not match their covariance")


@dataclass(frozen=True)
class CrossProducts:
    """The matrix A with u as its last row and column, and the log likelihood at β = 0.

    Adding the cross-products of two blocks gives those of their union.
    """

    products: Floats
    log_likelihood: float

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.products + other.products, self.log_likelihood + other.log_likelihood
        )


def block_cross_products(
    inputs: Inputs, y: Floats, structure: Structure, hyper: Hyperparameters, backend: Backend
) -> CrossProducts:
    """Return one block's cross-products, or raise `LinAlgError` if C₀ cannot be factored."""
    likelihood = MarginalLikelihood(
        inputs.without_globals(), y, structure.without_globals(), backend
    )
    value = likelihood.factorise(hyper)
    columns = np.vstack([inputs.shared.T, y])
    used = np.flatnonzero(columns.any(axis=1))
    white = backend.solve_triangle(likelihood.matrix, backend.put(columns[used]))
    products = np.zeros((len(columns), len(columns)))
    products[np.ix_(used, used)] = backend.get(backend.product(white, white.T))
    return CrossProducts(products, value)


def fit_global_weights(
    sums: CrossProducts, start: Floats, group_of: Ints, free: Bools, relevance: Floats
) -> tuple[GlobalWeights, Floats, float]:
    """Return the global weights, each group's variance and the log marginal likelihood.

    The `free` variances follow MacKay's fixed-point iteration: a group's variance is the sum of its
    squared weights divided by its effective degrees of freedom. Each weight's `relevance`
    multiplies its variance.
    """
    A, u = sums.products[:-1, :-1], sums.products[:-1, -1]
    variances, following = start, start
    for _ in range(_MOST_UPDATES):
        variances = following
        deviations = np.sqrt(variances[group_of] * relevance)
        scaled = deviations[:, None] * A * deviations
        # Rounding in A grows with its size, and must not outweigh the prior's identity.
        lower = linalg.cholesky(scaled + np.diag(1 + 1e-13 * scaled.diagonal()), lower=True)
        inverse = linalg.solve_triangular(lower, np.eye(len(u)), lower=True)
        white = dense.product(inverse, (deviations * u)[:, None])
        root = deviations[:, None] * inverse.T
        weights = dense.product(root, white)[:, 0]
        squares, determined = (
            np.bincount(group_of, each, len(start))
            for each in (
                variances[group_of] * dense.product(inverse.T, white)[:, 0] ** 2,
                1 - np.sum(inverse**2, axis=0),
            )
        )
        following = np.where(
            free, (squares + _PRIOR_WEIGHT * start) / (determined + _PRIOR_WEIGHT), start
        )
        if np.allclose(following, variances, _TOLERANCE, 0):
            break
    gain = np.sum(white**2) / 2 - np.log(lower.diagonal()).sum()
    return GlobalWeights(weights, np.ascontiguousarray(root)), variances, sums.log_likelihood + gain
