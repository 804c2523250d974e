"""The rows that a fit with fixed effects uses, and its degrees of freedom, as in R's fixest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.demeaning import EffectSolver, distinct_cells, uninformative_rows
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.parts import Whole
from glassfit.numerics.sandwich import Meat, Scores, ScoreSource, without_negative_eigenvalues
from glassfit.tables.columns import Categorical
from glassfit.tables.partitions.training_parts import Part, TrainingParts


@dataclass(frozen=True)
class Panel:
    """The fitted rows of a table in memory, and their levels of the absorbed columns.

    A singleton is fitted, so that its level gets an effect. It has no influence on the slopes, and
    it is not `counted` in the degrees of freedom, the clusters or the statistics.

    Attributes
    ----------
    positions
        The absorbed columns' positions in the schema.
    rows : (n,)
        The fitted rows' positions in `part`. The other arrays have an entry for each of them.
    zeros
        A mask over all the rows of `part`, of those left out because their mean must be zero.
    """

    training: TrainingParts
    part: Part
    positions: Sequence[int]
    rows: Ints
    counted: Bools
    zeros: Bools

    @classmethod
    def of(
        cls,
        training: TrainingParts,
        positions: Sequence[int],
        counts: bool = False,
        separated: Bools | None = None,
    ) -> "Panel":
        """Choose the rows. With `counts`, the target and the weights are those of a Poisson fit.

        `separated` marks more rows whose mean must be zero.
        """
        assert isinstance(training.parts, Whole)
        part = training.parts.part
        codes = [part.table.cells[j].astype(np.int64) for j in positions]
        separated = np.zeros(len(part.y), dtype=bool) if separated is None else separated
        live = (part.counts > 0) & ~separated
        single, positive = (part.counts <= 1, part.y > 0) if counts else (live, None)
        singletons, zeros = uninformative_rows(codes, live, single, positive)
        rows = np.flatnonzero(live & ~zeros)
        panel = cls(training, part, positions, rows, ~singletons[rows], zeros | separated)
        if not panel.counted.any():
            raise GlassfitError(
                f"The fixed effects of {panel.names} fit every row perfectly, because their levels "
                f"have only one row each{' or only zeros' * counts}. Nothing is left to estimate "
                "the coefficients from. Absorb a column whose levels have several rows."
            )
        return panel

    @cached_property
    def columns(self) -> list[Categorical]:
        columns = [self.training.schema.columns[j] for j in self.positions]
        return [column for column in columns if isinstance(column, Categorical)]

    @property
    def names(self) -> str:
        return listing(column.name for column in self.columns)

    @property
    def sizes(self) -> list[int]:
        return [len(column.levels) for column in self.columns]

    @cached_property
    def codes(self) -> list[Ints]:
        """The fitted rows' levels of each absorbed column."""
        return [self.part.table.cells[j][self.rows].astype(np.int64) for j in self.positions]

    @cached_property
    def weights(self) -> Floats | None:
        """The fitted rows' sample weights."""
        return None if self.part.weights is None else self.part.weights[self.rows]

    @cached_property
    def levels(self) -> list[int]:
        """The number of levels that each absorbed column has among the counted rows."""
        return [int(np.count_nonzero(np.bincount(own, self.counted))) for own in self.codes]

    @property
    def parameters(self) -> int:
        """The number of effects, with one reference level for each column after the first."""
        return sum(self.levels) - len(self.levels) + 1

    @cached_property
    def _cells(self) -> tuple[Ints, Ints]:
        return distinct_cells(self.codes, self.sizes)

    def solver(self, weights: Floats | None) -> EffectSolver:
        """Return the normal equations of the effects under working weights (n,)."""
        cells, cell = self._cells
        return EffectSolver(cells, np.bincount(cell, weights).astype(float), self.sizes)

    def only(self, weights: Floats) -> TrainingParts:
        """Return the training table with these weights (n,), and none for the other rows."""
        everywhere = np.zeros(len(self.part.y))
        everywhere[self.rows] = weights
        return replace(self.training, parts=Whole(replace(self.part, weights=everywhere)))

    def check_clusters(self, errors: ErrorOptions) -> None:
        """Check the cluster labels, counting only the clusters that have counted rows."""
        if errors.clusters:
            errors.check_clusters(self.only(self.counted.astype(float)))()

    def meat(
        self,
        errors: ErrorOptions,
        scores: ScoreSource,
        basis: Basis,
        factor: Callable[[int], float],
    ) -> Meat:
        """Return the sandwich's meat. `factor` gives its correction for a number of parameters.

        Effects that are nested in the clusters are not counted, as the clusters allow for them.
        """
        parameters = basis.rank + self.parameters
        parameters -= sum(count - 1 for count in compress(self.levels, self._nested(errors)))
        if errors.kind == "HAC":
            self.training.caution(
                "HAC standard errors treat the whole table as one time series. For a panel of "
                "several units, such as firms, pass the units' column as cluster instead."
            )

        def located() -> Iterator[Scores]:
            return (chunk._replace(rows=self.rows[chunk.rows]) for chunk in scores())

        training = self.training
        meat = errors.meat(training, lambda _: located, basis.rank, factor(parameters), "smallest")
        if not meat.negative.size:
            return meat
        training.caution(
            f"Clustering by {listing(errors.clusters)} together gives some combinations of the "
            "coefficients a negative variance, as happens with too few clusters for the number of "
            "terms. As in fixest, the negative eigenvalues of the covariance were set to zero, "
            "which makes the standard errors depend on the columns' units. Compare with clustering "
            "by one column."
        )
        return without_negative_eigenvalues(meat, basis.root[basis.kept])

    def _nested(self, errors: ErrorOptions) -> list[bool]:
        """Mark the absorbed columns whose every level lies within one cluster."""
        names = [column.name for column in self.columns]
        # If every cluster column is absorbed itself, fixest looks for no others.
        if set(errors.clusters) <= set(names):
            return [name in errors.clusters for name in names]
        ids = errors.cluster_ids(self.part)[self.rows[self.counted]]
        return [any(_inside(own[self.counted], way) for way in ids.T) for own in self.codes]

    def describe(self, solver: EffectSolver, errors: ErrorOptions) -> None:
        """Say which rows are not counted, and warn of effects that cannot be told apart."""
        training = self.training
        if singletons := int(np.count_nonzero(~self.counted)):
            training.remark(
                f"The standard errors and statistics leave out {counted(singletons, 'singleton')}. "
                f"A singleton is the only row of a level of {self.names}, so its fixed effect "
                "fits it perfectly and it says nothing about the coefficients."
            )
        for column in self.columns:
            if column.gaps:
                training.caution(
                    f"The absorbed column {column.name!r} is missing in "
                    f"{counted(column.gaps, 'row')}. These share one fixed effect, as if they had "
                    "the same level. To leave them out instead, set missing='drop'."
                )
        if (extra := solver.redundant() - (len(self.positions) - 1)) > 0:
            training.caution(
                f"The data cannot separate all the fixed effects of {self.names}: one column is "
                "nested in another, or the rows fall into disconnected sets that share no level. "
                "The coefficients and fitted values are not affected, but how the effects are "
                "divided among these columns is arbitrary. As in fixest, the degrees of freedom "
                f"still count {counted(extra, 'redundant effect')}, which is the cautious choice."
            )
        if errors.kind != "classical":
            training.remark(
                "Only the coefficients have robust standard errors. In intervals and "
                "contributions, the errors of the fixed effects assume independent rows."
            )


def _inside(levels: Ints, clusters: Ints) -> bool:
    """Return whether all the rows of each level are in one cluster."""
    example = np.empty(levels.max() + 1, dtype=clusters.dtype)
    example[levels] = clusters
    return bool((example[levels] == clusters).all())
