"""Predictions for held-out rows beside the actual values, and the scores computed from them."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.likelihoods import Gaussian
from glassfit.tables.target import Classes

LEVEL = 0.95
_MIN_PROBABILITY = 1e-15
_SAME_MIX_P_VALUE = 0.001


@dataclass(frozen=True, kw_only=True)
class _RowArrays:
    """A dataclass in which every array has one entry for each row.

    Every score is weighted by the `weights`. Rows with the same number in `groups` are not
    independent, which widens the scores' intervals.
    """

    weights: Floats | None = None
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(next(v for v in vars(self).values() if isinstance(v, np.ndarray)))

    @cached_property
    def shares(self) -> Floats:
        """Each row's weight as a share of the total."""
        weights = np.ones(len(self)) if self.weights is None else self.weights / self.weights.max()
        return weights / weights.sum()

    @cached_property
    def effective_rows(self) -> float:
        """The number of equal, independent rows that would say as much (Kish)."""
        return float(np.round(1 / np.sum(self._by_group(self.shares) ** 2), 6))

    def mean(self, values: Floats | Bools) -> float:
        """Return the weighted mean of one value for each row."""
        return float(values.mean() if self.weights is None else self.shares @ values)

    def quantile(self, values: Floats, share: float) -> float:
        """Return a weighted quantile. Between two rows, it is the average of their values."""
        if self.weights is None:
            return float(np.quantile(values, share, method="averaged_inverted_cdf"))
        order = np.argsort(values)
        at = np.searchsorted(np.cumsum(self.shares[order]), [share - 1e-12, share + 1e-12])
        return float(values[order[at]].mean())

    def std_error(self, influence: Floats) -> float:
        """Return the standard error of a statistic, given each row's influence on it."""
        count = self.effective_rows
        return float(np.sqrt(np.sum(self._by_group(influence) ** 2) * count / max(count - 1, 1)))

    def skewness(self, influence: Floats) -> float:
        """Return the skewness of a statistic, given each row's influence on it."""
        sums = self._by_group(influence)
        return float(np.sum((sums / (np.linalg.norm(sums) or 1)) ** 3))

    def design_effect(self, influence: Floats) -> float:
        """Return the factor by which the groups raise a statistic's variance."""
        return max(
            1.0, float(np.sum(self._by_group(influence) ** 2) / (influence @ influence or 1))
        )

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, values).astype(float)

    def take(self, rows: Ints) -> Self:
        """Return the rows at these positions."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays: dict[str, Any] = {
            k: v[rows] for k, v in values.items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class NumericPredictions(_RowArrays):
    """The actual values of a numeric target, with their predictions and 95% intervals.

    `training_mean` is the mean target of the rows that each prediction was learned from.
    `family` is the likelihood whose deviance is scored, and `exposure` that of a model of rates.
    """

    baseline_name: ClassVar[str] = "guess the mean"

    actual: Floats
    prediction: Floats
    lower: Floats
    upper: Floats
    training_mean: Floats
    family: Any = field(default_factory=Gaussian)
    exposure: Floats | None = None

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
    def deviances(self) -> Floats:
        """Each row's deviance. It is infinite if the family cannot have that prediction."""
        with np.errstate(all="ignore"):
            values = self.family.expand(self.actual, self.family.link(self.prediction)).deviance
        return np.where(np.isnan(values), np.inf, values)

    def with_exposure(self, exposure: Floats, training_exposure: float) -> "NumericPredictions":
        """Return these rows with their exposures, given the mean exposure in training.

        The baseline becomes the training rate times each row's exposure. Otherwise a model would
        get credit for knowing the exposure alone.
        """
        flat = self.training_mean * exposure / training_exposure
        return replace(self, exposure=exposure, training_mean=flat)

    def per_unit_of_exposure(self) -> "NumericPredictions":
        """Return the actual and predicted rates, weighted by the exposure, if there is one."""
        if (unit := self.exposure) is None:
            return self
        names = ("actual", "prediction", "lower", "upper", "training_mean")
        rates = {name: getattr(self, name) / unit for name in names}
        return replace(self, **rates, weights=self.shares * unit, exposure=None)

    @property
    def covered(self) -> Bools:
        """Whether each actual value is inside its interval. It is false if there is no interval."""
        return (self.lower <= self.actual) & (self.actual <= self.upper)

    @property
    def median_absolute_error(self) -> float:
        """The distance from the actual value that half of the predictions are within."""
        return self.quantile(np.abs(self.errors), 0.5)

    @property
    def scores(self) -> dict[str, float]:
        """The RMSE, by which models are ranked, and the coverage of rows that have an interval."""
        coverage = self.mean(self.covered) / (self.mean(~np.isnan(self.lower)) or np.nan)
        return {"rmse": self.mean(self.losses) ** 0.5, "coverage": coverage}

    @property
    def baseline_scores(self) -> dict[str, float]:
        """The scores that are defined for the baseline."""
        return {"rmse": self.baseline.scores["rmse"]}

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table."""
        names = ("actual", "prediction", "lower", "upper")
        return pd.DataFrame({name: getattr(self, name) for name in names})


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

    baseline_name: ClassVar[str] = "guess the shares"

    classes: Classes
    actual: Floats
    probabilities: Floats
    training_shares: Floats

    @property
    def baseline(self) -> "ClassPredictions":
        """The same rows, with the training shares as their probabilities.

        If the mix of classes has changed, those would be too easy to beat, so it is `constant`.
        """
        return (
            self.constant if self.mix_changed else replace(self, probabilities=self.training_shares)
        )

    @property
    def actual_shares(self) -> Floats:
        """The share of each class among these rows."""
        totals = np.bincount(self.actual.astype(int), self.shares, len(self.classes.labels))
        return totals.astype(float)

    @property
    def constant(self) -> "ClassPredictions":
        """The same rows, with their own shares as probabilities: always the commonest class."""
        return replace(self, probabilities=np.tile(self.actual_shares, (len(self), 1)))

    @cached_property
    def mix_changed(self) -> bool:
        """Whether the shares of the classes clearly differ from those in training (a G-test)."""
        before = (self.shares @ self.training_shares).clip(_MIN_PROBABILITY)
        statistic = 2 * self.effective_rows * special.rel_entr(self.actual_shares, before).sum()
        return bool(special.chdtrc(len(before) - 1, statistic) < _SAME_MIX_P_VALUE)

    @property
    def scored_classes(self) -> list[int]:
        """The position of the positive class or, with more than two classes, of each of them."""
        count = len(self.classes.labels)
        return [self.classes.positive] if count == 2 else list(range(count))

    def one_class(self, k: int) -> tuple[Floats, Floats]:
        """Return each row's probability of class k, and 1 or 0 for whether it occurred."""
        return self.probabilities[:, k], 1.0 * (self.actual == k)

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
        accuracy = self.mean(self.prediction == self.actual)
        return {"log_loss": self.mean(self.losses), "accuracy": accuracy}

    @property
    def baseline_scores(self) -> dict[str, float]:
        """The scores of the baseline. Its accuracy is the share of the commonest class here."""
        return self.baseline.scores | {"accuracy": float(self.actual_shares.max())}

    def by_class(self) -> list[ClassScores]:
        """Return the scores of each class."""
        scores, prediction = [], self.prediction
        for k, label in enumerate(self.classes.shown):
            occurred, predicted = self.actual == k, prediction == k
            correct = self.mean(occurred & predicted)
            recall, precision = (
                correct / (self.mean(of) or np.nan) for of in (occurred, predicted)
            )
            scores.append(ClassScores(label, int(occurred.sum()), recall, precision))
        return scores

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a table, with the probability of the predicted class."""
        labels = self.classes.array
        table = {"actual": labels[self.actual.astype(int)], "prediction": labels[self.prediction]}
        return pd.DataFrame(table).assign(probability=self.probabilities.max(axis=1))


Predictions: TypeAlias = NumericPredictions | ClassPredictions
