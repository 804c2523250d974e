"""The equation of an additive model: each curve as cubic pieces, with its two tails."""

import numpy as np

from glassfit.core.equation import Sum, Summand, exposure_summand
from glassfit.models.gam.gam_state import GAMState, LevelTerms, NumberTerms
from glassfit.models.gam.splines import _LARGEST_DISTANCE, Spline
from glassfit.numerics.arrays import Floats
from glassfit.numerics.symbolic import (
    Node,
    apply,
    case,
    cell,
    clip,
    fill,
    is_missing,
    polynomial,
    select,
    total,
)


def gam_sums(state: GAMState) -> list[Sum]:
    """Return each score of a fitted model."""
    layout, sums = state.layout, []
    for score in state.scores:
        summands = [
            Summand((_effect(terms, score.coefficients[own], cell(j)),))
            for j, (terms, own) in enumerate(zip(layout.columns, layout.slices, strict=True))
            if score.coefficients[own].any()
        ]
        if state.exposure is not None:
            summands.append(exposure_summand(state.exposure))
        sums.append(Sum(float(score.coefficients[0]), summands))
    return sums


def _effect(terms: NumberTerms | LevelTerms, coefficients: Floats, x: Node) -> Node:
    if isinstance(terms, LevelTerms):
        return select(x, coefficients, float(coefficients @ terms.column.shares))
    parts = [case((is_missing(x), coefficients[-1]), otherwise=0)] if terms.flagged else []
    if terms.spline is not None:
        parts.append(_curve(terms.spline, coefficients[: terms.spline.size], fill(x, terms.centre)))
    return total(parts)


def _curve(spline: Spline, coefficients: Floats, x: Node) -> Node:
    """Return `spline.basis(x) @ coefficients`."""
    warp, warped, (low, high) = spline.warp, x, spline.knots[[0, -1]]
    if warp:
        limit = _LARGEST_DISTANCE * warp.unit
        warped = apply("arcsinh", clip(x - warp.origin, -limit, limit) / warp.unit)

    def along(*ends: float) -> Node:
        start, end = warp.apply(np.array(ends)) if warp else ends
        return (warped - start) / (end - start)

    own, singles = np.split(coefficients, [len(spline.knots) - 1])
    scaled, basis = along(low, high), spline._polynomials
    limits = np.minimum(2 * np.diff(basis.x)[[0, -1]], 0.25)
    below, above = (
        apply("tanh", (scaled - edge) / limit) * (limit * basis(edge, 1) @ own) + basis(edge) @ own
        for edge, limit in enumerate(limits)
    )
    pieces = [
        (scaled <= end, polynomial(scaled - start, piece))
        for start, end, piece in zip(basis.x[:-1], basis.x[1:], (basis.c @ own).T, strict=True)
    ]
    ramps = [along(*ramp) for ramp in spline.ramps] + [(x - low) / (high - low)] * bool(warp)
    extras = (clip(ramp, 0, 1) * slope for ramp, slope in zip(ramps, singles, strict=True))
    return total([case((scaled < 0, below), *pieces, otherwise=above), *extras])
