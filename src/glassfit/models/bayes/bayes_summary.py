"""The summary of naive Bayes: each column's distribution within each class."""

from collections.abc import Iterator

import numpy as np

from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import counted
from glassfit.models.bayes.bayes_fit import NaiveBayesState
from glassfit.models.bayes.distributions import Normal, Proportions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, Column, Level, Numeric, describe_cell
from glassfit.tables.formatting import format_number

_MAX_CLASSES_SHOWN, _MAX_LEVELS_SHOWN = 8, 12


def bayes_blocks(
    state: NaiveBayesState, columns: tuple[Column, ...], labels: tuple[Level, ...]
) -> list[Block]:
    """Return a table for the numeric columns, a table for the levels, and the assumptions."""
    shown = np.sort(np.argsort(-state.priors, kind="stable")[:_MAX_CLASSES_SHOWN])
    numbers: list[tuple[str, ...]] = []
    levels: list[tuple[str | float, ...]] = []
    for column, each in zip(columns, state.likelihoods, strict=True):
        if isinstance(column, Numeric) and isinstance(each.values, Normal):
            numbers.append((str(column.name), *_mean_and_std(column, each.values, shown)))
        elif isinstance(each.values, Proportions):
            levels += _level_rows(column, each.values.table[:, shown])
        if each.gaps:
            levels.append((f"{column.name} is missing", *each.gaps.table[1, shown].tolist()))
    header = ("", *(str(labels[k]) for k in shown))
    which = f"the {len(shown)} commonest classes" if len(shown) < len(labels) else "each class"
    tables = (("Mean ± standard deviation", numbers), ("Smoothed proportion of rows", levels))
    grids = [Grid(f"{title} in {which}", header, tuple(rows)) for title, rows in tables if rows]
    note = Note(
        "Naive Bayes assumes that the columns are independent within each class. Correlated "
        "columns make its probabilities overconfident. Here the variance of the total evidence is "
        f"{state.overlap:.2f} times what it would be with independent columns. A missing number is "
        "not filled in: only the fact that it is missing can count as evidence."
    )
    return [*grids, note]


def _mean_and_std(column: Numeric, normal: Normal, shown: Ints) -> Iterator[str]:
    span, unit = column.high - column.low, "" if column.unit == "number" else " days"
    for mean, std in zip(span * normal.means[shown], span * normal.deviations[shown], strict=True):
        yield f"{describe_cell(column, column.mean + mean)} ± {format_number(std, 3)}{unit}"


def _level_rows(column: Column, table: Floats) -> Iterator[tuple[str | float, ...]]:
    """Yield a row for each of the commonest levels, and one for all the others together."""
    if isinstance(column, Categorical):
        labels, order = column.labels, np.argsort(-np.array(column.shares), kind="stable")
    else:
        labels, order = [describe_cell(column, v) for v in (column.low, column.high)], np.arange(2)
    for i in np.sort(order[:_MAX_LEVELS_SHOWN]):
        yield f"{column.name} = {labels[i]}", *table[i].tolist()
    if len(rest := order[_MAX_LEVELS_SHOWN:]):
        yield f"{column.name}: {counted(len(rest), 'other level')}", *table[rest].sum(0).tolist()
