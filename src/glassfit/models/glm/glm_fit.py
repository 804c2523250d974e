"""Maximum likelihood on a coded table, a chunk at a time, and what must be said about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import GlassfitError
from glassfit.models.glm.firth import fit_firth
from glassfit.models.glm.maximum_likelihood import Solution, fit_maximum_likelihood
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, RowSource
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.likelihoods import Multinomial, Tweedie
from glassfit.numerics.parts import Parts, Whole
from glassfit.numerics.progress import report_progress
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.schema import batches

MAX_COEFFICIENTS = 3_000
_CHUNK_ROWS = 4_096
_MOST_CELLS_KEPT = 20_000_000


def check_size(design: Design, predictors: int = 1) -> None:
    """Refuse a model with too many coefficients, the intercepts not counted."""
    if (size := len(design.names) * predictors) > MAX_COEFFICIENTS:
        raise GlassfitError(
            f"The model has {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. Use "
            "fewer columns, levels or classes."
        )


def state_weights(training: TrainingParts, *, dispersed: bool = False, firth: bool = False) -> None:
    """Say what the weights mean, with a caution where another meaning would change the results.

    `dispersed` is whether the dispersion is estimated.
    """
    weighting = training.weighting
    text = (
        "The weights of the rows are counts: a row of weight w stands for w identical rows, "
        f"{format_number(weighting.total, 6)} in all."
    )
    if weighting.fractional:
        estimates = (
            "Firth's estimates depend on their scale too" if firth else "the estimates stand"
        )
        training.caution(
            f"{text} Some are not whole numbers. If they are survey or balancing weights, the "
            f"standard errors, tests and intervals do not hold, and {estimates}."
        )
    elif dispersed and weighting.total > weighting.rows:
        factor = format_number(np.sqrt(weighting.total / weighting.rows), 2)
        training.caution(
            f"{text} If instead a row is the average of w, as a mean claim or a rate is, the "
            f"estimates stand, but the standard errors should be about {factor} times as large. "
            "Dividing the weights by their mean gives those."
        )
    elif weighting.uneven:
        training.remark(text)


def offsets(part: Part, exposure: int | None) -> Floats:
    """Return the logarithms of the exposures, which are the column at that position, or zeros."""
    if exposure is None:
        return np.zeros(len(part.y))
    return np.log(part.table.cells[exposure], dtype=float)


@dataclass(frozen=True)
class Expansion:
    """How coded rows become the orthonormal terms of a `basis`."""

    design: Design
    basis: Basis
    exposure: int | None = None

    def rows(self, part: Part) -> Iterator[Rows]:
        """Yield a part's rows of positive weight, in chunks."""
        basis, weights, offset = self.basis, part.counts, offsets(part, self.exposure)
        for batch in batches(len(weights), _CHUNK_ROWS):
            counts = weights[batch] > 0
            rows = batch if counts.all() else batch.start + np.flatnonzero(counts)
            terms = basis.root.T @ basis.centred(self.design.design(part.table.values(rows))).T
            yield Rows(terms, part.y[rows], weights[rows], offset[rows])

    def sources(self, training: TrainingParts) -> Parts[RowSource]:
        """Give every part's rows. A table in memory keeps them between passes if they fit."""
        rank, parts = self.basis.rank, training.parts
        if rank == 0:
            raise GlassfitError(
                "Every term is zero and there is no intercept: nothing can be fitted."
            )
        if not isinstance(parts, Whole):
            return parts.map(lambda part: lambda: self.rows(part))
        part, passes = parts.part, count(1)
        kept = list(self.rows(part)) if training.rows * rank <= _MOST_CELLS_KEPT else None

        def source() -> Iterator[Rows]:
            text = f"maximum likelihood, pass {next(passes)} over the rows"
            for rows in kept or self.rows(part):
                report_progress(text)
                yield rows

        return Whole(source)


def solve(
    training: TrainingParts,
    family: Tweedie | Multinomial,
    sources: Parts[RowSource],
    start: Floats,
    firth: bool = False,
) -> Solution:
    """Find the maximum, and warn if the search gave up."""
    if firth:
        assert isinstance(family, Multinomial)
        solution = fit_firth(family, sources, start)
    else:
        weighting = training.weighting
        # Separation among the lightest rows must show before the search stops.
        row_weight = min(weighting.total / weighting.rows, 1e3 * weighting.least)
        solution = fit_maximum_likelihood(family, sources, start, weighting.total, row_weight)
    if not solution.converged:
        training.caution(
            "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
            "extreme values in the columns and the target, or use fewer terms.",
            ConvergenceWarning,
        )
    return solution
