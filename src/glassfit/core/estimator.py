"""The base of every model. It owns validation, batching and the public methods.

A model supplies a fit that returns a frozen state of plain arrays (`_fit`), its output (`_output`,
and `_std` or `_bounds`), its breakdown (`_breakdown`) and its summary (`_blocks`). Except for the
fit, these see a batch of coded rows and read the state alone, never the constructor's parameters,
so changing a parameter has no effect until the next fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from glassfit.core.account import data_blocks
from glassfit.core.breakdown import Breakdown, Uncertainty, join_breakdowns
from glassfit.core.errors import GlassfitError, GlassfitWarning, counted, did_you_mean, warn
from glassfit.core.explanation import Explanation, Scale, interval_factor
from glassfit.core.inference import infer_table
from glassfit.core.intake import Name, as_frame, as_target, as_weights
from glassfit.core.notes import RowNote, row_notes, warn_of_guesses
from glassfit.core.options import check_choice, check_level
from glassfit.core.progress import report_progress
from glassfit.core.schema import Schema, Table, batches
from glassfit.core.summary import Block, Curve, Intervals, Note, Summary
from glassfit.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

State = TypeVar("State")
Result = TypeVar("Result")
Kind: TypeAlias = Literal["prediction", "mean"]

MAX_COVARIANCE_CELLS = 250_000_000
_BATCH_CELLS = 500_000


@dataclass(frozen=True)
class Training:
    """The checked rows that a model is fitted on, and what it has to say about them."""

    table: Table
    y: Floats
    weights: Floats | None
    remarks: list[Note] = field(default_factory=list)

    def remark(self, text: str) -> None:
        """Record in the summary something harmless that was done to the data."""
        self.remarks.append(Note(text))

    def caution(self, text: str, category: type[Warning] = GlassfitWarning) -> None:
        """Warn now, and again in the summary and the report."""
        self.remarks.append(Note(text, caution=True))
        warn(text, category)

    def standardisation(self, y: Floats) -> tuple[float, float]:
        """Return these targets' mean and deviation; a constant's is zero, with a caution."""
        if np.ptp(y) > 4 * np.finfo(float).eps * np.abs(y).max():
            return float(y.mean()), float(y.std())
        self.caution("The target is constant, so there is nothing to learn or to explain.")
        return float(y[0]), 0.0


@dataclass(frozen=True)
class Fitted(Generic[State]):
    """Everything that a fit leaves behind, and all that is saved beside the parameters."""

    schema: Schema
    target: str
    target_mean: float
    rows: int
    remarks: tuple[Note, ...]
    state: State


class Estimator(BaseEstimator, ABC, Generic[State]):  # type: ignore[misc]
    """A model that fits a raw table and explains its predictions."""

    _title: ClassVar[str]
    _method: ClassVar[str]
    _state_type: ClassVar[type]
    _scale: ClassVar[Scale] = "target"
    _holds_training_rows: ClassVar[bool] = False

    # ---- What a model supplies

    @abstractmethod
    def _fit(self, training: Training) -> State:
        """Check the parameters and fit."""

    @abstractmethod
    def _breakdown(self, values: Floats, uncertainty: Uncertainty) -> Breakdown:
        """Explain a batch of coded rows."""

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Say what was learned."""

    # ---- What a model may change

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        """Choose the columns to fit on, in the table's order."""
        return names

    def _explained_columns(self) -> list[int]:
        """Give the positions in the schema of the columns that a breakdown covers."""
        return list(range(len(self._fitted.schema.columns)))

    def _reference(self) -> Floats:
        """Give the coded row from which contributions are measured."""
        return self._fitted.schema.centre

    def _degrees_of_freedom(self) -> float:
        """Give those of the Student's t that turns standard deviations into intervals."""
        return np.inf

    def _row_notes(self, values: Floats) -> Iterable[RowNote]:
        """Add the model's own notes on a batch of coded rows."""
        return ()

    def _batch_rows(self) -> int:
        """Say how many rows to work on at a time."""
        return max(1, _BATCH_CELLS // len(self._fitted.schema.columns))

    # ---- Public

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model. If that fails, an earlier fit is kept whole.

        Parameters
        ----------
        X : pandas or polars DataFrame, or array of shape (rows, columns)
            Numbers, categories, booleans and dates as they are, gaps included.
        y : array of shape (rows,)
            The target, without gaps.
        """
        return self._fit_rows(X, y, None)

    def explain(self, X: Any, *, uncertainty: bool = True, covariance: bool = False) -> Explanation:
        """Break each row's prediction down by column.

        Parameters
        ----------
        X : DataFrame or array
            Frames are matched by column name.
        uncertainty : bool
            Whether to compute standard deviations, which is most of the work.
        covariance : bool
            Whether to add each row's full covariance matrices.
        """
        return self._explain(X, uncertainty, covariance, self._breakdown, self._reference())

    def notes(self, X: Any) -> "pd.Series[str]":
        """Return what to know about each row before trusting its prediction; mostly nothing."""
        return self._notes(self._fitted.schema.code(X, type(self).__name__))

    def summary(self) -> Summary:
        """Return what the model learned and what was done to the data."""
        fitted = self._fitted
        cautions = [note for note in fitted.remarks if note.caution]
        remarks = [note for note in fitted.remarks if not note.caution]
        return Summary(
            f"{self._title} of {fitted.target}, fitted on {counted(fitted.rows, 'row')}",
            (*cautions, *self._blocks(), *data_blocks(fitted.schema, self._reference()), *remarks),
        )

    def plot(self, name: str | None = None) -> "Figure":
        """Draw one of the summary's pictures; by default the first."""
        from glassfit.display.blocks import plot_block

        pictures = {b.name: b for b in self._blocks() if isinstance(b, Intervals | Curve)}
        if not pictures:
            raise GlassfitError("This model's summary has no picture; plot an explanation instead.")
        if name is not None and name not in pictures:
            raise GlassfitError(f"There is no picture {name!r}. {did_you_mean(name, pictures)}")
        return plot_block(pictures[name or next(iter(pictures))])

    @property
    def n_features_in_(self) -> int:
        """The number of columns given to `fit`."""
        return len(self._fitted.schema.names)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns given to `fit`, if they were all text."""
        schema = self._fitted.schema
        if not (schema.named and all(isinstance(name, str) for name in schema.names)):
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    # ---- Shared machinery

    @property
    def _fitted(self) -> Fitted[State]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._result

    @property
    def _state(self) -> State:
        return self._fitted.state

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        frame, named = as_frame(X)
        target, values = as_target(y, frame.index)
        weights = as_weights(sample_weight, frame.index)
        if len(frame) < 2:
            raise GlassfitError(
                f"A model needs at least 2 rows, and the table has {counted(len(frame), 'sample')}."
            )
        wanted = self._wanted_columns(list(frame.columns))
        table, doubts = infer_table(frame, named, wanted, values, weights)
        training = Training(table, values, weights)
        for doubt in doubts:
            training.caution(doubt)
        state = self._fit(training)
        mean = float(np.average(values, weights=weights))
        self._result = Fitted(
            table.schema, target, mean, len(table), tuple(training.remarks), state
        )
        return self

    def _code(self, X: Any) -> Table:
        table = self._fitted.schema.code(X, type(self).__name__)
        warn_of_guesses(table)
        return table

    def _over_batches(
        self, table: Table, task: str, work: Callable[[Floats, slice], Result]
    ) -> Iterator[tuple[slice, Result]]:
        """Do `work` on each batch of coded rows; a table without rows is one empty batch."""
        for rows in batches(len(table), self._batch_rows()) if len(table) else [slice(0, 0)]:
            report_progress(f"{task} row {rows.start:,} of {len(table):,}")
            yield rows, work(table.values(rows), rows)

    def _notes(self, table: Table) -> "pd.Series[str]":
        found = self._over_batches(table, "checking", lambda values, _: self._row_notes(values))
        return row_notes(
            table, ((rows.start + i, text) for rows, notes in found for i, text in notes)
        )

    def _explain(
        self,
        X: Any,
        uncertainty: bool,
        covariance: bool,
        breakdown: Callable[[Floats, Uncertainty], Breakdown],
        reference: Floats,
    ) -> Explanation:
        table, explained = self._code(X), self._explained_columns()
        if covariance and len(table) * len(explained) ** 2 > MAX_COVARIANCE_CELLS:
            raise GlassfitError(
                f"The covariances of {len(explained):,} columns for {len(table):,} rows are over "
                f"the limit of {MAX_COVARIANCE_CELLS:,} numbers. Explain fewer rows at a time."
            )
        depth: Uncertainty = "covariance" if covariance else "std" if uncertainty else "none"
        parts = self._over_batches(table, "explaining", lambda values, _: breakdown(values, depth))
        return Explanation(
            **join_breakdowns(parts, table, explained),
            reference=table.schema.decode(reference),
            target=self._fitted.target,
            scale=self._scale,
            method=self._method,
            notes=self._notes(table),
            degrees_of_freedom=self._degrees_of_freedom(),
        )


class Regressor(RegressorMixin, Estimator[State]):  # type: ignore[misc]
    """A model of a numeric target, with intervals."""

    _takes_weights: ClassVar[bool] = False

    @abstractmethod
    def _output(self, values: Floats) -> Floats:
        """Predict a batch of coded rows."""

    @abstractmethod
    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        """Give the standard deviation of a new row about its prediction, or that of the mean."""

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Give the predictions with their lower and upper bounds."""
        output = self._output(values)
        reach = interval_factor(level, self._degrees_of_freedom()) * self._std(
            values, kind, weights
        )
        return output, output - reach, output + reach

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict each row, in the target's units.

        With `return_std`, return also the standard deviation of a new row, noise included.
        """
        table = self._code(X)
        output = self._joined(table, lambda values, _: self._output(values))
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

    def _joined(self, table: Table, work: Callable[[Floats, slice], Floats]) -> Floats:
        return np.concatenate([part for _, part in self._over_batches(table, "predicting", work)])
