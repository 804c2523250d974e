"""Which hyperparameters a Gaussian process has, where their search starts, and their prior."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.models.gp.features import CURVE, INTERCEPT, LINE, FeatureMap
from glassfit.models.gp.hyperparameter_search import Search
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.numerics.arrays import Floats, Ints

# Standard deviations of the priors, in logarithms: of a family's common value about its start, and
# of each member about that common value.
_FAMILY_SD, _LENGTHSCALE_SD, _CURVE_SD = 3.0, 1.0, 1.5
_NOISE_RATIO_SD = 1.5
# Of the target's mean square. Less noise than this would leave too few digits in C⁻¹.
_LEAST_NOISE = 1e-6
_WIDEST_LOG_RANGE = 14.0
_SWITCHED_OFF = 1e-12
_MAY_BE_ZERO = ("weight_noise_variance", "global_variance")


def structure_of(features: FeatureMap, kernel: str, per_column: bool) -> Structure:
    """Tie features together: a category's indicators share a lengthscale, all lines a variance."""
    in_kernel, local, shared = features.layouts
    lengthscale_of = _numbered(
        2 * in_kernel.owner + in_kernel.kind if per_column else 0 * in_kernel.owner
    )
    global_of = _numbered(np.where(shared.kind == CURVE, CURVE + shared.owner, shared.kind))
    return Structure(kernel, lengthscale_of, np.zeros_like(local.owner), global_of)


def _numbered(keys: Ints) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def plan_search(
    inputs: Inputs, y: Floats, structure: Structure, fixed: Mapping[str, Any], max_steps: int
) -> Search:
    """Start from the data's own scales. A model without global features gets no prior."""
    power = float(np.mean(y**2)) or 1.0
    per_weight = power / (float(np.mean(np.sum(inputs.local**2, axis=1))) or 1.0)
    lengthscales, globals_ = (
        len(np.unique(of)) for of in (structure.lengthscale_of, structure.global_of)
    )
    plain = globals_ == 1  # an intercept and no lines: a plain Gaussian process
    global_variance = np.array([power, 0.3 * per_weight, *[0.1 * per_weight] * globals_])[:globals_]
    start = Hyperparameters(
        lengthscales=np.full(lengthscales, 1.5 * (np.sqrt(inputs.kernel.var(axis=0).sum()) or 1.0)),
        signal_variance=np.array([power if plain else 0.3 * per_weight]),
        global_variance=global_variance,
        noise_variance=0.1 * power,
        weight_noise_variance=0.01 * per_weight,
    )
    centre = np.log(start.flat())
    lower, upper = centre - _WIDEST_LOG_RANGE, centre + _WIDEST_LOG_RANGE
    lower[-2] = np.log(_LEAST_NOISE * power)

    values, free = _apply_fixed(start, {"weight_noise_variance": 0, **fixed} if plain else fixed)
    precision = np.zeros((len(centre), len(centre)))
    if globals_:
        # A centred target cannot tell the intercept's variance, which stays the target's own.
        free[lengthscales + 1 + INTERCEPT] = False
        precision = block_diag(
            _family(lengthscales, _LENGTHSCALE_SD),
            np.eye(1 + min(globals_, CURVE)) / _FAMILY_SD**2,
            _family(max(0, globals_ - CURVE), _CURVE_SD),
            # Were all the noise put in the weights, rows near the reference would have none.
            np.array([[1, -1], [-1, 1]]) * (0 if plain else 1 / _NOISE_RATIO_SD**2),
        )
    return Search(start.with_flat(values), free, lower, upper, precision, max_steps)


def straight_search(search: Search) -> Search | None:
    """Return the search with constant weights, in which only the lines and the noise are free."""
    start = search.start
    if len(start.global_variance) <= LINE:
        return None
    line = len(start.lengthscales) + 1 + LINE
    free = np.isin(np.arange(len(search.free)), [line, len(search.free) - 2])
    flat = start.flat()
    flat[[line - 2, -1]] *= _SWITCHED_OFF
    flat[line + 1 : -2] *= _SWITCHED_OFF
    precision = np.zeros_like(search.precision)
    precision[line, line] = 1 / _FAMILY_SD**2
    return replace(search, start=start.with_flat(flat), free=free, precision=precision)


def is_straight(hyper: Hyperparameters) -> bool:
    """Say whether these came from a `straight_search`: no free search reaches so low."""
    return len(hyper.global_variance) > LINE and hyper.signal_variance.item() < _SWITCHED_OFF


def _family(size: int, member_sd: float) -> Floats:
    """The precision of parameters that are a common value plus each one's own departure."""
    return (np.eye(size) - 1 / (size + (member_sd / _FAMILY_SD) ** 2)) / member_sd**2


def _apply_fixed(start: Hyperparameters, fixed: Mapping[str, Any]) -> tuple[Floats, Any]:
    """Return the flat start with the user's values put in, and which entries remain free."""
    names = [field.name for field in fields(start)]
    for name in fixed:
        if name not in names:
            raise GlassfitError(f"There is no hyperparameter {name!r}. {did_you_mean(name, names)}")
    values, free = [], []
    for name in names:
        default = np.atleast_1d(getattr(start, name))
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
