"""Predictions for rows that the model was not fitted on, and the accuracy that they show."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from glassfit.core.errors import GlassfitError, GlassfitWarning, counted
from glassfit.core.estimator import Regressor
from glassfit.core.intake import as_frame, as_target
from glassfit.core.progress import stage
from glassfit.core.rows import assign_folds
from glassfit.numerics.arrays import Floats

LEVEL = 0.95
FOLDS = 5
# Beyond this, one fold holds enough rows and the other refits are not worth the wait.
_MOST_ROWS_FOR_ALL_FOLDS = 2_500


@dataclass(frozen=True)
class HeldOut:
    """Actual values beside predictions, 95% intervals and the training mean; `how` they arose."""

    actual: Floats
    prediction: Floats
    lower: Floats
    upper: Floats
    guess: Floats
    how: str

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt(np.mean((self.actual - self.prediction) ** 2)))

    @property
    def guess_rmse(self) -> float:
        """The same for always guessing the average."""
        return float(np.sqrt(np.mean((self.actual - self.guess) ** 2)))

    @property
    def coverage(self) -> float:
        """The share of actual values inside their intervals; NaN if the model gives none."""
        if np.isnan(self.lower).any():
            return np.nan
        return float(np.mean((self.lower <= self.actual) & (self.actual <= self.upper)))


def on_test_rows(model: Regressor[Any], X: Any, y: Any) -> HeldOut:
    """Score a fitted model on rows that the caller kept back."""
    intervals = model.predict_interval(X, LEVEL)
    _, actual = as_target(y, intervals.index)
    if not len(actual):
        raise GlassfitError("There are no test rows.")
    prediction, lower, upper = intervals.to_numpy().T
    guess = np.full(len(actual), model._fitted.target_mean)
    how = f"Measured on {counted(len(actual), 'row')} supplied as a test set."
    return HeldOut(actual, prediction, lower, upper, guess, how)


def by_refitting(model: Regressor[Any], X: pd.DataFrame, y: Any) -> HeldOut:
    """Score a model's settings on its own training rows, by fitting again without each fold."""
    frame, _ = as_frame(X)
    _, actual = as_target(y, frame.index)
    fold_of = assign_folds(
        model._fitted.schema.code(frame, type(model).__name__).values(), actual, FOLDS
    )
    if fold_of.max() < FOLDS - 1:
        raise GlassfitError(f"Measuring accuracy needs at least {FOLDS} different rows.")
    folds = FOLDS if len(frame) <= _MOST_ROWS_FOR_ALL_FOLDS else 1
    parts = []
    for fold in range(folds):
        test = fold_of == fold
        with stage(f"measuring accuracy, fit {fold + 1} of {folds}"), warnings.catch_warnings():
            # The full fit has said what there is to say of this table.
            warnings.simplefilter("ignore", GlassfitWarning)
            refit = clone(model).fit(
                frame[~test],
                pd.Series(actual[~test], name=model._fitted.target).set_axis(frame.index[~test]),
            )
            parts.append(on_test_rows(refit, frame[test], actual[test]))
    if folds == 1:
        how = (
            f"Measured on {len(parts[0].actual):,} of the {len(frame):,} rows, chosen at random "
            "and predicted by the same model fitted on the others alone."
        )
    else:
        how = (
            f"Measured by {FOLDS}-fold cross-validation: each of the {len(frame):,} rows was "
            "predicted by the same model fitted again without it."
        )
    columns = np.hstack([[p.actual, p.prediction, p.lower, p.upper, p.guess] for p in parts])
    return HeldOut(columns[0], columns[1], columns[2], columns[3], columns[4], how)
