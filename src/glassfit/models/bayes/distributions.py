"""One column's distribution within each class, and the evidence that a cell gives."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric

# A value further than this many training ranges counts as this far, so that its square is finite.
_FARTHEST = 1e6


@dataclass(frozen=True)
class Normal:
    """Each class's mean and deviation, measured from the column's mean in training ranges."""

    saved_name = "Normal"

    means: Floats
    deviations: Floats

    def __post_init__(self) -> None:
        finite = np.isfinite(self.means).all() and np.isfinite(self.deviations).all()
        if not (finite and self.means.shape == self.deviations.shape and self.deviations.min() > 0):
            raise ValueError("a class's mean or deviation is impossible")

    def kurtosis(self, column: Numeric, cells: Floats, classes: Ints) -> float:
        """Return that of the training cells, each standardised within its class."""
        places = (cells - column.mean) / (column.high - column.low)
        squares = ((places - self.means[classes]) / self.deviations[classes]) ** 2
        return float(np.mean(squares[~np.isnan(cells)] ** 2))


@dataclass(frozen=True)
class Shares:
    """Levels × classes: the smoothed part of each class's rows that has each level."""

    saved_name = "Shares"

    table: Floats

    def __post_init__(self) -> None:
        if not (self.table.ndim == 2 and self.table.min() > 0 and self.table.max() <= 1):
            raise ValueError("a level's share is impossible")


Distribution: TypeAlias = Normal | Shares | None


@dataclass(frozen=True)
class Likelihood:
    """The distribution of a column's `values`, and for a number that of having `gaps` (no, yes).

    A number whose values are `Shares` has two, its lowest and its highest. None tells nothing.
    """

    saved_name = "Likelihood"

    values: Distribution = None
    gaps: Shares | None = None

    def evidence(self, column: Column, cells: Floats, priors: Floats) -> Floats:
        """Return cells × classes of log P(cell | class) − log P(cell)."""
        result = np.zeros((len(cells), len(priors)))
        if isinstance(column, Categorical):
            if isinstance(self.values, Shares):
                table = _against_all(np.log(self.values.table), priors)
                # UNSEEN, being −1, picks the average in the last line.
                result = np.vstack([table, column.shares @ table])[cells.astype(np.int64)]
            return result
        known, span = ~np.isnan(cells), column.high - column.low
        if isinstance(self.values, Normal):
            reach = _FARTHEST * span
            place = (cells[known, None] - column.mean).clip(-reach, reach) / span
            z = (place - self.values.means) / self.values.deviations
            result[known] = _against_all(-0.5 * z**2 - np.log(self.values.deviations), priors)
        elif isinstance(self.values, Shares):
            low, high = _against_all(np.log(self.values.table), priors)
            place = (cells[known, None].clip(column.low, column.high) - column.low) / span
            result[known] = low + place * (high - low)
        if self.gaps is not None:
            result += _against_all(np.log(self.gaps.table), priors)[(~known).astype(np.int64)]
        return result


def _against_all(logs: Floats, priors: Floats) -> Floats:
    logs = logs - logs.max(axis=1, keepdims=True)
    return logs - np.log(np.exp(logs) @ priors)[:, None]


def fit_likelihood(
    column: Column, cells: Floats, classes: Ints, priors: Floats, smoothing: float, two_levels: bool
) -> Likelihood:
    """Describe a column; with `two_levels`, a number of two values is taken as a category."""
    added = np.full(len(priors), smoothing)
    if isinstance(column, Categorical):
        return Likelihood(_shares(cells, len(column.levels), classes, added))
    known = ~np.isnan(cells)
    # Equal additions would make a stray gap look like evidence for the rarest class.
    gaps = _shares(~known, 2, classes, added * len(priors) * priors) if column.gaps else None
    cells, classes = cells[known], classes[known]
    if column.constant:
        return Likelihood(None, gaps)
    if two_levels and ((cells == column.low) | (cells == column.high)).all():
        return Likelihood(_shares(cells == column.high, 2, classes, added), gaps)
    return Likelihood(_normal(column, cells, classes, len(priors)), gaps)


def _shares(levels: Floats | Bools, count: int, classes: Ints, added: Floats) -> Shares:
    pairs = levels.astype(np.int64) * len(added) + classes
    table = np.bincount(pairs, minlength=count * len(added)).reshape(count, -1) + added
    return Shares(table / table.sum(axis=0))


def _normal(column: Numeric, cells: Floats, classes: Ints, count: int) -> Normal:
    places = (cells - column.mean) / (column.high - column.low)
    overall = places.std()
    means, deviations = np.full(count, places.mean()), np.full(count, overall)
    for k in np.flatnonzero(np.bincount(classes)):
        own = places[classes == k]
        # A few different values cannot show that a class is far narrower than the column.
        means[k], deviations[k] = own.mean(), max(own.std(), overall / (2 * len(pd.unique(own))))
    return Normal(means, deviations)
