"""Maximum likelihood on a coded table, a chunk at a time, and what must be said about it."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.columns import Categorical, describe_cell
from glassfit.core.design import Design
from glassfit.core.errors import GlassfitError, counted, listing
from glassfit.core.estimator import Training
from glassfit.core.formatting import format_number
from glassfit.core.progress import report_progress
from glassfit.core.schema import Table, batches
from glassfit.models.linear_fitting import term_names
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.glm.families import Rows, RowSource
from glassfit.numerics.glm.fit import Solution
from glassfit.numerics.linear.least_squares import LeastSquares

MAX_PARAMETERS = 3_000
_CHUNK_ROWS = 4_096
_MOST_CELLS_KEPT = 20_000_000
_MOST_CAUSES = 6


def row_counts(training: Training) -> Floats:
    """Return the rows' weights, after stating what they mean."""
    weights = training.weights
    if weights is None:
        return np.ones(len(training.y))
    text = (
        "The weights of the rows are counts: a row of weight w stands for w identical rows, "
        f"{format_number(weights.sum(), 6)} in all."
    )
    if (weights % 1).any():
        training.caution(
            f"{text} Some are not whole numbers. If they are survey or balancing weights, the "
            "estimates stand but the standard errors, tests and intervals do not."
        )
    elif (weights != 1).any():
        training.remark(text)
    return weights


def orthonormal_rows(
    design: Design, basis: LeastSquares, training: Training, offset: Floats, predictors: int
) -> RowSource:
    """Give the rows of positive weight in orthonormal terms, kept between passes if they fit."""
    if basis.rank == 0:
        raise GlassfitError("Every term is zero and there is no intercept: nothing can be fitted.")
    if basis.rank * predictors > MAX_PARAMETERS:
        raise GlassfitError(
            f"The model has {basis.rank * predictors:,} coefficients, and the limit is "
            f"{MAX_PARAMETERS:,}. Use fewer columns, levels or classes."
        )
    table = training.table
    weights = np.ones(len(table)) if training.weights is None else training.weights

    def expand() -> Iterator[Rows]:
        for batch in batches(len(table), _CHUNK_ROWS):
            counts = weights[batch] > 0
            rows = batch if counts.all() else batch.start + np.flatnonzero(counts)
            terms = basis.root.T @ basis.basis(design.design(table.values(rows))).T
            yield Rows(terms, training.y[rows], weights[rows], offset[rows])

    kept = list(expand()) if len(table) * basis.rank <= _MOST_CELLS_KEPT else None
    passes = 0

    def source() -> Iterator[Rows]:
        nonlocal passes
        passes += 1
        for rows in kept or expand():
            report_progress(f"maximum likelihood, pass {passes} over the rows")
            yield rows

    return source


def caution_of_convergence(training: Training, solution: Solution) -> None:
    """Warn if the search for the maximum gave up."""
    if not solution.converged:
        training.caution(
            "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
            "extreme values in the columns and the target, or use fewer terms.",
            ConvergenceWarning,
        )


def describe_separation(
    training: Training,
    design: Design,
    occurred: Bools,
    ruled_out: Bools,
    outcomes: Sequence[str],
    unbounded: Bools,
) -> str:
    """Say which levels and thresholds rule which outcomes out, and which terms that affects.

    The marks are (outcomes, rows of positive weight); `occurred` may have further outcomes.
    """
    table, weights = training.table, training.weights
    rows = np.arange(len(table)) if weights is None else np.flatnonzero(weights)
    found = [
        (len(group), k, group, where)
        for k in range(len(outcomes))
        for group, where in _groups_without(table, rows, occurred, k)
        if len(group) and ruled_out[k, group].all()
    ]
    left, causes = ruled_out.copy(), []
    for size, k, group, where in sorted(found, key=lambda cause: -cause[0]):
        if left[k, group].any():
            left[k, group] = False
            causes.append(f"{outcomes[k]} where {where} ({counted(size, 'row')})")
    if len(causes) > _MOST_CAUSES:
        causes[_MOST_CAUSES:] = [f"{len(causes) - _MOST_CAUSES:,} more such cases"]
    if rest := int(left.any(axis=0).sum()):
        causes.append(f"a combination of terms rules out an outcome in {counted(rest, 'row')}")
    return (
        f"{'; '.join(causes)}. The likelihood has no maximum, so there is no standard error, test "
        f"or interval for {listing(compress(term_names(design), unbounded))}. Their estimates are "
        "finite stand-ins, which make predictions for such rows too sure."
    )


def _groups_without(
    table: Table, rows: Ints, occurred: Bools, k: int
) -> Iterator[tuple[Ints, str]]:
    """Yield the levels, gaps and sides of a dividing threshold in which outcome k never occurs."""
    for column, all_cells in zip(table.schema.columns, table.cells, strict=True):
        cells, name = all_cells[rows], repr(column.name)
        own = cells[occurred[k]]
        if isinstance(column, Categorical):
            for level in np.setdiff1d(cells, own):
                yield np.flatnonzero(cells == level), f"{name} is {column.labels[level]!r}"
            continue
        gaps = np.isnan(cells)
        if not np.isnan(own).any():
            yield np.flatnonzero(gaps), f"{name} is missing"
        if np.isnan(own).all():
            yield np.flatnonzero(~gaps), f"{name} has a value"
            continue
        low, high = np.nanmin(own), np.nanmax(own)
        others = [x for j, mark in enumerate(occurred) if j != k and len(x := cells[mark & ~gaps])]
        if any(x.min() >= high for x in others):
            yield np.flatnonzero(cells > high), f"{name} is above {describe_cell(column, high)}"
        if any(x.max() <= low for x in others):
            yield np.flatnonzero(cells < low), f"{name} is below {describe_cell(column, low)}"
