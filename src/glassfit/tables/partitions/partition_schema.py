"""Infer the schema and the target from partitions in one pass, then code the partitions."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import delayed

from glassfit.errors import GlassfitError
from glassfit.numerics.parts import Parts
from glassfit.tables.column_statistics import (
    MAX_LEVELS,
    LevelCounts,
    Statistics,
    column_statistics,
    count_levels,
    merge_statistics,
)
from glassfit.tables.columns import UNSEEN, Categorical, with_categories
from glassfit.tables.conversion import (
    NO_WEIGHT,
    Name,
    as_series,
    as_target,
    missing_error,
    row_label,
    row_weights,
    target_name,
)
from glassfit.tables.partitions.dask_parts import DaskParts
from glassfit.tables.partitions.sources import Partitions, Raw
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts, Weighting
from glassfit.tables.schema import Schema
from glassfit.tables.schema_inference import distinct_hashes, infer_columns
from glassfit.tables.size_limits import check_rows
from glassfit.tables.target import Classes, NumericTarget, Target


class _PartStats(NamedTuple):
    """Statistics of one or more partitions. `target` is a weighted sum, or the class counts."""

    sizes: list[int]
    weighting: Weighting
    target: Any
    columns: dict[Name, Statistics | None]

    def merge(self, later: "_PartStats") -> "_PartStats":
        if self.target is None or later.target is None:
            return (self if later.target is None else later)._replace(
                sizes=self.sizes + later.sizes
            )
        a, b = self.target, later.target
        return _PartStats(
            self.sizes + later.sizes,
            self.weighting.merge(later.weighting),
            a.merge(b) if isinstance(a, LevelCounts) else a + b,
            {
                name: merge_statistics(own, later.columns[name])
                for name, own in self.columns.items()
            },
        )


def infer_partitions(
    source: Partitions, wanted: Sequence[Name], categories: Sequence[Name], kind: type[Target]
) -> TrainingParts:
    """Validate and describe the `wanted` columns, treating `categories` as categorical."""
    raw: Parts[Raw] = DaskParts(source.tasks)
    name = target_name(source.like_y)
    missing = {
        f"The target {name!r}": raw.defer(
            lambda part: _missing_rows(part.y, part), InvalidRows.merge
        ),
        "sample_weight": raw.defer(
            lambda part: _missing_rows(part.weights, part), InvalidRows.merge
        ),
    }
    summarise = partial(_part_stats, wanted, categories, kind is Classes)
    first_pass = raw.defer(partial(summarise, ()), _PartStats.merge)
    for what, faults in missing.items():
        if faults().rows:
            raise missing_error(what, *faults())
    found = first_pass()
    rows = sum(found.sizes)
    check_rows(rows)
    if not found.weighting.total:
        raise GlassfitError(NO_WEIGHT)
    if mixed := [column for column, stats in found.columns.items() if stats is None]:
        # A column with numbers or dates in some partitions and text in others is categorical, as it
        # would be in a single table.
        found = raw.fold(partial(summarise, mixed), _PartStats.merge)
    target: Target
    if isinstance(classes := found.target, LevelCounts):
        target = Classes.of(name, classes.levels, classes.mass[:-1], more=classes.cut)
    else:
        target = NumericTarget(name, found.target / found.weighting.total)
    statistics = {column: stats for column, stats in found.columns.items() if stats is not None}
    columns, problems = infer_columns(statistics, partial(_distinct_rows, raw))
    schema = Schema(tuple(source.names), True, columns)

    # Each task is given its first row's position and its size. Empty partitions are not read again.
    places = zip(source.tasks, accumulate(found.sizes, initial=0), found.sizes, strict=False)
    tasks = [delayed(place, pure=False) for place in places if place[-1]]
    parts: Parts[Part] = DaskParts(tasks).map(partial(_code, schema, target))
    training = TrainingParts(schema, target, rows, found.weighting, parts, [])
    for problem in problems:
        training.caution(problem)
    return training


def _missing_rows(given: Any, part: Raw) -> InvalidRows:
    if not isinstance(given, pd.Series):
        return InvalidRows()
    return InvalidRows.among(given.isna().to_numpy(), partial(row_label, part.frame.index))


def _part_stats(
    wanted: Sequence[Name],
    categories: Sequence[Name],
    classes: bool,
    as_levels: Collection[Name],
    part: Raw,
) -> _PartStats:
    frame = with_categories(part.frame, categories)
    weights = row_weights(part.weights, frame.index)
    weighting = Weighting.of(weights, len(frame))
    if not len(frame):
        return _PartStats([0], weighting, None, {})
    target: LevelCounts | float
    if classes:
        labels = as_series(part.y, frame.index, "The target").astype(object)
        target = count_levels(labels, weights)[0].bounded()
    else:
        y = as_target(part.y, frame.index)[1]
        target = float(y.sum() if weights is None else weights @ y)
    statistics = column_statistics(frame, wanted, weights, as_levels)[0]
    small = {n: s.bounded() if isinstance(s, LevelCounts) else s for n, s in statistics.items()}
    return _PartStats([len(frame)], weighting, target, dict(small))


def _distinct_rows(raw: Parts[Raw]) -> int:
    """Count the distinct rows, up to the most that the test for identifiers needs."""
    enough = 2 * MAX_LEVELS + 2

    def hashes(part: Raw) -> Any:
        return distinct_hashes(part.frame, part.y.tolist())[:enough]

    return len(raw.fold(hashes, lambda a, b: np.union1d(a, b)[:enough]))


def _code(schema: Schema, target: Target, placed: tuple[Raw, int, int]) -> Part:
    part, start, size = placed
    table = schema.code(part.frame, "")
    coded = zip(schema.columns, table.cells, strict=True)
    if len(table) != size or any(
        isinstance(column, Categorical) and (cells == UNSEEN).any() for column, cells in coded
    ):
        raise GlassfitError(
            f"The rows of {part.frame.index.name} changed during the fit, which reads them several "
            "times. Fit files that are not being written to, or persist() the Dask frame first."
        )
    index = part.frame.index
    return Part(table, target.code(part.y, index), row_weights(part.weights, index), start)
