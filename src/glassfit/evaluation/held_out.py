"""Predict rows that the model was not fitted on: a test set, or each fold in turn."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from glassfit.core.errors import GlassfitError, GlassfitWarning, counted
from glassfit.core.estimator import Estimator
from glassfit.core.intake import as_frame
from glassfit.core.progress import stage
from glassfit.core.regressor import Regressor
from glassfit.core.rows import assign_folds
from glassfit.core.target import Classes, Target
from glassfit.evaluation.outcomes import LEVEL, Amounts, Choices, HeldOut
from glassfit.numerics.arrays import Floats, Ints

Split = tuple[Ints, Ints]

FOLDS = 5
# Beyond this, one fold holds enough rows and the other refits are not worth the wait.
_MOST_ROWS_FOR_ALL_FOLDS = 2_500


def on_test_rows(model: Estimator[Any], X: Any, y: Any) -> HeldOut:
    """Score a fitted model on rows that the caller kept back."""
    target = model._fitted.target
    actual = target.code(y, as_frame(X)[0].index)
    if not len(actual):
        raise GlassfitError("There are no test rows.")
    guess = np.tile(target.shares if isinstance(target, Classes) else target.mean, (len(actual), 1))
    how = f"Measured on {counted(len(actual), 'row')} supplied as a test set."
    return _held_out(target, actual, _answers(model, X, target), guess, how)


def _answers(model: Any, X: Any, target: Target) -> Floats:
    """Return rows × classes of probabilities, or rows × (prediction, lower, upper)."""
    if isinstance(target, Classes):
        known = model.predict_proba(X)  # a fold may lack a rare class
        probabilities = np.zeros((len(known), len(target.labels)))
        probabilities[:, [target.position(label) for label in model.classes_]] = known
        return probabilities
    if isinstance(model, Regressor):
        return model.predict_interval(X, LEVEL).to_numpy()
    return np.ravel(model.predict(X))[:, None] * [1, np.nan, np.nan]


def _held_out(target: Target, actual: Floats, answers: Floats, guess: Floats, how: str) -> HeldOut:
    if isinstance(target, Classes):
        return Choices(target, actual, answers, guess, how)
    return Amounts(actual, answers[:, 0], answers[:, 1], answers[:, 2], guess[:, 0], how)


def random_splits(values: Floats, target: Target, y: Floats, folds: int) -> list[Split]:
    """Return each fold's training and test rows, with copies of a row on one side."""
    fold_of = assign_folds(values, y, folds, by_class=isinstance(target, Classes))
    if fold_of.max() < folds - 1:
        raise GlassfitError(f"Measuring accuracy in {folds} folds needs {folds} different rows.")
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def cross_validate(
    model: Any, X: pd.DataFrame, target: Target, y: Floats, splits: Sequence[Split]
) -> HeldOut:
    """Fit a fresh copy of any estimator for each split, and join the test rows in that order."""
    written, averaged = y, y[:, None]
    if isinstance(target, Classes):
        written, averaged = target.array[y.astype(int)], np.eye(len(target.labels))[y.astype(int)]
    labelled, answers, guesses = pd.Series(written, X.index, name=target.name), [], []
    for number, (train, test) in enumerate(splits, 1):
        with stage(f"fold {number} of {len(splits)}"):
            fitted = clone(model).fit(X.iloc[train], labelled.iloc[train])
            answers.append(_answers(fitted, X.iloc[test], target))
        guesses.append(np.tile(averaged[train].mean(axis=0), (len(test), 1)))
    actual = np.concatenate([y[test] for _, test in splits])
    return _held_out(target, actual, np.vstack(answers), np.vstack(guesses), "")


def by_refitting(model: Estimator[Any], X: pd.DataFrame, y: Any) -> HeldOut:
    """Score a fitted model's settings on its own training rows, by fitting again without some."""
    target = model._fitted.target
    actual = target.code(y, X.index)
    values = model._fitted.schema.code(X, type(model).__name__).values()
    splits = random_splits(values, target, actual, FOLDS)
    how = (
        f"Measured by {FOLDS}-fold cross-validation: each of the {len(X):,} rows was predicted by "
        "the same model fitted again without it."
    )
    if len(X) > _MOST_ROWS_FOR_ALL_FOLDS:
        splits = splits[:1]
        how = (
            f"Measured on {len(splits[0][1]):,} of the {len(X):,} rows, chosen at random and "
            "predicted by the same model fitted on the others alone."
        )
    with stage("measuring accuracy"), warnings.catch_warnings():
        # The full fit has said what there is to say of this table.
        warnings.simplefilter("ignore", GlassfitWarning)
        return replace(cross_validate(model, X, target, actual, splits), how=how)
