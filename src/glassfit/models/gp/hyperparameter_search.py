"""Estimate the hyperparameters by maximum marginal likelihood, on growing samples of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.gp.marginal_likelihood import Evaluation, MarginalLikelihood
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.models.gp.trust_region import Ascent, Problem, maximise
from glassfit.numerics import dense
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.backend import NUMPY, Backend

_SMALLEST_SAMPLE = 200


@dataclass(frozen=True)
class SearchSpace:
    """The starting values, bounds and prior of the hyperparameters.

    Vectors are ordered as in `Hyperparameters.flat`. Hyperparameters that are not `free` stay at
    `start`. The logarithms θ of the others lie between `lower` and `upper`, and have the log prior
    −½ (θ − θ₀)ᵀ P (θ − θ₀), where θ₀ is the starting value and P the `precision`.
    """

    start: Hyperparameters
    free: Bools
    lower: Floats
    upper: Floats
    precision: Floats
    max_steps: int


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
    inputs: Inputs,
    y: Floats,
    structure: Structure,
    search: SearchSpace,
    report: Callable[[str], None],
    backend: Backend = NUMPY,
) -> tuple[Optimum, Posterior]:
    """Maximise the likelihood times the prior, or raise `LinAlgError` if C cannot be factored.

    The search first runs on nested samples that double in size. A step on half the rows costs an
    eighth as much, and its optimum is only a step or two from the optimum on all of them.
    """
    point = np.log(search.start.flat()[search.free])
    shuffled = np.random.default_rng(0).permutation(len(y))
    samples = [len(y) >> halvings for halvings in range(8, 0, -1) if search.free.any()]
    for size in (size for size in samples if size >= _SMALLEST_SAMPLE):
        sample = MarginalLikelihood(
            inputs.take(shuffled[:size]), y[shuffled[:size]], structure, backend
        )
        point = _Objective(sample, search, "warming up", report).ascend(point, 2e-3 * size).point
        del sample  # Free its matrix before a larger one is made.
    likelihood = MarginalLikelihood(inputs, y, structure, backend)
    optimum = _Objective(likelihood, search, "fitting", report).optimise(point, _tolerance(len(y)))
    return optimum, likelihood.posterior()


def refine_hyperparameters(
    evaluate: Callable[[Hyperparameters], list[Evaluation | None]],
    rows: int,
    start: Hyperparameters,
    search: SearchSpace,
    report: Callable[[str], None],
) -> Optimum:
    """Continue a search from `start`, maximising the sum of the likelihoods of some blocks of rows.

    Hyperparameters that are not free keep their values from `start`.
    """
    centre = np.where(search.free, search.start.flat(), start.flat())
    search = replace(search, start=start.with_flat(centre))
    objective = _Objective(_Blocks(evaluate, rows), search, "tuning", report)
    return objective.optimise(np.log(start.flat()[search.free]), 1e-3 * rows)


def _tolerance(rows: int) -> float:
    """Return the gain in log likelihood at which to stop. It is smaller while steps are cheap."""
    return max(1e-3, 1e-3 * rows * min(1.0, rows / 3000) ** 4)


class _Blocks:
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
        likelihood: MarginalLikelihood | _Blocks,
        search: SearchSpace,
        task: str,
        report: Callable[[str], None],
    ) -> None:
        self._likelihood, self._search, self._task, self._report = likelihood, search, task, report
        self._among_free = np.ix_(search.free, search.free)
        self._precision = search.precision[self._among_free]
        self._information = np.zeros_like(self._precision)
        self._variance = np.ones(len(search.free), dtype=bool)
        self._variance[search.start.positions()["lengthscales"]] = False
        self._steps = 0

    def ascend(self, start: Floats, tolerance: float) -> Ascent:
        search, free = self._search, self._search.free
        problem = Problem(
            self.value,
            self.derivatives,
            search.lower[free],
            search.upper[free],
            self._variance[free],
        )
        with dense.threads_for(len(self._likelihood)):
            if not free.any():
                return Ascent(start, self.value(start), 0, True)
            return maximise(problem, start, tolerance, search.max_steps)

    def optimise(self, start: Floats, tolerance: float) -> Optimum:
        ascent = self.ascend(start, tolerance)
        if not np.isfinite(ascent.value):
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return Optimum(
            self.hyper, self.log_likelihood, ascent.steps, ascent.converged, self.determined()
        )

    def value(self, point: Floats) -> float:
        flat, free = self._search.start.flat(), self._search.free
        self._offset = point - np.log(flat[free])
        flat[free] = np.exp(point)
        self.hyper = self._search.start.with_flat(flat)
        self.log_likelihood = self._likelihood.value(self.hyper)
        return self.log_likelihood - float(self._offset @ self._precision @ self._offset) / 2

    def derivatives(self) -> tuple[Floats, Floats]:
        self._steps += 1
        self._report(f"{self._task} on {len(self._likelihood):,} rows, step {self._steps}")
        gradient, information = self._likelihood.derivatives()
        self._information = information[self._among_free]
        pull = self._precision @ self._offset
        # The covariance is linear in a variance, which adds minus its gradient to the curvature.
        extra = np.diag(np.where(self._variance, np.maximum(-gradient, 0), 0))[self._among_free]
        return gradient[self._search.free] - pull, self._information + extra + self._precision

    def determined(self) -> float:
        # The ridge keeps the system solvable without a prior, as when a variance has gone to zero.
        total = self._information + self._precision + 0.01 * np.eye(len(self._precision))
        return float(np.trace(np.linalg.solve(total, self._information)))
