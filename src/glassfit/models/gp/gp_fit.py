"""Fit a Gaussian process to a table: prepare its rows and features, solve, and calibrate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.response import Response
from glassfit.errors import GlassfitError, counted
from glassfit.models.gp import tree_blend
from glassfit.models.gp.capacity import Capacity
from glassfit.models.gp.features import FeatureMap, fit_features, published_features
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import Fitted, GPState
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.search_space import is_linear
from glassfit.models.gp.signed_fit import check_signs, fit_with_signs
from glassfit.models.gp.sites import Cavity, GaussianTarget, LatentTarget, Shrinkage, StudentTarget
from glassfit.models.gp.solvers import Prepared, Solved, solve
from glassfit.models.gp.target_features import feature_width, with_target_features
from glassfit.models.gp.variance_calibration import Calibration, calibrate, optimism
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import canonical_order, without_duplicates
from glassfit.tables.target import NumericTarget
from glassfit.tables.training import Training

_FEWEST_ROWS_TO_TRUST = 30
_MOST_CELLS_TO_LOOK_FOR_DUPLICATES = 5_000_000
MOST_RESIDUALS_KEPT, _MOST_ROWS_TO_CALIBRATE = 10_000, 200_000
_LARGE_GROUP = 100

# Returns the features for some coded rows, and the columns that explanations cover.
FeatureBuilder: TypeAlias = Callable[[GPOptions, Training, Floats], tuple[FeatureMap, Ints]]


def gpx_features(options: GPOptions, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
    """Build the features of GPX, in which each explained column has a weight."""
    schema = training.table.schema
    in_kernel, explained = (
        np.array([name in role for name in schema.used])
        for role in options.column_roles(schema.names)
    )
    if options.published:
        _warn_if_not_standardised(training, values)
        features = published_features(schema.columns, in_kernel, explained)
    else:
        useful = informative_columns(training, values, in_kernel + 2 * explained)
        features = fit_features(schema.columns, values, in_kernel & useful, explained & useful)
    if not features.weighted.any():
        raise GlassfitError("None of the explained columns varies, so there is nothing to fit.")
    return features, np.flatnonzero(explained)


def plain_features(_: GPOptions, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
    """Build the features of a plain Gaussian process, which has kernel inputs and no weights."""
    useful = informative_columns(training, values)
    if not useful.any():
        raise GlassfitError("None of the columns varies, so there is nothing to fit.")
    features = fit_features(training.table.schema.columns, values, useful, np.zeros_like(useful))
    return features, np.arange(len(useful))


def prepare(
    options: GPOptions, training: Training, build_features: FeatureBuilder, processes: int = 1
) -> tuple[Prepared, Floats, Response]:
    """Choose the solver, and put the rows in an order that does not depend on the table's.

    Return also those rows' targets, and how they are to be modelled.
    """
    check_signs(options, training)
    table, y, response = training.table, training.y, options.response.read(training)
    if response.groups is None and (options.is_automatic or "group_variance" in options.fixed):
        response = replace(response, groups=training.groups)
    uses_target = build_features is gpx_features and options.learns_features
    width = feature_width(training, shrinks_levels=uses_target)
    capacity = Capacity(options.solver, options.device, width, processes)
    if len(y) * width > _MOST_CELLS_TO_LOOK_FOR_DUPLICATES:
        # Refuse a large table at once. A smaller one may fit once its duplicates are removed.
        capacity.is_local(len(y))
    values = table.values()
    rows = (canonical_order if options.published else without_duplicates)(
        response.identities(values), y
    )
    if local := capacity.is_local(len(rows)):
        rows = np.random.default_rng(0).permutation(rows)
    if len(rows) < len(y):
        training.remark(
            f"The fit leaves out {counted(len(y) - len(rows), 'duplicate row')}, so that each "
            "distinct row counts once."
        )
    if len(rows) < _FEWEST_ROWS_TO_TRUST:
        training.caution(
            f"With only {counted(len(rows), 'distinct row')}, a Gaussian process cannot tell "
            "signal from noise, and its intervals may be too narrow. Try a linear model."
        )
    values, response = np.ascontiguousarray(values[rows]), response.take(rows)
    if local and response.groups is not None and np.bincount(response.groups).max() > _LARGE_GROUP:
        training.caution(
            "The local solver fits a group's random effect separately in each expert. With groups "
            f"of over {_LARGE_GROUP} rows, error bars and intervals for new groups may be too "
            "narrow. Fit a sample of each group with solver='exact', or use the GAM."
        )
    features, explained = build_features(options, training, values)
    if uses_target:
        features, values = with_target_features(features, training, values, y[rows], response)
    if response.exposure is not None:
        explained = np.union1d(explained, [response.exposure])
    return Prepared(features, explained, values, response.groups, local), y[rows], response


def fit_processes(
    options: GPOptions, training: Training, prepared: Prepared, candidates: Sequence[LatentTarget]
) -> Fitted:
    """Fit a process to each latent function, under the best of the candidate likelihoods."""
    if training.signs:
        fitted = fit_with_signs(_fit_processes, options, training, prepared, candidates)
    else:
        fitted = _fit_processes(options, prepared, candidates)
    _warn_if_not_converged(options, training, fitted)
    return fitted


def _fit_processes(
    options: GPOptions, prepared: Prepared, candidates: Sequence[LatentTarget]
) -> Fitted:
    try:
        solved = solve(options, prepared, candidates)
    except np.linalg.LinAlgError as error:
        raise GlassfitError(
            "The covariance matrix of the rows is singular to working precision. Standardise the "
            "data, or if noise_variance is fixed, make it larger."
        ) from error
    target, first = solved.target, slice(_MOST_ROWS_TO_CALIBRATE)
    shrinkage = target.shrinkage(solved.held_out, sum(o.determined for o in solved.optima))
    states = [_state(options, prepared, solved, k, shrinkage) for k in range(len(target.centre))]
    held_out = Cavity(
        shrinkage.total * solved.held_out.mean[:, first], solved.held_out.variance[:, first]
    )
    if prepared.features.weighted.any() and not options.published:
        states, held_out = _with_trees(options, prepared, solved, states, held_out, shrinkage.total)
    if (options.hyperparameters or {}).get("tree_share") and states[0].trees is None:
        raise GlassfitError(
            "tree_share needs the default GPX model, with every explained column in the kernel."
        )
    return Fitted(target.take(slice(held_out.mean.shape[1])), states, held_out, solved.converged)


def _state(
    options: GPOptions, prepared: Prepared, solved: Solved, k: int, shrinkage: Shrinkage
) -> GPState:
    """Return the fitted process of one latent function."""
    target, optimum, solution = solved.target, solved.optima[k], solved.solutions[k]
    y, relative_noise = solved.sites.y[k], solved.sites.relative_noise[k]
    first = slice(_MOST_ROWS_TO_CALIBRATE)
    residuals = (y - solved.held_out.mean[k])[first]
    calibration = Calibration(
        float(np.sqrt(optimism(len(y), optimum.determined))) / shrinkage.overfitting
    )
    if options.published:
        calibration = Calibration()
    elif isinstance(target, GaussianTarget):
        variances = solved.held_out.variance[k] + optimum.hyper.noise_variance * relative_noise
        calibration = calibrate(y[first], residuals, variances[first], optimum.determined)
    state = GPState(
        solved.features,
        prepared.explained,
        solved.structure,
        optimum,
        calibration,
        prepared.values,
        y,
        solution.alpha if isinstance(solution, Posterior) else solution,
        residuals[:MOST_RESIDUALS_KEPT].copy() if prepared.local else residuals,
        float(target.centre[k]),
        shrinkage.total * target.scale,
        options.device,
        None if (relative_noise == 1).all() else relative_noise,
        prepared.groups,
        weight_noise_in_errors=options.published,
        signed_weights=solution.global_weights
        if isinstance(solution, Posterior) and solved.features.signed
        else None,
    )
    if isinstance(solution, Posterior):
        state.cache_posterior(solution)
    return state.with_extrapolation_limits()


def _with_trees(
    options: GPOptions,
    prepared: Prepared,
    solved: Solved,
    states: list[GPState],
    held_out: Cavity,
    shrinkage: float,
) -> tuple[list[GPState], Cavity]:
    """Average the processes with boosted trees, if that helps or the user fixed their share."""
    target, share = solved.target, (options.hyperparameters or {}).get("tree_share")
    worth_trying = (
        options.is_automatic
        and len(target) >= tree_blend.FEWEST_ROWS
        and len(states) <= tree_blend.MOST_FUNCTIONS
        and target.scale > 0
        and not isinstance(target, StudentTarget)
        and not all(is_linear(state.optimum.hyper) for state in states)
    )
    useful = np.any([~state.switched_off for state in states], axis=0)
    # Trees would let any column change the weights of the others.
    useful &= (solved.features.in_kernel >= solved.features.weighted).all()
    boosted = None
    if share or worth_trying:
        boosted = tree_blend.boost(
            solved.features,
            prepared.values,
            target,
            prepared.groups,
            useful,
            lambda trees: share is None and tree_blend.is_hopeless(target, held_out.mean, trees),
        )
    if boosted is None:
        return states, held_out
    own, variance = (each[:, : boosted.held_out.shape[1]] for each in held_out)
    rows = np.flatnonzero(target.take(slice(own.shape[1])).plausible(own))
    parts, shift = (own[:, rows], boosted.held_out[:, rows]), 0.0
    if len(rows) and len(boosted.trees[0].leaves):
        shift = target.take(rows).level_gap(*parts)
    if share is None:
        determined = sum(state.optimum.determined for state in states) * own.shape[1] / len(target)
        share = tree_blend.choose_share(target.take(rows), *parts, determined) if len(rows) else 0
    if not share:
        return states, held_out
    states = [
        state.changed(trees=trees.scaled(1 / shrinkage, shift), tree_share=float(share))
        for state, trees in zip(states, boosted.trees, strict=True)
    ]
    return states, Cavity(own + share * (boosted.held_out + shift - own), variance)


def _warn_if_not_converged(options: GPOptions, training: Training, fitted: Fitted) -> None:
    steps = [each.optimum.steps for each in fitted.states if not each.optimum.converged]
    if steps or not fitted.converged:
        remedy = "Raise max_iter" if options.max_iter in steps else "Try another kernel"
        within = f" in {counted(max(steps), 'step')}" if steps else ""
        training.caution(
            f"The fit did not converge{within}, so its predictions and intervals may be "
            f"inaccurate. {remedy}.",
            ConvergenceWarning,
        )


def _warn_if_not_standardised(training: Training, values: Floats) -> None:
    deviations = np.nanstd(values, axis=0)
    deviations = deviations[deviations > 0]
    uneven = len(deviations) and deviations.max() > 30 * np.median(deviations)
    off_centre = (
        isinstance(training.target, NumericTarget) and abs(training.y.mean()) > 2 * training.y.std()
    )
    if uneven or off_centre:
        training.caution(
            "The published model has no intercept and does not scale the data. These data are far "
            "from standardised, so it may fit badly. Standardise them, or use the default model."
        )
