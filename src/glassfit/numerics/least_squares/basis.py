"""The terms of a linear fit: centred, checked for aliasing, and made orthonormal.

There are q terms: the intercept, if there is one, and then the p columns. A fit is stored in the
centred basis [1, X − origin]. In that basis, predictions and their variances lose no digits to
cancellation, however far the data lie from zero. Without an intercept the basis is X itself.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.aliasing import Aliases
from glassfit.numerics.least_squares.precision import DOUBLE_ROUNDING
from glassfit.numerics.least_squares.qr import invert_triangle, lengths


@dataclass(frozen=True)
class Basis:
    """The part of a least-squares fit that does not depend on the target.

    Attributes
    ----------
    triangle : (rank, rank)
        R from the QR decomposition of the weighted, centred terms that are not aliased.
    origin, rounding, magnitude : (p,)
        For each column: the value subtracted to centre it, its relative rounding error, and its
        largest absolute value.
    """

    saved_name = "Basis"

    intercept: bool
    triangle: Floats
    aliases: Aliases
    origin: Floats
    rounding: Floats
    magnitude: Floats

    def __post_init__(self) -> None:
        if self.triangle.shape != (self.kept.sum(),) * 2:
            raise ValueError("the triangle does not match the terms")

    @property
    def rank(self) -> int:
        """The number of estimated terms, the intercept included."""
        return len(self.triangle)

    @cached_property
    def kept(self) -> Bools:
        """A mask (q,) of the terms that are not aliased."""
        return ~np.isin(np.arange(self.intercept + len(self.origin)), self.aliases.terms)

    @cached_property
    def root(self) -> Floats:
        """R⁻¹ (q, rank), with zeros for an aliased term. It makes the centred terms orthonormal."""
        root = np.zeros((len(self.kept), self.rank))
        root[self.kept] = invert_triangle(self.triangle)
        return root

    def without_target(self) -> "Basis":
        """Return only the fields of `Basis`, without those that a subclass adds."""
        return Basis(*(getattr(self, field.name) for field in fields(Basis)))

    def centred(self, X: Floats) -> Floats:
        """Return the centred terms (m, q) of columns (m, p)."""
        terms = np.ones((len(X), len(self.kept)), order="F")
        np.subtract(X, self.origin, out=terms[:, int(self.intercept) :])
        return terms

    def uncentre(self, centred: Floats) -> Floats:
        """Convert coefficients (q, k) of the centred terms to those of the original terms."""
        if not self.intercept:
            return centred
        return np.vstack([centred[0] - self.origin @ centred[1:], centred[1:]])

    def broken_aliases(self, X: Floats) -> Bools:
        """Return a mask (m, a) of the alias relations that each row of columns (m, p) breaks.

        The prediction for such a row depends on which term was dropped, so it is not estimable. A
        row may differ from a relation by its own rounding error plus the error in the relation,
        which is at most the relation's tolerance times the square root of the row's leverage.
        """
        aliased, combinations = self.aliases.terms, self.aliases.combinations.T
        if len(aliased) == 0:
            return np.zeros((len(X), 0), dtype=bool)
        terms = self.centred(X)
        rounding = np.maximum(self.rounding, DOUBLE_ROUNDING) * (np.abs(X) + self.magnitude)
        rounding = np.pad(rounding, ((0, 0), (int(self.intercept), 0)))
        allowance = rounding[:, aliased] + rounding[:, self.kept] @ np.abs(combinations)
        allowance += np.outer(lengths((terms @ self.root).T), self.aliases.tolerance)
        return np.abs(terms[:, aliased] - terms[:, self.kept] @ combinations) > 2 * allowance
