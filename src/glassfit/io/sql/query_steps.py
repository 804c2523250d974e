"""Named intermediate values, arranged in a chain of subqueries that each read the one before."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from glassfit.errors import GlassfitError
from glassfit.io.sql.engines import Engine, Sql, quoted, whole

_SOURCE = "source"


class QuerySteps:
    """The values that a query computes from a table, whose name may have several parts."""

    def __init__(self, engine: Engine, table: Sequence[str]) -> None:
        self.engine, self._table = engine, table
        self._values: dict[str, Sql] = {}
        self._constants: dict[str, Sql] = {}
        self._steps: dict[str, int] = {}
        self._last_uses: dict[str, int] = {}

    def source(self, name: str) -> Sql:
        """Return a column of the table. It may appear only in a value that uses no named ones."""
        # SQLite reads the quoted name of an absent column as text, unless its table is given.
        return exp.Column(this=quoted(name), table=exp.to_identifier(_SOURCE))

    def define(self, hint: str, value: Sql) -> Sql:
        """Compute a value once, and return its column. Copy that to use it more than once."""
        word = re.sub(r"[^a-z0-9]+", "_", hint.lower())[:30].lstrip("_0123456789").rstrip("_")
        name, needed = f"{word or 'value'}_{len(self._values) + 1}", _names_in([value])
        step = 1 + max((self._steps[each] for each in needed), default=0)
        self._values[name], self._steps[name], self._last_uses[name] = value, step, step
        for each in needed:
            self._last_uses[each] = max(self._last_uses[each], step - 1)
        return _column(name)

    def constant(self, hint: str, value: Sql) -> Sql:
        """Define a value the first time that its hint is used, and return its column."""
        if hint not in self._constants:
            self._constants[hint] = self.define(hint, value)
        return self._constants[hint].copy()

    def select(self, outputs: dict[str, Sql]) -> Sql:
        """Return the whole query."""
        last = max(self._steps.values())
        self._last_uses |= dict.fromkeys(_names_in(outputs.values()), last)
        # A step must not hide the table.
        prefix = "stage" if self._table[-1].lower().startswith("step") else "step"
        parts = dict(zip(("this", "db", "catalog"), map(quoted, self._table[::-1]), strict=False))
        source, earlier = exp.Table(**parts, alias=_alias(_SOURCE)), []
        for step in range(1, last):
            name = f"{prefix}_{step}"
            earlier.append(exp.CTE(this=self._step(step, source), alias=_alias(name)))
            source = exp.Table(this=exp.to_identifier(name))
        inner = self._step(last, source)
        if earlier:
            inner.set("with_", exp.With(expressions=earlier))
        columns = [exp.Alias(this=value, alias=quoted(name)) for name, value in outputs.items()]
        return self._query(columns, exp.Subquery(this=inner, alias=_alias(f"{prefix}_{last}")))

    def _step(self, step: int, source: Sql) -> Sql:
        columns = [
            exp.Alias(this=self._values[name], alias=exp.to_identifier(name))
            if own == step
            else _column(name)
            for name, own in self._steps.items()
            if own <= step <= self._last_uses[name]
        ]
        query = self._query(columns, source)
        # Without an OFFSET, these engines merge the steps and repeat a value wherever it is used,
        # which multiplies the work with every step.
        if self.engine.dialect == "sqlite":
            query.set("limit", exp.Limit(expression=whole(-1)))
        if self.engine.dialect != "duckdb":
            query.set("offset", exp.Offset(expression=whole(0)))
        return query

    def _query(self, columns: list[Sql], source: Sql) -> Sql:
        if len(columns) > self.engine.most_columns:
            raise GlassfitError(
                f"The query needs {len(columns):,} columns at once, and {self.engine.title} allows "
                f"{self.engine.most_columns:,}. Use a smaller model, leave out the contributions, "
                "or use DuckDB."
            )
        return exp.Select(expressions=columns).from_(source, copy=False)


def _column(name: str) -> Sql:
    return exp.Column(this=exp.to_identifier(name))


def _alias(name: str) -> Sql:
    return exp.TableAlias(this=exp.to_identifier(name))


def _names_in(values: Iterable[Sql]) -> set[str]:
    return {c.name for value in values for c in value.find_all(exp.Column) if not c.table}
