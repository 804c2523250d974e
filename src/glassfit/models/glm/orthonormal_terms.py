"""Turn a coded table into the chunks of rows that IRLS reads, with orthonormal terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, RowSource
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.parts import Parts, Whole
from glassfit.numerics.progress import report_progress
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.schema import batches

_CHUNK_ROWS = 4_096
_MAX_CACHED_CELLS = 20_000_000


@dataclass(frozen=True)
class Offset:
    """The known part of the linear predictor: a formula's offset, and the log of an exposure.

    `exposure` is the position of a column. `sign` is −1 if the offset is for the first of two
    classes, since the likelihood is written for the second.
    """

    design: Design
    exposure: int | None = None
    sign: float = 1.0

    def __bool__(self) -> bool:
        return self.exposure is not None or self.design.offset is not None

    def of(self, part: Part) -> Floats:
        """Return the offset of each row of a part."""
        total, written = np.zeros(len(part.y)), self.design.offset
        if written is not None:
            total += self.sign * written.evaluate(self.design.columns, written.cells(part.table))[0]
        if self.exposure is not None:
            total += np.log(part.table.cells[self.exposure], dtype=float)
        return total


@dataclass(frozen=True)
class OrthonormalTerms:
    """A design, the basis in which its terms are orthonormal, and the offset."""

    design: Design
    basis: Basis
    offset: Offset

    def rows(self, part: Part) -> Iterator[Rows]:
        """Yield a part's rows of positive weight, in chunks."""
        basis, weights, offset = self.basis, part.counts, self.offset.of(part)
        for batch in batches(len(weights), _CHUNK_ROWS):
            positive = weights[batch] > 0
            rows = batch if positive.all() else batch.start + np.flatnonzero(positive)
            terms = basis.root.T @ basis.centred(self.design.design(part.table.values(rows))).T
            yield Rows(terms, part.y[rows], weights[rows], offset[rows])

    @staticmethod
    def constant(sources: Parts[RowSource]) -> Parts[RowSource]:
        """Return the same rows with only one term, which is 1."""
        return sources.map(
            lambda source: lambda: (r._replace(terms=np.ones((1, len(r.y)))) for r in source())
        )

    def sources(self, training: TrainingParts) -> Parts[RowSource]:
        """Return every part's chunks. Those of a small table in memory are computed only once."""
        rank, parts = self.basis.rank, training.parts
        if rank == 0:
            raise GlassfitError(
                "Every term is zero and there is no intercept, so nothing can be fitted."
            )
        if not isinstance(parts, Whole):
            return parts.map(lambda part: lambda: self.rows(part))
        part, passes = parts.part, count(1)
        cached = list(self.rows(part)) if training.rows * rank <= _MAX_CACHED_CELLS else None

        def source() -> Iterator[Rows]:
            text = f"maximum likelihood, pass {next(passes)} over the rows"
            for rows in cached or self.rows(part):
                report_progress(text)
                yield rows

        return Whole(source)
