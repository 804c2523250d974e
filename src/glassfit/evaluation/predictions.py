"""Predictions for held-out rows beside the actual values, and the scores computed from them."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.target import Classes

LEVEL = 0.95
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class _RowArrays:
    """A dataclass in which every array has one entry for each row."""

    def take(self, rows: Ints) -> Self:
        """Return the rows at these positions."""
        arrays: dict[str, Any] = {
            k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class NumericPredictions(_RowArrays):
    """The actual values of a numeric target, with their predictions and 95% intervals.

    `training_mean` is the mean target of the rows that each prediction was learned from.
    """

    # Whether the main score is the square root of the mean loss.
    root: ClassVar[bool] = True
    baseline_name: ClassVar[str] = "guess the mean"

    actual: Floats
    prediction: Floats
    lower: Floats
    upper: Floats
    training_mean: Floats

    @property
    def baseline(self) -> "NumericPredictions":
        """The same rows, each predicted to be the training mean, without intervals."""
        missing = np.full(len(self.actual), np.nan)
        return replace(self, prediction=self.training_mean, lower=missing, upper=missing)

    @property
    def errors(self) -> Floats:
        """Each row's actual value minus its prediction."""
        return self.actual - self.prediction

    @property
    def losses(self) -> Floats:
        """Each row's squared error."""
        return self.errors**2

    @property
    def covered(self) -> Bools:
        """Whether each actual value is inside its interval. It is false if there is no interval."""
        return (self.lower <= self.actual) & (self.actual <= self.upper)

    @property
    def median_absolute_error(self) -> float:
        """The distance from the actual value that half of the predictions are within."""
        return float(np.median(np.abs(self.errors)))

    @property
    def scores(self) -> dict[str, float]:
        """The RMSE, by which models are ranked, and the coverage of rows that have an interval."""
        coverage = self.covered.sum() / (np.sum(~np.isnan(self.lower)) or np.nan)
        return {"rmse": float(np.sqrt(self.losses.mean())), "coverage": float(coverage)}

    @property
    def baseline_scores(self) -> dict[str, float]:
        """The scores that are defined for the baseline."""
        return {"rmse": self.baseline.scores["rmse"]}

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table."""
        return pd.DataFrame(vars(self)).drop(columns="training_mean")


class ClassScores(NamedTuple):
    """One class's number of rows, recall and precision. An undefined share is NaN."""

    label: object
    rows: int
    recall: float
    precision: float


@dataclass(frozen=True)
class ClassPredictions(_RowArrays):
    """The actual classes, as positions in `classes`, with the predicted probabilities.

    `training_shares` has the class shares of the rows that each prediction was learned from.
    """

    root: ClassVar[bool] = False
    baseline_name: ClassVar[str] = "guess the shares"

    classes: Classes
    actual: Floats
    probabilities: Floats
    training_shares: Floats

    @property
    def baseline(self) -> "ClassPredictions":
        """The same rows, with the training shares as their probabilities."""
        return replace(self, probabilities=self.training_shares)

    @property
    def prediction(self) -> Ints:
        """The position of each row's most probable class."""
        return self.probabilities.argmax(axis=1)

    @property
    def losses(self) -> Floats:
        """Each row's log loss: minus the logarithm of the probability of its actual class."""
        probability = self.probabilities[np.arange(len(self.actual)), self.actual.astype(int)]
        return -np.log(np.maximum(probability, _MIN_PROBABILITY))

    @property
    def scores(self) -> dict[str, float]:
        """The log loss, by which models are ranked, and the accuracy."""
        accuracy = np.mean(self.prediction == self.actual)
        return {"log_loss": float(self.losses.mean()), "accuracy": float(accuracy)}

    @property
    def baseline_scores(self) -> dict[str, float]:
        """The scores of the baseline."""
        return self.baseline.scores

    def by_class(self) -> list[ClassScores]:
        """Return the scores of each class."""
        scores, prediction = [], self.prediction
        for k, label in enumerate(self.classes.shown):
            rows, predicted = int(np.sum(self.actual == k)), int(np.sum(prediction == k))
            correct = int(np.sum(prediction[self.actual == k] == k))
            recall, precision = correct / (rows or np.nan), correct / (predicted or np.nan)
            scores.append(ClassScores(label, rows, recall, precision))
        return scores

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table, with the probability of the predicted class."""
        labels = self.classes.array
        table = {"actual": labels[self.actual.astype(int)], "prediction": labels[self.prediction]}
        return pd.DataFrame(table).assign(probability=self.probabilities.max(axis=1))


Predictions: TypeAlias = NumericPredictions | ClassPredictions
