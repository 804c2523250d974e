"""Summary blocks for a design's coefficients and their tests, for linear models and GLMs.

In every function, `table` is a frame like `coefficients_`, and `quantity` names what the linear
predictor measures, such as the target or its log-odds.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from glassfit.core.summary import Block, Grid, Intervals, Note
from glassfit.errors import listing
from glassfit.models.linear.shown_terms import shown_terms
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric, describe_cell
from glassfit.tables.formatting import format_number, format_percent, shorten
from glassfit.tables.formulas.arithmetic import CONDITIONS
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.factors import (
    Bins,
    Contrasts,
    Factor,
    Levels,
    Missing,
    Number,
    Polynomial,
    Spline,
)

MOST_TERMS_LISTED = 100
MOST_SENTENCES = 20
MOST_WEIGHTS_DRAWN = 30
_DOUBLING = {"log": np.log(2), "log2": 1.0, "log10": np.log10(2)}


def number_cell(number: float) -> str | float:
    """Return a number for a table's cell, or an empty string for NaN."""
    return "" if np.isnan(number) else number


def p_value_cell(p_value: float) -> str | float:
    """Round a p-value to two digits, and never show one as zero."""
    return "<1e-300" if p_value < 1e-300 else number_cell(float(f"{p_value:.2g}"))


def coefficient_blocks(
    design: Design, table: pd.DataFrame, statistic: str, level: float, title: str = "Coefficients"
) -> Iterator[Block]:
    """Yield the coefficient table, and a note if some terms are not shown."""
    interval = (f"{format_percent(level)} from", "to")
    header: tuple[str, ...] = ("term", "estimate", "std error", statistic, "p", *interval)
    first = int(design.intercept)
    terms = _shown(design, table.iloc[first:], np.arange(design.width), MOST_TERMS_LISTED - first)
    listed, rows = np.append(np.arange(first), terms + first), []
    for term, *numbers in table.iloc[listed].itertuples():
        cells = [number_cell(number) for number in numbers]
        cells[0], cells[3] = "aliased" if cells[0] == "" else cells[0], p_value_cell(numbers[3])
        rows.append((term, *cells))
    conditions = np.array([""] * design.intercept + _conditions(design), dtype=object)[listed]
    if any(conditions):
        header += ("applies only",)
        rows = [(*row, condition) for row, condition in zip(rows, conditions, strict=True)]
    yield Grid(title, header, tuple(rows))
    if len(rows) < len(table):
        yield Note(
            f"These are {len(rows)} of the terms; coefficients_ has all {len(table):,}. "
            f"Categories with many levels come last, by the size of |{statistic}|. "
            + _not_shown(design, terms)
        )


def _conditions(design: Design) -> list[str]:
    """For each term that is part of an interaction, say where it applies, as in "at bmi = 0"."""
    crossed = [
        {_variable(factor): factor for factor in product.factors}
        for product in design.products
        if len(product.factors) > 1
    ]
    conditions = []
    for product, place in zip(design.products, design.places, strict=True):
        own = set(map(_variable, product.factors))
        others = (
            f for each in crossed if own < each.keys() for v, f in each.items() if v not in own
        )
        zeros = dict.fromkeys(filter(None, (_where_zero(f, design.columns) for f in others)))
        conditions += [shorten(f"at {', '.join(zeros)}", 80) if zeros else ""] * len(place)
    return conditions


def _variable(factor: Factor) -> Hashable:
    """Identify a factor across products, in which a category may be coded differently."""
    if isinstance(factor, Polynomial | Spline):
        return factor.saved_name, factor.number
    if isinstance(factor, Bins):
        return factor.number
    return (Levels, factor.column) if isinstance(factor, Levels | Contrasts) else factor


def _where_zero(factor: Factor, columns: tuple[Column, ...]) -> str:
    """Say where all of a factor's terms are zero, or return an empty string if they never are."""
    column = columns[factor.owners[0]]
    if isinstance(factor, Levels):
        assert isinstance(column, Categorical)
        return "" if factor.keeps_first else f"{column.name} = {column.labels[0]}"
    if isinstance(factor, Missing):
        return f"{column.name} not missing"
    if isinstance(factor, Contrasts):
        return f"the average over {column.name}"
    if isinstance(factor, Bins):
        return "" if factor.keeps_first else f"{factor.number.name} = {factor.names[0]}"
    if isinstance(factor, Polynomial | Spline):
        return f"{factor.number.name} = 0"
    return f"{factor.name} = {describe_cell(column, 0.0) if len(factor.steps) == 1 else 0}"


def sentence_blocks(
    design: Design, table: pd.DataFrame, quantity: str, level: float, multiplied: str | None = None
) -> Iterator[Block]:
    """Yield a sentence, in the user's units, for each coefficient that can be read on its own.

    If the linear predictor is a logarithm, `multiplied` starts each sentence, as in "The odds are".
    """
    if not design.width:
        return
    if design.transform and design.transform.is_log:
        multiplied = f"{design.transform.target} is"
    table = table.iloc[int(design.intercept) :]
    readings = {
        term: reading
        for product, place in zip(design.products, design.places, strict=True)
        if design.entangled.isdisjoint(product.owners)
        or (isinstance(product.factors[0], Missing) and len(product.factors) == 1)
        for term, reading in zip(place, _readings(product.factors[0], design.columns), strict=True)
        if not np.isnan(table["estimate"].iloc[term])
    }
    terms = np.array(list(readings), dtype=np.int64)
    sentences = []
    for term in _shown(design, table, terms, MOST_SENTENCES, fill=False):
        when, multiple = readings[term]
        estimate, low, high = multiple * table[["estimate", "lower", "upper"]].to_numpy()[term]
        if multiplied is None:
            text = f"{shorten(quantity, 40)} is {_as_difference(when, estimate, low, high)}."
        else:
            text = f"{shorten(multiplied, 80)} {_as_multiplier(when, estimate, low, high)}."
        sentences.append((shorten(text, 240),))
    if sentences:
        bounds = f" ({format_percent(level)} intervals)" if table["lower"].count() else ""
        yield Grid(f"On average, holding the other columns fixed{bounds}", (), tuple(sentences))
    remarks = ["A coefficient shows an association in these rows, which need not be a cause."]
    if len(sentences) < len(terms):
        remarks.append(f"Only {len(sentences)} of the {len(terms):,} such effects are listed.")
    if design.entangled:
        names = listing(design.columns[j].name for j in sorted(design.entangled))
        remarks.append(
            f"No single coefficient gives the effect of {names}, but explain() adds up each "
            "column's terms."
        )
    if any(len(product.factors) > 1 for product in design.products):
        remarks.append(
            "A main effect applies where the columns that interact with it are zero or at their "
            "first level. An interaction's coefficient says how the effect changes from there."
        )
    if any(isinstance(f, Polynomial) and f.start < 1 for p in design.products for f in p.factors):
        remarks.append("The coefficients of poly() are for orthonormal polynomials, not powers.")
    if design.offset:
        remarks.append(f"The model adds {design.offset.name}, whose coefficient is fixed at 1.")
    yield Note(" ".join(remarks))


def _as_difference(when: str, estimate: float, low: float, high: float) -> str:
    way = "lower" if estimate < 0 else "higher"
    text = f"{format_number(abs(estimate))} {way} {when}"
    if low < 0 < high:
        text += f" (anywhere from {format_number(-low)} lower to {format_number(high)} higher)"
    elif np.isfinite(low):
        text += " ({} to {} {})".format(*map(format_number, sorted([abs(low), abs(high)])), way)
    return text


def _as_multiplier(when: str, estimate: float, low: float, high: float) -> str:
    # A small coefficient must not round to a multiplier of 1.
    digits = 3 + int(np.clip(-np.log10(max(abs(estimate), 1e-12)) + 0.5, 0, 12))

    def shown(log: float) -> str:
        return format_number(np.exp(log), digits) if abs(log) < 700 else f"exp({log:.4g})"

    bounds = f" ({shown(low)} to {shown(high)})" if np.isfinite(low) else ""
    return f"multiplied by {shown(estimate)} {when}{bounds}"


def _readings(factor: Factor, columns: tuple[Column, ...]) -> list[tuple[str, float]]:
    """For each of a factor's terms, return a change in words and its size in units of the term."""
    column = columns[factor.owners[0]]
    name = shorten(str(column.name), 40)
    if isinstance(factor, Levels) and isinstance(column, Categorical):
        labels = [shorten(label, 40) for label in column.labels]
        if factor.keeps_first:
            return [(f"where {name} is {label} than the other terms give", 1) for label in labels]
        return [(f"where {name} is {label} rather than {labels[0]}", 1) for label in labels[1:]]
    if isinstance(factor, Bins):
        term, (first, *others) = shorten(factor.number.name, 60), factor.names
        if factor.keeps_first:
            return [(f"where {term} is {x} than the other terms give", 1) for x in factor.names]
        return [(f"where {term} is {label} rather than {first}", 1) for label in others]
    if not isinstance(factor, Number):
        return [(f"where {name} is missing rather than {describe_cell(column, column.centre)}", 1)]
    if factor.steps[-1].operation in CONDITIONS:
        return [(f"where {shorten(factor.name, 60)} is true rather than false", 1)]
    if factor.name.startswith(("scale(", "standardize(")) and "," not in factor.name:
        return [
            (f"for each standard deviation of {shorten(factor.name.split('(', 1)[1][:-1], 40)}", 1)
        ]
    if len(factor.steps) == 2 and factor.steps[1].operation in _DOUBLING:
        return [(f"for each doubling of {name}", _DOUBLING[factor.steps[1].operation])]
    if len(factor.steps) == 1 and isinstance(column, Numeric):
        if column.unit != "number":
            way = "longer" if column.unit == "duration" else "later"
            return [(f"for each day that {name} is {way}", 1)]
        if (column.low, column.high) == (0, 1):
            return [(f"where {name} is 1 rather than 0", 1)]
    return [(f"for each extra unit of {shorten(factor.name, 40)}", 1)]


def weight_blocks(
    design: Design, table: pd.DataFrame, steps: Floats, quantity: str, level: float
) -> Iterator[Block]:
    """Yield a plot of the coefficients on one scale: each times a typical change in its term."""
    table = table.iloc[int(design.intercept) :]
    estimated = np.flatnonzero(table["estimate"].notna())
    terms = _shown(design, table, estimated, MOST_WEIGHTS_DRAWN, fill=False)
    if not len(terms):
        return
    labels, sizes = [], np.array([float(f"{step:.2g}") for step in steps[terms]])
    conditions = _conditions(design)
    conditions_named = {n.name for n in design.computed if n.steps[-1].operation in CONDITIONS}
    for term, size in zip(terms, sizes, strict=True):
        name, column = design.names[term], design.columns[design.owners[term][0]]
        days = name == str(column.name) and isinstance(column, Numeric) and column.unit != "number"
        indicator = size == 1 and (name.endswith("]") or name in conditions_named)
        label = name if indicator else f"{name} +{format_number(size)}{' days' * days}"
        labels.append(f"{label} {conditions[term]}" if conditions[term] else label)
    share = f" ({len(terms)} of {len(estimated):,})" * (len(terms) < len(estimated))
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy()[terms].T * sizes
    yield Intervals(
        "weights",
        f"Effects of a level, or of about one standard deviation{share}",
        f"change in {quantity}",
        tuple(labels),
        estimate,
        lower,
        upper,
        level,
    )


def joint_terms(design: Design) -> dict[str, Ints]:
    """For each column and each interaction, return the positions of the terms that involve it."""
    involving: dict[int, set[int]] = {j: set() for j in range(len(design.columns))}
    for term, owners in enumerate(design.owners):
        for j in owners:
            involving[j].add(term)
    crossed = (product.owners for product in design.products if len(product.factors) > 1)
    return {
        group_name(design, group): np.array(
            sorted(set.intersection(*(involving[j] for j in group))), dtype=np.int64
        )
        for group in [*((j,) for j in involving), *crossed]
    }


def joint_test_blocks(design: Design, tests: pd.DataFrame, statistic: str) -> Iterator[Block]:
    """Yield the table and notes for a frame like `column_tests_`."""
    if tests.empty:
        return
    listed = shown_terms(np.arange(len(tests)), tests["statistic"].to_numpy(), MOST_TERMS_LISTED)
    shown = tests.iloc[listed][["df", "statistic", "p_value"]]
    rows = (
        (name, df, number_cell(size), p_value_cell(p)) for name, df, size, p in shown.itertuples()
    )
    yield Grid(
        "Joint test of each column's terms", ("column", "terms", statistic, "p"), tuple(rows)
    )
    if tests["statistic"].isna().any():
        yield Note(
            "A test is blank if its terms are aliased, or if there are too few clusters or rows."
        )
    for product in design.products:
        match product.factors:
            case (Levels(column=j, keeps_first=True),):
                yield Note(
                    f"With no intercept, the test of {design.columns[j].name!r} asks whether its "
                    "levels are all zero, not whether they differ."
                )


def group_name(design: Design, owners: tuple[int, ...]) -> str:
    """Return the name of a column or of an interaction between columns."""
    return ":".join(str(design.columns[j].name) for j in owners)


def _products_of_terms(design: Design) -> Ints:
    return np.repeat(np.arange(len(design.places)), [len(place) for place in design.places])


def _shown(design: Design, table: pd.DataFrame, terms: Ints, most: int, fill: bool = True) -> Ints:
    """Return those of some `terms` that there is room for. `table` has no intercept."""
    strength = table["statistic"].abs().to_numpy()[terms]
    return terms[shown_terms(_products_of_terms(design)[terms], strength, most, fill=fill)]


def _not_shown(design: Design, shown: Ints) -> str:
    """Name the columns and interactions that have terms other than those `shown`."""
    products = np.unique(np.delete(_products_of_terms(design), shown))
    names = dict.fromkeys(group_name(design, design.products[k].owners) for k in products)
    return f"The terms left out belong to {listing(names)}."
