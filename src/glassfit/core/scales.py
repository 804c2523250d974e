"""The scales of an explanation, and the exact conversion from a link's scale to the prediction's.

Contributions add up to η − η₀ on the link's scale. Multiplied by the secant (μ − μ₀)/(η − η₀) of
the inverse link, they add up to μ − μ₀. The secant is positive and the same for all the columns of
a row, so signs, ranks and zeros do not change.
"""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown
from glassfit.core.explanation import Scale
from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats

ScaleOption: TypeAlias = Literal["link", "target", "probability"]

# For each scale on which a model adds up its contributions, the scale that each option gives.
_OPTIONS: dict[Scale, dict[ScaleOption, Scale]] = {
    "target": {"link": "target", "target": "target"},
    "log": {"link": "log", "target": "target"},
    "log-odds": {"link": "log-odds", "probability": "probability"},
    "probit": {"link": "probit", "probability": "probability"},
    "score": {"link": "score", "probability": "probability"},
    "probability": {"probability": "probability"},
}


def choose_scale(option: Any, own: Scale, model: str) -> Scale:
    """Return the scale that the user's option means for a model that adds up on its `own` scale."""
    options = _OPTIONS[own]
    if not (isinstance(option, str) and option in options):
        known = " or ".join(map(repr, options))
        raise GlassfitError(f"A {model} has no scale {option!r}. Use {known}.", "scale")
    return options[option]


def conversion_text(own: Scale, scale: Scale) -> str:
    """Return the sentences that a conversion adds to an explanation's `method`, if there is one."""
    if own == scale:
        return ""
    sources = {"log": "a logarithmic scale", "probit": "the probit scale"}
    source = sources.get(own, "the scale of the log-odds")
    units = "the target's units" if scale == "target" else "probabilities"
    return (
        f" The contributions are computed on {source}. Those of each row are then multiplied by "
        f"one factor (the secant from the reference row), so that they add up exactly in {units}."
    )


def inverse_link(eta: Floats, link: Scale) -> Floats:
    """Return the prediction for a logarithm, or the probability for log-odds or a probit."""
    if link == "probit":
        return special.ndtr(eta)
    with np.errstate(over="ignore"):
        return np.exp(eta) if link == "log" else special.expit(eta)


def secant(eta: Floats, origin: Floats, link: Scale) -> Floats:
    """Return the inverse link's slope between two points, or its derivative where they are equal.

    It is a product of positive factors, so nothing cancels. It overflows only if the link does.
    """
    if link == "probit":
        return _normal_secant(eta, origin)
    high, low = np.maximum(eta, origin), np.minimum(eta, origin)
    with np.errstate(invalid="ignore"):
        slope = inverse_link(high, link) * special.exprel(low - high)
    return slope if link == "log" else slope * special.expit(-low)


def _normal_secant(eta: Floats, origin: Floats) -> Floats:
    """Return the mean of the normal density between two points. Close points use a series."""
    # By symmetry, work in the lower tail, where probabilities keep their digits.
    middle, width = -np.abs(eta + origin) / 2, np.abs(eta - origin)
    with np.errstate(all="ignore"):
        far = (special.ndtr(middle + width / 2) - special.ndtr(middle - width / 2)) / width
        near = np.exp(-(middle**2) / 2) / np.sqrt(2 * np.pi) * (1 + (middle**2 - 1) * width**2 / 24)
        return np.where(width * (1 - middle) < 1e-3, near, far)


def through_link(part: Breakdown, link: Scale) -> Breakdown:
    """Convert a breakdown on the scale of a link to one of the prediction or probability.

    The standard errors are scaled as if the secant were known exactly.
    """
    output, base = inverse_link(part.output, link), inverse_link(part.base, link)
    return rescaled(part, secant(part.output, part.base, link), output, base)


def rescaled(part: Breakdown, secants: Floats, output: Floats, base: Floats) -> Breakdown:
    """Multiply each row of a breakdown by its secant, so that it adds up to `output` − `base`."""
    factor = secants[:, None]
    scaled: dict[str, Any] = {}
    for name in ("contributions", "weights"):
        scaled[name] = _times(getattr(part, name), factor)
        scaled[f"{name}_std"] = _times(getattr(part, f"{name}_std"), np.abs(factor))
    for name in ("contributions_covariance", "weights_covariance"):
        scaled[name] = _times(_times(getattr(part, name), factor[..., None]), factor[..., None])
    # In the limit, as for an exposure of zero, infinite contributions share the whole change.
    infinite = np.isinf(part.contributions) & np.isinf(part.output)[:, None]
    rows = infinite.nonzero()[0]
    scaled["contributions"][infinite] = (output[rows] - base[rows]) / infinite.sum(axis=1)[rows]
    return replace(part, output=output, base=base, **scaled)


def _times(array: Floats | None, factor: Floats) -> Floats | None:
    """Multiply, keeping zeros even where the factor has overflowed."""
    if array is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where((array == 0) & np.isinf(factor), 0.0, array * factor) + 0.0
