"""Row order and repeated rows, so that a fit does not depend on how the table was put together."""

import numpy as np

from glassfit.numerics.arrays import Floats, Ints

# A table is crowded if it has at most so many kinds of row, with so many rows of each.
_MOST_KINDS_OF_ROW, _CROWDED = 32, 4


def canonical_order(values: Floats, y: Floats) -> Ints:
    """Return the order that sorts rows by each column in turn, then by the target.

    It is the same whatever order the rows came in and whatever their units, so a seeded step that
    follows it is too.
    """
    return np.lexsort((y, *values.T[::-1]))


def copy_groups(rows: Floats) -> Ints:
    """Number the runs of equal rows in a sorted matrix from 0. A gap equals a gap."""
    before, after = rows[:-1], rows[1:]
    differs = ((before != after) & ~(np.isnan(before) & np.isnan(after))).any(axis=1)
    return np.concatenate([[0], np.cumsum(differs)])


def distinct_ids(values: Floats) -> Ints:
    """Number the distinct rows in sorted order, and return each row's number."""
    order = np.lexsort(values.T[::-1])
    return copy_groups(values[order])[order.argsort()]


def copy_ids(values: Floats, y: Floats) -> Ints:
    """Number the separate observations in canonical order, and return each row's number.

    A copied row looks like a second measurement that agreed exactly, which persuades a flexible
    model that there is no noise, so copies are one observation. But a table of few distinct values
    repeats rows by chance, and there the counts are the data. A whole table repeated is still
    undone, unless it is crowded with a few kinds of row.
    """
    order = canonical_order(values, y)
    values = values[order]
    ids = copy_groups(np.column_stack([values, y[order]]))
    _, first, counts = np.unique(ids, return_index=True, return_counts=True)
    repetition = np.gcd.reduce(counts)
    if copy_groups(values)[-1] < min(_MOST_KINDS_OF_ROW, len(y) // _CROWDED):
        ids = np.arange(len(y))
    elif _repeat_by_chance(counts // repetition - 1, values[first], y[order][first]):
        ids = np.arange(len(y)) // repetition
    return ids[order.argsort()]


def _repeat_by_chance(extra: Ints, values: Floats, y: Floats) -> bool:
    """Judge from the distinct rows, sorted, and how many `extra` times each occurs."""
    if not extra.any():
        return False
    same_columns = copy_groups(values)
    if extra[np.bincount(same_columns)[same_columns] > 1].sum() > extra.sum() / 4:
        return True  # rows with the same columns also disagree, so they are real replicates
    if values.shape[1] > 1 and any(len(np.unique(cells)) > 0.8 * len(y) for cells in values.T):
        return False  # a column that nearly identifies the row does not repeat by chance
    # Pasting makes two or three of a row; chance makes uneven heaps.
    heaped = extra.max() >= 3 and extra.sum() > len(extra) / 3
    # Where nearly every row has one target, as with a rare event, agreeing is no sign of copying.
    alike = np.unique(y, return_counts=True)[1].max() > 0.8 * len(y)
    return bool(heaped or alike)


def assign_folds(values: Floats, y: Floats, folds: int, *, by_class: bool = False) -> Ints:
    """Deal the rows into folds at random, the same way in any order, with copies kept together.

    With `by_class`, each class of y is spread evenly over the folds, whatever it is called.
    """
    ids = copy_ids(values, y)
    turn = np.random.default_rng(0).permutation(ids.max() + 1)
    if by_class:
        _, first, classes = np.unique(
            y[np.unique(ids, return_index=True)[1]], return_index=True, return_inverse=True
        )
        turn = np.lexsort((turn, first[classes])).argsort()
    return (turn % folds)[ids]


def without_copies(values: Floats, y: Floats) -> Ints:
    """Return the position of one row for each separate observation, in canonical order."""
    return np.unique(copy_ids(values, y), return_index=True)[1]
