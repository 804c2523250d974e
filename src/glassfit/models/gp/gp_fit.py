"""Fit a Gaussian process to a table: prepare its rows and features, solve, and calibrate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import GlassfitError, counted
from glassfit.models.gp.capacity import Capacity
from glassfit.models.gp.features import FeatureMap, fit_features, published_features
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.queries import Observations
from glassfit.models.gp.search_space import structure_of
from glassfit.models.gp.solvers import solve
from glassfit.models.gp.target_features import feature_width, with_target_features
from glassfit.models.gp.variance_calibration import Calibration, calibrate
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import canonical_order, without_copies
from glassfit.tables.target import Amount
from glassfit.tables.training import Training

_FEWEST_ROWS_TO_TRUST = 30
_MOST_CELLS_TO_LOOK_FOR_DUPLICATES = 5_000_000
_MOST_RESIDUALS_KEPT = 10_000

# Returns the features for some coded rows, and the columns that explanations cover.
FeatureBuilder: TypeAlias = Callable[[GPOptions, Training, Floats], tuple[FeatureMap, Ints]]


@dataclass(frozen=True)
class Prepared:
    """The features, the explained columns, the rows in solver order, and the choice of solver."""

    features: FeatureMap
    explained: Ints
    values: Floats
    y: Floats
    local: bool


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
) -> Prepared:
    """Choose the solver, and put the rows in an order that does not depend on the table's."""
    table, y = training.table, training.y
    uses_target = build_features is gpx_features and not options.published
    width = feature_width(training, shrinks_levels=uses_target)
    capacity = Capacity(options.solver, options.device, width, processes)
    if len(y) * width > _MOST_CELLS_TO_LOOK_FOR_DUPLICATES:
        # Refuse a large table at once. A smaller one may fit once its duplicates are removed.
        capacity.is_local(len(y))
    values = table.values()
    rows = canonical_order(values, y) if options.published else without_copies(values, y)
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
    values = np.ascontiguousarray(values[rows])
    features, explained = build_features(options, training, values)
    if uses_target:
        features, values = with_target_features(features, training, values, y[rows])
    return Prepared(features, explained, values, y[rows], local)


def fit_process(
    options: GPOptions,
    training: Training,
    prepared: Prepared,
    y: Floats,
    relative_noise: Floats | None = None,
) -> tuple[GPState, Floats]:
    """Fit one process to a target for the prepared rows, each with its relative noise variance.

    Return it with the leave-one-out residuals of the first rows, in the units of y.
    """
    offset, spread = (0.0, 1.0) if options.published else training.standardisation(y)
    y, features = (y - offset) / (spread or 1), prepared.features
    own_lengthscales = options.has_own_lengthscales(int(features.in_kernel.sum()))
    structure = structure_of(features, options.kernel, own_lengthscales)
    try:
        optimum, solution, residuals, variances = solve(
            options,
            features,
            structure,
            Observations(prepared.values, y, relative_noise),
            prepared.local,
        )
    except np.linalg.LinAlgError as error:
        raise GlassfitError(
            "The covariance matrix of the rows is singular to working precision. Standardise the "
            "data, or if noise_variance is fixed, make it larger."
        ) from error
    if not optimum.converged:
        remedy = "Raise max_iter" if optimum.steps == options.max_iter else "Try another kernel"
        training.caution(
            f"The fit did not converge in {counted(optimum.steps, 'step')}, so its predictions "
            f"and intervals may be inaccurate. {remedy}.",
            ConvergenceWarning,
        )
    calibration = Calibration()
    if not options.published:
        calibration = calibrate(y[: len(residuals)], residuals, variances, optimum.determined)
    state = GPState(
        features,
        prepared.explained,
        structure,
        optimum,
        calibration,
        prepared.values,
        y,
        solution.alpha if isinstance(solution, Posterior) else solution,
        residuals[:_MOST_RESIDUALS_KEPT].copy() if prepared.local else residuals,
        offset,
        spread,
        options.device,
        relative_noise,
    )
    if isinstance(solution, Posterior):
        state.cache_posterior(solution)
    return state.with_extrapolation_limits(), spread * residuals


def _warn_if_not_standardised(training: Training, values: Floats) -> None:
    deviations = np.nanstd(values, axis=0)
    deviations = deviations[deviations > 0]
    uneven = len(deviations) and deviations.max() > 30 * np.median(deviations)
    off_centre = (
        isinstance(training.target, Amount) and abs(training.y.mean()) > 2 * training.y.std()
    )
    if uneven or off_centre:
        training.caution(
            "The published model has no intercept and does not scale the data. These data are far "
            "from standardised, so it may fit badly. Standardise them, or use the default model."
        )
