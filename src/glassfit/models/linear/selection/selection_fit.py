"""The steps before and after the fit that all selection and shrinkage models share."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import isqrt

import numpy as np

from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.linear.selection.cross_validation import FOLDS
from glassfit.models.linear.selection.resampling import Uncertainty, assess
from glassfit.models.linear.selection.row_blocks import Sample, make_sample
from glassfit.models.linear.selection.standardise import LinearFit
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import canonical_order, copy_ids
from glassfit.tables.training import Remarks, Training

MAX_CELLS = 100_000_000
MAX_TERMS = 50_000
# Every refit factors a matrix of terms × min(terms, rows), and the lasso's path is as large.
MAX_FACTOR_CELLS = 25_000_000
_FEWEST_ROWS_TO_TRUST = 20
_EXTREME = 1e140


@dataclass(frozen=True)
class Assessment:
    """What is known of a fit beside its coefficients. Arrays have one entry a term."""

    saved_name = "Assessment"

    terms: PlainTerms
    estimated: Bools
    deviations: Floats
    uncertainty: Uncertainty
    resamples: int
    rss: float  # zero if it is only rounding error
    total_squares: float


class Preparation:
    """A table's terms, in canonical order and with redundant columns blanked, ready to be fitted.

    A blank term is a constant to the solvers, so their results keep the terms' own positions.
    """

    training: Remarks

    def __init__(self, training: Training) -> None:
        columns = training.table.schema.columns
        self.training, self.terms = training, PlainTerms(columns)
        self.groups = self.terms.groups
        _refuse_if_too_large(len(training.y), len(self.groups))
        check_magnitudes(columns)
        report_progress("preparing the table")
        values = training.table.values()
        order = canonical_order(values, training.y)
        values, y = values[order], training.y[order]
        copies = copy_ids(values, y)
        self.estimated = estimated_terms(self.terms, informative_columns(training, values))
        self.target_size = float(np.abs(y).max())
        centre, self.target_std = training.standardisation(y)
        X = self.terms.design(values)
        X[:, ~self.estimated] = 0.0
        self.sample = make_sample(X, y if self.target_std else np.full(len(y), centre), copies)
        report_progress("fitting")

    def assess(
        self,
        fit: LinearFit,
        resamples: int,
        procedure: Callable[[Sample], LinearFit],
        refit: Callable[[Sample], LinearFit],
    ) -> Assessment:
        """Repeat the whole `procedure` in each fold and `refit` on each resample, and caution."""
        done = count(1)

        def reported(work: Callable[[Sample], LinearFit], part: Sample) -> LinearFit:
            report_progress(f"refit {next(done):,} of {resamples + FOLDS:,}")
            return work(part)

        uncertainty = assess(
            self.sample,
            self.groups,
            fit,
            lambda part: reported(procedure, part),
            lambda part: reported(refit, part),
            resamples=resamples,
        )
        self._caution(uncertainty)
        rows, packed = self.sample.n, self.sample.packed
        centred = packed[:, 1:] - np.outer(packed[:, 0], packed[:, 0] @ packed[:, 1:] / rows)
        deviations = np.linalg.norm(centred[:, :-1], axis=0) / np.sqrt(rows)
        rss = float(np.sum((centred @ np.append(-fit.coef, 1)) ** 2))
        size = self.target_size + (np.abs(uncertainty.centre) + deviations) @ np.abs(fit.coef)
        rss = rss if rss > rows * (1e-14 * size) ** 2 else 0.0
        total = rows * self.target_std**2
        return Assessment(
            self.terms, self.estimated, deviations, uncertainty, resamples, rss, total
        )

    def _caution(self, uncertainty: Uncertainty) -> None:
        training, distinct = self.training, counted(uncertainty.errors.distinct, "different row")
        if repeats := self.sample.n - uncertainty.errors.distinct:
            training.remark(
                f"The table has {counted(repeats, 'exact repeat')} of other rows. They count as "
                "observations, but a row is never tested against its own copy. If they are "
                "accidents, drop them: they narrow the intervals of the weights and the mean."
            )
        if not uncertainty.df:
            training.caution(
                f"With {counted(int(self.estimated.sum()), 'term')} and only {distinct}, least "
                "squares would fit any target exactly. So the weights, the contributions and the "
                "mean have no intervals, and other columns might serve as well as those in use. "
                "Intervals for new rows still hold."
            )
        elif (tangled := self.estimated & ~uncertainty.estimable).any():
            names = [self.terms.names[term] for term in np.flatnonzero(tangled)]
            training.caution(
                "Some terms are exact combinations of each other. The data cannot say how to share "
                f"their effect, so their weights have no intervals: {listing(names)}."
            )
        if uncertainty.errors.distinct < _FEWEST_ROWS_TO_TRUST:
            training.caution(f"With only {distinct}, the tuning and the intervals are rough.")
        elif uncertainty.errors.rms < 1e-5 * self.target_std:
            training.caution(
                "The columns reproduce the target almost exactly. Check that none gives it away."
            )


def estimated_terms(terms: PlainTerms, useful: Bools) -> Bools:
    """Mark the terms to estimate, given the columns that are not redundant."""
    estimated = useful[terms.groups]
    # A constant with gaps is kept for its gap flag alone.
    flat = [isinstance(column, Numeric) and column.constant for column in terms.columns]
    estimated[terms.slopes[flat]] = False
    return estimated


def check_magnitudes(columns: tuple[Column, ...]) -> None:
    """Refuse a column whose squares would overflow or vanish in standardising it."""
    for column in columns:
        size = max(-column.low, column.high) if isinstance(column, Numeric) else 0
        if size and not 1 / _EXTREME <= size <= _EXTREME:
            raise GlassfitError(
                f"Column {column.name!r} reaches {size:.3g} in size, and this model needs between "
                f"{1 / _EXTREME:g} and {_EXTREME:g}. Change its units."
            )


def _refuse_if_too_large(rows: int, terms: int) -> None:
    most = min(MAX_TERMS, max(isqrt(MAX_FACTOR_CELLS), MAX_FACTOR_CELLS // rows))
    if terms > most:
        raise GlassfitError(
            f"With {counted(rows, 'row')} this model takes at most {most:,} terms (numbers and "
            f"levels), and the table has {terms:,}. Leave out some columns, or merge rare levels."
        )
    if rows * terms > MAX_CELLS:
        raise GlassfitError(
            f"This model holds its table in memory, so with {counted(terms, 'term')} it takes at "
            f"most {MAX_CELLS // terms:,} rows, and the table has {rows:,}. Fit a random sample "
            "of the rows, or fewer columns."
        )
