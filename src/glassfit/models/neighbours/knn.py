"""k-nearest neighbours for numbers and for classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.classifier import Classifier
from glassfit.core.explanation import Scale
from glassfit.core.options import checked_smoothing
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.summary import Block, Note
from glassfit.models.neighbours.distances import Rows
from glassfit.models.neighbours.knn_base import KNN, LeftOut, Neighbours, best
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors, summarise_errors
from glassfit.tables.formatting import format_number
from glassfit.tables.target import MAX_CLASSES
from glassfit.tables.training import Training

_FOLDS = 10


@dataclass(frozen=True)
class KNNRegressorState(Neighbours):
    """The neighbours, and the errors that prediction intervals come from."""

    saved_name = "KNNRegressorState"

    errors: Errors


@dataclass(frozen=True)
class KNNClassifierState(Neighbours):
    """The neighbours, and the number of imagined ones that have the classes' overall shares."""

    saved_name = "KNNClassifierState"

    prior_rows: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.prior_rows < np.inf and np.isin(self.rows.y, range(MAX_CLASSES)).all()):
            raise ValueError("the classes or their smoothing are impossible")

    @property
    def targets(self) -> Floats:
        return _one_hot(self.rows.y)

    @property
    def trust(self) -> float:
        return self.k / (self.k + self.prior_rows)

    def outputs(self, values: Floats) -> Floats:
        return super().outputs(values).clip(0, 1)


def _one_hot(classes: Floats) -> Floats:
    return (classes[:, None] == np.arange(classes.max() + 1)).astype(float)


class KNNRegressor(KNN[KNNRegressorState], ConformalRegressor[KNNRegressorState]):
    """The mean target of the k most similar training rows.

    Numbers and dates are standardised, two levels of a category are √2 apart, and rows that tie
    for the last place share it. The fitted model holds the training rows.

    Parameters
    ----------
    k : int, optional
        The number of neighbours. By default it is chosen by leave-one-out error.

    Attributes
    ----------
    k_ : int
    """

    _state_type = KNNRegressorState

    def __init__(self, *, k: int | None = None) -> None:
        self.k = k

    def _fit(self, training: Training) -> KNNRegressorState:
        rows = Rows.learn(training)
        left_out, (centre, spread) = LeftOut.choose(rows), training.standardisation(rows.y)
        ks = left_out.candidates(self.k, len(rows.y))
        losses = left_out.losses(rows, (rows.y[:, None] - centre) / (spread or 1), ks)
        # A row's error is taken at the k that other rows chose, lest the choice flatter it.
        folds = np.arange(len(losses)) % _FOLDS
        choices = np.array([best(losses[folds != fold]) for fold in range(_FOLDS)])
        errors = spread * np.sqrt(losses[np.arange(len(losses)), choices[folds]])
        scores = spread * np.sqrt(losses.mean(axis=0))
        return KNNRegressorState(
            rows,
            int(ks[best(losses)]),
            ks,
            scores,
            len(losses),
            summarise_errors(errors, len(errors)),
        )

    def _output(self, values: Floats) -> Floats:
        return self._state.outputs(values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return self._explain(values, np.zeros(len(values), dtype=np.int64), request.reference)

    def _shown_target(self, y: float) -> float:
        return float(y)

    def _errors(self) -> Errors:
        return self._state.errors

    def _blocks(self) -> list[Block]:
        return self._fit_blocks("RMSE")


class KNNClassifier(KNN[KNNClassifierState], Classifier[KNNClassifierState]):
    """The classes' shares among the k most similar training rows.

    Distances and ties are as for `KNNRegressor`. The fitted model holds the training rows.

    Parameters
    ----------
    k : int, optional
        The number of neighbours. By default it is chosen by the leave-one-out Brier score.
    smoothing : float
        The number of imagined neighbours that have the classes' overall shares, so that a few
        rows never claim certainty. 0 gives the raw shares.

    Attributes
    ----------
    classes_ : ndarray
    k_ : int
    """

    _state_type = KNNClassifierState

    def __init__(self, *, k: int | None = None, smoothing: float = 1.0) -> None:
        self.k = k
        self.smoothing = smoothing

    def _fit(self, training: Training) -> KNNClassifierState:
        smoothing, rows = checked_smoothing(self.smoothing, zero=True), Rows.learn(training)
        left_out, targets = LeftOut.choose(rows), _one_hot(rows.y)
        ks, prior_rows = left_out.candidates(self.k, len(rows.y)), smoothing * left_out.repeats
        losses = left_out.losses(rows, targets - targets.mean(axis=0), ks, prior_rows)
        return KNNClassifierState(
            rows, int(ks[best(losses)]), ks, losses.mean(axis=0), len(losses), prior_rows
        )

    def _probabilities(self, values: Floats) -> Floats:
        # Rounding must not decide between classes with equal votes.
        return self._state.outputs(values).round(14)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        return self._explain(values, classes, request.reference)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        assert request.target_class is not None
        return self._state.outputs(values)[:, request.target_class]

    def _scale(self) -> Scale:
        return "probability"

    def _shown_target(self, y: float) -> Any:
        return self._classes.labels[int(y)]

    def _blocks(self) -> list[Block]:
        prior_rows = self._state.prior_rows
        text = (
            f"Probabilities count the neighbours and {format_number(prior_rows)} more with the "
            "classes' overall shares, so they never reach 0 or 1."
            if prior_rows
            else "Probabilities are the neighbours' raw shares: 0 or 1 does not mean certainty."
        )
        return [*self._fit_blocks("Brier score"), Note(text)]
