"""The equation of any model of the form constant + Σ coefficient × (term − origin)."""

from collections.abc import Sequence
from itertools import product as choices
from typing import cast

import numpy as np

from glassfit.core.equation import Sum, Summand, from_steps
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects
from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.symbolic import (
    Node,
    as_node,
    case,
    cell,
    fill,
    finite,
    is_missing,
    polynomial,
    product,
    select,
    total,
)
from glassfit.tables.columns import UNSEEN, Categorical, Column
from glassfit.tables.formulas.design import Terms
from glassfit.tables.formulas.factors import (
    Bins,
    Factor,
    Missing,
    Number,
    Polynomial,
    Spline,
    number_in,
)


def fitted_sum(
    terms: Terms,
    basis: Basis,
    solution: Floats,
    absorbed: AbsorbedEffects | None,
    shift: float = 0.0,
    offset_factor: float = 1.0,
) -> Sum:
    """Return the predictor whose coefficients in the centred terms of `basis` are `solution`.

    `shift` is added to the intercept. With `absorbed` effects, those have the intercept instead.
    """
    if absorbed is None:
        first = int(basis.intercept)
        constant = shift + float(solution[:first].sum())
        return linear_sum(terms, constant, basis.origin, solution[first:], offset_factor)
    slopes = linear_sum(terms, absorbed.constant, absorbed.origin, solution)
    effects = (
        select(cell(f.column), np.where((f.shares > 0) | f.only_zeros, f.effects, 0), 0)
        for f in absorbed.factors
    )
    return Sum(slopes.constant, [*slopes.summands, *(Summand((each,)) for each in effects)])


def linear_sum(
    terms: Terms, constant: float, origin: Floats, slopes: Floats, offset_factor: float = 1.0
) -> Sum:
    """Return a linear predictor, with its offset. A product that has no effect is left out."""
    columns, summands = terms.columns, []
    for each, place in zip(terms.products, terms.places, strict=True):
        factors, own, centres = each.factors[::-1], slopes[place], origin[place]
        if not own.any() and not any(number_in(f) in terms.computed for f in factors):
            continue
        if all(isinstance(factor, Number | Polynomial) for factor in factors):
            # Subtracting the origin first keeps the digits of a column that is far from zero.
            values = choices(*(_parts(factor, columns) for factor in factors))
            triples = zip(values, centres, own, strict=True)
            value = total((product(parts) - centre) * slope for parts, centre, slope in triples)
        else:
            constant -= float(centres @ own)
            shape = [len(factor.labels(columns)) for factor in factors]
            value = _contracted(factors, own.reshape(shape), columns)
        summands.append(Summand((value,)))
    if terms.offset is not None:
        is_log = [step.operation for step in terms.offset.steps] == ["column", "log"]
        offset = (_number(terms.offset, columns),)
        summands.append(Summand(offset, offset_factor, is_exposure=is_log and offset_factor == 1))
    return Sum(constant, summands)


def _number(number: Number, columns: Sequence[Column]) -> Node:
    def column(j: int) -> Node:
        return cell(j) if isinstance(columns[j], Categorical) else fill(cell(j), columns[j].centre)

    value = from_steps(number.steps, column)
    return finite(value) if len(number.steps) > 1 else value


def _parts(factor: Factor, columns: Sequence[Column]) -> list[Node]:
    """Return the parts of a number, a polynomial or a missing-value indicator."""
    if isinstance(factor, Missing):
        return [case((is_missing(cell(factor.column)), 1), otherwise=0)]
    if not isinstance(factor, Polynomial):
        return [_number(cast(Number, factor), columns)]
    x = _number(factor.number, columns) - factor.centre
    degrees = [as_node(0), as_node(factor.start)]
    for a, b, size in factor.recurrence:
        degrees.append(((x - a) * degrees[-1] - (degrees[-2] * b if b else 0)) / size)
    return degrees[2:]


def _contracted(factors: Sequence[Factor], slopes: Floats, columns: Sequence[Column]) -> Node:
    """Return Σ slope × the product of one part of each factor. `slopes` has an axis for each."""
    if not factors:
        return as_node(float(slopes))
    factor = factors[0]

    def rest(stacked: Floats) -> list[Node]:
        return [_contracted(factors[1:], each, columns) for each in stacked]

    if isinstance(factor, Number | Polynomial | Missing):
        return total(map(product, zip(_parts(factor, columns), rest(slopes), strict=True)))
    if isinstance(factor, Bins):
        first = np.zeros((1 - factor.keeps_first, *slopes.shape[1:]))
        options = rest(np.concatenate([first, slopes]))
        return select(_number(factor.number, columns), options)
    if isinstance(factor, Spline):
        x, breaks = _number(factor.number, columns), factor.breaks
        pieces = [
            polynomial((x - start) / np.ptp(breaks), rest(np.tensordot(piece[::-1], slopes, 1)))
            for start, piece in zip([breaks[0], *breaks], factor.pieces, strict=True)
        ]
        return case(*zip((x < end for end in breaks), pieces, strict=False), otherwise=pieces[-1])
    count = len(cast(Categorical, columns[factor.column]).levels)
    parts = factor.evaluate(columns, {factor.column: np.r_[np.arange(float(count)), UNSEEN]})
    *options, unseen = rest(np.tensordot(parts.T, slopes, 1))
    return select(cell(factor.column), options, unseen)
