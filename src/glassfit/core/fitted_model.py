"""What the layers above `models` may ask of a model.

An estimator's public methods are for users, and a released one can never be taken back. The command
line, the report, evaluation and saving need more than users do, and they get it here. `ModelClass`
describes a class of model, and `FittedModel` is a read-only view of a fitted estimator.

This is the only module, apart from the estimators, that uses their underscore members; ruff's rule
SLF001 enforces that. If an upper layer needs something new, add it here, for every model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from glassfit.core.breakdown import Request
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.estimates import Estimates, HasEstimates, NoCovariance
from glassfit.core.estimator import Estimator, Fitted, Traits
from glassfit.core.explanation import Explanation
from glassfit.core.model_output import ModelOutput
from glassfit.core.monotone import constraints_text
from glassfit.core.regressor import Regressor
from glassfit.core.scales import ScaleOption
from glassfit.core.summary import Block, Note, Summary
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.device_memory import DeviceMemoryError
from glassfit.tables.conversion import Name
from glassfit.tables.fingerprint import share_seen
from glassfit.tables.formulas.design import Terms
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.schema import Schema, Table, batches
from glassfit.tables.target import Classes, Target, Task


@dataclass(frozen=True)
class ModelClass:
    """What a class of model declares about itself, before any fit.

    Attributes
    ----------
    name : str
        The name of the Python class, as saved files record it.
    title : str
        The model's name in words.
    task : {"regression", "classification"}
        Whether it predicts a number or a class.
    traits : Traits
        Whether it is linear or monotone, whether it has interactions, and when to use it.
    fits_partitions : bool
        Whether it can fit a table one partition at a time.
    holds_training_rows : bool
        Whether a fitted model, and so its saved file, contains the training rows.
    takes_weights : bool
        Whether its `fit` takes `sample_weight`.
    has_diagnosis : bool
        Whether it has a `diagnose` method, which checks its assumptions.
    state_type : type
        The dataclass in which it keeps what it has learned.
    """

    name: str
    title: str
    task: Task
    traits: Traits
    fits_partitions: bool
    holds_training_rows: bool
    takes_weights: bool
    has_diagnosis: bool
    state_type: type

    @classmethod
    def of(cls, estimator_class: type[Estimator[Any]]) -> "ModelClass":
        """Describe a class of estimator."""
        return cls(
            name=estimator_class.__name__,
            title=estimator_class._title,
            task=estimator_class._task,
            traits=estimator_class._traits,
            fits_partitions=estimator_class._fits_partitions,
            holds_training_rows=estimator_class._holds_training_rows,
            takes_weights=has_fit_parameter(estimator_class, "sample_weight"),
            has_diagnosis=hasattr(estimator_class, "diagnose"),
            state_type=estimator_class._state_type,
        )


class FittedModel:
    """A read-only view of a fitted estimator. An unfitted one raises `NotFittedError`.

    Attributes
    ----------
    estimator : Estimator
        The estimator itself, for its public methods, such as `predict` and `explain`.
    model_class : ModelClass
        What its class declares.
    record : Fitted
        Everything that the fit produced. This is for saving; other callers should not look inside.
    schema : Schema
        The training columns, and how they are coded.
    target : Target
        The target's name, and its mean or its classes.
    training_rows : int
        The number of rows that it was fitted on.
    weighted : bool
        Whether it was fitted with sample weights.
    remarks : tuple of Note
        The notes and warnings from the fit.
    converts_scale : bool
        Whether its default explanation is converted from the link's scale to the target's units.
    """

    def __init__(self, estimator: Estimator[Any]) -> None:
        self.estimator = estimator
        self.model_class = ModelClass.of(type(estimator))
        self.record: Fitted[Any] = estimator._fitted
        self.schema: Schema = self.record.schema
        self.target: Target = self.record.target
        self.training_rows: int = self.record.rows
        self.weighted: bool = self.record.weighted
        self.remarks: tuple[Note, ...] = self.record.remarks
        self.converts_scale = estimator._chosen_scale() != estimator._scale()

    @property
    def positive_class(self) -> int | None:
        """The position in `classes_` of the positive class, or None without exactly two classes."""
        target = self.target
        return target.positive if isinstance(target, Classes) and len(target.labels) == 2 else None

    @property
    def scale_note(self) -> str:
        """Sentences on the scale of the results if a formula transforms the target, or ""."""
        return self.estimator._scale_note()

    @property
    def title(self) -> str:
        """The model's name in words, such as "Probit regression"."""
        return self.estimator._fitted_title()

    @property
    def monotone(self) -> dict[Name, int]:
        """The sign of each constrained column, for the prediction or the second class."""
        pairs = zip(self.schema.used, self.record.signs, strict=False)
        return {name: sign for name, sign in pairs if sign}

    @property
    def monotone_text(self) -> str:
        """A sentence that states the monotone constraints, or "" if there are none."""
        signs = self.record.signs
        return constraints_text(self.schema, self.target, signs) if signs else ""

    def code(self, X: Any) -> Table:
        """Code new rows as the training rows were coded, with the warnings that `predict` gives."""
        return self.estimator._code(X)

    def reference_row(self) -> Floats:
        """Return the coded row from which contributions are measured."""
        return self.estimator._reference()

    def prediction_table(self, X: Any, level: float, kind: Any = "prediction") -> pd.DataFrame:
        """Return each row's prediction, with its interval or with the probability of each class."""
        return self.estimator._prediction_table(X, level, kind)

    def explained_output(self, values: Floats, target_class: int) -> Floats:
        """Return the `output` of the default explanation of coded rows, without contributions.

        `target_class` is the position of the class to explain. A regressor ignores it.
        """
        request = Request(self.reference_row(), "none", target_class)
        output = np.empty(len(values))
        for rows in batches(len(values), self.estimator._batch_rows()):
            output[rows] = self.estimator._default_output(values[rows], request)
        return output

    def output(
        self, scale: ScaleOption | None = None, target_class: int | None = None
    ) -> ModelOutput:
        """Return the output as a function of coded rows, which also estimates combinations of it.

        `scale` is as in `explain`, but the default is the scale of `predict` or `predict_proba`.
        `target_class` is the position of a class. The default is the positive class.
        """
        default: ScaleOption = "probability" if isinstance(self.target, Classes) else "target"
        chosen = self.estimator._chosen_scale(default if scale is None else scale)
        return self.estimator._model_output(chosen, target_class)

    def probabilities(self, table: Table) -> Floats:
        """Return a classifier's `predict_proba` for a table that is already coded."""
        estimator = self.estimator
        assert isinstance(estimator, Classifier)
        return estimator._joined(table, lambda values, _: estimator._probabilities(values))

    @property
    def terms(self) -> Terms | None:
        """The terms of the design matrix, if the model has one."""
        return self.estimator._design_terms()

    @property
    def drops_incomplete_rows(self) -> bool:
        """Whether it was told to fit only on the rows without missing values."""
        return getattr(self.estimator, "missing", None) == "drop"

    def estimates(self) -> Estimates:
        """Return the coefficients with their covariance, or raise `NoCovariance`."""
        if not isinstance(self.record.state, HasEstimates):
            raise NoCovariance(
                f"{self.model_class.name} has no coefficients with a covariance that is valid for "
                "tests. Use LinearRegression, LogisticRegression or GLMRegressor, or see this "
                "model's marginal effects."
            )
        return self.record.state.estimates(self.target)

    def own_notes(self, values: Floats) -> Iterator[tuple[int, str]]:
        """Yield the model's own notes on some coded rows, each after its row's position."""
        for rows in batches(len(values), self.estimator._batch_rows()):
            for row, text in self.estimator._row_notes(values[rows]):
                yield rows.start + row, text

    def own_curve(self, column: Name, values: Any, level: float, target_class: int | None) -> Any:
        """Return the frame of a curve that the model stores, as a GAM does, or else None."""
        return self.estimator._own_curve(column, values, level, target_class)

    def training_slices(self, j: int) -> Floats | None:
        """Return the means of equal slices of a sorted numeric column. Version 0.1 saved none."""
        return None if self.record.quantiles is None else self.record.quantiles[:, j]

    def equation(self) -> Equation | None:
        """Return the model as arithmetic on one coded row, or None if it needs training rows."""
        return self.estimator._equation()

    def row_groups(self, table: Table) -> Ints | None:
        """Return each row's group, if the model has groups of rows that must share a fold."""
        return self.estimator._row_groups(table.frame)

    @property
    def family(self) -> Any:
        """The likelihood whose deviance scores a numeric target. It is None for classes."""
        return self.estimator._family() if isinstance(self.estimator, Regressor) else None

    @property
    def weighs_new_rows(self) -> bool:
        """Whether a new row's prediction interval depends on its sample weight."""
        estimator = self.estimator
        return self.weighted and isinstance(estimator, Regressor) and estimator._takes_weights

    @property
    def exposure(self) -> int | None:
        """The position of the exposure among the schema's columns, if the model has one."""
        return self.estimator._exposure()

    def exposures(self, table: Table) -> Floats | None:
        """Return each row's exposure, if the model has one."""
        position = self.exposure
        return None if position is None else np.asarray(table.cells[position], dtype=float)

    def training_weights(self, table: Table, y: Floats) -> Floats | None:
        """Return the fit's weights, if it was not loaded from a file and these are its rows."""
        remembered = self.estimator._fit_weights
        return None if remembered is None else remembered.for_rows(table, y)

    def share_trained_on(self, table: Table, y: Any) -> float:
        """Estimate the share of these rows that were among the training rows."""
        actual = self.target.code(y, table.frame.index)
        if not len(actual):
            return 0.0
        return share_seen(self.record.fingerprint, self.training_rows, table, actual)

    def learned_blocks(self) -> list[Block]:
        """Return the blocks of the summary that say what the model learned."""
        return self.estimator._blocks()

    def data_blocks(self) -> list[Block]:
        """Return the blocks of the summary that describe the columns."""
        return self.estimator._data_blocks()


def is_glassfit_model(model: object) -> bool:
    """Return whether a model has this interface, unlike one from another library."""
    return isinstance(model, Estimator)


def wanted_columns(estimator: Estimator[Any], names: list[Any]) -> list[Any]:
    """Return the columns that an estimator would fit on, in a table that has these `names`."""
    return estimator._wanted_columns(names)


def row_rules(estimator: Estimator[Any], names: list[Any]) -> RowRules:
    """Return the changes that an estimator makes to its rows. A fitted one ignores `names`."""
    if estimator.__sklearn_is_fitted__():
        names = list(estimator._fitted.schema.names)
    try:
        return estimator._row_rules(names)
    except GlassfitError:  # its fit reports a wrong option
        return RowRules()


def restore_fit(estimator: Estimator[Any], record: Fitted[Any]) -> None:
    """Give a new estimator the `record` of an earlier fit.

    One row is then explained, so that arrays of the wrong shape fail now and not in later use.
    """
    estimator._result = record
    reference = estimator._reference()
    try:
        estimator._breakdown(reference[None, :].copy(), Request(reference))
    except DeviceMemoryError:
        raise
    except GlassfitError:  # a model that is too large to explain can still predict
        pass


def summary_blocks(summary: Summary) -> tuple[Block, ...]:
    """Return all the blocks of a summary, in order."""
    return summary._blocks


def contribution_table(explanation: Explanation, rows: slice, level: float) -> pd.DataFrame:
    """Return the part of `explanation.to_frame(level)` that belongs to a slice of its rows."""
    return explanation._long(rows, level)


def evidence_blocks(explanation: Explanation, row: int, most: int = 12) -> list[Block]:
    """Return the first `most` of one row's rules, tree nodes or neighbours, as summary blocks."""
    return explanation._evidence_blocks(row, most)
