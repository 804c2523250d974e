"""Turn class scores into probabilities that come true about as often as they say."""

import numpy as np
from scipy import optimize, special

from glassfit.numerics.arrays import Floats, Ints


def fit_softmax(scores: Floats, classes: Ints) -> tuple[float, Floats]:
    """Return a ≥ 0 and b (classes,) for which softmax(a · scores + b) best fits held-out scores.

    As in Platt's method, a row of a class with m rows counts as 1 / (m + 2) for the other classes,
    which keeps a finite when the scores separate the classes.
    """
    rows, count = scores.shape
    doubt = 1 / (np.bincount(classes, minlength=count)[classes, None] + 2)
    targets = np.where(classes[:, None] == np.arange(count), 1 - doubt, doubt / (count - 1))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(parameters[0] * scores + parameters[1:], axis=1)
        excess = (np.exp(logs) - targets) / rows
        return -np.sum(targets * logs) / rows, np.r_[np.sum(excess * scores), excess.sum(axis=0)]

    bounds = [(0, None)] + [(None, None)] * count
    options = {"ftol": 1e-15, "gtol": 1e-10}
    found = optimize.minimize(
        loss, np.eye(count + 1)[0], jac=True, bounds=bounds, options=options
    ).x
    return float(found[0]), found[1:]
