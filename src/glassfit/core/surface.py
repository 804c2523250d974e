"""What a model supplies so that linear combinations of its outputs get standard errors.

A model's *scores* are its outputs on its own scale: one for a regressor or for two classes, and
otherwise one for each class. A `Surface` evaluates them at `Points`. Given the weight of each score
at each point, it also returns the variance of their weighted sum. `ModelOutput` adds the link.

Arrays follow the axes (blocks, draws, combinations, points, scores), leaving out those that do not
apply. Blocks are separate questions, and each combination is averaged over its block's draws.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.sandwich import sandwich_std
from glassfit.tables.schema import batches

_ROUNDING = 1e-13
_CELLS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Points:
    """Coded rows, given as `sources` of shape (blocks, draws, sources, columns).

    Without `masks`, the sources are the points. With `masks` of shape (draws or 1, points, columns)
    there are two sources, and a point takes a cell from the second where its mask is true.
    `for_shapley` says that only the columns' Shapley values of the scores are wanted. A model may
    then replace a part of itself by an additive function that has the same Shapley values.
    """

    sources: Floats
    masks: Bools | None = None
    for_shapley: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of blocks, of draws in a block, and of points in a draw."""
        blocks, draws, count = self.sources.shape[:3]
        return blocks, draws, count if self.masks is None else self.masks.shape[1]

    def take(self, blocks: slice, draws: slice | Ints = slice(None)) -> Self:
        """Return some of the blocks and draws."""
        masks = self.masks if self.masks is None or len(self.masks) == 1 else self.masks[draws]
        return type(self)(self.sources[blocks][:, draws], masks, self.for_shapley)

    def pieces(self, size: int) -> Iterator[tuple[slice, slice]]:
        """Yield blocks and draws that together hold about `size` points."""
        blocks, draws, count = self.shape
        for some in batches(blocks, max(1, size // (draws * count))):
            for own in batches(draws, max(1, size // count)):
                yield some, own

    def source_rows(self) -> Floats:
        """Return the sources as a matrix of coded rows."""
        return self.sources.reshape(-1, self.sources.shape[-1])

    def mix(self, features: Floats, owner: Ints | slice = slice(None)) -> Floats:
        """Turn features of the `source_rows`, each made from one column, into the points'."""
        if self.masks is None:
            return features
        ends = features.reshape(*self.sources.shape[:3], features.shape[1])
        masks = np.ascontiguousarray(self.masks[:, :, owner])
        mixed = np.where(masks, ends[:, :, 1:], ends[:, :, :1])
        return mixed.reshape(int(np.prod(self.shape)), features.shape[1])

    def rows(self) -> Floats:
        """Return the points as a matrix of coded rows."""
        return self.mix(self.source_rows())


class Spread(NamedTuple):
    """The variances (blocks, combinations) of some combinations, or their covariance matrices.

    A model with coefficients also gives a `root` (blocks, combinations, r). Its rows add and
    subtract as the combinations do, and their lengths are the standard errors.
    """

    variances: Floats
    root: Floats | None = None

    @classmethod
    def of_root(cls, root: Floats, full: bool) -> "Spread":
        """Return the variances that a root implies, or if `full` the covariances."""
        return cls(root @ root.mT if full else np.einsum("bcr,bcr->bc", root, root), root)


# It takes the weights (blocks, draws, combinations, points), the output's slope in each score
# (blocks, draws, points, scores), and whether to return covariances. It sums over the draws.
SpreadOf: TypeAlias = Callable[[Floats, Floats, bool], Spread]


class Surface:
    """The scores of a model that has no covariance. Subclasses add one."""

    has_errors = False

    def __init__(self, scores: Callable[[Floats], Floats], batch_rows: int) -> None:
        self._scores, self.batch_rows = scores, batch_rows
        self.points_at_once = batch_rows

    def scores(self, values: Floats) -> Floats:
        """Return the scores of any number of coded rows, with shape (rows, scores)."""
        cuts = batches(max(1, len(values)), self.batch_rows)
        return np.concatenate([self._scores(np.array(values[rows], order="F")) for rows in cuts])

    def for_tests(self) -> "Surface":
        """Return the surface whose standard errors agree with the tests of the coefficients."""
        return self

    def at(self, points: Points, with_errors: bool) -> tuple[Floats, SpreadOf | None]:
        """Return the points' scores, and a function for the variances of their combinations."""
        parts = [self.scores(points.take(*some).rows()) for some in points.pieces(self.batch_rows)]
        return np.concatenate(parts).reshape(*points.shape, -1), None


class CoefficientSurface(Surface):
    """Scores whose errors are linear in some terms: error = terms(row) @ root @ N(0, I).

    `roots` has one (terms, r) matrix for each score. If they are `joint`, they share the standard
    normal variables. Otherwise the correlation between scores is unknown. `undetermined` marks the
    combinations of terms (rows, terms) that have no standard error.

    Clustering in several ways can give a covariance with a negative part, whose roots are in
    `negatives`. Only `for_tests` subtracts it. Other errors leave it out, which is cautious.
    """

    has_errors = True

    def __init__(
        self,
        scores: Callable[[Floats], Floats],
        batch_rows: int,
        terms: Callable[[Floats], Floats],
        roots: Sequence[Floats],
        joint: bool = True,
        undetermined: Callable[[Floats], Bools] | None = None,
        negatives: Sequence[Floats] = (),
    ) -> None:
        super().__init__(scores, batch_rows)
        self._terms, self._roots, self._joint = terms, roots, joint
        self._undetermined, self._negatives, self.subtracts = undetermined, negatives, False

    def for_tests(self) -> Surface:
        surface = copy(self)
        surface.subtracts = any(root.size for root in self._negatives)
        return surface

    def at(self, points: Points, with_errors: bool) -> tuple[Floats, SpreadOf | None]:
        def spread(weights: Floats, slopes: Floats, full: bool) -> Spread:
            used = np.flatnonzero(slopes.any(axis=(0, 1, 2))).tolist() or [0]
            factors = [slopes[..., k] for k in used]
            if self._undetermined:
                factors.append(np.ones(points.shape))
            sums = self._combined_terms(points, weights, factors)
            roots = [terms @ self._roots[k] for k, terms in zip(used, sums, strict=False)]
            if self._undetermined:
                lost = self._undetermined(sums[-1].reshape(-1, sums.shape[-1]))
                roots[0][lost.reshape(sums.shape[1:3])] = np.nan
            if self.subtracts and not full:
                lower = [terms @ self._negatives[k] for k, terms in zip(used, sums, strict=False)]
                both = (np.concatenate(np.sum(parts, axis=0)) for parts in (roots, lower))
                return Spread(sandwich_std(*both).reshape(sums.shape[1:3]) ** 2)
            if self._joint or len(roots) == 1:
                return Spread.of_root(np.sum(roots, axis=0), full)
            return whatever_the_correlation([Spread.of_root(root, full) for root in roots])

        return super().at(points, False)[0], spread

    def _combined_terms(self, points: Points, weights: Floats, factors: list[Floats]) -> Floats:
        """Return the sums of weight × factor × terms, as (factors, blocks, combinations, terms)."""
        width = len(self._roots[0])
        sums = np.zeros((len(factors), points.shape[0], weights.shape[2], width))
        sizes = np.zeros_like(sums)
        for blocks, draws in points.pieces(_CELLS_AT_ONCE // width + 1):
            some = points.take(blocks, draws)
            terms = self._terms(np.array(some.rows(), order="F")).reshape(some.shape[0], -1, width)
            largest = np.abs(terms).max(axis=1, keepdims=True)
            for k, factor in enumerate(factors):
                flat = flat_weights(weights[blocks, draws], factor[blocks, draws])
                sums[k, blocks] += flat @ terms
                sizes[k, blocks] += np.abs(flat).sum(axis=2, keepdims=True) * largest
        return np.where(np.abs(sums) < _ROUNDING * sizes, 0.0, sums)


def flat_weights(weights: Floats, slopes: Floats) -> Floats:
    """Return weights × one score's slopes, with shape (blocks, combinations, draws × points)."""
    product = (weights * slopes[:, :, None, :]).swapaxes(1, 2)
    return product.reshape(*product.shape[:2], -1)


def whatever_the_correlation(parts: Sequence[Spread]) -> Spread:
    """Bound the spread of a sum, by adding the standard errors of its parts."""
    if len(parts) == 1:
        return parts[0]
    each = np.array([part.variances for part in parts])
    variances = each if each.ndim == 3 else np.einsum("kbcc->kbc", each)
    bound = np.sqrt(np.maximum(variances, 0)).sum(axis=0)
    if each.ndim == 3:
        return Spread(bound**2)
    independent = np.sqrt(np.maximum(variances, 0).sum(axis=0))
    factor = bound / np.where(independent > 0, independent, 1)
    return Spread(each.sum(axis=0) * factor[:, :, None] * factor[:, None, :])
