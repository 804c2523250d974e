"""From the training table to a fitted additive model: its terms, size limits and warnings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.core.options import check_count
from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.gam.gam_state import GAMState, Layout, LevelTerms, NumberTerms, Score
from glassfit.models.gam.penalised_fit import (
    Role,
    Solution,
    cross_products,
    fit_gaussian,
    fit_penalised_irls,
    leave_one_out,
    variances_of,
)
from glassfit.models.gam.splines import place_spline
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.dense import threads_for
from glassfit.numerics.likelihoods import Bernoulli
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import report_progress, stage
from glassfit.tables.columns import Categorical, Column, Level
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import without_copies
from glassfit.tables.schema import batches
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

MAX_TERMS = 2_000
MAX_COVARIANCE_CELLS = 40_000_000
_MAX_INNER_KNOTS = 800
# A level with only one class is reported if this many rows of the other class were expected in it.
_SEPARATION_ROWS = 5
# If the noise is a smaller share of the target's variance, the penalties' lower bounds affect it.
_EXACT_FIT = 1e-7


@dataclass(frozen=True)
class Problem:
    """The training rows without duplicates, in canonical order, and the terms to fit to them."""

    training: Training
    layout: Layout
    values: Floats
    y: Floats

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the design matrix a few rows at a time."""
        for rows in batches(len(self.y), self.layout.batch_rows):
            report_progress(f"reading row {rows.start:,} of {len(self.y):,}")
            yield rows, self.layout.design(self.values[rows])

    def groups(self) -> tuple[Ints, Ints]:
        """Return each term's penalty group, and each group's role.

        The linear terms share one penalty, so REML can estimate it with more columns than rows.
        """
        groups, roles = [], [Role.EFFECT]
        for terms in self.layout.columns:
            parts = [(Role.EFFECT, terms.size)]
            if isinstance(terms, NumberTerms) and terms.spline:
                groups.append(0)
                curved = len(terms.spline.knots) - 2
                parts = [(Role.CURVATURE, curved), *[(Role.EFFECT, 1)] * (terms.size - 1 - curved)]
            for role, size in parts:
                groups += [len(roles)] * size
                roles += [role] * bool(size)
        return np.array(groups, dtype=np.int64), np.array(roles, dtype=np.int64)

    def score(self, solution: Solution, scale: float = 1.0, shift: float = 0.0) -> Score:
        """Put a solution on its final scale, and measure each column's importance."""
        if not solution.converged:
            self.training.caution(
                "The search for each curve's smoothness did not converge, so the curves and their "
                "confidence bands are approximate. Fewer knots (n_knots) or columns may help."
            )
        coefficients, covariance = scale * solution.coefficients, scale**2 * solution.covariance
        coefficients[0] += shift
        measures = [
            (
                solution.effective_df[s].sum(),
                *_measure(terms, cells, coefficients[s], covariance[s, s]),
            )
            for terms, s, cells in zip(
                self.layout.columns, self.layout.slices, self.values.T, strict=True
            )
        ]
        return Score(coefficients, covariance, *np.array(measures).T.copy())


def _measure(
    terms: NumberTerms | LevelTerms, cells: Floats, coefficients: Floats, covariance: Floats
) -> tuple[float, float]:
    """Return a column's `importance` and `drift`, as `Score` defines them."""
    distinct, counts = np.unique(cells, return_counts=True)
    basis = terms.basis(distinct)
    effects = (basis - counts @ basis / len(cells)) @ coefficients
    importance = float(np.sqrt(counts @ effects**2 / len(cells)))
    spline = terms.spline if isinstance(terms, NumberTerms) else None
    if spline:
        basis = terms.basis(spline.knots)
    basis = basis - basis.mean(axis=0)
    std = np.sqrt(np.mean((basis @ coefficients) ** 2 + variances_of(basis, covariance)))
    # An unseen level is assumed to vary as much as the known levels do. Over each further span of
    # the knots, a curve may change as much as over the first: for a line, √12 standard deviations.
    return importance, float(std * (np.sqrt(12) if spline else 1))


def _prepare(training: Training, n_knots: int) -> Problem:
    """Choose the rows and the terms. Refuse a table that needs too many terms."""
    check_count("n_knots", n_knots, 2)
    columns = training.table.schema.columns
    _check_terms(sum(len(c.levels) if isinstance(c, Categorical) else 1 for c in columns))
    values = training.values()
    kept = without_copies(values, training.y)
    if duplicates := len(values) - len(kept):
        training.remark(
            f"Duplicate rows would make the noise look smaller than it is, so the fit left out "
            f"{counted(duplicates, 'row')}."
        )
    values = values[kept]
    useful = informative_columns(training, values)
    numbers = sum(
        u and not isinstance(c, Categorical) for c, u in zip(columns, useful, strict=True)
    )
    knots = min(int(n_knots), 2 + int(min(len(kept) // 2, _MAX_INNER_KNOTS) // max(1, numbers)))
    if knots < n_knots and numbers:
        training.remark(
            f"With {counted(len(kept), 'row')} and {counted(int(numbers), 'numeric column')}, each "
            f"curve has at most {knots} knots{', which is a straight line' * (knots == 2)}."
        )
    layout = Layout(
        tuple(
            _terms(training, *each, knots) for each in zip(columns, values.T, useful, strict=True)
        )
    )
    _check_terms(layout.size - 1)
    if useful.sum() >= len(kept):
        training.caution(
            f"There are {useful.sum():,} columns and only {len(kept):,} rows, so the effects are "
            "shrunk and cannot be told apart. A lasso would select some of the columns."
        )
    return Problem(training, layout, values, training.y[kept])


def _check_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise GlassfitError(
            f"This table needs at least {count:,} terms, and a GAM's limit is {MAX_TERMS:,}. Leave "
            "out columns, group rare levels, lower n_knots, or use a lasso or a tree."
        )


def _terms(
    training: Training, column: Column, cells: Floats, useful: bool, knots: int
) -> NumberTerms | LevelTerms:
    if isinstance(column, Categorical):
        return LevelTerms(column)
    known = cells[~np.isnan(cells)]
    distinct = np.unique(known)
    spline = place_spline(distinct, knots) if useful and not column.constant else None
    if spline and spline.warp and spline.too_crowded(distinct):
        training.caution(
            f"The values of {column.name!r} lie in tight clusters far apart, so its curve cannot "
            "follow the changes within every cluster. Split it into two columns: the cluster, and "
            "the position within the cluster."
        )
    centre = float(np.quantile(known, 0.5, method="lower")) if len(known) else column.centre
    return NumberTerms(spline, bool(useful and column.gaps), centre)


def fit_regressor(training: Training, n_knots: int) -> GAMState:
    """Fit a numeric target."""
    problem = _prepare(training, n_knots)
    layout = problem.layout
    mean, std = training.standardisation(problem.y)
    if not std:
        nothing = np.zeros(layout.size)
        flat = Solution(nothing, np.diag(nothing), nothing, 0.0, True)
        return GAMState(layout, (problem.score(flat, shift=mean),))
    y = (problem.y - mean) / std
    products = cross_products((design, y[rows]) for rows, design in problem.chunks())
    with threads_for(layout.size):
        solution = fit_gaussian(products, *problem.groups())
    if solution.noise_variance < _EXACT_FIT:
        training.caution(
            "The fit is almost exact, so the intervals may reflect the solver's precision and not "
            "the noise. A column may reveal the target (leakage), or the target may have one "
            "extreme outlier."
        )
    return GAMState(
        layout,
        (problem.score(solution, std, mean),),
        std * float(np.sqrt(solution.noise_variance)),
        max(1.0, len(y) - float(solution.effective_df.sum())),
    )


def fit_classifier(training: Training, n_knots: int) -> GAMState:
    """Fit the second of two classes. With more, fit each against the rest and then calibrate."""
    assert isinstance(training.target, Classes)
    problem, labels = _prepare(training, n_knots), training.target.labels
    layout, rows, count = problem.layout, len(problem.y), len(labels)
    remedy = "Lower n_knots, or leave out columns."
    check_cells(rows, layout.size, "The rows × terms of a GAM classifier", remedy)
    if count * layout.size**2 > MAX_COVARIANCE_CELLS:
        raise GlassfitError(
            f"{layout.size:,} terms and {count} classes are too many: a GAM's limit is "
            f"{MAX_COVARIANCE_CELLS:,} for classes × terms². {remedy}"
        )
    design, groups = np.empty((rows, layout.size)), problem.groups()
    for chunk, part in problem.chunks():
        design[chunk] = part
    fitted = [1] if count == 2 else list(range(count))
    targets = [(problem.y == k).astype(float) for k in fitted]
    solutions = []
    for number, (k, y) in enumerate(zip(fitted, targets, strict=True), 1):
        with stage(f"class {number} of {len(targets)}"), threads_for(max(layout.size, rows // 50)):
            solutions.append(fit_penalised_irls(Bernoulli(), design, y, *groups))
        _warn_of_separation(problem, labels[k], y, design @ solutions[-1].coefficients)
    if count == 2:
        return GAMState(layout, (problem.score(solutions[0]),))
    held_out = [
        leave_one_out(Bernoulli(), design, *pair) for pair in zip(targets, solutions, strict=True)
    ]
    slope, shifts = fit_softmax(np.column_stack(held_out), problem.y.astype(np.int64))
    if not slope:
        training.caution("The columns carry no information about the class.")
    pairs = zip(solutions, shifts, strict=True)
    return GAMState(layout, tuple(problem.score(each, slope, shift) for each, shift in pairs))


def _warn_of_separation(problem: Problem, label: Level, y: Floats, scores: Floats) -> None:
    """Warn where the size of an effect is set by the penalty and not by the data."""
    ones = y == 1

    def separates(cells: Floats) -> bool:
        return bool(
            cells[ones].min() > cells[~ones].max() or cells[ones].max() < cells[~ones].min()
        )

    names = []
    for column, cells in zip(problem.training.table.schema.columns, problem.values.T, strict=True):
        if not isinstance(column, Categorical):
            names += [column.name] * separates(cells)
            continue
        sizes, hits = (np.bincount(cells.astype(int), w, len(column.levels)) for w in (None, y))
        absent = (hits == 0) * y.mean() + (hits == sizes) * (1 - y.mean())
        pure = np.flatnonzero(sizes * absent >= _SEPARATION_ROWS)
        names += [f"{column.name}[{column.labels[level]}]" for level in pure]
    if names or separates(scores):
        problem.training.caution(
            f"Rows of class {label!r} are separated perfectly from others by "
            f"{listing(names) or 'the columns together'}. The penalty keeps the effects finite, so "
            "trust their direction more than their size."
        )
