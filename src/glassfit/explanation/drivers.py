"""Which columns move a model's predictions most, which way, and how surely."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation, interval_factor
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.target import Classes

_BINS = 5
_MOST_CLASSES_TRACED = 12
# A trend is called steady if it turns back by less than this part of its whole change.
_TURN = 0.25


@dataclass(frozen=True)
class Driver:
    """How far a column's contribution strays from its median, its 95% margin or NaN, which way."""

    name: str
    size: float
    margin: float
    direction: str
    reference: str


def find_drivers(
    model: Estimator[Any], rows: pd.DataFrame, explanation: Explanation, most: int
) -> list[Driver]:
    """Describe the columns that contribute most to `explanation`, which is of `rows`."""
    table, target = model._fitted.schema.code(rows, type(model).__name__), model._fitted.target
    # A column that is nearly always missing adds the same to nearly every row, and drives nothing.
    sizes = (explanation.contributions - explanation.contributions.median()).abs().mean()
    margins = pd.Series(np.nan, sizes.index)
    if explanation.contributions_std is not None:
        margins = (
            interval_factor(0.95, explanation.degrees_of_freedom)
            * explanation.contributions_std.mean()
        )
    # With more than two classes there is no one direction, so each class is traced.
    by_class = {}
    if isinstance(target, Classes) and len(target.labels) > 2:
        for k in np.argsort(target.shares)[::-1][:_MOST_CLASSES_TRACED]:
            by_class[str(target.labels[k])] = model.explain(
                rows, uncertainty=False, target_class=target.labels[k]
            ).contributions

    drivers, values, reference = [], table.values(), model._reference()
    for name in sizes[sizes > 0].sort_values(ascending=False, kind="stable").index[:most]:
        j = table.schema.used.index(name)
        column, groups = table.schema.columns[j], _groups(table.schema.columns[j], values[:, j])
        amounts = {label: each[name] for label, each in by_class.items()} or {
            "": explanation.contributions[name]
        }
        means = (
            pd.DataFrame({label: each.to_numpy() for label, each in amounts.items()})
            .groupby(groups)
            .mean()
        )
        direction = _direction(column, means) + ", but that is unsure" * bool(
            margins[name] > 2 * sizes[name]
        )
        drivers.append(
            Driver(
                str(name),
                sizes[name],
                margins[name],
                direction,
                describe_cell(column, reference[j]),
            )
        )
    return drivers


def _groups(column: Column, cells: Floats) -> Floats:
    """Return for each row its level, or a typical value of its fifth of the column."""
    if isinstance(column, Categorical):
        return np.where(cells < 0, np.nan, cells)
    series = pd.Series(cells)
    if series.nunique() <= _BINS:
        return cells
    fifths = (series.rank(pct=True) * _BINS).clip(upper=_BINS - 1) // 1
    return series.groupby(fifths).transform("quantile", 0.5, interpolation="lower").to_numpy()


def _direction(column: Column, means: pd.DataFrame) -> str:
    """Put the mean contributions by group, for one output or for each class, into words."""
    if len(means) < 2 or not np.ptp(means.to_numpy(), axis=0).any():
        return "these rows show no direction"
    names = [describe_cell(column, cell) for cell in means.index]
    ordered = isinstance(column, Numeric) and len(means) > 2
    low, high = (
        ("earlier", "later")
        if isinstance(column, Numeric) and "date" in column.unit
        else ("lower", "higher")
    )
    if means.shape[1] > 1:
        centred = means - means.mean()
        if ordered:
            change = means.iloc[-1] - means.iloc[0]
            return f"{high} values point to {change.idxmax()}, {low} ones to {change.idxmin()}"
        group, label = np.unravel_index(centred.to_numpy().argmax(), centred.shape)
        return f"{names[group]} points to {means.columns[int(label)]}"
    effect = means.to_numpy()[:, 0]
    if not ordered:
        return f"highest for {names[effect.argmax()]}, lowest for {names[effect.argmin()]}"
    steps = np.diff(effect)
    rises, falls = steps[steps > 0].sum(), -steps[steps < 0].sum()
    if min(rises, falls) <= _TURN * max(rises, falls):
        return f"{high} values {'raise' if rises > falls else 'lower'} the prediction"
    return (
        f"goes both ways: highest near {names[effect.argmax()]}, lowest near "
        f"{names[effect.argmin()]}"
    )
