"""Options that label the rows, such as `groups`, `time` and `by`, by column or directly."""

from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, counted, warn
from glassfit.numerics.arrays import Ints
from glassfit.tables.columns import read_numeric
from glassfit.tables.conversion import row_label
from glassfit.tables.schema import find_columns


def as_labels(given: Any, frame: pd.DataFrame, option: str) -> "pd.Series[Any]":
    """Return one label for each row of the frame. Labels may be missing."""
    if np.isscalar(given):
        return frame[find_columns(given, list(frame.columns), option)[0]]
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if not isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        name = getattr(given, "name", None)
        array = np.array(given, object) if isinstance(given, list | tuple) else np.asarray(given)
        if array.ndim != 1:
            raise GlassfitError(f"{option} must be a column's name or one label per row.", option)
        given = pd.Series(array, name=name or None).infer_objects()
    if len(given) != len(frame):
        raise GlassfitError(
            f"{option} has {counted(len(given), 'label')}, but X has {counted(len(frame), 'row')}.",
            option,
        )
    own = given.index if isinstance(given, pd.Series) else frame.index
    if not own.equals(frame.index) and own.isin(frame.index).all():
        warn(
            f"{option} has the row labels of X in another order. Rows are paired by position, not "
            "by label; use .loc[X.index] if the labels are meant to match."
        )
    return pd.Series(given).set_axis(frame.index)


def time_numbers(labels: "pd.Series[Any]") -> Ints:
    """Number the distinct times from the earliest."""
    what = "time" if labels.name is None else f"The time column {labels.name!r}"
    if (missing := labels.isna().to_numpy()).any():
        raise GlassfitError(
            f"{what} is missing in {counted(int(missing.sum()), 'row')}, first in "
            f"{row_label(labels.index, int(missing.argmax()))}. Leave those rows out.",
            "time",
        )
    if isinstance(labels.dtype, pd.PeriodDtype) or getattr(labels.dtype, "ordered", False):
        return pd.factorize(labels, sort=True)[0].astype(np.int64)
    if (numeric := read_numeric(labels)) is not None:
        return np.unique(numeric[1], return_inverse=True)[1]
    # Text such as 2024-03 or 2024Q1 sorts in the order of time, if it all has the same layout.
    numbers, texts = pd.factorize(labels.astype(str), sort=True)
    layouts = set(texts.str.replace(r"\d", "0", regex=True))
    if len(layouts) > 1 or not layouts.pop().startswith("0000") or not _year_first(texts):
        raise GlassfitError(
            f"{what} must hold dates or numbers, but the order of text such as {texts[0]!r} is "
            "not known.",
            "time",
        )
    return numbers.astype(np.int64)


def _year_first(texts: "pd.Index[str]") -> bool:
    return bool(texts.str.match(r"(1[5-9]|2[01])\d\d").all())
