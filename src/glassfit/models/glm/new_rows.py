"""The uncertainty of a `GLMRegressor`'s predictions: standard deviations and intervals."""

import numpy as np
from scipy import special

from glassfit.core.explanation import interval_factor
from glassfit.core.regressor import Kind
from glassfit.core.scales import secant
from glassfit.errors import warn
from glassfit.models.glm.glm_state import GLMRegressorState
from glassfit.models.glm.predictive_quantiles import new_row_quantile, proportion_quantile
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number


def prediction_std(
    state: GLMRegressorState, values: Floats, kind: Kind, weights: Floats | None
) -> Floats:
    """Return the mean's standard error by the delta method, with a new row's noise if asked."""
    eta = state.linear_predictor(values)
    mean, noise = state.family.mean(eta), np.zeros(len(values))
    slope = np.ones(len(values)) if state.scale == "target" else secant(eta, eta, state.scale)
    with np.errstate(over="ignore"):
        if kind != "mean":
            plain = state.link is None and state.theta is None
            unit = slope ** (state.power / 2) if plain else np.sqrt(state.family.variance(mean))
            counts = _observations(state, len(values), weights)
            noise = np.sqrt(state.likelihood.dispersion / counts) * unit
        return np.hypot(slope * state.link_std(values), noise)


def prediction_bounds(
    state: GLMRegressorState, values: Floats, level: float, kind: Kind, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Return the predictions with their lower and upper bounds."""
    eta, inverse_link = state.linear_predictor(values), state.family.mean
    mean, goodness = inverse_link(eta), state.likelihood
    # A new row's interval is mostly noise, so clusters do not cost it degrees of freedom.
    factor = interval_factor(level, state.test_df if kind == "mean" else goodness.df)
    if state.scale == "target":
        half_width = factor * prediction_std(state, values, kind, weights)
        return mean, mean - half_width, mean + half_width
    std = state.link_std(values)
    if kind == "mean":
        return mean, inverse_link(eta - factor * std), inverse_link(eta + factor * std)
    # To allow for the error in the dispersion, go as far into the tails as Student's t does.
    tail = float(np.fmax(special.ndtr(-factor), 1e-12))
    counts, tails = _observations(state, len(values), weights), (tail, 1 - tail)
    if state.link is not None:
        std = std * secant(eta, eta, state.scale)
        bounds = [proportion_quantile(p, mean, goodness.dispersion, counts, std) for p in tails]
    else:
        if state.theta is not None:
            # Each count has a gamma factor of variance 1/θ, which acts like an error in log μ.
            std = np.sqrt(std**2 + (1 + std**2) / (state.theta * counts))
        dispersions = goodness.dispersion / counts
        bounds = [new_row_quantile(p, state.power, mean, dispersions, std) for p in tails]
    return mean, bounds[0], bounds[1]


def _observations(state: GLMRegressorState, rows: int, weights: Floats | None) -> Floats:
    """Return how many observations or trials each new row is the average of."""
    if weights is not None:
        return np.where(weights, weights, np.nan)
    if state.even_trials:
        return np.full(rows, state.trials)
    trials = max(round(state.trials), 1)
    warn(
        f"A new row is taken to have {format_number(trials, 6)} trials, the mean of the training "
        "rows. Pass the rows' numbers of trials to predict_interval as sample_weight."
    )
    return np.full(rows, float(trials))
