"""Predicting rows that the model was not fitted on: a test set, or each fold in turn."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.folds import Folds
from glassfit.errors import GlassfitError, counted
from glassfit.evaluation.predictions import LEVEL, ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.progress import stage
from glassfit.tables.columns import Numeric
from glassfit.tables.conversion import as_frame
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes, NumericTarget, Target

_MAX_HARMLESS_OVERLAP = 0.05


def final_step(model: Any) -> tuple[Any, str]:
    """Return a model, or the last step of a pipeline, and the prefix of that step's parameters."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return model, prefix


def final_input(model: Any, X: Any) -> Any:
    """Return the rows as the last step of a fitted pipeline receives them."""
    while isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    return X


def predict_test_rows(
    model: FittedModel, X: Any, y: Any, weights: Floats | None = None
) -> Predictions:
    """Predict rows that the caller kept out of the fit."""
    target, index = model.target, as_frame(X)[0].index
    actual = target.code(y, index)
    if not len(actual):
        raise GlassfitError("There are no test rows.")
    output = _predict(model.estimator, X, target, weights)
    if undefined := int(np.isnan(output[:, 0]).sum()):
        raise GlassfitError(
            f"The model has no prediction for {counted(undefined, 'test row')}. The notes on those "
            "rows say why."
        )
    mean = target.shares if isinstance(target, Classes) else target.mean
    result = _collect(target, actual, output, np.tile(mean, (len(actual), 1)))
    if isinstance(result, NumericPredictions):
        result = replace(result, family=model.family)
    return replace(result, weights=weights)


def with_exposures(
    held_out: Predictions, model: FittedModel, rows: Table, tested: Ints | slice
) -> Predictions:
    """Add the exposures of the `tested` rows, if the model has an exposure."""
    if (exposures := model.exposures(rows)) is None or isinstance(held_out, ClassPredictions):
        return held_out
    assert model.exposure is not None
    column = model.schema.columns[model.exposure]
    assert isinstance(column, Numeric)
    return held_out.with_exposure(exposures[tested], column.mean)


def cross_validate(
    estimator: Any,
    X: pd.DataFrame,
    target: Target,
    y: Floats,
    folds: Folds,
    weights: Floats | None = None,
    weighted_fit: bool = True,
    on_fit: Callable[[Any], None] | None = None,
) -> Predictions:
    """Fit a clone of any estimator in each fold, and predict that fold's test rows.

    The predictions are in the table's order, so they belong to the rows `sort(folds.test_rows)`.
    `weights` count in the scores and, with `weighted_fit`, in the fits. `on_fit` is given each
    fold's fitted estimator.
    """
    # The mean of the classes' indicator columns is their shares.
    labels, numbers = y, y[:, None]
    if isinstance(target, Classes):
        labels, numbers = target.array[y.astype(int)], np.eye(len(target.labels))[y.astype(int)]
    series, outputs, means = pd.Series(labels, X.index, name=target.name), [], []
    option = f"{final_step(estimator)[1]}sample_weight"
    for number, (train, test) in enumerate(folds, 1):
        own, new = (None, None) if weights is None else (weights[train], weights[test])
        with stage(f"fold {number} of {len(folds)}"):
            weighting = {option: own} if own is not None and weighted_fit else {}
            fitted = clone(estimator).fit(X.iloc[train], series.iloc[train], **weighting)
            _check_counts(final_step(fitted)[0], target.name, bool(weighting))
            outputs.append(_predict(fitted, X.iloc[test], target, new))
        if on_fit is not None:
            on_fit(fitted)
        means.append(np.tile(np.average(numbers[train], 0, own), (len(test), 1)))
    tested = folds.test_rows
    result = _collect(target, y[tested], np.vstack(outputs), np.vstack(means))
    if isinstance(result, NumericPredictions) and is_glassfit_model(last := final_step(fitted)[0]):
        result = replace(result, family=FittedModel(last).family)
    result = replace(result, weights=None if weights is None else weights[tested])
    return result.take(np.argsort(tested, kind="stable"))


def _check_counts(fitted: Any, name: str, weighted: bool) -> None:
    """Refuse a `cbind` model, unless `scored_rows` gave it its proportions and their trials."""
    target = FittedModel(fitted).target if is_glassfit_model(fitted) else None
    if (
        isinstance(target, NumericTarget)
        and target.counts
        and not (weighted and name == target.counts.text)
    ):
        raise GlassfitError(
            "A formula with cbind can be cross-validated only from its counts, in a given number "
            "of folds, and beside models that have the same cbind. Otherwise, leave it out, and "
            "use the proportions as the target and the numbers of trials as the sample weights."
        )


def class_probabilities(estimator: Any, X: Any, target: Classes) -> Floats:
    """Return the probability of each class, even one that a fold's training rows lacked."""
    known = estimator.predict_proba(X)
    probabilities = np.zeros((len(known), len(target.labels)))
    probabilities[:, [target.position(label) for label in estimator.classes_]] = known
    return probabilities


def _predict(estimator: Any, X: Any, target: Target, weights: Floats | None) -> Floats:
    """Return each row's class probabilities, or its prediction, lower bound and upper bound."""
    if isinstance(target, Classes):
        return class_probabilities(estimator, X, target)
    if is_glassfit_model(last := final_step(estimator)[0]):
        depends = FittedModel(last).weighs_new_rows or target.counts is not None
        used = depends and weights is not None and weights.any()
        rows, own = final_input(estimator, X), weights if used else None
        return last.predict_interval(rows, LEVEL, sample_weight=own).to_numpy()
    return np.ravel(estimator.predict(X))[:, None] * [1, np.nan, np.nan]


def _collect(target: Target, actual: Floats, output: Floats, training_mean: Floats) -> Predictions:
    if isinstance(target, Classes):
        return ClassPredictions(target, actual, output, training_mean)
    return NumericPredictions(actual, output[:, 0], output[:, 1], output[:, 2], training_mean[:, 0])


def overlap_warnings(share: float) -> list[str]:
    """Return a warning if this share of training rows in a test set makes the scores optimistic."""
    text = (
        f"About {share:.0%} of the test rows are identical to rows that the model was fitted on, "
        "so its accuracy here may be too good to be true."
    )
    return [text] if share > _MAX_HARMLESS_OVERLAP else []
