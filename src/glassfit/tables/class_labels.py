"""Class labels that are not text, numbers or booleans, such as dates and the bins of `pd.qcut`.

A model keeps such a label as text, with the name of its type, so that it can be saved.
"""

import datetime
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.tables.columns import Level

_SIDES: dict[str, Any] = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def _interval(text: str) -> "pd.Interval[Any]":
    ends = text[1:-1].split(", ")
    for read in (int, float, pd.Timedelta, pd.Timestamp):
        with suppress(ValueError):
            left, right = map(read, ends)
            return pd.Interval(left, right, _SIDES.get(text[0] + text[-1], "right"))
    raise ValueError(f"{text!r} is not an interval")


# A subclass comes before its parent. The names are saved, and must not change.
_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "interval": (pd.Interval, _interval),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (pd.Timedelta, pd.Timedelta),
    "period": (pd.Period, pd.Period),
    "decimal": (Decimal, Decimal),
}


def label_type(label: Any) -> str:
    """Return the name of a label's type if its text is enough to rebuild it, and otherwise ""."""
    for name, (kind, read) in _TYPES.items():
        with suppress(ValueError):
            if isinstance(label, kind) and read(str(label)) == label:
                return name
    return ""


def label_types(labels: Sequence[Level], given: Iterable[Any]) -> tuple[str, ...]:
    """Return each label's type among the `given` values, or nothing if all are plain."""
    found = {str(value): label_type(value) for value in given}
    types = tuple(found.get(str(label), "") for label in labels)
    return types if any(types) else ()


def rebuild_labels(labels: Sequence[Level], types: Sequence[str]) -> NDArray[Any]:
    """Return the labels as the objects that the user wrote."""
    if unknown := set(types) - {"", *_TYPES}:
        raise ValueError(f"a class has the unknown type {min(unknown)[:40]!r}")
    pairs = zip(labels, types, strict=True)
    values = [_TYPES[name][1](str(label)) if name else label for label, name in pairs]
    # scikit-learn's metrics take NumPy's dates, but not an array of objects.
    if all(isinstance(v, pd.Timestamp) and v.tz is None and not v.nanosecond for v in values):
        return np.array(values, dtype="datetime64[us]")
    return np.array(values, dtype=object)


def declared_order(y: Any) -> list[Any]:
    """Return the levels of an ordered categorical from the lowest, or nothing for other targets."""
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y
    if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        return list(dtype.categories) if dtype.ordered else []
    series = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    return []
