"""Profile-likelihood intervals: the values of a coefficient that a likelihood-ratio test accepts.

With one coefficient held at a value, the others are fitted again. The square root of the rise in
the scaled deviance is almost linear in that value, so Newton's method finds a bound in a few steps.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.models.glm.firth import minimise_penalised
from glassfit.models.glm.root_search import increasing_root
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Iterate, Objective, Quadratic, Step

# A bound that is more standard errors than this from the estimate is infinite.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Profile:
    """A loss whose minimum is at `parameters`. With `firth`, it includes Firth's penalty.

    `root` is a square root of the covariance of the estimates.
    """

    objective: Objective
    parameters: Floats
    root: Floats
    dispersion: float
    firth: bool

    def distances(self, combinations: Floats, cutoff: float) -> Floats:
        """Return how far each combination (m, parameters) can fall and rise, with shape (m, 2).

        `cutoff` is the normal quantile of the level. A distance is NaN if the search failed.
        """
        best = self.objective(self.parameters).loss
        distances = np.empty((len(combinations), 2))
        for own, combination in zip(distances, combinations, strict=True):
            loadings = combination @ self.root
            std = float(np.linalg.norm(loadings))
            # This direction moves the combination by one standard error at the least cost.
            direction = self.root @ (loadings / std)
            others = np.linalg.qr(combination[:, None], mode="complete")[0][:, 1:]
            own[:] = [s * std * self._reach(s * direction, others, best, cutoff) for s in (-1, 1)]
        return distances

    def _reach(self, direction: Floats, others: Floats, best: float, cutoff: float) -> float:
        """Return the distance along a direction at which the root of the deviance is `cutoff`."""
        drift = np.zeros(others.shape[1])  # the best move along `others`, for a unit of distance

        def equation(distance: float) -> tuple[float, float]:
            found = self._refit(self.parameters + distance * direction, others, distance * drift)
            if found is None:
                return np.nan, np.nan
            shift, (loss, score, _) = found
            if not np.isfinite(loss):
                return np.inf, np.nan
            drift[:] = shift / (distance or np.inf)
            size = np.sqrt(max(2 * (loss - best) / self.dispersion, 1e-12))
            return size - cutoff, -(score @ direction) / (self.dispersion * size)

        return increasing_root(equation, cutoff, (0.0, _FARTHEST), 1e-4)

    def _refit(
        self, anchor: Floats, others: Floats, shift: Floats
    ) -> tuple[Floats, Quadratic] | None:
        """Return the best shift along `others` and the objective there, or None on failure."""
        latest: list[Quadratic] = []

        def restricted(shift: Floats) -> Quadratic:
            latest[:] = [self.objective(anchor + others @ shift)]
            loss, score, information = latest[0]
            with np.errstate(all="ignore"):  # a step that overflows is halved
                return Quadratic(loss, score @ others, others.T @ information @ others)

        at = Iterate(shift, restricted(shift), converged=True)
        if others.size and np.isfinite(at.quadratic.loss):
            if self.firth:
                at = minimise_penalised(restricted, at)
            else:
                rounding = 1e-11 * self.dispersion
                at = irls.minimise(restricted, at, self._newton_step, rounding, irls.MAX_STEPS)
        return (at.parameters, latest[0]) if at.converged else None

    def _newton_step(self, at: Iterate) -> Step:
        _, score, information = at.quadratic
        root = irls.inverse_root(information, 1e-15 * information.max())
        change = root @ (score @ root)
        return Step(change, negligible=float(change @ score) < 1e-9 * self.dispersion)
