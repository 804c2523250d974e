"""GPX for classes: regression on labels of ±1, with calibrated probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.explanation import Scale
from glassfit.core.summary import Block, Grid, Note
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.gpx_summary import overview
from glassfit.models.gp.local_weights import GPX, weight_breakdown
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import stage
from glassfit.tables.row_notes import RowNote
from glassfit.tables.training import Training

_MOST_CLASSES_DESCRIBED = 6


@dataclass(frozen=True)
class GPXClassifierState:
    """The positive class's process, or one for each of more, scaled to calibrated scores."""

    saved_name = "GPXClassifierState"

    processes: tuple[GPState, ...]
    left_out_accuracy: float


class GPXClassifier(GPX[GPXClassifierState], Classifier[GPXClassifierState]):
    """GPX for two or more classes.

    It fits a regression to labels of +1 and −1, as Yoshikawa and Iwata do: one for two classes,
    and one for each class against the rest beyond that. A straight line from those scores to
    log-odds is then fitted on leave-one-out predictions. Being straight, it keeps the breakdown
    exact: of the log-odds for two classes, and for more of the score whose softmax is the
    probability.

    Parameters
    ----------
    kernel, lengthscales, kernel_columns, explained_columns, hyperparameters
        As for `GPXRegressor`.
    max_iter, solver, device, published
        As for `GPXRegressor`.

    Attributes
    ----------
    classes_ : ndarray
    n_iter_ : int
        The most Newton steps that one regression took on the full table.
    solver_ : {"exact", "local"}
    """

    _state_type = GPXClassifierState

    @property
    def n_iter_(self) -> int:
        return max(process.optimum.steps for process in self._state.processes)

    def _fit(self, training: Training) -> GPXClassifierState:
        count = int(training.y.max()) + 1
        fitted = [1] if count == 2 else range(count)
        prepared = self._prepare(training, len(fitted))
        processes, left_out = [], []
        for number, k in enumerate(fitted, 1):
            signs = np.where(prepared.y == k, 1.0, -1.0)
            with stage(f"class {number} of {len(fitted)}"):
                process, residuals = self._fit_process(training, prepared, signs)
            processes.append(process)
            left_out.append(signs[: len(residuals)] - residuals)
        classes = prepared.y[: len(residuals)].astype(np.int64)
        scores = np.zeros((len(classes), count))
        # One wild cell gives its row a wild score, which would flatten all the probabilities.
        scores[:, fitted] = np.clip(left_out, -2, 2).T
        slope, shifts = fit_softmax(scores, classes)
        accuracy = float(np.mean((slope * scores + shifts).argmax(axis=1) == classes))
        shifts -= shifts[0] if count == 2 else 0
        scaled = (
            process.changed(
                offset=float(slope * process.offset + shifts[k]), spread=slope * process.spread
            )
            for k, process in zip(fitted, processes, strict=True)
        )
        return GPXClassifierState(tuple(scaled), accuracy)

    def _processes(self) -> tuple[GPState, ...]:
        return self._state.processes

    def _process(self, position: int) -> tuple[GPState, float]:
        """Return a class's process and sign: of two classes, the first is the second negated."""
        processes = self._state.processes
        return (
            (processes[0], 2.0 * position - 1)
            if len(processes) == 1
            else (processes[position], 1.0)
        )

    def _probabilities(self, values: Floats) -> Floats:
        scores = [process.predict(values) for process in self._state.processes]
        if len(scores) == 1:
            scores.insert(0, np.zeros(len(values)))
        return special.softmax(np.column_stack(scores), axis=1)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        def explain(position: int, rows: Floats) -> Breakdown:
            process, sign = self._process(position)
            return weight_breakdown(process, rows, request.uncertainty).times(sign)

        return by_class(explain, values, classes)

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.processes) == 1 else "score"

    def _reference(self) -> Floats:
        return self._state.processes[0].features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.processes[0].explained.tolist()

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.processes[0].row_notes(values)

    def _blocks(self) -> list[Block]:
        processes, labels = self._state.processes, self._classes.labels
        blocks: list[Block] = [
            Grid(
                "Fit",
                (),
                (
                    ("Leave-one-out accuracy", self._state.left_out_accuracy),
                    ("Solver", processes[0].solver),
                ),
            ),
            Note("Probabilities are calibrated on the leave-one-out scores of a regression on ±1."),
        ]
        if not processes[0].spread:
            return [*blocks, Note("The columns tell nothing of the class.", caution=True)]
        if len(processes) == 1:
            return overview(processes[0], f"the log-odds of {labels[1]}") + blocks
        described = zip(processes[:_MOST_CLASSES_DESCRIBED], labels, strict=False)
        return [
            overview(process, f"the score of {label}")[0] for process, label in described
        ] + blocks
