"""Fit a Gaussian process to a numeric target, and learn its prediction intervals."""

import numpy as np

from glassfit.core.response import Response
from glassfit.core.row_intervals import fit_intervals
from glassfit.models.gp.family_choice import candidate_targets, family_of
from glassfit.models.gp.gp_fit import (
    MOST_RESIDUALS_KEPT,
    Fitted,
    fit_processes,
    gpx_features,
    prepare,
)
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.sites import GaussianTarget, TweedieTarget
from glassfit.models.gp.solvers import Prepared
from glassfit.models.gp.target_distribution import Noise, TargetDistribution
from glassfit.models.gp.variance_calibration import optimism
from glassfit.numerics.arrays import Floats
from glassfit.tables.training import Training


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
    target, (state,), held_out = fit_processes(options, training, prepared, candidates)
    mean, kept = target.expand(held_out.mean).mean[0], target.plausible(held_out.mean)
    kept |= kept.sum() < 2
    dispersion = state.optimum.hyper.noise_variance * target.scale**2
    if isinstance(target, TweedieTarget):
        # exp(f) is a median over the uncertainty of f and over new groups, and not a mean. So the
        # level is set such that the held-out predictions add up to the total of the targets.
        balance = (target.weights * target.y)[kept].sum() / (target.weights * mean)[kept].sum()
        balance = float(np.clip(balance, 0.5, 10))
        shift = np.log(balance) + target.offset[0] - response.offset[0]
        state, mean = state.changed(offset=float(state.offset + shift)), balance * mean
        dispersion *= np.exp(target.centre[0] * (2 - target.power))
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
        groups=None if prepared.groups is None else prepared.groups[first],
    )
    distribution = TargetDistribution(
        noise,
        len(candidates) > 1,
        response.exposure,
        1.0 if training.weights is None else float(training.weights.mean()),
        intervals,
        target.y[:MOST_RESIDUALS_KEPT].copy(),
        (target.y - mean)[:MOST_RESIDUALS_KEPT].copy(),
    )
    return state.changed(distribution=distribution)
