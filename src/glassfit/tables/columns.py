"""Numeric and categorical columns, and the conversion of their values to numbers and back.

Models see only *coded* values. In a numeric column, that is the number itself, with dates in days
and missing values as NaN. In a categorical column, it is the position of the level, or `UNSEEN`
for a level that the training data did not have.
"""

import datetime
import difflib
from collections.abc import Iterable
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
_MICROSECONDS_PER_DAY = 86_400_000_000
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
_ISO_ZONE = r":\d\d.*[Zz+-]"


@dataclass(frozen=True)
class Numeric:
    """A column of numbers, or of dates or durations counted in days.

    `gaps` is the number of missing values in the training rows. `precision` is the relative
    rounding error of the column's original type, such as float32. `whole` says whether all the
    training values were whole numbers (or whole days). Models saved by version 0.1 have None.
    """

    saved_name = "Numeric"

    name: Name
    unit: Unit
    mean: float
    low: float
    high: float
    gaps: int
    precision: float
    whole: bool | None = None

    @property
    def centre(self) -> float:
        """The column's coded value in the average row: its mean."""
        return self.mean

    @property
    def constant(self) -> bool:
        """Whether the non-missing values differ only by rounding error."""
        return bool(self.high - self.low <= 4 * np.finfo(float).eps * abs(self.high))

    def code(self, series: "pd.Series[Any]") -> Cells:
        """Code a column of new rows."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        found = read_numeric(series)
        if found is not None and found[0] == self.unit:
            return found[1]
        if series.isna().all():
            return np.full(len(series), np.nan)
        first_bad = int(series.notna().to_numpy().argmax())
        if found is None and self.unit == "number":
            cells = series.astype(object)
            values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            unread = np.isnan(values) & cells.notna().to_numpy()
            if not unread.any():
                return values
            first_bad = int(unread.argmax())
        wanted = {"date": "dates without a time zone", "zoned date": "dates with a time zone"}
        raise GlassfitError(
            f"Column {self.name!r} held {wanted.get(self.unit, self.unit + 's')} in fitting, but "
            f"{row_label(series.index, first_bad)} has {str(series.iloc[first_bad])!r}."
        )

    def decode(self, cell: float) -> Any:
        """Convert a coded value back to a number, a date or a duration."""
        if self.unit == "number" or np.isnan(cell):
            return float(cell)
        ticks = round(cell * _MICROSECONDS_PER_DAY)
        if self.unit == "duration":
            return pd.Timedelta(ticks, unit="us")
        return pd.Timestamp(np.datetime64(ticks, "us"), tz=None if self.unit == "date" else "UTC")


@dataclass(frozen=True)
class Categorical:
    """A categorical column. If the training rows had missing values, the last level is None.

    `shares` is each level's share of the training rows, and `gaps` the number of missing values.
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
        """The column's coded value in the average row: the most common level, even if missing."""
        return float(np.argmax(self.shares))

    @property
    def constant(self) -> bool:
        """Whether every row had the same level."""
        return len(self.levels) == 1

    @property
    def labels(self) -> list[str]:
        """The levels as text."""
        missing = "(missing)" if "missing" in self.levels else "missing"
        return [missing if level is None else str(level) for level in self.levels]

    def code(self, series: "pd.Series[Any]") -> Cells:
        """Code a column of new rows. A level also matches in another letter case or type."""
        positions, found = distinct_levels(series)
        exact = {level: code for code, level in enumerate(self.levels)}
        loose: dict[object, int] = {}
        for code, level in enumerate(self.levels):
            key = loose_key(level)
            loose[key] = UNSEEN if key in loose else code
        codes = [exact.get(v, loose.get(loose_key(v), UNSEEN)) for v in [*found, None]]
        return np.array(codes, dtype=np.int32)[positions]

    def decode(self, cell: float) -> Any:
        """Convert a coded value back to its level."""
        return None if cell == UNSEEN else self.levels[int(cell)]

    def nearest_level(self, value: object) -> str:
        """Return the known level whose spelling is closest to an unseen value's."""
        known = {
            label.casefold(): label for label in self.labels[: len(self.levels) - bool(self.gaps)]
        }
        return known[difflib.get_close_matches(str(value).casefold(), known, n=1, cutoff=0)[0]]


Column: TypeAlias = Numeric | Categorical


def describe_cell(column: Column, cell: float) -> str:
    """Format a coded value as the user would write it."""
    return format_value(column.decode(cell))


def read_numeric(series: "pd.Series[Any]") -> tuple[Unit, Cells] | None:
    """Return the unit and coded values of a numeric or date column, and None for other columns."""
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
        if isinstance(dtype, pd.ArrowDtype):  # to_numeric loses the nulls of Arrow's decimals
            return "number", series.to_numpy(np.float64, na_value=np.nan)
        try:
            return "number", pd.to_numeric(series).to_numpy(np.float64, na_value=np.nan)
        except OverflowError as error:
            raise GlassfitError(f"Column {series.name!r} holds a number over 1e308.") from error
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
        # Only ISO 8601 is unambiguous. `read_table` has options for other formats.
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
    """Return whether the times have time zones. Refuse a mixture, which pandas reads as UTC."""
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
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / _MICROSECONDS_PER_DAY)


def distinct_levels(series: "pd.Series[Any]") -> tuple[Ints, list[Level]]:
    """Return each row's position among the distinct values (-1 if missing), and those values.

    The values are sorted, except that a pandas categorical keeps its own order.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, every = np.asarray(series.cat.codes, dtype=np.int64), series.cat.categories
        used = np.bincount(codes + 1, minlength=len(every) + 1)[1:] > 0
        positions = codes if used.all() else np.append(np.cumsum(used) - 1, -1)[codes]
        return positions, [_plain(level) for level in every[used].tolist()]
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


def with_categories(frame: pd.DataFrame, names: Iterable[Name]) -> pd.DataFrame:
    """Return the frame with the named columns made categorical, without copying the others."""
    frame = frame.copy(deep=False)
    for name in names:
        series = frame[name]
        # Integers are often stored as floats because of missing values, and 4 is a better label
        # than 4.0.
        if series.dtype.kind == "f":
            numbers = series.dropna().to_numpy(float)
            if (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all():
                series = series.astype("Int64")
        frame[name] = series.astype("category")
    return frame


def _plain(value: Any) -> Level:
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, bool, int, float) else str(value)


def loose_key(level: Level | None) -> object:
    """Return a key that is equal for 'Gentoo' and 'gentoo ', 4.0 and '4', or True and 'TRUE'."""
    if level is None:
        return None
    if not isinstance(level, str):
        return str(int(level)) if float(level).is_integer() else str(level)
    text = level.strip().casefold()
    return {"true": "1", "false": "0"}.get(text, text)
