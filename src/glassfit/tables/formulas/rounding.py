"""Estimate the rounding error that each term of a design inherits from its columns.

A term such as log(x) near x = 1, or x − 2000, is much smaller than its column but keeps the
column's error. So the error is measured by finite differences: each column is changed slightly to
see how much the terms change.
"""

from functools import partial
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.precision import (
    EPS,
    Digits,
    merge_digits,
    read_digits,
    relative_rounding,
)
from glassfit.numerics.parts import Parts
from glassfit.tables.columns import Numeric
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part
from glassfit.tables.schema import batches

# The relative step. It is well above float64 rounding error, but small enough for every term to be
# linear over it, however far x is from zero.
_STEP = 2.0**-44
_CHUNK_ROWS = 4_096

_Sums: TypeAlias = tuple[Digits, list[Floats]]
"""The columns' digits and, for each product, the sums of squares of its terms and their changes."""


def term_precision(design: Design, parts: Parts[Part]) -> Floats:
    """Return each term's relative rounding error. This takes one pass unless `design.plain`."""
    declared = np.array([c.precision if isinstance(c, Numeric) else EPS for c in design.columns])
    if design.plain:
        return declared[[j for (j,) in design.owners]]
    digits, squares = parts.fold(partial(_sums, design), _merge)
    rounding = relative_rounding(digits, declared)
    with np.errstate(all="ignore"):  # a term may be all zeros, or too large to fit
        errors = [
            rounding[list(product.owners)] @ np.sqrt(own[1:] / own[0]) / _STEP
            for product, own in zip(design.products, squares, strict=True)
        ]
    return np.fmax(np.concatenate(errors), EPS)


def _merge(a: _Sums, b: _Sums) -> _Sums:
    return merge_digits(a[0], b[0]), [x + y for x, y in zip(a[1], b[1], strict=True)]


def _sums(design: Design, part: Part) -> _Sums:
    columns, counts, digits = design.columns, part.counts, []
    squares = [
        np.zeros((1 + len(product.owners), len(place)))
        for product, place in zip(design.products, design.places, strict=True)
    ]
    for rows in batches(len(counts), _CHUNK_ROWS):
        counted = counts[rows] > 0
        values, weights = part.table.values(rows)[counted], counts[rows][counted]
        known, cells = np.nan_to_num(values), dict(enumerate(values.T))
        digits.append(read_digits(known, np.abs(known).max(axis=0, initial=0.0)))
        with np.errstate(all="ignore"):
            for product, own in zip(design.products, squares, strict=True):
                terms = product.evaluate(columns, cells)
                own[0] += terms**2 @ weights
                for k, j in enumerate(product.owners, start=1):
                    if isinstance(columns[j], Numeric):
                        stepped = {i: cells[i] * (1 - _STEP * (i == j)) for i in product.owners}
                        changes = product.evaluate(columns, stepped) - terms
                        own[k] += np.nan_to_num(changes) ** 2 @ weights
    return merge_digits(*digits), squares
