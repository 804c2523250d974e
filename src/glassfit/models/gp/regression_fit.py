"""Fit a Gaussian process to a numeric target, and learn its prediction intervals."""

import numpy as np

from glassfit.core.response import Response
from glassfit.core.row_intervals import fit_intervals
from glassfit.models.gp.gp_fit import (
    MOST_RESIDUALS_KEPT,
    fit_processes,
    gpx_features,
    prepare,
)
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import Fitted, GPState
from glassfit.models.gp.likelihood_choice import candidate_targets, family_of
from glassfit.models.gp.sites import GaussianTarget, TweedieTarget
from glassfit.models.gp.solvers import Prepared
from glassfit.models.gp.target_distribution import Noise, TargetDistribution
from glassfit.models.gp.variance_calibration import optimism
from glassfit.numerics.arrays import Floats
from glassfit.tables.training import Training

_LEAST_FACTOR, _MOST_FACTOR = 0.5, 10.0


def fit_gaussian(
    options: GPOptions, training: Training, prepared: Prepared, y: Floats, response: Response
) -> Fitted:
    """Fit with Gaussian noise. The published model takes the target as it is."""
    centre, scale = (0.0, 1.0) if options.published else training.standardisation(y)
    target = GaussianTarget(y, response.weights, response.offset, np.array([centre]), scale)
    return fit_processes(options, training, prepared, [target])


def fit_gpx(options: GPOptions, training: Training) -> GPState:
    """Fit a GPX regressor."""
    prepared, y, response = prepare(options, training, gpx_features)
    if options.published:
        return fit_gaussian(options, training, prepared, y, response).states[0]
    candidates = candidate_targets(training, y, response)
    target, (state,), held_out, _ = fit_processes(options, training, prepared, candidates)
    mean, kept = target.expand(held_out.mean).mean[0], target.plausible(held_out.mean)
    kept |= kept.sum() < 2
    dispersion, level_variance = state.optimum.hyper.noise_variance * target.scale**2, 0.0
    groups = None if prepared.groups is None else prepared.groups[: len(mean)]
    if isinstance(target, TweedieTarget):
        factor = _balancing_factor(training, target.take(np.flatnonzero(kept)), mean[kept])
        shift, mean = np.log(factor) + target.offset[0] - response.offset[0], factor * mean
        dispersion *= np.exp(target.centre[0] * (2 - target.power))
        if groups is not None:
            totals = np.bincount(groups[kept], (target.weights * (target.y - mean))[kept])
            level_variance = float(np.sum((totals / (target.weights @ target.y)) ** 2))
    else:
        shift = _weighted_shift(training, target.weights[kept], (target.y - mean)[kept])
        mean = mean + shift
        if "variance_power" in (options.hyperparameters or {}):
            training.caution(
                "These hyperparameters come from a fit with the log link, but this fit has none, "
                "so they do not suit it. Pass that model's family_ as family."
            )
    state = state.changed(offset=float(state.offset + shift))
    noise = Noise(family_of(target), float(dispersion))
    std = noise.std(mean, target.scale**2 * held_out.variance[0], target.weights)
    mean, first = np.where(kept, mean, np.nan), slice(len(mean))
    intervals = fit_intervals(
        training.table.schema.columns,
        prepared.values[first],
        target.y,
        mean,
        std,
        inflation=float(np.sqrt(optimism(len(y), state.optimum.determined))),
        groups=groups,
    )
    distribution = TargetDistribution(
        noise,
        len(candidates) > 1,
        response.exposure,
        1.0 if training.weights is None else float(training.weights.mean()),
        intervals,
        target.y[:MOST_RESIDUALS_KEPT].copy(),
        (target.y - mean)[:MOST_RESIDUALS_KEPT].copy(),
        target.weights[:MOST_RESIDUALS_KEPT].copy(),
        level_variance,
    )
    return state.changed(distribution=distribution)


def _balancing_factor(training: Training, target: TweedieTarget, mean: Floats) -> float:
    """Return the factor that makes the held-out predictions add up to the total of the targets.

    It is needed because exp(f) is a median over new groups and over the uncertainty of f.
    """
    factor = float((target.weights @ target.y) / (target.weights @ mean))
    if not _LEAST_FACTOR <= factor <= _MOST_FACTOR:
        training.caution(
            "The held-out predictions are far from adding up to the total of the targets, so this "
            "fit is unreliable. Try family='gaussian', a GLM or a GAM."
        )
    return float(np.clip(factor, _LEAST_FACTOR, _MOST_FACTOR))


def _weighted_shift(training: Training, weights: Floats, residuals: Floats) -> float:
    """Return a correction of the intercept if the weights depend on the target, and warn.

    The fit takes weights for precisions, and can then explain much of the noise without them.
    """
    limit = np.quantile(np.abs(residuals), 0.98)
    products = (weights - weights.mean()) * np.clip(residuals, -limit, limit)
    if not np.ptp(weights) or abs(products.sum()) <= 3.5 * np.linalg.norm(products):
        return 0.0
    training.caution(
        "The sample weights are related to the errors, as sampling weights can be. GPX corrects "
        "its average prediction for that, but its contributions and intervals only partly."
    )
    return float(np.average(np.clip(residuals, -limit, limit), weights=weights))
