"""Turn a training table into the design matrix that the solvers use, within the size limits."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.models.linear.selection.row_blocks import Sample, make_sample
from glassfit.numerics.arrays import Bools
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import canonical_order, observation_ids
from glassfit.tables.training import Remarks, Training

MAX_CELLS = 100_000_000
MAX_TERMS = 50_000
# Every refit factorises a matrix of terms × min(terms, rows), and the lasso's path is as large.
MAX_FACTOR_CELLS = 25_000_000
_MAX_MAGNITUDE = 1e140


@dataclass(frozen=True)
class Prepared:
    """A training table that is ready to be fitted.

    A redundant term is set to zero instead of being removed. The solvers treat it as a constant,
    so their results have one entry for every term.
    """

    remarks: Remarks  # collects the warnings and the notes for the summary
    terms: PlainTerms
    estimated: Bools  # false for each redundant term
    sample: Sample
    target_max: float  # the largest absolute value of the target
    target_std: float  # zero for a constant target


def prepare(training: Training) -> Prepared:
    """Prepare a table in memory. The rows are sorted, so their original order has no effect."""
    terms = PlainTerms(training.table.schema.columns)
    _check_size(len(training.y), len(terms.groups))
    check_magnitudes(terms.columns)
    report_progress("preparing the table")
    values = training.table.values()
    order = canonical_order(values, training.y)
    values, y = values[order], training.y[order]
    ids = observation_ids(values, y)
    estimated = estimated_terms(terms, informative_columns(training, values))
    mean, std = training.standardisation(y)
    X = terms.design(values)
    X[:, ~estimated] = 0.0
    groups = None if training.groups is None else training.groups[order]
    sample = make_sample(X, y if std else np.full(len(y), mean), ids, groups)
    report_progress("fitting")
    return Prepared(training, terms, estimated, sample, float(np.abs(y).max()), std)


def estimated_terms(terms: PlainTerms, informative: Bools) -> Bools:
    """Mark the terms to estimate, given which columns are not redundant."""
    estimated = informative[terms.groups]
    # Of a constant column with missing values, only the missing-value indicator is estimated.
    constant = [isinstance(column, Numeric) and column.constant for column in terms.columns]
    estimated[terms.slopes[constant]] = False
    return estimated


def check_magnitudes(columns: tuple[Column, ...]) -> None:
    """Refuse a column whose squares would overflow or underflow when it is standardised."""
    for column in columns:
        size = max(-column.low, column.high) if isinstance(column, Numeric) else 0
        if size and not 1 / _MAX_MAGNITUDE <= size <= _MAX_MAGNITUDE:
            raise GlassfitError(
                f"The largest absolute value in column {column.name!r} is {size:.3g}. It must be "
                f"between {1 / _MAX_MAGNITUDE:g} and {_MAX_MAGNITUDE:g}. Change its units."
            )


def _check_size(rows: int, terms: int) -> None:
    limit = min(MAX_TERMS, max(isqrt(MAX_FACTOR_CELLS), MAX_FACTOR_CELLS // rows))
    if terms > limit:
        raise GlassfitError(
            f"With {counted(rows, 'row')}, this model takes at most {limit:,} terms (numeric "
            f"columns and category levels), but the table has {terms:,}. Leave out some columns, "
            "or merge rare levels."
        )
    if rows * terms > MAX_CELLS:
        raise GlassfitError(
            f"This model holds its table in memory, so with {counted(terms, 'term')} it takes at "
            f"most {MAX_CELLS // terms:,} rows, but the table has {rows:,}. Fit a random sample "
            "of the rows, or fewer columns."
        )
