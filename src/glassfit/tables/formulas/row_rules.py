"""What a formula and `missing="drop"` do to the training rows before a model sees them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, counted, listing, warn
from glassfit.numerics.arrays import Bools, Ints
from glassfit.tables.column_statistics import column_statistics
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.conversion import Name, is_lazy, row_weights, target_name
from glassfit.tables.formulas.bound_steps import level_position, no_such_level
from glassfit.tables.formulas.left_side import LeftSide
from glassfit.tables.formulas.variables import Category
from glassfit.tables.partitions.sources import Partitions, Raw
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.schema import Schema, Table
from glassfit.tables.schema_inference import distinct_hashes, infer_columns
from glassfit.tables.target import NumericTarget


class LeftOut(NamedTuple):
    """How many of a table's `rows` are `incomplete`, and how many values each column lacks."""

    rows: int
    incomplete: int
    columns: Counter[Name]

    def merge(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(
            self.rows + other.rows, self.incomplete + other.incomplete, self.columns + other.columns
        )

    def check(self) -> "LeftOut":
        """Raise an error if too few rows remain. Otherwise return these counts."""
        if self.incomplete and self.rows - self.incomplete < 2:
            raise GlassfitError(f"missing='drop' leaves too few rows. {self.describe()}", "missing")
        return self

    def describe(self) -> str:
        ranked = self.columns.most_common()
        causes = [f"{count:,} in {name!r}" for name, count in ranked[:5]]
        causes += [f"others in {counted(len(ranked) - 5, 'more column')}"] * (len(ranked) > 5)
        return (
            f"The fit left out {counted(self.incomplete, 'row')} of {self.rows:,} because of "
            f"missing values ({', '.join(causes)})."
        )


@dataclass(frozen=True)
class RowRules:
    """The changes to make to the training rows.

    With `drop`, a row is left out if it lacks its target, its weight, or a value in `features` or
    `labels`. `counts` is a `cbind`, which becomes a proportion whose weight is the number of
    trials. `categories` has the columns whose levels the formula puts in another order.
    `absorbed` has the columns of fixed effects, which may have any number of levels.
    """

    drop: bool = False
    features: tuple[Name, ...] = ()
    labels: tuple[Name, ...] = ()
    counts: LeftSide | None = None
    categories: Mapping[Name, Category] = field(default_factory=dict)
    absorbed: tuple[Name, ...] = ()

    def in_memory(self, frame: pd.DataFrame, y: Any, weights: Any) -> tuple[Raw, LeftOut | None]:
        """Return the rows to fit, and what was left out of them."""
        rows = Raw(frame, y, weights)
        if not (self.drop or self.counts):
            return rows, None
        if self._reads_counts(y) and np.shape(y)[1:] < (2,):
            self._warn_of_counts(y)
        present = (name for name in self.features if self.drop and name in frame)
        features = tuple(name for name in present if not _is_left_out(frame, name))
        rows, left_out = replace(self, features=features)._apply(rows)
        return rows, left_out.check()

    def in_partitions(self, source: Partitions) -> tuple[Partitions, LeftOut | None]:
        """Return the partitions to fit, and what was left out. Counting takes one pass."""
        if self.absorbed:
            raise GlassfitError(
                f"Absorbed fixed effects ({listing(self.absorbed)}) cannot be fitted from "
                "partitions, because every level needs all its rows at once. Read the table into "
                "memory or, if there are few levels, use C(column) terms instead of |.",
                "formula",
            )
        if not (self.drop or self.counts):
            return source, None
        self._warn_of_counts(source.like_y)
        from dask.delayed import delayed

        from glassfit.tables.partitions.dask_parts import DaskParts

        count = DaskParts[Raw](source.tasks).defer(lambda raw: self._apply(raw)[1], LeftOut.merge)
        left_out = count().check()  # this also reports any fault, before the tasks below run
        like_y = pd.Series(name=self.counts.text, dtype=float) if self.counts else source.like_y
        change = delayed(lambda raw: self._apply(raw)[0], pure=False)
        return Partitions(source.names, like_y, [change(task) for task in source.tasks]), left_out

    def _reads_counts(self, y: Any) -> bool:
        """In cross-validation, y is already the proportion, and is named after the `cbind`."""
        return self.counts is not None and target_name(y) != self.counts.text

    def _warn_of_counts(self, y: Any) -> None:
        """Warn that one of the two counts looks like the target to tools that score predictions."""
        if self.counts:
            warn(
                f"The model predicts the proportion of successes in {self.counts.text}, not the "
                f"count {target_name(y)!r}. Do not score its predictions against that count."
            )

    def _apply(self, rows: Raw) -> tuple[Raw, LeftOut]:
        frame, y, weights = rows
        trials = None
        if self.counts and self._reads_counts(y):
            successes, failures = self.counts.read_counts(frame, y)
            trials = successes + failures
            share = successes / np.where(trials == 0, 1, trials)
            y = pd.Series(share, frame.index, name=self.counts.text)
        lacking: dict[Name, Bools] = {}
        if self.drop:
            needed = (name for name in self.features + self.labels if name in frame)
            lacking = {name: frame[name].isna().to_numpy() for name in needed}
            for name, given in ((target_name(y), y), ("sample_weight", weights)):
                lacking[name] = missing_in(given, len(frame)) | lacking.get(name, False)
        counts = Counter({name: int(marks.sum()) for name, marks in lacking.items() if marks.any()})
        total = len(frame)
        if counts:
            kept = np.flatnonzero(~np.any([lacking[name] for name in counts], axis=0))
            frame, y, weights, trials = (
                take_rows(x, kept, total) for x in (frame, y, weights, trials)
            )
        if trials is not None:
            own = row_weights(weights, frame.index)
            weights = np.nan_to_num(trials) * (1 if own is None else own)
        return Raw(frame, y, weights), LeftOut(total, total - len(frame), counts)

    def finish(self, training: TrainingParts, left_out: LeftOut | None) -> TrainingParts:
        """Say what was left out, and return the coded rows with their levels in order."""
        if left_out and left_out.incomplete:
            unused = set(self.features) - set(self.labels) - set(training.schema.used)
            if needless := [name for name in left_out.columns if name in unused]:
                raise GlassfitError(
                    f"Rows would be left out for missing values in {listing(needless)}, which the "
                    "model cannot use. Remove such columns from the table or the formula."
                )
            most = left_out.incomplete > left_out.rows / 2
            (training.caution if most else training.remark)(left_out.describe())
        if self.counts and isinstance(training.target, NumericTarget):
            training = replace(training, target=replace(training.target, counts=self.counts))
        columns, recoded = list(training.schema.columns), {}
        for j, column in enumerate(columns):
            if isinstance(column, Categorical) and column.name in self.categories:
                order = _level_order(column, self.categories[column.name])
                levels, shares = (
                    tuple(each[k] for k in order) for each in (column.levels, column.shares)
                )
                columns[j] = replace(column, levels=levels, shares=shares)  # type: ignore[arg-type]
                recoded[j] = np.argsort(order)
        if not recoded:
            return training
        schema = replace(training.schema, columns=tuple(columns))
        parts = training.parts.map(partial(_recode, schema, recoded))
        return replace(training, schema=schema, parts=parts)


def _is_left_out(frame: pd.DataFrame, name: Name) -> bool:
    """Return whether a column with missing values is empty, an identifier or free text."""
    missing = frame[name].isna()
    if not missing.any() or (frame[name].dtype.kind in "biuf" and not missing.all()):
        return False
    statistics = column_statistics(frame, [name], None)[0]
    try:
        infer_columns(statistics, lambda: len(distinct_hashes(frame, [0] * len(frame))))
    except GlassfitError:
        return True
    return False


def missing_in(given: Any, rows: int) -> Bools:
    """Mark the missing values of a target or weights. Any other fault is reported later."""
    if not has_rows(given, rows):
        return np.zeros(rows, dtype=bool)
    cells = np.array(given, dtype=object) if isinstance(given, list | tuple) else np.asarray(given)
    return np.asarray(pd.isna(cells).reshape(rows, cells.size // max(rows, 1)).any(axis=1))


def has_rows(given: Any, rows: int) -> bool:
    """Return whether this is in memory, and has a value for each of so many rows."""
    sized = hasattr(given, "__len__") and not (isinstance(given, str) or is_lazy(given))
    return sized and getattr(given, "ndim", 1) > 0 and len(given) == rows


def take_rows(given: Any, kept: Ints, rows: int) -> Any:
    """Return the `kept` rows of a table, a target or weights, in the type that they came in."""
    if given is None or np.isscalar(given) or is_lazy(given):
        return given
    if not has_rows(given, rows):
        raise GlassfitError(
            f"The target and any weights need a value for each of X's {rows:,} rows."
        )
    if isinstance(given, pd.Series | pd.DataFrame):
        return given.iloc[kept]
    if isinstance(given, list | tuple):
        return [given[row] for row in kept]
    return given[kept]


def _level_order(column: Categorical, options: Category) -> list[int]:
    """Return the positions of a column's levels in the formula's order. Missing stays last."""
    order = list(range(len(column.levels) - bool(column.gaps)))
    if options.order:
        listed = [level_position(column, level) for level in options.order]
        if absent := [column.labels[k] for k in order if k not in listed]:
            raise GlassfitError(
                f"The formula's levels for {column.name!r} lack {listing(absent)}. List every "
                "level, or leave those rows out."
            )
        order.sort(key=listed.index)
    if options.reference is not None:
        if (first := level_position(column, options.reference)) == UNSEEN:
            raise GlassfitError(no_such_level(column, options.reference), "formula")
        order.sort(key=lambda k: k != first)
    return order + [len(order)] * bool(column.gaps)


def _recode(schema: Schema, recoded: dict[int, Ints], part: Part) -> Part:
    cells = (recoded[j][own] if j in recoded else own for j, own in enumerate(part.table.cells))
    return replace(part, table=Table(schema, tuple(cells), part.table.frame))
