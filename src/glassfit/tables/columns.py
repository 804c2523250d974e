"""The two kinds of column, and how each turns the user's cells into numbers and back.

A *coded* cell is a plain number: a numeric column's value (dates in days, a gap as NaN), or the
position of a category among its levels (`UNSEEN` if it is none of them). Models see only these.
"""

import datetime
import difflib
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Ints
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.formatting import format_value

Unit: TypeAlias = Literal["number", "date", "zoned date", "duration"]
Level: TypeAlias = str | bool | int | float
Cells: TypeAlias = NDArray[Any]

UNSEEN = -1
_MICROSECONDS_A_DAY = 86_400_000_000
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
_ISO_ZONE = r":\d\d.*[Zz+-]"


@dataclass(frozen=True)
class Numeric:
    """A column of numbers, or of dates or durations counted in days.

    `precision` is the relative rounding error of the type in which the values came.
    """

    saved_name = "Numeric"

    name: Name
    unit: Unit
    mean: float
    low: float
    high: float
    gaps: int
    precision: float

    @property
    def centre(self) -> float:
        """The coded cell of the average row."""
        return self.mean

    @property
    def constant(self) -> bool:
        """Whether the values, gaps aside, differ by no more than their own rounding."""
        return bool(self.high - self.low <= 4 * np.finfo(float).eps * abs(self.high))

    def code(self, series: "pd.Series[Any]") -> Cells:
        """Code a column of new rows."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        found = read_measure(series)
        if found is not None and found[0] == self.unit:
            return found[1]
        if series.isna().all():
            return np.full(len(series), np.nan)
        culprit = int(series.notna().to_numpy().argmax())
        if found is None and self.unit == "number":
            cells = series.astype(object)
            values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            unread = np.isnan(values) & cells.notna().to_numpy()
            if not unread.any():
                return values
            culprit = int(unread.argmax())
        wanted = {"date": "dates without a time zone", "zoned date": "dates with a time zone"}
        raise GlassfitError(
            f"Column {self.name!r} held {wanted.get(self.unit, self.unit + 's')} in fitting, but "
            f"{row_label(series.index, culprit)} has {str(series.iloc[culprit])!r}."
        )

    def decode(self, cell: float) -> Any:
        """Return the value that a coded cell stands for."""
        if self.unit == "number" or np.isnan(cell):
            return float(cell)
        ticks = round(cell * _MICROSECONDS_A_DAY)
        if self.unit == "duration":
            return pd.Timedelta(ticks, unit="us")
        return pd.Timestamp(np.datetime64(ticks, "us"), tz=None if self.unit == "date" else "UTC")


@dataclass(frozen=True)
class Categorical:
    """A column of levels. If it had gaps in fitting, they are one more level, None, at the end.

    `shares` is each level's part of the training rows.
    """

    saved_name = "Categorical"

    name: Name
    levels: tuple[Level | None, ...]
    shares: tuple[float, ...]
    gaps: int

    def __post_init__(self) -> None:
        if not self.levels or len(self.levels) != len(self.shares):
            raise ValueError("a categorical needs one share for each level")

    @property
    def centre(self) -> float:
        """The coded cell of the average row: the commonest level, which may be the gap."""
        return float(np.argmax(self.shares))

    @property
    def constant(self) -> bool:
        """Whether every row had the same level."""
        return len(self.levels) == 1

    @property
    def labels(self) -> list[str]:
        """The levels as text."""
        gap = "(missing)" if "missing" in self.levels else "missing"
        return [gap if level is None else str(level) for level in self.levels]

    def code(self, series: "pd.Series[Any]") -> Cells:
        """Code a column of new rows. A level is also recognised in another case or type."""
        positions, found = distinct_levels(series)
        exact = {level: code for code, level in enumerate(self.levels)}
        loose: dict[object, int] = {}
        for code, level in enumerate(self.levels):
            key = _loose_key(level)
            loose[key] = UNSEEN if key in loose else code
        codes = [exact.get(v, loose.get(_loose_key(v), UNSEEN)) for v in [*found, None]]
        return np.array(codes, dtype=np.int32)[positions]

    def decode(self, cell: float) -> Any:
        """Return the level that a coded cell stands for."""
        return None if cell == UNSEEN else self.levels[int(cell)]

    def nearest_level(self, value: object) -> str:
        """Return the known level whose spelling is closest to an unseen value's."""
        known = {
            label.casefold(): label for label in self.labels[: len(self.levels) - bool(self.gaps)]
        }
        return known[difflib.get_close_matches(str(value).casefold(), known, n=1, cutoff=0)[0]]


Column: TypeAlias = Numeric | Categorical


def describe_cell(column: Column, cell: float) -> str:
    """Return a coded cell as short text in the user's terms."""
    return format_value(column.decode(cell))


def read_measure(series: "pd.Series[Any]") -> tuple[Unit, Cells] | None:
    """Return the unit and the coded cells of a column of numbers or times; None for any other."""
    dtype = series.dtype
    if dtype.kind in "iuf":
        if isinstance(dtype, np.dtype):
            return "number", series.to_numpy()
        single = dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4
        return "number", series.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    if dtype.kind == "c":
        raise GlassfitError(f"Complex data not supported: column {series.name!r}.")
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    content = pd.api.types.infer_dtype(series, skipna=True)
    if content in _NUMBERS:
        try:
            return "number", pd.to_numeric(series).to_numpy(np.float64, na_value=np.nan)
        except OverflowError as error:
            raise GlassfitError(f"Column {series.name!r} holds a number beyond 1e308.") from error
    times = _as_times(series, content)
    if times is None:
        return None
    if isinstance(times, pd.TimedeltaIndex):
        return "duration", _days(times.to_numpy("timedelta64[us]"))
    unit: Unit = "date" if times.tz is None else "zoned date"
    naive = times if times.tz is None else times.tz_convert(None)
    return unit, _days(naive.to_numpy("datetime64[us]"))


def _as_times(
    series: "pd.Series[Any]", content: str
) -> pd.DatetimeIndex | pd.TimedeltaIndex | None:
    if content == "period":
        return pd.PeriodIndex(series).to_timestamp()
    if content == "time":
        series = series.map(datetime.time.isoformat, na_action="ignore")
    if content in ("time", "timedelta", "timedelta64"):
        return pd.TimedeltaIndex(pd.to_timedelta(series))
    if content == "string":
        # Only ISO 8601 is beyond doubt. Other spellings are for `read_table`, which can ask.
        written = series.dropna()
        if written.empty or not all(
            t.str.fullmatch(_ISO_DATE).all() for t in (written[:1], written)
        ):
            return None
    elif content not in ("date", "datetime", "datetime64"):
        return None
    try:
        return pd.DatetimeIndex(
            pd.to_datetime(series, format="ISO8601", utc=_zoned(series, content))
        )
    except ValueError as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise GlassfitError(
            f"Column {series.name!r} has a date that cannot be read: {reason}."
        ) from error


def _zoned(series: "pd.Series[Any]", content: str) -> bool:
    """Whether times have zones. Beside some that do, pandas would take the others for UTC."""
    times = series.dropna()
    if content == "string":
        zoned = times.str.contains(_ISO_ZONE).to_numpy(bool)
    else:
        each = times if times.dtype == object else times.iloc[:1]
        zoned = np.array([getattr(time, "tzinfo", None) is not None for time in each], dtype=bool)
    if zoned.any() and not zoned.all():
        raise ValueError(f"{row_label(times.index, int(zoned.argmin()))} lacks a time zone")
    return bool(zoned.any())


def _days(times: Cells) -> Cells:
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / _MICROSECONDS_A_DAY)


def distinct_levels(series: "pd.Series[Any]") -> tuple[Ints, list[Level]]:
    """Return each row's position among the distinct values (-1 for a gap), and those values.

    They are sorted, or in a pandas categorical's own order.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        used = series.cat.remove_unused_categories().cat
        return np.asarray(used.codes, dtype=np.int64), [_plain(level) for level in used.categories]
    try:
        positions, found = pd.factorize(series)
    except TypeError:  # lists and dictionaries cannot be hashed
        positions, found = pd.factorize(series.map(str, na_action="ignore"))
    plain = [_plain(value) for value in found]
    levels = sorted(set(plain), key=level_order)
    rank = {level: position for position, level in enumerate(levels)}
    return np.array([*(rank[level] for level in plain), -1], dtype=np.int64)[positions], levels


def level_order(level: Level) -> tuple[bool, Level]:
    """Sort numbers before text."""
    return isinstance(level, str), level


def as_category(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """Make a category of any column."""
    # Whole numbers are often held as floats only because of gaps, and 4 reads better than 4.0.
    if series.dtype.kind == "f":
        numbers = series.dropna().to_numpy(float)
        if (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all():
            series = series.astype("Int64")
    return series.astype("category")


def _plain(value: Any) -> Level:
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, bool, int, float) else str(value)


def _loose_key(level: Level | None) -> object:
    """Make 'Gentoo' and 'gentoo ' alike, and 4, 4.0 and '4', and True, 1 and 'TRUE'."""
    if level is None:
        return None
    if not isinstance(level, str):
        return str(int(level)) if float(level).is_integer() else str(level)
    text = level.strip().casefold()
    return {"true": "1", "false": "0"}.get(text, text)
