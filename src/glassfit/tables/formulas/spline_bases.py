"""The bases of R's `bs` and `ns`, written as polynomials between the knots."""

from math import factorial

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.numerics.parts import Parts
from glassfit.tables.formulas.bound_steps import in_memory, summarise
from glassfit.tables.formulas.factors import Number, Spline
from glassfit.tables.formulas.variables import Knots


def fit_spline(number: Number, options: Knots, values: Parts[Floats]) -> Spline:
    """Return the spline basis of a number that has these training values."""
    from scipy.interpolate import BSpline  # it is slow to import, and few fits need it

    low, high = (
        summarise(extreme, values, number.name) if bound is None else bound
        for bound, extreme in zip(options.bounds, ("min", "max"), strict=True)
    )
    if not 0 < high - low < np.inf:
        raise GlassfitError(f"{number.name} needs a range of values, but has {low:g} to {high:g}.")
    if isinstance(options.inner, int):
        inner = _quantile_knots(options.inner, values, low, high, number.name)
    else:
        inner = np.array(options.inner)
    if ((inner <= low) | (inner >= high)).any():
        raise GlassfitError(
            f"The knots of {number.name} must be strictly between its boundaries, {low:g} and "
            f"{high:g}. Use fewer knots or other ones, or set Boundary.knots."
        )
    order, breaks = options.degree + 1, np.unique([low, *inner, high])
    knots = (np.r_[[low] * order, inner, [high] * order] - low) / (high - low)
    basis = BSpline(knots, np.eye(len(knots) - order)[:, 1 - options.intercept :], options.degree)
    # The first piece lies below the lowest break, and is expanded around it as the second is.
    origins = (np.r_[low, breaks] - low) / (high - low)
    pieces = np.stack([basis(origins, nu=k) / factorial(k) for k in range(order)], axis=1)
    if options.natural:
        curvature = basis([0.0, 1.0], nu=2) + 0.0
        pieces = pieces @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
        pieces[[0, -1], 2:] = 0
    return Spline(number, breaks, pieces)


def _quantile_knots(count: int, parts: Parts[Floats], low: float, high: float, term: str) -> Floats:
    if not count:
        return np.zeros(0)
    values = in_memory(parts, f"The quantiles for {term}", "Pass knots= in place of df=.")
    values = values[(values >= low) & (values <= high)]
    if not len(values):
        raise GlassfitError(f"No row is between the boundaries of {term}.")
    knots = np.quantile(values, np.arange(1, count + 1) / (count + 1))
    # With many equal values, a quantile can be on a boundary. R moves it an eighth of the way to
    # the next knot.
    if (knots > low).any():
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if (knots < high).any():
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots
