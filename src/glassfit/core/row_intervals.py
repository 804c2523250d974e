"""Prediction intervals that follow the row, learned from a model's held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.core.summary import Note
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t
from glassfit.tables.columns import Column
from glassfit.tables.formatting import format_number

_LEVELS = 1 - 2 * special.ndtr(-np.linspace(0, 4, 33))
_ROWS_TO_TRUST_THE_SIGN = 20


@dataclass(frozen=True)
class RowIntervals:
    """The distances from the prediction to each bound, at a grid of levels."""

    saved_name = "RowIntervals"

    distances: Floats
    rms: float
    floor: float

    def bounds(
        self, values: Floats, prediction: Floats, std: Floats | None, level: float
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds for coded rows."""
        below, above = (np.interp(level, _LEVELS, side) for side in self.distances)
        centre, unit = np.maximum(prediction, self.floor), 1 if std is None else std
        return np.maximum(centre - below * unit, self.floor), centre + above * unit

    def std(self, values: Floats, prediction: Floats, std: Floats | None) -> Floats:
        """Return the standard deviation of a new observation about its prediction."""
        return self.rms * (np.ones(len(values)) if std is None else std)

    def note(self) -> Note:
        """Describe the intervals, for the summary."""
        return Note(f"Prediction intervals come from held-out errors ({format_number(self.rms)}).")


def fit_intervals(
    columns: Sequence[Column],
    values: Floats,
    y: Floats,
    prediction: Floats,
    std: Floats | None = None,
    weights: Floats | None = None,
    inflation: float = 1.0,
) -> RowIntervals:
    """Learn intervals from each coded row's held-out `prediction`, and its `std` if there is one."""
    floor = 0.0 if len(y) >= _ROWS_TO_TRUST_THE_SIGN and y.min() >= 0 else -np.inf
    errors = y - np.maximum(prediction, floor)
    if std is not None:
        errors = np.divide(errors, std, out=np.zeros(len(y)), where=std > 0)
    rms = float(np.sqrt(np.average(errors**2, weights=weights)))
    tails = (1 + _LEVELS) / 2
    sides = [np.quantile(sign * errors, tails, method="weibull").clip(0) for sign in (-1, 1)]
    student = rms * np.array([critical_t(level, len(y) - 1) for level in _LEVELS])
    distances = np.maximum(sides, student * (tails > len(y) / (len(y) + 1)))
    return RowIntervals(inflation * distances, inflation * rms, floor)
