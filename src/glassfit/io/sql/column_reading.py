"""Read a table's numbers, dates and durations in SQL, as `Numeric.code` does in Python.

A cell that Python would refuse, such as text in a column of numbers, is read as infinity. The query
gives no prediction for such a row.
"""

import math

from sqlglot import exp

from glassfit.errors import GlassfitError
from glassfit.io.sql.engines import Engine, Sql, call, cast, chain, double, is_null, when, whole
from glassfit.tables.columns import Numeric

_MICROSECONDS_PER_DAY = 86_400e6
_text = exp.Literal.string


def read_number(column: Numeric, source: Sql, engine: Engine) -> Sql:
    """Return a column's cell as a floating-point number, with dates and durations in days."""
    if column.unit == "number":
        return _sqlite_number(source, engine) if engine.dialect == "sqlite" else double(source)
    if column.unit == "duration":
        if engine.dialect == "sqlite":
            raise GlassfitError(
                f"Column {column.name!r} holds durations, for which SQLite has no type. Convert "
                "it to a number of days, and fit the model again."
            )
        return _days(source, engine)
    zoned = column.unit == "zoned date"
    if engine.dialect == "sqlite":
        return _sqlite_date(source, zoned, engine)
    # A conversion between times with and without a zone would depend on the session's settings.
    text = cast(source.copy(), "TEXT")
    pattern = _text(":[0-9][0-9].*[Zz+-]")
    has_zone = exp.RegexpLike(this=text, expression=pattern)
    unusable = exp.Not(this=exp.Paren(this=has_zone)) if zoned else has_zone
    days = _days(cast(source, "TIMESTAMPTZ" if zoned else "TIMESTAMP"), engine)
    return when((unusable, engine.number(math.inf)), otherwise=days)


def _days(time: Sql, engine: Engine) -> Sql:
    seconds = exp.Extract(this=exp.Var(this="EPOCH"), expression=time)
    return _from_seconds(double(seconds), engine)


def _from_seconds(seconds: Sql, engine: Engine) -> Sql:
    """Round to whole microseconds first, so that the result is the very number that Python has."""
    ticks = call("ROUND", exp.Mul(this=seconds, expression=engine.number(1e6)))
    return engine.divide(ticks, engine.number(_MICROSECONDS_PER_DAY))


def _is_blank(source: Sql) -> Sql:
    return is_null(call("NULLIF", call("TRIM", source.copy()), _text("")))


def _sqlite_number(source: Sql, engine: Engine) -> Sql:
    """Any SQLite column can hold text, and a CAST would turn a word into 0."""
    # A comparison with a cast converts text to a number only if all of the text is one.
    same = (
        exp.EQ(this=cast(source.copy(), kind), expression=source.copy())
        for kind in ("DOUBLE", "BIGINT")
    )
    return when(
        (chain(exp.Or, list(same)), double(source.copy())),
        (_is_blank(source), exp.Null()),
        otherwise=engine.number(math.inf),
    )


def _sqlite_date(source: Sql, zoned: bool, engine: Engine) -> Sql:
    """Read ISO 8601 text. SQLite's own functions would round to milliseconds."""

    def part(*place: int) -> Sql:
        return call("SUBSTR", source.copy(), *map(whole, place))

    has_fraction = exp.EQ(this=part(20, 1), expression=_text("."))
    zone = call("LTRIM", part(20), _text(".0123456789"))
    rounded = when(
        (has_fraction, exp.DPipe(this=part(1, 19), expression=zone)), otherwise=source.copy()
    )
    fraction = when((has_fraction.copy(), double(part(20))), otherwise=whole(0))
    seconds = exp.Add(this=double(call("STRFTIME", _text("%s"), rounded)), expression=fraction)
    usable: list[Sql] = [exp.Like(this=source.copy(), expression=_text("____-__-__%"))]
    if not zoned:
        has_zone = exp.Glob(this=part(12), expression=_text("*[Zz+-]*"))
        usable.append(exp.Not(this=has_zone))
    days = when((chain(exp.And, usable), _from_seconds(exp.Paren(this=seconds), engine)))
    read = call("COALESCE", days, engine.number(math.inf))
    return when((_is_blank(source), exp.Null()), otherwise=read)
