"""Average marginal effects: mean slopes and level contrasts on the scale of the prediction."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glassfit.core.estimates import NoCovariance
from glassfit.core.fitted_model import FittedModel
from glassfit.core.model_output import ModelOutput
from glassfit.core.options import check_level
from glassfit.errors import GlassfitError, counted, did_you_mean, listing, warn
from glassfit.explanation.column_values import (
    class_position,
    code_rows,
    column_position,
    is_whole,
    predictable,
    shuffled,
)
from glassfit.explanation.curves import changes_from_first, contrasts
from glassfit.explanation.slopes import Slope
from glassfit.models.linear.inference import coefficient_table
from glassfit.models.linear.robust_errors import cluster_columns
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Categorical, Numeric
from glassfit.tables.conversion import as_weights
from glassfit.tables.formulas.row_rules import missing_in, take_rows
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes

_MOST_LEVELS = 100
_MOST_GROUPS = 200
_ROWS_FOR_ALIASING = 1_000


class _Effect(NamedTuple):
    term: str
    estimate: float
    std: float


def marginal_effects(
    estimator: Any,
    X: Any,
    by: Any,
    columns: Any,
    target_class: Any,
    level: float,
    sample_weight: Any,
) -> pd.DataFrame:
    """Return the result of `Estimator.marginal_effects`."""
    check_level(level)
    model = FittedModel(estimator)
    table, weights = _rows_to_average(model, X, sample_weight)
    kept = predictable(model, table) & (weights > 0)
    names, groups = _groups(table, by, kept)
    positions, values, target = _columns(model, columns), table.values(), model.target
    classes: dict[tuple[Any, ...], int | None]
    if isinstance(target, Classes) and target_class is None and model.positive_class is None:
        classes, names = {(c,): k for k, c in enumerate(target.labels)}, [*names, "class"]
    else:
        classes = {(): class_position(model, target_class)}
    outputs = {label: model.output(None, k) for label, k in classes.items()}
    outputs = {k: replace(each, surface=each.surface.for_tests()) for k, each in outputs.items()}
    averager, labels, effects = _Averager(model, table, _aliased_terms(model)), [], []
    for j in positions:
        report_progress(f"averaging the effect of {model.schema.used[j]}")
        found = {
            (*group, *label): list(averager.effects(output, j, values[rows], weights[rows]))
            for group, rows in groups.items()
            for label, output in outputs.items()
        }
        for of_term in zip(*found.values(), strict=True):
            labels += [(effect.term, *key) for effect, key in zip(of_term, found, strict=True)]
            effects += of_term
    averager.warn()
    estimate, std = np.array([effect[1:] for effect in effects]).reshape(-1, 2).T
    # A column that the model ignores has an effect of zero, but that is not known exactly.
    ignored = (estimate == 0) & (model.terms is None)
    std = np.where((std > 0) & ~ignored & ~np.isnan(estimate), std, np.nan)
    output = next(iter(outputs.values()))
    _warn_of_fixed_effects(model, output)
    frame = coefficient_table(estimate, std, output.degrees_of_freedom, level)
    if model.terms is not None and model.estimator.coefficients_["p_value"].isna().all():
        frame[["statistic", "p_value"]] = np.nan  # as after selection or shrinkage
    frame.index = (
        pd.MultiIndex.from_tuples(labels, names=["term", *names])
        if names
        else pd.Index([term for (term,) in labels], name="term")
    )
    frame.attrs = {"scale": output.scale, "rows": int(kept.sum())}
    return frame


def _warn_of_fixed_effects(model: FittedModel, output: ModelOutput) -> None:
    """Warn if the effects depend on absorbed fixed effects, which have no clustered errors."""
    with suppress(NoCovariance):
        fit = model.estimates()
        transform = fit.design.transform
        curved = output.scale != output.own or (transform and not transform.is_linear)
        if fit.absorbed and fit.robust and curved:
            warn(
                f"These marginal effects depend on the fixed effects of {listing(fit.absorbed)}, "
                "whose errors are not robust or clustered. The standard errors may be too small, "
                "so test the coefficients instead, or use C(column) terms in place of |."
            )


def _rows_to_average(model: FittedModel, X: Any, sample_weight: Any) -> tuple[Table, Floats]:
    """Return the rows and their weights. As in R, they are complete if the training rows were."""
    frame = model.schema.code(X, model.model_class.name).frame
    if model.drops_incomplete_rows:
        # The fit also needed the target and the clusters. New rows may lack those altogether.
        clusters = cluster_columns(model.estimator.get_params().get("cluster"), model.schema.names)
        others = [n for n in (model.target.name, *clusters) if n in frame and frame[n].count()]
        incomplete = frame[[*model.schema.used, *others]].isna().any(axis=1).to_numpy()
        if (incomplete := incomplete | missing_in(sample_weight, len(frame))).any():
            rows = counted(int(incomplete.sum()), "row")
            warn(f"The averages leave out {rows} with missing values, as the fit does.")
            kept, total = np.flatnonzero(~incomplete), len(frame)
            frame, sample_weight = frame.iloc[kept], take_rows(sample_weight, kept, total)
    weights = as_weights(sample_weight, frame.index)
    return code_rows(model, frame), np.ones(len(frame)) if weights is None else weights


def _groups(table: Table, by: Any, kept: Bools) -> tuple[list[Any], dict[tuple[Any, ...], Any]]:
    """Return the names of the columns in `by`, and the positions of each group's rows."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    rows = np.flatnonzero(kept)
    if not names:
        return [], {(): rows}
    for name in names:
        if not isinstance(name, str | int) or name not in table.frame.columns:
            hint = did_you_mean(name, table.frame.columns)
            raise GlassfitError(f"by names {name!r}, which is not a column of X. {hint}", "by")
    keys = table.frame[names].iloc[rows].reset_index(drop=True)
    grouped = keys.groupby(names, dropna=False, observed=True)
    if grouped.ngroups > _MOST_GROUPS:
        raise GlassfitError(
            f"{listing(names)} makes {grouped.ngroups:,} groups, and the limit is {_MOST_GROUPS}. "
            "Add a column that bins it, as pandas.qcut does, and use that.",
            "by",
        )
    return names, {key: rows[group.index] for key, group in grouped}


def _columns(model: FittedModel, columns: Any) -> list[int]:
    """Return the columns that have effects, in the order of the coefficients if there are any."""
    schema = model.schema
    if columns is not None:
        names = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
        return list(dict.fromkeys(column_position(schema, name, "columns") for name in names))
    positions = list(range(len(schema.columns)))
    if model.terms is not None:  # which leaves out offsets and absorbed effects
        positions = list(dict.fromkeys(j for owners in model.terms.owners for j in owners))
    large = [
        j
        for j in positions
        if isinstance(column := schema.columns[j], Categorical)
        and len(column.levels) > _MOST_LEVELS
    ]
    if large:
        warn(
            f"The marginal effects leave out {listing(schema.used[j] for j in large)}, with over "
            f"{_MOST_LEVELS} levels. To include such a column, name it in `columns`."
        )
    exposure = model.exposure if model.terms is None else None
    return [j for j in positions if j != exposure and j not in large]


def _aliased_terms(model: FittedModel) -> Bools:
    """Mark the terms of the design that have no estimate."""
    if model.terms is None:
        return np.zeros(0, dtype=bool)
    estimates = model.estimator.coefficients_["estimate"]
    return np.isin(model.terms.names, estimates.index[estimates.isna()])


@dataclass
class _Averager:
    """Averages effects over groups of rows, and collects what the user must be told about them."""

    model: FittedModel
    table: Table
    aliased: Bools
    slopes: dict[tuple[int, int | None], Slope] = field(default_factory=dict)
    problems: dict[str, dict[str, None]] = field(default_factory=dict)

    def effects(
        self, output: ModelOutput, j: int, rows: Floats, weights: Floats
    ) -> Iterator[_Effect]:
        """Yield column j's effects. The terms do not depend on the rows."""
        column = self.model.schema.columns[j]
        name = str(column.name)
        if isinstance(column, Categorical):
            others = np.arange(1, len(column.levels))
            terms = [f"{name}[{column.labels[level]}]" for level in others]
            yield from self._contrasts(output, j, rows, weights, terms, others, 0.0)
            return
        if (column.low, column.high) == (0, 1) and is_whole(column, self.table.cells[j]):
            yield from self._contrasts(output, j, rows, weights, [name], np.ones(1), 0.0)
        else:
            known = ~np.isnan(rows[:, j])
            yield self._slope(output, j, column, rows[known], weights[known])
        design = self.model.terms
        if column.gaps and (design is None or f"{name}[missing]" in design.names):
            missing, terms = np.array([np.nan]), [f"{name}[missing]"]
            yield from self._contrasts(output, j, rows, weights, terms, missing, column.mean)

    def _contrasts(
        self,
        output: ModelOutput,
        j: int,
        rows: Floats,
        weights: Floats,
        terms: list[str],
        cells: Any,
        origin: float,
    ) -> Iterator[_Effect]:
        _, means, stds = contrasts(output, rows, j, cells, origin, weights / weights.mean())
        for term, cell, mean, std in zip(terms, cells, means, stds, strict=True):
            yield self._checked(output, _Effect(term, mean, std), rows, j, (origin, cell))

    def _slope(
        self, output: ModelOutput, j: int, column: Numeric, rows: Floats, weights: Floats
    ) -> _Effect:
        name = str(column.name)
        if not len(rows) or column.constant:
            return _Effect(name, np.nan, np.nan)
        if (key := (j, output.target_class)) not in self.slopes:
            self.slopes[key] = Slope.of(self.model, output, j)
        slope = self.slopes[key]
        points = slope.points(rows)
        with np.errstate(all="ignore"):
            scaled = (weights / weights.mean())[:, None] / np.diff(points[:, :, j])
            found = output.combine(points[None], (scaled * [-1, 1])[:, None, :])
            mean = float(np.mean(scaled * changes_from_first(found.outputs[0])))
        # A Gaussian process with boosted trees is nearly smooth, so its wide step needs no warning.
        if slope.stepped and mean and (self.model.terms is not None or not output.has_errors):
            self._note(_STEPS, name)
        effect = _Effect(name, mean, np.nan if found.std is None else found.std.item())
        return self._checked(output, effect, rows, j, points[:, :, j])

    def _checked(
        self, output: ModelOutput, effect: _Effect, rows: Floats, j: int, ends: Any
    ) -> _Effect:
        """Note an effect that is undefined, or that needs a coefficient without an estimate."""
        if not np.isfinite(effect.estimate):
            self._note(_UNDEFINED, effect.term)
            return effect._replace(estimate=np.nan)
        aliased, terms = self.aliased, self.model.terms
        if terms is None or not aliased.any():
            return effect
        both = np.column_stack([rows, np.broadcast_to(ends, (len(rows), 2))])
        sample, designs = shuffled(both)[:_ROWS_FOR_ALIASING], []
        for cells in sample.T[-2:]:
            sample[:, j] = cells
            designs.append(terms.design(sample[:, :-2].copy()))
        used = (designs[0] != designs[1]).any(axis=0)
        if not (used & aliased).any():
            return effect
        if (used & ~aliased).any():
            self._note(_PARTLY_ALIASED, effect.term)
            return effect
        return _Effect(effect.term, np.nan, np.nan)

    def _note(self, problem: str, term: str) -> None:
        self.problems.setdefault(problem, {})[term] = None

    def warn(self) -> None:
        """Give one warning for each kind of problem."""
        for problem, terms in self.problems.items():
            warn(problem.format(listing(terms)))


_STEPS = (
    "The prediction moves in steps along {}, so it has no derivative. The slope is measured across "
    "about half a standard deviation around each row instead."
)
_UNDEFINED = "The marginal effect of {} is NaN, because the model has no slope for some rows."
_PARTLY_ALIASED = (
    "The marginal effect of {} needs a term that has no estimate (an aliased term), such as an "
    "empty cell of an interaction. That term is taken to be zero, which the data cannot confirm."
)
