"""Least squares on a coded table, one chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares import precision
from glassfit.numerics.least_squares.qr import Chunk, Source, lengths
from glassfit.numerics.least_squares.solution import LeastSquares, fit_least_squares
from glassfit.numerics.parts import Parts
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Numeric
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part
from glassfit.tables.schema import batches

_CHUNK_ROWS = 4_096
# The relative step. It is well above float64 rounding error, but small enough for every term to be
# linear over it, however far x is from zero.
_STEP = 2.0**-44
_JUMP = 2.0**-24

_Sums: TypeAlias = tuple[precision.Digits, list[Floats]]
"""The columns' digits and, for each product, the sums of squares of its terms and their changes."""


@dataclass(frozen=True)
class Moments:
    """Summary statistics that identify the training rows, in any order, without storing them.

    Each array has an entry for each term and then one for the target. `deviations` are standard
    deviations, and `correlations` are with the target. `flags` marks the terms whose only values
    are −1, 0 and 1, such as indicators.
    """

    saved_name = "Moments"

    rows: int
    weight: float
    means: Floats
    deviations: Floats
    correlations: Floats
    flags: Bools

    @property
    def steps(self) -> Floats:
        """A typical change in each term: 1 for an indicator or a constant, otherwise its SD."""
        return np.where(self.flags | (self.deviations == 0), 1.0, self.deviations)[:-1]

    def match(self, other: "Moments") -> bool:
        """Return whether both could describe the same rows, apart from rounding error."""
        allowed = 1e-6 * self.deviations + 1e-14 * np.abs(self.means)
        varies = self.deviations > 0
        relative = np.divide(allowed, self.deviations, out=np.ones(len(varies)), where=varies)
        return bool(
            self.rows == other.rows
            and abs(self.weight - other.weight) <= 1e-6 * self.weight
            and (np.abs(self.means - other.means) <= allowed).all()
            and (np.abs(self.deviations - other.deviations) <= allowed).all()
            and (np.abs(self.correlations - other.correlations) <= relative + relative[-1]).all()
        )


def chunks_of(design: Design, part: Part) -> Source:
    """Return the design matrix as a source of chunks, so that the table is never copied whole."""
    table, y, weights = part.table, part.y, part.weights

    def source() -> Iterator[Chunk]:
        for rows in batches(len(table), _CHUNK_ROWS):
            report_progress(f"least squares, row {rows.start:,} of {len(table):,}")
            own = None if weights is None else weights[rows]
            yield design.training_design(table.values(rows)), y[rows], own

    return source


def solve(design: Design, parts: Parts[Part]) -> tuple[LeastSquares, Moments]:
    """Return the least-squares fit of a design, and the rows' moments from the same pass."""
    sources, rounding = parts.map(partial(chunks_of, design)), _term_precision(design, parts)
    fit, factor = fit_least_squares(sources, intercept=design.intercept, precision=rounding)
    root_weight, centred = abs(factor.triangle[0, 0]), factor.triangle[1:, 1:]
    sizes = lengths(centred)
    unit = centred / np.where(sizes > 0, sizes, 1)
    return fit, Moments(
        factor.n_rows,
        float(root_weight**2),
        factor.origin,
        sizes / root_weight,
        unit[:, -1] @ unit,
        factor.digits.whole & (factor.digits.magnitude <= 1),
    )


def _term_precision(design: Design, parts: Parts[Part]) -> Floats:
    """Return each term's relative rounding error. This takes one pass unless `design.plain`.

    A term such as log(x) near x = 1, or x − 2000, is much smaller than its column but keeps the
    column's error. So the error is measured by finite differences: each column is changed slightly
    to see how much the terms change.
    """
    declared = np.array(
        [c.precision if isinstance(c, Numeric) else precision.EPS for c in design.columns]
    )
    if design.plain or not design.width:
        return declared[[j for (j,) in design.owners]]
    digits, squares = parts.fold(partial(_sums, design), _merge)
    rounding = precision.relative_rounding(digits, declared)
    with np.errstate(all="ignore"):  # a term may be all zeros, or too large to fit
        errors = [
            rounding[list(product.owners)] @ np.sqrt(own[1:] / own[0]) / _STEP
            for product, own in zip(design.products, squares, strict=True)
        ]
    return np.fmax(np.concatenate([np.empty(0), *errors]), precision.EPS)


def _merge(a: _Sums, b: _Sums) -> _Sums:
    return precision.merge_digits(a[0], b[0]), [x + y for x, y in zip(a[1], b[1], strict=True)]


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
        digits.append(precision.read_digits(known, np.abs(known).max(axis=0, initial=0.0)))
        with np.errstate(all="ignore"):
            for product, own in zip(design.products, squares, strict=True):
                terms = product.evaluate(columns, cells)
                own[0] += terms**2 @ weights
                for k, j in enumerate(product.owners, start=1):
                    if isinstance(columns[j], Numeric):
                        stepped = {i: cells[i] * (1 - _STEP * (i == j)) for i in product.owners}
                        changes = product.evaluate(columns, stepped) - terms
                        if product.jumps:  # crossing a threshold is not a rounding error
                            changes[np.abs(changes) > _JUMP * np.abs(terms)] = 0
                        own[k] += np.nan_to_num(changes) ** 2 @ weights
    return precision.merge_digits(*digits), squares
