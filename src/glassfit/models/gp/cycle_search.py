"""Find the cycles in a column of dates or durations, by Bayesian model comparison.

A cycle is compared with a trend alone, which is a line plus a random walk. It is kept only if it
clearly raises the marginal likelihood, so a column without cycles gets no extra features.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glassfit.models.gp.cycles import YEAR, Cycle, CycleName, local_time, whole
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Unit

# The gain in log marginal likelihood that a cycle needs. Chance gives it about once in 200 tests.
_LEAST_GAIN = 4.0
_LEAST_TURNS, _FEWEST_TIMES = 1.5, 12
# Times that fall at almost one point of a cycle, such as midnights, cannot show it.
_LEAST_CIRCULAR_VARIANCE = 0.03
_TREND_TERMS = 64
# The candidate variances of the trend and of a cycle, as multiples of the noise variance.
_TREND_RATIOS = np.geomspace(1e-4, 1e5, 19)
_CYCLE_RATIOS = np.append(0, np.geomspace(1e-4, 1e6, 41))
_HARMONICS: dict[CycleName, tuple[int, ...]] = {
    "day": (1, 2, 4, 8, 12),
    "week": (3,),
    "year": (1, 2, 4, 8, 16),
    "day by weekend": (1, 2, 4, 8, 12),
    "day by weekday": (1, 3, 8),
    "day by season": (1, 2, 4),
}
# A cycle's features are scaled so that their weights are about this large, as those of a curve are.
# The prior pulls the variances of both toward a common value.
_USUAL_WEIGHT = 0.05


def possible_cycles(days: Floats, unit: Unit) -> list[CycleName]:
    """Return the cycles that the span and the resolution of these times can show."""
    distinct = np.unique(days)
    if unit == "number" or len(distinct) < _FEWEST_TIMES:
        return []
    span, step = np.ptp(np.quantile(days, [0.01, 0.99])), np.diff(distinct).min()
    time_of_day = unit == "duration" and distinct[0] >= 0 and distinct[-1] <= 1 and span > 0.75

    def shows(period: float) -> bool:
        variance = 1 - abs(np.exp(2j * np.pi * days / period).mean()) ** 2
        long_enough = span >= _LEAST_TURNS * period or (time_of_day and period == 1)
        return bool(long_enough and step < 0.51 * period and variance > _LEAST_CIRCULAR_VARIANCE)

    day, week, year = shows(1), shows(7), shows(YEAR)
    possible: dict[CycleName, bool] = {
        "day": day,
        "week": week,
        "year": year,
        "day by weekend": day and week and unit != "duration",
        "day by weekday": day and week,
        "day by season": day and year,
    }
    return [name for name, shown in possible.items() if shown]


def find_cycles(
    column: int, days: Floats, unit: Unit, zone: str | None, targets: Floats
) -> list[Cycle]:
    """Return the cycles in `targets`, shape (rows, outputs), at times that are not missing.

    Times with a time zone are held in UTC. People follow the local clock and the sun does not, so
    both are tried. If the `zone` is unknown, the hour at which the weekday changes is estimated.
    """
    names = possible_cycles(days, unit)
    if not names:
        return []
    found = _backfit(column, names, days, zone, targets)
    if unit == "zoned date" and "day" in names and (found.cycles or zone is not None):
        other_zone = None if zone else _likely_zone(days, found.without_weekly)
        other = _backfit(column, names, days, other_zone, targets)
        if other.criterion(days) < found.criterion(days) - _LEAST_GAIN:
            found = other
    return list(found.cycles.values())


@dataclass(frozen=True)
class _Found:
    """Some cycles, the fitted values and degrees of freedom of each, and the residuals."""

    cycles: dict[CycleName, Cycle]
    fitted: dict[CycleName, Floats]
    freedom: dict[CycleName, float]
    rest: Floats

    @property
    def without_weekly(self) -> Floats:
        """The targets less all the cycles that do not depend on the day of the week."""
        return self.rest + sum(each for name, each in self.fitted.items() if "week" in name)

    def criterion(self, days: Floats) -> float:
        """Return half the Bayesian information criterion, after removing a trend."""
        trend = np.hstack([_line(days), _random_walk(days)[:, : len(days) // 4]])
        rows, outputs = self.rest.shape
        penalty = np.log(rows) * sum(self.freedom[name] for name in self.cycles)
        return float(outputs / 2 * (rows * np.log(_squares_left(trend, self.rest)) + penalty))


def _likely_zone(days: Floats, rest: Floats) -> str:
    """Return the fixed offset from UTC at which the days of the week differ most."""

    def misfit(hours: int) -> float:
        clock = days + hours / 24
        cycles = (Cycle(0, "week", 3), Cycle(0, "day", 2), Cycle(0, "day by weekend", 2))
        design = np.hstack([_line(days), *(cycle.waves(clock, clock[0]) for cycle in cycles)])
        return float(np.round(np.log(_squares_left(design, rest)), 9))

    # These names have the opposite sign to the offset.
    return f"Etc/GMT{-min(sorted(range(-12, 14), key=abs), key=misfit):+d}"


def _squares_left(design: Floats, targets: Floats) -> float:
    left = targets - design @ np.linalg.lstsq(design, targets, rcond=1e-8)[0]
    return float(np.sum(left**2)) + 1e-300


def _backfit(
    column: int, names: list[CycleName], days: Floats, zone: str | None, targets: Floats
) -> _Found:
    """Test each cycle on what the others leave. A second pass finds those that a strong one hid."""
    clock = local_time(days, zone)
    by_day, by_quarter_hour = _Series(clock, 1), _Series(clock, 96)
    cycles: dict[CycleName, Cycle] = {}
    fitted: dict[CycleName, Floats] = {}
    freedom: dict[CycleName, float] = {}
    rest = targets
    for _ in range(2):
        for name in names:
            rest = rest + fitted.pop(name, 0)
            cycles.pop(name, None)
            series = by_day if name in ("week", "year") else by_quarter_hour
            gain = _LEAST_GAIN
            for harmonics in _HARMONICS[name]:
                cycle = Cycle(column, name, harmonics, zone=zone)
                waves = cycle.waves(clock, clock[0])
                found, weights, used = series.test(waves, rest)
                if found > gain:
                    # More harmonics must gain something in their turn.
                    gain, fitted[name], freedom[name] = found + 0.5, waves @ weights, used
                    size = np.sqrt(np.mean(fitted[name].var(axis=0))) / _USUAL_WEIGHT
                    cycles[name] = replace(cycle, size=float(size))
            rest = rest - fitted.get(name, 0)
        if not cycles:
            break
    return _Found(cycles, fitted, freedom, rest)


class _Series:
    """The means of the rows in each day or part of a day, and a trend along them.

    Rows of one day share its weather and its events. Counted one by one, they would make a few
    unusual days look like a weekly or yearly cycle.
    """

    def __init__(self, clock: Floats, parts_of_a_day: int) -> None:
        ticks, group, rows = np.unique(
            whole(clock, parts_of_a_day), return_inverse=True, return_counts=True
        )
        self._average = sparse.csr_array((1 / rows[group], (group, np.arange(len(clock)))))
        times = (ticks - ticks[0]).astype(float)
        self._line = np.linalg.qr(_line(times))[0]
        self._trend, self._sizes, _ = np.linalg.svd(
            self._without_line(_random_walk(times)), full_matrices=False
        )

    def _without_line(self, columns: Floats) -> Floats:
        return columns - self._line @ (self._line.T @ columns)

    def test(self, waves: Floats, targets: Floats) -> tuple[float, Floats, float]:
        """Return the features' gain in log marginal likelihood, weights and degrees of freedom.

        Both models have their best variances on a grid, with the noise variance profiled out.
        """
        waves, targets = (self._without_line(self._average @ each) for each in (waves, targets))
        both, (rows, outputs), count = np.hstack([waves, targets]), targets.shape, waves.shape[1]
        if rows < _FEWEST_TIMES or np.mean(targets**2) < 1e-12:
            return 0.0, np.zeros((count, outputs)), 0.0
        # The cross-products under the inverse covariance of trend and noise, for each trend ratio.
        strength, along = _TREND_RATIOS[:, None] * self._sizes**2, self._trend.T @ both
        products = both.T @ both - (along.T * (strength / (1 + strength))[:, None]) @ along
        eigenvalues, vectors = np.linalg.eigh(products[:, :count, :count])
        projected = vectors.transpose(0, 2, 1) @ products[:, :count, count:]
        # From here on the axes are the trend ratio, the cycle ratio and the eigenvector.
        signal = _CYCLE_RATIOS[:, None] * np.maximum(eigenvalues, 0)[:, None]
        shrinkage = _CYCLE_RATIOS[:, None] / (1 + signal)
        total = np.einsum("akk->a", products[:, count:, count:])[:, None]
        squares = total - np.einsum("abp,apk->ab", shrinkage, projected**2)
        determinant = np.log1p(strength).sum(axis=1)[:, None] + np.log1p(signal).sum(axis=2)
        misfit = (rows - 2) * np.log(np.maximum(squares, 1e-9 * total))
        evidence = -outputs / 2 * (determinant + misfit)
        a, b = np.unravel_index(evidence.argmax(), evidence.shape)
        weights = vectors[a] @ (shrinkage[a, b, :, None] * projected[a])
        freedom = np.sum(signal[a, b] / (1 + signal[a, b]))
        return float(evidence[a, b] - evidence[:, 0].max()), weights, float(freedom)


def _line(times: Floats) -> Floats:
    return np.column_stack([np.ones(len(times)), (times - times.mean()) / (times.std() or 1)])


def _random_walk(times: Floats) -> Floats:
    """Return the leading principal components of a random walk along the ranks of the times."""
    distinct, rank = np.unique(times, return_inverse=True)
    k = np.arange(1, min(_TREND_TERMS, len(distinct)) + 1)
    return np.cos(np.pi * k * (rank[:, None] + 0.5) / len(distinct)) / k
