"""GPX over the whole table: what matters, how the weights vary, and whether a line would do."""

from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV

from glassfit.core.explanation import interval_factor
from glassfit.core.summary import Block, Grid, Intervals, Note
from glassfit.errors import counted
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.queries import ask_weights
from glassfit.models.gp.search_space import is_straight
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import paired_difference
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import PlainTerms

_MOST_ROWS, _MOST_COLUMNS, _BINS = 1_000, 25, 12
# A column is named as a partner if its effect through this weight is this part of the target's
# deviation, and it accounts for this part of the weight's variance.
_NOTABLE_EFFECT, _NOTABLE_SHARE = 0.03, 0.1


def overview(state: GPState, output: str) -> list[Block]:
    """Describe the weights over the training rows, or a sample of them."""
    features, posterior = state.features, state.posterior
    values = state.values[np.random.default_rng(0).permutation(len(state.y))[:_MOST_ROWS]]
    forms, multipliers = features.forms(values), features.multipliers(values)
    weighted = np.flatnonzero(features.weighted)
    weights = state.spread * state.ask(partial(ask_weights, weighted), values).means
    contributions = weights * multipliers[:, weighted]
    importance = np.abs(contributions - np.median(contributions, axis=0)).mean(axis=0)
    ranked = np.argsort(-importance, kind="stable")[:_MOST_COLUMNS]
    candidates = [
        *weighted[ranked],
        *np.flatnonzero(features.in_kernel & ~features.weighted)[:_MOST_COLUMNS],
    ]
    bins = {j: _binned(features.columns[j], values[:, j]) for j in candidates}
    least_effect = _NOTABLE_EFFECT * state.spread * state.y.std()

    rows, effects, straight = [], [], is_straight(state.optimum.hyper)
    for k, j in zip(ranked, weighted[ranked], strict=True):
        column, known = features.columns[j], np.flatnonzero(~np.isnan(values[:, j]))
        partner = _partner(weights[:, k], multipliers[:, j], j, bins, least_effect)
        figures: list[str | float] = [""] * 4
        if isinstance(column, Numeric) and len(known):
            average = weights[known, k].mean()
            variance = posterior.variance_of_average(
                forms.take(known), features.parts(np.array([j]))[0]
            )
            reach = interval_factor(0.95) * state.error_unit * np.sqrt(variance)
            figures = [
                average,
                average - reach,
                average + reach,
                0.0 if straight else weights[known, k].std(),
            ]
            effects.append((str(column.name), np.array(figures[:3]) * values[known, j].std()))
        name = "" if partner is None else str(features.columns[partner].name)
        rows.append((str(column.name), importance[k], *figures, name))

    header = ("column", "importance", "average weight", "95% from", "to", "varies by", "most with")
    rest = len(weighted) - len(ranked)
    blocks: list[Block] = [
        Grid(
            f"Weights for {output} over {counted(len(values), 'training row')}", header, tuple(rows)
        ),
        Note(
            "Importance is a contribution's mean distance from its median. A weight is the change "
            f"in {output} for each unit of the column, or each day, measured from the reference. "
            "It varies from row to row by the standard deviation shown, with the column's own "
            "value and most with the other column named, if any."
            + (f" Less important, and not listed: {counted(rest, 'column')}." if rest else "")
        ),
    ]
    if state.is_local and effects:
        blocks.append(
            Note(
                f"The intervals of the average weights are those that {len(posterior.alpha):,} of "
                "the rows would give alone, so they are on the wide side."
            )
        )
    if straight:
        blocks.append(
            Note(
                "The rows show no sign that the weights vary, so each column has one weight for "
                "all rows, and the error bars take that as given."
            )
        )
    if effects:
        labels, bounds = zip(*effects, strict=True)
        quantity = "average weight × the column's standard deviation"
        blocks.append(
            Intervals(
                "weights", "Average weights on one scale", quantity, labels, *np.array(bounds).T
            )
        )
    return blocks


def _binned(column: Column, cells: Floats) -> Ints:
    if isinstance(column, Numeric) and not np.isnan(cells).all():
        edges = np.nanquantile(cells, np.linspace(0, 1, _BINS + 1), method="lower")
        cells = np.searchsorted(edges, cells).astype(float)  # gaps sort last, into their own bin
    return np.unique(cells, return_inverse=True)[1]


def _partner(
    weights: Floats, multipliers: Floats, own: int, bins: dict[int, Ints], least_effect: float
) -> int | None:
    """Return the other column that best accounts for the weights, beyond the column's own value.

    Rows count by how much their weight matters, the square of what it multiplies.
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


def line_verdict(state: GPState) -> str:
    """Compare leave-one-out errors with those of a linear model on the same rows."""
    rows = slice(len(state.left_out))
    design = PlainTerms(state.features.columns).design(state.values[rows].copy())
    design -= design.mean(axis=0)
    design /= np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), 1)
    ridge = RidgeCV(np.logspace(-4, 4, 17), store_cv_results=True).fit(design, state.y[rows])
    line = state.spread**2 * ridge.cv_results_[:, ridge.cv_results_.mean(axis=0).argmin()]
    own = state.left_out_losses()
    line, own = line[~np.isnan(own)], own[~np.isnan(own)]
    errors = (
        f"its leave-one-out RMSE is {format_number(np.sqrt(line.mean()))}, against "
        f"{format_number(np.sqrt(own.mean()))} for this model."
    )
    if paired_difference(line, own, root=True).ties:
        return f"A straight line does as well, and is simpler to explain: {errors}"
    return f"A straight line does worse: {errors}"
