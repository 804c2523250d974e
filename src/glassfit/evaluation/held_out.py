"""Predictions for rows that the model was not fitted on, and the accuracy that they show."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from glassfit.core.errors import GlassfitError, GlassfitWarning, counted
from glassfit.core.estimator import Regressor
from glassfit.core.intake import as_target
from glassfit.core.progress import stage
from glassfit.core.rows import assign_folds
from glassfit.numerics.arrays import Floats, Ints

Split = tuple[Ints, Ints]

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
    how: str = ""

    @property
    def losses(self) -> Floats:
        """Each row's squared error."""
        return (self.actual - self.prediction) ** 2

    @property
    def guessed(self) -> "HeldOut":
        """The same rows as predicted by always guessing the average."""
        nothing = np.full(len(self.actual), np.nan)
        return replace(self, prediction=self.guess, lower=nothing, upper=nothing)

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt(self.losses.mean()))

    @property
    def coverage(self) -> float:
        """The share of actual values inside their intervals; NaN if the model gives none."""
        if np.isnan(self.lower).any():
            return np.nan
        return float(np.mean((self.lower <= self.actual) & (self.actual <= self.upper)))

    @property
    def scores(self) -> dict[str, float]:
        """The scores by name; models are ranked by the first."""
        return {"rmse": self.rmse, "coverage": self.coverage}

    @property
    def baselines(self) -> dict[str, float]:
        """Those that guessing has too."""
        return {"rmse": self.guessed.rmse}

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table."""
        return pd.DataFrame(
            {k: getattr(self, k) for k in ("actual", "prediction", "lower", "upper")}
        )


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


def random_splits(values: Floats, y: Floats, folds: int) -> list[Split]:
    """Return each fold's training and test rows, with copies of a row on one side."""
    fold_of = assign_folds(values, y, folds)
    if fold_of.max() < folds - 1:
        raise GlassfitError(f"Measuring accuracy in {folds} folds needs {folds} different rows.")
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def cross_validate(model: Any, X: pd.DataFrame, y: Floats, splits: Sequence[Split]) -> HeldOut:
    """Fit a fresh copy of any regressor for each split, and join the test rows in that order."""
    parts = []
    for number, (train, test) in enumerate(splits, 1):
        with stage(f"fold {number} of {len(splits)}"):
            fitted = clone(model).fit(X.iloc[train], y[train])
            if isinstance(fitted, Regressor):
                bounds = fitted.predict_interval(X.iloc[test], LEVEL).to_numpy().T
            else:
                bounds = np.full((3, len(test)), np.nan)
                bounds[0] = np.ravel(fitted.predict(X.iloc[test]))
        parts.append([y[test], *bounds, np.full(len(test), y[train].mean())])
    actual, prediction, lower, upper, guess = np.hstack(parts)
    return HeldOut(actual, prediction, lower, upper, guess)


def by_refitting(model: Regressor[Any], X: pd.DataFrame, y: Any) -> HeldOut:
    """Score a fitted model's settings on its own training rows, by fitting again without some."""
    _, actual = as_target(y, X.index)
    values = model._fitted.schema.code(X, type(model).__name__).values()
    splits = random_splits(values, actual, FOLDS)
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
        return replace(cross_validate(model, X, actual, splits), how=how)
