"""Learn the schema and the target from partitions in one pass, and code the partitions by them."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import delayed

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.numerics.parts import Parts
from glassfit.tables.column_statistics import (
    MAX_LEVELS,
    Survey,
    Tally,
    merge_surveys,
    survey_columns,
    tally,
)
from glassfit.tables.columns import UNSEEN, Categorical, as_category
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
from glassfit.tables.partitions.training_parts import Faults, Part, TrainingParts, Weighting
from glassfit.tables.schema import Schema
from glassfit.tables.schema_inference import distinct_hashes, infer_columns
from glassfit.tables.target import Amount, Classes, Target


class _Found(NamedTuple):
    """Of one or more partitions. `target` is a weighted sum of amounts, or a tally of classes."""

    sizes: list[int]
    weighting: Weighting
    target: Any
    columns: dict[Name, Survey | None]

    def merge(self, later: "_Found") -> "_Found":
        if not (self.columns and later.columns):
            return (self if self.columns else later)._replace(sizes=self.sizes + later.sizes)
        a, b = self.target, later.target
        return _Found(
            self.sizes + later.sizes,
            self.weighting.merge(later.weighting),
            a.merge(b) if isinstance(a, Tally) else a + b,
            {name: merge_surveys(own, later.columns[name]) for name, own in self.columns.items()},
        )


def survey_partitions(
    source: Partitions, wanted: Sequence[Name], categories: Sequence[Name], kind: type[Target]
) -> TrainingParts:
    """Check and describe the `wanted` columns, taking the `categories` as such."""
    raw: Parts[Raw] = DaskParts(source.tasks)
    name = target_name(source.like_y)
    gaps = {
        f"The target {name!r}": raw.defer(lambda part: _gaps(part.y, part), Faults.merge),
        "sample_weight": raw.defer(lambda part: _gaps(part.weights, part), Faults.merge),
    }
    survey = partial(_survey, wanted, categories, kind is Classes)
    surveyed = raw.defer(partial(survey, ()), _Found.merge)
    for what, faults in gaps.items():
        if faults().rows:
            raise missing_error(what, *faults())
    found = surveyed()
    if (rows := sum(found.sizes)) < 2:
        raise GlassfitError(
            f"A model needs at least 2 rows, and the table has {counted(rows, 'row')}."
        )
    if not found.weighting.total:
        raise GlassfitError(NO_WEIGHT)
    if mixed := [column for column, survey in found.columns.items() if survey is None]:
        # Numbers or dates in some partitions and words in others are levels, as in one table.
        found = raw.fold(partial(survey, mixed), _Found.merge)
    target: Target
    if isinstance(classes := found.target, Tally):
        target = Classes.of(name, classes.levels, classes.mass[:-1], more=classes.cut)
    else:
        target = Amount(name, found.target / found.weighting.total)
    surveys = {column: survey for column, survey in found.columns.items() if survey is not None}
    columns, doubts = infer_columns(surveys, partial(_distinct_rows, raw))
    schema = Schema(tuple(source.names), True, columns)

    # Each task is told its own place and size, and empty partitions are read no more.
    places = zip(source.tasks, accumulate(found.sizes, initial=0), found.sizes, strict=False)
    tasks = [delayed(_placed, pure=False)(*place) for place in places if place[-1]]
    parts: Parts[Part] = DaskParts(tasks).map(partial(_code, schema, target))
    training = TrainingParts(schema, target, rows, found.weighting, parts, [])
    for doubt in doubts:
        training.caution(doubt)
    return training


def _gaps(given: Any, part: Raw) -> Faults:
    if not isinstance(given, pd.Series):
        return Faults()
    return Faults.among(given.isna().to_numpy(), partial(row_label, part.frame.index))


def _weights(part: Raw) -> Floats | None:
    return row_weights(part.weights, part.frame.index)


def _survey(
    wanted: Sequence[Name],
    categories: Sequence[Name],
    classes: bool,
    as_levels: Collection[Name],
    part: Raw,
) -> _Found:
    frame, weights = part.frame.copy(deep=False), _weights(part)
    weighting = Weighting.of(weights, len(frame))
    if not len(frame):
        return _Found([0], weighting, None, {})
    target: Tally | float
    if classes:
        labels = as_series(part.y, frame.index, "The target").astype(object)
        target = tally(labels, weights)[0].bounded()
    else:
        y = as_target(part.y, frame.index)[1]
        target = float(y.sum() if weights is None else weights @ y)
    for name in categories:
        frame[name] = as_category(frame[name])
    surveys = survey_columns(frame, wanted, weights, as_levels)[0]
    small = {name: s.bounded() if isinstance(s, Tally) else s for name, s in surveys.items()}
    return _Found([len(frame)], weighting, target, dict(small))


def _distinct_rows(raw: Parts[Raw]) -> int:
    """Count the different rows, but only as far as could make a category an identifier."""
    enough = 2 * MAX_LEVELS + 2

    def hashes(part: Raw) -> Any:
        return distinct_hashes(part.frame, part.y.tolist())[:enough]

    return len(raw.fold(hashes, lambda a, b: np.union1d(a, b)[:enough]))


def _placed(part: Raw, start: int, size: int) -> tuple[Raw, int, int]:
    return part, start, size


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
    return Part(table, target.code(part.y, part.frame.index), _weights(part), start)
