"""The global features that stand in for the kernel in a column with a monotone constraint.

Such a column is neither a kernel input nor a local feature, because nothing bounds the slope of
those. It gets smooth curves instead, and their products with the curves of other columns, so its
weight can still depend on those. All are linear between knots, so a finite number of slopes
decides whether their sum is monotone everywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats, Ints

# A product is kept if the positions of its two curves add up to less than this.
_PRODUCT_DEGREE = 8


@dataclass(frozen=True)
class Curves:
    """Functions of one column's offset from the reference, with their `heights` at the `knots`.

    They are zero at the reference and for a missing number, and flat beyond the knots. A category
    has a knot for each level. A number's first curve rises between every two knots.
    """

    saved_name = "SignedCurves"

    column: int
    knots: Floats
    heights: Floats

    def __post_init__(self) -> None:
        if self.heights.shape[:-1] != self.knots.shape or not (np.diff(self.knots) > 0).all():
            raise ValueError("the curves do not match their knots")

    def __call__(self, t: Floats) -> Floats:
        return np.column_stack([np.interp(t, self.knots, each) for each in self.heights.T])


@dataclass(frozen=True)
class Product:
    """The products of a constrained column's curves with another column's, times a `scale`."""

    saved_name = "SignedProduct"

    own: Curves
    other: Curves
    scale: float
    by_level: bool

    def of(self, own: Floats, other: Floats) -> Floats:
        """Return the features, given both columns' curves along the last axis."""
        a, b = np.indices((own.shape[-1], other.shape[-1]))
        a, b = np.nonzero(a + b * (not self.by_level) < _PRODUCT_DEGREE)
        return self.scale * own[..., a] * other[..., b]


@dataclass(frozen=True)
class SignedFeatures:
    """Each column's sign, the `curves` of the constrained columns, and their `products`."""

    saved_name = "SignedFeatures"

    signs: Ints
    curves: tuple[Curves, ...] = ()
    products: tuple[Product, ...] = ()

    def secants(self, t: Floats, shortest: Floats) -> Iterator[tuple[Floats, int, bool]]:
        """Yield some features per unit of their column, that column, and whether they are products.

        `t` has the offsets of all the columns. Within `shortest` of the reference, the slope is
        that of the secant from just below it to just above.
        """
        known, t, slopes = ~np.isnan(t), np.nan_to_num(t), {}
        for curves in self.curves:
            j = curves.column
            near = np.abs(t[:, j]) < shortest[j]
            end, start = np.where(near, shortest[j], t[:, j]), np.where(near, -shortest[j], 0)
            slopes[j] = (curves(end) - curves(start)) * (known[:, j] / (end - start))[:, None]
            yield slopes[j], j, False
        for each in self.products:
            j = each.own.column
            yield each.of(slopes[j], each.other(t[:, each.other.column])), j, True
