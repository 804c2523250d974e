"""A natural cubic spline for one column, written as a linear term plus curvature terms.

Each curvature term is a function whose second derivative is a hat function at one inner knot. So a
ridge penalty on their coefficients penalises curvature, and does not affect straight lines.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.interpolate import PPoly

from glassfit.numerics.arrays import Floats

# A value is an outlier if its distance from the previous value is this many times the range of the
# central values.
_OUTLIER_DISTANCE = 5.0001
# As a fraction of the knots' span. With closer knots, the cross-products lose too many digits.
_CLOSEST_KNOTS = 1e-5
_LARGEST_DISTANCE = 1e100
# A column is warped if a tenth of its distinct values lie within this fraction of its range.
_CROWDED = 1e-4


@dataclass(frozen=True)
class Warp:
    """An asinh transform: linear within a `unit` of the `origin` and logarithmic beyond."""

    saved_name = "Warp"

    origin: float
    unit: float

    def __post_init__(self) -> None:
        if not (np.isfinite(self.origin) and 0 < self.unit < np.inf):
            raise ValueError("a spline's transform is not valid")

    def apply(self, x: Floats) -> Floats:
        limit = _LARGEST_DISTANCE * self.unit
        return np.arcsinh(np.clip(x - self.origin, -limit, limit) / self.unit)

    def undo(self, warped: Floats) -> Floats:
        return self.origin + self.unit * np.sinh(warped)


@dataclass(frozen=True)
class Spline:
    """A spline with ascending `knots`. `far` has the outliers, which lie well outside the knots.

    Its terms are the linear term, the curvature terms, and a ramp on each side that has outliers. A
    ramp gives the outliers their own effect, so they have no leverage on the rest of the curve.
    With a `warp`, those terms are on the transformed scale, and one more is linear in the column.
    """

    saved_name = "Spline"

    knots: Floats
    far: Floats
    warp: Warp | None = None

    def __post_init__(self) -> None:
        for values in (self.knots, self.far):
            if values.ndim != 1 or not (np.isfinite(values).all() and (np.diff(values) > 0).all()):
                raise ValueError("a spline's values must ascend")
        if len(self.knots) < 2:
            raise ValueError("a spline needs two knots")

    @property
    def ramps(self) -> list[tuple[float, float]]:
        """Where each ramp starts and ends."""
        low, high = self.knots[[0, -1]]
        below, above = self.far[self.far < low], self.far[self.far > high]
        return [(low, end) for end in below[:1]] + [(high, end) for end in above[-1:]]

    @property
    def size(self) -> int:
        """The number of terms."""
        return len(self.knots) - 1 + len(self.ramps) + bool(self.warp)

    @cached_property
    def _polynomials(self) -> PPoly:
        """The linear and curvature terms, on a scale where the knots run from 0 to 1."""
        knots = self._scaled(self.knots)
        widths = np.diff(knots)
        # Curvature is measured against the knots' own spacing, so the curve may turn quickly
        # where rows are dense and stays stiff where they are few.
        hats = np.eye(len(knots))[:, 1:-1] / ((widths[1:] + widths[:-1]) / 2) ** 2
        hats = np.column_stack([np.zeros(len(knots)), hats])
        curvature = np.array([np.diff(hats, axis=0) / widths[:, None], hats[:-1]])
        polynomials = PPoly(curvature, knots).antiderivative(2)
        # Remove each curvature term's linear trend, and make the first term the standardised line.
        at_knots, centred = polynomials(knots), knots - knots.mean()
        slopes = centred @ at_knots / (centred @ centred)
        slopes[0] = -1 / knots.std()
        polynomials.c[2] -= slopes
        polynomials.c[3] -= at_knots.mean(axis=0) + centred[:-1, None] * slopes
        return polynomials

    def _scaled(self, x: Floats) -> Floats:
        return self._along(x, self.knots[0], self.knots[-1])

    def _along(self, x: Floats, start: float, end: float) -> Floats:
        """Return each value's position, on a scale where `start` is 0 and `end` is 1."""
        if self.warp:
            x, (start, end) = self.warp.apply(x), self.warp.apply(np.array([start, end]))
        return (x - start) / (end - start)

    def basis(self, x: Floats) -> Floats:
        """Return (rows, terms). Past an end knot, a term keeps its slope and then flattens."""
        polynomials, scaled = self._polynomials, self._scaled(x)
        inside = np.clip(scaled, 0, 1)
        result = polynomials(inside)
        if len(rows := np.flatnonzero(scaled != inside)):
            limit = np.minimum(2 * np.diff(polynomials.x)[[0, -1]], 0.25)[inside[rows].astype(int)]
            onward = limit * np.tanh((scaled - inside)[rows] / limit)
            result[rows] += onward[:, None] * polynomials(inside[rows], 1)
        singles = [np.clip(self._along(x, *ramp), 0, 1) for ramp in self.ramps]
        if self.warp:
            singles.append(np.interp(x, self.knots[[0, -1]], [0, 1]))
        return np.column_stack([result, *singles]) if singles else result

    def rising_conditions(self) -> Floats:
        """Return rows A such that the curve never falls if A @ coefficients ≥ 0.

        Between two knots the slope is a quadratic, which lies within the range of its Bernstein
        coefficients. Those are taken on each half of the interval, which rules out few curves that
        do rise. Past an end knot the slope keeps its sign. Each other term must rise by itself.
        """
        polynomials, knots = self._polynomials, self._polynomials.x
        starts, halves = np.r_[knots[:-1], knots[:-1] + np.diff(knots) / 2], np.diff(knots) / 4
        middles = polynomials(starts, 1) + np.tile(halves, 2)[:, None] * polynomials(starts, 2)
        # A slope at an inner end lies between the two middle coefficients beside it.
        slopes = np.vstack([polynomials(knots[[0, -1]], 1), middles])
        singles = [np.sign(end - start) for start, end in self.ramps] + [1.0] * bool(self.warp)
        return linalg.block_diag(slopes, np.diag(singles))

    def extrapolation(self, x: Floats) -> Floats:
        """Return the signed distance from the knots or the nearest outlier, in knot spans."""
        seen = np.clip(x, self.knots[0], self.knots[-1])
        if len(self.far):
            nearest = self.far[np.searchsorted(self.far[:-1] + np.diff(self.far) / 2, x)]
            seen = np.where(np.abs(x - nearest) < np.abs(x - seen), nearest, seen)
        distance = (x - seen) / (self.knots[-1] - self.knots[0])
        if self.warp:
            warped = self._scaled(x) - self._scaled(seen)
            distance = np.where(np.abs(warped) > np.abs(distance), warped, distance)
        return np.clip(distance, -_LARGEST_DISTANCE, _LARGEST_DISTANCE)

    def too_crowded(self, distinct: Floats) -> bool:
        """Return whether many of these ascending values are closer than knots can ever be."""
        return _tightest(self._scaled(distinct), 0.1)[1] < _CLOSEST_KNOTS


def place_spline(distinct: Floats, max_knots: int) -> Spline:
    """Place a spline on two or more distinct ascending values, so ties do not affect the knots."""
    stop = _bulk_end(distinct)
    start = stop - _bulk_end(-distinct[:stop][::-1])
    bulk = distinct[start:stop]
    warp = _choose_warp(bulk) if max_knots > 2 else None
    inner = _inner_knots(warp.apply(bulk) if warp else bulk, max_knots)
    # Knots may coincide if they lie between values that differ only by rounding error.
    knots = np.unique(np.r_[bulk[0], warp.undo(inner) if warp else inner, bulk[-1]])
    return Spline(knots, np.r_[distinct[:start], distinct[stop:]], warp)


def _choose_warp(values: Floats) -> Warp | None:
    """If the values cover many orders of magnitude, return a warp centred where they are dense."""
    middle, width = _tightest(values, 0.1)
    if width >= _CROWDED * (values[-1] - values[0]):
        return None
    for inward in (values, values[::-1]):
        if abs(inward[0] - middle) < 2 * width:
            return Warp(float(inward[0]), float(abs(inward[3 + len(values) // 500] - inward[0])))
    return Warp(*_tightest(values, 0.02))


def _inner_knots(values: Floats, max_knots: int) -> Floats:
    knots = values if len(values) <= max_knots else _space_knots(values, max_knots)
    least = _CLOSEST_KNOTS * (values[-1] - values[0])
    kept = [values[0]]
    for knot in knots[1:-1]:
        if min(knot - kept[-1], values[-1] - knot) > least:
            kept.append(knot)
    return np.array(kept[1:])


def _tightest(values: Floats, share: float) -> tuple[float, float]:
    """Return the middle and width of the shortest interval with a `share` of the sorted values."""
    # Span at least four values, since a few may be one number rounded in different ways.
    steps = min(len(values) - 1, max(3, int(share * len(values))))
    widths = values[steps:] - values[:-steps]
    tied = np.flatnonzero(widths <= 1.0001 * widths.min())
    first = tied[len(tied) // 2]
    return float(values[first] + widths[first] / 2), float(widths[first])


def _bulk_end(distinct: Floats) -> int:
    """Return the number of values before the first outlier in the top tenth, if there is one."""
    count = len(distinct)
    if count < 3:
        return count
    outer = max(1, count // 10)
    last = np.arange(count - 1 - outer, count - 1)
    widths = distinct[last] - distinct[outer if count > 4 else 0]
    huge = last[distinct[last + 1] - distinct[last] > _OUTLIER_DISTANCE * widths]
    return int(huge[0]) + 1 if len(huge) else count


def _space_knots(values: Floats, count: int) -> Floats:
    """Space knots half by rank and half by value, on a scale that is logarithmic in the tails."""
    first, low, middle, high, last = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    warped = np.arcsinh((values - middle) / (high - low))
    # A skewed column is dense at one end, where a logarithmic effect turns most sharply.
    skew = (first + last - 2 * middle) / (last - first)
    end, near = (values[0], first) if skew > 0 else (values[-1], last)
    logged = np.log1p((values - end) / (near - end))
    ranks, tails, dense = (
        (scale - scale[0]) / (scale[-1] - scale[0])
        for scale in (np.arange(len(values)), warped, logged)
    )
    position = (ranks + tails + skew**2 * (2 * dense - ranks - tails) / 2) / 2
    return middle + (high - low) * np.sinh(np.interp(np.linspace(0, 1, count), position, warped))
