"""Fit the latent functions of a target, exactly or by local experts, under the best likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glassfit.models.gp import local_fit
from glassfit.models.gp.experts import BATCH_ROWS, Experts
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.hyperparameter_search import Optimum
from glassfit.models.gp.latent_fit import LatentFit, has_many_ties, sample_sizes
from glassfit.models.gp.likelihood_choice import choose_fit
from glassfit.models.gp.many_classes import FEWEST_CLASSES, ManyClassFit
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Structure
from glassfit.models.gp.queries import Observations, Process
from glassfit.models.gp.search_space import default_search_space, structure_of
from glassfit.models.gp.signed_weights import constrain, restricted
from glassfit.models.gp.sites import Cavity, ClassTarget, GaussianTarget, LatentTarget, Sites
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_for
from glassfit.tables.schema import batches

# Constant weights are tried on small tables, where non-linear effects can fit noise. A class says
# less than a number, so a table of classes is small for longer.
_MOST_ROWS_TO_TRY_LINEAR, _MOST_CLASS_ROWS_TO_TRY_LINEAR = 600, 1_000
_ROWS_TO_COMPARE_FAMILIES = 1_000
# The local solver updates the sites between these passes, and tunes the hyperparameters in one.
_LOCAL_PASSES, _TUNING_PASS = 3, 1
# Monotone constraints call for new hyperparameters if they add this much χ², in all and per row.
_NOTABLE_DISTANCE, _NOTABLE_DISTANCE_PER_ROW = 10.0, 0.03


@dataclass(frozen=True)
class Prepared:
    """The features, the explained columns, the rows in solver order, and the choice of solver."""

    features: FeatureMap
    explained: Ints
    values: Floats
    groups: Ints | None
    local: bool


class Solved(NamedTuple):
    """A fit under one likelihood. The lists have an entry for each latent function.

    `held_out` is as in `LatentFit.held_out`, and `converged` is about the sites.
    """

    target: LatentTarget
    features: FeatureMap
    structure: Structure
    optima: list[Optimum]
    solutions: Sequence[Posterior | Experts]
    sites: Sites
    held_out: Cavity
    converged: bool


def solve(options: GPOptions, prepared: Prepared, candidates: Sequence[LatentTarget]) -> Solved:
    """Fit the target under the best of the candidates, or raise `LinAlgError`."""
    rows = len(prepared.values)
    pilot = min(rows, local_fit.PILOT_ROWS) if prepared.local else rows
    # Candidates that differ only in the Tweedie power are told apart from one fit.
    distinct = {type(target): target for target in reversed(candidates)}
    fits = [_start(options, prepared, target, pilot) for target in reversed(distinct.values())]
    sizes = sample_sizes(pilot) if fits[0].functions[0].search.free.any() else []
    compared = next((size for size in sizes if size >= _ROWS_TO_COMPARE_FAMILIES), pilot)
    first = [*(size for size in sizes if size < compared), compared] if len(candidates) > 1 else []
    fit, target = choose_fit(fits, candidates, first)
    del fits
    for size in sizes[len(first) :]:
        fit.warm_up(size)

    most = (
        _MOST_CLASS_ROWS_TO_TRY_LINEAR
        if isinstance(target, ClassTarget)
        else _MOST_ROWS_TO_TRY_LINEAR
    )
    tied = (
        isinstance(target, GaussianTarget) and has_many_ties(target.y) and rows <= max(pilot, 1_000)
    )
    # A column that shows no effect in a sample may well show one in all the rows.
    choices = pilot == rows, options.is_automatic and (rows <= most or tied)
    fit.finish(*choices)
    features = _features_for(prepared.features, target)
    if features.signed is not None:
        fit = _constrained(fit, features, lambda: _start(options, prepared, target, pilot), choices)
    if prepared.local:
        return _solve_locally(options, prepared, features, fit, target)
    optima = [function.optimum for function in fit.functions]
    held_out = fit.held_out()
    return Solved(
        target, features, fit.structure, optima, fit.posteriors, fit.sites, held_out, fit.converged
    )


def _constrained(
    fit: LatentFit, features: FeatureMap, start: Callable[[], LatentFit], choices: tuple[bool, bool]
) -> LatentFit:
    """Move a finished fit to its constrained mode. `choices` are the arguments of `finish`.

    If the data go against the signs, the fit has taken for signal what is now noise. So its
    hyperparameters and sites are found again, with the active constraints as equalities.
    """
    posterior, mode = constrain(features, fit.posteriors[0])
    if mode.distance > max(_NOTABLE_DISTANCE, _NOTABLE_DISTANCE_PER_ROW * fit.size):
        inputs, variance = fit.inputs, posterior.prior.global_variance
        fit.functions[0].posterior = None
        del posterior
        fit = start()
        fit.inputs = replace(inputs, shared=restricted(inputs.shared, variance, mode.active))
        for size in sample_sizes(len(inputs)):
            fit.warm_up(size)
        fit.finish(*choices)
        fit.inputs, fit.functions[0].posterior = inputs, None
        posterior = constrain(features, fit.factorised()[0])[0]
    fit.functions[0].posterior = posterior
    return fit


def _features_for(features: FeatureMap, target: LatentTarget) -> FeatureMap:
    if features.scales is None or not target.has_log_link:
        return features
    return replace(features, scales=replace(features.scales, log_lines=True))


def _start(options: GPOptions, prepared: Prepared, target: LatentTarget, rows: int) -> LatentFit:
    """Set up the exact fit to the first rows."""
    features, target = _features_for(prepared.features, target), target.take(slice(rows))
    own_lengthscales = options.has_own_lengthscales(int(features.in_kernel.sum()))
    structure = structure_of(features, options.kernel, own_lengthscales)
    groups = None if prepared.groups is None else prepared.groups[:rows]
    inputs = replace(features.inputs(prepared.values[:rows]), groups=groups)
    has_relevance = "relevance" in options.fixed or (
        options.is_automatic and features.weighted.any()
    )
    relevant = features.weighted if has_relevance else None
    # Without an effect for each row, very short lengthscales would stand in for overdispersion.
    ruled_out, row_effects = target.fixed, options.is_automatic and target.has_log_link
    if options.is_automatic and np.ptp(target.weights):
        # Sample weights do not apply to these two, which would let the fit ignore them.
        ruled_out, row_effects = ruled_out | {"weight_noise_variance": 0}, False
    row_effects |= "row_variance" in options.fixed
    search = default_search_space(
        inputs,
        target.variances,
        structure,
        options.fixed,
        options.max_iter,
        relevant,
        ruled_out,
        row_effects,
    )
    kind = ManyClassFit if len(target.centre) >= FEWEST_CLASSES else LatentFit
    return kind(inputs, target, structure, search, backend_for(options.device))


def _solve_locally(
    options: GPOptions,
    prepared: Prepared,
    features: FeatureMap,
    pilot: LatentFit,
    target: LatentTarget,
) -> Solved:
    """Go on from an exact fit to the first rows."""
    is_gaussian, values = isinstance(target, GaussianTarget), prepared.values
    cavity = (
        Cavity(*np.zeros((2, 1, len(values))))
        if is_gaussian
        else _first_cavities(pilot, features, values)
    )
    passes, optima = 1 if is_gaussian else _LOCAL_PASSES, [f.optimum for f in pilot.functions]
    for function in pilot.functions:
        function.posterior = None
    sites = Sites(*np.empty((2, *cavity.mean.shape)))
    for done in range(passes):
        solutions, last = [], done == passes - 1
        for k, function in enumerate(pilot.functions):
            # Passes are too few here to notice that many classes overshoot, so they take turns.
            dispersion = optima[0].hyper.noise_variance
            sites.y[k], sites.relative_noise[k] = target.sites_of(k, cavity, dispersion)
            optima[k], experts, residuals, variances = local_fit.fit_experts(
                Process(features, pilot.structure, optima[k].hyper, options.device),
                optima[k],
                function.search,
                Observations(values, sites.y[k], sites.relative_noise[k], prepared.groups),
                tune=is_gaussian or done == _TUNING_PASS,
                local_variances=is_gaussian and options.is_automatic,
                is_last=last,
            )
            solutions.append(experts)
            latent_variance = variances - optima[k].hyper.noise_variance * sites.relative_noise[k]
            cavity.mean[k] = sites.y[k] - residuals
            cavity.variance[k] = (
                latent_variance if is_gaussian else np.maximum(latent_variance, 1e-12 * variances)
            )
    return Solved(
        target, features, pilot.structure, optima, solutions, sites, cavity, pilot.converged
    )


def _first_cavities(pilot: LatentFit, features: FeatureMap, values: Floats) -> Cavity:
    """Extend the pilot's cavities to all the rows, by its predictions and its typical variance."""
    mean, variance = np.empty((2, len(pilot.functions), len(values)))
    mean[:, : pilot.size], variance[:, : pilot.size] = pilot.cavity
    variance[:, pilot.size :] = np.median(pilot.cavity.variance, axis=1, keepdims=True)
    rest, rest_mean = values[pilot.size :], mean[:, pilot.size :]
    for rows in batches(len(rest), BATCH_ROWS):
        inputs = features.inputs(rest[rows])
        rest_mean[:, rows] = [posterior.mean(inputs) for posterior in pilot.posteriors]
    return Cavity(mean, variance)
