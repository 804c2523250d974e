"""Each column's share of the variation in a model's explanations, without the training rows.

The explained rows are made up: every column has its training distribution, independently of the
others. For an additive model, that gives the same result as the training rows would.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from glassfit.errors import warn
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.schema import Schema
from glassfit.tables.target import Classes, Target

# From coded rows and a class's position, to their outputs and contributions.
Explain: TypeAlias = Callable[[Floats, int | None], tuple[Floats, Floats]]

_ROWS, _MOST_CLASSES = 512, 12


def typical_rows(schema: Schema, quantiles: Floats | None, training_rows: int) -> Floats:
    """Return coded rows in which each column has its training distribution."""
    if quantiles is None and any(isinstance(column, Numeric) for column in schema.columns):
        warn(
            "This model was saved by a release that kept only the range and the mean of each "
            "numeric column, so its feature_importances_ are rough. They overstate a column with a "
            "long tail. Fit the model again to get accurate ones."
        )
    shares, rng = (np.arange(_ROWS) + 0.5) / _ROWS, np.random.default_rng(0)
    columns = []
    for j, column in enumerate(schema.columns):
        own = None if quantiles is None else quantiles[:, j]
        columns.append(rng.permutation(_values_at(shares, column, own, training_rows)))
    return np.column_stack(columns) if columns else np.zeros((_ROWS, 0))


def _values_at(shares: Floats, column: Column, quantiles: Floats | None, rows: int) -> Floats:
    if isinstance(column, Categorical):
        return np.searchsorted(np.cumsum(column.shares)[:-1], shares).astype(float)
    known = 1 - column.gaps / rows
    values, among_known = np.full(len(shares), np.nan), shares[shares < known] / known
    if quantiles is None:
        values[: len(among_known)] = _from_range_and_mean(among_known, column)
    else:
        values[: len(among_known)] = quantiles[(among_known * len(quantiles)).astype(np.int64)]
    return values


def _from_range_and_mean(shares: Floats, column: Numeric) -> Floats:
    """Return the quantiles of a distribution with this mean that is flat on each side of it."""
    below = 0.5 if column.constant else (column.high - column.mean) / (column.high - column.low)
    return np.interp(shares, [0, below, 1], [column.low, column.mean, column.high])


def importance_shares(
    explain: Explain,
    rows: Floats,
    explained: Sequence[int],
    reference: Floats,
    schema: Schema,
    target: Target,
) -> Floats:
    """Return a share for each of the schema's `names`, or zeros if no column has an effect.

    With more than two classes, each of the commonest counts in proportion to its rows.
    """
    classes: dict[int | None, float] = {None: 1.0}
    if isinstance(target, Classes) and len(target.labels) > 2:
        commonest = np.argsort(np.negative(target.shares), kind="stable")[:_MOST_CLASSES]
        classes = {k: target.shares[k] for k in commonest.tolist()}
    sizes = np.zeros(len(schema.columns))
    for k, share in classes.items():
        output, contributions = explain(rows, k)
        effects = np.zeros(rows.shape)
        effects[:, explained] = contributions
        # A column without contributions, as GPX allows, gets the effect of removing it.
        for j in set(range(len(sizes))).difference(explained):
            without = np.where(np.arange(len(sizes)) == j, reference, rows)
            effects[:, j] = output - explain(without, k)[0]
        # A formula such as log(a - b) may have no value in some of the rows.
        table = pd.DataFrame(np.where(np.isfinite(effects), effects, np.nan))
        sizes += share * (table - table.median()).abs().mean().fillna(0).to_numpy()
    shares = dict(zip(schema.used, sizes / (sizes.sum() or 1), strict=True))
    return np.array([shares.get(name, 0.0) for name in schema.names])
