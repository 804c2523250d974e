"""The database engines that the SQL is tested on, and how each writes numbers, text and names."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from sqlglot import exp

from glassfit.errors import GlassfitError, listing

Sql: TypeAlias = Any
"""A sqlglot expression. Its base class differs between the releases of sqlglot."""

# A backslash means different things under different settings, and editors change line ends.
_FRAGILE = re.compile(r"([\x00-\x1f\\])")
# The engines limit the depth of an expression, and a + b + c + ... is as deep as it is long.
_LONGEST_CHAIN = 24


@dataclass(frozen=True)
class Engine:
    """A sqlglot `dialect`, with the most columns that one SELECT may have in it."""

    dialect: str
    title: str
    most_columns: float

    def number(self, value: float) -> Sql:
        """Return a floating-point literal with all its digits. NaN becomes NULL."""
        if math.isnan(value):
            return exp.Null()
        if math.isinf(value) and self.dialect != "sqlite":
            return double(exp.Literal.string("Infinity" if value > 0 else "-Infinity"))
        text = repr(float(value)).replace("inf", "9e999")
        if self.dialect == "sqlite" and math.isfinite(value) and value != round(value, 4):
            # SQLite rounds twice, so it can read the shortest form as the neighbouring number.
            text = f"{value:.17g}"
        if self.dialect == "duckdb" and "e" not in text:
            text += "e0"  # without an exponent, it would be a DECIMAL
        return exp.Literal(this=text, is_string=False)

    def text(self, value: str) -> Sql:
        """Return a text literal."""
        parts = [
            self.characters(part) if i % 2 else exp.Literal.string(part)
            for i, part in enumerate(_FRAGILE.split(value))
        ]
        return parts[0] if len(parts) == 1 else exp.Paren(this=chain(exp.DPipe, parts))

    def characters(self, text: str) -> Sql:
        """Return text that is written by its Unicode code points."""
        codes = [whole(ord(character)) for character in text]
        if self.dialect == "sqlite":
            return call("CHAR", *codes)
        return chain(exp.DPipe, [call("CHR", code) for code in codes])

    def label(self, value: Any) -> Sql:
        """Return a class's label as a literal of its own type."""
        if isinstance(value, bool):
            return exp.Boolean(this=value)
        if isinstance(value, float):
            return double(self.number(value))
        return whole(value) if isinstance(value, int) else self.text(str(value))

    def divide(self, this: Sql, divisor: Sql) -> Sql:
        """Return a plain division, in which one side must be a floating-point number."""
        typed, safe = self.dialect != "duckdb", self.dialect == "sqlite"
        return exp.Div(this=this, expression=divisor, typed=typed, safe=safe)

    def name_key(self, name: str) -> bytes:
        """Return what the engine compares when it looks for a quoted name."""
        return name.encode()[:63] if self.dialect == "postgres" else name.encode().lower()


_ENGINES = {
    "sqlite": Engine("sqlite", "SQLite", 2000),
    "duckdb": Engine("duckdb", "DuckDB", math.inf),
    "postgres": Engine("postgres", "PostgreSQL", 1600),
}


def engine_for(dialect: Any) -> Engine:
    """Return the engine that a user has named."""
    name = str(dialect).lower().replace("postgresql", "postgres")
    if name not in _ENGINES:
        problem = "Choose a dialect" if dialect is None else f"There is no dialect {dialect!r}"
        raise GlassfitError(
            f"{problem}. The choices are {listing(_ENGINES)}, the engines on which the SQL is "
            "tested. Other engines treat division, missing values and text differently.",
            "dialect",
        )
    return _ENGINES[name]


def quoted(name: str) -> Sql:
    """Return a name as a quoted identifier."""
    if "\0" in name:
        raise GlassfitError(f"The name {name!r} has a null character, which SQL does not allow.")
    return exp.Identifier(this=name, quoted=True)


def whole(value: int) -> Sql:
    """Return an integer literal."""
    return exp.Literal(this=str(value), is_string=False)


def cast(this: Sql, kind: str) -> Sql:
    """Convert a value to one of sqlglot's types."""
    return exp.Cast(this=this, to=exp.DataType(this=exp.DataType.Type[kind]))


def double(this: Sql) -> Sql:
    """Convert a value to a 64-bit floating-point number."""
    return cast(this, "DOUBLE")


def call(function: str, *arguments: Sql) -> Sql:
    """Call an engine's function by name. sqlglot would adapt a known one to another's rules."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def when(*branches: tuple[Sql, Sql], otherwise: Sql = None, of: Sql = None) -> Sql:
    """Return a CASE. With `of`, each branch starts with a value to compare with it."""
    if not branches:
        return otherwise or exp.Null()
    ifs = [exp.If(this=test, true=value) for test, value in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise)


def is_null(this: Sql) -> Sql:
    """Return the test for NULL."""
    return exp.Is(this=this, expression=exp.Null())


def in_groups(parts: Sequence[Sql], join: Callable[[Sequence[Sql]], Sql]) -> Sequence[Sql]:
    """Join neighbouring parts of a long list, until it is short."""
    while len(parts) > _LONGEST_CHAIN:
        groups = (parts[i : i + _LONGEST_CHAIN] for i in range(0, len(parts), _LONGEST_CHAIN))
        parts = [join(group) if len(group) > 1 else group[0] for group in groups]
    return parts


def chain(operator: Callable[..., Sql], parts: Sequence[Sql]) -> Sql:
    """Join some parts by an associative operator."""
    parts = in_groups(parts, lambda group: exp.Paren(this=chain(operator, group)))
    return reduce(lambda left, right: operator(this=left, expression=right), parts)
