"""Calibrate class scores, so that predicted probabilities match the observed frequencies."""

import numpy as np
from scipy import optimize, special

from glassfit.numerics.arrays import Floats, Ints


def fit_softmax(
    scores: Floats, classes: Ints, weights: Floats | None = None, slope_sd: float | None = None
) -> tuple[float, Floats]:
    """Return a ≥ 0 and b (classes,) for which softmax(a · scores + b) best fits held-out scores.

    The labels are smoothed as in Platt scaling: a row whose class has m rows gives 1 / (m + 2) of
    its weight to the other classes. This keeps the slope a finite if the classes are separated.
    `weights`, which have a mean of 1, multiply the rows' losses. For scores that are nearly
    calibrated already, `slope_sd` replaces the smoothing by a normal prior on a, centred on 1.
    """
    rows, count = scores.shape
    smoothing = 1 / (np.bincount(classes, minlength=count)[classes, None] + 2)
    precision = 0.0
    if slope_sd is not None:
        smoothing, precision = 0 * smoothing, 1 / (rows * slope_sd**2)
    targets = np.where(classes[:, None] == np.arange(count), 1 - smoothing, smoothing / (count - 1))

    shares = np.full((rows, 1), 1 / rows) if weights is None else weights[:, None] / rows

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(parameters[0] * scores + parameters[1:], axis=1)
        residuals = (np.exp(logs) - targets) * shares
        pull = precision * (parameters[0] - 1)
        value = pull * (parameters[0] - 1) / 2 - np.sum(shares * targets * logs)
        return value, np.r_[np.sum(residuals * scores) + pull, residuals.sum(axis=0)]

    bounds = [(0, None)] + [(None, None)] * count
    options = {"ftol": 1e-15, "gtol": 1e-10}
    found = optimize.minimize(
        loss, np.eye(count + 1)[0], jac=True, bounds=bounds, options=options
    ).x
    return float(found[0]), found[1:]
