"""The default model's transformations of numeric columns, applied to all columns at once.

Every function here takes a matrix of offsets t = value − reference, is zero at t = 0, and increases
with t. None depends on a column's units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints

_TAIL = 0.01
# How far beyond the training range a linear term is extrapolated, in lengths of that range.
_LEAST_REACH, _MOST_REACH = 0.25, 10.0
# The candidate shifts c of log(c + distance from the short end), in standard deviations.
_SHIFTS = np.geomspace(0.05, 10, 24)
# A logarithm must raise a normal fit's log likelihood by this much per row to be used.
_WORTHWHILE_GAIN = 0.01
_ROWS_FOR_A_WARP = 50_000
_MOST_RAMPS, _MOST_RAMPS_IN_ALL, _FEWEST_RAMPS = 32, 512, 4


@dataclass(frozen=True)
class Scales:
    """The range, the standard deviation (`spread`) and the log transformation of each column.

    The `bulk` is the range between the 1% and 99% quantiles. `skew` is +1 or −1 for a column whose
    long tail is shortened by a logarithm, and otherwise 0. `reach` is how far beyond the range its
    linear term is extrapolated before it levels off. With `log_lines`,
    the linear term of a skewed column is in its logarithm. That suits the log link, under which
    the prediction would otherwise grow exponentially along a long tail.
    """

    saved_name = "Scales"

    low: Floats
    high: Floats
    bulk_low: Floats
    bulk_high: Floats
    spread: Floats
    skew: Floats
    shift: Floats
    warped_spread: Floats
    reach: Floats
    log_lines: bool = False

    @property
    def is_warped(self) -> Bools:
        """Which columns differ between `plain` and `warped`."""
        return self.skew != 0

    def plain(self, t: Floats) -> Floats:
        """Standardise, and flatten the tails so that one outlier cannot dominate."""
        return _soft_clip(t, self.bulk_low, self.bulk_high, 1 / 8) / self.spread

    def warped(self, t: Floats) -> Floats:
        """Take the logarithm of the skewed columns, then standardise as `plain` does."""
        ends = self._warped_bulk
        return _soft_clip(self._logarithm(t), ends[0], ends[1], 1 / 8) / self.warped_spread

    def linear(self, t: Floats) -> tuple[Floats, Floats]:
        """Split the standardised value into the part within reach of the range, and the excess."""
        near = _soft_clip(t, self.low - self.reach, self.high + self.reach, 1 / 8)
        line = near / self.spread
        if self.log_lines:
            line = np.where(self.is_warped, self.warped(t), line)
        return line, (t - near) / self.spread

    def with_reach(self, line: Floats, rest: Floats) -> Self:
        """Extrapolate each linear term further the more it outweighs the `rest` of its column.

        `line` and `rest` are the sizes of the two contributions over the training rows, where the
        reach has no effect. A linear term that only helps to shape a curve would give an extreme
        prediction if it were extrapolated to an outlier.
        """
        lengths = np.clip(line / np.maximum(4 * rest, 1e-300), _LEAST_REACH, _MOST_REACH)
        return replace(self, reach=lengths * (self.high - self.low))

    @cached_property
    def _warped_bulk(self) -> Floats:
        return self._logarithm(np.array([self.bulk_low, self.bulk_high]))

    def _logarithm(self, t: Floats) -> Floats:
        """Return log(shift + distance from the short-tailed end), continued linearly beyond it."""
        if not self.skew.any():
            return t
        origin = np.where(self.skew > 0, self.bulk_low, -self.bulk_high)
        distance = self.skew * t - origin
        curve = (
            np.log1p(np.maximum(distance, 0) / self.shift) + np.minimum(distance, 0) / self.shift
        )
        return np.where(
            self.is_warped, self.skew * (curve - np.log1p(np.abs(origin) / self.shift)), t
        )


def _soft_clip(t: Floats, low: Floats, high: Floats, give: float) -> Floats:
    """Leave [low, high] unchanged, and level off smoothly within `give` times its length."""
    inside, room = np.minimum(np.maximum(t, low), high), give * (high - low)
    return inside + room * np.tanh((t - inside) / room)


def fit_scales(t: Floats) -> Scales:
    """Learn the scales of columns of offsets. No column may be constant, and NaN is missing."""
    ordered = np.sort(t, axis=0)
    low, bulk_low, bulk_high, high = quantiles(ordered, np.array([0, _TAIL, 1 - _TAIL, 1]))
    bulk_low, bulk_high = np.where(bulk_low < bulk_high, [bulk_low, bulk_high], [low, high])
    bulk = np.clip(t, bulk_low, bulk_high)
    # A rare indicator has a tiny standard deviation. Divided by that, it would dominate the kernel.
    steps = np.diff(ordered, axis=0)
    half_step = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf) / 2
    deviation = np.nanstd(bulk, axis=0)
    spread = np.maximum(deviation, np.minimum(half_step, (bulk_high - bulk_low) / 2))

    side = np.sign(np.nanmean(((bulk - np.nanmean(bulk, axis=0)) / spread) ** 3, axis=0))
    distance = np.where(side > 0, bulk - bulk_low, bulk_high - bulk)
    skew, shift, warped_spread = np.zeros_like(spread), spread.copy(), spread.copy()
    # A logarithm does not help a column with only a few distinct values.
    for j in np.flatnonzero((side != 0) & ((steps > 0).sum(axis=0) > 2) & (deviation == spread)):
        shifts = _SHIFTS * spread[j]
        known = distance[~np.isnan(distance[:, j]), j]
        logs = np.log1p(known[:: len(known) // _ROWS_FOR_A_WARP + 1] / shifts[:, None])
        # A normal fit of u = log(1 + d/c) has the log likelihood −log sd(u) + mean log u′ a row.
        gains = -np.log(logs.std(axis=1)) - logs.mean(axis=1) - np.log(_SHIFTS)
        best = gains.argmax()
        if gains[best] > _WORTHWHILE_GAIN:
            skew[j], shift[j], warped_spread[j] = side[j], shifts[best], logs[best].std()
    return Scales(low, high, bulk_low, bulk_high, spread, skew, shift, warped_spread, high - low)


def quantiles(ordered: Floats, levels: Floats) -> Floats:
    """Return observed quantiles, shape (levels, columns), of sorted columns with NaN last."""
    last = (~np.isnan(ordered)).sum(axis=0) - 1
    return np.take_along_axis(ordered, np.rint(levels[:, None] * last).astype(int), axis=0)


@dataclass(frozen=True)
class Ramps:
    """Features that each rise from 0 to `height` between two neighbouring quantiles of a column.

    With independent weights they form a random walk along the column's ranks. That is a curve that
    can change slope or step wherever there are training rows, and is flat beyond them.
    """

    saved_name = "Ramps"

    column: Ints
    start: Floats
    end: Floats
    height: Floats

    def __call__(self, t: Floats) -> Floats:
        risen = np.take(t, self.column, axis=1)
        np.minimum(np.maximum(risen, self.start, out=risen), self.end, out=risen)
        risen -= np.clip(0, self.start, self.end)
        risen *= self.height / (self.end - self.start)
        return risen


def fit_ramps(t: Floats) -> Ramps:
    """Place ramps for each column with more than two values, unless there are too many columns."""
    count = min(_MOST_RAMPS, _MOST_RAMPS_IN_ALL // max(1, t.shape[1]))
    ordered = np.sort(t, axis=0)
    # A common value, such as zero, counts for only a few ramps and leaves the rest to the others.
    most = 2 * len(t) // max(1, count) + 1
    ordered[most:][ordered[most:] == ordered[:-most]] = np.nan
    edges = quantiles(np.sort(ordered, axis=0), np.linspace(0, 1, count + 1)).T
    rises = np.diff(edges) > 0
    rises &= (rises.sum(axis=1, keepdims=True) > 1) & (count >= _FEWEST_RAMPS)
    column = np.nonzero(rises)[0]
    height = 2 / np.sqrt(rises.sum(axis=1)[column])
    return Ramps(column, edges[:, :-1][rises], edges[:, 1:][rises], height)
