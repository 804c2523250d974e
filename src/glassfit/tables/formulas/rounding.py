"""How much of its columns' rounding each term of a design inherits.

A term such as log(x) near 1, or x − 2000, keeps its column's error while losing its size. So the
error is measured, by nudging each column and seeing how far the terms move.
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

# Well above a double's rounding, and too small for a term to bend, however far x is from zero.
_NUDGE = 2.0**-44
_CHUNK_ROWS = 4_096

_Survey: TypeAlias = tuple[Digits, list[Floats]]
"""The columns' digits. For each product, its terms' sums of squares and those of their moves."""


def term_precision(design: Design, parts: Parts[Part]) -> Floats:
    """Return each term's relative rounding error, in one pass unless all are plain columns."""
    declared = np.array([c.precision if isinstance(c, Numeric) else EPS for c in design.columns])
    if design.plain:
        return declared[[j for (j,) in design.owners]]
    digits, squares = parts.fold(partial(_survey, design), _merge)
    rounding = relative_rounding(digits, declared)
    with np.errstate(all="ignore"):  # a term may be all zeros, or too large to fit
        errors = [
            rounding[list(product.owners)] @ np.sqrt(own[1:] / own[0]) / _NUDGE
            for product, own in zip(design.products, squares, strict=True)
        ]
    return np.fmax(np.concatenate(errors), EPS)


def _merge(a: _Survey, b: _Survey) -> _Survey:
    return merge_digits(a[0], b[0]), [x + y for x, y in zip(a[1], b[1], strict=True)]


def _survey(design: Design, part: Part) -> _Survey:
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
                        nudged = {i: cells[i] * (1 - _NUDGE * (i == j)) for i in product.owners}
                        moves = product.evaluate(columns, nudged) - terms
                        own[k] += np.nan_to_num(moves) ** 2 @ weights
    return merge_digits(*digits), squares
