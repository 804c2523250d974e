"""The values to which `what_would_change` may set each column, read from its `vary` argument."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel
from glassfit.errors import GlassfitError, did_you_mean, listing, warn
from glassfit.explanation.column_values import code_values, column_position, is_whole
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import UNSEEN, Categorical, Numeric, describe_cell
from glassfit.tables.schema import Table

# A change of level, or filling in a missing value, counts as this share of a number's range.
_LEVEL_DISTANCE = 0.5
_MOST_LEVELS_TRIED = 1_000
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Levels:
    """The coded levels that the column at `position` may take."""

    position: int
    options: Floats

    def grid(self, count: int) -> Floats:
        """Return every level. They have no order, so none can stand for its neighbours."""
        return self.options

    def sample(self, uniform: Floats) -> Floats:
        """Turn numbers between 0 and 1 into levels."""
        return self.options[(uniform * len(self.options)).astype(int)]

    def distance(self, cells: Floats, origin: float) -> Floats:
        """Return the size of each change from `origin`."""
        return _LEVEL_DISTANCE * (cells != origin)


@dataclass(frozen=True)
class Span:
    """The numbers from `low` to `high` that the column at `position` may take.

    They are the `options` if there are any, and otherwise the multiples of 1 / `per_unit` and the
    two ends. Changes are measured in units of `width`.
    """

    position: int
    low: float
    high: float
    centre: float
    width: float
    per_unit: float
    options: Floats | None = None

    def snap(self, cells: Floats) -> Floats:
        """Return the nearest allowed values."""
        if self.options is not None:
            return self.options[np.searchsorted((self.options[1:] + self.options[:-1]) / 2, cells)]
        rounded = np.round(cells * self.per_unit) / self.per_unit + 0.0
        inside = np.clip(rounded, self.low, self.high)
        return np.where(
            cells <= self.low, self.low, np.where(cells >= self.high, self.high, inside)
        )

    def grid(self, count: int) -> Floats:
        """Return about `count` values, with extra ones where a skewed column has most rows."""
        span = self.high - self.low
        shares = np.linspace(0, 1, count)
        middle = np.clip((self.centre - self.low) / (span or 1), 0.01, 0.99)
        if not 0.25 < middle < 0.75:
            shares = np.r_[shares, shares[1::2] ** math.log(middle, 0.5)]
        return np.unique(self.snap(np.r_[self.low + span * shares, self.high]))

    def sample(self, uniform: Floats) -> Floats:
        """Turn numbers between 0 and 1 into values. A fifth of them are at the two ends."""
        return self.snap(self.low + (self.high - self.low) * (1.25 * uniform - 0.125))

    def anchor(self, origin: float) -> float:
        """Return the value from which a change is measured."""
        return self.centre if np.isnan(origin) else origin

    def distance(self, cells: Floats, origin: float) -> Floats:
        """Return the size of each change from `origin`."""
        size = np.abs(cells - self.anchor(origin)) / self.width
        return np.nan_to_num(size + _LEVEL_DISTANCE) if np.isnan(origin) else size


Allowed = Levels | Span


def allowed_changes(model: FittedModel, table: Table, vary: Any) -> list[Allowed]:
    """Check `vary`, and return what it allows for each column, in the model's order."""
    schema = model.schema
    if vary is None:
        vary = [name for j, name in enumerate(schema.used) if j != model.exposure]
    if not isinstance(vary, Mapping):
        vary = dict.fromkeys([vary] if isinstance(vary, str) or not np.iterable(vary) else vary)
    if not vary:
        raise GlassfitError("vary is empty. Name at least one column that may change.", "vary")
    unused = [name for name in vary if name in schema.names and name not in schema.used]
    if unused and len(unused) < len(vary):
        warn(f"The model does not use {listing(unused)}, so changing it would have no effect.")
        vary = {name: given for name, given in vary.items() if name not in unused}
    found: list[Allowed] = []
    for name, given in vary.items():
        j = column_position(schema, name, "vary")
        column = schema.columns[j]
        if isinstance(column, Categorical):
            found.append(Levels(j, _levels(column, given)))
            continue
        span = _span(j, column, given, is_whole(column, table.cells[j]))
        if j == model.exposure and span.low <= 0:
            raise GlassfitError(f"The exposure {name!r} needs bounds above zero.", "vary")
        found.append(span)
    return sorted(found, key=lambda allowed: allowed.position)


def _levels(column: Categorical, given: Any) -> Floats:
    if given is None:
        known = len(column.levels) - (column.levels[-1] is None)
        by_share = np.argsort(np.negative(column.shares[:known]), kind="stable")
        if known > _MOST_LEVELS_TRIED:
            warn(
                f"Only the {_MOST_LEVELS_TRIED:,} most common of the {known:,} levels of "
                f"{column.name!r} are tried. To try others, list them in vary."
            )
        return by_share[:_MOST_LEVELS_TRIED].astype(float)
    levels = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not levels:
        raise GlassfitError(f"vary allows no level of {column.name!r}.", "vary")
    cells = column.code(pd.Series(levels, dtype=object))
    if (cells == UNSEEN).any():
        unseen = levels[int((cells == UNSEEN).argmax())]
        raise GlassfitError(
            f"{column.name!r} is a category, and the model has not seen its level {unseen!r}. "
            + did_you_mean(unseen, column.labels),
            "vary",
        )
    return np.unique(cells).astype(float)


def _span(j: int, column: Numeric, given: Any, whole: bool) -> Span:
    name, width = column.name, (column.high - column.low) or abs(column.high) or 1.0
    if isinstance(given, set | frozenset | range):
        options = np.unique(code_values(column, list(given), "vary"))
        if not len(options) or np.isnan(options).any():
            raise GlassfitError(f"vary needs values for {name!r}, and none missing.", "vary")
        return Span(j, options[0], options[-1], column.mean, width, 1.0, options)
    pair = (None, None) if given is None else given
    if isinstance(pair, str) or not np.iterable(pair) or len(pair := list(pair)) != 2:
        raise GlassfitError(
            f"For {name!r}, vary takes a pair (lowest, highest), a set of values such as "
            f"{{12, 24, 36}}, or None for the training range, but not {given!r}.",
            "vary",
        )
    low, high = (
        default if end is None else _bound(column, end, default)
        for end, default in zip(pair, (column.low, column.high), strict=True)
    )
    bounds = f"{describe_cell(column, low)} to {describe_cell(column, high)}"
    if low > high:
        raise GlassfitError(
            f"The bounds of {name!r}, {bounds}, are impossible: the lower is above the upper.",
            "vary",
        )
    if whole:
        low, high = float(math.ceil(low)), float(math.floor(high))
        if low > high:
            unit = "numbers" if column.unit == "number" else "days"
            raise GlassfitError(
                f"The bounds of {name!r}, {bounds}, are impossible: it holds whole {unit}, and "
                "there is none between them.",
                "vary",
            )
    per_unit = 1.0 if whole else _resolution(column, min(width, (high - low) or width))
    return Span(j, low, high, column.mean, width, per_unit)


def _bound(column: Numeric, end: Any, default: float) -> float:
    """Code one bound. An infinite one means the end of the training range."""
    if isinstance(end, float) and math.isinf(end) and (end > 0) == (default == column.high):
        return default
    cell = float(code_values(column, [end], "vary")[0])
    if math.isnan(cell):
        raise GlassfitError(f"A bound of {column.name!r} is missing (NaN).", "vary")
    return cell


def _resolution(column: Numeric, span: float) -> float:
    """Return the number of steps in one unit: a round number that is fine enough for this span."""
    if column.unit != "number":
        return _SECONDS_PER_DAY * (1.0 if span > 0.01 else 1e6)
    bulk = 20 * min(column.mean - column.low, column.high - column.mean)
    return float(10.0 ** -math.floor(math.log10(min(span, bulk if bulk > 0 else span) / 5_000)))
