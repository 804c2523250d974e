"""The rows and the terms of an additive model's fit, with its size limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glassfit.core.options import check_count
from glassfit.core.response import Response, ResponseOptions
from glassfit.errors import GlassfitError, counted
from glassfit.models.gam.gam_state import Layout, LevelTerms, NumberTerms, Score, variances_of
from glassfit.models.gam.monotone_curves import constraints_of, without_rounding
from glassfit.models.gam.penalised_fit import Role
from glassfit.models.gam.splines import place_spline
from glassfit.models.gam.working_model import Sample
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import without_duplicates
from glassfit.tables.schema import Table, batches
from glassfit.tables.training import Training

MAX_TERMS = 2_000
_MAX_INNER_KNOTS = 800
_MAX_CELLS_WORTH_HOLDING = 10_000_000


@dataclass(frozen=True)
class Problem:
    """The training rows without duplicates, in canonical order, and the terms to fit to them."""

    training: Training
    layout: Layout
    values: Floats
    y: Floats
    response: Response
    signs: tuple[int, ...]

    @cached_property
    def sample(self) -> Sample:
        """The rows for the fit. Only a fit that reads them many times holds a large design."""
        layout, response, count = self.layout, self.response, len(self.y)

        def design(rows: slice | Ints) -> Floats:
            if isinstance(rows, slice):
                report_progress(f"reading row {rows.start:,} of {count:,}")
            return layout.design(self.values[rows])

        rows_of_fit = response.weights, response.offset, response.groups
        sample = Sample(design, layout.size, *rows_of_fit, constraints_of(layout, self.signs))
        if response.families == ("gaussian",) and count * layout.size > _MAX_CELLS_WORTH_HOLDING:
            return sample
        matrix = np.empty((count, layout.size))
        for rows in batches(count, layout.batch_rows):
            matrix[rows] = design(rows)
        return replace(sample, design=matrix.__getitem__)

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

    def score(self, coefficients: Floats, covariance: Floats, effective_df: Floats) -> Score:
        """Measure each column's importance, given the terms' estimates on their final scale."""
        coefficients = without_rounding(self.layout, self.signs, coefficients)
        shares = self.response.weights / len(self.y)
        measures = [
            (
                effective_df[s].sum(),
                *_measure(terms, cells, shares, coefficients[s], covariance[s, s]),
            )
            for terms, s, cells in zip(
                self.layout.columns, self.layout.slices, self.values.T, strict=True
            )
        ]
        freedom, importance, drift = np.array(measures).T.copy()
        if (j := self.response.exposure) is not None:
            offset = self.response.offset
            importance[j] = np.sqrt(shares @ (offset - shares @ offset) ** 2)
        return Score(coefficients, covariance, freedom, importance, drift)


def _measure(
    terms: NumberTerms | LevelTerms,
    cells: Floats,
    shares: Floats,
    coefficients: Floats,
    covariance: Floats,
) -> tuple[float, float]:
    """Return a column's `importance` and `drift`, as `Score` defines them."""
    distinct, positions = np.unique(cells, return_inverse=True)
    basis, shares = terms.basis(distinct), np.bincount(positions, shares).astype(float)
    effects = (basis - shares @ basis) @ coefficients
    importance = float(np.sqrt(shares @ effects**2))
    spline = terms.spline if isinstance(terms, NumberTerms) else None
    if spline:
        basis = terms.basis(spline.knots)
    basis = basis - basis.mean(axis=0)
    std = np.sqrt(np.mean((basis @ coefficients) ** 2 + variances_of(basis, covariance)))
    # An unseen level is assumed to vary as much as the known levels do. Over each further span of
    # the knots, a curve may change as much as over the first: for a line, √12 standard deviations.
    return importance, float(std * (np.sqrt(12) if spline else 1))


def prepare(training: Training, n_knots: int, options: ResponseOptions) -> Problem:
    """Choose the rows and the terms. Refuse a table that needs too many terms."""
    check_count("n_knots", n_knots, 2)
    columns, response = training.table.schema.columns, options.read(training)
    _check_terms(sum(len(c.levels) if isinstance(c, Categorical) else 1 for c in columns))
    values = training.values()
    kept = without_duplicates(response.identities(values), training.y)
    if duplicates := len(values) - len(kept):
        training.remark(
            f"Duplicate rows would make the noise look smaller than it is, so the fit left out "
            f"{counted(duplicates, 'row')}."
        )
    if training.groups is not None:
        response = replace(response, groups=training.groups)
    values, response = values[kept], response.take(kept)
    if response.groups is not None and response.groups.max() + 1 == len(kept):
        response = replace(response, groups=None)  # each group held only duplicates of one row
    useful = _useful_columns(training, values, response.exposure)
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
    return Problem(training, layout, values, training.y[kept], response, training.signs)


def _useful_columns(training: Training, values: Floats, exposure: int | None) -> Bools:
    """Mark the columns that get terms. The exposure has none, and may well be constant."""
    if exposure is None:
        return informative_columns(training, values)
    table, others = training.table, [j for j in range(values.shape[1]) if j != exposure]
    schema = replace(table.schema, columns=tuple(table.schema.columns[j] for j in others))
    features = Table(schema, tuple(table.cells[j] for j in others), table.frame)
    useful = informative_columns(replace(training, table=features), values[:, others])
    return np.insert(useful, exposure, False)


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
