"""Fit RuleFit: mine rules, follow the lasso path, and choose the penalty by cross-validation."""

from dataclasses import dataclass

import numpy as np

from glassfit.core.options import check_choice, check_count
from glassfit.core.row_intervals import RowIntervals
from glassfit.models.trees.rule_ensemble import Ensemble, LinearTerms
from glassfit.models.trees.rule_lasso import PENALTIES, lasso_path
from glassfit.models.trees.rule_mining import mine_rules
from glassfit.models.trees.tree_growing import Grower, round_targets
from glassfit.models.trees.tree_training import (
    PreparedRows,
    best_setting,
    nested_settings,
    prepare_rows,
)
from glassfit.numerics.arrays import Floats
from glassfit.numerics.conformal import Errors
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import report_progress
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

_TYPICAL_CANDIDATES = 700
_ROWS_PER_RULE = 6
# Linear terms are scaled to the standard deviation of a typical rule, so that the penalty favours
# neither kind of term.
_LINEAR_STD = 0.4
_PENALTY_PER_CONDITION = 0.05


@dataclass(frozen=True)
class RuleFitState:
    """The fitted ensemble, the number of candidate rules, and a regressor's intervals."""

    saved_name = "RuleFitState"

    ensemble: Ensemble
    rules_tried: int
    errors: Errors | None  # only in models saved by version 0.1
    intervals: RowIntervals | None = None


def fit_rulefit(
    training: Training, max_rules: int, max_conditions: int, linear: bool
) -> RuleFitState:
    """Fit RuleFit to a numeric target or to classes. The options are those of the estimators.

    Each fold mines its own rules, because rules mined from all the rows would have seen the
    held-out ones.
    """
    check_count("max_rules", max_rules)
    check_count("max_conditions", max_conditions)
    check_choice("linear", linear, (True, False))
    # For each row, the fit holds every candidate rule and a held-out score at every penalty.
    width = len(training.target.labels) if isinstance(training.target, Classes) else 1
    rows = prepare_rows(training, extra_width=_TYPICAL_CANDIDATES + len(PENALTIES) * width)
    targets = rows.targets[:, 1:] if width == 2 else rows.targets
    limits = min(max_rules, 1 + len(targets) // _ROWS_PER_RULE), min(max_conditions, len(targets))
    # The path is one ensemble, and these are the positions of its outputs at each penalty.
    outputs = np.arange(len(PENALTIES) * targets.shape[1]).reshape(len(PENALTIES), -1)

    losses, held_out = [], []
    for train, test in rows.splits():
        path, _ = _fit_path(rows, rows.values[train], targets[train], *limits, linear)
        scores, y = path.scores(rows.values[test])[:, outputs], targets[test, None]
        loss = np.logaddexp(0, scores) - y * scores if rows.has_classes else (y - scores) ** 2
        losses.append(loss.sum(axis=(0, 2)))
        held_out.append(scores)
    held_out = [s[:, k] for s, k in zip(held_out, nested_settings(losses), strict=True)]

    report_progress("fitting on all rows")
    path, candidates = _fit_path(rows, rows.values, targets, *limits, linear)
    ensemble, intervals = path.select(outputs[best_setting(losses)]), None
    if width == 1:
        ensemble, intervals = ensemble.rescaled(rows.std, rows.mean), rows.intervals(held_out)
    elif width == 2:  # The one output must be the log-odds of the user's positive class.
        ensemble = ensemble.rescaled(2.0 * rows.output_order[1] - 1)
    else:
        classes = targets[rows.folds.test_rows].argmax(axis=1)
        scale, shifts = fit_softmax(np.vstack(held_out), classes)
        ensemble = ensemble.rescaled(scale, shifts).select(rows.output_order)
    return RuleFitState(ensemble, candidates, None, intervals)


def _fit_path(
    rows: PreparedRows, values: Floats, y: Floats, max_rules: int, max_conditions: int, linear: bool
) -> tuple[Ensemble, int]:
    """Mine rules from some of the `rows`, and fit the lasso to them at each of the `PENALTIES`.

    Return an ensemble with an output for each penalty and each column of `y`, and the number of
    candidate rules.
    """
    rounded, shares = round_targets(y), rows.shares
    grower = Grower(values, rounded, shares, rows.informative)
    rules, holds = mine_rules(grower, rounded, max_conditions)
    lines = LinearTerms.learn(values, rows.informative & [linear and not s for s in shares])
    # Among rules that fit equally well, these penalties prefer the shorter, then the earlier.
    penalties = 1 + _PENALTY_PER_CONDITION * np.array([len(rule) - 1 for rule in rules])
    penalties += np.linspace(0, 0.01, len(rules))
    scales = np.concatenate([1 / penalties, _LINEAR_STD / lines.spreads])
    terms = np.vstack([holds, lines.evaluate(values).T])
    means = terms.mean(axis=1)
    terms -= means[:, None]
    terms *= scales[:, None]
    if rows.has_classes:  # Half a row of smoothing keeps the log-odds finite if a class is absent.
        y = (y * len(y) + 0.25) / (len(y) + 0.5)
    path = lasso_path(terms, y, rows.has_classes, len(rules), max_rules)
    path += path[-1:] * (len(PENALTIES) - len(path))  # A path that ends early keeps its last fit.
    coef = np.vstack([solution.coef for solution in path]) * scales
    intercepts = np.concatenate([solution.intercepts for solution in path]) - coef @ means
    effects, slopes = np.hsplit(coef, [len(rules)])
    used = np.flatnonzero(effects.any(axis=0))
    kept, supports = tuple(rules[i] for i in used), holds[used].mean(axis=1)
    return Ensemble(kept, supports, lines, intercepts, effects[:, used], slopes, shares), len(rules)
