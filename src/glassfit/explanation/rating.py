"""`rating_table`, which writes an additive model as points or multipliers for levels and bands."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel
from glassfit.core.options import check_count
from glassfit.core.summary import Note
from glassfit.errors import GlassfitError, counted, listing
from glassfit.explanation.banding import Banding
from glassfit.explanation.column_values import (
    code_rows,
    code_values,
    column_position,
    is_whole,
    own_model,
)
from glassfit.explanation.rating_lines import ColumnLines, band_lines, level_lines
from glassfit.explanation.rating_result import RatingTable
from glassfit.explanation.rating_scale import AdditiveScore, additive_score
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Numeric
from glassfit.tables.formatting import format_number
from glassfit.tables.schema import Table

_MOST_BANDS, _TYPICAL_ROWS = 200, 4000


def rating_table(
    model: Any,
    X: Any = None,
    *,
    bands: int = 10,
    edges: Mapping[Any, Any] | None = None,
    target_class: Any = None,
    points_to_double: float | None = None,
    anchor: tuple[float, float] | None = None,
) -> RatingTable:
    """Write an additive model as a table of points or multipliers for each level or band.

    A model with a log link gets multipliers (relativities), and any other gets points. Each number
    is cut into bands, and the result states the error that this adds. A model with interactions is
    refused.

    Parameters
    ----------
    model : estimator
        A fitted GAM, linear model, GLM, logistic regression or naive Bayes classifier.
    X : DataFrame or array, default=None
        Rows on which to place the bands and measure the error. Without them, the model's record of
        each training column's distribution is used.
    bands : int, default=10
        The largest number of bands for one column.
    edges : dict, default=None
        Your own edges for some columns, such as `{"age": [25, 40, 65]}`. A band includes its upper
        edge.
    target_class : class label, default=None
        The class that more points make more likely. The default is the positive class.
    points_to_double : float, default=None
        For a scorecard, the number of points that double the odds, such as 20. Without it, the
        points are log-odds.
    anchor : tuple of float, default=None
        With `points_to_double`, a score and the odds that it stands for, such as `(600, 50)`.
        Without it, 0 points are even odds.

    Returns
    -------
    RatingTable
        Print it, or read its `table`, `typical_error` and `largest_error`.

    See Also
    --------
    to_sql : Write the model itself as a query, without banding.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": ["town"] * 3 + ["city"] * 2, "years": [1, 2, 1, 1, 1]})
    >>> model = gf.GLMRegressor(family="poisson", exposure="years").fit(X, [1, 2, 1, 2, 4])
    >>> gf.rating_table(model).table[["band", "multiplier"]].head(3).round(2)
         band  multiplier
    0  (base)         1.0
    1    city         3.0
    2    town         1.0
    """
    # The copy keeps the table as it is if the model is fitted again.
    fitted = own_model(copy(model), "rating_table")
    score = additive_score(fitted, target_class, points_to_double, anchor)
    check_count("bands", bands)
    if bands > _MOST_BANDS:
        raise GlassfitError(f"bands must be at most {_MOST_BANDS}, not {bands:,}.", "bands")
    rows, given = None if X is None else code_rows(fitted, X), _coded_edges(fitted, score, edges)
    columns = {j: _lines(fitted, score, j, rows, given.get(j, bands)) for j in score.effects}
    table = _joined(fitted, score, columns)

    typical = np.sqrt(sum(each.mean_square for each in columns.values()))
    lowest = sum(each.lines["lowest"].min() for each in columns.values())
    largest = max(sum(each.lines["highest"].max() for each in columns.values()), -lowest)
    seen = None
    if rows is not None:
        seen = _errors(score, columns, rows)
        typical, largest = np.sqrt(np.mean(seen**2)), max(largest, np.abs(seen).max())
    size = partial(_error_size, score)
    return RatingTable(
        table=table,
        unit=table.columns[-2],
        subject=score.subject,
        base=float(table.iloc[:, -2].iloc[0]),
        typical_error=float(size(typical)),
        largest_error=float(size(largest)),
        _notes=tuple(_notes(fitted, score, typical, largest, seen)),
        _total=partial(_total, fitted, score, columns),
    )


def _coded_edges(model: FittedModel, score: AdditiveScore, edges: Any) -> dict[int, Floats]:
    if not isinstance(edges, Mapping | None):
        raise GlassfitError('edges must be a dict, such as {"age": [25, 40, 65]}.', "edges")
    found = {}
    for name, values in (edges or {}).items():
        column = model.schema.columns[j := column_position(model.schema, name, "edges")]
        if isinstance(column, Categorical) or (j == score.exposure and j not in score.effects):
            role = "a category" if isinstance(column, Categorical) else "the exposure"
            raise GlassfitError(f"{column.name!r} is {role}, so it has no bands.", "edges")
        found[j] = code_values(column, values, "edges")
        if np.ndim(values) != 1 or np.isnan(found[j]).any() or (np.diff(found[j]) <= 0).any():
            raise GlassfitError(
                f"The edges of {column.name!r} must be a list of ascending values.", "edges"
            )
    return found


def _lines(
    model: FittedModel, score: AdditiveScore, j: int, rows: Table | None, bands: int | Floats
) -> ColumnLines:
    """Return one column's lines. `bands` is their largest number, or else their edges."""
    column, effect = model.schema.columns[j], partial(score.effect, j)
    if isinstance(column, Categorical):
        return level_lines(column, effect)
    cells = np.empty(0) if rows is None else np.asarray(rows.cells[j], dtype=float)
    cells = cells[~np.isnan(cells)]
    whole = is_whole(column, cells) and not (cells % 1).any()
    typical = _typical_cells(model, j, column, cells, whole)
    banding = Banding(effect, typical, column.low, column.high, whole)
    edges = bands if isinstance(bands, np.ndarray) else banding.best_edges(bands)
    return band_lines(column, banding, edges, column.gaps / model.training_rows)


def _typical_cells(
    model: FittedModel, j: int, column: Numeric, cells: Floats, whole: bool
) -> Floats:
    """Return evenly spaced quantiles of the cells or, if there are none, of the training rows."""
    shares = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS
    if len(cells):
        return np.quantile(cells, shares, method="inverted_cdf").clip(column.low, column.high)
    slices = model.training_slices(j)
    if slices is None:
        found = column.low + shares * (column.high - column.low)
    else:
        places = shares * len(slices)
        found = np.interp(places - 0.5, np.arange(len(slices)), slices)
        # The extreme rows have the largest errors. So each outer slice is spread out to the end of
        # the range, along the power curve that keeps its mean.
        for outward, (mean, inner), end in (
            (1 - places, slices[:2], column.low),
            (places + 1 - len(slices), slices[:-3:-1], column.high),
        ):
            if (start := (mean + inner) / 2) != mean:
                power = max((end - start) / (mean - start) - 1, 0)
                found[outward > 0] = start + (end - start) * outward[outward > 0] ** power
    return np.round(found) if whole else found


def _joined(
    model: FittedModel, score: AdditiveScore, columns: dict[int, ColumnLines]
) -> pd.DataFrame:
    """Join the columns' lines. Each is measured from the line of the model's reference row."""
    base, reference, names, parts = score.constant, model.reference_row(), model.schema.used, []
    for j, each in columns.items():
        origin = np.nan_to_num(each.effects(reference[[j]])[0])
        parts.append(each.lines.assign(column=names[j], effect=each.lines["effect"] - origin))
        base += origin
    lines: list[Any] = [{"kind": "base", "band": "(base)", "effect": base}]
    lines += [line for part in parts for line in part.to_dict("records")]
    if score.exposure is not None:
        lines.append({"column": names[score.exposure], "kind": "exposure", "band": "(exposure)"})
    order = ["column", "kind", "band", "lower", "upper", "effect", "lowest", "highest"]
    table = pd.DataFrame(lines, columns=order, dtype=object)
    effect, lowest, highest = (table.pop(name).astype(float) for name in order[-3:])
    table = table.astype({"kind": str, "band": str})
    table[["lower", "upper"]] = table[["lower", "upper"]].infer_objects()
    value = {"multiplier": np.exp(effect)} if score.multiplies else {"points": effect}
    error = _error_size(score, np.fmax(highest, -lowest))
    return table.assign(**value, error=error.where(table["kind"] == "band", 0.0) + 0.0)


def _error_size(score: AdditiveScore, error: Any) -> Any:
    """Convert the size of an error to points, or to a share of the prediction."""
    with np.errstate(over="ignore"):
        return np.expm1(error) if score.multiplies else error


def _errors(score: AdditiveScore, columns: dict[int, ColumnLines], rows: Table) -> Floats:
    """Return the table's score minus the model's, in the rows for which the model has one."""
    errors = np.zeros(len(rows))
    for j, each in columns.items():
        cells = np.asarray(rows.cells[j], dtype=float)
        errors += each.effects(cells) - score.effect(j, cells)
    if np.isnan(errors).all():
        raise GlassfitError("No row of X has a prediction.", "X")
    return errors[~np.isnan(errors)]


def _total(
    model: FittedModel, score: AdditiveScore, columns: dict[int, ColumnLines], X: Any
) -> "pd.Series[float]":
    rows = model.code(X)
    total = np.full(len(rows), score.constant)
    for j, each in columns.items():
        total += each.effects(np.asarray(rows.cells[j], dtype=float))
    if score.multiplies:
        exposure = 1.0 if score.exposure is None else rows.cells[score.exposure]
        total = np.exp(total) * np.where(exposure > 0, exposure, np.nan)
    return pd.Series(total, rows.frame.index, name="total")


def _notes(
    model: FittedModel, score: AdditiveScore, typical: float, largest: float, seen: Floats | None
) -> Iterator[Note]:
    def text(error: float) -> str:
        size = _error_size(score, error)
        return f"{format_number(100 * size, 3)}%" if score.multiplies else format_number(size, 3)

    if score.rule:
        yield Note(score.rule)
    numbers = [j for j in score.effects if isinstance(model.schema.columns[j], Numeric)]
    if not largest:
        yield Note("Banding adds no error" + " within the training range" * bool(numbers) + ".")
    else:
        if seen is None:
            is_old = any(model.training_slices(j) is None for j in numbers)
            rows = "evenly spread values" if is_old else "rows like the training rows"
            found = f"For {rows}, its root mean square is about {text(typical)}."
        else:
            found = (
                f"In the {counted(len(seen), 'row')} given, its root mean square is "
                f"{text(typical)}, and the largest is {text(np.abs(seen).max())}."
            )
        worst = f"For a row in the worst place of every column, it is {text(largest)}."
        yield Note(f"Banding adds an error to the total. {found} {worst}")
    if numbers:
        yield Note(
            "The first and last bands have no end. Beyond the training range, the table can differ "
            "from the model by more."
        )
    used = {*score.effects, score.exposure}
    if unused := [name for j, name in enumerate(model.schema.used) if j not in used]:
        yield Note(f"These columns have no effect: {listing(unused, 20)}.")
