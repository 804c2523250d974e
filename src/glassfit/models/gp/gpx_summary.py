"""The summary of a GPX model: important columns, average weights, and a linear baseline."""

from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV

from glassfit.core.explanation import interval_factor
from glassfit.core.summary import Block, Grid, Intervals, Note
from glassfit.errors import counted
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.queries import weight_moments
from glassfit.models.gp.search_space import is_linear
from glassfit.models.gp.target_features import linear_design
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import paired_difference
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.formatting import format_number

_MOST_ROWS, _MOST_COLUMNS, _BINS = 1_000, 25, 12
# An interaction is named if its effect is at least this share of the target's standard deviation,
# and it accounts for at least this share of the weight's variance.
_NOTABLE_EFFECT, _NOTABLE_SHARE = 0.03, 0.1


def overview(state: GPState, output: str) -> list[Block]:
    """Describe the weights over the training rows, or a sample of them."""
    features, posterior = state.features, state.posterior
    values = state.values[np.random.default_rng(0).permutation(len(state.y))[:_MOST_ROWS]]
    forms, multipliers = features.trend_forms(values), features.multipliers(values)
    weighted = np.flatnonzero(features.weighted)
    weights = state.spread * state.query(partial(weight_moments, weighted), values).means
    contributions = weights * multipliers[:, weighted]
    weights -= state.spread * features.cycle_weights(values, state.global_weights)[:, weighted]
    importance = np.abs(contributions - np.median(contributions, axis=0)).mean(axis=0)
    ranked = np.argsort(-importance, kind="stable")[:_MOST_COLUMNS]
    candidates = [
        *weighted[ranked],
        *np.flatnonzero(features.in_kernel & ~features.weighted)[:_MOST_COLUMNS],
    ]
    bins = {j: _binned(features.columns[j], values[:, j]) for j in candidates}
    bins |= {e.column: _quantile_bins(e(values[:, e.column])[:, 0]) for e in features.levels}
    least_effect = _NOTABLE_EFFECT * state.spread * state.y.std()

    rows, effects, linear = [], [], is_linear(state.optimum.hyper)
    for k, j in zip(ranked, weighted[ranked], strict=True):
        column, known = features.columns[j], np.flatnonzero(~np.isnan(values[:, j]))
        other = _strongest_interaction(weights[:, k], multipliers[:, j], j, bins, least_effect)
        figures: list[str | float] = [""] * 4
        if isinstance(column, Numeric) and len(known):
            average = weights[known, k].mean()
            variance = posterior.variance_of_average(
                forms.take(known), features.parts(np.array([j]))[0]
            )
            reach = interval_factor(0.95) * state.error_scale * np.sqrt(variance)
            figures = [
                average,
                average - reach,
                average + reach,
                0.0 if linear else weights[known, k].std(),
            ]
            effects.append((str(column.name), np.array(figures[:3]) * values[known, j].std()))
        name = "" if other is None else str(features.columns[other].name)
        rows.append((str(column.name), importance[k], *figures, name))

    header = ("column", "importance", "average weight", "95% from", "to", "varies by", "most with")
    rest = len(weighted) - len(ranked)
    blocks: list[Block] = [
        Grid(
            f"Weights for {output} over {counted(len(values), 'training row')}", header, tuple(rows)
        ),
        Note(
            "Importance is the mean absolute deviation of a column's contributions from their "
            f"median. A weight is the change in {output} per unit of the column (per day for a "
            "date), measured from the reference row. 'Varies by' is the standard deviation of the "
            "weight across rows. A weight can depend on the column's own value and on other "
            "columns, and 'most with' names the strongest such interaction, if there is one."
            + (f" The table omits {counted(rest, 'less important column')}." if rest else "")
        ),
    ]
    if state.is_local and effects:
        blocks.append(
            Note(
                f"The intervals of the average weights are computed from {len(posterior.alpha):,} "
                "of the rows, so they are wider than they need to be."
            )
        )
    if linear:
        blocks.append(
            Note(
                "The rows show no sign that the weights vary, so each column has one weight for "
                "all rows, and the error bars assume that this is true."
            )
        )
    if effects:
        labels, bounds = zip(*effects, strict=True)
        quantity = "average weight × the column's standard deviation"
        blocks.append(
            Intervals(
                "weights", "Standardised average weights", quantity, labels, *np.array(bounds).T
            )
        )
    return blocks


def _binned(column: Column, cells: Floats) -> Ints:
    if isinstance(column, Numeric) and not np.isnan(cells).all():
        return _quantile_bins(cells)
    return np.unique(cells, return_inverse=True)[1]


def _quantile_bins(cells: Floats) -> Ints:
    edges = np.nanquantile(cells, np.linspace(0, 1, _BINS + 1), method="lower")
    return np.searchsorted(edges, cells)  # missing values get the last bin


def _strongest_interaction(
    weights: Floats, multipliers: Floats, own: int, bins: dict[int, Ints], least_effect: float
) -> int | None:
    """Return the other column that best explains the weights, after the column's own value.

    Each row is weighted by the square of what its weight multiplies.
    """
    mass = multipliers**2
    if not mass.any():
        return None

    def fitted(target: Floats, labels: Ints) -> Floats:
        totals = np.bincount(labels, mass)
        return (np.bincount(labels, mass * target) / np.where(totals > 0, totals, 1))[labels]

    rest = weights - fitted(weights, bins[own])
    gains = {j: np.mean(mass * fitted(rest, labels) ** 2) for j, labels in bins.items() if j != own}
    best = max(gains, key=gains.__getitem__, default=None)
    # Means over bins account for some variance by chance, the more so if few rows matter.
    chance = 2 * _BINS * np.sum(mass**2) / np.sum(mass) ** 2
    floor = max(least_effect**2, (_NOTABLE_SHARE + chance) * np.mean(mass * rest**2))
    return best if best is not None and gains[best] > floor else None


def compare_with_linear_model(state: GPState) -> str:
    """Compare leave-one-out errors with those of a linear model on the same rows."""
    rows = slice(len(state.left_out))
    design = linear_design(state.features, state.values[rows])
    design -= design.mean(axis=0)
    design /= np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), 1)
    ridge = RidgeCV(np.logspace(-4, 4, 17), store_cv_results=True).fit(design, state.y[rows])
    line = state.spread**2 * ridge.cv_results_[:, ridge.cv_results_.mean(axis=0).argmin()]
    own = state.leave_one_out_losses()
    line, own = line[~np.isnan(own)], own[~np.isnan(own)]
    errors = (
        f"its leave-one-out RMSE is {format_number(np.sqrt(line.mean()))}, against "
        f"{format_number(np.sqrt(own.mean()))} for this model."
    )
    if paired_difference(line, own, root=True).ties:
        return f"A linear model does as well, and is simpler to explain: {errors}"
    return f"A linear model does worse: {errors}"
