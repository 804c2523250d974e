"""The schema, which describes a model's columns, and a table coded by a schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, did_you_mean, listing, warn
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Cells, Column
from glassfit.tables.conversion import Name, as_frame, row_label


@dataclass(frozen=True)
class Schema:
    """The `columns` that a model uses, and the `names` of all the columns that it was given.

    `named` is false if the table was an array, whose columns are known only by position.
    """

    saved_name = "Schema"

    names: tuple[Name, ...]
    named: bool
    columns: tuple[Column, ...]

    @property
    def used(self) -> list[Name]:
        """The names of the columns in use."""
        return [column.name for column in self.columns]

    @property
    def centre(self) -> Floats:
        """The coded average row: the mean or the most common level of each column."""
        return np.array([column.centre for column in self.columns], dtype=float)

    def decode(self, row: Floats) -> "pd.Series[Any]":
        """Convert a coded row back to the user's values."""
        cells = [column.decode(cell) for column, cell in zip(self.columns, row, strict=True)]
        numeric = all(type(cell) is float for cell in cells)
        return pd.Series(cells, index=self.used, dtype=float if numeric else object)

    def code(self, X: Any, model: str) -> "Table":
        """Match new rows to the columns, by name where there are names, and code them."""
        frame, named = as_frame(X)
        if not (named and (self.named or set(self.used) <= set(frame.columns))):
            frame = self._by_position(frame, named, model)
        absent = [name for name in self.used if name not in frame.columns]
        if absent:
            others = frame.columns.difference(list(self.names), sort=False).tolist()
            hint = f" {did_you_mean(absent[0], others)}" if others else ""
            raise GlassfitError(
                f"The model needs the column{'s' * (len(absent) > 1)} {listing(absent)}, which "
                f"the table lacks.{hint if 'Did you' in hint else ''}"
            )
        cells = tuple(column.code(frame[column.name]) for column in self.columns)
        for column, coded in zip(self.columns, cells, strict=True):
            refuse_infinity(column.name, coded, frame.index)
        return Table(self, cells, frame)

    def _by_position(self, frame: pd.DataFrame, named: bool, model: str) -> pd.DataFrame:
        if frame.shape[1] != len(self.names):
            raise GlassfitError(
                f"X has {frame.shape[1]} features, but {model} is expecting {len(self.names)} "
                "features as input."
            )
        if self.named:
            warn(f"X has no column names, so its columns are taken to be {listing(self.names)}.")
        elif named and any(isinstance(name, str) for name in frame.columns):
            warn("The model was fitted without column names, so X's columns are taken in order.")
        return frame.set_axis(list(self.names), axis=1)


@dataclass(frozen=True)
class Table:
    """Rows coded by a schema. `cells` has one array for each column, sharing `frame`'s memory."""

    schema: Schema
    cells: tuple[Cells, ...]
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def values(self, rows: slice | Ints = slice(None)) -> Floats:
        """Return some coded rows as a new matrix, rows × columns."""
        if not self.cells:  # as for the formula y ~ 1
            return np.empty((len(self), 0))[rows]
        return gather(self.cells, rows)


def gather(cells: Sequence[Cells], rows: slice | Ints) -> Floats:
    """Copy some rows of the columns into one column-major matrix."""
    return np.array([column[rows] for column in cells], dtype=np.float64).T


def batches(count: int, size: int) -> Iterator[slice]:
    """Split `count` rows into slices of at most `size` rows."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def refuse_infinity(name: Name, cells: Cells, index: "pd.Index[Any]") -> None:
    """Raise an error that names the first infinite cell, if there is one."""
    infinite = np.isinf(cells)
    if infinite.any():
        raise GlassfitError(
            f"Column {name!r} holds infinity, first in {row_label(index, int(infinite.argmax()))}. "
            "Correct the value or leave it empty."
        )


def find_columns(wanted: Any, names: Sequence[Name], option: str) -> list[Name]:
    """Resolve an option that lists columns, by name or by position, in the table's order."""
    found = set()
    for item in [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else wanted:
        if isinstance(item, bool | np.bool_):
            raise GlassfitError(f"{option} takes column names or positions, not a mask.", option)
        if item in names:
            found.add(item)
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            found.add(names[int(item)])
        else:
            raise GlassfitError(
                f"{option} names {item!r}, which is not a column. "
                + (
                    'To name several, use a list: ["a", "b"].'
                    if "," in str(item)
                    else did_you_mean(item, names)
                ),
                option,
            )
    return [name for name in names if name in found]
