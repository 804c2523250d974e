"""Choose the hyperparameters by marginal likelihood, warming up on nested samples of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.gp.marginal_likelihood import Likelihood, Slope
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.models.gp.trust_region import Ascent, Problem, maximise
from glassfit.numerics import dense
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.backend import NUMPY, Backend

_SMALLEST_SAMPLE = 200


@dataclass(frozen=True)
class Search:
    """Where to look for the hyperparameters. Vectors are ordered as `Hyperparameters.flat`.

    Those not `free` stay at `start`. The logarithms θ of the others lie between `lower` and
    `upper`, and have the log prior −½ (θ − θ₀)ᵀ `precision` (θ − θ₀), θ₀ being the start.
    """

    start: Hyperparameters
    free: Bools
    lower: Floats
    upper: Floats
    precision: Floats
    max_steps: int


@dataclass(frozen=True)
class Optimum:
    """The chosen hyperparameters, their log marginal likelihood, and the steps taken on all rows.

    `determined` is how many of them the data rather than the prior settled, tr((I + P)⁻¹ I) for
    the information I and the prior's precision P.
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
    search: Search,
    report: Callable[[str], None],
    backend: Backend = NUMPY,
) -> tuple[Optimum, Posterior]:
    """Maximise the likelihood times the prior; raise `LinAlgError` if C cannot be factored.

    A step on half the rows costs an eighth as much, and its optimum is a step or two from the next.
    """
    point = np.log(search.start.flat()[search.free])
    shuffled = np.random.default_rng(0).permutation(len(y))
    samples = [len(y) >> halvings for halvings in range(8, 0, -1) if search.free.any()]
    for size in (size for size in samples if size >= _SMALLEST_SAMPLE):
        sample = Likelihood(inputs.take(shuffled[:size]), y[shuffled[:size]], structure, backend)
        point = _Objective(sample, search, "warming up", report).climb(point, 2e-3 * size).point
        del sample  # its matrix, before a larger one is made
    likelihood = Likelihood(inputs, y, structure, backend)
    optimum = _Objective(likelihood, search, "fitting", report).settle(point, _tolerance(len(y)))
    return optimum, likelihood.posterior()


def refine_hyperparameters(
    evaluate: Callable[[Hyperparameters], list[Slope | None]],
    rows: int,
    start: Hyperparameters,
    search: Search,
    report: Callable[[str], None],
) -> Optimum:
    """Go on from `start`, where what is not free stays, by the sum of some blocks' likelihoods."""
    centre = np.where(search.free, search.start.flat(), start.flat())
    search = replace(search, start=start.with_flat(centre))
    objective = _Objective(_Blocks(evaluate, rows), search, "tuning", report)
    return objective.settle(np.log(start.flat()[search.free]), 1e-3 * rows)


def _tolerance(rows: int) -> float:
    """The gain in log likelihood below which a step is the last: tight while steps are cheap."""
    return max(1e-3, 1e-3 * rows * min(1.0, rows / 3000) ** 4)


class _Blocks:
    """Blocks that are evaluated elsewhere, as one `Likelihood`. None marks one that failed."""

    def __init__(
        self, evaluate: Callable[[Hyperparameters], list[Slope | None]], rows: int
    ) -> None:
        self._evaluate, self._rows = evaluate, rows

    def __len__(self) -> int:
        return self._rows

    def value(self, hyper: Hyperparameters) -> float:
        slopes = self._evaluate(hyper)
        sound = [slope for slope in slopes if slope is not None]
        if len(sound) < len(slopes):
            return -np.inf
        value, *self._derivatives = (np.sum(parts, axis=0) for parts in zip(*sound, strict=True))
        return float(value)

    def derivatives(self) -> tuple[Floats, Floats]:
        return self._derivatives[0], self._derivatives[1]


class _Objective:
    """The log likelihood plus the log prior, over the logarithms of the free hyperparameters."""

    def __init__(
        self,
        likelihood: Likelihood | _Blocks,
        search: Search,
        task: str,
        report: Callable[[str], None],
    ) -> None:
        self._likelihood, self._search, self._task, self._report = likelihood, search, task, report
        self._among_free = np.ix_(search.free, search.free)
        self._precision = search.precision[self._among_free]
        self._information = np.zeros_like(self._precision)
        self._variance = np.arange(len(search.free)) >= len(search.start.lengthscales)
        self._steps = 0

    def climb(self, start: Floats, tolerance: float) -> Ascent:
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

    def settle(self, start: Floats, tolerance: float) -> Optimum:
        ascent = self.climb(start, tolerance)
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
        bend = np.diag(np.where(self._variance, np.maximum(-gradient, 0), 0))[self._among_free]
        return gradient[self._search.free] - pull, self._information + bend + self._precision

    def determined(self) -> float:
        # The ridge stands in for a prior where there is none, as on a variance that went to zero.
        total = self._information + self._precision + 0.01 * np.eye(len(self._precision))
        return float(np.trace(np.linalg.solve(total, self._information)))
