"""Fit the latent functions exactly, on samples of the rows that double in size.

On each sample, Newton steps on the hyperparameters alternate with updates of the sites. A step on
half the rows costs an eighth as much, and its optimum is only a step or two from the optimum on all
of them. So most of the work is done on small samples, where candidate likelihoods are compared too.

On a larger table the default model searches in float32, and on its large samples one matrix inverse
serves for both a Newton step and an update of the sites. The last factorisation is in float64.
"""

from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.gp.hyperparameter_search import (
    Optimum,
    SearchSpace,
    fit_hyperparameters,
    improve_hyperparameters,
)
from glassfit.models.gp.marginal_likelihood import MarginalLikelihood, SharedSignal, rough_backend
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.models.gp.relevance import screen_columns, switch_off_columns
from glassfit.models.gp.search_space import linear_search_space
from glassfit.models.gp.sites import Cavity, GaussianTarget, LatentTarget, Sites
from glassfit.models.gp.variance_calibration import optimism
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import Backend
from glassfit.numerics.paired_test import paired_difference
from glassfit.tables.schema import batches

_SMALLEST_SAMPLE, _MOST_PASSES, _BATCH_ROWS = 200, 25, 512
# Root mean square changes in the cavity means, in cavity standard deviations: that at which the
# hyperparameters are left as they are, that at which the sites have converged, and that at which
# joint steps may end.
_CHANGE_TO_KEEP_HYPERPARAMETERS, _CHANGE_TO_STOP, _CHANGE_TO_STOP_ASCENT = 0.3, 0.1, 0.6
# Non-linear effects that fit noise raise the error by a few per cent on a small table, so they must
# gain more log likelihood than chance would give.
# Under other likelihoods that threshold would drop real effects, and leave error bars too narrow.
_GAIN_BY_CHANCE, _GAIN_WITH_SITES = 3.0, 1.0
_MOST_ROWS_TO_CONVERGE_TIGHTLY, _FEWEST_ROWS_FOR_JOINT_STEPS = 1_000, 600
# A step that is predicted to gain more log likelihood per row than this is checked.
_LARGE_GAIN, _MOST_JOINT_STEPS = 0.02, 4
# A step on all the rows that is predicted to gain less per row is the last one.
_LAST_GAIN = 0.008
_CHANGE_OF_OVERSHOOT = 1.5


def sample_sizes(rows: int) -> list[int]:
    """Return the sizes of the nested samples that come before all the rows."""
    return [size for size in (rows >> k for k in range(8, 0, -1)) if size >= _SMALLEST_SAMPLE]


@dataclass
class LatentFunction:
    """One latent function: where its hyperparameters are searched for, and the latest fit."""

    search: SearchSpace
    optimum: Optimum
    posterior: Posterior | None = None

    def bound_dispersion(self, least: float) -> None:
        """Keep the noise variance from going below a value, unless the user has fixed it."""
        hyper, lower = self.optimum.hyper, self.search.lower.copy()
        at = hyper.positions()["noise_variance"]
        if self.search.free[at].all():
            lower[at] = np.minimum(np.log(least), self.search.upper[at] - 1)
            self.search = replace(self.search, lower=lower)
            hyper = replace(hyper, noise_variance=max(hyper.noise_variance, least))
            self.optimum = replace(self.optimum, hyper=hyper)


class LatentFit:
    """A fit in progress. Its samples are the first rows in a fixed random order.

    Every method may raise `LinAlgError`, if a covariance matrix cannot be factored.
    """

    _signals: SharedSignal | None = None

    def __init__(
        self,
        inputs: Inputs,
        target: LatentTarget,
        structure: Structure,
        search: SearchSpace,
        backend: Backend,
    ) -> None:
        self.inputs, self.target, self.structure, self.backend = inputs, target, structure, backend
        start = Optimum(search.start, -np.inf, 0, True, 0.0)
        self.functions = [LatentFunction(search, start) for _ in target.centre]
        shape = (len(target.centre), len(target))
        self.cavity = Cavity(np.zeros(shape), np.full(shape, min(0.5, target.variances[0])))
        self.order = np.random.default_rng(0).permutation(len(target))
        self.size, self.converged, self.sites = 0, True, Sites(*np.empty((2, 0)))
        # Classes that all move at once to correct one error can overshoot, and then take turns.
        # Turns are not the rule, because they add a function that is common to all the scores.
        self.in_turn, self._matched = False, Cavity(*np.empty((2, 1, 0)))
        self._swept: set[int] = set()
        self._changes: dict[tuple[int, int], float] = {}
        self._has_relevance = len(search.start.relevance) > 0
        self._is_quick = (
            search.estimates_relevance
            and len(target) > _MOST_ROWS_TO_CONVERGE_TIGHTLY
            and search.max_steps >= _MOST_JOINT_STEPS
        )

    @property
    def rows(self) -> Ints:
        """The positions of the current sample's rows."""
        return self.order[: self.size] if self.size < len(self.target) else np.arange(self.size)

    @property
    def _sample(self) -> Inputs:
        return self.inputs.take(self.rows) if self.size < len(self.target) else self.inputs

    def warm_up(self, size: int) -> None:
        """Fit a larger sample roughly."""
        passes = 1 if self._is_gaussian else 2 if self.size else 4
        self._enlarge(size)
        if self._is_quick and size >= _FEWEST_ROWS_FOR_JOINT_STEPS:
            self._ascend(6e-3 * size, _MOST_JOINT_STEPS - 1)
            return
        for _ in range(passes):
            self._pass(2e-3 * size, None if self._is_gaussian else 5 if size < 1_000 else 2)

    def finish(self, select_columns: bool, try_linear: bool) -> None:
        """Fit all the rows, until the hyperparameters and the sites have converged."""
        rows, first = len(self.target), not self.size
        self._enlarge(rows)
        # With few hyperparameters and few rows, steps are cheap enough to converge tightly.
        share = 1 if self._has_relevance else min(1.0, rows / 3000) ** 4
        tolerance = max(1e-3, 1e-3 * rows * share)
        if self._is_quick:
            if (
                self._ascend(_LAST_GAIN * rows, _MOST_JOINT_STEPS, select_columns)
                < _LARGE_GAIN * rows
            ):
                self._converge_sites()
            else:
                self._converge(tolerance)
            return
        for _ in range(0 if self._is_gaussian else 3 if first else 1):
            self._pass(2e-3 * rows, 5 if first else 1)
        if self._has_relevance:
            for k, function in enumerate(self.functions):
                self._update_sites(k)
                self._select_columns(function, self._likelihood(k), select_columns)
        self._converge(tolerance)
        if try_linear and sum(self._simplify(k, tolerance) for k in range(len(self.functions))):
            self._converge(tolerance)

    def held_out(self) -> Cavity:
        """Return the current sample's held-out latent means and variances, for new groups.

        The variances include all the noise but that of the sites.
        """
        residuals, variances = np.stack([p.leave_group_out() for p in self.posteriors], axis=1)
        site_noise = np.array([posterior.prior.target_noise for posterior in self.posteriors])
        return Cavity(self.sites.y - residuals, variances - site_noise)

    @property
    def posteriors(self) -> list[Posterior]:
        """The posterior of each latent function on the current sample."""
        if self.size and self.functions[0].posterior is None:  # Joint steps leave none.
            self._pass(0, steps=0, rough=True)
        return [each.posterior for each in self.functions if each.posterior is not None]

    def factorised(self) -> list[Posterior]:
        """Return the posteriors afresh, after the inputs have changed."""
        self._pass(0, steps=0)
        return self.posteriors

    @property
    def _is_gaussian(self) -> bool:
        return isinstance(self.target, GaussianTarget)

    def _hyper(self, k: int) -> Hyperparameters:
        return self.functions[k].optimum.hyper

    def _enlarge(self, size: int) -> None:
        """Add rows to the sample. The predictions for them are their first cavities."""
        new = self.order[self.size : size]
        for k, posterior in enumerate([] if self._is_gaussian else self.posteriors):
            self._predict_cavities(k, posterior, new)
        self.size = size

    def _predict_cavities(self, k: int, posterior: Posterior, new: Ints) -> None:
        effects = posterior.prior.group_variance + posterior.prior.row_variance
        for batch in batches(len(new), _BATCH_ROWS):
            mean, variance = posterior.moments(self.inputs.take(new[batch]))
            self.cavity.mean[k, new[batch]] = mean
            self.cavity.variance[k, new[batch]] = np.maximum(variance + effects, 1e-12)

    def _converge(self, tolerance: float) -> None:
        change, before = self._net_pass(tolerance), np.inf
        # Passes over a small table are cheap, so its sites are converged more tightly.
        goal = _CHANGE_TO_STOP * min(1.5, self.size / 1000) ** 0.5
        for _ in range(0 if self._is_gaussian else _MOST_PASSES):
            if change < goal:
                break
            steps = 0 if change < _CHANGE_TO_KEEP_HYPERPARAMETERS else None
            # Updating all the sites at once can oscillate, which half steps prevent.
            before, change = change, self._net_pass(tolerance, steps, damped=change > 0.7 * before)
        self.converged = self._is_gaussian or change < _CHANGE_TO_KEEP_HYPERPARAMETERS

    def _ascend(self, tolerance: float, most_steps: int, switch_off: bool = False) -> float:
        """Update the sites, the hyperparameters and the cavities together, while that gains.

        Return the predicted gain of the last step.
        """
        for step in range(most_steps):
            gains, changes = [], [0.0]
            for k, function in enumerate(self.functions):
                self._update_sites(k)
                likelihood, start = self._likelihood(k, rough=True), function.optimum.hyper
                moved, gain = improve_hyperparameters(likelihood, function.search, start)
                function.optimum = replace(moved, steps=step + 1)
                changes.append(self._update_cavities(k, *likelihood.leave_one_out()))
                if gain > _LARGE_GAIN * self.size:
                    search = function.search.limited(5)
                    function.optimum = fit_hyperparameters(likelihood, search, start, tolerance)
                if switch_off and not step:
                    function.search, function.optimum = switch_off_columns(
                        likelihood, function.search, function.optimum
                    )
                gains.append(gain)
            if max(gains) < tolerance and max(changes) < _CHANGE_TO_STOP_ASCENT:
                break
        return max(gains)

    def _converge_sites(self) -> None:
        change = before = np.inf
        for _ in range(_MOST_PASSES):
            before, change = change, self._net_pass(0, steps=0, damped=change > 0.7 * before)
            if change < _CHANGE_TO_KEEP_HYPERPARAMETERS:
                break
        self.converged = change < _CHANGE_TO_KEEP_HYPERPARAMETERS

    def _update_cavities(self, k: int, residuals: Floats, variance: Floats) -> float:
        """Return the root mean square change in the means, in standard deviations."""
        if self._is_gaussian:
            return 0.0
        rows, mean = self.rows, self.sites.y[k] - residuals
        change = float(np.sqrt(np.mean((mean - self.cavity.mean[k, rows]) ** 2 / variance)))
        self.in_turn |= change > max(
            _CHANGE_OF_OVERSHOOT, self._changes.get((k, self.size), np.inf)
        )
        self._changes[k, self.size] = change
        if len(self.functions) > 1 and not self.in_turn:
            # Two main classes would each correct the whole error in the difference of their
            # levels, and so swing ever further apart.
            mean = mean - np.average(mean - self.cavity.mean[k, rows], weights=1 / variance) / 2
        self.cavity.mean[k, rows], self.cavity.variance[k, rows] = mean, variance
        return change

    def _update_sites(self, k: int, damped: bool = False) -> None:
        """Match one function's sites to the cavities at the sweep's start, or to the latest."""
        rows, first = self.rows, self.functions[0]
        if self.in_turn or k in self._swept or self._matched.mean.shape[1] != self.size:
            self._matched, self._swept = Cavity(*(each[:, rows] for each in self.cavity)), set()
        self._swept.add(k)
        cavity, target = self._matched, self.target.take(rows)
        if least := target.least_dispersion(cavity):
            first.bound_dispersion(least)
        y, noise = target.sites_of(k, cavity, first.optimum.hyper.noise_variance)
        if damped:
            old_y, old_noise = (each[k] for each in self.sites)
            mixed = 2 / (1 / noise + 1 / old_noise)
            y, noise = mixed * (y / noise + old_y / old_noise) / 2, mixed
        if self.sites.y.shape != cavity.mean.shape:
            self.sites = Sites(*np.empty((2, *cavity.mean.shape)))
        self.sites.y[k], self.sites.relative_noise[k] = y, noise

    def _likelihood(self, k: int, rough: bool = False) -> MarginalLikelihood:
        self.functions[k].posterior = None  # Free its matrix before another one is made.
        y, noise = (each[k].copy() for each in self.sites)
        inputs, backend = replace(self._sample, relative_noise=noise), self.backend
        if rough:
            backend = rough_backend(inputs, self.structure, self._hyper(k), backend)
        return MarginalLikelihood(inputs, y, self.structure, backend, self._signals)

    def _pass(
        self, tolerance: float, steps: int | None = None, damped: bool = False, rough: bool = False
    ) -> float:
        """Update the sites, the hyperparameters and the cavities. Return the cavities' change."""
        changes = [0.0]
        for k, function in enumerate(self.functions):
            self._update_sites(k, damped)
            likelihood, search = self._likelihood(k, rough), function.search
            if steps == 0:
                value = likelihood.factorise(function.optimum.hyper)
                function.optimum = replace(function.optimum, log_likelihood=value)
            else:
                limit = search.limited(steps)
                start = function.optimum.hyper
                function.optimum = fit_hyperparameters(likelihood, limit, start, tolerance)
            posterior = function.posterior = likelihood.posterior()
            if not self._is_gaussian:
                changes.append(self._update_cavities(k, *posterior.latent_leave_one_out()))
        return max(changes)

    def _net_pass(self, tolerance: float, steps: int | None = None, damped: bool = False) -> float:
        """Make a `_pass`. Its change leaves out a shift of all the classes, which has no effect."""
        before = self.cavity.mean[:, self.rows]
        change = self._pass(tolerance, steps, damped)
        if len(self.functions) == 1:
            return change
        mean, variance = (each[:, self.rows] for each in self.cavity)
        moves = mean - before - np.average(mean - before, weights=1 / variance)
        return min(change, float(np.sqrt(np.mean(moves**2 / variance, axis=1).max())))

    def _select_columns(
        self, function: LatentFunction, likelihood: MarginalLikelihood, switch_off: bool
    ) -> None:
        """Screen the columns of a very wide table, and switch off those that do not help."""
        search, hyper, rough = function.search, function.optimum.hyper, 2e-3 * self.size
        if not (search.screened or (switch_off and search.estimates_relevance)):
            return
        limited = search.limited(1 if self.size >= 1_000 else 10)
        found = search, fit_hyperparameters(likelihood, limited, hyper, rough)
        if search.screened:
            found = screen_columns(likelihood, *found, rough)
        if switch_off:
            found = switch_off_columns(likelihood, *found)
        function.search, function.optimum = found

    def _simplify(self, k: int, tolerance: float) -> bool:
        """Keep only constant weights if they do as well, and return whether they did."""
        function = self.functions[k]
        full, posterior = function.optimum, self.posteriors[k]
        search = linear_search_space(function.search, full.hyper)
        if search is None or not full.converged:
            return False
        likelihood = self._likelihood(k)
        linear = fit_hyperparameters(likelihood, search, search.start, tolerance)
        needed = _GAIN_BY_CHANCE if self._is_gaussian else _GAIN_WITH_SITES
        as_good = full.log_likelihood - linear.log_likelihood < needed
        function.posterior = posterior
        if not as_good and self._is_gaussian and has_many_ties(self.target.y):
            losses = (
                each.leave_one_out()[0] ** 2 * optimism(self.size, optimum.determined)
                for each, optimum in ((likelihood.posterior(), linear), (posterior, full))
            )
            as_good = paired_difference(*losses, root=True).ties
        if as_good and linear.converged:
            function.search, function.optimum = search, linear
        return as_good and linear.converged


def has_many_ties(y: Floats) -> bool:
    """Return whether half the rows share one target value.

    Under Gaussian noise, non-linear effects can then raise the likelihood by modelling which rows
    are noisy, and still predict worse, so the held-out error must also favour them.
    """
    return bool(np.unique(y, return_counts=True)[1].max() >= len(y) / 2)
