"""Likelihoods, as sums over a chunk of rows.

A family has m linear predictors. Its parameters are a flat vector of m blocks, each with one entry
for each of the r terms. The loss is half the deviance.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, special

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.parts import Parts, R


class Rows(NamedTuple):
    """Terms (r, n), and the target, positive weights and offset (n,) of some rows."""

    terms: Floats
    y: Floats
    weights: Floats
    offset: Floats


RowSource: TypeAlias = Callable[[], Iterable[Rows]]
"""Gives the same chunks in the same order at every call, and at least one."""


def fold_rows(
    sources: Parts[RowSource], work: Callable[[Rows], R], merge: Callable[[R, R], R]
) -> R:
    """Summarise every chunk of every part, and merge the summaries."""
    return sources.fold(lambda source: reduce(merge, map(work, source())), merge)


class Local(NamedTuple):
    """A loss at one point, with its downhill gradient and its second derivatives."""

    loss: float
    score: Floats
    information: Floats


def gram(terms: Floats, weights: Floats) -> Floats:
    """Return Σ wᵢ uᵢuᵢ' for terms (r, n) and weights (n,) that are not negative."""
    scaled = terms * np.sqrt(weights)
    return scaled @ scaled.T


@dataclass(frozen=True)
class LogLink:
    """Mean μ = exp(η) and variance ∝ μ^power: Poisson at 1, gamma at 2, Tweedie between.

    Its one outcome, in the sense of `separation`, is a target above zero.
    """

    power: float

    @property
    def contrasts(self) -> Floats:
        return np.ones((1, 1))

    def mean(self, parameters: Floats, rows: Rows) -> Floats:
        return np.exp(np.maximum(parameters @ rows.terms + rows.offset, -700))

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        """Return each row's deviance at weight 1."""
        if self.power == 1:
            return 2 * special.kl_div(y, mean)
        ratio, a = y / mean, 2 - self.power
        if self.power == 2:
            return 2 * (ratio - 1 - np.log(ratio))
        return 2 * mean**a * ((ratio**a - ratio) / (a - 1) - (ratio**a - 1) / a)

    def local(self, parameters: Floats, rows: Rows) -> Local:
        """Use the observed curvature, which is positive here and converges quadratically."""
        mean = self.mean(parameters, rows)
        factor = rows.weights * mean ** (1 - self.power)
        curvature = factor * ((2 - self.power) * mean + (self.power - 1) * rows.y)
        return Local(
            float(rows.weights @ self.deviances(rows.y, mean)) / 2,
            rows.terms @ (factor * (rows.y - mean)),
            gram(rows.terms, curvature),
        )

    def doubtful(self, parameters: Floats, rows: Rows, least: float) -> Bools:
        """Mark (1, n) the zeros that the fit all but rules out being anything else."""
        return ((rows.y == 0) & (self.mean(parameters, rows) ** (2 - self.power) < least))[None]

    def ties(self, rows: Rows, doubtful: Bools) -> Floats:
        """Return a matrix whose null space leaves every row alone that is not doubtful."""
        return gram(rows.terms, rows.weights * ~doubtful[0])

    def margins(self, rows: Rows, doubtful: Bools, directions: Floats) -> Floats:
        """Return how far each of some directions (r, d) lowers each doubtful row's mean."""
        return -rows.terms[:, doubtful[0]].T @ directions


@dataclass(frozen=True)
class Softmax:
    """K classes, whose scores sum to zero. The target is a class's position.

    The K − 1 predictors are orthonormal contrasts of the scores, so no class is special.
    """

    classes: int

    @cached_property
    def contrasts(self) -> Floats:
        """(K, K − 1), from predictors to scores."""
        return linalg.helmert(self.classes).T

    def log_probabilities(self, parameters: Floats, rows: Rows) -> Floats:
        """Return (K, n)."""
        scores = self.contrasts @ parameters.reshape(self.classes - 1, -1) @ rows.terms
        scores -= scores.max(axis=0)
        return scores - np.log(np.exp(scores).sum(axis=0))

    def _observed(self, rows: Rows) -> Bools:
        return rows.y == np.arange(self.classes)[:, None]

    def _information(self, rows: Rows, shares: Floats) -> Floats:
        """Return Σ wᵢ C'(diag pᵢ − pᵢpᵢ')C ⊗ uᵢuᵢ' for probabilities p (K, n)."""
        if self.classes == 2:
            return gram(rows.terms, 2 * rows.weights * shares[0] * shares[1])
        contrasts, size = self.contrasts, (self.classes - 1) * len(rows.terms)
        own = np.array([gram(rows.terms, rows.weights * share) for share in shares])
        pairs = contrasts[:, :, None] * contrasts[:, None, :]
        diagonal = np.tensordot(pairs, own, (0, 0)).transpose(0, 2, 1, 3).reshape(size, size)
        mixed = (contrasts.T @ shares)[:, None, :] * rows.terms
        return diagonal - gram(mixed.reshape(size, len(rows.y)), rows.weights)

    def local(self, parameters: Floats, rows: Rows) -> Local:
        logs, observed = self.log_probabilities(parameters, rows), self._observed(rows)
        shares = np.exp(logs)
        return Local(
            -float((logs * observed).sum(axis=0) @ rows.weights),
            self._by_parameter(observed - shares, rows),
            self._information(rows, shares),
        )

    def _by_parameter(self, by_score: Floats, rows: Rows) -> Floats:
        return (self.contrasts.T @ (by_score * rows.weights) @ rows.terms.T).ravel()

    def firth_score(self, parameters: Floats, rows: Rows, covariance: Floats) -> Floats:
        """Return these rows' part in the gradient of ½ log det I, given I⁻¹.

        With Q the covariance of a row's scores, the derivative of tr Q(diag p − pp') by score k is
        pₖ(vₖ − p·v), where v = diag Q − 2Qp.
        """
        shares, contrasts = np.exp(self.log_probabilities(parameters, rows)), self.contrasts
        blocks = covariance.reshape(2 * (self.classes - 1, len(rows.terms)))
        mean, v = contrasts.T @ shares, np.empty_like(shares)
        for k, contrast in enumerate(contrasts):
            against = np.tensordot(contrast, blocks, 1).transpose(1, 0, 2) @ rows.terms
            v[k] = ((against * rows.terms).sum(axis=1) * (contrast[:, None] - 2 * mean)).sum(axis=0)
        return self._by_parameter(shares * (v - (shares * v).sum(axis=0)), rows) / 2

    def doubtful(self, parameters: Floats, rows: Rows, least: float) -> Bools:
        """Mark (K, n) the classes that did not occur and that the fit all but rules out."""
        return ~self._observed(rows) & (self.log_probabilities(parameters, rows) < np.log(least))

    def ties(self, rows: Rows, doubtful: Bools) -> Floats:
        """Return a matrix whose null space leaves alone the odds among each row's other classes."""
        return self._information(rows, ~doubtful / (~doubtful).sum(axis=0))

    def margins(self, rows: Rows, doubtful: Bools, directions: Floats) -> Floats:
        """Return how far some directions lift each row's own class over its doubtful ones."""
        blocks = directions.reshape(self.classes - 1, len(rows.terms), -1)
        scores = rows.terms.T @ np.tensordot(self.contrasts, blocks, 1)
        other, row = np.nonzero(doubtful)
        return scores[rows.y[row].astype(np.int64), row] - scores[other, row]


Family: TypeAlias = LogLink | Softmax
