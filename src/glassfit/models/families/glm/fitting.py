"""Maximum likelihood on a coded table, a chunk at a time, and what must be said about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.errors import GlassfitError
from glassfit.core.formatting import format_number
from glassfit.core.formulas.design import Design
from glassfit.core.partitioned.training import Part, TrainingParts
from glassfit.core.progress import report_progress
from glassfit.core.schema import batches
from glassfit.numerics.arrays import Floats
from glassfit.numerics.glm.families import Rows, RowSource
from glassfit.numerics.glm.fit import Solution
from glassfit.numerics.linear.least_squares import LeastSquares
from glassfit.numerics.parts import Parts, Whole

MAX_PARAMETERS = 3_000
_CHUNK_ROWS = 4_096
_MOST_CELLS_KEPT = 20_000_000


def state_weights(training: TrainingParts) -> float:
    """Return the rows' total weight, after stating what the weights mean."""
    total, uneven, fractional = training.weighting
    text = (
        "The weights of the rows are counts: a row of weight w stands for w identical rows, "
        f"{format_number(total, 6)} in all."
    )
    if fractional:
        training.caution(
            f"{text} Some are not whole numbers. If they are survey or balancing weights, the "
            "estimates stand but the standard errors, tests and intervals do not."
        )
    elif uneven:
        training.remark(text)
    return total


def offsets(part: Part, exposure: int | None) -> Floats:
    """Return the logarithms of the exposures, which are the column at that position, or zeros."""
    if exposure is None:
        return np.zeros(len(part.y))
    return np.log(part.table.cells[exposure], dtype=float)


@dataclass(frozen=True)
class Expansion:
    """How coded rows become the orthonormal terms of a least-squares fit, `basis`."""

    design: Design
    basis: LeastSquares
    exposure: int | None = None

    def rows(self, part: Part) -> Iterator[Rows]:
        """Yield a part's rows of positive weight, in chunks."""
        basis, weights, offset = self.basis, part.counts, offsets(part, self.exposure)
        for batch in batches(len(weights), _CHUNK_ROWS):
            counts = weights[batch] > 0
            rows = batch if counts.all() else batch.start + np.flatnonzero(counts)
            terms = basis.root.T @ basis.basis(self.design.design(part.table.values(rows))).T
            yield Rows(terms, part.y[rows], weights[rows], offset[rows])

    def sources(self, training: TrainingParts, predictors: int) -> Parts[RowSource]:
        """Give every part's rows. A table in memory keeps them between passes if they fit."""
        rank, parts = self.basis.rank, training.parts
        if rank == 0:
            raise GlassfitError(
                "Every term is zero and there is no intercept: nothing can be fitted."
            )
        if rank * predictors > MAX_PARAMETERS:
            raise GlassfitError(
                f"The model has {rank * predictors:,} coefficients, and the limit is "
                f"{MAX_PARAMETERS:,}. Use fewer columns, levels or classes."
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


def caution_of_convergence(training: TrainingParts, solution: Solution) -> None:
    """Warn if the search for the maximum gave up."""
    if not solution.converged:
        training.caution(
            "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
            "extreme values in the columns and the target, or use fewer terms.",
            ConvergenceWarning,
        )
