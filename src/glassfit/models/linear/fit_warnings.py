"""Warnings and row notes about aliased terms, exact fits and unreliable robust errors."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from glassfit.errors import counted, listing
from glassfit.models.linear.covariance import Covariance
from glassfit.models.linear.inference import standard_errors
from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.tables.formulas.design import Design
from glassfit.tables.row_notes import RowNote
from glassfit.tables.training import Remarks

_MOST_ALIASES_EXPLAINED = 8


def _alias_names(design: Design, fit: Basis) -> list[str]:
    """Return the names of the aliased terms."""
    return [design.names[term - fit.intercept] for term in fit.aliases.terms]


def alias_notes(design: Design, fit: Basis, values: Floats) -> Iterator[RowNote]:
    """Yield a note for each row whose prediction depends on which aliased term was dropped."""
    if aliased := _alias_names(design, fit):
        broken = fit.broken_aliases(design.design(values))
        for row in np.flatnonzero(broken.any(axis=1)).tolist():
            names = listing((aliased[i] for i in np.flatnonzero(broken[row])), 3)
            text = f"this row breaks the linear relation that left {names} without an estimate"
            yield row, f"{text}, so the data do not determine its prediction"


def warn_of_fit(training: Remarks, design: Design, fit: LeastSquares) -> None:
    """Warn of aliased terms and of an exact fit, and name the cause."""
    aliased = _alias_names(design, fit)
    if fit.df_residual == 0:
        rest = f" These terms have no estimate: {listing(aliased)}." if aliased else ""
        training.caution(
            f"With {counted(len(fit.kept), 'term')} and only {counted(fit.n_rows, 'row')}, the fit "
            "passes through every row, so there are no standard errors, tests or intervals. Use "
            f"fewer columns, RidgeRegression or LassoRegression.{rest}"
        )
        return
    warn_of_aliases(training, design, fit)
    if fit.exact and fit.explained == 0:
        training.caution("The target is constant, so there is nothing to learn or to test.")
    elif fit.exact:
        training.caution(
            "The terms give the target exactly, apart from rounding error, so there are no "
            "standard errors, tests or intervals. If a column was computed from the target (target "
            "leakage), leave it out."
        )


def warn_of_aliases(training: Remarks, design: Design, fit: Basis) -> None:
    """Warn of the aliased terms, naming the terms on which each one depends."""
    if aliased := _alias_names(design, fit):
        kept = list(compress(design.coefficient_names, fit.kept))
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


def warn_of_covariance(
    training: Remarks, design: Design, fit: LeastSquares, covariance: Covariance
) -> None:
    """Warn where a robust covariance could not estimate the residual variance."""
    if covariance.n_pooled:
        training.caution(
            f"The fit passes through {counted(covariance.n_pooled, 'row')} of leverage 1, as "
            "happens when a level occurs only once. Such rows are assumed to have the average "
            "residual variance, so standard errors that depend on them are not robust."
        )
    unmeasured = fit.kept & np.isnan(standard_errors(fit, covariance))
    if unmeasured.any() and not fit.exact:
        names = listing(compress(design.coefficient_names, unmeasured))
        training.caution(
            f"There is no standard error for {names}: the rows or clusters concerned have no "
            "residual variance. Use covariance='classical'."
        )
