"""Least squares on a coded table, a chunk at a time, and what must be said about the result."""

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
    """Enough to recognise the training rows in any order, without keeping them.

    The arrays have an entry for each term and then the target. `correlations` are with the target,
    and `flags` marks the terms that are whole numbers of size at most one.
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
        """A typical change in each term: 1 for a flag or a constant, otherwise its deviation."""
        return np.where(self.flags | (self.deviations == 0), 1.0, self.deviations)[:-1]

    def match(self, other: "Moments") -> bool:
        """Whether both could be of the same rows, rounded differently."""
        allowed = 1e-6 * self.deviations + 1e-14 * np.abs(self.means)
        varies = self.deviations > 0
        blur = np.divide(allowed, self.deviations, out=np.ones(len(varies)), where=varies)
        return bool(
            self.rows == other.rows
            and abs(self.weight - other.weight) <= 1e-6 * self.weight
            and (np.abs(self.means - other.means) <= allowed).all()
            and (np.abs(self.deviations - other.deviations) <= allowed).all()
            and (np.abs(self.correlations - other.correlations) <= blur + blur[-1]).all()
        )


def chunks_of(design: Design, part: Part) -> Source:
    """Expand the table into terms a chunk at a time, so that it is never copied whole."""
    table, y, weights = part.table, part.y, part.weights

    def source() -> Iterator[Chunk]:
        for rows in batches(len(table), _CHUNK_ROWS):
            report_progress(f"least squares, row {rows.start:,} of {len(table):,}")
            own = None if weights is None else weights[rows]
            yield design.training_design(table.values(rows)), y[rows], own

    return source


def solve(design: Design, parts: Parts[Part]) -> tuple[LeastSquares, Moments]:
    """Fit the design, and describe the rows from the same pass."""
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
    """Name the aliased terms."""
    return [design.names[term - fit.intercept] for term in fit.aliases.terms]


def alias_notes(design: Design, fit: Basis, values: Floats) -> Iterator[RowNote]:
    """Note the coded rows whose prediction depends on which aliased term was dropped."""
    if aliased := alias_names(design, fit):
        broken = fit.broken_aliases(design.design(values.copy(order="F")))
        for row in np.flatnonzero(broken.any(axis=1)).tolist():
            names = listing((aliased[i] for i in np.flatnonzero(broken[row])), 3)
            text = f"this row breaks the pattern that left {names} without an estimate"
            yield row, f"{text}, so the data do not determine its prediction"


def caution_of_fit(training: Remarks, design: Design, fit: LeastSquares) -> None:
    """Name the terms without an estimate, and the cause of an exact fit."""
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
            "The terms give the target exactly, to rounding, so there are no standard errors, "
            "tests or intervals. If a column gives the target away, leave it out."
        )


def caution_of_aliases(training: Remarks, design: Design, fit: Basis) -> None:
    """Name each aliased term with those that it repeats."""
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
        shared = " What they repeat carries their effect too." * bool(fit.aliases.members.any())
        training.caution(
            f"Aliased terms have no estimate and contribute nothing: {'; '.join(causes)}.{shared}"
        )


def _cause(members: list[str]) -> str:
    if not members:
        return "is constant"
    if len(members) == 1:
        return f"repeats {members[0]!r}, perhaps in other units"
    return f"is a combination of {listing(members, 4)}"


def caution_of_covariance(
    training: Remarks, design: Design, fit: LeastSquares, covariance: Covariance
) -> None:
    """Say where a robust covariance could not measure the noise."""
    if covariance.n_pooled:
        training.caution(
            f"The fit passes through {counted(covariance.n_pooled, 'row')} of leverage 1, as it "
            "does for a level seen once. Their noise is taken to be average, so standard errors "
            "that depend on them are not robust."
        )
    unmeasured = fit.kept & np.isnan(coefficient_table(fit, covariance).std_error)
    if unmeasured.any() and not fit.exact:
        names = listing(compress(term_names(design), unmeasured))
        training.caution(
            f"There is no standard error for {names}: the rows or clusters concerned show no "
            "scatter. Use covariance='classical'."
        )


def term_names(design: Design) -> list[str]:
    """Name all the coefficients, the intercept included."""
    return ["(Intercept)"] * design.intercept + design.names
