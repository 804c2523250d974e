"""Generalised additive models: one smooth curve for each column, added up."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Estimator, Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_count
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Grid, Note, Picture
from glassfit.errors import GlassfitError, did_you_mean, listing
from glassfit.models.gam.gam_fit import BATCH_CELLS, Problem, fit_amounts, fit_classes, prepare
from glassfit.models.gam.gam_state import GAMState, Score
from glassfit.models.gam.gam_summary import Curves
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.row_notes import warn_of_guesses
from glassfit.tables.schema import Schema
from glassfit.tables.target import Classes
from glassfit.tables.training import Training


class GAM(Estimator[GAMState]):
    """What the additive regressor and classifier share."""

    _title = "Additive model"
    _traits = Traits(False, False, False, "curved effects that can each be drawn")
    _state_type = GAMState
    _takes_any_reference = True
    _method = (
        "The breakdown is the model itself: it adds up one curve for each column. A contribution "
        "is the curve's height at this row's value less its height at the reference row's."
    )

    def __init__(self, *, n_knots: int = 20) -> None:
        self.n_knots = n_knots

    @abstractmethod
    def _curves(self) -> Curves:
        """Label the fit's scores."""

    def _picture(self, name: Name | None) -> Picture:
        """Any column's curve can be drawn, also one that the summary leaves out."""
        return (
            super()._picture(name) if name is None else self._curves().picture(self._position(name))
        )

    def _position(self, column: Name) -> int:
        names = [str(name) for name in self._fitted.schema.used]
        if str(column) not in names:
            raise GlassfitError(
                f"The model has no column {column!r}. {did_you_mean(column, names)}"
            )
        return names.index(str(column))

    def _curve(self, score: Score, column: Name, values: Any, level: float) -> pd.DataFrame:
        j = self._position(column)
        if values is None:
            return self._curves().frame(score, j, None, level)
        series, known = pd.Series(values), self._fitted.schema.columns[j]
        table = Schema((known.name,), True, (known,)).code(series.to_frame(known.name), "curve")
        warn_of_guesses(table)
        cells = table.values()[:, 0]
        return self._curves().frame(score, j, cells, level).assign(value=series.array)

    def _prepare(self, training: Training) -> Problem:
        check_count("n_knots", self.n_knots, 2)
        return prepare(training, int(self.n_knots))

    def _reference(self) -> Floats:
        return self._state.layout.centre

    def _degrees_of_freedom(self) -> float:
        return self._state.residual_freedom

    def _batch_rows(self) -> int:
        return BATCH_CELLS // max(self._state.layout.size, len(self._state.layout.columns))


class GAMRegressor(GAM, Regressor[GAMState]):
    """A sum of smooth curves, one for each column, with Gaussian noise.

    Each number gets a penalised cubic spline and each level of a category a lightly shrunken
    effect. REML chooses how smooth each curve is, down to a straight line.

    Parameters
    ----------
    n_knots : int
        The most knots of one curve. It limits the detail, and does not set the smoothness. With 2,
        every curve is a line.
    """

    def curve(self, column: Name, values: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return a frame of `value`, `effect`, `lower` and `upper`, from the reference row.

        Parameters
        ----------
        column : str or int
            The column's name.
        values : sequence, optional
            Where to read the curve. By default at every level, or over the training range and, if
            the column had gaps, last at a gap.
        level : float
            Of the band, which holds at each value separately.
        """
        return self._curve(self._state.scores[0], column, values, level)

    def _fit(self, training: Training) -> GAMState:
        return fit_amounts(self._prepare(training))

    def _output(self, values: Floats) -> Floats:
        return self._state.outputs(values)[:, 0]

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        noise = state.noise if kind == "prediction" else 0.0
        return np.hypot(np.sqrt(state.variance(state.scores[0], values)), noise)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return self._state.breakdown(self._state.scores[0], values, request)

    def _curves(self) -> Curves:
        name = self._fitted.target.name
        return Curves(self._state, self._fitted.schema.columns, name, (name,))

    def _blocks(self) -> list[Block]:
        facts = (
            ("Noise standard deviation", self._state.noise),
            ("Effective degrees of freedom", 1 + float(self._state.scores[0].freedom.sum())),
        )
        return [Grid("Fit", (), facts), *self._curves().blocks()]


class GAMClassifier(GAM, Classifier[GAMState]):
    """A logistic additive model: the log-odds are a sum of smooth curves, one for each column.

    Beyond two classes, each is fitted against the rest. Those scores are scaled and shifted so that
    their softmax is calibrated on approximate leave-one-out predictions.

    Parameters
    ----------
    n_knots : int
        As for `GAMRegressor`.

    Attributes
    ----------
    classes_ : ndarray
    """

    def curve(
        self, column: Name, values: Any = None, *, level: float = 0.95, target_class: Any = None
    ) -> pd.DataFrame:
        """Return a frame of `value`, `effect`, `lower` and `upper`, from the reference row.

        Parameters
        ----------
        column, values, level
            As for `GAMRegressor.curve`.
        target_class : optional
            Whose log-odds or score. By default the positive class of two; needed with more.
        """
        classes = self._classes
        if target_class is None and len(classes.labels) > 2:
            raise GlassfitError(
                f"Each class has its own curve; choose one of {listing(classes.labels)} with "
                "target_class.",
                "target_class",
            )
        position = 1 if target_class is None else classes.position(target_class)
        return self._curve(self._score(position), column, values, level)

    def _fit(self, training: Training) -> GAMState:
        assert isinstance(training.target, Classes)
        return fit_classes(self._prepare(training), training.target.labels)

    def _score(self, position: int) -> Score:
        """Return a class's score: of two classes, the first's is the second's negated."""
        scores = self._state.scores
        if len(scores) > 1:
            return scores[position]
        return replace(scores[0], coefficients=(2 * position - 1) * scores[0].coefficients)

    def _probabilities(self, values: Floats) -> Floats:
        outputs = self._state.outputs(values)
        if outputs.shape[1] == 1:
            return special.expit(np.hstack([-outputs, outputs]))
        return special.softmax(outputs, axis=1)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        return by_class(
            lambda k, rows: self._state.breakdown(self._score(k), rows, request), values, classes
        )

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.scores) == 1 else "score"

    def _curves(self) -> Curves:
        labels, name = tuple(map(str, self._classes.labels)), self._classes.name
        columns = self._fitted.schema.columns
        if len(labels) == 2:
            return Curves(self._state, columns, f"log-odds of {name} = {labels[1]}", labels[1:])
        return Curves(self._state, columns, f"class scores of {name}", labels)

    def _blocks(self) -> list[Block]:
        blocks = self._curves().blocks()
        if len(self._state.scores) > 1:
            text = "Each class is fitted against the rest; the scores' softmax is the probability."
            blocks.append(Note(text))
        return blocks
