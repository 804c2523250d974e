"""Average a Gaussian process with boosted trees, in the share that held-out rows favour."""

from collections.abc import Callable

import numpy as np

from glassfit.core.folds import Folds
from glassfit.models.gp.boosting import Boosted, fit_trees
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.oblivious_trees import Trees
from glassfit.models.gp.queries import Moments
from glassfit.models.gp.sites import LatentTarget
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.schema import batches

FEWEST_ROWS, MOST_ROWS, MOST_FUNCTIONS, _FOLDS = 300, 50_000, 10, 4
_SHARES = np.arange(9) / 10
# The gain in held-out log likelihood for which trees are worth their complexity.
_WORTHWHILE_GAIN = 3.0
# By how much the comparison favours the process, in log likelihood for each hyperparameter.
# The correction stops at a share beyond which the trees must prove themselves.
_OPTIMISM, _EVEN_SHARE = 3.5, 0.6
# Trees whose held-out log likelihood per row is this far below the process's are given up early.
_HOPELESS_LOSS = 0.5
_BATCH_ROWS = 128


def boost(
    features: FeatureMap,
    values: Floats,
    target: LatentTarget,
    groups: Ints | None,
    useful: Bools,
    give_up: Callable[[Floats], bool],
) -> Boosted | None:
    """Fit trees to the first rows and the `useful` columns, if there are any."""
    rows, owner = slice(MOST_ROWS), features.layouts[1].owner
    values, target, kept = values[rows], target.take(rows), useful[owner]
    local = features.for_trees.inputs(values).local * kept
    if groups is None:
        folds = Folds.random(values, target.y, _FOLDS)
    else:
        folds = Folds.by_group(np.unique(groups[rows], return_inverse=True)[1], _FOLDS)
    if not (local.any() and len(folds)):
        return None
    return fit_trees(
        local,
        owner,
        target.expand,
        target.weights,
        len(target.centre),
        folds,
        give_up,
        features.local_signs,
    )


def choose_share(target: LatentTarget, own: Floats, trees: Floats, determined: float) -> float:
    """Return the trees' share, from both models' held-out values for the rows of `target`.

    The process's leave-one-out values come from hyperparameters that saw those rows. The trees
    are also judged one sequence at a time, and not as an average. Both favour the process, by
    an amount that grows with the number of `determined` hyperparameters.
    """
    losses = [len(target) * target.loss(own + share * (trees - own)) for share in _SHARES]
    gains = losses[0] - np.array(losses) + _OPTIMISM * determined * np.minimum(_SHARES, _EVEN_SHARE)
    return float(_SHARES[gains.argmax()]) if gains.max() > _WORTHWHILE_GAIN else 0.0


def is_hopeless(target: LatentTarget, own: Floats, trees: Floats) -> bool:
    """Return whether the trees' held-out values are far worse than the process's."""
    first = target.take(slice(trees.shape[1]))
    return first.loss(trees) - first.loss(own[:, : len(first)]) > _HOPELESS_LOSS


def blend(own: Moments, trees: Floats, share: float) -> Moments:
    """Move the posterior means toward the trees' values.

    The trees have no posterior. So the variance is the average's mean squared error under the
    process's posterior: the process's own variance, plus the square of the move.
    """
    move = share * (trees - own.means)
    if own.variances is None:
        return Moments(own.means + move, None)
    square = move**2 if own.variances.ndim == 2 else move[:, :, None] * move[:, None, :]
    return Moments(own.means + move, own.variances + square)


def tree_outputs(trees: Trees, features: FeatureMap, values: Floats) -> Floats:
    """Return the sum of the trees for coded rows."""
    inputs, cuts = features.for_trees.inputs, batches(max(1, len(values)), _BATCH_ROWS)
    return np.concatenate([trees.predict(inputs(values[rows]).local) for rows in cuts])


def tree_weights(trees: Trees, features: FeatureMap, values: Floats) -> Floats:
    """Return each column's Shapley value, divided by value − reference for a number."""
    inputs, numbers = features.for_trees.inputs, features.numbers
    assert features.scales is not None

    def contributions(rows: Floats) -> Floats:
        cuts = batches(max(1, len(rows)), _BATCH_ROWS)
        return np.vstack([trees.contributions(inputs(rows[c]).local, rows.shape[1]) for c in cuts])

    multipliers, step = features.multipliers(values), np.zeros(values.shape[1])
    step[numbers] = 1e-7 * features.scales.spread
    # At the reference value itself, the weight is the secant from just below it to just above.
    near = (np.abs(multipliers) < step) & ~np.isnan(values)
    weights, some = contributions(values) / np.where(near, 1, multipliers), near.any(axis=1)
    if not some.any():
        return weights
    ends = [np.where(near, features.reference + s * step, values)[some] for s in (1, -1)]
    rise, run = contributions(ends[0]) - contributions(ends[1]), ends[0] - ends[1]
    weights[near] = rise[near[some]] / np.where(run > 0, run, np.inf)[near[some]]
    return weights
