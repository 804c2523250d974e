"""The global features that stand in for the kernel in a column with a monotone constraint.

Such a column is neither a kernel input nor a local feature, because nothing bounds the slope of
those. It gets smooth curves instead, and their products with the curves of other columns, and with
regions of several columns, so its weight can still depend on those. All the curves are linear
between knots, so a finite number of slopes decides whether their sum is monotone everywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial import distance

from glassfit.numerics.arrays import Floats, Ints

# A product is kept if the positions of its two curves add up to less than the first number.
# Regions are many, so they are multiplied by fewer curves.
_PRODUCT_DEGREE, _REGION_DEGREE = 8, 4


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

    def of_rows(self, t: Floats) -> Floats:
        """Return the curves for rows of the offsets of all the columns."""
        return self(t[:, self.column])


@dataclass(frozen=True)
class Regions:
    """Soft memberships of regions of several free columns, whose `axes` are the coordinates.

    A row's memberships are positive and add up to 1. So a linear form in them is at its least for
    a row that lies wholly in one region, and such rows act as the knots of `Curves` do.
    """

    saved_name = "SignedRegions"

    axes: tuple[Curves, ...]
    centres: Floats

    def __post_init__(self) -> None:
        if self.centres.shape[1:] != (sum(axis.heights.shape[1] for axis in self.axes),):
            raise ValueError("the regions do not match their columns")

    @property
    def heights(self) -> Floats:
        """The memberships of rows that lie wholly in one region."""
        return np.eye(len(self.centres))

    def of_rows(self, t: Floats) -> Floats:
        """Return the memberships for rows of the offsets of all the columns."""
        points = np.hstack([axis.of_rows(t) for axis in self.axes])
        return special.softmax(-distance.cdist(points, self.centres, "sqeuclidean"), axis=1)


@dataclass(frozen=True)
class Product:
    """The products of a constrained column's curves with an `other`'s, times a `scale`."""

    saved_name = "SignedProduct"

    own: Curves
    other: Curves | Regions
    scale: float
    by_level: bool

    @property
    def partners(self) -> tuple[Curves, ...]:
        """The other columns."""
        return self.other.axes if isinstance(self.other, Regions) else (self.other,)

    @property
    def order(self) -> int:
        """1 for one other column and 2 for several, where a column's own curves have 0."""
        return 1 + isinstance(self.other, Regions)

    def of(self, own: Floats, other: Floats) -> Floats:
        """Return the features, given both columns' curves along the last axis."""
        a, b = np.indices((own.shape[-1], other.shape[-1]))
        degree = _REGION_DEGREE if isinstance(self.other, Regions) else _PRODUCT_DEGREE
        a, b = np.nonzero(a + b * (not self.by_level) < degree)
        return self.scale * own[..., a] * other[..., b]


@dataclass(frozen=True)
class SignedFeatures:
    """Each column's sign, the `curves` of the constrained columns, and their `products`."""

    saved_name = "SignedFeatures"

    signs: Ints
    curves: tuple[Curves, ...] = ()
    products: tuple[Product, ...] = ()

    def secants(self, t: Floats, shortest: Floats) -> Iterator[tuple[Floats, int, int]]:
        """Yield some features per unit of their column, that column, and their `order`.

        `t` has the offsets of all the columns. Within `shortest` of the reference, the slope is
        that of the secant from just below it to just above.
        """
        known, t, slopes = ~np.isnan(t), np.nan_to_num(t), {}
        for curves in self.curves:
            j = curves.column
            near = np.abs(t[:, j]) < shortest[j]
            end, start = np.where(near, shortest[j], t[:, j]), np.where(near, -shortest[j], 0)
            slopes[j] = (curves(end) - curves(start)) * (known[:, j] / (end - start))[:, None]
            yield slopes[j], j, 0
        for each in self.products:
            j = each.own.column
            yield each.of(slopes[j], each.other.of_rows(t)), j, each.order
