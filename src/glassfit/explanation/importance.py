"""Which columns change a model's predictions most, and in which direction."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.conversion import Name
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
    name : str or int
        The column's name in the explanation.
    columns : list
        The column, or the columns that were treated as one. The first gives the direction.
    size : float
        The standard deviation of its contributions, in which a rare but large one counts.
    direction : str
        How its value affects the prediction, in words.
    reference : str
        Its value in the reference row.
    """

    name: Name
    columns: list[Name]
    size: float
    direction: str
    reference: str


def column_importances(
    model: FittedModel,
    rows: pd.DataFrame,
    explanation: Explanation,
    top: int,
    weights: Floats | None = None,
    groups: Mapping[Name, list[Name]] | None = None,
) -> list[Importance]:
    """Describe the `top` columns of the `explanation` of `rows`, the most important first.

    `weights` say how much each row counts, and `groups` are those of the explanation.
    """
    own = explanation.contributions
    shares = np.isfinite(own.to_numpy(float)).all(axis=1) * (1.0 if weights is None else weights)
    sizes = pd.Series(_spreads(own.to_numpy(float)[shares > 0], shares[shares > 0]), own.columns)
    by_class = _contributions_by_class(model, rows)
    if not by_class and model.output().scale == "target" != model.output().own:
        # In the target's units, a contribution also grows with the row's other columns, which can
        # hide or reverse the direction of a column that is correlated with them.
        on_link = model.estimator.explain(rows, uncertainty=False, scale="link")
        by_class = {"": on_link.contributions}
    values, reference = model.code(rows).values(), model.reference_row()
    output = "probability" if isinstance(model.target, Classes) else "prediction"

    importances = []
    for name in sizes[sizes > 0].sort_values(ascending=False, kind="stable").index[:top]:
        members = (groups or {}).get(name, [name])
        j = model.schema.used.index(members[0])
        column, effects = model.schema.columns[j], {}
        for label, each in (by_class or {"": own[[]]}).items():
            # A model's own explanation may lack a column that only changes the others' effects.
            present = [member for member in members if member in each]
            effects[label] = (each[present].sum(axis=1) if present else own[name]).to_numpy()
        bins = _bins(column, values[:, j])
        totals = pd.DataFrame(effects).mul(shares, axis=0).groupby(bins).sum(min_count=1)
        means = totals.div(pd.Series(shares).groupby(bins).sum(), axis=0).dropna()
        direction, origin = _direction(column, means, output), describe_cell(column, reference[j])
        if j == model.exposure:
            direction = "the prediction is proportional to it (the exposure)"
        importances.append(Importance(name, members, sizes[name], direction, origin))
    return importances


def _spreads(contributions: Floats, shares: Floats) -> Floats:
    """Return each column's standard deviation. One that adds the same to every row has none."""
    if not len(shares):
        return np.zeros(contributions.shape[1])
    shifted = contributions - contributions[0]
    centred = shifted - np.average(shifted, axis=0, weights=shares)
    return np.sqrt(np.average(centred**2, axis=0, weights=shares))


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
    # A value that most rows have, such as zero, is a bin of its own, and the rest are halved.
    usual = series.eq(series.median())
    usual &= usual.mean() > 0.5
    count = 2 if usual.any() else _BINS
    quintiles = (series.mask(usual).rank(pct=True) * count).clip(upper=count - 1) // 1
    quintiles = quintiles.mask(usual, -1)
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
