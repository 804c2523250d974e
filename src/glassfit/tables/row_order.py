"""Row order and duplicate rows, so that a fit does not depend on how the table was assembled."""

import numpy as np

from glassfit.numerics.arrays import Floats, Ints

# A table is treated as counts if it has at most this many distinct combinations of column values,
# with at least this many rows for each on average.
_MAX_COMBINATIONS, _MIN_ROWS_EACH = 32, 4


def canonical_order(values: Floats, y: Floats) -> Ints:
    """Return the order that sorts the rows by each column in turn, then by the target.

    The sorted rows do not depend on the original order or on the units, so neither does a seeded
    random step that is applied to them.
    """
    return np.lexsort((y, *values.T[::-1]))


def duplicate_groups(rows: Floats) -> Ints:
    """Number the runs of equal rows in a sorted matrix, from 0. Missing values count as equal."""
    before, after = rows[:-1], rows[1:]
    differs = ((before != after) & ~(np.isnan(before) & np.isnan(after))).any(axis=1)
    return np.concatenate([[0], np.cumsum(differs)])


def distinct_ids(values: Floats) -> Ints:
    """Number the distinct rows in sorted order, and return each row's number."""
    order = np.lexsort(values.T[::-1])
    return duplicate_groups(values[order])[order.argsort()]


def observation_ids(values: Floats, y: Floats) -> Ints:
    """Number the independent observations in canonical order, and return each row's number.

    A duplicate row looks like a second measurement that agrees exactly, so a flexible model would
    conclude that there is no noise. Duplicates therefore count as one observation. But a table with
    few distinct values has equal rows by chance, and then each row is an observation. Even so, a
    table that was repeated as a whole counts once, unless it has very few distinct rows.
    """
    order = canonical_order(values, y)
    values = values[order]
    ids = duplicate_groups(np.column_stack([values, y[order]]))
    _, first, counts = np.unique(ids, return_index=True, return_counts=True)
    repetition = np.gcd.reduce(counts)
    if duplicate_groups(values)[-1] < min(_MAX_COMBINATIONS, len(y) // _MIN_ROWS_EACH):
        ids = np.arange(len(y))
    elif _repeat_by_chance(counts // repetition - 1, values[first], y[order][first]):
        ids = np.arange(len(y)) // repetition
    return ids[order.argsort()]


def _repeat_by_chance(extra: Ints, values: Floats, y: Floats) -> bool:
    """Decide from the sorted distinct rows, and the number of `extra` times that each occurs."""
    if not extra.any():
        return False
    same_columns = duplicate_groups(values)
    if extra[np.bincount(same_columns)[same_columns] > 1].sum() > extra.sum() / 4:
        return True  # equal column values also occur with different targets: these are replicates
    if values.shape[1] > 1 and any(len(np.unique(cells)) > 0.8 * len(y) for cells in values.T):
        return False  # a column with nearly unique values does not repeat by chance
    # Accidental duplication gives two or three of a row. Chance gives larger, uneven counts.
    uneven = extra.max() >= 3 and extra.sum() > len(extra) / 3
    # If nearly all rows have the same target, as with a rare event, equal targets prove nothing.
    alike = np.unique(y, return_counts=True)[1].max() > 0.8 * len(y)
    return bool(uneven or alike)


def without_duplicates(values: Floats, y: Floats) -> Ints:
    """Return the position of one row for each independent observation, in canonical order."""
    return np.unique(observation_ids(values, y), return_index=True)[1]
