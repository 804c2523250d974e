"""How a model's output changes along one column: at the reference row, or averaged over rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.fitted_model import FittedModel
from glassfit.core.model_output import ModelOutput
from glassfit.errors import GlassfitError, counted, warn
from glassfit.explanation.column_values import (
    class_position,
    code_rows,
    code_values,
    column_position,
    is_whole,
    link_option,
    output_name,
    predictable,
    shuffled,
)
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, describe_cell
from glassfit.tables.row_notes import warn_of_unseen
from glassfit.tables.schema import Schema, Table, batches
from glassfit.tables.target_checks import check_exposure

_POINTS, _COSTLY_POINTS = 49, 20
_ROUNDING = 1e-14
_MOST_LINES = 20
_MOST_LEVELS_AVERAGED = 100
_MOST_COSTLY_ROWS = 2_000
_ROWS_FOR_QUANTILES = 30
_CELLS_AT_ONCE = 4_000_000
_ROWS_CHECKED, _POINTS_CHECKED = 20, 1_000


@dataclass(frozen=True)
class EffectCurve:
    """One column's effect at some coded `cells`, measured from the cell `origin`.

    `effect` and `half_width` have a row for each of the `by_cells` of the column `by`, or only one.
    `base` is each line's output at `origin`. `rows` is the number of rows averaged over, and 0 for
    the reference row.
    """

    column: Column
    cells: Floats
    origin: float
    by: Column | None
    by_cells: Floats
    base: Floats
    effect: Floats
    half_width: Floats
    scale: Scale
    quantity: str
    level: float
    rows: int

    def to_frame(self, values: Any = None) -> pd.DataFrame:
        """Return the frame of `curve`. `values` are the cells as the user wrote them."""
        shown = pd.Series([self.column.decode(c) for c in self.cells] if values is None else values)
        effect, margin = self.effect.ravel(), self.half_width.ravel()
        frame = pd.DataFrame({"value": pd.concat([shown] * len(self.base), ignore_index=True)})
        frame = frame.assign(effect=effect, lower=effect - margin, upper=effect + margin)
        if self.by is not None:
            labels = pd.Series([self.by.decode(cell) for cell in self.by_cells])
            name = "by" if self.by.name in frame.columns else self.by.name
            frame.insert(0, name, labels.repeat(len(shown)).reset_index(drop=True))
        base = self.base.tolist()
        frame.attrs = {"scale": self.scale, "base": base[0] if self.by is None else base}
        return frame.rename_axis(columns="log scale") if self.scale == "log" else frame


def curve_frame(estimator: Any, column: Any, values: Any, **options: Any) -> pd.DataFrame:
    """Return the result of `Estimator.curve`."""
    model = FittedModel(estimator)
    if values is not None:
        values = [values] if isinstance(values, str) or not np.iterable(values) else values
        values = pd.Series(values if hasattr(values, "__array__") else list(values))
    if options["by"] is None and options["X"] is None and options["scale"] in (None, "link"):
        j = column_position(model.schema, column, "column")
        position = class_position(model, options["target_class"])
        own = model.own_curve(model.schema.used[j], values, options["level"], position)
        if own is not None:
            return own
    return effect_curve(model, column, values, **options).to_frame(values)


def effect_curve(
    model: FittedModel,
    column: Any,
    values: Any = None,
    *,
    by: Any = None,
    X: Any = None,
    scale: Any = None,
    target_class: Any = None,
    level: float = 0.95,
) -> EffectCurve:
    """Check the arguments of `Estimator.curve`, and compute the curve."""
    j = column_position(model.schema, column, "column")
    output = link_option(model, scale, class_position(model, target_class))
    rows = None
    if X is not None:
        table = code_rows(model, X)
        rows = table.values()[predictable(model, table)]
        if output.costly and len(rows) > _MOST_COSTLY_ROWS:
            warn(
                f"The curve is averaged over a sample of {_MOST_COSTLY_ROWS:,} of the "
                f"{len(rows):,} rows, because this model is slow to predict."
            )
            rows = shuffled(rows)[:_MOST_COSTLY_ROWS]
    cells = None if values is None else _given_cells(model, j, values, "values")
    k, by_cells = None, None
    if by is not None:
        name, given = _one_item(by) if isinstance(by, Mapping) else (by, None)
        k = column_position(model.schema, name, "by")
        if k == j:
            raise GlassfitError(f"by must name another column than {column!r}.", "by")
        by_cells = None if given is None else _given_cells(model, k, given, "by")
    curve = coded_curve(model, output, j, rows, cells=cells, k=k, by_cells=by_cells, level=level)
    if model.terms is not None:
        _warn_if_undetermined(model, curve, j, k, rows)
    return curve


def _warn_if_undetermined(
    model: FittedModel, curve: EffectCurve, j: int, k: int | None, rows: Floats | None
) -> None:
    """Warn if moving along the curve needs a coefficient that has no estimate."""
    starts = model.reference_row()[None] if rows is None else shuffled(rows)[:_ROWS_CHECKED]
    shape = len(curve.cells), len(curve.base), len(starts)
    count = int(np.prod(shape))
    picked = np.sort(np.random.default_rng(0).choice(count, min(count, _POINTS_CHECKED), False))
    cell, line, start = np.unravel_index(picked, shape)
    points = starts[start]
    points[:, j] = curve.cells[cell]
    if k is not None:
        points[:, k] = curve.by_cells[line]
    with np.errstate(all="ignore"):
        already = set(model.own_notes(starts))
        for i, note in model.own_notes(points):
            if (start[i], note) not in already and np.isfinite(curve.effect[line[i], cell[i]]):
                place = f"{curve.column.name} = {describe_cell(curve.column, points[i, j])}"
                warn(f"Some of the curve rests on rows that cannot be trusted. At {place}, {note}.")
                return


def coded_curve(
    model: FittedModel,
    output: ModelOutput,
    j: int,
    rows: Floats | None,
    *,
    cells: Floats | None = None,
    k: int | None = None,
    by_cells: Floats | None = None,
    level: float = 0.95,
    adjust: Callable[[Floats], None] | None = None,
) -> EffectCurve:
    """Return column j's curve over coded `rows`, with a line for some values of column k.

    `adjust` may change other columns to match, in every array of rows that is evaluated.
    """
    factor = interval_factor(level, output.degrees_of_freedom)
    columns, reference = model.schema.columns, model.reference_row()
    if cells is None:
        seen = None if rows is None else rows[:, j]
        points = _COSTLY_POINTS if output.costly and rows is not None else _POINTS
        cells = default_cells(columns[j], reference[j], seen, points)
    if k is not None and by_cells is None:
        by_cells = line_cells(columns[k], reference[k], None if rows is None else rows[:, k])
    lines = []
    for cell in [np.nan] if by_cells is None else by_cells:
        own = (reference[None] if rows is None else rows).copy()
        if k is not None:
            own[:, k] = cell
        lines.append(contrasts(output, own, j, cells, reference[j], adjust=adjust))
    base, effect, std = map(np.array, zip(*lines, strict=True))
    if (undefined := np.isnan(effect).any(axis=0)).any():
        warn(
            f"The curve is NaN at {counted(int(undefined.sum()), 'value')}, first at "
            f"{columns[j].name} = {describe_cell(columns[j], cells[undefined.argmax()])}, because "
            "the model has no prediction there."
        )
    return EffectCurve(
        columns[j],
        cells,
        float(reference[j]),
        None if k is None else columns[k],
        np.empty(0) if by_cells is None else by_cells,
        base,
        effect,
        factor * std,
        output.scale,
        output_name(model, output),
        level,
        0 if rows is None else len(rows),
    )


def contrasts(
    output: ModelOutput,
    rows: Floats,
    j: int,
    cells: Floats,
    origin: float,
    weights: Floats | None = None,
    adjust: Callable[[Floats], None] | None = None,
) -> tuple[float, Floats, Floats]:
    """Set column j to each of `cells` in all the rows, and compare the mean output with `origin`'s.

    Return the mean output at `origin`, the differences and their standard errors (or NaN).
    `weights` have one entry for each row, and a mean of 1.
    """
    weights = np.ones(len(rows)) if weights is None else weights
    # Values share their block's evaluations at the origin, but a Gaussian process takes the
    # variance from fewer of the rows if a block has many values.
    size = 100 if len(rows) == 1 else int(np.clip(_CELLS_AT_ONCE // rows.size, 1, 7))
    base, effect, std = np.nan, np.empty(len(cells)), np.full(len(cells), np.nan)
    for some in batches(len(cells), size):
        count = len(cells[some])
        points = np.repeat(rows[:, None, :], count + 1, axis=1)
        points[:, :, j] = np.r_[origin, cells[some]]
        if adjust is not None:
            adjust(points)
        signs = np.column_stack([-np.ones(count), np.eye(count)])
        with np.errstate(invalid="ignore", over="ignore"):
            found = output.combine(points[None], signs * weights[:, None, None])
            outputs = found.outputs[0]
            base = float(weights @ outputs[:, 0] / len(rows))
            effect[some] = weights @ changes_from_first(outputs) / len(rows)
        if found.std is not None:
            std[some] = found.std[0]
        if count > 1 and np.isnan(effect[some]).any():  # one undefined point spoils its block
            for i in np.flatnonzero(np.isfinite(effect[some])) + some.start:
                std[i] = contrasts(output, rows, j, cells[[i]], origin, weights, adjust)[2][0]
    same = (cells == origin) & np.isfinite(effect)
    effect[same], std[same] = 0.0, 0.0 if output.has_errors else np.nan
    return base, effect, std


def changes_from_first(outputs: Floats) -> Floats:
    """Subtract each row's first output from the others. Rounding error counts as no change."""
    changes = outputs[:, 1:] - outputs[:, :1]
    return np.where(np.abs(changes) < _ROUNDING * np.abs(outputs[:, :1]), 0.0, changes)


def default_cells(
    column: Column, origin: float, seen: Floats | None, points: int = _POINTS
) -> Floats:
    """Return every level, or a grid over the training range or the bulk of the `seen` cells."""
    if isinstance(column, Categorical):
        most = len(column.levels) if seen is None else _MOST_LEVELS_AVERAGED
        return _common_levels(column, most)
    low, high = column.low, column.high
    if seen is not None and np.isfinite(seen).sum() >= _ROWS_FOR_QUANTILES:
        ends = np.nanquantile(seen, [0.01, 0.99], method="nearest")
        low, high = ends if ends[0] < ends[1] else (low, high)
    # A skewed column gets more of its points where it has most of its rows.
    middle = np.clip((column.mean - low) / ((high - low) or 1), 0.05, 0.95)
    grid = low + (high - low) * np.linspace(0, 1, points) ** (np.log(middle) / np.log(0.5)) ** 0.5
    grid = np.round(grid) if is_whole(column, seen) else np.r_[grid[:-1], high]
    if is_whole(column, seen) and high - low < points:
        grid = np.arange(low, high + 1)
    if not (is_whole(column, seen) and high - low == 1) and low <= origin <= high:
        grid = np.r_[grid, origin]  # the band narrows to nothing there
    return np.r_[np.unique(grid), [np.nan] * bool(column.gaps)]


def line_cells(
    column: Column, origin: float, seen: Floats | None, most: int = _MOST_LINES
) -> Floats:
    """Return the values of `by`: its levels, or a low, a middle and a high value."""
    if isinstance(column, Categorical):
        return _common_levels(column, most)
    whole = is_whole(column, seen)
    if whole and column.high - column.low < 3:
        return np.arange(column.low, column.high + 1)
    if seen is not None and np.isfinite(seen).sum() >= _ROWS_FOR_QUANTILES:
        cells = np.unique(np.nanquantile(seen, [0.1, 0.5, 0.9], method="nearest"))
        if len(cells) > 1:
            return cells
    centre = origin if column.low < origin < column.high else column.mean
    cells = centre + np.array([-0.5, 0, 0.5]) * min(centre - column.low, column.high - centre)
    cells = np.unique(np.round(cells) if whole else cells)
    return cells if len(cells) > 1 else np.unique([column.low, column.high])


def _common_levels(column: Categorical, most: int) -> Floats:
    if len(column.levels) > most >= _MOST_LINES:
        warn(
            f"Only the {most} most common of the {len(column.levels):,} levels of {column.name!r} "
            "are used. List the values that you want."
        )
    return np.sort(np.argsort(np.negative(column.shares), kind="stable")[:most]).astype(float)


def _one_item(by: Mapping[Any, Any]) -> tuple[Any, Any]:
    if len(by) != 1:
        raise GlassfitError(f"by takes one column, not {len(by)}.", "by")
    ((name, given),) = by.items()
    return name, [given] if isinstance(given, str) or np.isscalar(given) else given


def _given_cells(model: FittedModel, j: int, values: Any, option: str) -> Floats:
    """Code the user's values, with the warnings that `predict` would give."""
    column, series = model.schema.columns[j], pd.Series(values)
    if series.empty:
        raise GlassfitError(f"{option} is empty: there are no values of {column.name!r}.", option)
    cells = code_values(column, series, option)
    table = Table(Schema((column.name,), True, (column,)), (cells,), series.to_frame(column.name))
    if j == model.exposure:
        check_exposure(table, 0)
    warn_of_unseen(table)
    return cells
