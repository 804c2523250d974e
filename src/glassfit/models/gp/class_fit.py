"""Fit GPX to classes: by their likelihood, or as published, by regression on labels of ±1."""

from dataclasses import dataclass

import numpy as np

from glassfit.core.response import Response
from glassfit.errors import GlassfitError
from glassfit.models.gp.gp_fit import fit_processes, gpx_features, prepare
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.regression_fit import fit_gaussian
from glassfit.models.gp.sites import ClassTarget
from glassfit.models.gp.solvers import Prepared
from glassfit.numerics.arrays import Floats
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import stage
from glassfit.tables.training import Training

_SLOPE_SD = 0.2


@dataclass(frozen=True)
class GPXClassifierState:
    """One process for two classes, or one for each of more classes, scaled to calibrated scores."""

    saved_name = "GPXClassifierState"

    processes: tuple[GPState, ...]
    left_out_accuracy: float
    has_likelihood: bool = False


def fit_classes(options: GPOptions, training: Training) -> GPXClassifierState:
    """Fit one process for two classes, and one for each class if there are more."""
    count = int(training.y.max()) + 1
    prepared, y, response = prepare(options, training, gpx_features, 1 if count == 2 else count)
    if not options.is_automatic:
        return _regress_on_signs(options, training, prepared, y, response)
    logs = np.log(np.bincount(y.astype(np.int64), response.weights))
    centre = logs[1:] - logs[0] if count == 2 else logs - logs.mean()
    target = ClassTarget(y, response.weights, response.offset, centre, 1.0)
    first, states, held_out, _ = fit_processes(options, training, prepared, [target])
    scores = first.predictor(held_out.mean).T
    if count == 2:
        scores = np.insert(scores, 0, 0.0, axis=1)
    # An average of two models is too cautious, since each was fitted to stand alone.
    classes, kept = first.y.astype(np.int64), first.plausible(held_out.mean)
    slope, shifts = 1.0, np.zeros(count)
    if np.bincount(classes[kept], minlength=count).all():
        slope, shifts = fit_softmax(scores[kept], classes[kept], first.weights[kept], _SLOPE_SD)
    accuracy = np.average(
        (slope * scores + shifts).argmax(axis=1) == classes, weights=first.weights
    )
    return GPXClassifierState(_rescaled(states, slope, shifts), float(accuracy), True)


def _rescaled(processes: list[GPState], slope: float, shifts: Floats) -> tuple[GPState, ...]:
    """Multiply the classes' scores by a slope, and add a shift for each class."""
    return tuple(
        process.changed(offset=float(slope * process.offset + shift), spread=slope * process.spread)
        for process, shift in zip(
            processes, np.diff(shifts) if len(processes) == 1 else shifts, strict=True
        )
    )


def _regress_on_signs(
    options: GPOptions, training: Training, prepared: Prepared, y: Floats, response: Response
) -> GPXClassifierState:
    """Fit a regression on ±1 for each class, and scale its scores to log-odds (Platt scaling)."""
    if np.ptp(response.weights):
        raise GlassfitError("Sample weights need the default model, without fixed hyperparameters.")
    count = int(y.max()) + 1
    fitted = [1] if count == 2 else range(count)
    processes, held_out = [], []
    for number, k in enumerate(fitted, 1):
        with stage(f"class {number} of {len(fitted)}"):
            fit = fit_gaussian(options, training, prepared, np.where(y == k, 1.0, -1.0), response)
        processes += fit.states
        held_out.append(fit.target.predictor(fit.held_out.mean)[0])
    classes = y[: len(held_out[0])].astype(np.int64)
    scores = np.zeros((len(classes), count))
    # One outlier gives its row an extreme score, which would flatten all the probabilities.
    scores[:, fitted] = np.clip(held_out, -2, 2).T
    slope, shifts = fit_softmax(scores, classes)
    accuracy = float(np.mean((slope * scores + shifts).argmax(axis=1) == classes))
    return GPXClassifierState(_rescaled(processes, slope, shifts), accuracy)
