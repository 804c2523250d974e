"""The base classes of the models whose target is numeric."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from glassfit.core.breakdown import Request
from glassfit.core.estimator import Estimator, State
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.options import check_choice, check_level
from glassfit.core.response import has_log_link, likelihood_of
from glassfit.core.row_intervals import RowIntervals
from glassfit.core.summary import Block, Note
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats
from glassfit.numerics.conformal import Errors
from glassfit.tables.conversion import as_weights
from glassfit.tables.formatting import format_number
from glassfit.tables.target import NumericTarget, Task

Kind: TypeAlias = Literal["prediction", "mean"]


class Regressor(RegressorMixin, Estimator[State]):  # type: ignore[misc]
    """The base class of models that predict a numeric target, with intervals."""

    _task: ClassVar[Task] = "regression"
    _target_type = NumericTarget
    _takes_weights: ClassVar[bool] = False

    @abstractmethod
    def _output(self, values: Floats) -> Floats:
        """Return the output that is explained, for a batch of coded rows."""

    @abstractmethod
    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        """Return the standard deviation of a new observation, or the mean's standard error."""

    def _prediction(self, values: Floats) -> Floats:
        """Return the output in the target's units. Override it if there is a link function."""
        return self._output(values)

    def _scale(self) -> Scale:
        return "target"

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._output(values)

    def _family(self) -> Any:
        """Return the likelihood whose deviance scores the predictions: by default, `family_`."""
        family: Any = getattr(self, "family_", "gaussian")
        return likelihood_of(family if has_log_link(family) else "gaussian")

    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        return self.predict_interval(X, level, kind)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the predictions with their lower and upper bounds."""
        output = self._prediction(values)
        factor = interval_factor(level, self._degrees_of_freedom())
        half_width = factor * self._std(values, kind, weights)
        return output, output - half_width, output + half_width

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the target for each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to predict. A frame's columns are matched by name, an array's by position.
        return_std : bool, default=False
            Whether to return also the standard deviation of a new observation, including noise.

        Returns
        -------
        ndarray of shape (n_rows,), or a pair of them
            The predictions, in the target's units. With `return_std=True`, the pair of the
            predictions and their standard deviations.

        See Also
        --------
        predict_interval : Predict with lower and upper bounds.
        explain : Split predictions into the contributions of the columns.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.predict(X.head(2)).round(1)
        array([150., 200.])
        """
        table = self._code(X)
        output = self._joined(table, lambda values, _: self._prediction(values))
        if not return_std:
            return output
        return output, self._joined(table, lambda values, _: self._std(values, "prediction", None))

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: Kind = "prediction", *, sample_weight: Any = None
    ) -> pd.DataFrame:
        """Predict the target for each row, with a prediction interval or a confidence interval.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to predict. A frame's columns are matched by name, an array's by position.
        level : float, default=0.95
            The share of cases that the interval should cover.
        kind : {"prediction", "mean"}, default="prediction"
            "prediction" is the interval for a new observation, including noise. "mean" is the
            confidence interval for the average target of such rows; not every model has one.
        sample_weight : array-like of shape (n_rows,), default=None
            The weights of the new rows, for a model that was fitted with weights.

        Returns
        -------
        DataFrame
            The columns `prediction`, `lower` and `upper`, with the index of `X`.

        See Also
        --------
        predict : The predictions alone.
        glassfit.evaluate : Measure how often the intervals cover the actual values.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.predict_interval(X.head(2)).round(1)
           prediction  lower  upper
        0       150.0  137.3  162.7
        1       200.0  187.3  212.7
        """
        check_level(level)
        check_choice("kind", kind, ("prediction", "mean"))
        if sample_weight is not None and not self._takes_weights:
            raise GlassfitError(f"{type(self).__name__} does not take sample weights for new rows.")
        table = self._code(X)
        weights = as_weights(sample_weight, table.frame.index)

        def bounds(values: Floats, rows: slice) -> Floats:
            part = None if weights is None else weights[rows]
            return np.column_stack(self._bounds(values, level, kind, part))

        joined = self._joined(table, bounds)
        return pd.DataFrame(joined, table.frame.index, ["prediction", "lower", "upper"], copy=False)


class ConformalRegressor(Regressor[State]):
    """A regressor with no model of its errors. Its intervals come from held-out residuals."""

    @abstractmethod
    def _intervals(self) -> RowIntervals | Errors | None:
        """Return the intervals. A model saved by version 0.1 has only its held-out `Errors`."""

    def _learned_intervals(self) -> "RowIntervals | _OneWidth":
        intervals = self._intervals()
        assert intervals is not None
        return _OneWidth(intervals) if isinstance(intervals, Errors) else intervals

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        return self._learned_intervals().std(values, self._prediction(values), None)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if kind == "mean":
            raise GlassfitError(
                f"A {type(self).__name__} has no valid interval for the mean, only for a new row.",
                "kind",
            )
        output = self._prediction(values)
        return output, *self._learned_intervals().bounds(values, output, None, level)

    def _target_blocks(self) -> list[Block]:
        return [self._learned_intervals().note()]


@dataclass(frozen=True)
class _OneWidth:
    """The intervals of version 0.1, which are symmetric and the same for every row."""

    errors: Errors

    def bounds(
        self, values: Floats, prediction: Floats, std: None, level: float
    ) -> tuple[Floats, Floats]:
        half_width = self.errors.reach(level)
        return prediction - half_width, prediction + half_width

    def std(self, values: Floats, prediction: Floats, std: None) -> Floats:
        return np.full(len(values), self.errors.rms)

    def note(self) -> Note:
        return Note(
            "Prediction intervals are cross-conformal: they come from the errors on held-out "
            f"rows, whose RMSE is {format_number(self.errors.rms)}. The 95% interval is the "
            f"prediction ± {format_number(self.errors.reach(0.95))} for every row, so its coverage "
            "is right on average but may be too high or too low for some kinds of row."
        )
