"""Infer a table's schema from its training rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, listing
from glassfit.numerics.arrays import Floats
from glassfit.tables.column_statistics import (
    MAX_LEVELS,
    MAX_SHRUNKEN_LEVELS,
    LevelCounts,
    NumericStatistics,
    Statistics,
    column_statistics,
)
from glassfit.tables.columns import Categorical, Column, Level, Numeric
from glassfit.tables.conversion import Name
from glassfit.tables.schema import Schema, Table

_FEW_LEVELS, _MANY_LEVELS = 10, 100


def infer_table(
    frame: pd.DataFrame,
    named: bool,
    wanted: Sequence[Name],
    y: Floats,
    weights: Floats | None,
    most_levels: int = MAX_LEVELS,
    absorbed: Collection[Name] = (),
) -> tuple[Table, list[str]]:
    """Code the `wanted` columns of the training rows. Return the table and any warnings.

    The `absorbed` columns are kept however many levels they have.
    """
    statistics, cells = column_statistics(frame, wanted, weights)
    columns, remarks = infer_columns(
        statistics, lambda: len(distinct_hashes(frame, y.tolist())), most_levels, absorbed
    )
    schema = Schema(tuple(frame.columns), named, columns)
    return Table(schema, tuple(cells[name] for name in schema.used), frame), remarks


def distinct_hashes(frame: pd.DataFrame, y: list[Any]) -> Any:
    """Return the sorted hashes of the distinct rows, including their targets."""
    return np.unique(pd.util.hash_pandas_object(frame.astype(str).set_axis(y)))


def infer_columns(
    statistics: Mapping[Name, Statistics],
    distinct_rows: Callable[[], int],
    most_levels: int = MAX_LEVELS,
    absorbed: Collection[Name] = (),
) -> tuple[tuple[Column, ...], list[str]]:
    """Return the columns that can be fitted on, and warnings about dropped or suspect ones."""
    columns: list[Column] = []
    remarks: list[str] = []
    distinct_rows = cache(distinct_rows)
    for name, stats in statistics.items():
        if isinstance(stats, NumericStatistics):
            columns.append(_numeric(name, stats))
            continue
        kept = name in absorbed and stats.levels
        if not kept and (reason := _reason_to_drop(stats, distinct_rows, most_levels)):
            remarks.append(f"Column {name!r} was left out: {reason}.")
        else:
            columns.append(_categorical(name, stats))
        if stats.declared is None and (remark := _numbers_as_text(name, stats.levels)):
            remarks.append(remark)
    if statistics and not columns:  # the formula y ~ 1 asks for none
        raise GlassfitError(" ".join(["The table has no column to fit on.", *remarks]))
    return tuple(columns), remarks


def _reason_to_drop(
    counts: LevelCounts, distinct_rows: Callable[[], int], most_levels: int
) -> str | None:
    """Return the reason why a categorical column cannot be fitted on, or None if it can."""
    levels, filled = len(counts.levels), int(counts.rows[:-1].sum())
    limit = f"a category may have at most {most_levels:,}"
    if not levels:
        return "it is empty"
    if counts.cut:
        return f"it has over {MAX_LEVELS:,} different values, and {limit}"
    # Each level of an identifier has about one row, not counting duplicate rows.
    # With few columns and classes, rows of one level are often equal by chance. A model that
    # shrinks the levels loses little by keeping them, so it needs a clearer sign.
    share = 0.9 if most_levels > MAX_LEVELS and _MANY_LEVELS < levels <= filled / 2 else 0.5
    identifies = counts.declared is None and (
        2 < levels == filled
        or _is_free_text(counts)
        or (levels > max(_FEW_LEVELS, filled / 5) and levels > share * distinct_rows())
    )
    identifies |= MAX_LEVELS < levels == filled
    if not identifies and levels <= most_levels:
        return None
    if levels <= MAX_SHRUNKEN_LEVELS:
        limit += " in this model. The default GPX model can use it"
    why = "it looks like an identifier or free text" if identifies else limit
    return f"it has {levels:,} different values in {filled:,} rows, and {why}"


def _is_free_text(counts: LevelCounts) -> bool:
    """Distinguish free text from a questionnaire's long answers, which many rows share."""
    if len(counts.levels) < 5 or np.median(counts.rows[:-1]) > 2:
        return False
    return bool(np.mean([len(str(level).split()) for level in counts.levels[:MAX_LEVELS]]) >= 4)


def _categorical(name: Name, counts: LevelCounts) -> Categorical:
    levels = (*counts.levels, None) if counts.gaps else tuple(counts.levels)
    totals = counts.mass[: len(levels)]
    return Categorical(name, levels, tuple((totals / totals.sum()).tolist()), counts.gaps)


def _numbers_as_text(name: Name, levels: list[Level]) -> str | None:
    if len(levels) <= _FEW_LEVELS:
        return None
    sample = pd.Series(levels[:: len(levels) // MAX_LEVELS + 1], dtype=object)
    words = sample[pd.to_numeric(sample, errors="coerce").isna()]
    if len(words) > len(sample) / 5 or sample.astype(str).str.match(r"0\d").any():
        return None
    among = f", among words such as {listing(words[:3])}" if len(words) else ""
    return f"Column {name!r} holds numbers as text{among}. Convert it if it is a numeric column."


def _numeric(name: Name, found: NumericStatistics) -> Numeric:
    mean = found.total / found.mass if found.mass > 0 else found.low
    mean = min(max(mean, found.low), found.high)
    if found.unit != "number":
        # Round to whole seconds, or to microseconds if the range is short, so that the mean does
        # not change when it is converted to a timestamp and back.
        ticks = 86_400 * (1 if found.high - found.low > 0.01 else 1_000_000)
        mean = np.round(mean * ticks) / ticks
    return Numeric(
        name,
        found.unit,
        float(mean),
        found.low,
        found.high,
        found.gaps,
        found.precision,
        found.whole,
    )
