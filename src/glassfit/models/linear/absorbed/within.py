"""Least squares on what fixed effects leave of the terms and the target (Frisch-Waugh-Lovell)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import listing
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects, LevelEffects
from glassfit.models.linear.absorbed.panel import Panel
from glassfit.numerics.arrays import Floats
from glassfit.numerics.demeaning import EffectSolver
from glassfit.numerics.least_squares.precision import DOUBLE_ROUNDING, EPS
from glassfit.numerics.least_squares.qr import Chunk, Source, factor_source, lengths
from glassfit.numerics.least_squares.solution import LeastSquares, solve_factor
from glassfit.tables.formulas.design import Design
from glassfit.tables.schema import batches
from glassfit.tables.size_limits import check_cells

_CHUNK_ROWS = 8_192
_MOST_ALIASES_EXPLAINED = 8
# A level with only zeros gets an effect this far below the lowest estimate, on the log scale.
_BELOW_LOWEST = 15.0


class Within:
    """The fitted rows' terms and a target, from which the fixed effects are removed in place.

    `plain` is the fit of the same design without the effects, which knows the terms' precision.

    Attributes
    ----------
    matrix : (n, p + 1)
        What is left of the terms, and then of the target.
    term_effects
        For each absorbed column, the effects (levels, p) removed from the centred terms so far.
    """

    def __init__(self, panel: Panel, design: Design, plain: LeastSquares) -> None:
        count, width = len(panel.rows), design.width
        remedy = "Absorb the categories that have many levels, or use fewer terms."
        check_cells(count, width + 1, "A fit with fixed effects", remedy)
        self.panel, self.design, self.plain = panel, design, plain
        self.matrix = np.empty((count, width + 1), order="F")
        self.term_effects = [np.zeros((size, width)) for size in panel.sizes]
        for rows in batches(count, _CHUNK_ROWS):
            self.matrix[rows, :-1] = self._centred_terms(rows)

    def absorb(self, target: Floats, weights: Floats | None, solver: EffectSolver) -> list[Floats]:
        """Remove the effects under working weights, and return those of the target."""
        self.matrix[:, -1] = target
        found = solver.demean(self.panel.codes, weights, self.matrix)
        for total, own in zip(self.term_effects, found, strict=True):
            total += own[:, :-1]
        if not solver.converged:
            self.panel.training.caution(
                f"The fixed effects of {self.panel.names} did not converge, so the estimates may "
                "be inaccurate. Very few rows connect their levels.",
                ConvergenceWarning,
            )
        return [own[:, -1] for own in found]

    def source(self, weights: Floats | None) -> Source:
        """Return the chunks of `matrix`, with no weight for the singletons."""
        counted = self.panel.counted
        if not counted.all():
            weights = np.where(counted, 1.0 if weights is None else weights, 0.0)

        def chunks() -> Iterator[Chunk]:
            for rows in batches(len(self.matrix), _CHUNK_ROWS):
                block = self.matrix[rows]
                yield block[:, :-1], block[:, -1], None if weights is None else weights[rows]

        return chunks

    def solve(self, weights: Floats | None, solver: EffectSolver, noise: float) -> LeastSquares:
        """Fit `matrix` without an intercept. `noise` is the length of the target's rounding error.

        A term is aliased if what is left of it could be the error of the column it came from.
        """
        plain, factor = self.plain, factor_source(self.source(weights))
        left = lengths(factor.about(np.zeros_like(factor.origin))[:, 1:])
        # The effects' sums of squares stand in for those of the terms before they were removed.
        pairs = zip(solver.totals, self.term_effects, strict=True)
        spread = left[:-1] + sum(lengths(np.sqrt(t)[:, None] * own) for t, own in pairs)
        root_weight = np.sqrt(solver.totals[0].sum())
        size = spread + root_weight * np.abs(plain.origin)
        errors = np.append(solver.precision * spread + plain.rounding * size, noise)
        relative = np.fmax(errors / np.where(left > 0, left, np.inf), EPS)
        fit = solve_factor(factor, False, relative[:-1], relative[-1])
        # These two decide whether a new row breaks the relation that made a term aliased.
        typical = spread / root_weight / np.where(plain.magnitude > 0, plain.magnitude, 1)
        rounding = np.maximum(plain.rounding, DOUBLE_ROUNDING) + 1e-6 * typical
        return replace(fit, rounding=rounding, magnitude=plain.magnitude)

    def net_effects(self, target_effects: Sequence[Floats], slopes: Floats) -> list[Floats]:
        """Return the model's effects: those of the target, less what the terms account for."""
        pairs = zip(target_effects, self.term_effects, strict=True)
        return [own - terms @ slopes for own, terms in pairs]

    def effects(
        self,
        effects: Sequence[Floats],
        constant: float,
        slopes: Floats,
        solver: EffectSolver,
        **statistics: float,
    ) -> AbsorbedEffects:
        """Return what the model keeps, with each column's effects centred.

        The linear predictor is `constant`, plus the `effects`, plus the centred terms × `slopes`.
        """
        panel, factors, means = self.panel, [], np.zeros(1 + len(slopes))
        for f, j in enumerate(panel.positions):
            totals = np.bincount(panel.codes[f], panel.weights, panel.sizes[f])
            shares, both = (
                totals / totals.sum(),
                np.column_stack([effects[f], self.term_effects[f]]),
            )
            means += shares @ both
            both = np.where(totals[:, None] > 0, both - shares @ both, 0.0)
            zeros = np.bincount(panel.part.table.cells[j][panel.zeros], minlength=len(totals))
            only_zeros = (zeros > 0) & (totals == 0)
            own = np.where(only_zeros, both[:, 0].min() - _BELOW_LOWEST, both[:, 0])
            terms = both[:, 1:].copy()
            factors.append(LevelEffects(j, own, terms, shares, only_zeros, panel.levels[f]))
        return AbsorbedEffects(
            tuple(factors),
            float(constant + means[0] + means[1:] @ slopes),
            self.plain.origin + means[1:],
            solver.cells,
            solver.weights,
            singletons=int(np.count_nonzero(~panel.counted)),
            zero_rows=int(np.count_nonzero(panel.zeros)),
            **statistics,
        )

    def warn_of_aliases(self, fit: LeastSquares) -> None:
        """Warn of the terms that have no estimate, and say what absorbs each one."""
        names, aliases = self.design.names, fit.aliases
        if not len(aliases.terms):
            return
        kept = list(compress(names, fit.kept))
        first = zip(aliases.terms[:_MOST_ALIASES_EXPLAINED].tolist(), aliases.members, strict=False)
        causes = [
            f"{names[term]!r} {self._cause(term, list(compress(kept, members)))}"
            for term, members in first
        ]
        if rest := listing(names[term] for term in aliases.terms[_MOST_ALIASES_EXPLAINED:]):
            causes.append(f"likewise {rest}")
        self.panel.training.caution(
            f"Aliased terms have no estimate and contribute nothing: {'; '.join(causes)}. Their "
            "effect is included in the fixed effects or terms on which they depend."
        )

    def _cause(self, term: int, members: list[str]) -> str:
        panel, alone = self.panel, not self.plain.kept[1 + term]
        if members:
            others = "" if alone else f" and the fixed effects of {panel.names}"
            return f"is a combination of {listing(members, 4)}{others}"
        chunks = batches(len(panel.rows), _CHUNK_ROWS)
        values = np.concatenate([self._centred_terms(rows)[:, term].copy() for rows in chunks])
        tolerance = 4 * self.plain.rounding[term] * self.plain.magnitude[term]
        if np.ptp(values) <= tolerance:
            return "is constant" + " in the rows that were fitted" * bool(panel.zeros.any())
        for column, levels in zip(panel.columns, panel.codes, strict=True):
            example = np.zeros(len(column.levels))
            example[levels] = values
            if np.abs(values - example[levels]).max() <= tolerance + 1e-9 * np.ptp(values):
                return f"does not vary within {column.name!r}, so those fixed effects absorb it"
        return f"is absorbed by the fixed effects of {panel.names} together"

    def _centred_terms(self, rows: slice) -> Floats:
        table, fitted = self.panel.part.table, self.panel.rows
        values = table.values(rows if len(fitted) == len(table) else fitted[rows])
        return self.design.design(values) - self.plain.origin
