"""Split the difference between two tables' mean outputs among the columns.

The rows are paired by `row_matching`, and a column's part is its mean Shapley value from one row of
a pair to the other. For an additive output that is the change in the mean of the column's own
curve, whatever the pairs.

Large tables use a sample of the pairs. Each column's estimate is then corrected by regression on
its main effect, whose mean over all the rows is known (a control variate). What is still missing
from the exact total is shared in proportion to the estimates' sampling variances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glassfit.core.column_groups import ColumnGroups
from glassfit.core.model_output import ModelOutput
from glassfit.core.surface import Points
from glassfit.errors import GlassfitError
from glassfit.explanation.coalitions import (
    MOST_EXACT_PLAYERS,
    ExactPlan,
    PairedPlan,
    every_coalition,
    paired_orders,
)
from glassfit.explanation.row_matching import all_pairs, matching_orders, spread_sample
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Categorical, Cells, Column
from glassfit.tables.schema import batches, gather

_POINTS, _FEWEST_PAIRS, _MOST_PAIRS, _MOST_ORDERS = 2**17, 256, 4_096, 32
_EXACT_VALUES, _CURVE_VALUES = 2_048, 64
_CELLS_AT_ONCE = 4_000_000


class Side(NamedTuple):
    """One table's coded columns, and its mean output."""

    cells: Sequence[Cells]
    mean: float

    @classmethod
    def of(cls, output: ModelOutput, cells: Sequence[Cells]) -> "Side":
        """Evaluate every row. The mean is not finite if some row's output is not."""
        if not len(cells):
            raise GlassfitError("The model uses no columns, so every row has the same prediction.")
        size = max(output.surface.batch_rows, _CELLS_AT_ONCE // len(cells))
        parts = [output(gather(cells, rows)) for rows in batches(len(cells[0]), size)]
        return cls(cells, float(np.sort(np.concatenate(parts)).mean()))


class Shift(NamedTuple):
    """Each group's part of the difference, with its standard error if the model has a covariance.

    `root` is that of `Spread`, for an additive output.
    """

    means: Floats
    std: Floats | None
    root: Floats | None = None


class TableShift:
    """The splitting of differences for one output. `anchor` is any coded row that it accepts."""

    def __init__(
        self, output: ModelOutput, columns: Sequence[Column], groups: ColumnGroups, anchor: Floats
    ) -> None:
        self._output, self._columns, self._groups, self._anchor = output, columns, groups, anchor

    def between(self, new: Side, old: Side, uncertainty: bool) -> Shift:
        """Split `new.mean − old.mean`."""
        uncertainty &= self._output.has_errors
        if self._output.additive:
            return self._of_curves(new, old, uncertainty)
        players, counts = len(self._groups), (len(new.cells[0]), len(old.cells[0]))
        most = int(np.clip(_POINTS // (2 * players), _FEWEST_PAIRS, _MOST_PAIRS))
        sampled = max(counts) > most
        if sampled:
            places = [spread_sample(most, count) for count in counts]
            shares = np.full(most, 1 / most)
        else:
            *places, shares = all_pairs(*counts)
        orders = matching_orders(new.cells, old.cells)
        rows = [gather(s.cells, o[p]) for s, o, p in zip((new, old), orders, places, strict=True)]
        ends = np.stack(rows[::-1], axis=1)
        values, errors = self._shapley_values(ends, sampled)
        if sampled:
            weights, means, variances = self._corrected(new, old, ends, values)
        else:
            weights, means = np.repeat(shares[:, None], players, axis=1), shares @ values
            variances = np.einsum("d,dmg->g", shares**2, errors**2)
        means = _adding_up(means, variances, new.mean - old.mean)
        if not uncertainty:
            return Shift(means, None)
        return Shift(means, np.sqrt(self._model_variances(ends, weights) + variances))

    def _of_curves(self, new: Side, old: Side, uncertainty: bool) -> Shift:
        means, roots, moved = np.zeros(len(self._columns)), [], np.zeros(len(self._columns))
        changes = []
        for j, column in enumerate(self._columns):
            (a, in_new), (b, in_old) = (
                _condensed(column, side.cells[j], _EXACT_VALUES) for side in (new, old)
            )
            cells, places = np.unique(np.concatenate([a, b]), return_inverse=True)
            change = np.bincount(places, np.concatenate([in_new, -in_old])).astype(float)
            rows = self._along(j, cells)[None]
            found = self._output.combine(rows, change[None], uncertainty=uncertainty)
            curve = found.outputs[0, 0]
            means[j] = change @ (curve - curve[0])
            moved[j] = np.abs(change) @ np.abs(curve - np.median(curve))
            roots += [] if found.root is None else [found.root[0, 0]]
            changes.append((cells, change))
        means = _adding_up(self._groups.sum(means), self._groups.sum(moved), new.mean - old.mean)
        if not roots:
            return Shift(means, self._errors_by_group(changes) if uncertainty else None)
        root = self._groups.sum(np.array(roots), axis=0)
        return Shift(means, np.linalg.norm(root, axis=1), root)

    def _errors_by_group(self, changes: list[tuple[Floats, Floats]]) -> Floats:
        """Return standard errors without roots, given each column's cells and changes of share."""
        errors = np.empty(len(self._groups))
        for g in range(len(errors)):
            members = np.flatnonzero(self._groups.owner == g).tolist()
            rows = np.vstack([self._along(j, changes[j][0]) for j in members])
            weights = np.concatenate([changes[j][1] for j in members])
            std = self._output.combine(rows[None], weights[None]).std
            assert std is not None
            errors[g] = std.item()
        return errors

    def _along(self, column: int, cells: Floats) -> Floats:
        """Return the anchor with each of these cells in one column."""
        rows = np.tile(self._anchor, (len(cells), 1))
        rows[:, column] = cells
        return rows

    def _shapley_values(self, ends: Floats, sampled: bool) -> tuple[Floats, Floats]:
        """Return each pair's values (pairs, players), and the `errors` of their plan."""
        players, each = len(self._groups), _POINTS // len(ends)
        plan: ExactPlan | PairedPlan
        if players <= MOST_EXACT_PLAYERS and 2**players <= each:
            plan = every_coalition(players)
        else:
            orders = 1 if sampled else int(np.clip(each // (2 * players), 2, _MOST_ORDERS))
            plan = paired_orders(players, orders, len(ends))
        outputs = self._output.at(Points(ends[None], plan.masks[:, :, self._groups.owner]))
        moved = self._groups.sum(np.where(same_cells(ends[:, 0], ends[:, 1]), 0.0, 1.0)) > 0
        return plan.values(outputs)[0] * moved, plan.errors(outputs)[0] * moved[:, None]

    def _corrected(
        self, new: Side, old: Side, ends: Floats, values: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the sampled pairs' weights, and the estimates with their sampling variances."""
        count, columns = len(ends), len(self._columns)
        sample, whole = np.zeros((2, count, columns)), np.zeros((2, columns))
        grids = [
            np.union1d(*(_condensed(c, side.cells[j], _CURVE_VALUES)[0] for side in (new, old)))
            for j, c in enumerate(self._columns)
        ]
        found = self._output(np.vstack([self._along(j, grid) for j, grid in enumerate(grids)]))
        curves = np.split(found, np.cumsum([len(grid) for grid in grids])[:-1])
        for j, (grid, curve) in enumerate(zip(grids, curves, strict=True)):
            effect = np.nan_to_num(curve - curve[0], posinf=0, neginf=0)
            # The rank serves where the curve through the anchor happens to be flat.
            for k, heights in enumerate((effect, np.linspace(0, 1, len(grid)))):
                sample[k, :, j] = np.diff(_interpolated(ends[:, :, j], grid, heights))[:, 0]
                a, b = (_interpolated(np.sort(s.cells[j]), grid, heights) for s in (new, old))
                whole[k, j] = a.mean() - b.mean()
        sample, whole = self._groups.sum(sample), self._groups.sum(whole)
        weights, (means, variances) = np.empty(values.shape), np.empty((2, values.shape[1]))
        for g, own in enumerate(values.T):
            controls, known = sample[:, :, g].T, whole[:, g]
            centred = controls - controls.mean(axis=0)
            units = np.hypot(centred.std(axis=0), known - controls.mean(axis=0))
            units[units == 0] = 1
            # The ridge keeps a control that the sample hardly shows from being extrapolated.
            scaled = centred / units
            solver = np.linalg.solve(scaled.T @ scaled + np.eye(2), scaled.T)
            weights[:, g] = 1 / count + (known - controls.mean(axis=0)) / units @ solver
            rest = own - controls[:, 0]
            means[g] = known[0] + weights[:, g] @ rest
            variances[g] = np.var(rest - scaled @ (solver @ rest)) * np.sum(weights[:, g] ** 2)
        return weights, means, variances

    def _model_variances(self, ends: Floats, weights: Floats) -> Floats:
        """Return the model's variance of each part, from one order and its reverse in each draw."""
        copies = -(-_FEWEST_PAIRS // len(ends))
        ends, weights = np.repeat(ends, copies, axis=0), np.repeat(weights, copies, axis=0)
        players, owner = len(self._groups), self._groups.owner
        places = np.random.default_rng(0).random((len(ends), players))
        signs, variances = np.array([-0.5, 0.5, -0.5, 0.5]) * len(ends) / copies, np.zeros(players)
        for g in range(players):
            if same_cells(ends[:, 0, owner == g], ends[:, 1, owner == g]).all():
                continue
            report_progress(f"estimating the error of column {g + 1:,} of {players:,}")
            own = places[:, [g]]
            masks = np.stack([places < own, places <= own, places > own, places >= own], axis=1)
            points = Points(ends[None], masks[:, :, owner])
            std = self._output.combine(points, weights[:, g, None, None] * signs).std
            assert std is not None
            variances[g] = std.item() ** 2
        return variances


def same_cells(a: Floats, b: Floats) -> Bools:
    """Mark the equal cells. Two missing values are equal."""
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _condensed(column: Column, cells: Cells, most: int) -> tuple[Floats, Floats]:
    """Return a column's distinct values and their shares of the rows.

    If a number has over `most` values, runs of them are replaced by their means. The runs are
    shortest in the tails, where the values are furthest apart.
    """
    values, counts = np.unique(np.asarray(cells, dtype=float), return_counts=True)
    known = len(values) - int(np.isnan(values[-1]))
    if known > most and not isinstance(column, Categorical):
        starts = (known * np.sin(np.arange(most) * np.pi / (2 * most)) ** 2).astype(int)
        starts = np.unique([*starts, known - 1, len(values) - 1])
        above = (values - np.repeat(values[starts], np.diff(starts, append=len(values)))) * counts
        counts = np.add.reduceat(counts, starts)
        values = values[starts] + np.add.reduceat(above, starts) / counts
    return values, counts / len(cells)


def _interpolated(cells: Cells, grid: Floats, heights: Floats) -> Floats:
    """Interpolate a curve. If there are missing values, their height is the last."""
    known = ~np.isnan(grid)
    found = np.interp(cells, grid[known], heights[known]) if known.any() else 0.0
    return np.where(np.isnan(cells), heights[-1], found)


def _adding_up(means: Floats, doubts: Floats, total: float) -> Floats:
    """Share what the means lack of the total, in proportion to the doubts or else to the means."""
    for shares in (doubts, np.abs(means)):
        if shares.sum() > 0:
            return means + (total - means.sum()) * shares / shares.sum() + 0.0
    return means + 0.0
