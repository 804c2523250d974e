"""Held-out predictions beside what really happened, and the scores that follow."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.target import Classes

LEVEL = 0.95
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class _Rows:
    def take(self, rows: Ints) -> Self:
        """Return some of the rows."""
        arrays: dict[str, Any] = {
            k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)


class ClassRecord(NamedTuple):
    """A class's rows, the share of them that were found, and of its predictions that were right."""

    label: object
    rows: int
    found: float
    right: float


@dataclass(frozen=True)
class Amounts(_Rows):
    """Actual values beside predictions, 95% intervals and the training mean; `how` they arose."""

    # Whether the first score is the square root of the mean loss.
    root: ClassVar[bool] = True
    guessing: ClassVar[str] = "guess the mean"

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
    def guessed(self) -> "Amounts":
        """The same rows as predicted by always guessing the average."""
        nothing = np.full(len(self.actual), np.nan)
        return replace(self, prediction=self.guess, lower=nothing, upper=nothing)

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt(self.losses.mean()))

    @property
    def coverage(self) -> float:
        """The share of actual values inside their intervals, among the rows that have one."""
        inside = np.sum((self.lower <= self.actual) & (self.actual <= self.upper))
        return float(inside / (np.sum(~np.isnan(self.lower)) or np.nan))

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


@dataclass(frozen=True)
class Choices(_Rows):
    """Actual classes, by position, beside the predicted and the training probabilities."""

    root: ClassVar[bool] = False
    guessing: ClassVar[str] = "guess the shares"

    classes: Classes
    actual: Floats
    probabilities: Floats
    guess: Floats
    how: str = ""

    @property
    def losses(self) -> Floats:
        """Minus the logarithm of the probability that each row's actual class was given."""
        given = self.probabilities[np.arange(len(self.actual)), self.actual.astype(int)]
        return -np.log(np.maximum(given, _LEAST_PROBABILITY))

    @property
    def guessed(self) -> "Choices":
        """The same rows as predicted by the classes' shares of the training rows."""
        return replace(self, probabilities=self.guess)

    @property
    def accuracy(self) -> float:
        """The share of rows whose most probable class was the actual one."""
        return float(np.mean(self.probabilities.argmax(axis=1) == self.actual))

    @property
    def scores(self) -> dict[str, float]:
        """The scores by name; models are ranked by the first."""
        return {"log_loss": float(self.losses.mean()), "accuracy": self.accuracy}

    @property
    def baselines(self) -> dict[str, float]:
        """Those of guessing."""
        return self.guessed.scores

    def by_class(self) -> list[ClassRecord]:
        """Return each class's record."""
        records = []
        for k, label in enumerate(self.classes.labels):
            was, said = self.actual == k, self.probabilities.argmax(axis=1) == k
            hits, rows = int(np.sum(was & said)), int(was.sum())
            records.append(
                ClassRecord(
                    label, rows, hits / (rows or np.nan), hits / (int(said.sum()) or np.nan)
                )
            )
        return records

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table, with the probability of the predicted class."""
        labels, chosen = self.classes.array, self.probabilities.argmax(axis=1)
        return pd.DataFrame(
            {
                "actual": labels[self.actual.astype(int)],
                "prediction": labels[chosen],
                "probability": self.probabilities.max(axis=1),
            }
        )


HeldOut: TypeAlias = Amounts | Choices
