"""Row order and repeated rows, so that a fit does not depend on how the table was put together."""

import numpy as np

from glassfit.numerics.arrays import Floats, Ints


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


def copy_ids(values: Floats, y: Floats) -> Ints:
    """Number the distinct rows in canonical order, and return each row's number."""
    order = canonical_order(values, y)
    ids = np.empty(len(y), dtype=np.int64)
    ids[order] = copy_groups(np.column_stack([values, y])[order])
    return ids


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
    """Return the positions of the rows, in canonical order, that count as separate observations.

    A copied row looks like a second measurement that agreed exactly, which persuades a flexible
    model that there is no noise. But a table of few distinct values repeats rows by chance, and
    there the counts are the data. Chance shows itself in that rows with the same columns also
    disagree about the target. Where they do, only a repetition of the whole table is undone.
    """
    order = canonical_order(values, y)
    values, y = values[order], y[order]
    _, first, counts = np.unique(
        copy_groups(np.column_stack([values, y])), return_index=True, return_counts=True
    )
    counts //= np.gcd.reduce(counts)
    same_columns = copy_groups(values)[first]
    disputed = np.bincount(same_columns)[same_columns] > 1
    by_chance = (counts - 1)[disputed].sum() > (counts - 1).sum() / 4
    return order[np.repeat(first, counts) if by_chance else first]
