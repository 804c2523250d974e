"""A model's drivers: the columns that move its predictions most and help on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel
from glassfit.errors import counted
from glassfit.evaluation.driver_curves import DriverCurves, reader_scale
from glassfit.evaluation.scores import rows_to_score, sample_rows
from glassfit.explanation.curves import EffectCurve
from glassfit.explanation.importance import Importance, column_importances
from glassfit.explanation.near_copies import NearCopies
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.sampling import random_rows
from glassfit.tables.conversion import Name
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes

_MOST_CANDIDATES, _MOST_CURVES, _MOST_PAIRED = 16, 4, 5
_MOST_ROWS_RANKED, _MOST_ROWS_FOR_CURVES = 50_000, 2_000
# A table of up to 500 rows is explained in full. Of a longer one, a slow model explains fewer.
_ROWS_EXPLAINED, _COSTLY_ROWS_EXPLAINED = 500, 300
_HIGHEST_SHARE = 0.2


@dataclass(frozen=True)
class Drivers:
    """The drivers, the most important first, and the rows on which they were measured.

    `ranked` has the positions of up to 50,000 rows, from the lowest prediction to the highest.
    `explanation` is that of the rows at the positions `sampled`, and treats the columns of
    each of the `groups` as one. `curves` are those of the first few drivers. `interaction` has the
    curves of the strongest pair, or is None if no pair matters, as in an `additive` model.
    `unconfirmed` counts the columns that move the predictions greatly, but did not clearly help.
    """

    ranked: Ints
    sampled: Ints
    groups: dict[Name, list[Name]]
    explanation: Explanation
    importances: list[Importance]
    curves: list[EffectCurve]
    interaction: EffectCurve | None
    additive: bool
    unconfirmed: int


def shapley_values(
    model: FittedModel, rows: pd.DataFrame, groups: dict[Name, list[Name]]
) -> Explanation:
    """Explain rows on the reader's scale. A group is shown by the value of its first column."""
    if not model.schema.used:  # as for the formula y ~ 1
        return model.estimator.explain(rows, scale=reader_scale(model))
    found = model.estimator.explain(
        rows, method="shapley", scale=reader_scale(model), groups=groups or None
    )
    values, reference = found.values.copy(), found.reference.astype(object)
    origin = model.schema.decode(model.reference_row())
    for name, (lead, *_) in groups.items():
        values[name], reference[name] = rows[lead].array, origin[lead]
    return replace(found, values=values, reference=reference)


def find_drivers(
    model: FittedModel,
    table: Table,
    actual: Floats,
    weights: Floats | None,
    helps: Callable[[list[list[Name]]], list[bool]],
) -> Drivers:
    """Rank the columns by their Shapley values, and describe those that `helps` confirms."""
    pool = sample_rows(table, actual, _MOST_ROWS_RANKED)
    some = random_rows(pool, _MOST_ROWS_FOR_CURVES)
    copies = NearCopies.find(model.schema, table.values(some))
    used, curves = model.schema.used, DriverCurves(model, copies)
    members = ([used[j] for j in copies.members(lead)] for lead in copies.copies)
    groups: dict[Name, list[Name]] = {_group_name(names): names for names in members}

    ranked = pool[np.argsort(_outputs(model, table.frame.iloc[pool]), kind="stable")]
    places, shares = _sample(model, len(ranked))
    sampled = ranked[places]
    if weights is not None and weights[sampled].any():
        shares = shares * weights[sampled] / weights.max()
    rows = table.frame.iloc[sampled]
    explanation = shapley_values(model, rows, groups)
    found = column_importances(model, rows, explanation, _MOST_CANDIDATES, shares, groups)
    verdicts = helps([column.columns for column in found])
    kept = [column for column, helpful in zip(found, verdicts, strict=True) if helpful]
    leads = [used.index(column.columns[0]) for column in kept]
    return Drivers(
        ranked,
        sampled,
        groups,
        explanation,
        kept,
        [curves.curve(j) for j in leads[:_MOST_CURVES]],
        curves.strongest_pair(leads[:_MOST_PAIRED]),
        curves.additive,
        sum(column not in kept and column.size > found[0].size / 2 for column in found),
    )


def _group_name(names: list[Name]) -> str:
    lead, *others = map(str, names)
    named = " and ".join(others) if len(others) <= 2 else counted(len(others), "similar column")
    return f"{lead} (with {named})"


def _outputs(model: FittedModel, rows: pd.DataFrame) -> Floats:
    """Return the prediction, the positive class's probability, or else the highest probability."""
    if not isinstance(model.target, Classes):
        return model.estimator.predict(rows)
    probabilities, positive = model.estimator.predict_proba(rows), model.positive_class
    return probabilities.max(axis=1) if positive is None else probabilities[:, positive]


def _sample(model: FittedModel, rows: int) -> tuple[Ints, Floats]:
    """Choose among ranked rows, and return how many rows each one stands for.

    The highest predictions are all taken, since readers ask about them and rare drivers show there.
    The others are evenly spaced, which represents them better than a random sample would.
    """
    costly = model.output(None, 0 if isinstance(model.target, Classes) else None).costly
    wanted = _COSTLY_ROWS_EXPLAINED if costly and rows > _ROWS_EXPLAINED else _ROWS_EXPLAINED
    count = rows_to_score(len(model.schema.used), wanted)
    if rows <= count:
        return np.arange(rows), np.ones(rows)
    highest = int(count * _HIGHEST_SHARE)
    step = (rows - highest) / (count - highest)
    spaced = (step * (np.arange(count - highest) + 0.5)).astype(np.int64)
    return np.r_[spaced, rows - highest : rows], np.r_[np.full(len(spaced), step), np.ones(highest)]
