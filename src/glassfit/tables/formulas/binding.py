"""Fix a formula's levels, missing-value indicators and polynomials from the training rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Numeric
from glassfit.tables.conversion import Name, row_label
from glassfit.tables.formulas.design import Design, Product
from glassfit.tables.formulas.factors import (
    Factor,
    Levels,
    Missing,
    Number,
    orthonormal_polynomial,
    raw_polynomial,
)
from glassfit.tables.formulas.parsing import Formula, Variable
from glassfit.tables.partitions.training_parts import InvalidRows, Part, TrainingParts
from glassfit.tables.schema import Schema

MAX_TERMS = 5_000


def check_width(count: int) -> None:
    """Raise an error if `count`, a lower bound on the number of terms, is over the limit."""
    if count > MAX_TERMS:
        raise GlassfitError(
            f"The model has at least {count:,} terms (numbers, levels and their products), and the "
            f"limit is {MAX_TERMS:,}. Use fewer columns, levels or interactions. If the target is "
            "numeric and there are fewer rows than this limit, LassoRegression and RidgeRegression "
            "accept more terms."
        )


def compile_design(formula: Formula, training: TrainingParts, intercept: bool) -> Design:
    """Return the design of a formula for the training rows, coding categories as R does.

    A category in a product loses its first level if the rest of the product is an earlier product,
    or is an earlier product with some categories removed. R also allows numeric columns to be
    removed, as in `x:g + g:h`, and its fit then depends on which level is first. Without an
    intercept, the first category that would lose a level keeps it.
    """
    columns, factors = training.schema.columns, _factors(formula.variables, training)
    need_indicator = {j for j, c in enumerate(columns) if isinstance(c, Numeric) and c.gaps}
    products, spans_constant, width = [], intercept, 0
    categories = {variable for variable, factor in factors.items() if isinstance(factor, Levels)}
    earlier: list[set[Variable]] = []
    for variables in formula.products:
        coded = []
        for variable in variables:
            factor = factors[variable]
            if isinstance(factor, Levels):
                rest = set(variables) - {variable}
                if rest and not any(rest <= e and e - rest <= categories for e in earlier):
                    factor = replace(factor, keeps_first=True)
                elif not spans_constant:
                    factor, spans_constant = replace(factor, keeps_first=True), True
            coded.append(factor)
        product = Product(tuple(coded))
        missing = sorted(need_indicator.intersection(product.owners))
        need_indicator.difference_update(missing)
        products += [product, *(Product((Missing(j),)) for j in missing)]
        earlier.append(set(variables))
        check_width(width := width + product.size(columns) + len(missing))
    design = Design(columns, tuple(products), intercept)
    centre = dict(enumerate(training.schema.centre[:, None]))
    for number in design.computed:
        if np.isnan(number.evaluate(columns, centre)).any():
            raise GlassfitError(
                f"{number.describe_undefined(columns, centre, 0)}, in the reference row, from "
                "which contributions are measured. Compute the term as a column of its own."
            )
    return design


def _factors(variables: list[Variable], training: TrainingParts) -> dict[Variable, Factor]:
    """Return each variable's factor, after checking that it is defined in every row."""
    positions = {name: j for j, name in enumerate(training.schema.used)}
    factors = {variable: _bind(variable, training.schema, positions) for variable in variables}
    numbers = {v: factor for v, factor in factors.items() if isinstance(factor, Number)}
    checks = [
        training.parts.defer(partial(_undefined_rows, number), InvalidRows.merge)
        for number in numbers.values()
        if len(number.steps) > 1
    ]
    for check in checks:
        if (faults := check()).rows:
            raise GlassfitError(
                f"{faults.first} ({counted(faults.rows, 'row')} in all). Change the term, or leave "
                "those rows out."
            )
    for variable, number in numbers.items():
        if variable.raw:
            factors[variable] = raw_polynomial(number, variable.degree)
        elif variable.degree:
            values = training.parts.map(partial(_values, number))
            factors[variable] = orthonormal_polynomial(number, variable.degree, values)
    return factors


def _values(number: Number, part: Part) -> Floats:
    return number.evaluate(part.table.schema.columns, number.cells(part.table))[0]


def _undefined_rows(number: Number, part: Part) -> InvalidRows:
    def describe(row: int) -> str:
        text = number.describe_undefined(part.table.schema.columns, number.cells(part.table), row)
        return f"{text}, in {row_label(part.table.frame.index, row)}"

    return InvalidRows.among(np.isnan(_values(number, part)), describe)


def _bind(variable: Variable, schema: Schema, positions: dict[Name, int]) -> Factor:
    """Return a variable's factor. `positions` locates each column in the schema."""
    steps = list(variable.steps)
    for i, step in enumerate(steps):
        if step.operation != "column":
            continue
        name = schema.names[step.column]
        if name not in positions:
            raise GlassfitError(f"The formula needs the column {name!r}, which was left out.")
        j = positions[name]
        steps[i] = replace(step, column=j)
        if isinstance(schema.columns[j], Categorical):
            if len(steps) == 1 and not variable.degree:
                return Levels(j, keeps_first=False)
            raise GlassfitError(
                f"{variable.name} needs numbers, but {name!r} is a category. For an interaction "
                "with another column, use : or * outside I()."
            )
    return Number(variable.name, tuple(steps))
