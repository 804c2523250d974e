"""The terms of an additive model of interval widths: curves, categories and their products.

Everything here is a continuous function of the inputs, and does not depend on their units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats

# A knot is the mean of this many rows, and a level needs as many, so that neither reveals a row.
_LEAST_ROWS = 6
_LEAST_RELATIVE_GAP = 1e-5


@dataclass(frozen=True)
class WidthBasis:
    """Functions of one input column, each less its mean in the training rows.

    For a category, `knots` are codes of levels, and the functions are their indicators. For a
    number, each function rises from 0 to 1 between two knots, and the last marks missing values.
    Their weighted sum is constant beyond the outer knots, so it never extrapolates.
    """

    saved_name = "WidthBasis"

    column: int
    categorical: bool
    knots: Floats
    means: Floats

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or self.knots.shape != self.means.shape or self.column < 0:
            raise ValueError("a basis needs a column, and one mean for each knot")
        if not (np.isfinite([self.knots, self.means]).all() and (np.diff(self.knots) > 0).all()):
            raise ValueError("the knots of a basis must be finite and increasing")

    @classmethod
    def learn(cls, inputs: Floats, column: int, categorical: bool, size: int) -> Self:
        """Return a basis of about `size` functions. A category may have three times as many."""
        cells = inputs[:, column]
        knots = _common_levels(cells, 3 * size) if categorical else _knots(cells, size)
        raw = cls(column, categorical, knots, np.zeros(len(knots))).evaluate(inputs)
        known = np.ones(raw.shape)
        known[np.isnan(cells), :-1] = 0
        return cls(column, categorical, knots, raw.sum(axis=0) / known.sum(axis=0).clip(1))

    def evaluate(self, inputs: Floats) -> Floats:
        """Return rows × functions. An unseen level, which has a negative code, is average."""
        cells = inputs[:, [self.column]]
        if self.categorical:
            return ((cells == self.knots) - self.means) * (cells >= 0)
        ramps = (cells.clip(self.knots[:-1], self.knots[1:]) - self.knots[:-1]) / np.diff(
            self.knots
        )
        centred = np.hstack([ramps, np.isnan(cells)]) - self.means
        return np.where(np.isnan(centred), 0, centred)


@dataclass(frozen=True)
class WidthTerm:
    """One basis or the product of two, with coefficients as functions × outputs."""

    saved_name = "WidthTerm"

    bases: tuple[WidthBasis, ...]
    coefficients: Floats

    def __post_init__(self) -> None:
        functions = np.prod([len(basis.knots) for basis in self.bases])
        shaped = self.coefficients.ndim == 2 and len(self.coefficients) == functions
        if not (len(self.bases) in (1, 2) and shaped and np.isfinite(self.coefficients).all()):
            raise ValueError("a term needs finite coefficients for each of its functions")

    def evaluate(self, inputs: Floats) -> Floats:
        """Return rows × outputs."""
        return product_basis(self.bases, inputs) @ self.coefficients


def product_basis(bases: Sequence[WidthBasis], inputs: Floats) -> Floats:
    """Return the functions of one basis, or every product of the functions of two."""
    first, *others = (basis.evaluate(inputs) for basis in bases)
    for other in others:
        products = first[:, :, None] * other[:, None]
        first = products.reshape(len(inputs), first.shape[1] * other.shape[1])
    return first


def _common_levels(codes: Floats, most: int) -> Floats:
    levels, counts = np.unique(codes[codes >= 0], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:most]
    return np.sort(levels[common[counts[common] >= _LEAST_ROWS]])


def _knots(cells: Floats, segments: int) -> Floats:
    """Return knots at quantiles, closer together in rank towards both ends."""
    ordered = np.sort(cells[~np.isnan(cells)])
    if len(ordered) < 2 * _LEAST_ROWS:
        return np.zeros(1)
    even = np.linspace(0, 1, segments + 1)
    shares = special.betainc(1.5, 1.5, even)
    starts = np.round(shares * (len(ordered) - _LEAST_ROWS)).astype(np.int64)
    knots = ordered[starts[:, None] + np.arange(_LEAST_ROWS)].mean(axis=1)
    rounding = 64 * np.finfo(float).eps * np.abs(knots).max()
    apart = np.diff(knots) > max(_LEAST_RELATIVE_GAP * np.ptp(knots), rounding)
    return knots[np.append(True, apart)]
