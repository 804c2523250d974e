"""Assemble the query that scores a table: its coded cells, its arithmetic and its outputs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from glassfit.core.equation import Equation
from glassfit.core.fitted_model import FittedModel
from glassfit.errors import GlassfitError, warn
from glassfit.io.sql.column_reading import read_number
from glassfit.io.sql.engines import Engine, Sql, call, chain, double, when, whole
from glassfit.io.sql.level_matching import read_level
from glassfit.io.sql.portable_arithmetic import portable
from glassfit.io.sql.query_steps import QuerySteps
from glassfit.io.sql.translation import translate
from glassfit.numerics.symbolic import Node, apply, case, select
from glassfit.tables.columns import Categorical
from glassfit.tables.target import Classes


@dataclass(frozen=True)
class QueryOptions:
    """The checked options of `to_sql`. `target_class` is the position of a class."""

    table: Sequence[str]
    keep: Sequence[str]
    contributions: bool
    target_class: int | None
    threshold: float | None


def write_query(
    model: FittedModel, equation: Equation, engine: Engine, options: QueryOptions
) -> str:
    """Return the text of the query."""
    outputs = _outputs(model, equation, options)
    nodes = portable(list(outputs.values()))
    used = sorted(frozenset[int]().union(*(node.columns for node in nodes)))
    names = [str(name) for name in model.schema.used]
    _check_names([names[j] for j in used], options.keep, list(outputs), engine)
    steps = QuerySteps(engine, options.table)
    kept = {name: steps.define(name, steps.source(name)) for name in options.keep}
    cells, refused = _coded_cells(model, used, steps)
    values = dict(zip(outputs, translate(nodes, steps, cells, names), strict=True))
    for name, value in values.items():
        if name == "prediction" and isinstance(model.target, Classes):
            labels = enumerate(model.target.labels)
            value = when(*((whole(k), engine.label(label)) for k, label in labels), of=value)
        elif isinstance(value, exp.Literal | exp.Null):
            value = double(value)
        values[name] = when((refused.copy(), exp.Null()), otherwise=value)
    return str(steps.select(kept | values).sql(engine.dialect, copy=False, pretty=True))


def _outputs(model: FittedModel, equation: Equation, options: QueryOptions) -> dict[str, Node]:
    """Return the value of each output. A classifier's `prediction` is the position of a class."""
    target = model.target
    explained: Iterable[int | None] = [None]
    if isinstance(target, Classes):
        probabilities = equation.probabilities()
        top = apply("greatest", *probabilities)
        likeliest = case(*((each >= top, k) for k, each in enumerate(probabilities)))
        outputs = {"prediction": likeliest}
        if (threshold := options.threshold) is not None:
            k, own = target.positive, probabilities[target.positive]
            outputs["prediction"] = case((own >= threshold, k), (own < threshold, 1 - k))
        pairs = zip(target.labels, probabilities, strict=True)
        outputs |= {f"probability_{label}": each for label, each in pairs}
        chosen = model.positive_class if options.target_class is None else options.target_class
        explained = range(len(probabilities)) if chosen is None else [chosen]
    else:
        outputs = {"prediction": equation.prediction(equation.scores[0].value)}
    if options.contributions:
        reference = model.reference_row()
        each_class = [equation.explanation(reference, k, model.converts_scale) for k in explained]
        names = ["base", *(f"contribution_{name}" for name in model.schema.used)]
        for name, *parts in zip(names, *each_class, strict=True):
            outputs[name] = parts[0] if len(parts) == 1 else select(likeliest, parts)
    return outputs


def _coded_cells(
    model: FittedModel, used: Sequence[int], steps: QuerySteps
) -> tuple[dict[int, Sql], Sql]:
    """Return the coded cell of each used column, and the test for a row that Python refuses."""
    engine, cells, faults = steps.engine, {}, []
    for j in used:
        column = model.schema.columns[j]
        name = str(column.name)
        if isinstance(column, Categorical):
            cells[j] = read_level(column, steps)
            continue
        number = steps.define(name, read_number(column, steps.source(name), engine))
        size, infinity = call("ABS", number.copy()), engine.number(math.inf)
        faults.append(exp.EQ(this=size.copy(), expression=infinity.copy()))
        # NaN becomes NULL too, since the engines that have it put it above infinity.
        cells[j] = steps.define(name, when((exp.LT(this=size, expression=infinity), number)))
    return cells, steps.define("refused", chain(exp.Or, faults or [exp.false()]))


def _check_names(used: list[str], keep: Sequence[str], outputs: list[str], engine: Engine) -> None:
    """Refuse names that the engine would confuse, which could silently swap two columns."""
    if pair := _confused(dict.fromkeys([*used, *keep]), engine):
        raise GlassfitError(
            f"{engine.title} cannot tell the columns {pair[0]!r} and {pair[1]!r} apart. Rename one."
        )
    own = {engine.name_key(name): name for name in outputs}
    for name in keep:
        if clash := own.get(engine.name_key(name)):
            raise GlassfitError(
                f"The kept column {name!r} clashes with the output's own column {clash!r}.", "keep"
            )
    if pair := _confused(outputs, engine):
        warn(
            f"{engine.title} cannot tell the names {pair[0]!r} and {pair[1]!r} apart. The query "
            "returns both columns, but read them by position and not by name."
        )
    elif long := [name for name in outputs if len(engine.name_key(name)) < len(name.encode())]:
        warn(f"{engine.title} shortens the name of the output {long[0]!r} to 63 bytes.")


def _confused(names: Iterable[str], engine: Engine) -> tuple[str, str] | None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(engine.name_key(name), name)) != name:
            return other, name
    return None
