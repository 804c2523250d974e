"""Penalised fits of an additive model, whose penalties are chosen by REML during the fit.

A Gaussian fit needs only the cross-products. Any other likelihood is fitted by penalised IRLS, with
one REML step on the working model in each iteration (performance iteration).
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from glassfit.models.gam.reml import CrossProducts, Penalties, Ridge
from glassfit.models.gam.working_model import Sample, Working
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.irls import Iterate, Quadratic, Step
from glassfit.numerics.likelihoods import Bernoulli, StudentT, Tweedie
from glassfit.numerics.progress import report_progress

_GAIN_TOLERANCE = 1e-11
# Rounding can stop the search early, as in an almost exact fit. This much gain may then be left.
_NEGLIGIBLE_GAIN = 1e-2
_PREDICTOR_TOLERANCE = 1e-7
# Linear terms and levels are shrunk no more than this many extra rows with no effect would shrink
# them. So a column that shows no effect still has a valid confidence band.
_MAX_SHRINKAGE = 10.0
# A prior standard deviation of at most 5 on the link scale keeps estimates finite under separation.
_MIN_IRLS_PENALTY = 1 / 25
_MAX_SIGNAL_TO_NOISE = 50
# If the target is constant within each cluster, the likelihood has no maximum. So this share of the
# variance between clusters is added to the noise.
_NUGGET = 1e-4
_MIN_DISPERSION = 1e-12
_MAX_LINK_STEP = 2.0


class Role(IntEnum):
    """The kind of a group of terms: an effect that is shrunk lightly, or a spline's curvature."""

    EFFECT = 0
    CURVATURE = 1


@dataclass(frozen=True)
class Solution:
    """The last `working` observations, and the penalised `fit` to them."""

    fit: Ridge
    working: Working
    converged: bool


def fit_gaussian(sample: Sample, y: Floats, groups: Ints, roles: Ints) -> Solution:
    """Fit by penalised least squares, with the penalties that optimise the REML criterion.

    `groups` has the group of each term after the intercept, and `roles` has each group's `Role`.
    """
    working = Working(y, sample.weights)
    products = sample.cross_products(working)
    search = _Search(products, working, groups, roles)
    for step in range(1, irls.MAX_STEPS + 1):
        report_progress(f"choosing smoothness, step {step}")
        # The bounds and the nugget follow the clusters' variance, so they need a new start.
        before = search.fit if step > 1 and sample.clusters is None else search.start(products)
        fit, gain = before.newton_step()
        search.accept(fit)
        if gain < _GAIN_TOLERANCE or fit is before:
            break
    return Solution(fit, working, gain < _NEGLIGIBLE_GAIN)


def fit_penalised_irls(
    likelihood: Bernoulli | Tweedie | StudentT, sample: Sample, y: Floats, groups: Ints, roles: Ints
) -> Solution:
    """Fit another likelihood. `groups` and `roles` are as for `fit_gaussian`.

    The dispersion is 1 for the Bernoulli likelihood, and is estimated for the others. A numeric
    target and its offset should be scaled so that the mean is of the order of 1.
    """
    steps = _REMLSteps(likelihood, sample, y, groups, roles)
    start = Iterate(steps.first, steps.objective(steps.first))
    irls.minimise(steps.objective, start, steps, 1e-10 * start.quadratic.loss, irls.MAX_STEPS)
    return steps.solution


class _Search:
    """The state of the search for the log penalties, whose last is the clusters' if there are any.

    Penalties are relative to the noise within a cluster. Their bounds are meant relative to all the
    noise, so they move with the variance between clusters.
    """

    fit: Ridge

    def __init__(self, first: CrossProducts, working: Working, groups: Ints, roles: Ints) -> None:
        self._first, self._groups, self._curved = first, groups, roles == Role.CURVATURE
        self._rows, self._row_weight = len(working.target), float(working.precision.mean())
        self._cluster_variance, self.dispersion, last = 0.0, first.variance, []
        if (means := first.clusters) is not None:
            # An analysis of variance of the working target gives the start.
            centre = np.average(means.target, weights=means.weights)
            between = max(float(np.average((means.target - centre) ** 2)), _MIN_DISPERSION)
            within = first.square / (self._rows - len(means.weights)) + _NUGGET * between
            self._cluster_variance = between
            last = [np.log((within if first.rows else first.variance) / between)]
        weight = self._row_weight * self._noise_share(np.array(last))
        self.logs = np.r_[np.log(np.where(self._curved, 0.02 * self._rows, 1) * weight), last]
        self._at_bounds = [np.zeros(len(self.logs), dtype=bool)] * 2

    @property
    def nugget(self) -> float:
        """The variance that is added to the noise."""
        return _NUGGET * self._cluster_variance * self._row_weight

    def start(self, products: CrossProducts, min_penalty: float = 0.0) -> Ridge:
        """Return the fit to these cross-products at the current penalties."""
        if products.rows is not None:
            products = replace(products, square=products.square + self._rows * self.nugget)
        penalties = self._bounds(min_penalty)
        # A penalty that was at a bound moves with it. Otherwise it would seem free at every step.
        logs = np.select(self._at_bounds, [penalties.lower, penalties.upper], self.logs)
        return Ridge(products, penalties, np.clip(logs, penalties.lower, penalties.upper))

    def accept(self, fit: Ridge) -> None:
        self.fit, self.logs, self.dispersion = fit, fit.logs, fit.variance
        self._cluster_variance = fit.cluster_variance
        self._at_bounds = [fit.logs <= fit.penalties.lower, fit.logs >= fit.penalties.upper]

    def _noise_share(self, logs: Floats) -> float:
        """Return the share of a typical row's variance that is not its cluster's."""
        if self._first.clusters is None:
            return 1.0
        return float(1 / (1 + self._row_weight * np.exp(-logs[-1])))

    def _bounds(self, min_penalty: float) -> Penalties:
        first, curved, share = self._first, self._curved, self._noise_share(self.logs)
        diagonal, weight = first.gram.diagonal(), self._row_weight * share
        if (means := first.clusters) is not None:
            diagonal = diagonal + means.precisions(np.exp(self.logs[-1])) @ means.terms**2
        traces = np.maximum(np.bincount(self._groups, diagonal[1:], len(curved)), weight)
        # At the upper bound, a curve is within 0.001 degrees of freedom of a straight line. The
        # lower bound keeps the Cholesky factor accurate when terms are collinear.
        floor = np.where(curved, 1e-12, 1e-9)
        if not min_penalty and len(diagonal) >= self._rows:
            # This many terms can fit any target exactly, and REML might then find no noise at all.
            floor[~curved] = 1 / (_MAX_SIGNAL_TO_NOISE * self._rows)
        lower = np.maximum(floor * traces, min_penalty)
        upper = np.maximum(np.where(curved, 1e3 * traces, _MAX_SHRINKAGE * weight), lower)
        if means is not None:
            lower = np.r_[lower, 1e-3 * _NUGGET * self._row_weight]
            upper = np.r_[upper, 1e5 * means.weights.max()]
        return Penalties(self._groups, np.log(lower), np.log(upper))


class _REMLSteps:
    """A step rule that first updates the penalties, by one REML step on the working model.

    `solution` is the latest working model's fit. It counts as converged if the latest step was
    small enough for the result to be used, which is a looser test than the one for stopping.
    """

    solution: Solution

    def __init__(
        self,
        likelihood: Bernoulli | Tweedie | StudentT,
        sample: Sample,
        y: Floats,
        groups: Ints,
        roles: Ints,
    ) -> None:
        self._likelihood, self._sample, self._y = likelihood, sample, y
        # With clusters or a changing scale, no fixed loss falls at every step.
        self._has_loss = sample.clusters is None and not isinstance(likelihood, StudentT)
        self._own, self.first, gaussian = np.zeros(len(y)), np.zeros(sample.size), None
        if isinstance(likelihood, StudentT):
            # From a flat start, the rows of a rare level with a large effect would stay outliers.
            gaussian = fit_gaussian(sample, y, groups, roles).fit
            self.first = gaussian.coefficients
            self._update_scale(gaussian, sample.times(self.first), gaussian.variance, 0.0)
        else:
            self.first[:1] = likelihood.link(np.average(y, weights=sample.weights, keepdims=True))
        working, products = self._working_model(sample.times(self.first))
        self._search = _Search(products, working, groups, roles)
        if gaussian is not None:
            self._search.accept(gaussian)
        self._steps, self._pace, self._last_move = 0, np.ones(len(self._search.logs)), np.zeros(1)
        self._length, self._last_change = 1.0, np.zeros(len(y))

    def objective(self, coefficients: Floats) -> Quadratic:
        """Return half the deviance. Its derivatives are left out, since the rule has its own."""
        loss, sample = 0.0, self._sample
        if self._has_loss:
            with np.errstate(all="ignore"):  # a step that overflows is halved
                each = self._likelihood.expand(self._y, sample.times(coefficients) + sample.offset)
            loss = float(each.deviance @ sample.weights) / 2
        return Quadratic(loss, np.empty(0), np.empty(0))

    def __call__(self, at: Iterate) -> Step:
        self._steps += 1
        report_progress(f"choosing smoothness, step {self._steps}")
        before = self._sample.times(at.parameters)
        working, products = self._working_model(before)
        fit, gain = self._smooth(products)
        after = self._sample.times(fit.coefficients)
        size = float(np.abs(after - before).max())
        length = self._step_length(after - before)
        if isinstance(self._likelihood, StudentT):
            old = self._likelihood.dispersion
            new = self._update_scale(fit, after, old, self._search.nugget)
            size = max(size, abs(np.sqrt(new) - np.sqrt(old))) / max(np.sqrt(new), 1e-3)
        elif size > _MAX_LINK_STEP and (
            isinstance(self._likelihood, Tweedie) or not self._has_loss
        ):
            length *= _MAX_LINK_STEP / size
        converged = size < 1e-3 and gain < _NEGLIGIBLE_GAIN
        self.solution = Solution(fit, working, converged)
        change, ridge = length * (fit.coefficients - at.parameters), fit.ridge * self._has_loss
        return Step(change, converged and size < _PREDICTOR_TOLERANCE, ridge=ridge)

    def _working_model(self, fitted: Floats) -> tuple[Working, CrossProducts]:
        likelihood = self._likelihood
        working = self._sample.linearise(likelihood, self._y, fitted, self._own)
        products = self._sample.cross_products(working)
        if isinstance(likelihood, Tweedie):  # REML then gives Pearson's estimate of the dispersion
            return working, products
        known = likelihood.dispersion if isinstance(likelihood, StudentT) else 1.0
        return working, replace(products, square=0.0, rows=None, variance=known)

    def _smooth(self, products: CrossProducts) -> tuple[Ridge, float]:
        """Take one step in the penalties, and return the new fit and the predicted gain."""
        search, identity = self._search, isinstance(self._likelihood, StudentT)
        start = search.start(products, 0.0 if identity else _MIN_IRLS_PENALTY * search.dispersion)
        fit, gain = start.newton_step()
        # The working model changes with the penalties, so they can oscillate unless damped.
        move, last = fit.logs - start.logs, self._last_move
        oscillates = (move * last < 0) & (np.abs(move) > 0.7 * np.abs(last))
        self._pace = np.where(oscillates, self._pace / 2, np.minimum(1.2 * self._pace, 1))
        if (self._pace < 1).any():
            fit = Ridge(fit.products, fit.penalties, fit.logs - (1 - self._pace) * move)
        self._last_move = move
        search.accept(fit)
        return fit, gain

    def _step_length(self, change: Floats) -> float:
        """Return the share of a step to take. Fisher scoring can overshoot back and forth."""
        last, self._last_change = self._last_change, change
        oscillates = change @ last < -0.5 * (last @ last)
        self._length = self._length / 2 if oscillates else min(1.2 * self._length, 1)
        return self._length

    def _update_scale(self, fit: Ridge, fitted: Floats, dispersion: float, nugget: float) -> float:
        """Take an EM step in the dispersion of Student's t, and return the new value."""
        sample = self._sample
        if sample.clusters is not None:
            self._own = fit.intercepts[sample.clusters]
        residuals = self._y - fitted - self._own
        scores = StudentT(dispersion).expand(residuals, np.zeros(len(fitted))).score
        freedom = max(1.0, len(fitted) - fit.total_df)
        squares = float(sample.weights @ (scores * residuals))
        dispersion = max(squares / freedom + nugget, _MIN_DISPERSION)
        self._likelihood = StudentT(dispersion)
        return dispersion
