"""Least squares on a coded table, one chunk at a time, and the warnings about its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from glassfit.errors import counted, listing
from glassfit.models.linear.covariance import Covariance
from glassfit.models.linear.inference import coefficient_table
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.least_squares.chunks import Chunk, Source
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.least_squares.solution import LeastSquares, fit_least_squares
from glassfit.numerics.parts import Parts
from glassfit.numerics.progress import report_progress
from glassfit.tables.formulas.design import Design
from glassfit.tables.formulas.rounding import term_precision
from glassfit.tables.partitions.training_parts import Part
from glassfit.tables.row_notes import RowNote
from glassfit.tables.schema import batches
from glassfit.tables.training import Remarks

_CHUNK_ROWS = 4_096
_MOST_ALIASES_EXPLAINED = 8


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


def alias_names(design: Design, fit: Basis) -> list[str]:
    """Return the names of the aliased terms."""
    return [design.names[term - fit.intercept] for term in fit.aliases.terms]


def alias_notes(design: Design, fit: Basis, values: Floats) -> Iterator[RowNote]:
    """Yield a note for each row whose prediction depends on which aliased term was dropped."""
    if aliased := alias_names(design, fit):
        broken = fit.broken_aliases(design.design(values.copy(order="F")))
        for row in np.flatnonzero(broken.any(axis=1)).tolist():
            names = listing((aliased[i] for i in np.flatnonzero(broken[row])), 3)
            text = f"this row breaks the linear relation that left {names} without an estimate"
            yield row, f"{text}, so the data do not determine its prediction"


def caution_of_fit(training: Remarks, design: Design, fit: LeastSquares) -> None:
    """Warn of aliased terms and of an exact fit, and name the cause."""
    aliased = alias_names(design, fit)
    if fit.df_residual == 0:
        rest = f" These terms have no estimate: {listing(aliased)}." if aliased else ""
        training.caution(
            f"With {counted(len(fit.kept), 'term')} and only {counted(fit.n_rows, 'row')}, the fit "
            "passes through every row, so there are no standard errors, tests or intervals. Use "
            f"fewer columns, RidgeRegression or LassoRegression.{rest}"
        )
        return
    caution_of_aliases(training, design, fit)
    if fit.exact and fit.explained == 0:
        training.caution("The target is constant, so there is nothing to learn or to test.")
    elif fit.exact:
        training.caution(
            "The terms give the target exactly, apart from rounding error, so there are no "
            "standard errors, tests or intervals. If a column was computed from the target (target "
            "leakage), leave it out."
        )


def caution_of_aliases(training: Remarks, design: Design, fit: Basis) -> None:
    """Warn of the aliased terms, naming the terms on which each one depends."""
    if aliased := alias_names(design, fit):
        kept = list(compress(term_names(design), fit.kept))
        causes = [
            f"{name!r} {_cause(list(compress(kept, members)))}"
            for name, members in zip(
                aliased[:_MOST_ALIASES_EXPLAINED], fit.aliases.members, strict=False
            )
        ]
        if rest := listing(aliased[_MOST_ALIASES_EXPLAINED:]):
            causes.append(f"likewise {rest}")
        text = f"Aliased terms have no estimate and contribute nothing: {'; '.join(causes)}."
        if fit.aliases.members.any():
            text += " Their effect is included in the terms on which they depend."
        training.caution(text)


def _cause(members: list[str]) -> str:
    if not members:
        return "is constant"
    if len(members) == 1:
        return f"repeats {members[0]!r}, perhaps in other units"
    return f"is a combination of {listing(members, 4)}"


def caution_of_covariance(
    training: Remarks, design: Design, fit: LeastSquares, covariance: Covariance
) -> None:
    """Warn where a robust covariance could not estimate the residual variance."""
    if covariance.n_pooled:
        training.caution(
            f"The fit passes through {counted(covariance.n_pooled, 'row')} of leverage 1, as "
            "happens when a level occurs only once. Such rows are assumed to have the average "
            "residual variance, so standard errors that depend on them are not robust."
        )
    unmeasured = fit.kept & np.isnan(coefficient_table(fit, covariance).std_error)
    if unmeasured.any() and not fit.exact:
        names = listing(compress(term_names(design), unmeasured))
        training.caution(
            f"There is no standard error for {names}: the rows or clusters concerned have no "
            "residual variance. Use covariance='classical'."
        )


def term_names(design: Design) -> list[str]:
    """Return the names of all the coefficients, including the intercept."""
    return ["(Intercept)"] * design.intercept + design.names
