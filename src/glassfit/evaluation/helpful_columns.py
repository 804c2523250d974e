"""Which columns really help a model on held-out rows, by a test of permutation importance.

A flexible model also responds to columns that only fitted noise. Shuffling such a column among
held-out rows does the predictions no harm, while shuffling a useful one makes them worse.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from glassfit.evaluation.held_out import class_probabilities
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.schema import batches

_FALSE_DISCOVERY_RATE, _SKILL_P_VALUE = 0.05, 0.005
# A small table is shuffled several times, until about this many rows have been predicted.
_SHUFFLED_ROWS, _MOST_SHUFFLES = 1_500, 10
_CELLS_AT_ONCE = 2_000_000
# In cross-validation, two rows are each predicted from the other. For a useless column, that
# doubles the variance of the mean loss.
_CROSS_VALIDATION_INFLATION = 2


def helpful_columns(
    fits: Sequence[tuple[Any, Ints]],
    rows: pd.DataFrame,
    held_out: Predictions,
    sample: Ints,
    candidates: Sequence[list[Name]],
    columns: int,
) -> list[bool]:
    """Return whether shuffling each of the `candidates` clearly worsens `sample`'s predictions.

    A candidate is a column, or several that are shuffled together.
    `held_out` has the predictions of `rows`. `fits` pairs each fitted estimator with the positions
    of the rows that it did not see. The test allows for all the model's `columns`, because the
    candidates were chosen among them. A model without skill has no helpful column.
    """
    if not candidates or not _has_skill(held_out):
        return [False] * len(candidates)
    parts = [(estimator, sample[np.isin(sample, test)]) for estimator, test in fits]
    parts = [(estimator, test) for estimator, test in parts if len(test)]
    tested = held_out.take(np.concatenate([test for _, test in parts]))
    if tested.weights is not None and not tested.weights.any():
        return [False] * len(candidates)
    shuffles = int(np.clip(_SHUFFLED_ROWS // len(sample), 1, _MOST_SHUFFLES))
    inflation = _CROSS_VALIDATION_INFLATION if len(fits) > 1 else 1
    p_values = np.ones(columns)
    losses = [
        _shuffled_losses(estimator, rows.iloc[test], held_out, test, candidates, shuffles)
        for estimator, test in parts
    ]
    changes = np.concatenate(losses, axis=-1) - _criteria(tested, held_out)[:, None]
    for j, rises in enumerate(np.nan_to_num(changes, posinf=0, neginf=0).swapaxes(0, 1)):
        p_values[j] = min(1, len(rises) * min(_p_value(tested, rise, inflation) for rise in rises))
    passed = stats.false_discovery_control(p_values) <= _FALSE_DISCOVERY_RATE
    return passed[: len(candidates)].tolist()


def _has_skill(held_out: Predictions) -> bool:
    """Return whether the model beats guessing, or at least puts the rows clearly in order."""
    gains = _losses(held_out.baseline) - _losses(held_out)
    order = _p_value(held_out, -_criteria(held_out, held_out)[-1], 1)
    return order < _SKILL_P_VALUE or any(held_out.mean(gain) > 0 for gain in gains)


def _losses(predictions: Predictions) -> Floats:
    """Return each row's usual loss, and one that a few extreme rows cannot dominate."""
    losses = predictions.losses
    if isinstance(predictions, ClassPredictions):
        return np.array([losses, np.expm1(-losses) ** 2])
    return np.array([losses, np.sqrt(losses)])


def _criteria(predictions: Predictions, held_out: Predictions) -> Floats:
    """Return `_losses`, and how far each row's actual and predicted ranks in `held_out` disagree.

    A column's effect may show only in the ranks if the target is very skewed, or if the model is
    biased, as when it learned from a different mix of classes.
    """
    disagreement = -sum(
        _centred_ranks(predicted, all_predicted) * _centred_ranks(actual, all_actual)
        for (predicted, actual), (all_predicted, all_actual) in zip(
            _outcomes(predictions), _outcomes(held_out), strict=True
        )
    )
    return np.vstack([_losses(predictions), np.asarray(disagreement)])


def _outcomes(predictions: Predictions) -> list[tuple[Floats, Floats]]:
    """Return the predicted and actual values of the amount, or of each class that is scored."""
    if isinstance(predictions, ClassPredictions):
        return [predictions.one_class(k) for k in predictions.scored_classes]
    return [(predictions.prediction, predictions.actual)]


def _centred_ranks(values: Floats, among: Floats) -> Floats:
    ordered = np.sort(among)
    doubled = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return doubled / len(ordered) - 1


def _shuffled_losses(
    estimator: Any,
    rows: pd.DataFrame,
    held_out: Predictions,
    test: Ints,
    candidates: Sequence[list[Name]],
    shuffles: int,
) -> Floats:
    """Return `_criteria` for each candidate and `test` row, averaged over several shuffles."""
    random, count = np.random.default_rng(0), len(rows)
    donors = np.concatenate([random.permutation(count) for _ in range(shuffles)])
    found = []
    for some in batches(len(candidates), _CELLS_AT_ONCE // (shuffles * rows.size) + 1):
        own = np.tile(np.arange(count), shuffles * len(candidates[some]))
        mixed, repeated = rows.iloc[own].reset_index(drop=True), held_out.take(test[own])
        for j, names in enumerate(candidates[some]):
            taken = own.copy()
            taken[j * len(donors) : (j + 1) * len(donors)] = donors
            for name in names:
                mixed[name] = rows[name].iloc[taken].reset_index(drop=True)
        if isinstance(repeated, ClassPredictions):
            probabilities = class_probabilities(estimator, mixed, repeated.classes)
            repeated = replace(repeated, probabilities=probabilities)
        else:
            repeated = replace(repeated, prediction=estimator.predict(mixed))
        with np.errstate(over="ignore"):
            criteria = _criteria(repeated, held_out)
            found.append(criteria.reshape(len(criteria), -1, shuffles, count).mean(axis=2))
    return np.concatenate(found, axis=1)


def _p_value(held_out: Predictions, rises: Floats, inflation: float) -> float:
    """Test whether the mean rise in the loss is above zero."""
    rises = rises / (np.abs(rises).max() or 1)
    mean = held_out.mean(rises)
    error = held_out.std_error(held_out.shares * (rises - mean)) * inflation**0.5
    if not error or held_out.effective_rows < 2:
        return 1.0
    return float(stats.t.sf(mean / error, held_out.effective_rows - 1))
