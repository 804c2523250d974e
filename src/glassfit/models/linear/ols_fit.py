"""Least squares on a coded table, one chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.chunks import Chunk, Source
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.least_squares.solution import LeastSquares, fit_least_squares
from glassfit.numerics.parts import Parts
from glassfit.numerics.progress import report_progress
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.rounding import term_precision
from glassfit.tables.partitions.training_parts import Part
from glassfit.tables.schema import batches

_CHUNK_ROWS = 4_096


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
    sources, precision = parts.map(partial(chunks_of, design)), term_precision(design, parts)
    fit, factor = fit_least_squares(sources, intercept=design.intercept, precision=precision)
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
