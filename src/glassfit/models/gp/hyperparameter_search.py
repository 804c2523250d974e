"""Estimate the hyperparameters by maximum marginal likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.gp.marginal_likelihood import Evaluation, Likelihood
from glassfit.models.gp.prior import Hyperparameters
from glassfit.models.gp.trust_region import Ascent, Problem, maximise, newton_step
from glassfit.numerics import dense
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.progress import report_progress


@dataclass(frozen=True)
class SearchSpace:
    """The starting values, bounds and prior of the hyperparameters.

    Vectors are ordered as in `Hyperparameters.flat`. Hyperparameters that are not `free` stay at
    `start`. The logarithms θ of the others lie between `lower` and `upper`, and have the log prior
    −½ (θ − θ₀)ᵀ P (θ − θ₀), where θ₀ is the starting value and P the `precision`.

    In a `screened` search there are too many columns to estimate the relevance of each, so a
    column's becomes free only once it is clearly useful.
    """

    start: Hyperparameters
    free: Bools
    lower: Floats
    upper: Floats
    precision: Floats
    max_steps: int
    screened: bool = False

    @property
    def estimates_relevance(self) -> bool:
        """Whether any column's relevance is free."""
        return bool(self.free[self.start.positions()["relevance"]].any())

    def limited(self, steps: int | None) -> "SearchSpace":
        """Return the same search with at most this many steps."""
        return replace(self, max_steps=min(steps or self.max_steps, self.max_steps))


@dataclass(frozen=True)
class Optimum:
    """The estimated hyperparameters, their log marginal likelihood, and the steps on all rows.

    `determined` is the effective number of hyperparameters: tr((I + P)⁻¹ I), for the information
    matrix I and the prior's precision P.
    """

    saved_name = "Optimum"

    hyper: Hyperparameters
    log_likelihood: float
    steps: int
    converged: bool
    determined: float


def fit_hyperparameters(
    likelihood: "Likelihood | BlockLikelihood",
    search: SearchSpace,
    start: Hyperparameters,
    tolerance: float,
) -> Optimum:
    """Maximise the likelihood times the prior, until a step gains less than `tolerance`.

    The hyperparameters that are not free keep their values from `start`. The likelihood is left
    evaluated at the optimum. This raises `LinAlgError` if C cannot be factored.
    """
    objective = _Objective(likelihood, search, start)
    with dense.threads_for(len(likelihood)):
        if search.free.any():
            ascent = maximise(objective.problem, objective.start, tolerance, search.max_steps)
        else:
            ascent = Ascent(objective.start, objective.value(objective.start), 0, True)
    if not np.isfinite(ascent.value):
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    hyper, log_likelihood = objective.hyper, objective.log_likelihood
    return Optimum(hyper, log_likelihood, ascent.steps, ascent.converged, objective.determined())


def improve_hyperparameters(
    likelihood: Likelihood, search: SearchSpace, start: Hyperparameters
) -> tuple[Optimum, float]:
    """Take one Newton step without evaluating its end, and return also its predicted gain.

    Close to the optimum this saves a factorisation. The result's log likelihood is that of `start`,
    where the likelihood's derivatives are left. This raises `LinAlgError` if C cannot be factored.
    """
    objective = _Objective(likelihood, search, start)
    point = np.clip(objective.start, objective.problem.lower, objective.problem.upper)
    if not np.isfinite(objective.value(point)):
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    point, gain = newton_step(objective.problem, point)
    hyper = objective.hyper_at(point)
    return Optimum(hyper, objective.log_likelihood, 1, True, objective.determined()), gain


class BlockLikelihood:
    """The sum of several likelihoods that are evaluated elsewhere. None marks one that failed."""

    def __init__(
        self, evaluate: Callable[[Hyperparameters], list[Evaluation | None]], rows: int
    ) -> None:
        self._evaluate, self._rows = evaluate, rows

    def __len__(self) -> int:
        return self._rows

    def value(self, hyper: Hyperparameters) -> float:
        slopes = self._evaluate(hyper)
        valid = [slope for slope in slopes if slope is not None]
        if len(valid) < len(slopes):
            return -np.inf
        value, *self._derivatives = (np.sum(parts, axis=0) for parts in zip(*valid, strict=True))
        return float(value)

    def derivatives(self) -> tuple[Floats, Floats]:
        return self._derivatives[0], self._derivatives[1]


class _Objective:
    """The log likelihood plus the log prior, over the logarithms of the free hyperparameters."""

    def __init__(
        self,
        likelihood: Likelihood | BlockLikelihood,
        search: SearchSpace,
        start: Hyperparameters,
    ) -> None:
        self._likelihood, self._search = likelihood, search
        self._fixed, self.start = start, np.log(start.flat()[search.free])
        self._among_free = np.ix_(search.free, search.free)
        self._precision = search.precision[self._among_free]
        self._information = np.zeros_like(self._precision)
        self.is_variance = np.ones(len(search.free), dtype=bool)
        self.is_variance[search.start.positions()["lengthscales"]] = False
        self._steps = 0

    @property
    def problem(self) -> Problem:
        search, free = self._search, self._search.free
        bounds = search.lower[free], search.upper[free]
        return Problem(self.value, self.derivatives, *bounds, self.is_variance[free])

    def hyper_at(self, point: Floats) -> Hyperparameters:
        flat = self._fixed.flat()
        flat[self._search.free] = np.exp(point)
        return self._fixed.with_flat(flat)

    def value(self, point: Floats) -> float:
        self._offset = point - np.log(self._search.start.flat()[self._search.free])
        self.hyper = self.hyper_at(point)
        self.log_likelihood = self._likelihood.value(self.hyper)
        return self.log_likelihood - float(self._offset @ self._precision @ self._offset) / 2

    def derivatives(self) -> tuple[Floats, Floats]:
        self._steps += 1
        report_progress(f"fitting on {len(self._likelihood):,} rows, step {self._steps}")
        gradient, information = self._likelihood.derivatives()
        self._information = information[self._among_free]
        pull = self._precision @ self._offset
        # The covariance is linear in a variance, which adds minus its gradient to the curvature.
        extra = np.diag(np.where(self.is_variance, np.maximum(-gradient, 0), 0))[self._among_free]
        return gradient[self._search.free] - pull, self._information + extra + self._precision

    def determined(self) -> float:
        # The ridge keeps the system solvable without a prior, as when a variance has gone to zero.
        total = self._information + self._precision + 0.01 * np.eye(len(self._precision))
        return float(np.trace(np.linalg.solve(total, self._information)))
