"""Each column's share of the variation in a model's explanations, without the training rows.

The explained rows are made up: every column has its training distribution, independently of the
others. For an additive model, that gives the same result as the training rows would.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Request
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.quantiles import quantiles_of
from glassfit.tables.schema import Schema, batches
from glassfit.tables.target import Classes, Target

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator

# From coded rows and a class's position, to their outputs and contributions.
Explain: TypeAlias = Callable[[Floats, int | None], tuple[Floats, Floats]]

_ROWS, _ROWS_IF_SLOW, _MOST_CLASSES = 512, 128, 12


def model_importances(model: "Estimator[Any]") -> Floats:
    """Return the `feature_importances_` of a fitted model."""
    fitted, reference = model._fitted, model._reference()

    def explain(values: Floats, target_class: int | None) -> tuple[Floats, Floats]:
        request = Request(reference, "none", target_class)
        cuts = batches(len(values), model._batch_rows())
        parts = [model._breakdown(values[rows].copy(order="F"), request) for rows in cuts]
        return np.hstack([p.output for p in parts]), np.vstack([p.contributions for p in parts])

    rows = _typical_rows(fitted.schema, _quantiles(model), fitted.rows, model._holds_training_rows)
    explained = model._explained_columns()
    return _importance_shares(explain, rows, explained, reference, fitted.schema, fitted.target)


def _quantiles(model: "Estimator[Any]") -> Floats:
    """Return the training columns' quantiles, which a file from version 0.1 does not have."""
    if (saved := model._fitted.quantiles) is not None:
        return saved
    if (values := model._training_values()) is not None:
        return quantiles_of(values)
    if any(isinstance(column, Numeric) for column in model._fitted.schema.columns):
        raise AttributeError(
            "This model has no feature_importances_, because the release that saved it did not "
            "keep the distributions of the columns. Fit it again, or use the mean absolute "
            "values of explain(X).contributions."
        )
    return np.zeros((1, len(model._fitted.schema.columns)))


def _typical_rows(schema: Schema, quantiles: Floats, training_rows: int, slow: bool) -> Floats:
    """Return coded rows in which each column has its training distribution.

    A model that is `slow` to explain gets fewer rows.
    """
    count = _ROWS_IF_SLOW if slow else _ROWS
    shares, rng = (np.arange(count) + 0.5) / count, np.random.default_rng(0)
    columns = []
    for j, column in enumerate(schema.columns):
        columns.append(rng.permutation(_values_at(shares, column, quantiles[:, j], training_rows)))
    return np.column_stack(columns) if columns else np.zeros((count, 0))


def _values_at(shares: Floats, column: Column, quantiles: Floats, rows: int) -> Floats:
    if isinstance(column, Categorical):
        return np.searchsorted(np.cumsum(column.shares)[:-1], shares).astype(float)
    known = 1 - column.gaps / rows
    values, among_known = np.full(len(shares), np.nan), shares[shares < known] / known
    values[: len(among_known)] = quantiles[(among_known * len(quantiles)).astype(np.int64)]
    return values


def _importance_shares(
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
