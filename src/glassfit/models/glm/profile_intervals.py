"""Profile-likelihood intervals: the values of a coefficient that a likelihood-ratio test accepts.

With one coefficient held at a value, the others are fitted again. The square root of the rise in
the scaled deviance is almost linear in that value, so Newton's method finds a bound in a few steps.
"""

import numpy as np

from glassfit.models.glm.root_search import increasing_root
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Iterate, Objective, Quadratic, Step

# A bound that is more standard errors than this from the estimate is infinite.
_FARTHEST = 1e4


def profile_distances(
    objective: Objective,
    parameters: Floats,
    root: Floats,
    combinations: Floats,
    cutoff: float,
    dispersion: float,
) -> Floats:
    """Return how far each combination (m, parameters) can fall and rise, with shape (m, 2).

    `root` is a square root of the estimates' covariance, and `cutoff` is the normal quantile of the
    level. A distance is NaN if the search failed.
    """
    best = objective(parameters).loss
    distances = np.empty((len(combinations), 2))
    for i, combination in enumerate(combinations):
        loadings = combination @ root
        std = float(np.linalg.norm(loadings))
        # This direction moves the combination by one standard error at the least cost.
        direction = root @ (loadings / std)
        others = np.linalg.qr(combination[:, None], mode="complete")[0][:, 1:]
        for side, sign in enumerate((-1, 1)):
            path = _Path(objective, parameters, sign * direction, others, dispersion)
            distances[i, side] = sign * std * path.reach(best, cutoff)
    return distances


class _Path:
    """The best fits at each distance along `direction`, when only `others` are free to change."""

    def __init__(
        self, objective: Objective, start: Floats, direction: Floats, others: Floats, scale: float
    ) -> None:
        self._objective, self._start, self._direction = objective, start, direction
        self._others, self._scale = others, scale
        self._drift = np.zeros(len(start))

    def reach(self, best: float, cutoff: float) -> float:
        """Return the distance at which the signed root of the deviance is `cutoff`."""

        def equation(distance: float) -> tuple[float, float]:
            at = self._fit(distance)
            if not np.isfinite(at.quadratic.loss):
                return np.inf, np.nan
            if not at.converged:
                return np.nan, np.nan
            size = np.sqrt(max(2 * (at.quadratic.loss - best) / self._scale, 1e-12))
            return size - cutoff, -(at.quadratic.score @ self._direction) / (self._scale * size)

        return increasing_root(equation, cutoff, (0.0, _FARTHEST), 1e-4)

    def _fit(self, distance: float) -> Iterate:
        anchor = self._start + distance * self._direction
        guess = anchor + distance * self._drift
        at = Iterate(guess, self._objective(guess), converged=True)
        if self._others.size and np.isfinite(at.quadratic.loss):
            at = irls.minimise(self._objective, at, self._step, 1e-11 * self._scale, irls.MAX_STEPS)
            if at.converged and distance:
                self._drift = (at.parameters - anchor) / distance
        return at

    def _step(self, at: Iterate) -> Step:
        quadratic: Quadratic = at.quadratic
        information = self._others.T @ quadratic.information @ self._others
        root = self._others @ irls.inverse_root(information, 1e-15 * information.max())
        change = root @ (quadratic.score @ root)
        return Step(change, negligible=float(change @ quadratic.score) < 1e-9 * self._scale)
