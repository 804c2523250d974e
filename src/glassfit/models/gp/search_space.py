"""A Gaussian process's hyperparameters: their groups, starting values, bounds and prior."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.models.gp.features import CURVE, INTERCEPT, KINDS, LINE, FeatureMap
from glassfit.models.gp.hyperparameter_search import SearchSpace
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.numerics.arrays import Bools, Floats, Ints

# Prior standard deviations on the log scale: of a block's common value around its starting value,
# and of each lengthscale or curve variance around that common value.
_COMMON_SD, _LENGTHSCALE_SD, _CURVE_SD = 3.0, 1.0, 1.5
_NOISE_RATIO_SD = 1.5
# A column that was picked from among very many must be free to stand far above the rest.
_RELEVANCE_SD, _SCREENED_RELEVANCE_SD = 1.0, 5.0
_MOST_OWN_RELEVANCES = 100
# The smallest noise variance, as a share of the target's mean square. With less, C⁻¹ would keep
# too few significant digits.
_LEAST_NOISE = 1e-6
_WIDEST_LOG_RANGE = 14.0
_SWITCHED_OFF = 1e-12
_MAY_BE_ZERO = (
    "weight_noise_variance",
    "global_variance",
    "relevance",
    "group_variance",
    "row_variance",
)


def structure_of(features: FeatureMap, kernel: str, per_column: bool) -> Structure:
    """Group the features that share a hyperparameter.

    The indicators of one category share a lengthscale, and all linear terms share a variance.
    """
    in_kernel, local, shared = features.layouts
    lengthscale_of = _numbered(
        KINDS * in_kernel.owner + in_kernel.kind if per_column else 0 * in_kernel.owner
    )
    global_of = _numbered(shared.kind + KINDS * shared.owner * (shared.kind >= CURVE))
    owners = in_kernel.owner, local.owner, shared.owner
    return Structure(kernel, lengthscale_of, np.zeros_like(local.owner), global_of, *owners)


def _numbered(keys: Ints) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def default_search_space(
    inputs: Inputs,
    variances: tuple[float, float],
    structure: Structure,
    fixed: Mapping[str, Any],
    max_steps: int,
    relevant: Bools | None = None,
    ruled_out: Mapping[str, float] = MappingProxyType({}),
    row_effects: bool = False,
) -> SearchSpace:
    """Start from rough `variances` of the target and the noise, keeping the `fixed` values.

    `relevant` marks the columns whose relevance is estimated, if the model has relevances.
    `ruled_out` has the values that the likelihood leaves no choice in. With `row_effects`, each row
    has a random effect. The published model, which has no global features, gets no prior.
    """
    power, noise = variances
    per_weight = power / (float(np.mean(np.sum(inputs.local**2, axis=1))) or 1.0)
    lengthscales, globals_ = (
        len(np.unique(of)) for of in (structure.lengthscale_of, structure.global_of)
    )
    plain = globals_ == 1  # an intercept without linear terms: a plain Gaussian process
    global_variance = np.array([power, 0.3 * per_weight, *[0.1 * per_weight] * globals_])[:globals_]
    start = Hyperparameters(
        lengthscales=np.full(lengthscales, 1.5 * (np.sqrt(inputs.kernel.var(axis=0).sum()) or 1.0)),
        signal_variance=np.array([power if plain else 0.3 * per_weight]),
        global_variance=global_variance,
        noise_variance=noise,
        weight_noise_variance=0.01 * per_weight,
        relevance=np.ones(0 if relevant is None else len(relevant)),
        group_variance=np.full(int(inputs.groups is not None), 0.1 * power),
        row_variance=np.full(int(row_effects), 0.5 * power),
    )
    at, centre = start.positions(), np.log(start.flat())
    lower, upper = centre - _WIDEST_LOG_RANGE, centre + _WIDEST_LOG_RANGE
    lower[at["noise_variance"]] = np.log(_LEAST_NOISE * min(power, 10 * noise))

    values, free = _apply_fixed(
        start, {"weight_noise_variance": 0, **fixed} if plain else {**fixed, **ruled_out}
    )
    precision = np.zeros((len(centre), len(centre)))
    if globals_:
        # A centred target says nothing about the intercept's variance, so that is not estimated.
        free[at["global_variance"][INTERCEPT]] = False
        precision = _prior_precision(start, not plain and "weight_noise_variance" not in ruled_out)
    screened = False
    if relevant is not None and "relevance" not in fixed:
        screened = bool(relevant.sum() > _MOST_OWN_RELEVANCES)
        free[at["relevance"]] = relevant & (not screened)
        sd = _SCREENED_RELEVANCE_SD if screened else _RELEVANCE_SD
        precision[at["relevance"], at["relevance"]] = 1 / sd**2
    return SearchSpace(start.with_flat(values), free, lower, upper, precision, max_steps, screened)


def with_own_relevance(search: SearchSpace, columns: Ints) -> SearchSpace:
    """Return the search with these columns' relevances free."""
    free = search.free.copy()
    free[search.start.positions()["relevance"][columns]] = True
    return replace(search, free=free)


def _prior_precision(start: Hyperparameters, has_weight_noise: bool) -> Floats:
    """Return the precision matrix of the normal prior on the log hyperparameters."""
    at, precision = start.positions(), np.zeros(2 * start.flat().shape)
    lines, curves = np.split(at["global_variance"], [CURVE])
    for block, member_sd in ((at["lengthscales"], _LENGTHSCALE_SD), (curves, _CURVE_SD)):
        # Each member is a value common to the block plus its own departure from it.
        common = 1 / (len(block) + (member_sd / _COMMON_SD) ** 2)
        precision[np.ix_(block, block)] = (np.eye(len(block)) - common) / member_sd**2
    independent = np.concatenate(
        [at["signal_variance"], lines, at["group_variance"], at["row_variance"]]
    )
    precision[independent, independent] = 1 / _COMMON_SD**2
    if has_weight_noise:
        # If all the noise were put in the weights, rows near the reference row would have none.
        noises = np.concatenate([at["noise_variance"], at["weight_noise_variance"]])
        precision[np.ix_(noises, noises)] = np.array([[1, -1], [-1, 1]]) / _NOISE_RATIO_SD**2
    return precision


def linear_search_space(search: SearchSpace, fitted: Hyperparameters) -> SearchSpace | None:
    """Return the search space of a model with constant weights, if there are linear terms.

    Only the variances of the linear terms, the random effects and the noise are free. The
    relevances stay as they were `fitted`.
    """
    start, at = replace(search.start, relevance=fitted.relevance), search.start.positions()
    if len(start.global_variance) <= LINE:
        return None
    line, curves = at["global_variance"][LINE], at["global_variance"][CURVE:]
    kept = [line, *at["group_variance"], *at["row_variance"]]
    free = search.free & np.isin(np.arange(len(search.free)), [*kept, *at["noise_variance"]])
    flat = start.flat()
    flat[[*at["signal_variance"], *at["weight_noise_variance"], *curves]] *= _SWITCHED_OFF
    precision = np.zeros_like(search.precision)
    precision[kept, kept] = 1 / _COMMON_SD**2
    return replace(search, start=start.with_flat(flat), free=free, precision=precision)


def is_linear(hyper: Hyperparameters) -> bool:
    """Return whether these came from `linear_search_space`. No other search goes so low."""
    return len(hyper.global_variance) > LINE and hyper.signal_variance.item() < _SWITCHED_OFF


def _apply_fixed(start: Hyperparameters, fixed: Mapping[str, Any]) -> tuple[Floats, Bools]:
    """Return the flat start with the user's values put in, and which entries remain free."""
    blocks = start.blocks()
    for name in fixed:
        if name not in blocks:
            raise GlassfitError(
                f"There is no hyperparameter {name!r}. {did_you_mean(name, blocks)}"
            )
    values, free = [], []
    for name, default in blocks.items():
        least = "at least" if name in _MAY_BE_ZERO else "above"
        try:
            value = np.broadcast_to(
                np.asarray(fixed.get(name, default), dtype=float), default.shape
            )
            if not (np.isfinite(value) & (value >= 0 if name in _MAY_BE_ZERO else value > 0)).all():
                raise ValueError(value)
        except (TypeError, ValueError) as error:
            several = f", or {counted(len(default), 'such number')}" if len(default) > 1 else ""
            raise GlassfitError(
                f"The hyperparameter {name!r} must be a number {least} zero{several}, "
                f"not {fixed[name]!r}."
            ) from error
        values.append(value)
        free.append(np.full(len(value), name not in fixed))
    return np.concatenate(values), np.concatenate(free)
