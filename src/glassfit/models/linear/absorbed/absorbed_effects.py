"""The fixed effects of a fitted model: their estimates, standard errors and notes.

The linear predictor of a row with the terms x is

    constant + (x − origin) · slopes + the sum of its levels' effects.

Its error has two parts. The slopes' error is multiplied by the *within* terms: x minus what the
levels predict of x. The other part is the error that the effects would have if the slopes were
known. The two are independent if the model's variance is right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from glassfit.errors import counted, listing
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.demeaning import EffectSolver
from glassfit.tables.columns import UNSEEN, Categorical, Column, describe_cell
from glassfit.tables.conversion import Name
from glassfit.tables.row_notes import RowNote
from glassfit.tables.schema import batches

# A combination has no standard error if this share of it is not estimable.
_NOT_ESTIMABLE = 1e-4
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class LevelEffects:
    """One absorbed column, with an entry for each of its levels in the schema.

    Attributes
    ----------
    column
        Its position in the schema.
    effects : (levels,)
        Their mean under `shares` is zero, so an unseen level has an effect of zero.
    term_effects : (levels, p)
        The effects that the levels have on each term, centred in the same way.
    shares : (levels,)
        Each level's share of the weight of the fitted rows. A level with none has no estimate.
    only_zeros : (levels,)
        The levels of a Poisson model whose effect is −∞. They have a very low one in `effects`.
    counted
        The number of levels in the degrees of freedom, which leave out singletons.
    """

    saved_name = "AbsorbedLevels"

    column: int
    effects: Floats
    term_effects: Floats
    shares: Floats
    only_zeros: Bools
    counted: int

    def __post_init__(self) -> None:
        shapes = {self.effects.shape, self.shares.shape, self.only_zeros.shape}
        if shapes != {self.term_effects.shape[:-1]} or self.effects.ndim != 1:
            raise ValueError("the fixed effects do not match their levels")

    @property
    def new_level_std(self) -> float:
        """How far the effect of an unseen level is likely to be from the average."""
        repeat = float(self.shares @ self.shares)
        spread = self.shares @ self.effects**2
        return float(np.sqrt(spread * (1 + repeat) / (1 - repeat))) if repeat < 1 else 0.0


class EffectErrors(NamedTuple):
    """The errors of c combinations of effects, as rows of a square root of their covariance.

    They are `shared` (c, j) beside `own` (c, slots), less `terms` (c, p) times the slopes' root.
    `lost` (c,) marks the combinations that the data do not determine.
    """

    terms: Floats
    shared: Floats
    own: sparse.csr_array
    lost: Bools

    @property
    def variances(self) -> Floats:
        """The variances (c,) if the slopes were known."""
        variances = np.einsum("cj,cj->c", self.shared, self.shared) + self.own.power(2).sum(axis=1)
        return np.where(self.lost, np.nan, variances)


@dataclass(frozen=True)
class AbsorbedEffects:
    """All the absorbed columns of a model.

    Attributes
    ----------
    factors
        The absorbed columns, in the formula's order.
    constant, origin
        The linear predictor at the average of the effects, where the terms equal `origin` (p,).
    cells, information
        The combinations of levels that occur (factors, c), and the total working weight of each.
    dispersion
        The variance of a row whose working weight is 1. It is NaN for an exact fit.
    singletons, zero_rows
        The numbers of rows that the statistics leave out because the effects fit them perfectly.
    rows
        The number of rows that they count.
    null_deviance, effects_deviance
        The deviance (or residual sum of squares) with only an intercept, and with only the effects.
    """

    saved_name = "AbsorbedEffects"

    factors: tuple[LevelEffects, ...]
    constant: float
    origin: Floats
    cells: Ints
    information: Floats
    dispersion: float
    singletons: int
    zero_rows: int
    rows: float
    null_deviance: float
    effects_deviance: float

    def __post_init__(self) -> None:
        if not (
            self.factors
            and self.cells.shape == (len(self.factors), *self.information.shape)
            and all(f.term_effects.shape[1:] == self.origin.shape for f in self.factors)
            and all(
                ((cells >= 0) & (cells < len(f.effects))).all()
                for f, cells in zip(self.factors, self.cells, strict=True)
            )
        ):
            raise ValueError("the fixed effects do not match their levels")

    def check_columns(self, columns: Sequence[Column]) -> None:
        """Raise a `ValueError` unless each absorbed column is a category with these levels."""
        for factor in self.factors:
            column = columns[factor.column] if 0 <= factor.column < len(columns) else None
            if not isinstance(column, Categorical) or len(column.levels) != len(factor.effects):
                raise ValueError("the fixed effects do not match the columns")

    @property
    def positions(self) -> list[int]:
        """The positions of the absorbed columns in the schema."""
        return [factor.column for factor in self.factors]

    @property
    def parameters(self) -> int:
        """The number of effects as fixest counts them: one reference for each later column."""
        return sum(factor.counted - 1 for factor in self.factors) + 1

    def tables(self, columns: Sequence[Column]) -> "dict[Name, pd.Series[float]]":
        """Return the estimator's `fixed_effects_`."""
        tables = {}
        for factor in self.factors:
            column = cast(Categorical, columns[factor.column])
            estimates = np.where(factor.shares > 0, factor.effects, np.nan)
            estimates[factor.only_zeros] = -np.inf
            tables[column.name] = pd.Series(
                estimates, pd.Index(column.levels, name=column.name), name="effect"
            )
        return tables

    def intercept(self, slopes: Floats) -> float:
        """Return the linear predictor where the terms are zero, at the average of the effects."""
        return float(self.constant - self.origin @ slopes)

    def statistics(self, deviance: float) -> dict[str, float]:
        """Return the keys that fixed effects add to `statistics_`."""
        return {"within_r2": 1 - deviance / (self.effects_deviance or np.nan), "rows": self.rows}

    def describe(self, columns: Sequence[Column]) -> str:
        """Name the absorbed columns with their numbers of levels, for a summary."""
        return ", ".join(
            f"{columns[f.column].name} ({counted(f.counted, 'level')})" for f in self.factors
        )

    def reference(self, centre: Floats) -> Floats:
        """Return the reference row, with the most common level among those that have estimates."""
        row = centre.copy()
        row[self.positions] = [factor.shares.argmax() for factor in self.factors]
        return row

    def slots(self, values: Floats) -> Ints:
        """Number the levels of coded rows (rows, factors), with one more slot for unseen levels."""
        levels = values[:, self.positions].astype(np.int64)
        starts, stops = np.array([(place.start, place.stop) for place in self._places]).T
        slots = np.where(levels == UNSEEN, stops, starts + levels)
        return np.where(self._unknown[slots], stops, slots)

    def effects(self, values: Floats) -> Floats:
        """Return each absorbed column's effect (rows, factors) for coded rows."""
        return self._effects[self.slots(values)]

    def output(self, values: Floats, terms: Floats, slopes: Floats) -> Floats:
        """Return the linear predictor of coded rows, given their terms (rows, p)."""
        return (terms - self.origin) @ slopes + self.effects(values).sum(axis=1) + self.constant

    def within(self, values: Floats, terms: Floats) -> Floats:
        """Return the terms (rows, p) of coded rows, less what their levels predict."""
        return terms - self.origin - self._term_effects[self.slots(values)].sum(axis=1)

    def indicators(self, slots: Ints) -> sparse.csr_array:
        """Return the combinations (rows, slots) that add up the effects in each row of `slots`."""
        starts = np.arange(len(slots) + 1) * slots.shape[1]
        shape = len(slots), len(self._effects)
        return sparse.csr_array((np.ones(slots.size), slots.ravel(), starts), shape)

    def errors(self, mixtures: sparse.csr_array) -> EffectErrors:
        """Return the errors of linear combinations (c, slots) of the effects."""
        terms, count = mixtures @ self._term_effects, mixtures.shape[0]
        if not mixtures.nnz:
            return EffectErrors(terms, np.zeros((count, 0)), mixtures, np.zeros(count, dtype=bool))
        unseen = mixtures[:, [place.stop for place in self._places]]
        shared = self._solver.loadings([mixtures[:, place] for place in self._places])
        if unseen.nnz:
            shared += unseen @ self._average_loadings
        shared *= np.sqrt(self.dispersion)
        own = mixtures @ sparse.diags_array(self._own_stds)
        # A row with an unseen level is a guess in any case, and its variance says so.
        floating = np.abs(mixtures @ self._tags) * (abs(unseen).sum(axis=1) == 0)
        infinite = abs(mixtures) @ self._only_zeros
        lost = floating + infinite > _NOT_ESTIMABLE * abs(mixtures).sum(axis=1)
        return EffectErrors(terms, shared, own, lost)

    def chunks(self, count: int, each: int = 1) -> Iterator[slice]:
        """Split `count` items of `each` combinations so that their errors take little memory."""
        width = min(sum(sorted(len(f.effects) for f in self.factors)[:-1]), 2_000) + 1
        return batches(count, max(1, _CELLS_AT_ONCE // (width * each)))

    def variances(self, values: Floats) -> Floats:
        """Return the variance of the sum of each coded row's effects, if the slopes were known."""
        slots, variances = self.slots(values), np.empty(len(values))
        for rows in self.chunks(len(values)):
            variances[rows] = self.errors(self.indicators(slots[rows])).variances
        return variances

    def std(self, values: Floats, terms: Floats, root: Floats) -> Floats:
        """Return the standard error of each coded row's linear predictor."""
        slopes = self.within(values, terms) @ root
        return np.sqrt(np.einsum("ij,ij->i", slopes, slopes) + self.variances(values))

    def estimated(self, values: Floats) -> Bools:
        """Mark the coded rows whose levels all have estimates."""
        return self._shares[self.slots(values)].min(axis=1) > 0

    def notes(self, columns: Sequence[Column], values: Floats) -> Iterator[RowNote]:
        """Note the coded rows whose effects have no estimate. Unseen levels have their own note."""
        for factor in self.factors:
            column, levels = columns[factor.column], values[:, factor.column].astype(np.int64)
            empty = (levels != UNSEEN) & (factor.shares[levels] == 0)
            for row in np.flatnonzero(empty).tolist():
                reason = (
                    "had only zeros in fitting, so the prediction is about zero and has no interval"
                    if factor.only_zeros[levels[row]]
                    else "had no weight in fitting and is treated as average"
                )
                yield row, f"{column.name} = {describe_cell(column, levels[row])!r} {reason}"
        if len(self.factors) > 1:
            names = listing(columns[j].name for j in self.positions)
            text = f"no training rows connect this row's levels of {names}"
            floating = np.abs(self._tags[self.slots(values)].sum(axis=1))
            limit = _NOT_ESTIMABLE * len(self.factors)
            for row in np.flatnonzero(self.estimated(values) & (floating > limit)).tolist():
                yield row, f"{text}, so the data do not determine its prediction"

    # ---- Arrays with an entry for each slot

    @cached_property
    def _places(self) -> list[slice]:
        """Each factor's slots. The slot after them is for its unseen levels."""
        starts = accumulate((len(factor.effects) + 1 for factor in self.factors), initial=0)
        return [slice(start, stop - 1) for start, stop in pairwise(starts)]

    @cached_property
    def _effects(self) -> Floats:
        return _by_slot([factor.effects for factor in self.factors])

    @cached_property
    def _term_effects(self) -> Floats:
        return _by_slot([factor.term_effects for factor in self.factors])

    @cached_property
    def _shares(self) -> Floats:
        return _by_slot([factor.shares for factor in self.factors])

    @cached_property
    def _only_zeros(self) -> Floats:
        return _by_slot([factor.only_zeros for factor in self.factors])

    @cached_property
    def _unknown(self) -> Bools:
        return self._shares + self._only_zeros == 0

    @cached_property
    def _tags(self) -> Floats:
        return _by_slot(self._solver.tags)

    @cached_property
    def _own_stds(self) -> Floats:
        stds, solver = np.zeros(len(self._effects)), self._solver
        totals = solver.totals[solver.largest]
        variances = self.dispersion / np.where(totals > 0, totals, np.inf)
        stds[self._places[solver.largest]] = np.sqrt(variances)
        stds[[place.stop for place in self._places]] = [f.new_level_std for f in self.factors]
        return stds

    @cached_property
    def _average_loadings(self) -> Floats:
        rows = np.eye(len(self.factors))
        pairs = zip(rows, self.factors, strict=True)
        return self._solver.loadings(
            [sparse.csr_array(np.outer(row, f.shares)) for row, f in pairs]
        )

    @cached_property
    def _solver(self) -> EffectSolver:
        sizes = [len(factor.effects) for factor in self.factors]
        return EffectSolver(self.cells, self.information, sizes)


def _by_slot(arrays: Sequence[Floats | Bools]) -> Floats:
    """Join the factors' arrays, with zeros in the slots for unseen levels."""
    return np.concatenate([part for a in arrays for part in (a, np.zeros((1, *a.shape[1:])))])
