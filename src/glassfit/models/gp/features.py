"""Turn coded rows into a Gaussian process's inputs, in a way that can be traced to columns.

Every local and global feature belongs to one column, and is zero at that column's reference value.
A numeric column's features are held as (value − reference) × a secant slope. The linear form that
gives the column's contribution therefore also gives its weight in the user's units, and the two
agree exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glassfit.models.gp.cycles import CYCLE_NAMES, Cycle
from glassfit.models.gp.level_effects import LevelEffects
from glassfit.models.gp.posterior import Part
from glassfit.models.gp.prior import Inputs
from glassfit.models.gp.signed_features import SignedFeatures
from glassfit.models.gp.transforms import Ramps, Scales, fit_ramps, fit_scales, quantiles
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.encoding import indicators
from glassfit.tables.schema import batches

# The kinds of global feature, and the kinds of kernel input.
INTERCEPT, LINE, CURVE = 0, 1, 2
MAIN, UNWARPED, LEVEL_ERROR = 0, 1, 2
# Each cycle has a kind of its own in both, from CYCLE on.
CYCLE = 3
# A column with a monotone constraint has three more kinds of global feature, from SMOOTH on: its
# curves, and their products with one column and with several.
SMOOTH = CYCLE + len(CYCLE_NAMES)
KINDS = SMOOTH + 3
NO_COLUMN = -1

# Within this many standard deviations of the reference, a secant is mostly rounding error.
_SHORTEST_SECANT = 1e-7
_CELLS_AT_ONCE = 40_000


@dataclass(frozen=True)
class _Block:
    """Some features' values, the column that owns each, and their kind."""

    values: Floats
    owner: Ints
    kind: int = MAIN


@dataclass(frozen=True)
class Layout:
    """The column that owns each feature of one input matrix, and the kind of each feature."""

    owner: Ints
    kind: Ints
    _chosen: Ints

    def gather(self, blocks: list[_Block]) -> Floats:
        """Return the blocks' values as one matrix in this layout."""
        return np.take(np.hstack([block.values for block in blocks]), self._chosen, axis=1)

    def slice_of(self, column: int) -> slice:
        """Return the features of one column."""
        return slice(*np.searchsorted(self.owner, [column, column + 1]).tolist())


def _layout(blocks: list[_Block], wanted: Bools) -> Layout:
    owner = np.concatenate([block.owner for block in blocks])
    kind = np.concatenate([np.full(len(block.owner), block.kind) for block in blocks])
    chosen = np.flatnonzero(wanted[owner] | (owner == NO_COLUMN))
    chosen = chosen[np.argsort(owner[chosen], kind="stable")]
    return Layout(owner[chosen], kind[chosen], chosen)


@dataclass(frozen=True)
class FeatureMap:
    """Which columns enter the kernel, which have weights, and how they are transformed.

    `scales` and `ramps` cover the numeric columns listed in `numbers`. The published model has
    neither, and no global features. If no column is `weighted`, the only local feature is the
    constant 1, and the model is a plain Gaussian process. A category in `levels` has its levels'
    shrunken effects in place of indicators. A column that is `signed` has a monotone constraint, so
    its value is zero in X and Z.
    """

    saved_name = "FeatureMap"

    columns: tuple[Column, ...]
    reference: Floats
    in_kernel: Bools
    weighted: Bools
    numbers: Ints
    scales: Scales | None
    ramps: Ramps | None
    cycles: tuple[Cycle, ...] = ()
    levels: tuple[LevelEffects, ...] = ()
    signed: SignedFeatures | None = None

    def __post_init__(self) -> None:
        if (
            not len(self.columns)
            == len(self.reference)
            == len(self.in_kernel)
            == len(self.weighted)
        ):
            raise ValueError("the features do not match the columns")
        if any(cycle.column not in self.numbers for cycle in self.cycles):
            raise ValueError("a cycle does not belong to a numeric column")
        if self.signed is not None and len(self.signed.signs) != len(self.columns):
            raise ValueError("the monotone constraints do not match the columns")
        for each in self.levels:
            column = self.columns[each.column]
            if not (
                isinstance(column, Categorical) and each.effects.shape[1] == len(column.levels) + 1
            ):
                raise ValueError("the levels' effects do not match their column")

    @cached_property
    def layouts(self) -> tuple[Layout, Layout, Layout]:
        """The layouts of the kernel inputs, the local features and the global features."""
        kernel, local, shared = self._blocks(self.reference[None, :])
        return (
            _layout(kernel, self.in_kernel),
            _layout(local, self.weighted),
            _layout(shared, self.weighted),
        )

    def parts(self, columns: Ints) -> list[Part]:
        """Return the features of each of these columns."""
        _, local, shared = self.layouts
        return [Part(local.slice_of(j), shared.slice_of(j)) for j in columns]

    def forms(self, values: Floats) -> Inputs:
        """Return the linear forms of the rows' weights.

        A category or a missing value has no weight, so its form is that of its contribution.
        """
        blocks = zip(self.layouts, self._blocks(values), strict=True)
        kernel, local, shared = (layout.gather(some) for layout, some in blocks)
        return Inputs(kernel, local, shared, np.ones(len(values)))

    def inputs(self, values: Floats, relative_noise: Floats | None = None) -> Inputs:
        """Return the rows' X, Z and H, with their relative noise variances (1 by default)."""
        forms, multipliers = self.forms(values), self.multipliers(values)
        _, local, shared = self.layouts
        multipliers = np.column_stack([multipliers, np.ones(len(values))])  # last, for NO_COLUMN
        for matrix, layout in ((forms.local, local), (forms.shared, shared)):
            matrix *= np.take(multipliers, layout.owner, axis=1)
        return forms if relative_noise is None else replace(forms, relative_noise=relative_noise)

    def multipliers(self, values: Floats) -> Floats:
        """Return what turns each weight into a contribution: value − reference, or else 1."""
        multipliers = np.ones(values.shape)
        offsets = values[:, self.numbers] - self.reference[self.numbers]
        multipliers[:, self.numbers] = np.where(np.isnan(offsets), 1, offsets)
        return multipliers

    @cached_property
    def without_curves(self) -> Self:
        """A map that gives the same X and Z several times faster, for work that needs no H."""
        if self.ramps is None:
            return self
        cycles = tuple(replace(cycle, harmonics=0) for cycle in self.cycles)
        ramps = Ramps(self.numbers[:0], *np.zeros((3, 0)))
        signed = self.signed and SignedFeatures(self.signed.signs)
        return replace(self, ramps=ramps, cycles=cycles, signed=signed)

    @cached_property
    def for_trees(self) -> Self:
        """A map whose Z is what the boosted trees split on, which includes the signed columns."""
        return replace(self.without_curves, signed=None)

    @property
    def local_signs(self) -> Ints:
        """The monotone constraint on each local feature. A missing-value indicator has none."""
        local = self.layouts[1]
        if self.signed is None:
            return np.zeros_like(local.owner)
        return self.signed.signs[local.owner] * (local.kind == MAIN)

    def kernel_inputs(self, values: Floats) -> Floats:
        """Return X alone, for any number of rows."""
        result = np.empty((len(values), len(self.layouts[0].owner)))
        for rows in batches(
            len(values), _CELLS_AT_ONCE // (result.shape[1] + len(self.columns)) + 1
        ):
            result[rows] = self.layouts[0].gather(self.without_curves._blocks(values[rows])[0])
        return result

    def lines(self, values: Floats, global_weights: Floats) -> Floats:
        """Return the contribution of each numeric column's linear term, for each row."""
        terms = self.inputs(values).shared * (global_weights * (self.layouts[2].kind == LINE))
        return np.column_stack([terms[:, p.shared].sum(axis=1) for p in self.parts(self.numbers)])

    def cycle_features(self, cycle: Cycle) -> Bools:
        """Return which global features belong to a cycle."""
        return (self.layouts[2].owner == cycle.column) & (self.layouts[2].kind == _kind_of(cycle))

    def trend_forms(self, values: Floats) -> Inputs:
        """Return the `forms` without the cycles, whose secants say nothing about a trend."""
        forms = self.forms(values)
        kind = self.layouts[2].kind
        return replace(forms, shared=forms.shared * ((kind < CYCLE) | (kind >= SMOOTH)))

    def cycle_weights(self, values: Floats, global_weights: Floats) -> Floats:
        """Return the part of each weight that comes from cycles, with shape (rows, columns)."""
        weights = np.zeros(values.shape)
        if self.cycles:
            terms = self.forms(values).shared * global_weights
            for cycle in self.cycles:
                weights[:, cycle.column] += terms[:, self.cycle_features(cycle)].sum(axis=1)
        return weights

    def _blocks(self, values: Floats) -> tuple[list[_Block], list[_Block], list[_Block]]:
        offsets = values[:, self.numbers] - self.reference[self.numbers]
        missing = np.isnan(offsets)
        offsets[missing] = 0
        kernel, local, shared = self._number_blocks(offsets, ~missing)
        if self.signed is not None and self.scales is not None:
            signs, shortest = self.signed.signs, np.zeros(len(self.columns))
            kernel, local = (
                [replace(block, values=block.values * (signs[block.owner] == 0)) for block in some]
                for some in (kernel, local)
            )
            shortest[self.numbers] = _SHORTEST_SECANT * self.scales.spread
            for table, j, order in self.signed.secants(values - self.reference, shortest):
                shared.append(_Block(table, np.full(table.shape[1], j), SMOOTH + order))
        for cycle in self.cycles:
            j, kind = cycle.column, _kind_of(cycle)
            known = ~np.isnan(values[:, j, None])
            t = np.nan_to_num(values[:, j] - self.reference[j])
            for blocks, part in ((kernel, cycle.position), (shared, cycle.secants)):
                table = known * part(t, self.reference[j])
                blocks.append(_Block(table, np.full(table.shape[1], j), kind))
        for each in self.levels:
            # The less is known of a level, the more the other columns may have to stand in for it.
            errors = np.sqrt(each.variance_of(values[:, each.column]).sum(axis=1, keepdims=True))
            kernel.append(_Block(2 * errors, np.array([each.column]), LEVEL_ERROR))
        for block, at_reference in self._indicator_blocks(values):
            kernel.append(block)
            local.append(_Block(block.values - at_reference, block.owner, LINE))
            if self.scales is not None:
                shared.append(local[-1])
        if not self.weighted.any():
            local.append(_Block(np.ones((len(values), 1)), np.array([NO_COLUMN])))
        return kernel, local, shared

    def _number_blocks(
        self, t: Floats, known: Bools
    ) -> tuple[list[_Block], list[_Block], list[_Block]]:
        owner, scales, ramps = self.numbers, self.scales, self.ramps
        if scales is None or ramps is None:
            # Distances lose digits far from the origin, and a shift leaves them as they are.
            centres = np.array([self.columns[j].centre for j in owner])
            nothing = _Block(t[:, :0], owner[:0])
            return [_Block(t - centres, owner)], [_Block(known.astype(float), owner)], [nothing]
        shortest = _SHORTEST_SECANT * scales.spread
        # At the reference itself the slope is that of the secant from just below to just above.
        near = np.abs(t) < shortest
        ends = np.where(near, shortest, t), np.where(near, -shortest, 0)
        per_unit = known / (ends[0] - ends[1])
        (line, excess), (line_from, _) = scales.linear(ends[0]), scales.linear(ends[1])
        kernel = [
            _Block(scales.warped(t), owner),
            _Block(scales.plain(t)[:, scales.is_warped], owner[scales.is_warped], UNWARPED),
        ]
        local = [_Block((scales.warped(ends[0]) - scales.warped(ends[1])) * per_unit, owner)]
        rises, around = ramps(ends[0]), near.any(axis=1)
        rises[around] -= ramps(ends[1][around])
        rises *= np.take(per_unit, ramps.column, axis=1)
        shared = [
            _Block(np.ones((len(t), 1)), np.array([NO_COLUMN]), INTERCEPT),
            _Block((line - line_from) * per_unit, owner, LINE),
            # This is zero in every training row, so it changes no prediction and only widens
            # the interval of a row far outside the training range.
            _Block(excess * per_unit, owner, LINE),
            _Block(rises, owner[ramps.column], CURVE),
        ]
        return kernel, local, shared

    def _indicator_blocks(self, values: Floats) -> Iterator[tuple[_Block, Floats | float]]:
        """Yield the missing-value and category indicators, with their values at the reference row.

        Two levels lie as far apart as the two values of a standardised, balanced binary column.
        A category with many levels has their effects instead.
        """
        apart = 1.0 if self.scales is None else 2.0
        flagged = [j for j, c in enumerate(self.columns) if isinstance(c, Numeric) and c.gaps]
        yield _Block(apart * np.isnan(values[:, flagged]), np.array(flagged, dtype=np.int64)), 0.0
        shrunk = {each.column: each for each in self.levels}
        for j, column in enumerate(self.columns):
            if isinstance(column, Categorical) and (self.in_kernel[j] or self.weighted[j]):
                cells = np.append(values[:, j], self.reference[j])
                if j in shrunk:
                    table = shrunk[j](cells)
                else:
                    table = apart * indicators(column, cells)
                    table = table[:, 1:] if len(column.levels) == 2 else table / np.sqrt(2)
                yield _Block(table[:-1], np.full(table.shape[1], j)), table[-1]


def _kind_of(cycle: Cycle) -> int:
    return CYCLE + CYCLE_NAMES.index(cycle.name)


def published_features(
    columns: tuple[Column, ...], in_kernel: Bools, weighted: Bools
) -> FeatureMap:
    """Leave numeric columns untransformed, with a reference row of zeros and first levels."""
    numbers = np.flatnonzero([isinstance(column, Numeric) for column in columns])
    return FeatureMap(columns, np.zeros(len(columns)), in_kernel, weighted, numbers, None, None)


def fit_features(
    columns: tuple[Column, ...], values: Floats, in_kernel: Bools, weighted: Bools
) -> FeatureMap:
    """Learn the transformations from the training rows, with the medians as the reference."""
    numeric = np.array([isinstance(column, Numeric) for column in columns])
    reference = np.array([column.centre for column in columns])
    reference[numeric] = quantiles(np.sort(values[:, numeric], axis=0), np.array([0.5]))[0]
    numbers = np.flatnonzero(numeric & (in_kernel | weighted) & [not c.constant for c in columns])
    offsets = values[:, numbers] - reference[numbers]
    return FeatureMap(
        columns, reference, in_kernel, weighted, numbers, fit_scales(offsets), fit_ramps(offsets)
    )
