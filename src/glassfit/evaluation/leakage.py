"""Columns that all but give the target away, and so were probably not known before it was."""

import numpy as np
from scipy import stats

from glassfit.errors import listing
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, Target

_FEWEST_ROWS, _MOST_ROWS, _MOST_BINS = 20, 5_000, 50
_GIVEAWAY = 0.95
_MOST_COLUMNS_IN_A_SUM = 5


def leak_warnings(table: Table, target: Target, y: Floats) -> list[str]:
    """Name single columns that account for 95% of the target, and a few that add up to it."""
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    values, y, columns = table.values(rows), y[rows], table.schema.columns
    if len(y) < _FEWEST_ROWS or not np.ptp(y):
        return []
    outcomes = (
        (y[:, None] == np.unique(y)).astype(float) if isinstance(target, Classes) else y[:, None]
    )
    advice = "would not be known when a prediction is needed, leave it out."
    single = [
        column.name
        for column, cells in zip(columns, values.T, strict=True)
        if _share_accounted_for(column, cells, outcomes) >= _GIVEAWAY
    ]
    if single:
        each = "Each of " * (len(single) > 1)
        return [
            f"{each}{listing(single)} alone all but gives away {target.name!r}. If such a column "
            f"{advice}"
        ]
    usable = [
        j
        for j, column in enumerate(columns)
        if isinstance(column, Numeric) and not (column.gaps or column.constant)
    ]
    if summands := _summands(values[:, usable], y):
        names = listing(columns[usable[j]].name for j in summands)
        return [f"{names} together give away {target.name!r} exactly. If such a column {advice}"]
    return []


def _share_accounted_for(column: Column, cells: Floats, outcomes: Floats) -> float:
    """Return the leave-one-out R² of the means by level or bin, or the ranks' if more."""
    known, by_rank = ~np.isnan(cells), 0.0
    if isinstance(column, Numeric):
        ranks = stats.rankdata(np.where(known, cells, np.inf))
        if outcomes.shape[1] == 1 and np.ptp(ranks):
            by_rank = np.corrcoef(ranks, stats.rankdata(outcomes[:, 0]))[0, 1] ** 2
        cells = np.where(known, ranks * min(_MOST_BINS, len(cells) // 5) // (len(cells) + 1), -1)
    _, group, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    centred = outcomes - outcomes.mean(axis=0)
    sums = np.column_stack([np.bincount(group, outcome) for outcome in centred.T])
    others = (sums[group] - centred) / np.maximum(sizes[group] - 1, 1)[:, None]
    return float(max(by_rank, 1 - np.sum((centred - others) ** 2) / np.sum(centred**2)))


def _summands(values: Floats, y: Floats) -> list[int]:
    """Return the few columns of which the target is an exact linear function, if there are any."""
    if not 0 < values.shape[1] <= min(200, len(y) // 3):
        return []
    centred, target = values - np.nanmean(values, axis=0), (y - y.mean()) / y.std()
    design = np.nan_to_num(centred) / np.where(
        np.nanstd(values, axis=0) > 0, np.nanstd(values, axis=0), 1
    )
    slopes = np.linalg.lstsq(design, target)[0]
    used = np.flatnonzero(np.abs(slopes) > 1e-3).tolist()
    exact = np.mean((target - design @ slopes) ** 2) < 1e-8
    return used if exact and len(used) <= _MOST_COLUMNS_IN_A_SUM else []
