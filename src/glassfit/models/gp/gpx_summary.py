"""The summary of a GPX model: important columns, average weights, and a linear baseline."""

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from glassfit.core.explanation import interval_factor
from glassfit.core.response import FAMILY_TITLES
from glassfit.core.summary import Block, Grid, Intervals, Note
from glassfit.errors import counted, listing
from glassfit.models.gp.gp_state import GPState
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
# A linear model is called better if its RMSE is lower by this share.
_CLEAR_GAIN = 0.02
_MOSTLY = 0.8
_PENALTIES, _GROUP_FOLDS = np.logspace(-4, 4, 17), 20


def overview(state: GPState, output: str, sign: float = 1.0) -> list[Block]:
    """Describe the weights over the training rows, or a sample of them, multiplied by `sign`."""
    features, posterior = state.features, state.posterior
    values = state.values[np.random.default_rng(0).permutation(len(state.y))[:_MOST_ROWS]]
    forms, multipliers = features.trend_forms(values), features.multipliers(values)
    weighted = np.flatnonzero(features.weighted)
    weights = state.spread * state.weights(weighted, values).means
    # As in `tree_blend.blend`, the distance that the trees move an estimate adds to its error.
    moves = np.zeros_like(weights)
    if state.trees is not None:
        moves = weights / state.spread - state.changed(trees=None).weights(weighted, values).means
    contributions = weights * multipliers[:, weighted]
    cycles = features.cycle_weights(values, state.global_weights)[:, weighted]
    weights -= state.spread * (1 - state.tree_share) * cycles
    importance = np.abs(contributions - np.median(contributions, axis=0)).mean(axis=0)
    ranked = np.argsort(-importance, kind="stable")[:_MOST_COLUMNS]
    candidates = [
        *weighted[ranked],
        *np.flatnonzero(features.in_kernel & ~features.weighted)[:_MOST_COLUMNS],
    ]
    bins = {j: _binned(features.columns[j], values[:, j]) for j in candidates}
    bins |= {e.column: _quantile_bins(e(values[:, e.column])[:, 0]) for e in features.levels}
    # Sites are much noisier than the output, so under other likelihoods they cannot set the scale.
    varying = (
        contributions.sum(axis=1) if state.relative_noise is not None else state.spread * state.y
    )
    least_effect = _NOTABLE_EFFECT * varying.std()

    rows, effects, sparse, linear = [], [], [], is_linear(state.optimum.hyper)
    for k, j in zip(ranked, weighted[ranked], strict=True):
        column, known = features.columns[j], ~np.isnan(values[:, j])
        # A weight at the reference value multiplies zero, so it says little about the column.
        differs = known & ((multipliers[:, j] != 0) | (features.scales is None))
        if differs.sum() < _MOSTLY * known.sum() and not state.switched_off[j]:
            known = differs
            sparse.append(column.name)
        other = _strongest_interaction(weights[:, k], multipliers[:, j], j, bins, least_effect)
        figures: list[str | float] = [""] * 4
        if isinstance(column, Numeric) and state.switched_off[j]:
            figures = [0.0, "", "", 0.0]
        elif isinstance(column, Numeric) and known.any():
            average = sign * weights[known, k].mean()
            variance = posterior.variance_of_average(
                forms.take(np.flatnonzero(known)), features.parts(np.array([j]))[0]
            )
            variance += np.mean(moves[known, k]) ** 2
            reach = interval_factor(0.95) * state.error_scale * np.sqrt(variance)
            figures = [
                average,
                average - reach,
                average + reach,
                0.0 if linear else weights[known, k].std(),
            ]
            effects.append((str(column.name), np.array(figures[:3]) * np.nanstd(values[:, j])))
        name = "" if other is None else str(features.columns[other].name)
        rows.append((str(column.name), importance[k], *figures, name))

    header = (
        "column",
        "importance",
        "average weight",
        "95% from",
        "to",
        "varies by",
        "interacts with",
    )
    rest = len(weighted) - len(ranked)
    blocks: list[Block] = [
        Grid(
            f"Weights for {output} over {counted(len(values), 'training row')}", header, tuple(rows)
        ),
        Note(
            "Importance is the mean absolute deviation of a column's contributions from their "
            f"median. A weight is the column's contribution to {output}, divided by the column's "
            "difference from its reference value (in days for a date). It does not predict the "
            "effect of one more unit. 'Varies by' is the standard deviation of the weight across "
            "rows. 'Interacts with' names the other column that changes the weight most, if any."
            + (
                f" For {listing(sparse)}, rows at the reference value are left out."
                if sparse
                else ""
            )
            + (f" The table omits {counted(rest, 'less important column')}." if rest else "")
        ),
    ]
    if unused := [features.columns[j].name for j in np.flatnonzero(state.switched_off)]:
        blocks.append(
            Note(
                "These columns did not help beyond the others, so their weights are switched off: "
                f"{listing(unused)}. That does not prove that they have no effect."
            )
        )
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


def fit_facts(state: GPState) -> Grid:
    """Return a regressor's held-out error, its noise, and how it was fitted."""
    hyper, distribution = state.optimum.hyper, state.distribution
    held_out = "Leave-one-out" if state.groups is None else "Leave-one-group-out"
    facts: list[tuple[str, str | float]] = [
        (f"{held_out} RMSE", float(np.sqrt(np.nanmean(state.held_out()[1]))))
    ]
    if distribution is None or distribution.noise.family == "gaussian":
        noise = state.spread * float(
            np.sqrt(hyper.noise_variance + state.posterior.prior.weight_noise.mean())
        )
        facts.append(("Noise standard deviation", noise))
    else:
        facts.append(("Dispersion", distribution.observed_dispersion))
    if distribution is not None:
        how = ", chosen by held-out loss" * distribution.chosen
        facts.insert(0, ("Family", FAMILY_TITLES[distribution.noise.family] + how))
    lengthscales = (
        "a lengthscale for each column" if len(hyper.lengthscales) > 1 else "one lengthscale"
    )
    facts += [
        *process_facts(state),
        ("Kernel", f"{state.structure.kernel}, {lengthscales}"),
        ("Solver", f"{state.solver}, {counted(state.optimum.steps, 'Newton step')}"),
        ("Log marginal likelihood", format_number(state.optimum.log_likelihood, 6)),
    ]
    return Grid("Fit", (), tuple(facts))


def process_facts(state: GPState, in_log_odds: bool = False) -> list[tuple[str, str | float]]:
    """Return the size of the random effect and the share of the trees, if the model has them.

    A process that was fitted `in_log_odds` has a spread that only shrinks its predictions.
    """
    facts: list[tuple[str, str | float]] = []
    if state.groups is not None:
        unit = 1.0 if in_log_odds else state.spread
        deviation = unit * float(np.sqrt(state.optimum.hyper.group_variance.sum()))
        facts.append(("Standard deviation between groups (link scale)", deviation))
    if state.trees is not None:
        facts.append(("Share of boosted trees in the weights", f"{state.tree_share:.0%}"))
    return facts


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
    """Compare held-out errors with a linear model's, holding out the same rows or groups."""
    y, own = state.held_out()
    weights = None if state.distribution is None else state.distribution.weights
    design = linear_design(state.features, state.values[: len(y)])
    design -= design.mean(axis=0)
    design /= np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), 1)
    known, groups = ~np.isnan(own), None
    if state.groups is None:
        ridge = RidgeCV(_PENALTIES, store_cv_results=True).fit(design, y - y.mean(), weights)
        squares, held_out = ridge.cv_results_, "leave-one-out RMSE"
    else:
        groups = np.unique(state.groups[: len(y)], return_inverse=True)[1]
        squares, held_out = _errors_by_group(design, y, weights, groups), "RMSE on held-out groups"
        groups = groups[known]
    line, own = squares[known, squares.mean(axis=0).argmin()], own[known]
    errors = (
        f"its {held_out} is {format_number(np.sqrt(line.mean()))}, against "
        f"{format_number(np.sqrt(own.mean()))} for this model."
    )
    return f"A linear model {_verdict(line, own, groups)}: {errors}"


def _errors_by_group(design: Floats, y: Floats, weights: Floats | None, groups: Ints) -> Floats:
    """Return ridge regression's weighted squared errors on held-out groups, as rows × penalties."""
    weights = np.ones(len(y)) if weights is None else weights
    squares, folds = np.empty((len(y), len(_PENALTIES))), groups % _GROUP_FOLDS
    for fold in np.unique(folds):
        test = folds == fold
        copies = np.tile(y[~test, None], len(_PENALTIES))  # one target for each penalty
        ridge = Ridge(_PENALTIES, solver="svd").fit(design[~test], copies, weights[~test])
        squares[test] = weights[test, None] * (y[test, None] - ridge.predict(design[test])) ** 2
    return squares


def _verdict(line: Floats, own: Floats, groups: Ints | None = None) -> str:
    """Say how a linear model's squared errors compare with this model's on the same rows."""
    difference = paired_difference(line, own, root=True, groups=groups)
    chance = ", though that could be chance" * (difference.lower < 0 < difference.upper)
    if difference.estimate < -_CLEAR_GAIN * np.sqrt(own.mean()):
        return f"does better{chance}, and is simpler to explain"
    if difference.ties:
        return "does as well, and is simpler to explain"
    return f"does worse{chance}"
