"""The bases of the models whose target is a number."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from glassfit.core.breakdown import Request
from glassfit.core.estimator import Estimator, State
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.options import check_choice, check_level
from glassfit.core.summary import Block, Note
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.numerics.conformal import Errors
from glassfit.tables.conversion import as_weights
from glassfit.tables.formatting import format_number
from glassfit.tables.target import Amount, Task

Kind: TypeAlias = Literal["prediction", "mean"]


class Regressor(RegressorMixin, Estimator[State]):  # type: ignore[misc]
    """A model of a numeric target, with intervals."""

    _task: ClassVar[Task] = "regression"
    _target_type = Amount
    _takes_weights: ClassVar[bool] = False

    @abstractmethod
    def _output(self, values: Floats) -> Floats:
        """Give the output that is explained, for a batch of coded rows."""

    @abstractmethod
    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        """Give the standard deviation of a new row about its prediction, or that of the mean."""

    def _prediction(self, values: Floats) -> Floats:
        """Give the output in the target's units, if it is on another scale."""
        return self._output(values)

    def _scale(self) -> Scale:
        return "target"

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._output(values)

    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        return self.predict_interval(X, level, kind)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Give the predictions with their lower and upper bounds."""
        output = self._prediction(values)
        reach = interval_factor(level, self._degrees_of_freedom()) * self._std(
            values, kind, weights
        )
        return output, output - reach, output + reach

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict each row, in the target's units.

        With `return_std`, return also the standard deviation of a new row, noise included.
        """
        table = self._code(X)
        output = self._joined(table, lambda values, _: self._prediction(values))
        if not return_std:
            return output
        return output, self._joined(table, lambda values, _: self._std(values, "prediction", None))

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: Kind = "prediction", *, sample_weight: Any = None
    ) -> pd.DataFrame:
        """Return a frame of `prediction`, `lower` and `upper`, with the index of X.

        Parameters
        ----------
        X : DataFrame or array
            Frames are matched by column name.
        level : float
            The share of cases that the interval should cover.
        kind : {"prediction", "mean"}
            For a new row, noise included; or for the average of such rows.
        sample_weight : array of shape (rows,), optional
            The new rows' weights, for a model that was fitted with weights.
        """
        check_level(level)
        check_choice("kind", kind, ("prediction", "mean"))
        if sample_weight is not None and not self._takes_weights:
            raise GlassfitError(f"{type(self).__name__} does not take sample weights.")
        table = self._code(X)
        weights = as_weights(sample_weight, table.frame.index)

        def bounds(values: Floats, rows: slice) -> Floats:
            part = None if weights is None else weights[rows]
            return np.column_stack(self._bounds(values, level, kind, part))

        joined = self._joined(table, bounds)
        return pd.DataFrame(joined, table.frame.index, ["prediction", "lower", "upper"], copy=False)


class ConformalRegressor(Regressor[State]):
    """A model without a theory of its own errors, whose intervals come from held-out residuals."""

    @abstractmethod
    def _errors(self) -> Errors:
        """Give the errors that the whole procedure made on rows left out of its fit."""

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        return np.full(len(values), self._errors().rms)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if kind == "mean":
            raise GlassfitError(
                f"A {type(self).__name__} has no honest interval for the mean, only for a new row.",
                "kind",
            )
        output, reach = self._prediction(values), self._errors().reach(level)
        return output, output - reach, output + reach

    def _target_blocks(self) -> list[Block]:
        errors = self._errors()
        return [
            Note(
                "Prediction intervals are cross-conformal: they come from the errors on rows left "
                f"out of the fit, whose RMSE is {format_number(errors.rms)}. At 95% they reach "
                f"{format_number(errors.reach(0.95))} to each side for every row, so they hold on "
                "average and not for each kind of row."
            )
        ]
