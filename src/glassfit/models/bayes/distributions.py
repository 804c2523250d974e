"""One column's distribution within each class, and the weight of evidence that a value gives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric

# A value is clipped to this many training ranges from the mean, so that its square is finite.
_MAX_RANGES = 1e6


@dataclass(frozen=True)
class Normal:
    """Each class's mean and standard deviation, on the scale of `_rescale`."""

    saved_name = "Normal"

    means: Floats
    deviations: Floats

    def __post_init__(self) -> None:
        finite = np.isfinite(self.means).all() and np.isfinite(self.deviations).all()
        if not (finite and self.means.shape == self.deviations.shape and self.deviations.min() > 0):
            raise ValueError("a class's mean or standard deviation is impossible")

    def kurtosis(self, column: Numeric, cells: Floats, classes: Ints) -> float:
        """Return the kurtosis of the training cells, each standardised within its class."""
        z = (_rescale(column, cells) - self.means[classes]) / self.deviations[classes]
        return float(np.nanmean(np.square(z * z)))


@dataclass(frozen=True)
class Proportions:
    """The smoothed proportion of each class's rows that has each level, as levels × classes."""

    saved_name = "Shares"

    table: Floats

    def __post_init__(self) -> None:
        if not (self.table.ndim == 2 and self.table.min() > 0 and self.table.max() <= 1):
            raise ValueError("a level's proportion is impossible")


@dataclass(frozen=True)
class Likelihood:
    """One column's distribution within each class. A part that is `None` gives no evidence.

    A numeric column whose `values` are `Proportions` has just two values, its lowest and its
    highest. `gaps` is the distribution of a numeric column's missing-value indicator (no, yes).
    """

    saved_name = "Likelihood"

    values: Normal | Proportions | None = None
    gaps: Proportions | None = None

    def evidence(self, column: Column, cells: Floats, priors: Floats) -> Floats:
        """Return log P(cell | class) − log P(cell), as cells × classes."""
        result, known = np.zeros((len(cells), len(priors))), ~np.isnan(cells)
        if isinstance(self.values, Proportions):
            table = _normalise(np.log(self.values.table), priors)
            if isinstance(column, Categorical):
                # An unseen level is coded as −1, so it gets the average in the last row.
                return np.vstack([table, column.shares @ table])[cells.astype(np.int64)]
            inside = cells[known, None].clip(column.low, column.high)
            fraction = (inside - column.low) / (column.high - column.low)
            result[known] = table[0] + fraction * (table[1] - table[0])
        elif self.values is not None and isinstance(column, Numeric):
            z = (_rescale(column, cells[known, None]) - self.values.means) / self.values.deviations
            result[known] = _normalise(-0.5 * z**2 - np.log(self.values.deviations), priors)
        if self.gaps is not None:
            result += _normalise(np.log(self.gaps.table), priors)[(~known).astype(np.int64)]
        return result


def _rescale(column: Numeric, cells: Floats) -> Floats:
    """Subtract the column's training mean and divide by its training range."""
    span = column.high - column.low
    return (cells - column.mean).clip(-_MAX_RANGES * span, _MAX_RANGES * span) / span


def _normalise(log_likelihoods: Floats, priors: Floats) -> Floats:
    """Subtract from each row of log P(cell | class) its log P(cell)."""
    logs = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    return logs - np.log(np.exp(logs) @ priors)[:, None]


def fit_likelihood(
    column: Column, cells: Floats, classes: Ints, priors: Floats, smoothing: float, two_valued: str
) -> Likelihood:
    """Estimate one column's distribution within each class."""
    added = np.full(len(priors), smoothing)
    if isinstance(column, Categorical):
        return Likelihood(_proportions(cells, len(column.levels), classes, added))
    known, missing = ~np.isnan(cells), None
    if column.gaps:
        # With equal pseudocounts, a single missing value would be evidence for the rarest class.
        missing = _proportions(~known, 2, classes, added * len(priors) * priors)
    cells, classes = cells[known], classes[known]
    if column.constant:
        return Likelihood(None, missing)
    if two_valued == "category" and ((cells == column.low) | (cells == column.high)).all():
        return Likelihood(_proportions(cells == column.high, 2, classes, added), missing)
    return Likelihood(_normal(_rescale(column, cells), classes, len(priors)), missing)


def _proportions(codes: Floats | Bools, levels: int, classes: Ints, added: Floats) -> Proportions:
    pairs = codes.astype(np.int64) * len(added) + classes
    table = np.bincount(pairs, minlength=levels * len(added)).reshape(levels, -1) + added
    return Proportions(table / table.sum(axis=0))


def _normal(cells: Floats, classes: Ints, class_count: int) -> Normal:
    """Fit each class. A class without any known values gets the whole column's distribution."""
    overall = cells.std()
    means, stds = np.full(class_count, cells.mean()), np.full(class_count, overall)
    for k in np.flatnonzero(np.bincount(classes)):
        own = cells[classes == k]
        # A few distinct values cannot show that a class varies far less than the whole column.
        means[k], stds[k] = own.mean(), max(own.std(), overall / (2 * len(pd.unique(own))))
    return Normal(means, stds)
