"""Fix a formula's levels, missing-value indicators and bases from the training rows."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.formulas.arithmetic import Step, number_step
from glassfit.tables.formulas.bound_steps import (
    StepBinder,
    check_defined,
    observed_values,
    values_of,
)
from glassfit.tables.formulas.bound_target import bind_transform
from glassfit.tables.formulas.design import Design, Product
from glassfit.tables.formulas.factors import (
    Bins,
    Contrasts,
    Factor,
    Levels,
    Missing,
    Number,
    orthonormal_polynomial,
    raw_polynomial,
)
from glassfit.tables.formulas.parsing import Formula
from glassfit.tables.formulas.spline_bases import fit_spline
from glassfit.tables.formulas.variables import Category, Knots, Powers, Ranges, Variable
from glassfit.tables.partitions.training_parts import TrainingParts

Feature: TypeAlias = Literal["absorbed", "offset", "counts", "transform"]
"""A part of a formula that only some models can fit."""

MAX_TERMS = 5_000
_REFUSALS: dict[Feature, str] = {
    "absorbed": "absorb fixed effects. LinearRegression and the Poisson GLMRegressor can. Here, "
    "add the columns after | as terms, with C(column)",
    "offset": "fit an offset()",
    "counts": "fit cbind(successes, failures). Use GLMRegressor(family='binomial')",
    "transform": "fit a function of the target. Use LinearRegression, or transform it first",
}


def check_width(count: int) -> None:
    """Raise an error if `count`, a lower bound on the number of terms, is over the limit."""
    if count > MAX_TERMS:
        raise GlassfitError(
            f"The model has at least {count:,} terms (numbers, levels and their products), and the "
            f"limit is {MAX_TERMS:,}. Use fewer columns, levels or interactions. If the target is "
            "numeric and there are fewer rows than this limit, LassoRegression and RidgeRegression "
            "accept more terms."
        )


def check_features(formula: Formula, accepts: Collection[Feature]) -> None:
    """Raise an error if a formula has a part that the model does not accept."""
    left = formula.left
    present = (formula.absorbed, formula.offset, left and left.counts, left and left.transform)
    for (feature, refusal), found in zip(_REFUSALS.items(), present, strict=True):
        if found and feature not in accepts:
            raise GlassfitError(f"This model cannot {refusal}.", "formula")


def compile_design(formula: Formula, training: TrainingParts, intercept: bool) -> Design:
    """Return the design of a formula for the training rows, coding categories as R does.

    A category in a product loses its first level if the rest of the product is an earlier product,
    or is an earlier product with some categories removed. R also allows numeric columns to be
    removed, as in `x:g + g:h`, and its fit then depends on which level is first. Without an
    intercept or absorbed effects, the first category that would lose a level keeps it.
    """
    columns, factors = training.schema.columns, _factors(formula, training)
    with_levels = {f.column for f in factors.values() if isinstance(f, Levels | Contrasts)}
    need_indicator = {j for j, column in enumerate(columns) if column.gaps} - with_levels
    products, spans_constant, width = [], intercept or bool(formula.absorbed), 0
    categories = {v for v, f in factors.items() if isinstance(f, Levels | Contrasts | Bins)}
    earlier: list[set[Variable]] = []
    for variables in formula.products:
        coded = []
        for variable in variables:
            keeps_first = False
            if variable in categories:
                rest = set(variables) - {variable}
                if rest and not any(rest <= e and e - rest <= categories for e in earlier):
                    keeps_first = True
                elif not spans_constant:
                    keeps_first = spans_constant = True
            coded.append(_coded(factors[variable], keeps_first))
        product = Product(tuple(coded))
        missing = sorted(need_indicator.intersection(product.owners))
        need_indicator.difference_update(missing)
        products += [product, *(Product((_indicator(columns[j], j),)) for j in missing)]
        earlier.append(set(variables))
        check_width(width := width + product.size(columns) + len(missing))
    offset = factors[formula.offset] if formula.offset else None
    assert offset is None or isinstance(offset, Number)
    for j in offset.owners if offset else ():
        if columns[j].gaps:
            raise GlassfitError(
                f"The offset needs every value of {columns[j].name!r}, but some are missing. Fill "
                "them in, or leave those rows out with missing='drop'."
            )
    if not (products or intercept or formula.absorbed):
        raise GlassfitError("The model needs an intercept or at least one column.", "formula")
    left = formula.left
    transform = bind_transform(left, training) if left and left.transform else None
    design = Design(columns, tuple(products), intercept, offset, transform)
    centre = dict(enumerate(training.schema.centre[:, None]))
    for number in design.computed:
        if np.isnan(number.evaluate(columns, centre)).any():
            raise GlassfitError(
                f"{number.describe_undefined(columns, centre, 0)}, in the reference row, from "
                "which contributions are measured. Compute the term as a column of its own."
            )
    return design


def _coded(factor: Factor, keeps_first: bool) -> Factor:
    if isinstance(factor, Levels | Contrasts) and keeps_first:
        return Levels(factor.column, keeps_first)
    if isinstance(factor, Bins):
        is_condition = factor.names == Ranges().labels and not keeps_first
        return factor.number if is_condition else replace(factor, keeps_first=keeps_first)
    return factor


def _indicator(column: Column, j: int) -> Factor:
    """Return the term that marks a column's missing values."""
    if isinstance(column, Numeric):
        return Missing(j)
    steps = (Step("column", j), number_step(len(column.levels) - 1), Step("equal"))
    return Number(f"{column.name}[missing]", steps)


def _factors(formula: Formula, training: TrainingParts) -> dict[Variable, Factor]:
    """Return each variable's factor, after checking that it is defined in every row."""
    declared = {v.steps[0].column for v in formula.variables if v.category}
    absorbed = {j for effect in formula.absorbed for j in effect}
    binder = StepBinder(training, declared | absorbed)
    factors: dict[Variable, Factor] = {}
    numbers: dict[Variable, Number] = {}
    for variable in formula.variables:
        if variable is not formula.offset and (levels := _levels(variable, binder, declared)):
            factors[variable] = levels
        else:
            numbers[variable] = binder.number(variable)
    check_defined(list(numbers.values()), training)
    for variable, number in numbers.items():
        match variable.form:
            case Powers(degree, raw=True):
                factors[variable] = raw_polynomial(number, degree)
            case Powers(degree):
                values = training.parts.map(partial(values_of, number))
                factors[variable] = orthonormal_polynomial(number, degree, values)
            case Knots() as knots:
                factors[variable] = fit_spline(number, knots, observed_values(number, training))
            case Ranges(labels):
                factors[variable] = Bins(number, labels, keeps_first=False)
            case _:
                factors[variable] = number
    return factors


def _levels(variable: Variable, binder: StepBinder, declared: set[int]) -> Factor | None:
    """Return the factor of a variable that is a categorical column, and None for any other."""
    form, (step, *others) = variable.form, variable.steps
    if others or not isinstance(form, Category | None):
        return None
    j = binder.position(step.column)
    if not isinstance(binder.columns[j], Categorical):
        return None
    if form is None and binder.has_numbers(j):
        return None
    if form is None and step.column in declared:
        raise GlassfitError(
            f"The category {variable.name!r} is used both inside C() and outside it. Write it in "
            "the same way each time."
        )
    return Contrasts(j, form.contrast) if form and form.contrast else Levels(j, keeps_first=False)
