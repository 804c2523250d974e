"""Which columns change a model's predictions most, in which direction, and with what certainty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation, interval_factor
from glassfit.core.fitted_model import FittedModel
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.target import Classes

_BINS = 5
_MAX_CLASSES = 12
# An effect is described as monotone if it reverses by at most this fraction of its main movement.
_MAX_REVERSAL = 0.25


@dataclass(frozen=True)
class Importance:
    """How much one column matters.

    Attributes
    ----------
    name : str
        The column's name.
    size : float
        The mean absolute deviation of its contributions from their median.
    margin : float
        The mean half-width of the contributions' 95% intervals, or NaN if the model has none.
    direction : str
        How its value affects the prediction, in words.
    reference : str
        Its value in the reference row.
    """

    name: str
    size: float
    margin: float
    direction: str
    reference: str


def column_importances(
    model: FittedModel, rows: pd.DataFrame, explanation: Explanation, top: int
) -> list[Importance]:
    """Describe the `top` columns of the `explanation` of `rows`, the most important first."""
    contributions, std = explanation.contributions, explanation.contributions_std
    # Centred, because a column that adds the same to nearly every row tells no rows apart.
    sizes = (contributions - contributions.median()).abs().mean()
    factor = interval_factor(0.95, explanation.degrees_of_freedom)
    margins = pd.Series(np.nan, sizes.index) if std is None else factor * std.mean()
    if model.converts_scale:
        # In the target's units, a contribution also grows with the row's other columns, which can
        # hide or reverse the direction of a column that is correlated with them.
        contributions = model.estimator.explain(rows, uncertainty=False, scale="link").contributions
    by_class = _contributions_by_class(model, rows) or {"": contributions}
    values, reference = model.code(rows).values(), model.reference_row()
    output = "probability" if isinstance(model.target, Classes) else "prediction"

    importances = []
    for name in sizes[sizes > 0].sort_values(ascending=False, kind="stable").index[:top]:
        j = model.schema.used.index(name)
        column, size, margin = model.schema.columns[j], sizes[name], margins[name]
        effects = pd.DataFrame({label: each[name].to_numpy() for label, each in by_class.items()})
        direction = _direction(column, effects.groupby(_bins(column, values[:, j])).mean(), output)
        if margin > 2 * size:
            direction += ", but this is uncertain for a single row"
        reference_value = describe_cell(column, reference[j])
        importances.append(Importance(str(name), size, margin, direction, reference_value))
    return importances


def _contributions_by_class(model: FittedModel, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Explain each of the commonest classes, if there are more than two and so no one direction."""
    target, explain = model.target, model.estimator.explain
    if not isinstance(target, Classes) or len(target.labels) == 2:
        return {}
    labels = [target.shown[k] for k in np.argsort(target.shares)[::-1][:_MAX_CLASSES]]
    return {str(k): explain(rows, uncertainty=False, target_class=k).contributions for k in labels}


def _bins(column: Column, cells: Floats) -> Floats:
    """Return each row's level or, for a numeric column, the median of its quintile."""
    if isinstance(column, Categorical):
        return np.where(cells < 0, np.nan, cells)
    series = pd.Series(cells)
    if series.nunique() <= _BINS:
        return cells
    quintiles = (series.rank(pct=True) * _BINS).clip(upper=_BINS - 1) // 1
    return series.groupby(quintiles).transform("quantile", 0.5, interpolation="lower").to_numpy()


def _direction(column: Column, means: pd.DataFrame, output: str) -> str:
    """Describe the mean contribution in each bin (rows), for one output or each class (columns)."""
    if len(means) < 2 or not np.ptp(means.to_numpy(), axis=0).any():
        return "these rows show no direction"
    names = [describe_cell(column, cell) for cell in means.index]
    if isinstance(column, Categorical):
        names = [f"“{name}”" for name in names]
    ordered = isinstance(column, Numeric) and len(means) > 2
    dates = isinstance(column, Numeric) and "date" in column.unit
    low, high = ("earlier dates", "later dates") if dates else ("lower values", "higher values")
    if means.shape[1] > 1:
        if ordered:
            change = means.iloc[-1] - means.iloc[0]
            return f"{high} point to “{change.idxmax()}”, and {low} to “{change.idxmin()}”"
        group, label = np.unravel_index((means - means.mean()).to_numpy().argmax(), means.shape)
        return f"{names[group]} points to “{means.columns[int(label)]}”"
    effect = means.to_numpy()[:, 0]
    highest, lowest = names[effect.argmax()], names[effect.argmin()]
    if not ordered:
        return f"the {output} is highest for {highest} and lowest for {lowest}"
    steps = np.diff(effect)
    rises, falls = steps[steps > 0].sum(), -steps[steps < 0].sum()
    if min(rises, falls) <= _MAX_REVERSAL * max(rises, falls):
        return f"{high} {'raise' if rises > falls else 'lower'} the {output}"
    return f"the {output} is highest near {highest} and lowest near {lowest} (a non-linear effect)"
