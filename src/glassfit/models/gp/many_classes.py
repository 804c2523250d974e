"""Fit the latent functions of many classes, with one set of hyperparameters for all of them.

The classes together determine shared hyperparameters on fewer rows than one class would need, so
the search ends before the last sample. All the rows are then factored only to update the sites: in
float32, one class at a time, and from one kernel matrix. No factor is kept, so the fit's memory
does not grow with the classes.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from glassfit.models.gp.hyperparameter_search import improve_hyperparameters
from glassfit.models.gp.latent_fit import LatentFit, sample_sizes
from glassfit.models.gp.marginal_likelihood import (
    MarginalLikelihood,
    SharedSignal,
    SummedLikelihood,
)
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Hyperparameters
from glassfit.models.gp.relevance import screen_columns, switch_off_columns
from glassfit.models.gp.sites import Cavity
from glassfit.numerics import dense
from glassfit.numerics.progress import report_progress

FEWEST_CLASSES, _MOST_CLASSES_IN_SEARCH = 5, 20
# The most steps on the first sample and on later ones, and the gain per row below which they end.
_FIRST_STEPS, _LATER_STEPS, _GAIN_TO_STOP = 8, 3, 6e-3


class ManyClassFit(LatentFit):
    """A `LatentFit` whose functions all have the search and the hyperparameters of the first."""

    def warm_up(self, size: int) -> None:
        steps = _LATER_STEPS if self.size else _FIRST_STEPS
        self._enlarge(size)
        first = self.functions[0]
        for step in range(min(steps, first.search.max_steps)):
            likelihood = self._summed(
                self._with_new_sites,
                lambda k, each: self._update_cavities(k, *each.leave_one_out()),
            )
            with dense.threads_for(size):
                moved, gain = improve_hyperparameters(likelihood, first.search, first.optimum.hyper)
            first.optimum = replace(moved, steps=step + 1)
            for k in self._commonest[_MOST_CLASSES_IN_SEARCH:]:
                self._update_cavities(k, *self._posterior(k).latent_leave_one_out())
            if step and gain < _GAIN_TO_STOP * size:
                break
        # The same point and derivatives, but with the sites held still from here on.
        self._last = self._summed(partial(self._likelihood, rough=True))
        self._last.hyper, self._last.last_terms = likelihood.hyper, likelihood.last_terms

    def finish(self, select_columns: bool, try_linear: bool) -> None:
        rows, first = len(self.target), self.functions[0]
        if not sample_sizes(rows):
            self.warm_up(rows)
        if first.search.screened:
            first.search, first.optimum = screen_columns(
                self._last, first.search, first.optimum, _GAIN_TO_STOP * self.size
            )
        # A column that helps none of the classes in the search may still help one of the others.
        if select_columns and len(self.functions) <= _MOST_CLASSES_IN_SEARCH:
            self._last.with_derivatives = False
            first.search, first.optimum = switch_off_columns(
                self._last, first.search, first.optimum
            )
        self._enlarge(rows)
        self._converge_sites()
        self._signals = None
        optimum = replace(first.optimum, determined=first.optimum.determined / len(self.functions))
        for function in self.functions:
            function.search, function.optimum = first.search, optimum

    def held_out(self) -> Cavity:
        return self._held_out

    def _hyper(self, k: int) -> Hyperparameters:
        return self.functions[0].optimum.hyper

    def _enlarge(self, size: int) -> None:
        """Add rows to the sample. Their first cavities are the classes' predictions for them."""
        self._signals = self._signals or SharedSignal()
        if 0 < self.size < size:
            new = self.order[self.size : size]
            for k in range(len(self.functions)):
                self._predict_cavities(k, self._posterior(k), new)
        self.size = size

    @property
    def _commonest(self) -> list[int]:
        return np.argsort(-self.target.centre, kind="stable").tolist()

    def _summed(self, *steps: Any) -> SummedLikelihood:
        classes = self._commonest[:_MOST_CLASSES_IN_SEARCH]
        return SummedLikelihood(self._sample, self.structure, classes, *steps)

    def _with_new_sites(self, k: int, damped: bool = False) -> MarginalLikelihood:
        self._update_sites(k, damped)
        return self._likelihood(k, rough=True)

    def _posterior(self, k: int, damped: bool = False) -> Posterior:
        likelihood = self._with_new_sites(k, damped)
        likelihood.factorise(self._hyper(k))
        return likelihood.posterior()

    def _pass(
        self, tolerance: float, steps: int | None = None, damped: bool = False, rough: bool = False
    ) -> float:
        """Update the sites and the cavities, and return the cavities' change."""
        self._held_out, changes = Cavity(*np.empty((2, *self.cavity.mean.shape))), []
        for k, function in enumerate(self.functions):
            report_progress(f"fitting class {k + 1} of {len(self.functions)}")
            posterior = self._posterior(k, damped)
            changes.append(self._update_cavities(k, *posterior.latent_leave_one_out()))
            residuals, variances = posterior.leave_group_out()
            self._held_out.mean[k] = self.sites.y[k] - residuals
            self._held_out.variance[k] = variances - posterior.prior.target_noise
            function.posterior = posterior.without_matrix(self.backend)
        return float(np.sqrt(np.mean(np.square(changes))))
