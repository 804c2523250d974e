"""Predict rows that the model was not fitted on: a test set, or each fold in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from glassfit.core.estimator import Estimator
from glassfit.core.regressor import Regressor
from glassfit.errors import GlassfitError, counted
from glassfit.evaluation.outcomes import LEVEL, Amounts, Choices, HeldOut
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import as_frame
from glassfit.tables.fingerprint import share_seen
from glassfit.tables.row_order import assign_folds
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, Target

Split = tuple[Ints, Ints]

FOLDS = 5
_NOTABLE_OVERLAP = 0.05
# Beyond this, one fold holds enough rows and the other refits are not worth the wait.
MOST_ROWS_FOR_ALL_FOLDS = 2_500


def on_test_rows(model: Estimator[Any], X: Any, y: Any) -> HeldOut:
    """Score a fitted model on rows that the caller kept back."""
    target = model._fitted.target
    actual = target.code(y, as_frame(X)[0].index)
    if not len(actual):
        raise GlassfitError("There are no test rows.")
    guess = np.tile(target.shares if isinstance(target, Classes) else target.mean, (len(actual), 1))
    answers = _answers(model, X, target)
    if len(undefined := np.flatnonzero(np.isnan(answers[:, 0]))):
        raise GlassfitError(
            f"The model has no prediction for {counted(len(undefined), 'test row')}; its notes say "
            "why."
        )
    how = f"Measured on {counted(len(actual), 'row')} supplied as a test set."
    return _held_out(target, actual, answers, guess, how)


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
    if isinstance(target, Classes) and any(len(set(y[fold_of != k])) < 2 for k in range(folds)):
        rarest = target.labels[int(np.argmin(target.shares))]
        raise GlassfitError(
            f"Accuracy cannot be measured: the class {rarest!r} has too few rows to hold one out."
        )
    if fold_of.max() < folds - 1:
        raise GlassfitError(f"Measuring accuracy in {folds} folds needs {folds} different rows.")
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def cross_validate(
    model: Any, X: pd.DataFrame, target: Target, y: Floats, splits: Sequence[Split]
) -> HeldOut:
    """Fit a fresh copy of any estimator for each split, and put the test rows in order."""
    written, averaged = y, y[:, None]
    if isinstance(target, Classes):
        written, averaged = target.array[y.astype(int)], np.eye(len(target.labels))[y.astype(int)]
    labelled, answers, guesses = pd.Series(written, X.index, name=target.name), [], []
    for number, (train, test) in enumerate(splits, 1):
        with stage(f"fold {number} of {len(splits)}"):
            fitted = clone(model).fit(X.iloc[train], labelled.iloc[train])
            answers.append(_answers(fitted, X.iloc[test], target))
        guesses.append(np.tile(averaged[train].mean(axis=0), (len(test), 1)))
    tested = np.concatenate([test for _, test in splits])
    held_out = _held_out(target, y[tested], np.vstack(answers), np.vstack(guesses), "")
    return held_out.take(np.argsort(tested, kind="stable"))


def tested_rows(splits: Sequence[Split]) -> Ints:
    """Return the positions of the rows that `cross_validate` predicts, in its order."""
    return np.sort(np.concatenate([test for _, test in splits]), kind="stable")


def refit_splits(model: Estimator[Any], table: Table, y: Floats) -> list[Split]:
    """Return five folds of a model's rows, or just one of a long table."""
    groups = model._row_groups(table.frame)
    if groups is None:
        splits = random_splits(table.values(), model._fitted.target, y, FOLDS)
    else:
        splits = list(GroupKFold(min(FOLDS, groups.max() + 1)).split(y, groups=groups))
    return splits if len(y) <= MOST_ROWS_FOR_ALL_FOLDS else splits[:1]


def by_refitting(model: Estimator[Any], table: Table, y: Floats) -> tuple[HeldOut, Ints]:
    """Score a fitted model's settings on its own rows; return also which rows were held out."""
    splits = refit_splits(model, table, y)
    tested = tested_rows(splits)
    how = (
        f"Measured by {len(splits)}-fold cross-validation: each of the {len(y):,} rows was "
        "predicted by the same model fitted again without it."
        if len(splits) > 1
        else f"Measured on {len(tested):,} of the {len(y):,} rows, held out at random and "
        "predicted by the same model fitted on the others alone."
    )
    with stage("measuring accuracy"):
        held_out = cross_validate(model, table.frame, model._fitted.target, y, splits)
    return replace(held_out, how=how), tested


def share_trained_on(model: Estimator[Any], table: Table, y: Any) -> float:
    """Estimate the share of these rows that the model was fitted on."""
    fitted = model._fitted
    actual = fitted.target.code(y, table.frame.index)
    return share_seen(fitted.fingerprint, fitted.rows, table, actual) if len(actual) else 0.0


def overlap_cautions(share: float) -> list[str]:
    """Say so if that share is enough to flatter the accuracy."""
    text = (
        f"About {share:.0%} of the test rows equal rows that the model was fitted on, so its "
        "accuracy here may be too good to be true."
    )
    return [text] if share > _NOTABLE_OVERLAP else []
