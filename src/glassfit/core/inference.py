"""Work out a table's schema from its training rows."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.columns import (
    Categorical,
    Cells,
    Column,
    Level,
    Numeric,
    Unit,
    distinct_levels,
    read_measure,
)
from glassfit.core.errors import GlassfitError, listing
from glassfit.core.intake import Name
from glassfit.core.schema import Schema, Table, batches, gather, refuse_infinity
from glassfit.numerics.arrays import Floats

MAX_LEVELS = 1_000
_FEW_LEVELS = 10
_CELLS_IN_CACHE = 100_000


def infer_table(
    frame: pd.DataFrame, named: bool, wanted: Sequence[Name], y: Floats, weights: Floats | None
) -> tuple[Table, list[str]]:
    """Code the `wanted` columns of the training rows; return them with remarks on the doubtful."""
    columns: dict[Name, Column] = {}
    cells: dict[Name, Cells] = {}
    units: dict[Name, Unit] = {}
    remarks: list[str] = []

    @cache
    def distinct_rows() -> int:
        return pd.util.hash_pandas_object(frame.astype(str).set_axis(y.tolist())).nunique()

    for name in wanted:
        series = frame[name]
        if measure := read_measure(series):
            units[name], cells[name] = measure
            continue
        positions, levels = distinct_levels(series)
        filled = int((positions >= 0).sum())
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        # Each level of an identifier has about one row, not counting copies of whole rows.
        identifies = not declared and (
            2 < len(levels) == filled
            or _is_prose(positions, levels)
            or (len(levels) > max(_FEW_LEVELS, filled / 5) and len(levels) > distinct_rows() / 2)
        )
        if not levels:
            remarks.append(_empty(name))
        elif identifies or len(levels) > MAX_LEVELS:
            why = "it looks like an identifier or free text"
            why = why if identifies else f"a category may have at most {MAX_LEVELS:,}"
            remarks.append(
                f"Column {name!r} was left out: it has {len(levels):,} different values in "
                f"{filled:,} rows, and {why}."
            )
        else:
            columns[name], cells[name] = _categorical(name, positions, levels, weights)
        if not declared and (remark := _numbers_as_text(name, levels)):
            remarks.append(remark)

    for column in _numerics({name: cells[name] for name in units}, units, weights, frame.index):
        if column.gaps == len(frame):
            remarks.append(_empty(column.name))
        else:
            columns[column.name] = column
    used = [name for name in wanted if name in columns]
    if not used:
        raise GlassfitError(" ".join(["The table has no column to fit on.", *remarks]))
    schema = Schema(tuple(frame.columns), named, tuple(columns[name] for name in used))
    return Table(schema, tuple(cells[name] for name in used), frame), remarks


def _is_prose(positions: Cells, levels: list[Level]) -> bool:
    """Tell comments from the wordy answers of a questionnaire, each of which many rows share."""
    if len(levels) < 5 or np.median(np.bincount(positions[positions >= 0])) > 2:
        return False
    return bool(np.mean([len(str(level).split()) for level in levels[:MAX_LEVELS]]) >= 4)


def _empty(name: Name) -> str:
    return f"Column {name!r} was left out: it is empty."


def _categorical(
    name: Name, positions: Cells, levels: list[Level], weights: Floats | None
) -> tuple[Categorical, Cells]:
    codes = np.where(positions < 0, len(levels), positions).astype(np.int32)
    gaps = int((positions < 0).sum())
    totals = np.bincount(codes, weights)
    shares = tuple((totals / totals.sum()).tolist())
    return Categorical(name, (*levels, None) if gaps else tuple(levels), shares, gaps), codes


def _numbers_as_text(name: Name, levels: list[Level]) -> str | None:
    if len(levels) <= _FEW_LEVELS:
        return None
    sample = pd.Series(levels[:: len(levels) // MAX_LEVELS + 1], dtype=object)
    words = sample[pd.to_numeric(sample, errors="coerce").isna()]
    if len(words) > len(sample) / 5 or sample.astype(str).str.match(r"0\d").any():
        return None
    among = f", among words such as {listing(words[:3])}" if len(words) else ""
    return f"Column {name!r} holds numbers as text{among}. Convert it if they are amounts."


def _numerics(
    cells: dict[Name, Cells],
    units: dict[Name, Unit],
    weights: Floats | None,
    index: "pd.Index[Any]",
) -> list[Numeric]:
    """Describe all numeric columns in one pass by blocks of rows, copying none of them whole."""
    if not cells:
        return []
    arrays = list(cells.values())
    low, high = np.full(len(arrays), np.nan), np.full(len(arrays), np.nan)
    total, mass, gaps = np.zeros((3, len(arrays)))
    for rows in batches(len(index), max(1024, _CELLS_IN_CACHE // len(arrays))):
        block = gather(arrays, rows)
        low = np.fmin(low, np.fmin.reduce(block))
        high = np.fmax(high, np.fmax.reduce(block))
        if np.isinf(low).any() or np.isinf(high).any():
            for name, column in cells.items():
                refuse_infinity(name, column, index)
        weight = np.ones(len(block)) if weights is None else weights[rows]
        mass += weight.sum()
        empty = np.isnan(block)
        if empty.any():
            block[empty] = 0
            gaps += empty.sum(axis=0)
            mass -= weight @ empty
        total += block.sum(axis=0) if weights is None else weight @ block
    means = np.clip(np.divide(total, mass, out=low.copy(), where=mass > 0), low, high)
    described = []
    for j, (name, column) in enumerate(cells.items()):
        # A whole second survives the trip from days to a timestamp and back.
        mean = means[j] if units[name] == "number" else np.round(means[j] * 86_400) / 86_400
        precision = np.finfo(column.dtype if column.dtype.kind == "f" else np.float64).eps
        described.append(
            Numeric(
                name,
                units[name],
                float(mean),
                float(low[j]),
                float(high[j]),
                int(gaps[j]),
                float(precision),
            )
        )
    return described
