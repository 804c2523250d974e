"""Monotone constraints on an additive model's curves, as inequalities in its coefficients."""

from collections.abc import Iterator

import numpy as np

from glassfit.models.gam.gam_state import Layout, NumberTerms
from glassfit.models.gam.splines import Spline
from glassfit.numerics.arrays import Floats

METHOD = (
    "A constrained column's curve is the best fit among the splines that obey its sign, so it is "
    "flat where the data go the other way. The constraints do not narrow the confidence bands."
)
# Standardised coefficients below this are what is left of a curve that was made flat.
_ROUNDING = 1e-9


def _constrained(layout: Layout, signs: tuple[int, ...]) -> Iterator[tuple[Spline, slice, int]]:
    for terms, own, sign in zip(layout.columns, layout.slices, signs, strict=False):
        if sign and isinstance(terms, NumberTerms) and terms.spline:
            yield terms.spline, slice(own.start, own.start + terms.spline.size), sign


def constraints_of(layout: Layout, signs: tuple[int, ...]) -> Floats | None:
    """Return rows A such that the curves obey their signs if A @ coefficients ≥ 0."""
    blocks = []
    for spline, own, sign in _constrained(layout, signs):
        conditions = sign * spline.rising_conditions()
        blocks.append(np.pad(conditions, ((0, 0), (own.start, layout.size - own.stop))))
    return np.vstack(blocks) if blocks else None


def without_rounding(layout: Layout, signs: tuple[int, ...], coefficients: Floats) -> Floats:
    """Return the coefficients without the slopes of the wrong sign that the solver's error left."""
    result = coefficients.copy()
    for spline, own, sign in _constrained(layout, signs):
        conditions, curve = sign * spline.rising_conditions(), result[own]
        if np.abs(curve).max() < _ROUNDING:
            curve[:] = 0
        # Each condition is raised by the linear term, or else is about one term alone.
        for row in conditions[conditions @ curve < 0]:
            term = np.flatnonzero(row)[0]
            curve[term] -= 2 * min(row @ curve, 0) / row[term]
    return result
