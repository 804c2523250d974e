"""The lift and calibration tables: held-out rows in ten bins of their predictions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from glassfit.evaluation.predictions import LEVEL, ClassPredictions, Predictions
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t

_BINS = 10


class Bins:
    """Rows in bins of about equal weight, lowest predictions first. Ties are never divided."""

    def __init__(self, predicted: Floats, shares: Floats) -> None:
        values, ranks = np.unique(predicted, return_inverse=True)
        weights = np.bincount(ranks, shares)
        # The tiny shift keeps a row that lies exactly on an edge from moving with rounding error.
        deciles = np.minimum((np.cumsum(weights) - weights / 2 + 1e-9) * _BINS, _BINS - 1) // 1
        used = np.unique(deciles[weights > 0])
        of_value = np.searchsorted(used, deciles).clip(max=len(used) - 1)
        starts = np.searchsorted(of_value, np.arange(len(used) + 1))
        self.numbers, self.shares = of_value[ranks], shares
        self.lowest, self.highest = values[starts[:-1]], values[starts[1:] - 1]
        self.totals = np.bincount(self.numbers, shares)

    def sums(self, values: Floats) -> Floats:
        """Return each bin's part of the weighted mean of all the rows."""
        return np.bincount(self.numbers, self.shares * values).astype(float)

    def means(self, values: Floats) -> Floats:
        """Return each bin's weighted mean."""
        return self.sums(values) / self.totals


def calibration_table(held_out: Predictions) -> pd.DataFrame:
    """Return each bin's mean prediction and mean actual value, with an interval for the latter."""

    def table(bins: Bins, predicted: Floats, actual: Floats) -> pd.DataFrame:
        result = _bin_table(bins, predicted, actual)
        means = result["mean_actual"].to_numpy()
        deviations = actual - means[bins.numbers]
        inflation = held_out.design_effect(bins.shares * deviations)
        count = bins.totals**2 / bins.sums(bins.shares) / inflation
        if isinstance(held_out, ClassPredictions):  # Jeffreys's interval
            low, high = stats.beta.interval(LEVEL, count * means + 0.5, count * (1 - means) + 0.5)
            return result.assign(lower=np.minimum(low, means), upper=np.maximum(high, means))
        freedom = np.where(count >= 2, count - 1, np.nan)
        errors = np.sqrt(inflation * bins.sums(bins.shares * deviations**2) * count / freedom)
        half = errors / bins.totals * [critical_t(LEVEL, each) for each in freedom]
        return result.assign(lower=means - half, upper=means + half)

    return _for_each_output(held_out, table)


def lift_table(held_out: Predictions) -> pd.DataFrame:
    """Return each bin's actual mean relative to the overall mean, highest predictions first."""

    def table(bins: Bins, predicted: Floats, actual: Floats) -> pd.DataFrame:
        result = _bin_table(bins, predicted, actual)[::-1]
        parts, shares = bins.sums(actual)[::-1], bins.totals[::-1]
        # A ratio to the mean says nothing if the target can be negative.
        gains = parts / (parts.sum() if actual.min() >= 0 and parts.any() else np.nan)
        return result.assign(
            lift=gains / shares,
            cumulative_share=shares.cumsum(),
            cumulative_gain=gains.cumsum(),
            cumulative_lift=gains.cumsum() / shares.cumsum(),
        )

    return _for_each_output(held_out, table)


def _bin_table(bins: Bins, predicted: Floats, actual: Floats) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "rows": np.bincount(bins.numbers),
            "lowest": bins.lowest,
            "highest": bins.highest,
            "mean_prediction": bins.means(predicted),
            "mean_actual": bins.means(actual),
        }
    )


def _for_each_output(
    held_out: Predictions, table: Callable[[Bins, Floats, Floats], pd.DataFrame]
) -> pd.DataFrame:
    """Make the table of the target or of the positive class, or else one for each class."""

    def numbered(predicted: Floats, actual: Floats, shares: Floats) -> pd.DataFrame:
        result = table(Bins(predicted, shares), predicted, actual)
        return result.set_axis(pd.RangeIndex(1, len(result) + 1, name="bin"))

    if not isinstance(held_out, ClassPredictions):
        rates = held_out.per_unit_of_exposure()
        return numbered(rates.prediction, rates.actual, rates.shares)
    tables = [numbered(*held_out.one_class(k), held_out.shares) for k in held_out.scored_classes]
    if len(tables) == 1:
        return tables[0]
    return pd.concat(tables, keys=list(held_out.classes.shown), names=["class"])
