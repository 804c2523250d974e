"""The base of every model. It owns validation, batching and the public methods.

A model supplies a fit that returns a frozen state of plain arrays (`_fit`), its output (see
`Regressor` and `Classifier`), its breakdown (`_breakdown`) and its summary (`_blocks`). Except for
the fit, these see a batch of coded rows and read the state alone, never the constructor's
parameters, so changing a parameter has no effect until the next fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from glassfit.core.breakdown import Breakdown, Request, Uncertainty, join_breakdowns
from glassfit.core.column_summary import data_blocks
from glassfit.core.dask_tasks import map_tasks
from glassfit.core.explanation import Explanation, Scale
from glassfit.core.summary import Block, Note, Picture, Summary
from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import as_category
from glassfit.tables.conversion import Name, as_frame, as_weights
from glassfit.tables.fingerprint import fingerprint, sample_hashes, usable_hashes
from glassfit.tables.formulas.design import Terms
from glassfit.tables.partitions.sources import is_partitioned, open_partitions
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote, row_notes, warn_of_guesses
from glassfit.tables.schema import Schema, Table, batches
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes, Target, Task
from glassfit.tables.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure

State = TypeVar("State")
Result = TypeVar("Result")

_BATCH_CELLS = 500_000
_FEWEST_BATCHES_TO_SPREAD = 4


@dataclass(frozen=True)
class Fitted(Generic[State]):
    """Everything that a fit leaves behind, and all that is saved beside the parameters."""

    saved_name = "Fitted"

    schema: Schema
    target: Target
    rows: int
    weighted: bool
    fingerprint: Ints
    remarks: tuple[Note, ...]
    state: State


@dataclass(frozen=True)
class Traits:
    """What a model declares of its shape, on the scale of its explanations, and when to use it."""

    linear: bool
    monotone: bool
    interactions: bool
    use: str


class Estimator(BaseEstimator, ABC, Generic[State]):  # type: ignore[misc]
    """A model that fits a raw table and explains its predictions."""

    _title: ClassVar[str]
    _method: ClassVar[str]
    _traits: ClassVar[Traits]
    _state_type: ClassVar[type]
    _task: ClassVar[Task]
    _target_type: ClassVar[type[Target]]
    _takes_any_reference: ClassVar[bool] = False
    _holds_training_rows: ClassVar[bool] = False
    _fits_partitions: ClassVar[bool] = False

    # ---- What a model supplies

    def _fit(self, training: Training) -> State:
        """Check the parameters and fit a table in memory. By default it is one partition."""
        return self._fit_parts(TrainingParts.whole(training))

    def _fit_parts(self, training: TrainingParts) -> State:
        """Check the parameters and fit a table in partitions, if `_fits_partitions` is set."""
        raise NotImplementedError

    @abstractmethod
    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        """Explain a batch of coded rows."""

    @abstractmethod
    def _explained_output(self, values: Floats, request: Request) -> Floats:
        """Give just the breakdown's output, which may be much quicker. The class is given."""

    @abstractmethod
    def _scale(self) -> Scale:
        """Say what that output is."""

    @abstractmethod
    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        """Give each row's prediction and its uncertainty, as the command line writes them."""

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Say what was learned."""

    # ---- What a model may change

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        """Choose the columns to fit on, in the table's order."""
        return names

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        """Name the columns to treat as categories, whatever they hold."""
        return []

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

    def _design_terms(self) -> Terms | None:
        """Return the terms of the design matrix, if the model has one.

        They set the size of a batch, and identify the rows in which a formula has no value.
        """
        return None

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        """Number the groups of rows that belong together, and so in one fold, if there are any."""
        return None

    def _target_blocks(self) -> list[Block]:
        """Describe the target in the summary."""
        return []

    def _batch_rows(self) -> int:
        """Say how many rows to work on at a time."""
        terms, columns = self._design_terms(), len(self._fitted.schema.columns)
        return max(1, _BATCH_CELLS // max(columns, terms.width if terms else 0))

    def _spreads_own_work(self) -> bool:
        """Say whether the work on one batch goes to the cluster, and so the batches must not."""
        return False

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

    def explain(
        self,
        X: Any,
        *,
        uncertainty: bool = True,
        covariance: bool = False,
        reference: Any = None,
        target_class: Any = None,
    ) -> Explanation:
        """Break each row's prediction down by column.

        Parameters
        ----------
        X : DataFrame or array
            Frames are matched by column name.
        uncertainty : bool
            Whether to compute standard deviations, which is most of the work.
        covariance : bool
            Whether to add each row's full covariance matrices.
        reference : Series, mapping, or a frame or array of one row, optional
            The row to measure from, to ask "why this one and not that one". By default it has a
            central value of each number and each category's commonest level. GPX's is fixed.
        target_class : optional
            The class to explain. By default the positive one of two, or each row's predicted one.
        """
        table, explained, target = self._code(X), self._explained_columns(), self._fitted.target
        if covariance:
            check_cells(
                len(table), len(explained) ** 2, "The covariances", "Explain fewer rows at a time."
            )
        depth: Uncertainty = "covariance" if covariance else "std" if uncertainty else "none"
        position = None
        if target_class is not None:
            if not isinstance(target, Classes):
                raise GlassfitError(f"{type(self).__name__} has no classes.", "target_class")
            position = target.position(target_class)
        request = Request(self._code_reference(reference), depth, position)
        parts = self._over_batches(
            table, "explaining", lambda values, _: self._breakdown(values, request), heavy=True
        )
        return Explanation(
            **join_breakdowns(parts, table, explained),
            reference=table.schema.decode(request.reference),
            target=target.name,
            scale=self._scale(),
            method=self._method,
            notes=self._notes(table),
            degrees_of_freedom=self._degrees_of_freedom(),
        )

    def notes(self, X: Any) -> "pd.Series[str]":
        """Return what to know about each row before trusting its prediction; mostly nothing."""
        return self._notes(self._fitted.schema.code(X, type(self).__name__))

    def summary(self) -> Summary:
        """Return what the model learned and what was done to the data."""
        fitted = self._fitted
        cautions = [note for note in fitted.remarks if note.caution]
        remarks = [note for note in fitted.remarks if not note.caution]
        return Summary(
            f"{self._title} of {fitted.target.name}, fitted on {counted(fitted.rows, 'row')}",
            (
                *cautions,
                *self._blocks(),
                *self._target_blocks(),
                *self._data_blocks(),
                *remarks,
            ),
        )

    def plot(self, name: Name | None = None) -> "Figure":
        """Draw one of the summary's pictures; by default the first."""
        from glassfit.display.summary_plots import plot_block

        return plot_block(self._picture(name))

    def _picture(self, name: Name | None) -> Picture:
        pictures = {b.name: b for b in self._blocks() if isinstance(b, Picture)}
        if not pictures:
            raise GlassfitError("This model's summary has no picture; plot an explanation instead.")
        if name is not None and name not in pictures:
            raise GlassfitError(f"There is no picture {name!r}. {did_you_mean(name, pictures)}")
        return pictures[next(iter(pictures)) if name is None else str(name)]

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

    def _data_blocks(self) -> list[Block]:
        return data_blocks(self._fitted.schema, self._reference())

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        partitioned = self._fits_partitions and is_partitioned(X)
        fit = self._fit_partitions if partitioned else self._fit_in_memory
        self._result = fit(X, y, sample_weight)
        return self

    def _fit_in_memory(self, X: Any, y: Any, sample_weight: Any) -> Fitted[State]:
        frame, named = as_frame(X)
        if categories := self._categories(list(frame.columns), y):
            frame = frame.copy(deep=False)
            for name in categories:
                frame[name] = as_category(frame[name])
        weights = as_weights(sample_weight, frame.index)
        if len(frame) < 2:
            raise GlassfitError(
                f"A model needs at least 2 rows, and the table has {counted(len(frame), 'sample')}."
            )
        target, values = self._target_type.learn(y, frame.index, weights)
        wanted = self._wanted_columns(list(frame.columns))
        table, doubts = infer_table(frame, named, wanted, values, weights)
        training = Training(table, target, values, weights)
        for doubt in doubts:
            training.caution(doubt)
        state = self._fit(training)
        return Fitted(
            table.schema,
            target,
            len(table),
            weights is not None,
            fingerprint(table, values),
            tuple(training.remarks),
            state,
        )

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> Fitted[State]:
        source = open_partitions(X, y, sample_weight)
        # This imports Dask, which is now known to be there.
        from glassfit.tables.partitions.partition_schema import survey_partitions

        categories = self._categories(source.names, source.like_y)
        wanted = self._wanted_columns(source.names)
        training = survey_partitions(source, wanted, categories, self._target_type)
        schema, rows = training.schema, training.rows
        hashes = training.parts.defer(
            lambda part: sample_hashes(part.table, part.y, part.start, rows), np.append
        )
        state = self._fit_parts(training)
        weighted, remarks = sample_weight is not None, tuple(training.remarks)
        return Fitted(
            schema, training.target, rows, weighted, usable_hashes(hashes()), remarks, state
        )

    def _code(self, X: Any) -> Table:
        table = self._fitted.schema.code(X, type(self).__name__)
        warn_of_guesses(table)
        if terms := self._design_terms():
            terms.warn_of_undefined(table)
        return table

    def _over_batches(
        self, table: Table, task: str, work: Callable[[Floats, slice], Result], heavy: bool = False
    ) -> Iterator[tuple[slice, Result]]:
        """Do `work` on each batch of coded rows; a table without rows is one empty batch.

        Many batches of `heavy` work go to the current Dask client, if there is one.
        """
        cuts = list(batches(len(table), self._batch_rows())) or [slice(0, 0)]

        def jobs() -> Iterator[tuple[Floats, slice]]:
            for rows in cuts:
                report_progress(f"{task} row {rows.start:,} of {len(table):,}")
                yield table.values(rows), rows

        if heavy and len(cuts) >= _FEWEST_BATCHES_TO_SPREAD and not self._spreads_own_work():
            return zip(cuts, map_tasks(lambda do, job: do(*job), work, jobs()), strict=True)
        return zip(cuts, starmap(work, jobs()), strict=True)

    def _notes(self, table: Table) -> "pd.Series[str]":
        found = self._over_batches(table, "checking", lambda values, _: self._row_notes(values))
        own = ((rows.start + i, text) for rows, notes in found for i, text in notes)
        terms = self._design_terms()
        return row_notes(table, chain(terms.undefined_notes(table) if terms else (), own))

    def _code_reference(self, reference: Any) -> Floats:
        if reference is None:
            return self._reference()
        if not self._takes_any_reference:
            raise GlassfitError(
                f"The reference row of a {type(self).__name__} is part of its fit.", "reference"
            )
        if isinstance(reference, pd.Series | dict):
            reference = pd.DataFrame([dict(reference)])
        elif np.ndim(reference) == 1:
            reference = [list(reference)]
        table = self._code(reference)
        if len(table) != 1:
            raise GlassfitError(f"The reference must be one row, not {len(table):,}.", "reference")
        return table.values()[0]

    def _joined(self, table: Table, work: Callable[[Floats, slice], Floats]) -> Floats:
        parts = self._over_batches(table, "predicting", work, heavy=True)
        return np.concatenate([part for _, part in parts])
