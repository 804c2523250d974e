"""Pair the partitions of a Dask frame or a Parquet folder with their targets and weights."""

import os
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.tables.conversion import Name, PartitionName, as_frame, is_lazy
from glassfit.tables.partitions.parquet_folder import ParquetFolder

_PAIRING = "Keep it in the same Dask frame as X, and pass the name of its column."


class Raw(NamedTuple):
    """One partition before it is coded. `weights` may also be a single number, or None."""

    frame: pd.DataFrame
    y: "pd.Series[Any]"
    weights: Any


@dataclass(frozen=True)
class Partitions:
    """The column names, an empty Series like the target, and each partition's delayed `Raw`."""

    names: list[Name]
    like_y: "pd.Series[Any]"
    tasks: list[Any]


def is_partitioned(X: Any) -> bool:
    """Return whether X is a Dask collection or a path, and not a table in memory."""
    return isinstance(X, str | os.PathLike) or is_lazy(X)


def open_partitions(X: Any, y: Any, sample_weight: Any) -> Partitions:
    """Pair the partitions of X with the target and the weights, without reading any rows."""
    if not is_lazy(X):
        folder = ParquetFolder(X)
        X = folder.frame(list(folder.like.columns))
    like = getattr(X, "_meta", None)
    if not isinstance(like, pd.DataFrame):
        raise GlassfitError(
            f"X is a Dask {type(X).__name__}, and a fit from partitions needs a Dask DataFrame."
        )
    from dask.delayed import delayed

    given = {"The target": y, "sample_weight": sample_weight}
    named = {what: name for what, name in given.items() if isinstance(name, str)}
    for what, name in named.items():
        if name not in like.columns:
            hint = did_you_mean(name, like.columns)
            raise GlassfitError(f"{what} names the column {name!r}, which X does not have. {hint}")
    if not isinstance(y, str):
        y = _series_tasks(y, "The target", X.npartitions)
    if not isinstance(sample_weight, str | Real | None):
        sample_weight = _series_tasks(sample_weight, "sample_weight", X.npartitions)

    def own(value: Any, k: int) -> Any:
        return value[k] if isinstance(value, list) else value

    tasks = [
        delayed(partial(_pair, k), pure=False)(frame, own(y, k), own(sample_weight, k))
        for k, frame in enumerate(_tasks(X))
    ]
    names: list[Name] = list(as_frame(like.drop(columns=list(named.values())))[0].columns)
    return Partitions(names, like[y] if isinstance(y, str) else given["The target"]._meta, tasks)


def _tasks(collection: Any) -> list[Any]:
    # Dask's optimiser joins small partitions, and differently for X and for y.
    return collection.to_delayed(optimize_graph=False)


def _series_tasks(series: Any, what: str, partitions: int) -> list[Any]:
    if not (is_lazy(series) and isinstance(getattr(series, "_meta", None), pd.Series)):
        raise GlassfitError(
            f"{what} must be a Dask Series or the name of a column when X is in partitions, not "
            f"of type {type(series).__name__}."
        )
    if series.npartitions != partitions:
        raise GlassfitError(
            f"{what} has {counted(series.npartitions, 'partition')}, but X has {partitions:,}. "
            + _PAIRING
        )
    return _tasks(series)


def _pair(k: int, frame: pd.DataFrame, y: Any, weights: Any) -> Raw | GlassfitError:
    for what, given in (("The target", y), ("sample_weight", weights)):
        if isinstance(given, pd.Series) and not given.index.equals(frame.index):
            return GlassfitError(
                f"{what} and X have different rows in partition {k}: {len(given):,} and "
                f"{len(frame):,}{', with other labels' * (len(given) == len(frame))}. {_PAIRING}"
            )
    named = [given for given in (y, weights) if isinstance(given, str)]
    y, weights = (frame[given] if isinstance(given, str) else given for given in (y, weights))
    frame = as_frame(frame.drop(columns=named))[0].rename_axis(PartitionName(f"partition {k}"))
    return Raw(frame, y, weights)
