"""Predicting rows that the model was not fitted on: a test set, or each fold in turn."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.folds import Folds
from glassfit.errors import GlassfitError, counted
from glassfit.evaluation.predictions import LEVEL, ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import Difference, paired_difference
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import as_frame
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, Target

FOLDS = 5
# In a longer table, one fold has enough test rows, and four more fits are not worth the time.
MAX_ROWS_FOR_ALL_FOLDS = 2_500
_MAX_HARMLESS_OVERLAP = 0.05


def predict_test_rows(model: FittedModel, X: Any, y: Any) -> Predictions:
    """Predict rows that the caller kept out of the fit."""
    target = model.target
    actual = target.code(y, as_frame(X)[0].index)
    if not len(actual):
        raise GlassfitError("There are no test rows.")
    output = _predict(model.estimator, X, target)
    if undefined := int(np.isnan(output[:, 0]).sum()):
        raise GlassfitError(
            f"The model has no prediction for {counted(undefined, 'test row')}. The notes on those "
            "rows say why."
        )
    mean = target.shares if isinstance(target, Classes) else target.mean
    return _collect(target, actual, output, np.tile(mean, (len(actual), 1)))


def cross_validate(
    estimator: Any,
    X: pd.DataFrame,
    target: Target,
    y: Floats,
    folds: Folds,
    weights: Floats | None = None,
) -> Predictions:
    """Fit a clone of any estimator in each fold, and predict that fold's test rows.

    The predictions are in the table's order, so they belong to the rows `sort(folds.test_rows)`.
    `weights` are used only in the fits.
    """
    # The mean of the classes' indicator columns is their shares.
    labels, numbers = y, y[:, None]
    if isinstance(target, Classes):
        labels, numbers = target.array[y.astype(int)], np.eye(len(target.labels))[y.astype(int)]
    series, outputs, means = pd.Series(labels, X.index, name=target.name), [], []
    for number, (train, test) in enumerate(folds, 1):
        own = None if weights is None else weights[train]
        with stage(f"fold {number} of {len(folds)}"):
            weighting = {} if own is None else {"sample_weight": own}
            fitted = clone(estimator).fit(X.iloc[train], series.iloc[train], **weighting)
            outputs.append(_predict(fitted, X.iloc[test], target))
        means.append(np.tile(numbers[train].mean(axis=0), (len(test), 1)))
    predictions = _collect(target, y[folds.test_rows], np.vstack(outputs), np.vstack(means))
    return predictions.take(np.argsort(folds.test_rows, kind="stable"))


def _predict(estimator: Any, X: Any, target: Target) -> Floats:
    """Return each row's class probabilities, or its prediction, lower bound and upper bound."""
    if isinstance(target, Classes):
        known = estimator.predict_proba(X)  # a fold's training rows may lack a rare class
        probabilities = np.zeros((len(known), len(target.labels)))
        probabilities[:, [target.position(label) for label in estimator.classes_]] = known
        return probabilities
    if is_glassfit_model(estimator):
        return estimator.predict_interval(X, LEVEL).to_numpy()
    return np.ravel(estimator.predict(X))[:, None] * [1, np.nan, np.nan]


def _collect(target: Target, actual: Floats, output: Floats, training_mean: Floats) -> Predictions:
    if isinstance(target, Classes):
        return ClassPredictions(target, actual, output, training_mean)
    return NumericPredictions(actual, output[:, 0], output[:, 1], output[:, 2], training_mean[:, 0])


def error_difference(
    first: Predictions, second: Predictions, folds: Folds, groups: Ints
) -> Difference:
    """Test two models' errors on the same held-out rows. Each of the `groups` counts as one row."""
    # The folds share most of their training rows, so their errors are correlated. This factor is
    # Nadeau and Bengio's correction of the variance.
    inflation = 1 + sum(len(test) / len(train) for train, test in folds)
    return paired_difference(
        first.losses, second.losses, root=first.root, groups=groups, inflation=inflation
    )


def random_folds(values: Floats, target: Target, y: Floats, count: int) -> Folds:
    """Return exactly `count` random folds, stratified for classes, or refuse too small a table."""
    folds = Folds.random(values, y, count, stratify=isinstance(target, Classes))
    if isinstance(target, Classes) and min((len(set(y[rows])) for rows, _ in folds), default=0) < 2:
        rarest = target.shown[int(np.argmin(target.shares))]
        raise GlassfitError(
            f"Accuracy cannot be measured: the class {rarest!r} has too few rows to hold one out."
        )
    if len(folds) < count:
        raise GlassfitError(f"Measuring accuracy in {count} folds needs {count} different rows.")
    return folds


def report_folds(model: FittedModel, table: Table, y: Floats) -> Folds:
    """Return five folds that keep the model's groups together, or just one for a long table."""
    groups = model.row_groups(table)
    if groups is None:
        folds = random_folds(table.values(), model.target, y, FOLDS)
    else:
        folds = Folds.by_group(groups, FOLDS)
    return folds if len(y) <= MAX_ROWS_FOR_ALL_FOLDS else folds.first()


def overlap_warnings(share: float) -> list[str]:
    """Return a warning if this share of training rows in a test set makes the scores optimistic."""
    text = (
        f"About {share:.0%} of the test rows are identical to rows that the model was fitted on, "
        "so its accuracy here may be too good to be true."
    )
    return [text] if share > _MAX_HARMLESS_OVERLAP else []
