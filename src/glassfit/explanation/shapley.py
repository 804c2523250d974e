"""Shapley values of any model's output, from a reference row or averaged over a table of them.

A Shapley value is a linear combination of the output at rows that mix the explained row with a
reference row, so the model's covariance gives its standard error. Where orders or reference rows
are sampled, the variance from that sampling is added.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glassfit.core.breakdown import Breakdown, Uncertainty
from glassfit.core.column_groups import ColumnGroups
from glassfit.core.model_output import ModelOutput
from glassfit.core.surface import Points
from glassfit.errors import GlassfitError, counted, warn
from glassfit.explanation.coalitions import (
    MOST_EXACT_PLAYERS,
    ExactPlan,
    PairedPlan,
    every_coalition,
    one_at_a_time,
    paired_orders,
)
from glassfit.explanation.row_matching import matching_orders, sorted_order, spread_sample
from glassfit.explanation.table_shift import Shift, Side, TableShift, same_cells
from glassfit.numerics.arrays import Floats
from glassfit.numerics.progress import report_progress
from glassfit.tables.schema import Schema, batches

_MOST_REFERENCES, _SAMPLED_REFERENCES = 256, 128
# The pairs of orders for each explained row, and the most points that they may take.
_PAIRS, _FEWEST_PAIRS, _MOST_POINTS = 16, 2, 2_048
_CELLS_AT_ONCE = 8_000_000
_ROUNDING = 16 * np.finfo(float).eps


class ShapleyExplainer:
    """Explains batches of coded rows. `output_of` gives the output for a class's position."""

    def __init__(
        self,
        output_of: Callable[[int | None], ModelOutput],
        schema: Schema,
        groups: ColumnGroups,
        references: Floats,
        uncertainty: Uncertainty,
    ) -> None:
        self._output_of, self._schema = output_of, schema
        self._groups, self._references, self._uncertainty = groups, references, uncertainty
        self._games: dict[int | None, _Game] = {}

    def _game(self, position: int | None) -> "_Game":
        if position not in self._games:
            output, schema = self._output_of(position), self._schema
            if output.target_class not in self._games:
                game = _Game(output, schema, self._groups, self._references, self._uncertainty)
                self._games[output.target_class] = game
            self._games[position] = self._games[output.target_class]
        return self._games[position]

    def breakdown(self, position: int | None, values: Floats) -> Breakdown:
        """Explain some coded rows, for one class if the model has classes."""
        return self._game(position).breakdown(values)

    def method(self, position: int | None) -> str:
        """Describe how the values are computed, which is the same for every class."""
        game, count = self._game(position), len(self._references)
        text = (
            "The contributions are Shapley values, computed from the model's outputs after the "
            "fit. The columns change from their reference values to the row's, one at a time, and "
            "each is credited with the change in the output, averaged over "
        )
        if isinstance(game.plan, ExactPlan):
            text += "all the orders of the columns."
        else:
            text += (
                f"{counted(game.plan.before.shape[1], 'random order')} of the columns, each also "
                "reversed. That is exact for interactions of two columns, and approximate for "
                "interactions of more."
            )
        if count > 1:
            text += f" The values are averaged over {count:,} reference rows"
            exact = not game.sampled or self._output_of(position).additive
            text += "." if exact else f", through a sample of {_SAMPLED_REFERENCES}."
        return text


class _Game:
    """The Shapley values of one output.

    A large table of references is reached through a central row, the anchor. The values of the
    anchor itself are found once, from the whole table. The sample of references then only has to
    say how another row's values differ from the anchor's. For an additive output, the anchor is
    all the sample that is needed, provided that its errors have a `root` to add to the table's.
    """

    def __init__(
        self,
        output: ModelOutput,
        schema: Schema,
        groups: ColumnGroups,
        references: Floats,
        uncertainty: Uncertainty,
    ) -> None:
        self._output, self._groups = output, groups
        self._uncertainty = uncertainty if output.has_errors else "none"
        whole = Side.of(output, list(references.T))
        if not np.isfinite(whole.mean):
            which = "the reference row" if len(references) == 1 else "some of the reference rows"
            raise GlassfitError(f"The model has no finite output for {which}.", "reference")
        self._base, self._draws = whole.mean, references[sorted_order(whole.cells)]
        self._shift: Shift | None = None
        with_errors = self._uncertainty != "none"
        by_anchor = output.additive and len(references) > 1
        if by_anchor and with_errors:
            by_anchor = output.combine(references[None, :1], np.ones((1, 1))).root is not None
        self.sampled = len(references) > _MOST_REFERENCES and not by_anchor
        if self.sampled or by_anchor:
            anchor = np.sort(references, axis=0)[(len(references) - 1) // 2]
            if not np.isfinite(output(anchor)):
                anchor = self._draws[len(references) // 2]
            self._draws = anchor[None]
            self._shift = TableShift(output, schema.columns, groups, anchor).between(
                Side.of(output, list(anchor[:, None])),
                whole,
                by_anchor and with_errors,
            )
        if self.sampled and output.additive:
            # Only the errors use this sample, and they depend on each column's own distribution.
            shares = (np.arange(_MOST_REFERENCES) + 0.5) / _MOST_REFERENCES
            self._draws = np.sort(references, axis=0)[(shares * len(references)).astype(int)]
        elif self.sampled:
            order = matching_orders(whole.cells, list(anchor[:, None]))[0]
            self._draws = references[order[spread_sample(_SAMPLED_REFERENCES, len(order))]]
        self.plan, self._error_plan = self._plans()
        if self.sampled:
            self._at_anchor = self.plan.values(self._outputs(anchor[None]))

    def _plans(self) -> tuple[ExactPlan | PairedPlan, ExactPlan | PairedPlan]:
        """Return the plan of the values, and that of their standard errors."""
        players, draws, output = len(self._groups), len(self._draws), self._output
        plan: ExactPlan | PairedPlan
        affordable = _MOST_POINTS // (2 * players * draws)
        if output.additive:
            plan = one_at_a_time(players)
        elif players <= MOST_EXACT_PLAYERS and not (self.sampled and players > 3):
            plan = every_coalition(players)
        else:
            # A costly model's pairs fall gradually, so that accuracy has no step after 10 columns.
            share = (MOST_EXACT_PLAYERS / (players - 1)) ** 3 if output.costly else 1
            wanted = min(round(_PAIRS * share), affordable)
            pairs = 1 if self.sampled else max(_FEWEST_PAIRS, wanted)
            plan = paired_orders(players, pairs, draws)
        if output.costly and draws > 1 and draws * plan.masks.shape[1] > _MOST_POINTS:
            # A Gaussian process's variance can cover only so many points, so spend them on more
            # reference rows and fewer orders.
            return plan, paired_orders(players, max(1, affordable), draws)
        return plan, plan

    def _points(self, values: Floats, plan: ExactPlan | PairedPlan) -> Points:
        ends = np.stack(np.broadcast_arrays(self._draws, values[:, None]), axis=2)
        plain = self._output.scale == self._output.own and len(self._groups) == values.shape[1]
        return Points(ends, plan.masks[:, :, self._groups.owner], for_shapley=plain)

    def _outputs(self, values: Floats) -> Floats:
        return self._output.at(self._points(values, self.plan))

    def breakdown(self, values: Floats) -> Breakdown:
        """Explain some coded rows."""
        count, players, full = len(values), len(self._groups), self._uncertainty == "covariance"
        outputs, means = np.empty(count), np.empty((count, players))
        variances = np.empty((count, players, players) if full else (count, players))
        cells = len(self._draws) * self.plan.masks.shape[1] * values.shape[1]
        for rows in batches(count, _CELLS_AT_ONCE // cells + 1):
            if rows.start:
                report_progress(f"explaining row {rows.start:,} of a batch of {count:,}")
            with np.errstate(invalid="ignore"):  # a row without an output has no contributions
                outputs[rows], means[rows], variances[rows] = self._estimate(values[rows], full)
        if lost := int(np.sum(~np.isfinite(means).all(axis=1) & ~np.isnan(outputs))):
            warn(
                f"The Shapley values of {counted(lost, 'row')} are NaN, because the output is not "
                "finite when some of their values are mixed with the reference's."
            )
        result = Breakdown(outputs, np.full(count, self._base), means)
        if self._uncertainty == "none":
            return result
        std = np.sqrt(np.maximum(np.einsum("rgg->rg", variances) if full else variances, 0))
        covariance = variances if full else None
        return replace(result, contributions_std=std, contributions_covariance=covariance)

    def _estimate(self, values: Floats, full: bool) -> tuple[Floats, Floats, Floats | float]:
        """Return the rows' outputs, their Shapley values, and the variances or covariances."""
        plan, shift, found = self.plan, self._shift, None
        if self._uncertainty != "none":
            points, weights = self._points(values, self._error_plan), self._error_plan.weights
            found = self._output.combine(points, weights, covariance=full)
        outputs = found.outputs if found and plan is self._error_plan else self._outputs(values)
        each, draws = plan.values(outputs), len(self._draws)
        if self.sampled:
            each -= self._at_anchor
        differs = ~same_cells(values[:, None], self._draws).all(axis=1)
        moved = self._groups.sum(np.asarray(differs, dtype=float)) > 0
        means = each.mean(axis=1)
        noise = _ROUNDING * np.abs(outputs).max(axis=(1, 2))[:, None]
        means[(np.abs(means) < noise) | (~moved & np.isfinite(means))] = 0
        means += 0.0 if shift is None else shift.means
        if found is None or found.std is None:
            return outputs[:, 0, -1], means, 0.0
        if shift and shift.root is not None and found.root is not None:
            return outputs[:, 0, -1], means, _products((found.root + shift.root).mT, full)
        if self.sampled:
            errors = (each - each.mean(axis=1, keepdims=True)) / np.sqrt(draws * (draws - 1))
        else:
            errors = plan.errors(outputs).reshape(len(values), -1, len(self._groups)) / draws
        variances = found.std**2 if found.covariance is None else found.covariance
        kept = moved[:, :, None] & moved[:, None, :] if full else moved
        return outputs[:, 0, -1], means, np.where(kept, variances + _products(errors, full), 0)


def _products(errors: Floats, full: bool) -> Floats:
    """Add up the squares, or if `full` the outer products, of errors (rows, terms, players)."""
    return errors.mT @ errors if full else np.einsum("rtg,rtg->rg", errors, errors)
