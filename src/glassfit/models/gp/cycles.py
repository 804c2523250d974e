"""Daily, weekly and yearly cycles in a column of dates or durations, as periodic features."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints

CycleName: TypeAlias = Literal[
    "day", "week", "year", "day by weekend", "day by weekday", "day by season"
]
CYCLE_NAMES: tuple[CycleName, ...] = get_args(CycleName)

YEAR = 365.2425
MOST_HARMONICS = 16
# Dates are held in days, so a whole hour may be off by a rounding error.
_ROUNDING = 1e-9
_QUARTER_HOURS = 96
# Time zones are looked up within this many days of 1970.
_FURTHEST_DAY = 100_000


@dataclass(frozen=True)
class Cycle:
    """One cycle in one column.

    Its features are the sines and cosines of the first `harmonics` multiples of its frequency, so
    it repeats for ever. `size` multiplies them. `zone` names the time zone whose clock the cycle
    follows, or is None if it follows the coded values.
    """

    saved_name = "Cycle"

    column: int
    name: CycleName
    harmonics: int
    size: float = 1.0
    zone: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.harmonics <= MOST_HARMONICS:
            raise ValueError("a cycle has too many harmonics")
        if self.zone is not None:
            ZoneInfo(self.zone)

    def waves(self, clock: Floats, origin: float) -> Floats:
        """Return the features for some times on the cycle's clock, with a total variance of size².

        Sines and cosines come in pairs of equal size, so the `origin` does not affect the model.
        """
        days = clock - origin
        if self.name == "week":
            return self.size * _weekdays(clock, origin)[:, : 2 * self.harmonics]
        waves = self.size * _fourier(days / YEAR if self.name == "year" else days, self.harmonics)
        if self.name == "day by weekend":
            return waves * _weekend(clock)
        if self.name in ("day", "year"):
            return waves
        by = _weekdays(clock, origin) if self.name == "day by weekday" else _fourier(days / YEAR, 1)
        return np.hstack([waves * each[:, None] for each in by.T])

    def secants(self, offsets: Floats, reference: float) -> Floats:
        """Return each feature's change from the reference, divided by the offset from it.

        The day of the week changes in a step at midnight, so there may be no slope at the reference
        itself. There the secant is taken from a week before to a week after, which for any but the
        yearly cycles is zero.
        """
        at_reference = offsets == 0
        offsets = np.append(offsets, [-7.0, 7.0, 0.0])
        clock = local_time(reference + offsets, self.zone)
        waves = self.waves(clock, clock[-1])
        secants = (waves[:-3] - waves[-1]) / np.where(at_reference, 1, offsets[:-3])[:, None]
        secants[at_reference] = (waves[-2] - waves[-3]) / 14
        return secants

    def position(self, offsets: Floats, reference: float) -> Floats:
        """Return the kernel inputs: the position on a circle, and whether it is the weekend.

        They let the weights of other columns follow the cycle. An interaction has none of its own.
        """
        clock = local_time(reference + np.append(offsets, 0.0), self.zone)
        clock, origin = clock[:-1], clock[-1]
        if self.name == "week":
            return np.hstack([_weekdays(clock, origin)[:, :2], _weekend(clock)])
        circle = _fourier((clock - origin) / (YEAR if self.name == "year" else 1), 1)
        return circle if self.name in ("day", "year") else circle[:, :0]


def local_time(days: Floats, zone: str | None) -> Floats:
    """Convert days since 1970 in UTC to those on a time zone's clock."""
    if zone is None:
        return days
    ticks, inverse = np.unique(
        whole(np.clip(days, -_FURTHEST_DAY, _FURTHEST_DAY), _QUARTER_HOURS), return_inverse=True
    )
    utc = pd.DatetimeIndex((ticks * (86_400 // _QUARTER_HOURS)).astype("datetime64[s]"))
    shifts = utc.tz_localize("UTC").tz_convert(ZoneInfo(zone)).tz_localize(None) - utc
    return days + (shifts.total_seconds().to_numpy() / 86_400)[inverse]


def whole(days: Floats, parts_of_a_day: int = 1) -> Ints:
    """Count the whole days, or the whole parts of a day, since 1970."""
    return np.floor((days + _ROUNDING) * parts_of_a_day).astype(np.int64)


def _fourier(turns: Floats, harmonics: int, decay: float = 1.0) -> Floats:
    """Return pairs of cosines and sines. The default sizes, 1/k, are those of a random walk."""
    k = np.arange(1.0, harmonics + 1)
    sizes = k**-decay / np.linalg.norm(k**-decay)
    return (sizes * np.exp(2j * np.pi * (turns % 1)[:, None] * k)).view(np.float64)


def _weekdays(clock: Floats, origin: float) -> Floats:
    """Return six features that give each day of the week an independent effect."""
    days = whole(clock) - whole(np.array(origin))
    return _fourier(np.arange(7) / 7, 3, decay=0)[days % 7]


def _weekend(clock: Floats) -> Floats:
    """Return a standardised indicator of Saturday and Sunday. Day 0 was a Thursday."""
    return ((((whole(clock) + 3) % 7 >= 5) - 2 / 7) / np.sqrt(10 / 49))[:, None]
