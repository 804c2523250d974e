"""Convert X, y and sample weights of any supported type to pandas and NumPy, avoiding copies."""

import math
import os
from collections import Counter
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from glassfit.errors import GlassfitError, counted, listing, warn
from glassfit.numerics.arrays import Floats
from glassfit.tables.size_limits import check_cells, check_columns

Name: TypeAlias = str | int

NO_WEIGHT = "Every sample_weight is zero; at least one weight must be above zero."
_FROM_PARTITIONS = "LinearRegression, RidgeRegression, GLMRegressor and LogisticRegression"


class PartitionName(str):
    """An index name that tells error messages which partition the rows are in."""


def is_lazy(given: Any) -> bool:
    """Return whether this is a Dask collection, which NumPy would silently load into memory."""
    return hasattr(type(given), "__dask_graph__")


def _refuse_lazy(given: Any, what: str) -> None:
    if is_lazy(given):
        raise GlassfitError(
            f"{what} is a Dask collection, but X is in memory. Call .compute() on it."
        )


def as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Return X as a pandas frame, and whether the user named its columns.

    The columns of an array are called x0, x1 and so on.
    """
    if is_lazy(X):
        raise GlassfitError(
            f"X is a Dask collection. Only the fit method of {_FROM_PARTITIONS} takes one. Call "
            "X.compute() if it fits in memory. To predict a partition at a time, use "
            "X.map_partitions(model.predict_interval, meta=model.predict_interval(X.head(0)))."
        )
    if isinstance(X, str | os.PathLike):
        raise GlassfitError(
            f"X is a path. Only the fit method of {_FROM_PARTITIONS} takes one, and it must be a "
            "Parquet folder. Read the table with glassfit.read_table."
        )
    if isinstance(X, pd.Series):
        raise GlassfitError(
            "X is a Series, which could be a row or a column. Pass series.to_frame().T for a "
            "row, or series.to_frame() for a column."
        )
    if not isinstance(X, pd.DataFrame):
        foreign = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(foreign, nw.DataFrame):
            return _from_array(X), False
        check_columns(foreign.shape[1])
        X = pd.DataFrame({s.name: _from_narwhals(s) for s in foreign.iter_columns()}, copy=False)
    check_columns(X.shape[1])
    labels = X.columns.tolist()
    names = [label if type(label) in (str, int) else str(label) for label in labels]
    repeated = [name for name, count in Counter(map(str, names)).items() if count > 1]
    if repeated:
        raise GlassfitError(f"More than one column is called {listing(repeated)}; rename them.")
    return (X if names == labels else X.set_axis(names, axis=1)), True


def _from_array(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        rows, columns = X.shape[0], math.prod(X.shape[1:])
        check_columns(columns)
        check_cells(
            rows, columns, "A sparse matrix is made dense, and", "Pass fewer rows or columns."
        )
        X = X.toarray()
    elif isinstance(X, np.ma.MaskedArray):
        X = pd.DataFrame(X).to_numpy()
    elif isinstance(X, list | tuple):
        # NumPy would turn the numbers in a row like [1.5, "red"] into text.
        X = np.array(X, dtype=object)
    array = check_array(X, dtype=None, ensure_all_finite=False)
    check_columns(array.shape[1])
    return pd.DataFrame(array, columns=[f"x{j}" for j in range(array.shape[1])], copy=False)


def _from_narwhals(series: nw.Series[Any]) -> Any:
    """Convert one column through NumPy, since whole frames convert only with pyarrow installed."""
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_list(), categories=list(dtype.categories))
    if dtype == nw.Categorical:
        return pd.Categorical(series.to_list())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.DatetimeIndex(utc.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    if dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
        return series.cast(nw.Float64).to_numpy()
    if dtype.is_numeric() or dtype.is_temporal():
        return series.to_numpy()
    return pd.Series(series.to_list(), dtype=object)


def row_label(index: "pd.Index[Any]", position: int) -> str:
    """Name a row in a message by its label in the user's index."""
    where = f" of {index.name}" if isinstance(index.name, PartitionName) else ""
    return f"row {index[position]}{where}"


def target_name(y: Any) -> str:
    """Return the target's name, or "y" if it has none."""
    name = y.columns[0] if isinstance(y, pd.DataFrame) and y.shape[1] else getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def as_target(y: Any, index: "pd.Index[Any]") -> tuple[str, Floats]:
    """Return the name and the values of a numeric target for the rows in `index`."""
    name = target_name(y)
    return name, _numbers_for_rows(y, index, f"The target {name!r}")


def as_weights(weights: Any, index: "pd.Index[Any]") -> Floats | None:
    """Return one non-negative weight for each row in `index`, or None if none were given."""
    values = row_weights(weights, index)
    if values is not None and len(values) and not values.any():
        raise GlassfitError(NO_WEIGHT)
    return values


def row_weights(weights: Any, index: "pd.Index[Any]") -> Floats | None:
    """Return the validated weights of one part of a table. They may all be zero."""
    if weights is None:
        return None
    _refuse_lazy(weights, "sample_weight")
    if np.isscalar(weights):
        weights = np.full(len(index), weights)
    elif np.asarray(weights).ndim != 1:
        raise GlassfitError("sample_weight must hold one number for each row.")
    name = getattr(weights, "name", None)
    what = "sample_weight" if name in (None, "") else f"In column {name!r}, sample_weight"
    values = _numbers_for_rows(weights, index, what)
    if (values < 0).any():
        raise GlassfitError(
            f"{what} is negative in {row_label(index, int((values < 0).argmax()))}."
        )
    return values


def as_series(given: Any, index: "pd.Index[Any]", what: str) -> "pd.Series[Any]":
    """Return one non-missing value for each row in `index`. `what` names them in messages."""
    if given is None:
        raise GlassfitError("The model requires y to be passed, but the target y is None.")
    if isinstance(given, str):
        column = f"table[{given!r}]"
        usage = f"y={column}" if what.startswith("The target") else f"{what}={column}"
        raise GlassfitError(
            f"With a table in memory, pass the values and not a column's name, as in "
            f"X=table.drop(columns={given!r}), {usage}."
        )
    _refuse_lazy(given, what)
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if not isinstance(given, pd.Series):
        # NumPy would turn a NaN among words into the word "nan".
        array = (
            np.array(given, dtype=object) if isinstance(given, list | tuple) else np.asarray(given)
        )
        given = pd.Series(column_or_1d(array, warn=True), copy=False).infer_objects()
    elif not given.index.equals(index) and len(given) == len(index):
        _warn_if_reordered(given.index, index, what)
    if len(given) != len(index):
        raise GlassfitError(f"{what} has {counted(len(given), 'row')}, but X has {len(index):,}.")
    missing = given.isna().to_numpy()
    if missing.any():
        raise missing_error(what, int(missing.sum()), row_label(index, int(missing.argmax())))
    return given


def missing_error(what: str, rows: int, first: str) -> GlassfitError:
    """Return the error for missing values in the target or the weights."""
    return GlassfitError(
        f"{what} is missing (NaN) in {counted(rows, 'row')}, first in {first}. "
        "Leave those rows out."
    )


def _numbers_for_rows(given: Any, index: "pd.Index[Any]", what: str) -> Floats:
    given = as_series(given, index, what)
    if given.dtype.kind in "mMc":
        raise GlassfitError(f"{what} must hold real numbers, not {given.dtype}.")
    numbers = given if given.dtype.kind in "biuf" else pd.to_numeric(given, errors="coerce")
    values = numbers.to_numpy(dtype=np.float64)
    if not np.isfinite(values).all():
        first = int(np.isfinite(values).argmin())
        raise GlassfitError(
            f"{what} must hold finite numbers, but {row_label(index, first)} has "
            f"{str(given.iloc[first])!r}."
        )
    return values


def _warn_if_reordered(given: "pd.Index[Any]", index: "pd.Index[Any]", what: str) -> None:
    if given.isin(index).all():
        warn(
            f"{what} has the row labels of X in another order. Rows are paired by position, "
            "not by label; use .loc[X.index] if the labels are meant to match."
        )
