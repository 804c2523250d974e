"""Dividing held-out rows into segments, such as regions or bands of age, and scoring each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.evaluation.metrics import score_values
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.evaluation.row_labels import as_labels
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, distinct_levels, read_numeric
from glassfit.tables.formatting import format_value, shown_label
from glassfit.tables.schema import Schema

MAX_SEGMENTS = 1_000
# Numbers with more distinct values than this are cut into bands with about equally many rows.
_MAX_VALUES, _BANDS = 10, 5


@dataclass(frozen=True)
class Segmentation:
    """Each row's position among the `levels`, and whether those are `banded` numbers."""

    numbers: Ints
    levels: "pd.Index[Any]"
    banded: bool = False


def category_names(schema: Schema) -> set[Any]:
    """Return the columns whose values are levels for the model, even if they are numbers."""
    return {column.name for column in schema.columns if isinstance(column, Categorical)}


def read_segments(by: Any, frame: pd.DataFrame, schema: Schema) -> Segmentation:
    """Return the segments of a column, of several columns crossed, or of the user's labels."""
    if isinstance(by, pd.DataFrame):
        columns = [as_labels(labels, frame, "by") for _, labels in by.items()]
    elif isinstance(by, list | tuple) and by and (len(by) < len(frame) and _are_names(by, frame)):
        columns = [as_labels(name, frame, "by") for name in by]
    else:
        columns = [as_labels(by, frame, "by")]
    categories = category_names(schema)
    parts = [segments_of(labels, labels.name in categories) for labels in columns]
    result = parts[0]
    if len(parts) > 1:
        numbers = np.zeros(len(frame), dtype=np.int64)
        for part in parts:
            _, first, numbers = np.unique(
                numbers * len(part.levels) + part.numbers, return_index=True, return_inverse=True
            )
        levels = pd.MultiIndex.from_arrays([part.levels[part.numbers[first]] for part in parts])
        result = Segmentation(numbers, levels)
    if len(result.levels) > MAX_SEGMENTS:
        raise GlassfitError(
            f"by makes {len(result.levels):,} segments, and the limit is {MAX_SEGMENTS:,}. Use a "
            "column with fewer levels, or group them.",
            "by",
        )
    return result


def _are_names(given: Any, frame: pd.DataFrame) -> bool:
    """Tell a list of columns from a list of labels that is too short. Refuse a misspelt column."""
    known = [np.isscalar(name) and name in frame.columns for name in given]
    if any(known) and not all(known) and all(isinstance(name, str) for name in given):
        name = given[known.index(False)]
        hint = did_you_mean(name, frame.columns)
        raise GlassfitError(f"by names {name!r}, which is not a column. {hint}", "by")
    return all(known)


def segments_of(labels: "pd.Series[Any]", categorical: bool = False) -> Segmentation:
    """Return one segment for each level or band. Missing values are a segment of their own."""
    numeric = None if categorical or labels.dtype.kind == "c" else read_numeric(labels)
    cells = np.empty(0) if numeric is None else np.asarray(numeric[1], dtype=float)
    ordered = np.sort(cells[~np.isnan(cells)])
    levels: list[Any]
    if banded := np.count_nonzero(ordered[1:] != ordered[:-1]) >= _MAX_VALUES:
        numbers, levels = _bands(labels, cells, ordered)
    elif isinstance(labels.dtype, pd.CategoricalDtype) or labels.dtype.kind in "mM":
        numbers, distinct = pd.factorize(labels, sort=True)
        levels = list(distinct)
    else:
        numbers, found = distinct_levels(labels)
        whole = all(shown_label(level) is not level for level in found)
        levels = [shown_label(level) for level in found] if whole else found
    if (numbers < 0).any():
        name = "(missing)" if "missing" in levels else "missing"
        numbers, levels = np.where(numbers < 0, len(levels), numbers), [*levels, name]
    return Segmentation(numbers, pd.Index(levels, name=labels.name), bool(banded))


def _bands(labels: "pd.Series[Any]", cells: Floats, ordered: Floats) -> tuple[Ints, list[str]]:
    """Cut numbers or dates at their quintiles, and name each band by its first and last value."""
    tops = np.unique(ordered[len(ordered) * np.arange(1, _BANDS + 1) // _BANDS - 1])
    if len(tops) == 1:  # most rows have the largest value
        tops = np.r_[ordered[ordered < tops[0]][-1], tops]
    bottoms = ordered[np.r_[0, np.searchsorted(ordered, tops[:-1], "right")]]
    ends = [labels.iloc[int(np.argmax(cells == end))] for end in np.c_[bottoms, tops].ravel()]
    for digits in (4, 6, 10, 17):
        texts = [format_value(end, digits) for end in ends]
        if len(set(texts)) == len(set(ends)):
            break
    pairs = zip(texts[::2], texts[1::2], strict=True)
    names = [low if low == high else f"{low} to {high}" for low, high in pairs]
    return np.where(np.isnan(cells), -1, np.searchsorted(tops, cells)), names


def segment_table(
    held_out: Predictions, segments: Segmentation, threshold: float | None
) -> pd.DataFrame:
    """Return each segment's size, its mean prediction and actual value, and all its scores."""
    order = np.argsort(segments.numbers, kind="stable")
    records = []
    for rows in np.split(order, np.cumsum(np.bincount(segments.numbers))[:-1]):
        part, record = held_out.take(rows), {"rows": float(len(rows))}
        if part.weights is not None:
            record["weight"] = float(part.weights.sum())
        if record.get("weight", 1):
            record |= _averages(part, threshold) | score_values(part)
        records.append(record)
    return pd.DataFrame(records, segments.levels).astype({"rows": int})


def _averages(part: Predictions, threshold: float | None) -> dict[str, float]:
    if not isinstance(part, ClassPredictions):
        predicted_mean, actual_mean = part.mean(part.prediction), part.mean(part.actual)
        means = {"mean_prediction": predicted_mean, "mean_actual": actual_mean}
        if part.exposure is None:
            return means
        exposure = part.mean(part.exposure)
        return means | {
            "exposure": exposure * (len(part) if part.weights is None else part.weights.sum()),
            "predicted_rate": predicted_mean / exposure,
            "actual_rate": actual_mean / exposure,
        }
    averages = {}
    for k in part.scored_classes:
        predicted, occurred = part.one_class(k)
        selected = part.prediction == k if threshold is None else predicted >= threshold
        of = f"_{part.classes.shown[k]}" if len(part.scored_classes) > 1 else ""
        averages[f"mean_prediction{of}"] = part.mean(predicted)
        averages[f"mean_actual{of}"] = part.mean(occurred)
        averages[f"selection_rate{of}"] = part.mean(selected)
    return averages
