"""Target leakage: columns that predict the target so well that they were probably made from it."""

import numpy as np
from scipy import stats

from glassfit.errors import listing
from glassfit.numerics.arrays import Floats
from glassfit.numerics.sampling import random_rows
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, Target

_MIN_ROWS, _MAX_ROWS, _MAX_BINS = 20, 5_000, 50
_LEAKING_R2 = 0.95
_MAX_COLUMNS_IN_A_SUM = 5
_ADVICE = "(target leakage). If such a column is not known at the time of prediction, leave it out."


def leakage_warnings(table: Table, target: Target, y: Floats) -> list[str]:
    """Name columns that each explain 95% of the target, or a few that together give it exactly."""
    rows = random_rows(len(y), _MAX_ROWS)
    values, y, columns = table.values(rows), y[rows], table.schema.columns
    if len(y) < _MIN_ROWS or not np.ptp(y):
        return []
    outcomes = 1.0 * (y[:, None] == np.unique(y)) if isinstance(target, Classes) else y[:, None]
    single = [
        column.name
        for column, cells in zip(columns, values.T, strict=True)
        if _r_squared(column, cells, outcomes) >= _LEAKING_R2
    ]
    if single:
        names = "Each of " * (len(single) > 1) + listing(single)
        return [f"{names} alone predicts {target.name!r} almost perfectly {_ADVICE}"]
    complete = [
        j
        for j, column in enumerate(columns)
        if isinstance(column, Numeric) and not (column.gaps or column.constant)
    ]
    if terms := _exact_linear_terms(values[:, complete], y):
        names = listing(columns[complete[j]].name for j in terms)
        return [f"{names} together predict {target.name!r} exactly {_ADVICE}"]
    return []


def _r_squared(column: Column, cells: Floats, outcomes: Floats) -> float:
    """Return how well one column predicts the outcomes.

    This is the leave-one-out R² of the mean in each level or bin of the column. For a numeric
    column and a numeric target, it is the square of Spearman's correlation if that is larger.
    """
    known, spearman = ~np.isnan(cells), 0.0
    if isinstance(column, Numeric):
        ranks = stats.rankdata(np.where(known, cells, np.inf))
        if outcomes.shape[1] == 1 and np.ptp(ranks):
            spearman = np.corrcoef(ranks, stats.rankdata(outcomes[:, 0]))[0, 1]
        cells = np.where(known, ranks * min(_MAX_BINS, len(cells) // 5) // (len(cells) + 1), -1)
    _, group, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    centred = outcomes - outcomes.mean(axis=0)
    sums = np.column_stack([np.bincount(group, outcome) for outcome in centred.T])
    others = (sums[group] - centred) / np.maximum(sizes[group] - 1, 1)[:, None]
    return float(max(spearman**2, 1 - np.sum((centred - others) ** 2) / np.sum(centred**2)))


def _exact_linear_terms(values: Floats, y: Floats) -> list[int]:
    """Return the columns of which the target is an exact linear function, if they are few."""
    if not 0 < values.shape[1] <= min(200, len(y) // 3):
        return []
    scale, target = np.nanstd(values, axis=0), (y - y.mean()) / y.std()
    design = np.nan_to_num(values - np.nanmean(values, axis=0)) / np.where(scale > 0, scale, 1)
    slopes = np.linalg.lstsq(design, target)[0]
    used = np.flatnonzero(np.abs(slopes) > 1e-3).tolist()
    exact = np.mean((target - design @ slopes) ** 2) < 1e-8
    return used if exact and len(used) <= _MAX_COLUMNS_IN_A_SUM else []
